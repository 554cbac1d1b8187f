"""Which columns of a table are its parts.

Parts that add up to a constant, or to another column, identify themselves, whatever they are
called. So does a column with non-detects. Only where the values cannot tell do names decide.
"""

import re
from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from unobserved.compositions.sums import find_closure, usual_miss
from unobserved.compositions.units import factors, largest
from unobserved.core.cells import Cell, Cells
from unobserved.core.columns import Columns
from unobserved.core.errors import InputError, listing, option, warn
from unobserved.core.frames import fold
from unobserved.numerics.arrays import Floats, Mask

_ROWS = 4_000  # enough to find complete rows among
_OTHER = re.compile(
    r"((grand|row|sample) )?(totals?|sum|site|station|sample|subject|batch|plot|year|month|date"
    r"|depth|age|sex|lat|latitude|lon|long|longitude|easting|northing|[xy] ?coo(rd)?|elev|elevation"
    r"|altitude|ph|eh|temp|temperature|weight|density|conductivity|from|to|length|unnamed)"
    r"( ?(no|nr|number|code|name|from|to|c?m|ft|k?g|ma|wt|h2o|water|cacl2|\d+))*"
    r"|.* (lod|loq|m?dl|limit|err|error|sd|se|rsd)|.*(合计|总计|总和|站点).*"
)
_ELEMENT = (
    "A[cglrstu]|B[aeir]?|C[adelorsu]?|Dy|E[ru]|Fe?|G[ade]|H[efgo]?|I[nr]?|Kr?|L[aiu]|M[gno]"
    "|N[abdei]?|Os?|P[abdmortu]?|R[abehnu]|S[bceimnr]?|T[abcehilm]|U|V|W|Xe|Yb?|Z[nr]"
)
_FORMULA = re.compile(rf"(({_ELEMENT})\d*)+[Tt]?|(?i:({_ELEMENT})(\d?O\d?T?)?|LOI|T[IO]?C)")


class Selection(NamedTuple):
    parts: list[Hashable]
    summed: list[Hashable]  # those that close; none, if no set of columns does
    total: Hashable | None  # the column that they add up to, if it is not a constant


def select_parts(
    cells: dict[Hashable, Cells],
    columns: Columns,
    *,
    named: list[Hashable] | None,
    measured: Collection[Hashable],
    powers: dict[Hashable, int],
    zeros_known: bool,
    total: Hashable | None,
) -> Selection:
    """Choose among the columns of `cells`, or see which of the `named` ones close.

    `measured` are those with a stated limit, `powers` their units, and `total` the column that the
    user named as the total.
    """
    censored = [name for name, each in cells.items() if _censored(each)]
    sure = {name for name in {*censored, *measured, *powers} if not _OTHER.fullmatch(_words(name))}
    names = [
        name
        for name in cells
        if name in (named or [total]) or name not in columns.declared or columns[name].quantity
    ]
    chemical = _chemical([name for name in names if name != total])
    sure |= chemical
    rest = {name: cells[name] for name in names if name != total}
    amounts = _amounts(rest, columns, sure) if named is None else named
    likely = [name for name in amounts if name in sure] if chemical and not named else amounts
    found = Selection(likely, [], None)
    index = pd.Index(names, tupleize_cols=False)
    scale = factors(powers, names, largest(powers, likely))
    values = _known(cells, index, scale, index.isin(likely), zeros_known)
    varied = np.array([len(np.unique(each[each >= 0][:200])) > 2 for each in values.T], dtype=bool)
    is_likely, is_total = index.isin(likely), index.isin([total])
    joins = is_likely if named else (is_likely | varied) & ~is_total
    totals = is_total if total is not None else varied & ~index.isin(named or [])
    if (signs := find_closure(values, is_likely, joins, totals)) is not None:
        summed = list(index[signs > 0])
        parts = named or [name for name in names if name in {*summed, *sure.intersection(likely)}]
        total = next(iter(index[signs < 0]), None)
        column = values[:, signs < 0][values[:, signs < 0] > 0]
        steady = len(column) and usual_miss(column - np.median(column)) <= 1e-9 * column.max()
        parts = [name for name in parts if name != total]
        found = Selection(parts, summed, None if steady else total)
        if not named:
            _refuse_two_wholes(values, index, signs > 0, is_likely & ~index.isin([*parts, total]))
    doubtful = [name for name in amounts if name not in found.parts and name != total]
    if gappy := [name for name in doubtful if (cells[name].kind == Cell.GAP).any()]:
        warn(
            f"The gaps of {listing(gappy)} were left, as the parts appear to be "
            f"{listing(found.parts)}. If that is wrong, name the parts with `parts`."
        )
    return found


