"""The boundary between a user's table and our arrays: finding columns and taking numbers."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, suggest
from unobserved.numerics.arrays import Floats

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|serial|caseid|respid|userid)$|^id[\W_]|^(?:respondent|index)$)"
    r"|[a-z](?:Id|ID)$|编号|序号"
)


def fold(name: object) -> str:
    """The form in which two names or levels are compared: no case, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def as_table(table: object, *, what: str = "table") -> pd.DataFrame:
    """A DataFrame with rows and distinct column names, from one or from a 2-D array."""
    if isinstance(table, np.ndarray) and table.ndim == 2:
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The {what} must be a DataFrame or a two-dimensional array, not "
            f"{type(table).__name__}. For a file, call read_table first."
        )
    if table.empty:
        raise InputError(f"The {what} has no {'columns' if len(table) else 'rows'}.")
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()].unique()
        raise InputError(f"The {what} has more than one column named {listing(twice)}. Rename one.")
    return table


def find_column(table: pd.DataFrame, name: Hashable, *, what: str = "table") -> Hashable:
    """The column that `name` means: itself, or the only one that differs in case or spaces."""
    if name in table.columns:
        return name
    alike = [column for column in table.columns if fold(column) == fold(name)]
    if len(alike) > 1:
        raise InputError(f"{name!r} could mean any of {listing(alike)}. Spell it as one of them.")
    if not alike:
        raise InputError(f"The {what} has no column {name!r}. {suggest(name, table.columns)}")
    return alike[0]


def find_columns(
    table: pd.DataFrame, names: str | Iterable[Hashable], *, what: str = "table"
) -> list[Hashable]:
    """`find_column` for one name or several, none of them twice."""
    wanted = [names] if isinstance(names, str) else names
    found = [find_column(table, name, what=what) for name in wanted]
    if len(set(found)) < len(found):
        twice = dict.fromkeys(name for name in found if found.count(name) > 1)
        raise InputError(f"Column {listing(twice)} is named more than once. Name it once.")
    return found


def has_id_name(name: object) -> bool:
    return bool(_ID_NAME.search(str(name)))


def is_identifier(column: pd.Series) -> bool:
    """Whether a column labels rows: named as an id, a row counter, or text that never repeats."""
    if has_id_name(column.name):
        return column.nunique() > column.count() / 2
    if len(column) < 20 or column.dtype.kind in "fb":
        return False
    if column.dtype.kind in "iu":
        return column.is_monotonic_increasing and bool((column.diff().iloc[1:] == 1).all())
    return column.nunique() > max(19, 0.95 * column.count())


def row_name(table: pd.DataFrame | pd.Series, position: int) -> str:
    """A row as a message names it: counted from 1 below the header, or by its label."""
    if table.index.equals(pd.RangeIndex(len(table))):
        return f"data row {position + 1:,} (index {position})"
    return f"row {str(table.index[position])!r}"


def to_numbers(table: pd.DataFrame) -> Floats:
    """The table as floats with NaN for gaps. It may be a read-only, column-major view."""
    for name, dtype in table.dtypes.items():
        if dtype.kind not in "fiub":
            table = table.copy(deep=False)
            table[name] = _parse(table[name])
    values = table.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"Column {table.columns[column]!r} is infinite in {row_name(table, row)}. "
            "Correct the cell, or make it missing."
        )
    return values


def _parse(column: pd.Series) -> pd.Series:
    cells = column.astype("str")
    numbers = pd.to_numeric(cells, errors="coerce")
    words = np.flatnonzero(numbers.isna() & cells.notna())
    if len(words):
        raise InputError(
            f"Column {column.name!r} must hold numbers, but has {cells.iloc[words[0]]!r} in "
            f"{row_name(column, words[0])}. Correct the cell, or leave the column out."
        )
    return numbers
