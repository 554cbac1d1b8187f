"""From rows' influences to standard errors that hold under unequal variances and any design.

With each row's score uᵢ, weight wᵢ and the information A, its influence is A⁻¹ wᵢ uᵢ. The scatter
of the clusters' totals of influence is the sandwich A⁻¹ B A⁻¹; `Sample` has its form in strata.

That is too small with few clusters or high leverage, because a fit leans toward its own rows. In
coordinates in which a regression has XᵀWX = I, let G_c be cluster c's share of that matrix. Bell
and McCaffrey (2002) replace its total t_c by (I − G_c)^(−1/2) t_c. This is CR2, or HC2 if each row
is a cluster, and is unbiased if the errors are in fact independent and alike.

A variance is then a sum of squares Σ t_c² whose terms have some covariance Γ. Its degrees of
freedom are Satterthwaite's, (tr Γ)² / tr Γ². We take the smaller of two values: that for errors
which are independent and alike, and that which the t_c themselves show.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError
from unobserved.core.sample import Sample, group_sums
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.reduction import orthogonalize

# A leverage tr G_c is taken at its mean if it is slight, and to first order unless it is heavy.
_SLIGHT_ROW, _SLIGHT_CLUSTER, _HEAVY = 0.001, 0.01, 0.1
_FEWEST_SHOWN = 8  # one outlier has widened the interval already, and need not do so again
_BATCH = 2**18  # numbers in a batch of rows


@dataclass(frozen=True, eq=False)
class Variance:
    """The covariance of some estimates, and how well it is itself known."""

    cov: Floats
    df: Floats  #: for each estimate's t interval
    design_df: float  #: the most that any estimate could have
    borrowed: Mask  #: estimates that rest on a single cluster, whose variance comes from the others

    @property
    def se(self) -> Floats:
        return np.sqrt(self.cov.diagonal())

    def test(self, estimate: Floats, chosen: Ints) -> tuple[float, int, float]:
        """The F statistic that the `chosen` of these estimates are all 0, and its two df.

        Their covariance is taken as Wishart with η degrees of freedom, which makes Wald's
        statistic Hotelling's T² (Tipton and Pustejovsky 2015).
        """
        se, q = self.se[chosen], len(chosen)
        corr, t = self.cov[np.ix_(chosen, chosen)] / np.outer(se, se), estimate[chosen] / se
        if not np.isfinite(corr).all():
            raise InputError("These terms have no standard errors, so they cannot be tested.")
        noise = (2 / self.df[chosen]).sum() + q * (q - 1) / self.design_df
        eta = q * (q + 1) / noise if noise else np.inf
        if eta - q + 1 <= 0 or np.linalg.eigvalsh(corr)[0] < 1e-12:
            raise InputError(
                f"There are too few independent rows or clusters to test {q} terms at once. "
                "Test fewer."
            )
        return float(t @ np.linalg.solve(corr, t) / q * (1 - (q - 1) / eta)), q, eta - q + 1


class Leverage:
    """How far a regression leans toward each cluster, and the degrees of freedom that this leaves.

    `x` has full rank, and a line for each of the sample's `rows`, which ascend and may repeat.
    """

    def __init__(self, x: Floats, sample: Sample, rows: Ints | None = None) -> None:
        rows = np.arange(sample.rows) if rows is None else rows
        weights = None if sample.weights is None else sample.weights[rows]
        owners = rows if sample.cluster is None else sample.cluster[rows]
        z, root = orthogonalize(x if weights is None else x * np.sqrt(weights)[:, None])
        self.root = root * np.sqrt(len(x))
        self.inverse = np.linalg.inv(self.root)
        leverages = np.bincount(owners, np.einsum("ij,ij->i", z, z)) / len(x)

        # What each cluster adds to each coefficient's variance, if the errors are alike.
        shares = self.inverse @ z.T
        shares *= shares if weights is None else shares * weights
        shares = np.transpose([np.bincount(owners, each) for each in shares])
        slight = leverages <= (_SLIGHT_ROW if sample.cluster is None else _SLIGHT_CLUSTER)
        usual = leverages @ slight / max(1, int(np.count_nonzero(leverages * slight)))
        self.mean_gain = 1 / np.sqrt(1 - usual / (1 if sample.cluster is None else x.shape[1]))
        kept = np.flatnonzero(~slight[owners])
        kept = kept[np.argsort(owners[kept], kind="stable")]
        self.z, self.owners = z[kept] / np.sqrt(len(x)), owners[kept]
        heavy = leverages[self.owners] > _HEAVY
        self._diagonalize(np.flatnonzero(leverages > _HEAVY))

        # A direction with a leverage of 1 leaves no residual to learn its variance from.
        h = np.einsum("ij,ij->i", self.z, self.z)
        exact = h > 1 - 1e-9
        self.exact = self.z[exact] @ self.inverse.T
        slack = np.sqrt(np.where(exact, np.inf, 1 - h))
        self.gains = np.where(exact, 0, 1 / (slack * (1 + slack)))  # ((1 − h)^(−1/2) − 1) / h
        most = max(1, min(np.count_nonzero(leverages) - 1, len(x) - x.shape[1]))
        self.df = self._satterthwaite(shares, heavy, slack[heavy], most).clip(1, most)

    def adjust(self, totals: Floats, first: int = 0) -> Floats:
        """The totals of influence of the clusters from `first` on, as if from unfitted errors."""
        own = slice(*np.searchsorted(self.owners, [first, first + len(totals)]))
        z, owners = self.z[own], self.owners[own] - first
        adjusted = totals * self.mean_gain
        if len(z):
            whitened = (totals @ self.root.T).take(owners, axis=0)
            along, starts = np.einsum("ij,ij->i", z, whitened) * self.gains[own], _starts(owners)
            changes = np.add.reduceat(z * along[:, None], starts) @ self.inverse.T
            adjusted[owners[starts]] = totals[owners[starts]] + changes
        return adjusted

    def borrow(self, cov: Floats) -> Floats:
        """The covariance that is due to directions with no residual, at the others' mean rate."""
        others = len(cov) - len(self.exact)
        rate = np.trace(self.root @ cov @ self.root.T) / others if others else np.nan
        return rate * self.exact.T @ self.exact

    def _diagonalize(self, clusters: Ints) -> None:
        """Rotate these clusters' lines to be orthogonal, so that each can be adjusted alone."""
        for start, end in zip(*np.searchsorted(self.owners, [clusters, clusters + 1]).tolist()):
            if end - start > 1:
                _, sizes, axes = np.linalg.svd(self.z[start:end], full_matrices=False)
                self.z[start:end] = 0
                self.z[start : start + len(sizes)] = sizes[:, None] * axes

    def _satterthwaite(self, shares: Floats, heavy: Mask, slack: Floats, most: int) -> Floats:
        """(tr Γ)² / tr Γ². Off its diagonal, only the heavy clusters that count most are kept."""
        total, squares = shares.sum(axis=0), np.einsum("ij,ij->j", shares, shares)
        lines = self.z[heavy].any(axis=1)
        if lines.any():
            z, owners, slack = self.z[heavy][lines], self.owners[heavy][lines], slack[lines]
            starts, loadings = _starts(owners), z @ self.inverse.T
            own, unweighted = shares[owners[starts]], np.add.reduceat(loadings**2, starts)
            scales = np.divide(own, unweighted, out=np.zeros_like(own), where=unweighted > 0)
            measured = scales * np.add.reduceat(loadings**2 * np.isfinite(slack)[:, None], starts)
            squares += (measured**2 - own**2).sum(axis=0) + (own - measured).sum(axis=0) ** 2 / most
            for j in range(z.shape[1]):
                top = np.argsort(measured[:, j])[-100:]
                pulls = np.add.reduceat(z * (loadings[:, j] / slack)[:, None], starts)[top]
                pulls *= np.sqrt(scales[top, j, None])
                gamma = pulls @ pulls.T
                squares[j] += np.vdot(gamma, gamma) - np.vdot(gamma.diagonal(), gamma.diagonal())
        return total**2 / squares


