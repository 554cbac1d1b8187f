"""One job through Papermill and on to a page: the files of a run, not yet stored."""

import json
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import DeadKernelError
from papermill.engines import papermill_engines
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from unobserved.core.errors import InputError, UnobservedError, listing, without_cells
from unobserved.reporting.inputs import WATCH_VARIABLE, map_text, texts
from unobserved.reporting.jobs import Job
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.launcher import kill
from unobserved.reporting.provenance import (
    INTERFACE_VARIABLE,
    OUTPUT_VARIABLE,
    RESULT_COLUMNS,
    file_hash,
    versions,
)
from unobserved.reporting.replacing import Files
from unobserved.reporting.store import sealed
from unobserved.reporting.typesetting import typeset

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CAPTION = re.compile(r"(?m)^#\| (label|fig-cap|fig-alt|tbl-cap):.*\n")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_FRAME = re.compile(r"(Cell In\[\d+\], line \d+|File .*:\d+, in .*)\n")
_ABOUT_CODE = ("NameError", "ModuleNotFoundError", "ImportError", "SyntaxError", "MemoryError")
_PAPERMILLS_CELLS = {"injected-parameters", "papermill-error-cell-tag"}


class NotebookError(UnobservedError):
    """A notebook stopped for a reason other than refused input. Its notes hold the traceback.

    `public` and `frames` are the message and the traceback, less all that may quote the data.
    """

    def __init__(self, message: str, *, public: str = "", frames: str = "") -> None:
        super().__init__(message)
        self.public, self.frames = public or message, frames


