"""A maximum in working units, and the uncertainty of anything that is estimated from it.

An estimate with the gradient g in the parameters has the variance gᵀA⁻¹g by the information A. The
sandwich takes instead the scatter of the rows' scores along the same move A⁻¹g.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse

from unobserved.core.errors import (
    ConvergenceWarning,
    check_choice,
    check_limit,
    listing,
    option,
    warn,
)
from unobserved.core.sandwich import Leverage, Variance, sandwich
from unobserved.ml.data import Cases
from unobserved.ml.ecm import Form, Parameters, expect
from unobserved.ml.identify import complete_covariance
from unobserved.ml.information import KINDS, MAX_PARAMETERS, REMEDY, information
from unobserved.ml.louis import Louis, between, operations
from unobserved.ml.problem import Problem
from unobserved.ml.scores import Scores, inflations, leverages
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.ascent import Ascent
from unobserved.numerics.normal import invert
from unobserved.numerics.threads import single_threaded

SANDWICH = "sandwich"
#: From (estimates, parameters) gradients to (parameters, estimates) moves.
Solver: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Solution:
    """The arrays behind a result. The parameters are β, and then the `free` entries of C."""

    cases: Cases
    unpenalized: Problem
    problem: Problem  #: what was maximized: the same, with any ridge
    form: Form
    at: Parameters
    path: Ascent
    unknown: Mask  #: the pairs whose covariance the data do not identify
    collapsed: list[Hashable]  #: the responses along which C ran to singularity
    _variances: dict[str, Variance] = field(default_factory=dict)

    # ------------------------------------------------------------------ estimates

    @property
    def converged(self) -> bool:
        return self.path.converged and not self.collapsed

    def in_units(self, at: Parameters) -> tuple[Floats, Floats]:
        """The joint coefficients and covariance in the user's units, with no entry unknown."""
        problem = self.problem
        cov = complete_covariance(at.cov, self.unknown) * np.outer(problem.scales, problem.scales)
        return problem.to_user(problem.origin + at.beta), cov

    @cached_property
    def fitted(self) -> tuple[Floats, Floats]:
        """Those at the maximum."""
        return self.in_units(self.at)

    @cached_property
    def asked(self) -> tuple[Floats, Floats]:
        """The coefficients and covariance of the model that was asked for."""
        return self.cases.joint.regression(*self.fitted)

    @cached_property
    def free(self) -> Mask:
        """The entries of C's lower triangle that are estimated."""
        p = len(self.unknown)
        if self.form == "full":
            return np.tri(p, dtype=bool) & ~self.unknown
        return np.eye(p, dtype=bool) & (self.form == "diagonal")

    @cached_property
    def entries(self) -> tuple[Ints, ...]:
        """Those among the responses that were asked for."""
        p = len(self.cases.regressors.responses)
        return np.nonzero(self.free[:p, :p])

    def scatter(self) -> Floats:
        """The expected mean of eeᵀ, for the model that was asked for."""
        t = self.cases.joint.residuals(self.fitted[1]) * self.problem.scales
        return t @ expect(self.unpenalized, self.at).scatter @ t.T / self.unpenalized.n

    # ------------------------------------------------------------------ uncertainty

    def information(self, kind: str, *, whole: bool = True) -> Floats:
        """The information in working units, of β and, if `whole`, of C."""
        return information(self.problem, self.at, self.free & whole, kind, self._axes)

    @single_threaded
    def variance(self, kind: str, *, whole: bool = False) -> Variance:
        """That of the coefficients and, if `whole`, of the `entries` of their covariance."""
        check_choice("information", kind, (SANDWICH, *KINDS))
        if kind in self._variances and not whole:
            return self._variances[kind]
        size = len(self.at.beta) + whole * int(self.free.sum())
        check_limit("parameters for an information matrix", size, MAX_PARAMETERS, REMEDY)
        gradients = self._coef_gradients()
        if whole:
            others = self._cov_gradients(*self.entries)
            gradients = np.vstack([_widen(gradients, others.shape[1]), others])
        moves = self._solver(kind, *gradients.shape)(gradients)
        made = leverages(self.cases, *self.fitted) if self._has_scores(kind, moves) else []
        found = self._variance(kind, gradients, moves, made)
        if kind == SANDWICH and (whole or self.problem.patterns.cells):
            by_response, by_pair, _ = inflations(self.unpenalized)
            factors = np.ones(len(self.asked[0]))
            for each, factor in zip(self.cases.regressors.equations, by_response):
                factors[each.coefficients] = np.maximum(factors[each.coefficients], factor)
            scale = np.sqrt(np.r_[factors, by_pair[self.entries]] if whole else factors)
            found = replace(found, cov=found.cov * scale * scale[:, None])
        if not whole:
            self._variances[kind] = found
            if kind == SANDWICH:
                self._variances["observed"] = self._variance("observed", gradients, moves)
                self._warn_of_borrowing(found.borrowed)
        return found

    @single_threaded
    def errors(self, kind: str, a: Ints, b: Ints, *, fisher: bool) -> tuple[Floats, Floats]:
        """The se and df of these covariances or, if `fisher`, of their correlations' arctanh."""
        check_choice("information", kind, (SANDWICH, *KINDS))
        remedy = "Use fewer responses, or ask for the strongest, as in correlations(most=200)."
        check_limit("covariances for standard errors", len(a), MAX_PARAMETERS, remedy)
        se, df, cov = np.empty(len(a)), np.empty(len(a)), self.asked[1]
        solve = self._solver(kind, len(a), len(self.at.beta) + int(self.free.sum()))
        size = min(256, 2**23 // self.free.size)
        for some in (slice(first, first + size) for first in range(0, len(a), size)):
            i, j = a[some], b[some]
            gradients = self._cov_gradients(i, j)
            if fisher:
                for each in (i, j):
                    share = cov[i, j] / cov[each, each] / 2
                    gradients -= share[:, None] * self._cov_gradients(each, each)
                scale = np.sqrt(cov[i, i]) * np.sqrt(cov[j, j])
                gradients /= (scale * (1 - (cov[i, j] / scale) ** 2))[:, None]
            found = self._variance(kind, gradients, solve(gradients))
            se[some], df[some] = found.se, found.df
        if kind != SANDWICH:
            return se, df
        _, factors, most = inflations(self.unpenalized)
        return se * np.sqrt(factors[a, b]), np.minimum(df, most[a, b])

    def _has_scores(self, kind: str, moves: Floats) -> bool:
        return kind == SANDWICH and bool(moves.size) and bool(np.isfinite(moves).all())

    def _variance(
        self,
        kind: str,
        gradients: Floats,
        moves: Floats,
        regressions: Sequence[tuple[Ints, Leverage]] = (),
    ) -> Variance:
        count, size = len(gradients), len(self.at.beta)
        if not self._has_scores(kind, moves):
            cov = _compact(gradients) @ moves[: gradients.shape[1]]
            return Variance(
                (cov + cov.T) / 2, np.full(count, np.inf), np.inf, np.zeros(count, bool)
            )
        bends = None
        if moves[size:].any():
            inverse = invert(self.at.cov)[0] if self._axes is None else np.linalg.inv(self._axes).T
            bends = between(inverse / self.problem.scales[:, None], self._matrices(moves[size:]))
        scores = Scores(self.cases, self.fitted, self.to_user, moves[:size], bends)
        return sandwich(scores, self.cases.sample, regressions, scores.bread)

    def _warn_of_borrowing(self, borrowed: Mask) -> None:
        cases = self.cases
        if borrowed.any() and cases.sample.cluster is not None:
            terms = dict.fromkeys(cases.regressors.labels[j][1] for j in np.flatnonzero(borrowed))
            warn(
                f"The estimates of {listing(terms, most=3)} each rest on a single cluster of "
                f"{cases.sample.names['cluster']!r}, which cannot show its own variance. Their "
                "standard errors borrow that of the other terms, and are missing if there are "
                f"none. To take the rows as independent, use {option('cluster', None)}."
            )

    # ------------------------------------------------------------------ gradients

    @cached_property
    def _axes(self) -> Floats | None:
        """For nearly collinear responses, coordinates in which C is the identity.

        The information for C's own entries would square its condition number.
        """
        if self.collapsed or self.form != "full" or self.unknown.any() or len(self.unknown) == 1:
            return None
        return np.linalg.cholesky(self.at.cov) if np.linalg.cond(self.at.cov) > 1e5 else None

    @cached_property
    def to_user(self) -> Floats:
        """The matrix that takes a move in β to one in the joint coefficients."""
        return self.problem.to_user(np.eye(len(self.at.beta)))

    def _coef_gradients(self) -> Floats:
        """They stop after β, unless the coefficients depend on C."""
        joint, to_user = self.cases.joint, self.to_user
        if not joint.terms:
            return to_user[: len(joint.asked.labels)]
        linear, left, right = joint.derivatives(*self.fitted)
        return np.hstack([linear @ to_user, self._bilinear(left, right)])

    def _cov_gradients(self, a: Ints, b: Ints) -> Floats:
        t = self.cases.joint.residuals(self.fitted[1])
        return np.hstack([np.zeros((len(a), len(self.at.beta))), self._bilinear(t[a], t[b])])

    def _bilinear(self, left: Floats, right: Floats) -> Floats:
        """The gradients of ``left[i] @ C @ right[i]``, in the user's units of C."""
        left, right = left * self.problem.scales, right * self.problem.scales
        if self._axes is not None:
            left, right = left @ self._axes, right @ self._axes
        a, b = np.nonzero(self.free)
        return left[:, a] * right[:, b] + left[:, b] * right[:, a] * (a != b)

    def _matrices(self, entries: Floats) -> Floats:
        """The symmetric (p, p, columns) stack whose `free` entries are these."""
        stack = np.zeros((*self.free.shape, entries.shape[1]))
        stack[self.free] = stack.swapaxes(0, 1)[self.free] = entries
        return stack

    # ------------------------------------------------------------------ solving

    def _solver(self, kind: str, count: int, width: int) -> Solver:
        """The cheaper way to apply A⁻¹ to `count` gradients in the first `width` parameters."""
        problem, size = self.problem, len(self.at.beta)
        kind = "observed" if kind == SANDWICH else kind
        # Only the observed information links β with C, and not if it is that of least squares.
        apart = self.form == "diagonal" and problem.ties is None
        if kind == "observed" and not apart and (problem.patterns.cells or not problem.common):
            width = size + int(self.free.sum())
        remedy = "Use fewer responses, or ask for tidy('expected')."
        check_limit("estimates times parameters", count * width, MAX_PARAMETERS**2, remedy)
        direct = width**3 / 3 + 2 * len(problem.counts) * (width - size) ** 2
        iterative = 1e8 + count * (2 + self.path.steps / 6) * operations(problem)
        iterate = kind == "observed" and self.form == "full" and width - size > len(self.free)

        def prepare() -> Solver:
            if iterate and (iterative < direct or width > MAX_PARAMETERS):
                return self._by_iteration
            matrix = self.information(kind, whole=width > size)
            root = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
            if count < max(500, width / 3):
                return lambda g: linalg.cho_solve((root, True), g.T, check_finite=False)
            inverse = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)[0]
            inverse += np.tril(inverse, -1).T
            return lambda g: (_compact(g) @ inverse.T).T

        prepared = functools.cache(prepare)

        def solve(gradients: Floats) -> Floats:
            try:
                if gradients.size and not self.collapsed:
                    return prepared()(_widen(gradients, width))
            except np.linalg.LinAlgError:
                warn(
                    "The likelihood is flat or still rising in some direction, so there are no "
                    "standard errors. Leave out a column that is nearly empty or nearly a "
                    f"combination of others, or fit with a ridge, such as {option('ridge', 1)}.",
                    ConvergenceWarning,
                )
            return np.full((width, len(gradients)), np.nan)

        return solve

    def _by_iteration(self, gradients: Floats) -> Floats:
        louis, size = Louis(self.problem, self.at), len(self.at.beta)
        frame = self.at.cov if self._axes is None else self._axes
        halves = np.where(np.eye(len(frame)), 1, 0.5)[:, :, None]
        batches = 1 + len(gradients) * (self.problem.patterns.cells + 4 * frame.size) // 2**22
        moves = []
        for some in np.array_split(gradients, min(batches, len(gradients))):
            matrices = between(frame, halves * self._matrices(some.T[size:]))
            beta, d = louis.solve(some.T[:size], matrices)
            moves.append(np.vstack([beta, between(frame.T, d)[self.free]]))
        return np.hstack(moves)


def _widen(gradients: Floats, width: int) -> Floats:
    return np.hstack([gradients, np.zeros((len(gradients), width - gradients.shape[1]))])


def _compact(gradients: Floats) -> Floats:
    """Gradients in the form that multiplies faster: most involve only a few parameters."""
    few = gradients.size > 1e5 and np.count_nonzero(gradients) < gradients.size / 50
    return sparse.csr_array(gradients) if few else gradients
