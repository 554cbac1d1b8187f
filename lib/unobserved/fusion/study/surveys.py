"""Complete surveys, which can be parted into files so that their fusion can be scored."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from unobserved.core.errors import InputError, random_generator
from unobserved.numerics.arrays import Seed
from unobserved.tables.examples import example


@dataclass(frozen=True)
class Survey:
    """A survey in which everyone answered everything, so that fusing its parts can be scored."""

    data: pd.DataFrame
    common: list[Hashable]
    left: list[Hashable]
    right: list[Hashable]

    def split(self, share: float = 0.0, *, rng: Seed = 0) -> "Split":
        """Shuffle. The first `share` of rows keep both blocks; the rest alternate between files."""
        if not 0 <= share <= 0.9:
            raise InputError(
                f"The share of jointly observed rows must be from 0 to 0.9, not {share}."
            )
        rows = self.data.iloc[random_generator(rng).permutation(len(self.data))]
        count = int(share * len(rows) + 1e-9)
        rest = rows.iloc[count:]
        return Split(
            rest.iloc[::2].drop(columns=self.right),
            rest.iloc[1::2].drop(columns=self.left),
            rows.iloc[:count] if count else None,
            replace(self, data=rest),
        )

    def whole(self) -> "Split":
        """Every row in both files, as the paper scores its direct method."""
        left, right = self.data.drop(columns=self.right), self.data.drop(columns=self.left)
        return Split(left, right, None, self)

    def table(self, rows: pd.DataFrame | None = None) -> pd.DataFrame:
        """P(left target | right target) of 0/1 targets, counted on some rows or on all."""
        rows = self.data if rows is None else rows
        b, m = rows[self.left].astype(float), rows[self.right].astype(float)
        return b.T @ m / m.sum()


@dataclass(frozen=True)
class Split:
    """The files to fuse, and the table that was hidden by parting them."""

    left: pd.DataFrame
    right: pd.DataFrame
    both: pd.DataFrame | None
    hidden: Survey  # the rows of the two files, with all their answers

    @cached_property
    def actual(self) -> pd.DataFrame:
        return self.hidden.table()


def hobbies(table: pd.DataFrame | None = None) -> Survey:
    """The real hobbies survey: eleven pastimes against seven media, with heavy viewing as TV."""
    data = (example("hobbies") if table is None else table).drop(columns="nb.activitees")
    data["TV"] = (data["TV"] >= 3).astype(int)
    common: list[Hashable] = ["Sex", "Age", "Marital status", "Profession"]
    media: list[Hashable] = [*data.columns[:6], "TV"]
    return Survey(data, common, [name for name in data if name not in common + media], media)
