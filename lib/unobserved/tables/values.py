"""Deciding what each column of a grid holds: numbers, truth values or words.

A sheet's typed numbers pass through untouched. Only text is parsed.
"""

import contextlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unobserved.core.cells import ERROR, GAPS, Cell, is_gap, matches, split
from unobserved.core.errors import listing, option, quote_cell
from unobserved.core.names import name_hint
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.tables import spelling
from unobserved.tables.codes import NO_ANSWER, code_numbers
from unobserved.tables.grid import Grid
from unobserved.tables.layout import Table
from unobserved.tables.options import Log, Options, counted
from unobserved.tables.spelling import GRAMMARS, OTHER, Witness
from unobserved.tables.writing import unguard

_NULL, _EMPTY = pa.scalar(None, pa.string()), pa.scalar("")
_GAPS = pa.array([*GAPS, *map(str.upper, GAPS)])
_NOT_BARE = re.compile(r"[^-\d.,eE ]|(?<!\S)\.(?!\S)")
_WRITTEN_GAP = re.compile(r"(?<!\S)(NA|N/A|NaN|nan|NULL|null|\.)(?!\S)")
_ONE_WAY = re.compile(r"[.,](\d\d?|\d{4,})\b|(?<!\d)0[.,]")
_MONTH = re.compile(r"\d\d?\.(19|20)\d\d\b")
_FLAG = r"^(.*\d|:)( ?\*+| ?†| [bcdefnpruz]{1,3}| [sBEJ])$"  # as statistical offices and labs use
_NOT_ONLY_WORDS = r"(?i)^\W*[\d０-９][^/:-]*(e-\d+)?$|[<>(≤≥＜＞]|than |^(true|false)$"
# Short enough to be a laboratory's mark for a limit, and not one for an infinity or a lost sample.
_MARK = re.compile(r"(?!(?i:-?inf|-?∞|nss?$|i[./]?s\.?$|lnr))[^\d\s]{1,4}")
_DASHES = re.compile(r"[-–—?*x]+")


@dataclass(frozen=True, eq=False)
class _Numeric:
    """A column of numbers, whose text awaits the file's decimal mark."""

    name: str
    cells: pa.Array  #: the distinct cells that are text
    kind: Ints
    figures: pa.Array
    reads: dict[str, Mask]  #: which of the figures read with each mark
    place: Ints  #: each row's place among the cells; −1 where it has no text
    typed: Floats

    def by_row(self, cells: pa.Array) -> pa.Array:
        return cells.take(pa.array(self.place, mask=self.place < 0))

    def rows(self, cells: Mask) -> Mask:
        return np.append(cells, False)[self.place]


def convert(
    found: Table, options: Options, log: Log
) -> tuple[pd.DataFrame, dict[str, pa.Array], dict[str, dict[str, float]]]:
    """The typed table, its cells as they were spelt but for a decimal comma, and any limits."""
    grid = found.grid
    spelt = dict(zip(found.names, grid.columns))
    values: dict[str, object] = {}
    waiting: list[_Numeric] = []
    witnesses: list[Witness] = []
    for j, (name, cells) in enumerate(spelt.items()):
        typed = None if grid.numbers is None else grid.numbers[:, j]
        cells, typed = _without_codes(name, _with_signs(name, cells, options), typed, options, log)
        if options.is_text(name):
            values[name] = words(cells)
        elif typed is not None and np.isnan(typed).sum() == cells.null_count:
            values[name] = _whole(typed)
        elif typed is None and (plain := _bare_numbers(cells, grid, options)):
            values[name], text, mark, one_way = plain
            witnesses += [Witness(name, cells, mark if one_way else None)] if mark else []
            spelt[name] = pc.coalesce(text, spelt[name]) if mark == "," else spelt[name]
        elif isinstance(column := _classify(name, cells, typed, grid, options, log), _Numeric):
            waiting.append(column)
            witnesses += _witness(column)
        else:
            values[name] = column
    mark = options.decimal or spelling.decimal_mark(witnesses, grid, options, log)
    if mark == ",":
        log.notes.append("The decimal mark is a comma.")
    contrary = {w.name: w for w in witnesses if w.needs == OTHER[mark]}
    for column in waiting:
        name = column.name
        if name in contrary and not (options.decimal and contrary[name].sure):
            log.notes.append(f"Column {name!r} does not fit the decimal mark, and is read as text.")
            values[name] = words(spelt[name]).replace("", None)
            continue
        values[name] = _numbers(column, mark, grid, options, log)
        if mark == ",":
            pointed = column.by_row(spelling.with_point(column.cells, mark))
            spelt[name] = pc.if_else(column.rows(column.reads[mark]), pointed, spelt[name])
    limits = {kind: _limits(found.names, row, mark) for kind, row in found.limits.items()}
    return pd.DataFrame({name: values[name] for name in spelt}, copy=False), spelt, limits


