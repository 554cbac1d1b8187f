"""Liu and Li's two experiments, with our methods and an oracle beside theirs.

The papers' methods use ratios alone unless they are told the total. A model of levels would find a
constant total by itself, so with the total withheld ours are held to ratios too.
"""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unobserved.compositions.data import Options, read_request
from unobserved.compositions.geometry import centre, ilr_inv, pivot_basis
from unobserved.compositions.methods import METHODS, check_neighbours, fill_parts, from_logs
from unobserved.compositions.model import Component, Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.compositions.scores import nrmse
from unobserved.compositions.stack import can_choose
from unobserved.compositions.totals import conceal
from unobserved.core.errors import InputError, check_count, check_limit, check_share
from unobserved.core.frames import find_columns
from unobserved.numerics.arrays import Floats, Mask, Seed

PAPER = ("knn", "simplex_mean", "pcr")
TITLES = {**METHODS, "oracle": "Oracle"}
MAX_TRIALS = 50  # rows that `row_by_row` tries
MAX_SIMULATED_ROWS = 20_000_000
PARTS = 5


def complete_parts(table: pd.DataFrame) -> pd.DataFrame:
    """The columns that are parts, which must be positive in every row."""
    whole = _complete(table)
    return pd.DataFrame(whole.values, whole.index, whole.names)


def row_by_row(
    table: pd.DataFrame, hidden: Sequence[Hashable], *, k: int, rng: Seed = 0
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
        for total, parts in _cases(whole, cells).items():
            for method, values in _all_methods(parts, k, generator).items():
                apart = _distances(whole.values, values, cells)[0]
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


def simulate(
    correlation: float, missing: float, *, rows: int = 100, rng: Seed = 0
) -> tuple[Floats, Mask]:
    """Synthetic five-part compositions whose pivot coordinates share one correlation, and a mask.

    The mask hides the share `missing` of all cells: two or three parts of each row that it touches.
    """
    generator = np.random.default_rng(rng)
    z = generator.standard_normal((rows, PARTS - 1)) @ np.linalg.cholesky(_cov(correlation)).T
    lots = generator.integers(2, 4, rows)
    lots[lots.cumsum() - 1 > max(missing * rows * PARTS, 2)] = 0
    return ilr_inv(z), generator.random((rows, PARTS)).argsort(axis=1) < lots[:, None]


def replicate(
    correlations: Iterable[float],
    missing: Iterable[float],
    *,
    replications: int = 100,
    rows: int = 100,
    k: int = 10,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Every method on `simulate`d tables, beside an oracle that knows the true parameters.

    Gives a line for each `correlation`, `missing` share, `replication`, `total` and `method`,
    with its `nrmse` and mean Aitchison `distance`.
    """
    settings = list(itertools.product(dict.fromkeys(correlations), dict.fromkeys(missing)))
    check_count("replications", replications, least=2)
    check_count("rows", rows, least=20)
    check_neighbours(k)
    size = len(settings) * replications * rows
    check_limit("simulated rows", size, MAX_SIMULATED_ROWS, "Ask for fewer replications.")
    if not settings:
        raise InputError("Give at least one correlation and one missing share.")
    for correlation, share in settings:
        check_share("A missing share", share)
        if not -1 / 3 < correlation < 1:
            raise InputError(f"A correlation must lie between -1/3 and 1, not {correlation}.")
        if (complete := rows * (1 - 2.2 * share)) < k:
            raise InputError(
                f"With {share:.0%} missing, about {max(complete, 0):.0f} rows stay complete, and "
                f"the paper's methods need k = {k}. Lower the share or k, or raise `rows`."
            )
    seeds, lines = np.random.default_rng(rng).integers(2**32, size=replications), []
    basis = pivot_basis(PARTS)
    for correlation, share in settings:
        truth = Component(np.zeros(PARTS), basis @ _cov(correlation) @ basis.T, np.inf, PARTS)
        oracle = Mixture((truth,), np.ones(1), points=512)
        for number, seed in enumerate(seeds):  # settings share random numbers, to compare closely
            generator = np.random.default_rng(seed)
            values, cells = simulate(correlation, share, rows=rows, rng=generator)
            whole = Parts.of(values, total=1)
            for total, parts in _cases(whole, cells).items():
                found = _all_methods(parts, k, generator)
                found["oracle"] = from_logs(parts, oracle.predict(Evidence.of(parts))[0])
                for method, filled in found.items():
                    scores = nrmse(values, filled, cells), _distances(values, filled, cells).mean()
                    lines.append((correlation, share, number, total, method, *scores))
    titles = ["correlation", "missing", "replication", "total", "method", "nrmse", "distance"]
    return pd.DataFrame(lines, columns=titles)


def summarize(
    runs: pd.DataFrame,
    measure: str,
    *,
    by: Sequence[str] = ("total", "correlation", "missing", "method"),
) -> pd.DataFrame:
    """The mean of a `replicate`d measure as `estimate`, with its Monte Carlo `se` and interval."""
    groups = runs.groupby(list(by), sort=False)[measure]
    table = groups.agg(estimate="mean", se="sem").reset_index()
    half = 1.96 * table["se"]
    return table.assign(lower=table["estimate"] - half, upper=table["estimate"] + half)


def beats(better: pd.Series, worse: pd.Series) -> pd.Series:
    """Whether the first error is clearly the lower, in each setting.

    Both are indexed by `replication` and the settings. Clearly means by more than two Monte Carlo
    standard errors of the paired difference.
    """
    gain = (worse - better).groupby([name for name in better.index.names if name != "replication"])
    return gain.mean() > 2 * gain.sem()


def rises(error: pd.Series, setting: str) -> pd.Series:
    """Whether an error is clearly greater at a setting's highest value than at its lowest.

    It is empty if the setting has one value.
    """
    values = error.index.get_level_values(setting)
    clear = beats(error.xs(values.min(), level=setting), error.xs(values.max(), level=setting))
    return clear if values.nunique() > 1 else clear.iloc[:0]


def verdict(clear: pd.Series) -> bool | str | None:
    """True if a claim is clear everywhere, False if nowhere, "partly", or None if never tried."""
    if clear.empty:
        return None
    return bool(clear.all()) if clear.nunique() == 1 else "partly"


def _complete(table: pd.DataFrame) -> Parts:
    request = read_request(table, Options(zeros="keep"))
    request.recorded.refuse(
        ~request.recorded.observed,
        "is missing or zero, and this study needs a complete table to know the truth. "
        "For a table with gaps, render the `compositions` report.",
    )
    return request.parts


def _cov(correlation: float) -> Floats:
    return correlation + (1 - correlation) * np.eye(PARTS - 1)


def _cases(whole: Parts, cells: Mask) -> dict[str, Parts]:
    cases = {"unknown": conceal(replace(whole, total=whole.total * np.nan), cells)}
    return cases | ({"known": conceal(whole, cells)} if np.isfinite(whole.total).any() else {})


def _all_methods(parts: Parts, k: int, rng: np.random.Generator) -> dict[str, Floats]:
    found = {
        method: fill_parts(parts, method, rng=rng, ratios=True, k=k, distance="aitchison").values
        for method in METHODS
        if method != "auto" or can_choose(parts)
    }
    return found | {"auto": found.get("auto", found["em"])}


def _distances(truth: Floats, filled: Floats, cells: Mask) -> Floats:
    return np.linalg.norm(centre(np.log(filled / truth)[cells.any(axis=1)]), axis=1)
