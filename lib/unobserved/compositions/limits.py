"""Limits of detection and of range, in the many shapes that people hold them."""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.cells import Cell, read_cells
from unobserved.core.errors import InputError
from unobserved.core.frames import find_column, find_columns, fold
from unobserved.numerics.arrays import Floats

Limits: TypeAlias = (
    float | str | Mapping[Any, float] | Sequence[float] | pd.Series | pd.DataFrame | np.ndarray
) | None


def read_limits(limits: Any, table: pd.DataFrame, names: pd.Index, what: str = "limits") -> Floats:
    """The option `what` as one row, or one for each of the table's rows. Zero means none.

    A part that it leaves out takes its limit from the file's own row of them, if it had one.
    """
    in_file = table.attrs.get(what, {})
    stated = np.array([[in_file.get(name, 0.0) for name in names]], dtype=float)
    if limits is not None:
        frame = _as_frame(limits, table, names, what)
        stated = stated.repeat(len(frame), axis=0)
        for j in np.flatnonzero(names.isin(frame.columns)):
            cells = read_cells(frame[names[j]])
            if (cells.kind == Cell.WORD).any() or (cells.value < 0).any():
                raise InputError(
                    f"In {what}, that of {str(names[j])!r} is negative or not a number. "
                    "Use 0 for no limit."
                )
            stated[:, j] = cells.value
    return np.nan_to_num(stated, posinf=0)


def limited(limits: Any, table: pd.DataFrame) -> set[Hashable]:
    """The columns that have a limit by name, which marks them as measured parts."""
    named = find_columns(table, limits) if isinstance(limits, Mapping) else []
    return {*named, *table.attrs.get("limits", {})}


def _as_frame(limits: Any, table: pd.DataFrame, names: pd.Index, what: str) -> pd.DataFrame:
    """A column for each part that has limits, and one row or all of the table's."""
    if isinstance(limits, str):
        limits = table[find_column(table, limits)].to_numpy()[:, None]
    elif isinstance(limits, numbers.Real):
        limits = np.array([[limits]])
    elif isinstance(limits, pd.Series) and limits.index.equals(table.index):
        limits = limits if limits.index.equals(table.columns) else limits.to_numpy()[:, None]
    elif isinstance(limits, pd.DataFrame) and limits.shape[1] == 2:
        first, second = limits.columns
        if fold(first) not in map(fold, names) and limits[first].dtype.kind == "O":
            limits = limits.set_index(first)[second]  # a list of parts, each with its limit
    if isinstance(limits, np.ndarray | list | tuple):
        by_row = np.shape(limits) == (len(table),) != (len(names),)
        array = np.reshape(limits, (-1, 1)) if by_row else np.atleast_2d(limits)
        if array.ndim == 2 and array.shape[1] in (1, len(names)):
            index = table.index if len(array) == len(table) else None
            limits = pd.DataFrame(np.broadcast_to(array, (len(array), len(names))), index, names)
    if isinstance(limits, Mapping | pd.Series):
        limits = pd.DataFrame([list(dict(limits).values())], columns=list(dict(limits)))
    if not isinstance(limits, pd.DataFrame) or len(limits) not in (1, len(table)):
        raise InputError(
            f"{what} must be a number, {{part: limit}}, a table with columns for part and limit, "
            f"one number for each of the {len(table):,} rows or the name of a column of them, or a "
            "table with a column for each part and either one row or all."
        )
    if len(limits) > 1 and not limits.index.equals(table.index):
        raise InputError(f"The rows of {what} are not labelled as the table's are. Align the two.")
    return limits.set_axis(find_columns(table, limits.columns), axis=1)
