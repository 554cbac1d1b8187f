"""Every method behind one call on arrays, for `impute_parts` and for the experiments."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from unobserved.compositions.ensemble import Ensemble, fit_em
from unobserved.compositions.geometry import centre
from unobserved.compositions.iterative import least_squares
from unobserved.compositions.knn import knn
from unobserved.compositions.local import pcr, simplex_mean
from unobserved.compositions.model import Evidence
from unobserved.compositions.parts import Parts
from unobserved.compositions.stack import can_choose, fit_stack
from unobserved.compositions.tails import quantile
from unobserved.compositions.totals import INSIDE, settle
from unobserved.core.errors import InputError, check_count, check_limit, option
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

    def _deviations(self, parts: Parts, stretch: float) -> Floats:
        """The calibrated standard deviation of each unknown cell's logarithm, row by row."""
        assert self.model is not None and self.moments is not None
        (mean, sd), past = self.moments, (parts.censored & ~parts.determined)[parts.unknown]
        if not past.any():
            return sd * stretch
        distance = np.where(past, abs(mean - np.log(parts.limits[parts.unknown])), 0)
        widened = self.model.tails.widen(distance, sd * self.model.allowance)[1]
        return np.where(past, widened, sd * stretch)

    def _quantiles(self, parts: Parts, z: Floats | float, sd: Floats) -> Floats:
        """The logarithm of each unknown cell at the normal score `z`, within what bounds it."""
        assert self.moments is not None
        mean, cells = self.moments[0], parts.unknown
        left = np.where(parts.summed, (parts.remainder + 5 * parts.noise)[:, None], np.nan)
        most, above = np.log(np.fmin(left[cells], parts.ceilings[cells])), parts.above[cells]
        limits = np.where(above, np.log(parts.limits[cells]), most)
        distance = np.where(above, mean - limits, limits - mean)
        points, bound = mean + z * sd, np.isfinite(limits)
        z = np.broadcast_to(z, mean.shape)[bound]
        points[bound] = quantile(limits[bound], above[bound], distance[bound], sd[bound], z)
        return np.minimum(points, most)

    def intervals(self, parts: Parts, level: float) -> tuple[Floats, Floats, Floats]:
        """The standard error, and the lower and upper ends, of each unknown cell, row by row."""
        estimate = self.values[parts.unknown]
        if self.model is None:
            return estimate * np.nan, estimate * np.nan, estimate * np.nan
        z, sd = ndtri((1 + level) / 2), self._deviations(parts, self.model.stretch(level))
        # Even a cell that its total fixes is open to the rounding of floating point.
        lower, upper = (np.exp(self._quantiles(parts, e, sd) + e * INSIDE) for e in (-z, z))
        lower = np.minimum(np.maximum(lower, parts.floors[parts.unknown]), estimate)
        upper = np.maximum(np.minimum(upper, parts.ceilings[parts.unknown]), estimate)
        return estimate * sd, lower, upper

    def expected_error(self, parts: Parts) -> float | None:
        """The mean Aitchison distance of the filled rows from draws of their unknown cells."""
        if self.model is None or not parts.unknown.any():
            return None
        rng, misses = np.random.default_rng(0), self.model.misses
        cells, past = parts.unknown[parts.unknown.any(axis=1)], parts.censored[parts.unknown]
        errors = np.zeros((min(50, 1 + 5_000 // len(cells)), *cells.shape))
        sd = self._deviations(parts, self.model.allowance)
        for each in errors:
            z = rng.standard_normal(len(past))
            z = np.where(past, z, rng.choice(misses, len(z))) if len(misses) else z
            each[cells] = self._quantiles(parts, z, sd)
        errors[:, cells] -= np.log(self.values[parts.unknown])
        return float(np.linalg.norm(centre(errors), axis=2).mean())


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

    if parts.covariates.size:
        raise InputError(f"Only a model can use covariates. Use {option('method', 'auto')}.")
    converged, complete = True, max(1, int(parts.observed.all(axis=1).sum()))
    parts.refuse(
        parts.unknown & ~parts.determined & ~parts.observed.any(axis=1, keepdims=True),
        "has no observed part beside it to find neighbours by. "
        f"Use {option('method', 'auto')} or {option('drop_sparse', True)}.",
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
        & (bool(model.base.ratios) & ~parts.observed.any(axis=1) & np.isnan(parts.total))[:, None],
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
    guess = np.exp(logs)
    if parts.censored.any():
        guess = guess.clip(parts.floors * (1 + INSIDE), parts.ceilings * (1 - INSIDE))
    return settle(replace(parts, total=firm), guess)
