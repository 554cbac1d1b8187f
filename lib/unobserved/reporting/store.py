"""Run directories on disk: written whole, and never over a file that is not a run's."""

import getpass
import hashlib
import json
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from filelock import BaseFileLock, FileLock

from unobserved.core.errors import InputError, listing
from unobserved.core.shipped import DATA
from unobserved.reporting.jobs import Job
from unobserved.reporting.provenance import digest, file_hash, versions

FORMAT = 1
RUN = "run.json"
STAGING = ".unobserved-staging-"

Files: TypeAlias = dict[str, bytes]


def with_manifest(files: Files, job: Job, inputs: list[dict[str, Any]]) -> Files:
    """A run's files and its ``run.json``. `inputs` are the files that the notebook read."""
    named = [
        {"name": path.name, "sha256": job.hashes[name], "shipped": False}
        for name, path in job.files.items()
    ]
    about = {
        "report": job.notebook.name,
        "parameters": job.recorded,
        "inputs": inputs + [each for each in named if each not in inputs],
        "versions": versions(),
        "fingerprint": job.fingerprint,
    }
    return sealed(files, about)


def sealed(files: Files, about: dict[str, Any], name: str = RUN) -> Files:
    """`files`, and last a manifest that lists them."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": FORMAT, **about, "files": hashes}
    text = json.dumps(manifest, indent=2, ensure_ascii=False, default=str)
    return {**files, name: f"{text}\n".encode()}


def read_manifest(folder: Path, name: str = RUN) -> dict[str, Any] | None:
    """The folder's manifest, if it has one of ours."""
    try:
        manifest = json.loads((folder / name).read_bytes())
        later = manifest["format"] > FORMAT
        inside = all(
            (folder / file).resolve().is_relative_to(folder.resolve()) for file in manifest["files"]
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if later:
        raise InputError(f"{folder} was written by a later release. Upgrade unobserved.")
    return manifest if inside and "fingerprint" in manifest else None


def is_current(folder: Path, job: Job, name: str = RUN) -> bool:
    """Whether the folder holds, whole, the run that this job would make."""
    manifest = read_manifest(folder, name)
    if manifest is None or manifest["fingerprint"] != job.fingerprint:
        return False
    shipped = [(DATA / x["name"], x["sha256"]) for x in manifest.get("inputs", []) if x["shipped"]]
    return (
        all(file_hash(path) == known for path, known in shipped if path.exists())
        and (not job.html or "report.html" in manifest["files"])
        and all(_is_as_written(folder / file, known) for file, known in manifest["files"].items())
    )


def check_free(
    folder: Path, names: Collection[str], *, inputs: Collection[Path] = (), manifest: str = RUN
) -> dict[str, str]:
    """Refuse if writing `names` would destroy what is not ours. Gives the earlier run's files."""
    if not next(each for each in [folder, *folder.parents] if each.exists()).is_dir():
        raise InputError(f"{folder} cannot be a directory: a file is in the way. Choose another.")
    earlier = read_manifest(folder, manifest)
    ours = {**earlier["files"], manifest: ""} if earlier else {}
    if foreign := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which no earlier run of this kind wrote. "
            "Choose another output directory, or move what is there."
        )
    used = {path.resolve() for path in inputs}
    if clashes := [name for name in ours if (folder / name).resolve() in used]:
        raise InputError(
            f"The input {listing(clashes)} belongs to the run in {folder}, which this one would "
            "replace. Choose another output directory."
        )
    return ours


def publish(files: Files, folder: Path, *, inputs: Collection[Path] = ()) -> None:
    """Put `files` in place of the folder's earlier run. The last of them is the manifest."""
    with lock(folder):
        earlier = check_free(folder, files, inputs=inputs, manifest=list(files)[-1])
        staging = (folder if folder.exists() else folder.parent) / f"{STAGING}{uuid.uuid4().hex}"
        try:
            for name, content in files.items():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(content)
            if not folder.exists():
                staging.rename(folder)
                return
            stale = [
                x for x in earlier if x not in files and _is_as_written(folder / x, earlier[x])
            ]
            with _uninterrupted():
                for name in files:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging / name).replace(folder / name)
                for name in stale:
                    (folder / name).unlink()
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def lock(path: Path) -> BaseFileLock:
    """A lock between processes on a path. It is kept elsewhere, to leave no litter there."""
    folder = Path(tempfile.gettempdir(), f"unobserved-locks-{getpass.getuser()}")
    return FileLock(folder / digest(str(path.resolve()))[:24])


def _is_as_written(path: Path, known: str) -> bool:
    return path.is_file() and file_hash(path) == known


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
