"""Liu and Li's simulation, with our methods and an oracle beside theirs."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from unobserved.compositions.geometry import ilr_inv, pivot_basis
from unobserved.compositions.methods import check_neighbours, from_logs
from unobserved.compositions.model import Component, Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.compositions.scores import nrmse
from unobserved.compositions.study.contenders import (
    CONTENDERS,
    JUDGED,
    complete,
    distances,
    readings,
)
from unobserved.core.errors import InputError, check_count, check_limit, check_share
from unobserved.numerics.arrays import Floats, Mask, Seed

MAX_SIMULATED_ROWS = 20_000_000
PARTS = 5
SHARED_TABLES = 50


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
    with its `nrmse` and mean Aitchison `distance`. The oracle and the methods that no claim is
    about are slower, and get the first `SHARED_TABLES` of each setting.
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
        if (whole := rows * (1 - 2.2 * share)) < k:
            raise InputError(
                f"With {share:.0%} missing, about {max(whole, 0):.0f} rows stay complete, and "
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
            for total, parts in readings(Parts.of(values, total=1), cells).items():
                shared = number < SHARED_TABLES
                found = dict(complete(parts, CONTENDERS if shared else JUDGED, k, generator))
                if shared:
                    found["oracle"] = from_logs(parts, oracle.predict(Evidence.of(parts))[0])
                for method, filled in found.items():
                    scores = nrmse(values, filled, cells), distances(values, filled, cells).mean()
                    lines.append((correlation, share, number, total, method, *scores))
    titles = ["correlation", "missing", "replication", "total", "method", "nrmse", "distance"]
    return pd.DataFrame(lines, columns=titles)


def summarize(
    runs: pd.DataFrame,
    measure: str,
    *,
    by: Sequence[str] = ("total", "correlation", "missing", "method"),
) -> pd.DataFrame:
    """A `replicate`d measure's mean as `estimate`, its `se` and interval, and its `median`."""
    groups = runs.groupby(list(by), sort=False)[measure]
    table = groups.agg(estimate="mean", se="sem", median="median").reset_index()
    half = 1.96 * table["se"]
    return table.assign(lower=table["estimate"] - half, upper=table["estimate"] + half)


def _cov(correlation: float) -> Floats:
    return correlation + (1 - correlation) * np.eye(PARTS - 1)
