"""Rows that are about the data, and are not data: detection limits, totals and statistics."""

import math
import re

import numpy as np
import pandas as pd
import pyarrow as pa

from unobserved.core.cells import matches
from unobserved.core.errors import option, quote_cell
from unobserved.numerics.arrays import Ints, Mask
from unobserved.tables.grid import Excerpt, Grid
from unobserved.tables.options import Log, Options, counted

_HEADING = r"(?i)^({})\.?( ?\(.*\))? ?:?$"  # how each of the next is matched to a row's label
_LIMITS = {
    "limits": r"(lower |method |min(imum|\.)? )?((detection|det\.?|reporting|quanti\w+) limits?"
    r"|limits? of (detection|reporting|quanti\w+))|lower limits?|limits?|l?lo[dqr]|[ilm]dl|lld"
    r"|mrl|pql|nachweisgrenze|检出限",
    "upper_limits": r"(upper|max(imum|\.)?) (detection )?limits?|udl|ulo[dq]",
}
_IN_ASSAYS = {  # elsewhere these may name a sample
    "limits": r"m?[dr]\.?l|l\.o\.[dqr]|(lower )?detection|lower",
    "upper_limits": r"upper( detection)?|ul",
}
_PLAIN_TOTAL = r"(grand |sub-? ?)?(totals?|sum|summe|gesamt)|insgesamt|totale|合计|总计|小计"
_TOTAL = f"{_PLAIN_TOTAL}|.+ (sub)?total"
_STATISTIC = (
    r"(arithmetic |geometric )?mean|average|avg|median|(std|st|standard)\.? ?(dev\w*|err\w*)|std"
    r"|minimum|maximum|variance|mittelwert|moyenne|promedio|平均值?|均值"
)
_SHORT_STATISTIC = (
    r"s\.?[de]\.?m?|r?sd|cv|min|max|n|count|var|range|\d\d?%"  # or a place, or a name
)


def label_columns(excerpt: Excerpt) -> list[int]:
    """Where a row's heading may stand: in the first column, or the first two of words."""
    used = (excerpt.text != "").any(axis=0)
    worded = np.flatnonzero(used & ~excerpt.numeric)[:2]
    return list(dict.fromkeys([int(np.argmax(used)), *worded.tolist()]))


def _labelled(labels: pa.Array, pattern: str) -> Mask:
    return matches(labels, _HEADING.format(pattern))


def limit_rows(grid: Grid, rows: Ints, labels: list[int], assay: bool, log: Log) -> dict[str, int]:
    """The rows of lower and upper detection limits, which stand above the samples or below."""
    ends = np.unique(np.r_[rows[:8], rows[-8:]])
    cells = [grid.columns[j].take(ends).to_pylist() for j in labels]
    found = {}
    for kind, pattern in _LIMITS.items():
        if assay:
            pattern += f"|{_IN_ASSAYS[kind]}"
        heading = re.compile(_HEADING.format(pattern))
        hits = np.array([[bool(heading.match(cell)) for cell in each] for each in cells])
        if not hits.any():
            continue
        # A column with many such cells has them as the levels of a category.
        hits &= [[_labelled(grid.columns[j], pattern).sum() <= 3] for j in labels]
        rows_of = ends[hits.any(axis=0) & (grid.filled[ends] > 1)]
        if len(rows_of) > 1 and kind == "limits":
            log.problems.append(
                f"Rows {grid.rows[rows_of[0]]} and {grid.rows[rows_of[1]]} both hold limits. Leave "
                f"one out, as in {option('skip', grid.rows[rows_of[1:]].tolist())}."
            )
        if len(rows_of):
            found[kind] = rows_of[0]
            said = "upper" if kind == "upper_limits" else "detection"
            log.notes.append(f"Row {grid.rows[rows_of[0]]} holds {said} limits, and is not data.")
    return found


def without_summaries(grid: Grid, rows: Ints, where: list[int], options: Options, log: Log) -> Ints:
    """Totals anywhere, and other statistics at either end, unless they are a category's levels."""
    if options.summaries == "keep" or len(rows) < 3:
        return rows
    found = np.zeros(len(rows), dtype=bool)
    for column in (grid.columns[j] for j in reversed(where)):
        if not matches(column, r"^[^-\d]").any():
            continue
        maybe = np.flatnonzero(_labelled(column, f"{_TOTAL}|{_STATISTIC}|{_SHORT_STATISTIC}")[rows])
        labels = column.take(rows[maybe])
        if len(maybe) in (0, len(rows)):
            continue
        inner = np.delete(np.arange(len(rows)), maybe)
        sure, total = _labelled(labels, _STATISTIC), _labelled(labels, _TOTAL)
        ends = [maybe < inner[0], maybe > inner[-1]]
        names = np.array(labels.to_pylist())
        level = np.isin(names, names[~ends[0] & ~ends[1]])
        # "North total" is one of several, or last. Alone in the middle, it is somebody's name.
        named = total.sum() == 1 and not (_labelled(labels, _PLAIN_TOTAL) | ends[1])[total].any()
        chosen = total & (total.sum() <= max(1, 0.3 * len(rows)) and not named)
        for end in ends:
            if ((sure & ~level) | chosen)[end].any() or len(set(names[end & ~level])) > 2:
                chosen |= end
        if options.footer == 0:
            chosen &= ~ends[1]
        if chosen.any():
            found[maybe[chosen]], first = True, names[chosen][0]
    if not found.any():
        return rows
    row, count = grid.rows[rows[np.argmax(found)]], int(found.sum())
    if options.summaries == "skip":
        log.notes.append(f"Skipped {counted(count, 'summary row')}, from row {row}.")
    else:
        others = f" (and {counted(count - 1, 'more row')} like it)" if count > 1 else ""
        log.problems.append(
            f"Row {row} is headed {quote_cell(first)}{others}, as if it summed up the others. "
            f"Give {option('summaries', 'skip')} to leave such rows out, or "
            f"{option('summaries', 'keep')} to keep them as data."
        )
    return rows[~found]


def check_last_row(table: pd.DataFrame, row: int, options: Options, log: Log) -> None:
    """Refuse a last row that adds up the others, whatever it is headed."""
    if options.summaries == "keep" or options.footer == 0 or len(table) < 5:
        return
    sums = 0
    for _, column in table.items():
        if column.dtype.kind in "fi" and not np.isnan(last := (values := column.to_numpy())[-1]):
            if not math.isclose(np.nansum(values[:-1]), last, rel_tol=1e-6):
                return
            sums += bool((np.abs(values[:-1]) > 0).sum() > 2)
    if sums > 1 or (sums and table.iloc[-1].isna().any()):
        log.problems.append(
            f"Row {row} is the sum of those above it. Give {option('skip', [*options.skip, row])} "
            f"to leave it out, or {option('summaries', 'keep')} to keep it as data."
        )