def words(cells: pa.Array) -> pd.Series:
    return pd.Series(pd.array(cells, dtype="str"))


def _without(cells: pa.Array, where: pa.Array | Mask) -> pa.Array:
    return pc.if_else(where, _NULL, cells)


def _floats(cells: pa.Array) -> Floats:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _whole(numbers: Floats) -> np.ndarray:
    """Integers, if all of these are."""
    whole = (np.floor(numbers) == numbers).all() and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if whole else np.ascontiguousarray(numbers)


def _with_signs(name: str, cells: pa.Array, options: Options) -> pa.Array:
    """A column of numbers with < and > for the user's own marks: 0.5L becomes <0.5, and L <."""
    for sign, marks in (("<", options.below), (">", options.above)):
        if marks and not options.is_text(name) and matches(cells, r"^[\d.,]+$").any():
            mark = "|".join(re.escape(str(each)).replace("\\ ", " ") for each in marks)
            pattern = rf"(?i)^(?:([\d.,]*) ?(?:{mark})|(?:{mark}) ?([\d.,]+))$"
            cells = pc.replace_substring_regex(cells, pattern, rf"{sign}\1\2")
    return cells


def _without_codes(
    name: str, cells: pa.Array, typed: Floats | None, options: Options, log: Log
) -> tuple[pa.Array, Floats | None]:
    cells = _without(cells, pc.equal(cells, _EMPTY))
    if not (codes := options.codes(name)):
        return cells, typed
    known = pa.array([str(code).lower() for code in codes])
    coded = pc.is_in(pc.utf8_lower(cells), known).to_numpy(zero_copy_only=False)
    for number in code_numbers(codes):  # -99 is also -99.0 and -99,00
        whole, _, fraction = f"{number:.15g}".replace("-", "[-−]").partition(".")
        zeros = "0*" if matches(cells, r"^-?(0|\d{4,})[.,]\d{3}$").any() else "(0|00|0000+)"
        pattern = f"{whole}[.,]{fraction}0*" if fraction else f"{whole}([.,]{zeros})?"
        coded |= matches(cells, f"^{pattern}$".replace("e+", r"e\+"))
        if typed is not None:
            coded |= typed == number
    if coded.any():
        log.notes.append(f"Column {name!r}: {coded.sum():,} cells hold a declared missing code.")
    return _without(cells, coded), None if typed is None else np.where(coded, np.nan, typed)


def _bare_numbers(
    cells: pa.Array, grid: Grid, options: Options
) -> tuple[np.ndarray, pa.Array, str, bool] | None:
    """The usual case, quickly: bare numbers whose first cells can be read in only one way.

    Gives the numbers, their text with a point, any decimal mark, and whether that is certain.
    """
    head = " ".join(filter(None, cells[:100].to_pylist()))
    mark = "," if grid.separator != "," and "," in head else "."
    if options.decimal not in (None, mark) or (mark == "," and _contains(cells, ".")):
        return None
    text = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    if _NOT_BARE.search(head):
        if _NOT_BARE.search(_WRITTEN_GAP.sub("", head)):
            return None
        text = _without(text, pc.is_in(text, _GAPS))
    try:
        numbers = _floats(text)
    except pa.ArrowInvalid:
        return None
    if np.isinf(numbers).any():
        return None
    fractional = bool((np.floor(numbers) < numbers).any())
    if (not fractional or _MONTH.match(head)) and spelling.is_label(pc.unique(cells)):
        return None
    one_way = bool(_ONE_WAY.search(head))
    settled = one_way or options.decimal or grid.separator == ","
    if not settled and _contains(cells, mark):
        return None
    if not fractional and not text.null_count:
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = text.cast(pa.int64()).to_numpy(zero_copy_only=False, writable=True)
    return numbers, text, mark if fractional else "", one_way


