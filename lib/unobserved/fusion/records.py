"""A fused file: the right file's respondents, each with a set of left answers.

A hot deck hands over its donors' answers. The other methods draw one target at a time, each from
its model's probabilities, moved by a regression on the residuals that are known or already drawn.
That keeps the correlations within the left block, and any dependence that was estimated.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from unobserved.core.frames import fold
from unobserved.fusion.estimators import Estimate
from unobserved.fusion.models import Fit, Models, covariances, spectral
from unobserved.fusion.surveys import chunks
from unobserved.fusion.targets import Target
from unobserved.numerics.arrays import Floats


def fused_file(models: Models, estimate: Estimate, rng: np.random.Generator) -> pd.DataFrame:
    surveys, block = models.surveys, models.left.block
    answers = _draw(models, estimate, rng)
    if estimate.donors is not None:
        donors = estimate.donors[-answers.shape[1] :].copy()
        weights = surveys.weights[block.rows]
        donors[donors < 0] = rng.choice(len(weights), np.sum(donors < 0), p=weights / weights.sum())
        answers = np.where(np.isnan(block.y[:, donors]), answers, block.y[:, donors])
    taken, columns = {fold(name) for name in surveys.recipients}, {}
    for target, span in zip(block.targets, block.spans):
        name = target.name
        while fold(name) in taken:
            name = f"{name} (fused)"
        columns[name] = _decode(target, answers[span])
    added = pd.DataFrame(columns).set_axis(surveys.recipients.index)
    return pd.concat([surveys.recipients, added], axis=1)


def _draw(models: Models, estimate: Estimate, rng: np.random.Generator) -> np.ndarray:
    left, right, rows = models.left, models.right, models.surveys.files["right"]
    b, m = left.standardised, right.standardised
    unmixed = _unmixing(models, estimate)
    answers = np.hstack([left.predict(part).astype(np.float32) for part in chunks(rows)])
    known = np.zeros((len(unmixed), answers.shape[1]), np.float32)
    standardised = [
        (m.forward @ right.residuals(part)[0]).astype(np.float32) for part in chunks(rows)
    ]
    np.concatenate(standardised, axis=1, out=known[: len(m.label)])
    for target, span in zip(left.block.targets, left.block.spans):
        own = np.flatnonzero(b.label == span.start)
        at, mean = own + len(m.label), answers[span].astype(float)
        # A row of the inverse Cholesky factor is a regression on the coordinates before it.
        slopes = np.eye(len(unmixed))[at] - np.linalg.solve(unmixed[np.ix_(at, at)], unmixed[at])
        shift = b.back[span, own] @ (slopes.astype(np.float32) @ known)
        if target.kind == "continuous":
            unexplained = np.sum(1 / np.diag(unmixed)[at])
            answers[span] = mean + shift + unexplained * _resample(left, span.start, mean.size, rng)
        else:
            answers[span] = _choose(mean, shift, rng)
        known[at] = b.forward[own, span] @ (answers[span] - mean)
    return answers


def _unmixing(models: Models, estimate: Estimate) -> Floats:
    """The inverse Cholesky factor of all the residuals' correlations, right block first."""
    b, m = models.left.standardised, models.right.standardised
    cross = np.zeros((len(b.label), len(m.label)))
    if estimate.dependence is not None:
        cross = (
            b.forward @ (covariances(estimate.moments) - covariances(models.moments)) @ m.forward.T
        )
        # Pair-by-pair estimates can ask for canonical correlations past 1.
        roots = [spectral(side.correlation, np.sqrt) for side in (b, m)]
        down, sizes, across = np.linalg.svd(
            np.linalg.solve(roots[0], cross) @ np.linalg.inv(roots[1]), full_matrices=False
        )
        cross = roots[0] @ (down * sizes.clip(max=0.99)) @ across @ roots[1]
    whole = np.block([[m.correlation, cross.T], [cross, b.correlation]])
    return linalg.solve_triangular(np.linalg.cholesky(whole), np.eye(len(whole)), lower=True)


def _resample(fit: Fit, label: int, count: int, rng: np.random.Generator) -> Floats:
    """Draws of an amount's own residuals, which keep its skew."""
    rows = fit.block.rows
    errors = fit.block.y[label] - np.hstack(
        [fit.predict(part)[label].copy() for part in chunks(rows)]
    )
    chances = fit.weights[rows] * ~np.isnan(errors)
    return rng.choice(errors, count, p=chances / chances.sum())


def _choose(mean: Floats, shift: Floats, rng: np.random.Generator) -> np.ndarray:
    """Draw each row's level from shifted probabilities, whose averages are kept as they were."""
    labels = len(mean)
    if labels == 1:
        mean, shift = np.r_[mean, 1 - mean], np.r_[shift, -shift]
    variance = mean * (1 - mean)
    chances = (mean + shift * variance / variance.mean(axis=1, keepdims=True).clip(1e-300)).clip(
        0
    ) + 1e-300
    for _ in range(10):
        chances *= mean.sum(axis=1, keepdims=True) / chances.sum(axis=1, keepdims=True).clip(1e-300)
        chances /= chances.sum(axis=0).clip(1e-300)
    levels = (chances.cumsum(axis=0)[:-1] < rng.random(chances.shape[1])).sum(axis=0)
    return levels == np.arange(labels)[:, None]


def _decode(target: Target, answers: np.ndarray) -> Any:
    """Answers in the left file's own coding."""
    if target.kind == "continuous":
        amounts = target.centre + target.scale * answers[0].astype(float)
        digits = 6 - int(np.floor(np.log10(target.scale)))  # what single precision holds
        return amounts.round(digits).clip(*target.values)
    codes = answers[0].astype(int) if target.kind == "binary" else answers.argmax(axis=0)
    return pd.Series(target.values).take(codes).infer_objects().reset_index(drop=True)
