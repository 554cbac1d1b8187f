"""Fitted models as one predictive distribution: its moments, its quantiles, and draws from it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import gammaincinv, ndtr, ndtri

from unobserved.compositions.em import fit_normal, improve, refit
from unobserved.compositions.model import Component, Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.numerics.arrays import Floats

_BLOCK = 4096  # rows predicted at once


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
    misses: Floats = field(default_factory=lambda: np.empty(0))  # |error| / sd of hidden cells

    def predict(self, rows: Evidence) -> tuple[Floats, Floats]:
        """The mean and standard deviation of every cell's logarithm."""
        mean, square = np.zeros((2, *rows.logs.shape))
        for first in range(0, len(rows), _BLOCK):
            span = slice(first, first + _BLOCK)
            block = rows if len(rows) <= _BLOCK else rows.take(np.arange(len(rows))[span])
            for weight, member in zip(self.weights, self.members):
                moments = member.predict(block)
                mean[span] += weight * moments[0]
                square[span] += weight * moments[1]
        return mean, np.sqrt((square - mean**2).clip(min=0))

    def stretch(self, level: float) -> float:
        """What to multiply standard deviations by, for normal intervals to cover at this level."""
        if not len(self.misses):
            return self.allowance
        return float(np.quantile(self.misses, level) / ndtri((1 + level) / 2))

    def draw(self, rows: Evidence, rng: np.random.Generator) -> Floats:
        """Logarithms with one draw in each gap, from a member refitted to a Bayesian bootstrap."""
        member = self.members[rng.choice(len(self.members), p=self.weights)]
        weights, first = rng.exponential(size=len(self.training)), member.components[0]
        if len(member.components) > 1:
            member = improve(member, self.training.without_totals(), self.base, 3, weights)
        else:
            member = refit(self.training, first, max_iter=30, tol=0.01, weights=weights).mixture
        chosen = (member.membership(rows).cumsum(axis=0)[:-1] < rng.random(len(rows))).sum(axis=0)
        logs = rows.logs.copy()
        for number in np.unique(chosen):
            own = np.flatnonzero(chosen == number)
            some, noise = rows.take(own), rng.standard_normal((len(own), logs.shape[1]))
            posterior = member.components[number].given(
                some, np.ones(len(own)), points=member.points, noise=noise
            )
            sd = np.sqrt(posterior.variances.clip(min=1e-24))
            stretch = self.stretch(0.9) if len(self.misses) else 1.0
            logs[own] = quantile(posterior.logs, stretch * sd, some.ceiling, noise / sd)
        return logs


def quantile(mean: Floats, sd: Floats, ceiling: Floats, z: Floats | float) -> Floats:
    """The point with normal score `z` of a distribution with these moments, below `ceiling`.

    The distance below the ceiling is taken as gamma: nearly normal where the ceiling is far, and
    exponential where it cuts off all but a tail.
    """
    points = np.minimum(mean + z * sd, ceiling)
    near = (ceiling - mean < 30 * sd) & (ceiling > mean)
    room, above = (ceiling - mean)[near], ndtr(-np.broadcast_to(z, mean.shape)[near])
    shape = (room / sd[near]) ** 2
    points[near] = ceiling[near] - room / shape * gammaincinv(shape, above)
    return points


def fit_em(parts: Parts, *, ratios: bool, max_iter: int, tol: float) -> Ensemble:
    """The logistic normal alone."""
    training = Evidence.of(parts)
    fit = fit_normal(training, ratios=ratios, max_iter=max_iter, tol=tol)
    size = len(parts.names)
    allowance = np.sqrt(1 + size / (parts.observed.sum() / size + size))
    return Ensemble((fit.mixture,), np.ones(1), fit.component, training, fit.converged, allowance)
