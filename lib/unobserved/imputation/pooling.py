"""Rubin's rules, for pooling an analysis over completed tables.

Over m tables with estimates q and covariances U, the total covariance is T = Ū + (1 + 1/m) B, where
B is the covariance of q between the tables. For one estimate, the share λ = 1 − Ū/T is due to the
gaps, and with ν degrees of freedom in complete data there remain (Barnard and Rubin 1999)

    1/df = λ²/(m − 1) + (ν + 3) / (ν (ν + 1) (1 − λ)).

We take at least 1, which even two cases would give: below that a t quantile runs to thousands.

k estimates are tested together by D1 (Li, Raghunathan and Rubin 1991), an F statistic:

    D1 = q̄ᵀ Ū⁻¹ q̄ / (k (1 + r)),      r = (1 + 1/m) tr(B Ū⁻¹) / k.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unobserved.core.errors import InputError, check_share, listing
from unobserved.core.intervals import WaldTest, find_terms, wald_table
from unobserved.core.result import Result
from unobserved.numerics.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Pooled(Result):
    """Estimates pooled by Rubin's rules.

    Attributes
    ----------
    estimate, se, df : Series
        The mean of the estimates, its standard error, and the degrees of freedom of its t interval.
    missing_information : Series
        The fraction of the information that the gaps cost.
    imputations : int
    level : float
        The coverage of intervals.
    """

    estimate: pd.Series
    se: pd.Series
    df: pd.Series
    missing_information: pd.Series
    imputations: int
    level: float
    _estimates: Floats = field(kw_only=True)  # (imputations, terms)
    _within: Floats = field(kw_only=True)  # Ū, or only its diagonal
    _complete_df: Floats = field(kw_only=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The total covariance matrix of the estimates."""
        within, between = self._covariances(np.arange(len(self.estimate)))
        return pd.DataFrame(within + between, self.estimate.index, self.estimate.index)

    def tidy(self, *, level: float | None = None) -> pd.DataFrame:
        """One row an estimate, with its t interval, `p_value`, `df` and `missing_information`."""
        level = self.level if level is None else level
        table = wald_table(self.estimate, self.se, df=self.df, level=level)
        return table.assign(missing_information=self.missing_information).reset_index()

    def odds_ratios(self, *, level: float | None = None) -> pd.DataFrame:
        """`tidy`, exponentiated: a logit's odds ratios, or a Poisson or Cox model's rate ratios."""
        table = self.tidy(level=level)
        ratios = np.exp(table[["estimate", "lower", "upper"]])
        return table.assign(**ratios, se=table["se"] * ratios["estimate"])

    def test(self, terms: Hashable | Iterable[Hashable]) -> WaldTest:
        """The D1 test that all these terms are 0. A category's name stands for all its levels."""
        chosen = find_terms(self.estimate.index, terms)
        within, between = self._covariances(chosen)
        k, q = len(chosen), self.estimate.to_numpy()[chosen]
        scale = np.sqrt(within.diagonal())
        if not scale.all() or np.linalg.matrix_rank(within / np.outer(scale, scale)) < k:
            raise InputError(f"The fits cannot tell these {k} terms apart. Test fewer at once.")
        r = np.trace(np.linalg.solve(within, between)) / k
        statistic = q @ np.linalg.solve(within, q) / (k * (1 + r))
        df = _d1_df(r, k, self.imputations, self._complete_df[chosen].min())
        return WaldTest(self.estimate.index[chosen], float(statistic), k, df)

    def describe(self) -> str:
        return (
            f"Pooled over {self.imputations} completed tables by Rubin's rules, "
            f"with {100 * self.level:g}% intervals."
        )

    def _covariances(self, chosen: ArrayLike) -> tuple[Floats, Floats]:
        """Ū and (1 + 1/m) B."""
        places = np.asarray(chosen)
        if self._within.ndim == 2:
            within = self._within[np.ix_(places, places)]
        elif len(places) == 1:
            within = np.diag(self._within[places])
        else:
            raise InputError(
                "The fits gave no covariance matrices. Pool fits that have them, or give `rubin` "
                "a matrix for each imputation."
            )
        between = np.atleast_2d(np.cov(self._estimates[:, places], rowvar=False))
        return within, (1 + 1 / self.imputations) * between


