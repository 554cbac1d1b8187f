"""Assays with one result to a row, as laboratories' databases export them, to wide and back."""

import itertools
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from unobserved.compositions.qualifiers import LIMIT, Qualifiers, is_qualifier, qualified
from unobserved.compositions.units import unit_power
from unobserved.core.cells import Cell, read_cells
from unobserved.core.errors import InputError, check_choice, check_limit, listing, option
from unobserved.core.frames import find_column, find_columns, fold, row_name
from unobserved.core.levels import read_levels
from unobserved.numerics.arrays import Floats, Ints

Long: TypeAlias = Mapping[str, Any] | Literal["auto"] | None

MAX_CELLS = 50_000_000
# The usual headings of each column, in lower case and letters alone.
_HEADINGS = {
    "analyte": r"(analyte|element|parameter|determinand|characteristic|compound|constituent"
    r"|component|part|variable|taxon)(name|code)?",
    "value": r"(result|reported|measured?)*(value|result|conc|concentration|amount|abundance)",
    "unit": r"(result)?(units?|uom)(code)?",
    "limit": rf"({LIMIT})(value)?",
}
EXAMPLE = {"sample": "Sample", "analyte": "Element", "value": "Result"}


@dataclass(frozen=True, eq=False)
class LongForm:
    """A long table, its wide form, and where each of its rows lies there."""

    table: pd.DataFrame
    roles: dict[str, Any]
    wide: pd.DataFrame  # a row for each sample, and a column for each analyte
    rows: Ints
    columns: Ints
    factors: Floats  # from each row's unit to its analyte's commonest

    @classmethod
    def of(cls, table: pd.DataFrame, roles: dict[str, Any], kept: list[Hashable]) -> Self:
        """Spread the table. The columns `kept` describe samples, and go along."""
        keys = [*roles["sample"], roles["analyte"]]
        *labels, names = (_labels(table[name]) for name in keys)
        rows, samples = pd.MultiIndex.from_arrays(labels).factorize()
        samples = samples.set_names(roles["sample"])
        samples = samples.get_level_values(0) if samples.nlevels == 1 else samples
        columns, analytes = names.factorize()
        check_limit(
            "samples × analytes", len(samples) * len(analytes), MAX_CELLS, "Split the table."
        )
        if (twice := pd.Index(rows * len(analytes) + columns).duplicated()).any():
            raise InputError(
                f"The {listing(keys)} of {row_name(table, int(twice.argmax()))} repeat an earlier "
                "row's. Keep one result, or add the column that tells them apart to the sample: "
                f"{option('long', {'sample': [*roles['sample'], 'replicate']})}."
            )
        factors, units = _convert(table, roles.get("unit"), columns, analytes)
        cells = np.full((len(samples), len(analytes)), None, dtype=object)
        marks = [table[name] for name in roles["qualifier"]]
        limits = table[roles["limit"]] if "limit" in roles else None
        cells[rows, columns] = qualified(table[roles["value"]], marks, limits, factors)
        wide = pd.DataFrame(cells, samples, analytes).infer_objects()
        for name in kept:
            wide[name] = table[name].groupby(rows).first().set_axis(samples)
        wide.attrs = {"units": units}
        return cls(table, roles, wide, rows, columns, factors)

    def restore(self, wide: pd.DataFrame, filled: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """The long table with the `filled` cells of `wide`, and which of its rows those are.

        A result that had no row gets one at the end, with what its sample's other rows share.
        """
        rows = filled.index.get_indexer(self.wide.index)[self.rows]
        columns = filled.columns.get_indexer(self.wide.columns)[self.columns]
        values, absent = wide[filled.columns].to_numpy(dtype=float), filled.to_numpy().copy()
        is_part = (rows >= 0) & (columns >= 0)
        drawn = is_part & absent[rows, columns]
        absent[rows[is_part], columns[is_part]] = False
        value, analyte = self.roles["value"], self.roles["analyte"]
        cells = read_cells(self.table[value])
        numbers = np.where(drawn, values[rows, columns] / self.factors, cells.value)
        words = ~drawn & (cells.kind > Cell.GAP)
        results = np.where(words, self.table[value], numbers) if words.any() else numbers
        table = self.table.copy(deep=False)
        table[value] = results
        kept = (rows >= 0) & self.wide.columns.isin(wide.columns)[self.columns]
        table, drawn = table[kept], drawn[kept]
        if absent.any():
            samples = table.drop(columns=value).groupby(rows[kept])
            shared = samples.first().loc[:, (samples.nunique() <= 1).all()]
            row, column = absent.nonzero()
            own = [self.roles.get("limit"), *self.roles["qualifier"]]
            added = shared.reindex(row).drop(columns=own, errors="ignore")
            added[analyte], added[value] = filled.columns[column], values[absent]
            if "unit" in self.roles:
                added[self.roles["unit"]] = added[analyte].map(self.wide.attrs["units"])
            table = pd.concat([table, added], ignore_index=True)
        return table, pd.Series(np.append(drawn, absent[absent]), table.index, name=value)


def find_roles(table: pd.DataFrame, long: Long, qualifiers: Qualifiers) -> dict[str, Any] | None:
    """The columns that hold the sample, analyte, value and so on; None for a wide table."""
    if long is None:
        return None
    if not isinstance(long, Mapping) and long != "auto":
        raise InputError(f"long must name columns, as in {option('long', EXAMPLE)}.")
    roles: dict[str, Any] = {}
    for role, name in (long if isinstance(long, Mapping) else {}).items():
        check_choice("A key of long", role, ["sample", *_HEADINGS, "qualifier"])
        roles[role] = (find_columns if role in ("sample", "qualifier") else find_column)(
            table, name
        )
    letters = {name: re.sub(r"[\W_]", "", fold(name)) for name in table.columns}
    for role, pattern in _HEADINGS.items():
        for name in (name for name in letters if re.fullmatch(pattern, letters[name])):
            if name not in roles.values():
                roles.setdefault(role, name)
    if not {"analyte", "value"} <= set(roles) or table[roles["analyte"]].is_unique:
        if isinstance(long, Mapping):
            raise InputError(
                f"long needs a repeated analyte and its value, as in {option('long', EXAMPLE)}."
            )
        return None
    taken = [roles[role] for role in _HEADINGS if role in roles]
    said = {find_column(table, name): part for name, part in (qualifiers or {}).items()}
    rest = table.drop(columns=taken).items()
    found = [name for name, column in rest if said.get(name, is_qualifier(column))]
    roles.setdefault("qualifier", found)
    if "sample" not in roles:
        roles["sample"] = _find_sample(table, roles["analyte"], [*taken, *roles["qualifier"]])
    return roles


def _find_sample(table: pd.DataFrame, analyte: Hashable, taken: list[Hashable]) -> list[Hashable]:
    """The fewest columns that, with the analyte, tell every row from every other."""
    sizes = table.drop(columns=taken).nunique()
    names = sorted(sizes.index[sizes <= len(table) / 1.5], key=lambda n: "sample" not in fold(n))
    for key in itertools.chain(*(itertools.combinations(names[:12], k) for k in (1, 2, 3))):
        if not table.duplicated([*key, analyte]).any():
            return list(key)
    if names and "sample" in fold(names[0]):
        return names[:1]
    raise InputError(
        f"The table seems to hold one {analyte!r} to a row, but no column tells its "
        f"samples apart. Name it, as in {option('long', {'sample': 'Site'})}, or say that each "
        f"row is a composition with {option('long', None)}."
    )


def _labels(column: pd.Series) -> pd.Index:
    """Each row's sample or analyte, in its commonest spelling."""
    is_text = pd.api.types.infer_dtype(column) == "string"
    levels = read_levels(column.str.rstrip(". ") if is_text else column, limit=None, quiet=True)
    if (blank := levels.codes < 0).any():
        where = row_name(column, int(blank.argmax()))
        raise InputError(f"Column {column.name!r} is empty in {where}. Fill it, or drop the row.")
    return pd.Index(levels.values)[levels.codes]


def _convert(
    table: pd.DataFrame, unit: Hashable | None, columns: Ints, analytes: pd.Index
) -> tuple[Floats, dict[Hashable, Any]]:
    """Each row's factor to its analyte's commonest unit, and those units."""
    factors = np.ones(len(table))
    common: dict[Hashable, Any] = {}
    if unit is None:
        return factors, common
    units = read_levels(table[unit], limit=None, quiet=True)
    for j, analyte in enumerate(analytes):
        own = (columns == j) & (units.codes >= 0)
        if own.any():
            used = np.bincount(units.codes[own])
            common[analyte] = units.values[used.argmax()]
            powers = np.array([unit_power(each) for each in units.values], dtype=float)
            if np.count_nonzero(used) > 1:
                factors[own] = 10 ** (powers[units.codes[own]] - powers[used.argmax()])
    if np.isnan(factors).any():
        raise InputError(
            f"Column {unit!r} gives {listing(analytes[np.unique(columns[np.isnan(factors)])])} "
            "several units that cannot be converted. Put each analyte in one unit."
        )
    return factors, common
