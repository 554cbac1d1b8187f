"""The cells of a text file or a sheet, before anything is known about them."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unobserved.core.cells import matches, split
from unobserved.numerics.arrays import Floats, Ints, Mask

_FIGURE = r"^[-+(]?[$€£¥]? ?-?[.,]?\d[\d.,'’ ]*(e[-+]?\d+)?\)? ?([%$€£¥*]|[a-z]{1,2})?$"


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells as trimmed text. A sheet has no separator, and keeps its typed numbers beside."""

    columns: list[pa.Array]
    rows: Ints  #: each row's number, as a spreadsheet counts them
    widths: Ints  #: how many cells each row was written with
    separator: str | None = None
    numbers: Floats | None = None  #: (rows, columns), NaN where a cell is not a typed number

    @functools.cached_property
    def present(self) -> Mask:
        """(columns, rows): which cells hold something."""
        return np.array([pc.binary_length(column).to_numpy() > 0 for column in self.columns])

    @functools.cached_property
    def filled(self) -> Ints:
        return self.present.sum(axis=0)

    def take(self, rows: Ints) -> Self:
        """The rows at these positions, which are in order."""
        run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        return replace(
            self,
            columns=[c.slice(rows[0], len(rows)) if run else c.take(rows) for c in self.columns],
            rows=self.rows[rows],
            widths=self.widths[rows],
            numbers=None if self.numbers is None else self.numbers[rows],
        )

    def excerpt(self, rows: Ints) -> "Excerpt":
        """A few rows, to be looked at closely."""
        cells = pa.concat_arrays(self.take(rows).columns).dictionary_encode()
        _, figures = split(cells.dictionary)
        number = matches(figures, _FIGURE)
        word = figures.is_valid().to_numpy(zero_copy_only=False) & ~number
        place = cells.indices.to_numpy().reshape(len(self.columns), len(rows)).T
        text = cells.dictionary.to_numpy(zero_copy_only=False)
        return Excerpt(text[place], number[place], word[place])

    def transposed(self) -> Self:
        height, width = len(self.rows), len(self.columns)
        cells = pa.concat_arrays(self.columns)
        return replace(
            self,
            columns=[cells.take(np.arange(row, len(cells), height)) for row in range(height)],
            rows=np.arange(1, width + 1),
            widths=np.full(width, height),
            numbers=None if self.numbers is None else self.numbers.T,
        )


@dataclass(frozen=True, eq=False)
class Excerpt:
    """(rows, columns) arrays of some cells, and which hold a figure, and which a word."""

    text: NDArray[np.object_]
    number: Mask
    word: Mask

    def __getitem__(self, rows: slice) -> "Excerpt":
        return Excerpt(self.text[rows], self.number[rows], self.word[rows])

    @property
    def numeric(self) -> Mask:
        """The columns that are mostly numbers, below any words at their top."""
        numbers, begun = self.number.sum(axis=0), self.number.cumsum(axis=0) > 0
        late = (self.word & begun).sum(axis=0)
        return (numbers >= np.maximum(2, self.word.sum(axis=0))) & (2 * late < numbers)
