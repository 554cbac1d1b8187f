"""From the user's files to one stack of rows: the left file, any rows with both, the right file."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns
from unobserved.core.errors import InputError, listing, suggest, warn
from unobserved.core.frames import (
    as_table,
    find_column,
    find_columns,
    fold,
    row_name,
    to_numbers,
)
from unobserved.fusion.common import Design, Variable, build_design, read_variable
from unobserved.fusion.targets import Block, read_block
from unobserved.numerics.arrays import Floats

Names: TypeAlias = str | Iterable[Hashable] | None

_WEIGHT_NAMES = {"weight", "weights", "wt", "wgt", "权重"}


@dataclass(frozen=True)
class Surveys:
    """The stack. Left targets cover its head and right ones its tail, overlapping on `both`."""

    variables: list[Variable]
    design: Design
    weights: Floats  # with a mean of 1 in each file
    left: Block
    right: Block
    recipients: pd.DataFrame  # the right file as it was given
    unused: dict[str, str]  # column: why

    @property
    def rows(self) -> slice:
        return slice(0, len(self.weights))

    @property
    def both(self) -> slice:
        return slice(self.right.rows.start, self.left.rows.stop)

    @property
    def files(self) -> dict[str, slice]:
        """The rows of each file that was given."""
        first, last = self.both.start, self.both.stop
        files = {"left": slice(0, first), "both": self.both, "right": slice(last, self.rows.stop)}
        return {name: rows for name, rows in files.items() if rows.stop > rows.start}


def chunks(rows: slice, size: int = 2048) -> Iterator[slice]:
    """Runs of rows short enough that the work on each stays in the processor's cache."""
    return (slice(at, min(at + size, rows.stop)) for at in range(rows.start, rows.stop, size))


def read_surveys(
    left: pd.DataFrame,
    right: pd.DataFrame,
    both: pd.DataFrame | None,
    *,
    common: Names,
    targets: dict[str, Names],
    weights: Any,
    kinds: dict[str, Names],
) -> Surveys:
    """Give each column its role, and read it. `targets` is by side, and `kinds` by kind."""
    given = {"left": left, "right": right} | ({} if both is None else {"both": both})
    files = {side: as_table(table, what=f"{side} file") for side, table in given.items()}
    stacked = [side for side in ("left", "both", "right") if side in files]
    weight_columns = _weight_columns(files, weights)
    taken = {fold(name) for name in weight_columns.values() if name is not None}
    named = {
        side: find_columns(files[side], names, what=f"{side} file")
        for side, names in targets.items()
        if names is not None
    }
    taken |= {fold(name) for names in named.values() for name in names}
    shared = {fold(name) for name in files["left"]} & {fold(name) for name in files["right"]}
    unused: dict[str, str] = {}

    def unclaimed(side: str, *, in_both: bool) -> list[Hashable]:
        names = [name for name in files[side] if fold(name) not in taken]
        names = [name for name in names if (fold(name) in shared) == in_both]
        reasons = {name: _unusable(files[side][name]) for name in names}
        unused.update({str(name): why for name, why in reasons.items() if why})
        return [name for name in names if not reasons[name]]

    if common is None:
        common = unclaimed("left", in_both=True)
    common = find_columns(files["left"], common, what="left file")
    if not common:
        raise InputError("The files need a common variable, such as age, under one name in both.")
    if twice := [name for name in common if fold(name) in taken]:
        raise InputError(f"{listing(twice)} cannot be both common and a target or the weights.")
    taken |= {fold(name) for name in common}
    spare = [str(name) for name in files["left"] if fold(name) in shared - taken]
    unused.update({name: unused.get(name, "in both files, but not common") for name in spare})
    for side in ("left", "right"):
        if side not in named:
            named[side] = unclaimed(side, in_both=False)
        if not named[side]:
            raise InputError(
                f"The {side} file has no target: no column that the other file lacks. "
                f"Name its targets with {side}_targets."
            )
    used = [*common, *named["left"], *named["right"]]
    kind = _declared(kinds, used)
    if weights is None and (alike := [name for name in used if fold(name) in _WEIGHT_NAMES]):
        warn(f"{listing(alike)} was used as data. If it holds survey weights, name it in weights.")

    sizes = {side: len(table) for side, table in files.items()}
    rows = {
        "left": slice(0, sum(sizes.values()) - sizes["right"]),
        "right": slice(sizes["left"], sum(sizes.values())),
    }
    variables = [
        read_variable(_common_parts(files, stacked, name), kind.get(fold(name))) for name in common
    ]
    blocks = []
    for side in ("left", "right"):
        parts = _target_parts(files, side, named[side])
        columns = [(each, kind.get(fold(name))) for name, each in zip(named[side], parts)]
        blocks.append(read_block(columns, rows[side]))
    w = np.concatenate([_weights(files[side], weight_columns[side], side) for side in stacked])
    recipients = files["right"].copy(deep=False)
    return Surveys(variables, build_design(variables), w, blocks[0], blocks[1], recipients, unused)


