"""The experiments of the `returns` study in which the truth is known.

Each gives a table of `Measured` values.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from unobserved.core.verdicts import Measured
from unobserved.imputation.pooling import rubin
from unobserved.ml.study.histories import LONG, Histories, kept, listed

CORRELATIONS = (0.0, 0.3, 0.6, 0.8, 0.95)
INFORMATIONS = ("sandwich", "observed", "expected", "complete")
BATCH = 40  #: histories that are solved at once


def across_correlations(
    months: int, share: float, rng: np.random.Generator, batches: int = 50
) -> pd.DataFrame:
    """What borrowing gains and what censoring costs, for each residual correlation.

    `Censored` is the bias in alpha when the best months are hidden. Each other column is ECM's
    root mean square error for a late listing, as a share of that from the stock's own months.
    """
    late, rows = listed(months, share), {}
    for correlation in CORRELATIONS:
        found = []
        for _ in range(batches):
            drawn = Histories.synthetic(BATCH, months, rng, correlation)
            censored = drawn.maximum(kept(drawn.returns[..., 1], share))
            found.append((drawn.maximum(late), drawn.maximum(late, borrow=False), censored))
        ecm, own, censored = (pd.concat(e) - Histories.truth(correlation) for e in zip(*found))
        rows[correlation] = {
            key: Measured.ratio(ecm[key] ** 2, own[key] ** 2).root()
            for key in ("Beta", "Mean", "Variance", "Covariance")
        } | {"Censored": Measured.mean(censored["Alpha"])}
    return pd.DataFrame(rows).T


def true_errors(
    returns: pd.DataFrame, months: int, share: float, rng: np.random.Generator, batches: int = 100
) -> pd.DataFrame:
    """The true error of a late listing's beta, as a multiple of each kind of standard error.

    Histories are synthetic, or are resampled from the real months, with each long-listed stock in
    turn as the new one. A batch gives the true error, and its first history the standard errors.
    """
    late, columns = listed(months, share), {}
    real = [Histories.real(returns, name) for name in LONG]
    for population in ("Synthetic", "Real months"):
        squares, variances = [], []
        for batch in range(batches):
            if population == "Synthetic":
                drawn, truth = Histories.synthetic(BATCH, months, rng), Histories.truth()
            else:
                source = real[batch % len(real)]
                drawn, truth = source.resample(BATCH, months, rng), source.maximum().iloc[0]
            squares.append(np.mean((drawn.maximum(late)["Beta"] - truth["Beta"]) ** 2))
            fit = drawn.fit(late)
            variances.append([fit.se(kind).iloc[1] ** 2 for kind in INFORMATIONS])
        columns[population] = [Measured.ratio(squares, v).root() for v in np.transpose(variances)]
    return pd.DataFrame(columns, list(INFORMATIONS))


def intervals(
    months: int, share: float, repetitions: int, imputations: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The bias in a synthetic stock's alpha, and the coverage of its 95% intervals.

    The hidden months are the first, those in which another stock did best, or its own best. For
    the first, least squares is also fitted to tables completed in three ways. Rows are
    (gaps, method).
    """
    histories, draws = rng.spawn(2)  # so that the histories do not depend on `imputations`
    rows = []
    for _ in range(repetitions):
        history = Histories.synthetic(1, months, histories)
        _, new, old = history.returns[0].T
        masks = {
            "Late listing": listed(months, share),
            "Other's best months": kept(old, share),
            "Censored": kept(new, share),
        }
        for gaps, seen in masks.items():
            fit = history.fit(seen)
            rows.append((gaps, "ECM", *fit.tidy().loc[0, ["estimate", "lower", "upper"]]))
            analyses = {"Complete rows": [history.table(seen)[seen]]}
            if gaps == "Late listing":
                analyses["Conditional means"] = [fit.fill()]
                for name, proper in {"Draws at the estimates": False, "Proper draws": True}.items():
                    drawn = fit.impute(imputations, method="normal", proper=proper, rng=draws)
                    analyses[name] = list(drawn)
            rows += [(gaps, name, *_alpha(tables)) for name, tables in analyses.items()]
    runs = pd.DataFrame(rows, columns=["Gaps", "Method", "Bias", "lower", "upper"])
    runs["Coverage"] = (runs["lower"] <= 0) & (runs["upper"] >= 0)
    groups = runs.groupby(["Gaps", "Method"], sort=False)
    return groups.agg({"Bias": Measured.mean, "Coverage": Measured.share})


def _alpha(tables: Sequence[pd.DataFrame]) -> tuple[float, float, float]:
    """The least-squares alpha and its 95% interval, pooled if there are several tables."""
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
