"""The default: several models, weighted by their error on observed cells hidden on purpose.

In each of a few rounds, some observed cells are hidden. The logistic normal, a Student-t and
Student-t mixtures of several sizes are fitted to the rest, and predict them. Non-negative weights
that sum to one are chosen to minimize the mean Aitchison distance of the blend. Every round's
mixtures then see the whole table, and all of them are averaged.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from unobserved.compositions.em import fit_normal, improve, refit, start_mixture
from unobserved.compositions.ensemble import Ensemble
from unobserved.compositions.geometry import centre
from unobserved.compositions.model import Evidence
from unobserved.compositions.parts import Parts
from unobserved.compositions.totals import conceal
from unobserved.core.result import Floats, Mask

FEWEST_ROWS, FEWEST_CELLS = 50, 600  # with fewer observed, there is too little to choose by
MOST_ROWS = 10_000  # mixtures are fitted to a random sample of no more
DF = 5.0
MOST_COMPONENTS, ROWS_EACH = 64, 25
STEPS, FINAL_STEPS = 4, 3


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
    usual = rng.choice(gaps[gaps > 0], len(seen)) if gaps.any() else least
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


def fit_stack(
    parts: Parts, *, ratios: bool, max_iter: int, tol: float, rng: np.random.Generator
) -> Ensemble:
    """Fit, score and weigh the models."""
    whole = training = Evidence.of(parts)
    normal = fit_normal(whole, ratios=ratios, max_iter=max_iter, tol=tol)
    student = refit(whole, replace(normal.component, df=DF), max_iter=max_iter, tol=tol)
    if len(whole) > MOST_ROWS:
        sample = np.sort(rng.choice(len(whole), MOST_ROWS, replace=False))
        parts, whole = parts.take(sample), whole.take(sample)
    # Non-detects blur the components, and each costs as much to fit as several gaps.
    rows_each = max(ROWS_EACH, len(parts.names)) * min(3, 1 + 12 * parts.censored.mean())
    largest = min(MOST_COMPONENTS, int(len(whole) / rows_each))
    sizes = [size for size in (largest // 9, largest // 3, largest) if size > 1]
    rounds, trials = [], []
    for _ in range(np.clip(4000 // (len(whole) + parts.censored.sum()), 2, 6)):
        hidden = hide(parts, rng)
        rest = Evidence.of(conceal(parts, hidden))
        quick = rest.without_totals()
        singles = [refit(quick, f.component, max_iter=30, tol=0.005) for f in (normal, student)]
        base, logs = singles[1].component, singles[1].mixture.predict(quick)[0]
        mixtures = [improve(start_mixture(logs, base, k, rng), quick, base, STEPS) for k in sizes]
        tested = np.flatnonzero(hidden.any(axis=1))
        rows = rest.take(tested)
        moments = [each.predict(rows) for each in [*(f.mixture for f in singles), *mixtures]]
        trials.append((np.array(moments), parts.logs[tested], hidden[tested]))
        rounds.append(mixtures)

    predictions, truths, masks = zip(*trials)
    mean, square = np.concatenate(predictions, axis=2).swapaxes(0, 1)
    truth, hidden = np.concatenate(truths), np.concatenate(masks)
    errors = centre(np.where(hidden, mean - truth, 0))
    weights = _weigh(errors)
    blend = np.tensordot(weights, mean, 1)[hidden]
    variance = np.tensordot(weights, square, 1)[hidden] - blend**2
    distances = np.linalg.norm([*errors, np.tensordot(weights, errors, 1)], axis=2)
    names = ["Logistic normal", "Student-t", *(f"Mixture of {size}" for size in sizes), "Blend"]
    scores = pd.DataFrame(
        {
            "weight": [*weights, 1.0],
            "error": distances.mean(axis=1),
            "se": distances.std(axis=1) / np.sqrt(len(truth)),
        },
        index=pd.Index(names, name="model"),
    )

    members = [(w, fit.mixture) for w, fit in zip(weights, (normal, student)) if w]
    quick = whole.without_totals()
    for mixtures in rounds:
        members += [
            (weight / len(rounds), improve(mixture, quick, student.component, FINAL_STEPS))
            for weight, mixture in zip(weights[2:], mixtures)
            if weight
        ]
    return Ensemble(
        members=tuple(member for _, member in members),
        weights=np.array([weight for weight, _ in members]),
        base=student.component,
        training=training,
        converged=normal.converged and student.converged,
        scores=scores,
        misses=abs(blend - truth[hidden]) / np.sqrt(variance.clip(min=1e-12)),
    )


def _weigh(errors: Floats) -> Floats:
    """The weights, on the simplex, of least mean distance. `errors` is (models, rows, parts)."""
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
