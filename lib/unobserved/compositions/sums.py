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

_WITHIN = 0.015  # three rows in four lie within this share of their total
_CANCELLATION = 0.25  # and their sum varies by under this share of what unrelated columns' would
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
                return _settle_small(values, signs, likely, joins)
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
    starts, none = [likely, joins] if (joins != likely).any() else [likely], np.zeros(x.shape[1])
    if len(x) > x.shape[1] + 1:
        slack, slopes = _tightest_relation(x)
        if slack > 2 * _CANCELLATION**2:
            return none
        if ((slopes == -1) & totals).sum() < 2:
            starts.insert(0, 1 * ((slopes == 1) & joins) - ((slopes == -1) & totals))
    largest = [j for j in np.argsort(-x.mean(axis=0)) if totals[j]][:4]
    for j in largest:
        starts.append(1 * (joins & ((x < x[:, [j]]).mean(axis=0) > 0.75)) - np.eye(len(none))[j])
    ends = (
        _descend(x, start.astype(float), joins, totals) for start in starts if (start > 0).sum() > 1
    )
    return next((signs for signs in ends if _closes(x, signs)), none)


def _tightest_relation(x: Floats) -> tuple[float, Floats]:
    """The least variance of a standardized combination of the columns, and its rounded slopes.

    Correlated columns can trap a descent, but not least squares.
    """
    leverage = (np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[0] ** 2).sum(axis=1)
    x = x[np.argsort(leverage)[: max(x.shape[1] + 1, int(0.85 * len(x)))]]
    size = x.std(axis=0).clip(min=1e-12)
    z = (x - x.mean(axis=0)) / size
    variances, axes = np.linalg.eigh(z.T @ z / len(z) + np.diag(size == 1e-12))
    weakest = axes[:, 0] / abs(axes[:, 0]).max()
    slopes = np.round(weakest / size * size[abs(weakest).argmax()])
    return variances[0], slopes * (1 if np.sign(slopes).sum() > 0 else -1)


def _settle_small(values: Floats, signs: Floats, likely: Mask, joins: Mask) -> Floats:
    """Decide each small column on all the rows that bear on it, and by `likely` if they cannot."""
    middles = np.array(
        [np.median(each[each >= 0]) if (each >= 0).any() else np.inf for each in values.T]
    )
    for j in np.flatnonzero(joins & (signs >= 0) & (middles < 0.1 * middles[signs > 0].sum())):
        rest = (signs != 0) & (np.arange(len(signs)) != j)
        without = values[:, rest] @ signs[rest]
        sums = np.array([without, without + values[:, j]])
        if (sums := sums[:, ~np.isnan(sums[1])]).shape[1] < 3:
            continue
        levels, losses = np.median(sums, axis=1), _loss(sums)
        aim = 0 if (signs < 0).any() else 10 ** np.round(np.log10(levels[1] + 1e-300))
        noise = usual_miss(sums.T - levels).min()
        if middles[j] > 2 * noise > abs(levels - aim).min():
            losses = np.sqrt(abs(sums - aim))  # it shows in the sums' level as well as their spread
        gain = losses[0] - losses[1]
        doubt = 2.5 * gain.std() / np.sqrt(len(gain)) + 1e-6 * np.sqrt(middles[j])
        if abs(gain.mean()) > doubt:
            signs[j] = gain.mean() > 0
        else:
            exact = noise < 1e-9 * abs(levels).max()
            signs[j] = likely[j] or (signs[j] and exact)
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
    if not (unrelated > 0 and usual_miss(misses / whole.clip(min=1e-300)) <= _WITHIN):
        return False
    step = np.diff(np.unique(x[:, signs != 0])).min()  # coarse numbers often tie by chance
    ratio = max(usual_miss(misses), step / 2, 1e-4 * unrelated) / unrelated
    return bool(ratio < _CANCELLATION and -(0.75 * len(x) - 1) * np.log(ratio) > len(signs) + 4)
