"""The paper's λ model: each pair's own departure from conditional independence.

Given x, the share λ of the room between independence and a Fréchet bound is moved onto the
diagonal of the 2 × 2 table (λ > 0) or off it (λ < 0). The logits are held fixed, and the prior is
proportional to (1 + |λ|)^(−α).
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from scipy import special

from unobserved.core.errors import InputError, listing
from unobserved.fusion.data import chunks
from unobserved.fusion.models import Models
from unobserved.numerics.arrays import Floats

# The log likelihood is smooth in logit |λ|, so a few nodes on each side of 0 give it everywhere.
_REACH = 7.0
_NODES = chebyshev.chebpts1(26)
_FINE = np.linspace(-1, 1, 400)
_SIZES = special.expit(_REACH * _FINE)
_GRID = np.r_[-_SIZES[::-1], _SIZES]
_INTERPOLATE = chebyshev.chebvander(_FINE, 25) @ np.linalg.inv(chebyshev.chebvander(_NODES, 25))


@dataclass(frozen=True)
class Pairwise:
    """`lambdas` holds the posterior mean, standard deviation, and an interval's ends."""

    lambdas: Floats
    shift: Floats  # what is added to the joint method's table
    spread: Floats

    def errors(self, draws: int, rng: np.random.Generator) -> NDArray[np.float32]:
        noise = rng.standard_normal((draws, *self.spread.shape), np.float32)
        return noise * self.spread.astype(np.float32)


def fit_lambdas(models: Models, *, alpha: float, level: float) -> Pairwise:
    for block in (models.left.block, models.right.block):
        if block.continuous.any():
            raise InputError(
                f"The λ model needs categories, and {listing(block.labels[block.continuous])} "
                "holds amounts. Use method='pooled'."
            )
    widths = np.diff(np.r_[0, (_SIZES[1:] + _SIZES[:-1]) / 2, 1])
    log_prior = np.log(np.r_[widths[::-1], widths]) - alpha * np.log1p(np.abs(_GRID))
    summaries = []
    for nodes, below, above in zip(_log_likelihoods(models), *models.room):
        negative, positive = _INTERPOLATE @ nodes
        chances = special.softmax(np.r_[negative[::-1], positive].T + log_prior, axis=1)
        shifts = np.where(_GRID < 0, below[:, None], above[:, None]) * _GRID
        passed = chances.cumsum(axis=1)
        ends = [
            _GRID[(passed < tail).sum(axis=1).clip(max=len(_GRID) - 1)]
            for tail in (0.5 - level / 2, 0.5 + level / 2)
        ]
        summaries.append([*_summarise(chances, _GRID), *ends, *_summarise(chances, shifts)])
    summary = np.stack(summaries, axis=1)
    return Pairwise(summary[:4], summary[4], summary[5])


def _summarise(chances: Floats, values: Floats) -> tuple[Floats, Floats]:
    mean = np.vecdot(chances, values)
    return mean, np.sqrt(np.vecdot(chances, (values - mean[:, None]) ** 2))


def _log_likelihoods(models: Models) -> Floats:
    """As (left labels, sign of λ, nodes, right labels), less its value at λ = 0."""
    surveys, left, right = models.surveys, models.left, models.right
    weights = surveys.weights[surveys.both]
    effective = weights.sum() / (weights @ weights)  # weighted rows tell no more than Kish's count
    total = np.zeros((len(left.block.y), 2, len(_NODES), len(right.block.y)))
    sizes = special.expit(_REACH * _NODES).astype(np.float32)
    for rows in chunks(surveys.both):
        w = (effective * surveys.weights[rows]).astype(np.float32)
        (odds_b, sign_b), (odds_m, sign_m) = (
            _against(fit.block.at(rows), fit.predict(rows)) for fit in (left, right)
        )
        for label, (odds, sign) in enumerate(zip(odds_b, sign_b)):
            # λ = ±1 multiplies the chance of the answers seen by 1 + gain, or by 1 − loss.
            gain, loss = np.minimum(odds, odds_m), np.minimum(odds * odds_m, 1)
            agree = sign * sign_m
            for side, favoured in enumerate((agree < 0, agree > 0)):
                change = np.where(favoured, gain, -loss)
                for node, size in enumerate(sizes):
                    total[label, side, node] += np.log(1 + size * change) @ w
    return total


def _against(answers: NDArray[np.float32], chances: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The odds against each answer given, which are 0 for a gap, and the answer as ±1."""
    given = np.where(answers == 1, chances, 1 - chances).clip(1e-12)
    odds = np.where(np.isnan(answers), 0, (1 - given) / given)
    return odds.astype(np.float32), 2 * answers - 1
