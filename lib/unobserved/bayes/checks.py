"""Posterior predictive checks: do the residuals look like those that the model would produce?

For each of some draws, the residuals are standardised by that draw's B, U and Σ, with any gaps
filled from the model, and set beside normal noise for the same rows.
"""

import numpy as np
import pandas as pd

from unobserved.bayes.chains import PosteriorDraws
from unobserved.bayes.data import RegressionData
from unobserved.numerics.arrays import Floats
from unobserved.numerics.normal import fill
from unobserved.numerics.reduction import orthogonalize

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
    data: RegressionData, draws: PosteriorDraws, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each response and statistic."""
    own = np.flatnonzero(draws.imputation[:: draws.stride] == 0)  # the draws that rest on `data.x`
    chains = rng.integers(len(draws.cov), size=_REPLICATES)
    trend, curve = _shapes(data)
    observed, replicated = [], []
    for chain, stored in zip(chains, rng.choice(own, _REPLICATES)):
        coef, cov = (each[chain, stored * draws.stride] for each in (draws.coef, draws.cov))
        residuals, sd = np.subtract(data.y, data.x @ coef, order="C"), np.sqrt(cov.diagonal())
        if draws.effects is not None:
            residuals -= draws.effects[chain, stored][data.cluster]
        residuals /= sd
        if data.patterns.cells:
            fill(residuals, np.linalg.inv(cov / np.outer(sd, sd)), data.patterns, rng=rng)
        observed.append(_statistics(np.ascontiguousarray(residuals.T), trend, curve))
        replicated.append(_statistics(rng.standard_normal((1, len(residuals))), trend, curve))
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
    excess = real.mean(axis=0) - model.mean(axis=0)
    distance = np.where(table["statistic"] == "largest residual", excess, np.abs(excess))
    table["flagged"] = (table["p_value"] < 0.01) & (distance > table["statistic"].map(STATISTICS))
    return table[upper > lower].reset_index(drop=True)  # without a trend there is none to check


def _shapes(data: RegressionData) -> tuple[Floats, Floats]:
    """Each response's fitted values, and the part of their square that no term can follow."""

    def standardise(columns: Floats, least: Floats | float) -> Floats:
        sd = columns.std(axis=0)
        return (columns - columns.mean(axis=0)) / np.where(sd > least, sd, np.inf)

    trend = standardise(data.x @ data.start, 1e-6 * np.sqrt(data.variances))
    q = orthogonalize(data.x)[0]
    curve = standardise(trend**2 - q @ (q.T @ trend**2) / len(q), 1e-4)
    return np.ascontiguousarray(trend.T), np.ascontiguousarray(curve.T)


def _statistics(z: Floats, trend: Floats, curve: Floats) -> Floats:
    """`STATISTICS` for each response's row of residuals, as (responses, statistics)."""
    n, squares = z.shape[1], z * z
    variance = squares.mean(axis=1)
    each = np.broadcast_arrays(
        np.vecdot(squares, z) / n / variance**1.5,
        np.vecdot(squares, squares) / n / variance**2 - 3,
        np.sqrt(squares.max(axis=1)),
        np.vecdot(squares, trend) / n / variance,
        np.vecdot(z, curve) / n,
    )
    return np.stack(each, axis=-1)
