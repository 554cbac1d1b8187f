"""The methods, each from fitted models to a table of moments (Gilula, McCulloch and Rossi 2006).

    joint     P(b, m)  = the mean of p_b(x) p_m(x) over every row
    direct    P(b | m) = the mean of p_b(x) over the rows with m

Pooled and λ add a dependence to joint's table. The hot decks and multiple imputation are direct,
with a donor's answers or with draws in place of p_b(x).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from unobserved.fusion.data import chunks
from unobserved.fusion.hotdeck import Classes, allot, coarsened, exact, nearest
from unobserved.fusion.models import Models, SideModel, with_ones
from unobserved.fusion.pairwise import fit_lambdas
from unobserved.fusion.pooled import PooledDependence
from unobserved.fusion.prior import DependencePrior
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.raking import rake


class Dependence(Protocol):
    """A posterior of the covariances between the two sides' residuals."""

    @property
    def shift(self) -> Floats:
        """Its mean."""

    def errors(self, draws: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Draws, less that mean."""


@dataclass(frozen=True)
class Estimation:
    moments: Floats
    dependence: Dependence
    shifted: bool = False  # whether the moments include it. If not, it serves only the intervals
    filled: Callable[[slice], Floats] | None = None  # what stood in for b on rows with m
    matched: float | None = None


@dataclass(frozen=True)
class MethodOptions:
    prior: DependencePrior
    alpha: float
    imputations: int
    level: float
    rng: np.random.Generator


def shifted(models: Models, dependence: Dependence) -> Estimation:
    """Joint's table, plus a dependence."""
    moments = models.moments.copy()
    moments[1:, 1:] += dependence.shift
    return Estimation(_valid(moments, models.left.block, models.right.block), dependence, True)


def _pooled(models: Models, options: MethodOptions) -> Estimation:
    return shifted(models, PooledDependence(models, options.prior))


def _lambda(models: Models, options: MethodOptions) -> Estimation:
    return shifted(models, fit_lambdas(models, alpha=options.alpha, level=options.level))


def _joint(models: Models, options: MethodOptions) -> Estimation:
    return Estimation(models.moments, PooledDependence(models, options.prior))


def _direct(models: Models, options: MethodOptions) -> Estimation:
    return _count(models, options, models.left.predict)


def _imputation(models: Models, options: MethodOptions) -> Estimation:
    seed = int(options.rng.integers(2**63))
    return _count(models, options, partial(_imputed, models.left, options.imputations, seed))


def _hot_deck(classes: Classes, models: Models, options: MethodOptions) -> Estimation:
    surveys, rng = models.surveys, options.rng
    left, right = surveys.left.rows, surveys.right.rows
    found = classes(surveys, left, right, rng)
    donors, rounds = allot(found, surveys.weights[left], right.stop - right.start, rng)
    return _count(models, options, partial(_donated, models, donors), float(np.mean(rounds == 0)))


@dataclass(frozen=True)
class FusionMethod:
    estimate: Callable[[Models, MethodOptions], Estimation]
    models_right: bool = False  # it uses p_m(x), not the right file's own answers
    needs_both: bool = False
    classes: Classes | None = None  # of a hot deck


METHODS = {
    "pooled": FusionMethod(_pooled, models_right=True),
    "joint": FusionMethod(_joint, models_right=True),
    "lambda": FusionMethod(_lambda, models_right=True, needs_both=True),
    "direct": FusionMethod(_direct),
    "imputation": FusionMethod(_imputation),
    "hotdeck": FusionMethod(partial(_hot_deck, coarsened), classes=coarsened),
    "exact": FusionMethod(partial(_hot_deck, exact), classes=exact),
    "nearest": FusionMethod(partial(_hot_deck, nearest), classes=nearest),
}


def _count(
    models: Models,
    options: MethodOptions,
    filled: Callable[[slice], Floats],
    matched: float | None = None,
) -> Estimation:
    """P(b | m) is the mean of the filled b over the rows with m = 1."""
    block, weights = models.right.block, models.surveys.weights
    answered = np.zeros(1 + len(block.y))
    sums = np.zeros((1 + len(models.left.block.y), len(answered)))
    for rows in chunks(block.rows):
        m = with_ones(block.at(rows))
        gaps = np.isnan(m)
        m[gaps] = 0
        sums += (with_ones(filled(rows)) * weights[rows]) @ m.T
        answered += ~gaps @ weights[rows]
    dependence = PooledDependence(models, options.prior)
    return Estimation(sums / answered, dependence, filled=filled, matched=matched)


def _imputed(fit: SideModel, imputations: int, seed: int, rows: slice) -> Floats:
    """The mean of several draws of b. The same rows always get the same draws."""
    rng, mean = np.random.default_rng([seed, rows.start]), fit.predict(rows)
    for target, span in zip(fit.block.targets, fit.block.spans):
        if target.kind == "binary":
            mean[span] = rng.binomial(imputations, mean[span]) / imputations
        elif target.kind == "levels":
            mean[span] = rng.multinomial(imputations, mean[span].T).T / imputations
        else:
            mean[span] += rng.normal(0, fit.spread[span] / np.sqrt(imputations), mean[span].shape)
    return mean


def _donated(models: Models, donors: Ints, rows: slice) -> Floats:
    """The donors' answers. No donor gives the margin, and a donor's gap the model's expectation."""
    left, start = models.left, models.right.block.rows.start
    chosen = donors[rows.start - start : rows.stop - start]
    answers = np.where(chosen >= 0, left.block.y[:, chosen], left.logits.mean[:, None])
    return (
        np.where(np.isnan(answers), left.predict(rows), answers) if left.block.has_gaps else answers
    )


def _valid(moments: Floats, left: Block, right: Block) -> Floats:
    """The table of each pair of targets as a distribution, with its margins unchanged."""
    b, m = moments[1:, :1], moments[:1, 1:]
    # Neither (b − its least)(m − its least) nor the like can be negative: Fréchet's bounds.
    bounds = [[i[:, None] * (m - j) + b * j for j in right.limits] for i in left.limits]
    least, most = np.maximum(bounds[0][0], bounds[1][1]), np.minimum(bounds[0][1], bounds[1][0])
    moments[1:, 1:] = np.clip(moments[1:, 1:], least, most)
    # That settles a 2 × 2 table. A wider one may no longer add up, and is raked.
    for (down, all_rows), (across, all_columns) in product(_levels(left), _levels(right)):
        if all_rows or all_columns:
            table = moments[np.ix_(down, across)]
            table = table if all_rows else np.r_[table, table[:1] - table[1:]]
            table = table if all_columns else np.c_[table, table[:, 0] - table[:, 1]]
            rows, columns = table[1:, 0], table[0, 1:]
            cells = np.maximum(table[1:, 1:], 1e-3 * np.outer(rows, columns))  # 0 could not grow
            raked = rake(cells + 1e-300, rows, columns)
            moments[np.ix_(down[1:], across[1:])] = raked[: len(down) - 1, : len(across) - 1]
    return moments


def _levels(block: Block) -> list[tuple[Ints, bool]]:
    """Each categorical target's rows of the moments, and whether they hold all its levels."""
    return [
        (np.r_[0, span.start + 1 : span.stop + 1], target.kind == "levels")
        for target, span in zip(block.targets, block.spans)
        if target.kind != "continuous"
    ]
