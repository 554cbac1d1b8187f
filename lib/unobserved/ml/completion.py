"""Completed tables: a draw in every gap, for each draw of the parameters."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from unobserved.core.frames import to_numbers
from unobserved.imputation.completed import Imputations, with_values
from unobserved.ml.regressors import Regressors
from unobserved.numerics.arrays import Floats
from unobserved.numerics.normal import fill, invert
from unobserved.numerics.patterns import Patterns, find_patterns


def draw_tables(
    table: pd.DataFrame,
    regressors: Regressors,
    parameters: Iterable[tuple[Floats, Floats]],
    rng: np.random.Generator,
) -> Imputations:
    """One table for each (coef, cov). A row that lacks a regressor keeps its gaps."""
    responses = table[regressors.responses]
    y = to_numbers(responses)
    gaps = np.isnan(y) & ~np.isnan(regressors.x).any(axis=1, keepdims=True)
    changed = gaps.any(axis=0)
    names, blank = responses.columns[changed], y.T[changed]

    # The incomplete rows are gathered once, by pattern, so that each draw reads them in order.
    found = find_patterns(gaps)
    rows = found.order[gaps.any(axis=1)[found.order]]
    patterns = Patterns(found.missing, found.labels[rows])
    x, y = regressors.x[rows], np.ascontiguousarray(y).take(rows, axis=0)
    sources = np.flatnonzero(np.isnan(y))
    row, column = np.divmod(sources, y.shape[1])
    targets = (np.cumsum(changed) - 1)[column] * len(table) + rows[row]

    tables = []
    for coef, cov in parameters:
        mean = regressors.mean(coef, x)
        residuals = y - mean
        fill(residuals, invert(cov)[0], patterns, rng=rng)
        values = blank.copy()
        values.put(targets, residuals.take(sources) + mean.take(sources))
        tables.append(with_values(table, names, values.T))
    return Imputations(tuple(tables), pd.DataFrame(gaps, table.index, responses.columns))
