"""From a formula and a table to responses and a design matrix, for this table and for new rows.

>>> table = pd.DataFrame({"y": [1.0, 2, 4], "g": ["a", "b", "b"]})
>>> model = read_model(table, "y ~ g", base={"g": "b"})
>>> model.design.terms, model.design.matrix(table)[0].tolist()
(['Intercept', 'g[T.a]'], [1.0, 1.0])
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.columns import Column, Columns, Kinds
from unobserved.core.errors import InputError, check_limit, listing, option, refuse, warn
from unobserved.core.formulas import Term, Variable, parse
from unobserved.core.frames import find_column, find_columns, row_name
from unobserved.core.levels import find_gaps, level_codes, read_levels
from unobserved.core.names import name_hint
from unobserved.numerics.arrays import Floats, Mask

MAX_TERMS = 2_000
MAX_DESIGN_CELLS = 500_000_000
INTERCEPT = "Intercept"

Names: TypeAlias = Sequence[Hashable]
Formula: TypeAlias = str | Names | tuple[Names | None, Names] | Mapping[Any, str | Names] | None
#: A column of the design is a product of these: a variable, its part or level, and their label.
_Piece: TypeAlias = tuple[Variable, int, str]


@dataclass(frozen=True, eq=False)
class Design:
    """The recipe for a design matrix, fixed by the table that it was read from."""

    products: list[tuple[_Piece, ...]]
    levels: dict[Hashable, list[Any]]  #: each categorical column's levels, the base first
    categorical: frozenset[Variable]
    state: dict[Any, Any]

    @cached_property
    def terms(self) -> list[str]:
        """A label for each column of the matrix, such as ``Intercept`` or ``sex[T.male]:age``."""
        return [":".join(piece[2] for piece in product) or INTERCEPT for product in self.products]

    @cached_property
    def columns(self) -> list[Hashable]:
        """The table's columns that the design reads."""
        return list(dict.fromkeys(name for v in self._variables for name in v.columns))

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The matrix's columns for each term of the formula, such as all the dummies of `race`."""
        groups: dict[str, list[int]] = {}
        for position, product in enumerate(self.products):
            label = ":".join(piece[0].label for piece in product) or INTERCEPT
            groups.setdefault(label, []).append(position)
        return groups

    @cached_property
    def _variables(self) -> list[Variable]:
        return list(dict.fromkeys(piece[0] for product in self.products for piece in product))

    def lacks(self, table: pd.DataFrame) -> Mask:
        """Which rows lack a regressor."""
        lacking = np.zeros(len(table), dtype=bool)
        for name in self.columns:
            lacking |= find_gaps(table[find_column(table, name)])
        return lacking

    def matrix(self, table: pd.DataFrame) -> Floats:
        """The (rows, terms) matrix, column-major, with NaN where a row lacks a regressor."""
        size = len(table) * len(self.products)
        check_limit("cells in the design", size, MAX_DESIGN_CELLS, "Use fewer terms or levels.")
        found = [find_column(table, name) for name in self.columns]
        if found != self.columns:
            table = table[found].set_axis(self.columns, axis=1)
        values = {variable: self._values(variable, table) for variable in self._variables}
        x = np.ones((len(table), len(self.products)), order="F")
        for column, product in zip(x.T, self.products):
            for variable, part, _ in product:
                if variable in self.categorical:
                    column *= values[variable] == part
                else:
                    column *= values[variable][:, part]
        for variable in self.categorical.intersection(values):
            x[values[variable] < 0] = np.nan
        return x

    def _values(self, variable: Variable, table: pd.DataFrame) -> Any:
        if variable in self.categorical:
            return level_codes(table[variable.columns[0]], self.levels[variable.columns[0]])
        values = variable.evaluate(table, self.state)
        if variable.tree is not None:
            given = table[list(variable.columns)].notna().all(axis=1).to_numpy()
            if (undefined := given & ~np.isfinite(values).all(axis=1)).any():
                raise InputError(
                    f"The term {variable.label!r} is not a finite number in "
                    f"{row_name(table, int(undefined.argmax()))}. Correct "
                    f"{listing(variable.columns)} there, or choose another transform."
                )
        return values


