"""Fitted models as one predictive distribution: its moments, its quantiles, and draws from it.

Intervals for gaps are calibrated on observed cells hidden on purpose. No such cell lies past a
limit, and there real tails stray from any model in three ways. With d the expected log-distance
past the limit, and s its standard deviation:

- each cell is less sure than the model says, so s grows by up to 25%;
- a whole part's tail is longer or shorter than predicted, by up to 25% of d;
- cells that the model did not expect past the limit (s near d) lie further out, by up to 30% of d.

These sizes were measured on GEMAS and Kola moss, cut on purpose. They apply in full unless the
table's own residuals show its logarithms to be normal.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, ndtr, ndtri

from unobserved.compositions.em import fit_normal, improve, refit
from unobserved.compositions.model import Component, Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.numerics.arrays import Floats, Mask

_BLOCK = 4096  # rows predicted at once
_CELL, _PART, _UNEXPECTED = 0.25, 0.25, 0.3


@dataclass(frozen=True)
class Ensemble:
    """Weighted models, with what is known of their error."""

    members: tuple[Mixture, ...]
    weights: Floats
    base: Component  # the single fit toward which the mixtures are shrunk
    training: Evidence
    converged: bool
    allowance: float = 1.0  # multiplies standard deviations, for the error in the parameters
    scores: pd.DataFrame | None = None
    misses: Floats = field(default_factory=lambda: np.empty(0))  # error / sd of hidden cells

    def predict(self, rows: Evidence) -> tuple[Floats, Floats]:
        """The mean and standard deviation of every part's logarithm."""
        mean, square = np.zeros((2, *rows.logs.shape))
        for first in range(0, len(rows), _BLOCK):
            span = slice(first, first + _BLOCK)
            block = rows if len(rows) <= _BLOCK else rows.take(np.arange(len(rows))[span])
            for weight, member in zip(self.weights, self.members):
                moments = member.predict(block)
                mean[span] += weight * moments[0]
                square[span] += weight * moments[1]
        return mean[:, : rows.parts], np.sqrt((square - mean**2).clip(min=0))[:, : rows.parts]

    def stretch(self, level: float) -> float:
        """What to multiply standard deviations by, for normal intervals to cover at this level."""
        if not len(self.misses):
            return self.allowance
        return float(np.quantile(abs(self.misses), level) / ndtri((1 + level) / 2))

    @cached_property
    def heaviness(self) -> float:
        """From 0 for normal logarithms to 1: the residuals' excess kurtosis, at its upper bound."""
        rows = self.training.take(np.arange(len(self.training))[:: 1 + len(self.training) // 2000])
        squares = self.base.residuals(rows) ** 2
        kurtosis = np.mean(squares**2) / (squares.mean() ** 2 + 1e-300) - 3
        return float(np.clip(kurtosis + 2 * np.sqrt(24 / len(squares)), 0, 1))

    def widen(
        self, distance: Floats, sd: Floats, shared: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The calibrated mean and standard deviation of cells' log-distances past their limits.

        In a draw, a part's cells have a normal score `shared`, which sets its tail's length.
        """
        distance, heavy = distance.clip(min=1e-9), self.heaviness
        relative = sd / distance * self.allowance * max(1.1, 1 + heavy * _CELL)
        distance = distance * (1 + heavy * _UNEXPECTED * ((sd / distance) ** 2).clip(max=1.5))
        if shared is None:
            return distance, distance * np.hypot(relative, heavy * _PART)
        distance *= np.exp(heavy * _PART * shared - (heavy * _PART) ** 2 / 2)
        return distance, distance * relative

    def draw(self, rows: Evidence, rng: np.random.Generator) -> Floats:
        """Logarithms with one draw in each gap, from a member refitted to a Bayesian bootstrap."""
        member = self.members[rng.choice(len(self.members), p=self.weights)]
        weights, first = rng.exponential(size=len(self.training)), member.components[0]
        if len(member.components) > 1:
            member = improve(member, self.training.without_totals(), self.base, 3, weights)
        else:
            member = refit(self.training, first, max_iter=30, tol=0.01, weights=weights).mixture
        chosen = (member.membership(rows).cumsum(axis=0)[:-1] < rng.random(len(rows))).sum(axis=0)
        logs, shared = rows.logs.copy(), rng.standard_normal(rows.logs.shape[1:])
        for number in np.unique(chosen):
            own = np.flatnonzero(chosen == number)
            some, noise = rows.take(own), rng.standard_normal((len(own), logs.shape[1]))
            posterior = member.components[number].given(
                some, np.ones(len(own)), points=member.points, noise=noise
            )
            sd = np.sqrt(posterior.variances.clip(min=1e-24))
            stretch = self.stretch(0.9) if len(self.misses) else 1.0
            logs[own] = posterior.logs + stretch * noise
            if (past := np.isfinite(some.limits)).any():
                limits, above, (row, column) = some.limits[past], some.above[past], past.nonzero()
                distance = abs(posterior.logs[past] - limits)
                moments = self.widen(distance, sd[past], shared[column])
                logs[own[row], column] = quantile(limits, above, *moments, (noise / sd)[past])
        return logs[:, : rows.parts]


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


def fit_em(parts: Parts, *, ratios: bool, max_iter: int, tol: float) -> Ensemble:
    """The logistic normal alone."""
    training = Evidence.of(parts)
    fit = fit_normal(training, ratios=ratios, max_iter=max_iter, tol=tol)
    size = len(parts.names)
    allowance = np.sqrt(1 + size / (parts.observed.sum() / size + size))
    return Ensemble((fit.mixture,), np.ones(1), fit.component, training, fit.converged, allowance)
