"""A table and the user's options, turned into the parts that a method may use."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.compositions.covariates import Covariate
from unobserved.compositions.limits import Limits, limited, read_limits
from unobserved.compositions.long import EXAMPLE, Long, LongForm, find_roles
from unobserved.compositions.parts import Parts
from unobserved.compositions.qualifiers import Qualifiers, pair_qualifiers, with_qualifiers
from unobserved.compositions.selection import Selection, select_parts
from unobserved.compositions.totals import (
    Total,
    agreed_total,
    each_row,
    omits_gaps,
    usable,
    with_total,
)
from unobserved.compositions.units import Units, factors, largest, read_units
from unobserved.core.cells import Cell, Cells, holds_numbers, read_cells
from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import (
    InputError,
    check_choice,
    check_limit,
    listing,
    option,
    quote_cell,
    refuse,
    warn,
)
from unobserved.core.frames import as_table, find_column, find_columns
from unobserved.imputation.completed import with_values
from unobserved.numerics.arrays import Floats, Mask

MAX_PARTS = 500
_FEWER = "Choose some with `parts`, or add up rare ones."
SPARSE = 0.9  # Liu and Li would drop a row or a part with a greater share unknown


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a table: the options of `impute_parts` with these names."""

    parts: Iterable[Hashable] | None = None
    total: Total = "auto"
    limits: Limits = None
    upper_limits: Limits = None
    units: Units = None
    qualifiers: Qualifiers = None
    zeros: str = "refuse"
    negatives: str = "refuse"
    covariates: Iterable[Hashable] | None = None
    long: Long = "auto"
    kinds: Kinds = None
    drop_sparse: bool = False


@dataclass(frozen=True)
class Request:
    """What is to be imputed, and how the options were understood."""

    table: pd.DataFrame  # wide, and less anything dropped on request
    rows: int  # before that
    long: LongForm | None
    recorded: Parts  # as the table has them
    parts: Parts  # as a method sees them
    written: Floats  # the observed cells in their own units
    powers: dict[Hashable, int]  # those units, as powers of ten
    factors: Floats  # (parts,): from them to the common one
    covariates: list[Covariate]
    options: Options  # settled, so that they read further rows alike
    remark: str  # a sentence on the total

    @property
    def closed(self) -> bool:
        return bool(np.isfinite(self.recorded.total).any())

    def complete(self, values: Floats) -> pd.DataFrame:
        """The wide table with these values. A column of numbers with no gap keeps its type."""
        names, unknown = self.recorded.names, self.recorded.unknown
        if (self.factors != 1).any():
            values = np.where(unknown, values / self.factors, self.written)
        changed = unknown.any(axis=0) | [d.kind not in "fiu" for d in self.table.dtypes[names]]
        return with_values(self.table, names[changed], values[:, changed])


def read_request(table: pd.DataFrame, given: Options, trained: Request | None = None) -> Request:
    """Read a table to learn from or, given the request that a model was `trained` on, to fill."""
    check_choice("zeros", given.zeros, ("refuse", "keep", "missing"))
    check_choice("negatives", given.negatives, ("refuse", "below", "missing"))
    table, long = as_table(table), None
    covariates = [] if given.covariates is None else find_columns(table, given.covariates)
    if roles := find_roles(table, given.long, given.qualifiers):
        named = [each for each in (given.total, given.limits) if isinstance(each, str)]
        long = LongForm.of(table, roles, [*covariates, *table.columns.intersection(named)])
        table = long.wide
    pairs = {} if long else pair_qualifiers(table, given.qualifiers)
    original, table = table, with_qualifiers(table, pairs)
    powers, columns = read_units(given.units, table), Columns(table, given.kinds)
    if trained:
        powers = {name: powers.get(name, power) for name, power in trained.powers.items()}
        names, summed = trained.recorded.names, trained.recorded.summed
        chosen = Selection(find_columns(table, names), find_columns(table, names[summed]), None)
        written, sparse = _read_parts(table, {}, chosen, given), []
    else:
        chosen, written = _choose(columns, given, powers, [*covariates, *pairs])
        if sparse := _sparse_parts(written, given.drop_sparse):
            rest = replace(given, parts=written.names.drop(sparse))
            chosen, written = _choose(columns, rest, powers, [*covariates, *pairs, *sparse])
    unit = largest(trained.powers if trained else powers, chosen.parts)
    scale, recorded = factors(powers, chosen.parts, unit), written
    if (scale != 1).any():
        recorded = replace(written, values=written.values * scale, limits=written.limits * scale)

    total, remark = _settle_total(recorded, given.total, chosen)
    totals, found = each_row(total, table), total is not given.total
    if isinstance(total, str):
        totals = totals * factors(powers, [find_column(table, total)], unit)
    blanks_are_zeros = given.zeros == "keep" and not isinstance(total, str)
    if found and total is not None and not blanks_are_zeros and omits_gaps(recorded, totals):
        total, totals = None, totals * np.nan
        remark = "No total was used, as the rows with gaps reach it without them."
    noise = trained.recorded.noise if trained and trained.closed else None
    recorded = with_total(recorded, totals, noise=noise, given=not (found or trained))

    scorers = trained.covariates if trained else []
    if covariates:
        scorers = scorers or [Covariate.of(table[n], columns[n], recorded.logs) for n in covariates]
        scores = [each.score(table[name]) for each, name in zip(scorers, covariates)]
        recorded = replace(recorded, covariates=np.hstack(scores))
    by_part: dict[str, Any] = {
        what: _by_part(getattr(given, what), table, written.names, what)
        for what in ("limits", "upper_limits")
    }
    settled = replace(
        given, total=total, covariates=covariates, long=roles, units=None, kinds=None, **by_part
    )
    settled = replace(settled, qualifiers=pairs)
    values, table = written.values, original.drop(columns=sparse)
    if not trained and not (kept := _dense_rows(recorded, given.drop_sparse)).all():
        table, recorded, values = table[kept], recorded.take(kept), values[kept]
    seen = usable(recorded, keep_zeros=given.zeros == "keep")
    return Request(
        table,
        len(written.index),
        long,
        recorded,
        seen,
        values,
        powers,
        scale,
        scorers,
        settled,
        remark,
    )


