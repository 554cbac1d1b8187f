"""The boundary between a user's table and our arrays: finding columns and taking numbers."""

import unicodedata
from collections.abc import Collection, Hashable, Iterable

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, quote_cell, suggest
from unobserved.numerics.arrays import Floats


def fold(name: object) -> str:
    """The form in which two names or levels are compared: no case, and no stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def as_table(table: object, *, what: str = "table") -> pd.DataFrame:
    """A DataFrame with rows and distinct column names, from one, a 2-D array, Polars or Arrow."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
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


def match_name(name: Hashable, known: Collection[Hashable]) -> Hashable | None:
    """What `name` means among `known`: itself, or the only one that differs in case or spaces."""
    if isinstance(name, Hashable) and name in known:
        return name
    alike = [each for each in known if fold(each) == fold(name)]
    if len(alike) > 1:
        raise InputError(f"{name!r} could mean any of {listing(alike)}. Spell it as one of them.")
    return alike[0] if alike else None


def find_name(name: Hashable, known: Collection[Hashable], lacking: str) -> Hashable:
    """`match_name`, or an error that begins with `lacking`, such as "The fit has no term"."""
    if (found := match_name(name, known)) is None:
        raise InputError(f"{lacking} {name!r}. {suggest(name, known)}")
    return found


def find_column(table: pd.DataFrame, name: Hashable, *, what: str = "table") -> Hashable:
    """The column that `name` means."""
    return find_name(name, table.columns, f"The {what} has no column")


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


def row_name(table: pd.DataFrame | pd.Series, position: int) -> str:
    """A row as a message names it: counted from 1 below the header, and by its label."""
    if table.index.equals(pd.RangeIndex(len(table))):
        return f"data row {position + 1:,} (index {position})"
    return f"data row {position + 1:,} (index {quote_cell(table.index[position])})"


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
    words = np.flatnonzero(numbers.isna() & cells.notna() & ~cells.str.strip().isin(["", "NA"]))
    if len(words):
        raise InputError(
            f"Column {column.name!r} must hold numbers, but has "
            f"{quote_cell(cells.iloc[words[0]])} in {row_name(column, words[0])}. "
            "Correct the cell, or leave the column out."
        )
    return numbers
