"""Fitting one side: by logits, by their posterior mean, or by any scikit-learn estimator."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from unobserved.core.errors import ConvergenceWarning, InputError, check_choice, listing, warn
from unobserved.fusion.common import combinations
from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.full_bayes import posterior_means
from unobserved.fusion.logit import Link, fit_logits, whiten
from unobserved.fusion.models import SideModel, effective_size
from unobserved.fusion.targets import Block, Target
from unobserved.numerics.arrays import Floats, Ints, Seed

LEARNERS = ("logit", "bayes", "boosting")

_THREADED_ROWS = 200_000  # below this, waking threads for each tree costs more than it saves


def check_learner(learner: Any) -> None:
    if isinstance(learner, type) or not (hasattr(learner, "fit") and hasattr(learner, "predict")):
        check_choice("learner, unless it is a scikit-learn estimator,", learner, LEARNERS)


def fit_side(
    surveys: Surveys, block: Block, learner: Any = "logit", *, draws: int = 0, rng: Seed = 0
) -> SideModel:
    design, weights = surveys.design, surveys.weights
    basis = whiten(design, block.rows, weights)
    logits = fit_logits(design, block, weights, basis, always_prior=learner == "bayes")
    if not logits.converged.all():
        warn(
            f"The model of {listing(block.labels[~logits.converged])} did not settle. "
            "Merge rare levels of the common variables, or name fewer of them.",
            ConvergenceWarning,
        )
    predict = partial(_from_logits, design.x, logits.coef, Link(block))
    leverage = min(len(basis.axes) / effective_size(weights[block.rows]), 0.5)
    if learner == "logit":
        return SideModel(block, weights, basis, logits, predict, leverage)
    rng, table = np.random.default_rng(rng), np.empty((len(block.y), len(weights)), np.float32)
    for rows in chunks(surveys.rows):
        table[:, rows] = predict(rows)
    if learner == "bayes":
        for target, span in zip(block.targets, block.spans):
            if target.kind != "continuous":  # a posterior mean of least squares is least squares
                table[span] = posterior_means(
                    surveys, block, span, basis, logits, draws=draws, rng=rng
                )
    else:
        _learn(learner, surveys, block, table, rng)
    stored = partial(_from_table, table, Link(block).groups)
    return SideModel(block, weights, basis, logits, stored, leverage if learner == "bayes" else 0.0)


def _from_logits(x: NDArray[np.float32], coef: Floats, link: Link, rows: slice) -> Floats:
    return link(coef @ x[:, rows].astype(float))


def _from_table(table: NDArray[np.float32], groups: list[slice], rows: slice) -> Floats:
    means = table[:, rows].astype(float)
    for group in groups:
        means[group] /= means[group].sum(axis=0)
    return means


def _learn(
    learner: Any,
    surveys: Surveys,
    block: Block,
    table: NDArray[np.float32],
    rng: np.random.Generator,
) -> None:
    """Overwrite the logits' predictions in `table` with a scikit-learn estimator's."""
    from sklearn import ensemble  # noqa: F401  (its threads can be limited once it is loaded)

    columns = [v.codes if v.numbers is None else v.numbers for v in surveys.variables]
    profile = combinations([pd.factorize(column, use_na_sentinel=False)[0] for column in columns])
    _, first = np.unique(profile, return_index=True)
    # Our own trees take one column a variable, and a user's estimator takes the design.
    x = np.column_stack(columns)[first] if learner == "boosting" else surveys.design.x[1:, first].T
    with threadpool_limits(1 if len(profile) < _THREADED_ROWS else None, "openmp"):
        for target, span in zip(block.targets, block.spans):
            estimator = _estimator(learner, target, surveys, rng)
            _cross_fit(estimator, x, profile, surveys, block, span, table[span])


def _estimator(learner: Any, target: Target, surveys: Surveys, rng: np.random.Generator) -> Any:
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if isinstance(learner, str):
        amounts = target.kind == "continuous"
        boost = HistGradientBoostingRegressor if amounts else HistGradientBoostingClassifier
        learner = boost(
            learning_rate=0.15,
            max_iter=60,
            max_depth=3,
            min_samples_leaf=30,
            early_stopping=False,
            categorical_features=[v.numbers is None and not v.ordered for v in surveys.variables],
        )
    estimator, seed = clone(learner), int(rng.integers(2**31))
    unseeded = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unseeded, seed))


def _cross_fit(
    estimator: Any,
    x: NDArray[Any],
    profile: Ints,
    surveys: Surveys,
    block: Block,
    span: slice,
    out: NDArray[np.float32],
) -> None:
    """Predict one target into `out`. `x` has the distinct rows, and `profile` says whose they are.

    The estimator is fitted to each half of the rows, and no row is predicted by the half that
    holds it. A flexible one would otherwise shrink its own residuals, and with them every interval.
    """
    from sklearn.base import is_classifier
    from sklearn.utils.validation import has_fit_parameter

    name, y, amounts = type(estimator).__name__, block.y[span], block.continuous[span.start]
    classifies = is_classifier(estimator)
    if classifies and not hasattr(estimator, "predict_proba"):
        raise InputError(f"{name} gives no probabilities. Wrap it in CalibratedClassifierCV.")
    weighted = np.any(surveys.weights != 1)
    if weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{name} cannot use weights. Choose a learner whose fit has sample_weight."
        )
    known = np.flatnonzero(~np.isnan(y[0]) & (surveys.weights[block.rows] > 0))
    answers = y[0] if len(y) == 1 else y.argmax(axis=0)
    # Dealing the rows out in the order of their answers gives each half its share of rare ones.
    known = known[np.argsort(answers[known], kind="stable")]
    halves = known[::2], known[1::2]
    if (classifies and amounts) or any(len(np.unique(answers[half])) < 2 for half in halves):
        return
    means = []
    for half in halves:
        rows = half + block.rows.start
        options = {"sample_weight": surveys.weights[rows]} if weighted else {}
        if classifies:
            estimator.fit(x[profile[rows]], answers[half].astype(int), **options)
            chances = np.zeros((max(2, len(y)), len(x)))
            chances[estimator.classes_] = estimator.predict_proba(x).T
            means.append(chances[-len(y) :])
        else:
            fitted = [
                estimator.fit(x[profile[rows]], label[half], **options).predict(x) for label in y
            ]
            means.append(np.array(fitted) if amounts else np.clip(fitted, 1e-9, 1))
    out[:] = ((means[0] + means[1]) / 2)[:, profile]
    for half, other in zip(halves, reversed(means)):
        out[:, half + block.rows.start] = other[:, profile[half + block.rows.start]]
