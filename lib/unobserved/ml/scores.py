"""Each row's influence on the estimates, and the regressions whose leverage corrects it.

With K = C⁻¹, a row's filled residual e and the conditional covariance V of its gaps, a move δ in
its mean and dC in the covariance changes its log-likelihood by

    eᵀ K δ + tr[K dC K (e eᵀ + V − C)] / 2.

Along the move A⁻¹g, where A is the information and g an estimate's gradient, that is the row's
influence on the estimate. It needs the real rows, and not their stand-ins.
"""

from collections.abc import Callable

import numpy as np

from unobserved.core.sandwich import Leverage, share_leverages
from unobserved.ml.data import Cases
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import condition, gap_covariances

_MOST_STACKED = 20_000_000  # past so many cells in a shared design, leverage is left uncorrected


def influence(
    cases: Cases,
    coef: Floats,
    cov: Floats,
    to_user: Floats,
    moves: Floats,
    cov_moves: Floats | None,
) -> Callable[[slice], Floats]:
    """The rows' scores along some moves, which lie along the last axis.

    The coefficients move by ``to_user @ moves``, and `cov_moves` are K dC K. That product is never
    formed, as a regressor with a large mean would cancel all its digits.
    """
    model, p = cases.joint.regressors, len(cov)
    places = [np.flatnonzero(to_user[each.coefficients].any(axis=0)) for each in model.equations]
    loadings = [
        each.weights * to_user[np.ix_(each.coefficients, own)].T
        for each, own in zip(model.equations, places)
    ]
    a, b = np.nonzero(np.tril(np.zeros((p, p)) if cov_moves is None else cov_moves.any(axis=2)))
    if cov_moves is not None:
        bends = cov_moves[a, b] * np.where(a == b, 0.5, 1.0)[:, None]

    def scores(rows: slice) -> Floats:
        x, used = model.x[rows], cases.used[rows]
        if not used.all():
            x = np.where(used[:, None], x, 0)
        given = condition(cases.y[rows], model.mean(coef, x), cov)
        e = np.ascontiguousarray(given.residuals.T)
        linear = np.zeros((len(moves), len(x)))
        for each, own, loading, u in zip(model.equations, places, loadings, given.precision @ e):
            linear[own] += loading @ x.T[list(each.columns)] * u
        found = linear.T @ moves
        if len(a):
            spreads = gap_covariances(given.precision, given.patterns.missing)[:, a, b] - cov[a, b]
            found += (e[a] * e[b]).T @ bends + (spreads @ bends)[given.patterns.labels]
        found[~used] = 0
        return found

    def in_batches(rows: slice) -> Floats:
        first, last, _ = rows.indices(len(cases.used))
        size = 1 + 2**20 // (len(moves) + (p * p if len(a) else p))
        return np.vstack([scores(slice(i, min(i + size, last))) for i in range(first, last, size)])

    return in_batches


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
        made = share_leverages(present, lambda rows: Leverage(x.T[:, rows].T, sample, rows))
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
