"""The tables with which the `missing` report sets a fit beside simpler analyses."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import InputError, listing
from unobserved.core.frames import to_numbers
from unobserved.ml.fit import fit_ml
from unobserved.ml.identify import CollinearError
from unobserved.ml.result import MLFit


def estimable(
    table: pd.DataFrame, kinds: Kinds = None, reserved: Iterable[Hashable] = (), *, ridge: float = 0
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The quantities that one fit can take together, and why each of the others is left out."""
    columns, reserved = Columns(table, kinds), set(reserved)
    names = [name for name in table if name not in reserved and columns[name].quantity]
    values = pd.DataFrame(to_numbers(table[names]), columns=pd.Index(names, tupleize_cols=False))
    counts, spreads, left_out = values.count().to_dict(), values.std().to_dict(), {}

    def leave(name: Hashable, why: str) -> None:
        names.remove(name)
        left_out[name] = why

    for name in sorted(names, key=counts.__getitem__):
        if not values[name].min() < values[name].max():
            leave(name, "is constant" if counts[name] else "is empty")
        elif counts[name] < min(len(names) + 2, len(table) / 2) and not ridge:
            leave(name, f"has only {counts[name]:,} values")
    # Rows in which one column never varies say nothing of its covariance with what they have.
    for other in () if ridge else [name for name in names if counts[name] < len(table)]:
        if other in names:
            seen = values.loc[values[other].notna(), names]
            constant = seen.columns[(seen.min() == seen.max()) & (seen.count() > 1)]
            if len(constant) > 2:
                leave(other, f"is only in rows where {listing(constant)} never vary")
                continue
            for name in constant:
                leave(name, f"is constant in the rows that have {listing([other])}")
    # A table that is wider than it is long needs a ridge, whichever columns go.
    while names and not ridge and len(names) < len(table):
        try:
            with warnings.catch_warnings(action="ignore"):
                fit = fit_ml(values, names)
                collapsed = fit._solution.collapsed
                tied, how = [] if collapsed else _nearly_collinear(fit), "nearly follows"
        except CollinearError as error:
            collapsed, tied, how = [], error.names, "follows"
        if collapsed:
            leave(min(collapsed, key=counts.__getitem__), "shares too few rows with the others")
        elif tied:
            total = max(reversed(tied), key=spreads.__getitem__)
            leave(total, f"{how} from {listing(name for name in tied if name != total)}")
        else:
            break
    return names, left_out


def _nearly_collinear(fit: MLFit) -> list[Hashable]:
    """Responses that obey a linear rule but for rounding, if that leaves the fit without errors."""
    sizes, axes = np.linalg.eigh(fit.corr.fillna(0))
    if sizes[0] > 1e-3 or (fit.converged and not fit.se().hasnans):
        return []
    return list(fit.corr.columns[np.abs(axes[:, 0]) > 0.05 * np.abs(axes[:, 0]).max()])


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
