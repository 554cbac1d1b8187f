"""Liu and Li's experiment on a complete table: hide some parts of one row at a time."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from unobserved.compositions.data import read_request
from unobserved.compositions.methods import check_neighbours
from unobserved.compositions.options import PartsOptions
from unobserved.compositions.parts import Parts
from unobserved.compositions.scores import nrmse
from unobserved.compositions.study.contenders import (
    CONTENDERS,
    PAPER,
    complete,
    distances,
    readings,
)
from unobserved.core.errors import InputError, listing
from unobserved.core.frames import find_columns
from unobserved.numerics.arrays import Seed

MAX_TRIALS = 50  # rows that `row_by_row` tries
NEIGHBOURS = (3, 5, 8, 12, 16)


def complete_parts(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are parts, which must be positive in every row."""
    whole = _complete(table)
    if len(whole.names) < 3:
        raise InputError(f"This study needs three parts or more, and has {listing(whole.names)}.")
    return pd.DataFrame(whole.values, whole.index, whole.names)


def row_by_row(
    table: pd.DataFrame,
    hidden: Sequence[Hashable],
    *,
    k: int,
    methods: Sequence[str] = CONTENDERS,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Hide the same parts of one row at a time, and impute them from the other rows.

    Gives a line for each `total` ("unknown", and "known" if the rows agree on one), `method`,
    `row` and `part`, with the `truth`, the `estimate` and the row's Aitchison `distance`.
    """
    check_neighbours(k)
    whole, generator = _complete(table), np.random.default_rng(rng)
    names = find_columns(table[whole.names], hidden, what="table of parts")
    columns = whole.names.isin(names)
    if not 0 < len(names) < len(columns):
        raise InputError("Hide at least one part, and leave at least one.")
    rows = np.sort(generator.permutation(len(table))[:MAX_TRIALS])
    lines = []
    for row in rows:
        cells = np.outer(np.arange(len(table)) == row, columns)
        for total, parts in readings(whole, cells).items():
            for method, values in complete(parts, methods, k, generator):
                apart = distances(whole.values, values, cells)[0]
                lines += [
                    (total, method, table.index[row], *cell, apart)
                    for cell in zip(whole.names[columns], whole.values[cells], values[cells])
                ]
    titles = ["total", "method", "row", "part", "truth", "estimate", "distance"]
    return pd.DataFrame(lines, columns=titles)


def score_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """The `nrmse` and mean `distance` of each total and method in a result of `row_by_row`."""

    def score(own: pd.DataFrame) -> pd.Series:
        error = nrmse(own[["truth"]], own[["estimate"]], np.ones((len(own), 1)))
        return pd.Series({"nrmse": error, "distance": own["distance"].mean()})

    return cells.groupby(["total", "method"], sort=False).apply(score)


def across_neighbours(
    table: pd.DataFrame, hidden: Sequence[Hashable], *, k: int, rng: int = 0
) -> pd.DataFrame:
    """The NRMSE of the paper's methods by `total` and `k`, for this k and others that fit.

    A lone gap follows from a known total, so that reading is then left out.
    """
    counts = sorted({k, *(count for count in NEIGHBOURS if count < len(table))})
    scores = {
        count: score_rows(row_by_row(table, hidden, k=count, methods=PAPER, rng=rng))["nrmse"]
        for count in counts
    }
    errors = pd.concat(scores, names=["k"]).reset_index()
    wide = errors.pivot_table("nrmse", ["total", "k"], "method")
    wide = wide if len(hidden) > 1 else wide.loc[["unknown"]]
    return wide.sort_index(ascending=[False, True])[list(PAPER)]


def _complete(table: pd.DataFrame) -> Parts:
    request = read_request(table, PartsOptions(zeros="keep"))
    request.recorded.refuse(
        ~request.recorded.observed,
        "is missing or zero, and this study needs a complete table to know the truth. "
        "For a table with gaps, render the `compositions` report.",
    )
    return request.parts
