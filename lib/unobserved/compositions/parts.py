"""From a user's table to arrays: which columns are parts, and what each cell says.

A cell is observed, missing, below a detection limit, or a true zero. The four are kept apart.
"""

import numbers
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns
from unobserved.core.errors import InputError, check_choice, check_limit
from unobserved.core.frames import (
    find_columns,
    fold,
    row_name,
    to_numbers,
)
from unobserved.numerics.arrays import Floats, Ints, Mask

Limits: TypeAlias = float | Mapping[Any, float] | pd.Series | pd.DataFrame | np.ndarray | None

MAX_PARTS = 500
ZEROS = ("refuse", "keep", "missing")

_BELOW = r"^(?:<=?|≤|＜)\s*"
_UNSTATED = r"(?i)<\s*(?:lod|loq|m?dl)|bdl"  # below a limit that the cell does not give
_NOT_A_PART = re.compile(
    r"^(?:totals?|sum|site|station|sample|subject|batch|plot|year|month|date|depth|age|sex"
    r"|lat|latitude|lon|long|longitude|easting|northing|[xy]coo(?:rd)?|unnamed:)"
    r"(?:[\W_]*(?:no|nr|number|code|name|c?m|\d+)?\W*)$|^(?:grand|row)[\W_](?:total|sum)$"
    r"|合计|总计|总和|站点"
)


@dataclass(frozen=True)
class Parts:
    """The parts of a table, as (rows, parts) arrays, with what is known of each row's total."""

    index: pd.Index
    names: pd.Index
    values: Floats  # NaN where unknown, and 0 for a true zero
    limits: Floats  # what an unknown cell lies below; infinite for a plain gap
    total: Floats  # (rows,), NaN where unknown
    noise: float = 0.0  # standard deviation of a row's sum about its total

    @cached_property
    def unknown(self) -> Mask:
        return np.isnan(self.values)

    @cached_property
    def observed(self) -> Mask:
        return self.values > 0

    @cached_property
    def censored(self) -> Mask:
        return np.isfinite(self.limits)

    @cached_property
    def logs(self) -> Floats:
        """Logarithms of the observed cells. A true zero has none, so to a model it is a gap."""
        return np.log(np.where(self.observed, self.values, np.nan))

    @cached_property
    def remainder(self) -> Floats:
        """What each row's total leaves for its unknown cells."""
        scale = 10.0 ** (13 - np.floor(np.log10(self.total)))  # so that 1 − 0.7556 reads 0.2444
        return np.round((self.total - np.nansum(self.values, axis=1)) * scale) / scale

    @cached_property
    def determined(self) -> Mask:
        """Lone unknown cells, which follow from their row's total."""
        return self.unknown & ((self.unknown.sum(axis=1) == 1) & np.isfinite(self.total))[:, None]

    def take(self, rows: Ints | Mask | slice) -> Self:
        return replace(
            self,
            index=self.index[rows],
            values=self.values[rows],
            limits=self.limits[rows],
            total=self.total[rows],
        )

    def row(self, position: int) -> str:
        return row_name(pd.Series(0, self.index), position)

    def refuse(self, cells: Mask, problem: str) -> None:
        """Raise an error that names the first of these cells, if there are any."""
        if cells.any():
            row, column = np.argwhere(cells)[0]
            more = f" (and {cells.sum() - 1:,} more)" if cells.sum() > 1 else ""
            raise InputError(f"Part {str(self.names[column])!r} in {self.row(row)}{more} {problem}")


