"""Prediction for new rows.

Given one draw of B and Σ, a weighted total wᵀy is N(xᵀBw, wᵀΣw). Its predictive distribution is
the mixture of those normals over the draws, so

    Var wᵀy = E[wᵀΣw] + Var(xᵀBw),

and its quantiles are found by solving the mixture's distribution function, with no simulation.
"""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from unobserved.core.design import Design
from unobserved.core.errors import InputError, suggest
from unobserved.core.frames import as_table, find_column, fold, row_name
from unobserved.numerics.arrays import Floats

_BLOCK = 200_000  # numbers
_MAX_COMPONENTS = 4_000  # of a mixture; for many rows, as few as a tenth of this


def new_design(design: Design, rows: Any) -> tuple[pd.Index, Floats]:
    """The labels and the design matrix of a table, one ``{column: value}``, or a list of those."""
    if isinstance(rows, Mapping):
        rows = pd.DataFrame(dict(rows)) if any(map(np.ndim, rows.values())) else [rows]
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        spelt = {fold(name): name for name in design.columns}
        named = [
            {key if key in design.columns else spelt.get(fold(key), key): row[key] for key in row}
            for row in rows
        ]
        rows = pd.DataFrame(named, index=range(len(rows)))
    if design.columns or not isinstance(rows, pd.DataFrame) or not len(rows):
        rows = as_table(rows, what="table of new rows")
    for name in design.columns:
        gaps = rows[find_column(rows, name, what="table of new rows")].isna().to_numpy()
        if gaps.any():
            raise InputError(
                f"Column {name!r} is empty in new {row_name(rows, int(gaps.argmax()))}. "
                "A prediction needs every covariate: fill it in, or leave the row out."
            )
    return rows.index, design.matrix(rows)


def weights_for(given: Mapping[Any, float], names: Sequence[Hashable], what: str) -> Floats:
    """A weight for each of `names`: as given, or zero."""
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"Give the weights as {{{what}: number}}, not {given!r}.")
    weights, alike = np.zeros(len(names)), {fold(name): j for j, name in enumerate(names)}
    for name, weight in given.items():
        place = names.index(name) if name in names else alike.get(fold(name))
        if place is None:
            raise InputError(f"The model has no {what} {name!r}. {suggest(name, names)}")
        if not isinstance(weight, numbers.Real) or not np.isfinite(float(weight)):
            raise InputError(f"The weight of {name!r} must be a finite number, not {weight!r}.")
        weights[place] += weight
    if not weights.any():
        raise InputError(f"Every {what} has a weight of zero. Give one a weight.")
    return weights


def predictive(x: Floats, coef: Floats, noise: Floats, level: float | None) -> pd.DataFrame:
    """For each row of `x` and then each outcome: the mean, sd and, given a level, the interval.

    `coef` is (chain, draw, term, outcome), and `noise` the residual variances without `term`.
    """
    x, back = np.unique(x, axis=0, return_inverse=True)
    coef, noise = coef.reshape(-1, *coef.shape[2:]), noise.reshape(-1, noise.shape[-1])
    components = min(len(coef), max(_MAX_COMPONENTS // len(x) * 10, _MAX_COMPONENTS // 10))
    some = np.linspace(0, len(coef) - 1, min(components, _MAX_COMPONENTS)).astype(int)
    figures = np.full((len(x), coef.shape[-1], 4), np.nan)
    for j, (mean, own) in enumerate(zip(coef.mean(axis=0).T, np.moveaxis(figures, 1, 0))):
        offsets = coef[:, :, j] - mean
        root = np.linalg.qr(offsets, mode="r") / np.sqrt(len(coef))
        own[:, 0] = x @ mean
        own[:, 1] = np.sqrt(((x @ root.T) ** 2).sum(axis=1) + noise[:, j].mean())
        if level is None:
            continue
        offsets, sds = offsets[some] - offsets[some].mean(axis=0), np.sqrt(noise[some, j])
        for first in range(0, len(x), size := _BLOCK // len(some)):
            rows = slice(first, first + size)
            centres = x[rows] @ offsets.T
            for column, chance in enumerate([(1 - level) / 2, (1 + level) / 2], start=2):
                own[rows, column] = own[rows, 0] + _quantile(centres, sds, chance)
    return pd.DataFrame(figures[back].reshape(-1, 4), columns=["estimate", "se", "lower", "upper"])


def _quantile(centres: Floats, sds: Floats, chance: float) -> Floats:
    """A quantile of each row's mixture of normals, by Newton's method on the probit scale."""
    if not sds.any():
        return np.quantile(centres, chance, axis=1)
    target = ndtri(chance)
    scale = np.sqrt(np.median(sds) ** 2 + np.median(np.abs(centres), axis=1) ** 2 / 0.455)
    value = target * scale
    for _ in range(30):
        z = (value[:, None] - centres) / sds
        probit = ndtri(np.clip(ndtr(z).mean(axis=1), 1e-15, 1 - 1e-15))
        slope = np.exp(-z * z / 2) @ (1 / sds) / len(sds) * np.exp(probit**2 / 2)
        step = np.clip((target - probit) / (slope + 1e-300), -scale, scale)
        value = value + step
        if (np.abs(step) < 0.02 * scale).all():
            break
    return value
