"""Parameters that come from outside the iteration: start values, and a fixed covariance."""

from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_choice, option
from unobserved.core.frames import find_columns
from unobserved.ml.ecm import SINGULAR, Parameters
from unobserved.ml.problem import Problem
from unobserved.ml.regressors import Regressors
from unobserved.numerics.arrays import Floats
from unobserved.numerics.normal import invert

STARTS = ("filled", "diagonal", "complete")


def named_start(problem: Problem, name: str) -> Parameters:
    """Least squares for each response, and a covariance of its residuals.

    That has the correlations of the residuals with 0 in their gaps (``"filled"``), or none
    (``"diagonal"``), or is that of the complete rows (``"complete"``).
    """
    check_choice("start", name, STARTS)
    cov = np.diag(problem.variances)
    if name == "filled":
        filled = problem.y.T @ problem.y / np.sqrt(np.outer(problem.observed, problem.observed))
        if (np.abs(filled) < 1e-12).any():  # from exact symmetry ECM may climb to a saddle point
            filled = 0.8 * filled + 0.2 * np.sqrt(np.outer(problem.variances, problem.variances))
        cov = 0.999 * filled + 0.001 * cov
    elif name == "complete":
        whole = ~problem.patterns.missing.any(axis=1)
        rows = problem.y[whole[problem.patterns.labels]]
        cov = rows.T @ rows / max(1, problem.counts[whole].sum())
        if not _is_usable(cov):
            raise InputError(
                f"The complete rows are too few to start from. Use {option('start', 'filled')}."
            )
    return Parameters(np.zeros(len(problem.origin)), cov)


def given_parameters(problem: Problem, regressors: Regressors, coef: Any, cov: Any) -> Parameters:
    """The user's coefficients and covariance in working units. Labels, if any, are followed."""
    if isinstance(coef, pd.Series) and coef.index.nlevels == 2:
        coef = coef.reindex(regressors.labels)
    elif isinstance(coef, pd.Series) and set(coef.index) == set(regressors.responses):
        coef = coef[regressors.responses]
    values = _numbers(coef).ravel()
    if values.shape != problem.origin.shape or not np.isfinite(values).all():
        raise InputError(
            f"The coefficients must be {len(problem.origin)} numbers, as in the `coef` of a fit "
            "of this model."
        )
    return Parameters(problem.to_working(values), given_covariance(problem, regressors, cov))


def given_covariance(problem: Problem, regressors: Regressors, cov: Any) -> Floats:
    """The user's covariance in working units."""
    p = len(problem.scales)
    if isinstance(cov, pd.DataFrame) and not isinstance(cov.columns, pd.RangeIndex):
        for _ in range(2):
            cov = cov[find_columns(cov, regressors.responses, what="covariance")].T
    values = _numbers(cov)
    if values.shape == (p, p):
        values = values / np.outer(problem.scales, problem.scales)
        if np.allclose(values, values.T) and _is_usable(values):
            return (values + values.T) / 2
    raise InputError(
        f"The covariance must be a symmetric, positive definite {p} × {p} matrix of numbers, "
        "with a row and a column for each response."
    )


def _numbers(value: Any) -> Floats:
    try:
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        return np.empty(0)


def _is_usable(cov: Floats) -> bool:
    try:
        return bool((invert(cov)[0].diagonal() * cov.diagonal()).max() < SINGULAR)
    except np.linalg.LinAlgError:
        return False
