"""One job through Papermill and on to a page: the files of a run, not yet stored."""

import json
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import DeadKernelError
from papermill.engines import papermill_engines
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from unobserved.core.errors import InputError, UnobservedError
from unobserved.reporting.jobs import Job
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.launcher import kill
from unobserved.reporting.provenance import INPUTS_FILE, OUTPUT_VARIABLE, RESULT_COLUMNS
from unobserved.reporting.store import Files, with_manifest
from unobserved.reporting.typesetting import typeset

_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CAPTION = re.compile(r"(?m)^#\| (label|fig-cap|fig-alt|tbl-cap):.*\n")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class NotebookError(UnobservedError):
    """A notebook stopped for a reason other than refused input. Its notes hold the traceback."""


def execute(
    job: Job,
    kernels: Kernels,
    *,
    folder: Path | None = None,
    timeout: float | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Files:
    """Run a job with `folder` as its working directory, within `timeout` seconds."""
    with tempfile.TemporaryDirectory(dir=kernels.scratch, ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        output = scratch / "output"
        output.mkdir()
        variables = {OUTPUT_VARIABLE: str(output)}
        with kernels.kernel(scratch, folder or Path.cwd(), variables) as manager:
            notebook = _run(job, manager, timeout, progress)
        _clean(notebook, job)
        written = (path for path in sorted(output.rglob("*")) if path.is_file())
        files = {path.relative_to(output).as_posix(): path.read_bytes() for path in written}
        inputs = json.loads(files.pop(INPUTS_FILE, b"[]"))
        files.setdefault("results.csv", f"{','.join(RESULT_COLUMNS)}\n".encode())
        files["report.ipynb"] = nbformat.writes(notebook).encode()
        progress("Typesetting")
        files |= typeset(files["report.ipynb"], job, scratch / "page")
    return with_manifest(files, job, inputs)


def _run(job: Job, manager: Any, timeout: float | None, progress: Callable[[str], object]) -> Any:
    notebook = load_notebook_node(nbformat.reads(job.notebook.source.decode(), as_version=4))
    notebook.metadata.kernelspec = nbformat.from_dict(_KERNEL)
    if job.given:
        notebook = parameterize_notebook(notebook, job.given)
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


def _raise_failure(notebook: Any, job: Job) -> None:
    own = (cell for cell in notebook.cells if not _is_injected(cell))
    for number, cell in enumerate(own, 1):
        if not cell.metadata.papermill.get("exception"):
            continue
        output = next(each for each in reversed(cell.outputs) if each.output_type == "error")
        message = _without_paths(output.evalue, job)
        if output.ename in ("InputError", "LimitError", "UnobservedError"):
            raise InputError(message)
        error = NotebookError(f"Cell {number} failed with {output.ename}: {message}")
        error.add_note(_COLOURS.sub("", "\n".join(output.traceback)))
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
            cell.source = "\n".join(["#| include: false", *lines])
        if cell.get("outputs") == []:  # a figure or table that this run left out has no caption
            cell.source = _CAPTION.sub("", cell.source)
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":  # Python's warnings begin with a path
                output.text = re.sub(r"(?m)^\S*[\\/](?=[^\\/\s]+:\d+: )", "", output.text)
            if "text" in output:
                output.text = _without_paths(output.text, job)
