"""Mixtures of Student-t distributions for the logarithms of the parts, and what they predict.

Where totals are known, a row's level says nothing new, and only its log-ratios are modelled: the
precision is then flat along (1, …, 1). Otherwise levels are modelled too, as they often say much.
Covariates are further columns. The logistic normal is the case of one component with infinite
degrees of freedom.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from unobserved.compositions.constraints import constrain, splits
from unobserved.compositions.geometry import centre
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

    logs: Floats  # (rows, columns): the parts, then any covariates; NaN where there is none
    limits: Floats  # (rows, columns): log limits, infinite for none
    above: Mask  # (rows, columns): where a cell lies above its limit
    sharing: Mask  # (rows, columns): the unknown cells that share a remainder
    remainder: Floats  # (rows,): the log of what those add up to, or NaN
    variance: Floats  # (rows,): of that
    parts: int  # how many columns are parts

    @classmethod
    def of(cls, parts: Parts) -> Self:
        left = np.where(parts.sharing.any(axis=1), parts.remainder, np.nan)
        cells: list[np.ndarray] = [parts.logs, np.log(parts.limits), parts.above, parts.sharing]
        if parts.covariates.size:
            none = np.zeros(parts.covariates.shape, dtype=bool)
            more = (parts.covariates, none + np.inf, none, none)
            cells = [np.hstack(pair) for pair in zip(cells, more)]
        logs, limits, above, sharing = map(np.ascontiguousarray, cells)
        variance = (parts.noise / left) ** 2
        return cls(logs, limits, above, sharing, np.log(left), variance, len(parts.names))

    def __len__(self) -> int:
        return len(self.logs)

    def take(self, rows: Ints) -> Self:
        fields = ("logs", "limits", "above", "sharing", "remainder", "variance")
        return replace(self, **{name: getattr(self, name).take(rows, axis=0) for name in fields})

    def without_totals(self) -> Self:
        """Quicker to fit to: a total fills a lone gap, and is otherwise set aside."""
        lone = (self.sharing.sum(axis=1) == 1) & np.isfinite(self.remainder)
        rows = self.knowing(self.sharing & lone[:, None], self.remainder[:, None])
        return replace(rows, remainder=np.full(len(self), np.nan))

    def knowing(self, cells: Mask, logs: Floats) -> Self:
        """As if these cells were observed, with these logarithms."""
        return replace(
            self,
            logs=np.where(cells, logs, self.logs),
            limits=np.where(cells, np.inf, self.limits),
            sharing=self.sharing & ~cells,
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
        return bool(np.isfinite(self.remainder).any() or np.isfinite(self.limits).any())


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
    ratios: int  # how many leading columns are modelled by their log-ratios alone: the parts, or 0

    def project(self, logs: Floats) -> Floats:
        """Rows less the level that is not modelled, if any."""
        if self.ratios in (0, logs.shape[1]):
            return centre(logs) if self.ratios else logs
        return np.hstack([centre(logs[:, : self.ratios]), logs[:, self.ratios :]])

    @cached_property
    def _inverse(self) -> tuple[Floats, float]:
        size = len(self.cov)
        cov = self.cov + _FLOOR * np.eye(size)
        if not self.ratios:
            return invert(cov)
        level = np.eye(size) - self.project(np.eye(size))
        precision, logdet = invert(self.project(self.project(cov).T) + level)
        return precision - (1 - _FLAT * (1 + 1e-5 * precision.trace())) * level, logdet

    def residuals(self, rows: Evidence) -> Floats:
        """Each observed part's standardized residual, given the rest of its row."""
        precision, logs = self._inverse[0], self.given(rows, np.ones(len(rows)), points=16).logs
        scores = (logs - self.mean) @ precision / np.sqrt(precision.diagonal())
        return scores[:, : rows.parts][~np.isnan(rows.logs[:, : rows.parts])]

    def given(
        self,
        rows: Evidence,
        weights: Floats = _NONE,
        *,
        points: int,
        noise: Floats = _NO_NOISE,
        variances: bool = True,
    ) -> Posterior:
        """Condition on the evidence. Without `weights`, only the `density` is worked out.

        A Student-t's gaps are taken as normal, with a scale that the observed cells decide.
        """
        (precision, logdet), patterns = self._inverse, rows.patterns
        logs = rows.logs - self.mean
        plain = len(weights) and not (variances or rows.constrained)  # `fill` can do it all
        by_pattern = np.bincount(patterns.labels, weights) if plain else None
        logdets, spread = fill(logs, precision, patterns, weights=by_pattern)
        distance = np.vecdot(logs @ precision, logs)
        if self.df == np.inf:
            scale, misfit = np.ones(len(rows)), distance
        else:
            freedom = self.df + rows.observed - bool(self.ratios)
            scale, misfit = (self.df + distance) / freedom, freedom * np.log1p(distance / self.df)
        density = -(misfit + logdets[patterns.labels] + logdet) / 2
        if not (len(weights) or rows.constrained):
            return Posterior(_NONE, _NONE, _NONE, _NONE, density)
        logs += self.mean
        weights = weights / scale if len(weights) else weights
        if plain:
            return Posterior(logs, _NONE, spread, weights, density)
        mass, by_cell, spread = constrain(
            logs,
            precision,
            (patterns.missing, patterns.order, patterns.starts),
            (rows.limits, rows.above, rows.sharing, rows.remainder, rows.variance),
            rows.parts,
            scale,
            splits(points, len(precision)),
            weights,
            noise,
        )
        return Posterior(logs, by_cell, spread, weights, density + mass)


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
        self, rows: Evidence, membership: Floats, *, variances: bool = True
    ) -> Iterator[tuple[Component, Ints, Floats, Posterior]]:
        """For each component that has rows: itself, those rows, its shares, and the posterior."""
        for component, shares in zip(self.components, membership):
            if len(own := np.flatnonzero(shares)):
                some = rows if len(own) == len(rows) else rows.take(own)
                found = component.given(some, shares[own], points=self.points, variances=variances)
                yield component, own, shares[own], found

    def predict(self, rows: Evidence) -> tuple[Floats, Floats]:
        """The mean and the mean square of every cell's logarithm."""
        mean, square = np.zeros((2, *rows.logs.shape))
        for _, own, shares, posterior in self.given(rows, self.membership(rows)):
            mean[own] += shares[:, None] * posterior.logs
            square[own] += shares[:, None] * (posterior.logs**2 + posterior.variances)
        return mean, square
