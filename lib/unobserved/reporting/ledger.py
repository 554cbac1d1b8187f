"""What each cell of a notebook has added to its report.

Nothing accumulates. A cell's entry is thrown away when the cell runs again, and the report is
always the sum of the entries, so that any sensible order of cells gives what a clean run gives.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from unobserved.reporting.text import Prose
from unobserved.tables import Reading

_WRITTEN = ".written.json"


@dataclass
class Entry:
    """One run of one cell."""

    inputs: dict[Path, dict[str, Any]] = field(default_factory=dict)
    readings: list[tuple[pd.DataFrame, Reading]] = field(default_factory=list)
    findings: list[Prose] = field(default_factory=list)
    notices: list[Prose] = field(default_factory=list)
    results: list[pd.DataFrame] = field(default_factory=list)
    files: dict[str, Prose] = field(default_factory=dict)  # what each holds


class Ledger:
    """The entries, in the order in which their cells first ran."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {"": Entry()}
        self._cell = ""
        self._earlier = Entry()

    @property
    def current(self) -> Entry:
        return self._entries[self._cell]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def begin(self, cell: str) -> None:
        self._cell, self._earlier = cell, self._entries.get(cell, Entry())
        self._entries[cell] = Entry()

    def end(self) -> None:
        """If the cell read other data than it last did, all that followed from those is void."""
        if self._earlier.inputs and not _same_data(self._earlier, self.current):
            cells = list(self._entries)
            self._entries |= {cell: Entry() for cell in cells[cells.index(self._cell) + 1 :]}

    def inputs(self) -> dict[Path, dict[str, Any]]:
        return {path: about for entry in self for path, about in entry.inputs.items()}

    def files(self) -> dict[str, Prose]:
        return {name: about for entry in self for name, about in entry.files.items()}


def _same_data(one: Entry, other: Entry) -> bool:
    pairs = zip(one.readings, other.readings)
    return one.inputs == other.inputs and all(a.equals(b) for (a, _), (b, _) in pairs)


class Folder:
    """A report's files. It removes only what a report wrote and nobody has changed since."""

    def __init__(self, path: Path, *, lasting: bool) -> None:
        self.path = path
        self._list = path / _WRITTEN if lasting else None  # for the next kernel's sake
        self._written: dict[str, list[int]] = {}
        if self._list:
            with suppress(OSError, ValueError):
                self._written = json.loads(self._list.read_bytes())

    def tidy(
        self, wanted: Iterable[str], fresh: Iterable[str], used: Callable[[Path], bool]
    ) -> None:
        """Note the `fresh` files as ours, and remove ours that are neither `wanted` nor `used`."""
        before = dict(self._written)
        self._written |= {name: stamp for name in fresh if (stamp := self._stamp(name))}
        for name in self._written.keys() - set(wanted):
            path = self.path / name
            ours = self._stamp(name) == self._written.pop(name)
            if ours and path.resolve().is_relative_to(self.path.resolve()) and not used(path):
                path.unlink()
        if self._list and self._written != before and self.path.is_dir():
            self._list.write_text(json.dumps(self._written))

    def _stamp(self, name: str) -> list[int]:
        path = self.path / name
        return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else []
