"""Columns that add up, to a total or to a constant, and go on doing so when imputed."""

from dataclasses import dataclass

import numpy as np

from unobserved.imputation.data import Field
from unobserved.numerics.arrays import Floats

_LEAST_ROWS = 8  # that must bear a sum out


@dataclass(frozen=True, eq=False)
class Sum:
    """The `parts` add up to `constant`, plus the `total` if there is one."""

    parts: list[Field]
    total: Field | None
    constant: float

    @property
    def fields(self) -> list[Field]:
        return self.parts if self.total is None else [*self.parts, self.total]

    def hidden_from(self, target: Field) -> Field | None:
        """The column that `target` must not be predicted from, or it could never move."""
        if target not in self.parts:
            return None
        others = (each for each in self.parts if each is not target)
        return self.total or max(others, key=lambda each: each.scale)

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

    def share_out(self, values: dict[Field, Floats], rng: np.random.Generator) -> list[Floats]:
        """Each part's gaps, moved in proportion to their room so that the sum holds."""
        free = np.isnan([each.values for each in self.parts])
        rows = np.flatnonzero(free.any(axis=0))
        free, parts = free[:, rows], np.array([values[each][rows] for each in self.parts])
        lacking = (
            self.constant + (values[self.total][rows] if self.total else 0) - parts.sum(axis=0)
        )
        low, high = np.array([_limits(each) for each in self.parts]).T[:, :, None]
        scales = np.array([[each.scale] for each in self.parts])
        size = np.where(np.isfinite(low), parts - low, scales)
        room = np.where((lacking > 0) & np.isfinite(high), high - parts, size)
        room = free * (room + 1e-9 * scales)
        drawn = free * parts + lacking * room / room.sum(axis=0)
        if self.decimals < 10:  # rounding the running total keeps the sum
            unit = 10.0**self.decimals
            running = np.floor(drawn.cumsum(axis=0) * unit + rng.uniform(0.01, 0.99, len(rows)))
            drawn = np.diff(running, axis=0, prepend=0) / unit
        return [each[gaps] for each, gaps in zip(drawn.clip(low, high), free)]


def _limits(field: Field) -> tuple[float, float]:
    """A sum may take an amount past what was observed, but not past zero, nor off a scale."""
    if not field.plain:
        return field.support.low, field.support.high
    return 0 if field.support.low >= 0 else -np.inf, np.inf


def find_sums(fields: list[Field], corr: Floats) -> list[Sum]:
    """The sums among columns of one term each, smallest first, given their rough correlations.

    Non-negative least squares proposes a column's parts, and the rows that have them all decide.
    """
    values = np.array([each.values for each in fields])
    whole = values[:, ~np.isnan(values).any(axis=0)]
    scales = np.array([each.scale for each in fields])
    if whole.shape[1] >= len(fields) + _LEAST_ROWS:
        corr = np.cov(whole / scales[:, None])
    roots, axes = np.linalg.eigh(corr)
    roots = roots.clip(1e-12)
    explained = np.flatnonzero(axes**2 @ (1 / roots) > 30)  # R² above 0.97
    root = (axes * np.sqrt(roots)).T
    found: dict[frozenset[int], Sum] = {}
    for j in explained[np.argsort(scales[explained])]:
        from scipy.optimize import nnls

        others = np.delete(np.arange(len(fields)), j)
        for sign in (1, -1):
            coef = nnls(root[:, others], sign * root[:, j], maxiter=50 * len(others))[0]
            parts = others[coef * scales[j] / scales[others] > 0.5]
            key = frozenset([j, *parts])
            if not len(parts) or key in found or not any(len(fields[i].gaps) for i in key):
                continue
            excess = values[parts].sum(axis=0) - sign * values[j]
            rows = ~np.isnan(excess)
            if rows.sum() < _LEAST_ROWS or not np.ptp(values[list(key)][:, rows], axis=1).all():
                continue
            constant = float(np.median(excess[rows]).round(9))
            listed = [fields[i] for i in parts]
            candidate = Sum(listed, fields[j], constant)
            if sign < 0:
                candidate = Sum([*listed, fields[j]], None, constant)
            # Each figure may have been rounded by itself.
            rounding = min(len(key) * 10.0**-candidate.decimals / 2, 0.05 * scales[list(key)].max())
            slack = rounding + 1e-6 * np.abs(values[j][rows]).max() * (candidate.decimals > 0)
            # Rare answers of yes and no can agree by chance.
            varied = (values[j][rows] != np.median(values[j][rows])).sum() >= _LEAST_ROWS / 2
            if varied and (np.abs(excess[rows] - constant) <= slack).all():
                found[key] = candidate
    return sorted(found.values(), key=lambda each: sum(part.centre for part in each.parts))
