"""Units of concentration, so that parts in % and in ppm can share a total."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, option
from unobserved.core.frames import find_column, fold
from unobserved.numerics.arrays import Floats

Units: TypeAlias = Mapping[Any, str] | None

# Each unit's power of ten. A litre counts as a kilogram, as of water.
_POWERS = {
    -2: r"(wt|weight|mass|m|w)?\.? ?-?(%|pct|percent|per cent)|g/100 ?g",
    -3: r"‰|per ?mille?|g/kg|mg/g|g/l",
    -6: r"ppm|mg/kg|[uμ]g/g|g/t|gpt|mg/l|[uμ]g/ml",
    -9: r"ppb|[uμ]g/kg|ng/g|mg/t|[uμ]g/l|ng/ml",
    -12: r"ng/kg|pg/g|ng/l",
}
NAMES = {-2: "%", -3: "‰", -6: "ppm", -9: "ppb", -12: "ng/kg"}
_IN_NAME = re.compile(rf"(?:[\s_(\[.,-]|(?=%))({'|'.join(_POWERS.values())})[)\]]?$")


def unit_power(unit: object) -> int | None:
    """The power of ten that a unit stands for, if it is one of concentration."""
    spelt = fold(unit).strip("()[]")
    return next((power for power, names in _POWERS.items() if re.fullmatch(names, spelt)), None)


def read_units(units: Units, table: pd.DataFrame) -> dict[Hashable, int]:
    """The columns' powers of ten: as given, or from the file's row of units, or their names."""
    if not isinstance(units, Mapping | pd.Series | None):
        raise InputError(f"units must name each part's unit, as {option('units', {'Cu': 'ppm'})}.")
    given = {} if units is None else {find_column(table, name): u for name, u in units.items()}
    for name, unit in given.items():
        if unit_power(unit) is None and len(set(map(fold, given.values()))) > 1:
            raise InputError(
                f"The unit of {str(name)!r}, {unit!r}, cannot be converted. Use %, ‰, ppm, ppb, "
                "or a ratio such as mg/kg; or put the parts in one unit, and leave out units."
            )
    named = {name: found[1] for name in table.columns if (found := _IN_NAME.search(fold(name)))}
    stated = named | table.attrs.get("units", {}) | given
    return {name: power for name, unit in stated.items() if (power := unit_power(unit))}


def largest(powers: dict[Hashable, int], names: Iterable[Hashable]) -> int:
    """The power of the largest unit among these columns, which is the one that they share."""
    return max((powers[name] for name in names if name in powers), default=0)


def factors(powers: dict[Hashable, int], names: Iterable[Hashable], unit: int) -> Floats:
    """What takes each of these columns to `unit`. One with no unit of its own is in it already."""
    return 10.0 ** np.array([powers.get(name, unit) - unit if unit else 0 for name in names])