def sandwich(
    scores: Callable[[slice], Floats],
    sample: Sample,
    regressions: Sequence[tuple[Ints, Leverage]] = (),
    bread: Callable[[Floats], Floats] = np.asarray,
) -> Variance:
    """The variance of estimates, on which some rows have the influence ``bread(scores(rows))``.

    That is before weighting, and `bread` is linear. Each of `regressions` gives the places of some
    estimates that are its coefficients.
    """
    example = scores(slice(0, 1))
    count, size = bread(example).shape[1], max(256, _BATCH // max(example.size, 1))
    cov, fourth = np.zeros((count, count)), np.zeros(count)
    corrected = np.zeros(count, dtype=bool)
    for places, _ in regressions:
        corrected[places] = True
    factor = (sample.clusters - 1) / sample.clusters  # which leverage allows for in its own way
    active = 0  # the clusters that have any say
    for first, totals in _totals(scores, bread, sample, size):
        active += int(totals.any(axis=1).sum())
        for places, leverage in regressions:
            totals[:, places] = leverage.adjust(totals[:, places], first)
        if sample.strata is not None:
            totals = sample.deviations(totals) * np.sqrt(factor)
        totals[:, ~corrected] /= np.sqrt(factor)
        cov += totals.T @ totals
        totals *= totals
        fourth += np.einsum("ij,ij->j", totals, totals)

    most = max(1.0, active - 1.0)
    if active < 2:
        cov[:] = np.nan
    df, borrowed = np.full(count, most), np.zeros(count, dtype=bool)
    for places, leverage in regressions:
        df[places] = leverage.df
        if len(leverage.exact):
            block = np.ix_(places, places)
            extra = leverage.borrow(cov[block])
            cov[block] += extra
            borrowed[places] = ~(extra.diagonal() < 0.01 * cov[block].diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        shown = 3 * cov.diagonal() ** 2 / fourth - 2  # a normal t_c has E t⁴ = 3 (E t²)²
    df = np.fmin(df, np.maximum(shown, _FEWEST_SHOWN))
    left = sample.df / max(1, sample.clusters - 1)  # each stratum costs one
    return Variance(cov, np.maximum(df * left, 1), max(most * left, 1), borrowed)


def least_squares_variance(x: Floats, residuals: Floats, sample: Sample) -> Variance:
    """The sandwich for each column of `residuals` regressed on `x`, one column after another.

    A NaN residual marks a row that its regression does not use.

    >>> x, y = np.ones((5, 1)), np.array([[1.0], [2], [3], [4], [5]])
    >>> found = least_squares_variance(x, y - 3, Sample(5))
    >>> found.cov.round(3).tolist(), found.df.round(3).tolist()
    ([[0.5]], [4.0])
    """
    k, present = x.shape[1], ~np.isnan(residuals)
    leverages = share_leverages(present, lambda rows: Leverage(x[rows], sample, rows))
    errors = np.nan_to_num(residuals)

    def influence(rows: slice) -> Floats:
        pairs = zip(errors[rows].T, leverages)
        return np.hstack([e[:, None] * (x[rows] @ h.inverse @ h.inverse.T) for e, h in pairs])

    places = np.arange(k * len(leverages)).reshape(-1, k)
    return sandwich(influence, sample, list(zip(places, leverages)))


def share_leverages(present: Mask, make: Callable[[Ints], Leverage]) -> list[Leverage]:
    """`make(rows)` for the rows that each column marks, called once for columns that are alike."""
    made: dict[bytes, Leverage] = {}
    keys = [np.packbits(column).tobytes() for column in present.T]
    for key, column in zip(keys, present.T):
        if key not in made:
            made[key] = make(np.flatnonzero(column))
    return [made[key] for key in keys]


def _totals(
    scores: Callable[[slice], Floats], bread: Callable[[Floats], Floats], sample: Sample, size: int
) -> Iterator[tuple[int, Floats]]:
    """Clusters' totals of influence, and the first one's number. Unrelated rows come in batches."""
    totals = None
    for rows in (slice(first, first + size) for first in range(0, sample.rows, size)):
        piece = scores(rows)
        piece = piece if sample.weights is None else piece * sample.weights[rows, None]
        if sample.cluster is None and sample.strata is None:
            yield rows.start, np.array(bread(piece))
            continue
        places: slice | Ints = rows
        if sample.cluster is not None:
            codes, places = pd.factorize(sample.cluster[rows])
            piece = group_sums(codes, piece)
        piece = bread(piece)
        totals = np.zeros((sample.clusters, piece.shape[1])) if totals is None else totals
        totals[places] += piece
    if totals is not None:
        yield 0, totals


def _starts(labels: Ints) -> Ints:
    """Where each run of equal labels begins."""
    return np.flatnonzero(np.diff(labels, prepend=-1))
