"""Fewer rows with the same likelihood.

Rows that share a pattern of gaps enter the likelihood only through their count and their
cross-products. So a pattern with more rows than columns is replaced, once, by the Cholesky factor
of its cross-products, and no later step grows with the table.
"""

import numba
import numpy as np

from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.patterns import Patterns


def compress(x: Floats, y: Floats, patterns: Patterns) -> tuple[Floats, Floats, Ints, Floats]:
    """Stand-in rows of x and of y (0 in its gaps), sorted by pattern, and each one's pattern.

    `x` has orthogonal columns with a mean square of 1. Last comes, for each response, the size
    below which a residual is only rounding.
    """
    n, k = x.shape
    width = k + y.shape[1]
    # Cross-products would square a large mean, so a typical value is taken out, and put back after.
    example = np.empty(len(patterns.missing), dtype=np.intp)
    example[patterns.labels] = np.arange(n)
    typical = y[example[patterns.missing.argmin(axis=0)], np.arange(y.shape[1])]
    offset = np.outer(x.mean(axis=0), typical)

    large = patterns.counts > np.maximum(width - patterns.missing.sum(axis=1), width // 3)
    sizes = np.where(large, width, patterns.counts)
    starts = np.cumsum(sizes) - sizes
    rows = np.zeros((sizes.sum(), width))
    columns = [np.ascontiguousarray(each.T).view() for each in (x, y)]
    for each in columns:
        each.flags.writeable = False  # one type of array, so one compilation
    _reduce(columns[0], columns[1], x.mean(axis=0), typical, patterns.labels, large, starts, rows)

    labels = np.repeat(np.arange(len(sizes)), sizes)
    keep = ~large[labels] | (np.einsum("ij,ij->i", rows, rows) > 0)
    keep[starts] = True
    keep &= ~patterns.missing.all(axis=1)[labels]
    rows, labels = rows.compress(keep, axis=0), labels[keep]
    x, y = np.ascontiguousarray(rows[:, :k]), rows[:, k:]
    rounding = 1e-7 * np.sqrt(np.einsum("ij,ij->j", y, y) / n) + 1e-13 * np.abs(typical)
    values = np.dot(x, offset)
    values += y
    values *= ~patterns.missing.take(labels, axis=0)
    return x, values, labels, rounding


@numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
def _reduce(
    x: Floats,
    y: Floats,
    constant: Floats,
    typical: Floats,
    labels: Ints,
    large: Mask,
    starts: Ints,
    rows: Floats,
) -> None:
    """Write each pattern's rows, or its factor if it is large, from `starts` on.

    x and y come transposed, as a DataFrame holds them, and are read once, in order.
    """
    k, width = len(x), rows.shape[1]
    row = np.empty(width)
    free = starts.copy()
    for i in range(len(labels)):
        one = 0.0
        for a in range(k):
            row[a] = x[a, i]
            one += x[a, i] * constant[a]
        for j in range(len(y)):
            value = y[j, i] - one * typical[j]
            row[k + j] = value if value == value else 0.0
        g = labels[i]
        at = np.uint64(free[g])
        if large[g]:
            for a in range(width):
                value = row[a]
                for b in range(a + 1):
                    rows[at + np.uint64(a), b] += value * row[b]
        else:
            for a in range(width):
                rows[at, a] = row[a]
            free[g] += 1

    for g in range(len(large)):
        if not large[g]:
            continue
        block = rows[starts[g] : starts[g] + width]
        for a in range(width):
            row[a] = 1e-14 * block[a, a]
        for a in range(width):  # a column that adds nothing new leaves a row of zeros
            scale = 1 / np.sqrt(block[a, a]) if block[a, a] > row[a] else 0.0
            for b in range(a, width):
                value = block[b, a] * scale
                block[b, a] = 0.0
                block[a, b] = value
            for b in range(a + 1, width):
                for c in range(a + 1, b + 1):
                    block[b, c] -= block[a, b] * block[a, c]
