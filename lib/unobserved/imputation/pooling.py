"""Completed tables, and Rubin's rules for pooling an analysis over them.

Over m tables with estimates q and variances u, the total variance is T = ū + (1 + 1/m) var(q), of
which the share λ = 1 − ū/T is due to the gaps. The degrees of freedom are Barnard and Rubin's
(1999): with ν of them in complete data,

    1/df = λ²/(m − 1) + (ν + 3) / (ν (ν + 1) (1 − λ)).
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unobserved.core.errors import InputError, check_share, listing
from unobserved.core.result import Result
from unobserved.numerics.arrays import Floats


@dataclass(frozen=True, repr=False, eq=False)
class Pooled(Result):
    """Estimates pooled by Rubin's rules. Each Series has one entry an estimate."""

    estimate: pd.Series
    se: pd.Series
    df: pd.Series
    missing_information: pd.Series  #: the fraction of the information that the gaps cost
    imputations: int
    level: float

    def tidy(self) -> pd.DataFrame:
        """One row an estimate, with its t interval, `p_value`, `df` and `missing_information`."""
        from scipy.special import stdtr, stdtrit

        half = stdtrit(self.df, (1 + self.level) / 2) * self.se
        table = {
            "estimate": self.estimate,
            "se": self.se,
            "lower": self.estimate - half,
            "upper": self.estimate + half,
            "p_value": 2 * stdtr(self.df, -(self.estimate / self.se).abs()),
            "df": self.df,
            "missing_information": self.missing_information,
        }
        return pd.DataFrame(table).reset_index()

    def describe(self) -> str:
        return (
            f"Pooled over {self.imputations} completed tables by Rubin's rules, "
            f"with {100 * self.level:g}% intervals."
        )


def rubin(
    estimates: ArrayLike | pd.DataFrame,
    variances: ArrayLike | pd.DataFrame,
    *,
    df: float = np.inf,
    level: float = 0.95,
) -> Pooled:
    """Pool `estimates` and their `variances`, each with one row an imputation.

    `df` is the degrees of freedom with complete data. A DataFrame's columns label the result.

    >>> round(float(rubin([13, 14, 15, 16, 17], [3, 4, 5, 6, 7]).df.iloc[0]), 3)
    28.444
    """
    check_share("level", level)
    table = pd.DataFrame(estimates)
    q, u, m = table.to_numpy(dtype=float), pd.DataFrame(variances).to_numpy(dtype=float), len(table)
    if m < 2:
        raise InputError(f"Pooling needs at least 2 imputations, not {m}. Ask for more.")
    if q.shape != u.shape or (u < 0).any() or not df > 0:
        raise InputError(
            "Pooling needs a variance of at least 0 for each estimate, and df above 0."
        )
    if not (finite := np.isfinite(q + u).all(axis=0)).all():
        raise InputError(
            f"{listing(table.columns[~finite])} has no finite estimate and variance in some "
            "completed tables, so it cannot be pooled. Simplify the model that is fitted to them."
        )
    between = (1 + 1 / m) * (q - q[0]).var(axis=0, ddof=1)
    total = u.mean(axis=0) + between
    share = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    with np.errstate(divide="ignore"):
        finite_sample = 0 if np.isinf(df) else (df + 3) / (df * (df + 1) * (1 - share))
        freedom = 1 / (share**2 / (m - 1) + finite_sample)
    lost = share + (1 - share) * 2 / (freedom + 3)
    index = table.columns
    if not any(index.names):
        index = index.set_names(["term", "equation"][: index.nlevels])
    parts = [pd.Series(each, index) for each in (q.mean(axis=0), np.sqrt(total), freedom, lost)]
    return Pooled(parts[0], parts[1], parts[2], parts[3], m, level)


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Result):
    """Completed copies of one table. Index them, iterate over them, or `pool` a fit to each."""

    tables: tuple[pd.DataFrame, ...]
    imputed: pd.DataFrame  #: True in each cell that was drawn, for the imputed numeric columns

    def __len__(self) -> int:
        return len(self.tables)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return iter(self.tables)

    def __getitem__(self, number: int) -> pd.DataFrame:
        return self.tables[number]

    def pool(self, fit: Callable[[pd.DataFrame], Any], *, level: float = 0.95) -> Pooled:
        """Call `fit` on each table, and pool what it returns by Rubin's rules.

        It may return a statsmodels model or its result, anything else with `params` and `bse`,
        or a result of this package: ``pool(lambda table: smf.ols("y ~ x", table).fit())``.
        """
        estimates, errors, df = zip(*(_read(fit(table.copy(deep=False))) for table in self))
        q, se = pd.concat(estimates, axis=1).T, pd.concat(errors, axis=1).T
        return rubin(q, se**2, df=min(df), level=level)

    def stacked(self) -> pd.DataFrame:
        """All the tables, one below another, numbered from 1 in a first column `imputation`."""
        name = "imputation"
        while name in self.tables[0].columns:
            name = f"_{name}"
        long = pd.concat(self.tables)
        long.insert(0, name, np.repeat(np.arange(1, len(self) + 1), len(self.tables[0])))
        return long

    def split(self, column: Hashable) -> tuple[Floats, Floats]:
        """A column's observed values, and its drawn values in all the tables."""
        drawn = self.imputed[column].to_numpy()
        values = np.array([table[column].to_numpy(float) for table in self])
        return values[0, ~drawn & ~np.isnan(values[0])], values[:, drawn].ravel()

    def tidy(self) -> pd.DataFrame:
        """One row an imputed cell: the mean, standard deviation and range of its draws."""
        cells = self.imputed.to_numpy()
        rows, columns = np.nonzero(cells)
        names = self.imputed.columns
        draws = pd.DataFrame([table[names].to_numpy(float)[cells] for table in self]).T
        labels = {"row": self.imputed.index.to_flat_index()[rows], "column": names[columns]}
        return pd.DataFrame(labels).assign(
            estimate=draws.mean(axis=1),
            se=draws.std(axis=1),
            lower=draws.min(axis=1),
            upper=draws.max(axis=1),
        )

    def describe(self) -> str:
        cells = int(self.imputed.to_numpy().sum())
        return f"{len(self):,} completed tables, each with {cells:,} cells drawn."


def with_values(table: pd.DataFrame, columns: Sequence[Hashable], values: Floats) -> pd.DataFrame:
    """A copy of `table` with `values` in `columns`, and every other column and row in place."""
    completed = table.copy(deep=False)
    for name, column in zip(columns, values.T):
        completed[name] = column
    return completed


def _read(fitted: Any) -> tuple[pd.Series, pd.Series, float]:
    """A fit's estimates, standard errors and residual degrees of freedom."""
    if isinstance(fitted, Result):
        tidy = fitted.tidy()
        tidy = tidy.set_index(list(tidy.columns[: tidy.columns.get_loc("estimate")]))
        return tidy["estimate"], tidy["se"], np.inf
    if not hasattr(fitted, "bse") and hasattr(fitted, "fit"):
        fitted = fitted.fit()
    if not (hasattr(fitted, "params") and hasattr(fitted, "bse")):
        raise InputError(
            f"The function to pool returned {type(fitted).__name__}, which has no `params` and "
            "`bse`. Return a statsmodels fit, or pass your own estimates and variances to `rubin`."
        )
    params, bse = (
        pd.DataFrame(each).stack() if np.ndim(each) == 2 else pd.Series(each)
        for each in (fitted.params, fitted.bse)
    )
    return params, bse, float(getattr(fitted, "df_resid", np.inf))
