"""The levels of a categorical regressor, and each row's place among them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_limit, listing, suggest, warn
from unobserved.core.frames import fold, is_identifier, row_name, to_numbers
from unobserved.numerics.arrays import Ints

MAX_LEVELS = 500


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is a quantity. One that would be, but for a stray word, is refused."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return column.dtype.kind in "fiu"
    if column.dtype == object and column.dropna().infer_objects().dtype.kind in "fiu":
        return True
    distinct = pd.Series(column.dropna().unique()[:1000])
    if len(distinct) > 10:
        numeric = pd.to_numeric(distinct.astype("str"), errors="coerce").notna().mean()
        if 0.8 < numeric < 1 and not is_identifier(
            column.head(19)
        ):  # too few to be one but by name
            to_numbers(column.to_frame())
    return False


def find_levels(column: pd.Series, base: object = None) -> list[Any]:
    """The levels in use, sorted or in a categorical's own order, with `base` moved first."""
    present = column.dropna().unique()
    name = column.name
    if len(present) > len(column) / 2 and is_identifier(column.astype("str")):
        raise InputError(
            f"Column {name!r} has another value in nearly every row, like an id, so it cannot be "
            "a categorical regressor. Leave it out, or convert it to numbers."
        )
    check_limit(f"levels in {name!r}", len(present), MAX_LEVELS, "Merge the rare ones.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = list(present.sort_values())
    else:
        spellings: dict[str, list[Any]] = {}
        for value in present.tolist():
            spellings.setdefault(_key(value), []).append(value)
        for alike in spellings.values():
            if len(alike) > 1:
                alike.sort(key=lambda value: -(column == value).sum())
                warn(
                    f"In column {name!r}, {listing(alike)} are taken as one level. To keep them "
                    "apart, rename one."
                )
        levels = [alike[0] for alike in spellings.values()]
        levels.sort(key=None if column.dtype.kind in "fiub" else _key)
    if len(levels) < 2:
        cause = f"is always {level_name(levels[0])!r}" if levels else "is empty"
        raise InputError(f"Regressor {name!r} {cause}, so it explains nothing. Leave it out.")
    if base is not None:
        [place] = _places([base], levels)
        if place < 0:
            raise InputError(
                f"Column {name!r} has no level {base!r} to be its base. "
                f"{suggest(base, map(level_name, levels))}"
            )
        levels.insert(0, levels.pop(place))
    return levels


def level_codes(column: pd.Series, levels: Sequence[Any]) -> Ints:
    """Each row's position in `levels`, or −1 where it is missing. An unseen level is refused."""
    codes, present = pd.factorize(column)
    places = _places(present.tolist(), levels)
    if -1 in places:
        unseen = places.index(-1)
        raise InputError(
            f"Column {column.name!r} has the level {level_name(present[unseen])!r} in "
            f"{row_name(column, int(np.argmax(codes == unseen)))}, which the model was not fitted "
            f"to. {suggest(present[unseen], map(level_name, levels))}"
        )
    return np.array([*places, -1])[codes]


def level_name(level: Hashable) -> str:
    """A level as text. A code reads the same whether or not a gap made its column floats."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def _key(level: Hashable) -> str:
    return fold(level_name(level))


def _places(values: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    exact = {level: place for place, level in enumerate(levels)}
    alike = {_key(level): place for place, level in enumerate(levels)}
    return [exact.get(value, alike.get(_key(value), -1)) for value in values]
