"""Means and intervals of draws, a block of entries at a time so that long runs are never copied."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from unobserved.numerics.arrays import Floats, Ints

_BLOCK = 2_000_000  # numbers


def blocks(draws: Floats, columns: Ints) -> Iterator[Floats]:
    """Copies (entry, chain, draw) of some entries of `draws`, counted along its flattened tail."""
    entries = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    size = max(1, _BLOCK // entries[0].size)
    for first in range(0, len(columns), size):
        yield np.ascontiguousarray(entries[columns[first : first + size]])


def summarise(series: Iterable[Floats], level: float) -> pd.DataFrame:
    """The mean, sd and equal-tailed interval of each entry in blocks (entry, chain, draw)."""
    rows = [np.empty((0, 4))]
    for block in series:
        flat = np.sort(block.reshape(len(block), -1), axis=1)
        bounds = np.quantile(flat, [(1 - level) / 2, (1 + level) / 2], axis=1)
        rows.append(np.column_stack([flat.mean(axis=1), flat.std(axis=1, ddof=1), *bounds]))
    return pd.DataFrame(np.concatenate(rows), columns=["estimate", "se", "lower", "upper"])
