"""The normal distribution of each row's missing cells, given its observed ones.

With precision K = Σ⁻¹, a residual r whose cells m are missing and o observed has

    r_m | r_o ~ N(−K_mm⁻¹ K_mo r_o, K_mm⁻¹),      log|Σ_oo| = log|Σ| + log|K_mm|,

and with that mean filled in, rᵀKr is the Mahalanobis distance of r_o. So only the missing block
is ever factored, once for each pattern of gaps. `condition` is the way in; `fill` works in
place, for iterations that cannot afford a copy, and `kernel.sweep` is the loop beneath both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.kernel import sweep
from unobserved.numerics.patterns import Patterns, find_patterns

LOG_2PI = float(np.log(2 * np.pi))


def fill(
    residuals: Floats,
    precision: Floats,
    patterns: Patterns,
    *,
    rng: np.random.Generator | None = None,
    weights: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Fill the gaps of C-contiguous `residuals` in place: with means or, given `rng`, with draws.

    Returns each pattern's log|K_mm|, and the sum of the patterns' conditional covariances times
    their `weights` (zero without them).
    """
    logdets, spread = np.empty(len(patterns.missing)), np.zeros((1, *precision.shape))
    sweep(
        residuals,
        np.ascontiguousarray(precision),
        patterns.missing,
        patterns.order,
        patterns.starts,
        np.empty(0) if rng is None else rng.standard_normal(patterns.cells),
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
    no_rows, none = np.zeros(count + 1, dtype=np.intp), np.empty(0)
    sweep(
        np.empty((0, p)),
        np.ascontiguousarray(precision),
        np.ascontiguousarray(missing),
        no_rows,
        no_rows,
        none,
        np.ones(count) if weights is None else np.ascontiguousarray(weights, dtype=float),
        spread,
        none,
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
    logdets: Floats  #: (patterns,): log|Σ_oo|

    @cached_property
    def filled(self) -> Floats:
        """The table with conditional means in its gaps, and its observed cells untouched."""
        return self._complete(self.residuals)

    @cached_property
    def observed(self) -> Ints:
        """How many cells each row has."""
        return (~self.patterns.missing).sum(axis=1)[self.patterns.labels]

    @cached_property
    def distance(self) -> Floats:
        """Each row's squared Mahalanobis distance over its observed cells."""
        return np.einsum("ij,ij->i", self.residuals @ self.precision, self.residuals)

    @cached_property
    def logdensity(self) -> Floats:
        """Each row's normal log-density over its observed cells; 0 for an empty row."""
        return -(self.distance + self.logdets[self.patterns.labels] + self.observed * LOG_2PI) / 2

    @cached_property
    def variances(self) -> Floats:
        """Each cell's conditional variance, shaped as the table; 0 where observed."""
        missing = self.patterns.missing
        blocks = np.array_split(missing, 1 + missing.size * missing.shape[1] // 2**20)
        each = [np.einsum("gjj->gj", gap_covariances(self.precision, b)).copy() for b in blocks]
        return np.concatenate(each)[self.patterns.labels]

    def spread(self, weights: Floats | None = None) -> Floats:
        """Σᵢ wᵢ Cov(rowᵢ | its observed cells): what filling in means leaves out of a scatter."""
        totals = np.bincount(self.patterns.labels, weights, len(self.patterns.missing))
        return gap_covariances(self.precision, self.patterns.missing, totals.astype(float))

    def moments(
        self, weights: Floats | None = None, scales: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The M step: the weighted mean, and the expected scatter about it, not yet divided.

        `weights` are row weights or a mixture's responsibilities. `scales` are a Student-t's
        (ν + observed) / (ν + distance), which weigh the rows but not their conditional
        covariances. Both results assume one mean for all rows.
        """
        w = np.ones(len(self.residuals)) if weights is None else weights
        w = w if scales is None else w * scales
        shift = w @ self.residuals / w.sum()
        rows = self.residuals - shift
        rows *= np.sqrt(w)[:, None]
        return self.mean + shift, rows.T @ rows + self.spread(weights)

    def draw(self, rng: np.random.Generator) -> Floats:
        """The table with one joint draw in each row's gaps."""
        residuals = self.residuals.copy()
        fill(residuals, self.precision, self.patterns, rng=rng)
        return self._complete(residuals)

    def _complete(self, residuals: Floats) -> Floats:
        gaps = self.patterns.missing[self.patterns.labels]
        return np.where(gaps, residuals + self.mean, self.values)


def condition(
    values: Floats, mean: Floats, cov: Floats, patterns: Patterns | None = None
) -> Conditional:
    """Condition each row of `values`, distributed as N(`mean`, `cov`), on its observed cells.

    `mean` is one for all rows, or one a row. The gaps are the NaN cells or, given `patterns`,
    the cells that it marks, whatever they hold.

    >>> cov = np.array([[1.0, 0.5], [0.5, 1.0]])
    >>> condition(np.array([[2.0, np.nan]]), np.zeros(2), cov).filled
    array([[2., 1.]])
    """
    patterns = patterns or find_patterns(np.isnan(values))
    precision, logdet = invert(cov)
    residuals = np.subtract(values, mean, order="C", dtype=float)
    logdets, _ = fill(residuals, precision, patterns)
    return Conditional(values, mean, precision, patterns, residuals, logdets + logdet)
