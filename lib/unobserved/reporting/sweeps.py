"""`sweep`: a report over a grid, into a directory of runs with one table and one page."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from filelock import Timeout

from unobserved.core.errors import InputError, check_count, listing
from unobserved.reporting import store
from unobserved.reporting.grids import Grid, expand
from unobserved.reporting.kernels import MANY_REPORTS, Kernels
from unobserved.reporting.notebooks import find
from unobserved.reporting.pool import Failure, run_here
from unobserved.reporting.progress import bar, console
from unobserved.reporting.provenance import SWEEP, file_hash
from unobserved.reporting.replacing import STAGING, Files, lock
from unobserved.reporting.runs import Run


@dataclass(frozen=True)
class Sweep(Run):
    """A sweep directory. Its results also have `point`, and a column for each swept parameter."""

    _MANIFEST = SWEEP

    @property
    def points(self) -> dict[str, Run]:
        """Every point of the grid by name, failed ones too."""
        return {name: Run(Path(self.path, "points", name)) for name in self.manifest["points"]}

    @property
    def failures(self) -> dict[str, str]:
        """The error of each point that failed."""
        return self.manifest["failures"]


def sweep(
    report: str | os.PathLike[str],
    grid: Grid,
    *,
    output: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout: float = 3600,
    pages: bool = False,
) -> Sweep:
    """Run a report at every point of `grid`: a YAML file, a mapping or a list of points.

    Points that `output` (``runs/<name>-sweep``) already holds, unchanged, are kept. One that fails
    or passes `timeout` seconds is listed in `failures`, and does not stop the others. `jobs`
    points run at once, here or on the Dask cluster at `scheduler`; `pages` gives each a page.
    """
    check_count("jobs", 1 if jobs is None else jobs)
    if not 0 < timeout < 1e9:
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    notebook = find(report)
    points = expand(notebook, grid, pages=pages)
    folder = Path(output or Path("runs", f"{notebook.name}-sweep")).expanduser()
    inputs = {path for point in points for path in point.job.files.values()}
    names = ["report.html", "results.csv", "points.csv", SWEEP]
    store.check_free(folder, names, inputs=inputs, manifest=SWEEP)

    with _claim(folder / "points") as home, ExitStack() as stack:
        kernels = cache(lambda: stack.enter_context(Kernels(MANY_REPORTS)))  # only if needed
        is_current = partial(store.is_current, hash_of=cache(file_hash))
        due = {p.name: p.job for p in points if not is_current(home / p.name, p.job)}
        if notebook.changes:
            console.print(notebook.changes)
        console.print(f"{len(points):,} points, {len(due):,} to run")
        failures: dict[str, Failure] = {}
        if due:
            if scheduler:
                from unobserved.reporting.cluster import run_on_cluster

                outcomes = run_on_cluster(due, scheduler, workers=jobs, timeout=timeout)
            else:
                outcomes = run_here(due, kernels(), workers=jobs, timeout=timeout)
            with closing(outcomes), bar(notebook.name, len(due)) as advance:
                for name, outcome in outcomes:
                    if failure := _keep(outcome, home / name):
                        failures[name] = failure
                        advance(f"{name} failed: {failure.private or failure.message}")
                    else:
                        advance(name)
            failures |= _outdated([home / p.name for p in points if p.name not in failures])
        from unobserved.reporting.comparison import compare  # needs pandas, which is slow to load

        compare(notebook, points, failures, folder, kernels)
    return Sweep(folder)


def _keep(outcome: Files | Failure, folder: Path) -> Failure | None:
    if isinstance(outcome, Failure):
        return outcome
    try:
        store.publish(outcome, folder)
    except InputError as error:
        return Failure(str(error).replace(str(folder), f"points/{folder.name}"))
    return None


def _outdated(runs: list[Path]) -> dict[str, Failure]:
    """Where points read two versions of a file that no parameter names: those with an older one."""
    read = {run.name: store.further_inputs(Run(run).manifest) for run in runs}
    versions = Counter(path for path, _ in {x for each in read.values() for x in each.items()})
    now = {path: path.is_file() and file_hash(path) for path, n in versions.items() if n > 1}
    return {
        name: Failure(f"{listing(changed)} changed during the sweep. Sweep again.")
        for name, hashes in read.items()
        if (changed := [path.name for path in now if hashes.get(path, now[path]) != now[path]])
    }


@contextmanager
def _claim(home: Path) -> Iterator[Path]:
    """The points' folder, for this sweep alone, less anything that a killed one was staging."""
    try:
        held = lock(home).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another sweep is running in {home.parent}. Let it end first.") from None
    with held:
        for depth in ("..", ".", "*"):
            for leftover in home.glob(f"{depth}/{STAGING}*"):
                shutil.rmtree(leftover)
        home.mkdir(parents=True, exist_ok=True)
        yield home
