"""Many jobs on a Dask cluster with no shared disk: inputs go out, and runs come back, as bytes."""

import atexit
import dataclasses
import functools
import itertools
import threading
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker

from unobserved.core.errors import UnobservedError
from unobserved.reporting.inputs import map_text
from unobserved.reporting.jobs import Job
from unobserved.reporting.kernels import MANY_REPORTS, Kernels
from unobserved.reporting.notebooks import Notebook
from unobserved.reporting.pool import Failure, Outcomes, attempt
from unobserved.reporting.progress import console
from unobserved.reporting.provenance import library_hash
from unobserved.reporting.replacing import Files

PATIENCE = 30  # seconds to wait while the cluster has no worker

_NOTEBOOK_FIELDS = [each.name for each in dataclasses.fields(Notebook) if each.name != "folder"]
_starting = threading.Lock()


def run_on_cluster(
    jobs: Mapping[str, Job], address: str, *, workers: int | None, timeout: float
) -> Outcomes:
    """Each job's name and outcome as it ends. Dask runs a lost worker's jobs again elsewhere."""
    with _connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As tasks and not scattered, so that an input outlives the worker that held it.
        paths = {path for job in jobs.values() for path in job.files.values()}
        inputs = {path: client.submit(bytes, path.read_bytes()) for path in paths}
        waiting, library = iter(jobs.items()), library_hash()
        running: dict[Any, str] = {}
        try:
            for _ in jobs:
                room = workers or 2 * max(1, sum(client.nthreads().values()))
                for name, job in itertools.islice(waiting, max(0, room - len(running))):
                    fields, places = portable(job)
                    task = functools.partial(run_point, fields, library, timeout)
                    contents = {place: inputs[path] for place, path in places.items()}
                    running[client.submit(task, contents, pure=False)] = name
                future = _first_to_end(client, list(running), min(timeout, PATIENCE))
                try:
                    outcome = future.result()
                except KilledWorker:
                    outcome = Failure("Each worker that tried this point died.")
                yield running.pop(future), outcome
        except Exception as error:
            raise UnobservedError(
                f"The cluster failed: {str(error) or repr(error)}. "
                "Finished points are kept: sweep again."
            ) from error


def portable(job: Job) -> tuple[dict[str, Any], dict[str, Path]]:
    """A job's fields with no path of this system in them, and each input by its place there."""
    places = {}
    for number, (text, path) in enumerate(job.files.items()):
        typed = type(path)(text)
        outside = typed.anchor or text.startswith("~") or ".." in typed.parts
        places[text] = f".inputs/{number}/{path.name}" if outside else typed.as_posix()
    values = job.notebook.defaults | job.given
    moved = map_text(lambda text: places.get(text, text), values)
    fields = vars(job) | {
        "notebook": {name: getattr(job.notebook, name) for name in _NOTEBOOK_FIELDS},
        "given": {x: moved[x] for x in values if x in job.given or moved[x] != values[x]},
        "files": {},
        "hashes": {places[text]: known for text, known in job.hashes.items()},
    }
    return fields, {places[text]: path for text, path in job.files.items()}


def run_point(
    fields: dict[str, Any], library: str, timeout: float, contents: dict[str, bytes]
) -> Files | Failure:
    """On a worker: lay out the job's inputs in a folder of its own, and run it there."""
    if library != library_hash():
        return Failure("The worker has another version of unobserved. Install this one there.")
    with _starting:
        kernels = _worker_kernels()
    with kernels.workspace() as folder:
        files = {place: folder / place for place in contents}
        for place, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents[place])
        notebook = Notebook(**fields["notebook"], folder=folder)
        job = dataclasses.replace(Job(**fields), notebook=notebook, files=files)
        return attempt(job, kernels, timeout=timeout, folder=folder)


def _first_to_end(client: Any, futures: list[Any], patience: float) -> Any:
    """Dask itself would wait for a worker for ever."""
    deserted = None
    for tick in itertools.count(1):
        if ended := [future for future in futures if future.done()]:
            return ended[0]
        time.sleep(0.02)
        if tick % 50:
            continue
        if client.nthreads():
            deserted = None
        elif deserted is None:
            deserted = time.monotonic()
            console.print(f"No worker is left. Waiting {patience:g} seconds for another.")
        elif time.monotonic() - deserted > patience:
            raise UnobservedError("it has no workers left")


@functools.cache
def _worker_kernels() -> Kernels:
    kernels = Kernels(MANY_REPORTS)
    atexit.register(kernels.close)
    return kernels


def _connect(address: str) -> Any:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UnobservedError(
            f"No Dask scheduler answers at {address}. Start one with 'dask scheduler', and give "
            "the address that it prints."
        ) from error
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError:
        client.close()
        raise UnobservedError(
            f"The scheduler has no workers. Start some with 'dask worker {address}'."
        ) from None
    return client
