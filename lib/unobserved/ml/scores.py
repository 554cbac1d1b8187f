"""Each row's influence on the estimates, and the regressions whose leverage corrects it.

With K = C⁻¹, a row's filled residual e and the conditional covariance V of its gaps, a move δ in
its mean and dC in the covariance changes its log-likelihood by

    eᵀ K δ + tr[K dC K (e eᵀ + V − C)] / 2.

Along the move A⁻¹g, where A is the information and g an estimate's gradient, that is the row's
influence on the estimate. It needs the real rows, and not their stand-ins.
"""

import numpy as np

from unobserved.core.sandwich import Leverage, share_leverages
from unobserved.ml.data import Cases
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.compiling import compiled
from unobserved.numerics.normal import condition, gap_covariances

_MOST_STACKED = 20_000_000  # past so many cells in a shared design, leverage is left uncorrected


class Scores:
    """The rows' scores, and the `bread` that turns their totals into influences along some moves.

    The moves lie along the last axis. The coefficients move by ``to_user @ moves``, and
    `cov_moves` are K dC K.
    """

    def __init__(
        self,
        cases: Cases,
        fitted: tuple[Floats, Floats],
        to_user: Floats,
        moves: Floats,
        cov_moves: Floats | None = None,
    ) -> None:
        self.cases, (self.coef, self.cov), self.moves = cases, fitted, moves
        equations, p = cases.joint.regressors.equations, len(self.cov)
        self.columns = np.concatenate([np.array(each.columns, np.intp) for each in equations])
        self.owner = np.repeat(np.arange(p), [len(each.columns) for each in equations])
        self.to_user = np.vstack([e.weights[:, None] * to_user[e.coefficients] for e in equations])
        cov_moves = np.empty((0, 0, moves.shape[1])) if cov_moves is None else cov_moves
        self.a, self.b = np.argwhere(np.tril(cov_moves.any(axis=2))).T.copy()
        self.bends = cov_moves[self.a, self.b] * np.where(self.a == self.b, 0.5, 1.0)[:, None]

    def __call__(self, rows: slice) -> Floats:
        cases, model, used = self.cases, self.cases.joint.regressors, self.cases.used[rows]
        x = model.x[rows] if used.all() else np.where(used[:, None], model.x[rows], 0)
        given = condition(cases.y[rows], model.mean(self.coef, x), self.cov)
        missing = given.patterns.missing
        spreads = np.empty((len(missing), 0))
        if len(self.a):
            blocks = np.array_split(missing, 1 + len(missing) * self.cov.size // 2**21)
            each = (gap_covariances(given.precision, block) - self.cov for block in blocks)
            spreads = np.vstack([block[:, self.a, self.b] for block in each])
        scores = np.empty((len(x), len(self.columns) + len(self.a)))
        e, labels = given.residuals, given.patterns.labels
        _multiply(x.copy(), e @ given.precision, self.columns, self.owner, scores, 0)
        _multiply(e, e, self.a, self.b, scores, len(self.columns))
        scores[:, len(self.columns) :] += spreads.take(labels, axis=0)
        scores[~used] = 0
        return scores

    def bread(self, totals: Floats) -> Floats:
        """The influences of these totals of scores."""
        linear, square = totals[:, : len(self.columns)], totals[:, len(self.columns) :]
        # In this order, as a regressor with a large mean would cancel every digit in the other.
        return (linear @ self.to_user) @ self.moves + square @ self.bends


@compiled()
def _multiply(left: Floats, right: Floats, a: Ints, b: Ints, out: Floats, first: int) -> None:
    """Write ``left[:, a] * right[:, b]`` into the columns of `out` from `first` on."""
    for i in range(len(left)):
        for j in range(len(a)):
            out[i, np.uint64(first + j)] = left[i, np.uint64(a[j])] * right[i, np.uint64(b[j])]


def leverages(cases: Cases, coef: Floats, cov: Floats) -> list[tuple[Ints, Leverage]]:
    """For each response's coefficients, their regression on the rows that have that response.

    A regressor's gap counts as its conditional mean. Shared coefficients make one regression.
    """
    model, joint, sample = cases.regressors, cases.joint, cases.sample
    x, present = model.x, cases.present & cases.used[:, None]
    if joint.terms:
        filled = condition(cases.y, joint.regressors.mean(coef, joint.regressors.x), cov).filled
        x = x.copy()
        x[:, joint.terms] = filled[:, present.shape[1] :][:, : len(joint.terms)]
    places = [each.coefficients for each in model.equations]
    if not model.labels:
        return []
    if model.common:
        made = share_leverages(
            present, lambda rows: Leverage(x.T.take(rows, axis=1).T, sample, rows)
        )
        return list(zip(places, made))
    if sum(map(len, places)) == len(model.labels):
        return [
            (e.coefficients, Leverage(x[np.ix_(rows, e.columns)] * e.weights, sample, rows))
            for e, rows in zip(model.equations, map(np.flatnonzero, present.T))
            if e.columns
        ]
    rows, responses = np.nonzero(present)
    if len(rows) * len(model.labels) > _MOST_STACKED:
        return []
    stacked = np.zeros((len(rows), len(model.labels)))
    for j, each in enumerate(model.equations):
        own = responses == j
        cells = x[np.ix_(rows[own], np.array(each.columns, np.intp))]
        stacked[np.ix_(own, each.coefficients)] = cells * each.weights / np.sqrt(cov[j, j])
    return [(np.arange(len(model.labels)), Leverage(stacked, sample, rows))]


def inflations(problem: Problem) -> tuple[Floats, Floats, Floats]:
    """What multiplies the variance of each response's coefficients, and of each covariance; its df.

    A response's gaps are in effect predicted from the q others that their rows have. On its own n
    rows, with k terms, that fit leaves residuals too small by q / (n − k − q), which touches the
    share of the variance that the gaps cause. A covariance has no leverage of its own, so it also
    gets n / (n − k − 3), for the n rows that have its pair.
    """
    present = ~problem.patterns.missing
    together = present.T * problem.counts @ present
    own, k = together.diagonal(), np.bincount(problem.owner, minlength=len(together))
    absent = problem.n - own
    others = (own - together).sum(axis=1) / np.maximum(absent, 1)
    gaps = 1 + absent / problem.n * others / np.maximum(own - k - others, 1)
    df = np.maximum(together - np.maximum.outer(k, k), 1)
    return gaps, np.maximum.outer(gaps, gaps) * together / np.maximum(df - 3, 1), df
