"""Least squares with its exact tests: t for a coefficient, F for a term, and MANOVA."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from unobserved.bayes.data import prepare, read_regression
from unobserved.core.columns import Kinds
from unobserved.core.design import INTERCEPT, Formula
from unobserved.core.errors import check_share, warn
from unobserved.core.frames import as_table, to_numbers
from unobserved.core.intervals import wald_table
from unobserved.core.result import Result
from unobserved.core.sample import Sample
from unobserved.numerics.arrays import Floats

ALL_TERMS = "All terms"


@dataclass(frozen=True, repr=False, eq=False)
class ClassicalFit(Result):
    """Least squares on complete rows. Each test of a term is given all the other terms."""

    coef: pd.Series  #: indexed by (response, term)
    cov: pd.DataFrame  #: RSS / `df`
    rows: int
    df: int
    level: float
    _to_coef: Floats  #: W, with W Wᵀ = (XᵀX)⁻¹
    _groups: dict[str, list[int]]

    @property
    def rows_used(self) -> int:
        """The complete rows, as `rows`."""
        return self.rows

    def tidy(self, *, level: float | None = None) -> pd.DataFrame:
        """The coefficients, with t intervals and tests."""
        se = np.sqrt(np.outer(np.diag(self.cov), (self._to_coef**2).sum(axis=1))).ravel()
        table = wald_table(self.coef, se, df=self.df, level=self.level if level is None else level)
        table.insert(4, "t", table["estimate"] / se)
        return table.reset_index()

    def anova(self) -> pd.DataFrame:
        """The F test of each term, and of all terms together, for each response."""
        rows = []
        for term, effect in self._effects().items():
            ratios = np.mean(effect**2, axis=0) / np.diag(self.cov)
            rows += [(name, term, len(effect), f) for name, f in zip(self.cov.index, ratios)]
        table = pd.DataFrame(rows, columns=["response", "term", "df", "f"])
        return table.assign(p_value=[fdtrc(df, self.df, f) for *_, df, f in rows])

    def manova(self) -> pd.DataFrame:
        """Pillai's, Wilks's, Hotelling and Lawley's and Roy's tests of each term on all responses.

        Their F approximations are those of R's ``summary.manova``; Roy's is an upper bound.
        """
        root = np.linalg.cholesky(self.cov.to_numpy() * self.df)
        rows = []
        for term, effect in self._effects().items():
            roots = np.linalg.svdvals(np.linalg.solve(root, effect.T)) ** 2
            tests = _tests(roots, len(effect), len(root), self.df)
            for name, (value, odds, df1, df2) in tests.items():
                f = odds * df2 / df1
                rows.append((term, name, value, f, df1, df2, fdtrc(df1, df2, f)))
        return pd.DataFrame(rows, columns=["term", "test", "value", "f", "df1", "df2", "p_value"])

    def describe(self) -> str:
        return f"Least squares on {self.rows:,} complete rows, with {self.df:,} degrees of freedom."

    def _effects(self) -> dict[str, Floats]:
        """For each term, E such that EᵀE is its hypothesis matrix."""
        coef = self.coef.to_numpy().reshape(len(self.cov), -1).T
        groups = {term: rows for term, rows in self._groups.items() if term != INTERCEPT}
        if len(groups) > 1:
            groups[ALL_TERMS] = [row for rows in groups.values() for row in rows]
        return {
            term: np.linalg.solve(np.linalg.qr(self._to_coef[rows].T, mode="r").T, coef[rows])
            for term, rows in groups.items()
        }


def _tests(roots: Floats, q: int, p: int, df: int) -> dict[str, tuple[float, float, float, float]]:
    """Each statistic, then F · df1/df2, df1 and df2, from the eigenvalues of E⁻¹H."""
    s, r = min(p, q), max(p, q)
    pillai, log_wilks = np.sum(roots / (1 + roots)), -np.log1p(roots).sum()
    t = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1
    rao = (df - (p - q + 1) / 2) * t - (p * q - 2) / 2
    return {
        "Pillai": (pillai, pillai / (s - pillai), p * q, s * (df - p + s)),
        "Wilks": (np.exp(log_wilks), np.expm1(-log_wilks / t), p * q, rao),
        "Hotelling-Lawley": (roots.sum(), roots.sum() / s, p * q, s * (df - p - 1) + 2),
        "Roy": (roots.max(), roots.max(), r, df - r + q),
    }


def fit_classical(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    categorical: str | Iterable[Hashable] = (),
    base: Mapping[Any, object] | None = None,
    kinds: Kinds = None,
    level: float = 0.95,
) -> ClassicalFit:
    """Multivariate least squares, B̂ = (XᵀX)⁻¹XᵀY, with its normal-theory tests.

    These need complete rows, so it warns of any others. They also need independent rows with one
    covariance; `fit_bayes` and `fit_ml` do not. The parameters are those of `fit_bayes`.

    Returns
    -------
    ClassicalFit

    References
    ----------
    Anderson, T. W. (2003). An Introduction to Multivariate Statistical Analysis, chapter 8.

    Examples
    --------
    >>> import unobserved as uo
    >>> fit = fit_classical(uo.example("hsb600"), "read + math ~ ses")
    >>> fit.anova()["df"].tolist()
    [2, 2]
    """
    check_share("level", level)
    table = as_table(table)
    model = read_regression(table, formula, categorical, base, kinds)
    gaps = np.isnan(to_numbers(table[model.responses]))
    complete = ~(gaps.any(axis=1) | model.design.lacks(table))
    if not complete.all():
        warn(
            f"The classical fit leaves out {np.sum(~complete):,} of {len(table):,} rows, which "
            "have gaps. fit_bayes and fit_ml use them."
        )
        table = table[complete]
    data = prepare(table, model, Sample(len(table)))
    [reduced], df = data.tables, len(table) - len(data.start)
    index = pd.MultiIndex.from_product(
        [model.responses, model.design.terms], names=["response", "term"]
    )
    return ClassicalFit(
        pd.Series(data.start.T.ravel(), index, name="estimate"),
        pd.DataFrame(reduced.y.T @ reduced.y / df, model.responses, model.responses),
        len(table),
        df,
        level,
        np.linalg.inv(reduced.r),
        model.design.groups,
    )
