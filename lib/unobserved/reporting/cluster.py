"""Many jobs on a Dask cluster with no shared disk: inputs go out, and runs come back, as bytes."""

import atexit
import dataclasses
import functools
import itertools
import tempfile
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed

from unobserved.core.errors import UnobservedError
from unobserved.reporting.jobs import Job
from unobserved.reporting.kernels import MANY_REPORTS, Kernels
from unobserved.reporting.pool import Failure, Outcomes, attempt
from unobserved.reporting.provenance import library_hash
from unobserved.reporting.store import Files

PATIENCE = 30  # seconds to wait for a first worker

_starting = threading.Lock()


def run_on_cluster(
    jobs: Mapping[str, Job], address: str, *, workers: int | None, timeout: float | None
) -> Outcomes:
    """Each job's name and outcome as it ends. Dask runs a lost worker's jobs again elsewhere."""
    with _connect(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As tasks and not scattered, so that an input outlives the worker that held it.
        paths = {path for job in jobs.values() for path in job.files.values()}
        inputs = {path: client.submit(bytes, path.read_bytes()) for path in paths}
        waiting, running = iter(jobs.items()), as_completed(loop=client.loop)
        names: dict[str, str] = {}
        library = library_hash()

        def top_up() -> None:
            room = workers or 2 * max(1, sum(client.nthreads().values()))
            for name, job in itertools.islice(waiting, max(0, room - len(names))):
                contents = {key: inputs[path] for key, path in job.files.items()}
                task = functools.partial(run_point, job, library, timeout)
                future = client.submit(task, contents, pure=False)
                names[future.key] = name
                running.add(future)

        top_up()
        for future in running:
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Failure("Each worker that tried this point died.", "")
            except Exception as error:
                raise UnobservedError(
                    f"The cluster failed: {error!r}. Finished points are kept: sweep again."
                ) from error
            yield names.pop(future.key), outcome
            top_up()


def run_point(
    job: Job, library: str, timeout: float | None, contents: dict[str, bytes]
) -> Files | Failure:
    """On a worker: lay out the job's inputs in a folder of its own, and run it there."""
    if library != library_hash():
        return Failure("The worker has another version of unobserved. Install this one there.", "")
    with _starting:
        kernels = _worker_kernels()
    with tempfile.TemporaryDirectory(dir=kernels.scratch) as name:
        folder, given, files = Path(name), dict(job.given), {}
        for key, content in contents.items():
            path = Path((job.notebook.defaults | given)[key]).expanduser()
            if path.is_absolute() or ".." in path.parts:
                path = Path(".inputs", key, path.name)
            if key in given or path.parts[0] == ".inputs":
                given[key] = str(path)
            files[key] = folder / path
            files[key].parent.mkdir(parents=True, exist_ok=True)
            files[key].write_bytes(content)
        moved = dataclasses.replace(job, given=given, files=files)
        return attempt(moved, kernels, timeout=timeout, folder=folder)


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
