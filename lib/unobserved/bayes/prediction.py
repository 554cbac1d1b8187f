"""Prediction for new rows, and the likelihood of the fitted ones.

Given one draw, a row's responses are N(μ, V). In a known cluster μ = Bᵀx + u and V = Σ; otherwise
μ = Bᵀx and V = Σ + Ψ. If the responses o are already known, then with P = V_oo⁻¹ V_o·,

    y | y_o ~ N(μ + Pᵀ(y_o − μ_o), V − V_·o P).

A weighted total wᵀy is normal too. Its predictive distribution is the mixture of those normals
over the draws, whose quantiles are found by solving its distribution function, with no simulation.
"""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from unobserved.bayes.chains import PosteriorDraws
from unobserved.bayes.data import RegressionData
from unobserved.core.errors import InputError, check_limit, option, warn
from unobserved.core.frames import (
    as_table,
    find_column,
    find_name,
    match_name,
    row_name,
    to_numbers,
)
from unobserved.core.levels import find_gaps, read_levels
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import LOG_2PI, fill, invert

MAX_STORED = 250_000_000  # numbers: 2 GB
UNNAMED, NEW = -1, -2  # in place of a row's cluster
_BLOCK = 200_000  # numbers
_MAX_COMPONENTS = 4_000  # of a mixture; for many rows, as few as a tenth of this
_NEW_ROWS = "table of new rows"


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict."""

    index: pd.Index
    x: Floats
    y: Floats  #: the responses that they already have, and otherwise NaN
    cluster: Ints  #: the place of each one's intercept, or `UNNAMED` or `NEW`


def read_rows(data: RegressionData, rows: Any, *, condition: bool) -> NewRows:
    """From a table, one ``{column: value}``, or a list of those."""
    design = data.design
    if isinstance(rows, Mapping):
        rows = pd.DataFrame(dict(rows)) if any(map(np.ndim, rows.values())) else [rows]
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        known = [*design.columns, *data.responses, *data.cluster_labels]
        named = [{match_name(key, known) or key: row[key] for key in row} for row in rows]
        rows = pd.DataFrame(named, index=range(len(rows)))
    if design.columns or not isinstance(rows, pd.DataFrame) or not len(rows):
        rows = as_table(rows, what=_NEW_ROWS)
    for name in design.columns:
        if (gaps := find_gaps(rows[find_column(rows, name, what=_NEW_ROWS)])).any():
            raise InputError(
                f"Column {name!r} is empty in new {row_name(rows, int(gaps.argmax()))}. "
                "A prediction needs every covariate: fill it in, or leave the row out."
            )
    y = np.full((len(rows), len(data.responses)), np.nan)
    for j, name in enumerate(data.responses if condition else []):
        if (found := match_name(name, rows.columns)) is not None:
            y[:, j] = to_numbers(rows[[found]])[:, 0]
    if not np.isnan(y).any():
        warn(
            "The new rows already have every response, so nothing is left to predict. To predict "
            f"from the covariates alone, use {option('condition', False)}."
        )
    return NewRows(rows.index, design.matrix(rows), y, _find_clusters(data.cluster_labels, rows))


def _find_clusters(labels: pd.DataFrame, rows: pd.DataFrame) -> Ints:
    if labels.empty or match_name(labels.columns[0], rows.columns) is None:
        return np.full(len(rows), UNNAMED)
    if labels.iloc[:, 0].is_unique:  # then the stratum is not needed
        labels = labels.iloc[:, :1]
    pairs = ((labels[name], rows[find_column(rows, name, what=_NEW_ROWS)]) for name in labels)
    codes = np.column_stack([read_levels(*pair, limit=None, quiet=True).codes for pair in pairs])
    places = {key: j for j, key in enumerate(map(tuple, codes[: len(labels)].tolist()))}
    new = map(tuple, codes[len(labels) :].tolist())
    return np.array([UNNAMED if key[0] < 0 else places.get(key, NEW) for key in new])


def weights_for(given: Mapping[Any, float], names: Sequence[Hashable], what: str) -> Floats:
    """A weight for each of `names`: as given, or zero."""
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"Give the weights as {{{what}: number}}, not {given!r}.")
    weights = np.zeros(len(names))
    for name, weight in given.items():
        place = names.index(find_name(name, names, f"The model has no {what}"))
        if not isinstance(weight, numbers.Real) or not np.isfinite(float(weight)):
            raise InputError(f"The weight of {name!r} must be a finite number, not {weight!r}.")
        weights[place] += weight
    if not weights.any():
        raise InputError(f"Every {what} has a weight of zero. Give one a weight.")
    return weights


def predictive(
    draws: PosteriorDraws, new: NewRows, w: Floats | None, *, mean: bool, level: float | None
) -> pd.DataFrame:
    """For each row, and then each response or their total `w`: the mean, sd and any interval."""
    keys = np.column_stack([new.cluster, ~np.isnan(new.y)])
    groups = pd.DataFrame(keys).groupby(list(range(keys.shape[1]))).indices.values()
    count = draws.cov[..., 0, 0].size
    thinning = max(1, min(len(groups) // 50, count // 400))  # so that many groups stay quick
    figures = np.empty((len(keys), new.y.shape[1] if w is None else 1, 4))
    for rows in groups:
        cluster, known = keys[rows[0], 0], np.flatnonzero(keys[rows[0], 1:])
        step = thinning if cluster < 0 else draws.stride * max(1, thinning // draws.stride)
        x, coef, cov = new.x[rows], draws.coef[:, ::step], draws.cov[:, ::step]
        if mean:
            cov = np.broadcast_to(0.0, cov.shape)
        if cluster >= 0 and draws.effects is not None:
            own = draws.effects[:, :: step // draws.stride, [cluster]]
            x, coef = np.column_stack([x, np.ones(len(x))]), np.concatenate([coef, own], axis=-2)
        elif draws.between is not None and (cluster == NEW or not mean):
            cov = cov + draws.between[:, ::step]
        if len(known):
            slopes = np.linalg.solve(cov[..., known[:, None], known], cov[..., known, :])
            slopes[..., known] = np.eye(len(known))
            x = np.column_stack([x, new.y[np.ix_(rows, known)]])
            coef = np.concatenate([coef - coef[..., known] @ slopes, slopes], axis=-2)
            cov = cov - cov[..., known] @ slopes
            cov[..., known, :] = 0
        noise = np.linalg.diagonal(cov) if w is None else (cov @ w @ w)[..., None]
        coef = coef if w is None else coef @ w[:, None]
        figures[rows] = _mixture(x, coef, noise, level, len(keys))
    return pd.DataFrame(figures.reshape(-1, 4), columns=["estimate", "se", "lower", "upper"])


def log_likelihood(data: RegressionData, draws: PosteriorDraws) -> Floats:
    """(chain, draw, row): the log-density of each row's observed responses, times its weight."""
    shape, patterns = draws.cov.shape[:2], data.patterns
    check_limit("log-likelihoods", np.prod(shape) * len(data.y), MAX_STORED, "Keep fewer draws.")
    remedy = "With so many clusters, only some have intercepts stored. Keep fewer draws."
    check_limit("draws", shape[1], len(range(0, shape[1], draws.stride)), remedy)
    constant = (~np.isnan(data.y)).sum(axis=1) * LOG_2PI
    values = np.empty((*shape, len(data.y)))
    for imputation in range(len(data.tables)):
        x = data.design_matrix(imputation)
        for at in map(tuple, np.argwhere(np.broadcast_to(draws.imputation == imputation, shape))):
            residuals = np.subtract(data.y, x @ draws.coef[at], order="C")
            if draws.effects is not None:
                residuals -= draws.effects[at][data.cluster]
            precision, logdet = invert(draws.cov[at])
            logdets = logdet + fill(residuals, precision, patterns)[0][patterns.labels]
            values[at] = -(np.vecdot(residuals @ precision, residuals) + logdets + constant) / 2
    return values if data.weights is None else values * data.weights


def _mixture(x: Floats, coef: Floats, noise: Floats, level: float | None, among: int) -> Floats:
    """(rows, outcomes, 4): the figures of these rows, which are `among` so many in all.

    `coef` is (chain, draw, term, outcome), and `noise` the residual variances without `term`.
    """
    x, back = np.unique(x, axis=0, return_inverse=True)
    coef, noise = coef.reshape(-1, *coef.shape[2:]), noise.reshape(-1, noise.shape[-1])
    components = min(len(coef), max(_MAX_COMPONENTS // among * 10, _MAX_COMPONENTS // 10))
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
    return figures[back]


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
