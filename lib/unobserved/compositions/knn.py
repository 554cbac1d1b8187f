"""Nearest-neighbour imputation, as robCompositions' `impKNNa` behaves.

For a missing part j of a row whose observed parts are O:

1. The donors are the rows observed on O and on j.
2. They are ranked by the distance between clr coordinates over O: the sum of absolute
   differences, as in `impKNNa`, or the Aitchison distance, as in the papers.
3. The k nearest are kept, with every tie for the last place.
4. Each gives xⱼ · median(row over O) / median(donor over O), and the median of these is imputed.

Hron, Templ and Filzmoser (2010), *Imputation of missing values for compositional data using
classical and robust methods*.
"""

import numpy as np

from unobserved.compositions.parts import Parts
from unobserved.core.errors import option
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.compiling import compiled

DISTANCES = ("manhattan", "aitchison")
_TIE = 1e-12  # distances this close differ only by rounding


def knn(parts: Parts, *, k: int, distance: str) -> Floats:
    """The table with each unknown cell filled from its k nearest donors."""
    observed, filled = parts.observed, parts.values.copy()
    todo = np.flatnonzero(parts.unknown.any(axis=1))
    todo = todo[np.lexsort(observed[todo].T)]  # rows of one pattern share their donors
    starts = np.flatnonzero((observed[todo[1:]] != observed[todo[:-1]]).any(axis=1)) + 1
    values = parts.values.copy()
    logs, seen = parts.logs.T.copy(), observed.T.copy()
    for rows in np.split(todo, starts):
        shared = np.flatnonzero(observed[rows[0]])
        pool = np.flatnonzero(seen[shared].all(axis=0))
        _fill(filled, values, logs, rows, shared, pool, k, distance == "aitchison")
    parts.refuse(
        np.isnan(filled) & ~parts.determined,
        f"has fewer than k = {k} donors: rows that record it and all that this row records. "
        f"Lower k, or use {option('method', 'auto')}.",
    )
    return np.where(parts.determined, parts.remainder[:, None], filled)


@compiled()
def _fill(
    filled: Floats,
    values: Floats,
    logs: Floats,
    rows: Ints,
    shared: Ints,
    pool: Ints,
    k: int,
    squared: bool,
) -> None:
    """Fill `rows`, which all observe `shared`, from `pool`. `logs` is (parts, rows)."""
    size, count = len(shared), len(pool)
    donors, level = np.empty((size, count)), np.zeros(count)
    for a in range(size):
        for d in range(count):
            donors[a, d] = logs[shared[a], pool[d]]
            level[d] += donors[a, d] / size
    apart, offers, nearest, cells = np.empty(count), np.empty(count), np.empty(k), np.empty(size)
    for i in rows:
        own = 0.0
        for a in range(size):
            own += logs[shared[a], i] / size
            cells[a] = values[i, shared[a]]
        scale = np.median(cells)
        apart.fill(0.0)
        for a in range(size):
            clr = logs[shared[a], i] - own
            for d in range(count):
                gap = donors[a, d] - level[d] - clr
                apart[d] += gap * gap if squared else abs(gap)
        for j in range(len(logs)):
            if not np.isnan(values[i, j]):
                continue
            nearest.fill(np.inf)
            for d in range(count):
                if apart[d] < nearest[-1] and values[pool[d], j] > 0:
                    place = k - 1
                    while place > 0 and nearest[place - 1] > apart[d]:
                        nearest[place] = nearest[place - 1]
                        place -= 1
                    nearest[place] = apart[d]
            if nearest[-1] == np.inf:
                continue
            kept, reach = 0, nearest[-1] + _TIE
            for d in range(count):
                if apart[d] <= reach and values[pool[d], j] > 0:
                    for a in range(size):
                        cells[a] = values[pool[d], shared[a]]
                    offers[kept] = values[pool[d], j] / np.median(cells)
                    kept += 1
            filled[i, j] = scale * np.median(offers[:kept])
