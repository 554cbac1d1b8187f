"""What `impute` is asked: which columns to fill, from what, by which method, with what shift."""

import numbers
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns
from unobserved.core.errors import InputError, check_choice, option, warn
from unobserved.core.evidence import FEW_GROUPS
from unobserved.core.frames import find_column, find_columns
from unobserved.core.levels import MAX_LEVELS, find_gaps, level_codes, read_levels
from unobserved.core.sample import Sample
from unobserved.imputation.data import MAX_DUMMIES, Field, Task
from unobserved.imputation.methods import METHODS, Method
from unobserved.numerics.arrays import Floats, Ints


class ImputationRoles:
    """A table's `targets`, which are imputed, among the `fields` that inform them."""

    def __init__(self, columns: Columns, sample: Sample, *, grouped: bool) -> None:
        """If `grouped`, a column that is constant within some kind of group stays so."""
        self.columns, table = columns, columns.table
        strata = sample.strata
        if strata is not None and strata.max() > MAX_DUMMIES and sample.cluster is None:
            sample, strata = replace(sample, cluster=strata), None  # too many for a term each
        self.sample = sample
        self.targets: list[Field] = []
        helpers, carried = [], []
        if strata is not None and strata.max() <= MAX_DUMMIES:
            helpers.append(Field(table[sample.names["strata"]], "category", sample.cluster))
        for name, column in columns.items():
            if name in sample.names.values():
                continue
            cells = table[name]
            gaps = cells.isna() if column.kind == "text" else find_gaps(cells)
            # What may or may not be a survey weight is imputed well as an amount either way.
            usable = column.modelled or (column.kind == "weight" and not column.sure)
            if column.kind in ("category", "code") and (count := cells.nunique()) > MAX_LEVELS:
                warn(
                    f"Column {name!r} has {count:,} levels, more than {MAX_LEVELS}, so it is left "
                    "as it is. To impute it, merge the rare ones."
                )
            elif usable and not gaps.all():
                self.targets.append(Field(cells, column.kind))
            else:
                carried += [name] * bool(gaps.any())
                if not gaps.all() and (amounts := _as_predictor(cells, column.kind)) is not None:
                    helpers.append(Field(amounts, "amount", sample.cluster))
        if not self.targets:
            raise InputError(
                "The table has only ids, dates, free text or empty columns, so nothing can be "
                "imputed. If a column is something else, say so, as in "
                f"{option('kinds', {table.columns[0]: 'category'})}."
            )
        columns.warn_left_out(carried, "the imputation, with their gaps")
        self.fields = self.targets + helpers
        groupings = self._groupings() if grouped else []
        for each in self.targets:
            if each.blank.any():
                each.share_within(groupings)
            if each.cells.dtype.kind == "O" and each.levels:
                read_levels(each.cells)  # tells of the spellings that are joined, and of NA

    def _groupings(self) -> list[Ints]:
        """Each way to group the rows, coarsest first. A row with no label is a group of one."""
        found = [] if self.sample.cluster is None else [self.sample.cluster]
        for name, column in self.columns.items():
            if column.kind == "group id" and name not in self.sample.names.values():
                found.append(read_levels(self.columns.table[name], limit=None, quiet=True).codes)
        for each in self.targets:
            if each.levels >= FEW_GROUPS and not each.blank.any():
                found.append(each.values.astype(np.intp))
        found = [np.where(c < 0, c.max() + np.cumsum(c < 0), c) for c in found]
        return sorted(found, key=np.max)

    def methods(self, method: Any) -> dict[Field, Method]:
        chosen = dict.fromkeys(self.fields, "auto" if isinstance(method, Mapping) else method)
        if isinstance(method, Mapping):
            chosen |= {self._find(name, self.targets): each for name, each in method.items()}
        return {field: _read_method(field, each) for field, each in chosen.items()}

    def predictors(self, given: Any) -> dict[Field, list[Field]]:
        return {
            self._find(name, self.targets): [
                self._find(each, self.fields) for each in find_columns(self.columns.table, names)
            ]
            for name, names in _by_column("predictors", given).items()
        }

    def shifts(self, given: Any) -> dict[Field, Floats]:
        found = {self._find(n, self.targets): by for n, by in _by_column("shift", given).items()}
        return {field: _read_shift(field, by) for field, by in found.items()}

    def _find(self, name: Hashable, among: list[Field]) -> Field:
        name = find_column(self.columns.table, name)
        if found := [each for each in among if each.name == name]:
            return found[0]
        raise InputError(
            f"Column {name!r} is not part of the imputation ({self.columns[name].kind}). Leave it "
            f"out of the option, or give it a kind, as in {option('kinds', {name: 'category'})}."
        )


def _as_predictor(cells: pd.Series, kind: str) -> pd.Series | None:
    """The numbers of a date or a weight, which inform the imputation but keep their own gaps."""
    if kind in ("date", "weight") and cells.dtype.kind in "fiu":
        return cells
    return (cells - cells.min()).dt.total_seconds() if cells.dtype.kind in "mM" else None


def _by_column(name: str, given: Any) -> Mapping[Hashable, Any]:
    if given is not None and not isinstance(given, Mapping):
        example = option(name, {"pay": ["age", "job"] if name == "predictors" else -500})
        raise InputError(f"{name} must be given column by column, as in {example}.")
    return given or {}


def _read_method(field: Field, method: Any) -> Method:
    """A method by name, or the user's own with its answers checked."""
    if not callable(method):
        check_choice("method", method, METHODS)
        return METHODS[method]

    def checked(task: Task, rng: np.random.Generator) -> Floats:
        drawn = np.asarray(method(task, rng), dtype=float)
        shape = (task.levels, len(task.new)) if task.levels else (len(task.new),)
        if drawn.shape != shape or not np.isfinite(drawn).all():
            raise InputError(
                f"The method for {field.name!r} must return finite "
                f"{'chances' if task.levels else 'draws'} of shape {shape}, not {drawn.shape}."
            )
        return drawn if task.levels or field.plain else task.support.nearest(drawn, rng)

    checked.__name__ = getattr(method, "__name__", "your own")
    return checked


def _read_shift(field: Field, shift: Any) -> Floats:
    """What to add to a column's numbers, or to the log odds of each of its levels."""
    levels = field.cells.iloc[field.examples]
    if field.levels and not isinstance(shift, Mapping):
        found = read_levels(levels, quiet=True)
        if found.yes is None:
            raise InputError(
                f"Column {field.name!r} has levels, so say whose log odds to shift, as in "
                f"{option('shift', {field.name: {'a level': 1}})}."
            )
        shift = {found.values[found.yes]: shift}
    amounts = list(shift.values()) if field.levels else [shift]
    if not all(isinstance(each, numbers.Real) and np.isfinite(float(each)) for each in amounts):
        raise InputError(f"The shift of {field.name!r} must be a finite number, not {shift!r}.")
    if not field.levels:
        return np.array(amounts, dtype=float)
    places = level_codes(pd.Series(list(shift), name=field.name), levels.tolist())
    return np.bincount(places[places >= 0], np.array(amounts)[places >= 0], field.levels)
