"""Values and tables as Markdown in which a user's text stays text."""

import math
import numbers
import re
import string
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

MAX_ROWS = 40
MAX_COLUMNS = 13
MAX_NAMES = 12

_ACTIVE = re.compile(rf"[{re.escape(string.punctuation)}]")
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f]+")


class Prose(str):
    """Markdown whose values are already escaped, so that it can stand inside more prose."""


def escape(text: object) -> Prose:
    """Text on one line, with every ASCII punctuation mark as a numeric entity.

    Nothing less keeps HTML, Markdown, mathematics, citations and Quarto's shortcodes inert.
    """
    if isinstance(text, Prose):
        return text
    line = _BREAKS.sub(" ", str(text))
    return Prose(_ACTIVE.sub(lambda mark: f"&#{ord(mark[0])};", line))


def prose(template: str, /, **values: object) -> Prose:
    """Fill a Markdown template as `str.format` does, escaping each value.

    A number with no format is rounded for reading, and a list becomes "a, b and c".
    """
    return Prose(_Escaping().format(template, **values))


class _Escaping(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple | pd.Index | np.ndarray):
            items = [self.format_field(item, format_spec) for item in value[:MAX_NAMES]]
            if len(value) > MAX_NAMES:
                items.append(f"{len(value) - MAX_NAMES:,} more")
            return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
        return escape(_show(value, format_spec))


def _show(value: Any, spec: str = "") -> str:
    if isinstance(value, Prose):
        return value
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, numbers.Real):
        return str(value)
    text = format(value, spec or _rounding(np.array([value]), 3))
    # A true minus sign, and none on a value that rounds to zero.
    return re.sub("^-", "−" if re.search(r"[1-9]|inf", text) else "", text)


def _rounding(values: np.ndarray, digits: int) -> str:
    """One format for a column, giving its larger values about `digits` significant digits."""
    sizes = np.abs(values.astype(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes) or (sizes.max() < 1e12 and (sizes % 1 == 0).all()):
        return ",.0f"
    power = math.floor(math.log10(np.quantile(sizes, 0.5, method="higher")))
    if power < -5 or sizes.max() >= 1e12:
        return f".{digits - 1}e"
    return f",.{max(0, digits - 1 - power)}f"


def markdown_table(
    table: pd.DataFrame,
    *,
    digits: int = 3,
    formats: str | Mapping[Any, str] | None = None,
    rows: int = MAX_ROWS,
) -> Prose:
    """A rounded pipe table, cut to a legible size with a line that says so.

    The index is shown unless it is an unnamed row counter. `formats` is a format for every
    number, or one for each column; otherwise a column gets about `digits` significant digits.
    """
    shown = table.iloc[:rows, :MAX_COLUMNS]
    columns: list[tuple[Any, list[str], bool]] = []
    if table.index.name is not None or table.index.dtype.kind not in "iu":
        for level, name in enumerate(shown.index.names):
            labels = shown.index.get_level_values(level)
            columns.append(("" if name is None else name, [str(x) for x in labels], False))
    for name, column in shown.items():
        numeric = column.dtype.kind in "fiu"
        spec = formats.get(name) if isinstance(formats, Mapping) else formats
        if numeric and not spec:
            spec = _rounding(column.to_numpy(dtype=float, na_value=np.nan), digits)
        title = " ".join(map(str, name)).strip() if isinstance(name, tuple) else name
        columns.append((title, [_show(value, spec or "") for value in column], numeric))

    # Pandoc shares out the width in proportion to the dashes.
    rule = [
        ("{}:" if numeric else ":{}").format("-" * _width(str(name), cells))
        for name, cells, numeric in columns
    ]
    cells_by_row = zip(*([escape(name), *map(escape, cells)] for name, cells, _ in columns))
    header, *body = (f"| {' | '.join(row)} |" for row in cells_by_row)
    lines = [header, f"|{'|'.join(rule)}|", *body]
    cuts = [
        f"{kept} of {total:,} {what}"
        for kept, total, what in zip(shown.shape, table.shape, ("rows", "columns"))
        if kept < total
    ]
    if cuts:
        lines += ["", f"*The first {' and '.join(cuts)}.*"]
    return Prose("\n".join(lines))


def _width(name: str, cells: list[str]) -> int:
    return 2 + min(40, max(1, *map(len, [*name.split(), "", *cells])))
