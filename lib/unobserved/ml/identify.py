"""What the data cannot determine: pairs never seen together, and a singular covariance."""

from collections.abc import Hashable

import numpy as np

from unobserved.core.errors import InputError, listing
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Mask


class CollinearError(InputError):
    """Some responses, its `names`, obey a linear rule."""

    names: list[Hashable]


def never_together(problem: Problem) -> Mask:
    """The (responses, responses) pairs that no row has both of."""
    present = (~problem.patterns.missing).astype(np.float32)
    return present.T @ present == 0


def complete_covariance(cov: Floats, unknown: Mask) -> Floats:
    """`cov` with each `unknown` pair made independent given the rest.

    The likelihood ignores these entries, but an imputation needs them. Of all the values that
    they could take, these assume least: they maximize the determinant (Dempster 1972).
    """
    cov = cov.copy()
    for _ in range(200):
        before = cov[unknown]
        for j in np.flatnonzero(unknown.any(axis=1)):
            known = ~unknown[j]
            known[j] = False
            slopes = np.linalg.solve(cov[np.ix_(known, known)], cov[known, j])
            cov[j, unknown[j]] = cov[unknown[j], j] = cov[np.ix_(unknown[j], known)] @ slopes
        if np.abs(cov[unknown] - before).max(initial=0) < 1e-10:
            break
    return cov


def collapsing(problem: Problem, cov: Floats, names: list[Hashable]) -> list[Hashable]:
    """The responses along which `cov` is running to singularity, if any.

    The likelihood has no bound if some responses obey a linear rule in every row that has them
    all. Among a few rows that must happen; among more it is collinearity, and is refused.
    """
    units = np.sqrt(np.maximum(cov.diagonal(), 1))
    sizes, axes = np.linalg.eigh(cov / np.outer(units, units))
    if sizes[0] > 1e-6:
        return []
    involved = np.abs(axes[:, 0]) > max(1e-4, 10 * np.sqrt(abs(sizes[0])))
    chosen = [name for name, taken in zip(names, involved) if taken]
    whole = ~problem.patterns.missing[:, involved].any(axis=1)
    rows = whole[problem.patterns.labels]
    x = problem.x[rows]
    if not problem.common:
        x = x @ problem.basis[:, involved[problem.owner]]
    y = problem.y[np.ix_(rows, involved)]
    slopes, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-7)
    count = problem.counts[whole].sum()
    if count - rank < len(chosen):
        return chosen
    left = np.linalg.svd(y - x @ slopes, compute_uv=False)
    if len(left) < len(chosen) or left[-1] < 1e-6 * np.sqrt(count):
        error = CollinearError(
            f"Columns {listing(chosen, most=12)} are collinear: in the {count:,.0f} rows that have "
            "them all, one is a linear combination of the others. Leave one of them out."
        )
        error.names = chosen
        raise error
    return []
