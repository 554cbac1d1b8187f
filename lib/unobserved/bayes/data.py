"""From a table and a formula to what the samplers take, refusing what has no proper posterior."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.bayes.sufficient import Reduced, reduce
from unobserved.core.design import Design, Formula, Model, check_rank, read_model
from unobserved.core.errors import InputError, check_limit, listing, warn
from unobserved.core.frames import as_table, to_numbers
from unobserved.numerics.arrays import Floats
from unobserved.numerics.patterns import Patterns, find_patterns

MAX_RESPONSES = 150


@dataclass(frozen=True, eq=False)
class Data:
    """A regression, ready to sample. The reduced tables hold residuals from `start`."""

    responses: list[Hashable]
    design: Design
    x: Floats  #: with the first imputation in its gaps
    y: Floats  #: NaN in the gaps
    patterns: Patterns
    tables: list[Reduced]  #: one for each imputation of the covariates
    start: Floats  #: (terms, responses): least squares on each response's own rows
    variances: Floats  #: the residual variances of those fits
    empty_rows: int  #: rows with no response, which say nothing of B or Σ
    imputed_rows: int  #: rows that lack a covariate


def read_regression(
    table: object,
    formula: Formula,
    categorical: str | Iterable[Hashable],
    base: Mapping[Any, object] | None,
) -> tuple[pd.DataFrame, Model, Floats]:
    """The table, its model and its responses, for one design shared by every response."""
    frame = as_table(table)
    model = read_model(frame, formula, categorical=categorical, base=base)
    if not model.common:
        raise InputError(
            "Every response must have the same regressors here. Give one right side, as in "
            "'read + math ~ ses', or use fit_ml for seemingly unrelated regressions."
        )
    if not model.design.terms:
        raise InputError("The model has no terms. For means alone, write 'read + math ~ 1'.")
    check_limit("responses", len(model.responses), MAX_RESPONSES, "Fit them in groups.")
    return frame, model, to_numbers(frame[model.responses])


def prepare(
    table: pd.DataFrame, model: Model, y: Floats, imputations: int, rng: np.random.Generator
) -> Data:
    """Impute the covariates if they have gaps, and reduce each completed table."""
    names, design = model.responses, model.design
    answered = ~np.isnan(y).all(axis=1)
    if not answered.all():
        table, y = table.loc[answered, [*design.columns, *names]], y[answered]
    patterns = find_patterns(np.isnan(y))
    _check_rows(patterns, names, len(design.terms))
    first = design.matrix(table)
    lacking = int(np.isnan(first.sum(axis=1)).sum())
    designs: Iterable[Floats] = [first]
    if lacking:
        from unobserved.imputation.chained import impute_chained

        completed = impute_chained(
            table,
            design.columns,
            names,
            categorical=design.levels,
            imputations=imputations,
            rng=rng,
        )
        designs = map(design.matrix, completed)
    tables: list[Reduced] = []
    for x in designs:
        check_rank(x, design.terms, where="" if answered.all() else " in the rows with a response")
        tables.append(reduce(x, y, patterns))
        _check_each_design(tables[-1], x, y, model)
        first = x if len(tables) == 1 else first
    start, variances = _least_squares(tables[0], patterns)
    tables = [replace(each, y=each.y - each.x @ (each.r @ start)) for each in tables]
    check_responses(tables[0], patterns, variances, y, names)
    empty = len(answered) - len(y)
    return Data(names, design, first, y, patterns, tables, start, variances, empty, lacking)


def _check_rows(patterns: Patterns, names: list[Hashable], k: int) -> None:
    seen = (~patterns.missing).astype(float)
    together = seen.T * patterns.counts @ seen
    rows, p, each = len(patterns.labels), len(names), together.diagonal()
    if rows and each.min() <= k < rows:
        raise InputError(
            f"Response {names[each.argmin()]!r} has {each.min():.0f} values, too few for {k} "
            "terms. Leave it out, or use fewer regressors."
        )
    if rows < k + p:
        raise InputError(
            f"{p} responses and {k} terms need at least {k + p} rows with a response, and there "
            f"are {rows}. Use fewer responses or regressors."
        )
    if p > 1 and together.min() < k + 2:
        pair = [names[j] for j in np.unravel_index((together + np.eye(p)).argmin(), (p, p))]
        raise InputError(
            f"Responses {listing(pair)} are observed together in {together.min():.0f} rows, and "
            f"their covariance needs at least {k + 2}. Leave one of them out."
        )
    if together.min() < k + 6:
        warn(
            f"Only {together.min():.0f} rows bear on some covariances, beside {k} terms. Their "
            "posterior has very long tails: trust the intervals, and not the means or sds."
        )


def _check_each_design(table: Reduced, x: Floats, y: Floats, model: Model) -> None:
    """Each response needs a design of full rank in its own rows."""
    for j in np.flatnonzero(table.patterns.missing.any(axis=0)):
        rows = table.x[~table.patterns.missing[table.patterns.labels, j]]
        if np.linalg.eigvalsh(rows.T @ rows)[0] < 1e-8:
            where = f" in the rows that have {model.responses[j]!r}"
            check_rank(x[~np.isnan(y[:, j])], model.design.terms, where=where)


def _least_squares(table: Reduced, patterns: Patterns) -> tuple[Floats, Floats]:
    coef, squares = np.empty((len(table.r), table.y.shape[1])), np.empty(table.y.shape[1])
    for j, seen in enumerate(~table.patterns.missing[table.patterns.labels].T):
        x, y = table.x[seen], table.y[seen, j]
        coef[:, j] = np.linalg.solve(x.T @ x, x.T @ y)
        squares[j] = np.sum((y - x @ coef[:, j]) ** 2)
    return np.linalg.solve(table.r, coef), squares / (
        patterns.counts @ ~patterns.missing - len(coef)
    )


def check_responses(
    table: Reduced, patterns: Patterns, variances: Floats, y: Floats, names: list[Hashable]
) -> None:
    """Refuse responses whose residual covariance is singular."""
    for j in np.flatnonzero(np.sqrt(variances) <= 1e-13 * np.nanmax(np.abs(y), axis=0)):
        raise InputError(
            f"Response {names[j]!r} is constant, or the regressors give it exactly, so it has no "
            "residual variance. Leave it out."
        )
    # A dependence shows among the rows that have all its columns. Try the commonest patterns.
    for g in np.argsort(-patterns.counts)[:10]:
        columns = np.flatnonzero(~patterns.missing[g])
        having = ~patterns.missing[:, columns].any(axis=1)
        if patterns.counts[having].sum() < len(table.r) + len(columns):
            continue
        rows = having[table.patterns.labels]
        x, scaled = table.x[rows], table.y[np.ix_(rows, columns)] / np.sqrt(variances[columns])
        residuals = scaled - x @ np.linalg.lstsq(x, scaled)[0]
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        if values[0] < 1e-11 * values[-1]:
            tied = [names[j] for j in columns[np.abs(vectors[:, 0]) > 1e-4]]
            raise InputError(
                f"Responses {listing(tied)} are collinear, as a total is with its parts. Leave one "
                "out; a total can be predicted from its parts afterwards."
            )
