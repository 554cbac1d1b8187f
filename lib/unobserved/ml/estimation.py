"""One maximization, from cases and settings to a solution, with a warning of anything amiss."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unobserved.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    listing,
    option,
    warn,
)
from unobserved.ml.data import Cases
from unobserved.ml.ecm import Form, Iteration, Parameters
from unobserved.ml.identify import collapsing, complete_covariance, never_together
from unobserved.ml.problem import Problem, prepare
from unobserved.ml.solution import Solution
from unobserved.ml.start import given_covariance, given_parameters, named_start


@dataclass(frozen=True, eq=False)
class Settings:
    """The options of `fit_ml` that concern the likelihood and its maximization."""

    covariance: Any
    ridge: float
    start: Any
    accelerate: bool
    max_iter: int
    tol: float

    def __post_init__(self) -> None:
        check_count("max_iter", self.max_iter)
        for name, value in {"ridge": self.ridge, "tol": self.tol}.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
                raise InputError(f"{name} must be a number of at least 0, not {value!r}.")
        if isinstance(self.covariance, str):
            check_choice("covariance", self.covariance, ("full", "diagonal"))
        if not isinstance(self.start, str | tuple | list) or len(self.start) < 2:
            raise InputError("start must be a name, an earlier fit, or a pair (coef, cov).")

    @property
    def form(self) -> Form:
        if not isinstance(self.covariance, str):
            return "fixed"
        return "full" if self.covariance == "full" else "diagonal"


def maximize(cases: Cases, settings: Settings) -> Solution:
    """Maximize the likelihood of the rows that are used."""
    regressors, form = cases.joint.regressors, settings.form
    data = prepare(regressors, *cases.arrays())
    problem = data.with_ridge(settings.ridge) if settings.ridge else data
    iteration = Iteration(problem, form, _start(data, cases, settings))
    at, path = iteration.run(
        tol=settings.tol, max_iter=settings.max_iter, accelerate=settings.accelerate
    )

    unknown = never_together(data) & (form == "full")
    collapsed = []
    if form == "full" and not settings.ridge:
        ahead = at if path.converged else iteration.unpack(iteration.step(path.point)[1])
        collapsed = collapsing(data, ahead.cov, regressors.responses)
    if not collapsed:
        at = replace(at, cov=complete_covariance(at.cov, unknown))
    return Solution(cases, data, problem, form, at, path, unknown, collapsed)


def _start(problem: Problem, cases: Cases, settings: Settings) -> Parameters:
    start, regressors = settings.start, cases.joint.regressors
    if isinstance(start, str):
        at = named_start(problem, start)
    elif regressors is cases.regressors:
        at = given_parameters(problem, regressors, start[0], start[1])
    else:  # the values say nothing of the columns that join the responses
        at = named_start(problem, "filled")
    if settings.form == "fixed":
        return replace(at, cov=given_covariance(problem, regressors, settings.covariance))
    return at if settings.form == "full" else replace(at, cov=np.diag(at.cov.diagonal()))


def report_trouble(solution: Solution) -> None:
    """Warn of a pair that is unidentified, or of a fit that found no maximum."""
    joint = solution.cases.joint
    names, p = joint.regressors.responses, len(joint.asked.responses)
    places = np.argwhere(np.triu(solution.unknown))
    pairs = [(names[a], names[b]) for a, b in places]
    for pair, (a, b) in zip(pairs, places):
        if p <= b < p + len(joint.terms):
            raise InputError(
                f"{listing(pair)} are never observed together, so the effect of {names[b]!r} "
                f"cannot be estimated. Leave it or {names[a]!r} out."
            )
    if pairs:
        more = f" Nor are {len(pairs) - 3:,} more pairs." * (len(pairs) > 3)
        warn(
            f"These are never observed together: {'; '.join(map(listing, pairs[:3]))}.{more} "
            "Such a covariance is unidentified, and shown as missing. Imputations take the two to "
            "be independent given the other responses."
        )
    if solution.collapsed:
        warn(
            "The likelihood has no maximum: it runs to a singular covariance, as too few rows "
            f"have all of {listing(solution.collapsed)}. Do not use these estimates. Fit with a "
            f"ridge, such as {option('ridge', 1)}, or with fewer responses.",
            ConvergenceWarning,
        )
    elif not solution.path.converged:
        warn(
            f"The fit did not converge in {solution.path.steps:,} steps, so these are not yet the "
            f"estimates. Raise max_iter, or fit with a ridge, such as {option('ridge', 1)}.",
            ConvergenceWarning,
        )
