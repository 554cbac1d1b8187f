"""The cells of the chosen parts, as amounts and limits, with any that must be refused."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from unobserved.compositions.limits import read_limits
from unobserved.compositions.options import PartsOptions
from unobserved.compositions.parts import Parts
from unobserved.compositions.selection import Selection
from unobserved.core.cells import Cell, Cells, read_cells
from unobserved.core.errors import (
    option,
    quote_cell,
    refuse,
)
from unobserved.numerics.arrays import Floats, Mask


def read_amounts(
    table: pd.DataFrame, known: dict[Hashable, Cells], chosen: Selection, given: PartsOptions
) -> Parts:
    """The chosen columns' cells, checked, in their own units and with no total yet."""
    names = pd.Index(chosen.parts, tupleize_cols=False)
    read = [known.get(name) or read_cells(table[name]) for name in names]
    kind = np.column_stack([each.kind.astype(np.int8) for each in read])
    cells = np.column_stack([each.value for each in read])
    number, above = kind == Cell.NUMBER, kind == Cell.ABOVE
    zero, negative = number & (cells == 0), number & (cells < 0)
    lower = read_limits(given.limits, table, names)
    upper = read_limits(given.upper_limits, table, names, "upper_limits")
    censored = above | (kind == Cell.BELOW) | (zero & (lower > 0))
    censored |= negative & (given.negatives == "below")
    limits = np.where(censored, np.select([zero, negative], [np.nan, -cells], cells), np.inf)
    _supply_limits(limits, censored & ~above, lower)
    _supply_limits(limits, above, upper)
    found = Parts(
        index=table.index,
        names=names,
        values=np.where(censored | negative | (zero & (given.zeros == "missing")), np.nan, cells),
        limits=limits,
        above=above,
        summed=names.isin(chosen.summed or names),
        total=np.full(len(table), np.nan),
        covariates=cells[:, :0],
    )
    refuse(_problems(found, table, kind == Cell.WORD, zero, negative, given))
    return found


def _supply_limits(limits: Floats, cells: Mask, given: Floats) -> None:
    """Give each of these cells that states no limit the given one, or its column's only one."""
    unstated = cells & np.isnan(limits)
    for j in np.flatnonzero(unstated.any(axis=0)):
        beside = np.unique(limits[cells[:, j] & ~unstated[:, j], j])
        default = np.where(given[:, j] > 0, given[:, j], beside[0] if len(beside) == 1 else np.nan)
        np.copyto(limits[:, j], default, where=unstated[:, j])


def _problems(
    found: Parts, table: pd.DataFrame, words: Mask, zero: Mask, negative: Mask, given: PartsOptions
) -> Iterator[str]:
    if words.any():
        row, column = np.argwhere(words)[0]
        yield from found.problem(
            words,
            f"is {quote_cell(table[found.names[column]].iloc[row])}, not a number. Correct the "
            "cell: leave it empty if it was not measured, and write a non-detect as <0.5.",
        )
    yield from found.problem(np.isinf(found.values), "is infinite. Correct the cell.")
    yield from found.problem(found.limits <= 0, "has a limit that is not positive. Correct it.")
    for side, name, cells in (
        ("below", "limits", ~found.above),
        ("above", "upper_limits", found.above),
    ):
        lacking = cells & np.isnan(found.limits)
        parts = ", ".join(f"{str(part)!r}" for part in found.names[lacking.any(axis=0)])
        yield from found.problem(
            lacking, f"is {side} a limit that it does not state. Give `{name}` for {parts}."
        )
    if given.negatives == "refuse":
        yield from found.problem(
            negative,
            f"is negative. Say what that means: {option('negatives', 'below')} if −2 stands for "
            f"below 2, or {option('negatives', 'missing')} if it is a code for not measured.",
        )
    empty = zero.all(axis=1, keepdims=True)
    yield from found.problem(
        zero & empty, "is zero, like every part of that row. Remove the row, or leave it empty."
    )
    if given.zeros == "refuse":
        yield from found.problem(
            zero & ~found.censored & ~empty,
            "is zero, and has no detection limit. Say what a zero means: give `limits` if it is "
            f"below detection, {option('zeros', 'keep')} if it is truly zero, or "
            f"{option('zeros', 'missing')} if it was not recorded.",
        )