@dataclass(frozen=True, eq=False)
class Model:
    """Responses, and the terms that explain each."""

    responses: list[Hashable]
    design: Design  #: every term that any response uses
    equations: list[list[int]]  #: for each response, its columns of the design

    @property
    def common(self) -> bool:
        """Whether every response has every term."""
        return all(len(each) == len(self.design.terms) for each in self.equations)


def read_model(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    categorical: str | Iterable[Hashable] = (),
    base: Mapping[Any, object] | None = None,
    by: Hashable | None = None,
    kinds: Kinds = None,
    reserved: Iterable[Hashable] = (),
) -> Model:
    """Read a model of `table`. Rows with gaps are welcome, and none is dropped.

    ==============================  ==========================================================
    ``None``                        the means of all the quantities
    ``["a", "b"]``                  the means of these columns
    ``"a + b ~ x + g"``             common regressors; quote odd names in backticks
    ``(["a", "b"], ["x", "g"])``    the same, for any names at all; ``None`` for all responses
    ``{"a": "x", "b": ["x", "g"]}`` a right side, or a list of columns, for each response
    ==============================  ==========================================================

    Text, categories and booleans get treatment contrasts, as do the numeric codes named in
    `categorical` or `base`. `base` maps a column to its reference level, by default the first.
    With `by`, each level of that column gets its own coefficient for every term. Columns that are
    `reserved`, such as the weights, enter only by name.
    """
    columns = Columns(table, kinds)
    bases = {find_column(table, name): level for name, level in (base or {}).items()}
    declared = {*find_columns(table, categorical), *bases}
    grouping = [] if by is None else [find_column(table, by)]
    equations = _equations(columns, formula, {*reserved, *grouping})
    if by is not None:
        group = Variable.of(grouping[0])
        declared.add(group.columns[0])
        for name, side in equations.items():
            equations[name] = tuple((group, *term) for term in side if group not in term)
    sides = list(dict.fromkeys(equations.values()))
    variables = list(dict.fromkeys(v for side in sides for term in side for v in term))
    used = {name for variable in variables for name in variable.columns}
    if both := [name for name in equations if name in used]:
        raise InputError(f"{listing(both)} cannot be both a response and a regressor. Choose one.")

    levels: dict[Hashable, list[Any]] = {}
    state: dict[Any, Any] = {}
    parts: dict[Variable, list[str]] = {}
    factors = set()
    plain = [v.columns[0] for v in variables if v.tree is None and not v.declared]
    refuse(
        _objection(columns[name])
        for name in plain
        if name not in declared and _is_no_regressor(columns[name])
    )
    for variable in variables:
        name = variable.columns[0]
        column = table[name]
        if column.isna().all():
            raise InputError(f"Regressor {name!r} is empty. Leave it out.")
        if variable.tree is not None:
            width = variable.evaluate(table, state).shape[1]
            parts[variable] = [f"[{j + 1}]" for j in range(width)] if width > 1 else [""]
        elif variable.declared or name in declared or _is_factor(columns, name):
            found = read_levels(column, base=bases.get(name))
            if len(found.values) < 2:
                cause = f"is always {found.names[0]!r}" if found.values else "is empty"
                raise InputError(
                    f"Regressor {name!r} {cause}, so it explains nothing. Leave it out."
                )
            levels[name], parts[variable] = found.values, found.names
            factors.add(variable)
        else:
            parts[variable] = [""]
    if unused := declared - set(levels):
        raise InputError(
            f"{listing(unused)} is given a base level or declared categorical, but is not a "
            "regressor of the model. Add it to the model, or remove it from the option."
        )

    products = {side: _products(side, parts, factors) for side in sides}
    places = {p: j for j, p in enumerate(dict.fromkeys(itertools.chain(*products.values())))}
    check_limit("terms", len(places), MAX_TERMS, "Merge levels, or drop interactions.")
    design = Design(list(places), levels, frozenset(factors), state)
    if twice := {term for term in design.terms if design.terms.count(term) > 1}:
        raise InputError(f"Two terms would both be labelled {listing(twice)}. Rename a column.")
    owned = [[places[product] for product in products[side]] for side in equations.values()]
    return Model(list(equations), design, owned)


