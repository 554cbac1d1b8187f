"""Where a table's gaps are."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError
from unobserved.core.frames import as_table
from unobserved.core.levels import find_gaps
from unobserved.core.result import Result
from unobserved.numerics.arrays import Mask
from unobserved.numerics.patterns import find_patterns


@dataclass(frozen=True, repr=False, eq=False)
class Gaps(Result):
    """The patterns of gaps in a table, the commonest first."""

    patterns: pd.DataFrame  #: one row a pattern, True where it lacks the column
    counts: pd.Series  #: the rows with each pattern

    @property
    def together(self) -> pd.DataFrame:
        """How many rows have both of each pair of columns."""
        present = (~self.patterns).astype(float)
        return (present.T @ present.mul(self.counts, axis=0)).astype(int)

    @property
    def n_complete(self) -> int:
        return int(self.counts[~self.patterns.any(axis=1)].sum())

    @property
    def monotone(self) -> bool:
        """Whether the columns can be ordered so that a row lacks all those after its first gap."""
        ordered = self.patterns.to_numpy()[:, np.argsort(self.patterns.sum().to_numpy())]
        return bool((ordered[:, :-1] <= ordered[:, 1:]).all())

    def tidy(self) -> pd.DataFrame:
        """One row a column: the share of it that is missing, and the counts."""
        missing, rows = self.counts.to_numpy() @ self.patterns.to_numpy(), self.counts.sum()
        table = pd.DataFrame({"column": self.patterns.columns, "estimate": missing / rows})
        return table.assign(missing=missing, observed=rows - missing)

    def describe(self) -> str:
        return (
            f"{self.tidy()['estimate'].mean():.1%} of the cells are missing, in "
            f"{len(self.counts):,} patterns{' (monotone)' * self.monotone}; "
            f"{self.n_complete:,} of {self.counts.sum():,} rows are complete."
        )


def missing_patterns(table: pd.DataFrame) -> Gaps:
    """Summarize which cells of a table are missing, in columns of any type.

    Returns
    -------
    Gaps
        The `patterns` and their `counts`; `n_complete`, `monotone` and `together`; and in `tidy()`
        each column's share of gaps.

    Examples
    --------
    >>> from unobserved import example
    >>> missing_patterns(example("airquality")).counts.tolist()
    [111, 35, 5, 2]
    """
    table = as_table(table)
    found = find_patterns(np.array([_gaps(column) for _, column in table.items()]).T)
    order = np.argsort(-found.counts, kind="stable")
    patterns = pd.DataFrame(found.missing[order], columns=table.columns)
    return Gaps(patterns, pd.Series(found.counts[order], name="rows"))


def _gaps(column: pd.Series) -> Mask:
    try:
        return find_gaps(column)
    except InputError:  # lists and other structures
        return column.isna().to_numpy()