def _amounts(cells: dict[Hashable, Cells], columns: Columns, sure: set[Hashable]) -> list[Hashable]:
    """The columns that could be parts, on their own evidence."""
    found, small = [], []
    for name, each in cells.items():
        value = each.value[~np.isnan(each.value)][:500]
        if name in sure:
            found.append(name)
        elif not _OTHER.fullmatch(_words(name)) and columns[name].quantity:
            signed = len(np.unique(value[value < 0])) > max(5, len(value) / 10)
            steady = (
                len(value) > 9
                and value.min() > 0
                and np.mean(abs(value / np.median(value) - 1) < 1e-9) > 0.9
            )
            if not (signed or steady):
                found.append(name)
            if columns[name].kind in ("yes/no", "ordered"):
                small.append(name)
    # A column of a few whole numbers is a part only in a table of counts.
    whole = sum(not (cells[name].value[:_ROWS] % 1 > 0).any() for name in found) if small else 0
    return found if whole > len(found) / 2 else [name for name in found if name not in small]


def _censored(cells: Cells) -> bool:
    return bool(((cells.kind == Cell.BELOW) | (cells.kind == Cell.ABOVE)).any())


def _words(name: Hashable) -> str:
    """A name in lower case, without its punctuation or anything in brackets."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", fold(name))))


def _chemical(names: list[Hashable]) -> set[Hashable]:
    """The names of elements and compounds, if there are enough to make the table an assay."""
    spelt = {}
    for name in names:
        first = re.match(r"(?i:tot(?:al)?[\W_]+)?([^\W_]*)", str(name).strip())
        if first and _FORMULA.fullmatch(first[1]) and not _OTHER.fullmatch(_words(name)):
            spelt[name] = first[1].casefold()
    if "x" in map(_words, names):  # then Y is no element
        spelt = {name: symbol for name, symbol in spelt.items() if _words(name) != "y"}
    others = sum(not _OTHER.fullmatch(_words(name)) for name in names) - len(spelt)
    symbols = {symbol for symbol in spelt.values() if re.search("[a-z]{2}", symbol)}
    return set(spelt) if len(symbols) > 1 and len(spelt) > others else set()


def _known(
    cells: dict[Hashable, Cells], names: pd.Index, scale: Floats, likely: Mask, zeros: bool
) -> Floats:
    """Some rows' known amounts in one unit. A non-detect too small to matter is half its limit."""
    if not len(names):
        return np.empty((0, 0))
    step = 1 + len(cells[names[0]].kind) // _ROWS
    kind = np.column_stack([cells[name].kind[::step] for name in names])
    value = np.column_stack([cells[name].value[::step] for name in names]) * scale
    known = (kind == Cell.NUMBER) & (value >= 0 if zeros else value > 0) & (value < np.inf)
    slight = (kind == Cell.BELOW) & (value < 0.001 * np.median(np.where(known, value, 0) @ likely))
    return np.where(known, value, np.where(slight, value / 2, np.nan))


def _refuse_two_wholes(values: Floats, names: pd.Index, summed: Mask, rest: Mask) -> None:
    """Refuse if the `rest` close too, or if those `summed` are two sets that each do."""
    sums = values[~np.isnan(values[:, summed]).any(axis=1)][:, summed].cumsum(axis=1)
    middle = np.median(sums, axis=0)
    steady = usual_miss(sums - middle) <= 0.002 * middle
    even = np.isclose(middle[:, None], middle[-1] / np.arange(2, 5), rtol=0.002).any(axis=1)
    if len(cut := np.flatnonzero((steady & even)[1:-2])):
        first, second = names[summed][: cut[0] + 2], names[summed][cut[0] + 2 :]
    elif rest.sum() > 2 and (signs := find_closure(values, rest, rest, rest & False)) is not None:
        first, second = names[summed], names[signs > 0]
    else:
        return
    raise InputError(
        "The table holds more than one composition, each with its own total. Impute one at a "
        f"time, with {option('parts', list(first))} or {option('parts', list(second))}."
    )
