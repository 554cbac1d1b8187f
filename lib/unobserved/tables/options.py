"""The options that settle what a file leaves open, and the record of what a reading met."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from unobserved.core.errors import InputError, check_choice, check_count, check_limit, suggest
from unobserved.core.frames import find_name, fold
from unobserved.numerics.arrays import Floats

MAX_COLUMNS = 20_000
MAX_BYTES = 2_000_000_000
MAX_CELLS = 1_000_000_000

_CHOICES = {
    "duplicates": ("refuse", "number"),
    "ragged": ("refuse", "pad"),
    "flags": ("refuse", "drop"),
    "summaries": ("refuse", "skip", "keep"),
    "hidden": ("keep", "skip"),
}


def check_size(columns: int, rows: int = 0) -> None:
    check_limit("columns", columns, MAX_COLUMNS, "Keep the columns that you need.")
    check_limit("cells", rows * columns, MAX_CELLS, "Keep the rows and columns that you need.")


@dataclass(frozen=True)
class Options:
    """See `read_table`."""

    sheet: str | int | None = None
    missing: Sequence[str | float] = ()
    missing_in: Mapping[str, Sequence[str | float]] = field(default_factory=dict)
    below: Sequence[str] = ()
    above: Sequence[str] = ()
    genuine: Sequence[float] = ()
    text: Sequence[str] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    units: int | None = None
    skip: Sequence[int] = ()
    footer: int | None = None
    table: int | None = None
    transpose: bool | None = None
    labels: bool | None = None
    duplicates: str = "refuse"
    ragged: str = "refuse"
    flags: str = "refuse"
    summaries: str = "refuse"
    hidden: str = "keep"

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        known = [each.name for each in fields(cls)]
        for name in given:
            if name not in known:
                raise InputError(f"read_table has no option {name!r}. {suggest(name, known)}")
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("missing"), Mapping):
            given["missing_in"] = given.pop("missing")
        if not isinstance(by_column := given.get("missing_in", {}), Mapping):
            raise InputError("missing_in must map columns to their codes, as in {'age': [99]}.")
        given["missing_in"] = {name: _listed(codes) for name, codes in by_column.items()}
        for name in given.keys() & {"missing", "below", "above", "genuine", "text", "skip"}:
            given[name] = _listed(given[name])
        return cls(**given)

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal or ".", (".", ","))
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        for name, least in {"header": 0, "footer": 0, "units": 1, "table": 1}.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least=least)
        for row in self.skip:
            check_count("Each row in skip", row)
        for name in ("transpose", "labels"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        if self.separator is not None and len(str(self.separator).encode()) != 1:
            raise InputError(
                f"separator must be one character, such as ';', not {self.separator!r}."
            )

    def check_names(self, names: Sequence[str]) -> None:
        for name in self.missing_in:
            find_name(name, names, "It has no column")

    def codes(self, column: str) -> list[str | float]:
        """The codes that were declared to mean missing in this column."""
        own = (codes for name, codes in self.missing_in.items() if fold(name) == fold(column))
        return [*self.missing, *(code for codes in own for code in codes)]

    def words(self) -> set[str]:
        """Every declared code of any column, folded."""
        declared = (self.missing, self.below, self.above, *self.missing_in.values())
        return {fold(code) for codes in declared for code in codes}

    def is_text(self, column: str) -> bool:
        return any(fold(name) == fold(column) for name in self.text)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@dataclass
class Log:
    """What was skipped or interpreted, and what the user must settle.

    After a problem the reading goes on as best it can, so that one refusal names them all.
    """

    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    #: By column, the words and numbers that may mean missing. One remedy covers them all.
    suspects: dict[str, list[str | float]] = field(default_factory=dict)
    #: The short words among numbers, or beside them, that may mean past a limit.
    marks: list[str] = field(default_factory=list)
    #: The measured numbers of each column that is text because it has cells past a limit.
    measured: dict[str, Floats] = field(default_factory=dict)


def counted(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
