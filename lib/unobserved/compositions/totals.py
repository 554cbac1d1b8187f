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
from unobserved.compositions.sums import usual_miss
from unobserved.core.errors import InputError, listing, option, warn
from unobserved.core.frames import find_column, to_numbers
from unobserved.numerics.arrays import Floats, Mask

Total: TypeAlias = float | str | Sequence[float] | np.ndarray | pd.Series | None

_AGREEMENT = 0.005  # complete rows agree on a total if within this share of it, or within rounding
SUBSTITUTE = 0.65  # the customary share of its limit for a cell that a method cannot place below it
INSIDE = 1e-9  # a filled cell stays this share inside its limit
_EXACT = 1e-12  # a sum this close to its total, relatively, differs by floating point alone


def agreed_total(parts: Parts, *, closed: bool) -> tuple[float | None, str]:
    """The roundest total on which most complete rows agree, if any, and a sentence that says so.

    `closed` says that the parts are known to close, however loosely.
    """
    sums = parts.sums[_complete(parts)]
    if len(sums) < 3:
        return None, "No total was used, as there are too few complete rows to agree on one."
    middle = float(np.median(sums))
    usual, slack = usual_miss(sums - middle), _slack(parts, middle)
    if usual > slack and not closed:
        return None, f"No total was used, as the {len(sums):,} complete rows do not agree on one."
    close = sums[abs(sums - middle) <= max(slack, 5 * usual)]
    error = 3 * close.std() / np.sqrt(len(close)) + _EXACT * middle
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    total = next(total for total in roundings if abs(total - middle) <= error)
    some = "The" if len(close) == len(sums) else f"{len(close):,} of the"
    return (
        total,
        f"{some} {len(sums):,} complete rows agree on a total of {total:,.10g}, which was used.",
    )


def with_total(parts: Parts, totals: Floats, *, noise: float | None, given: bool) -> Parts:
    """The parts with a total for each row, checked against their sums.

    A complete row that misses its total is named, and is refused if far past one that was `given`.
    """
    if np.isnan(totals).all():
        return parts
    parts = replace(parts, total=totals)
    left, complete = parts.remainder, _complete(parts) & np.isfinite(totals)
    if given and complete.any() and np.median(abs(left / totals)[complete]) > 0.1:
        raise InputError(
            f"The complete rows sum to about {np.median(parts.sums[complete]):g}, not to the total "
            f"of {np.median(totals[complete]):g}. Check `parts` and `units`, or use "
            f"{option('total', None)}."
        )
    usual = usual_miss(left[complete]) if complete.sum() > 2 else 0.0
    slack = np.maximum(_slack(parts, totals), 5 * usual)
    odd = complete & (abs(left) > slack)
    if noise is None:
        misses = left[complete & ~odd]
        rounding = np.sqrt(np.sum(_steps(parts) ** 2) / 12)
        noise = float(np.sqrt(np.mean(misses**2)) if len(misses) > 2 else rounding)
        noise = noise if noise > _EXACT * np.nanmax(totals) else 0.0
    gaps = (parts.sharing & ~parts.censored).any(axis=1)
    past = (left < -slack) | (gaps & (noise == 0) & (left < -_EXACT * totals))
    # A row with only non-detects needs nothing from its total, so is treated as a complete one is.
    odd |= past & ~gaps
    if (past := past & (gaps | (given & (left < -0.1 * totals)))).any():
        row = int(past.argmax())
        largest = str(parts.names[np.nanargmax(parts.values[row] * parts.summed)])
        raise InputError(
            f"The observed parts of {parts.name_rows(np.arange(len(past)) == row)} sum to "
            f"{parts.sums[row]:g}, past the total of {totals[row]:g}; the largest is {largest!r}. "
            f"Correct the row, or use {option('total', None)}."
        )
    if odd.any():
        warn(
            f"The parts miss their total in {parts.name_rows(odd)}. Those cells are left as they "
            "are, and the total holds for the other rows."
        )
    return replace(parts, total=np.where(odd, np.nan, totals), noise=noise)


def omits_gaps(parts: Parts, totals: Floats) -> bool:
    """Whether these totals are only the sums of the recorded cells, as a spreadsheet's SUM is."""
    parts, gaps = replace(parts, total=totals), parts.sharing & ~parts.censored
    if not gaps.any():
        return False
    usual = gaps @ np.ma.masked_invalid(parts.values[:1000]).mean(axis=0).filled(0)
    slack = _slack(parts, totals)
    telling = usual > 4 * slack  # rows in which a true total would leave something
    spent = telling & (abs(parts.remainder) <= slack)
    return bool(spent.sum() > telling.sum() / 2 and (spent.sum() > 2 or np.nanstd(totals) > 0))


def _complete(parts: Parts) -> Mask:
    """The rows whose sums are known. If few are, non-detects too small to matter are let pass."""
    complete = ~parts.sharing.any(axis=1)
    return complete if complete.sum() >= 10 else _room(parts, parts.ceilings) <= 0.002 * parts.sums


