"""The pooled estimator: dependence learnt from a few jointly observed rows, shared among all pairs.

On the k rows with both blocks, the residuals' cross-correlation R is seen with noise whose
covariance is C_b ⊗ C_m / k, where each C is a block's residual correlation, well known from its
own file. R has a normal prior with covariance τ C_b^γ ⊗ C_m^γ, so that a few strong factors may
carry most of it, about a mean that is linear in four patterns (see `_patterns`). One rotation a
side makes both covariances diagonal. The estimate averages over a grid of τ, γ and the patterns'
scale, and over exact independence, which has half of the prior probability.

That bet makes the estimate accurate, but its own intervals too short where dependence is faint.
So intervals come from the same model under a cautious prior, and need not centre on the estimate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from unobserved.fusion.models import Fit, Models, covariances, spectral
from unobserved.numerics.arrays import Floats

_POWERS = (0.0, 0.6, 1.2, 1.8, 2.4, 3.2, 4.0)  # γ; at 1 the rotation would be arbitrary
_VARIANCES = np.logspace(-7, 0, 15)  # τ, as the mean prior variance of a correlation


@dataclass(frozen=True)
class _Belief:
    scales: tuple[float, ...]  # a pattern's prior size, as a correlation
    tilt: float  # the prior on τ's grid is proportional to this power of it
    independence: float  # the prior log odds of R = 0
    surprise: float  # an entry this many noise variances from its prior mean is shrunk less


_SHARP = _Belief(scales=(0.02, 0.05), tilt=0.0, independence=0.0, surprise=np.inf)
_CAUTIOUS = _Belief(scales=(0.15,), tilt=0.25, independence=-np.inf, surprise=5.0)


@dataclass(frozen=True)
class _Side:
    """One block on the jointly observed rows, in standardised coordinates."""

    residuals: Floats  # 0 for a gap
    seen: Floats
    correlation: Floats
    root: Floats  # of the noise covariance, which gaps inflate
    whitener: Floats
    whitened: Floats  # for each row, the mean square of its whitened residuals
    fluke: Floats  # how these rows' own correlations stray from the file's, as a regression

    @classmethod
    def of(cls, fit: Fit, residuals: Floats, seen: Floats, w: Floats) -> "_Side":
        units = fit.standardised
        residuals, seen = units.forward @ residuals, seen[units.label]
        share = np.maximum(seen @ w, 1e-8)[:, None]
        expected = units.correlation * ((seen * w) @ seen.T)
        noise = expected / (share * share.T)
        np.fill_diagonal(noise, np.diag(units.correlation) / share[:, 0])
        stray = ((residuals * w) @ residuals.T - expected) / share
        residuals = residuals / (1 - fit.leverage)
        whitener = spectral(noise, lambda d: d**-0.5)
        asked = max(int(seen.any(axis=1).sum()), 1)
        whitened = ((whitener @ (residuals / share)) ** 2).sum(axis=0) / asked
        fluke = np.linalg.solve(units.correlation, stray.T).T
        return cls(residuals, seen, units.correlation, noise @ whitener, whitener, whitened, fluke)

    def rotation(self, power: float) -> tuple[Floats, Floats]:
        """The prior's variances and axes, in coordinates where the noise is white."""
        prior = spectral(self.correlation, lambda d: d**power / np.mean(d**power))
        values, vectors = np.linalg.eigh(self.whitener @ prior @ self.whitener)
        return values.clip(0), vectors


@dataclass(frozen=True)
class _Rotation:
    """The model at one γ, in coordinates where the entries of R are independent."""

    left: Floats
    right: Floats
    shape: Floats  # each entry's prior variance, over τ
    patterns: Floats  # (patterns, entries)

    def forward(self, matrix: Floats) -> Floats:
        return (self.left.T @ matrix @ self.right).ravel()

    def back(self, entries: Floats) -> Floats:
        return self.left @ entries.reshape(len(self.left), -1) @ self.right.T


