"""Finding the rows of data in a grid, apart from titles, notes, summaries and other tables."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unobserved.core.cells import matches
from unobserved.core.errors import InputError, option
from unobserved.core.frames import fold
from unobserved.numerics.arrays import Ints, Mask
from unobserved.tables.codes import NO_ANSWER
from unobserved.tables.grid import Excerpt, Grid
from unobserved.tables.header import (
    YEAR,
    Header,
    check_names,
    count_chemicals,
    find_top,
    first_rows,
    is_assay,
    make_distinct,
    read_header,
)
from unobserved.tables.options import Log, Options, check_size, counted
from unobserved.tables.summaries import label_columns, limit_rows, without_summaries
from unobserved.tables.writing import unguard

_NOTE = r"(?i)^([#*†©(]|(sources?|notes?|quelle|copyright|end)\b|\S+ \S+ \S+ \S)"
_VARIABLES = re.compile(
    r"#? ?((otu|asv|taxon|tax|feature)[ _]?id|otus?|asvs?|taxon|taxa|analytes?|elements?|oxides?)"
)


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of data under their names, with any units and any rows of limits."""

    names: list[str]
    grid: Grid
    units: dict[str, str]
    limits: dict[str, Grid]


def find_table(grid: Grid, options: Options, log: Log) -> Table:
    rows = np.flatnonzero(grid.filled)
    if not options.transpose:
        rows = rows[~np.isin(grid.rows[rows], options.skip)]
    if not len(rows):
        raise InputError("It is empty.")
    if (options.header or 0) > grid.rows[-1]:
        raise InputError(f"header is {options.header}, but it has only {grid.rows[-1]} rows.")
    rows, excerpt, top = _choose_table(grid, rows, options, log)
    rows = _without_notes(grid, rows, top, options, log)
    if options.transpose:
        grid = _transpose(grid, rows[max(top, 0) :], options, log)
        rows = np.flatnonzero((grid.filled > 0) & ~np.isin(grid.rows, options.skip))
        excerpt, top, options = first_rows(grid, rows), 0, replace(options, header=1)
    if len(rows) <= top + 1:
        raise InputError("It has a header, and no rows below it.")
    labels = label_columns(excerpt[top + 1 :])
    limits = limit_rows(grid, rows[top + 1 :], labels, is_assay(excerpt.text[: top + 2]), log)
    if limits or len(rows) < len(excerpt.text):
        rows = rows[~np.isin(rows, list(limits.values()))]
        excerpt = first_rows(grid, rows)
    if top < 0:
        blank = [""] * len(grid.columns)
        header = Header(blank, blank, int(grid.widths[rows].max(initial=0)), excerpt.numeric)
    else:
        header, rows = read_header(grid, rows, excerpt, top, options, log)
    if not len(rows):
        raise InputError("It has a header, and no rows below it.")
    _check_widths(grid, rows, header.width, options, log)
    if options.transpose is None:
        _check_orientation(header, excerpt[top + 1 :], labels[0], log)
    if empty := int((grid.filled[rows[0] : rows[-1]] == 0).sum()):
        log.notes.append(f"Skipped {counted(empty, 'empty row')}.")
    if header.numeric.any():
        rows = without_summaries(grid, rows, labels, options, log)
    return _assemble(grid, rows, header, limits, options, log)


def _choose_table(grid: Grid, rows: Ints, options: Options, log: Log) -> tuple[Ints, Excerpt, int]:
    """The rows of the table that is meant, a look at them, and which is the header (−1: none)."""
    wanted = options.table or 1
    for number in range(1, wanted + 1):
        if not len(rows):
            raise InputError(f"table is {wanted}, but it holds {counted(number - 1, 'table')}.")
        given = options.header if number == wanted else None
        if given and number > 1 and given < grid.rows[rows[0]]:
            given = None  # it was meant for an earlier table
        rows = rows[grid.rows[rows] >= (given or 0)]
        if not len(rows):
            raise InputError(f"header is {given}, but nothing is written from that row on.")
        excerpt = first_rows(grid, rows)
        top = find_top(grid, rows, excerpt) if given is None else -(not given)
        if given is None and number == wanted:
            check_names(grid, rows, excerpt, top)
        end = _next_table(grid, rows, excerpt, top, options, log)
        if number < wanted:
            rows = rows[end:]
    return rows[:end], excerpt[:end], top


