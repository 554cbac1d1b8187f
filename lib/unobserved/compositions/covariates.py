"""Columns that inform the fills without being parts, as scores to model beside the log-parts.

A number becomes its normal score. A category becomes the few directions in which its levels' mean
log-parts differ most, as a mixture would spend its components on indicators.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unobserved.core.columns import Column
from unobserved.core.errors import InputError, option
from unobserved.core.frames import to_numbers
from unobserved.core.levels import level_keys
from unobserved.numerics.arrays import Floats

SPREAD = 0.5  # the scores' standard deviation: that of a usual log-part
_DIRECTIONS, _PRIOR_ROWS = 3, 10


@dataclass(frozen=True, eq=False)
class Covariate:
    """One column's scores, by its values or its levels."""

    name: Hashable
    scores: pd.DataFrame
    numeric: bool

    @classmethod
    def of(cls, cells: pd.Series, column: Column, logs: Floats) -> Self:
        if column.kind in ("row id", "text", "empty") or cells.nunique() < 2:
            raise InputError(
                f"Covariate {column.name!r} is constant, an id or free text, so says nothing of "
                f"other rows. Leave it out, or give its kind: "
                f"{option('kinds', {column.name: 'amount'})}."
            )
        if (column.numeric and column.kind not in ("code", "group id")) or cells.dtype.kind == "M":
            values, counts = np.unique(_numbers(cells.dropna()), return_counts=True)
            ranks = (counts.cumsum() - counts / 2) / counts.sum()
            return cls(column.name, pd.DataFrame(SPREAD * ndtri(ranks), values), True)
        z = pd.DataFrame(logs)
        levels = ((z - z.mean()) / (z.std() + 1e-9)).groupby(_keys(cells))
        means = levels.sum() / (levels.count() + _PRIOR_ROWS)
        root = np.sqrt(levels.size().to_numpy() / len(z))[:, None]
        directions = np.linalg.svd(means * root, full_matrices=False)[0]
        scores = SPREAD * (directions / root)[:, : min(_DIRECTIONS, len(means) - 1)]
        return cls(column.name, pd.DataFrame(scores, means.index), False)

    def score(self, cells: pd.Series) -> Floats:
        """(rows, scores), with NaN for a gap or a level that is new."""
        if self.numeric:
            return np.interp(_numbers(cells), self.scores.index, self.scores[0])[:, None]
        return self.scores.reindex(_keys(cells)).to_numpy()


def _numbers(cells: pd.Series) -> Floats:
    if cells.dtype.kind == "M":
        cells = (cells - pd.Timestamp(0, tz=cells.dt.tz)).dt.total_seconds()
    return to_numbers(cells.to_frame())[:, 0]


def _keys(cells: pd.Series) -> np.ndarray:
    codes, levels = cells.factorize()
    return np.array([*level_keys(list(levels)), None], dtype=object)[codes]
