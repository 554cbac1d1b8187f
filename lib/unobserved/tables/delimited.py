"""A text file as a grid: its encoding, its separator and its quoted cells."""

import csv
import gzip
import io
import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unobserved.core.errors import InputError, check_limit, option
from unobserved.tables.grid import Grid
from unobserved.tables.options import MAX_BYTES, Log, Options, check_size

_SEPARATORS = "\t;|,"  # a tie goes to the earlier, as a comma may be a decimal mark
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-32 cp1252 gb18030 cp932 euc-kr".split()  # noqa: SIM905
_SAMPLE = 200
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def from_text(path: Path, options: Options, log: Log) -> Grid:
    text = _decode(_load(path), options.encoding, log)
    tried = options.separator or [each for each in _SEPARATORS if each in text or each == ","]
    samples = {each: _sample(text, each) for each in tried}
    separator = min(samples, key=lambda each: _misfits(samples[each], each))
    sample = samples[separator]
    if not text or text.isspace():
        raise InputError("It is empty.")
    # Arrow parses from where the rows become regular, and Python what lies above.
    width = statistics.mode([len(row) for _, row in sample if row] or [1])
    check_size(width)
    top = max((n for n, (_, row) in enumerate(sample, 1) if row and len(row) != width), default=0)
    body = _parse_regular(text[sample[top - 1][0] :] if top else text, separator, width)
    rows = [row for _, row in sample[:top]] if body else _parse_any(text, separator)
    below = len(body[0]) if body else 0
    widths = np.r_[np.fromiter(map(len, rows), int), np.full(below, width)]
    used = max([width, *(_extent(row) for row in rows if len(row) > width)])
    check_size(used, len(widths))
    columns = []
    for j in range(used):
        parts = [body[j] if j < width else pa.repeat("", below)] if body else []
        if rows:
            parts.insert(0, pa.array([r[j] if j < len(r) else "" for r in rows], pa.string()))
        columns.append(pc.utf8_trim_whitespace(pa.concat_arrays(parts) if rows else parts[0]))
    return Grid(columns, np.arange(1, len(widths) + 1), np.minimum(widths, used), separator)


def _load(path: Path) -> bytes:
    remedy = "Save the table as Parquet."
    check_limit("bytes of text", path.stat().st_size, MAX_BYTES, remedy)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        raw = file.read(MAX_BYTES + 1)
    check_limit("bytes of text", len(raw), MAX_BYTES, remedy)
    return raw


def _decode(raw: bytes, given: str | None, log: Log) -> str:
    encoding = given or chardet.detect(_accented(raw), include_encodings=_ENCODINGS)["encoding"]
    remedy = f"name its encoding, as in {option('encoding', 'cp1250')}"
    try:
        text = raw.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"There is no encoding {given!r}. Check its spelling.") from None
    except UnicodeError:
        text = "\0"
    if "\x1a" in text[-3:]:  # the mark with which DOS ended a file
        text = text[: text.rindex("\x1a")]
    if "\0" in text:
        raise InputError(f"It is not text in {encoding or 'UTF-8'}. Save it as UTF-8, or {remedy}.")
    if not given and not str(encoding).lower().startswith("utf"):
        log.notes.append(f"Read as {encoding}. If letters look wrong, {remedy}.")
    return text.removeprefix("\ufeff")


def _accented(raw: bytes) -> bytes:
    """The words that are not ASCII. The rest of a table says nothing of its encoding."""
    lines = itertools.filterfalse(bytes.isascii, () if raw.isascii() else io.BytesIO(raw))
    words = re.split(rb"[\t\r\n ,;|]+", b"".join(itertools.islice(lines, _SAMPLE)))
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def _reader(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")


def _sample(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows, each with the offset at which it ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(text):
            end = line.end()
            yield line[0]

    rows: list[tuple[int, list[str]]] = []
    try:
        for row in itertools.islice(_reader(lines(), separator), _SAMPLE):
            rows.append((end, row))
            if end > 200_000 and len(rows) >= 30:
                break
    except csv.Error:
        pass  # the full parse names the row
    return rows


def _misfits(rows: list[tuple[int, list[str]]], separator: str) -> tuple[float, bool]:
    """How many of the first rows this separator fails to split into the usual number of cells."""
    widths = Counter(len(row) for _, row in rows if any(row) and not row[0].startswith("#"))
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    if 3 * usual < widths[1] or not usual:
        return math.inf, separator != ","
    return widths.total() - usual, separator == ","


def _extent(row: list[str]) -> int:
    return max((j for j, cell in enumerate(row, 1) if cell.strip()), default=0)


def _parse_regular(body: str, separator: str, width: int) -> list[pa.Array]:
    """The columns of a body with `width` plain cells in every row; otherwise none."""
    if '"' in body and (body.count('"') % 2 or f'{separator} "' in body):
        return []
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
        return []
    return [column.combine_chunks() for column in table.columns]


def _parse_any(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(_reader(io.StringIO(text, newline=""), separator))
        if rows[-1] and re.search("[\r\n]", rows[-1][-1]) and not text.rstrip().endswith('"'):
            rows.pop()
            raise csv.Error
    except csv.Error:
        raise InputError(
            f"Row {len(rows) + 1} opens a quotation mark that never closes. Close it, or remove it."
        ) from None
    return rows
