"""A prior on log Σ as the samplers see it, and the check that its posterior is proper."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unobserved.bayes.logcov import selectors
from unobserved.bayes.priors import IntraClass, Normal
from unobserved.core.errors import InputError, check_limit
from unobserved.numerics.arrays import Floats

MAX_RESPONSES_NORMAL_PRIOR = 40


@dataclass(frozen=True, eq=False)
class Penalty:
    """A quadratic form in A given the variances σ².

    With u the inner products of A with the `directions`, and τ = 1/σ² for each pooled block,

        −2 log p(A | σ²) = (ridge · τ) ‖A‖² + uᵀ (fixed + pooled · τ) u − 2 pullᵀu + constant.

    The intra-class prior needs only p + 1 directions, so no q × q matrix is ever formed.
    """

    directions: Floats
    fixed: Floats
    pull: Floats
    blocks: dict[str, slice]
    ridge: Floats
    pooled: Floats
    shape: Floats
    """With `scale`: σ² | α is InverseGamma(shape, scale + SS/2) in each block."""
    scale: Floats

    @classmethod
    def of(cls, prior: IntraClass | Normal, p: int) -> "Penalty":
        """Check that the posterior is proper, and lay the prior out."""
        return _normal(prior, p) if isinstance(prior, Normal) else _intra_class(prior, p)

    def rate(self, alpha: Floats) -> Floats:
        """scale + SS/2, with SS each block's sum of squares about its mean."""
        rate = np.empty((*alpha.shape[:-1], len(self.blocks)))
        for index, block in enumerate(self.blocks.values()):
            deviations = alpha[..., block] - alpha[..., block].mean(axis=-1, keepdims=True)
            rate[..., index] = np.vecdot(deviations, deviations) / 2
        return rate + self.scale

    def draw_log_variances(self, alpha: Floats, rng: np.random.Generator) -> Floats:
        """log σ² | α."""
        rate = self.rate(alpha)
        return np.log(rate / rng.standard_gamma(self.shape, rate.shape))

    def log_density(self, alpha: Floats) -> Floats:
        """log p(α) up to a constant, with every hyperparameter integrated out."""
        if self.fixed.any():
            return alpha @ self.pull - np.vecdot(alpha @ self.fixed, alpha) / 2
        return -np.log(self.rate(alpha)) @ self.shape

    def slope(self, alpha: Floats) -> Floats:
        """The gradient of `log_density`, at one α."""
        if self.fixed.any():
            return self.pull - self.fixed @ alpha
        slope = np.zeros(len(alpha))
        for block, tau in zip(self.blocks.values(), self.shape / self.rate(alpha)):
            slope[block] = tau * (alpha[block].mean() - alpha[block])
        return slope


def _normal(prior: Normal, p: int) -> Penalty:
    remedy = "Use an IntraClass prior."
    check_limit("responses for a normal prior of your own", p, MAX_RESPONSES_NORMAL_PRIOR, remedy)
    directions, none = selectors(p), np.empty(0)
    q = len(directions)

    def packed(given: Any) -> Any:
        if given is None or np.shape(given) != (p, p):
            return given
        return np.tensordot(directions, np.asarray(given))

    mean, precision = Normal(packed(prior.mean), packed(prior.sd), prior.cov).moments((q,), "log Σ")
    return Penalty(
        directions, precision, precision @ mean, {}, none, np.empty((0, q, q)), none, none
    )


def _intra_class(prior: IntraClass, p: int) -> Penalty:
    # The directions pick each diagonal entry, and then the sum of the entries above the diagonal.
    eye, q = np.eye(p), p * (p + 1) // 2
    directions = np.concatenate([eye[:, :, None] * eye, [(1 - eye) / 2]])[:q]
    r = len(directions)
    blocks, ridge, pooled, shape, scale = {}, [], [], [], []
    for name, block in {"diagonal": slice(0, p), "off_diagonal": slice(p, q)}.items():
        hyperprior, m = getattr(prior, name), block.stop - block.start
        if hyperprior is None:
            continue
        if hyperprior.shape + (m - 1) / 2 <= 0:
            raise InputError(
                f"With {p} response{'s' * (p > 1)}, this prior gives an improper posterior: the "
                f"{name.replace('_', '-')} of log Σ has too few entries ({m}) to estimate their "
                "spread under so vague a hyperprior. The paper's prior needs four responses. "
                "Use prior='standardized', or hyperpriors with a positive shape and scale."
            )
        if m < 2:
            continue
        blocks[name] = block
        shape.append(hyperprior.shape + (m - 1) / 2)
        scale.append(hyperprior.scale)
        if name == "diagonal":
            ridge.append(0.0)
            pooled.append(np.pad(eye - 1 / p, (0, 1)))
        else:  # the squares above the diagonal sum to (‖A‖² − Σ aᵢᵢ²)/2
            ridge.append(0.5)
            pooled.append(np.diag([-0.5] * p + [-1 / m]))
    return Penalty(
        directions,
        np.zeros((r, r)),
        np.zeros(r),
        blocks,
        np.array(ridge),
        np.reshape(pooled, (-1, r, r)),
        np.array(shape),
        np.array(scale),
    )
