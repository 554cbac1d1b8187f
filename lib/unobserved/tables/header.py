"""The rows that head a table: its names, in one row or several, and its units."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, option, quote_cell
from unobserved.core.frames import fold
from unobserved.numerics.arrays import Ints, Mask
from unobserved.tables.grid import Excerpt, Grid
from unobserved.tables.options import Log, Options, counted

_PLAIN_NUMBER = re.compile(r"[-+<]?\d+([.,]\d+)*%?")
YEAR = re.compile(r"(19|20)\d\d")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%‰°/$€£¥].*|-|[kcmµμun]?(g|m|m[23²³]|[lL]|mol|M|s|Pa|V|W|Hz)|K|h|t"
    r"|(?i:pp[mbt].*|pct|percent|gpt|wt\b.*|deg.*|mm ?hg|bpm|ntu|ha|ft|lbs?|oz|min|sec|hrs?|yrs?"
    r"|years|months|days|hours|usd|eur|gbp|(ph )?units?|unitless)"
)
_UNITS_LABEL = re.compile(r"#? ?(units?|uom|einheit(en)?|unités?|unidad(es)?|单位)\W*")
_METHOD = r"((analy\w+ )?(method|finish|scheme)( code)?|digest(ion)?)\W*"
_ABOUT_LABEL = re.compile(rf"(tickers?|symbols?|descriptions?|labels?|questions?)\W*|{_METHOD}")
_CHEMICALS = re.compile(
    r"(SiO2|TiO2|Al2O3|Fe2O3|FeO|MnO|MgO|CaO|Na2O|K2O|P2O5|A[gsu]|Ba|C[adoru]|Fe|M[gno]|N[ai]|Pb|Rb"
    r"|Sr|Ti|Z[nr])([ _(]|$)"
)
_SURVEY_TOOL = re.compile(r'\{["\']ImportId["\'].*|Open-Ended Response|Response')


@dataclass(frozen=True, eq=False)
class Header:
    names: list[str]  #: blank where a column has none
    units: list[str]
    width: int  #: how many cells its row was written with
    numeric: Mask  #: the columns that seem to hold numbers


def first_rows(grid: Grid, rows: Ints) -> Excerpt:
    """The first of these rows: enough to see what the columns hold."""
    return grid.excerpt(rows[: np.clip(20_000 // len(grid.columns), 30, 200)])


def count_chemicals(cells: Iterable[str]) -> int:
    return sum(bool(_CHEMICALS.match(cell)) for cell in cells)


def is_assay(heading: np.ndarray) -> bool:
    """Whether the cells at the top of a table name several elements or oxides."""
    return count_chemicals(heading.ravel()) > 2


def find_top(grid: Grid, rows: Ints, excerpt: Excerpt) -> int:
    """Which of these rows is the first that is not a comment or a title."""
    rows = rows[: len(excerpt.text)]
    widths, filled = grid.widths[rows], grid.filled[rows]
    hashed = np.array([cell.startswith("#") for cell in excerpt.text[:, 0]])
    plain = ~hashed | hashed.all()
    length = statistics.mode(widths[plain][::-1].tolist())
    width = filled[plain & (widths == length)].max()
    for top, (cells, below) in enumerate(itertools.pairwise(excerpt.text)):
        count = filled[top] + (not cells[0] and filled[top] == widths[top] - 1)
        words_below = not _numbers(below)
        comment = hashed[top] and (widths[top] != length or words_below)
        title = 2 * count <= width or (words_below and count < min(width, filled[top + 1]))
        if not (comment or title):
            return top
    return len(rows) - 1


def check_names(grid: Grid, rows: Ints, excerpt: Excerpt, top: int) -> None:
    """Refuse a header that may be a row of data."""
    numbers, row = _numbers(excerpt.text[top]), int(grid.rows[rows[top]])
    years = all(map(YEAR.fullmatch, numbers))
    doubtful = (grid.filled[rows[:top]] > 1).any() or not all(map(str.isdigit, numbers))
    if len(numbers) == grid.filled[rows[top]] or (numbers and doubtful and not years):
        lone = grid.separator == "," and grid.widths[rows[top]] == 2 and grid.widths[rows[0]] == 1
        remedy = (
            f"If it is one column with decimal commas, give {option('separator', ';')}."
            if lone
            else f"Give {option('header', row)} if they are names, another row if the names are "
            f"there, or {option('header', 0)} if there are none."
        )
        raise InputError(
            f"Row {row} looks like data, not column names: it holds {quote_cell(numbers[0])}. "
            + remedy
        )


def read_header(
    grid: Grid, rows: Ints, excerpt: Excerpt, top: int, options: Options, log: Log
) -> tuple[Header, Ints]:
    """The header whose main row is `rows[top]`, and the rows that lie below it."""
    numeric = excerpt[top + 1 :].numeric
    excerpt = _over_results(excerpt, top, numeric)
    text, numbers = excerpt.text, grid.rows[rows[: len(excerpt.text)]].tolist()
    first = top - (options.header is None and top > 0 and _continues(text[top - 1], text[top]))
    if options.header is None and first:
        log.notes.append(
            f"Skipped {counted(first, 'line')} above the header, in row {numbers[first]}."
        )
    end = top + 1
    while end < min(len(text) - 1, top + 8) and (
        numbers[end] == options.units or _heads(excerpt, first, end, numeric, options)
    ):
        end += 1
    if options.units is not None and (end == first + 1 or options.units not in numbers[first:end]):
        raise InputError(f"units is {options.units}, but that row does not follow the names.")
    levels = {numbers[j]: text[j].tolist() for j in range(first, end)}
    in_units = [row for row, cells in levels.items() if _are_units(cells, numeric)]
    units_row = options.units or (in_units[-1] if in_units and len(levels) > 1 else 0)
    units = levels.pop(units_row, [""] * len(numeric))
    names = _combine(levels, numeric, options, log)
    if units_row:
        log.notes.append(f"Row {units_row} holds the units.")
        # East and North may stand in the row of units, with nothing above them.
        names, units = (
            [name or unit for name, unit in zip(names, units)],
            [
                unit if name not in ("", unit) and (amounts or _UNIT.fullmatch(unit)) else ""
                for name, unit, amounts in zip(names, units, numeric)
            ],
        )
        units = ["" if _UNITS_LABEL.fullmatch(fold(unit)) else unit for unit in units]
    return Header(names, units, int(grid.widths[rows[first:end]].max()), numeric), rows[end:]


def _over_results(excerpt: Excerpt, top: int, numeric: Mask) -> Excerpt:
    """Move each heading that spans a column of signs and a column of numbers onto the numbers."""
    start = top + 1 + int(np.argmax(excerpt.number[top + 1 :].any(axis=1)))
    body, named = excerpt.text[start:], (excerpt.text[top:start] != "").any(axis=0)
    signs = np.isin(body, ["<", ">"]).any(axis=0)
    spans = (np.isin(body, ["<", ">", "=", ""]).all(axis=0) & named)[:-1] & (numeric & ~named)[1:]
    if not (spans & signs[:-1]).any():
        return excerpt
    order, left = np.arange(len(named)), np.flatnonzero(spans)
    order[left], order[left + 1] = left + 1, left
    arrays: list[np.ndarray] = [excerpt.text, excerpt.number, excerpt.word]
    text, number, word = (np.vstack([each[:start, order], each[start:]]) for each in arrays)
    return Excerpt(text, number, word)


def _numbers(cells: Iterable[str]) -> list[str]:
    return list(filter(_PLAIN_NUMBER.fullmatch, cells))


def _distinct(names: Iterable[str]) -> bool:
    names = list(names)
    return all(names) and len(set(names)) == len(names)


def _label(cells: Sequence[str]) -> str:
    return fold(next(filter(None, cells), ""))


def _are_units(cells: Sequence[str], numeric: Mask) -> bool:
    if _UNITS_LABEL.fullmatch(_label(cells)):
        return True
    if re.fullmatch(_METHOD, _label(cells)):  # whose codes, such as 4A/MS, may look like units
        return False
    above = [cell for cell in itertools.compress(cells, numeric) if cell]
    units = sum(bool(_UNIT.fullmatch(cell)) and len(cell) < 16 for cell in above)
    return 2 * units > len(above) and set(above) != {"-"}


def _continues(above: Sequence[str], cells: Sequence[str]) -> bool:
    """Whether the row above a header, which has too few cells to be one, is its upper level."""
    named = [(upper, lower) for upper, lower in zip(above, cells) if upper or lower]
    upper, lower = named[0]
    if upper not in ("", lower) and lower:
        return False
    under = [lower for upper, lower in named if upper]
    units = len(under) > 1 and any(
        all(map(_UNIT.fullmatch, each)) for each in (under, [*filter(None, above)])
    )
    return units or not _distinct(lower for _, lower in named[1:])


def _heads(excerpt: Excerpt, first: int, row: int, numeric: Mask, options: Options) -> bool:
    """Whether a row below the names belongs to the header."""
    cells, below = excerpt.text[row], excerpt.text[row + 1 :]
    if any(cell.startswith(('{"ImportId', "{'ImportId")) for cell in (*cells[:3], *below[0, :3])):
        return True
    if excerpt.number[row, numeric].any():  # years may divide columns that share a name
        years = [all(map(YEAR.fullmatch, each[numeric])) for each in (cells, below[0])]
        return years == [True, False] and not _distinct(excerpt.text[first, numeric])
    declared = options.words()
    said = np.array([fold(cell) not in declared for cell in cells]) & excerpt.word[row]
    if (said & numeric).any():  # and unlike a stray word, it is not met again
        return not ((below == cells) & said & numeric).any()
    if row == first + 1 and numeric.any():
        return any(map(_SURVEY_TOOL.fullmatch, cells))
    if row == first + 1:  # in a table of words, only names that come in runs tell of a lower level
        runs = sum(left == right != "" for left, right in itertools.pairwise(excerpt.text[first]))
        return runs > 1 and _distinct(cells) and not (below == cells).any()
    # The name of the rows, as in "Date,,", closes a header of several levels.
    place = int(np.argmax(cells != ""))
    digits = [bool(re.search(r"\d", cell)) for cell in (cells[place], below[0, place])]
    return any(numeric) and not any(cells[numeric]) and digits == [False, True]


def _combine(levels: dict[int, list[str]], numeric: Mask, options: Options, log: Log) -> list[str]:
    """One name for each column: the first level that tells them apart, or all of them joined."""
    (_, names), *lower = levels.items()
    if not lower:
        return names
    from_tool = any(_SURVEY_TOOL.fullmatch(cell) for _, cells in lower for cell in cells)
    main = numeric if numeric.any() and not from_tool else np.any(list(levels.values()), axis=0)
    for row, cells in lower:
        words = list(itertools.compress(cells, main))
        if not any(words) and not from_tool:
            names = [cell or name for name, cell in zip(names, cells)]
        elif _distinct(itertools.compress(names, main)):
            phrases = len(words) > 1 and _distinct(words) and all(" " in word for word in words)
            if not (from_tool or phrases or _ABOUT_LABEL.fullmatch(_label(cells))):
                _refuse_words(row, names, cells, main, options, log)
            names = [name or cell for name, cell in zip(names, cells)]
        elif _distinct(words) and not from_tool:
            own = [name and names.count(name) == 1 and not m for name, m in zip(names, main)]
            names = [name if o else cell or name for name, cell, o in zip(names, cells, own)]
        else:
            spread = pd.Series(names).replace("", None).ffill().fillna("")
            names = [
                " ".join(dict.fromkeys([upper, cell])).strip() if cell else name
                for name, upper, cell in zip(names, spread, cells)
            ]
    log.notes.append(f"Rows {min(levels)} to {max(levels)} head the columns, and are not data.")
    return names


def _refuse_words(
    row: int, names: list[str], cells: list[str], numeric: Mask, options: Options, log: Log
) -> None:
    words = {name: cell for name, cell in itertools.compress(zip(names, cells), numeric) if cell}
    log.suspects |= {name: [word] for name, word in words.items()}
    log.problems.append(
        f"Row {row} holds words, such as {quote_cell(next(iter(words.values())))}, above columns "
        f"of numbers. Give {option('units', row)} if they are units, {option('header', row)} if "
        f"they are the names, or {option('skip', [*options.skip, row])} if they describe them."
    )


def make_distinct(names: list[str], options: Options, log: Log) -> list[str]:
    twice = [name for name, count in Counter(names).items() if count > 1]
    if not twice:
        return names
    if options.duplicates == "refuse":
        log.problems.append(
            f"More than one column is named {listing(twice)}. Rename one, or give "
            f"{option('duplicates', 'number')} to number them."
        )
    log.notes.append(f"Numbered the columns that share the name {listing(twice)}.")
    taken = set(names)
    distinct: dict[str, None] = {}
    for name in names:
        if name in distinct:
            name = next(new for n in itertools.count(2) if (new := f"{name} ({n})") not in taken)
            taken.add(name)
        distinct[name] = None
    return list(distinct)
