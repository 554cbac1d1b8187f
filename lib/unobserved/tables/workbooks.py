"""A sheet of a workbook as a grid. Calamine reads every format's typed cells.

It shows an error, a formula that was never calculated and an empty cell alike, and it tells of no
hidden row. For ``.xlsx`` files, `xlsx` finds those.
"""

import datetime
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from unobserved.core.errors import InputError, listing, option, refuse
from unobserved.core.frames import find_name
from unobserved.tables import xlsx
from unobserved.tables.grid import Grid
from unobserved.tables.options import Log, Options, check_size, counted


def from_workbook(path: Path, options: Options, log: Log) -> Grid:
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheet, marks = _choose(book, path, options.sheet)
            if len(book.sheet_names) > 1:
                log.notes.append(f"Read sheet {sheet.name!r}, of {len(book.sheet_names)}.")
            check_size(sheet.width)
            cells = np.array(sheet.to_python() or [[""]], dtype=object)
    except CalamineError as error:
        raise ValueError(error) from None
    if marks.uncalculated:
        refuse([marks.uncalculated])
    top, left = sheet.start or (0, 0)
    for (row, column), text in marks.shown.items():
        if 0 <= row - top < cells.shape[0] and 0 <= column - left < cells.shape[1]:
            cells[row - top, column - left] = text
    # Calamine finds merged cells in these formats alone.
    ranges = sheet.merged_cell_ranges if path.suffix.lower() in (".xlsx", ".xlsm", ".xls") else None
    merged = [np.subtract(ends, (top, left)).clip(0) for ends in ranges or []]
    if repeated := sum(_repeat(cells, *first, *last) for first, last in merged):
        log.notes.append(f"Repeated the label of {counted(repeated, 'merged range')} in each cell.")
    rows = np.arange(len(cells)) + top + 1
    if count := int((hidden := np.isin(rows, marks.hidden) & (cells != "").any(axis=1)).sum()):
        kept = f"read with the others; {option('hidden', 'skip')} leaves them out"
        fate = kept if options.hidden == "keep" else "skipped"
        log.notes.append(f"The sheet has {counted(count, 'hidden row')}, {fate}.")
        if options.hidden == "skip":
            cells, rows = cells[~hidden], rows[~hidden]
    numbers = np.array([[c if type(c) in (float, int) else math.nan for c in r] for r in cells.T])
    columns = [_text(column, typed) for column, typed in zip(cells.T, numbers.astype(float))]
    return Grid(columns, rows, np.full(len(rows), len(columns)), None, numbers.T.astype(float))


def _choose(
    book: CalamineWorkbook, path: Path, name: str | int | None
) -> tuple[CalamineSheet, xlsx.Marks]:
    """The named sheet, or the one visible sheet with a table, not nothing or a column of notes."""

    def load(name: str) -> tuple[CalamineSheet, xlsx.Marks]:
        marks = xlsx.inspect(path, name)  # first, as it checks the size
        return book.get_sheet_by_name(name), marks

    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if name is not None:
        return load(str(find_name(str(name), [each.name for each in sheets], "It has no sheet")))
    visible = [load(each.name) for each in sheets if each.visible == SheetVisibleEnum.Visible]
    for cells in (2, 1):
        tables = [
            (sheet, marks)
            for sheet, marks in visible
            if sum(len(row) - row.count("") >= cells for row in sheet.to_python(nrows=200)) >= 2
        ]
        if len(tables) > 1:
            names = [sheet.name for sheet, _ in tables]
            raise InputError(
                f"The sheets {listing(names)} each hold a table. Name one, as in "
                f"{option('sheet', names[0])}."
            )
        if tables:
            return tables[0]
    return load(book.sheet_names[0])


def _repeat(cells: np.ndarray, top: int, left: int, bottom: int, right: int) -> bool:
    """Repeat a merged cell down its rows and, unless it is a title or a datum, along them."""
    merged = cells[top : bottom + 1, left : right + 1]
    if not merged.size or (label := merged[0, 0]) == "":
        return False
    beside = (cells[top] != "").sum() > 1
    heading = isinstance(label, str) or (top < 5 and label in range(1900, 2100))
    if not beside and not (left > 0 and heading):
        return False
    merged[:, : None if heading else 1] = label
    return True


def _text(cells: np.ndarray, numbers: np.ndarray) -> pa.Array:
    """Cells as a CSV file would hold them. A number's text is shown and saved, but never read."""
    others = np.isnan(numbers)
    words = pa.array(map(_spell, cells[others]), pa.string())
    figures = pa.array(numbers).cast(pa.string())
    whole = ~others & (np.abs(numbers) < 1e18) & (np.floor(numbers) == numbers)
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.string())
    return pc.replace_with_mask(pc.if_else(whole, digits, figures), pa.array(others), words)


def _spell(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()
