"""Liu and Li's two methods, which learn from a row's k nearest complete rows.

**Simplex mean.** With c the neighbours' part-wise geometric mean, and g(·) the geometric mean over
the row's observed parts, impute cⱼ · g(x) / g(c).

**Principal-component regression** then revises each missing part j. Among the neighbours, the pivot
coordinate of j is regressed on the principal components that explain 95% of the variance of the
other parts' coordinates. The prediction is solved for xⱼ, with the rest of the row at its observed
or simplex-mean values. The paper's last step returns to the simplex, so no estimate can exceed the
whole. With no total to go by, the whole is the largest sum of a complete row, and a row whose
estimates would pass it is closed to it.

The paper's formulas did not survive in our copy, so both are reconstructed from its prose.
"""

from collections.abc import Iterator

import numpy as np

from unobserved.compositions.geometry import centre
from unobserved.compositions.parts import Parts
from unobserved.compositions.totals import settle
from unobserved.core.errors import InputError, option
from unobserved.numerics.arrays import Floats, Ints

EXPLAINED = 0.95
_BLOCK = 500_000  # numbers held at once for each intermediate array


def simplex_mean(parts: Parts, *, k: int) -> Floats:
    """The table with each unknown cell filled from the centre of its neighbours."""
    filled = parts.values.copy()
    for rows, neighbours in _neighbourhoods(parts, k):
        filled[rows] = _from_centre(parts.take(rows), neighbours)
    return filled


def pcr(parts: Parts, *, k: int) -> Floats:
    """The table with each simplex-mean estimate revised by a local regression."""
    filled = parts.values.copy()
    size = len(parts.names)
    largest = parts.values[parts.observed.all(axis=1)].sum(axis=1).max(initial=0)
    for rows, neighbours in _neighbourhoods(parts, k):
        block = parts.take(rows)
        first = _from_centre(block, neighbours)
        start = np.log(np.where(block.values == 0, first, settle(block, first)))
        for j in range(size):
            cells = np.flatnonzero(block.unknown[:, j])
            # clr coordinates are a rotation of pivot coordinates, so the components are the same.
            others, row = np.delete(neighbours[cells], j, axis=2), np.delete(start[cells], j, 1)
            pivot = neighbours[cells, :, j] - others.mean(axis=2)
            predicted = _regress(centre(others), pivot, centre(row))
            filled[rows[cells], j] = np.exp(predicted + row.mean(axis=1))
        recorded, completed = np.nansum(block.values, axis=1), filled[rows].sum(axis=1)
        whole = np.where(recorded < largest, largest, np.exp(start).sum(axis=1))
        past = block.unknown & (completed - recorded > whole)[:, None]
        filled[rows] *= np.where(past, (whole / completed)[:, None], 1)
    return filled


def _regress(x: Floats, y: Floats, at: Floats) -> Floats:
    """For each cell, predict `at` from the leading components of x (k, parts), given y (k,)."""
    middle = x.mean(axis=1, keepdims=True)
    x = x - middle
    # With fewer neighbours than parts, x x′ has the same components in a smaller matrix.
    wide = x.shape[1] < x.shape[2]
    variance, axes = np.linalg.eigh(x @ x.mT if wide else x.mT @ x)
    variance, axes = variance[:, ::-1], axes[:, :, ::-1]
    if wide:
        axes = x.mT @ axes / np.sqrt(variance.clip(min=1e-20))[:, None]
    before = variance.cumsum(axis=1) - variance
    keep = (before < EXPLAINED * variance.sum(axis=1, keepdims=True)) & (variance > 1e-20)
    keep[:, max(x.shape[1] - 2, 0) :] = False
    slopes = np.vecmat(np.vecmat(y, x), axes) / np.where(keep, variance, np.inf)
    return y.mean(axis=1) + np.vecdot(np.vecmat(at - middle[:, 0], axes), slopes)


def _from_centre(block: Parts, neighbours: Floats) -> Floats:
    middle = neighbours.mean(axis=1)
    shift = np.nanmean(block.logs - middle, axis=1, keepdims=True)
    return np.exp(middle + shift)


def _neighbourhoods(parts: Parts, k: int) -> Iterator[tuple[Ints, Floats]]:
    """Blocks of incomplete rows, with the (rows, k, parts) clr of their nearest complete rows."""
    donors = centre(parts.logs[parts.observed.all(axis=1)])
    if len(donors) < k:
        raise InputError(
            f"This method needs k = {k} complete rows, and the table has {len(donors):,}. "
            f"Lower k, or use {option('method', 'auto')}, which needs none."
        )
    todo = np.flatnonzero(parts.unknown.any(axis=1))
    offset = donors.mean(axis=0)
    moved = (donors - offset).T
    powers = np.vstack([moved**2, -2 * moved])
    step = max(1, _BLOCK // max(len(donors), k * len(offset)))
    for rows in np.split(todo, range(step, len(todo), step)):
        # Over a row's observed parts, ‖clr(d) − clr(x)‖² = Σd² − 2 d·clr(x) − (Σd)²/|O| + const.
        seen, own = parts.observed[rows], parts.logs[rows] - offset
        clr = np.nan_to_num(own - np.nanmean(own, axis=1, keepdims=True))
        apart = np.hstack([seen, clr]) @ powers
        apart -= (seen / np.sqrt(seen.sum(axis=1, keepdims=True)) @ moved) ** 2
        neighbours = donors[np.argpartition(apart, k - 1, axis=1)[:, :k]]
        # One observed part has no ratio, so every complete row ties: all stand at their centre.
        neighbours[seen.sum(axis=1) == 1] = offset
        yield rows, neighbours
