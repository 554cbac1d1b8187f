"""`fuse`: the one call, which checks its options and runs the steps in turn."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.columns import Kinds
from unobserved.core.errors import (
    InputError,
    check_choice,
    check_count,
    check_limit,
    check_share,
    listing,
    option,
    random_generator,
    warn,
)
from unobserved.core.sample import AUTO
from unobserved.fusion.data import read_surveys
from unobserved.fusion.diagnostics import report_strays
from unobserved.fusion.learners import check_learner, fit_side
from unobserved.fusion.methods import METHODS, MethodOptions
from unobserved.fusion.models import Models
from unobserved.fusion.prior import DependencePrior
from unobserved.fusion.result import Fusion
from unobserved.fusion.roles import Names, declared_kinds
from unobserved.fusion.tables import Tables
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

ByFile: TypeAlias = Hashable | Sequence[Hashable]

MAX_DRAWS = 10_000
MAX_DRAWN_CELLS = 150_000_000
USUAL_RHO = 0.5


@single_threaded
def fuse(
    left: pd.DataFrame,
    right: pd.DataFrame,
    common: Names = None,
    *,
    both: pd.DataFrame | None = None,
    weights: ByFile = AUTO,
    cluster: ByFile = AUTO,
    strata: ByFile = AUTO,
    method: str = "auto",
    left_targets: Names = None,
    right_targets: Names = None,
    kinds: Kinds = None,
    categorical: Names = None,
    continuous: Names = None,
    curves: bool = True,
    learner: Any = "logit",
    alpha: float = 5.0,
    rho: float = USUAL_RHO,
    imputations: int = 20,
    draws: int = 500,
    level: float = 0.95,
    rng: Seed = 0,
) -> Fusion:
    """Estimate how the targets of two surveys go together, though no one in them answered both.

    With p_b(x) and p_m(x) the targets' regressions on the common variables x,

        P(b, m) = the mean of p_b(x) p_m(x) + the covariance of their residuals.

    The paper takes that covariance to be 0. By default it has a prior, built from what the two
    files show, and any rows in `both` update it.

    Parameters
    ----------
    left, right
        The two surveys, such as purchases and media.
    common
        The variables that both have. By default, every shared column but identifiers, weights,
        dates and free text.
    both
        Further respondents, in neither file, who answered both sets of questions.
    weights, cluster, strata
        Each is a column, None, or a list with one of these for each of `left`, `right` and any
        `both`. "auto" takes the column that plainly has the role, if there is one, and says so.
    method
        "pooled", which is what "auto" means; the paper's "joint", "direct", "lambda", "imputation",
        "exact" and "nearest"; or "hotdeck": "exact" with coarser classes for the unmatched.
    left_targets, right_targets
        By default, the columns of answers that only that file has.
    kinds
        What some columns are, as in `columns`.
    categorical, continuous
        Columns to read as levels, or as numbers, whatever they hold. Otherwise text, codes and
        whole numbers with at most 12 values are levels.
    curves
        Give a numeric common variable a curve, or an effect for each value, where a straight line
        does not fit. The paper has straight lines.
    learner
        "logit", "bayes" (logits averaged over their posterior), "boosting", or a scikit-learn
        estimator.
    alpha
        The λ model's prior is proportional to (1 + |λ|)^(−alpha).
    rho
        Without `both`, how much dependence to allow for: 0 is none, 0.5 is what real surveys show,
        and 1 is twice that.
    imputations
        The number of draws of each answer with ``method="imputation"``.
    draws
        The number of draws behind the intervals, and behind full Bayes.
    level
        Of the intervals.
    rng
        A seed or a Generator, for the draws.

    Returns
    -------
    Fusion
        The tables, their intervals, diagnostics, media plans and fused files.

    References
    ----------
    Gilula, McCulloch and Rossi (2006). A direct approach to data fusion. Journal of Marketing
    Research 43, 73–83.

    Examples
    --------
    >>> import unobserved as uo
    >>> files = uo.fusion.hobbies().split()
    >>> f = uo.fuse(files.left, files.right)
    >>> [round(float(t.loc["Sport", "Reading"]), 1) for t in (f.conditional, files.actual)]
    [0.4, 0.4]
    """
    method = "pooled" if isinstance(method, str) and method == "auto" else method
    _check_method(method, learner, both)
    check_count("imputations", imputations)
    check_count("draws", draws, least=50)
    check_limit("draws", draws, MAX_DRAWS, "Ask for fewer.")
    check_share("level", level)
    if not isinstance(alpha, numbers.Real) or not 0 <= float(alpha) < np.inf:
        raise InputError(f"alpha must be a number of at least 0, not {alpha!r}.")
    if not isinstance(rho, numbers.Real) or not 0 <= float(rho) <= 1:
        raise InputError(f"rho must be a number from 0 to 1, not {rho!r}.")
    rng = random_generator(rng)
    surveys = read_surveys(
        left,
        right,
        both,
        common=common,
        targets={"left": left_targets, "right": right_targets},
        design={"weights": weights, "cluster": cluster, "strata": strata},
        kinds=declared_kinds(kinds, categorical, continuous),
        curves=curves,
    )
    cells = len(surveys.left.y) * len(surveys.right.y)
    check_limit(
        "cells times draws", cells * draws, MAX_DRAWN_CELLS, "Name fewer targets, or lower draws."
    )
    notes = report_strays(surveys)

    seed, chosen = int(rng.integers(2**63)), METHODS[method]
    # Methods that count on the right file's own answers use its model only for their intervals.
    right_learner = learner if chosen.models_right else "logit"
    models = Models(
        surveys,
        fit_side(surveys, surveys.left, learner, draws=draws, rng=rng),
        fit_side(surveys, surveys.right, right_learner, draws=draws, rng=rng),
    )
    prior = DependencePrior().scaled(rho / USUAL_RHO if both is None else 1)
    estimation = chosen.estimate(models, MethodOptions(prior, alpha, imputations, level, rng))
    tables = Tables(models, estimation, draws, seed)
    _warn_undefined(tables)
    conditional, joint, lift = (tables.frame(tables.table(name)) for name in Tables.NAMES)
    return Fusion(conditional, joint, lift, method, level, rho, draws, tables, notes)


def _check_method(method: str, learner: Any, both: object) -> None:
    check_choice("method", method, ["auto", *METHODS])
    check_learner(learner)
    if METHODS[method].needs_both and both is None:
        raise InputError(
            f"The {method} method learns from respondents who answered both surveys. Pass them as "
            f"both, or use {option('method', 'pooled')}."
        )
    if METHODS[method].classes is not None and learner != "logit":
        raise InputError(f"The {method} method uses donors, not a learner. Leave learner out.")


def _warn_undefined(tables: Tables) -> None:
    blocks = tables.models.left.block, tables.models.right.block
    for block, divisors, what in zip(blocks, tables.divisors, ("lift", "conditional or lift")):
        signed = block.each("least") < 0
        if (unchosen := np.isnan(divisors) & ~signed).any():
            warn(f"{listing(block.labels[unchosen])} is never chosen, so it has no {what}.")
        if signed.any():
            warn(
                f"{listing(block.labels[signed])} has negative values, so it has no {what}. "
                "Read its correlation instead."
            )
