"""Completed tables, whichever method filled them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, each_warning_once, listing
from unobserved.core.frames import to_numbers
from unobserved.core.levels import find_gaps
from unobserved.core.result import Result
from unobserved.core.sample import Sample
from unobserved.imputation.analyses import read_analysis
from unobserved.imputation.pooling import Pooled, rubin
from unobserved.numerics.arrays import Floats, Ints

_CATEGORIES = ("category", "code")


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Result):
    """Completed copies of one table. Index them, iterate over them, or `pool` a fit to each.

    Attributes
    ----------
    tables : sequence of DataFrame
    imputed : DataFrame
        True in each cell that was drawn, for the columns that were imputed.
    converged : bool
        Whether the chains that drew them had mixed.
    chains : DataFrame or None
        After chained equations, a row for each imputed column: its `kind`, `method` and `rhat`.
    trace : DataFrame or None
        After chained equations, the mean and sd of each column's draws, by chain and iteration.
    sample : Sample or None
        The weights and clusters that the imputation respected.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import unobserved as uo
    >>> done = uo.fit_ml(uo.example("airquality"), ["Ozone", "Wind", "Temp"]).impute(20)
    >>> pooled = done.pool(lambda table: smf.ols("Ozone ~ Wind + Temp", table))
    >>> round(float(pooled.estimate["Wind"]))
    -3
    """

    tables: Sequence[pd.DataFrame]
    imputed: pd.DataFrame
    converged: bool = True
    chains: pd.DataFrame | None = None
    trace: pd.DataFrame | None = None
    sample: Sample | None = None

    def __len__(self) -> int:
        return len(self.tables)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return iter(self.tables)

    def __getitem__(self, number: int) -> pd.DataFrame:
        return self.tables[number]

    @property
    def rows(self) -> int:
        """How many rows each table has."""
        return len(self.imputed)

    def pool(self, fit: Callable[[pd.DataFrame], Any], *, level: float = 0.95) -> Pooled:
        """Call `fit` on each table, and pool what it returns by Rubin's rules.

        It may return a statsmodels model or its result, anything else with `params` and `bse`,
        or a result of this package: ``pool(lambda table: smf.ols("y ~ x", table).fit())``.
        Every fit must use all the rows that it is given, and as many as the others.
        """
        with each_warning_once():
            fits = [read_analysis(fit(_for_formulas(table)), table) for table in self]
        if dropped := max(each.dropped for each in fits):
            gappy = [name for name, column in self.tables[0].items() if column.hasnans]
            cause = f"{listing(gappy)} still has gaps" if gappy else "a term is undefined in them"
            raise InputError(
                f"The fits left out {dropped:,} rows, as {cause}. Impute every column that the "
                "analysis uses, with `impute`, or leave such columns out of the model."
            )
        if len(sizes := sorted({each.rows for each in fits if each.rows})) > 1:
            raise InputError(
                f"The fits used from {sizes[0]:,} to {sizes[-1]:,} rows, so they do not describe "
                "the same cases. Choose rows by a column without gaps, or use an interaction."
            )
        terms = fits[0].estimate.index
        for each in fits:
            if not each.estimate.index.equals(terms):
                odd = terms.symmetric_difference(each.estimate.index)
                raise InputError(
                    f"The fits do not have the same terms: {listing(odd if len(odd) else terms)}. "
                    "Fit one model to every table, and merge rare levels."
                )
        estimates = pd.DataFrame([each.estimate.to_numpy() for each in fits], columns=terms)
        df = np.mean([each.df for each in fits], axis=0)
        return rubin(estimates, [each.variance for each in fits], df=df, level=level)

    def stacked(self) -> pd.DataFrame:
        """All the tables, one below another, numbered from 1 in a first column `imputation`."""
        name = "imputation"
        while name in self.tables[0].columns:
            name = f"_{name}"
        long = pd.concat(list(self))
        long.insert(0, name, np.repeat(np.arange(1, len(self) + 1), len(self.tables[0])))
        return long

    def has_levels(self, column: Hashable) -> bool:
        """Whether an imputed column is a category, whose values cannot be averaged."""
        declared = self.chains is not None and self.chains["kind"].get(column) in _CATEGORIES
        return declared or self.tables[0][column].infer_objects().dtype.kind not in "fiu"

    def split(self, column: Hashable) -> tuple[pd.Series, pd.Series]:
        """A column's observed values, and its drawn values, one table after another."""
        drawn, first = self.imputed[column].to_numpy(), self.tables[0][column]
        draws = pd.concat([table[column][drawn] for table in self], ignore_index=True)
        return first[~drawn & ~find_gaps(first)], draws

    def tidy(self) -> pd.DataFrame:
        """One row an imputed cell: the mean, standard deviation and range of its draws.

        For a category, `level` is the one drawn most often, and `estimate` is how often.
        """
        parts = []
        for name in self.imputed.columns[self.imputed.any().to_numpy()]:
            rows, draws = np.flatnonzero(self.imputed[name]), self.split(name)[1]
            part = {"at": rows, "column": [name] * len(rows)}
            if not self.has_levels(name):
                values = pd.DataFrame(draws.to_numpy(float).reshape(len(self), -1))
                spread = {"se": values.std(), "lower": values.min(), "upper": values.max()}
                parts.append(pd.DataFrame({**part, "estimate": values.mean(), **spread}))
            else:
                from scipy.stats import mode

                codes, levels = draws.factorize()
                best, times = mode(codes.reshape(len(self), -1))
                chosen = {"level": np.asarray(levels, object)[best], "estimate": times / len(self)}
                parts.append(pd.DataFrame(part | chosen))
        if not parts:
            return pd.DataFrame(columns=["row", "column", "estimate", "se", "lower", "upper"])
        table = pd.concat(parts).sort_values("at", kind="stable", ignore_index=True)
        table["row"] = self.imputed.index.to_flat_index()[table["at"]]
        labels = ["row", "column", *table.columns.intersection(["level"])]
        return table.reindex(columns=[*labels, "estimate", "se", "lower", "upper"])

    def describe(self) -> str:
        cells = int(self.imputed.to_numpy().sum())
        doubt = "" if self.converged else " The chains have NOT mixed."
        return f"{len(self):,} completed tables, each with {cells:,} cells drawn.{doubt}"

    def _summary(self) -> pd.DataFrame:
        counts = self.imputed.sum().rename("imputed").rename_axis("column").to_frame()
        counts = counts if self.chains is None else counts.join(self.chains)
        return counts[counts["imputed"] > 0].reset_index()


