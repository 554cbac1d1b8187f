"""Solving with the observed information of many responses, without ever forming it.

It is the information of the complete data, less that which is missing (Louis 1982). Take a move
that shifts a row's mean by δ and has D = K dC K. With its filled residual e, the conditional
covariance V of its gaps and g = K δ + D e, the row adds

    complete:  δᵀKδ + 2 eᵀDδ + tr(DCDC)/2,          missing:  gᵀVg + tr(DVDV)/2.

The second involves only the row's gaps, and the first is easy to invert. So conjugate gradients,
preconditioned by the first, need a few cheap products. Moves lie along the last axis of each array.
"""

import numpy as np
from scipy import linalg

from unobserved.ml.ecm import Parameters, expect
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats

_TOLERANCE = 1e-5  # the share of a variance that may be left ungained
_MAX_STEPS = 1_000


def between(outer: Floats, stack: Floats) -> Floats:
    """``outer @ M @ outer.T`` for each matrix M along the last axis of `stack`."""
    return outer @ (outer @ stack.reshape(len(stack), -1)).reshape(len(outer), *stack.shape[1:])


def operations(problem: Problem) -> float:
    """About how much arithmetic one step takes, for one move."""
    gaps, p = problem.patterns.missing.sum(axis=1).astype(float), len(problem.scales)
    return 12 * p**3 + 6 * problem.patterns.cells * p + 10 * (gaps**3).sum() + 200 * (gaps**2).sum()


class Louis:
    """The observed information at a maximum with a full covariance."""

    def __init__(self, problem: Problem, at: Parameters) -> None:
        found, patterns, owner = expect(problem, at), problem.patterns, problem.owner
        self.problem, self.cov, self.precision = problem, at.cov, found.precision
        self.products = problem.x.T @ found.residuals
        normal = problem.tie(problem.tie(problem.basis_gram * self.precision[owner][:, owner]).T)
        self.normal = linalg.cho_factor(normal)
        self.members = np.eye(len(at.cov))[:, owner]

        self.rows = np.hstack([problem.x, found.residuals])
        self.row, column = np.nonzero(patterns.missing[patterns.labels])
        self.cells = [np.flatnonzero(column == j) for j in range(len(at.cov))]
        self.gaps = [np.ix_(each, each) for each in map(np.flatnonzero, patterns.missing)]
        self.spreads = [np.linalg.inv(self.precision[each]) for each in self.gaps]

    def solve(self, coef: Floats, cov: Floats) -> tuple[Floats, Floats]:
        """The moves (β, D) whose products with the information are these gradients."""
        size, p = len(coef), len(cov)
        rest = np.vstack([coef, cov.reshape(p * p, -1)])
        moves, direction = np.zeros((2, *rest.shape))
        before, gained = np.ones(rest.shape[1]), np.zeros(rest.shape[1])
        for _ in range(_MAX_STEPS):
            beta = linalg.cho_solve(self.normal, rest[:size], check_finite=False)
            d = between(self.precision, rest[size:].reshape(p, p, -1)) * (2 / self.problem.n)
            step = np.vstack([beta, d.reshape(p * p, -1)])
            left = np.einsum("ij,ij->j", rest, step)
            if not (active := left > _TOLERANCE * gained).any():
                return moves[:size], moves[size:].reshape(p, p, -1)
            direction *= np.where(active, left / before, 0)
            direction += step
            image = self._times(direction[:size], direction[size:].reshape(p, p, -1))
            curvature = np.where(active, np.einsum("ij,ij->j", direction, image), np.inf)
            if (curvature <= 0).any():
                break
            moves += left / curvature * direction
            rest -= left / curvature * image
            before, gained = np.where(active, left, 1), gained + left**2 / curvature
        raise np.linalg.LinAlgError("The information is not positive definite.")

    def _times(self, beta: Floats, d: Floats) -> Floats:
        problem, k = self.problem, len(self.products)
        untied = beta if problem.ties is None else problem.ties @ beta
        slopes = self.members @ (problem.basis[:, :, None] * untied)
        pulled = self.precision @ slopes

        g = np.empty((len(self.row), d.shape[2]))
        for j, cells in enumerate(self.cells):
            g[cells] = self.rows[self.row[cells]] @ np.vstack([pulled[:, j], d[j]])
        cov, first = between(self.cov, d) * (problem.n / 2), 0
        counts = zip(problem.patterns.counts.tolist(), problem.counts.tolist())
        for gaps, spread, (rows, count) in zip(self.gaps, self.spreads, counts):
            if len(spread):
                own = g[first : (first := first + rows * len(spread))]
                own[:] = (spread @ own.reshape(rows, len(spread), -1)).reshape(own.shape)
                cov[gaps] -= between(spread * np.sqrt(count / 2), d[gaps])
        lost = np.array([self.rows[self.row[cells]].T @ g[cells] for cells in self.cells])

        cross = (np.tensordot(self.products, slopes, (0, 0)) - lost[:, k:]) / 2
        cov += cross + cross.swapaxes(0, 1)
        coef = np.tensordot(problem.gram, pulled, 1) + np.tensordot(self.products, d, 1)
        coef -= self.precision @ lost[:, :k].swapaxes(0, 1)
        coef = problem.tie(np.einsum("te,ter->er", problem.basis, coef[:, problem.owner]))
        return np.vstack([coef, cov.reshape(-1, d.shape[2])])
