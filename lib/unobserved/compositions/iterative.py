"""Hron's iterative least squares, started from nearest neighbours.

Each part in turn, the one with most gaps first, is put first in pivot coordinates. That coordinate
is regressed on the others over the rows that record the part, and its gaps are predicted. Passes
repeat until the filled cells settle.

Hron, Templ and Filzmoser (2010), *Imputation of missing values for compositional data using
classical and robust methods*.
"""

import numpy as np

from unobserved.compositions.geometry import pivot_basis
from unobserved.compositions.parts import Parts
from unobserved.core.errors import option
from unobserved.numerics.arrays import Floats


def least_squares(parts: Parts, start: Floats, *, max_iter: int, tol: float) -> tuple[Floats, bool]:
    """The filled table, and whether a pass moved its logarithms by less than `tol` (r.m.s.)."""
    size, unknown = len(parts.names), ~parts.observed  # to a regression, a true zero is a gap too
    gaps = unknown.sum(axis=0)
    parts.refuse(
        unknown & (parts.observed.sum(axis=0) < size),
        f"cannot be regressed on the others: fewer than {size} rows record it. "
        f"Use {option('method', 'auto')}.",
    )
    logs = np.log(np.where(start > 0, start, np.exp(np.nanmean(parts.logs, axis=0))))
    offset = logs.mean(axis=0)
    z = np.column_stack([logs - offset, np.ones(len(logs))])
    steps = []
    for j in np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]:
        # z @ design is the other parts' pivot coordinates and a constant; z @ pivot, the response.
        design = np.zeros((size + 1, size - 1))
        design[np.delete(np.arange(size), j), :-1], design[-1, -1] = pivot_basis(size - 1), 1
        pivot = np.append(np.full(size, -1 / (size - 1)), 0)
        pivot[j] = 1
        steps.append((j, np.flatnonzero(unknown[:, j]), design, pivot))
    ridge, gram, converged = 1e-10 * np.eye(size - 1), z.T @ z, False
    for _ in range(max_iter):
        moved = 0.0
        for j, rows, design, pivot in steps:
            block = z[rows]
            gram -= block.T @ block
            moments = design.T @ gram
            slopes = np.linalg.solve(moments @ design + ridge, moments @ pivot)
            change = block @ (design @ slopes - pivot)
            block[:, j] += change
            z[rows, j] = block[:, j]
            gram += block.T @ block
            moved += change @ change
        if converged := bool(moved < tol**2 * gaps.sum()):
            break
    return np.exp(z[:, :-1] + offset), converged
