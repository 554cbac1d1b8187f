"""The ways to impute one column. Each is a function of a `Task` and a random generator.

For numbers it returns a draw for each new row. For a category it returns the chances of the
levels, as (levels, new rows), and the caller draws.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from unobserved.imputation.data import Task
from unobserved.imputation.regression import bootstrap_weights, predict_levels, predict_numbers
from unobserved.numerics.arrays import Floats, Ints

Method: TypeAlias = Callable[[Task, np.random.Generator], Floats]


K = {
    "leaf": 20,
    "gain": 0.0,
    "cleaf": 20,
    "cgain": 0.0,
    "prior": 10.0,
    "feats": 1.0,
    "rank": 0,
    "boost": 0,
    "splitter": "random",
    "reach": 0.5,
    "minreach": 3,
}


def auto(task: Task, rng: np.random.Generator) -> Floats:
    """`linear`, within the leaves of a random tree grown on its residuals."""
    if task.levels:
        fitted, predicted = predict_levels(task, rng)
        residuals = (task.y == np.arange(task.levels)[:, None]) - fitted
        leaves = _leaves(task, residuals, fitted, predicted, rng, K["cleaf"], K["cgain"])
        predicted = _recalibrate(task, fitted, predicted, leaves, K["prior"], rng)
        return _within_clusters(task, fitted, predicted, rng)
    fitted, predicted, _ = predict_numbers(task, rng)
    leaves = _leaves(
        task, (task.y - fitted)[None], fitted[None], predicted[None], rng, K["leaf"], K["gain"]
    )
    return _borrow(task, fitted, predicted, leaves, rng)


def _leaves(task, residuals, fitted, predicted, rng, leaf, gain):
    from sklearn.tree import DecisionTreeRegressor

    x = np.vstack([task.x.T[1:], fitted], dtype=np.float32).T
    new = np.hstack([task.new[:, 1:], predicted.T], dtype=np.float32)
    y = residuals.T / (residuals.std() or 1)
    tree = DecisionTreeRegressor(
        splitter=K["splitter"],
        min_samples_leaf=leaf,
        min_impurity_decrease=gain / len(y),
        max_features=K["feats"],
        random_state=int(rng.integers(2**31)),
    )
    tree.fit(x, y, check_input=False)
    return tree.apply(np.vstack([x, new]))


def linear(task: Task, rng: np.random.Generator) -> Floats:
    """A regression's prediction plus a neighbour's residual, or a multinomial logit's chances."""
    if task.levels:
        return _within_clusters(task, *predict_levels(task, rng), rng)
    fitted, predicted, _ = predict_numbers(task, rng)
    return _borrow(task, fitted, predicted, np.zeros(len(fitted) + len(predicted), np.intp), rng)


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


def _borrow(
    task: Task, fitted: Floats, predicted: Floats, groups: Ints, rng: np.random.Generator
) -> Floats:
    """Local residual draws (Schenker and Taylor 1996), from donors in the row's own group.

    The donor is one of those whose predictions are nearest, chosen under bootstrap weights. Its
    value moves by the difference of the two predictions, so draws can pass the observed range.
    """
    n, both = len(fitted), np.concatenate([fitted, predicted])
    # One key sorts by group and then by prediction, and breaks ties at random.
    keys = 2 * groups + (both - both.min()) / (np.ptp(both) or 1) + 1e-9 * rng.random(len(both))
    order = np.argsort(keys[:n])
    weights = bootstrap_weights(task.weights, task.cluster, rng)
    passed = np.concatenate([[0], np.cumsum(weights[order])])
    ends = np.concatenate([[0], np.cumsum(np.bincount(groups[:n]))])
    first, last = ends[groups[n:]], ends[groups[n:] + 1]
    low, high = passed[first], passed[last]
    reach = np.minimum(
        np.maximum(K["minreach"], np.sqrt(last - first) * K["reach"]) / (last - first), 0.5
    ) * (high - low)
    centre = passed[np.searchsorted(keys[order], keys[n:])].clip(low + reach, high - reach)
    places = np.searchsorted(passed, centre + reach * rng.uniform(-1, 1, len(centre))) - 1
    donors = order[places.clip(first, last - 1)]
    given = task.y[donors]
    moved = given + predicted - fitted[donors]
    stays = (given[:, None] == task.support.spikes).any(axis=1)
    return np.where(stays, given, task.support.nearest(moved, rng))


def _within_clusters(
    task: Task, fitted: Floats, predicted: Floats, rng: np.random.Generator
) -> Floats:
    """The chances, given how alike the rows of a cluster are."""
    if task.cluster is None or task.new_cluster is None:
        return predicted
    count = max(task.cluster.max(), task.new_cluster.max()) + 1
    residuals = (task.y == np.arange(task.levels)[:, None]) - fitted
    squares, sizes = (residuals**2).sum(), np.bincount(task.cluster)
    pairs = (_totals(task.cluster, residuals, count) ** 2).sum() - squares
    correlation = pairs / max(squares * (sizes @ (sizes - 1)) / len(task.y), 1e-12)
    prior = 1 / np.clip(correlation, 1e-4, 0.95) - 1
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
    old, new, count = groups[: len(task.y)], groups[len(task.y) :], groups.max() + 1
    sizes = np.bincount(old, minlength=count)
    weights = task.weights * (sizes / np.bincount(old, task.weights, count).clip(1e-300))[old]
    outcome = task.y == np.arange(task.levels)[:, None]
    start = (
        prior * _totals(new, predicted, count) / np.bincount(new, minlength=count).clip(1) + 1e-9
    )
    observed = rng.standard_gamma(start + _totals(old, outcome * weights, count)) + 1e-200
    chances = predicted * (observed / (start + _totals(old, fitted * weights, count)))[:, new]
    return chances / chances.sum(axis=0)


def _totals(groups: Ints, values: Floats, count: int) -> Floats:
    return np.array([np.bincount(groups, row, count) for row in values])
