"""Finding a report's notebook, and what it says of itself."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from unobserved.core.errors import InputError, suggest
from unobserved.core.shipped import ANALYSIS, PACKAGE, ROOT, THEME
from unobserved.reporting.inputs import without_folders
from unobserved.reporting.parameters import Parameter, declared
from unobserved.reporting.provenance import digest, library_hash, source_hash, versions

_KINDS = {"templates": "template", "studies": "study"}


@dataclass(frozen=True)
class Notebook:
    """A report's source. `kind` is template, study, comparison, or notebook for a user's own."""

    name: str
    kind: str
    title: str
    question: str
    parameters: dict[str, Parameter]
    source: bytes
    folder: Path
    changes: str = ""  # how it differs from the shipped notebook that it is, or was copied from

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.parameters.items()}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the notebook, and with the software that runs it."""
        return digest([source_hash(self.source), library_hash(), versions()])

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name!r}: {self.question or self.title}>"


def list_reports() -> list[Notebook]:
    """The shipped templates and studies, each with its parameters."""
    return [load(path, kind=_KINDS[path.parent.name]) for path in _shipped().values()]


def find(report: str | os.PathLike[str]) -> Notebook:
    """A shipped report by name, or the user's own notebook by path."""
    shipped, path = _shipped(), Path(report).expanduser()
    if isinstance(report, str) and (known := shipped.get(report.lower())):
        return _compared(load(known, kind=_KINDS[known.parent.name]), known)
    if path.suffix != ".ipynb":
        raise InputError(
            f"There is no report {str(report)!r}. {suggest(report, shipped)} "
            "A notebook of your own is named by its path, ending in .ipynb."
        )
    if not path.is_file():
        raise InputError(f"There is no notebook at {path}.")
    notebook = load(path)
    origin = json.loads(notebook.source).get("metadata", {}).get("unobserved", {}).get("copy_of")
    return _compared(notebook, shipped[origin]) if origin in shipped else notebook


def load(path: Path, *, kind: str = "notebook") -> Notebook:
    source = path.read_bytes()
    try:
        cells, parameters = json.loads(source)["cells"], _parameters(source)
        front = re.match(r"(?s)---\n(.*?)\n---", "".join(cells[0]["source"]) if cells else "")
        about = dict(yaml.safe_load(front[1])) if front else {}
    except (ValueError, KeyError, TypeError, SyntaxError, yaml.YAMLError) as error:
        raise InputError(
            f"{path.name} is not a notebook that can be run: {error}. Mend it in JupyterLab."
        ) from None
    title, question = str(about.get("title", "")), str(about.get("subtitle", ""))
    return Notebook(path.stem, kind, title, question, parameters, source, path.parent.absolute())


def copy(report: str, destination: Path | None = None) -> Path:
    """Hand over a report's notebook to edit, with the options that Quarto needs."""
    notebook = find(report)
    path = place_of_copy(notebook, destination)
    if path.exists():
        raise InputError(f"{path} exists already. Name another file to copy to.")
    content = json.loads(notebook.source)
    if notebook.kind != "notebook":
        content["metadata"]["unobserved"] = {"copy_of": notebook.name}
        settings = quarto_settings()
        del settings["project"], settings["bibliography"]
        for ours in ("css", "include-after-body", "minimal"):
            del settings["format"]["html"][ours]
        front = "".join(content["cells"][0]["source"]).rstrip().removesuffix("---")
        more = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
        content["cells"][0]["source"] = f"{front}{more}---"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return path


def place_of_copy(notebook: Notebook, destination: Path | None) -> Path:
    path = (destination or Path()).expanduser()
    return path if path.suffix == ".ipynb" else path / f"{notebook.name}.ipynb"


def quarto_settings() -> dict[str, Any]:
    """The reports' Quarto options, for a folder that holds the theme's files."""
    return yaml.safe_load(
        (ANALYSIS / "_quarto.yml").read_bytes().replace(b"../reports/theme/", b"")
    )


def references() -> list[dict[str, Any]]:
    return yaml.safe_load((THEME / "references.yml").read_bytes())["references"]


def _compared(notebook: Notebook, shipped: Path) -> Notebook:
    """The notebook with its `changes`. Outputs, and the options that `copy` adds, are none."""
    original = _as_released(shipped)
    before, now = _cells(original or b"{}"), _cells(notebook.source)
    if before == now:
        return notebook
    defaults = {x: y.default for x, y in _parameters(original).items()} if original else {}
    values = without_folders(notebook.defaults)
    edits = [f"{x} = {values[x]!r}" for x in values if x in defaults and values[x] != defaults[x]]
    changes = f"This notebook differs from the shipped {shipped.stem}"
    return replace(notebook, changes=changes + (f": it sets {', '.join(edits)}." if edits else "."))


def _as_released(path: Path) -> bytes | None:
    """A shipped notebook as git or pip knows it. None if it has changed and no original is kept."""
    content = path.read_bytes()
    if path.is_relative_to(PACKAGE):
        known = (x.hash for x in metadata.files("unobserved") or [] if x.name == path.name)
        now = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        return None if any(each and each.value != now for each in known) else content
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        return content
    command = ["git", "show", f"HEAD:./{path.name}"]
    return subprocess.run(command, cwd=path.parent, capture_output=True).stdout or content


def _cells(source: bytes) -> list[str]:
    cells = json.loads(source).get("cells", [])[1:]
    return [text for cell in cells if (text := "".join(cell["source"]).strip())]


def _parameters(source: bytes) -> dict[str, Parameter]:
    cells = json.loads(source)["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    return declared("".join(tagged[0]["source"])) if tagged else {}


def _shipped() -> dict[str, Path]:
    return {p.stem: p for folder in _KINDS for p in sorted((ANALYSIS / folder).glob("*.ipynb"))}
