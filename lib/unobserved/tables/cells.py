"""Deciding what each column of text holds: numbers, truth values or words.

The decimal mark belongs to the file, so a column that reads either way (``1,234``) follows the
columns that read only one way. Where nothing settles it, we ask.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unobserved.core.errors import InputError, listing
from unobserved.core.frames import fold
from unobserved.core.names import name_hint
from unobserved.numerics.arrays import Mask
from unobserved.tables.layout import Grid
from unobserved.tables.options import Options

_NO_NUMBER = pa.array(["na", "n/a", ".", "#n/a", "nan", "null", "<na>"])
_UNIT = "[%$€£¥]"
_SPACE = "[ '’]"


def _grammar(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}((({thousands}\d\d)*{thousands}\d{{3}})+|({_SPACE}\d{{3}})+)"
    number = rf"((\d+|{grouped})({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?"
    return rf"^(<\s*)?[-+−]?([$€£¥]{_SPACE}?-?)?{number}({_SPACE}?{_UNIT})?$"


_GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.").replace(r"(\.\d\d)*", "")}
_DECIMALS_OR_THOUSANDS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass(frozen=True)
class _Numeric:
    """A column of numbers, and which of its cells read with each decimal mark."""

    name: str
    cells: pa.Array
    reads: dict[str, Mask]

    def needs(self, mark: str) -> Mask:
        """The cells that read with this mark and not with the other."""
        return self.reads[mark] & ~self.reads[",."[mark == ","]]


def convert(grid: Grid, options: Options, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The typed table, and the same cells as the file spelt them but for a decimal comma."""
    as_text = set(map(fold, options.text))
    values: dict[str, pd.Series] = {}
    spelt = dict(zip(grid.names, grid.columns))
    open_to_doubt: list[_Numeric] = []
    evidence: dict[str, list[str]] = {".": [], ",": [], "": []}
    for name, cells in zip(grid.names, grid.columns):
        cells = _without_codes(name, cells, options.missing, notes)
        if fold(name) in as_text:
            values[name] = _words(cells)
        elif (plain := _plain(cells, grid, options)) is not None:
            values[name], text, mark = plain
            evidence[mark].append(f"column {name!r} has the decimal mark {mark!r}")
            spelt[name] = pc.coalesce(text, spelt[name])
        elif isinstance(found := _survey(name, cells, grid, notes), _Numeric):
            open_to_doubt.append(found)
        else:
            values[name] = found
    mark = options.decimal or _decimal_mark(open_to_doubt, evidence, grid)
    if mark == ",":
        notes.append("The decimal mark is a comma.")
    for column in open_to_doubt:
        values[column.name] = _numbers(column, mark, grid, notes)
        if mark == ",":
            cells = spelt[column.name]
            spelt[column.name] = pc.if_else(column.reads[mark], _with_point(cells, mark), cells)
    table = pd.DataFrame({name: values[name] for name in grid.names}, copy=False)
    return table, pd.DataFrame({name: _words(cells) for name, cells in spelt.items()}, copy=False)


def code_numbers(codes: Sequence[str | float]) -> list[float]:
    """Those of the user's missing codes that are numbers."""
    numbers = pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce")
    return numbers.dropna().tolist()


def _without_codes(
    name: str, cells: pa.Array, codes: Sequence[str | float], notes: list[str]
) -> pa.Array:
    cells = _blank(cells, pc.equal(cells, ""))
    if not codes:
        return cells
    coded = pc.is_in(pc.utf8_lower(cells), pa.array([str(code).lower() for code in codes]))
    for number in code_numbers(codes):  # -99 is also -99.0 and -99,00
        whole, _, fraction = f"{number:.15g}".partition(".")
        pattern = f"^{whole}[.,]{fraction}0*$" if fraction else f"^{whole}([.,](0|00|0000+))?$"
        coded = pc.or_kleene(coded, pc.match_substring_regex(cells, pattern.replace("+0", r"\+0")))
        if not fraction and _count(cells, r"^-?(0|\d{4,})[.,]\d{3}$"):  # three decimals
            coded = pc.or_kleene(coded, pc.match_substring_regex(cells, f"^{whole}[.,]000$"))
    if count := pc.sum(coded).as_py():
        notes.append(f"Column {name!r}: {count:,} cells hold a declared missing code.")
    return _blank(cells, coded)


