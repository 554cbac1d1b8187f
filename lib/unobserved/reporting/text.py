"""Values and tables as Markdown in which a user's text stays text."""

import html
import math
import numbers
import re
import string
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import in_series, without_cells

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
    JupyterLab looks for mathematics after decoding those, but never across an element's edge.
    """
    if isinstance(text, Prose):
        return text
    line = _BREAKS.sub(" ", str(text))
    line = _ACTIVE.sub(lambda mark: f"&#{ord(mark[0])};", line)
    return Prose(re.sub("&#(36|92);", r"<span>\g<0></span>", line))


def plain(text: object) -> str:
    """Prose as the words that a reader sees. Any other value is words already."""
    if not isinstance(text, Prose):
        return str(text)
    return html.unescape(re.sub(r"</?span>|\*+|`|\[|\]\([^)]*\)", "", text))


def prose(template: str, /, **values: object) -> Prose:
    """Fill a Markdown template as `str.format` does, escaping each value.

    A number with no format is rounded for reading, and a list becomes "a, b and c". An
    error loses the cells that it quotes. Two formats are added: ``{n:row|rows}`` is the word that
    suits a count or a list, and ``{x:range.2f}`` is "0.61 to 0.65", or "0.65" if the ends agree.
    """
    return Prose(_Escaping().format(template, **values))


class _Escaping(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if "|" in format_spec:
            one, many = format_spec.split("|")
            return one if (value if isinstance(value, numbers.Real) else len(value)) == 1 else many
        if format_spec.startswith("range"):
            ends = np.array([np.nanmin(value), np.nanmax(value)], dtype=float)
            spec = format_spec.removeprefix("range") or rounding(ends, 3)
            return escape(" to ".join(dict.fromkeys(show(end, spec) for end in ends)))
        if isinstance(value, Exception):
            return escape(without_cells(str(value)))
        if isinstance(value, list | tuple | pd.Index | np.ndarray):
            items = [self.format_field(item, format_spec) for item in value[:MAX_NAMES]]
            if len(value) > MAX_NAMES:
                items.append(f"{len(value) - MAX_NAMES:,} more")
            return in_series(items)
        return escape(show(value, format_spec))


def show(value: Any, spec: str = "") -> str:
    """A value as it is read: rounded, with a dash for a gap."""
    if isinstance(value, Prose):
        return value
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, numbers.Real):
        return str(value)
    text = format(value, spec or rounding(np.array([value]), 3))
    # A true minus sign, and none on a value that rounds to zero.
    return re.sub("^-", "−" if re.search(r"[1-9]|inf", text) else "", text)


def rounding(values: np.ndarray, digits: int, *, whole: bool = True) -> str:
    """One format for a column, giving its larger values about `digits` significant digits."""
    sizes = np.abs(values.astype(float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not len(sizes) or (whole and sizes.max() < 1e12 and (sizes % 1 == 0).all()):
        return ",.0f"
    power = math.floor(math.log10(np.quantile(sizes, 0.5, method="higher")))
    if power < -5 or sizes.max() >= 1e12:
        return f".{digits - 1}e"
    return f",.{max(0, digits - 1 - power)}f"


class ShownTable:
    """A table as rounded text. The index is shown unless it is an unnamed row counter.

    `formats` is a format for every number, or one for each column; otherwise a column gets about
    `digits` significant digits.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        *,
        digits: int = 3,
        formats: str | Mapping[Any, str] | None = None,
    ) -> None:
        self.shape = table.shape
        self.columns: list[tuple[str, pd.Series, str]] = []  # title, values and format
        if table.index.name is not None or table.index.dtype.kind not in "iu":
            for level, name in enumerate(table.index.names):
                labels = pd.Series(
                    list(map(str, table.index.get_level_values(level))), dtype=object
                )
                self.columns.append(("" if name is None else str(name), labels, ""))
        self._labels = len(self.columns)
        for name, column in table.items():
            spec = formats.get(name) if isinstance(formats, Mapping) else formats
            if is_numeric(column) and not spec:
                spec = rounding(column.to_numpy(dtype=float, na_value=np.nan), digits)
            title = " ".join(map(str, name)).strip() if isinstance(name, tuple) else show(name, "g")
            self.columns.append((title, column, spec or ""))

    def markdown(self, rows: int = MAX_ROWS) -> Prose:
        """A pipe table of the first rows and columns."""
        rule, texts = [], []
        for title, column, spec in self.columns[: self._labels + MAX_COLUMNS]:
            cells = [show(value, spec) for value in column.iloc[:rows]]
            # Pandoc shares out the width in proportion to the dashes.
            width = 2 + min(40, max(1, *map(len, [*title.split(), "", *cells])))
            rule.append(("{}:" if is_numeric(column) else ":{}").format("-" * width))
            texts.append([escape(title), *map(escape, cells)])
        header, *body = (f"| {' | '.join(row)} |" for row in zip(*texts))
        return Prose("\n".join([header, f"|{'|'.join(rule)}|", *body]))

    def cut(self, rows: int = MAX_ROWS) -> str:
        """A line that says what `markdown` leaves out, if anything."""
        sizes = zip((rows, MAX_COLUMNS), self.shape, ("rows", "columns"))
        cuts = [f"{most} of {total:,} {what}" for most, total, what in sizes if most < total]
        return f"*The first {' and '.join(cuts)}.*" if cuts else ""


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu"
