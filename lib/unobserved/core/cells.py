"""What a cell among numbers can be: a number, a gap, below a limit, above one, or a word.

The reader and `impute_parts` share this one account.

>>> cells = read_cells(pd.Series(["1.5", "ND<2", "n.d.", ">1000", "#NUM!", "oops"]))
>>> [Cell(kind).name for kind in cells.kind]
['NUMBER', 'BELOW', 'BELOW', 'ABOVE', 'GAP', 'WORD']
>>> cells.value.tolist()
[1.5, 2.0, nan, 1000.0, nan, nan]
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unobserved.numerics.arrays import Floats, Ints, Mask


class Cell(IntEnum):
    NUMBER, GAP, BELOW, ABOVE, WORD = range(5)


#: Gaps as programs and statistical offices write them, in lower case.
GAPS = ("", "na", "n/a", "n.a.", "nan", "null", "<na>", ".", "..", "...", "…", ":")
#: A spreadsheet's errors, in English, German, French and Spanish.
ERROR = (
    r"^(#[¡¿]?(n/a|nv|n/d|num|zahl|nombre|div/0|value|wert|valeur|valor|ref|bezug|name|nom|null"
    r"|spill|calc)[!?]?|err:5\d\d)$"
)

# These are matched in lower case, and without the points of an abbreviation such as n.d.
_LIMIT = r"(?:l?lo[dqr]|[ilm]?[dr]l|lld|[mp]ql|[nb]w?g|l[dq]|(?:detection |reporting )?limit)"
_NON_DETECT = (
    rf"(?:b[dqr]l|bl[dq]|blo[dq]|bmdl|bd|n[/ ]?d|nn|lo[dq]|(?:< ?|below |under )(?:the )?{_LIMIT}"
    r"|below detection|no[nt][- ]?detect(?:ed|able)?|undetected|tr|trace|未检出|不検出|<)"
)
_OVER_RANGE = (
    rf"((> ?|above |over )(ul|u(lo)?[dq]l?|{_LIMIT}|max)|(over|above)[- ]?(range|limit)|adl|tntc|>)"
)
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_UNDETECTED = r"^<? ?([\d.,]+) ?(UJ?|ND|nd)$"  # a flag, whose case matters: u is for unreliable
# A limit's figure is the only group that these keep.
_FIGURE = r"([-+]?[\d.][\d., e+-]*?%?)"
_STATED = [
    (Cell.BELOW, rf"^(?:{_NON_DETECT} ?)?\(?(?:<=?|≤|less than) ?{_FIGURE}\)?$"),
    (Cell.BELOW, rf"^{_NON_DETECT} ?\({_FIGURE}\)$"),
    (Cell.ABOVE, rf"^(?:>=?|≥|greater than) ?{_FIGURE}$"),
]


@dataclass(frozen=True, eq=False)
class Cells:
    """What each cell of a column is, and its number or limit: NaN where it states none."""

    kind: Ints
    value: Floats


def read_cells(column: pd.Series) -> Cells:
    """The cells of a column of numbers, or of text with a decimal point."""
    if column.dtype.kind in "fiub":
        value = column.to_numpy(dtype=float, na_value=np.nan)
        return Cells(np.where(np.isnan(value), Cell.GAP, Cell.NUMBER), value)
    codes, levels = column.astype("str").factorize()
    kind, figures = split(pa.array(levels.tolist(), pa.string()))
    plain = matches(figures, _NUMBER)
    kind[~plain & figures.is_valid().to_numpy(zero_copy_only=False)] = Cell.WORD
    value = pc.if_else(plain, figures, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Cells(np.append(kind, Cell.GAP)[codes], np.append(value, np.nan)[codes])


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is of numbers, or of text that starts mostly with numbers and limits."""
    if column.dtype.kind != "O" or column.dtype.name == "category":
        return column.dtype.kind in "fiu"
    first = read_cells(column.dropna()[:200]).kind
    return bool((first == Cell.WORD).sum() < (first != Cell.GAP).sum() / 2)


def split(text: pa.Array) -> tuple[Ints, pa.Array]:
    """Each cell's kind, and the text of its figure, if it should have one.

    What is neither a gap nor past a limit is called a number. The caller, who knows how numbers
    are spelt, makes a word of any cell whose figure is not one.
    """
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.utf8_trim_whitespace(text)
    kind = np.full(len(text), Cell.NUMBER, dtype=int)
    odd = ~matches(text, r"^[-+]?\d[\d.,]*$")
    words, found = text.filter(odd), kind[odd]
    if not len(words):
        return kind, text
    words = pc.replace_substring_regex(words, _UNDETECTED, r"<\1")
    figures = words = pc.utf8_lower(words)
    undotted = pc.replace_substring_regex(words, r"([a-z])\.", r"\1")
    for side, pattern in _STATED if matches(words, r"\d").any() else []:
        if (hit := matches(undotted, pattern)).any():
            figure = pc.replace_substring_regex(undotted, pattern, r"\1")
            figures, found[hit] = pc.if_else(hit, figure, figures), side
    bare = {
        Cell.BELOW: matches(undotted, f"^{_NON_DETECT}$"),
        Cell.ABOVE: matches(undotted, f"^{_OVER_RANGE}$"),
        Cell.GAP: is_gap(words),
    }
    for side, hit in bare.items():
        figures, found[hit] = pc.if_else(hit, None, figures), side
    kind[odd] = found
    return kind, pc.replace_with_mask(text, pa.array(odd, pa.bool_()), figures)


def is_gap(text: pa.Array) -> Mask:
    """Which cells stand for no number."""
    lower = pc.utf8_lower(pc.fill_null(text, ""))
    return pc.is_in(lower, pa.array(GAPS)).to_numpy(zero_copy_only=False) | matches(lower, ERROR)


def matches(text: pa.Array, pattern: str) -> Mask:
    """Which cells hold the pattern. A missing cell does not."""
    found = pc.match_substring_regex(text, pattern)
    return (found.fill_null(False) if found.null_count else found).to_numpy(zero_copy_only=False)
