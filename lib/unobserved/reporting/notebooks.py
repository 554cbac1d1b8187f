"""Finding a report's notebook, and what it says of itself."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from unobserved.core.errors import InputError, suggest
from unobserved.core.shipped import ANALYSIS, THEME
from unobserved.reporting.parameters import Parameter, declared
from unobserved.reporting.provenance import digest, library_hash, versions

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

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: each.default for name, each in self.parameters.items()}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the notebook, and with the software that runs it."""
        return digest([self.source.hex(), library_hash(), versions()])

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name!r}: {self.question or self.title}>"


def list_reports() -> list[Notebook]:
    """The shipped templates and studies, each with its parameters."""
    return [load(path, kind=_KINDS[path.parent.name]) for path in _shipped().values()]


def find(report: str | os.PathLike[str]) -> Notebook:
    """A shipped report by name, or the user's own notebook by path."""
    shipped, path = _shipped(), Path(report).expanduser()
    if isinstance(report, str) and (known := shipped.get(report.lower())):
        return load(known, kind=_KINDS[known.parent.name])
    if path.suffix != ".ipynb":
        raise InputError(
            f"There is no report {str(report)!r}. {suggest(report, shipped)} "
            "A notebook of your own is named by its path, ending in .ipynb."
        )
    if not path.is_file():
        raise InputError(f"There is no notebook at {path}.")
    return load(path)


def load(path: Path, *, kind: str = "notebook") -> Notebook:
    source = path.read_bytes()
    try:
        cells = json.loads(source)["cells"]
        tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
        parameters = declared("".join(tagged[0]["source"])) if tagged else {}
        front = re.match(r"(?s)---\n(.*?)\n---", "".join(cells[0]["source"]) if cells else "")
        about = dict(yaml.safe_load(front[1])) if front else {}
    except (ValueError, KeyError, TypeError, SyntaxError, yaml.YAMLError) as error:
        raise InputError(
            f"{path.name} is not a notebook that can be run: {error}. Mend it in JupyterLab."
        ) from None
    title, question = str(about.get("title", "")), str(about.get("subtitle", ""))
    return Notebook(path.stem, kind, title, question, parameters, source, path.parent.absolute())


def copy(report: str, destination: Path | None = None) -> Path:
    """Hand over a report's notebook to edit, with the options and references that Quarto needs."""
    notebook = find(report)
    path = destination or Path()
    if path.suffix != ".ipynb":
        path /= f"{notebook.name}.ipynb"
    if path.exists():
        raise InputError(f"{path} exists already. Name another file to copy to.")
    content = json.loads(notebook.source)
    if notebook.kind != "notebook":
        settings = quarto_settings()
        del settings["project"], settings["bibliography"]
        del settings["format"]["html"]["css"], settings["format"]["html"]["minimal"]
        settings["references"] = [
            r for r in references() if f"@{r['id']}".encode() in notebook.source
        ]
        front = "".join(content["cells"][0]["source"]).rstrip().removesuffix("---")
        more = yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
        content["cells"][0]["source"] = f"{front}{more}---"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    return path


def quarto_settings() -> dict[str, Any]:
    """The reports' Quarto options, for a folder that holds the theme's files."""
    return yaml.safe_load((ANALYSIS / "_quarto.yml").read_text().replace("../reports/theme/", ""))


def references() -> list[dict[str, Any]]:
    return yaml.safe_load((THEME / "references.yml").read_bytes())["references"]


def _shipped() -> dict[str, Path]:
    return {p.stem: p for folder in _KINDS for p in sorted((ANALYSIS / folder).glob("*.ipynb"))}
