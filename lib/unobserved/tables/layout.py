"""Finding the table in a text file or a sheet: its separator, its header and its rows."""

import csv
import io
import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unobserved.core.errors import InputError, check_limit, listing
from unobserved.core.frames import fold
from unobserved.numerics.arrays import Ints
from unobserved.tables.options import MAX_BYTES, Options, check_width

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, as a comma may be a decimal mark
# Each with a handicap: valid UTF is never chance, and two accents in a row can pass for Chinese.
_ENCODINGS = {"utf_8": -2, "utf_16": -2, "utf_32": -2, "cp1252": 0, "gb2312": 0.2, "gb18030": 2}
_SUMMARIES = ("total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计")
_SAMPLE = 200
_NUMBER = re.compile(r"[-+<]?\d+([.,]\d+)*%?")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Grid:
    """Cells as text. `rows` counts each row as a spreadsheet would; a sheet has no separator."""

    names: list[str]
    columns: list[pa.Array]
    rows: Ints
    separator: str | None


def from_text(raw: bytes, options: Options, notes: list[str]) -> Grid:
    check_limit("bytes of text", len(raw), MAX_BYTES, "Save the table as Parquet.")
    encodings = [options.encoding] if options.encoding else list(_ENCODINGS)
    fits = charset_normalizer.from_bytes(raw, cp_isolation=encodings, threshold=1.0)
    decoded = min(fits, key=lambda fit: fit.chaos + _ENCODINGS.get(fit.encoding, 0), default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError("it is not text in a known encoding. Save it as UTF-8, or give encoding.")
    if not decoded.encoding.startswith("utf"):
        notes.append(f"Read as {decoded.encoding}. If letters look wrong, give encoding.")
    separator = options.separator or min(_SEPARATORS, key=lambda each: _misfits(text, each))
    sample = list(itertools.islice(_rows(text, separator), _SAMPLE + (options.header or 0)))
    top = _find_header([row for _, row in sample], options, notes)
    body = text[sample[top - 1][0] if top else 0 :]
    header = sample[top - 1][1] if top else [""] * max(len(row) for _, row in sample)
    columns = None if options.footer else _parse_regular(body, separator, len(header))
    if columns is None:
        rows = [row for _, row in _rows(body, separator, strict_from=top + 1)]
        columns = _square(rows, len(header), top, options, notes)
    return _finish(header, columns, top, separator, options, notes)


def from_rows(rows: list[list[str]], options: Options, notes: list[str]) -> Grid:
    """The table in a sheet's rows."""
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    top = _find_header(rows[: _SAMPLE + (options.header or 0)], options, notes)
    columns = _square(rows[top:], width, top, options, notes)
    return _finish(rows[top - 1] if top else [""] * width, columns, top, None, options, notes)


def _rows(text: str, separator: str, *, strict_from: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the offset at which it ends."""
    end = count = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text):
            end = line.end()
            yield line[0]

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " "):
            count += 1
            runs_on = end == len(text) and row and row[-1].endswith(("\r", "\n"))
            if strict_from and runs_on and not text.rstrip().endswith('"'):
                raise csv.Error
            yield end, row
    except csv.Error:
        if strict_from:
            raise InputError(
                f"row {strict_from + max(0, count - 1)} or the next opens a quotation mark that "
                "never closes. Close it, or remove it."
            ) from None


def _misfits(text: str, separator: str) -> tuple[float, bool]:
    """How many of the first rows this separator fails to split into the usual number of cells."""
    rows = itertools.islice(_rows(text, separator), _SAMPLE)
    widths = Counter(len(row) for _, row in rows if any(row) and not row[0].startswith("#"))
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    if 3 * usual < widths[1] or not usual:
        return math.inf, separator != ","
    return widths.total() - usual, separator == ","


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _numbers(row: list[str]) -> list[str]:
    return [cell for cell in row if _NUMBER.fullmatch(cell.strip())]


def _find_header(rows: list[list[str]], options: Options, notes: list[str]) -> int:
    """The header's row, counted from 1: the first that is not a comment, title or empty row."""
    written = [(number, row) for number, row in enumerate(rows, 1) if _filled(row)]
    if not written:
        raise InputError("it is empty.")
    if options.header is not None:
        if options.header > len(rows):
            raise InputError(f"header is {options.header}, but it has only {len(rows)} rows.")
        return options.header
    plain = [row for _, row in written if not row[0].startswith("#")] or [written[0][1]]
    length = statistics.mode(map(len, reversed(plain)))
    width = max(_filled(row) for row in plain if len(row) == length)
    skipped = []
    for (_, row), (_, below) in zip(written, [*written[1:], (0, [])]):
        filled = _filled(row) + (not row[0].strip() and _filled(row) == len(row) - 1)
        words_below = bool(below) and not _numbers(below)
        comment = row[0].startswith("#") and (len(row) != length or words_below)
        title = 2 * filled <= width or (words_below and filled < min(width, _filled(below)))
        if not (below and (comment or title)):
            break
        skipped.append(row)
    number, row = written[len(skipped)]
    numbers = _numbers(row)
    doubtful = any(_filled(each) > 1 for each in skipped) or not all(map(str.isdigit, numbers))
    if len(numbers) == _filled(row) or (numbers and doubtful):
        raise InputError(
            f"row {number} looks like data, not column names: it holds {listing(numbers, most=3)}. "
            "Give the row of names as header, or header=0 if there is none; for one column "
            "with decimal commas, give separator=';'."
        )
    if skipped:
        notes.append(f"Skipped {_count(len(skipped), 'line')} above the header, in row {number}.")
    return number


def _parse_regular(body: str, separator: str, width: int) -> list[pa.Array] | None:
    """The columns of a body with `width` plain cells in every row; otherwise nothing."""
    check_width(width)
    if body.count('"') % 2 or f'{separator} "' in body or "\n#" in body:
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table.columns]


def _square(
    rows: list[list[str]], width: int, top: int, options: Options, notes: list[str]
) -> list[pa.Array]:
    """Columns from rows that may be ragged, or end in comments or a footer."""
    written = [index for index, row in enumerate(rows) if _filled(row)]
    cut = written[max(0, len(written) - (options.footer or 0)) :]
    comments = [
        index
        for index in written
        if rows[index][0].startswith("#") and len(rows[index]) < width and index not in cut
    ]
    for index in (*cut, *comments):
        rows[index] = []
    if cut or comments:
        notes.append(f"Skipped {_count(len(cut) + len(comments), 'line')} of comment or footer.")
    usual = min(width, max((len(rows[index]) for index in written), default=0))
    for index, row in enumerate(rows):
        short = len(row) < max(usual, width - 1) and _filled(row) and options.ragged != "pad"
        if short or _filled(row[width:]):
            remedy = (
                "Give ragged='pad' if its last cells are missing, or footer=1 for a closing note."
                if short
                else "Put quotation marks around a cell that holds the separator, or give the "
                "right header or separator."
            )
            raise InputError(
                f"row {top + index + 1} has {_count(len(row), 'cell')}, and the header has "
                f"{width}. {remedy}"
            )
        row.extend([""] * (width - len(row)))
    return [pa.array([row[j] for row in rows], pa.string()) for j in range(width)]


def _finish(
    header: list[str],
    columns: list[pa.Array],
    top: int,
    separator: str | None,
    options: Options,
    notes: list[str],
) -> Grid:
    """Trim the cells, drop the rows and unnamed columns that hold nothing, and name the rest."""
    check_width(len(header))
    names, kept = [], []
    used = np.zeros(len(columns[0]), dtype=bool)
    for position, (name, column) in enumerate(zip(header, columns), 1):
        column = pc.utf8_trim_whitespace(column)
        filled = pc.not_equal(column, "").to_numpy(zero_copy_only=False)
        if name.strip() or filled.any():
            names.append(" ".join(name.split()) or f"column {position}")
            kept.append(column)
            used |= filled
    if not used.any():
        raise InputError("it has a header, and no rows below it.")
    if len(kept) < len(header):
        notes.append(f"Skipped {_count(len(header) - len(kept), 'empty column')}.")
    rows = np.flatnonzero(used)
    label = next(filter(None, (column[rows[-1]].as_py() for column in kept)))
    if options.footer is None and len(rows) > 2 and fold(label).rstrip(":") in _SUMMARIES:
        raise InputError(
            f"its last row, {rows[-1] + top + 1}, is headed {label!r}, as if it summed up the "
            "others. Give footer=1 to leave it out, or footer=0 to keep it as data."
        )
    if len(rows) <= rows[-1]:
        notes.append(f"Skipped {_count(rows[-1] + 1 - len(rows), 'empty row')}.")
    if len(rows) < len(used):
        kept = [column.take(rows) for column in kept]
    return Grid(_distinct(names, options, notes), kept, rows + top + 1, separator)


def _distinct(names: list[str], options: Options, notes: list[str]) -> list[str]:
    twice = [name for name, count in Counter(names).items() if count > 1]
    if not twice:
        return names
    if options.duplicates == "refuse":
        raise InputError(
            f"more than one column is named {listing(twice)}. Rename one, or give "
            "duplicates='number' to number them."
        )
    notes.append(f"Numbered the columns that share the name {listing(twice)}.")
    taken, distinct = set(names), []
    for name in names:
        if name in distinct:
            name = next(new for n in itertools.count(2) if (new := f"{name} ({n})") not in taken)
            taken.add(name)
        distinct.append(name)
    return distinct


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
