"""A table of parts as arrays.

A cell is observed, missing, below a limit, above one, or a true zero. The five are kept apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from unobserved.core.errors import refuse
from unobserved.core.frames import row_name
from unobserved.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Parts:
    """The parts of a table, as (rows, parts) arrays in one unit, with each row's total."""

    index: pd.Index
    names: pd.Index
    values: Floats  # NaN where unknown, and 0 for a true zero
    limits: Floats  # what an unknown cell lies past; infinite for a plain gap
    above: Mask  # where it lies above its limit, not below
    summed: Mask  # (parts,): those that add up to the total
    total: Floats  # (rows,), NaN where unknown
    covariates: Floats  # (rows, covariates), as scores
    noise: float = 0.0  # standard deviation of a row's sum about its total

    @classmethod
    def of(cls, values: Floats, total: float = np.nan) -> Self:
        """An array with no labels, limits or covariates."""
        (rows, size), none = values.shape, np.zeros(values.shape, dtype=bool)
        labels, totals = (pd.RangeIndex(rows), pd.RangeIndex(size)), np.full(rows, total)
        return cls(*labels, values, none + np.inf, none, np.ones(size, bool), totals, values[:, :0])

    @cached_property
    def unknown(self) -> Mask:
        return np.isnan(self.values)

    @cached_property
    def observed(self) -> Mask:
        return self.values > 0

    @cached_property
    def censored(self) -> Mask:
        return np.isfinite(self.limits)

    @cached_property
    def sharing(self) -> Mask:
        """The unknown cells that share what a total leaves."""
        return self.unknown & self.summed

    @property
    def ceilings(self) -> Floats:
        return np.where(self.above, np.inf, self.limits)

    @property
    def floors(self) -> Floats:
        return np.where(self.above, self.limits, 0.0)

    @cached_property
    def logs(self) -> Floats:
        """Logarithms of the observed cells. A true zero has none, so to a model it is a gap."""
        return np.log(np.where(self.observed, self.values, np.nan))

    @cached_property
    def sums(self) -> Floats:
        """What each row's observed cells contribute to its total."""
        return np.where(self.unknown, 0.0, self.values) @ self.summed

    @cached_property
    def remainder(self) -> Floats:
        """What each row's total leaves for its unknown cells."""
        scale = 10.0 ** (13 - np.floor(np.log10(self.total)))  # so that 1 − 0.7556 reads 0.2444
        return np.round((self.total - self.sums) * scale) / scale

    @cached_property
    def determined(self) -> Mask:
        """Lone unknown cells, which follow from their row's total."""
        return self.sharing & ((self.sharing.sum(axis=1) == 1) & np.isfinite(self.total))[:, None]

    def take(self, rows: Ints | Mask | slice) -> Self:
        fields = ("index", "values", "limits", "above", "total", "covariates")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def name_rows(self, rows: Mask) -> str:
        """The first few of these rows, as a message names them."""
        labels, places = pd.Series(0, self.index), np.flatnonzero(rows)
        more = f" and {len(places) - 5:,} more" if len(places) > 5 else ""
        return ", ".join(row_name(labels, place) for place in places[:5]) + more

    def problem(self, cells: Mask, problem: str) -> Iterator[str]:
        """A sentence that names the first of these cells, if there are any."""
        if cells.any():
            row, column = np.argwhere(cells)[0]
            where = row_name(pd.Series(0, self.index), row)
            more = f" (and {cells.sum() - 1:,} more)" if cells.sum() > 1 else ""
            yield f"Part {str(self.names[column])!r} in {where}{more} {problem}"

    def refuse(self, cells: Mask, problem: str) -> None:
        refuse(self.problem(cells, problem))
