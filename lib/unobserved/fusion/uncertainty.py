"""How far a fused table may be out: by sampling, and by dependence that nobody measured.

Sampling errors come as draws, from which every interval and ranking is taken. To first order a
table's error is a sum of one term for each respondent. The terms get random signs and are added in
groups, which has the covariance of a bootstrap and costs one pass over the data.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unobserved.fusion.estimators import Estimate
from unobserved.fusion.models import Fit, Models, with_ones
from unobserved.fusion.pooled import joint_residuals
from unobserved.fusion.surveys import chunks
from unobserved.numerics.arrays import Floats

REMAINDER = 0.1  # beside first factors linked by ρ, each pair may have a correlation of this × ρ


@dataclass(frozen=True)
class IndependenceTest:
    """A test of conditional independence on the jointly observed rows, over all pairs at once."""

    rows: int
    correlation: float  # the root mean square residual correlation, less what noise would give
    p_value: float


def draw_errors(
    models: Models, estimate: Estimate, draws: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """(draws, 1 + left labels, 1 + right labels) errors of the moments."""
    surveys, left, right = models.surveys, models.left, models.right
    errors = np.zeros((draws, *estimate.moments.shape), np.float32)
    averaged = surveys.rows if estimate.filled is None else surveys.right.rows
    total = surveys.weights[averaged].sum()
    population = (
        sum(surveys.design.x[:, rows] @ surveys.weights[rows] for rows in chunks(averaged)) / total
    )
    # Tilts carry a file's residuals over to the population averaged, whose x may differ.
    tilts = [fit.basis.axes.T @ (fit.basis.axes @ population) for fit in (left, right)]
    counts = np.zeros((draws, 1, errors.shape[2]))

    def pull(fit: Fit, tilt: Floats, rows: slice, mean: Floats) -> Floats:
        scale = fit.logits.answered.clip(1e-300)[:, None] * np.sqrt(1 - fit.leverage)
        return with_ones(
            fit.residuals(rows, mean)[0] * (tilt @ surveys.design.x[:, rows]) / scale, 0
        )

    def inside(rows: slice, outer: slice) -> bool:
        return outer.start <= rows.start < outer.stop

    for file in surveys.files.values():
        for rows in chunks(file, draws * max(1, 16_000 // draws)):
            w = surveys.weights[rows] * rng.choice([-1, 1], rows.stop - rows.start)
            chance_b, chance_m = left.predict(rows), right.predict(rows)
            b, m = with_ones(chance_b) * w, with_ones(chance_m)
            if inside(rows, left.block.rows):
                errors += _grouped(pull(left, tilts[0], rows, chance_b) * w, m, draws)
            if estimate.filled is None:
                m, shares = m / total, np.full((1, len(w)), 1 / total)
                if inside(rows, right.block.rows):
                    m += pull(right, tilts[1], rows, chance_m)
            elif inside(rows, right.block.rows):
                b, answers = with_ones(estimate.filled(rows)) * w, with_ones(right.block.at(rows))
                shares = ~np.isnan(answers) / np.r_[total, right.logits.answered][:, None]
                m = np.nan_to_num(answers) * shares
            else:
                continue
            errors += _grouped(b, m, draws)
            counts += _grouped(w[None], shares, draws)
    for error, count in zip(errors, counts):
        error -= estimate.moments * count
    errors *= np.sqrt(draws)
    if estimate.dependence is not None:
        estimate.dependence.add_errors(errors[:, 1:, 1:], rng)
    return errors


def _grouped(left: Floats, right: Floats, groups: int) -> NDArray[np.float32]:
    """The product of (labels, rows) arrays within each group, the rows being dealt out in turn."""

    def deal(values: Floats) -> NDArray[np.float32]:
        dealt = np.zeros((-(-values.shape[1] // groups) * groups, len(values)), np.float32)
        dealt[: values.shape[1]] = values.T
        return dealt.reshape(len(dealt) // groups, groups, len(values)).transpose(1, 0, 2)

    return deal(left).mT @ deal(right)


def plausible_shifts(models: Models, rho: float) -> tuple[Floats, Floats]:
    """What joint shares gain if the first factors correlate at ρ, and each pair's own leeway."""
    left, right = models.left.standardised, models.right.standardised
    linked = np.outer(left.back @ left.loadings, right.back @ right.loadings)
    return rho * linked, REMAINDER * rho * np.outer(models.left.spread, models.right.spread)


def independence_test(
    models: Models, rng: np.random.Generator, flips: int = 1999
) -> IndependenceTest:
    """The sum of squared residual correlations, against its values with rows' signs flipped.

    Flipping keeps the correlations within each block and each row's own variance, so the test
    assumes neither.
    """
    b, _, m, _, w = joint_residuals(models)
    b, m = models.left.standardised.forward @ b, models.right.standardised.forward @ m
    groups = min(len(w), 200)
    sums = _grouped(b * w, m, groups).reshape(groups, len(b) * len(m)).astype(float)
    gram = sums @ sums.T
    signs = rng.choice([-1.0, 1.0], (flips, groups))
    beyond = np.sum(np.vecdot(signs @ gram, signs) >= gram.sum() * (1 - 1e-9))
    excess = max(gram.sum() - np.trace(gram), 0) / max(sums.shape[1], 1)
    return IndependenceTest(
        int(np.count_nonzero(w)), float(np.sqrt(excess)), float((1 + beyond) / (1 + flips))
    )
