"""What each column of a table is, decided once for every method and report.

The evidence itself is weighed in `evidence`. Nothing here ever quotes a cell.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from unobserved.core.errors import InputError, check_choice, listing, option, refuse, warn
from unobserved.core.evidence import KINDS, Kind, judge
from unobserved.core.frames import as_table, find_column
from unobserved.core.levels import find_gaps

Kinds: TypeAlias = Mapping[Any, str] | pd.DataFrame | None

_MODELLED = {"amount", "count", "yes/no", "ordered", "category", "code"}


@dataclass(frozen=True)
class Column:
    """What one column is taken to be, and why."""

    name: Hashable
    kind: Kind
    evidence: str
    numeric: bool  #: its cells are numbers, whatever they mean
    sure: bool = True  #: False where another reading is plausible

    @property
    def modelled(self) -> bool:
        """Whether it is data about a row, not an id, a weight, a date or free text."""
        return self.kind in _MODELLED

    @property
    def quantity(self) -> bool:
        """Whether its numbers can be averaged."""
        return self.numeric and self.kind in ("amount", "count", "ordered", "yes/no")

    @property
    def private(self) -> bool:
        """Whether its cells may identify somebody, and so must stay off a page."""
        return self.kind in ("row id", "group id", "text")


class Columns(Mapping[Hashable, Column]):
    """A table's columns by name. Each is classified when it is first looked up."""

    def __init__(self, table: pd.DataFrame, kinds: Kinds = None) -> None:
        self.table = table
        self._found: dict[Hashable, Column] = {}
        if isinstance(kinds, pd.DataFrame) and "kind" in kinds:
            kinds = kinds["kind"].to_dict()
        if kinds is not None and not isinstance(kinds, Mapping):
            raise InputError(
                f"kinds must map columns to kinds, as in {option('kinds', {'age': 'amount'})}."
            )
        self.declared: dict[Hashable, Any] = {
            find_column(table, name): kind for name, kind in (kinds or {}).items()
        }
        for name, kind in self.declared.items():
            check_choice(f"The kind of {name!r}", kind, KINDS)

    def __getitem__(self, name: Hashable) -> Column:
        if name not in self._found:
            kind, evidence, numeric, sure = judge(self.table[name], self.table)
            if name in self.declared:
                kind, evidence, sure = self.declared[name], "as declared", True
                numeric = numeric or kind in ("amount", "count", "weight")
            self._found[name] = Column(name, kind, evidence, numeric, sure)
        return self._found[name]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.table.columns)

    def __len__(self) -> int:
        return len(self.table.columns)

    def refuse_unsure(self, names: Iterable[Hashable]) -> None:
        """Refuse, all at once, any of these columns that could be a weight or a measurement."""
        refuse(
            f"Column {name!r} could be a survey weight or a measurement. Say which, with "
            f"{option('kinds', {name: 'weight'})} or {option('kinds', {name: 'amount'})}."
            for name in names
            if self[name].kind == "weight" and not self[name].sure
        )

    def warn_left_out(self, names: Iterable[Hashable], of: str = "the model") -> None:
        """Say which columns were left out, what each was taken for, and how to change that."""
        by_kind: dict[str, list[Hashable]] = {}
        for name in names:
            by_kind.setdefault(self[name].kind, []).append(name)
        if by_kind:
            said = "; ".join(f"{listing(each)} ({kind})" for kind, each in by_kind.items())
            warn(f"Left out of {of}: {said}. If a column is something else, say so in kinds.")


def columns(table: pd.DataFrame, *, kinds: Kinds = None) -> pd.DataFrame:
    """What each column of a table is taken to be, and the evidence.

    Every method and report uses this answer. It rests on the values first and the name second.

    Parameters
    ----------
    table
        One row a case.
    kinds
        Columns whose kind you state, such as ``{"region": "code"}``. Every call takes the same
        option. A kind is ``"amount"``, ``"count"``, ``"yes/no"``, ``"ordered"``, ``"category"``,
        ``"code"`` (a number that stands for a category), ``"row id"``, ``"group id"``,
        ``"weight"``, ``"date"``, ``"text"`` or ``"empty"``.

    Returns
    -------
    DataFrame
        A row for each column: its `kind`, the `evidence`, whether that is `sure`, and how many
        cells are `missing`. An edited copy can be given as `kinds`.

    Examples
    --------
    >>> from unobserved import example
    >>> columns(example("star")).loc[["gender", "read1", "schoolid1"], "kind"].tolist()
    ['category', 'amount', 'group id']
    """
    table = as_table(table)
    rows = [
        (each.kind, each.evidence, each.sure, _missing(table[each.name], each))
        for each in Columns(table, kinds).values()
    ]
    index = pd.Index(table.columns.to_flat_index(), name="column", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["kind", "evidence", "sure", "missing"])


def _missing(cells: pd.Series, column: Column) -> int:
    return int((cells.isna() if column.kind == "text" else find_gaps(cells)).sum())
