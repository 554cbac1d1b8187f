"""Finding the columns that add up to a constant, or to another column.

Give each column a sign: +1 for a part, −1 for the total, and 0 for the rest. The right signs make
the signed sum the same in every row. So signs are changed one at a time while that lowers

    mean over rows of √|sum − median sum|,

a loss on which a few bad rows have little hold. What is found must then agree closely, and by more
than chance could give among all the ways of choosing signs.
"""

import math

import numpy as np

from unobserved.numerics.arrays import Floats, Mask

AGREEMENT = 0.015  # three rows in four lie within this share of their total
CANCELLATION = 0.25  # and their sum varies by under this share of what unrelated columns' would
_ROWS, _ENOUGH_ROWS = 80, 15


def usual_miss(misses: Floats) -> Floats:
    """The size that three misses in four, and at least three, do not exceed."""
    return np.sort(abs(misses), axis=0)[min(len(misses), max(3, math.ceil(0.75 * len(misses)))) - 1]


def find_closure(values: Floats, likely: Mask, joins: Mask, totals: Mask) -> Floats | None:
    """Each column's sign, or None if no set of columns closes.

    `values` is NaN where unknown. `joins` marks the columns that may be parts, `totals` those that
    may be the total, and `likely` those to take as parts where the sums cannot tell.
    """
    known = ~np.isnan(values)
    pool = joins | totals
    order = [j for j in np.argsort(known.sum(axis=0), kind="stable") if pool[j]]
    while pool.sum() > 1:
        rows = np.flatnonzero(known[:, pool].all(axis=1))
        x = values[rows[:: 1 + len(rows) // _ROWS]][:, pool]
        if len(x) > 2 and (found := _search(x, likely[pool], joins[pool], totals[pool])).any():
            signs = np.zeros(len(pool))
            signs[pool] = found
            if (signs > 0).sum() > 2 or 2 * likely[signs > 0].sum() >= likely.sum():
                return signs
            pool = pool & (signs == 0)  # such as an interval's start, length and end
        elif len(rows) >= min(_ENOUGH_ROWS, len(values)):
            break
        else:  # leave out the columns with most gaps, until there are clearly more rows
            enough = min(len(values), max(4, 2 * len(rows)))
            while order and known[:, pool].all(axis=1).sum() < enough:
                pool[order.pop(0)] = False
    return None


def _search(x: Floats, likely: Mask, joins: Mask, totals: Mask) -> Floats:
    """The signs that close the complete rows `x`, or zeros."""
    starts = [likely.astype(float)] + [joins.astype(float)] * bool((joins != likely).any())
    centred, size = x - x.mean(axis=0), x.std(axis=0) + 1e-300
    if len(x) > x.shape[1]:  # least squares is not robust, but is not misled by correlated columns
        weakest = np.linalg.eigh((centred / size).T @ (centred / size))[1][:, 0]
        slopes = weakest / size * size[abs(weakest).argmax()] / abs(weakest).max()
        slopes = (slopes if np.sign(slopes.clip(-2, 2).round()).sum() > 0 else -slopes).round()
        if ((slopes == -1) & totals).sum() < 2:
            starts.append(((slopes == 1) & joins) - 1.0 * ((slopes == -1) & totals))
    ends = [_descend(x, start, joins, totals) for start in starts if (start > 0).sum() > 1]
    closed = [signs for signs in ends if _closes(x, signs)]
    if not closed:
        return np.zeros(x.shape[1])
    signs = max(closed, key=lambda signs: (likely[signs > 0].sum(), -_loss(x @ signs).mean()))
    small = np.median(x, axis=0) < 0.05 * np.median(x @ (signs > 0))
    for j in np.flatnonzero(small & joins & (signs >= 0) & (likely != (signs > 0))):
        harm = _loss(x @ signs + (likely[j] - signs[j]) * x[:, j]) - _loss(x @ signs)
        if harm.mean() <= 2.5 * harm.std() / np.sqrt(len(x)):  # lost in the sums' own noise
            signs[j] = likely[j]
    return signs


def _loss(sums: Floats) -> Floats:
    middle = np.sort(sums, axis=-1)[..., sums.shape[-1] // 2, None]
    return np.sqrt(abs(sums - middle))


def _descend(x: Floats, signs: Floats, joins: Mask, totals: Mask) -> Floats:
    """Make the best change of one sign, until none helps."""
    signs, choices = signs.copy(), np.array([[0.0], [1], [-1]])
    while True:
        may = np.array([np.ones_like(joins), joins, totals & (signs >= 0).all()])
        may &= (choices != signs) & ((signs <= 0) | ((signs > 0).sum() > 2))
        (choice, column), sums = may.nonzero(), x @ signs
        losses = _loss(sums + (choices - signs)[may][:, None] * x.T[column]).mean(axis=1)
        if not losses.min(initial=np.inf) < _loss(sums).mean() - 1e-6 * np.sqrt(abs(sums).max()):
            return signs
        signs[column[losses.argmin()]] = choices[choice[losses.argmin()], 0]


def _closes(x: Floats, signs: Floats) -> bool:
    sums, whole = x @ signs, x @ (signs > 0)
    misses = sums if (signs < 0).any() else sums - np.median(sums)
    unrelated = np.linalg.norm(usual_miss(x - np.median(x, axis=0))[signs != 0])
    if not (unrelated > 0 and usual_miss(misses / whole.clip(min=1e-300)) <= AGREEMENT):
        return False
    ratio = max(usual_miss(misses) / unrelated, 1e-4)
    return bool(ratio < CANCELLATION and -(0.75 * len(x) - 1) * np.log(ratio) > len(signs) + 4)
