"""`read_table`, and the account of what it read."""

import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from unobserved.core.errors import InputError, refuse
from unobserved.tables import codes, delimited, layout, summaries, typed, values, workbooks
from unobserved.tables.options import Log, Options

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".numbers", ".zip", ".json", ".rds", ".rdata", ".mat", ".pdf")
_DAMAGE = (ValueError, KeyError, EOFError, OSError, SyntaxError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Reading:
    """A file's table, what was skipped or interpreted, and its cells as they were spelt."""

    name: str
    table: pd.DataFrame
    notes: list[str]
    spelt: dict[str, pa.Array] = field(default_factory=dict)

    def respell(self, table: pd.DataFrame, original: pd.DataFrame) -> pd.DataFrame:
        """`table`, with each cell that still equals `original`'s as the file had it."""
        rows, table = table.index, table.reset_index(drop=True)
        for name in table.columns.intersection(list(self.spelt)):
            now = table[name]
            was, spelt = (
                each.loc[rows].reset_index(drop=True)
                for each in (original[name], values.words(self.spelt[name]))
            )
            same = (now == was).fillna(False).astype(bool) | (now.isna() & was.isna())
            table[name] = spelt if same.all() else spelt.where(same, now.astype("str"))
        table.attrs = original.attrs | table.attrs
        return table.set_axis(rows)


def read_table(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    """Read CSV or TSV, a spreadsheet, Parquet, SPSS, Stata or SAS, as people save them.

    Whatever is ambiguous is refused, all at once, with the options that settle it. Rows are
    counted from 1, as a spreadsheet counts them.

    Returns
    -------
    DataFrame
        Where the file has them, its ``attrs`` hold the ``"units"``, the ``"limits"`` and the
        ``"upper_limits"`` by column, and ``"notes"`` on what was skipped or interpreted.

    Other Parameters
    ----------------
    sheet : the name of a sheet, if more than one holds a table
    table : which of the tables that lie one above another
    missing : further codes that mean missing, such as ``[-99, "refused"]``
    missing_in : the same by column, such as ``{"age": [99]}``
    below, above : words or marks for past a limit, such as ``["X"]``, or ``["L"]`` for ``0.5L``
    genuine : numbers that look like such codes and are not
    text : columns to keep as text, whatever they look like
    decimal : ``"."`` or ``","``
    separator, encoding : of a text file
    header : the row of column names; 0 if there is none
    units : the row of units
    skip : rows to leave out
    footer : how many closing rows to leave out
    summaries : ``"skip"`` or ``"keep"``, for rows headed Total, Mean and the like
    transpose : True if each sample is a column
    labels : for SPSS and Stata, True for the value labels and False for the codes
    duplicates : ``"number"`` to number the columns that share a name
    ragged : ``"pad"`` to end short rows with gaps
    flags : ``"drop"`` to read ``5.3 p`` as 5.3
    hidden : ``"skip"`` to leave out a sheet's hidden rows

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "assays.csv")
    ...     _ = path.write_text("Sample;Cu\\n;ppm\\nA;1,5\\nB;-99\\nC;2,25\\n")
    ...     table = read_table(path, missing=[-99])
    >>> table["Cu"].tolist(), table.attrs["units"]
    ([1.5, nan, 2.25], {'Cu': 'ppm'})
    """
    reading = read(Path(path).expanduser(), **options)
    if reading.notes:
        reading.table.attrs["notes"] = reading.notes
    reading.spelt.clear()
    return _released(reading).table


def read(path: Path, **given: Any) -> Reading:
    """`read_table`, with the whole account."""
    options = Options.of(given)
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    try:
        return _released(_read(path, options, Log()))
    except InputError as error:
        raise type(error)(f"Cannot read {path.name}. {error}") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        raise InputError(
            f"Cannot read {path.name} as a {path.suffix.lower() or 'text'} file ({cause}). Check "
            "that its name fits its format, or save it again."
        ) from error


def _released(reading: Reading) -> Reading:
    """Give back the memory of a large file's text, which Arrow would keep for its next use."""
    if reading.table.size > 3_000_000:
        pa.default_memory_pool().release_unused()
    return reading


def _read(path: Path, options: Options, log: Log) -> Reading:
    suffix = path.suffix.lower()
    spelt: dict[str, pa.Array] = {}
    labelled: dict[str, Any] = {}
    attrs: dict[str, Any] = {}
    if suffix in _UNREAD:
        raise InputError("That format is not read. Save the table as .xlsx or .csv.")
    if suffix in (".parquet", ".pq"):
        table = typed.from_parquet(path, options, log)
    elif suffix in typed.LABELLED:
        table, labelled = typed.from_labelled(path, options, log)
    else:
        source = workbooks.from_workbook if suffix in _WORKBOOKS else delimited.from_text
        found = layout.find_table(source(path, options, log), options, log)
        options.check_names(found.names)
        table, spelt, limits = values.convert(found, options, log)
        summaries.check_last_row(table, int(found.grid.rows[-1]), options, log)
        attrs = {"units": found.units, **limits}
    codes.check_codes(table, options, log, labelled)
    if log.problems:
        try:
            refuse(log.problems)
        except InputError as error:
            gap = "\n" if len(log.problems) > 1 else " "
            remedies = codes.limit_remedy(options, log), codes.missing_remedy(table, options, log)
            raise InputError(gap.join(filter(None, [str(error), *remedies]))) from None
    table.attrs |= {name: value for name, value in attrs.items() if value}
    return Reading(path.name, table, log.notes, spelt)