def _choose(
    columns: Columns, given: Options, powers: dict[Hashable, int], others: list[Hashable]
) -> tuple[Selection, Parts]:
    """The parts among a table's columns, which are not among the `others`."""
    table, automatic = columns.table, isinstance(given.total, str) and given.total == "auto"
    named = None if given.parts is None else find_columns(table, given.parts)
    if both := [name for name in named or [] if name in others]:
        raise InputError(f"{listing(both)} cannot be a part as well as a covariate or qualifier.")
    if named is not None and (len(named) < 2 or not automatic):
        chosen, cells = Selection(named, [], None), {}
    else:
        limits = [each for each in (given.limits, given.upper_limits) if isinstance(each, str)]
        rest = table.drop(columns=[*others, *find_columns(table, set(limits))])
        numeric = [name for name, column in rest.items() if holds_numbers(column)]
        cells = {name: read_cells(table[name]) for name in [*numeric, *(named or [])]}
        if len(named or cells) > 1.1 * MAX_PARTS:  # too many, whichever are not parts
            check_limit("parts", len(named or cells), MAX_PARTS, _FEWER)
        measured = limited(given.limits, table)
        is_column = isinstance(given.total, str) and not automatic
        chosen = select_parts(
            cells,
            columns,
            named=named,
            measured=measured,
            powers=powers,
            zeros_known=given.zeros != "missing" and given.limits is None and not measured,
            total=find_column(table, str(given.total)) if is_column else None,
        )
    if len(chosen.parts) < 2:
        raise InputError(
            f"A composition needs at least two parts, and there are {len(chosen.parts)}. Put one "
            "part in each column of numbers, and name those columns with `parts`. For a table with "
            f"one result to a row, name its columns: {option('long', EXAMPLE)}."
        )
    check_limit("parts", len(chosen.parts), MAX_PARTS, _FEWER)
    return chosen, _read_parts(table, cells, chosen, given)


def _read_parts(
    table: pd.DataFrame, known: dict[Hashable, Cells], chosen: Selection, given: Options
) -> Parts:
    """The chosen columns' cells, checked, in their own units and with no total yet."""
    names = pd.Index(chosen.parts, tupleize_cols=False)
    read = [known.get(name) or read_cells(table[name]) for name in names]
    kind = np.column_stack([each.kind.astype(np.int8) for each in read])
    cells = np.column_stack([each.value for each in read])
    number, above = kind == Cell.NUMBER, kind == Cell.ABOVE
    zero, negative = number & (cells == 0), number & (cells < 0)
    lower = read_limits(given.limits, table, names)
    upper = read_limits(given.upper_limits, table, names, "upper_limits")
    censored = above | (kind == Cell.BELOW) | (zero & (lower > 0))
    censored |= negative & (given.negatives == "below")
    limits = np.full(cells.shape, np.inf)
    for j in np.flatnonzero(censored.any(axis=0)):
        limits[:, j] = np.where(
            negative[:, j], -cells[:, j], np.where(zero[:, j], np.nan, cells[:, j])
        )
        for side, stated in ((~above[:, j], lower[:, j]), (above[:, j], upper[:, j])):
            # A cell that states no limit has the given one, or the only one that its column states.
            own = censored[:, j] & side
            beside = np.unique(limits[own & ~np.isnan(limits[:, j]), j])
            default = np.where(stated > 0, stated, beside[0] if len(beside) == 1 else np.nan)
            np.copyto(limits[:, j], default, where=own & np.isnan(limits[:, j]))
        limits[~censored[:, j], j] = np.inf
    found = Parts(
        index=table.index,
        names=names,
        values=np.where(censored | negative | (zero & (given.zeros == "missing")), np.nan, cells),
        limits=limits,
        above=above,
        summed=names.isin(chosen.summed or names),
        total=np.full(len(table), np.nan),
        covariates=cells[:, :0],
    )
    refuse(_problems(found, table, kind == Cell.WORD, zero, negative, given))
    return found


