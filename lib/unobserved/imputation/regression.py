"""Predictions under a random draw of a regression's parameters, which makes imputation proper.

A draw is the estimate plus a multiplier bootstrap of its scores u,

    β* = β̂ + A⁻¹ Σ_c z_c Σ_{i in c} wᵢ uᵢ,        z_c ~ N(0, 1),

so its variance is the sandwich, and holds with weights, clusters and unequal variances. With k
terms and n rows, a ridge of k²/n is slight until the terms are nearly as many as the rows.
"""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

from unobserved.core.sample import group_sums
from unobserved.imputation.data import Task
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.logit import information, softmax
from unobserved.numerics.normal import invert

_LOGIT_PRECISION = 0.02  # a prior sd of 7 keeps a separated category finite
MAX_LOGIT_SIZE = 300  # coefficients; a larger model gives way to discriminant analysis


def bootstrap_weights(
    weights: Floats, cluster: Ints | None, rng: np.random.Generator, *, wide: bool = False
) -> Floats:
    """The weights under a Bayesian bootstrap of rows or clusters (Rubin 1981), with mean 1.

    `wide` doubles their variance.
    """
    count = len(weights) if cluster is None else cluster.max() + 1
    gamma = rng.standard_normal(count) ** 2 if wide else rng.standard_exponential(count)
    drawn = weights * (gamma if cluster is None else gamma[cluster])
    return drawn / drawn.mean()


def _multipliers(weights: Floats, cluster: Ints | None, rng: np.random.Generator) -> Floats:
    if cluster is None:
        return weights * rng.standard_normal(len(weights))
    return weights * rng.standard_normal(cluster.max() + 1)[cluster]


def draw_line(
    x: Floats, y: Floats, weights: Floats, cluster: Ints | None, rng: np.random.Generator
) -> tuple[Floats, float]:
    """A draw of the coefficients and of the residual variance. The first term is not shrunk."""
    n, k = x.shape
    roots = np.sqrt(weights)
    weighted = x.T * roots
    gram, moments = weighted @ weighted.T, weighted @ (roots * y)
    ridge = np.eye(k) * (k * k / n)
    ridge[0, 0] = 0
    # The ridge is a prior on the signal, so it falls with the share of the variance that is noise.
    residuals = y - x @ dposv(gram + ridge, moments)[1]
    noise = residuals @ residuals / max(y @ y - y.sum() ** 2 / n, 1e-300)
    ridge *= min(max(noise * n / max(n - k, n / 2), 1e-4), 1)
    inverse = invert(gram + ridge)[0]
    coef = inverse @ moments
    residuals = y - x @ coef
    leverage = np.einsum("ji,ji->i", inverse @ weighted, weighted).clip(0)
    df = max(n - leverage.sum(), 2)
    variance = weights @ residuals**2 / df
    # A residual lacks the share of its variance that its own row's leverage took.
    if cluster is None:
        scores = np.sqrt(residuals**2 + variance * leverage) * _multipliers(weights, None, rng)
    else:
        scores = residuals * _multipliers(weights, cluster, rng)
        scores += np.sqrt(variance * leverage) * _multipliers(weights, None, rng)
    prior = np.sqrt(variance * ridge.diagonal()) * rng.standard_normal(k)
    spread = df / rng.chisquare(df)
    return coef + np.sqrt(spread) * (inverse @ (scores @ x + prior)), variance * spread


