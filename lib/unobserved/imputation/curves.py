"""What a linear regression misses: a better scale, products of its terms, and a tree's leaves.

Each is sought in at most `_ROWS` of the observed rows, so that time grows as the rows do.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from unobserved.imputation.data import Task
from unobserved.numerics.arrays import Floats, Ints

_ROWS = 5_000
_SHORT_LIST = 60
_FALSE_PRODUCTS = 4  # how many may be expected to pass by chance, among many pairs
_CLIP = 3.5  # standard deviations; an outlier's square would be a term of its own
_LEAF = 12
_TRIED = 24  # terms at each split


def _some(rows: int, rng: np.random.Generator) -> slice | Ints:
    return slice(None) if rows <= _ROWS else np.sort(rng.choice(rows, _ROWS, replace=False))


def _least_squares(x: Floats, y: Floats) -> Floats:
    """The fitted values of each row of `y`."""
    return y @ x @ np.linalg.inv(x.T @ x + 1e-3 * np.eye(x.shape[1])) @ x.T


def best_scale(task: Task) -> Task:
    """The task with a skewed column as normal scores, if a line then predicts them better."""
    if task.support.knots is None:
        return task
    scores = task.support.scores(task.y)
    plain, bent = _least_squares(task.x, np.array([task.y, scores]))
    if np.var(scores - task.support.scores(plain)) <= np.var(scores - bent):
        return task
    return replace(task, y=scores)


def with_products(
    task: Task, outcomes: Floats, most: int, rng: np.random.Generator, fitted: Floats | None = None
) -> Task:
    """The task with up to `most` more terms: the squares and products that explain `outcomes`.

    They are `fitted` by least squares unless given. Score tests of all pairs give a short list,
    and forward selection takes from it.
    """
    n, k = task.x.shape
    most = min(most, n // 20 - k // 4)
    if most < 1 or k < 2:
        return task
    rows = _some(n, rng)
    x, outcomes = task.x[rows], outcomes[:, rows]
    residuals = outcomes - (0 if fitted is None else fitted[:, rows])
    residuals -= _least_squares(x, residuals)
    terms = x.T[1:].clip(-_CLIP, _CLIP)
    squares = terms**2
    variances = (squares * (residuals**2 + residuals.var() / 4).sum(axis=0)) @ squares.T
    tests = sum(((terms * each) @ terms.T) ** 2 for each in residuals) / (variances + 1e-9)
    pairs = np.array(np.triu_indices(k - 1))
    listed = pairs[:, np.argsort(-tests[tuple(pairs)])[:_SHORT_LIST]]
    products = terms[listed[0]] * terms[listed[1]]
    needed = chdtri(len(residuals), min(_FALSE_PRODUCTS / pairs.shape[1], 0.02))
    chosen = _forward(products - _least_squares(x, products), residuals, most, needed)
    if not chosen:
        return task

    def widened(x: Floats) -> Floats:
        first, second = (x.T[1 + each].clip(-_CLIP, _CLIP) for each in listed[:, chosen])
        return np.vstack([x.T, first * second - products[chosen].mean(axis=1, keepdims=True)]).T

    return replace(task, x=widened(task.x), new=widened(task.new))


def _forward(candidates: Floats, residuals: Floats, most: int, needed: float) -> list[int]:
    """Candidates, one at a time, while the best one's χ² is as large as `needed`."""
    z = residuals / (residuals.std(axis=1, keepdims=True) + 1e-12)
    gram, scores = candidates @ candidates.T, candidates @ z.T
    # A term that rests on the rows with the largest errors must clear a higher bar.
    inflation = np.maximum(candidates**2 @ (z**2).mean(axis=0) / (gram.diagonal() + 1e-9), 1)
    chosen = []
    for _ in range(most):
        gains = (scores**2).sum(axis=1) / (gram.diagonal() + 1e-4 * z.shape[1]) / inflation
        if gains[best := int(gains.argmax())] < needed:
            break
        chosen.append(best)
        slopes = gram[best] / gram[best, best]
        scores, gram = scores - np.outer(slopes, scores[best]), gram - np.outer(slopes, gram[best])
    return chosen


def tree_leaves(
    task: Task, outcomes: Floats, fitted: Floats, predicted: Floats, rng: np.random.Generator
) -> Ints:
    """Each observed and then each new row's leaf, in a random tree grown on the residuals.

    One extremely randomised tree (Geurts, Ernst and Wehenkel 2006) is enough: the imputations
    together are the forest, and differ as its trees do.
    """
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    old = np.vstack([task.x.T[1:], fitted], dtype=np.float32).T
    new = np.vstack([task.new.T[1:], predicted], dtype=np.float32).T
    rows, residuals = _some(len(old), rng), (outcomes - fitted).T
    tree = ExtraTreeRegressor(
        min_samples_leaf=_LEAF,
        max_features=min(_TRIED, old.shape[1]),
        random_state=rng.integers(2**31),
    )
    with config_context(skip_parameter_validation=True):
        tree.fit(old[rows], residuals[rows] / (residuals.std() or 1), check_input=False)
    return np.concatenate([tree.tree_.apply(old), tree.tree_.apply(new)])
