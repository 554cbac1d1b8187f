"""Formulas as terms, and the arithmetic inside a term, without ever running the text as Python.

formulaic expands the algebra of ``a*b + (c + d)**2``. What it would hand to `eval`, such as
``log(x + 1)``, is walked here instead, and only columns, numbers and `FUNCTIONS` are allowed.
"""

import ast
import contextlib
import functools
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_limit, option, suggest
from unobserved.core.frames import find_column, to_numbers
from unobserved.numerics.arrays import Floats

MAX_DEGREE = 50
MAX_PRODUCTS = 1_000_000
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in "abs cos exp log log10 log1p log2 sin sqrt".split()},  # noqa: SIM905
}
#: Transforms that remember the first table: a mean, a spread, or a basis of so many columns.
FITTED = ("center", "scale", "poly", "bs")
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_SIZES = {"poly": "degree", "bs": "df"}
# A column's name, quoted or bare (and so neither called nor assigned), becomes a placeholder.
_NAME = re.compile(r"`((?:[^`]|``)+)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=[^=]))")
_PLACEHOLDER = re.compile(r"_column(\d+)_")


@dataclass(frozen=True)
class Variable:
    """One factor of a term: a column as it stands, ``C(column)``, or an expression."""

    label: str
    columns: tuple[Hashable, ...]
    declared: bool = False  #: written as ``C(column)``
    tree: ast.expr | None = field(default=None, compare=False)  #: names are positions in `columns`

    @classmethod
    def of(cls, column: Hashable) -> "Variable":
        return cls(str(column), (column,))

    def evaluate(self, table: pd.DataFrame, state: dict[Any, Any]) -> Floats:
        """The numbers, as (rows, 1 or more). `state` keeps what `FITTED` transforms learn."""
        values = np.column_stack([_numbers(table[name]) for name in self.columns])
        if self.tree is None:
            return values
        with np.errstate(all="ignore"):
            result = _evaluate(self.tree, values, state)
        return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, result)


def _numbers(column: pd.Series) -> Floats:
    values = column.to_numpy()
    if values.dtype.kind in "fiu" and not np.isinf(values).any():  # no need for a slower frame
        return values.astype(float, copy=False)
    return to_numbers(column.to_frame())[:, 0]


Term = tuple[Variable, ...]  #: a product of variables; the empty one is the intercept


def parse(
    formula: str,
    table: pd.DataFrame,
    dot: Callable[[list[Hashable]], list[Hashable]],
    responses: list[Hashable] | None = None,
) -> tuple[list[Hashable], list[Term]]:
    """The responses and terms of ``"a + b ~ x"`` or, given `responses`, of a right side alone.

    A dot stands for the columns that `dot` gives, from the responses.
    """
    names: list[Hashable] = []

    def placeholder(name: Hashable) -> str:
        with contextlib.suppress(InputError):  # raised later, if the term is otherwise sound
            name = find_column(table, name)
        if name not in names:
            names.append(name)
        return f"_column{names.index(name)}_"

    text = _NAME.sub(lambda m: placeholder((m[1] or m[2]).replace("``", "`")), formula)
    if "|" in text:
        raise InputError(
            f"The formula {formula!r} cannot be read: it has a bar. For a term such as "
            f"(1|school), remove it and use {option('cluster', 'school')}."
        )
    *left, right = text.replace("^", "**").split("~")
    if len(left) > 1 or (responses is None and not left):
        raise InputError(
            f"The formula {formula!r} must have one ~, as in 'read + math ~ ses'. "
            "For means alone, write 'read + math ~ 1'."
        )
    if left and (left[0].strip() or responses is None):
        terms = _terms(f"0 + {left[0]}", formula, table, names, [])
        if not terms or any(len(term) != 1 or term[0].tree or term[0].declared for term in terms):
            raise InputError(
                f"The left side of {formula!r} must be column names joined by +. To transform a "
                "response, add the transformed column to the table first."
            )
        written = [term[0].columns[0] for term in terms]
        if responses not in (None, written):
            raise InputError(
                f"The formula {formula!r} is given for another response. Drop its left side."
            )
        responses = written
    assert responses is not None
    dotted = re.search(r"(?<![\w.])\.(?![\w.])", right)
    others = [placeholder(name) for name in dot(responses)] if dotted else []
    return responses, _terms(right, formula, table, names, others)


def _terms(
    side: str, formula: str, table: pd.DataFrame, names: list[Hashable], others: list[str]
) -> list[Term]:
    from formulaic.errors import FormulaicError

    try:
        terms = [
            tuple(_variable(factor, table, names) for factor in term)
            for term in _expand(side, tuple(others))
        ]
    except (FormulaicError, SyntaxError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The formula {formula!r} cannot be read: {_PLACEHOLDER.sub('…', cause)} "
            "Put a name with spaces or symbols between backticks, as in `net income`."
        ) from None
    distinct = {frozenset(term): tuple(dict.fromkeys(term)) for term in terms}
    return sorted(distinct.values(), key=len)