def predict_numbers(task: Task, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Drawn means for the observed rows and for the new, and the variance about them.

    With clusters there are two regressions, within and between, and a drawn intercept for each
    cluster (van Buuren 2018, chapter 7).
    """
    centre = task.y.mean()
    x, y, new, weights = task.x, task.y - centre, task.new, task.weights
    if task.cluster is None or task.new_cluster is None:
        coef, variance = draw_line(x, y, weights, None, rng)
        return x @ coef + centre, new @ coef + centre, variance

    cluster, both = task.cluster, np.r_[task.cluster, task.new_cluster]
    count = both.max() + 1
    every = np.maximum(np.bincount(both), 1)
    sizes = np.bincount(cluster, minlength=count)
    totals = np.maximum(np.bincount(cluster, weights, count), 1e-300)
    n, rows = len(y), np.empty((len(both), x.shape[1]))  # row by row, as `group_sums` reads them
    rows[:n], rows[n:] = x, new
    means = group_sums(both, rows) / every[:, None]
    apart = rows[:n] - means[cluster]
    varying = np.einsum("ij,ij->j", apart, apart) > 1e-9
    varying[0] = True
    x, new = np.split(rows.compress(varying, axis=1), [n])

    # The slopes are those within clusters, unless too few rows share a cluster to tell them.
    seen = sizes > 0
    within = max(len(y) - int(seen.sum()), 1)
    xy = np.column_stack([x, y])
    pull = (1 - np.sqrt(min(2 * x.shape[1] / within, 1))) / totals
    xy -= group_sums(cluster, xy * (weights * pull[cluster])[:, None])[cluster]
    slopes = draw_line(xy[:, :-1], xy[:, -1], weights, cluster, rng)[0]
    residuals = y - x @ slopes
    levels = np.bincount(cluster, weights * residuals, count) / totals
    errors = residuals - levels[cluster]
    variance = float(weights @ errors**2 / within)
    noise = variance * np.bincount(cluster, weights**2, count)[seen] / totals[seen] ** 2

    typical = totals[seen] / sizes[seen]
    coef, scatter = draw_line(means[seen], levels[seen], typical / typical.mean(), None, rng)
    between = max(scatter - noise.mean(), scatter / 50)
    trust = np.zeros(count)
    trust[seen] = between / np.maximum(between + noise, 1e-300)
    effects = centre + trust * levels + (1 - trust) * (means @ coef)
    effects += np.sqrt(between * (1 - trust)) * rng.standard_normal(count)
    return x @ slopes + effects[cluster], new @ slopes + effects[task.new_cluster], variance


def predict_levels(task: Task, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Drawn chances of each level, as (levels, rows), for the observed rows and for the new."""
    small = (task.levels - 1) * task.x.shape[1] <= MAX_LOGIT_SIZE
    coef = _draw_logit(task, rng) if small else _draw_discriminant(task, rng)
    return softmax(coef @ task.x.T)[0], softmax(coef @ task.new.T)[0]


def _draw_logit(task: Task, rng: np.random.Generator) -> Floats:
    """Newton's method starts from the last visit's fit, and keeps its curvature while it serves."""
    x, weights, memory = task.x, task.weights, task.memory
    n, k = x.shape
    outcome = task.outcomes[1:]
    ridge = np.full(k, _LOGIT_PRECISION + k * k / n / 4)
    ridge[0] = _LOGIT_PRECISION

    def fit(coef: Floats) -> tuple[float, Floats]:
        logits = coef @ x.T
        chances, totals = softmax(logits, base=True)
        loglik = weights @ ((outcome * logits).sum(axis=0) - totals)
        return loglik - np.vdot(coef, ridge * coef) / 2, chances

    def solve(slope: Floats) -> Floats:
        return dpotrs(memory["root"], slope.ravel(), lower=True)[0].reshape(slope.shape)

    coef, cold = np.zeros((len(outcome), k)), "logit" not in memory
    if not cold:  # terms that are new since then start at 0
        coef[:, : memory["logit"].shape[1]] = memory["logit"]
    (value, chances), distance = fit(coef), np.inf
    for _ in range(50):
        slope = (outcome - chances) * weights @ x - ridge * coef
        if cold or "root" not in memory or np.vdot(solve(slope), slope) > distance / 3:
            memory["root"] = _curvature_root(x, chances, weights, ridge)
        step = solve(slope)
        if (distance := float(np.vdot(step, slope))) < 0.05 * step.size:  # far within an se
            coef = coef + step
            break
        while (trial := fit(coef + step))[0] < value:
            step /= 2
        coef, (value, chances) = coef + step, trial
    memory["logit"] = coef
    scores = (outcome - chances) * _multipliers(weights, task.cluster, rng) @ x
    return np.vstack([np.zeros(k), coef + solve(scores) * np.sqrt(n / max(n - k, n / 2))])


def _curvature_root(x: Floats, chances: Floats, weights: Floats, ridge: Floats) -> Floats:
    """The Cholesky factor of a logit's curvature, summed in single precision where that will do."""
    prior = np.diag(np.tile(ridge, len(chances)))
    scaled = (x * np.sqrt(weights)[:, None]).astype(np.float32)
    try:
        return np.linalg.cholesky(information(scaled, chances.astype(np.float32)) + prior)
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(information(x, chances, weights) + prior)


def _draw_discriminant(task: Task, rng: np.random.Generator) -> Floats:
    """Linear discriminant analysis, under bootstrap weights."""
    x, codes = task.x[:, 1:], task.y.astype(np.intp)
    n, k = x.shape
    weights = bootstrap_weights(task.weights, task.cluster, rng)
    sizes = np.bincount(codes, weights, task.levels) + 1e-12
    means = group_sums(codes, x * weights[:, None]) / (sizes[:, None] + 1)  # rare levels shrink
    within = x - means[codes]
    slopes = np.linalg.solve((within.T * weights @ within + k * np.eye(k) / 10) / n, means.T).T
    return np.column_stack([np.log(sizes) - (means * slopes).sum(axis=1) / 2, slopes])
