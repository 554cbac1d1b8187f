"""Expectation and conditional maximization (Meng and Rubin 1993), on a `Problem`.

E: fill each gap with its conditional mean, and sum the conditional covariances V.
CM 1: β by generalized least squares on the filled rows.
CM 2: C = (Σ eeᵀ + ΣV) / n, with the new residuals e.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import linalg

from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.ascent import Ascent, ascend
from unobserved.numerics.normal import LOG_2PI, fill, invert

Form: TypeAlias = Literal["full", "diagonal", "fixed"]

#: A response that the others explain to within 1 part in this many has left the parameter space.
SINGULAR = 1e12


@dataclass(frozen=True, eq=False)
class Parameters:
    """β and C, in working units."""

    beta: Floats
    cov: Floats


@dataclass(frozen=True, eq=False)
class Expectation:
    """What one E step finds."""

    loglik: float  #: in working units, without its constant
    precision: Floats
    residuals: Floats
    scatter: Floats  #: the expected Σ eeᵀ


def expect(problem: Problem, at: Parameters) -> Expectation:
    """The E step, which yields the log-likelihood on the way."""
    precision, logdet = invert(at.cov)
    if (precision.diagonal() * at.cov.diagonal()).max() > SINGULAR:
        raise np.linalg.LinAlgError("The covariance is singular.")
    residuals = np.dot(problem.x, -problem.slopes(at.beta))
    residuals += problem.y
    logdets, spread = fill(residuals, precision, problem.patterns, weights=problem.counts)
    squares = residuals.T @ residuals
    deviance = problem.n * logdet + problem.counts @ logdets + np.vdot(precision, squares)
    return Expectation(-float(deviance) / 2, precision, residuals, squares + spread)


def loglik_constant(problem: Problem) -> float:
    """What turns a working log-likelihood into that of the user's table."""
    return -float(problem.observed @ (np.log(problem.scales) + LOG_2PI / 2))


def regress(
    problem: Problem, residuals: Floats, scatter: Floats, precision: Floats, noise: Floats | None
) -> tuple[Floats, Floats]:
    """The change in β by generalized least squares on complete rows, and the scatter after it.

    With standard normal `noise`, the change is a draw from its posterior under a flat prior.
    """
    products = problem.x.T @ residuals
    if problem.common:
        whitened = products.T @ problem.gram_root
        if noise is not None:
            root = np.linalg.cholesky(precision)
            whitened += np.linalg.solve(root.T, noise.reshape(whitened.shape))
        change = (whitened @ problem.gram_root.T).ravel()
    else:
        owner = problem.owner
        normal = problem.basis_gram * precision[owner][:, owner]
        root = np.linalg.cholesky(problem.tie(problem.tie(normal).T))
        score = problem.tie(np.einsum("te,te->e", problem.basis, (products @ precision)[:, owner]))
        if noise is not None:
            score += root @ noise
        change = linalg.cho_solve((root, True), score, check_finite=False)
    slopes = problem.slopes(change)
    gain = slopes.T @ (products - problem.gram @ slopes / 2)
    return change, scatter - gain - gain.T


@dataclass(frozen=True, eq=False)
class Iteration:
    """ECM as a map of flat arrays: β, then the free entries of C's Cholesky factor.

    Extrapolating the factor, rather than C, cannot leave the positive definite matrices.
    """

    problem: Problem
    form: Form
    start: Parameters

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        p = len(self.start.cov)
        free = {"full": np.tri(p), "diagonal": np.eye(p), "fixed": np.zeros((p, p))}[self.form]
        rows, columns = np.nonzero(free)
        return rows, columns

    def pack(self, at: Parameters) -> Floats:
        # The nudge lets a singular step be stored, for the next E step to refuse.
        root = np.linalg.cholesky(at.cov + np.diag(1e-13 * at.cov.diagonal()))
        return np.concatenate([at.beta, root[self.entries]])

    def unpack(self, point: Floats) -> Parameters:
        size, root = len(self.start.beta), np.zeros_like(self.start.cov)
        root[self.entries] = point[size:]
        return Parameters(point[:size], self.start.cov if self.form == "fixed" else root @ root.T)

    def step(self, point: Floats) -> tuple[float, Floats]:
        at = self.unpack(point)
        found = expect(self.problem, at)
        change, scatter = regress(
            self.problem, found.residuals, found.scatter, found.precision, None
        )
        cov = (
            scatter / self.problem.n
            if self.form == "full"
            else np.diag(scatter.diagonal() / self.problem.n)
        )
        return found.loglik, self.pack(Parameters(at.beta + change, cov))

    def run(self, *, tol: float, max_iter: int, accelerate: bool) -> tuple[Parameters, Ascent]:
        """Climb from `start` to a maximum."""
        memory = 20 if accelerate else 0
        path = ascend(self.step, self.pack(self.start), tol=tol, max_iter=max_iter, memory=memory)
        return self.unpack(path.point), path