def _next_table(
    grid: Grid, rows: Ints, excerpt: Excerpt, top: int, options: Options, log: Log
) -> int:
    """Where among these rows a second table begins, with its title; or else their number."""
    numeric, lone = excerpt[top + 1 :].numeric, grid.filled[rows] == 1
    parted = np.r_[False, grid.filled[rows[1:] - 1] == 0]
    again = _repeats(grid, rows, excerpt.text[top]) if top >= 0 else np.zeros(len(rows), bool)
    headers = again.copy()
    if numeric.any():
        titled = np.r_[False, lone[:-1]] & (len(numeric) > 2)
        years = top >= 0 and all(map(YEAR.fullmatch, excerpt.text[top, numeric]))
        headers |= _other_names(grid, rows, numeric, parted | titled, years, options) & (
            parted | ~lone
        )
    data = excerpt.number[top + 1 :, numeric].any(axis=1)
    headers[: top + 2 + int(np.argmax(data) if data.any() else 0)] = False
    headers[max(0, np.flatnonzero(np.r_[True, ~lone])[-1] - 1) :] = False  # no data would follow
    if not headers.any():
        return len(rows)
    start = found = int(np.argmax(headers))
    while lone[start - 1] and start > top + 2 and not parted[start]:
        start -= 1
    if options.table is None:
        repeats = [*options.skip, *grid.rows[rows[again & headers]].tolist()]
        plain = again[found] and not (lone[found - 1] or parted[found]) and len(repeats) <= 50
        log.problems.append(
            f"A second table starts in row {grid.rows[rows[start]]}. Give {option('table', 1)} "
            f"for the first, or {option('table', 2)} for the second."
            + (f" If it only continues the first, give {option('skip', repeats)}." if plain else "")
        )
    return start


def _other_names(
    grid: Grid, rows: Ints, numeric: Mask, apart: Mask, years: bool, options: Options
) -> Mask:
    """Which rows have names where numbers should be. One that is set `apart` needs less proof."""
    lettered = np.full(len(rows), numeric.sum() > 1)
    for j in np.flatnonzero(numeric)[:6]:
        if lettered.any():
            lettered &= pc.greater_equal(grid.columns[j], "A").to_numpy(False)[rows]
    found, declared = np.zeros(len(rows), dtype=bool), options.words()
    if not len(asked := np.flatnonzero(apart | lettered)):
        return found
    seen, rare = grid.excerpt(rows[asked]), apart.sum() < len(rows) / 4
    named = seen.word[:, numeric].any(axis=1) & ~seen.number[:, numeric].any(axis=1)
    for k in np.flatnonzero(named | years):
        cells = seen.text[k, numeric]
        words = {fold(cell) for cell in cells[seen.word[k, numeric]]} - declared
        if not named[k]:
            found[asked[k]] = len(set(cells)) > 1 and all(map(YEAR.fullmatch, cells))
        elif apart[asked[k]] and rare:
            found[asked[k]] = bool(words)
        else:
            found[asked[k]] = len(words) == len(cells) > 1 and not any(map(NO_ANSWER.match, words))
    return found


def _repeats(grid: Grid, rows: Ints, names: np.ndarray) -> Mask:
    """Which rows repeat the header, judged by its last few names."""
    named = np.flatnonzero(names != "")[-3:]
    same = np.full(len(rows), len(named) > 1 and not all(map(str.isdigit, names[named[:1]])))
    for j in named:
        if same.sum() > 1:
            same &= pc.equal(grid.columns[j], names[j]).to_numpy(zero_copy_only=False)[rows]
    return same


