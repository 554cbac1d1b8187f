"""The values that a column of numbers can hold, read from those that it does hold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from unobserved.numerics.arrays import Floats, Ints, Mask

_FEW_VALUES = 25
_TAIL = 10  # values, whose spread tells how much farther a column may reach
_NATURAL_LIMITS = (1.0, 100.0)  # of shares and percentages


@dataclass(frozen=True, eq=False)
class Support:
    """Either a list of `points`, or a range with a precision."""

    low: float
    high: float
    decimals: int | None  #: None where the numbers are not rounded
    points: Floats | None  #: all the values, if they are few and repeat
    spikes: Floats  #: values far commoner than their neighbours, such as an income of 0
    knots: Floats | None = None  #: for a skewed column, some values above their normal scores

    @classmethod
    def of(cls, values: Floats, *, discrete: bool = False) -> Self:
        """The support of observed `values`. If `discrete`, it holds no others."""
        distinct, counts = np.unique(values, return_counts=True)
        decimals = next((d for d in range(7) if _rounded(distinct, d)), None)
        if discrete or len(distinct) <= min(_FEW_VALUES, len(values) / 4):
            return cls(distinct[0], distinct[-1], decimals, distinct, np.empty(0))
        beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
        spikes = distinct[(counts > 4 * beside) & (counts > len(values) / 50)]
        ordered = np.repeat(distinct, counts)
        low, high = -_reach(-ordered), _reach(ordered[::-1])
        if low >= 0:
            high = min([high, *(limit for limit in _NATURAL_LIMITS if distinct[-1] <= limit)])
        if decimals is not None:  # the limits themselves must be possible
            unit = 10.0**decimals
            low, high = np.ceil(low * unit - 1e-6) / unit, np.floor(high * unit + 1e-6) / unit
        return cls(
            min(low, distinct[0]),
            max(high, distinct[-1]),
            decimals,
            None,
            spikes,
            _knots(distinct, counts, low, high),
        )

    def nearest(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Possible values. Each is rounded up or down at random, so as to keep its mean."""
        if self.points is not None:
            places = np.interp(values, self.points, np.arange(len(self.points)))
            return self.points[(places + rng.random(len(values))).astype(np.intp)]
        if self.decimals is not None:
            unit = 10.0**self.decimals
            values = np.floor(values * unit + rng.random(len(values))) / unit
        return values.clip(self.low, self.high)

    def widened(self) -> Self:
        """Without the limits that only the observed values set: a scale's ends and zero remain."""
        low = min(self.low, 10.0 ** -(self.decimals or 0)) if self.low >= 0 else -np.inf
        return replace(self, low=low, high=self.high if self.high in _NATURAL_LIMITS else np.inf)

    def scores(self, values: Floats) -> Floats:
        """The normal scores of a skewed column's values."""
        assert self.knots is not None
        return np.interp(values, *self.knots)

    def unscores(self, scores: Floats) -> Floats:
        """The inverse of `scores`."""
        assert self.knots is not None
        return np.interp(scores, *self.knots[::-1])

    def holds(self, values: Floats) -> Mask:
        """Which of the `values` lie within the limits."""
        return (values >= self.low) & (values <= self.high)


def _rounded(values: Floats, decimals: int) -> bool:
    single = values.astype(np.float32)  # as Stata and SPSS files often hold them
    return bool(
        np.allclose(values.round(decimals), values, rtol=1e-14, atol=0)
        or (decimals < 4 and (single == values).all() and (single.round(decimals) == single).all())
    )


def _reach(falling: Floats) -> float:
    """How far a column may go above its top value: a tail's length, and never across zero."""
    top, inner = falling[0], falling[min(_TAIL, len(falling) - 1)]
    if top == 0 or (falling[:3] == top).all():  # a ceiling
        return float(top)
    return float(top * top / inner if top < 0 else 2 * top - inner)


def _knots(distinct: Floats, counts: Ints, low: float, high: float) -> Floats | None:
    """A broken line from values to normal scores, unless the values are near enough to normal."""
    n = counts.sum()
    z = distinct - counts @ distinct / n
    z /= np.sqrt(counts @ z**2 / n)
    if max(abs(counts @ z**3 / n), (counts @ z**4 / n - 3) / 3) < 0.4 + 2 * np.sqrt(6 / n):
        return None
    scores = ndtri((counts.cumsum() - counts / 2) / n)
    kept = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], 12)))
    values, scores = distinct[kept], scores[kept]
    if low < values[0]:
        values, scores = np.r_[low, values], np.r_[scores[0] - 1, scores]
    if high > values[-1]:
        values, scores = np.r_[values, high], np.r_[scores, scores[-1] + 1]
    return np.array([values, scores])
