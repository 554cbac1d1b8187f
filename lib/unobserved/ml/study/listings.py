"""The experiments of the `returns` study on real stocks."""

import warnings

import numpy as np
import pandas as pd

from unobserved.core.errors import UnobservedWarning
from unobserved.core.verdicts import Measured
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.ml.study.histories import LONG, MARKET, Histories, kept, listed, saddle_table

RANDOM_HIDINGS, DRAWN_TABLES, SOURCE_MAX_ITER = 1000, 200, 50


def betas(returns: pd.DataFrame, stocks: list[str]) -> dict[str, pd.DataFrame]:
    """Each stock's beta, with its interval: by itself, by ECM, and from the complete rows."""
    fits = {
        "Own history": [fit_ml(returns, ([name], [MARKET])) for name in stocks],
        "ECM": [fit_ml(returns, (stocks, [MARKET]))],
        "Complete rows": [fit_ml(returns, (stocks, [MARKET]), complete_rows=True)],
    }
    tables = {name: pd.concat(fit.tidy() for fit in each) for name, each in fits.items()}
    return {name: t[t["term"] == MARKET].set_index("response") for name, t in tables.items()}


def borrowing(returns: pd.DataFrame, stocks: list[str]) -> pd.DataFrame:
    """Each late listing's standard errors by ECM, as shares of those from its own months."""
    beta, joint, rows = betas(returns, stocks), fit_ml(returns, [*stocks, MARKET]), {}
    for name in [name for name in stocks if returns[name].hasnans]:
        own = fit_ml(returns, [name, MARKET], complete_rows=True)
        rows[name] = {
            "Beta": beta["ECM"].at[name, "se"] / beta["Own history"].at[name, "se"],
            "Mean": joint.se()[name].item() / own.se()[name].item(),
            "Covariance": (joint.cov_se() / own.cov_se()).at[name, MARKET],
        }
    return pd.DataFrame(rows).T


def explained(returns: pd.DataFrame, stocks: list[str]) -> pd.DataFrame:
    """R² of each late listing on the longer histories: of its returns, and given the market."""
    cov, months, rows = fit_ml(returns, [*stocks, MARKET]).cov, returns[stocks].count(), {}

    def left(name: str, given: list[str]) -> float:
        return float(1 / np.linalg.inv(cov.loc[[name, *given], [name, *given]])[0, 0])

    for name in months.index[months < len(returns)]:
        rest = left(name, [MARKET, *months.index[months > months[name]]])
        rows[name] = {
            "Returns": 1 - rest / left(name, []),
            "Residuals": 1 - rest / left(name, [MARKET]),
        }
    return pd.DataFrame(rows).T


def paths(returns: pd.DataFrame, stocks: list[str]) -> dict[str, MLFit]:
    """Fits by accelerated and plain ECM, and by plain ECM under MATLAB's cap on its steps."""
    model = (stocks, [MARKET])
    with warnings.catch_warnings(action="ignore", category=UnobservedWarning):
        capped = fit_ml(returns, model, accelerate=False, max_iter=SOURCE_MAX_ITER)
    plain = fit_ml(returns, model, accelerate=False)
    return {"Accelerated": fit_ml(returns, model), "Plain": plain, "Plain, capped": capped}


def saddle() -> pd.DataFrame:
    """Where ECM stops on the synthetic, symmetric table, from two starts."""
    fits = {
        "Diagonal": fit_ml(saddle_table(), start="diagonal", accelerate=False),
        "Our default": fit_ml(saddle_table()),
    }
    rows = {name: (fit.corr.iloc[0, 1], fit.loglik) for name, fit in fits.items()}
    return pd.DataFrame(rows, ["Correlation", "Log-likelihood"]).T


def moved_by_empty_rows(returns: pd.DataFrame, stocks: list[str]) -> float:
    """The most that a year with no returns moves any estimate, in standard errors."""
    blank = returns.head(12).assign(**dict.fromkeys(stocks, np.nan))
    fit, padded = (fit_ml(t, (stocks, [MARKET])) for t in (returns, pd.concat([returns, blank])))
    return float(((padded.coef - fit.coef) / fit.se("observed")).abs().max())


def hessian_against_fisher(fit: MLFit) -> float:
    """The most that a standard error from the Hessian itself differs from Fisher's, as a share."""
    hessian, fisher = (np.diag(fit.vcov(kind, whole=True)) for kind in ("observed", "complete"))
    return float(np.abs(np.sqrt(hessian / fisher) - 1).max())


def refits(fit: MLFit, returns: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Least squares on completed tables, less ECM's estimate, in ECM's standard errors.

    A row is a coefficient or an entry of the covariance, and holds `Measured` values.
    """
    names, (a, b) = list(fit.cov), np.triu_indices(len(fit.cov))
    x = np.vander(returns[MARKET], 2, increasing=True)
    ecm = np.r_[fit.coef, fit.cov.to_numpy()[a, b]]
    se = np.r_[fit.se("observed"), fit.cov_se("observed").to_numpy()[a, b]]

    def error(table: pd.DataFrame) -> np.ndarray:
        y = table[names].to_numpy()
        coef = np.linalg.lstsq(x, y)[0]
        return (np.r_[coef.T.ravel(), np.cov(y - x @ coef, rowvar=False, ddof=0)[a, b]] - ecm) / se

    drawn = [error(table) for table in fit.impute(DRAWN_TABLES, proper=False, rng=rng)]
    kinds = ["Coefficients"] * len(fit.coef) + list(np.where(a == b, "Variances", "Covariances"))
    columns = {
        "Conditional means": list(map(Measured, error(fit.fill()))),
        "Conditional draws": list(map(Measured.mean, np.transpose(drawn))),
    }
    return pd.DataFrame(columns, kinds)


def hidden(returns: pd.DataFrame, share: float, rng: np.random.Generator) -> pd.DataFrame:
    """How far hiding a long history's first months, or its best, moves its estimates.

    The unit is the root mean square move when as many months are hidden at random. Rows are
    (gaps, stock), and hold `Measured` values.
    """
    rows, estimates = {}, ["Alpha", "Beta", "Variance"]
    for name in LONG:
        history = Histories.real(returns, name)
        whole = history.maximum().loc[0, estimates]
        chance = history.maximum(kept(rng.random((RANDOM_HIDINGS, len(returns))), share))
        units = {key: Measured.mean((chance[key] - whole[key]) ** 2).root() for key in estimates}
        masks = {"First": listed(len(returns), share), "Best": kept(returns[name].values, share)}
        for gaps, seen in masks.items():
            moves = history.maximum(seen).loc[0, estimates] - whole
            rows[gaps, name] = [
                Measured(z := moves[key] / unit.value, abs(z) * unit.se / unit.value, unit.df)
                for key, unit in units.items()
            ]
    return pd.DataFrame(rows, estimates).T.loc[["First", "Best"]]
