"""One fit, from regressors and settings to a result, with a warning of anything amiss."""

import numbers
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_share,
    listing,
    warn,
)
from unobserved.ml.ecm import Estimate, Form, Iteration, expect, loglik_constant
from unobserved.ml.identify import collapsing, complete_covariance, never_together
from unobserved.ml.problem import Problem, prepare
from unobserved.ml.regressors import Regressors
from unobserved.ml.result import MLFit
from unobserved.ml.solution import Solution
from unobserved.ml.start import given_covariance, given_estimate, named_start
from unobserved.numerics.arrays import Floats, Mask
from unobserved.numerics.patterns import find_patterns


@dataclass(frozen=True, eq=False)
class Settings:
    """The options of `fit_ml` that concern the likelihood and its maximization."""

    covariance: Any
    ridge: float
    start: Any
    accelerate: bool
    max_iter: int
    tol: float
    level: float

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter)
        check_share("level", self.level)
        for name, value in {"ridge": self.ridge, "tol": self.tol}.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
                raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
        if isinstance(self.covariance, str):
            check_choice("covariance", self.covariance, ("full", "diagonal"))

    @property
    def form(self) -> Form:
        if not isinstance(self.covariance, str):
            return "fixed"
        return "full" if self.covariance == "full" else "diagonal"


def estimate(
    table: pd.DataFrame, y: Floats, regressors: Regressors, used: Mask, settings: Settings
) -> MLFit:
    """Maximize the likelihood of the `used` rows of the responses y."""
    x, names, form = regressors.x, regressors.responses, settings.form
    if not used.all():
        x, y = (each.T.compress(used, axis=1).T for each in (x, y))
    data = prepare(regressors, x, y, find_patterns(np.isnan(y)))
    problem = data.with_ridge(settings.ridge) if settings.ridge else data
    iteration = Iteration(problem, form, _start(data, regressors, settings))
    at, path = iteration.run(
        tol=settings.tol, max_iter=settings.max_iter, accelerate=settings.accelerate
    )

    unknown = never_together(data) & (form == "full")
    collapsed = []
    if form == "full" and not settings.ridge:
        ahead = at if path.converged else iteration.unpack(iteration.step(path.point)[1])
        collapsed = collapsing(data, ahead.cov, names)
    if not collapsed:
        at = replace(at, cov=complete_covariance(at.cov, unknown))
    solution = Solution(data, problem, form, at, unknown, bool(collapsed))
    loglik = expect(data, at).loglik if settings.ridge else path.history[-1]
    index, constant = pd.Index(names), loglik_constant(data)
    fit = MLFit(
        coef=pd.Series(solution.coef(at), _index(regressors.labels), name="estimate"),
        cov=pd.DataFrame(np.where(unknown, np.nan, at.cov * solution.units), index, index),
        loglik=float(loglik + constant),
        converged=path.converged and not collapsed,
        singular=bool(collapsed),
        history=path.history + constant,
        iterations=path.steps,
        ridge=settings.ridge,
        level=settings.level,
        n_rows=len(table),
        n_used=int(data.n),
        n_empty=len(y) - int(data.n),
        n_dropped=len(table) - len(y),
        _table=table,
        _regressors=regressors,
        _used=used,
        _solution=solution,
    )
    _warn_of_trouble(fit, collapsed)
    return fit


def _start(problem: Problem, regressors: Regressors, settings: Settings) -> Estimate:
    start = settings.start
    if isinstance(start, MLFit):
        start = start.coef, start._square(start._solution.cov(start._solution.at))
    if isinstance(start, str):
        at = named_start(problem, start)
    elif isinstance(start, tuple | list) and len(start) == 2:
        at = given_estimate(problem, regressors, *start)
    else:
        raise InputError("start must be a name, an earlier fit, or a pair (coef, cov).")
    if settings.form == "fixed":
        return replace(at, cov=given_covariance(problem, regressors, settings.covariance))
    return at if settings.form == "full" else replace(at, cov=np.diag(at.cov.diagonal()))


def _index(labels: list[tuple[Hashable, str]]) -> pd.MultiIndex:
    """(response, term) from codes in the order given: sorting costs as much as a small fit."""
    places: list[dict[Any, int]] = [{}, {}]
    codes = [
        [seen.setdefault(label[part], len(seen)) for label in labels]
        for part, seen in enumerate(places)
    ]
    levels = [list(seen) for seen in places]
    return pd.MultiIndex(levels, codes, names=["response", "term"], verify_integrity=False)


def _warn_of_trouble(fit: MLFit, collapsed: list[Hashable]) -> None:
    if pairs := fit.unidentified:
        more = f" Nor are {len(pairs) - 3:,} more pairs." * (len(pairs) > 3)
        warn(
            f"These are never observed together: {'; '.join(map(listing, pairs[:3]))}.{more} "
            "Such a covariance is unidentified, and shown as missing. Imputations take the two to "
            "be independent given the other responses."
        )
    if collapsed:
        warn(
            "The likelihood has no maximum: it runs to a singular covariance, as too few rows "
            f"have all of {listing(collapsed)}. Do not use these estimates. Fit with a ridge, such "
            "as ridge=1, or with fewer responses.",
            ConvergenceWarning,
        )
    elif not fit.converged:
        warn(
            f"The fit did not converge in {fit.iterations:,} steps, so these are not yet the "
            "estimates. Raise max_iter, or fit with a ridge, such as ridge=1.",
            ConvergenceWarning,
        )
