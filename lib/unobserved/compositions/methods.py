"""Every method behind one call on arrays, for `impute_parts` and for the experiments."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from unobserved.compositions.ensemble import Ensemble, fit_em, quantile
from unobserved.compositions.iterative import least_squares
from unobserved.compositions.knn import knn
from unobserved.compositions.local import pcr, simplex_mean
from unobserved.compositions.model import Evidence
from unobserved.compositions.parts import Parts
from unobserved.compositions.stack import can_choose, fit_stack
from unobserved.compositions.totals import settle
from unobserved.core.errors import check_count, check_limit
from unobserved.numerics.arrays import Floats

METHODS = {
    "knn": "Nearest neighbours",
    "simplex_mean": "Simplex mean",
    "pcr": "Principal components",
    "least_squares": "Iterative least squares",
    "em": "Logistic-normal EM",
    "auto": "Default (auto)",
}
"""Each method's name, and its title in reports."""

MODELS = ("em", "auto")
MAX_ITER, TOL = 1000, 3e-4
MAX_NEIGHBOURS = 1_000


@dataclass(frozen=True)
class Filled:
    """A completed (rows, parts) array and, from a model, what is known of its unknown cells."""

    values: Floats
    converged: bool = True
    model: Ensemble | None = None
    moments: tuple[Floats, Floats] | None = None  # mean and sd of the unknown cells' logarithms

    def intervals(self, parts: Parts, level: float) -> tuple[Floats, Floats, Floats]:
        """The standard error, and the lower and upper ends, of each unknown cell, row by row."""
        estimate = self.values[parts.unknown]
        if self.model is None or self.moments is None:
            return estimate * np.nan, estimate * np.nan, estimate * np.nan
        mean, sd = self.moments[0], self.moments[1] * self.model.stretch(level)
        most = (parts.remainder + 5 * parts.noise)[parts.unknown.nonzero()[0]]
        most = np.fmin(parts.limits[parts.unknown], most)
        z = ndtri((1 + level) / 2)
        lower, upper = (np.exp(quantile(mean, sd, np.log(most), end)) for end in (-z, z))
        return (
            estimate * sd,
            np.minimum(lower, estimate),
            np.maximum(upper.clip(max=most), estimate),
        )


def check_neighbours(k: int | None) -> None:
    if k is not None:
        check_count("k", k)
        check_limit("neighbours", k, MAX_NEIGHBOURS, "Lower k.")


def fill_parts(
    parts: Parts,
    method: str,
    *,
    rng: np.random.Generator,
    ratios: bool | None = None,
    k: int | None = None,
    distance: str = "manhattan",
    max_iter: int = MAX_ITER,
    tol: float = TOL,
) -> Filled:
    """Complete `usable` parts. A model is of `ratios` alone, by default, where there are totals."""
    if method in MODELS:
        ratios = bool(np.isfinite(parts.total).any()) if ratios is None else ratios
        if method == "auto" and can_choose(parts):
            model = fit_stack(parts, ratios=ratios, max_iter=max_iter, tol=tol, rng=rng)
        else:
            model = fit_em(parts, ratios=ratios, max_iter=max_iter, tol=tol)
        return fill_from(model, parts)

    converged, complete = True, max(1, int(parts.observed.all(axis=1).sum()))
    parts.refuse(
        parts.unknown & ~parts.determined & ~parts.observed.any(axis=1, keepdims=True),
        "has no observed part beside it to find neighbours by. Use method='auto' or drop_sparse.",
    )
    if not (parts.unknown & ~parts.determined).any():
        values = np.where(parts.unknown, parts.remainder[:, None], parts.values)
    elif method == "knn":
        values = knn(parts, k=k or 3, distance=distance)
    elif method == "simplex_mean":
        values = simplex_mean(parts, k=k or min(5, complete))
    elif method == "pcr":
        values = pcr(parts, k=k or min(max(10, 2 * len(parts.names)), complete))
    else:
        start = settle(parts, knn(parts, k=k or 5, distance=distance))
        values, converged = least_squares(parts, start, max_iter=max_iter, tol=10 * tol)
    return Filled(settle(parts, values), converged)


def fill_from(model: Ensemble, parts: Parts) -> Filled:
    """Complete `usable` parts from a model that is already fitted."""
    parts.refuse(
        parts.unknown
        & (model.base.ratios & ~parts.observed.any(axis=1) & np.isnan(parts.total))[:, None],
        "has neither an observed part nor a total to set its scale. Give the row a total.",
    )
    rows = np.flatnonzero(parts.unknown.any(axis=1))
    some, values = parts.take(rows), parts.values.copy()
    mean, sd = model.predict(Evidence.of(some))
    values[rows] = from_logs(some, mean)
    return Filled(values, model.converged, model, (mean[some.unknown], sd[some.unknown]))


def from_logs(parts: Parts, logs: Floats) -> Floats:
    """A model's logarithms as cells that meet each total, unless its noise rivals the remainder."""
    firm = np.where(parts.remainder > 10 * parts.noise, parts.total, np.nan)
    guess = np.minimum(np.exp(logs), parts.limits * (1 - 1e-9))
    return settle(replace(parts, total=firm), guess)