def _blank(cells: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, pa.scalar(None, pa.string()), cells)


def _matches(cells: pa.Array, pattern: str) -> Mask:
    found = pc.match_substring_regex(cells, pattern)
    return pc.fill_null(found, False).to_numpy(zero_copy_only=False)


def _count(cells: pa.Array, pattern: str) -> int:
    return int(_matches(cells, pattern).sum())


def _words(cells: pa.Array) -> pd.Series:
    return pd.Series(pd.array(cells, dtype="str"))


def _cast(cells: pa.Array) -> pd.Series:
    floats = pc.cast(cells, pa.float64())
    if not cells.null_count and pc.all(pc.equal(pc.floor(floats), floats)).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            return pd.Series(
                pc.cast(cells, pa.int64()).to_numpy(zero_copy_only=False, writable=True)
            )
    return pd.Series(floats.to_numpy(zero_copy_only=False, writable=True))


def _plain(cells: pa.Array, grid: Grid, options: Options) -> tuple[pd.Series, pa.Array, str] | None:
    """The usual case, quickly: bare numbers whose first cells can be read in only one way.

    Gives the numbers, their text with a decimal point, and any decimal mark that they had.
    """
    head = cells[:200]
    bare = _blank(head, pc.is_in(pc.utf8_lower(head), _NO_NUMBER))
    mark = "," if grid.separator != "," and _count(bare, ",") else "."
    if _count(bare, r"[^-\d.,eE]") or (mark == "," and _holds(cells, ".")):
        return None
    text = pc.replace_substring(cells, mark, ".") if mark == "," else cells
    try:
        words = bare.null_count > head.null_count
        numbers = _cast(_blank(text, pc.is_in(pc.utf8_lower(text), _NO_NUMBER)) if words else text)
    except pa.ArrowInvalid:
        return None
    fractional = bool((np.floor(numbers) < numbers).any())
    if np.isinf(numbers).any() or (not fractional and _is_id(cells)):
        return None
    if options.decimal:
        settled = options.decimal == mark
    else:
        settled = mark == "." and grid.separator in (",", None)
        settled |= _count(bare, r"\d[.,]\d") > _count(bare, _DECIMALS_OR_THOUSANDS)
    if not settled and _holds(cells, mark):
        return None
    return numbers, text, mark if fractional else ""


