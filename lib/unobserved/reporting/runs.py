"""`render`: one report, into a run directory."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unobserved.core.errors import InputError
from unobserved.reporting import store
from unobserved.reporting.jobs import Job, plan
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.notebooks import find
from unobserved.reporting.progress import console, status
from unobserved.reporting.provenance import RUN
from unobserved.reporting.replacing import recover
from unobserved.reporting.typesetting import GET_QUARTO, check_pdf, has_quarto

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """A run directory, new or stored."""

    path: Path
    _MANIFEST = RUN

    @property
    def page(self) -> Path:
        recover(Path(self.path))
        return Path(self.path, "report.html")

    @property
    def manifest(self) -> dict[str, Any]:
        """What the directory records of itself, such as its parameters and its files' hashes."""
        manifest = store.read_manifest(Path(self.path), self._MANIFEST)
        if manifest is None:
            raise InputError(f"{self.path} has no {self._MANIFEST} of ours. Name one that has.")
        return manifest

    def tidy(self) -> "pd.DataFrame":
        """``results.csv``: `measure`, `item`, `value`, `lower` and `upper`."""
        from unobserved.reporting.results import read_results

        return read_results(Path(self.path, "results.csv"), text=self.manifest.get("text", []))


def render(
    report: str | os.PathLike[str],
    parameters: Mapping[str, object] | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    pdf: bool = False,
) -> Run:
    """Run a shipped report, or the notebook at a path, into `output` (``runs/<name>``).

    Parameters are checked before a kernel starts. If anything fails, an earlier run stays whole.
    A file of that run which you have edited is kept, as ``NAME.edited.csv``.
    """
    return render_job(plan(find(report), parameters or {}, pdf=pdf), output)


def render_job(job: Job, output: str | os.PathLike[str] | None) -> Run:
    folder = Path(output or Path("runs", job.notebook.name)).expanduser()
    expected = ["report.html", "report.ipynb", "results.csv", RUN, *["report.pdf"] * job.pdf]
    store.check_free(folder, expected, inputs=job.files.values())
    if job.pdf:
        check_pdf()
    if job.notebook.changes:
        console.print(job.notebook.changes)
    with Kernels() as kernels, status(job.notebook.name) as progress:
        from unobserved.reporting.execution import execute  # slow to import, as the kernel is

        files = execute(job, kernels, progress=progress)
    try:
        store.publish(files, folder, inputs=job.files.values())
    except InputError as error:
        spare = Path(tempfile.mkdtemp(prefix="unobserved-run-"))
        store.publish(files, spare)
        raise InputError(f"{error} The finished run is in {spare} meanwhile.") from error
    if not has_quarto():
        console.print(f"This is the plain page. For the typeset one, {GET_QUARTO}.")
    return Run(folder)
