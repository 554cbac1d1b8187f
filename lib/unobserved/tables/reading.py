"""`read_table`, and the account of what it read."""

import gzip
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from unobserved.core.errors import InputError
from unobserved.tables import cells, layout, typed, workbooks
from unobserved.tables.options import MAX_BYTES, Options

_TYPED = {".parquet": typed.from_parquet, ".pq": typed.from_parquet} | dict.fromkeys(
    [".sav", ".zsav", ".dta"], typed.from_labelled
)
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".rds", ".rdata", ".mat", ".pdf")
_DAMAGE = (ValueError, KeyError, EOFError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Reading:
    """A file's table, what was skipped or interpreted, and its cells as they were spelt."""

    name: str
    table: pd.DataFrame
    notes: list[str]
    spelt: pd.DataFrame | None = None

    def kinds(self) -> dict[str, list[str]]:
        """The column names under each type."""
        words = {"f": "numbers", "i": "numbers", "u": "numbers", "b": "true or false", "M": "dates"}
        kinds: dict[str, list[str]] = {}
        for name, column in self.table.items():
            kind = words.get(column.dtype.kind, "text or categories")
            if column.dtype == "str" and column.dropna().str.fullmatch(r"<?[\d.eE+-]+").all():
                kind = "numbers with detection limits" if column.str.startswith("<").any() else kind
            kinds.setdefault(kind, []).append(str(name))
        return kinds

    def respell(self, table: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
        """`table`, with each cell that still equals `original`'s as the file had it."""
        if self.spelt is None:
            return table
        rows, table = table.index, table.reset_index(drop=True)
        for name in table.columns.intersection(original.columns):
            now = table[name]
            was, spelt = (
                each[name].loc[rows].reset_index(drop=True) for each in (original, self.spelt)
            )
            same = (now == was).fillna(False).astype(bool) | (now.isna() & was.isna())
            table[name] = spelt if same.all() else spelt.where(same, now.astype("str"))
        return table.set_axis(rows)


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read CSV or TSV (gzipped or not), Excel, Parquet, SPSS or Stata, as people save them.

    Anything ambiguous is refused, with the option that settles it. What was skipped or
    interpreted is listed in ``table.attrs["notes"]``, if there was anything.

    Other Parameters
    ----------------
    sheet : the name of an Excel sheet, if more than one holds a table
    missing : further codes that mean missing, such as ``[-99, "refused"]``
    text : columns to keep as text, whatever they look like
    decimal : ``"."`` or ``","``
    separator, encoding : of a text file
    header : the row of column names, counted from 1; 0 if there is none
    footer : how many closing rows to skip
    duplicates : ``"number"`` to number the columns that share a name
    ragged : ``"pad"`` to end short rows with gaps
    """
    reading = read(Path(path).expanduser(), **options)
    if reading.notes:
        reading.table.attrs["notes"] = reading.notes
    return reading.table


def read(path: Path, **given: Any) -> Reading:
    """`read_table`, with the whole account."""
    options = Options.of(given)
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    suffix = path.suffix.lower()
    notes: list[str] = []
    try:
        if suffix in _UNREAD:
            raise InputError("that format is not read. Save the table as .xlsx or .csv.")
        if suffix in _TYPED:
            return Reading(path.name, _TYPED[suffix](path, options, notes), notes)
        if suffix in (".xlsx", ".xlsm"):
            grid = layout.from_rows(
                workbooks.sheet_rows(path, options.sheet, notes), options, notes
            )
        else:
            with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1) if suffix == ".gz" else file.read()
            grid = layout.from_text(raw, options, notes)
        table, spelt = cells.convert(grid, options, notes)
    except InputError as error:
        raise type(error)(f"Cannot read {path.name}: {error}") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        raise InputError(
            f"Cannot read {path.name} as a {suffix or 'text'} file ({cause}). Check that its name "
            "fits its format, or save it again."
        ) from error
    return Reading(path.name, table, notes, spelt)