def execute(
    job: Job,
    kernels: Kernels,
    *,
    folder: Path | None = None,
    timeout: float | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Files:
    """Run a job with `folder` as its working directory, within `timeout` seconds."""
    folder = folder or Path.cwd()
    # Other text that names a file may name one that the notebook writes.
    values = job.notebook.defaults | job.given
    declared = texts(
        [values[x] for x, y in job.notebook.parameters.items() if "File" in y.contents]
    )
    _refuse_changed([job.files[text] for text in _changed(job) if text in declared])
    with kernels.workspace() as scratch:
        output, log = scratch / "output", scratch / "inputs.log"
        output.mkdir()
        log.touch()
        watch = {"log": str(log), "folder": str(folder), "named": [*map(str, job.files.values())]}
        variables = {
            OUTPUT_VARIABLE: str(output),
            INTERFACE_VARIABLE: job.interface,
            WATCH_VARIABLE: json.dumps(watch),
        }
        extension = ["--ext=unobserved.reporting.inputs"] * (job.notebook.kind == "notebook")
        with kernels.kernel(scratch, folder, variables, extension) as manager:
            notebook = _run(job, manager, timeout, progress)
        _clean(notebook, job)
        written = (path for path in sorted(output.rglob("*")) if path.is_file())
        files = {path.relative_to(output).as_posix(): path.read_bytes() for path in written}
        inputs = _inputs(job, log, folder)
        changed = _changed(job)
        _refuse_changed([job.files[text] for text in changed if text in declared])
        files.setdefault("results.csv", f"{','.join(RESULT_COLUMNS)}\n".encode())
        files["report.ipynb"] = nbformat.writes(notebook).encode()
        progress("Typesetting")
        files |= typeset(files["report.ipynb"], job, scratch / "page")
    about = {
        "report": job.notebook.name,
        **({"changes": job.notebook.changes} if job.notebook.changes else {}),
        "parameters": job.recorded,
        "inputs": inputs,
        "versions": versions(),
        "fingerprint": "" if changed else job.fingerprint,  # no later job may take it for its own
    }
    return sealed(files, about)


def _changed(job: Job) -> list[str]:
    files = job.files.items()
    return [x for x, path in files if not path.is_file() or file_hash(path) != job.hashes[x]]


def _refuse_changed(paths: list[Path]) -> None:
    if paths:
        names = listing(dict.fromkeys(path.name for path in paths))
        raise InputError(f"{names} changed while in use. Finish editing, and run again.")


def _inputs(job: Job, log: Path, folder: Path) -> list[dict[str, Any]]:
    """The manifest's inputs, each of which the kernel must have read in one version alone."""
    lines = [json.loads(line) for line in log.read_bytes().splitlines()]
    inputs = {
        path.resolve(): {"name": path.name, "sha256": job.hashes[text], "shipped": False}
        for text, path in job.files.items()
    }
    own = {(folder / line["path"]).resolve() for line in lines if "sha256" not in line}
    for line in lines:
        path = (folder / line["path"]).resolve()
        if path not in own and not path.is_relative_to(log.parent):
            if line["shipped"]:
                del line["path"]
            if inputs.setdefault(path, line)["sha256"] != line["sha256"]:
                _refuse_changed([path])
    return list(inputs.values())


def _run(job: Job, manager: Any, timeout: float | None, progress: Callable[[str], object]) -> Any:
    notebook = load_notebook_node(nbformat.reads(job.notebook.source.decode(), as_version=4))
    notebook.metadata.kernelspec = nbformat.from_dict(_KERNEL)
    notebook.cells = [x for x in notebook.cells if _PAPERMILLS_CELLS.isdisjoint(x.metadata.tags)]
    if job.given:
        notebook = parameterize_notebook(notebook, job.given)
        next(filter(_is_injected, notebook.cells)).source += _paths(job, job.given)
    cells = len(notebook.cells)
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        kill(manager.provisioner.process)

    timer = threading.Timer(timeout or threading.TIMEOUT_MAX, expire)
    timer.daemon = True
    timer.start()
    try:
        notebook = papermill_engines.execute_notebook_with_engine(
            None,
            notebook,
            "python3",
            km=manager,
            progress_bar=False,
            autosave_cell_every=0,
            record_timing=False,
            on_cell_start=lambda cell, cell_index: progress(f"Cell {cell_index + 1} of {cells}"),
        )
    except (DeadKernelError, RuntimeError) as error:
        if expired.is_set():
            raise NotebookError(f"Stopped at the time limit of {timeout:g} seconds.") from None
        raise NotebookError("The kernel died, perhaps for want of memory.") from error
    finally:
        timer.cancel()
    _raise_failure(notebook, job)
    return notebook


def _paths(job: Job, values: dict[str, Any]) -> str:
    """Code that sets the parameters declared as paths, which Papermill would leave as text."""

    class Code(str):
        def __repr__(self) -> str:
            return f"_Path({super().__repr__()})"

    parameters = job.notebook.parameters
    names = [x for x in job.given if parameters[x].contents - {"None"} == {"Path"}]
    lines = [f"{name} = {map_text(Code, values[name])!r}" for name in names]
    return "\n".join(["", "from pathlib import Path as _Path", *lines]) if lines else ""


def _raise_failure(notebook: Any, job: Job) -> None:
    own = (cell for cell in notebook.cells if not _is_injected(cell))
    for number, cell in enumerate(own, 1):
        if not cell.metadata.papermill.get("exception"):
            continue
        output = next(each for each in reversed(cell.outputs) if each.output_type == "error")
        message = _without_paths(output.evalue, job)
        if output.ename in ("InputError", "LimitError", "UnobservedError"):
            raise InputError(message)
        # Any library may quote a cell in its own way, so only words known to be code are kept.
        failed = f"Cell {number} failed with {output.ename}"
        literal = any(f"{x}{message}{x}" in each.source for each in notebook.cells for x in "'\"")
        entries = [_COLOURS.sub("", entry) for entry in output.traceback]
        error = NotebookError(
            f"{failed}: {message}",
            public="" if literal or output.ename in _ABOUT_CODE else f"{failed}.",
            frames="\n".join(filter(_FRAME.match, entries)),
        )
        error.add_note("\n".join(entries))
        raise error


def _without_paths(text: str, job: Job) -> str:
    for path in job.files.values():
        text = text.replace(str(path), path.name)
    return text


def _is_injected(cell: Any) -> bool:
    return "injected-parameters" in cell.metadata.get("tags", [])


def _clean(notebook: Any, job: Job) -> None:
    """Take out clock times, random ids and paths, so that equal runs are equal files."""
    notebook.metadata.pop("papermill", None)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata.pop("papermill", None)
        cell.metadata.pop("execution", None)
        if _is_injected(cell):
            lines = [f"{name} = {job.recorded[name]!r}" for name in job.given]
            cell.source = "\n".join(["#| include: false", *lines]) + _paths(job, job.recorded)
        if cell.get("outputs") == []:  # a figure or table that this run left out has no caption
            cell.source = _CAPTION.sub("", cell.source)
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":  # Python's warnings begin with a path
                output.text = re.sub(r"(?m)^\S*[\\/](?=[^\\/\s]+:\d+: )", "", output.text)
                output.text = without_cells(output.text)
            if "text" in output:
                output.text = _without_paths(output.text, job)
