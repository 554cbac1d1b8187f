"""What every benchmark shares: clocks, peers in their own environment, and the rows of a table.

A benchmark module has ``run(check: Path | None) -> Iterator[Row]``. `check` is an optional folder
of further real tables that cannot be shipped; cases that need it are skipped without it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

HERE = Path(__file__).parent
PEERS = Path(os.environ.get("PEERS", HERE.parent / ".venv-peers"))


@dataclass(frozen=True)
class Row:
    """One comparison. `advantage` is above 1 where we win."""

    case: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    better: Literal["lower", "higher"] = "lower"

    @property
    def advantage(self) -> float | None:
        if not self.theirs or not self.ours or self.unit.startswith("%"):  # nearer is better there
            return None
        return self.theirs / self.ours if self.better == "lower" else self.ours / self.theirs


def seconds(
    call: Callable[[], object], *, repeats: int = 5, clock: Callable[[], float] = time.process_time
) -> float:
    """The least CPU time of a few calls; slow calls are repeated less."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < 5:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def peer(script: str, tables: dict[str, pd.DataFrame], **options: Any) -> dict[str, Any]:
    """Run ``peers/<script>``, in R or Python, in the peers' environment.

    It runs in a folder with ``<name>.csv`` for each table and ``options.json``, times itself, and
    writes ``result.json``. Its peak resident memory comes back as ``megabytes``.
    """
    program = PEERS / "bin" / ("Rscript" if script.endswith(".R") else "python")
    with _folder_of(tables) as folder:
        (folder / "options.json").write_text(json.dumps(options))
        peak = _peak([str(program), str(HERE / "peers" / script)], folder)
        return {"megabytes": peak, **json.loads((folder / "result.json").read_text())}


def megabytes(code: str, tables: dict[str, pd.DataFrame] | None = None) -> float:
    """The peak resident memory of a new Python that runs `code`, given `tables` as a peer is."""
    if tables is None:
        return _peak([sys.executable, "-c", code], HERE.parent)
    with _folder_of(tables) as folder:
        return _peak([sys.executable, "-c", f"import unobserved as uo; {code}"], folder)


@contextmanager
def _folder_of(tables: dict[str, pd.DataFrame]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        for key, table in tables.items():
            table.to_csv(Path(name, f"{key}.csv"), index=False)
        yield Path(name)


def _peak(command: list[str], folder: Path) -> float:
    # A child inherits its parent's high-water mark, so a small process stands in between.
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-c", watcher, *command], cwd=folder)
    return int(peak) / (1e6 if sys.platform == "darwin" else 1e3)
