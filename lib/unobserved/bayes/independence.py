"""Samplers that draw Σ from an inverse-Wishart: exactly, or as a proposal.

The density of inverse-Wishart(n, nS), carried over to α, is the likelihood times
Π_{i<j} sinh(h)/h, where h is half the gap between two eigenvalues of log Σ. So as a proposal it
leaves only the weight p(α) Π h/sinh h, which is nearly constant when the data outweigh the prior.
Shifting S a little along that weight's gradient makes it more nearly constant still.
"""

import numpy as np

from unobserved.bayes.logcov import LogCov, packing, unpack
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.walkers import LogWalkers, Walkers, accepts, choose
from unobserved.numerics.arrays import Floats, Mask
from unobserved.numerics.wishart import inverse_wishart_root


class Independence(LogWalkers):
    """Independence Metropolis, with every hyperparameter integrated out."""

    name = "independence"

    def __init__(self, start: Floats, n: float, penalty: Penalty, rng: np.random.Generator) -> None:
        super().__init__(start, n, penalty, rng)
        self.shift = _shift(start.mean(axis=(0, 1)), n, penalty)
        self.a, self.log_weight = self._propose(self.shift @ start @ self.shift.T)

    def step(self, scatter: Floats) -> Mask:
        shifted = self.shift @ scatter @ self.shift.T
        proposal, log_weight = self._propose(shifted)
        change = np.einsum("...ij,...ij", shifted - scatter, proposal.inverse - self.a.inverse)
        accept = accepts(log_weight - self.log_weight + self.n / 2 * change, self.rng)
        self.a = choose(accept, proposal, self.a)
        self.log_weight = np.where(accept, log_weight, self.log_weight)
        return accept

    def efficiency(self, scatter: Floats) -> float:
        """The effective share of a trial of proposals: near 1 if they are near the posterior."""
        shifted = self.shift @ scatter @ self.shift.T
        count = 200 if len(scatter) < 40 else 40
        trial, log_weights = self._propose(np.broadcast_to(shifted, (count, *scatter.shape)))
        log_weights += self.n / 2 * np.einsum("ij,...ij", shifted - scatter, trial.inverse)
        weights = np.exp(log_weights - log_weights.max())
        return weights.mean() ** 2 / np.mean(weights**2)

    def _propose(self, scatter: Floats) -> tuple[LogCov, Floats]:
        """Proposals of log Σ, and their log weights."""
        root = inverse_wishart_root(self.n, self.n * scatter, self.rng)
        a = LogCov.of(root @ root.mT)
        return a, self.penalty.log_density(a.alpha) - np.log(a.stretch).sum(axis=-1)


def _shift(scatter: Floats, n: float, penalty: Penalty) -> Floats:
    """M near I, such that proposing from M S Mᵀ leaves the log weight with no slope at S."""
    a, p = LogCov.of(scatter), len(scatter)
    prior = unpack(penalty.slope(a.alpha) / packing(p).weight ** 2)
    h = (a.values[:, None] - a.values) / 2 + 1e-6
    slope = a.vectors.T @ prior @ a.vectors - np.diag((1 / np.tanh(h) - 1 / h).sum(axis=1) / 2)
    step = np.nan_to_num(slope / unpack(a.stretch) / n)
    step /= max(1, 4 * np.abs(step).sum(axis=1).max())
    return np.eye(p) + a.root @ step @ np.linalg.inv(a.root)


class Conjugate(Walkers):
    """Exact draws under the prior inverse-Wishart(df, scale)."""

    name = "conjugate"

    def __init__(
        self, start: Floats, n: float, df: float, scale: Floats, rng: np.random.Generator
    ) -> None:
        self.n, self.df, self.scale, self.rng = n, df, scale, rng
        self.step(start)

    @property
    def root(self) -> Floats:
        return self._root

    def step(self, scatter: Floats) -> Mask:
        self._root = inverse_wishart_root(self.n + self.df, self.n * scatter + self.scale, self.rng)
        return np.ones(scatter.shape[:-2], dtype=bool)
