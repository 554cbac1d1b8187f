"""What the samplers of Σ share.

A sampler moves a whole array of independent walkers at once, so that NumPy's cost per call is
shared among them. A step takes each walker's S, the mean residual cross-product of n rows, and
leaves the posterior of Σ given that S unchanged. The loop is in `chains`.
"""

from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any

import numpy as np

from unobserved.bayes.logcov import LogCov
from unobserved.bayes.penalty import Penalty
from unobserved.numerics.arrays import Floats, Mask


class Walkers(ABC):
    """The state of many Markov chains on Σ."""

    name: str

    @property
    @abstractmethod
    def root(self) -> Floats:
        """Each walker's F, such that F Fᵀ = Σ."""

    @abstractmethod
    def step(self, scatter: Floats) -> Mask:
        """Move every walker once, and say which were accepted."""

    def spreads(self) -> dict[str, Floats]:
        """A draw of the prior's σ, given the present state, for each pooled block."""
        return {}

    def observe(self, scatter: Floats, accept: Mask) -> None:
        """Take note of a step of the burn-in."""
        return

    def adapt(self) -> None:
        """Tune to the steps observed since the last call."""
        return


class LogWalkers(Walkers):
    """Walkers under a normal prior on A = log Σ. They start from the covariances `start`."""

    def __init__(self, start: Floats, n: float, penalty: Penalty, rng: np.random.Generator) -> None:
        self.n, self.penalty, self.rng = n, penalty, rng
        self.a = LogCov.of(start)

    @property
    def root(self) -> Floats:
        return self.a.root

    def spreads(self) -> dict[str, Floats]:
        sds = np.exp(self.penalty.draw_log_variances(self.a.alpha, self.rng) / 2)
        return {name: sds[..., index] for index, name in enumerate(self.penalty.blocks)}


def accepts(gain: Floats, rng: np.random.Generator) -> Mask:
    """The Metropolis decision for a log ratio. NaN, from an overflow, is refused."""
    return gain > -rng.standard_exponential(gain.shape)


def choose(take: Mask, new: Any, old: Any) -> Any:
    """`new` for the walkers where `take` holds, and otherwise `old`: arrays, or their records."""
    if new is old:  # shared by all the walkers
        return new
    if isinstance(new, np.ndarray):
        return np.where(take.reshape(take.shape + (1,) * (new.ndim - take.ndim)), new, old)
    pairs = ((getattr(new, field.name), getattr(old, field.name)) for field in fields(new))
    return type(new)(*(choose(take, *pair) for pair in pairs))
