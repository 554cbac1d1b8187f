"""Priors on α, the distinct entries of log Σ, and on the coefficients."""

import math
import numbers
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from unobserved.core.errors import InputError, check_choice
from unobserved.numerics.arrays import Floats


@dataclass(frozen=True)
class InverseGamma:
    """The hyperprior (σ²)^(−shape−1) exp(−scale/σ²) on the variance of a block of entries.

    ``InverseGamma(-1, 0)`` is flat in σ², and ``InverseGamma(-0.5, 0)`` is flat in σ.
    """

    shape: float
    scale: float

    def __post_init__(self) -> None:
        finite = all(isinstance(v, numbers.Real) and math.isfinite(v) for v in vars(self).values())
        if not finite or self.scale < 0:
            raise InputError(f"{self} needs finite numbers, and a scale that is not negative.")
        if self.scale == 0 and self.shape >= 0:
            raise InputError(
                f"{self} puts infinite mass at a variance of zero, so the posterior is improper. "
                "Give a positive scale, or a negative shape."
            )


@dataclass(frozen=True)
class IntraClass:
    """The diagonal entries of log Σ are N(μ₁, σ₁²) and the others N(μ₂, σ₂²), with flat μ.

    `diagonal` and `off_diagonal` are the hyperpriors of σ₁² and σ₂²; None leaves that block's
    entries flat and unpooled. With `standardize`, the prior applies to the responses divided by
    their residual standard deviations. The defaults are the prior of Sinay and Hsu (2014).
    """

    diagonal: InverseGamma | None = InverseGamma(-1, 0)
    off_diagonal: InverseGamma | None = InverseGamma(-1, 0)
    standardize: bool = False

    @classmethod
    def informative(cls, strength: float, *, spread: float = 0.05) -> "IntraClass":
        """As if `strength` more entries had been seen in each block, with an sd of `spread`."""
        if not all(isinstance(v, numbers.Real) and v > 0 for v in (strength, spread)):
            raise InputError(
                f"A prior's strength and spread must be positive, not {strength!r} and {spread!r}."
            )
        hyperprior = InverseGamma(strength / 2, strength * spread**2 / 2)
        return cls(hyperprior, hyperprior)


@dataclass(frozen=True, eq=False)
class Normal:
    """A normal prior, with either independent entries of the given `sd`, or a full `cov`.

    On log Σ, `mean` and `sd` are numbers, p × p matrices, or vectors in the order of `pack`. On
    the coefficients they are numbers or terms × responses arrays, and `cov` runs over those
    entries row by row.
    """

    mean: ArrayLike = 0.0
    sd: ArrayLike | None = None
    cov: ArrayLike | None = None

    def moments(self, shape: tuple[int, ...], what: str) -> tuple[Floats, Floats]:
        """The mean and precision of the entries of an array of this shape, row by row."""
        if (self.sd is None) == (self.cov is None):
            raise InputError(f"The normal prior on {what} needs either sd or cov, and not both.")
        mean = _entries(self.mean, shape, f"mean of the prior on {what}")
        if self.sd is not None:
            sd = _entries(self.sd, shape, f"sd of the prior on {what}")
            if (sd <= 0).any():
                raise InputError(f"Every sd of the prior on {what} must be positive.")
            return mean, np.diag(sd**-2)
        square = (mean.size, mean.size)
        cov = _entries(self.cov, square, f"cov of the prior on {what}").reshape(square)
        if not np.allclose(cov, cov.T) or np.linalg.eigvalsh(cov)[0] <= 0:
            raise InputError(f"The cov of the prior on {what} must be symmetric positive definite.")
        return mean, np.linalg.inv(cov)


@dataclass(frozen=True, eq=False)
class InverseWishart:
    """The conjugate prior on Σ, for comparison.

    By default `df` is p + 2, and `scale` is diagonal with each response's residual variance, which
    is then the prior mean of Σ. A number for `scale` multiplies the identity.
    """

    df: float | None = None
    scale: ArrayLike | None = None

    def parameters(self, variances: Floats) -> tuple[float, Floats]:
        """The degrees of freedom and the scale matrix, given the residual variances."""
        p = len(variances)
        df = p + 2 if self.df is None else self.df
        if not isinstance(df, numbers.Real) or not 0 <= float(df) < np.inf:
            raise InputError(f"The inverse-Wishart df must be a number, 0 or more, not {df!r}.")
        if self.scale is None:
            return float(df), np.diag(variances)
        scale = _entries(self.scale, (p, p), "inverse-Wishart scale").reshape(p, p)
        scale = scale if np.ndim(self.scale) == 2 else scale * np.eye(p)
        if not np.allclose(scale, scale.T) or np.linalg.eigvalsh(scale)[0] < 0:
            raise InputError("The inverse-Wishart scale must be symmetric and not negative.")
        return float(df), scale


Prior: TypeAlias = IntraClass | Normal | InverseWishart


def _entries(given: ArrayLike | None, shape: tuple[int, ...], what: str) -> Floats:
    try:
        return np.broadcast_to(np.asarray_chkfinite(given, dtype=float), shape).ravel()
    except (TypeError, ValueError):
        raise InputError(f"The {what} must hold finite numbers, in the shape {shape}.") from None


def choose_prior(prior: object, p: int) -> Prior:
    """The prior that the option means for p responses."""
    if isinstance(prior, IntraClass | Normal | InverseWishart):
        return prior
    check_choice("prior", prior, ["standardized", "paper", "conjugate"])
    if prior == "conjugate":
        return InverseWishart()
    if prior == "paper":
        return IntraClass()
    return IntraClass(None, InverseGamma(-0.5, 0) if p > 2 else None, standardize=True)