def _contains(cells: pa.Array, mark: str) -> bool:
    anywhere = mark.encode() in bytes(cells.buffers()[2] or b"")  # far quicker, and usually enough
    return anywhere and bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _classify(
    name: str, text: pa.Array, typed: Floats | None, grid: Grid, options: Options, log: Log
) -> _Numeric | pd.Series:
    """A column's numbers in both readings or, if it is not of numbers, its final values."""
    typed = np.full(len(text), np.nan) if typed is None else typed
    known = ~np.isnan(typed)
    encoded = (_without(text, known) if known.any() else text).dictionary_encode()
    cells, place = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    counts = np.bincount(place + 1, minlength=len(cells) + 1)[1:]
    worded = any(cell[0] != "#" and cell.lower() not in GAPS for cell in cells[:20].to_pylist())
    if worded and not known.any() and not matches(cells, _NOT_ONLY_WORDS).any():
        return _text(name, text, cells, grid, log)
    flagged = matches(cells, _FLAG) & ~matches(cells, " nd$")
    kind, figures = split(
        pc.replace_substring_regex(cells, _FLAG, r"\1") if flagged.any() else cells
    )
    said = {cell.lower() for cell in cells.filter(kind != Cell.GAP)[:7].to_pylist()}
    if said and said <= {"true", "false"} and not known.any():
        truths = _without(text, is_gap(text)).cast(pa.bool_())
        return pd.Series(truths.to_pylist(), dtype="boolean" if truths.null_count else bool)
    reads = {mark: matches(figures, grammar) for mark, grammar in GRAMMARS.items()}
    number = reads["."] | reads[","]
    stray = figures.is_valid().to_numpy(zero_copy_only=False) & ~number
    numbers, strays = counts[number].sum() + known.sum(), counts[stray].sum()
    limited = np.isin(kind, [Cell.BELOW, Cell.ABOVE]) & ~stray
    many_values = number.sum() + len(np.unique(typed[known])) > 12
    odd = cells.filter(stray)[:9].to_pylist()
    plausible = (
        strays <= min(numbers, max(2, numbers / 20))
        or (many_values and (strays <= numbers or len(odd) <= 3))
        or (numbers and all(_DASHES.fullmatch(each) or NO_ANSWER.fullmatch(each) for each in odd))
    )
    labels = (not limited.any() and spelling.is_label(cells)) or (
        (strays or flagged.any()) and name_hint(name) == "id"
    )
    if labels or not plausible or flagged.sum() > max(2, 0.9 * (kind != Cell.GAP).sum()):
        if numbers > strays and not labels:
            log.notes.append(
                f"Column {name!r} mixes numbers with words, and is read as categories."
            )
        return _text(name, text, cells, grid, log)
    column = _Numeric(name, cells, kind, figures, reads, place, typed)
    if flagged.any():
        _flags(column, flagged, grid, options, log)
    if errors := counts[matches(pc.utf8_lower(cells), ERROR)].sum():
        log.notes.append(f"Column {name!r}: {counted(errors, 'spreadsheet error')} read as gaps.")
    return column


def _text(name: str, text: pa.Array, cells: pa.Array, grid: Grid, log: Log) -> pd.Series:
    if len(odd := cells.filter(matches(cells, r"(?i)^(['#.:…]|<?n/?\.?a|null|err:)"))):
        if (errors := matches(pc.utf8_lower(odd), ERROR)).any():
            broken = pc.is_in(text, odd.filter(errors))
            count = counted(pc.sum(broken).as_py(), "spreadsheet error")
            log.notes.append(f"Column {name!r}: {count} read as gaps.")
            text = _without(text, broken)
        if kept := odd.filter(is_gap(odd) & ~errors).to_pylist():
            log.notes.append(
                f"Column {name!r} keeps {listing(kept)} as text. If it means missing, give "
                f"{option('missing', kept)}."
            )
        if grid.separator and matches(odd, "^'").any():
            text = unguard(text)
    return words(text)


def _witness(column: _Numeric) -> list[Witness]:
    needs: list[str | None] = [
        mark for mark in ".," if (column.reads[mark] & ~column.reads[OTHER[mark]]).any()
    ]
    marked = (matches(column.figures, "[.,]") & column.reads["."]).any()
    limits = bool(np.isin(column.kind, [Cell.BELOW, Cell.ABOVE]).any())
    witnesses = []
    for mark in needs or ([None] if marked else []):
        figures = _without(column.figures, ~column.reads[mark or "."])
        witnesses.append(Witness(column.name, column.by_row(figures), mark, limits))
    return witnesses


