"""`fit_ml`: from a table and a model to the rows and regressors that are fitted."""

import functools
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.design import Formula, Model, read_model
from unobserved.core.errors import (
    InputError,
    check_choice,
    check_limit,
    listing,
    warn,
)
from unobserved.core.frames import as_table, to_numbers
from unobserved.ml.estimation import Settings, estimate
from unobserved.ml.pooled import PooledFit
from unobserved.ml.regressors import from_array, from_model
from unobserved.ml.result import MLFit
from unobserved.numerics.arrays import Floats, Mask, Seed
from unobserved.numerics.threads import single_threaded

MAX_RESPONSES = 1_000


@single_threaded
def fit_ml(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    design: Any = None,
    by: Hashable | None = None,
    categorical: str | Iterable[Hashable] = (),
    base: Mapping[Any, object] | None = None,
    covariance: Any = "full",
    ridge: float = 0.0,
    complete_rows: bool = False,
    missing_regressors: str = "drop",
    imputations: int = 20,
    start: Any = "filled",
    accelerate: bool = True,
    max_iter: int = 5_000,
    tol: float = 1e-7,
    level: float = 0.95,
    rng: Seed = 0,
) -> MLFit | PooledFit:
    """Fit a multivariate normal regression by maximum likelihood, using every observed cell.

    Parameters
    ----------
    table
        One row a case, with NaN in the gaps.
    formula
        None for the means and covariance of all columns of numbers, or a list of columns;
        ``"a + b ~ x + g"`` or ``(["a", "b"], ["x", "g"])`` for common regressors; or
        ``{"a": "x", "b": "x + g"}`` for seemingly unrelated regressions.
    design
        The matrices H in place of regressors: (responses, coefficients) for all rows, or
        (rows, responses, coefficients). Or a dict with an entry for each coefficient, which
        multiplies a number, a number for each row, or a dict of those by response:
        ``{"alpha_a": {"a": 1}, "alpha_b": {"b": 1}, "beta": table["market"]}``.
    by
        A column whose groups each get their own coefficients, with one covariance for all.
    categorical, base
        Regressors whose numbers are codes, and the reference level of any categorical one.
    covariance
        ``"full"``, ``"diagonal"``, or a matrix to hold fixed, which gives least squares.
    ridge
        Shrink the correlations toward 0, with the weight of this many rows.
    complete_rows
        Use only the rows without a gap, for comparison.
    missing_regressors, imputations, rng
        Rows that lack a regressor are left out with a warning (``"drop"``). With ``"impute"``
        the regressors are imputed by chained equations, and the result is a `PooledFit`.
    start
        ``"filled"``, ``"diagonal"``, ``"complete"``, an earlier fit, or a pair (coef, cov).
    accelerate, max_iter, tol
        Whether to extrapolate; the most E steps; and the log-likelihood that may be left ungained.
    level
        The coverage of intervals.

    Examples
    --------
    >>> from unobserved import example
    >>> fit = fit_ml(example("airquality"), "Ozone + Solar.R ~ Wind + Temp")
    >>> round(float(fit.coef["Ozone", "Wind"]), 3), round(float(fit.se()["Ozone", "Wind"]), 3)
    (-2.967, 0.65)
    """
    table = as_table(table).copy(deep=False)
    settings = Settings(covariance, ridge, start, accelerate, max_iter, tol, level)
    check_choice("missing_regressors", missing_regressors, ("drop", "impute"))
    if missing_regressors == "impute" and (complete_rows or design is not None):
        raise InputError(
            'missing_regressors="impute" goes with neither complete_rows nor a design.'
        )
    read = functools.partial(read_model, formula=formula, categorical=categorical, base=base, by=by)
    model = read(table)
    names = model.responses
    check_limit("responses", len(names), MAX_RESPONSES, "Choose fewer.")
    y = to_numbers(table if names == list(table.columns) else table[names])

    if design is not None:
        if model.design.columns:
            raise InputError("With a design, the formula must only list the responses: ['a', 'b'].")
        regressors = from_array(design, names, len(table))
        used = _usable(np.isnan(regressors.x).any(axis=1), y, complete_rows, "in the design", "")
        return estimate(table, y, regressors, used, settings)

    lacking = model.design.lacks(table)
    if missing_regressors == "impute" and lacking.any():
        return _impute_covariates(table, y, model, settings, imputations, rng)
    named = listing(name for name in model.design.columns if table[name].hasnans)
    used = _usable(
        lacking, y, complete_rows, named, ' To keep them, use missing_regressors="impute".'
    )
    regressors = from_model(*_drop_lost_levels(table, model, used, read))
    return estimate(table, y, regressors, used, settings)


def _usable(lacking: Mask, y: Floats, complete_rows: bool, named: str, remedy: str) -> Mask:
    """The rows to fit, with a warning of any that lack a regressor."""
    used = ~(lacking | np.isnan(y).any(axis=1)) if complete_rows else ~lacking
    if not used.any():
        cause = f"has all the regressors ({named})" if lacking.all() else "is complete"
        raise InputError(f"No row {cause}. Leave out the columns with most gaps.")
    if lacking.any() and not complete_rows:
        warn(
            f"{lacking.sum():,} of {len(y):,} rows lack a regressor ({named}) "
            f"and are left out.{remedy}"
        )
    return used


def _drop_lost_levels(
    table: pd.DataFrame, model: Model, used: Mask, read: Callable[[pd.DataFrame], Model]
) -> tuple[Model, pd.DataFrame]:
    """The model and table without any level that only the rows left out have."""
    reduced = table.copy(deep=False)
    lost = False
    for name in () if used.all() else model.design.levels:
        seen = table[name].isin(table[name][used].unique())
        if (table[name].notna() & ~seen).any():
            reduced[name], lost = table[name].where(seen), True
    return read(reduced) if lost else model, reduced


def _impute_covariates(
    table: pd.DataFrame, y: Floats, model: Model, settings: Settings, imputations: int, rng: Seed
) -> PooledFit:
    from unobserved.imputation.chained import impute_chained

    design, everyone = model.design, np.ones(len(table), dtype=bool)
    tables = impute_chained(
        table,
        design.columns,
        model.responses,
        categorical=design.levels,
        imputations=imputations,
        rng=rng,
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = [estimate(each, y, from_model(model, each), everyone, settings) for each in tables]
    for warning in {each.category: each for each in caught}.values():  # one of each kind
        warnings.warn(warning.message, stacklevel=4)
    return PooledFit(tuple(fits), int(design.lacks(table).sum()))
