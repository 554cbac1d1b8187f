"""A job: a notebook with checked parameters, and all that its results depend on."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unobserved.core.errors import InputError
from unobserved.reporting.inputs import map_text, texts, without_folders
from unobserved.reporting.notebooks import Notebook
from unobserved.reporting.parameters import check
from unobserved.reporting.provenance import digest, file_hash


@dataclass(frozen=True)
class Job:
    """What to run, and what its run will record."""

    notebook: Notebook
    given: dict[str, Any]  # the parameters that were set
    recorded: dict[str, Any]  # every parameter, with each file by its name alone
    files: dict[str, Path]  # the inputs, each under the text that names it in a parameter
    hashes: dict[str, str]
    fingerprint: str  # changes with the notebook, the parameters, the inputs or the library
    html: bool = True
    pdf: bool = False
    interface: str = "python"  # how messages spell a remedy: see `remedies`


def plan(
    notebook: Notebook,
    parameters: Mapping[str, object],
    *,
    hash_of: Callable[[Path], str] = file_hash,
    **options: Any,
) -> Job:
    """Check the parameters and find the inputs, relative to the working directory."""
    given = check(parameters, notebook.parameters)
    values = notebook.defaults | given
    files = {}
    for name, parameter in notebook.parameters.items():
        declared = "File" in parameter.contents
        for text in texts(values[name]):
            # In the user's own notebook, any text that names a file is taken for an input.
            exists = os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113 (never raises)
            if exists and (declared or notebook.kind == "notebook"):
                files[text] = Path(text).expanduser().absolute()
            elif declared and not parameter.contents & {"str", "Literal"}:
                raise InputError(
                    f"Parameter {name!r} names {text!r}, and there is no such file. "
                    "A relative path starts from the working directory."
                )
    hashes = {text: hash_of(path) for text, path in files.items()}
    identities = map_text(lambda x: [files[x].name, hashes[x]] if x in files else x, values)
    recorded = without_folders(map_text(lambda x: files[x].name if x in files else x, values))
    fingerprint = digest([notebook.fingerprint, identities])
    return Job(notebook, given, recorded, files, hashes, fingerprint, **options)