def _without_notes(grid: Grid, rows: Ints, top: int, options: Options, log: Log) -> Ints:
    """Leave out comments, the declared footer, and any notes that an empty row sets apart."""
    head, body = rows[: top + 1], rows[top + 1 :]
    count, width = len(body), grid.widths[rows[max(top, 0)]]
    body = body[: max(0, count - (options.footer or 0))]
    short = body[grid.widths[body] < width]
    body = np.setdiff1d(body, short[matches(grid.columns[0].take(short), "^#")], assume_unique=True)
    full = np.flatnonzero(grid.filled[body] > 1)
    if options.footer is None and len(full) and len(closing := body[full[-1] + 1 :]):
        cells = pa.array(["".join(row) for row in grid.excerpt(closing).text], pa.string())
        apart = not grid.filled[closing[0] - 1] and grid.filled[body[full[-1]] - 1] > 0
        noted = matches(cells, _NOTE) | (apart & matches(cells, r"\pL \pL|:"))
        noted |= (grid.widths[closing] < width - 1) & (options.ragged != "pad")
        if noted.any():
            closing = closing[np.argmax(noted) :]
            body = body[: -len(closing)]
            if grid.filled[closing[0] - 1]:
                log.problems.append(
                    f"Row {grid.rows[closing[0]]} has only one cell, like a closing note. Give "
                    f"{option('footer', len(closing))} to end the table above it, or "
                    f"{option('footer', 0)} if it is data."
                )
    if len(body) < count:
        log.notes.append(f"Skipped {counted(count - len(body), 'line')} of comment or footer.")
    return np.r_[head, body]


def _check_widths(grid: Grid, rows: Ints, width: int, options: Options, log: Log) -> None:
    widths = grid.widths[rows]
    short = (widths < max(min(width, int(widths.max())), width - 1)) & (options.ragged != "pad")
    long = grid.present[width:].any(axis=0)[rows]
    for wrong, remedy in [
        (short, f"Give {option('ragged', 'pad')} if its last cells are missing."),
        (long, "Put quotation marks around a cell that holds the separator."),
    ]:
        if wrong.any():
            row = rows[np.argmax(wrong)]
            log.problems.append(
                f"Row {grid.rows[row]} has {counted(grid.widths[row], 'cell')}, and the header "
                f"has {width}. {remedy}"
            )


def _check_orientation(header: Header, excerpt: Excerpt, label: int, log: Log) -> None:
    """Refuse a table whose rows are plainly taxa or analytes, with a column for each sample."""
    labels = excerpt.text[:40, label].tolist()
    if header.numeric[label + 1 :].sum() < 3 or len(set(excerpt.text[:, label])) < len(
        excerpt.text
    ):
        return
    if is_assay(np.array(header.names)):
        return
    taxa = sum(bool(re.match(r"(?i)(z?otu|asv)[ _]?\d|[dk]__", each)) for each in labels)
    most = 2 * max(count_chemicals(labels), taxa) > len(labels)
    if most or _VARIABLES.fullmatch(fold(header.names[label])):
        log.problems.append(
            "Its rows seem to be taxa or analytes, and its columns samples. Give "
            f"{option('transpose', True)} to make each sample a row, or "
            f"{option('transpose', False)} to read it as it stands."
        )


def _transpose(grid: Grid, rows: Ints, options: Options, log: Log) -> Grid:
    check_size(len(rows))
    _check_widths(grid, rows, grid.widths[rows[0]], options, log)
    log.notes.append("The table was transposed: row numbers below count the file's columns.")
    turned = grid.take(rows).transposed()
    labels = turned.columns[0].to_pylist()
    labels[int(np.argmax(turned.filled > 0))] = "sample"
    turned = replace(turned, columns=[pa.array(labels, pa.string()), *turned.columns[1:]])
    if re.fullmatch("taxonomy|(consensus ?)?lineage", fold(labels[-1])):
        log.notes.append(f"Skipped the column {labels[-1]!r}, which is not a sample.")
        return turned.take(np.arange(len(labels) - 1))
    return turned


def _assemble(
    grid: Grid, rows: Ints, header: Header, limits: dict[str, int], options: Options, log: Log
) -> Table:
    """Drop the unnamed columns that hold nothing, and name the rest."""
    kept = [j for j in range(header.width) if header.names[j] or grid.present[j, rows].any()]
    if len(kept) < header.width:
        log.notes.append(f"Skipped {counted(header.width - len(kept), 'empty column')}.")
    names = [" ".join(header.names[j].split()) or f"column {j + 1}" for j in kept]
    if grid.separator and any(name.startswith("'") for name in names):
        names = unguard(pa.array(names)).to_pylist()
    names = make_distinct(names, options, log)
    grid = replace(
        grid,
        columns=[grid.columns[j] for j in kept],
        numbers=None if grid.numbers is None else grid.numbers[:, kept],
    )
    units = {name: header.units[j] for name, j in zip(names, kept) if header.units[j]}
    rows_of = {kind: grid.take(np.array([row])) for kind, row in limits.items()}
    return Table(names, grid.take(rows), units, rows_of)
