"""The data and experiments of the `returns` study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_count, check_share, random_generator
from unobserved.imputation.pooling import rubin
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.numerics.arrays import Seed

#: The synthetic market: its monthly mean and sd, two stocks' betas, and their residuals.
MARKET_MEAN, MARKET_SD, BETAS, RESIDUAL_SD, RESIDUAL_CORR = 0.7, 4.5, (1.0, 1.2), 6.0, 0.6
MECHANISMS = ("Late listing", "Depends on the other stock", "Censored")


def monthly_returns(prices: pd.DataFrame) -> pd.DataFrame:
    """Percent returns between the first days of consecutive months, from a column `Date`."""
    dated = prices.set_index(pd.to_datetime(prices["Date"])).drop(columns="Date")
    monthly = dated[dated.index.is_month_start].asfreq("MS")
    return 100 * (monthly / monthly.shift() - 1).iloc[1:]


def saddle_table() -> pd.DataFrame:
    """Twelve rows, after Murray (1977), whose likelihood has a saddle at zero correlation."""
    alone, gaps = [2.0, 2, -2, -2], [np.nan] * 4
    return pd.DataFrame({"a": [1, 1, -1, -1, *alone, *gaps], "b": [1, -1, 1, -1, *gaps, *alone]})


def compare_fills(fit: MLFit, *, imputations: int, rng: Seed = 0) -> pd.DataFrame:
    """Each response's residual sd: as estimated, and in tables completed by means or by draws."""
    means = fit.predict()

    def variance(table: pd.DataFrame) -> pd.Series:
        return ((table[means.columns] - means) ** 2).mean()

    drawn = fit.impute(imputations, proper=False, rng=rng)
    columns = {
        "ECM": pd.Series(np.diag(fit.cov), means.columns),
        "Conditional means": variance(fit.fill()),
        "Conditional draws": sum(map(variance, drawn)) / imputations,
    }
    return pd.DataFrame(columns) ** 0.5


def simulate_gaps(
    *, months: int, share: float, repetitions: int, imputations: int, rng: Seed = 0
) -> pd.DataFrame:
    """Estimate a synthetic stock's alpha, which is 0, with `share` of its returns hidden.

    The hidden months are the first, those in which another stock did best, or its own best. One
    row is one repetition of one mechanism and method, with the estimate and its 95% interval.
    For the late listing, least squares is also fitted to tables completed in three ways.
    """
    check_count("repetitions", repetitions, least=2)
    check_count("imputations", imputations, least=2)
    check_share("share", share)
    if months * min(share, 1 - share) < 10:
        raise InputError("months and share must leave at least 10 returns seen and 10 hidden.")
    generator, draws = random_generator(rng).spawn(2)  # histories do not depend on the draws
    rows = []
    cov = RESIDUAL_SD**2 * np.array([[1, RESIDUAL_CORR], [RESIDUAL_CORR, 1]])
    for _ in range(repetitions):
        market = generator.normal(MARKET_MEAN, MARKET_SD, months)
        old, new = (np.outer(market, BETAS) + generator.multivariate_normal([0, 0], cov, months)).T
        for mechanism, score in zip(MECHANISMS, (-np.arange(months), old, new)):
            kept = np.where(score > np.quantile(score, 1 - share), np.nan, new)
            table = pd.DataFrame({"new": kept, "old": old, "market": market})
            fit = fit_ml(table, (["new", "old"], ["market"]))
            rows.append((mechanism, "ECM", *fit.tidy().loc[0, ["estimate", "lower", "upper"]]))
            analyses = {"Complete rows": [table.dropna()]}
            if mechanism == MECHANISMS[0]:
                analyses["Conditional means"] = [fit.fill()]
                for name, proper in {"Draws at the estimates": False, "Proper draws": True}.items():
                    drawn = fit.impute(imputations, method="normal", proper=proper, rng=draws)
                    analyses[name] = list(drawn)
            rows += [(mechanism, name, *_alpha(tables)) for name, tables in analyses.items()]
    return pd.DataFrame(rows, columns=["mechanism", "method", "estimate", "lower", "upper"])


def summarize_gaps(runs: pd.DataFrame) -> pd.DataFrame:
    """The bias of `simulate_gaps`'s estimates, its simulation error, and their coverage."""
    covered = (runs["lower"] <= 0) & (runs["upper"] >= 0)
    groups = runs.assign(covered=covered).groupby(["mechanism", "method"], sort=False)
    return groups.agg(
        bias=("estimate", "mean"),
        error=("estimate", "sem"),
        sd=("estimate", "std"),
        coverage=("covered", "mean"),
    )


def _alpha(tables: Sequence[pd.DataFrame]) -> tuple[float, float, float]:
    """The least-squares alpha and its 95% interval, pooled if there are several tables."""
    from scipy.special import stdtrit

    x = np.vander(tables[0]["market"], 2, increasing=True)
    coef, squares = np.linalg.lstsq(x, np.transpose([table["new"] for table in tables]))[:2]
    df = len(x) - 2
    alpha, variance = coef[0], squares / df * np.linalg.inv(x.T @ x)[0, 0]
    estimate, se = alpha[0], np.sqrt(variance[0])
    if len(tables) > 1:
        pooled = rubin(alpha, variance, df=df)
        estimate, se, df = pooled.estimate.iloc[0], pooled.se.iloc[0], pooled.df.iloc[0]
    half = stdtrit(df, 0.975) * se
    return estimate, estimate - half, estimate + half
