"""One question's answers, from every file that asked it, as numbers or as levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unobserved.core.columns import fold, to_numbers
from unobserved.core.errors import check_limit
from unobserved.core.result import Floats, Ints

MAX_LEVELS = 250
FEW_VALUES = 12  # whole numbers with no more values than this are read as the codes of levels

YES = frozenset({"1", "true", "yes", "y", "是"})
NO = frozenset({"0", "false", "no", "n", "否"})


@dataclass(frozen=True)
class Levels:
    """Answers as codes, with −1 for a gap. Each level has a list of the spellings that met in it."""

    codes: Ints
    spellings: list[list[object]]

    @property
    def names(self) -> list[str]:
        return [_spell(first) for first, *_ in self.spellings]

    @property
    def keys(self) -> list[str]:
        return [fold(name) for name in self.names]

    def merges(self) -> list[list[str]]:
        """The groups of spellings that were taken as one level."""
        texts = [
            {str(each): None for each in met if isinstance(each, str)} for met in self.spellings
        ]
        return [list(group) for group in texts if len(group) > 1]


def read_answers(parts: Sequence[pd.Series], kind: str | None = None) -> Floats | Levels:
    """The parts end to end. `kind` is "categorical", "continuous", or None to go by the values."""
    if kind == "continuous" or (kind is None and _measures(parts)):
        return np.concatenate([to_numbers(part.to_frame())[:, 0] for part in parts])
    return _levels(parts)


def _measures(parts: Sequence[pd.Series]) -> bool:
    """Whether the answers are amounts. A stray word among amounts does not make them levels."""
    numbers: list[float] = []
    words = 0
    for part in parts:
        if isinstance(part.dtype, pd.CategoricalDtype):
            return False
        values = pd.Series(part.unique()).dropna()
        parsed = (
            values if part.dtype.kind in "fiub" else pd.to_numeric(values.astype(str), "coerce")
        )
        words += int(parsed.isna().sum())
        numbers.extend(parsed.dropna().iloc[:1000].astype(float))
    distinct = np.unique(numbers)
    if words:
        return len(distinct) > max(FEW_VALUES, 10 * words)
    return len(distinct) > FEW_VALUES or not np.all(
        np.isfinite(distinct) & (distinct == distinct.round())
    )


def _levels(parts: Sequence[pd.Series]) -> Levels:
    factors = [(codes, values.tolist()) for codes, values in (part.factorize() for part in parts)]
    met: dict[str, list[object]] = {}
    for _, values in factors:
        check_limit(
            f"levels in column {parts[0].name!r}",
            len(values),
            MAX_LEVELS,
            "Merge its rare levels, or leave it out.",
        )
        for value in values:
            met.setdefault(_key(value), []).append(value)
    met.pop("", None)  # blank text is a gap
    declared = [_key(level) for level in getattr(parts[0].dtype, "categories", [])]
    keys = sorted(met, key=lambda key: _order(key, declared))
    place = {key: code for code, key in enumerate(keys)}
    recoded = [
        np.array([*(place.get(_key(value), -1) for value in values), -1])[codes]
        for codes, values in factors
    ]
    return Levels(np.concatenate(recoded), [met[key] for key in keys])


def _spell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split())


def _key(value: object) -> str:
    """Spellings with one key are one level: `Male` and `male `, 2 and 2.0, `Yes` and TRUE."""
    key = fold(_spell(value))
    return {"true": "1", "yes": "1", "false": "0", "no": "0"}.get(key, key)


def _order(key: str, declared: list[str]) -> tuple[int, float, str]:
    """A categorical's own order, then numbers by size, then words."""
    if key in declared:
        return 0, declared.index(key), key
    return (1, int(key), key) if key.removeprefix("-").isdecimal() else (2, 0, key)
