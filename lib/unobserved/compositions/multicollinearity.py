"""The four checks of collinearity that Liu and Li list, with their thresholds.

They describe the raw parts. A constant sum makes those collinear by construction, so a severe
grade says nothing about the log-ratios: pass ``ilr(table)`` to ask about those.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betainc

from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import as_table, to_numbers
from unobserved.core.result import Result

VIF_THRESHOLDS = (10, 100)
CONDITION_THRESHOLDS = (100, 1000)


@dataclass(frozen=True, repr=False, eq=False)
class Collinearity(Result):
    """How nearly each column is a linear function of the others."""

    correlations: pd.DataFrame
    p_values: pd.DataFrame  # two-sided, for no correlation
    vif: pd.Series  # 1 / (1 − R²) of each column on the rest; infinite if it is determined
    condition_number: float  # the largest over the smallest eigenvalue of Z′Z, Z uncentred
    rows: int

    @property
    def tolerance(self) -> pd.Series:
        return (1 / self.vif).rename("tolerance")

    @property
    def grade(self) -> str:
        """The condition number as "weak", "strong" or "severe"."""
        return _grade(self.condition_number, CONDITION_THRESHOLDS)

    def tidy(self) -> pd.DataFrame:
        """Each column's variance inflation factor as `estimate`, with its tolerance and grade."""
        return pd.DataFrame(
            {
                "part": self.vif.index,
                "estimate": self.vif.to_numpy(),
                "tolerance": self.tolerance.to_numpy(),
                "grade": [_grade(vif, VIF_THRESHOLDS) for vif in self.vif],
            }
        )

    def describe(self) -> str:
        return (
            f"Collinearity of {len(self.vif)} columns in {self.rows:,} complete rows is "
            f"{self.grade}: the condition number is {self.condition_number:,.3f}. "
            "The estimates are variance inflation factors."
        )


def collinearity(table: pd.DataFrame) -> Collinearity:
    """Correlations with their significance, VIF, tolerance and the condition number."""
    table = as_table(table)
    values = to_numbers(table)
    z = values[~np.isnan(values).any(axis=1)]
    rows, size = z.shape
    if size < 2 or rows <= size:
        raise InputError(
            "Collinearity needs two or more columns, and more complete rows than columns, but "
            f"there are {rows:,} complete rows of {size}. Impute the gaps, or choose fewer columns."
        )
    if rows < len(values):
        warn(f"Collinearity leaves out the {len(values) - rows:,} rows that have gaps.")
    if len(constant := table.columns[np.ptp(z, axis=0) == 0]):
        raise InputError(f"Column {listing(constant)} is constant. Leave it out.")
    r = np.corrcoef(z, rowvar=False)
    spread, axes = np.linalg.eigh(r)
    null = spread < 1e-13 * size
    vif = axes[:, ~null] ** 2 @ (1 / spread[~null])
    vif[(axes[:, null] ** 2).sum(axis=1) > 1e-12] = np.inf
    singular = np.linalg.svd(z, compute_uv=False)
    names = table.columns
    return Collinearity(
        correlations=pd.DataFrame(r, names, names),
        p_values=pd.DataFrame(betainc(rows / 2 - 1, 0.5, 1 - r**2), names, names),
        vif=pd.Series(vif, names, name="vif"),
        condition_number=float((singular[0] / singular[-1]) ** 2) if singular[-1] else np.inf,
        rows=rows,
    )


def _grade(value: float, thresholds: tuple[int, int]) -> str:
    return ("weak", "strong", "severe")[np.searchsorted(thresholds, value)]
