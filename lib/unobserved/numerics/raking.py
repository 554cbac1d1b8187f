"""Raking, or iterative proportional fitting (Deming and Stephan 1940)."""

import numpy as np

from unobserved.numerics.arrays import Floats


def rake(cells: Floats, rows: Floats, columns: Floats) -> Floats:
    """Positive `cells`, scaled to the totals of their `rows` and `columns`. Odds ratios are kept.

    >>> rake(np.ones((2, 2)), np.array([1.0, 3.0]), np.array([2.0, 2.0])).tolist()
    [[0.5, 0.5], [1.5, 1.5]]
    """
    for _ in range(2000):
        cells = cells * (rows / cells.sum(axis=1).clip(1e-300))[:, None]
        totals = cells.sum(axis=0)
        cells *= columns / totals.clip(1e-300)
        if np.abs(totals - columns).max() < 1e-13 * columns.sum():
            break
    return cells
