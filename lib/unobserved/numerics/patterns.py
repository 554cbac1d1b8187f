"""Rows grouped by which of their cells are missing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unobserved.numerics.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct patterns of gaps in a table. Find them once, with `find_patterns`."""

    missing: Mask  #: (patterns, columns): the cells that each pattern lacks
    labels: Ints  #: (rows,): each row's pattern

    @cached_property
    def counts(self) -> Ints:
        """How many rows have each pattern."""
        return np.bincount(self.labels, minlength=len(self.missing))

    @cached_property
    def order(self) -> Ints:
        """The rows by pattern: pattern g has ``order[starts[g]:starts[g + 1]]``."""
        # NumPy sorts the narrowest integers by radix.
        narrow = self.labels.astype(np.min_scalar_type(len(self.missing)))
        return np.argsort(narrow, kind="stable")

    @cached_property
    def starts(self) -> Ints:
        """Where each pattern begins in `order`, and where the last one ends."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def cells(self) -> int:
        """How many cells are missing in all."""
        return int(self.counts @ self.missing.sum(axis=1))


def find_patterns(missing: Mask) -> Patterns:
    """Group the rows of a (rows, columns) mask, of any width, those with fewest gaps first."""
    rows, columns = missing.shape
    labels = np.zeros(rows, dtype=np.intp)
    if rows and not missing.any():
        return Patterns(missing[:1].copy(), labels)
    for first in range(0, columns, 32):  # a row's label so far, and 32 more bits, fit in one key
        block = missing[:, first : first + 32].T
        bits = np.zeros(rows, dtype=np.min_scalar_type(2 ** len(block) - 1))
        for column in block:
            bits += bits
            bits += column
        labels = pd.factorize((labels << 32) | bits if first else bits)[0]
    example = np.empty(labels.max(initial=-1) + 1, dtype=np.intp)
    example[labels] = np.arange(rows)
    distinct = missing[example]
    # The kernel works on neighbouring patterns together if they have equally many gaps.
    order = np.argsort(distinct.sum(axis=1, dtype=np.uint16), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return Patterns(distinct.take(order, axis=0), places[labels])