def _holds(cells: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _is_id(cells: pa.Array) -> bool:
    """Leading zeros, or more digits than a float holds, make a label and not a quantity."""
    return bool(_count(pc.unique(cells), r"^(0\d+|\d{16,})$")) and not _count(cells, r"\d[.,]\d")


def _survey(name: str, words: pa.Array, grid: Grid, notes: list[str]) -> _Numeric | pd.Series:
    """A column's numbers in both readings or, if it is not of numbers, its final values."""
    encoded = pc.dictionary_encode(words)
    lower = pc.utf8_lower(encoded.dictionary)
    absent = pc.is_in(lower, _NO_NUMBER)
    levels = _blank(pc.utf8_normalize(encoded.dictionary, "NFKC"), absent)  # full-width digits
    cells = levels.take(encoded.indices)
    if len(found := lower.filter(pc.invert(absent))) in (1, 2):
        if set(found.to_pylist()) <= {"true", "false"} and not cells.null_count:
            return pd.Series(pc.cast(cells, pa.bool_()).to_numpy(zero_copy_only=False))
        if set(found.to_pylist()) <= {"true", "false"}:
            return pd.Series(pc.cast(cells, pa.bool_()).to_pylist(), dtype="boolean")
    index = pc.fill_null(encoded.indices, len(levels)).to_numpy()
    by_level = {mark: _matches(levels, grammar) for mark, grammar in _GRAMMARS.items()}
    reads = {mark: np.append(each, False)[index] for mark, each in by_level.items()}
    numbers = reads["."] | reads[","]
    strays = pc.is_valid(cells).to_numpy(zero_copy_only=False) & ~numbers
    many_values = (by_level["."] | by_level[","]).sum() > 12
    few_strays = strays.sum() <= max(2, numbers.sum() / 20)
    labels = _is_id(levels) or (strays.any() and name_hint(str(name)) == "id")
    if not labels and strays.sum() <= numbers.sum() and (few_strays or many_values):
        if strays.any():
            _refuse_stray(name, cells, strays, grid)
        return _Numeric(name, cells, reads)
    if numbers.sum() > strays.sum() and not labels:
        notes.append(f"Column {name!r} mixes numbers with words, and is read as categories.")
    if pc.any(absent).as_py():
        kept = listing(encoded.dictionary.filter(absent).to_pylist())
        notes.append(f"Column {name!r} keeps {kept} as text. The option missing makes it a gap.")
    return _words(words)


def _refuse_stray(name: str, cells: pa.Array, strays: Mask, grid: Grid) -> None:
    first = int(np.argmax(strays))
    word = cells[first].as_py()
    what = "an infinity," if word.lower().lstrip("+-−") in ("inf", "infinity", "∞") else "the text"
    others = f" (and {strays.sum() - 1:,} more cells are not numbers)" if strays.sum() > 1 else ""
    raise InputError(
        f"column {name!r} holds numbers, but row {grid.rows[first]} has {what} {word!r}{others}. "
        f"Correct the cell; or give missing=[{word!r}] if it means missing, or text=[{name!r}] "
        "if the column holds labels."
    )


def _decimal_mark(columns: list[_Numeric], evidence: dict[str, list[str]], grid: Grid) -> str:
    def example(column: _Numeric, where: Mask) -> str:
        first = int(np.argmax(where))
        return (
            f"column {column.name!r} has {column.cells[first].as_py()!r} in row {grid.rows[first]}"
        )

    commas, points = (
        [example(each, each.needs(mark)) for each in columns if each.needs(mark).any()]
        + evidence[mark]
        for mark in ",."
    )
    if commas and points:
        raise InputError(
            f"{commas[0]}, but {points[0]}. Use one decimal mark throughout, or name a column "
            "of labels in text=[...]."
        )
    if commas:
        return ","
    if not points and grid.separator not in (",", None):
        for column in columns:
            if (marked := _matches(column.cells, "[.,]")).any():
                raise InputError(
                    f"{example(column, marked)}, whose mark may set off decimals or thousands. "
                    "Give the decimal mark: decimal='.' or decimal=','."
                )
    return "."


def _with_point(cells: pa.Array, mark: str) -> pa.Array:
    ungrouped = pc.replace_substring(cells, ",."[mark == ","], "")
    return pc.replace_substring(ungrouped, ",", ".")


def _numbers(column: _Numeric, mark: str, grid: Grid, notes: list[str]) -> pd.Series:
    name, cells = column.name, column.cells
    present = pc.is_valid(cells).to_numpy(zero_copy_only=False)
    if (present & ~column.reads[mark]).any():
        _refuse_stray(name, cells, present & ~column.reads[mark], grid)
    if _count(cells, "," if mark == "." else r"\."):
        notes.append(f"Column {name!r}: {',.'[mark == ',']!r} is read as setting off thousands.")
    units = (
        {unit: _matches(cells, f"[{unit}]") for unit in _UNIT[1:-1]} if _count(cells, _UNIT) else {}
    )
    for unit, marked in units.items():
        unlike = present if unit == "%" else _matches(cells, _UNIT)
        unlike = unlike & ~marked & ~_matches(cells, "^0$")
        if marked.any() and unlike.any():
            raise InputError(
                f"column {name!r} has {unit} in row {grid.rows[np.argmax(marked)]} but not in row "
                f"{grid.rows[np.argmax(unlike)]}, so their units may differ. Write them alike."
            )
        if marked.any():
            notes.append(f"Column {name!r} is in {unit}: the numbers are read without the sign.")
    bare = pc.replace_substring_regex(_with_point(cells, mark), f"{_UNIT}|{_SPACE}|^\\+", "")
    bare = pc.replace_substring(bare, "−", "-")
    if _count(bare, "^<"):  # below a detection limit: not a number, and not a gap
        return _words(bare)
    numbers = _cast(bare)
    if np.isinf(numbers).any():
        _refuse_stray(name, cells, np.isinf(numbers).to_numpy(), grid)
    return numbers