def read_parts(
    table: pd.DataFrame,
    *,
    parts: Iterable[Hashable] | None = None,
    limits: Limits = None,
    zeros: str = "refuse",
) -> Parts:
    """The named parts, or every column that looks like one, checked and with no total yet."""
    check_choice("zeros", zeros, ZEROS)
    names = pd.Index(find_parts(table) if parts is None else find_columns(table, parts))
    if len(names) < 2:
        raise InputError(
            f"A composition needs at least two parts, and there are {len(names)}. "
            "Put one part in each column of numbers, and name those columns with `parts`."
        )
    check_limit("parts", len(names), MAX_PARTS, "Choose some with `parts`, or add up rare ones.")
    block = table[names]
    below, unstated = np.zeros((2, *block.shape), dtype=bool)
    for j, (name, dtype) in enumerate(block.dtypes.items()):
        if dtype.kind not in "fiu":
            block[name], below[:, j], unstated[:, j] = _split(block[name])
    cells = np.ascontiguousarray(to_numbers(block))
    stated = read_limits(limits, table, names)
    censored = below | ((cells == 0) & (stated > 0))
    zero = (cells == 0) & ~censored
    found = Parts(
        index=table.index,
        names=names,
        values=np.where(censored | (zero & (zeros == "missing")), np.nan, cells),
        limits=np.where(censored, np.where(below, cells, stated), np.inf),
        total=np.full(len(table), np.nan),
    )
    found.refuse(below & (cells <= 0), "is below a limit that is not positive. Correct the cell.")
    found.refuse(unstated & zero, "is below a limit that it does not state. Give `limits`.")
    found.refuse(
        cells < 0,
        "is negative. Correct the cell; if it means missing, leave it empty, and if it means "
        "below a limit, write it as <0.5.",
    )
    found.refuse(
        (cells == 0) & (cells == 0).all(axis=1, keepdims=True),
        "is zero, like every part of that row. Remove the row, or leave its cells empty.",
    )
    found.refuse(
        zero & (zeros == "refuse"),
        "is zero, and has no detection limit. Say what a zero means: give `limits` if it is below "
        "detection, zeros='keep' if it is truly zero, or zeros='missing' if it was not recorded.",
    )
    return found


def find_parts(table: pd.DataFrame) -> list[Hashable]:
    """The columns of amounts: not text, ids, places, dates, or the sum of the other columns."""
    amounts = {}
    for name, column in table.items():
        if _NOT_A_PART.search(fold(name)) or column.dtype.name == "category":
            continue
        if column.dtype.kind == "O":
            text, below, _ = _split(column)
            column = pd.to_numeric(text, errors="coerce").astype(float)
            measured = below.any() and column[~below].any()
            words = column.count() <= text.count() / 2 and not measured
            if words or text.str.match(r"0\d").any():
                continue
        if column.dtype.kind in "fiu" and not Columns(table)[name].private:
            amounts[name] = column.to_numpy(dtype=float, na_value=np.nan)
    if len(amounts) > 2:
        values = np.column_stack(list(amounts.values()))
        values = values[np.isfinite(values).all(axis=1)]
        half = values.sum(axis=1, keepdims=True) / 2
        if len(values) > 2:
            is_sum = (abs(values - half) <= 0.001 * half).mean(axis=0) > 0.8
            return [name for name, skip in zip(amounts, is_sum) if not skip]
    return list(amounts)


def _split(column: pd.Series) -> tuple[pd.Series, Mask, Mask]:
    """A text column without its `<` signs, where those were, and where no limit followed."""
    text = column.astype("str").str.strip().replace("", np.nan)
    unstated = text.str.fullmatch(_UNSTATED).to_numpy(dtype=bool)
    text = text.mask(unstated, "0")
    below = text.str.match(_BELOW).to_numpy(dtype=bool)
    return text.str.replace(_BELOW, "", regex=True).replace("", "<"), below, unstated


def read_limits(limits: Any, table: pd.DataFrame, names: pd.Index) -> Floats:
    """Detection limits as one row, or one for each of the table's rows. Zero means none."""
    if limits is None or isinstance(limits, numbers.Real):
        limits = dict.fromkeys(names, limits or 0.0)
    elif isinstance(limits, np.ndarray | list | tuple) and np.shape(limits)[-1] == len(names):
        limits = pd.DataFrame(np.atleast_2d(limits), columns=names)
        limits = limits.set_axis(table.index) if len(limits) == len(table) else limits
    elif isinstance(limits, pd.DataFrame) and limits.shape[1] == 2:
        first, second = limits.columns
        if fold(first) not in map(fold, names) and limits[first].dtype.kind == "O":
            limits = limits.set_index(first)[second]  # a list of parts, each with its limit
    if isinstance(limits, Mapping | pd.Series):
        limits = pd.Series(limits).to_frame().T
    if not isinstance(limits, pd.DataFrame) or len(limits) not in (1, len(table)):
        raise InputError(
            "limits must be a number, {part: limit}, a table with columns for part and limit, or "
            f"a table with a column for each part and either one row or all {len(table):,}."
        )
    if len(limits) > 1 and not limits.index.equals(table.index):
        raise InputError("The rows of limits are not labelled as the table's are. Align the two.")
    limits = limits.set_axis(find_columns(table, limits.columns), axis=1)
    stated = np.nan_to_num(to_numbers(limits.reindex(columns=names)))
    if (negative := (stated < 0).any(axis=0)).any():
        raise InputError(
            f"The limit of {str(names[negative][0])!r} is negative. Use 0 for no limit."
        )
    return stated
