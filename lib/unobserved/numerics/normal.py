"""The normal distribution of each row's missing cells, given its observed ones.

With precision K = Σ⁻¹, a residual r whose cells m are missing and o observed has

    r_m | r_o ~ N(−K_mm⁻¹ K_mo r_o, K_mm⁻¹),      log|Σ_oo| = log|Σ| + log|K_mm|,

and with that mean filled in, rᵀKr is the Mahalanobis distance of r_o. So only the missing block
is ever factored, once for each pattern of gaps. `condition` is the way in; `fill` works in
place, for iterations that cannot afford a copy, and `kernel.fill_gaps` is the loop beneath both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unobserved.numerics.arrays import Floats, Mask
from unobserved.numerics.kernel import add_gap_covariances, fill_gaps
from unobserved.numerics.patterns import Patterns, find_patterns

LOG_2PI = float(np.log(2 * np.pi))


def fill(
    residuals: Floats,
    precision: Floats,
    patterns: Patterns,
    *,
    rng: np.random.Generator | None = None,
    noise: Floats | None = None,
    weights: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Fill the gaps of C-contiguous `residuals` in place: with means or, given `rng`, with draws.

    In place of `rng`, `noise` gives the standard normal numbers, by pattern, row and gap.
    Returns each pattern's log|K_mm|, and the sum of the patterns' conditional covariances times
    their `weights` (zero without them).
    """
    if noise is None:
        noise = np.empty(0) if rng is None else rng.standard_normal(patterns.cells)
    logdets, spread = np.empty(len(patterns.missing)), np.zeros((1, *precision.shape))
    fill_gaps(
        residuals,
        np.ascontiguousarray(precision),
        patterns.missing,
        patterns.order,
        patterns.starts,
        noise,
        np.empty(0) if weights is None else weights,
        spread,
        logdets,
    )
    return logdets, spread[0]


def gap_covariances(precision: Floats, missing: Mask, weights: Floats | None = None) -> Floats:
    """The conditional covariance of each pattern in `missing`, zero where a cell is observed.

    The shape is (patterns, columns, columns) or, given `weights`, that of their weighted sum.
    """
    count, p = missing.shape
    spread = np.zeros((count if weights is None else 1, p, p))
    each = np.ones(count) if weights is None else np.ascontiguousarray(weights, dtype=float)
    add_gap_covariances(
        np.ascontiguousarray(precision), np.ascontiguousarray(missing), each, spread
    )
    return spread if weights is None else spread[0]


def invert(cov: Floats) -> tuple[Floats, float]:
    """Σ⁻¹ and log|Σ|. Raises `numpy.linalg.LinAlgError` unless Σ is positive definite."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    root, failed = dpotrf(cov, lower=True)
    if failed or not np.isfinite(root).all():
        raise np.linalg.LinAlgError("The covariance is not positive definite.")
    inverse = dtrtri(root, lower=True)[0]
    return inverse.T @ inverse, 2 * float(np.log(root.diagonal()).sum())


@dataclass(frozen=True, eq=False)
class Conditional:
    """A table's gaps given its observed cells. Each attribute is worked out when first used."""

    values: Floats  #: (rows, columns), as given
    mean: Floats
    precision: Floats
    patterns: Patterns
    residuals: Floats  #: values − mean, with conditional means in the gaps

    @cached_property
    def filled(self) -> Floats:
        """The table with conditional means in its gaps, and its observed cells untouched."""
        return np.where(np.isnan(self.values), self.residuals + self.mean, self.values)

    @cached_property
    def distance(self) -> Floats:
        """Each row's squared Mahalanobis distance over its observed cells."""
        return np.einsum("ij,ij->i", self.residuals @ self.precision, self.residuals)

    @cached_property
    def variances(self) -> Floats:
        """Each cell's conditional variance, shaped as the table; 0 where observed."""
        missing = self.patterns.missing
        blocks = np.array_split(missing, 1 + missing.size * missing.shape[1] // 2**20)
        each = [np.einsum("gjj->gj", gap_covariances(self.precision, b)).copy() for b in blocks]
        return np.concatenate(each)[self.patterns.labels]


def condition(values: Floats, mean: Floats, cov: Floats) -> Conditional:
    """Condition each row of `values`, distributed as N(`mean`, `cov`), on its observed cells.

    `mean` is one for all rows, or one a row. The gaps are the NaN cells.

    >>> cov = np.array([[1.0, 0.5], [0.5, 1.0]])
    >>> condition(np.array([[2.0, np.nan]]), np.zeros(2), cov).filled
    array([[2., 1.]])
    """
    patterns, precision = find_patterns(np.isnan(values)), invert(cov)[0]
    residuals = np.subtract(values, mean, order="C", dtype=float)
    fill(residuals, precision, patterns)
    return Conditional(values, mean, precision, patterns, residuals)
