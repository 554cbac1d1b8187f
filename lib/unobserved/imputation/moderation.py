"""A column whose effect on another is moderated by a third.

If y = a(z) + b(z) x + e, a row tells the more of x the steeper its slope b(z). So x, given the
rest, is no regression with a product in it. With x ~ N(μ(z), τ²) and e ~ N(0, σ²) it is

    x ~ N(η / λ, 1 / λ),        η = μ / τ² + b (y − a) / σ²,        λ = 1 / τ² + b² / σ².

Both η and λ are linear in the terms and their products, and the likelihood is concave in them.
"""

import itertools

import numpy as np

from unobserved.imputation.curves import products, some_rows, with_products, with_terms
from unobserved.imputation.data import Task
from unobserved.numerics.arrays import Floats, Ints

_PAIRS = 2  # the best products, whose factors may be moderators
_GAIN = 2.0  # in log likelihood, that each coefficient of λ must bring


def moderated(task: Task, pairs: Ints, rng: np.random.Generator) -> tuple[Task, Floats, Floats]:
    """The task with the products of `pairs`, and each observed and each new row's relative spread.

    Where λ clearly varies, η / λ is one more term.
    """
    wide, n = with_products(task, pairs), len(task.y)
    plain = wide, np.ones(n), np.ones(len(task.new))
    if not len(pairs) or _one_column(task.x.T[pairs[:_PAIRS].ravel()]):  # a curve has no moderator
        return plain
    factors = np.unique(np.r_[0, pairs[:_PAIRS].ravel()])
    quadratic = np.array(list(itertools.combinations_with_replacement(factors, 2)))
    old, new = products(task.x, quadratic), products(task.new, quadratic)
    rows, y = some_rows(task, rng), (task.y - task.y.mean()) / (task.y.std() or 1)
    terms = np.vstack([wide.x.T[:, rows], old[:, rows]])
    beta, gamma, gain = _fit(y[rows], terms, old[:, rows])
    if gain < _GAIN * len(gamma):
        return plain
    least, k = np.quantile(gamma @ old[:, rows], 0.01), wide.x.shape[1]

    def predict(x: Floats, b: Floats) -> tuple[Floats, Floats]:
        precision = (gamma @ b).clip(least)
        mean = (x @ beta[:k] + beta[k:] @ b) / precision
        return mean.clip(y.min(), y.max())[None], precision**-0.5

    (mean, spread), (new_mean, new_spread) = predict(wide.x, old), predict(wide.new, new)
    return with_terms(wide, mean, new_mean), spread, new_spread


def _one_column(terms: Floats) -> bool:
    """Whether these terms order the rows alike, as a column and its normal scores do."""
    high = terms > np.median(terms, axis=1, keepdims=True)
    return bool((high != high[0]).sum(axis=1).max() <= 0.1 * high[0].sum())


def _fit(y: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats, float]:
    """β and γ in η = βa and λ = γb, and the gain in log likelihood over a constant λ.

    Given γ, β is a weighted regression's. γ takes Newton's steps.
    """

    def profile(gamma: Floats) -> tuple[float, Floats, Floats]:
        precision = gamma @ b
        scaled = a / np.sqrt(precision)
        gram = scaled @ scaled.T
        gram += 1e-7 * gram[0, 0] * np.eye(len(a))
        beta = np.linalg.solve(gram, a @ y)
        return (
            np.sum(np.log(precision) - precision * (y - beta @ a / precision) ** 2) / 2,
            beta,
            gram,
        )

    gamma = np.eye(len(b))[0]
    _, beta, gram = profile(gamma)
    noise = np.mean((y - beta @ a) ** 2) + 1e-6
    gamma, beta, gram = gamma / noise, beta / noise, gram * noise
    start = value = -len(y) * (np.log(noise) + 1) / 2
    for _ in range(6):
        variance = 1 / (gamma @ b)
        mean = beta @ a * variance
        slope = b @ (variance + mean**2 - y**2) / 2
        cross = a @ (b * (mean * variance)).T
        curvature = b * (variance / 2 + mean**2) * variance @ b.T
        curvature += 1e-6 * curvature[0, 0] * np.eye(len(b))
        step = np.linalg.solve(curvature - cross.T @ np.linalg.solve(gram, cross), slope)
        if step @ slope < 2:
            break
        step /= max(1, np.max(-step @ b * variance) / 0.8)  # λ stays above 0
        if (trial := profile(gamma + step))[0] < value:
            break
        gamma, (value, beta, gram) = gamma + step, trial
    return beta, gamma, value - start
