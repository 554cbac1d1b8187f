"""From a table's columns to numbers that can be drawn, and back to cells of the same type."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_limit
from unobserved.core.frames import to_numbers
from unobserved.core.levels import find_gaps, read_levels, scale_order
from unobserved.core.sample import Sample, group_sums
from unobserved.imputation.support import Support
from unobserved.numerics.arrays import Floats, Ints, Mask

MAX_IMPUTATIONS = 1_000
MAX_DUMMIES = 50  # the rarer levels of a category predict as its commonest does
MAX_PREDICTORS = 2_000
"""Numeric columns and category levels, together."""
_BY_CHANCE = 0.01  # that the rows of every cluster agree


@dataclass(frozen=True, eq=False)
class Task:
    """One column's regression, as every method of imputation receives it."""

    y: Floats  #: the observed numbers or, for a category, positions among its levels
    x: Floats  #: their rows' predictors, centred and scaled, after a column of ones
    new: Floats  #: the same for the rows to fill
    levels: int  #: how many the category has; 0 for numbers
    support: Support  #: the values that the column can hold
    weights: Floats  #: of the observed rows, with a mean of 1
    cluster: Ints | None = None  #: of the observed rows
    new_cluster: Ints | None = None
    memory: dict[str, Any] = field(default_factory=dict)  #: kept between visits, for warm starts

    @cached_property
    def outcomes(self) -> Floats:
        """A category's observed levels as (levels, rows) indicators."""
        return 1.0 * (self.y == np.arange(self.levels)[:, None])


class Field:
    """A column as numbers, with NaN in its gaps. A category's are positions among its levels.

    A column that is constant within clusters is modelled with one row for each cluster.
    """

    def __init__(
        self, column: pd.Series, kind: str, cluster: Ints | None = None, rows: Ints | None = None
    ) -> None:
        """Only the given `rows` take part, by default all."""
        self.name, self.column, self.kind = column.name, column, kind
        self.rows = np.arange(len(column)) if rows is None else rows
        self.cells = cells = column if rows is None else column.iloc[rows]
        self.blank = find_gaps(cells)
        self.places = self.rows[self.blank]  #: of the blank cells, in the whole column
        if self.blank.all():
            raise InputError(f"Column {self.name!r} is empty, so cannot be imputed. Leave it out.")
        self.values, nominal, usual = _read(cells, kind)
        observed = self.values[~self.blank]
        #: whether it can hold numbers that were not observed
        self.plain = cells.dtype.kind in "fiu" and not nominal and kind != "ordered"
        self.distinct, first, places = np.unique(observed, return_index=True, return_inverse=True)
        #: a cell that has each distinct value, in its commonest spelling
        self.examples = np.flatnonzero(~self.blank)[first]
        self.examples[places[usual[~self.blank]]] = np.flatnonzero(usual)
        self.levels = len(first) if nominal or len(first) <= 2 else 0
        if self.levels:
            self.plain, self.distinct = False, np.arange(self.levels, dtype=float)
            self.values[~self.blank] = observed = places.astype(float)
            self.shares = np.bincount(places) / len(places)
            self.dummies = np.argsort(-self.shares, kind="stable")[1 : 1 + MAX_DUMMIES]
        self.centre, self.scale = observed.mean(), observed.std() or 1.0
        self.support = Support.of(observed, discrete=not self.plain)
        self.additive = self.levels == 2 or (cells.dtype.kind in "fiu" and not self.levels)
        self.width = len(self.dummies) if self.levels else 1 + (self.support.knots is not None)
        self.cluster = cluster if cluster is not None and self._share_within(cluster) else None
        self.locate()

    def _share_within(self, cluster: Ints) -> bool:
        """If the column is constant within clusters, give each its one value, and say so."""
        clusters, observed = cluster[~self.blank], self.values[~self.blank]
        shared = np.full(cluster.max() + 1, np.nan)
        shared[clusters] = observed
        repeats = len(clusters) - np.isfinite(shared).sum()
        if repeats < 3 or (shared[clusters] != observed).any():
            return False
        alike = np.sum((np.unique(observed, return_counts=True)[1] / len(observed)) ** 2)
        if beyond_chance := bool(alike**repeats < _BY_CHANCE):
            self.values = shared[cluster]
        return beyond_chance

    def share_within(self, groupings: list[Ints]) -> None:
        """Keep the column constant within the first of these groupings in which it is so."""
        if (groups := next(filter(self._share_within, groupings), None)) is not None:
            # Gaps that remain only in groups of one, as where a row has no label, are rows' gaps.
            shared = np.bincount(groups[np.isnan(self.values)]).max(initial=0) > 1
            self.cluster = groups if shared else None
            self.locate()

    def locate(self) -> None:
        """Find the `gaps`, and the units, rows or clusters, that are `seen` and `wanted`."""
        unknown = np.isnan(self.values)
        self.gaps, self.seen = np.flatnonzero(unknown), np.flatnonzero(~unknown)
        self.wanted, self.owner = self.gaps, np.arange(len(self.gaps))
        if self.cluster is not None:
            self.seen = np.unique(self.cluster[self.seen])
            self.wanted, self.owner = np.unique(self.cluster[self.gaps], return_inverse=True)

    def encode(self, values: Floats) -> Floats:
        """The values as (width, rows) predictors, with a skewed column's normal scores too."""
        if self.levels:
            dummies = (self.dummies[:, None] == values) - self.shares[self.dummies, None]
            return np.where(np.isnan(values), np.nan, dummies)
        scaled = (values[None] - self.centre) / self.scale
        return scaled if self.width == 1 else np.vstack([scaled, self.support.scores(values)])

    def completed(self, draws: Floats | None) -> Floats:
        """The values, with `draws` in the gaps."""
        values = self.values.copy()
        values[self.gaps] = draws
        return values

    def decode(self, values: Floats) -> Any:
        """The whole column in its own type, with its blank cells taken from `values`."""
        filled, cells = values[self.blank], self.column.array
        if self.levels or cells.dtype.kind not in "fiu":
            source = np.arange(len(cells))
            source[self.places] = self.rows[self.examples[np.searchsorted(self.distinct, filled)]]
            return cells.take(source)
        if cells.dtype.kind in "iu":
            limits = np.iinfo(cells.dtype.numpy_dtype)
            filled = filled.round().clip(limits.min, limits.max)
        cells = cells.copy()
        cells[self.places] = pd.array(filled, dtype=cells.dtype)
        return cells


