"""Draws from the inverse-Wishart distribution, by Bartlett's decomposition."""

import numpy as np

from unobserved.numerics.arrays import Floats


def inverse_wishart_root(df: float, scale: Floats, rng: np.random.Generator) -> Floats:
    """F, such that F Fᵀ is inverse-Wishart(`df`, `scale`), for each of a stack of scales.

    T Tᵀ is Wishart(df, I) if T is lower triangular, with standard normal numbers below the
    diagonal and χ(df), χ(df − 1), … on it.
    """
    p = scale.shape[-1]
    bartlett = np.zeros(scale.shape)
    below, diagonal = np.tri(p, k=-1, dtype=bool), np.arange(p)
    bartlett[..., below] = rng.standard_normal((*scale.shape[:-2], p * (p - 1) // 2))
    bartlett[..., diagonal, diagonal] = np.sqrt(rng.chisquare(df - diagonal, scale.shape[:-1]))
    return np.linalg.cholesky(scale) @ np.linalg.inv(bartlett).mT
