"""The levels of a category: which spellings are one level, which are gaps, and their order.

>>> levels = read_levels(pd.Series(["10-14", "5-9", "", "5-9"], name="age"))
>>> levels.names, levels.codes.tolist()
(['5-9', '10-14'], [1, 0, -1, 0])
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_limit, listing, quote_cell, suggest, warn
from unobserved.core.frames import fold, row_name
from unobserved.numerics.arrays import Ints, Mask

MAX_LEVELS = 500

YES, NO = "1", "0"
_TRUTH = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "ja", "oui", "sí", "si", "是"], YES),
    **dict.fromkeys(["0", "false", "f", "no", "n", "nein", "non", "否"], NO),
}
_WRITTEN_GAPS = {"NA", "<NA>", "#N/A", "NaN", "nan", "NULL", "null", "."}  # as programs write them
_BAND = re.compile(
    r"(<|≤|under|below|less than|up to)?(>|≥|over|above|more than)?[\s=(\[$£€¥]*"
    r"(-inf|-?\d+(?:,\d{3})*(?:\.\d+)?)"
)
_SCALES = [
    "none|very low|low|medium|middle|mid|moderate|high|very high",
    "none|mild|moderate|severe|very severe",
    "small|medium|large|very large",
    "very poor|very bad|poor|bad|fair|average|good|very good|excellent",
    "never|rarely|seldom|occasionally|sometimes|often|usually|very often|always",
    "never|yearly|monthly|weekly|daily",
    "strongly disagree|disagree|somewhat disagree|neutral|neither agree nor disagree"
    "|somewhat agree|agree|strongly agree",
    "very dissatisfied|dissatisfied|neutral|satisfied|very satisfied",
]


@dataclass(frozen=True, eq=False)
class Levels:
    """A category's levels, the base first, and each row's place among them."""

    values: list[Any]  #: each level in its commonest spelling
    codes: Ints  #: −1 for a gap

    @property
    def names(self) -> list[str]:
        return [level_name(value) for value in self.values]

    @property
    def yes(self) -> int | None:
        """The code that means yes, if the answers are yes and no in any spelling."""
        keys = level_keys(self.values)
        return keys.index(YES) if YES in keys and set(keys) <= {YES, NO} else None


def read_levels(
    *columns: pd.Series, base: object = None, limit: int | None = MAX_LEVELS, quiet: bool = False
) -> Levels:
    """The levels of one column, or of the same column of several files, end to end.

    They come in a categorical's own order, or else by number, as in ``5-9`` and ``10-14``, and
    then by alphabet. Unless `quiet`, a warning tells of spellings that were joined.
    """
    name = columns[0].name
    factors = [_factorize(column) for column in columns]
    met = [value for _, values in factors for value in values]
    keys = level_keys(met)
    sizes = np.concatenate([np.bincount(c + 1, minlength=len(v) + 1)[1:] for c, v in factors])
    spellings: dict[str | None, list[Any]] = {}
    for j in np.argsort(-sizes, kind="stable").tolist():
        spellings.setdefault(keys[j], []).append(met[j])
    blanks = [value for value in spellings.pop(None, []) if level_name(value)]
    if limit is not None:
        check_limit(f"levels in {name!r}", len(spellings), limit, "Merge the rare ones.")
    if blanks and not quiet:
        warn(f"In column {name!r}, {listing(dict.fromkeys(blanks))} is taken as a gap.")
    for alike in () if quiet else spellings.values():
        if len(texts := dict.fromkeys(value for value in alike if isinstance(value, str))) > 1:
            warn(
                f"In column {name!r}, {listing(texts)} are taken as one level. To keep them "
                "apart, rename one."
            )

    declared = {value: j for j, value in enumerate(getattr(columns[0].dtype, "categories", []))}
    order = sorted(
        spellings,
        key=lambda key: (min(declared.get(v, np.inf) for v in spellings[key]), _sorting(str(key))),
    )
    if base is not None:
        values = [spellings[key][0] for key in order]
        if (place := _places([base], values)[0]) is None or place < 0:
            raise InputError(
                f"Column {name!r} has no level {base!r} to be its base. "
                f"{suggest(base, map(level_name, values))}"
            )
        order.insert(0, order.pop(place))
    code = {key: j for j, key in enumerate(order)}
    places = iter([code.get(key, -1) for key in keys])
    codes = [np.array([*(next(places) for _ in values), -1])[c] for c, values in factors]
    return Levels([spellings[key][0] for key in order], np.concatenate(codes))


def level_codes(column: pd.Series, levels: Sequence[Any]) -> Ints:
    """Each row's position in `levels`, or −1 where it is missing. An unseen level is refused."""
    codes, present = _factorize(column)
    places = _places(present, levels)
    if None in places:
        unseen = places.index(None)
        raise InputError(
            f"Column {column.name!r} has the level {quote_cell(level_name(present[unseen]))} in "
            f"{row_name(column, int(np.argmax(codes == unseen)))}, which the model was not fitted "
            f"to. {suggest(present[unseen], map(level_name, levels))}"
        )
    return np.array([*places, -1])[codes]


