"""`fuse`: the one call, which checks its options and runs the steps in turn."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import (
    InputError,
    check_choice,
    check_count,
    check_limit,
    check_share,
    listing,
    warn,
)
from unobserved.fusion.diagnostics import warn_of_strays
from unobserved.fusion.estimators import METHODS, estimate
from unobserved.fusion.learners import check_learner, fit_side
from unobserved.fusion.models import Models
from unobserved.fusion.result import Fusion
from unobserved.fusion.surveys import Names, Surveys, read_surveys
from unobserved.fusion.tables import Tables
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

MAX_DRAWS = 10_000
MAX_DRAWN_CELLS = 150_000_000


@single_threaded
def fuse(
    left: pd.DataFrame,
    right: pd.DataFrame,
    common: Names = None,
    *,
    both: pd.DataFrame | None = None,
    weights: Hashable | Sequence[Hashable] = None,
    method: str = "auto",
    left_targets: Names = None,
    right_targets: Names = None,
    categorical: Names = None,
    continuous: Names = None,
    learner: Any = "logit",
    alpha: float = 5.0,
    rho: float = 0.5,
    imputations: int = 20,
    draws: int = 500,
    level: float = 0.95,
    rng: Seed = 0,
) -> Fusion:
    """Estimate how the targets of two surveys go together, though no one in them answered both.

    Parameters
    ----------
    left, right
        The two surveys, such as purchases and media.
    common
        The variables that both have. By default, every shared column but identifiers and weights.
    both
        Further respondents, in neither file, who answered both sets of questions.
    weights
        The column of survey weights, or a list with a name or None for each of `left`, `right`
        and any `both`.
    method
        "joint", "direct", "pooled", "lambda", "hotdeck", "nearest" or "imputation". The default is
        "pooled" with `both`, and "joint" without.
    left_targets, right_targets
        By default, the columns that only that file has, but for identifiers.
    categorical, continuous
        Columns to read as levels, or as numbers, whatever they hold. Otherwise text, and whole
        numbers with at most 12 values, are levels.
    learner
        "logit", "bayes" (logits averaged over their posterior), "boosting", or a scikit-learn
        estimator.
    alpha
        The λ model's prior is proportional to (1 + |λ|)^(−alpha).
    rho
        The most that the two sides' first factors may correlate, for the plausible range.
    imputations
        The number of draws of each answer with ``method="imputation"``.
    draws
        The number of draws behind the intervals, and behind full Bayes.
    level
        Of the intervals.

    Examples
    --------
    >>> import unobserved as uo
    >>> files = uo.fusion.hobbies().split(0.1)
    >>> uo.fuse(files.left, files.right, both=files.both).conditional.shape
    (11, 7)
    """
    method = _choose(method, learner, both)
    check_count("imputations", imputations)
    check_count("draws", draws, least=50)
    check_limit("draws", draws, MAX_DRAWS, "Ask for fewer.")
    check_share("level", level)
    if not isinstance(alpha, numbers.Real) or not 0 <= float(alpha) < np.inf:
        raise InputError(f"alpha must be a number of at least 0, not {alpha!r}.")
    if not isinstance(rho, numbers.Real) or not 0 <= float(rho) <= 1:
        raise InputError(f"rho must be a correlation from 0 to 1, not {rho!r}.")
    surveys = read_surveys(
        left,
        right,
        both,
        common=common,
        targets={"left": left_targets, "right": right_targets},
        weights=weights,
        kinds={"categorical": categorical, "continuous": continuous},
    )
    cells = len(surveys.left.y) * len(surveys.right.y)
    check_limit(
        "cells times draws", cells * draws, MAX_DRAWN_CELLS, "Name fewer targets, or lower draws."
    )
    _check_answers(surveys)
    warn_of_strays(surveys)

    rng = np.random.default_rng(rng)
    seed = int(rng.integers(2**63))
    # Methods that count on the right file's own answers use its model only for their checks.
    modelled = method in ("joint", "lambda", "pooled")
    models = Models(
        surveys,
        fit_side(surveys, surveys.left, learner, draws=draws, rng=rng),
        fit_side(surveys, surveys.right, learner if modelled else "logit", draws=draws, rng=rng),
    )
    fitted = estimate(method, models, alpha=alpha, imputations=imputations, level=level, rng=rng)
    tables, down, across = Tables(models, fitted.moments), surveys.left.labels, surveys.right.labels
    for labels, divisors, undefined in zip(
        (down, across), tables.divisors, ("lift is", "conditional and lift are")
    ):
        if np.isnan(divisors).any():
            warn(
                f"{listing(labels[np.isnan(divisors)])} is never chosen, or has negative values, "
                f"so its {undefined} undefined and left empty. For an amount, read the correlation."
            )
    conditional, joint, lift = (
        pd.DataFrame(tables.table(name), down, across) for name in Tables.NAMES
    )
    return Fusion(conditional, joint, lift, method, level, rho, draws, models, fitted, seed)


def _choose(method: str, learner: Any, both: object) -> str:
    check_choice("method", method, METHODS)
    check_learner(learner)
    if method in ("lambda", "pooled") and both is None:
        raise InputError(
            f"The {method} method learns from respondents who answered both surveys. Pass them as "
            "both, or use method='joint'."
        )
    if method in ("hotdeck", "nearest") and learner != "logit":
        raise InputError(f"The {method} method uses donors, not a learner. Leave learner out.")
    if method == "auto":
        return "joint" if both is None else "pooled"
    return method


def _check_answers(surveys: Surveys) -> None:
    """Refuse a target, or a `both` file, whose every answer is a gap or has no weight."""
    weighed, rows = surveys.weights > 0, surveys.both
    answered = weighed[rows].copy()
    for block in (surveys.left, surveys.right):
        if block.has_gaps:
            empty = [np.isnan(y[weighed[block.rows]]).all() for y in block.y]
            if any(empty):
                raise InputError(
                    f"Only rows of weight 0 answered {listing(block.labels[empty])}. Leave it out."
                )
            answered &= ~np.isnan(block.at(rows)).all(axis=0)
    if len(answered) and not answered.any():
        raise InputError("No row of the both file has answers on both sides. Leave the file out.")
