"""What a linear regression misses: a better scale, and products of its terms.

Each is sought in a sample of a large table's rows, so that time grows as the rows do.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from unobserved.imputation.data import Task
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import invert

_CELLS, _LEAST_ROWS, _MOST_ROWS = 160_000, 2_000, 10_000  # to search in
_CROWDED = 0.75  # standard deviations
_SHORT_LIST = 60
_FALSE_PRODUCTS = 4  # how many may be expected to pass by chance, among many pairs
_CLIP = 3.5  # standard deviations; an outlier's square would be a term of its own


def some_rows(task: Task, rng: np.random.Generator) -> slice | Ints:
    """All the observed rows, or a sample that is enough to search in."""
    n, k = task.x.shape
    size = min(max(_CELLS // k, _LEAST_ROWS), _MOST_ROWS)
    return slice(None) if n <= size else np.sort(rng.choice(n, size, replace=False))


def _least_squares(x: Floats) -> Callable[[Floats], Floats]:
    """A function from (columns, rows) values to their fitted values."""
    inverse = invert(x.T @ x + 1e-3 * np.eye(x.shape[1]))[0]
    return lambda y: y @ x @ inverse @ x.T


def best_scale(task: Task) -> Task:
    """The task with a skewed column as normal scores, if a line then predicts them better."""
    if task.support.knots is None:
        return task
    scores = task.support.scores(task.y)
    plain, bent = _least_squares(task.x)(np.array([task.y, scores]))
    if np.var(scores - task.support.scores(plain)) <= np.var(scores - bent):
        return task
    return replace(task, y=scores)


def gaps_crowd(task: Task) -> bool:
    """Whether the new rows' predictions lie well to one side of the observed rows'."""
    x = task.x
    coef = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), task.y @ x)
    fitted = x @ coef
    return bool(abs((task.new @ coef).mean() - fitted.mean()) > _CROWDED * fitted.std())


def find_products(
    task: Task, outcomes: Floats, most: int, rng: np.random.Generator, fitted: Floats | None = None
) -> Ints:
    """Up to `most` pairs of terms, the best first, whose products explain `outcomes`.

    They are `fitted` by least squares unless given. Score tests of all pairs give a short list,
    and forward selection takes from it.
    """
    n, k = task.x.shape
    most = min(most, n // 20 - k // 4)
    if most < 1 or k < 2:
        return np.empty((0, 2), dtype=np.intp)
    rows = some_rows(task, rng)
    x, outcomes = task.x.T[:, rows].T, outcomes[:, rows]
    residuals = outcomes - (0 if fitted is None else fitted[:, rows])
    fit = _least_squares(x)
    residuals -= fit(residuals)
    terms = x.T[1:].astype(np.float32).clip(-_CLIP, _CLIP)  # single precision is enough to screen
    errors = (residuals / (residuals.std() or 1)).astype(np.float32)
    squares = terms**2 * np.sqrt((errors**2 + 0.25).sum(axis=0))
    tests = sum(((terms * each) @ terms.T) ** 2 for each in errors) / (squares @ squares.T + 1e-9)
    pairs = np.array(np.triu_indices(k - 1))
    listed = pairs[:, np.argsort(-tests[tuple(pairs)])[:_SHORT_LIST]]
    candidates = (terms[listed[0]] * terms[listed[1]]).astype(float)
    needed = chdtri(len(residuals), min(_FALSE_PRODUCTS / pairs.shape[1], 0.02))
    chosen = _forward(candidates - fit(candidates), residuals, most, needed)
    return 1 + listed.T[chosen]


def products(x: Floats, pairs: Ints) -> Floats:
    """The product of each pair of terms, as (pairs, rows)."""
    factors, places = np.unique(pairs.ravel(), return_inverse=True)
    terms = x.T[factors].clip(-_CLIP, _CLIP)
    return terms[places[::2]] * terms[places[1::2]]


def with_terms(task: Task, old: Floats, new: Floats) -> Task:
    """The task with further (terms, rows) predictors, for its observed and its new rows."""
    centre = old.mean(axis=1, keepdims=True)
    x, wanted = np.vstack([task.x.T, old - centre]), np.vstack([task.new.T, new - centre])
    return replace(task, x=x.T, new=wanted.T)


def with_products(task: Task, pairs: Ints) -> Task:
    return with_terms(task, products(task.x, pairs), products(task.new, pairs))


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
