"""The pooled estimator: dependence learnt from a few jointly observed rows, shared among all pairs.

On the k rows with both blocks, the residuals' cross-correlation R is seen with noise whose
covariance is C_b ⊗ C_m / k, where each C is a block's residual correlation, well known from its
own file. R has a normal prior with covariance τ C_b^γ ⊗ C_m^γ, so that a few strong factors may
carry most of it, about a mean that is linear in four patterns (see `_patterns`). One rotation a
side makes both covariances diagonal. The answer averages over a grid of τ, γ and the patterns'
scale, and over exact independence, which has half of the prior probability.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from unobserved.core.result import Floats
from unobserved.fusion.models import Fit, Models, covariances, spectral

_POWERS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)  # γ
_VARIANCES = np.logspace(-7, 0, 15)  # τ, as the mean prior variance of a correlation
_PATTERN_SCALES = np.array([0.02, 0.05])  # a pattern's prior size, in the same units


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
        whitened = ((whitener @ (residuals / share)) ** 2).sum(axis=0) / max(
            seen.any(axis=1).sum(), 1
        )
        fluke = np.linalg.solve(units.correlation, stray.T).T
        return cls(residuals, seen, units.correlation, noise @ whitener, whitener, whitened, fluke)

    def rotation(self, power: float) -> tuple[Floats, Floats]:
        """The prior's variances and axes, in coordinates where the noise is white."""
        prior = spectral(self.correlation, lambda d: d**power / np.mean(d**power))
        values, vectors = np.linalg.eigh(self.whitener @ prior @ self.whitener)
        return values.clip(0), vectors


@dataclass(frozen=True)
class _Prior:
    """The grid's slice at one γ, in that γ's coordinates. Its axes are (scale, τ)."""

    left: Floats
    right: Floats
    shape: Floats  # each entry's prior variance, over τ
    patterns: Floats  # (patterns, entries)
    noise: float

    def update(self, whitened: Floats) -> tuple[Floats, Floats, Floats]:
        """The log evidence, and the posterior mean and precision of the patterns' coefficients."""
        z, f = (self.left.T @ whitened @ self.right).ravel(), self.patterns
        inverse = 1 / (np.outer(_VARIANCES, self.shape) + self.noise)
        prior = _PATTERN_SCALES[:, None, None, None] ** -2.0 * np.eye(len(f))
        precision = np.array([(f * each) @ f.T for each in inverse]) + prior
        score = (inverse * z) @ f.T
        coef = np.linalg.solve(
            precision, np.broadcast_to(score[..., None], (*precision.shape[:3], 1))
        )[..., 0]
        volume = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(prior)[1]
        fit = np.log(inverse).sum(axis=1) - inverse @ z**2 + np.vecdot(coef, score)
        return (fit - volume) / 2, coef, precision

    def complete(
        self, whitened: Floats, coef: Floats, variance: float, noise: Floats | None = None
    ) -> Floats:
        """R given the patterns' coefficients: its mean, or with white `noise` a draw."""
        z, mean = (self.left.T @ whitened @ self.right).ravel(), coef @ self.patterns
        trust = variance * self.shape / (variance * self.shape + self.noise)
        entries = mean + trust * (z - mean)
        if noise is not None:
            entries += np.sqrt(trust * self.noise) * (self.left.T @ noise @ self.right).ravel()
        return self.left @ entries.reshape(whitened.shape) @ self.right.T


@dataclass(frozen=True)
class Pooled:
    """The posterior of the residual covariances, which are added to the joint method's table."""

    priors: list[_Prior]
    whitened: Floats
    back: tuple[Floats, Floats]

    def _weigh(self) -> tuple[Floats, Floats, Floats]:
        """The grid's posterior probabilities, which leave the rest to independence."""
        evidence, coef, precision = map(
            np.array, zip(*(p.update(self.whitened) for p in self.priors))
        )
        noise = self.priors[0].noise
        null = -0.5 * (self.whitened.size * np.log(noise) + (self.whitened**2).sum() / noise)
        chances = special.softmax(np.r_[evidence.ravel() - np.log(evidence.size), null])
        return chances[:-1].reshape(evidence.shape), coef, precision

    def whitened_mean(self) -> Floats:
        chances, coef, _ = self._weigh()
        mean = np.zeros_like(self.whitened)
        for at in map(tuple, np.argwhere(chances > 1e-12)):
            mean += chances[at] * self.priors[at[0]].complete(
                self.whitened, coef[at], _VARIANCES[at[2]]
            )
        return mean

    def mean(self) -> Floats:
        return self.back[0] @ self.whitened_mean() @ self.back[1].T

    def add_errors(self, errors: Floats, rng: np.random.Generator) -> None:
        """Add a posterior draw, less the posterior mean, to each of `errors`."""
        (chances, coef, precision), mean = self._weigh(), self.whitened_mean()
        picks = np.searchsorted(chances.cumsum(), rng.random(len(errors)))
        for error, pick in zip(errors, picks):
            white, noise = rng.standard_normal(coef.shape[-1]), rng.standard_normal(mean.shape)
            draw = np.zeros_like(mean)
            if pick < chances.size:
                at = np.unravel_index(pick, chances.shape)
                drawn = coef[at] + np.linalg.solve(np.linalg.cholesky(precision[at]).T, white)
                draw = self.priors[at[0]].complete(self.whitened, drawn, _VARIANCES[at[2]], noise)
            error += self.back[0] @ (draw - mean) @ self.back[1].T


def joint_residuals(models: Models) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """On the rows that answered both blocks: each side's residuals and answered cells, and weights."""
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
    noise = max(w**2 @ (left.whitened * right.whitened), w @ w)
    patterns = left.whitener @ _patterns(models) @ right.whitener
    priors = []
    for power in _POWERS:
        (rows, down), (columns, across) = left.rotation(power), right.rotation(power)
        rotated = (down.T @ patterns @ across).reshape(len(patterns), -1)
        priors.append(_Prior(down, across, np.outer(rows, columns).ravel(), rotated, noise))
    back = models.left.standardised.back @ left.root, models.right.standardised.back @ right.root
    pilot = Pooled(priors, left.whitener @ observed @ right.whitener, back).whitened_mean()
    # Where these rows overstate a block's own correlations they overstate R too: a control variate.
    pilot = left.root @ pilot @ right.root
    observed = observed - left.fluke @ pilot - pilot @ right.fluke.T
    return Pooled(priors, left.whitener @ observed @ right.whitener, back)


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