def _is_no_regressor(column: Column) -> bool:
    """Whether a column would be nonsense as a regressor. A count from 1 to n may be time."""
    if not column.numeric:
        return column.kind in ("row id", "text")
    return column.kind in ("row id", "group id") and name_hint(str(column.name)) not in (
        "",
        "ending",
    )


def _objection(column: Column) -> str:
    name = column.name
    if column.kind == "text":
        cause, kind = "is free text", "category"
    else:
        cause, kind = "looks like an id", "amount" if column.numeric else "category"
    effects = f" For an effect of each group, use {option('kinds', {name: 'code'})}."
    return (
        f"Regressor {name!r} {cause} ({column.evidence}). Leave it out or, if it is not, use "
        f"{option('kinds', {name: kind})}.{effects * (column.kind == 'group id')}"
    )


def _is_factor(columns: Columns, name: Hashable) -> bool:
    column = columns[name]
    if column.kind == "code" and column.numeric and name not in columns.declared:
        if not column.sure or columns.table[name].nunique() <= 2:  # taken as the user named it
            return False
        warn(
            f"Regressor {column.name!r} is taken as a code, with an effect for each value. For "
            f"one slope, use {option('kinds', {column.name: 'amount'})}."
        )
    return not column.numeric or column.kind in ("code", "category")


def _equations(
    columns: Columns, formula: Any, reserved: set[Hashable]
) -> dict[Hashable, tuple[Term, ...]]:
    table = columns.table

    def others(responses: list[Hashable]) -> list[Hashable]:
        """What a dot stands for."""
        taken = {*responses, *reserved}
        names = [name for name in table if name not in taken]
        columns.refuse_unsure(names)
        columns.warn_left_out(name for name in names if not columns[name].modelled)
        return [name for name in names if columns[name].modelled]

    def main_effects(names: Any) -> tuple[Term, ...]:
        return ((), *((Variable.of(name),) for name in find_columns(table, names or [])))

    if isinstance(formula, str):
        responses, terms = parse(formula, table, others)
        return dict.fromkeys(responses, tuple(terms))
    if isinstance(formula, Mapping) and formula:
        return {
            name: tuple(parse(side, table, others, [name])[1])
            if isinstance(side, str)
            else main_effects(side)
            for name, side in zip(find_columns(table, list(formula)), formula.values())
        }
    if formula is not None and not isinstance(formula, list | tuple | pd.Index):
        raise InputError(
            f"The formula must be text such as 'a + b ~ x', a list of columns, or a dict with a "
            f"right side for each response, not {formula!r}."
        )
    match formula:
        case tuple([list() | tuple() | None, _] | [_, list() | tuple()]):
            left, side = formula[0], main_effects(formula[1])
        case _:
            left, side = formula, main_effects([])
    if left is not None and len(left):
        return dict.fromkeys(find_columns(table, left), side)
    taken = reserved | {term[0].columns[0] for term in side[1:]}
    names = [name for name in table if name not in taken]
    columns.refuse_unsure(names)
    if empty := [n for n in names if columns[n].kind == "empty" and table[n].dtype.kind == "f"]:
        raise InputError(f"Column {listing(empty)} is empty. Leave it out, or name the responses.")
    if not (quantities := [name for name in names if columns[name].quantity]):
        raise InputError("The table has no column of numbers to model. Name the responses.")
    columns.warn_left_out(name for name in names if not columns[name].quantity)
    return dict.fromkeys(quantities, side)


