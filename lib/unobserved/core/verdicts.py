"""Verdicts on a source's claims, from replications and their Monte Carlo error.

A claim says that some quantity lies in a range. It holds if the quantity's whole interval is inside
that range, fails if the whole interval is outside, and is otherwise unclear. The interval covers
99.7%, three standard errors either side, so that a seed seldom decides.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

Verdict: TypeAlias = bool | Literal["partly", "unclear"] | None
"""Holds, fails, holds in part, or is unclear; None where a run cannot test the claim."""

LEVEL = 0.997


@dataclass(frozen=True)
class Measured:
    """A quantity and its Monte Carlo standard error, which is 0 if nothing was drawn.

    Examples
    --------
    >>> gain = Measured.mean([0.9, 1.2, 1.0, 1.1, 0.8, 1.0])
    >>> gain.above(0), gain.above(1), gain.above(2)
    (True, 'unclear', False)
    >>> f"{gain:.2f}"
    '1.00 ±0.06'
    """

    value: float
    se: float = 0.0
    df: float = np.inf

    @classmethod
    def mean(cls, replications: ArrayLike) -> Self:
        """The mean of independent replications, one number each.

        Average what a replication shares (its terms, its cells) first. To compare two methods,
        pass their differences on the same replications.
        """
        values = np.asarray(replications, dtype=float)
        (n,) = values.shape
        if n < 2:
            return cls(float(values[0]) if n else np.nan, np.nan)
        return cls(float(values.mean()), float(values.std(ddof=1) / np.sqrt(n)), n - 1)

    @classmethod
    def ratio(cls, numerators: ArrayLike, denominators: ArrayLike) -> Self:
        """The ratio of two means over the same replications, with the delta method's error."""
        top, bottom = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
        ratio = top.mean() / bottom.mean()
        return cls.mean(ratio + (top - ratio * bottom) / bottom.mean())

    @classmethod
    def share(cls, successes: ArrayLike) -> Self:
        """The share of independent trials that succeed.

        The error is Agresti and Coull's, so that a few trials that all agree do not look exact.
        """
        trials = np.asarray(successes, dtype=bool)
        padded = (trials.sum() + 2) / (trials.size + 4)
        return cls(float(trials.mean()), float(np.sqrt(padded * (1 - padded) / (trials.size + 4))))

    def root(self) -> Self:
        """The square root, as of a mean square, with the delta method's error."""
        root = float(np.sqrt(self.value))
        return replace(self, value=root, se=self.se / (2 * root))

    def __sub__(self, other: "Measured") -> "Measured":
        """The difference of two quantities that were measured independently."""
        se = float(np.hypot(self.se, other.se))
        return Measured(self.value - other.value, se, min(self.df, other.df))

    def __format__(self, spec: str) -> str:
        error = "" if np.isnan(self.se) else f" ±{self.se:{spec}}"
        return f"{self.value:z{spec}}{error}".replace("-", "−")

    def within(self, low: float, high: float) -> Verdict:
        """Whether the quantity lies strictly between `low` and `high`."""
        margin = stdtrit(self.df, (1 + LEVEL) / 2) * self.se
        lower, upper = self.value - margin, self.value + margin
        if low < lower and upper < high:
            return True
        return False if upper <= low or high <= lower else "unclear"

    def above(self, bound: float) -> Verdict:
        return self.within(bound, np.inf)

    def below(self, bound: float) -> Verdict:
        return self.within(-np.inf, bound)


def combine(verdicts: Iterable[Verdict]) -> Verdict:
    """One verdict for a claim with several parts or settings. Untested ones do not count.

    It is partly true if some hold and some fail. Otherwise the decided ones speak for all if they
    are most of them, so that one close call among many does not turn the verdict.
    """
    tested = [each for each in verdicts if each is not None]
    decided = [each for each in tested if each != "unclear"]
    if not tested:
        return None
    if "partly" in decided or len(set(decided)) > 1:
        return "partly"
    return bool(decided[0]) if 2 * len(decided) > len(tested) else "unclear"
