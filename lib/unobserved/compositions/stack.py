"""The default: several models, weighted by their error on observed cells hidden on purpose.

In each of a few rounds, some observed cells are hidden. The logistic normal, a Student-t and
Student-t mixtures of several sizes are fitted to the rest, and predict them. Non-negative weights
that sum to one are chosen to minimize the mean Aitchison distance of the blend. Every round's
mixtures then see the whole table, and all of them are averaged.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from unobserved.compositions.em import ComponentFit, fit_normal, improve, refit, start_mixture
from unobserved.compositions.ensemble import Ensemble
from unobserved.compositions.geometry import centre
from unobserved.compositions.model import Evidence, Mixture
from unobserved.compositions.parts import Parts
from unobserved.compositions.totals import conceal
from unobserved.numerics.arrays import Floats, Mask

FEWEST_ROWS, FEWEST_CELLS = 50, 600  # with fewer observed, there is too little to choose by
MAX_ROWS = 10_000  # mixtures are fitted to a random sample of no more
DF = 5.0
MAX_COMPONENTS, ROWS_EACH = 64, 25
STEPS, FINAL_STEPS = 4, 3
GAIN = 0.002  # a mixture must cut the blend's error by this share, or no larger one is tried


def can_choose(parts: Parts) -> bool:
    """Whether the table has enough observed cells to hide some and compare models on them."""
    seen = parts.observed.sum(axis=1)
    spare = seen > np.where(np.isfinite(parts.total), 2, 1)
    return bool(spare.sum() >= FEWEST_ROWS and seen.sum() >= FEWEST_CELLS)


def hide(parts: Parts, rng: np.random.Generator) -> Mask:
    """Up to a tenth of the observed cells, in lots like the table's own gaps.

    A row keeps a cell, and one with a total loses at least two, as one would follow from the rest.
    """
    seen, gaps = parts.observed.sum(axis=1), (parts.unknown & ~parts.censored).sum(axis=1)
    least = np.maximum(np.where(np.isfinite(parts.total), 2, 1), round(0.1 * len(parts.names)))
    open_gaps = gaps[(gaps > 0) & ~parts.determined.any(axis=1)]
    usual = rng.choice(open_gaps, len(seen)) if len(open_gaps) else least
    lots = np.where(seen > least, usual.clip(least, np.maximum(least, seen // 2)), 0)
    # Rows with no gap go first, but half of the complete ones are spared, as neighbours need them.
    order = np.lexsort([rng.random(len(seen)), gaps > 0])
    lots[order[seen[order] == len(parts.names)][1::2]] = 0
    lots[order[lots[order].cumsum() - lots[order] > 0.1 * seen.sum()]] = 0
    # Cells are drawn in order of their part's spread, so the order of the columns changes nothing.
    spread = np.ma.masked_invalid(parts.logs[:1000]).var(axis=0).filled(0)
    luck = rng.random(parts.values.shape)[:, spread.argsort().argsort()]
    cells = np.where(parts.observed, luck, 2).argsort(axis=1).argsort(axis=1) < lots[:, None]
    return cells & (parts.observed.sum(axis=0) - cells.sum(axis=0) >= 2)


@dataclass(frozen=True)
class _Round:
    """The table with some cells hidden, and the single models fitted to the rest."""

    rest: Evidence
    tested: Evidence  # the rows that lost cells
    truth: Floats  # the logarithms of those rows' hidden cells, and NaN elsewhere
    singles: list[ComponentFit]

    @classmethod
    def of(cls, parts: Parts, singles: list[ComponentFit], rng: np.random.Generator) -> Self:
        hidden = hide(parts, rng)
        rows, evidence = np.flatnonzero(hidden.any(axis=1)), Evidence.of(conceal(parts, hidden))
        rest = evidence.without_totals()
        fits = [refit(rest, fit.component, max_iter=30, tol=0.005) for fit in singles]
        return cls(rest, evidence.take(rows), np.where(hidden, parts.logs, np.nan)[rows], fits)

    def mixture(self, size: int, rng: np.random.Generator) -> Mixture:
        student = self.singles[-1]
        filled = student.component.given(
            self.rest, np.ones(len(self.rest)), points=32, variances=False
        )
        start = start_mixture(filled.logs, student.component, size, rng)
        return improve(start, self.rest, student.component, STEPS)


def fit_stack(
    parts: Parts, *, ratios: bool, max_iter: int, tol: float, rng: np.random.Generator
) -> Ensemble:
    """Fit, score and weigh the models."""
    whole = training = Evidence.of(parts)
    normal = fit_normal(whole, ratios=ratios, max_iter=max_iter, tol=tol)
    student = refit(whole, replace(normal.component, df=DF), max_iter=max_iter, tol=tol)
    if len(whole) > MAX_ROWS:
        sample = np.sort(rng.choice(len(whole), MAX_ROWS, replace=False))
        parts, whole = parts.take(sample), whole.take(sample)
    count, sizes = _plan(parts)
    rounds = [_Round.of(parts, [normal, student], rng) for _ in range(count)]
    truth = np.concatenate([each.truth for each in rounds])

    def trial(models: list[Mixture]) -> Floats:
        predicted = [model.predict(each.tested) for model, each in zip(models, rounds)]
        return np.hstack(predicted)[..., : whole.parts]

    moments = np.array([trial([each.singles[i].mixture for each in rounds]) for i in (0, 1)])
    weights, distances = _score(moments[:, 0], truth)
    mixtures: dict[str, list[Mixture]] = {}
    for size in sizes:
        models = [each.mixture(size, rng) for each in rounds]
        more = np.array([*moments, trial(models)])
        scored = _score(more[:, 0], truth)
        if scored[1][-1].mean() > (1 - GAIN) * distances[-1].mean():
            break
        moments, (weights, distances), mixtures[f"Mixture of {size}"] = more, scored, models

    members, quick = [normal.mixture, student.mixture], whole.without_totals()
    shares = np.array([*weights[:2], *np.repeat(weights[2:] / count, count)])
    members += [model for models in mixtures.values() for model in models]
    members[2:] = [improve(model, quick, student.component, FINAL_STEPS) for model in members[2:]]
    hidden = ~np.isnan(truth)
    mean, square = np.tensordot(weights, moments, 1)[:, hidden]
    scores = {
        "weight": [*weights, 1.0],
        "error": distances.mean(axis=1),
        "se": distances.std(axis=1) / np.sqrt(len(truth)),
    }
    names = pd.Index(["Logistic normal", "Student-t", *mixtures, "Blend"], name="model")
    return Ensemble(
        members=tuple(member for member, share in zip(members, shares) if share),
        weights=shares[shares > 0],
        base=student.component,
        training=training,
        converged=normal.converged and student.converged,
        scores=pd.DataFrame(scores, names),
        misses=(truth[hidden] - mean) / np.sqrt((square - mean**2).clip(min=1e-12)),
    )


def _plan(parts: Parts) -> tuple[int, list[int]]:
    """How many rounds to hold, and the sizes of mixture to try."""
    rows, size = parts.values.shape
    # Non-detects blur the components, and each costs as much to fit as several gaps.
    rows_each = max(ROWS_EACH, size) * min(3, 1 + 12 * parts.censored.mean())
    largest = min(MAX_COMPONENTS, int(rows / rows_each))
    rounds = int(np.clip(4000 // (rows + parts.censored.sum()), 1 if rows > 4000 else 2, 6))
    rounds = min(rounds, max(1, 150_000 // (rows * size)))  # a wide row has many cells to hide
    return rounds, [count for count in (largest // 9, largest // 3, largest) if count > 1]


def _score(predicted: Floats, truth: Floats) -> tuple[Floats, Floats]:
    """The models' weights, and each row's distance under each model and then under the blend."""
    errors = centre(np.nan_to_num(predicted - truth))
    weights = _weigh(errors)
    return weights, np.linalg.norm([*errors, np.tensordot(weights, errors, 1)], axis=2)


def _weigh(errors: Floats) -> Floats:
    """The weights, on the simplex, of least mean distance. `errors` is (models, rows, parts)."""
    errors = errors[:, :: 1 + errors.shape[1] // 3000]  # ample rows for so few weights
    grams = errors.swapaxes(0, 1) @ errors.transpose(1, 2, 0)
    grams /= np.sqrt(grams.diagonal(axis1=1, axis2=2)).mean() ** 2 + 1e-300
    weights = np.full(len(errors), 1 / len(errors))
    for _ in range(100):  # exponentiated gradient, stopped early so that close models share
        pull = grams @ weights
        slope = (pull / np.sqrt(pull @ weights + 1e-12)[:, None]).mean(axis=0)
        weights *= np.exp(-2 * (slope - slope.min()))
        weights /= weights.sum()
    weights[weights < 0.03] = 0
    return weights / weights.sum()