def _problems(
    found: Parts, table: pd.DataFrame, words: Mask, zero: Mask, negative: Mask, given: Options
) -> Iterator[str]:
    if words.any():
        row, column = np.argwhere(words)[0]
        yield from found.problem(
            words,
            f"is {quote_cell(table[found.names[column]].iloc[row])}, not a number. Correct the "
            "cell: leave it empty if it was not measured, and write a non-detect as <0.5.",
        )
    yield from found.problem(np.isinf(found.values), "is infinite. Correct the cell.")
    yield from found.problem(found.limits <= 0, "has a limit that is not positive. Correct it.")
    for side, name, cells in (
        ("below", "limits", ~found.above),
        ("above", "upper_limits", found.above),
    ):
        lacking = cells & np.isnan(found.limits)
        parts = ", ".join(f"{str(part)!r}" for part in found.names[lacking.any(axis=0)])
        yield from found.problem(
            lacking, f"is {side} a limit that it does not state. Give `{name}` for {parts}."
        )
    if given.negatives == "refuse":
        yield from found.problem(
            negative,
            f"is negative. Say what that means: {option('negatives', 'below')} if −2 stands for "
            f"below 2, or {option('negatives', 'missing')} if it is a code for not measured.",
        )
    empty = zero.all(axis=1, keepdims=True)
    yield from found.problem(
        zero & empty, "is zero, like every part of that row. Remove the row, or leave it empty."
    )
    if given.zeros == "refuse":
        yield from found.problem(
            zero & ~found.censored & ~empty,
            "is zero, and has no detection limit. Say what a zero means: give `limits` if it is "
            f"below detection, {option('zeros', 'keep')} if it is truly zero, or "
            f"{option('zeros', 'missing')} if it was not recorded.",
        )


def _by_part(limits: Limits, table: pd.DataFrame, names: pd.Index, what: str) -> Limits:
    """Limits as further rows can use them: by part or by a column's name, but not row by row."""
    if isinstance(limits, str):
        return limits
    stated = read_limits(limits, table, names, what)
    by_part = {name: limit for name, limit in zip(names, stated[0]) if limit}
    return by_part if by_part and len(stated) == 1 else None


def _settle_total(parts: Parts, total: Total, chosen: Selection) -> tuple[Total, str]:
    """The total to use, and a sentence on why."""
    apart = parts.names[~parts.summed]
    outside = f" It leaves out {listing(apart)}." * bool(len(apart))
    if total is None:
        return None, "No total was used."
    if not (isinstance(total, str) and total == "auto"):
        given = f"of {total:,g}" if isinstance(total, int | float) else "for each row"
        return total, f"The given total {given} was used.{outside}"
    if isinstance(chosen.total, str):
        return chosen.total, f"The parts add up to {chosen.total!r}, each row's total.{outside}"
    agreed, remark = agreed_total(parts, closed=bool(chosen.summed) and chosen.total is None)
    return agreed, remark + outside * (agreed is not None)


def _sparse_parts(parts: Parts, drop: bool) -> list[Hashable]:
    """Name the parts that are over 90% unknown, and give those to drop."""
    empty = parts.unknown.any(axis=0) & ~parts.observed.any(axis=0)
    if empty.any() and not drop:
        raise InputError(
            f"Part {listing(parts.names[empty])} has no measured value to learn from. "
            f"Leave it out with `parts`, or drop it with {option('drop_sparse', True)}."
        )
    sparse = parts.names[empty | (parts.unknown.mean(axis=0) > SPARSE)]
    if drop and len(sparse) > len(parts.names) - 2:
        raise InputError("Fewer than two parts are 10% recorded, so drop_sparse leaves nothing.")
    if len(sparse):
        warn(f"Parts that are over 90% unknown ({listing(sparse)}) were {_fate(drop)}.")
    return list(sparse) * drop


def _dense_rows(parts: Parts, drop: bool) -> Mask:
    """Name the rows that are over 90% unknown, and give those to keep."""
    if (sparse := parts.unknown.sum(axis=1) > SPARSE * len(parts.names)).any():
        warn(f"Rows that are over 90% unknown ({parts.name_rows(sparse)}) were {_fate(drop)}.")
    return ~(sparse & drop)


def _fate(drop: bool) -> str:
    if drop:
        return "dropped, as asked"
    return f"imputed mostly by guess; {option('drop_sparse', True)} would drop them"