def find_gaps(column: pd.Series) -> Mask:
    """Which cells are missing: NaN, blank text, or an ``NA`` that is not a code among others."""
    if column.dtype.kind != "O":
        return column.isna().to_numpy()
    codes, values = _factorize(column)
    return np.array([*(key is None for key in level_keys(values)), True])[codes]


def level_name(level: Hashable) -> str:
    """A level as text. A code reads the same whether or not a gap made its column floats."""
    whole = isinstance(level, float) and level.is_integer()
    return " ".join(str(int(level) if whole else level).split())  # type: ignore[call-overload]


def level_keys(values: Sequence[Any]) -> list[str | None]:
    """A key for each of one column's values: equal for one level, and None for a gap."""
    names = [level_name(value) for value in values]
    said = {name for name in names if name and name not in _WRITTEN_GAPS}
    truths = {_TRUTH.get(fold(name)) for name in said if fold(name) not in ("n/a", "na")}
    if truths and None not in truths:
        return [_TRUTH.get(fold(name)) for name in names]
    if sum(bool(re.fullmatch("[A-Z]{2,4}", name)) for name in said) > len(said) / 2 and any(
        len(name) == 2 for name in said
    ):
        said.add("NA")  # Namibia, or North America
    return [fold(name) if name in said else None for name in names]


def scale_order(levels: Sequence[Any]) -> list[int] | None:
    """The positions of the levels from low to high, if they are bands or a familiar scale."""
    keys = [fold(level_name(level)) for level in levels]
    if all(map(_BAND.match, keys)):
        return sorted(range(len(keys)), key=lambda j: _sorting(keys[j]))
    for words in (scale.split("|") for scale in _SCALES):
        if set(keys) <= set(words):
            return sorted(range(len(keys)), key=lambda j: words.index(keys[j]))
    return None


def _factorize(column: pd.Series) -> tuple[Ints, list[Any]]:
    try:
        codes, values = column.array.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {column.name!r} holds lists or other structures. Give it one value in each "
            "cell, or leave it out."
        ) from None
    return codes, values.tolist()


def _sorting(key: str) -> tuple[Any, ...]:
    if band := _BAND.match(key):
        return 0, float(band[3].replace(",", "")), bool(band[2]) - bool(band[1]), key
    return 1, [int(run) if j % 2 else run for j, run in enumerate(re.split(r"([0-9]+)", key))]


def _places(values: Sequence[Any], levels: Sequence[Any]) -> list[int | None]:
    """Each value's position in `levels`: −1 for a gap, and None for a new level."""
    keys = level_keys([*levels, *values])
    known = {None: -1} | {key: place for place, key in enumerate(keys[: len(levels)])}
    return [known.get(key) for key in keys[len(levels) :]]
