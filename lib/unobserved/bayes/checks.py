"""Posterior predictive checks: do the residuals look like those that the model would produce?

For each of some draws, the residuals are standardised by that draw's B and Σ, with any gaps
filled from the model, and set beside normal noise for the same rows.
"""

import numpy as np
import pandas as pd

from unobserved.bayes.chains import Draws
from unobserved.bayes.data import Data
from unobserved.numerics.arrays import Floats

#: Each statistic, and how far it must lie from the model's own to matter however large n is.
STATISTICS = {
    "skewness": 0.5,
    "heavy tails": 1.0,
    "largest residual": 2.0,
    "unequal spread": 0.2,
    "curvature": 0.1,
}
_REPLICATES = 100


def predictive_checks(
    data: Data, draws: Draws, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each response and statistic."""
    own = np.flatnonzero(draws.imputation == 0)  # the draws that rest on `data.x`
    chains = rng.integers(len(draws.cov), size=_REPLICATES)
    trend, bend = _shapes(data)
    observed, replicated = [], []
    for draw in zip(chains, rng.choice(own, _REPLICATES)):
        cov = draws.cov[draw]
        sd = np.sqrt(cov.diagonal())
        residuals = np.ascontiguousarray((data.y - data.x @ draws.coef[draw]) / sd)
        if data.patterns.cells:
            from unobserved.numerics.normal import fill

            fill(residuals, np.linalg.inv(cov / np.outer(sd, sd)), data.patterns, rng=rng)
        observed.append(_statistics(np.ascontiguousarray(residuals.T), trend, bend))
        replicated.append(_statistics(rng.standard_normal((1, len(residuals))), trend, bend))
    real, model = np.reshape([observed, replicated], (2, _REPLICATES, -1))
    # The noise does not depend on the draw, so every pair of the two can be compared.
    above = (model[:, None] >= real).mean(axis=(0, 1))
    lower, upper = np.quantile(model, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = pd.DataFrame(
        [(response, name) for response in data.responses for name in STATISTICS],
        columns=["response", "statistic"],
    ).assign(
        observed=real.mean(axis=0),
        lower=lower,
        upper=upper,
        p_value=2 * np.minimum(above, 1 - above),
    )
    distance = np.abs(real.mean(axis=0) - model.mean(axis=0))
    table["flagged"] = (table["p_value"] < 0.01) & (distance > table["statistic"].map(STATISTICS))
    return table[upper > lower].reset_index(drop=True)  # without a trend there is none to check


def _shapes(data: Data) -> tuple[Floats, Floats]:
    """Each response's fitted values, and the part of their square that no term can follow."""

    def standardise(columns: Floats, least: Floats | float) -> Floats:
        sd = columns.std(axis=0)
        return (columns - columns.mean(axis=0)) / np.where(sd > least, sd, np.inf)

    trend = standardise(data.x @ data.start, 1e-6 * np.sqrt(data.variances))
    q = data.x @ np.linalg.inv(data.tables[0].r)
    bend = standardise(trend**2 - q @ (q.T @ trend**2), 1e-4)
    return np.ascontiguousarray(trend.T), np.ascontiguousarray(bend.T)


def _statistics(z: Floats, trend: Floats, bend: Floats) -> Floats:
    """`STATISTICS` for each response's row of residuals, as (responses, statistics)."""
    n, squares = z.shape[1], z * z
    variance = squares.mean(axis=1)
    each = np.broadcast_arrays(
        np.vecdot(squares, z) / n / variance**1.5,
        np.vecdot(squares, squares) / n / variance**2 - 3,
        np.sqrt(squares.max(axis=1)),
        np.vecdot(squares, trend) / n / variance,
        np.vecdot(z, bend) / n,
    )
    return np.stack(each, axis=-1)
