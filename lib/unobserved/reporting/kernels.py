"""Fresh kernels of this very Python, whatever other kernels are installed."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from unobserved.core.errors import UnobservedError
from unobserved.reporting.launcher import kill

EVERY_REPORT = ("unobserved.reporting.page", "unobserved.figures.common")
# Worth loading ahead only when many kernels will share the cost.
MANY_REPORTS = (
    *EVERY_REPORT,
    *("formulaic", "numba", "scipy.stats", "sklearn.base", "xarray", "arviz_stats"),
    *("matplotlib.backends.backend_agg", "matplotlib_inline.backend_inline"),
)
# One thread a kernel: parallel runs do not fight, and results do not depend on the core count.
_THREADS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
_VARIABLES = {f"{name}_NUM_THREADS": "1" for name in _THREADS} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",
}
_SOCKET_FOLDER_BYTES = 90  # a socket's whole path has at most 103 on macOS, and 107 on Linux


@dataclass(frozen=True)
class _Launched:
    """As much of a Jupyter provisioner as a manager needs, for a kernel that it did not start."""

    process: psutil.Process
    has_process = True

    async def poll(self) -> int | None:
        with suppress(psutil.NoSuchProcess):
            if self.process.status() != psutil.STATUS_ZOMBIE:
                return None
        return 1


class Kernels:
    """A source of kernels for any number of threads, with a scratch folder.

    Both go when it is closed, and also when this process is killed: see `launcher`.
    """

    def __init__(self, preload: Sequence[str] = EVERY_REPORT) -> None:
        self._preload, self._lock, self._closed = preload, threading.Lock(), False
        self._scratch, self._numbers = tempfile.mkdtemp(prefix="unobserved-"), itertools.count()
        too_long = os.name != "nt" and len(os.fsencode(self._scratch)) > _SOCKET_FOLDER_BYTES
        self._sockets = (
            tempfile.mkdtemp(prefix="unobserved-", dir="/tmp") if too_long else self._scratch
        )
        self._launcher = self._start_launcher()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._launcher.communicate()
                for folder in (self._scratch, self._sockets):  # a killed launcher leaves them
                    shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A new folder for one job. If the launcher has died, another takes its place."""
        with self._lock:
            if not self._closed and self._launcher.poll() is not None:
                self._launcher.communicate()
                for folder in (self._scratch, self._sockets):
                    Path(folder).mkdir(mode=0o700, exist_ok=True)
                self._launcher = self._start_launcher()
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as name:
            yield Path(name).resolve()

    @contextmanager
    def kernel(
        self, workspace: Path, folder: Path, variables: dict[str, str], arguments: Sequence[str]
    ) -> Iterator[Any]:
        """The manager of a new kernel that works in `folder`."""
        from jupyter_client.manager import AsyncKernelManager

        clients = []

        class Manager(AsyncKernelManager):
            def client(self, **options: Any) -> Any:
                clients.append(super().client(**options))
                return clients[-1]

        socket = f"{self._sockets}/{next(self._numbers)}"
        local = {} if os.name == "nt" else {"transport": "ipc", "ip": socket}
        manager = Manager(connection_file=str(workspace / "kernel.json"), **local)
        manager.write_connection_file()
        arguments = ["-f", manager.connection_file, "--HistoryManager.enabled=False", *arguments]
        process = self._launch([arguments, str(folder), variables])
        manager.provisioner = _Launched(process)  # type: ignore[assignment]
        try:
            yield manager
        finally:
            kill(process)
            for client in clients:
                client.stop_channels()
            manager.cleanup_ipc_files()

    def _start_launcher(self) -> "subprocess.Popen[str]":
        module = "unobserved.reporting.launcher"
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, self._scratch, self._sockets, *self._preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _VARIABLES | {"IPYTHONDIR": self._scratch},
            text=True,
            start_new_session=True,
        )

    def _launch(self, request: list[Any]) -> psutil.Process:
        assert self._launcher.stdin and self._launcher.stdout
        with self._lock:
            try:
                print(json.dumps(request), file=self._launcher.stdin, flush=True)
                return psutil.Process(int(self._launcher.stdout.readline()))
            except (ValueError, OSError, psutil.NoSuchProcess):
                raise UnobservedError(
                    "No kernel could be started. Check that this Python can import "
                    "ipykernel and unobserved.figures.common."
                ) from None
