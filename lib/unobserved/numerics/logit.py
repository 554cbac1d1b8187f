"""The multinomial logit: its link, and the first two derivatives of its log likelihood.

Levels run down the last axis but one, and rows along the last. With a `base`, one more level has a
linear predictor of 0 and is not listed, so a single listed level is the ordinary logit.

    π_k = exp(η_k) / Σ_j exp(η_j)        ∂π/∂η = diag π − ππᵀ
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from unobserved.numerics.arrays import Floats


def softmax(eta: NDArray[Any], *, base: bool = False) -> tuple[NDArray[Any], NDArray[Any]]:
    """The chances π, and each row's log Σ exp η. The log likelihood is Σ yη less the latter.

    >>> softmax(np.log([[3.0]]), base=True)[0].round(2).tolist()
    [[0.75]]
    """
    top = eta.max(axis=-2, keepdims=True, initial=0 if base else -np.inf)
    chances = np.exp(eta - top)
    total = chances.sum(axis=-2, keepdims=True) + (np.exp(-top) if base else 0)
    chances /= total
    return chances, (top + np.log(total))[..., 0, :]


def softmax_change(chances: NDArray[Any], move: NDArray[Any]) -> NDArray[Any]:
    """To first order, what a `move` in η does to the chances, with or without a base."""
    return chances * (move - (chances * move).sum(axis=-2, keepdims=True))


def information(x: NDArray[Any], chances: NDArray[Any], weights: Floats | None = None) -> Floats:
    """Minus the Hessian, Σᵢ wᵢ (diag πᵢ − πᵢπᵢᵀ) ⊗ xᵢxᵢᵀ, for `x` as (rows, terms).

    It is laid out as the raveled (levels, terms) coefficients.
    """
    terms = x.shape[1]
    if weights is not None:
        x = x * np.sqrt(weights)[:, None]
    scaled = (chances.T[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    result = -(scaled.T @ scaled)
    for start in range(0, len(result), terms):
        level = slice(start, start + terms)
        result[level, level] += x.T @ scaled[:, level]
    return result
