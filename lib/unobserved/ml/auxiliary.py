"""Auxiliary columns as numbers that can join the responses.

A number joins as it is, gaps and all. A category joins as dummies, with one more for its gaps.
Those that could only make the likelihood singular are passed over: a level that is rare among the
rows that have some response, and anything that repeats what is in the model already.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unobserved.core.columns import Kinds
from unobserved.core.design import Design, Model, read_model
from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import match_name
from unobserved.numerics.arrays import Floats, Mask

RARE = 5  #: a dummy needs so many rows on each side, and so many for each dummy that is kept


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """How to make one auxiliary column's numbers, for the fitted table or a new one."""

    name: Hashable
    design: Design
    flagged: bool  #: whether a gap is 0, beside a last dummy that marks it
    kept: Mask

    @property
    def terms(self) -> list[str]:
        every = [*self.design.terms, f"{self.name} is missing"]
        return [term for term, kept in zip(every, self.kept) if kept]

    def values(self, table: pd.DataFrame) -> Floats:
        """(rows, terms), all gaps if the table lacks the column."""
        if match_name(self.name, table.columns) is None:
            return np.full((len(table), self.kept.sum()), np.nan)
        values = self.design.matrix(table)
        if self.flagged:
            values = np.column_stack([np.nan_to_num(values), np.isnan(values[:, 0])])
        return values[:, self.kept]


def read_auxiliary(
    table: pd.DataFrame, names: list[Hashable], model: Model, kinds: Kinds, x: Floats, y: Floats
) -> list[Auxiliary]:
    """Those of the `names` that can help a model whose regressors and responses are x and y."""
    if both := [name for name in names if name in (*model.responses, *model.design.columns)]:
        raise InputError(f"{listing(both)} is in the model already. Leave it out of auxiliary.")
    gappy = np.isnan(x).any(axis=0)
    masks = ~np.isnan(np.vstack([y.T, x.T[gappy]]))
    present = np.array(list({each.tobytes(): each for each in masks}.values()))
    if present.all():
        return []
    basis = np.column_stack([np.ones(len(x)), x[:, ~gappy]])
    rank = len(independent(basis))

    found = []
    for name in names:
        if table[name].nunique() > 1:
            design = read_model(table, (model.responses, [name]), kinds=kinds).design
            design, seen = replace(design, products=design.products[1:]), ~design.lacks(table)
            flagged = bool(design.levels) or len(independent(basis[seen])) < rank
            found.append(
                Auxiliary(name, design, flagged, np.ones(len(design.terms) + flagged, bool))
            )
    values = np.hstack([basis[:, :0], *(each.values(table) for each in found)])
    dummy = ((values == 0) | (values == 1)).all(axis=0)
    values = np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    kept = np.ones(values.shape[1], dtype=bool)
    for rows in present[present.any(axis=1)]:
        ones = values[rows].sum(axis=0)
        kept &= ~dummy | (np.minimum(ones, rows.sum() - ones) >= RARE)
        places = np.array(independent(np.hstack([basis, values[:, kept]])[rows])) - basis.shape[1]
        kept[kept] = np.isin(np.arange(kept.sum()), places)
        kept &= ~dummy | (np.cumsum(kept) <= rows.sum() / RARE)

    ends = np.cumsum([len(each.kept) for each in found], dtype=np.intp)
    found = [replace(each, kept=own) for each, own in zip(found, np.split(kept, ends)) if own.any()]
    if idle := [name for name in names if name not in {each.name for each in found}]:
        warn(
            f"Not used as auxiliary: {listing(idle)}. In the rows that have some response, each is "
            "nearly constant, repeats other columns, or is one too many."
        )
    return found


def independent(x: Floats) -> tuple[int, ...]:
    """The columns of x that, in its complete rows, are no combination of those before them."""
    kept: list[int] = []
    r = np.linalg.qr(x[~np.isnan(x).any(axis=1)], mode="r")
    basis = np.empty((len(r), 0))
    for place, column in enumerate(r.T):
        rest = column - basis @ (basis.T @ column)
        if (size := np.linalg.norm(rest)) > 1e-11 * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / size])
            kept.append(place)
    return tuple(kept)
