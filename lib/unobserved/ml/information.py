"""Information matrices, for β and the free entries of C, in working units.

For a row with regressors z, let P be the inverse covariance of its observed cells, padded with
zeros, and u = P e for its residual e. With Eₐ the derivative of C in its entry a, the row adds

    β with β:  zᵀ P z,     β with a:  zᵀ P Eₐ u,     a with b:  tr[Eₐ P E_b (u uᵀ − P/2)].

That is the observed information. The expected has E u = 0 and E uuᵀ = P, and the complete-data
information also has P = C⁻¹.
"""

from collections.abc import Iterator

import numpy as np

from unobserved.core.errors import check_limit
from unobserved.ml.ecm import Parameters, expect
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.normal import gap_covariances

KINDS = ("observed", "expected", "complete")
MAX_PARAMETERS = 10_000
REMEDY = "Use fewer responses or terms."


def information(
    problem: Problem, at: Parameters, free: Mask, kind: str, axes: Floats | None
) -> Floats:
    """The information for β, then for the entries of C that the lower triangle `free` marks.

    Given `axes`, the entries are those of Θ in ``C = axes @ Θ @ axes.T``.
    """
    a, b = np.nonzero(free)
    owner, p = problem.owner, len(free)
    check_limit("parameters for an information matrix", len(owner) + len(a), MAX_PARAMETERS, REMEDY)
    full = (a != b).any()
    c, d = np.tril_indices(p) if full else (a, a)  # with a diagonal C, each P is diagonal too
    coef, cross = np.zeros((len(owner), len(owner))), np.zeros((len(owner), len(a)))
    products = np.zeros((len(c), len(c)))

    for z, u, weights, inverses, labels, starts in _chunks(problem, at, kind):
        turned = inverses
        if axes is not None:
            u, turned = u @ axes, inverses @ axes
        for j in range(p):
            own = owner == j
            coef[own] += z[:, own].T @ (z * inverses[labels, j][:, owner])
            if kind == "observed" and full:
                both = (z[:, own].T[:, None, :] * turned[labels, j].T) @ u
                cross[own] += both[:, a, b] + both[:, b, a]
        if not len(a):
            continue
        if kind == "observed" and not full:
            cross[np.arange(len(owner)), owner] += 2 * (
                z * (u * np.einsum("gjj->gj", turned)[labels])[:, owner]
            ).sum(axis=0)
        left = (turned if axes is None else axes.T @ turned)[:, c, d]
        right = np.add.reduceat(weights, starts)[:, None] / 2 * left
        if kind == "observed":
            right = np.add.reduceat(u[:, c] * u[:, d], starts) - right
        products += left.T @ right

    half = np.where(a == b, 0.5, 1.0)
    cov = (
        _traces(products, a, b, p) * half * half[:, None] if full else np.diag(products.diagonal())
    )
    cross = problem.tie(cross * half)
    return np.block([[problem.tie(problem.tie(coef).T), cross], [cross.T, cov]])


def _chunks(
    problem: Problem, at: Parameters, kind: str
) -> Iterator[tuple[Floats, Floats, Floats, Floats, Ints, Ints]]:
    """Some rows at a time: z, u and weight; P by pattern; each row's P, and each P's first row."""
    found, patterns = expect(problem, at), problem.patterns
    precision = found.precision
    weights = (problem.counts / patterns.counts)[patterns.labels]
    size = min(1024, 2**24 // precision.size + 1)
    for first in range(0, len(weights), size):
        rows = slice(first, first + size)
        labels = patterns.labels[rows] * (kind != "complete")
        seen, starts, labels = np.unique(labels, return_index=True, return_inverse=True)
        missing = patterns.missing[seen] & (kind != "complete")
        # P = K − K V K, where V is zero outside the few columns of each pattern's gaps.
        gaps = np.argsort(~missing, axis=1)[:, : missing.sum(axis=1).max()]
        each = np.arange(len(seen))[:, None, None]
        blocks = gap_covariances(precision, missing)[each, gaps[:, :, None], gaps[:, None, :]]
        inverses = precision - precision[gaps].mT @ (blocks @ precision[gaps])
        z, u = problem.x[rows] @ problem.basis, found.residuals[rows] @ precision
        yield z, u, weights[rows], inverses, labels, starts


def _traces(products: Floats, a: Ints, b: Ints, p: int) -> Floats:
    """Σ tr[E P E′ W] for each two entries (a, b), from Σ P ⊗ W over the lower triangles."""
    place = np.zeros((p, p), dtype=np.intp)
    place[np.tril_indices(p)] = place.T[np.tril_indices(p)] = np.arange(len(products))
    products = products + products.T
    result = np.empty((len(a), len(a)))
    for j in range(p):
        first, second = place[j], place[b[a == j]]
        result[a == j] = products[first[a], second[:, b]] + products[first[b], second[:, a]]
    return result
