"""What a row's total says about its unknown cells.

A total is taken to hold up to a `noise`, measured on the complete rows. A remainder well above
that noise is shared among the unknown cells. One that is lost in it says only that they are small,
and so acts as a detection limit.
"""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.compositions.parts import Parts
from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import find_column, to_numbers
from unobserved.numerics.arrays import Floats, Mask

Total: TypeAlias = float | str | Sequence[float] | np.ndarray | pd.Series | None

AGREEMENT = 0.005  # complete rows agree on a total if within this share of it, or within rounding
SUBSTITUTE = 0.65  # the customary share of its limit for a cell that a method cannot place below it
_EXACT = 1e-12  # a sum this close to its total, relatively, differs by floating point alone


def agreed_total(parts: Parts) -> float | None:
    """The roundest total on which the complete rows all agree, if there are three or more."""
    sums = parts.values[~parts.unknown.any(axis=1)].sum(axis=1)
    if len(sums) < 3:
        return None
    middle = float(np.median(sums))
    if abs(sums - middle).max() > _slack(parts, middle):
        return None
    error = 3 * sums.std() / np.sqrt(len(sums)) + _EXACT * middle
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next(total for total in roundings if abs(total - middle) <= error)


def with_total(
    parts: Parts, total: Total, table: pd.DataFrame, *, noise: float | None = None
) -> Parts:
    """The parts with a total for each row, checked against their sums."""
    if total is None:
        return parts
    parts = replace(parts, total=_each_row(total, table))
    left, totals = parts.remainder, parts.total
    complete = ~parts.unknown.any(axis=1) & np.isfinite(totals)
    misses = left[complete]
    if len(misses) and np.median(abs(misses) / totals[complete]) > 0.1:
        raise InputError(
            f"The complete rows sum to about {np.median((totals - left)[complete]):g}, not to the "
            f"total of {np.median(totals[complete]):g}. Check `parts`, or use total=None."
        )
    usual = np.quantile(abs(misses), 0.75) if len(misses) else 0.0
    slack = np.maximum(_slack(parts, totals), 5 * usual)
    if (short := complete & (left > slack)).any():
        warn(
            f"{short.sum():,} complete rows fall short of their total, the first being "
            f"{parts.row(int(short.argmax()))}. They are left as they are."
        )
    if noise is None:
        misses = left[complete & ~short]
        rounding = _step(parts) * np.sqrt(len(parts.names) / 12)
        noise = float(np.sqrt(np.mean(misses**2))) if len(misses) > 2 else rounding
        noise = noise if noise > _EXACT * np.nanmax(totals, initial=0) else 0.0
    gaps = (parts.unknown & ~parts.censored).any(axis=1)
    past = (left < -slack) | (gaps & (noise == 0) & (left < -_EXACT * totals))
    if past.any():
        row = int(past.argmax())
        largest = str(parts.names[np.nanargmax(parts.values[row])])
        raise InputError(
            f"The observed parts of {parts.row(row)} sum to {totals[row] - left[row]:g}, past the "
            f"total of {totals[row]:g}; the largest is "
            f"{largest!r}. Correct the row, or use total=None."
        )
    return replace(parts, total=np.where(short, np.nan, totals), noise=noise)


def usable(parts: Parts, *, keep_zeros: bool) -> Parts:
    """The parts as a method sees them, in which a total always leaves a remainder to share."""
    if np.isnan(parts.total).all():
        return parts
    spent = (parts.remainder <= _margin(parts))[:, None]
    empty = parts.unknown & ~parts.censored & spent
    if keep_zeros:
        parts = replace(parts, values=np.where(empty, 0.0, parts.values))
    elif parts.noise == 0:
        parts.refuse(
            empty,
            "is missing, but the observed parts already reach the total. Correct the row, use "
            "zeros='keep' if the cell is truly zero, or use total=None.",
        )
    room = np.where(parts.unknown, parts.limits, 0).sum(axis=1)
    if (torn := (room > 0) & (parts.remainder > room + _margin(parts))).any():
        warn(
            f"In {torn.sum():,} rows, such as {parts.row(int(torn.argmax()))}, the total leaves "
            f"more than the limits of {listing(parts.names[parts.censored[torn].any(axis=0)])} "
            "allow. The limits were kept, so those rows fall short of the total."
        )
    return _resolve(parts)


