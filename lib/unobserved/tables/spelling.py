"""How a file spells its numbers: the decimal mark, thousands, and signs of a unit.

A column that reads either way (``1,234``) follows those that read only one way, unless their marks
could be something else, as in a multiple choice ``1,2``. Where nothing settles it, we ask.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unobserved.core.cells import matches
from unobserved.core.errors import option, quote_cell
from unobserved.numerics.arrays import Mask
from unobserved.tables.grid import Grid
from unobserved.tables.options import Log, Options

OTHER = {".": ",", ",": "."}
UNITS = "%$€£¥"
EITHER_WAY = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_SPACE = "[ '’]"


def _grammar(decimal: str, grouping: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({grouping}|({_SPACE}\d{{3}})+)"
    number = rf"((\d+|{grouped})({decimal}\d*)?|{decimal}\d+)(e[-+]?\d+)?"
    return rf"^[-+]?([$€£¥]{_SPACE}?-?)?{number}({_SPACE}?[{UNITS}])?$"


GRAMMARS = {".": _grammar(r"\.", r"((,\d\d)*,\d{3})+"), ",": _grammar(",", r"(\.\d{3})+")}
# Marks that need not be decimal: choices, times of day, days and months, and numbered sections.
_CODES = [
    r"^([1-9],[1-9]|[1-9],1\d|\d+)$",
    r"^([0-2]?\d|3[01])\.[0-5]\d$",
    r"^(19|20)\d\d\.\d\d?$|^\d\d?\.(19|20)\d\d$",
    r"^[1-9](\.[1-9])?$",
]


@dataclass(frozen=True, eq=False)
class Witness:
    """A column with marks in its numbers, and the one mark that it reads with, if only one."""

    name: str
    cells: pa.Array
    needs: str | None
    limits: bool = False  #: whether it has cells past a limit, as no code would

    @property
    def sure(self) -> bool:
        """Whether its mark can only be a decimal mark."""
        cells = pc.unique(self.cells).drop_null()
        return self.limits or not any(matches(cells, code).all() for code in _CODES)

    def example(self, grid: Grid) -> str:
        marked = matches(self.cells, r"\d[.,]\d")
        clear = marked & ~matches(self.cells, EITHER_WAY)
        row = int(np.argmax(clear if self.needs and clear.any() else marked))
        return f"{self.name!r} has {quote_cell(self.cells[row].as_py())} in row {grid.rows[row]}"


def decimal_mark(witnesses: list[Witness], grid: Grid, options: Options, log: Log) -> str:
    """The file's decimal mark."""
    commas, points, either = ([w for w in witnesses if w.needs == m] for m in (",", ".", None))
    if points and grid.separator == "," and not any(w.sure for w in commas):
        return "."
    if commas and points:
        doubted = min(commas, points, key=lambda side: (any(w.sure for w in side), len(side)))
        names = [*options.text, *(witness.name for witness in doubted)]
        log.problems.append(
            f"Column {commas[0].example(grid)}, but {points[0].example(grid)}. Use one decimal "
            f"mark throughout, or give {option('text', names)} if those are labels."
        )
        return OTHER[str(doubted[0].needs)]
    remedy = f"Give the decimal mark: {option('decimal', '.')} or {option('decimal', ',')}."
    by_point = grid.separator in (",", None)  # unless the cells say otherwise
    if by_point and not commas:
        return "."
    if either and (grid.separator == "," or not any(w.sure for w in commas + points)):
        example = either[0].example(grid)
        log.problems.append(
            f"Column {example}, whose mark may set off decimals or thousands. {remedy}"
        )
    elif by_point and not any(w.sure for w in commas):
        example = commas[0].example(grid)
        log.problems.append(f"Column {example}, which may be a decimal or a list. {remedy}")
    return "," if commas else "."


def is_label(cells: pa.Array) -> bool:
    """Whether distinct cells that look like numbers are ids, months such as 01.2024, or lists."""
    cells = cells.drop_null()
    if not matches(cells, r"^0\d|\d{16}|\.(19|20)\d\d$|,.*,").any():
        return False
    if not matches(cells, r"\d[.,]\d").any():
        return bool(matches(cells, r"^(0\d+|\d{16,})$").any())
    if matches(cells, r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$").all():
        months = {re.sub(r"\..*", "", cell) for cell in cells.to_pylist()}
        return len(months) > 2 or all(len(month) == 2 for month in months)
    return bool(matches(cells, r"^\d\d?(,\d\d?)*$").all() and matches(cells, ",.*,").any())


def with_point(cells: pa.Array, mark: str) -> pa.Array:
    return pc.replace_substring(pc.replace_substring(cells, OTHER[mark], ""), ",", ".")


def bare(figures: pa.Array, mark: str) -> pa.Array:
    """Numbers with nothing but their digits, sign, point and exponent."""
    text = pc.replace_substring_regex(with_point(figures, mark), f"[{UNITS}]|{_SPACE}|^\\+", "")
    return pc.replace_substring_regex(text, r"^(-?)0+(\d)", r"\1\2")


def check_units(name: str, figures: pa.Array, typed: Mask, grid: Grid, log: Log) -> None:
    """Refuse a column in which only some cells are per cent, or which mixes currencies."""
    if not (signed := matches(figures, f"[{UNITS}]")).any():
        return
    present = (matches(figures, "[1-9]") | typed) | signed
    for unit in UNITS:
        marked = matches(figures, f"[{unit}]")
        unlike = (present if unit == "%" else signed) & ~marked
        if marked.any() and unlike.any():
            log.problems.append(
                f"Column {name!r} has {unit} in row {grid.rows[np.argmax(marked)]} but not in row "
                f"{grid.rows[np.argmax(unlike)]}, so their units may differ. Write them alike."
            )
            return
        if marked.any():
            log.notes.append(
                f"Column {name!r} is in {unit}: its numbers are read without the sign."
            )
