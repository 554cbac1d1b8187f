"""Fewer rows with the same likelihood, for a multivariate regression whose responses have gaps.

Rows that share a pattern of gaps enter the likelihood only through their count and their
cross-products. So a pattern with more rows than columns is replaced, once, by the Cholesky factor
of its cross-products, and no later step grows with the table.

That is a rotation of the pattern's rows, after which the others are zero in every observed cell.
All that those add once their gaps are drawn is a Wishart matrix, which `Padding` supplies.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.compiling import compiled
from unobserved.numerics.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Reduction:
    """Rows that stand for a table, sorted by pattern. Rows with no response are left out."""

    x: Floats  #: the regressors, made orthogonal: the table's X B is ``x @ r @ B``
    r: Floats
    y: Floats  #: 0 in the gaps
    patterns: Patterns  #: of these rows
    counts: Floats  #: for each pattern, the table's rows or their total weight
    rounding: Floats  #: for each response, the size below which a residual is only rounding


def reduce_rows(
    x: Floats, y: Floats, patterns: Patterns, *, weights: Floats | None = None, merge: bool = True
) -> Reduction:
    """Reduce regressors `x`, and responses `y` whose NaN cells are `patterns`.

    Each row is first multiplied by the root of its weight. With ``merge=False`` none is replaced,
    so that row i of the result is the table's row ``patterns.order[i]``.

    >>> from unobserved.numerics.patterns import find_patterns
    >>> y = np.arange(100.0)[:, None]
    >>> found = reduce_rows(np.ones((100, 1)), y, find_patterns(np.isnan(y)))
    >>> len(found.y), round(float((found.y**2).sum())), int((y**2).sum())
    (2, 328350, 328350)
    """
    x, r = orthogonalize(x)
    n, k = x.shape
    width, constant = k + y.shape[1], x.mean(axis=0)
    # Cross-products would square a large mean, so a typical value is taken out, and put back after.
    example = np.empty(len(patterns.missing), dtype=np.intp)
    example[patterns.labels] = np.arange(n)
    typical = y[example[patterns.missing.argmin(axis=0)], np.arange(y.shape[1])]

    large = merge & (patterns.counts > np.maximum(width - patterns.missing.sum(axis=1), width // 3))
    sizes = np.where(large, width, patterns.counts)
    starts = np.cumsum(sizes) - sizes
    rows = np.zeros((sizes.sum(), width))
    columns = [np.ascontiguousarray(each.T).view() for each in (x, y)]
    for each in columns:
        each.flags.writeable = False  # one type of array, so one compilation
    roots = np.empty(0) if weights is None else np.sqrt(weights)
    _reduce(columns[0], columns[1], roots, constant, typical, patterns.labels, large, starts, rows)

    labels = np.repeat(np.arange(len(sizes)), sizes)
    answered = ~patterns.missing.all(axis=1)
    keep = ~large[labels] | (np.einsum("ij,ij->i", rows, rows) > 0)
    keep[starts] = True
    keep &= answered[labels]
    rows, labels = rows.compress(keep, axis=0), labels[keep]
    x, y = np.ascontiguousarray(rows[:, :k]), rows[:, k:]
    rounding = 1e-7 * np.sqrt(np.einsum("ij,ij->j", y, y) / n) + 1e-13 * np.abs(typical)
    values = np.dot(x, np.outer(constant, typical))
    values += y
    values *= ~patterns.missing.take(labels, axis=0)
    kept = Patterns(patterns.missing[answered], (np.cumsum(answered) - 1)[labels])
    counts = patterns.counts if weights is None else np.bincount(patterns.labels, weights)
    return Reduction(x, r, values, kept, counts[answered].astype(float), rounding)


class Padding:
    """Rows of zeros to put below an unweighted reduction, so that its gaps can be drawn.

    A pattern with m gaps gets up to m of them. Their noise is the Bartlett factor of the Wishart
    matrix that all the rows that were replaced would add.
    """

    def __init__(self, patterns: Patterns, counts: Floats) -> None:
        gaps = patterns.missing.sum(axis=1)
        replaced = np.maximum(counts - patterns.counts, 0).astype(np.intp)
        extra = np.minimum(replaced, gaps)
        owner = np.repeat(np.arange(len(gaps)), extra)
        #: Of the reduction's rows, and then of the rows of zeros.
        self.patterns = Patterns(patterns.missing, np.concatenate([patterns.labels, owner]))

        # The noise runs by pattern, row and gap. Extra row r has r zeros, then a χ.
        row = _ranks(extra)
        cells = self.patterns.counts * gaps
        first = (np.cumsum(cells) - cells)[owner] + (patterns.counts[owner] + row) * gaps[owner]
        self._zeros = np.repeat(first, row) + _ranks(row)
        self._diagonal, self._df = first + row, replaced[owner] - row

    def noise(self, rng: np.random.Generator, *shape: int) -> Floats:
        """The `noise` that `normal.fill` takes for these `patterns`, or a stack of this `shape`."""
        noise = rng.standard_normal((*shape, self.patterns.cells))
        noise[..., self._zeros] = 0
        noise[..., self._diagonal] = np.sqrt(rng.chisquare(self._df, (*shape, len(self._df))))
        return noise


def _ranks(sizes: Ints) -> Ints:
    """0, 1, … within each of consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def orthogonalize(x: Floats) -> tuple[Floats, Floats]:
    """x = q @ r, where q has orthogonal columns with a mean square of 1, and r is triangular."""
    if x.shape[1] == 1 and (x == 1).all():
        return x, np.ones((1, 1))
    gram = x.T @ x / len(x)
    sizes = np.sqrt(gram.diagonal())
    if len(gram) and sizes.all() and np.linalg.eigvalsh(gram / np.outer(sizes, sizes))[0] > 1e-6:
        r = np.linalg.cholesky(gram).T  # several times faster than QR, where it is accurate
        return (np.linalg.inv(r).T @ x.T).T, r
    q, r = linalg.qr(x, mode="economic", check_finite=False)
    scales = np.copysign(np.sqrt(len(x)), r.diagonal())
    q *= scales
    return q, r / scales[:, None]


@compiled("contract")
def _reduce(
    x: Floats,
    y: Floats,
    roots: Floats,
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
        for a in range(width if len(roots) else 0):
            row[a] *= roots[i]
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
