"""Full Bayes: a target's probabilities averaged over the posterior of its coefficients.

The estimators are linear in each side's probabilities, and the sides are independent a posteriori,
so averaging the probabilities averages the table. The average is by importance sampling, from a
normal with the curvature at the mode and a centre moved to allow for the posterior's skew.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from unobserved.core.errors import ConvergenceWarning, check_limit, warn
from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.logit import Basis, Logits, prior_strength
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats
from unobserved.numerics.logit import information, softmax

MAX_COEFFICIENTS = 3_000

_PILOT = 32  # antithetic pairs of draws that place the proposal


def posterior_means(
    surveys: Surveys,
    block: Block,
    span: slice,
    basis: Basis,
    logits: Logits,
    *,
    draws: int,
    rng: np.random.Generator,
) -> Floats:
    """(labels, rows) posterior mean probabilities of the target whose labels are `span`."""
    mode, name = logits.theta[span], block.targets[block.owner[span.start]].name
    remedy = "Merge its levels, or use the plain logits."
    check_limit(f"coefficients of {name!r} for full Bayes", mode.size, MAX_COEFFICIENTS, remedy)
    x, y = surveys.design.x[:, block.rows], np.nan_to_num(block.y[span])
    w = (surveys.weights[block.rows] * ~np.isnan(block.y[span.start])).astype(np.float32)
    binary = block.kind[span.start] == "binary"
    # The intercept's prior is all but flat, and keeps a softmax's spare direction proper.
    precision = prior_strength(block)[span.start] * basis.precision * basis.sums[0] + 1e-2
    centre = np.c_[mode[:, :1], np.zeros_like(mode[:, 1:])]
    parts = list(chunks(slice(0, len(w)), 512))

    def coefficients(theta: Floats) -> NDArray[np.float32]:
        return (theta @ basis.axes).astype(np.float32)

    def predictors(coef: NDArray[np.float32], terms: NDArray[np.float32]) -> NDArray[np.float32]:
        """As (draws, labels, rows)."""
        return (coef.reshape(-1, len(terms)) @ terms).reshape(*coef.shape[:2], -1)

    def chances(coef: NDArray[np.float32], terms: NDArray[np.float32]) -> NDArray[np.float32]:
        return softmax(predictors(coef, terms), base=binary)[0]

    hessian = np.diag(np.tile(precision, len(mode)))
    for part in parts:
        at_mode = chances(coefficients(mode[None]), x[:, part])[0]
        hessian += information((basis.axes @ x[:, part]).T, at_mode, w[part].astype(float))
    root = linalg.cholesky(hessian)

    def propose(mean: Floats, pairs: int) -> tuple[Floats, Floats]:
        noise = rng.standard_normal((pairs, mode.size))
        steps = linalg.solve_triangular(root, noise.T).T.reshape(pairs, *mode.shape)
        return mean + np.r_[steps, -steps], np.tile(-0.5 * np.vecdot(noise, noise), 2)

    # The posterior's own mean score is 0. Newton steps give the proposal that property too.
    mean = mode
    for _ in range(2):
        theta, score = propose(mean, _PILOT)[0], np.zeros((len(mode), len(x)))
        coef = coefficients(theta)
        for part in parts:
            errors = y[:, part] - chances(coef, x[:, part]).mean(axis=0, dtype=float)
            score += (errors * w[part]) @ x[:, part].T
        score = score @ basis.axes.T - precision * (mean - centre)
        mean = mean + linalg.cho_solve((root, False), score.ravel()).reshape(mode.shape)

    theta, log_proposal = propose(mean, (draws + 1) // 2)
    coef = coefficients(theta)
    log_ratio = -0.5 * (precision * (theta - centre) ** 2).sum(axis=(1, 2)) - log_proposal
    for part in parts:
        eta = predictors(coef, x[:, part])
        log_ratio += ((eta * y[:, part]).sum(axis=1) - softmax(eta, base=binary)[1]) @ w[part]
    # Truncated weights trade a little bias for a bounded variance.
    shares = np.minimum(special.softmax(log_ratio), len(theta) ** -0.5)
    shares /= shares.sum()
    if (effective := 1 / (shares @ shares)) < 10:
        warn(
            f"Full Bayes for {name!r} rests on {effective:.0f} effective draws. Raise draws, or "
            "merge rare levels of the common variables.",
            ConvergenceWarning,
        )
    means = [
        np.tensordot(shares.astype(np.float32), chances(coef, surveys.design.x[:, rows]), 1)
        for rows in chunks(surveys.rows, 512)
    ]
    return np.hstack(means).clip(0, 1)