@dataclass(frozen=True, eq=False)
class DrawnTables(Sequence[pd.DataFrame]):
    """Completed tables of numbers that keep only their drawn cells, each built when asked for."""

    table: pd.DataFrame
    rows: dict[Hashable, Ints]  #: the positions of each column's gaps
    draws: dict[Hashable, Floats]  #: for each column, (tables, gaps)
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, number: Any) -> Any:
        if isinstance(chosen := range(self.size)[number], range):
            return tuple(self[each] for each in chosen)
        completed = self.table.copy(deep=False)
        for name, rows in self.rows.items():
            values = to_numbers(self.table[[name]])[:, 0].copy()
            values[rows] = self.draws[name][chosen]
            completed[name] = pd.Series(values, completed.index, copy=False)
        return completed


def _for_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """A copy in which full columns of pandas' nullable types are NumPy's, as statsmodels needs."""
    plain = {
        name: dtype.numpy_dtype
        for name, dtype in table.dtypes.items()
        if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype") and not table[name].hasnans
    }
    return table.astype(plain) if plain else table.copy(deep=False)


def with_values(table: pd.DataFrame, columns: Sequence[Hashable], values: Floats) -> pd.DataFrame:
    """A copy of `table` with `values` in `columns`, and every other column and row in place."""
    completed = table.copy(deep=False)
    for name, column in zip(columns, values.T):
        completed[name] = column
    return completed
