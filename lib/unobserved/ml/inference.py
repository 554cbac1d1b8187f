"""Variances and tests from one solution, or by Rubin's rules from one for each completed table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unobserved.core.errors import InputError
from unobserved.core.sandwich import Variance
from unobserved.imputation.pooling import Pooled, rubin
from unobserved.ml.solution import Solution
from unobserved.numerics.arrays import Floats, Ints


def variance(solutions: Sequence[Solution], kind: str, *, whole: bool = False) -> Variance:
    """That of the coefficients and, if `whole`, of the entries of their covariance."""
    each = [solution.variance(kind, whole=whole) for solution in solutions]
    estimates = [
        np.r_[s.asked[0], s.asked[1][s.entries]] if whole else s.asked[0] for s in solutions
    ]
    if len(each) == 1 or not each[0].cov.size:
        return each[0]
    if (pooled := _pool(estimates, [v.cov for v in each], [v.df for v in each])) is None:
        return replace(each[0], cov=each[0].cov * np.nan)
    return replace(each[0], cov=pooled.vcov.to_numpy(), df=pooled.df.to_numpy())


def entries(
    solutions: Sequence[Solution], kind: str, a: Ints, b: Ints, *, fisher: bool = False
) -> tuple[Floats, Floats, Floats]:
    """These covariances or, if `fisher`, their correlations' arctanh; with their se and df."""
    covs = np.array([solution.asked[1] for solution in solutions])
    estimates = covs[:, a, b]
    if fisher:
        estimates = np.arctanh(estimates / np.sqrt(covs[:, a, a]) / np.sqrt(covs[:, b, b]))
    se, df = np.stack([each.errors(kind, a, b, fisher=fisher) for each in solutions], axis=1)
    if len(solutions) > 1 and len(a) and (pooled := _pool(estimates, se**2, df)):
        return pooled.estimate.to_numpy(), pooled.se.to_numpy(), pooled.df.to_numpy()
    return estimates.mean(axis=0), se.mean(axis=0), df[0]


def test(
    solutions: Sequence[Solution], kind: str, chosen: Ints, contrasts: Floats
) -> tuple[float, int, float]:
    """F and its two df, for the test that these `contrasts` of the `chosen` are 0."""
    each = [solution.variance(kind) for solution in solutions]
    estimates = [contrasts @ solution.asked[0][chosen] for solution in solutions]
    covs = [contrasts @ v.cov[np.ix_(chosen, chosen)] @ contrasts.T for v in each]
    dfs = [np.where(contrasts, v.df[chosen], np.inf).min(axis=1) for v in each]
    every = np.arange(len(contrasts))
    if len(each) == 1:
        return replace(each[0], cov=covs[0], df=dfs[0]).test(estimates[0], every)
    if (pooled := _pool(estimates, covs, dfs)) is None:
        raise InputError("These terms have no standard errors, so they cannot be tested.")
    # D1 takes the complete data's test as an F, which with few clusters needs Hotelling's scale.
    within = replace(each[0], cov=np.mean(covs, axis=0), df=np.mean(dfs, axis=0))
    _, q, df = within.test(estimates[0], every)
    found = rubin(estimates, covs, df=df).test(list(pooled.estimate.index))
    return found.statistic * (1 - (q - 1) / (df + q - 1)), q, found.df2


def _pool(
    estimates: Sequence[Floats] | Floats,
    variances: Sequence[Floats] | Floats,
    dfs: Sequence[Floats] | Floats,
) -> Pooled | None:
    """None if some fit has no standard errors."""
    if not np.isfinite(variances).all():
        return None
    return rubin(np.array(estimates), np.array(variances), df=np.mean(dfs, axis=0))