@functools.lru_cache(maxsize=64)  # one formula is often fitted to many tables
def _expand(side: str, others: tuple[str, ...]) -> list[list[str]]:
    """The factors of each term, with `others` in place of a dot."""
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    _check_powers([token.token for token in tokenize(side)], len(others))
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    context = {"__formulaic_variables_available__": list(others)}
    terms = parser.get_terms(f"_ ~ {side}", context=context).rhs
    return [[factor.expr for factor in term.factors if factor.expr != "1"] for term in terms]


def _check_powers(tokens: list[str], others: int) -> None:
    """Refuse ``x**2``, which means just x, and a power with too many products to expand."""
    opened, size = [0], 0  # the variables in each open bracket, and in the last operand
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""]):
        if token == "(":
            opened.append(0)
        elif token == "**" and after.isdigit():
            if size == 1 and before != ".":
                raise InputError(
                    "In a formula, a power of one variable means just that variable. For a "
                    "square, write I(x**2) or poly(x, 2)."
                )
            products = float(size) ** min(int(after), 50)
            check_limit("products in the formula", products, MAX_PRODUCTS, "Lower the power.")
        else:
            size = others if token == "." else int("_column" in token)
            size = opened.pop() if token == ")" and len(opened) > 1 else size
            opened[-1] += size


def _variable(text: str, table: pd.DataFrame, names: list[Hashable]) -> Variable:
    def column(name: str) -> Hashable:
        match = _PLACEHOLDER.fullmatch(name)
        return find_column(table, names[int(match[1])] if match else name)

    if re.fullmatch(r"[\w.]+", text):
        return Variable.of(column(text))
    label = _PLACEHOLDER.sub(lambda match: str(names[int(match[1])]), text)
    if declared := re.fullmatch(r"(?:C|factor)\(([\w.]+)\)", text):
        return Variable(label, (column(declared[1]),), declared=True)
    columns: list[Hashable] = []

    def check(node: ast.expr) -> ast.expr:
        match node:
            case ast.Name(placeholder):
                columns.append(column(placeholder))
                return ast.Name(str(list(dict.fromkeys(columns)).index(columns[-1])))
            case ast.Constant(int() | float()):
                return node
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return ast.UnaryOp(op, check(operand))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return ast.BinOp(check(a), op, check(b))  # type: ignore[arg-type]
            case ast.Call(function, [argument, *sizes], options):
                name = ast.unparse(function).removeprefix("np.")
                if name not in (known := [*FUNCTIONS, *FITTED, "C"]):
                    raise InputError(f"A formula cannot call {name!r}. {suggest(name, known)}")
                sizes += [each.value for each in options if each.arg == _SIZES.get(name, "")]
                if name != "C" and len(node.args) + len(options) == 1 + (name in _SIZES):
                    match sizes:
                        case [] if name not in _SIZES:
                            return ast.Call(ast.Name(name), [check(argument)], [])
                        case [ast.Constant(int(size))] if size >= (3 if name == "bs" else 1):
                            check_limit(f"columns in {label}", size, MAX_DEGREE, "Ask for fewer.")
                            return ast.Call(ast.Name(name), [check(argument), sizes[0]], [])
        raise InputError(
            f"The term {label!r} is not allowed. A term holds columns, numbers, arithmetic and "
            "calls such as log(x), poly(x, 2), bs(x, 4) or C(g). Choose base levels with `base`."
        )

    tree = check(ast.parse(text, mode="eval").body)
    if not columns:
        raise InputError(f"The term {label!r} uses no column. Remove it.")
    return Variable(label, tuple(dict.fromkeys(columns)), tree=tree)


def _evaluate(node: ast.expr, values: Floats, state: dict[Any, Any]) -> Any:
    match node:
        case ast.Name(position):
            return values[:, [int(position)]]
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_evaluate(operand, values, state))
        case ast.BinOp(left, op, right):
            a, b = _evaluate(left, values, state), _evaluate(right, values, state)
            return 1.0 * _OPERATORS[type(op)](a, b)
        case ast.Call(ast.Name(name), [argument, *sizes]):
            x = _evaluate(argument, values, state)
            if name in FUNCTIONS:
                return FUNCTIONS[name](x)
            return _fitted(name, x, [*map(ast.literal_eval, sizes)], state.setdefault(node, {}))


def _fitted(name: str, x: Floats, sizes: list[int], state: dict[str, Any]) -> Floats:
    from formulaic.transforms import TRANSFORMS

    if np.shape(x)[1:] != (1,):
        raise InputError(f"{name}() in a formula takes one column, as in {name}(x).")
    known = np.isfinite(x[:, 0])
    options = {"extrapolation": "extend"} if name == "bs" else {}
    columns = TRANSFORMS[name](x[known, 0], *sizes, **options, _state=state)
    if name == "bs":
        columns = np.column_stack([*columns.values()])
    result = np.full((len(x), *(sizes or [1])), np.nan)
    result[known] = np.asarray(columns).reshape(-1, result.shape[1])
    return result
