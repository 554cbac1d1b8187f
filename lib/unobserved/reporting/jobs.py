"""A job: a notebook with checked parameters, and all that its results depend on."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unobserved.core.errors import InputError
from unobserved.reporting.notebooks import Notebook
from unobserved.reporting.parameters import check
from unobserved.reporting.provenance import digest, file_hash


@dataclass(frozen=True)
class Job:
    """What to run, and what its run will record."""

    notebook: Notebook
    given: dict[str, Any]  # the parameters that were set
    recorded: dict[str, Any]  # every parameter, with each file by its name alone
    files: dict[str, Path]  # the parameters that name inputs
    hashes: dict[str, str]
    fingerprint: str  # changes with the notebook, the parameters, the inputs or the library
    html: bool = True
    pdf: bool = False


def plan(
    notebook: Notebook, parameters: Mapping[str, object], *, html: bool = True, pdf: bool = False
) -> Job:
    """Check the parameters and find the inputs, relative to the working directory."""
    given = check(parameters, notebook.parameters)
    values = notebook.defaults | given
    files = {}
    for name, parameter in notebook.parameters.items():
        value = values[name]
        if not isinstance(value, str):
            continue
        # In the user's own notebook, any text that names a file is taken for an input.
        exists = os.path.isfile(os.path.expanduser(value))  # noqa: PTH111, PTH113 (never raises)
        if exists and (parameter.allows("File") or notebook.kind == "notebook"):
            files[name] = Path(value).expanduser().absolute()
        elif parameter.allows("File"):
            raise InputError(
                f"Parameter {name!r} names {value!r}, and there is no such file. "
                "A relative path starts from the working directory."
            )
    hashes = {name: _hash(path, path.stat().st_ctime_ns) for name, path in files.items()}
    values |= {name: path.name for name, path in files.items()}
    fingerprint = digest([notebook.fingerprint, values, hashes])
    recorded = {name: _pathless(value) for name, value in values.items()}
    return Job(notebook, given, recorded, files, hashes, fingerprint, html, pdf)


@functools.lru_cache(maxsize=256)
def _hash(path: Path, changed: int) -> str:
    """Read once for all the points of a sweep."""
    return file_hash(path)


def _pathless(value: Any) -> Any:
    """An absolute path as its last part, since people pass reports on. Anything else as it is."""
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
