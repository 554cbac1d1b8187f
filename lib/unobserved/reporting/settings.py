"""A notebook's parameters as its kernel holds them."""

import ast
import json
import os
import re
from contextlib import suppress
from typing import Any

from unobserved.core.errors import InputError
from unobserved.reporting.inputs import without_folders
from unobserved.reporting.parameters import Parameter, declared

_NAMES = "_unobserved_parameters"


class KernelParameters:
    """The parameters in a notebook's `namespace`. Our `command` has checked those it was given."""

    def __init__(self, namespace: dict[str, Any], *, command: bool) -> None:
        self._namespace, self._command = namespace, command
        self._typed: dict[str, Parameter] = {}
        self.values: dict[str, Any] = {}
        # Until a kernel's first page, its plain values are parameters, constants or IPython's.
        annotated = namespace.get("__annotations__", {})
        plain = [
            name
            for name, value in namespace.items()
            if (name in annotated or not re.fullmatch(r"_.*|In|Out|[A-Z_]{2,}", name))
            and _is_plain(value)
        ]
        self._names: dict[str, None] = namespace.setdefault(_NAMES, dict.fromkeys(plain))
        for source in namespace.get("In", []):
            self.learn(source)
        self.take()

    def learn(self, source: str) -> bool:
        """Whether a cell only sets parameters. If so, note their names and types."""
        try:
            statements = ast.parse(source).body
        except (SyntaxError, ValueError):
            return False
        if not all(isinstance(each, ast.Assign | ast.AnnAssign) for each in statements):
            return False
        found = declared(source)
        if self._names.keys().isdisjoint(found):
            return False
        typed = [ast.unparse(each.target) for each in statements if isinstance(each, ast.AnnAssign)]
        self._typed |= {name: found[name] for name in typed if name in found}
        self._names |= dict.fromkeys(self._typed)
        return True

    def take(self) -> None:
        """Read each parameter as its declared type, as the command line does, and keep a copy."""
        for name, parameter in self._typed.items():
            value = self._namespace.get(name)
            if _needs_reading(parameter, value):
                try:
                    self._namespace[name] = _read(parameter, value)
                except InputError:
                    if not self._command:  # there, it is a default that its author has accepted
                        raise
        held = {name: self._namespace[name] for name in self._names if name in self._namespace}
        self.values |= json.loads(json.dumps(held, default=str, skipkeys=True))

    def shown(self) -> dict[str, str]:
        """Each value as text for the page, where no path may say where a user keeps things."""
        texts = without_folders(self.values)
        return {
            name: "not set"
            if x is None
            else x
            if isinstance(x, str)
            else json.dumps(x, ensure_ascii=False)
            for name, x in texts.items()
        }


def _needs_reading(parameter: Parameter, value: Any) -> bool:
    """Text stays text where its type allows that, and so do items whose type is left open."""
    if isinstance(value, str):
        return not any(map(parameter.allows, ("str", "File", "Path", "Any")))
    typed = "[" in parameter.type and "Any" not in parameter.type
    return value is not None and _is_json(value) and (typed or not isinstance(value, list | dict))


def _read(parameter: Parameter, value: Any) -> Any:
    with suppress(InputError):
        return parameter.read(value)
    return parameter.read(json.loads(json.dumps(value), parse_int=str, parse_float=str))


def _is_json(value: object) -> bool:
    return _is_plain(value) and json.loads(json.dumps(value, default=str, skipkeys=True)) == value


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float | os.PathLike)