def conceal(parts: Parts, cells: Mask) -> Parts:
    """Usable parts, with these observed cells made missing."""
    return _resolve(replace(parts, values=np.where(cells, np.nan, parts.values)))


def _resolve(parts: Parts) -> Parts:
    """Turn a remainder that is lost in the noise into a limit, and set that row's total aside.

    Tables are often closed without their non-detects, whose rows then have no remainder either.
    """
    left, margin = parts.remainder, _margin(parts)
    squeezed = parts.unknown & ~parts.censored & (left <= margin)[:, None]
    limits = np.where(squeezed, (left.clip(min=0) + margin * 2 / 3)[:, None], parts.limits)
    room = np.where(parts.unknown, limits, 0).sum(axis=1)
    aside = (room > 0) & ((left <= margin) | (left >= room))
    return replace(parts, limits=limits, total=np.where(aside, np.nan, parts.total))


def _margin(parts: Parts) -> Floats:
    return 3 * parts.noise + _EXACT * parts.total


def settle(parts: Parts, filled: Floats) -> Floats:
    """Rescale the filled cells to each row's remainder, and keep each below its limit."""
    guess = np.where(parts.unknown, filled, 0.0)
    guess = np.where(guess < parts.limits, guess, SUBSTITUTE * parts.limits)
    rows = np.flatnonzero(np.isfinite(parts.total) & parts.unknown.any(axis=1))
    share, left = guess[rows], parts.remainder[rows, None]
    ceiling = parts.limits[rows] * (1 - 1e-9)
    while True:  # each pass pins at least one more cell at its ceiling
        free = np.where(share < ceiling, share, 0.0)
        spare = left - (share - free).sum(axis=1, keepdims=True)
        share = share - free + spare * (free / free.sum(axis=1, keepdims=True).clip(min=1e-300))
        if not (share > ceiling).any():
            break
        share = np.minimum(share, ceiling)
    guess[rows] = share
    return np.where(parts.unknown, guess, parts.values)


def _each_row(total: Any, table: pd.DataFrame) -> Floats:
    if isinstance(total, str):
        total = table[find_column(table, total)]
    if isinstance(total, numbers.Real) and not isinstance(total, bool):
        total = np.full(len(table), total)
    if np.shape(total) != (len(table),):
        raise InputError(
            "total must be 'auto', None, a number, a column's name, or one number for each of the "
            f"{len(table):,} rows."
        )
    if isinstance(total, pd.Series) and not total.index.equals(table.index):
        if not (total.index.is_unique and table.index.isin(total.index).all()):
            raise InputError("total is not labelled as the table's rows are. Align the two.")
        total = total[table.index]
    totals = to_numbers(pd.DataFrame({"total": total}))[:, 0]
    if (totals <= 0).any():
        raise InputError(f"A total must be positive, not {np.nanmin(totals):g}. Correct it.")
    return totals


def _step(parts: Parts) -> float:
    """The last decimal place to which the cells are written; 0 if they are not rounded."""
    cells = parts.values[:1000][parts.observed[:1000]]
    places = (p for p in range(9) if (abs(cells.round(p) - cells) <= 1e-13 * cells).all())
    return 10.0 ** -next(places, np.inf)


def _slack(parts: Parts, total: Any) -> Any:
    """How far a row's sum may lie from its total."""
    return np.clip(_step(parts) * len(parts.names) / 2, AGREEMENT * total, 6 * AGREEMENT * total)
