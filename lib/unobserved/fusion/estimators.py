"""The seven methods, each from fitted models to a table of moments.

They fall in two groups. Joint, λ and pooled average a model of both sides over every row. Direct,
the hot decks and multiple imputation fill in b on the rows that answered m, and count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from unobserved.fusion.hotdeck import exact_donors, nearest_donors
from unobserved.fusion.models import Fit, Models, with_ones
from unobserved.fusion.pairwise import Pairwise, fit_lambdas
from unobserved.fusion.pooled import Pooled, pool
from unobserved.fusion.surveys import chunks
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats, Ints

METHODS = ("auto", "direct", "joint", "lambda", "pooled", "hotdeck", "nearest", "imputation")


@dataclass(frozen=True)
class Estimate:
    moments: Floats
    filled: Callable[[slice], Floats] | None = None  # what stood in for b on rows with m
    dependence: Pooled | Pairwise | None = None
    donors: Ints | None = None

    @property
    def offset(self) -> Floats | float:
        """From each joint share to the centre of its interval."""
        return 0.0 if self.dependence is None else self.dependence.offset


def estimate(
    method: str,
    models: Models,
    *,
    alpha: float,
    imputations: int,
    level: float,
    rng: np.random.Generator,
) -> Estimate:
    if method in ("joint", "lambda", "pooled"):
        if method == "lambda":
            return _depart(models, fit_lambdas(models, alpha=alpha, level=level))
        if method == "pooled" and all(
            len(f.standardised.label) for f in (models.left, models.right)
        ):
            return _depart(models, pool(models))
        return Estimate(models.moments)
    filled, donors = models.left.predict, None
    if method == "imputation":
        filled = partial(_imputed, models.left, imputations, int(rng.integers(2**63)))
    elif method != "direct":
        donors = (exact_donors if method == "hotdeck" else nearest_donors)(models.surveys, rng)
        filled = partial(_donated, models, donors)
    return Estimate(_count(models, filled), filled, donors=donors)


def _count(models: Models, filled: Callable[[slice], Floats]) -> Floats:
    """P(b | m) is the mean of the filled b over the rows with m = 1."""
    block, weights = models.right.block, models.surveys.weights
    sums, answered = (
        np.zeros((1 + len(models.left.block.y), 1 + len(block.y))),
        np.zeros(1 + len(block.y)),
    )
    for rows in chunks(block.rows):
        m = with_ones(block.at(rows).astype(float))
        gaps = np.isnan(m)
        m[gaps] = 0
        sums += (with_ones(filled(rows)) * weights[rows]) @ m.T
        answered += ~gaps @ weights[rows]
    return sums / answered


def _imputed(fit: Fit, imputations: int, seed: int, rows: slice) -> Floats:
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


def _depart(models: Models, dependence: Pooled | Pairwise) -> Estimate:
    moments = models.moments.copy()
    moments[1:, 1:] += dependence.shift
    return Estimate(_valid(moments, models.left.block, models.right.block), dependence=dependence)


def _valid(moments: Floats, left: Block, right: Block) -> Floats:
    """The table of each pair of targets as a distribution, with its margins unchanged."""
    b, m, joint = moments[1:, :1], moments[:1, 1:], moments[1:, 1:]
    shares = ~left.continuous[:, None] & ~right.continuous
    joint[shares] = np.clip(joint, np.maximum(b + m - 1, 0), np.minimum(b, m))[shares]
    # That settles a 2 × 2 table. A wider one may no longer add up, and is raked.
    for (down, all_rows), (across, all_columns) in product(_levels(left), _levels(right)):
        if all_rows or all_columns:
            raked = _rake(moments[np.ix_(down, across)], all_rows, all_columns)
            moments[np.ix_(down[1:], across[1:])] = raked[: len(down) - 1, : len(across) - 1]
    return moments


def _levels(block: Block) -> list[tuple[Ints, bool]]:
    """Each categorical target's rows of the moments, and whether they hold all its levels."""
    return [
        (np.r_[0, span.start + 1 : span.stop + 1], target.kind == "levels")
        for target, span in zip(block.targets, block.spans)
        if target.kind != "continuous"
    ]


def _rake(table: Floats, all_rows: bool, all_columns: bool) -> Floats:
    """Iterative proportional fitting of a table to the margins in its first column and row."""
    table = table if all_rows else np.r_[table, table[:1] - table[1:]]
    table = table if all_columns else np.c_[table, table[:, 0] - table[:, 1]]
    rows, columns = table[1:, :1], table[:1, 1:]
    cells = np.maximum(table[1:, 1:], 1e-3 * rows * columns) + 1e-300  # an empty cell cannot grow
    for _ in range(2000):
        cells *= rows / cells.sum(axis=1, keepdims=True).clip(1e-300)
        totals = cells.sum(axis=0, keepdims=True)
        cells *= columns / totals.clip(1e-300)
        if np.abs(totals - columns).max() < 1e-13:
            break
    return cells
