"""The ways to impute one column. Each is a function of a `Task` and a random generator.

For numbers it returns a draw for each new row. For a category it returns the chances of the
levels, as (levels, new rows), and the caller draws.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from unobserved.imputation.curves import best_scale, find_products, gaps_crowd, products
from unobserved.imputation.data import MAX_DUMMIES, Task
from unobserved.imputation.moderation import moderated
from unobserved.imputation.regression import (
    MAX_LOGIT_SIZE,
    bootstrap_weights,
    predict_levels,
    predict_numbers,
)
from unobserved.imputation.tree import tree_leaves
from unobserved.numerics.arrays import Floats, Ints

Method: TypeAlias = Callable[[Task, np.random.Generator], Floats]


_PRODUCTS = 25  # the most that a regression of numbers may gain
_LOGIT_PRODUCTS = 8
_LEAF_PRIOR = 14.0  # how many rows a logit counts for, beside those in a leaf


def auto(task: Task, rng: np.random.Generator) -> Floats:
    """`linear`, with the curves and interactions that the data show.

    The regression gains the best squares and products of its terms. Where a third column moderates
    a number's effect, its mean and spread follow that. A tree on what is still missed then groups
    the rows: a number's donor comes from its own leaf, and a category's chances lean toward the
    levels seen there. Curves that must reach gaps crowded at one end are `bagged`.
    """
    if task.levels > MAX_DUMMIES:  # a leaf would hold too few of each
        return linear(task, rng)
    if task.levels:
        outcomes = task.outcomes
        room = min(_LOGIT_PRODUCTS, (MAX_LOGIT_SIZE // (task.levels - 1) - task.levels) // 3)
        fitted, predicted = predict_levels(task, rng)
        if len(pairs := find_products(task, outcomes[1:], room, rng, fitted[1:])):
            fitted, predicted = predict_levels(_second_logit(task, fitted, predicted, pairs), rng)
        leaves = tree_leaves(task, outcomes, fitted, predicted, rng)
        predicted = _recalibrate(task, fitted, predicted, leaves, _LEAF_PRIOR, rng)
        return _within_clusters(task, fitted, predicted, rng)
    scaled, pairs = _choose_curves(task, rng)
    if len(pairs) and task.cluster is None and gaps_crowd(task):
        return bagged(task, rng)
    return _draw_numbers(task, scaled, pairs, rng)


def bagged(task: Task, rng: np.random.Generator) -> Floats:
    """`auto` on a bootstrap sample, so that the draws also differ by its choice of curves.

    That choice decides the far ends of a column, where gaps crowd and a slope is settled. Repeated
    rows would pass for likeness within a cluster, so clustered rows are left as they are.
    """
    if task.levels or task.cluster is not None:
        return auto(task, rng)
    rows = rng.integers(len(task.y), size=len(task.y))
    weights = task.weights[rows] / task.weights[rows].mean()
    task = replace(task, y=task.y[rows], x=task.x[rows], weights=weights)
    return _draw_numbers(task, *_choose_curves(task, rng), rng)


def _choose_curves(task: Task, rng: np.random.Generator) -> tuple[Task, Ints]:
    scaled = best_scale(task)
    return scaled, find_products(scaled, scaled.y[None], _PRODUCTS, rng)


def _draw_numbers(task: Task, scaled: Task, pairs: Ints, rng: np.random.Generator) -> Floats:
    wide, spread, new_spread = moderated(scaled, pairs, rng)
    fitted, predicted, _ = predict_numbers(wide, rng)
    leaves = tree_leaves(task, scaled.y[None], fitted[None], predicted[None], rng)
    donors = _match(task, fitted, predicted, leaves, rng)
    moved = predicted + ((scaled.y - fitted) / spread)[donors] * new_spread
    return _possible(task, donors, moved if scaled is task else task.support.unscores(moved), rng)


def _second_logit(task: Task, fitted: Floats, predicted: Floats, pairs: Ints) -> Task:
    """A small logit on the first one's log odds, the products of `pairs`, and their factors."""

    def terms(x: Floats, chances: Floats) -> Floats:
        logs = np.log(chances + 1e-12)
        return np.vstack([x.T[0], logs[1:] - logs[0], x.T[np.unique(pairs)], products(x, pairs)]).T

    x, new = terms(task.x, fitted), terms(task.new, predicted)
    return replace(task, x=x, new=new, memory={"logit": np.eye(task.levels)[1:]})


