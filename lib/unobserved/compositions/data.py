"""A table and the user's options, turned into the parts that a method may use."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.compositions.parts import Limits, Parts, find_parts, read_limits, read_parts
from unobserved.compositions.totals import Total, agreed_total, usable, with_total
from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import as_table, find_column

SPARSE = 0.9  # Liu and Li would drop a row or a part with a greater share unknown


@dataclass(frozen=True)
class Request:
    """What is to be imputed, and how the options were understood."""

    table: pd.DataFrame  # less anything dropped on request
    recorded: Parts  # as the table has them
    parts: Parts  # as a method sees them
    total: Total  # never "auto"
    limits: Limits  # by part; None if they were given cell by cell
    zeros: str
    remark: str  # a sentence on the total

    @property
    def closed(self) -> bool:
        return bool(np.isfinite(self.recorded.total).any())


def read_request(
    table: pd.DataFrame,
    *,
    parts: Iterable[Hashable] | None,
    total: Total,
    limits: Limits,
    zeros: str,
    drop_sparse: bool = False,
    trained: Request | None = None,
) -> Request:
    """Read a table to learn from or, given the request that a model was `trained` on, to fill."""
    table, automatic = as_table(table), isinstance(total, str) and total == "auto"
    column = [find_column(table, total)] if isinstance(total, str) and not automatic else []
    parts = find_parts(table.drop(columns=column)) if parts is None else parts
    recorded = read_parts(table, parts=parts, limits=limits, zeros=zeros)
    stated = read_limits(limits, table, recorded.names)
    by_part = dict(zip(recorded.names, stated[0])) if len(stated) == 1 else None
    kept = np.ones(len(table), dtype=bool)
    if trained is None:
        kept, dropped = _sparse(recorded, drop_sparse)
        if len(dropped):
            names = recorded.names.drop(dropped)
            recorded = read_parts(table, parts=names, limits=limits, zeros=zeros)
            table = table.drop(columns=dropped)
            by_part = by_part and {name: by_part[name] for name in names}
    if automatic:
        total = agreed_total(recorded)
        remark = _remark(total, int((~recorded.unknown.any(axis=1)).sum()))
    elif total is None:
        remark = "No total was used."
    else:
        given = f"of {total:,g}" if isinstance(total, int | float) else "for each row"
        remark = f"The given total {given} was used."
    noise = trained.recorded.noise if trained and trained.closed else None
    recorded = with_total(recorded, total, table, noise=noise)
    if not kept.all():
        table, recorded = table[kept], recorded.take(kept)
    seen = usable(recorded, keep_zeros=zeros == "keep")
    return Request(table, recorded, seen, total, by_part, zeros, remark)


def _sparse(parts: Parts, drop: bool) -> tuple[np.ndarray, pd.Index]:
    """Name the rows and parts that are over 90% unknown. Gives rows to keep and parts to drop."""
    empty = parts.unknown.any(axis=0) & ~parts.observed.any(axis=0)
    if empty.any() and not drop:
        raise InputError(
            f"Part {listing(parts.names[empty])} has no measured value to learn from. "
            "Leave it out with `parts`, or drop it with drop_sparse=True."
        )
    columns = empty | (parts.unknown.mean(axis=0) > SPARSE)
    if drop and columns.sum() > len(columns) - 2:
        raise InputError("Fewer than two parts are 10% recorded, so drop_sparse leaves nothing.")
    rows = parts.unknown[:, ~(columns & drop)].mean(axis=1) > SPARSE
    fate = "dropped, as asked" if drop else "imputed mostly by guess; drop_sparse=True would drop"
    fate += "" if drop else " them"
    if columns.any():
        warn(f"Parts that are over 90% unknown ({listing(parts.names[columns])}) were {fate}.")
    if rows.any():
        named = ", ".join(parts.row(row) for row in np.flatnonzero(rows)[:5])
        more = f" and {rows.sum() - 5:,} more" if rows.sum() > 5 else ""
        warn(f"Rows that are over 90% unknown ({named}{more}) were {fate}.")
    return ~(rows & drop), parts.names[columns & drop]


def _remark(total: float | None, complete: int) -> str:
    if total is not None:
        return f"The {complete:,} complete rows agree on a total of {total:,.10g}, which was used."
    if complete < 3:
        return "No total was used, as there are too few complete rows to agree on one."
    return f"No total was used, as the {complete:,} complete rows do not agree on one."