def rubin(
    estimates: ArrayLike | pd.DataFrame,
    variances: ArrayLike | pd.DataFrame,
    *,
    df: ArrayLike = np.inf,
    level: float = 0.95,
) -> Pooled:
    """Pool estimates from several completed tables by Rubin's rules.

    Parameters
    ----------
    estimates
        One row an imputation. A DataFrame's columns label the result.
    variances
        The same shape or, for `Pooled.test` and `Pooled.vcov`, a covariance matrix an imputation.
    df
        The degrees of freedom with complete data: one number, or one for each estimate.
    level
        The coverage of intervals.

    Returns
    -------
    Pooled

    References
    ----------
    Rubin (1987), Multiple Imputation for Nonresponse in Surveys. Barnard and Rubin (1999),
    Biometrika 86.

    Examples
    --------
    >>> round(float(rubin([13, 14, 15, 16, 17], [3, 4, 5, 6, 7]).df.iloc[0]), 3)
    28.444
    """
    check_share("level", level)
    table = pd.DataFrame(estimates)
    q, each, m = table.to_numpy(dtype=float), np.asarray(variances, dtype=float), len(table)
    if m < 2:
        raise InputError(f"Pooling needs at least 2 imputations, not {m}. Ask for more.")
    each = each[:, None] if each.ndim == 1 else each
    u = np.einsum("mjj->mj", each) if each.shape == (*q.shape, q.shape[1]) else each
    if q.shape != u.shape or (u < 0).any() or not (np.asarray(df) > 0).all():
        raise InputError(
            "Pooling needs a variance of at least 0 for each estimate, and df above 0."
        )
    if not (finite := np.isfinite(q + u).all(axis=0)).all():
        raise InputError(
            f"{listing(table.columns[~finite])} has no finite estimate and variance in some "
            "completed tables, so it cannot be pooled. Simplify the model that is fitted to them."
        )
    nu = np.broadcast_to(np.asarray(df, dtype=float), q.shape[1])
    between = (1 + 1 / m) * (q - q[0]).var(axis=0, ddof=1)
    total = u.mean(axis=0) + between
    share = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        small_sample = np.where(np.isinf(nu), 0, (nu + 3) / (nu * (nu + 1) * (1 - share)))
        freedom = np.maximum(1 / (share**2 / (m - 1) + small_sample), 1)
    lost = share + (1 - share) * 2 / (freedom + 3)
    index = table.columns
    if not any(index.names):
        index = index.set_names(["term", "equation"][: index.nlevels])
    mean, se, dfs, fraction = (
        pd.Series(part, index) for part in (q.mean(axis=0), np.sqrt(total), freedom, lost)
    )
    return Pooled(
        mean, se, dfs, fraction, m, level, _estimates=q, _within=each.mean(axis=0), _complete_df=nu
    )


def _d1_df(r: float, k: int, m: int, complete: float) -> float:
    """The denominator degrees of freedom of D1: Reiter's (2007), where that expansion holds."""
    t, r = k * (m - 1), max(r, 1e-12)
    if t > 4:
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
    else:
        large = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    if np.isinf(complete):
        return float(large)
    observed = complete * (complete + 1) / (complete + 3)
    a = r * t / max(t - 2, 1)
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if t <= 4 or c2 <= 4:  # as Barnard and Rubin combine them
        return float(1 / (1 / large + (1 + r) / observed))
    terms = (
        c1 / ((1 + a) ** 2 * c2)
        + 8 * c1 / ((1 + a) * c2**2)
        + 4 / ((1 + a) * c2)
        + 4 / (c1 * c2)
        + 16 * c1 / c2**3
        + 8 / c2**2
    )
    return float(4 + 1 / (1 / c2 + a**2 * terms / (t - 4)))
