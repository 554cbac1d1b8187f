"""What identifies a run: hashes of its files and the versions of its software."""

import functools
import hashlib
import json
import platform
from importlib.metadata import version
from pathlib import Path

from unobserved.core.shipped import PACKAGE, THEME

RUN, SWEEP = "run.json", "sweep.json"
# A kernel learns from these where to write, and which interface started it.
OUTPUT_VARIABLE = "UNOBSERVED_OUTPUT"
INTERFACE_VARIABLE = "UNOBSERVED_INTERFACE"
RESULT_COLUMNS = ["measure", "item", "value", "lower", "upper"]

_PACKAGES = (
    *("unobserved", "numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels"),
    *("scikit-learn", "arviz-stats", "matplotlib", "seaborn", "papermill"),
)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def source_hash(source: bytes) -> str:
    """The same whichever line endings a checkout has."""
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()


def library_hash() -> str:
    files = [*PACKAGE.rglob("*.py"), *THEME.glob("[!.]*.*")]
    return digest(
        sorted([file.name, source_hash(file.read_bytes())] for file in files if file.is_file())
    )


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