class _Posterior:
    """Of the whitened R. The grid's axes are γ, the patterns' scale, and τ."""

    def __init__(
        self, rotations: list[_Rotation], observed: Floats, noise: float, belief: _Belief
    ) -> None:
        self.rotations, self.noise, self.belief = rotations, noise, belief
        self.entries = [rotation.forward(observed) for rotation in rotations]
        updates = map(self._update, rotations, self.entries)
        evidence, self.coef, self.precision = map(np.array, zip(*updates))
        prior = special.log_softmax(belief.tilt * np.log(_VARIANCES) + np.zeros_like(evidence))
        null = (
            belief.independence - (observed.size * np.log(noise) + np.sum(observed**2) / noise) / 2
        )
        chances = special.softmax(np.r_[(evidence + prior).ravel(), null])
        self.chances = chances[:-1].reshape(evidence.shape)
        self.mean = np.zeros_like(observed)
        for at in map(tuple, np.argwhere(self.chances > 1e-12)):
            self.mean += self.chances[at] * self._given(at, self.coef[at])

    def draw(self, rng: np.random.Generator) -> Floats:
        pick = np.searchsorted(self.chances.cumsum(), rng.random() * self.chances.sum())
        at = np.unravel_index(pick, self.chances.shape)
        root = np.linalg.cholesky(self.precision[at])
        coef = self.coef[at] + np.linalg.solve(root.T, rng.standard_normal(len(root)))
        return self._given(at, coef, rng.standard_normal(self.mean.shape))

    def _update(self, rotation: _Rotation, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The log evidence, and the posterior mean and precision of the patterns' coefficients."""
        f, inverse = rotation.patterns, 1 / (np.outer(_VARIANCES, rotation.shape) + self.noise)
        prior = np.array([[np.eye(len(f)) / scale**2] for scale in self.belief.scales])
        precision = np.array([(f * each) @ f.T for each in inverse]) + prior
        score = (inverse * z) @ f.T
        coef = np.matvec(np.linalg.inv(precision), score)
        volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(prior)[1]
        fit = np.log(inverse).sum(axis=1) - inverse @ z**2 + np.vecdot(coef, score)
        return (fit - volume) / 2, coef, precision

    def _given(self, at: tuple, coef: Floats, white: Floats | None = None) -> Floats:
        """At a point of the grid and given the coefficients: R's mean or, from `white`, a draw."""
        rotation, z = self.rotations[at[0]], self.entries[at[0]]
        excess = (z - self.coef[at] @ rotation.patterns) ** 2 - self.belief.surprise * self.noise
        variance = np.maximum(_VARIANCES[at[2]] * rotation.shape, excess)
        trust = variance / (variance + self.noise)
        entries = trust * z + (1 - trust) * (coef @ rotation.patterns)
        if white is not None:
            entries += np.sqrt(trust * self.noise) * rotation.forward(white)
        return rotation.back(entries)


@dataclass(frozen=True)
class Pooled:
    """The residual covariances, which are added to the joint method's table."""

    rotations: list[_Rotation]
    observed: Floats  # R on the jointly observed rows, whitened
    noise: float
    units: tuple[Floats, Floats]

    @cached_property
    def shift(self) -> Floats:
        return self._covariances(self._posterior(_SHARP).mean)

    @cached_property
    def offset(self) -> Floats:
        """From the estimate to the centre of its interval."""
        return self._covariances(self._posterior(_CAUTIOUS).mean) - self.shift

    def add_errors(self, errors: NDArray[np.float32], rng: np.random.Generator) -> None:
        """Add a posterior draw, less its mean, to each of `errors`."""
        posterior = self._posterior(_CAUTIOUS)
        for error in errors:
            error += self._covariances(posterior.draw(rng) - posterior.mean)

    def _posterior(self, belief: _Belief) -> _Posterior:
        return _Posterior(self.rotations, self.observed, self.noise, belief)

    def _covariances(self, whitened: Floats) -> Floats:
        return self.units[0] @ whitened @ self.units[1].T


def joint_residuals(models: Models) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """On the `both` rows: each side's residuals and answered cells, and then the weights."""
    rows = models.surveys.both
    (b, seen_b), (m, seen_m) = models.left.residuals(rows), models.right.residuals(rows)
    w = models.surveys.weights[rows] * seen_b.any(axis=0) * seen_m.any(axis=0)
    return b, seen_b.astype(float), m, seen_m.astype(float), w / w.sum()


def pool(models: Models) -> Pooled:
    b, seen_b, m, seen_m, w = joint_residuals(models)
    left, right = _Side.of(models.left, b, seen_b, w), _Side.of(models.right, m, seen_m, w)
    pairs = np.maximum((left.seen * w) @ right.seen.T, 1e-300)
    observed = (left.residuals * w) @ right.residuals.T / pairs
    # People who tick many boxes on both sides make the noise larger than independence implies.
    noise = max(float(w**2 @ (left.whitened * right.whitened)), float(w @ w))
    patterns = left.whitener @ _patterns(models) @ right.whitener
    rotations = []
    for power in _POWERS:
        (rows, down), (columns, across) = left.rotation(power), right.rotation(power)
        rotated = (down.T @ patterns @ across).reshape(len(patterns), -1)
        rotations.append(_Rotation(down, across, np.outer(rows, columns).ravel(), rotated))
    # Where these rows overstate a block's own correlations they overstate R too: a control variate.
    pilot = _Posterior(rotations, left.whitener @ observed @ right.whitener, noise, _SHARP).mean
    pilot = left.root @ pilot @ right.root
    observed = observed - left.fluke @ pilot - pilot @ right.fluke.T
    units = models.left.standardised.back @ left.root, models.right.standardised.back @ right.root
    return Pooled(rotations, left.whitener @ observed @ right.whitener, noise, units)


def _patterns(models: Models) -> Floats:
    """Guesses at the shape of R, each with a mean square of 1. None depends on a target's coding.

    They are the product of the first factors; the cross-covariance X that the common variables
    explain, since tastes that they miss resemble those that they catch; X passed through each
    block's correlations; and X's canonical correlations passed through each block's factors.
    """
    sides = models.left.standardised, models.right.standardised
    cross = sides[0].forward @ covariances(models.moments) @ sides[1].forward.T
    others, factors = [], []
    for side, explained in zip(sides, models.explained):
        others.append(side.correlation - np.eye(len(side.correlation)))
        shared = spectral(side.correlation, lambda d: np.sqrt((d - np.median(d) - 1e-6).clip(0)))
        explained = side.forward @ explained @ side.forward.T
        factors.append(shared @ spectral(explained, lambda d: (d + 0.05) ** -0.5))
    patterns = np.array(
        [
            np.outer(sides[0].loadings, sides[1].loadings),
            cross,
            others[0] @ cross @ others[1],
            factors[0] @ cross @ factors[1].T,
        ]
    )
    size = np.sqrt(np.mean(patterns**2, axis=(1, 2), keepdims=True))
    return patterns / np.maximum(size, 1e-7)
