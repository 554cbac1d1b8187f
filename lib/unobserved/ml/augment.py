"""Draws of β and C from their posterior, by data augmentation (Tanner and Wong 1987).

Proper imputation must carry the uncertainty of the estimates. Each chain starts at the maximum
and alternates draws of the gaps, of β under a flat prior, and of C under Jeffreys's. It works on
the stand-in rows, so a step costs no more than one of ECM.
"""

from collections.abc import Iterator

import numpy as np

from unobserved.core.errors import ConvergenceWarning, InputError, option, warn
from unobserved.ml.ecm import Form, Iteration, Parameters, regress
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats
from unobserved.numerics.normal import fill, invert
from unobserved.numerics.reduction import Padding
from unobserved.numerics.wishart import inverse_wishart_root

MAX_STEPS = 2_000


class Augmentation:
    """One step of the chain, with what every step shares."""

    def __init__(self, problem: Problem, form: Form) -> None:
        self.problem, self.form = problem, form
        self.padding = Padding(problem.patterns, problem.counts)

    def step(self, at: Parameters, rng: np.random.Generator) -> Parameters:
        problem, patterns, p = self.problem, self.padding.patterns, len(at.cov)
        residuals = np.zeros((len(patterns.labels), p))
        rows = residuals[: len(problem.y)]
        np.subtract(problem.y, np.dot(problem.x, problem.slopes(at.beta)), out=rows)
        precision = invert(at.cov)[0]
        fill(residuals, precision, patterns, noise=self.padding.noise(rng))

        noise = rng.standard_normal(len(at.beta))
        change, scatter = regress(problem, rows, residuals.T @ residuals, precision, noise)
        return Parameters(at.beta + change, self._covariance(at.cov, scatter, rng))

    def _covariance(self, cov: Floats, scatter: Floats, rng: np.random.Generator) -> Floats:
        n, p = self.problem.n, len(cov)
        if self.form == "fixed":
            return cov
        if self.form == "diagonal":
            return np.diag(scatter.diagonal() / rng.chisquare(n, p))
        if n <= p - 1:
            raise np.linalg.LinAlgError("The posterior is improper.")
        root = inverse_wishart_root(n, scatter, rng)
        return root @ root.T


def chain_length(
    problem: Problem, form: Form, maximum: Parameters, rng: np.random.Generator
) -> int:
    """Half the steps that plain ECM needs to undo one step of the chain.

    A chain forgets its start at the rate of plain ECM (Schafer 1997), and gains its spread at
    twice that rate.
    """
    back = Iteration(problem, form, Augmentation(problem, form).step(maximum, rng))
    steps = back.run(tol=1e-5, max_iter=2 * MAX_STEPS, accelerate=False)[1].steps // 2
    if steps == MAX_STEPS:
        warn(
            "So much information is missing that the imputations may vary too little. "
            f"Leave out the emptiest column, or fit with a ridge, such as {option('ridge', 1)}.",
            ConvergenceWarning,
        )
    return max(5, steps)


def posterior_draws(
    problem: Problem, form: Form, maximum: Parameters, count: int, rng: np.random.Generator
) -> Iterator[Parameters]:
    """The ends of `count` independent chains."""
    chain = Augmentation(problem, form)
    try:
        steps = chain_length(problem, form, maximum, rng)
        for _ in range(count):
            at = maximum
            for _ in range(steps):
                at = chain.step(at, rng)
            invert(at.cov)
            yield at
    except np.linalg.LinAlgError:
        raise InputError(
            "The covariance is too poorly determined to impute from: its draws become singular. "
            f"Fit with a ridge, such as {option('ridge', 1)} or more, or with fewer responses."
        ) from None