def _room(parts: Parts, limits: Floats) -> Floats:
    """Each row's sum of these limits, over the cells that share its remainder."""
    return np.where(parts.sharing, limits, 0).sum(axis=1)


def usable(parts: Parts, *, keep_zeros: bool) -> Parts:
    """The parts as a method sees them, in which a total always leaves a remainder to share."""
    if np.isnan(parts.total).all():
        return parts
    margin = _margin(parts)
    empty = parts.sharing & ~parts.censored & (parts.remainder <= margin)[:, None]
    if keep_zeros:
        parts = replace(parts, values=np.where(empty, 0.0, parts.values))
    elif parts.noise == 0:
        parts.refuse(
            empty,
            "is missing, but the observed parts already reach the total. Correct the row, use "
            f"{option('zeros', 'keep')} if the cell is truly zero, or use {option('total', None)}.",
        )
    least, most = _room(parts, parts.floors), _room(parts, parts.ceilings)
    torn = (most > 0) & (parts.remainder > most + margin)
    if (torn := torn | (least > 0) & (parts.remainder < least - margin)).any():
        warn(
            f"In {parts.name_rows(torn)}, what the total leaves does not fit the limits of "
            f"{listing(parts.names[parts.censored[torn].any(axis=0)])}. The limits were kept, so "
            "the total is missed there."
        )
    return _resolve(parts)


def conceal(parts: Parts, cells: Mask) -> Parts:
    """Usable parts, with these observed cells made missing."""
    return _resolve(replace(parts, values=np.where(cells, np.nan, parts.values)))


def _resolve(parts: Parts) -> Parts:
    """Turn a remainder that is lost in the noise into a limit, and set that row's total aside.

    Tables are often closed without their non-detects, whose rows then have no remainder either.
    """
    if np.isnan(parts.total).all():
        return parts
    spare, margin = parts.remainder - _room(parts, parts.floors), _margin(parts)
    squeezed = parts.sharing & ~parts.censored & (spare <= margin)[:, None]
    small = spare.clip(min=0) + margin * 2 / 3
    parts = replace(parts, limits=np.where(squeezed, small[:, None], parts.limits))
    room = _room(parts, parts.ceilings)
    aside = (room > 0) & ((spare <= margin) | (parts.remainder >= room))
    return replace(parts, total=np.where(aside, np.nan, parts.total))


def _margin(parts: Parts) -> Floats:
    return 3 * parts.noise + _EXACT * parts.total


def settle(parts: Parts, filled: Floats) -> Floats:
    """Rescale the filled cells to each row's remainder, and keep each on its side of its limit."""
    guess = np.where(parts.unknown, filled, 0.0)
    if parts.censored.any():
        guess = np.where(guess < parts.ceilings, guess, SUBSTITUTE * parts.limits)
        guess = np.where(parts.above & (guess <= parts.limits), parts.limits / SUBSTITUTE, guess)
    rows = np.flatnonzero(np.isfinite(parts.total) & parts.sharing.any(axis=1))
    some, left = parts.take(rows), parts.remainder[rows, None]
    share = guess[rows] * some.sharing
    share *= left / share.sum(axis=1, keepdims=True)
    low, high = some.floors * some.summed * (1 + INSIDE), some.ceilings * (1 - INSIDE)
    if (out := ((share < low) | (share > high)).any(axis=1)).any():
        # Bisect for the factor at which the shares, held at their limits, meet the remainder.
        start, low, high, left, power = share[out], low[out], high[out], left[out], 0.0
        for step in 32 / 2.0 ** np.arange(56):
            held = (start * np.exp(power)).clip(low, high)
            power = power + step * np.sign(left - held.sum(axis=1, keepdims=True))
        share[out] = held
    guess[rows] = np.where(some.sharing, share, guess[rows])
    return np.where(parts.unknown, guess, parts.values)


def each_row(total: Any, table: pd.DataFrame) -> Floats:
    """The option `total` as one for each row, with NaN for none."""
    if isinstance(total, str):
        total = table[find_column(table, total)]
    if total is None:
        return np.full(len(table), np.nan)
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


def _steps(parts: Parts) -> Floats:
    """The last decimal place to which each summed part is written; 0 if it is not rounded."""
    cells = np.nan_to_num(parts.values[:300, parts.summed])
    steps = np.zeros(cells.shape[1])
    for places in range(8, -1, -1):
        steps[(abs(cells.round(places) - cells) <= 1e-13 * cells).all(axis=0)] = 10.0**-places
    return np.minimum(steps, np.median(steps))  # a part that is seldom seen may be round by chance


def _slack(parts: Parts, total: Any) -> Any:
    """How far a row's sum may lie from its total."""
    return np.clip(_steps(parts).sum() / 2, _AGREEMENT * total, 6 * _AGREEMENT * total)
