"""Rows that a regression misses alike: the leaves of a random tree on its residuals.

One extremely randomised tree (Geurts, Ernst and Wehenkel 2006) is enough: the imputations together
are the forest, and differ as its trees do. It is grown here, and not by scikit-learn, because
weighing all of a row's terms in one pass is several times quicker.
"""

import numpy as np
from numpy.typing import NDArray

from unobserved.imputation.curves import some_rows
from unobserved.imputation.data import Task
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.compiling import compiled

_LEAF = 12  # the fewest rows
_TRIED = 24  # terms at each split


def tree_leaves(
    task: Task, outcomes: Floats, fitted: Floats, predicted: Floats, rng: np.random.Generator
) -> Ints:
    """Each observed and then each new row's leaf. The prediction is one of the terms."""
    n, k = task.x.shape
    x = np.empty((n + len(task.new), k - 1 + len(fitted)), dtype=np.float32)
    x[:n, : k - 1], x[:n, k - 1 :] = task.x[:, 1:], fitted.T
    x[n:, : k - 1], x[n:, k - 1 :] = task.new[:, 1:], predicted.T
    residuals = (outcomes - fitted)[int(len(fitted) == 2) :]  # two levels' mirror each other
    residuals = np.ascontiguousarray(residuals.T / (residuals.std() or 1), dtype=np.float32)
    return _grow(x, residuals, np.arange(n)[some_rows(task, rng)], rng.integers(2**31))


@compiled()
def _grow(x: NDArray[np.float32], residuals: NDArray[np.float32], rows: Ints, seed: int) -> Ints:
    """Split these `rows` until the parts would be too small, and give every row's leaf."""
    np.random.seed(seed)  # noqa: NPY002  (Numba's own generator)
    terms, cuts, below = np.full(len(rows), -1), np.zeros(len(rows)), np.zeros(len(rows), np.intp)
    nodes = [rows]
    node = 0
    while node < len(nodes):
        rows = nodes[node]
        if len(rows) >= 2 * _LEAF:
            terms[node], cuts[node] = _best_split(x, residuals, rows)
        if terms[node] >= 0:
            low, below[node] = x[rows, terms[node]] <= cuts[node], len(nodes)
            nodes.extend([rows[low], rows[~low]])
        node += 1
    leaves = np.empty(len(x), np.intp)
    for i in range(len(x)):
        node = 0
        while terms[node] >= 0:
            node = below[node] + (x[i, terms[node]] > cuts[node])
        leaves[i] = node
    return leaves


@compiled("nnan", "nsz")
def _best_split(
    x: NDArray[np.float32], residuals: NDArray[np.float32], rows: Ints
) -> tuple[int, float]:
    """Of a random cut in each of some terms, the one that explains most. −1 if none will do."""
    n, k, levels = len(rows), x.shape[1], residuals.shape[1]
    low, high = x[rows[0]].copy(), x[rows[0]].copy()
    for i in rows:
        for j in range(k):
            low[j], high[j] = min(low[j], x[i, j]), max(high[j], x[i, j])
    cuts = (low + (high - low) * np.random.random(k)).astype(np.float32)  # noqa: NPY002
    under, sizes = np.zeros(k, np.float32), np.zeros(k, np.float32)
    sums, totals = np.zeros((levels, k), np.float32), np.zeros(levels)
    for i in rows:
        for j in range(k):
            under[j] = x[i, j] <= cuts[j]
            sizes[j] += under[j]
        for level in range(levels):
            residual = residuals[i, level]
            totals[level] += residual
            for j in range(k):
                sums[level, j] += under[j] * residual
    best, most, tried, left = -1, 0.0, 0, (high > low).sum()
    for term in np.flatnonzero(high > low):
        chosen, left = bool(np.random.random() * left < _TRIED - tried), left - 1  # noqa: NPY002
        tried += chosen
        if chosen and _LEAF <= sizes[term] <= n - _LEAF:
            gain = 0.0
            for level in range(levels):
                gain += (sums[level, term] - totals[level] * sizes[term] / n) ** 2
            if (gain := gain / (sizes[term] * (n - sizes[term]))) > most:
                best, most = int(term), gain
    return best, cuts[best]
