"""Writing a table that a spreadsheet opens as it is, with no live formula."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_STARTS = r"(\s*[-+=@＝＋－＠]\s*\S|[\t\r])"
_FORMULA = f"^{_STARTS}"
_HEADINGS = {"units": "", "limits": "Detection limit", "upper_limits": "Upper limit"}
_NUMBER = r"^[-+][$€£¥]?[\d,]*\.?\d*([eE][-+]?\d+)?\s?[%$€£¥]?$"
_ROWS_AT_ONCE = 100_000


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> int:
    """Write CSV in UTF-8, with the index if it is named or holds labels.

    Units and limits in ``table.attrs``, as `read_table` leaves them, become rows below the names.
    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table`
    takes off again; numbers never do. Gives the count of such cells.
    """
    if table.index.names != [None] or table.index.dtype.kind not in "iu":
        table = table.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, x)).strip() if isinstance(x, tuple) else str(x) for x in table]
    headers, columns, guarded = [], [], 0
    for row in [names, *_rows_about(table)]:
        cells, count = _cells(pd.Series(row, dtype="str"))
        headers.append(cells)
        guarded += count
    for _, column in table.items():
        cells, count = _cells(column)
        columns.append(cells)
        guarded += count
    if len(columns) == 1:  # or a gap would be a blank line, which readers skip
        columns[0] = pc.if_else(pc.equal(columns[0], ""), _text('""'), columns[0])
    # Excel takes a file with no byte-order mark for the local code page.
    plain = all(pc.all(pc.string_is_ascii(each)).as_py() is not False for each in headers + columns)
    with Path(path).open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as file:
        file.writelines(",".join(header.to_pylist()) + "\n" for header in headers)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            block = [column[start : start + _ROWS_AT_ONCE] for column in columns]
            file.write(
                "\n".join(pc.binary_join_element_wise(*block, _text(",")).to_pylist()) + "\n"
            )
    return guarded


def unguard(cells: pa.Array) -> pa.Array:
    """Text without the apostrophes that `write_table` adds."""
    return pc.replace_substring_regex(cells, f"^'{_STARTS}", r"\1")


def _rows_about(table: pd.DataFrame) -> Iterator[list[str]]:
    for key, heading in _HEADINGS.items():
        row = [str(table.attrs.get(key, {}).get(name, "")) for name in table]
        if any(row) and not (heading and row[0]):  # limits need a cell for their heading
            yield [row[0] or heading, *row[1:]]


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _cells(column: pd.Series) -> tuple[pa.Array, int]:
    """A column as CSV fields, and how many were guarded."""
    if column.dtype.kind in "fiu":
        return pc.fill_null(pa.array(column).cast(pa.large_string()), ""), 0
    cells = pc.fill_null(pa.array(column.astype("str"), pa.large_string()), "")
    live = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _NUMBER)
    )
    if guarded := pc.sum(live).as_py() or 0:
        cells = pc.if_else(live, pc.binary_join_element_wise(_text("'"), cells, _text("")), cells)
    # Semicolons and tabs too: where they are the separator, a formula could start after one.
    special = pc.match_substring_regex(cells, '[",;\t\r\n]')
    if pc.any(special).as_py():
        doubled = pc.replace_substring(cells, '"', '""')
        cells = pc.if_else(
            special, pc.binary_join_element_wise(_text('"'), doubled, _text('"'), _text("")), cells
        )
    return cells, guarded
