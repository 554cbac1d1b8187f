"""The options that settle what a file leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from unobserved.core.errors import InputError, check_choice, check_count, check_limit, suggest

MAX_COLUMNS = 20_000
MAX_BYTES = 2_000_000_000


def check_width(columns: int) -> None:
    check_limit("columns", columns, MAX_COLUMNS, "Keep the columns that you need.")


@dataclass(frozen=True)
class Options:
    """See `read_table`."""

    sheet: str | int | None = None
    missing: Sequence[str | float] = ()
    text: Sequence[str] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    footer: int | None = None
    duplicates: str = "refuse"
    ragged: str = "refuse"

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name, value in given.items():
            if name not in known:
                raise InputError(f"read_table has no option {name!r}. {suggest(name, known)}")
            if name in ("missing", "text") and not isinstance(value, list | tuple | set):
                given = given | {name: [] if value is None else [value]}
        return cls(**given)

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal or ".", (".", ","))
        check_choice("duplicates", self.duplicates, ("refuse", "number"))
        check_choice("ragged", self.ragged, ("refuse", "pad"))
        check_count("header", self.header or 0, least=0)
        check_count("footer", self.footer or 0, least=0)
        if self.separator is not None and len(str(self.separator).encode()) != 1:
            raise InputError(
                f"separator must be one character, such as ';', not {self.separator!r}."
            )
