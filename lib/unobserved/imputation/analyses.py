"""What pooling needs from one fit, of statsmodels or of this package, as its summary means it."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError
from unobserved.core.result import Result
from unobserved.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Analysis:
    """One completed table's fit."""

    estimate: pd.Series
    variance: Floats  #: the covariance matrix or, where the fit has none, its diagonal
    df: Floats  #: for each estimate, had the data been complete
    rows: int | None  #: how many it used
    dropped: int  #: how many it was given and did not use


def read_analysis(fitted: Any, table: pd.DataFrame) -> Analysis:
    """Read a fit to `table`, or a statsmodels model that is still to be fitted."""
    if isinstance(fitted, Result):
        return _ours(fitted)
    if not hasattr(fitted, "bse") and hasattr(fitted, "fit"):
        fitted = fitted.fit()
    if not (hasattr(fitted, "params") and hasattr(fitted, "bse")):
        raise InputError(
            f"The function to pool returned {type(fitted).__name__}, which has no `params` and "
            "`bse`. Return a statsmodels fit, or pass your own estimates and variances to `rubin`."
        )
    model: Any = getattr(fitted, "model", None)
    estimate = _labelled(fitted, model)
    has_matrix = hasattr(fitted, "cov_params")
    variance = np.asarray(fitted.cov_params() if has_matrix else np.square(fitted.bse), float)
    # A robust fit's own tests use `df_resid_inference`: with clusters, their number less one.
    df: Any = getattr(fitted, "df_resid_inference", None) or getattr(fitted, "df_resid", np.inf)
    freedom = np.full(len(estimate), float(df))
    if hasattr(fitted, "cov_re"):
        # A mixed model keeps its variances as ratios to the residual one; its summary does not.
        scale = np.where(np.arange(len(estimate)) < fitted.k_fe, 1.0, fitted.scale)
        estimate, variance = estimate * scale, variance * np.outer(scale, scale)
        freedom = _mixed_df(model, freedom)
    elif hasattr(fitted, "cov_struct"):  # generalised estimating equations
        freedom[:] = model.num_group - 1
    rows, data = len(model.endog) if hasattr(model, "endog") else None, getattr(model, "data", None)
    dropped = len(getattr(data, "missing_row_idx", ()))
    if rows is not None and getattr(data, "frame", None) is not None:
        dropped = max(dropped, len(pd.DataFrame(data.frame)) - rows)  # type: ignore[union-attr]
    if hasattr(fitted, "cov_re") and not dropped:  # which drops rows before it stores any
        words = re.findall(r"\w+", str(getattr(model, "formula", "")))
        lacking = int(table[table.columns.intersection(words)].isna().any(axis=1).sum())
        dropped = lacking * (rows == len(table) - lacking)
    return Analysis(estimate, variance, freedom, rows, dropped)


def _labelled(fitted: Any, model: Any) -> pd.Series:
    params = fitted.params
    if isinstance(params, pd.Series):
        return params
    terms = getattr(getattr(model, "data", None), "param_names", None)
    if np.ndim(params) < 2:
        return pd.Series(params, terms if terms and len(terms) == len(params) else None)
    # A multinomial logit numbers its equations from 0, though the first outcome has none.
    table = pd.DataFrame(params)
    outcomes = [*getattr(model, "_ynames_map", {}).values()][1:] or table.columns
    index = pd.MultiIndex.from_product([outcomes, terms or table.index], names=["equation", "term"])
    return pd.Series(table.to_numpy().ravel(order="F"), index.swaplevel())


def _mixed_df(model: Any, residual: Floats) -> Floats:
    """The groups count, not the rows, for variances and for terms that vary only between groups."""
    x = pd.DataFrame(model.exog)
    between = (x.groupby(np.asarray(model.groups)).nunique() == 1).all().to_numpy()
    by_groups = np.r_[between, np.ones(len(residual) - len(between), dtype=bool)]
    return np.where(by_groups, max(1, model.n_groups - between.sum()), residual)


def _ours(fitted: Result) -> Analysis:
    tidy = fitted.tidy()
    tidy = tidy.set_index(list(tidy.columns[: tidy.columns.get_loc("estimate")]))
    variance = tidy["se"].to_numpy(float) ** 2
    if hasattr(fitted, "vcov"):
        variance = np.asarray(fitted.vcov() if callable(fitted.vcov) else fitted.vcov)
    df = tidy["df"].to_numpy(float) if "df" in tidy else np.full(len(tidy), np.inf)
    rows = getattr(fitted, "rows_used", None)
    dropped = 0 if rows is None else getattr(fitted, "rows", rows) - rows
    return Analysis(tidy["estimate"], variance, df, rows, dropped)