def _products(
    terms: Sequence[Term], parts: dict[Variable, list[str]], factors: set[Variable]
) -> list[tuple[_Piece, ...]]:
    """The columns of one right side."""
    coded = _codings(terms, factors)
    count = sum(math.prod(len(parts[v]) - reduced for v, reduced in term) for term in coded)
    check_limit("terms", count, MAX_TERMS, "Merge levels, or drop interactions.")

    def pieces(variable: Variable, reduced: bool) -> list[_Piece]:
        form = "{}[T.{}]" if reduced else "{}[{}]" if variable in factors else "{}{}"
        labels = [form.format(variable.label, part) for part in parts[variable]]
        return [(variable, j, label) for j, label in enumerate(labels)][reduced:]

    return [p for term in coded for p in itertools.product(*itertools.starmap(pieces, term))]


def _codings(terms: Sequence[Term], factors: set[Variable]) -> list[list[tuple[Variable, bool]]]:
    """For each variable of each term, whether it drops its base level, so as to keep full rank."""
    if all(not factors.intersection(term) or (len(term) == 1 and () in terms) for term in terms):
        return [[(variable, variable in factors) for variable in term] for term in terms]
    import formulaic

    # formulaic settles the harder cases, on a stand-in table with harmless names.
    keys = {v: f"v{j}" for j, v in enumerate(dict.fromkeys(itertools.chain(*terms)))}
    stand_in = pd.DataFrame(
        {key: pd.Categorical([0, 1]) if v in factors else [0.0, 1.0] for v, key in keys.items()}
    )
    side = " + ".join(["0", *(":".join(keys[v] for v in term) or "1" for term in terms)])
    variables = list(keys)
    return [
        [(variables[int(each.factor.expr[1:])], each.reduced) for each in scoped.factors]
        for term in formulaic.model_matrix(side, stand_in, context={}).model_spec.structure
        for scoped in term.scoped_terms
    ]


def check_rank(x: Floats, terms: Sequence[str], *, where: str = "") -> None:
    """Refuse a design without gaps in which a term is constant or a combination of others.

    `where` ends the cause in the message, as in ``" in the rows that have 'math'"``.
    """
    rows, count = x.shape
    if rows < count:
        raise InputError(
            f"There are {count:,} terms but only {rows:,} rows{where}. Use fewer regressors."
        )
    gram = x.T @ x
    sizes = np.sqrt(gram.diagonal())
    if sizes.all() and (not count or np.linalg.eigvalsh(gram / np.outer(sizes, sizes))[0] > 1e-9):
        return
    # The cross-products are too coarse to tell a large mean from a constant; QR is not.
    r = np.linalg.qr(x, mode="r")
    spreads = x.std(axis=0) * np.sqrt(rows)
    for j in np.flatnonzero(np.abs(r.diagonal()) <= 1e-7 * spreads + 1e-13 * sizes).tolist():
        if np.ptp(x[:, j]) == 0 and (sizes[j] == 0 or INTERCEPT in terms[:j]):
            raise InputError(
                f"The term {terms[j]!r} is constant{where}, so its effect cannot be estimated. "
                "Leave it out, or merge the level with another."
            )
        shares = np.abs(np.linalg.solve(r[:j, :j], r[:j, j])) * sizes[:j]
        partners = list(itertools.compress(terms, shares > 1e-6 * spreads[j] + 1e-12 * sizes[j]))
        column, dummy, _ = terms[j].partition("[T.")
        others = [term for term in partners if not term.startswith(column + dummy)]
        if dummy and others == [INTERCEPT] and not any(":" in term for term in partners):
            raise InputError(
                f"The base level of {column!r} never occurs{where}, so {terms[j]!r} is aliased "
                "with the intercept. Merge that level with another, or leave its rows out."
            )
        raise InputError(
            f"The term {terms[j]!r} is aliased: it is a combination of {listing(partners)}{where}. "
            "Leave one of them out, or merge levels."
        )
