"""A table and the user's options, turned into the parts that a method may use."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unobserved.compositions.amounts import read_amounts
from unobserved.compositions.covariates import Covariate
from unobserved.compositions.limits import Limits, limited, read_limits
from unobserved.compositions.long import EXAMPLE, LongForm, find_roles
from unobserved.compositions.options import PartsOptions
from unobserved.compositions.parts import Parts
from unobserved.compositions.qualifiers import pair_qualifiers, with_qualifiers
from unobserved.compositions.selection import Selection, select_parts
from unobserved.compositions.totals import (
    Total,
    agreed_total,
    each_row,
    omits_gaps,
    usable,
    with_total,
)
from unobserved.compositions.units import factors, largest, read_units
from unobserved.core.cells import holds_numbers, read_cells
from unobserved.core.columns import Columns
from unobserved.core.errors import (
    InputError,
    check_limit,
    listing,
    option,
    warn,
)
from unobserved.core.frames import as_table, find_column, find_columns
from unobserved.imputation.completed import with_values
from unobserved.numerics.arrays import Floats, Mask

MAX_PARTS = 500
_FEWER = "Choose some with `parts`, or add up rare ones."
SPARSE = 0.9  # Liu and Li would drop a row or a part with a greater share unknown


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
    options: PartsOptions  # settled, so that they read further rows alike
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


def read_request(
    table: pd.DataFrame, given: PartsOptions, trained: Request | None = None
) -> Request:
    """Read a table to learn from or, given the request that a model was `trained` on, to fill."""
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
        written, sparse = read_amounts(table, {}, chosen, given), []
    else:
        chosen, written = _choose(columns, given, powers, [*covariates, *pairs])
        if sparse := _sparse_parts(written, given.drop_sparse):
            rest = replace(given, parts=written.names.drop(sparse))
            chosen, written = _choose(columns, rest, powers, [*covariates, *pairs, *sparse])
    unit = largest(trained.powers if trained else powers, chosen.parts)
    scale, recorded = factors(powers, chosen.parts, unit), written
    if (scale != 1).any():
        recorded = replace(written, values=written.values * scale, limits=written.limits * scale)

    total, remark = _choose_total(recorded, given, chosen)
    totals = each_row(total, table)
    if isinstance(total, str):
        totals = totals * factors(powers, [find_column(table, total)], unit)
    found = given.finds_total and total is not None
    blanks_are_zeros = given.zeros == "keep" and not isinstance(total, str)
    if found and not blanks_are_zeros and omits_gaps(recorded, totals):
        total, totals = None, np.full(len(table), np.nan)
        remark = "No total was used, as the rows with gaps reach it without them."
    noise = trained.recorded.noise if trained and trained.closed else None
    recorded = with_total(recorded, totals, noise=noise, given=not (found or trained))

    scorers = trained.covariates if trained else []
    if covariates:
        scorers = scorers or [Covariate.of(table[n], columns[n], recorded.logs) for n in covariates]
        scores = [each.score(table[name]) for each, name in zip(scorers, covariates)]
        recorded = replace(recorded, covariates=np.hstack(scores))
    settled = replace(
        given,
        total=total,
        limits=_by_part(given.limits, table, written.names, "limits"),
        upper_limits=_by_part(given.upper_limits, table, written.names, "upper_limits"),
        qualifiers=pairs,
        covariates=covariates,
        long=roles,
        units=None,
        kinds=None,
    )
    values, table = written.values, original.drop(columns=sparse)
    if not trained and not (kept := _dense_rows(recorded, given.drop_sparse)).all():
        table, recorded, values = table[kept], recorded.take(kept), values[kept]
    return Request(
        table=table,
        rows=len(original),
        long=long,
        recorded=recorded,
        parts=usable(recorded, keep_zeros=given.zeros == "keep"),
        written=values,
        powers=powers,
        factors=scale,
        covariates=scorers,
        options=settled,
        remark=remark,
    )


def _choose(
    columns: Columns, given: PartsOptions, powers: dict[Hashable, int], others: list[Hashable]
) -> tuple[Selection, Parts]:
    """The parts among a table's columns, which are not among the `others`."""
    table = columns.table
    named = None if given.parts is None else find_columns(table, given.parts)
    if both := [name for name in named or [] if name in others]:
        raise InputError(f"{listing(both)} cannot be a part as well as a covariate or qualifier.")
    if named is not None and (len(named) < 2 or not given.finds_total):
        chosen, cells = Selection(named, [], None), {}
    else:
        limits = [each for each in (given.limits, given.upper_limits) if isinstance(each, str)]
        rest = table.drop(columns=[*others, *find_columns(table, set(limits))])
        numeric = [name for name, column in rest.items() if holds_numbers(column)]
        cells = {name: read_cells(table[name]) for name in [*numeric, *(named or [])]}
        if len(named or cells) > 1.1 * MAX_PARTS:  # too many, whichever are not parts
            check_limit("parts", len(named or cells), MAX_PARTS, _FEWER)
        measured = limited(given.limits, table)
        is_column = isinstance(given.total, str) and not given.finds_total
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
    return chosen, read_amounts(table, cells, chosen, given)


def _by_part(limits: Limits, table: pd.DataFrame, names: pd.Index, what: str) -> Limits:
    """Limits as further rows can use them: by part or by a column's name, but not row by row."""
    if isinstance(limits, str):
        return limits
    stated = read_limits(limits, table, names, what)
    by_part = {name: limit for name, limit in zip(names, stated[0]) if limit}
    return by_part if by_part and len(stated) == 1 else None


def _choose_total(parts: Parts, given: PartsOptions, chosen: Selection) -> tuple[Total, str]:
    """The total to use, and a sentence on why."""
    total, apart = given.total, parts.names[~parts.summed]
    if total is None:
        return None, "No total was used."
    if not given.finds_total:
        which = f"of {total:,g}" if isinstance(total, int | float) else "for each row"
        remark = f"The given total {which} was used."
    elif isinstance(chosen.total, str):
        total, remark = chosen.total, f"The parts add up to {chosen.total!r}, each row's total."
    else:
        total, remark = agreed_total(parts, closed=bool(chosen.summed) and chosen.total is None)
    if total is not None and len(apart):
        remark += f" It leaves out {listing(apart)}."
    return total, remark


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
    return list(sparse) if drop else []


def _dense_rows(parts: Parts, drop: bool) -> Mask:
    """Name the rows that are over 90% unknown, and give those to keep."""
    if (sparse := parts.unknown.sum(axis=1) > SPARSE * len(parts.names)).any():
        warn(f"Rows that are over 90% unknown ({parts.name_rows(sparse)}) were {_fate(drop)}.")
    return ~(sparse & drop)


def _fate(drop: bool) -> str:
    if drop:
        return "dropped, as asked"
    return f"imputed mostly by guess; {option('drop_sparse', True)} would drop them"
