"""Mixtures of Student-t distributions for the logarithms of the parts, and what they predict.

Where totals are known, a row's level says nothing new, and only its log-ratios are modelled: the
precision is then flat along (1, …, 1). Otherwise levels are modelled too, as they often say much.
The logistic normal is the case of one component with infinite degrees of freedom.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unobserved.compositions.constraints import constrain, splits
from unobserved.compositions.parts import Parts
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.normal import fill, invert
from unobserved.numerics.patterns import Patterns, find_patterns

NEGLIGIBLE = 0.02  # a row ignores components this much less likely than its likeliest
_FLAT = 1e-7  # the precision left to a level that is not modelled, so that empty rows have a mean
_FLOOR = 1e-9  # added to every variance, for parts in a fixed ratio
_NONE, _NO_NOISE = np.empty(0), np.empty((0, 0))


@dataclass(frozen=True)
class Evidence:
    """What is recorded of some rows, on the log scale."""

    logs: Floats  # (rows, parts); NaN where there is none
    ceiling: Floats  # (rows, parts): log limits
    unknown: Mask  # (rows, parts): the cells with no logarithm, but for true zeros
    remainder: Floats  # (rows,): the log of what the unknown cells add up to, or NaN
    blur: Floats  # (rows,): the variance of that

    @classmethod
    def of(cls, parts: Parts) -> Self:
        left = np.where(parts.unknown.any(axis=1), parts.remainder, np.nan)
        blur = (parts.noise / left) ** 2
        return cls(parts.logs, np.log(parts.limits), parts.unknown, np.log(left), blur)

    def __len__(self) -> int:
        return len(self.logs)

    def take(self, rows: Ints) -> Self:
        arrays: tuple[np.ndarray, ...] = (
            self.logs,
            self.ceiling,
            self.unknown,
            self.remainder,
            self.blur,
        )
        return type(self)(*(array.take(rows, axis=0) for array in arrays))

    def without_totals(self) -> Self:
        """Quicker to fit to: a total fills a lone gap, and is otherwise set aside."""
        lone = (self.unknown.sum(axis=1) == 1) & np.isfinite(self.remainder)
        rows = self.knowing(self.unknown & lone[:, None], self.remainder[:, None])
        return replace(rows, remainder=np.full(len(self), np.nan))

    def knowing(self, cells: Mask, logs: Floats) -> Self:
        """As if these cells were observed, with these logarithms."""
        return replace(
            self,
            logs=np.where(cells, logs, self.logs),
            ceiling=np.where(cells, np.inf, self.ceiling),
            unknown=self.unknown & ~cells,
        )

    @cached_property
    def patterns(self) -> Patterns:
        missing = np.isnan(self.logs)
        few = len(self) < 500  # too few rows for grouping them to pay
        return Patterns(missing, np.arange(len(self))) if few else find_patterns(missing)

    @cached_property
    def observed(self) -> Floats:
        """How many cells each row has."""
        return (~np.isnan(self.logs)) @ np.ones(self.logs.shape[1])

    @cached_property
    def constrained(self) -> bool:
        return bool(np.isfinite(self.remainder).any() or np.isfinite(self.ceiling).any())


class Posterior(NamedTuple):
    """Some rows under one component."""

    logs: Floats  # (rows, parts), with expectations in the gaps
    variances: Floats  # (rows, parts)
    spread: Floats  # (parts, parts): the weighted sum of the gaps' covariances
    weights: Floats  # (rows,): as given, and lower for a row far out in a Student-t's tail
    density: Floats  # (rows,): the log-density of the evidence, up to what components share


@dataclass(frozen=True)
class Component:
    """A multivariate Student-t, or a normal if `df` is infinite."""

    mean: Floats
    cov: Floats
    df: float
    ratios: bool  # whether only log-ratios are modelled

    @cached_property
    def _inverse(self) -> tuple[Floats, float]:
        size = len(self.cov)
        cov = self.cov + _FLOOR * np.eye(size)
        if not self.ratios:
            return invert(cov)
        across = cov.mean(axis=0)
        precision, logdet = invert(cov - across - across[:, None] + across.mean() + 1 / size)
        return precision - (1 - _FLAT * (1 + 1e-5 * precision.trace())) / size, logdet

    def given(
        self,
        rows: Evidence,
        weights: Floats = _NONE,
        *,
        points: int,
        noise: Floats = _NO_NOISE,
    ) -> Posterior:
        """Condition on the evidence. Without `weights`, only the `density` is worked out.

        A Student-t's gaps are taken as normal, with a scale that the observed cells decide.
        """
        (precision, logdet), patterns = self._inverse, rows.patterns
        logs = rows.logs - self.mean
        logdets, _ = fill(logs, precision, patterns)
        distance = np.vecdot(logs @ precision, logs)
        if self.df == np.inf:
            scale, misfit = np.ones(len(rows)), distance
        else:
            freedom = self.df + rows.observed - self.ratios
            scale, misfit = (self.df + distance) / freedom, freedom * np.log1p(distance / self.df)
        density = -(misfit + logdets[patterns.labels] + logdet) / 2
        if not (len(weights) or rows.constrained):
            return Posterior(_NONE, _NONE, _NONE, _NONE, density)
        logs += self.mean
        weights = weights / scale if len(weights) else weights
        mass, variances, spread = constrain(
            logs,
            precision,
            (patterns.missing, patterns.order, patterns.starts),
            (rows.ceiling, rows.unknown, rows.remainder, rows.blur),
            scale,
            splits(points, len(precision)),
            weights,
            noise,
        )
        return Posterior(logs, variances, spread, weights, density + mass)


@dataclass(frozen=True)
class Mixture:
    """Components with their shares of the rows."""

    components: tuple[Component, ...]
    shares: Floats
    points: int  # splits of a remainder to average over
    temperature: float = 1.0  # above 1, rows are shared more evenly than the densities say

    def membership(self, rows: Evidence) -> Floats:
        """(components, rows): each component's share of each row."""
        if len(self.components) == 1:
            return np.ones((1, len(rows)))
        odds = np.array([each.given(rows, points=16).density for each in self.components])
        odds += np.log(self.shares)[:, None]
        odds = np.exp((odds - odds.max(axis=0)) / self.temperature)
        odds[odds < NEGLIGIBLE] = 0
        return odds / odds.sum(axis=0)

    def given(
        self, rows: Evidence, membership: Floats
    ) -> Iterator[tuple[Component, Ints, Floats, Posterior]]:
        """For each component that has rows: itself, those rows, its shares, and the posterior."""
        for component, shares in zip(self.components, membership):
            if len(own := np.flatnonzero(shares)):
                some = rows if len(own) == len(rows) else rows.take(own)
                weights = shares[own]
                yield component, own, weights, component.given(some, weights, points=self.points)

    def predict(self, rows: Evidence) -> tuple[Floats, Floats]:
        """The mean and the mean square of every cell's logarithm."""
        mean, square = np.zeros((2, *rows.logs.shape))
        for _, own, shares, posterior in self.given(rows, self.membership(rows)):
            mean[own] += shares[:, None] * posterior.logs
            square[own] += shares[:, None] * (posterior.logs**2 + posterior.variances)
        return mean, square
