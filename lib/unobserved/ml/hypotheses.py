"""Likelihood-ratio tests, and Little's test that the gaps fall completely at random."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError
from unobserved.core.frames import to_numbers
from unobserved.core.result import Result
from unobserved.ml.ecm import expect
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.numerics.threads import single_threaded


@dataclass(frozen=True, repr=False, eq=False)
class ChiSquared(Result):
    """A test whose statistic is χ² under the null hypothesis."""

    name: str
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        """NaN where there is nothing to test."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df, self.statistic)) if self.df > 0 else np.nan

    def tidy(self) -> pd.DataFrame:
        row = {"test": self.name, "estimate": self.statistic, "df": self.df}
        return pd.DataFrame([{**row, "p_value": self.p_value}])

    def describe(self) -> str:
        return f"{self.name}: χ² = {self.statistic:,.2f} on {self.df:,} df, p = {self.p_value:.3g}."


@single_threaded
def lr_test(first: MLFit, second: MLFit) -> ChiSquared:
    """Test the smaller of two nested models, in either order, fitted to the same cells."""
    if not all(isinstance(f, MLFit) and f.converged and not f.ridge for f in (first, second)):
        raise InputError(
            "A likelihood-ratio test needs two fits that converged, with no ridge and no imputed "
            "regressors."
        )
    small, large = sorted([first, second], key=lambda fit: fit.n_parameters)
    names = large.cov.columns
    if set(small.cov.columns) != set(names) or not np.array_equal(
        _cells(small, names), _cells(large, names), equal_nan=True
    ):
        raise InputError(
            f"The fits are of different responses or rows ({small.n_used:,} and {large.n_used:,}), "
            "so their likelihoods cannot be compared. Fit both to the same rows."
        )
    df, statistic = large.n_parameters - small.n_parameters, 2 * (large.loglik - small.loglik)
    if not df or statistic < -1e-4 or not _can_match(large, small):
        raise InputError(
            "Neither model is a special case of the other. Compare them by AIC or BIC."
        )
    return ChiSquared("Likelihood ratio", max(statistic, 0.0), df)


def _cells(fit: MLFit, names: pd.Index) -> np.ndarray:
    y = to_numbers(fit._table[names])[fit._used]
    return y[~np.isnan(y).all(axis=1)]


def _can_match(large: MLFit, small: MLFit) -> bool:
    """Whether the large model's regressors can reproduce the small one's fitted means."""
    if (small._solution.form, large._solution.form) == ("full", "diagonal") and len(small.cov) > 1:
        return False
    rows = [fit._used & fit._table[fit.cov.columns].notna().any(axis=1) for fit in (large, small)]
    x, means = large._regressors.x[rows[0]], small.predict()[rows[1].to_numpy()]
    for name, equation in zip(large.cov.columns, large._regressors.equations):
        q, mean = np.linalg.qr(x[:, list(equation.columns)])[0], means[name].to_numpy()
        if (mean - q @ (q.T @ mean)).std() > 1e-5 * np.sqrt(small.cov.loc[name, name]):
            return False
    return True


@single_threaded
def mcar_test(table: pd.DataFrame, columns: Sequence[Hashable] | None = None) -> ChiSquared:
    """Little's (1988) test of whether the means differ between the patterns of gaps.

    A small p-value says that the gaps are not completely at random, so that the complete rows
    alone may mislead. No test can show that they are at random, which is all that `fit_ml` needs.
    """
    fit = fit_ml(table, columns if columns is None or isinstance(columns, list) else list(columns))
    assert isinstance(fit, MLFit)
    if not fit.converged:
        raise InputError(
            "Little's test needs a maximum, and the fit found none. Use fewer columns."
        )
    data = fit._solution.data
    found = expect(data, fit._solution.at)
    # The filled mean residual of a pattern has the same distance as its observed part.
    sums = np.add.reduceat(data.x * found.residuals, data.patterns.starts[:-1])
    statistic = ((sums @ found.precision) * sums).sum(axis=1) @ (1 / data.counts)
    df = int((~data.patterns.missing).sum()) - len(fit.cov)
    return ChiSquared("Little's MCAR test", float(statistic), df)
