"""The tables with which the `missing` report sets a fit beside simpler analyses."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError
from unobserved.core.frames import to_numbers
from unobserved.imputation.completed import Imputations
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit


def against_complete_rows(fit: MLFit, table: pd.DataFrame, **model: Any) -> pd.DataFrame:
    """The tidy estimates, their missing information, and the same `model` on complete rows."""
    try:
        with warnings.catch_warnings(action="ignore"):
            other = fit_ml(table, **model, complete_rows=True).coef.reindex(fit.coef.index)
    except InputError:
        other = fit.coef * np.nan
    if other.hasnans:  # a level is lost, so the coefficients that remain may mean something else
        other = other * np.nan
    return fit.tidy().assign(
        missing_information=fit.missing_information().to_numpy(),
        complete_rows=other.to_numpy(),
    )


def shifts(means: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Tidy means as distances from each column's observed average, in its standard deviations."""
    y = to_numbers(table[list(means["response"])])
    center, spread = np.nanmean(y, axis=0), np.nanstd(y, axis=0)
    return means.assign(**{k: (means[k] - center) / spread for k in ("estimate", "lower", "upper")})


def imputed_against_observed(completed: Imputations) -> pd.DataFrame:
    """For each column with gaps, the emptiest first: how its draws compare with what was seen."""
    rows = {}
    for name, gaps in completed.imputed.items():
        if gaps.any():
            seen, drawn = completed.split(name)
            rows[name] = {
                "gaps": gaps.sum(),
                "observed_mean": seen.mean(),
                "imputed_mean": drawn.mean(),
                "observed_sd": seen.std(),
                "imputed_sd": drawn.std(),
                "outside": np.mean((drawn < seen.min()) | (drawn > seen.max())),
            }
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.sort_values("gaps", ascending=False, kind="stable")
