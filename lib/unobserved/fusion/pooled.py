"""The pooled estimator: one posterior for the dependence, from no jointly observed rows upward.

R, the correlations between the two sides' residuals, is exactly 0 with some prior probability.
Otherwise, with the mean μ and the patterns P of `prior`,

    R = μ + Σ_j β_j P_j + ε + δ,        Var(ε) = τ₁ K_b ⊗ K_m + τ₂ H_b ⊗ H_m.

Each K is a power of its side's residual correlations, so that a few strong factors carry most of
it, and each H is diagonal. δ is 0 for most pairs: it is for those with a tie of their own.

The `joint_rows` show R with noise. One rotation a side makes the noise and K diagonal, and H is
taken as diagonal there too. The posterior is then a mixture of normals over a grid of τ₁, τ₂ and
the variance of the β. What it leaves unexplained in each pair then updates that pair's δ.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from unobserved.fusion.data import chunks
from unobserved.fusion.joint_rows import JointRows
from unobserved.fusion.models import Models, spectral
from unobserved.fusion.prior import DependencePrior, Suggestions
from unobserved.numerics.arrays import Floats

_POWER = 2.5  # of the correlations in K
# Shares of the prior's variance: for each pattern, for the two parts of ε, and for δ.
_PATTERNS, _FACTORS, _DIAGONAL, _TIES = np.array([0.21, 0.09, 0.09, 0.09]), 0.23, 0.1, 0.19
_TIE_CHANCES = np.array([0.899, 0.1, 0.001])  # of no tie, of a usual one, and of a close one
_CLOSE_TIE = 0.5  # its standard deviation over `spread`, as between two forms of one question


def _log_normal(z: Floats, sd: float) -> tuple[Floats, Floats]:
    """Multiples of a variance, with a mean of 1, and their log probabilities."""
    log_chances = special.log_softmax(-(z**2) / 2)
    return np.exp(sd * z) / np.exp(sd * z + log_chances).sum(), log_chances


_BETA, _LOG_BETA = _log_normal(np.array([-1.3, 0, 1.3, 3.5]), 0.8)
_TAU_1, _LOG_TAU_1 = _log_normal(np.linspace(-3, 5, 9), 0.7)
_TAU_2, _LOG_TAU_2 = _log_normal(np.linspace(-2, 4, 4), 0.6)


class _Posterior:
    """Of R. The grid's axes are the variance of the β, and the pairs of τ₁ and τ₂."""

    def __init__(
        self,
        suggestions: Suggestions,
        correlations: tuple[Floats, Floats],
        rows: JointRows,
        prior: DependencePrior,
    ) -> None:
        scales = suggestions.left.scale, suggestions.right.scale
        self.axes, self.forward, factors, diagonal = zip(
            *map(_rotation, correlations, scales, rows.roots)
        )
        self.back = [root @ axes for root, axes in zip(rows.roots, self.axes)]
        factors, diagonal = np.outer(*factors).ravel(), np.outer(*diagonal).ravel()
        variances = (
            _FACTORS * _TAU_1[:, None, None] * factors + _DIAGONAL * _TAU_2[:, None] * diagonal
        )
        self.variances = prior.spread**2 * variances.reshape(-1, len(factors))
        self.information, self.independence = rows.information, suggestions.independence
        self.kept = 1 / (1 + rows.information * self.variances)  # the prior's weight in each entry
        sizes = prior.spread * np.sqrt(_PATTERNS)[:, None]
        self.patterns = sizes * self._rotate(suggestions.patterns)
        self.mean = suggestions.mean(prior)
        self.centre = self._rotate(self.mean) / (1 - self.independence)
        for _ in range(2):  # the control variate needs a pilot
            observed = rows.adjusted(self.mean)
            self._update(self._rotate(observed))
        usual = _TIES / _TIE_CHANCES[1] * suggestions.scales**2
        ties = prior.spread**2 * np.array(np.broadcast_arrays(0, usual, _CLOSE_TIE**2))
        tie, variance = _ties(observed - self.mean, rows.precision, ties)
        # That R is 0 is judged on all pairs together, which one close tie hardly sways.
        close = np.abs(tie) * np.sqrt(rows.precision) > 3
        self.tie, self.tie_variance = tie * np.where(close, 1, self.chances.sum()), variance
        self.mean = self.mean + self.tie

    def _update(self, observed: Floats) -> None:
        """Weigh the grid by its evidence, with the posterior of the β at each point."""
        f, weights = self.patterns, self.information * self.kept
        self.innovation = observed - self.centre
        prior = np.eye(len(f)) / _BETA[:, None, None, None]
        self.precision = np.array([(f * each) @ f.T for each in weights]) + prior
        score = (weights * self.innovation) @ f.T
        self.coef = np.matvec(np.linalg.inv(self.precision), score)
        volume = np.linalg.slogdet(self.precision)[1] - np.linalg.slogdet(prior)[1]
        misfit = weights @ self.innovation**2 - np.log(self.kept).sum(axis=1)
        slab = (np.vecdot(self.coef, score) - misfit - volume) / 2 + np.log(1 - self.independence)
        slab += _LOG_BETA[:, None] + (_LOG_TAU_1[:, None] + _LOG_TAU_2).ravel()
        spike = np.log(self.independence) - self.information * (observed @ observed) / 2
        self.chances = special.softmax(np.r_[slab.ravel(), spike])[:-1].reshape(slab.shape)
        fitted = np.einsum("bt,btj->tj", self.chances, self.coef) @ f
        entries = self.chances.sum() * self.centre + np.sum(self.kept * fitted, axis=0)
        entries += self.chances.sum(axis=0) @ (1 - self.kept) * self.innovation
        self.mean = self._unrotate(entries)

    def errors(self, places: Floats, rng: np.random.Generator) -> Floats:
        """Draws less the mean, at `places` from 0 to 1 along the grid. Past its end R is 0."""
        picks = np.searchsorted(self.chances.cumsum(), places)
        beta, tau = np.unravel_index(picks.clip(max=self.chances.size - 1), self.chances.shape)
        roots = np.linalg.cholesky(np.linalg.inv(self.precision[beta, tau]))
        coef = self.coef[beta, tau] + np.matvec(roots, rng.standard_normal(roots.shape[:2]))
        kept, (white, ties) = self.kept[tau], rng.standard_normal((2, len(tau), *self.mean.shape))
        white = (self.axes[0].T @ white @ self.axes[1]).reshape(kept.shape)
        entries = self.centre + (1 - kept) * self.innovation + kept * (coef @ self.patterns)
        entries += np.sqrt(kept * self.variances[tau]) * white
        entries[picks == self.chances.size] = 0
        return self._unrotate(entries) + self.tie + np.sqrt(self.tie_variance) * ties - self.mean

    def _rotate(self, r: Floats) -> Floats:
        return (self.forward[0] @ r @ self.forward[1].T).reshape(*r.shape[:-2], -1)

    def _unrotate(self, entries: Floats) -> Floats:
        left, right = self.back
        return left @ entries.reshape(*entries.shape[:-1], len(left), len(right)) @ right.T


