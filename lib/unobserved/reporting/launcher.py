"""The process that starts kernels, and ends them all when its parent goes.

It imports the heavy libraries once. On Linux each kernel is then a fork of it: as clean as a new
process, and ready in a fraction of the time. Elsewhere forking is unsafe, and kernels start cold.
``UNOBSERVED_COLD_START=1`` makes them start cold on Linux too.
A request is a line of JSON on standard input, and the answer is the kernel's process id.
"""

import contextlib
import gc
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys

import psutil

FORKS = sys.platform == "linux" and not os.environ.get("UNOBSERVED_COLD_START")


def kill(process: psutil.Process, *, itself: bool = True) -> None:
    """End a process and all that it started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), *([process] if itself else [])]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()


def _start(arguments: list[str], folder: str, variables: dict[str, str]) -> int:
    if not FORKS:
        command = [sys.executable, "-P", "-m", "ipykernel_launcher", *arguments]
        null = subprocess.DEVNULL
        environment = os.environ | variables
        return subprocess.Popen(command, cwd=folder, env=environment, stdin=null, stdout=null).pid
    if child := os.fork():
        return child
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for stream in (0, 1):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.chdir(folder)
        os.environ.update(variables)
        sys.modules["numpy"].random.seed()  # or every kernel would repeat one unseeded stream
        sys.modules["ipykernel.kernelapp"].launch_new_instance(arguments)
    finally:
        os._exit(1)


def main(scratch: str, sockets: str, *modules: str) -> None:
    try:
        if FORKS:
            for module in ("ipykernel.kernelapp", "numpy.random", *modules):
                importlib.import_module(module)
            gc.freeze()
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for line in sys.stdin:
            print(_start(*json.loads(line)), flush=True)
    finally:
        kill(psutil.Process(), itself=False)
        for folder in (scratch, sockets):
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
