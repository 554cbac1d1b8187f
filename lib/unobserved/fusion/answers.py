"""One question's answers, from every file that asked it, as numbers or as levels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns
from unobserved.core.errors import check_limit, listing, warn
from unobserved.core.frames import fold, to_numbers
from unobserved.core.levels import level_name
from unobserved.numerics.arrays import Floats, Ints

MAX_LEVELS = 250
FEW_VALUES = 12  # whole numbers with no more values than this are read as the codes of levels

YES = frozenset({"1", "true", "yes", "y", "是"})
NO = frozenset({"0", "false", "no", "n", "否"})


@dataclass(frozen=True)
class Levels:
    """Answers as codes, with −1 for a gap. Each level's value is its first spelling."""

    codes: Ints
    values: list[object]

    @property
    def names(self) -> list[str]:
        return [_spell(value) for value in self.values]

    @property
    def keys(self) -> list[str]:
        return [fold(name) for name in self.names]


def read_answers(parts: Sequence[pd.Series], kind: str | None = None) -> Floats | Levels:
    """The parts end to end. `kind` is "categorical", "continuous", or None to go by the values."""
    if kind == "continuous" or (kind is None and _measures(parts)):
        return np.concatenate([to_numbers(part.to_frame())[:, 0] for part in parts])
    return _levels(parts)


def _measures(parts: Sequence[pd.Series]) -> bool:
    """Whether the answers are amounts: numbers that are too many, or too fine, to be codes."""
    numbers = [
        to_numbers(part.dropna().drop_duplicates().to_frame())[:, 0]
        for part in parts
        if Columns(part.to_frame())[part.name].numeric
    ]
    distinct = np.unique(np.concatenate([[], *numbers]))
    whole = np.isfinite(distinct) & (distinct == distinct.round())
    return len(distinct) > FEW_VALUES or not whole.all()


def _levels(parts: Sequence[pd.Series]) -> Levels:
    factors = [(codes, values.tolist()) for codes, values in (part.factorize() for part in parts)]
    met: dict[str, list[object]] = {}
    for _, values in factors:
        for value in values:
            met.setdefault(_key(value), []).append(value)
    remedy = "Merge its rare levels, or leave it out."
    check_limit(f"levels in column {parts[0].name!r}", len(met), MAX_LEVELS, remedy)
    met.pop("", None)  # blank text is a gap
    declared = [_key(level) for level in getattr(parts[0].dtype, "categories", [])]
    keys = sorted(met, key=lambda key: _order(key, declared))
    place = {key: code for code, key in enumerate(keys)}
    recoded = [
        np.array([*(place.get(_key(value), -1) for value in values), -1])[codes]
        for codes, values in factors
    ]
    for key in keys:
        if len(texts := dict.fromkeys(v for v in met[key] if isinstance(v, str))) > 1:
            warn(f"In {parts[0].name!r}, {listing(texts)} were taken as the same level.")
    return Levels(np.concatenate(recoded), [met[key][0] for key in keys])


def _spell(value: object) -> str:
    return " ".join(level_name(value).split())


def _key(value: object) -> str:
    """Spellings with one key are one level: `Male` and `male `, 2 and 2.0, `Yes` and TRUE."""
    key = fold(_spell(value))
    return {"true": "1", "yes": "1", "false": "0", "no": "0"}.get(key, key)


def _order(key: str, declared: list[str]) -> tuple[int, float, str]:
    """A categorical's own order, then by any first number, as in `18-24`, then words."""
    if key in declared:
        return 0, declared.index(key), key
    number = re.search(r"(?:^-)?\d+", key)
    return (1, float(number[0]), key) if number else (2, 0, key)
