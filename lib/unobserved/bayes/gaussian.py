"""The Gaussian approximation g to the posterior of log Σ, which two samplers lean on.

In the eigenvectors of the centre, the Leonard-Hsu precision Q is diagonal, and the prior's
precision G is a multiple of I plus a matrix of low rank. So Q + G has a square root that costs
no q × q factorisation, and a hundred responses stay within reach.
"""

from dataclasses import dataclass

import numpy as np

from unobserved.bayes.logcov import LogCov, pack, packing, unpack
from unobserved.bayes.penalty import Penalty
from unobserved.numerics.arrays import Floats

# A prior this much sharper than the likelihood already makes a block's entries equal.
_SHARPEST = 1e8


class Quadratic:
    """ℓ ≈ bᵀx − ½ xᵀQx about a centre, in orthonormal coordinates x of its eigenvectors."""

    def __init__(self, centre: LogCov, n: float, penalty: Penalty) -> None:
        self.centre, self.n, self.penalty = centre, n, penalty
        self.weight = packing(centre.values.shape[-1]).weight
        self.curvature = n / 2 * centre.stretch**2
        vectors = centre.vectors[..., None, :, :]
        self.directions = pack(vectors.mT @ penalty.directions @ vectors) * self.weight
        self.pull = penalty.pull @ self.directions

    def coordinates(self, matrix: Floats) -> Floats:
        """x, for a symmetric matrix."""
        return pack(self.centre.vectors.mT @ matrix @ self.centre.vectors) * self.weight

    def matrix(self, x: Floats) -> Floats:
        """The symmetric matrix with coordinates x."""
        return self.centre.vectors @ unpack(x / self.weight) @ self.centre.vectors.mT

    def linear(self, scatter: Floats) -> Floats:
        """b, which gives the quadratic the exact gradient of ℓ at the centre."""
        b = self.n / 2 * pack(self.centre.decay) * self.coordinates(scatter)
        b[..., : scatter.shape[-1]] += self.n / 2 * (self.centre.values - 1)
        return b

    def remainder(self, x: Floats, b: Floats, loglik: Floats) -> Floats:
        """r(x): what the quadratic misses of the exact `loglik`."""
        return loglik - np.vecdot(b - self.curvature * x / 2, x)

    def posterior(self, log_variances: Floats) -> "Gaussian":
        """g: the quadratic times the prior, given log σ²."""
        prior, unclipped = self.penalty, np.exp(-log_variances)
        tau = np.fmin(unclipped, _SHARPEST * self.n)
        scale = (self.curvature + (tau @ prior.ridge)[..., None]) ** -0.5
        scaled = self.directions * scale[..., None, :]
        root = np.linalg.cholesky(scaled @ scaled.mT)
        inner = prior.fixed + np.tensordot(tau, prior.pooled, 1) if prior.blocks else prior.fixed
        eye = np.eye(len(prior.fixed))
        factor = np.linalg.cholesky(eye + root.mT @ inner @ root)
        # The density of log σ², with the normaliser of p(α | σ²) and the determinant of W.
        log_weight = np.log(tau) @ prior.shape - unclipped @ prior.scale
        log_weight -= np.log(np.fmax(unclipped / tau, 1)).sum(axis=-1)
        log_weight += np.log(scale).sum(axis=-1) - np.log(np.linalg.diagonal(factor)).sum(axis=-1)
        inverse = np.linalg.inv(root)
        shrink, grow = (inverse.mT @ (m - eye) @ inverse for m in (np.linalg.inv(factor), factor))
        return Gaussian(self.directions, scale, shrink, grow, log_weight)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A square root of the covariance (Q + G)⁻¹: W = D (I + D Uᵀ shrinkᵀ U D), D = diag(scale)."""

    directions: Floats  #: U, the prior's directions in the coordinates x
    scale: Floats
    shrink: Floats
    grow: Floats  #: what takes the place of `shrink` in the inverse of W
    log_weight: Floats

    def colour(self, z: Floats) -> Floats:
        """W z."""
        return self.scale * self._low_rank(z, self.shrink.mT)

    def whiten(self, x: Floats) -> Floats:
        """W⁻¹ x."""
        return self._low_rank(x / self.scale, self.grow.mT)

    def pull_back(self, gradient: Floats) -> Floats:
        """Wᵀ gradient. The mean of g is W Wᵀ b."""
        return self._low_rank(self.scale * gradient, self.shrink)

    def log_marginal(self, mean: Floats) -> Floats:
        """log m(σ²) up to a constant, with α integrated out, given the whitened mean Wᵀ b."""
        return self.log_weight + np.vecdot(mean, mean) / 2

    def _low_rank(self, v: Floats, inner: Floats) -> Floats:
        u = self.directions
        # Walkers that share their directions are the rows of one product.
        rows = (self.scale * v).reshape(*u.shape[:-2], -1, u.shape[-1])
        along = np.matvec(inner, (rows @ u.mT).reshape(*v.shape[:-1], -1))
        return v + self.scale * (along.reshape(*rows.shape[:-1], -1) @ u).reshape(v.shape)
