"""The files that a run reads. Its kernel notes each one, with its hash at that moment."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from unobserved.core.shipped import PACKAGE
from unobserved.reporting.provenance import file_hash

# Tells a kernel the `log` to write, the `folder` that it started in, and the files `named` by
# its parameters.
WATCH_VARIABLE = "UNOBSERVED_WATCH"


def note_input(path: Path, *, shipped: bool = False) -> dict[str, Any]:
    """Count a file among the run's inputs. Gives its `name`, `sha256` and whether `shipped`."""
    entry = {"name": path.name, "sha256": file_hash(path), "shipped": shipped}
    _log(path, entry)
    return entry


def map_text(function: Callable[[str], Any], value: Any) -> Any:
    """A parameter's value with `function` applied to each text or path in it, at any depth."""
    if isinstance(value, dict):
        return {key: map_text(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(function, item) for item in value]
    return function(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def texts(value: Any) -> list[str]:
    """Each text in a parameter's value, at any depth."""
    found: list[str] = []
    map_text(found.append, value)
    return found


def without_folders(value: Any) -> Any:
    """A parameter's value with each absolute path as its last part: people pass reports on."""

    def shorten(text: str) -> str:
        paths = (PurePosixPath(text), PureWindowsPath(text))
        return next((path.name for path in paths if path.is_absolute() and path.name), text)

    return map_text(shorten, value)


def load_ipython_extension(_: object) -> None:
    """Let a user's notebook import from the working directory, and see what it reads by itself.

    Its own modules are inputs, and so are the files that its parameters name. One that it writes
    is not.
    """
    watch = json.loads(os.environ[WATCH_VARIABLE])
    installed = {Path(sys.prefix), Path(sys.base_prefix), PACKAGE}
    packages = (n for n, folder in enumerate(sys.path) if folder.endswith("-packages"))
    sys.path.insert(next(packages, 0), "")  # where IPython puts it
    unread, written = set(watch["named"]), {watch["log"]}

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, writes = Path(arguments[0]), arguments[2] & (os.O_WRONLY | os.O_RDWR)
            name = str(path.absolute())
            if writes and name not in written:
                written.add(name)
                _log(path, {})
            elif not writes and name in unread and path.is_file():
                unread.remove(name)
                note_input(path)
        elif event == "exec" and (name := getattr(arguments[0], "co_filename", "")):
            path = Path(name)
            library = "site-packages" in path.parts or not installed.isdisjoint(path.parents)
            if path.is_relative_to(watch["folder"]) and not library and path.is_file():
                note_input(path)

    sys.addaudithook(audit)


def _log(path: Path, entry: dict[str, Any]) -> None:
    """A line for a file that was read or, with an empty `entry`, written."""
    if WATCH_VARIABLE not in os.environ:
        return
    watch = json.loads(os.environ[WATCH_VARIABLE])
    if not path.is_absolute() or path.is_relative_to(watch["folder"]):
        with suppress(ValueError):  # on another drive
            path = Path(os.path.relpath(path, watch["folder"]))
    with Path(watch["log"]).open("a", encoding="utf-8") as log:
        print(json.dumps(entry | {"path": path.as_posix()}), file=log)
