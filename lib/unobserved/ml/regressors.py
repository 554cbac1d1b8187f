"""The mean of every model in one form, whether it came as a formula or as an array.

Response j has the mean ``x[:, columns] @ (weights * b[coefficients])``, by its `Equation`. So a
formula never needs the rows × responses × coefficients array, and an array is reduced to its
distinct columns.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.design import MAX_TERMS, Design, Model
from unobserved.core.errors import InputError, check_limit, listing
from unobserved.core.frames import find_columns
from unobserved.numerics.arrays import Floats, Ints

SHARED = "(shared)"


@dataclass(frozen=True, eq=False)
class Equation:
    """Which column of x, times what weight, multiplies each coefficient of one response."""

    columns: tuple[int, ...]
    coefficients: Ints
    weights: Floats


@dataclass(frozen=True, eq=False)
class Regressors:
    """The regressors of all responses, for every row of the table."""

    responses: list[Hashable]
    x: Floats  #: (rows, distinct columns), with NaN where a row lacks a regressor
    equations: list[Equation]
    labels: list[tuple[Hashable, str]]  #: (response, term) of each coefficient
    design: Design | None  #: how to make x for new rows; None if it came as an array

    @property
    def common(self) -> bool:
        """Whether every response has its own coefficient for every column of x."""
        everything = tuple(range(self.x.shape[1]))
        return self.design is not None and all(e.columns == everything for e in self.equations)

    def matrix(self, table: pd.DataFrame) -> Floats:
        """x for new rows."""
        if self.design is None:
            raise InputError("A design given as numbers has none for new rows. Use a formula.")
        return self.design.matrix(table)

    def mean(self, coef: Floats, x: Floats) -> Floats:
        """The (rows, responses) means at these rows of regressors."""
        slopes = np.zeros((x.shape[1], len(self.responses)))
        for column, each in zip(slopes.T, self.equations):
            np.add.at(column, list(each.columns), each.weights * coef[each.coefficients])
        return np.dot(x, slopes)


def from_model(model: Model, table: pd.DataFrame) -> Regressors:
    """The regressors of a formula."""
    equations: list[Equation] = []
    labels: list[tuple[Hashable, str]] = []
    for response, columns in zip(model.responses, model.equations):
        places = np.arange(len(labels), len(labels) + len(columns))
        equations.append(Equation(tuple(columns), places, np.ones(len(columns))))
        labels += [(response, model.design.terms[column]) for column in columns]
    return Regressors(model.responses, model.design.matrix(table), equations, labels, model.design)


def from_array(design: Any, responses: list[Hashable], rows: int) -> Regressors:
    """The regressors of a design given as numbers, in any form that `fit_ml` lists."""
    slabs = _slabs(design, responses, rows)
    columns, places = [np.ones(rows)], dict[bytes, int]()
    entries: list[list[tuple[int, int, float]]] = [[] for _ in responses]
    labels = []
    for coefficient, (name, slab) in enumerate(slabs.items()):
        users = np.flatnonzero(slab.any(axis=0)).tolist()
        if not users or np.isinf(slab).any():
            cause = "has an infinite cell" if users else "is zero throughout"
            raise InputError(f"The design's column {name!r} {cause}. Correct it, or leave it out.")
        labels.append((responses[users[0]] if len(users) == 1 else SHARED, name))
        for j in users:
            values = slab[:, j]
            if (values == values[0]).all():
                entries[j].append((0, coefficient, values[0]))
                continue
            place = places.setdefault(values.tobytes(), len(columns))
            if place == len(columns):
                check_limit("distinct columns in the design", place, MAX_TERMS, "Use fewer.")
                columns.append(values)
            entries[j].append((place, coefficient, 1.0))
    equations = [
        Equation(
            tuple(entry[0] for entry in each),
            np.array([entry[1] for entry in each], dtype=np.intp),
            np.array([entry[2] for entry in each], dtype=float),
        )
        for each in entries
    ]
    return Regressors(responses, np.array(columns).T, equations, labels, None)


def _slabs(design: Any, responses: list[Hashable], rows: int) -> dict[str, Floats]:
    """For each coefficient, the (rows, responses) numbers that it multiplies."""
    p = len(responses)
    if isinstance(design, pd.DataFrame) and design.index.dtype.kind == "O" and len(design) == p:
        design = design.T[find_columns(design.T, responses, what="design")].T
    try:
        if isinstance(design, Mapping):
            return {
                str(name): np.broadcast_to(_slab(value, responses, rows), (rows, p))
                for name, value in design.items()
            }
        array = np.asarray(design, dtype=float)
        if array.ndim < 2:
            raise ValueError
        if p == 1 and array.ndim == 2:
            array = array[:, None]
        array = np.broadcast_to(array, (rows, p, array.shape[-1]))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"For {rows:,} rows and the responses {listing(responses)}, the design must be numbers "
            f"of shape ({p}, coefficients) or ({rows}, {p}, coefficients), or a dict with an "
            "entry for each coefficient: a number, one a row, or a dict of those by response."
        ) from None
    names = getattr(design, "columns", [f"b{c}" for c in range(array.shape[2])])
    return {str(name): array[:, :, c] for c, name in enumerate(names)}


def _slab(value: Any, responses: list[Hashable], rows: int) -> Floats:
    if not isinstance(value, Mapping):
        array = np.asarray(value, dtype=float)
        return array[:, None] if array.ndim == 1 else array
    slab = np.zeros((rows, len(responses)), order="F")
    names = find_columns(pd.DataFrame(columns=responses), list(value), what="list of responses")
    for name, each in zip(names, value.values()):
        slab[:, responses.index(name)] = each
    return slab
