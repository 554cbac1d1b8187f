"""Fitted models as one predictive distribution: its moments, its quantiles, and draws from it.

Intervals for gaps are calibrated on observed cells hidden on purpose. No such cell lies past a
limit, and there `Tails` calibrates them.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unobserved.compositions.em import fit_normal, improve, refit
from unobserved.compositions.model import Component, Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.compositions.tails import Tails, quantile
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
        sd = np.sqrt((square - mean**2).clip(min=0))
        if np.isfinite(rows.limits).any():
            mean, sd = self.tails.lengthen(rows, mean, sd)
        return mean[:, : rows.parts], sd[:, : rows.parts]

    def stretch(self, level: float) -> float:
        """What to multiply standard deviations by, for normal intervals to cover at this level."""
        if not len(self.misses):
            return self.allowance
        return float(np.quantile(abs(self.misses), level) / ndtri((1 + level) / 2))

    @cached_property
    def tails(self) -> Tails:
        return Tails.of(self.training, self.base)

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
                mean, spread = self.tails.lengthen(some, posterior.logs, sd * self.allowance)
                moments = self.tails.widen(abs(mean[past] - limits), spread[past], shared[column])
                logs[own[row], column] = quantile(limits, above, *moments, (noise / sd)[past])
        return logs[:, : rows.parts]


def fit_em(parts: Parts, *, ratios: bool, max_iter: int, tol: float) -> Ensemble:
    """The logistic normal alone."""
    training = Evidence.of(parts)
    fit = fit_normal(training, ratios=ratios, max_iter=max_iter, tol=tol)
    size = len(parts.names)
    allowance = np.sqrt(1 + size / (parts.observed.sum() / size + size))
    return Ensemble((fit.mixture,), np.ones(1), fit.component, training, fit.converged, allowance)
