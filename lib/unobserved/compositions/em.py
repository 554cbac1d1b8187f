"""Fitting by EM, with shrinkage.

One component has Σ = (S + κT) / (n + κ), where S is the expected scatter, and the target T has
independent parts and a common level. The strength κ is chosen by the marginal likelihood of S under
the prior Σ ~ inverse-Wishart(κT, κ + dimensions − 1): it is slight where the parts are tightly
related, and heavy in a small or wide table. A mixture's components are shrunk toward the
covariance that they share.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from unobserved.compositions.covariates import SPREAD
from unobserved.compositions.geometry import pivot_basis
from unobserved.compositions.model import Component, Evidence, Mixture, Posterior
from unobserved.compositions.totals import SUBSTITUTE
from unobserved.numerics.arrays import Floats

_STRENGTHS = np.geomspace(0.001, 1000, 41)
_FIT_POINTS, _SINGLE_POINTS, _MIXTURE_POINTS = 24, 256, 32
_TEMPERATURE = 1.3
_CATEGORY_FLOOR = 0.4 * SPREAD**2


@dataclass(frozen=True)
class ComponentFit:
    """One fitted component, and how the iteration ended."""

    component: Component
    converged: bool

    @property
    def mixture(self) -> Mixture:
        return Mixture((self.component,), np.ones(1), _SINGLE_POINTS)


def fit_normal(rows: Evidence, *, ratios: bool, max_iter: int, tol: float) -> ComponentFit:
    """The logistic normal, started from independent parts."""
    start = Component(*_target(rows), np.inf, rows.parts * ratios)
    return refit(rows, start, max_iter=max_iter, tol=tol, warm_up=3)


def refit(
    rows: Evidence,
    start: Component,
    *,
    max_iter: int,
    tol: float,
    weights: Floats | None = None,
    warm_up: int = 0,
) -> ComponentFit:
    """Iterate until the mean and covariance move by under `tol` a part, in the target's units.

    For the first `warm_up` steps κ is 1, so that a start at the target does not confirm itself.
    """
    mean, target = _target(rows)
    weights = np.ones(len(rows)) if weights is None else weights
    basis = np.eye(len(mean))[:, bool(start.ratios) :]
    if start.ratios:
        basis[: start.ratios, : start.ratios - 1] = pivot_basis(start.ratios)
    whiten = np.linalg.solve(np.linalg.cholesky(basis.T @ target @ basis), basis.T)
    informed = (rows.observed.mean() / len(mean)) ** 1.5  # roughly, what gaps leave of a covariance
    choose = _strength(informed * len(rows), len(whiten))
    current, converged = start, False
    strength, pace, before = 1.0, 1.0, np.empty(0)
    for step in range(max_iter):
        posterior = current.given(rows, weights, points=_FIT_POINTS, variances=False)
        mean, scatter = _moments(posterior, start)
        count = posterior.weights.sum()
        if settled := step >= warm_up:
            # Filled gaps echo the current fit, and must not count as evidence for it.
            fresh = scatter - (1 - informed) * count * current.cov
            strength = choose(np.linalg.eigvalsh(whiten @ fresh @ whiten.T).clip(min=0))
        cov = (scatter + strength * target) / (count + strength)
        # A part that is hardly ever measured can otherwise run off toward zero, ever more widely.
        held = np.sqrt(np.minimum(1, 25 * (1 + target.diagonal()) / cov.diagonal()))
        cov *= np.outer(held, held)
        shift, change = mean - current.mean, cov - current.cov
        move = np.append(whiten @ shift, whiten @ change @ whiten.T)
        # Numerical integration can leave the iteration circling, so each reversal slows it.
        pace *= 0.7 if step > warm_up + 1 and move @ before < 0 else 1
        current = replace(start, mean=current.mean + pace * shift, cov=current.cov + pace * change)
        before = move
        if converged := settled and bool(pace * np.linalg.norm(move) < tol * len(mean) ** 0.5):
            break
    return ComponentFit(current, converged)


def start_mixture(logs: Floats, base: Component, size: int, rng: np.random.Generator) -> Mixture:
    """Components at the centres of a few k-means steps on completed rows, half whitened."""
    cov, logs = base.project(base.project(base.cov).T), base.project(logs)
    variance, axes = np.linalg.eigh(cov)
    z = (logs - logs.mean(axis=0)) @ axes / variance.clip(min=1e-6 * variance.max()) ** 0.25
    centres = z[rng.choice(len(z), size, replace=False)]
    for _ in range(3):
        nearest = np.argmin((centres**2).sum(axis=1) - 2 * z @ centres.T, axis=1)
        members = (nearest == np.unique(nearest)[:, None]).astype(float)
        counts = members.sum(axis=1, keepdims=True)
        centres = members @ z / counts
    means = members @ logs / counts
    within = logs - members.T @ means
    cov = 0.8 * within.T @ within / len(z) + 0.1 * cov
    components = tuple(replace(base, mean=mean, cov=cov) for mean in means)
    return Mixture(components, counts.ravel() / len(z), _MIXTURE_POINTS, _TEMPERATURE)


def improve(
    mixture: Mixture, rows: Evidence, base: Component, steps: int, weights: Floats | float = 1.0
) -> Mixture:
    """Take a few EM steps. Mixtures stopped early, and then averaged, predict best."""
    strength = len(base.mean) / 2
    # Without a floor to their variance, components would collapse onto a category's few scores.
    few = [len(np.unique(scores)) <= 100 for scores in rows.logs[:, rows.parts :].T]
    floor = np.diag([0] * rows.parts + few) * _CATEGORY_FLOOR
    sorted_by = rows
    if rows.constrained:  # sorting rows by their expected non-detects is as good, and far quicker
        expected = base.given(rows, np.ones(len(rows)), points=_FIT_POINTS).logs
        sorted_by = rows.knowing(np.isfinite(rows.limits), expected)
    for _ in range(steps):
        own = list(mixture.given(rows, mixture.membership(sorted_by) * weights, variances=False))
        counts = np.array([shares.sum() for _, _, shares, _ in own])
        means, scatters = zip(*(_moments(posterior, base) for *_, posterior in own))
        target = 0.7 * sum(scatters) / counts.sum() + 0.3 * base.cov
        components = tuple(
            replace(base, mean=mean, cov=(scatter + strength * target) / (count + strength) + floor)
            for mean, scatter, count in zip(means, scatters, counts)
        )
        mixture = replace(mixture, components=components, shares=(counts + 1) / (counts + 1).sum())
    return mixture


def _moments(posterior: Posterior, model: Component) -> tuple[Floats, Floats]:
    """The weighted mean of the rows, and their expected scatter about it."""
    logs, weights = model.project(posterior.logs), posterior.weights
    mean = weights @ logs / weights.sum()
    rows = (logs - mean) * np.sqrt(weights)[:, None]
    return mean, rows.T @ rows + model.project(model.project(posterior.spread).T)


def _target(rows: Evidence) -> tuple[Floats, Floats]:
    """A rough mean, and the covariance of independent parts that share a level."""
    past = rows.limits + np.where(rows.above, -1, 1) * np.log(SUBSTITUTE)
    logs = np.where(np.isfinite(past), past, rows.logs)[:, : rows.parts]
    seen = ~np.isnan(logs)
    logs, by_part, by_row = np.where(seen, logs, 0), seen.sum(axis=0), seen.sum(axis=1)
    level = np.zeros((len(logs), 1))
    for _ in range(2):
        mean = ((logs - level) * seen).sum(axis=0) / by_part.clip(min=1)
        level = (((logs - mean) * seen).sum(axis=1) / by_row.clip(min=1))[:, None]
    squares = (((logs - mean - level) * seen) ** 2).sum(axis=0)
    usual = squares.sum() / by_part.sum() + 1e-8
    cov = SPREAD**2 * np.eye(rows.logs.shape[1])
    cov[: len(mean), : len(mean)] = (
        np.diag((squares + usual) / by_part.clip(min=1)) + level.var() + 1e-8
    )
    return np.pad(mean, (0, len(cov) - len(mean))), cov


def _strength(count: float, size: int) -> Callable[[Floats], float]:
    """A function from the eigenvalues of T⁻¹S to the most likely κ."""
    freedom, steps = size - 1 + _STRENGTHS, np.arange(size)[:, None]
    fixed = (gammaln((freedom + count - steps) / 2) - gammaln((freedom - steps) / 2)).sum(axis=0)
    fixed += freedom * size / 2 * np.log(_STRENGTHS)

    def choose(eigenvalues: Floats) -> float:
        evidence = fixed - (freedom + count) / 2 * np.log(_STRENGTHS + eigenvalues[:, None]).sum(0)
        odds = np.exp(evidence - evidence.max())  # a mean moves smoothly, where a maximum jumps
        return float(np.exp(odds @ np.log(_STRENGTHS) / odds.sum()))

    return choose
