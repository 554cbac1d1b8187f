"""Columns that add up, to a total or to a constant, and go on doing so when imputed.

The search is for every exact sum, nested or not, where hardly a row may be complete. That in
`compositions.sums` is for one whole, which measured parts only approach.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from unobserved.imputation.data import Field
from unobserved.numerics.arrays import Floats, Ints, Mask

_ROWS = 3_000  # enough to search in
_LEAST_ROWS = 8  # that must bear a sum out
_SLIPS = 0.01  # the share of rows that may have been added up wrongly


@dataclass(frozen=True, eq=False)
class Sum:
    """The `parts` add up to `constant`, plus the `total` if there is one."""

    parts: list[Field]
    total: Field | None
    constant: float

    @property
    def fields(self) -> list[Field]:
        return self.parts if self.total is None else [*self.parts, self.total]

    @property
    def on_one_level(self) -> bool:
        """Whether the columns with gaps are all of rows, or all of the same clusters."""
        return len({id(each.cluster) for each in self.fields if len(each.gaps)}) < 2

    def deduce(self) -> bool:
        """Fill each cell that is the only gap in its row's sum. Say whether there was any."""
        signs = np.array([-1 if each is self.total else 1 for each in self.fields])
        values = np.array([each.values for each in self.fields])
        alone = np.isnan(values) & (np.isnan(values).sum(axis=0) == 1)
        rest = self.constant - signs @ np.nan_to_num(values)
        for each, sign, rows in zip(self.fields, signs, alone):
            found = (sign * rest[rows]).round(self.decimals)
            each.values[rows] = found.clip(*_limits(each))
            each.locate()
        return bool(alone.any())

    @property
    def decimals(self) -> int:
        return max(10 if f.support.decimals is None else f.support.decimals for f in self.fields)

    def add_up(self, values: dict[Field, Floats]) -> Floats:
        """The total that the parts give, in its gaps."""
        assert self.total is not None
        found = sum(values[each][self.total.gaps] for each in self.parts) - self.constant
        return np.round(found, self.decimals).clip(*_limits(self.total))

    def share_out(
        self, values: dict[Field, Floats], sums: list["Sum"], rng: np.random.Generator
    ) -> list[Floats]:
        """Each part's gaps, moved in proportion to their room so that the sum holds."""
        free = np.isnan([each.values for each in self.parts])
        rows = np.flatnonzero(free.any(axis=0))
        free, parts = free[:, rows], np.array([values[each][rows] for each in self.parts])
        lacking = (
            self.constant + (values[self.total][rows] if self.total else 0) - parts.sum(axis=0)
        )
        low = np.array([_floor(each, rows, sums) for each in self.parts])
        high = np.array([[_limits(each)[1]] for each in self.parts])
        scales = np.array([[each.scale] for each in self.parts])
        size = np.where(np.isfinite(low), parts - low, scales).clip(0)
        room = np.where((lacking > 0) & np.isfinite(high), high - parts, size)
        room = free * (room + 1e-9 * scales)
        drawn = free * parts + lacking * room / room.sum(axis=0)
        if self.decimals < 10:  # rounding the running total keeps the sum
            unit = 10.0**self.decimals
            cluster = next((each.cluster for each in self.parts if len(each.gaps)), None)
            units = np.arange(len(rows)) if cluster is None else cluster[rows]
            offsets = rng.uniform(0.01, 0.99, units.max(initial=0) + 1)[units]
            running = np.floor(drawn.cumsum(axis=0) * unit + offsets)
            drawn = np.diff(running, axis=0, prepend=0) / unit
        return [each[gaps] for each, gaps in zip(drawn.clip(low, high), free)]


def hidden_from(target: Field, sums: list[Sum]) -> Iterator[Field]:
    """The columns that `target` must not be predicted from, or it could never move."""
    for each in sums:
        if target in each.parts and each.total is not None:
            yield from (each.total, *hidden_from(each.total, [s for s in sums if s is not each]))
        elif target in each.parts:
            yield max((part for part in each.parts if part is not target), key=lambda f: f.scale)


