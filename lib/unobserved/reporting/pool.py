"""Many jobs at once, on this machine's cores."""

import os
import traceback
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from unobserved.core.errors import UnobservedError, without_cells
from unobserved.reporting.jobs import Job
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.replacing import Files


@dataclass(frozen=True)
class Failure:
    """Why a job gave no run. The `message` and `details` are stored, and so quote no cell."""

    message: str
    details: str = ""
    private: str = ""  # the whole message, for the user's own terminal


Outcomes: TypeAlias = Generator[tuple[str, Files | Failure], None, None]


def attempt(
    job: Job, kernels: Kernels, *, timeout: float | None, folder: Path | None = None
) -> Files | Failure:
    """Run a job. Whatever goes wrong with it, the others go on."""
    from unobserved.reporting.execution import NotebookError, execute

    try:
        return execute(job, kernels, folder=folder, timeout=timeout)
    except NotebookError as error:
        return Failure(error.public, error.frames, str(error))
    except UnobservedError as error:
        return Failure(without_cells(str(error)), "", str(error))
    except Exception as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        return Failure(f"The run failed with {type(error).__name__}.", frames, repr(error))


def run_here(
    jobs: Mapping[str, Job], kernels: Kernels, *, workers: int | None, timeout: float | None = None
) -> Outcomes:
    """Each job's name and outcome as it ends. A thread only waits: the work is in the kernels."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(workers or cores) as threads:
        running = {
            threads.submit(attempt, job, kernels, timeout=timeout): name
            for name, job in jobs.items()
        }
        try:
            for future in as_completed(running):
                yield running.pop(future), future.result()
        finally:
            if running:  # interrupted
                threads.shutdown(wait=False, cancel_futures=True)
                kernels.close()
