"""The rows of an Excel sheet, as the text that a CSV file would hold."""

import datetime
import re
from pathlib import Path
from typing import Any

from unobserved.core.errors import InputError, listing, suggest
from unobserved.core.frames import fold


def sheet_rows(path: Path, name: str | int | None, notes: list[str]) -> list[list[str]]:
    import openpyxl

    with path.open("rb") as file:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record them wrongly
        sheet = _only_table(sheets) if name is None else _named(sheets, name)
        if len(sheets) > 1:
            notes.append(f"Read sheet {sheet.title!r}, of {len(sheets)}.")
        return [[_spell(cell) for cell in row] for row in sheet.iter_rows()]


def _named(sheets: list[Any], name: str | int) -> Any:
    for sheet in sheets:
        if fold(sheet.title) == fold(name):
            return sheet
    raise InputError(f"it has no sheet {str(name)!r}. {suggest(name, [s.title for s in sheets])}")


def _only_table(sheets: list[Any]) -> Any:
    """The one visible sheet with a table, rather than with nothing or a column of notes."""

    def rows_with(cells: int, sheet: Any) -> int:
        rows = sheet.iter_rows(max_row=200, values_only=True)
        return sum(sum(value is not None for value in row) >= cells for row in rows)

    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    for cells in (2, 1):
        tables = [sheet for sheet in visible if rows_with(cells, sheet) >= 2]
        if len(tables) > 1:
            titles = listing(sheet.title for sheet in tables)
            raise InputError(f"the sheets {titles} each hold a table. Name one as sheet.")
        if tables:
            return tables[0]
    return sheets[0]


def _spell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return f"{value:0{len(cell.number_format)}d}"
    return "" if value is None else str(value)