def linear(task: Task, rng: np.random.Generator) -> Floats:
    """A regression's prediction plus a neighbour's residual, or a multinomial logit's chances.

    These local residual draws (Schenker and Taylor 1996) keep a column's shape as predictive mean
    matching does, but can pass the observed range where the gaps lie beyond it.
    """
    if task.levels:
        return _within_clusters(task, *predict_levels(task, rng), rng)
    fitted, predicted, _ = predict_numbers(task, rng)
    donors = _match(task, fitted, predicted, np.zeros(len(fitted) + len(predicted), np.intp), rng)
    return _possible(task, donors, task.y[donors] + predicted - fitted[donors], rng)


def normal(task: Task, rng: np.random.Generator) -> Floats:
    """A regression's prediction plus normal noise, brought within the column's possible values."""
    if task.levels:
        return linear(task, rng)
    _, predicted, variance = predict_numbers(task, rng)
    return task.support.nearest(rng.normal(predicted, np.sqrt(variance)), rng)


METHODS: dict[str, Method] = {"auto": auto, "linear": linear, "normal": normal}


def draw_levels(scores: Floats, rng: np.random.Generator) -> Ints:
    """For each column of `scores`, a row drawn with chances in proportion to them."""
    totals = scores.cumsum(axis=0)
    return (totals < rng.random(totals.shape[1]) * totals[-1]).sum(axis=0)


def _match(
    task: Task, fitted: Floats, predicted: Floats, groups: Ints, rng: np.random.Generator
) -> Ints:
    """For each new row, a donor in its group with a near prediction, under bootstrap weights."""
    n, both = len(fitted), np.concatenate([fitted, predicted])
    # One key sorts by group and then by prediction, and breaks ties at random.
    keys = 2 * groups + (both - both.min()) / (np.ptp(both) or 1) + 1e-9 * rng.random(len(both))
    order = np.argsort(keys[:n])
    # The donors lie along a line, each as long as its weight; a row picks a point near its own.
    # A choice among so few passes on only about half of the weights' variance, so that is doubled.
    line = np.zeros(n + 1)
    np.cumsum(bootstrap_weights(task.weights, task.cluster, rng, wide=True)[order], out=line[1:])
    sizes = np.bincount(groups[:n])
    last, size = sizes.cumsum()[groups[n:]], sizes[groups[n:]]
    low, high = line[last - size], line[last]
    reach = np.minimum(np.maximum(2, np.sqrt(size) / 3) / size, 0.5) * (high - low)
    centre = line[np.searchsorted(keys[order], keys[n:])].clip(low + reach, high - reach)
    places = np.searchsorted(line, centre + reach * rng.uniform(-1, 1, len(centre))) - 1
    return order[places.clip(last - size, last - 1)]


def _possible(task: Task, donors: Ints, moved: Floats, rng: np.random.Generator) -> Floats:
    """The donors' `moved` values, as the column can hold them. A spike, such as 0, stays put."""
    given = task.y[donors]
    stays = (given[:, None] == task.support.spikes).any(axis=1)
    return np.where(stays, given, task.support.nearest(moved, rng))


def _within_clusters(
    task: Task, fitted: Floats, predicted: Floats, rng: np.random.Generator
) -> Floats:
    """The chances, given how alike the rows of a cluster are."""
    if task.cluster is None or task.new_cluster is None:
        return predicted
    count = int(task.cluster.max()) + 1
    residuals = task.outcomes - fitted
    squares, sizes = (residuals**2).sum(), np.bincount(task.cluster)
    pairs = (_totals(task.cluster, residuals, count) ** 2).sum() - squares
    correlation = pairs / (squares * (sizes @ (sizes - 1)) / len(task.y) + 1e-12)
    prior = 1 / float(np.clip(correlation, 1e-4, 0.95)) - 1
    return _recalibrate(task, fitted, predicted, np.r_[task.cluster, task.new_cluster], prior, rng)


def _recalibrate(
    task: Task,
    fitted: Floats,
    predicted: Floats,
    groups: Ints,
    prior: float,
    rng: np.random.Generator,
) -> Floats:
    """Scale the chances by each group's drawn ratio of observed to expected counts.

    It is a Dirichlet-multinomial posterior, in which the regression counts for `prior` rows.
    """
    old, new, count = groups[: len(task.y)], groups[len(task.y) :], int(groups.max()) + 1
    sizes = np.bincount(old, minlength=count)
    weights = task.weights * (sizes / np.bincount(old, task.weights, count).clip(1e-300))[old]
    start = (
        prior * _totals(new, predicted, count) / np.bincount(new, minlength=count).clip(1) + 1e-9
    )
    observed = rng.standard_gamma(start + _totals(old, task.outcomes * weights, count)) + 1e-200
    chances = predicted * (observed / (start + _totals(old, fitted * weights, count)))[:, new]
    return chances / chances.sum(axis=0)


def _totals(groups: Ints, values: Floats, count: int) -> Floats:
    return np.array([np.bincount(groups, row, count) for row in values])