def _floor(field: Field, rows: Ints, sums: list[Sum]) -> Floats:
    """The least that a column can be in these rows, given what is known of it and its parts."""
    least = np.full(len(rows), _limits(field)[0], dtype=float)
    for each in sums:
        if each.total is field:
            inner = [other for other in sums if other is not each]
            parts = sum(_floor(part, rows, inner) for part in each.parts)
            least = np.maximum(least, parts - each.constant)
    return np.where(np.isnan(field.values[rows]), least, field.values[rows])


def _limits(field: Field) -> tuple[float, float]:
    """A sum may take an amount past what was observed, but not past zero, nor off a scale."""
    if not field.plain:
        return field.support.low, field.support.high
    return 0 if field.support.low >= 0 else -np.inf, np.inf


def find_sums(fields: list[Field], corr: Floats) -> list[Sum]:
    """The sums among these columns, smallest first, given their rough correlations.

    Non-negative least squares proposes a column's parts, and the rows that have them all decide.
    """
    roots, axes = np.linalg.eigh(corr)
    roots = roots.clip(1e-12)
    if not len(explained := np.flatnonzero(axes**2 @ (1 / roots) > 10)):  # R² above 0.9
        return []
    from scipy.optimize import nnls

    values, root = np.array([each.values for each in fields]), (axes * np.sqrt(roots)).T
    scales = np.array([each.scale for each in fields])
    found: dict[frozenset[int], Sum] = {}
    for j, sign in itertools.product(explained, (1, -1)):
        others = np.delete(np.arange(len(fields)), j)
        coef, misfit = nnls(root[:, others], sign * root[:, j], maxiter=50 * len(others))
        if misfit > 0.4:
            continue
        some = values[:, :: 1 + values.shape[1] // _ROWS]
        parts = others[
            _refine(some[others], sign * some[j], coef * scales[j] / scales[others] > 0.5)
        ]
        key = frozenset([j, *parts])
        if not len(parts) or key in found or not any(len(fields[i].gaps) for i in key):
            continue
        excess = values[parts].sum(axis=0) - sign * values[j]
        whole = values[[j, *parts]][:, ~np.isnan(excess)]
        # Few rows, or rare answers of yes, can agree by chance.
        if whole.shape[1] < _LEAST_ROWS:
            continue
        if (telling := np.sum(whole[0] != np.median(whole[0]))) < _LEAST_ROWS / 2:
            continue
        listed, constant = [fields[i] for i in parts], float(np.nanmedian(excess).round(9))
        each = (
            Sum(listed, fields[j], constant)
            if sign > 0
            else Sum([*listed, fields[j]], None, constant)
        )
        # Each figure may have been rounded by itself.
        slack = min(len(key) * 10.0**-each.decimals / 2, 0.05 * scales[list(key)].max())
        slack += 1e-6 * np.abs(whole).max() * (each.decimals > 0)
        if np.sum(np.abs(excess - constant) > slack) <= _SLIPS * telling * (len(parts) > 1):
            found[key] = each
    return _nested(sorted(found.values(), key=lambda each: sum(f.centre for f in each.parts)))


def _refine(columns: Floats, total: Floats, chosen: Mask) -> Mask:
    """Add or drop one part at a time, while that brings their sum nearer the total."""
    for _ in columns:
        excess = columns[chosen].sum(axis=0) - total
        if np.isnan(excess).all() or np.nanvar(excess) > np.nanvar(total) / 2:
            break
        trials = np.ma.masked_invalid(excess + np.where(chosen, -1, 1)[:, None] * columns)
        present = np.ma.masked_array(np.broadcast_to(excess, trials.shape), trials.mask)
        ratios = ((trials.var(axis=1) + 1e-12) / (present.var(axis=1) + 1e-12)).filled(1)
        ratios[trials.count(axis=1) < _LEAST_ROWS] = 1
        if ratios.min() > 0.98:
            break
        chosen[ratios.argmin()] ^= True
    return chosen


def _nested(sums: list[Sum]) -> list[Sum]:
    """The same sums, with each subtotal in place of its own parts."""
    kept: list[Sum] = []
    for each in sums:
        for inner in kept:
            if inner.total not in each.fields and set(inner.parts) < set(each.parts):
                parts = [part for part in each.parts if part not in inner.parts]
                parts += [inner.total] if inner.total else []
                each = replace(each, parts=parts, constant=each.constant - inner.constant)
        if not any(set(each.fields) == set(other.fields) for other in kept):
            kept.append(each)
    return kept
