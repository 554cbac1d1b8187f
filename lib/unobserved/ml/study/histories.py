"""Histories of returns, real and synthetic, and the likelihood's maximum for many at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.numerics.arrays import Floats, Mask

MARKET = "S&P 500"
LONG = ["IBM", "AAPL", "MSFT", "XRX", "ADBE"]  #: the real stocks that have every month

#: The synthetic market: its monthly mean and sd, two stocks' betas, and their residuals.
MARKET_MEAN, MARKET_SD, BETAS, RESIDUAL_SD, CORRELATION = 0.7, 4.5, (1.2, 1.0), 6.0, 0.6


def monthly_returns(prices: pd.DataFrame) -> pd.DataFrame:
    """Percent returns between the first days of consecutive months, from a column `Date`."""
    dated = prices.set_index(pd.to_datetime(prices["Date"])).drop(columns="Date")
    monthly = dated[dated.index.is_month_start].asfreq("MS")
    return 100 * (monthly / monthly.shift() - 1).iloc[1:]


def saddle_table() -> pd.DataFrame:
    """Twelve rows, after Murray (1977), whose likelihood has a saddle at zero correlation."""
    alone, gaps = [2.0, 2, -2, -2], [np.nan] * 4
    return pd.DataFrame({"a": [1, 1, -1, -1, *alone, *gaps], "b": [1, -1, 1, -1, *gaps, *alone]})


def kept(score: Floats, share: float) -> Mask:
    """The months that are left when the `share` with the highest score are hidden."""
    return np.asarray(score <= np.quantile(score, 1 - share, axis=-1, keepdims=True))


def listed(months: int, share: float) -> Mask:
    """The months that are left when the first `share` are hidden."""
    return kept(-np.arange(float(months)), share)


@dataclass(frozen=True, eq=False)
class Histories:
    """Returns by (history, month, column): the market, a new stock, and one or more old ones."""

    returns: Floats

    @classmethod
    def synthetic(
        cls, count: int, months: int, rng: np.random.Generator, correlation: float = CORRELATION
    ) -> "Histories":
        """Two stocks that follow the market model, with alphas of 0."""
        market = rng.normal(MARKET_MEAN, MARKET_SD, (count, months, 1))
        root = RESIDUAL_SD * np.linalg.cholesky([[1, correlation], [correlation, 1]])
        stocks = market * np.array(BETAS) + rng.standard_normal((count, months, 2)) @ root.T
        return cls(np.concatenate([market, stocks], axis=-1))

    @staticmethod
    def truth(correlation: float = CORRELATION) -> pd.Series:
        """What `maximum` estimates in synthetic histories."""
        values = {"Alpha": 0, "Beta": BETAS[0], "Mean": BETAS[0] * MARKET_MEAN}
        return pd.Series(
            values | {"Variance": RESIDUAL_SD**2, "Covariance": correlation * RESIDUAL_SD**2}
        )

    @classmethod
    def real(cls, returns: pd.DataFrame, new: str) -> "Histories":
        """The one real history of the long-listed stocks, with one of them taken as new."""
        old = [name for name in LONG if name != new]
        return cls(returns[[MARKET, new, *old]].to_numpy()[None])

    def resample(self, count: int, months: int, rng: np.random.Generator) -> "Histories":
        """Histories whose months are drawn from the first one's, with replacement."""
        return Histories(rng.choice(self.returns[0], (count, months)))

    def table(self, seen: Mask) -> pd.DataFrame:
        """The first history, with the new stock's returns only where `seen`."""
        old = [f"old{j}" for j in range(self.returns.shape[-1] - 2)]
        values = self.returns[0].copy()
        values[~seen, 1] = np.nan
        return pd.DataFrame(values, columns=["market", "new", *old])

    def fit(self, seen: Mask) -> MLFit:
        """The market model by ECM, on that table."""
        table = self.table(seen)
        return fit_ml(table, (list(table.columns[1:]), ["market"]))

    def maximum(self, seen: Mask | bool = True, *, borrow: bool = True) -> pd.DataFrame:
        """The new stock's estimates at the maximum that ECM climbs to: a row for each history.

        With gaps in one column the likelihood factors (Anderson 1957), into the old stocks given
        the market, on all months, and the new one given both, on the months `seen`. Without
        `borrow`, only those months serve. `Variance` and `Covariance`, with the first old stock,
        are of the residuals.
        """
        market, new, old = np.split(self.returns, [1, 2], axis=-1)
        x = np.concatenate([np.ones_like(market), market], axis=-1)
        own = np.ones_like(market) * np.asarray(seen)[..., None]
        used = np.ones_like(own) if borrow else own
        old_coef, old_cov = _regress(x, old, used)
        given, variance = _regress(np.concatenate([x, old], axis=-1), new, own)
        slopes = given[:, 2:]
        alpha, beta = (given[:, :2] + old_coef @ slopes)[..., 0].T
        covariances = old_cov @ slopes
        return pd.DataFrame(
            {
                "Alpha": alpha,
                "Beta": beta,
                "Mean": alpha + beta * (used * market).sum(axis=(1, 2)) / used.sum(axis=(1, 2)),
                "Variance": (variance + slopes.mT @ covariances).ravel(),
                "Covariance": covariances[:, 0, 0],
            }
        )


def _regress(x: Floats, y: Floats, used: Floats) -> tuple[Floats, Floats]:
    """Least squares on each history's `used` rows: the coefficients and the residual covariance."""
    taken = (x * used).mT
    coef = np.linalg.solve(taken @ x, taken @ y)
    residuals = (y - x @ coef) * used
    return coef, residuals.mT @ residuals / used.sum(axis=1, keepdims=True)
