"""Run directories: their manifests, and what a new run may replace."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from unobserved.core.errors import InputError, listing
from unobserved.core.shipped import DATA
from unobserved.reporting.jobs import Job
from unobserved.reporting.progress import console
from unobserved.reporting.provenance import RUN, file_hash
from unobserved.reporting.replacing import STAGING, Files, lock, recover, replace

FORMAT = 1


def sealed(files: Files, about: dict[str, Any], name: str = RUN) -> Files:
    """`files`, and last a manifest that lists them."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = {"format": FORMAT, **about, "files": hashes}
    text = json.dumps(manifest, indent=2, ensure_ascii=False, default=str)
    return {**files, name: f"{text}\n".encode()}


def read_manifest(folder: Path, name: str = RUN) -> dict[str, Any] | None:
    """The folder's manifest, if it has one of ours."""
    recover(folder)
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


def further_inputs(manifest: dict[str, Any]) -> dict[Path, str]:
    """The files that a run read though no parameter names them, with their hashes.

    An example that another package carries changes only with its version, which a job knows.
    """
    return {
        DATA / each["name"] if each["shipped"] else Path(each["path"]): each["sha256"]
        for each in manifest.get("inputs", [])
        if ((DATA / each["name"]).exists() if each["shipped"] else "path" in each)
    }


def is_current(
    folder: Path, job: Job, name: str = RUN, *, hash_of: Callable[[Path], str] = file_hash
) -> bool:
    """Whether the folder holds, whole, the run that this job would make."""
    manifest = read_manifest(folder, name)
    if manifest is None or manifest["fingerprint"] != job.fingerprint:
        return False
    hashes = further_inputs(manifest) | {folder / x: y for x, y in manifest["files"].items()}
    return (not job.html or "report.html" in manifest["files"]) and all(
        path.is_file() and hash_of(path) == known for path, known in hashes.items()
    )


def check_free(
    folder: Path, names: Collection[str], *, inputs: Collection[Path] = (), manifest: str = RUN
) -> dict[str, str]:
    """Refuse if `names` cannot be written, or not without loss. Gives the earlier run's files."""
    nearest = next(each for each in [folder, *folder.parents] if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{folder} cannot be a directory: a file is in the way. Choose another.")
    try:  # Windows cannot be asked, only tried
        (probe := nearest / f"{STAGING}{uuid.uuid4().hex}").mkdir()
        probe.rmdir()
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written: {error.strerror}. Choose another output directory."
        ) from None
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
    if held := [name for name in ours if _is_held(folder / name)]:
        raise InputError(
            f"{listing(held)} in {folder} is open in another program. Close it, and run again."
        )
    return ours


def publish(files: Files, folder: Path, *, inputs: Collection[Path] = ()) -> None:
    """Put `files` in place of the folder's earlier run. The last of them is the manifest."""
    manifest = list(files)[-1]
    inputs = [*inputs, *further_inputs(json.loads(files[manifest]))]
    with lock(folder):
        earlier = check_free(folder, files, inputs=inputs, manifest=manifest)
        present = [name for name in reversed(earlier) if os.path.lexists(folder / name)]
        old = [x for x in present if x == manifest or _is_as_written(folder / x, earlier[x])]
        edited = [name for name in present if name not in old and name in files]
        try:
            kept = replace(folder, files, old=old, edited=edited)
        except OSError as error:
            raise InputError(
                f"{Path(error.filename or folder).name} could not be written: {error.strerror}. "
                f"Close any program that has a file of {folder} open, and run again."
            ) from error
    for path in kept:
        console.print(f"You had edited a file of the earlier run. It is kept as {path}.")


def _is_as_written(path: Path, known: str) -> bool:
    return path.is_file() and file_hash(path) == known


def _is_held(path: Path) -> bool:
    """Windows refuses to rename a file that Excel has open, even to its own name."""
    try:
        path.rename(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