def _unusable(column: pd.Series) -> str:
    """Why a column that the user did not name is left out, if it is."""
    found = Columns(column.to_frame())[column.name]
    return "empty" if found.kind == "empty" else "an identifier" if found.private else ""


def _declared(kinds: dict[str, Names], used: list[Hashable]) -> dict[str, str]:
    declared: dict[str, str] = {}
    for kind, names in kinds.items():
        for name in [names] if isinstance(names, str) else () if names is None else names:
            if fold(name) not in map(fold, used):
                raise InputError(
                    f"{kind} names {name!r}, which is no common variable or target. "
                    f"{suggest(name, used)}"
                )
            if declared.setdefault(fold(name), kind) != kind:
                raise InputError(f"{name!r} cannot be both categorical and continuous.")
    return declared


def _common_parts(
    files: dict[str, pd.DataFrame], sides: list[str], name: Hashable
) -> list[pd.Series]:
    parts = [files[side][find_column(files[side], name, what=f"{side} file")] for side in sides]
    if len(spellings := dict.fromkeys(part.name for part in parts)) > 1:
        warn(f"Columns {listing(spellings)} were taken as the same common variable.")
    head = parts[0].iloc[:2000]
    # A count from 1 to n may be a real variable, so numbers are judged by their name alone.
    if (
        found := Columns(head.to_frame())[head.name]
    ).kind == "row id" and "serial" not in found.evidence:
        raise InputError(f"{name!r} identifies respondents, so it cannot be common. Leave it out.")
    return parts


def _target_parts(
    files: dict[str, pd.DataFrame], side: str, names: list[Hashable]
) -> list[list[pd.Series]]:
    """Each target's column in its file and in `both`, in the order of the stack."""
    if "both" not in files:
        return [[files[side][name]] for name in names]
    both = files["both"]
    asked = {fold(name) for name in both}
    absent = [name for name in names if fold(name) not in asked]
    if len(absent) == len(names):
        raise InputError(
            f"The both file has none of the {side} targets, such as {listing(names, most=3)}. "
            "It must hold respondents who answered both sets of questions."
        )
    if absent:
        warn(f"The both file lacks {listing(absent)}, whose dependence is inferred from the rest.")
    gaps = pd.Series(np.nan, index=both.index)
    parts = []
    for name in names:
        extra = gaps if name in absent else both[find_column(both, name, what="both file")]
        parts.append([files[side][name], extra.rename(name)][:: 1 if side == "left" else -1])
    return parts


def _weight_columns(files: dict[str, pd.DataFrame], weights: Any) -> dict[str, Hashable | None]:
    names = list(weights) if isinstance(weights, list | tuple) else [weights] * len(files)
    if len(names) != len(files) or not all(isinstance(name, Hashable) for name in names):
        raise InputError(
            f"weights must be the name of a column, or one name for each of {listing(files)}, "
            "with None for a file that has no weights."
        )
    try:
        return {
            side: None if name is None else find_column(files[side], name, what=f"{side} file")
            for side, name in zip(files, names)
        }
    except InputError as error:
        raise InputError(
            f"{error} weights may be a list, with a name or None for each of {listing(files)}."
        ) from None


def _weights(table: pd.DataFrame, name: Hashable | None, side: str) -> Floats:
    if name is None:
        return np.ones(len(table))
    weights = to_numbers(table[[name]])[:, 0]
    if len(bad := np.flatnonzero(~(weights >= 0))):
        raise InputError(
            f"Weight {name!r} is missing or negative in {row_name(table, bad[0])} of the {side} "
            "file. Correct it, or set it to 0 to leave the row out."
        )
    if not weights.any():
        raise InputError(f"Weight {name!r} is 0 throughout the {side} file. Correct it.")
    return weights / weights[weights > 0].mean()
