"""A notebook's parameters: declared once as ``name: type = default  # meaning``, and checked.

Values from the command line and from YAML arrive as text and are read as the declared type, so
``007`` and ``NO`` stay text where text is wanted, and ``1e-6`` is a number where a number is.
"""

import ast
import io
import math
import numbers
import os
import re
import tokenize
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from unobserved.core.errors import InputError, suggest

_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SCALARS = ("None", "bool", "int", "float", "str", "File", "Path")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: Any
    meaning: str

    def read(self, value: object) -> Any:
        """The value as plain JSON data of the declared type."""
        try:
            return _convert(value, ast.parse(self.type, mode="eval").body)
        except (ValueError, OverflowError, yaml.YAMLError):
            cause = f"Parameter {self.name!r} must be {self.type}, not {value!r}."
            raise InputError(f"{cause} {self.meaning}".strip()) from None

    def allows(self, kind: str) -> bool:
        """Whether `kind`, such as ``"list"`` or ``"File"``, is among the declared types."""
        return kind in map(_kind, _options(ast.parse(self.type, mode="eval").body))

    @property
    def contents(self) -> set[str]:
        """The declared types of the single values in it, inside lists and mappings too."""
        return _contents(ast.parse(self.type, mode="eval").body)


def declared(source: str) -> dict[str, Parameter]:
    """The parameters in a cell's source. One with no annotation has its default's type."""
    source = re.sub(r"(?m)^[%!].*$", "", source)  # IPython's magics are not Python
    statements = ast.parse(source).body
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string.lstrip("# ") for t in tokens if t.type == tokenize.COMMENT}
    found: dict[str, Parameter] = {}
    annotations: dict[str, str] = {}
    for statement in statements:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                kind = annotations[name] = ast.unparse(annotation)
            case ast.Assign([ast.Name(name)], value):
                kind = annotations.get(name, "")  # a value set again keeps its type
            case _:
                continue
        match value:
            case ast.Call(function, [ast.Constant(str()) as text], []) if _kind(function) == "Path":
                value, kind = text, kind or "Path"
        try:
            default = ast.literal_eval(value)
            kind = kind or ("Any" if default is None else type(default).__name__)
        except ValueError:
            default, kind = None, kind or "Any"  # an expression, which only the kernel can work out
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        meaning = " ".join(comments[line] for line in lines if line in comments)
        found[name] = Parameter(name, kind, default, meaning)
    return found


def check(given: Mapping[str, object], parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    """The given values in their declared types. Unknown names are refused."""
    for name in given:
        if name not in parameters:
            raise InputError(f"There is no parameter {name!r}. {suggest(name, parameters)}")
    return {name: parameters[name].read(value) for name, value in given.items()}


class _TextLoader(yaml.BaseLoader):
    """YAML whose scalars stay text, but for a bare null, and whose keys may not repeat."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in _NULLS else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"{key!r} is given twice")
        return super().construct_mapping(node, deep)


def load_yaml(path: Path) -> Any:
    """A parameter or grid file, with its values still as text."""
    try:
        return yaml.load(path.expanduser().read_bytes(), _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(f"{path.name} is not valid YAML in UTF-8: {cause}") from None


def gather_pairs(pairs: Iterable[tuple[str, str]], parameters: Mapping[str, Parameter]) -> Any:
    """The command's ``-p`` pairs. Mappings for one parameter add up; otherwise the last counts."""
    given: dict[str, Any] = {}
    for name, text in pairs:
        earlier, value = given.get(name), check({name: text}, parameters)[name]
        both = isinstance(earlier, dict) and isinstance(value, dict)
        given[name] = earlier | value if both else value
    return given


def _kind(node: ast.expr) -> str:
    name = ast.unparse(node.value if isinstance(node, ast.Subscript) else node).split(".")[-1]
    return {"List": "list", "tuple": "list", "Dict": "dict"}.get(name, name)


def _arguments(node: ast.expr) -> list[ast.expr]:
    if not isinstance(node, ast.Subscript):
        return [ast.Name("Any")]
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _options(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return _options(node.left) + _options(node.right)
    if _kind(node) == "Optional":
        return [*_options(_arguments(node)[0]), ast.Constant(None)]
    return [node]


def _contents(node: ast.expr) -> set[str]:
    found = set()
    for option in _options(node):
        if _kind(option) in ("list", "dict"):
            found |= _contents(_arguments(option)[-1 if _kind(option) == "dict" else 0])
        else:
            found.add(_kind(option))
    return found


def _convert(value: Any, annotation: ast.expr) -> Any:
    """The first of the declared types that fits, with text tried last."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    bracketed = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    order = ["list", "dict", *_SCALARS] if bracketed else [*_SCALARS, "dict", "list"]
    options = _options(annotation)
    for option in sorted(options, key=lambda o: order.index(k) if (k := _kind(o)) in order else -1):
        try:
            return _convert_one(value, option)
        except (ValueError, yaml.YAMLError):
            continue
    raise ValueError(value)


def _convert_one(value: Any, annotation: ast.expr) -> Any:
    kind, text = _kind(annotation), isinstance(value, str)
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    match kind:
        case "None" if value is None or (text and value in _NULLS):
            return None
        case "bool" if str(value).lower() in _TRUTHS:
            return _TRUTHS[str(value).lower()]
        case "int" if (text or number) and float(value).is_integer():
            return int(value) if str(value).lstrip("-").isdigit() else int(float(value))
        case "float" if (text or number) and math.isfinite(float(value)):
            return float(value)
        case "str" | "File" | "Path" if text:
            return value
        case "Literal":
            for choice in map(ast.literal_eval, _arguments(annotation)):
                if str(choice).casefold() == str(value).casefold():
                    return choice
        case "list":
            if text and value.lstrip().startswith("["):
                value = yaml.load(value, _TextLoader)
            elif text:
                value = [item.strip() for item in value.split(",")] if value else []
            if isinstance(value, list | tuple | range):
                return [_convert(item, _arguments(annotation)[0]) for item in value]
            if number:
                return [_convert(value, _arguments(annotation)[0])]
        case "dict":
            if text and re.fullmatch(r"[^={,:]+=[^=,]*(,[^=,]+=[^=,]*)*", value):
                value = {x.strip(): y.strip() for x, y in re.findall("([^=,]+)=([^,]*)", value)}
            elif text:
                value = yaml.load(value, _TextLoader)
            if isinstance(value, Mapping):
                return {str(k): _convert(v, _arguments(annotation)[-1]) for k, v in value.items()}
        case _ if kind not in _SCALARS:
            return _guess(value)
    raise ValueError(value)


def _guess(value: Any) -> Any:
    """A value with no declared type: text becomes a number or truth only if it is plainly one."""
    if isinstance(value, str):
        if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", value):
            return int(value) if value.lstrip("-").isdigit() else float(value)
        if not value.startswith(("[", "{")):
            return {"true": True, "false": False}.get(value.lower(), value)
        value = yaml.load(value, _TextLoader)
    if isinstance(value, Mapping):
        return {str(key): _guess(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_guess(item) for item in value]
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(value)
