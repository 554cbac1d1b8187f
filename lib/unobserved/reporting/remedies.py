"""A message's remedy, spelt as the reader would set that parameter of the report."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from unobserved.core.errors import spell_options
from unobserved.reporting.provenance import INTERFACE_VARIABLE
from unobserved.tables.options import Options


def spell_remedies(parameters: Mapping[str, Any]) -> None:
    """Make `errors.option` speak of these parameters, for the interface that started the kernel.

    A report takes the reader's options inside its parameter `reading`, and `rng` as `seed`.
    """
    spell = _SPELLINGS[os.environ.get(INTERFACE_VARIABLE, "notebook")]
    reading = [field.name for field in fields(Options)]

    def spelling(name: str, value: Any) -> str:
        if name not in parameters and name in reading and "reading" in parameters:
            name, value = "reading", {name: value}
        elif name not in parameters and name == "rng":
            name = "seed"
        if isinstance(value, dict) and isinstance(parameters.get(name), dict):
            value = parameters[name] | value  # or this remedy would undo the last
        return spell(name, value) if name in parameters else f"{name}={value!r}"

    spell_options(spelling)


def _for_command(name: str, value: Any) -> str:
    """Double quotes where they are safe, since every shell on Windows knows those too."""
    text = value if isinstance(value, str) else _as_yaml(value)
    if not re.fullmatch(r"[\w./+-]+", text):
        text = shlex.quote(text) if re.search(r'["$`!\\]', text) else f'"{text}"'
    return f"-p {name} {text}"


def _as_yaml(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_yaml(k)}: {_as_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_yaml, value)) + "]"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    text = "..." if value is ... else str(value)
    if re.fullmatch(r"-?[\w.][\w.+-]*", text) and text.lower() != "null":
        return text
    return "'" + text.replace("'", "''") + "'" if text.isprintable() else json.dumps(text)


_SPELLINGS = {
    "command": _for_command,
    "grid": lambda name, value: f"{name}: {_as_yaml(value)}",
    "python": lambda name, value: repr({name: value}),
    "notebook": lambda name, value: f"{name} = {value!r}",
}
