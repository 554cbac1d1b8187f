"""The compiled loop beneath `normal`, which has the mathematics.

A block of missing cells is too small to keep the processor busy. So neighbouring patterns with
equally many gaps are worked side by side, each in a *lane*: the last axis of the scratch arrays,
and the innermost loop.
"""

import numpy as np
from numpy.typing import NDArray

from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.compiling import compiled

Places = NDArray[np.uint64]  # unsigned, so that indexing need not test for a sign

_LANES = 64
_compiled = compiled("reassoc", "contract")


@_compiled
def fill_gaps(
    residuals: Floats,
    precision: Floats,
    missing: Mask,
    order: Ints,
    starts: Ints,
    noise: Floats,
    weights: Floats,
    spread: Floats,
    logdets: Floats,
) -> None:
    """Overwrite the missing cells of `residuals` with their conditional means, or with draws.

    `missing`, `order` and `starts` are those of `Patterns`, and every array is C-contiguous. The
    rest are optional: pass an array of length 0 to skip that work.

    noise : (missing cells,)
        Standard normal numbers, by pattern, row and gap, which turn the means into draws.
    weights : (patterns,), and spread : (1 or patterns, columns, columns)
        Each pattern's conditional covariance, times its weight, is added to `spread`.
    logdets : (patterns,)
        Receives log|K_mm|.
    """
    count, p = missing.shape
    width = max(1, min(_LANES, count, 2**21 // (p * p)))
    gaps = np.empty((p + 1, width), np.uint64)
    root, work = np.empty((p, p, width)), np.empty((p, _LANES))
    places = np.empty((2, _LANES), np.uint64)
    first = used = 0
    while first < count:
        lanes = m = 0
        while lanes < width and first + lanes < count:
            size = 0
            for j in range(p):
                gaps[size, lanes] = j
                size += missing[first + lanes, j]
            if lanes and size != m:
                break
            lanes, m = lanes + 1, size
        last = first + lanes

        _factor(precision, gaps, m, lanes, root, work, logdets[first:last])
        if m:
            bounds = starts[first : last + 1]
            _solve(residuals, precision, gaps, m, root, order, bounds, noise[used:], work, places)
            used += m * (starts[last] - starts[first])
        if m and len(weights):
            slots = spread[first:last] if len(spread) > 1 else spread[:1]
            _add_inverses(root, gaps, m, weights[first:last], slots, work)
        first = last


@_compiled
def add_gap_covariances(precision: Floats, missing: Mask, weights: Floats, spread: Floats) -> None:
    """Add each pattern's weighted conditional covariance to (1 or patterns, p, p) `spread`."""
    rows, none = np.zeros(len(missing) + 1, np.intp), np.empty(0)
    residuals = np.empty((0, len(precision)))
    fill_gaps(residuals, precision, missing, rows, rows, none, weights, spread, none)


@_compiled
def _factor(
    precision: Floats, gaps: Places, m: int, lanes: int, root: Floats, work: Floats, logdets: Floats
) -> None:
    """Write L, where L Lᵀ = K_mm, into `root`, with its diagonal inverted; and log|K_mm|."""
    for a in range(m):
        for b in range(a + 1):
            for g in range(lanes):
                work[0, g] = precision[gaps[a, g], gaps[b, g]]
            for c in range(b):
                for g in range(lanes):
                    work[0, g] -= root[a, c, g] * root[b, c, g]
            if b < a:
                for g in range(lanes):
                    root[a, b, g] = work[0, g] * root[b, b, g]
            else:
                for g in range(lanes):
                    root[a, a, g] = 1 / np.sqrt(work[0, g])
    for g in range(len(logdets)):
        total, product = 0.0, 1.0
        for a in range(m):
            product *= root[a, a, g]
            if not 1e-100 < product < 1e100:
                total, product = total + np.log(product), 1.0
        logdets[g] = -2 * (total + np.log(product))


@_compiled
def _solve(
    residuals: Floats,
    precision: Floats,
    gaps: Places,
    m: int,
    root: Floats,
    order: Ints,
    starts: Ints,
    noise: Floats,
    work: Floats,
    places: Places,
) -> None:
    """Fill the rows of these patterns with L⁻ᵀ (noise − L⁻¹ K_mo r_o), now one row to a lane."""
    rows, lane = places[0], places[1]
    g = 0
    for first in range(starts[0], starts[-1], _LANES):
        count = min(_LANES, starts[-1] - first)
        for r in range(count):
            while first + r >= starts[g + 1]:
                g += 1
            rows[r], lane[r] = order[first + r], g
            for a in range(m):
                residuals[rows[r], gaps[a, g]] = 0.0
        for r in range(count):
            for a in range(m):
                i, gap, total = rows[r], gaps[a, lane[r]], 0.0
                for j in range(len(precision)):
                    total -= precision[gap, j] * residuals[i, j]
                work[a, r] = total
        for a in range(m):
            for b in range(a):
                for r in range(count):
                    work[a, r] -= root[a, b, lane[r]] * work[b, r]
            for r in range(count):
                work[a, r] *= root[a, a, lane[r]]
        for a in range(m - 1, -1, -1):
            for r in range(count if len(noise) else 0):
                work[a, r] += noise[(first - starts[0] + r) * m + a]
            for b in range(a + 1, m):
                for r in range(count):
                    work[a, r] -= root[b, a, lane[r]] * work[b, r]
            for r in range(count):
                work[a, r] *= root[a, a, lane[r]]
                residuals[rows[r], gaps[a, lane[r]]] = work[a, r]


@_compiled
def _add_inverses(
    root: Floats, gaps: Places, m: int, weights: Floats, spread: Floats, work: Floats
) -> None:
    """Write L⁻ᵀ above the diagonal of `root`, and add the weighted K_mm⁻¹ = L⁻ᵀL⁻¹ to `spread`."""
    lanes, apart = len(weights), len(spread) > 1
    for a in range(m):
        for b in range(a + 1, m):
            for g in range(lanes):
                work[0, g] = 0.0
            for c in range(a, b):
                for g in range(lanes):
                    work[0, g] -= root[b, c, g] * root[a, c, g]
            for g in range(lanes):
                root[a, b, g] = work[0, g] * root[b, b, g]
        for b in range(a + 1):
            for g in range(lanes):
                work[0, g] = 0.0
            for c in range(a, m):
                for g in range(lanes):
                    work[0, g] += root[a, c, g] * root[b, c, g]
            for g in range(lanes):
                slot, i, j = np.uint64(g * apart), gaps[a, g], gaps[b, g]
                spread[slot, i, j] += weights[g] * work[0, g]
                spread[slot, j, i] = spread[slot, i, j]
