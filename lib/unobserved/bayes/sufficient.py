"""The few rows that the sampler needs, and the sufficient statistics of a completed table.

Rows with the same gaps can be rotated among themselves without changing the model, and
`numerics.reduction` leaves only a few of them. With an intercept for each cluster, the rows that
share both gaps and cluster are first rotated into their mean, which carries the intercept, and
contrasts, which are free of it and can be reduced. So no step costs more as the rows grow.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from unobserved.core.sample import group_sums
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import fill
from unobserved.numerics.patterns import Patterns
from unobserved.numerics.reduction import Padding, orthogonalize, reduce_rows


@dataclass(frozen=True, eq=False)
class Statistics:
    """All that the posterior needs of a table without gaps. Leading axes run over walkers."""

    fitted: Floats  #: Γ̂, by least squares
    squares: Floats  #: the cross-products of its residuals
    totals: Floats  #: (clusters, responses): the sum of each cluster's responses


@dataclass(frozen=True, eq=False)
class ReducedTable:
    """Rows that stand for Y = XB + ZU + E, with the design made orthonormal: XB = xΓ, Γ = rB."""

    x: Floats
    r: Floats
    z: csr_array  #: (rows, clusters), with no columns if there are no intercepts
    y: Floats  #: zero in the gaps
    patterns: Patterns  #: of these rows
    padding: Padding
    weights: Floats  #: the mean weight of each pattern's rows

    def statistics(self) -> Statistics:
        """Those of a table that has no gaps."""
        fitted = self.x.T @ self.y
        residuals = self.y - self.x @ fitted
        return Statistics(fitted, residuals.T @ residuals, self.z.T @ self.y)

    def complete(
        self, coef: Floats, effects: Floats, precision: Floats, rng: np.random.Generator
    ) -> Statistics:
        """Draw the gaps given each of a stack of Γ, U and Σ⁻¹."""
        patterns, clustered = self.padding.patterns, effects.size > 0
        noise = self.padding.noise(rng, len(coef))
        if (self.weights != 1).any():  # a weight multiplies a gap's variance, as it does its square
            noise *= np.repeat(self.weights**0.5, patterns.counts * patterns.missing.sum(axis=1))
        shift, squares = np.empty(coef.shape), np.empty(precision.shape)
        totals, sums = np.empty(effects.shape), self.z.T
        padded = np.zeros((len(patterns.labels), coef.shape[-1]))
        rows = padded[: len(self.y)]
        for walker in range(len(coef)):
            np.subtract(self.y, np.matmul(self.x, coef[walker], out=rows), out=rows)
            if clustered:
                rows -= (intercepts := self.z @ effects[walker])
            fill(padded, precision[walker], patterns, noise=noise[walker])
            if clustered:
                rows += intercepts
                totals[walker] = sums @ rows
            np.matmul(self.x.T, rows, out=shift[walker])
            np.matmul(padded.T, padded, out=squares[walker])
        if clustered:
            totals += sums @ self.x @ coef
        return Statistics(coef + shift, squares - shift.mT @ shift, totals)


def reduce_table(
    x: Floats,
    y: Floats,
    patterns: Patterns,
    *,
    weights: Floats | None = None,
    cluster: Ints | None = None,
) -> ReducedTable:
    """Reduce a design of full rank and responses with gaps, with either `weights` or `cluster`."""
    mean_weights = np.ones(len(patterns.missing))
    if cluster is None:
        found = reduce_rows(x, y, patterns, weights=weights)
        x, r, y, labels = found.x, found.r, found.y, found.patterns.labels
        z, mean_weights = csr_array((len(x), 0)), found.counts / patterns.counts
    else:
        x, r = orthogonalize(x)
        rows, labels, z = _split_by_cluster(np.hstack([x, y]), len(r), patterns, cluster)
        x, y = rows[:, : len(r)], np.nan_to_num(rows[:, len(r) :])
    q, again = orthogonalize(x)
    own, size = Patterns(patterns.missing, labels), np.sqrt(len(x))
    return ReducedTable(
        np.ascontiguousarray(q / size),
        size * again @ r,
        z,
        np.ascontiguousarray(y),
        own,
        Padding(own, patterns.counts.astype(float)),
        mean_weights,
    )


def _split_by_cluster(
    rows: Floats, k: int, patterns: Patterns, cluster: Ints
) -> tuple[Floats, Ints, csr_array]:
    """Means and then reduced contrasts of the rows [X, Y], with their patterns and their Z."""
    cells = cluster * len(patterns.missing) + patterns.labels
    _, first, cell, sizes = np.unique(cells, True, True, True)
    roots = np.sqrt(sizes)[:, None]
    means = group_sums(cell, rows) / roots
    # Householder's reflection takes a cell's first row to its mean, and the others to contrasts.
    others = np.delete(np.arange(len(rows)), first)
    contrasts = rows[others] - ((means + rows[first]) / (roots + 1))[cell[others]]
    labels = patterns.labels[others]
    present, renumbered = np.unique(labels, return_inverse=True)
    if len(others) > rows.shape[1] and not patterns.missing[present].all(axis=0).any():
        theirs = replace(patterns, missing=patterns.missing[present], labels=renumbered)
        found = reduce_rows(contrasts[:, :k], contrasts[:, k:], theirs)
        contrasts, labels = np.hstack([found.x @ found.r, found.y]), present[found.patterns.labels]
    places = (np.arange(len(first)), cluster[first])
    z = csr_array((roots[:, 0], places), shape=(len(first) + len(labels), cluster.max() + 1))
    return np.vstack([means, contrasts]), np.concatenate([patterns.labels[first], labels]), z
