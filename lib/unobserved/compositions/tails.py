"""How far cells lie past their limits, where no observed cell can check a model.

Each part's limit is moved inward on purpose, over a further fifth of the rows, and the model is
refitted. If more cells lie past the real limit than it then expects, the part's tail is longer than
the model makes it. Log-distances past the limit are multiplied by

    length = √((cells found + 3) / (cells expected + 3))

which is near 1 where the evidence is thin. What is left unknown widens the intervals: a cell's
standard deviation grows by a fifth, and its part's length is unsure by a third. Those sizes, and
the root, were measured on eleven real tables cut on purpose. The widening applies as far as the
table's own residuals show its logarithms not to be normal.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaincc, gammaincinv, ndtr

from unobserved.compositions.em import refit
from unobserved.compositions.model import Component, Evidence
from unobserved.numerics.arrays import Floats, Mask

_CELL, _PART = 0.2, 1 / 3
_FURTHER, _PRIOR_CELLS, _LONGEST = 0.2, 3, 3.0
_MAX_ROWS = 2_000


@dataclass(frozen=True)
class Tails:
    """What a table shows of its parts' tails."""

    heaviness: float  # from 0 for normal logarithms to 1: the residuals' excess kurtosis, at most
    below: Floats  # each column's length below a limit
    above: Floats

    @classmethod
    def of(cls, rows: Evidence, model: Component) -> Self:
        rows = rows.take(np.arange(len(rows))[:: 1 + len(rows) // _MAX_ROWS])
        squares = model.residuals(rows) ** 2
        kurtosis = np.mean(squares**2) / (squares.mean() ** 2 + 1e-300) - 3
        heaviness = float(np.clip(kurtosis + 2 * np.sqrt(24 / len(squares)), 0, 1))
        lengths = (_lengths(rows.without_totals(), model, side) for side in (-1, 1))
        return cls(heaviness, *lengths)

    def lengthen(self, rows: Evidence, mean: Floats, sd: Floats) -> tuple[Floats, Floats]:
        """The moments of log-cells, with those past a limit moved, unless a total holds them."""
        free = np.isfinite(rows.limits) & ~(rows.sharing & np.isfinite(rows.remainder)[:, None])
        length = np.where(free, np.where(rows.above, self.above, self.below), 1)
        return mean + (length - 1) * np.where(free, mean - rows.limits, 0), sd * length

    def widen(
        self, distance: Floats, sd: Floats, shared: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and the calibrated standard deviation of log-distances past limits.

        In a draw, a part's cells have a normal score `shared`, which sets its tail's length.
        """
        distance, unsure = distance.clip(min=1e-9), self.heaviness * _PART
        sd = sd * max(1.1, 1 + self.heaviness * _CELL)
        if shared is None:
            return distance, np.hypot(sd, distance * unsure)
        length = np.exp(unsure * shared - unsure**2 / 2)
        return distance * length, sd * length


def _lengths(rows: Evidence, model: Component, side: int) -> Floats:
    """Each column's length of tail below its limits (`side` −1) or above them (1)."""
    past = np.isfinite(rows.limits) & (rows.above == (side > 0))
    outward = side * np.where(past, rows.limits, rows.logs)
    real, moved = np.full((2, past.shape[1]), np.inf)
    for j in np.flatnonzero(past.any(axis=0)):
        limit = np.quantile(outward[past[:, j], j], 0.1, method="lower")  # nearly the loosest
        inside = outward[(outward[:, j] < limit) & ~past[:, j], j]
        if len(inside) >= 10:
            share = min(0.5, _FURTHER * len(rows) / len(inside))
            real[j], moved[j] = limit, np.quantile(inside, 1 - share)
    if not (cut := outward > moved).any():
        return np.ones(len(real))
    blind = replace(
        rows,
        logs=np.where(cut, np.nan, rows.logs),
        limits=np.where(cut, side * moved, rows.limits),
        above=np.where(cut, side > 0, rows.above),
    )
    mean, square = refit(blind, model, max_iter=30, tol=0.005).mixture.predict(blind)
    column = cut.nonzero()[1]
    distance = (side * mean - moved)[cut].clip(min=1e-9)
    rate = distance / (square - mean**2)[cut].clip(min=1e-12)
    chance = gammaincc(distance * rate, (real[column] - moved[column]) * rate)
    expected, found = np.bincount(column, chance, len(real)), (outward >= real).sum(axis=0)
    return np.sqrt((found + _PRIOR_CELLS) / (expected + _PRIOR_CELLS)).clip(1 / _LONGEST, _LONGEST)


def quantile(limit: Floats, above: Mask, distance: Floats, sd: Floats, z: Floats | float) -> Floats:
    """The point with normal score `z` of a distribution that lies `distance` past a limit.

    The distance is taken as gamma: nearly normal where the limit is far, and exponential where it
    cuts off all but a tail.
    """
    side = np.where(above, 1, -1)
    z = side * z
    past, near = distance + z * sd, (distance < 30 * sd) & (distance > 0)
    shape = (distance[near] / sd[near]) ** 2
    past[near] = distance[near] / shape * gammaincinv(shape, ndtr(z[near].clip(max=8)))
    return limit + side * past.clip(min=0)
