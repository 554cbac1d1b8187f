"""How far imputed cells lie from the truth."""

import numpy as np
from numpy.typing import ArrayLike

from unobserved.compositions.geometry import distance
from unobserved.core.errors import InputError
from unobserved.numerics.arrays import Floats, Mask


def nrmse(truth: ArrayLike, imputed: ArrayLike, hidden: ArrayLike) -> float:
    """√(mean squared error / sample variance of the true values), pooled over the hidden cells.

    Large parts dominate it, so read it beside `mean_distance`. Cells are matched by position.
    """
    true, filled, cells = _alike(truth, imputed, hidden)
    if np.ptp(true[cells]) == 0:
        raise InputError("NRMSE needs hidden cells whose true values vary. Hide more cells.")
    return float(np.sqrt(np.mean((filled - true)[cells] ** 2) / true[cells].var(ddof=1)))


def mean_distance(truth: ArrayLike, imputed: ArrayLike, hidden: ArrayLike) -> float:
    """The mean Aitchison distance from the truth, over the rows that have a hidden cell."""
    true, filled, cells = _alike(truth, imputed, hidden)
    return float(distance(true, filled)[cells.any(axis=1)].mean())


def _alike(truth: ArrayLike, imputed: ArrayLike, hidden: ArrayLike) -> tuple[Floats, Floats, Mask]:
    true, filled = np.asarray(truth, dtype=float), np.asarray(imputed, dtype=float)
    cells = np.asarray(hidden, dtype=bool)
    if not (true.shape == filled.shape == cells.shape and cells.ndim == 2 and cells.any()):
        raise InputError(
            "Give the true table, the imputed table and a True/False table of the hidden cells, "
            "all of one shape and with at least one cell hidden."
        )
    return true, filled, cells