def _rotation(correlation: Floats, scale: Floats, root: Floats) -> tuple[Floats, ...]:
    """One side's axes once its noise is white, the map onto them, and K's and H's diagonals."""
    whitener, shape = np.linalg.inv(root), spectral(correlation, lambda d: d**_POWER)
    spread = np.sqrt(scale / np.diag(shape))[:, None]
    values, axes = np.linalg.eigh(whitener @ (spread * shape * spread.T) @ whitener)
    forward = axes.T @ whitener
    return axes, forward, values.clip(0), forward**2 @ scale


def _ties(unexplained: Floats, precision: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and variance of each δ, under a mixture of these `variances`."""
    kept = 1 / (1 + precision * variances)
    evidence = (np.log(kept) - kept * precision * unexplained**2) / 2
    chances = special.softmax(evidence + np.log(_TIE_CHANCES)[:, None, None], axis=0)
    means = (1 - kept) * unexplained
    mean = np.sum(chances * means, axis=0)
    return mean, np.sum(chances * (kept * variances + (means - mean) ** 2), axis=0)


@dataclass(frozen=True)
class PooledDependence:
    """The posterior of the residual covariances, worked out only as far as it is asked for."""

    models: Models
    prior: DependencePrior = field(default_factory=DependencePrior)

    @cached_property
    def shift(self) -> Floats:
        """Its mean, which is added to the joint method's table."""
        if not self._varies:
            return np.zeros_like(self.models.moments[1:, 1:])
        if "both" in self.models.surveys.files:
            return self._covariances(self._posterior.mean)
        return self._covariances(self._suggestions.mean(self.prior))

    def errors(self, draws: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Draws, less their mean."""
        if not self._varies:
            return np.zeros((draws, *self.shift.shape), np.float32)
        errors = np.empty((draws, *self.shift.shape), np.float32)
        places = (rng.permutation(draws) + rng.random()) / draws
        for part in chunks(slice(0, draws), 50):
            errors[part] = self._covariances(self._posterior.errors(places[part], rng))
        return errors

    @property
    def agreement(self) -> float:
        """How far the common variables bear each other out: the prior's t."""
        return self._suggestions.trust if self._varies else 0.0

    @property
    def _varies(self) -> bool:
        return all(len(side.standardised.label) for side in (self.models.left, self.models.right))

    @cached_property
    def _suggestions(self) -> Suggestions:
        return Suggestions.of(self.models)

    @cached_property
    def _posterior(self) -> _Posterior:
        left, right = self.models.left.standardised, self.models.right.standardised
        correlations = left.correlation, right.correlation
        return _Posterior(self._suggestions, correlations, JointRows.of(self.models), self.prior)

    def _covariances(self, r: Floats) -> Floats:
        left, right = self.models.left.standardised.back, self.models.right.standardised.back
        return left @ r @ right.T