def _flags(column: _Numeric, flagged: Mask, grid: Grid, options: Options, log: Log) -> None:
    rows = column.rows(flagged)
    if options.flags == "drop":
        log.notes.append(f"Column {column.name!r}: dropped {counted(rows.sum(), 'flag')}.")
    elif not any("beside a number" in problem for problem in log.problems):
        row = int(np.argmax(rows))
        log.problems.append(
            f"Column {column.name!r} has a mark beside a number: "
            f"{quote_cell(column.cells[column.place[row]].as_py())} in row {grid.rows[row]}. If "
            f"such marks are flags, as for a provisional figure, give {option('flags', 'drop')}."
        )


def _refuse_strays(column: _Numeric, stray: Mask, grid: Grid, options: Options, log: Log) -> None:
    name, rows = column.name, column.rows(stray)
    row = int(np.argmax(rows))
    found = column.cells.filter(stray).to_pylist()
    word = column.cells[column.place[row]].as_py()
    what = "an infinity," if word.lower().lstrip("+-−") in ("inf", "infinity", "∞") else "the text"
    others = f" (and {rows.sum() - 1:,} more cells are not numbers)" if rows.sum() > 1 else ""
    log.problems.append(
        f"Column {name!r} holds numbers, but row {grid.rows[row]} has {what} {quote_cell(word)}"
        f"{others}. Correct the cell, or give {option('text', [*options.text, name])} if the "
        "column holds labels."
    )
    marks = [re.sub(r" ?[.,]?\d[\d.,]* ?", "", cell) for cell in found[:200]]
    log.marks += [mark for mark in marks if _MARK.fullmatch(mark) and not NO_ANSWER.match(mark)]
    # A cell such as "about 5" says something, and making it a gap would bias the column.
    if len(found) <= 8 and not matches(column.cells.filter(stray), r"\d").any():
        log.suspects.setdefault(name, []).extend(found)


def _numbers(column: _Numeric, mark: str, grid: Grid, options: Options, log: Log) -> object:
    name, reads = column.name, column.reads[mark]
    figures = _without(column.figures, ~reads)
    bare = spelling.bare(figures, mark)
    numbers = _floats(bare)
    stray = column.figures.is_valid().to_numpy(zero_copy_only=False) & ~reads
    if (stray := stray | np.isinf(numbers)).any():
        _refuse_strays(column, stray, grid, options, log)
    if _contains(figures, OTHER[mark]):
        log.notes.append(f"Column {name!r}: {OTHER[mark]!r} is read as setting off thousands.")
    known = ~np.isnan(column.typed)
    if matches(figures, f"[{spelling.UNITS}]").any():
        spelling.check_units(name, column.by_row(figures), known, grid, log)
    coded = np.isin(numbers, code_numbers(options.codes(name))) & (column.kind == Cell.NUMBER)
    limited = np.isin(column.kind, [Cell.BELOW, Cell.ABOVE]) & ~stray
    numbers[coded | limited] = np.nan
    merged = np.where(known, column.typed, np.append(numbers, np.nan)[column.place])
    if not limited.any():
        return merged if _contains(bare, ".") else _whole(merged)
    log.measured[name] = merged
    log.notes.append(
        f"Column {name!r} has {counted(column.rows(limited).sum(), 'cell')} below or above a "
        "limit, which only impute_parts can use."
    )
    sign = pa.array(
        np.select([column.kind == Cell.BELOW, column.kind == Cell.ABOVE], ["<", ">"], "")
    )
    stated = pc.binary_join_element_wise(sign, _without(bare, coded), _EMPTY)
    cells = pc.coalesce(stated, _without(column.cells, ~limited))
    exact = pa.array(column.typed[known]).cast(pa.string())  # the shortest that reads back
    text = column.by_row(cells)
    return words(pc.replace_with_mask(text, pa.array(known), exact) if len(exact) else text)


def _limits(names: list[str], row: Grid, mark: str) -> dict[str, float]:
    _, figures = split(pa.concat_arrays(row.columns))
    numbers = _floats(spelling.bare(_without(figures, ~matches(figures, GRAMMARS[mark])), mark))
    if row.numbers is not None:
        numbers = np.where(np.isnan(row.numbers[0]), numbers, row.numbers[0])
    return {name: limit for name, limit in zip(names, numbers.tolist()) if limit > 0}
