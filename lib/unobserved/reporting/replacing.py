"""Replacing a folder's run so that, whatever stops it, the old run or the new one is left whole.

The folder may hold other files too, so it cannot be swapped in one step. Inside `JOURNAL`:

1. The new files are written to ``new``.
2. The old ones move to ``old``, their manifest first; those that the user edited, to ``edited``.
3. ``new`` is renamed ``ready``. This is the moment at which the new run takes over.
4. Its files move into the folder, their manifest last.

So the folder never shows files of two runs, nor a manifest without its files. Whoever next finds a
journal undoes step 2 or, if ``ready`` exists, finishes step 4.
"""

import functools
import itertools
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from filelock import BaseFileLock, FileLock

from unobserved.reporting.provenance import RUN, SWEEP, digest

STAGING = ".unobserved-staging-"
JOURNAL = ".unobserved-replacing"

Files: TypeAlias = dict[str, bytes]


def replace(folder: Path, files: Files, *, old: Sequence[str], edited: Sequence[str]) -> list[Path]:
    """Swap the `old` and `edited` files for `files`, under `lock`. Gives the edited ones' paths."""
    if not folder.exists():
        staging = folder.with_name(STAGING + folder.name)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            _write(files, staging)
            staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return []
    journal = folder / JOURNAL
    with _uninterrupted():
        try:
            _write(files, journal / "new")
            for names, place in [(old, "old"), (edited, "edited")]:
                for name in names:
                    _move(folder / name, journal / place / name)
            (journal / "new").rename(journal / "ready")
        finally:
            kept = _settle(folder)
    return kept


def recover(folder: Path) -> None:
    """Make the folder whole, if a process was killed while replacing its run."""
    if (folder / JOURNAL).exists():
        with lock(folder):
            _settle(folder)


def lock(path: Path) -> BaseFileLock:
    """A lock between processes on a path. It is kept elsewhere, to leave no litter there."""
    user = os.getuid() if hasattr(os, "getuid") else ""  # on Windows the folder is the user's own
    name = digest(os.path.normcase(path.resolve()))[:24]
    return _lock(Path(tempfile.gettempdir(), f"unobserved-locks-{user}", name))


@functools.lru_cache(maxsize=64)
def _lock(file: Path) -> BaseFileLock:
    """The same object again, so that a thread that holds a lock can take it twice."""
    return FileLock(file)


def _settle(folder: Path) -> list[Path]:
    journal, kept = folder / JOURNAL, []
    ready = (journal / "ready").exists()
    for place in ("edited", "ready" if ready else "old"):
        paths = [path for path in (journal / place).rglob("*") if not path.is_dir()]
        for path in sorted(paths, key=lambda path: path.name in (RUN, SWEEP)):
            target = folder / path.relative_to(journal / place)
            if ready and place == "edited":
                kept.append(target := _aside(target))
            elif os.path.lexists(target):  # saved there since the kill
                _move(target, _aside(target))
            _move(path, target)
    for each in (journal / "old", journal):  # in this order, or what is left of old would return
        if each.exists():
            shutil.rmtree(each)
    return kept


def _aside(path: Path) -> Path:
    marks = ("edited" if count == 1 else f"edited-{count}" for count in itertools.count(1))
    paths = (path.with_stem(f"{path.stem}.{mark}") for mark in marks)
    return next(each for each in paths if not os.path.lexists(each))


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and termination until a few renames are done."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread is ever interrupted
        return
    caught: list[int] = []
    held = (signal.SIGINT, signal.SIGTERM)
    handlers = [signal.signal(each, lambda number, _: caught.append(number)) for each in held]
    try:
        yield
    finally:
        for each, handler in zip(held, handlers):
            signal.signal(each, handler)
        for number in caught:
            signal.raise_signal(number)
