"""What identifies a run: hashes of its files and the versions of its software."""

import functools
import hashlib
import platform
from importlib.metadata import version
from pathlib import Path

# A kernel learns from this variable where to write, and lists the files that it read there.
OUTPUT_VARIABLE = "UNOBSERVED_OUTPUT"
INPUTS_FILE = ".inputs.json"
RESULT_COLUMNS = ["measure", "item", "value", "lower", "upper"]

_PACKAGES = (
    *("unobserved", "numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels"),
    *("scikit-learn", "arviz-stats", "matplotlib", "seaborn", "papermill"),
)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