def _read(cells: pd.Series, kind: str) -> tuple[Floats, bool, Mask]:
    """A column's numbers, whether they are only labels, and the labels that are spelt as usual."""
    if kind in ("amount", "count", "weight") or (kind != "code" and cells.dtype.kind in "fiu"):
        numbers = to_numbers(cells.mask(find_gaps(cells)).to_frame())[:, 0]
        return numbers.copy(), kind == "category", np.zeros(len(cells), dtype=bool)
    levels = read_levels(cells, quiet=True)
    places = np.arange(len(levels.values))
    if kind == "ordered" and not getattr(cells.dtype, "ordered", False):
        places = np.argsort(scale_order(levels.values) or places)
    usual = cells.isin(levels.values).to_numpy(bool)
    return np.append(places, np.nan)[levels.codes], kind != "ordered", usual


class Predictors:
    """Every field's present values, and the (terms, rows) matrix that encodes them."""

    def __init__(self, fields: list[Field], sample: Sample, fixed: Floats | None = None) -> None:
        """`fixed` are further complete predictors, as (rows, terms). The weights are one too."""
        self.fields, self.sample = fields, sample
        extra = np.empty((sample.rows, 0)) if fixed is None else fixed
        self.weights = np.ones(sample.rows)
        if sample.weights is not None:
            self.weights = np.maximum(sample.weights, 1e-9)
            floor = sample.weights[sample.weights > 0].min()
            extra = np.column_stack([extra, np.log(np.maximum(sample.weights, floor))])
        extra = extra[:, np.ptp(extra, axis=0) > 0]
        ends = np.cumsum([1 + extra.shape[1], *(each.width for each in fields)])
        check_limit("columns and levels", ends[-1], MAX_PREDICTORS, "Merge rare levels.")
        self.fixed = np.arange(ends[0])
        self.terms = {each: np.arange(a, b) for each, a, b in zip(fields, ends, ends[1:])}
        self.values = {each: each.values.copy() for each in fields}
        scaled = (extra - extra.mean(axis=0)).T / extra.std(axis=0)[:, None]
        encoded = (each.encode(each.values) for each in fields)
        self.matrix = np.vstack([np.ones(sample.rows), scaled, *encoded])

    def fill(self, target: Field, values: Floats) -> None:
        """Put `values` in a field's gaps."""
        self.values[target][target.gaps] = values
        self.matrix[self.terms[target][:, None], target.gaps] = target.encode(values)

    def terms_of(self, fields: list[Field]) -> Ints:
        """The rows of the matrix that these fields give, after the fixed ones."""
        return np.concatenate([self.fixed, *(self.terms[each] for each in fields)])

    def task(
        self, target: Field, terms: Ints, seen: Ints, wanted: Ints, memory: dict[str, Any]
    ) -> Task:
        """The regression of `target` on some `terms` in the units `seen`, for those `wanted`."""
        x, y, weights = self.matrix[terms], self.values[target], self.weights
        cluster = self.sample.cluster
        if target.cluster is not None:
            sizes = np.bincount(target.cluster)
            x = group_sums(target.cluster, x.T).T / sizes
            weights = np.bincount(target.cluster, weights) / sizes
            y, cluster = y[np.unique(target.cluster, return_index=True)[1]], None
        return Task(
            y[seen],
            x.take(seen, axis=1).T,
            x.take(wanted, axis=1).T,
            target.levels,
            target.support,
            weights[seen] / weights[seen].mean(),
            None if cluster is None else cluster[seen],
            None if cluster is None else cluster[wanted],
            memory,
        )


def with_fields(table: pd.DataFrame, values: dict[Field, Floats]) -> pd.DataFrame:
    """A copy of `table` with these fields' gaps filled, and all else in place."""
    completed = table.copy(deep=False)
    for each, filled in values.items():
        if each.blank.any():
            completed[each.name] = pd.Series(each.decode(filled), table.index, each.cells.dtype)
    return completed
