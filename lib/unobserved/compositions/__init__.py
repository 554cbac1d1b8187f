"""Parts of a whole: their geometry, and imputing those that are missing or past a limit.

A composition carries its information in the ratios of its parts. Ordinary means, distances and
regressions ignore that, and impute negative amounts or rows that miss their total. Log-ratios take
a composition to ordinary space, where those tools are sound; the price is that every part must be
positive, so a gap, a non-detect and a true zero each need their own treatment.

`impute_parts` models the logarithms as normal, or as a blend of Student-t mixtures, and takes the
expectation of each unknown cell given all that its row records: the other parts, any detection
limit, and the total. It assumes that whether a cell is missing does not depend on its value, unless
the cell is marked as below or above a limit.

======================================  ======================================================
`impute_parts`, `PartsImputer`          impute a table; the same as a scikit-learn step
`cross_validate`                        each method's error on your table
`closure`, `perturb`, `power`           the simplex's arithmetic
`inner`, `distance`                     Aitchison's inner product and distance
`alr`, `clr`, `ilr`, each with `_inv`   log-ratio coordinates
`collinearity`                          correlations, VIF, tolerance and condition number
`nrmse`, `mean_distance`                errors of an imputation, given the truth
======================================  ======================================================

In the source, `data` reads a table: `long` and `qualifiers` give each result one cell, `selection`
finds the parts by their `sums`, and `amounts` and `totals` make `parts` of them. `methods` fills
those. The default is a `stack` of each `model` that `em` fits under `constraints`, and it predicts
as an `ensemble`, with `tails` for the cells past a limit.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unobserved.compositions.geometry import (
    alr,
    alr_inv,
    closure,
    clr,
    clr_inv,
    distance,
    ilr,
    ilr_inv,
    inner,
    perturb,
    power,
)
from unobserved.compositions.multicollinearity import Collinearity, collinearity
from unobserved.compositions.scores import mean_distance, nrmse

if TYPE_CHECKING:
    from unobserved.compositions.diagnostics import cross_validate
    from unobserved.compositions.fit import impute_parts
    from unobserved.compositions.methods import METHODS
    from unobserved.compositions.result import Imputation
    from unobserved.compositions.transformer import PartsImputer

__all__ = [
    "METHODS",
    "Collinearity",
    "Imputation",
    "PartsImputer",
    "alr",
    "alr_inv",
    "closure",
    "clr",
    "clr_inv",
    "collinearity",
    "cross_validate",
    "distance",
    "ilr",
    "ilr_inv",
    "impute_parts",
    "inner",
    "mean_distance",
    "nrmse",
    "perturb",
    "power",
]

# These load on first use, so that the geometry needs neither Numba nor scikit-learn.
_HOMES = {
    "METHODS": "methods",
    "Imputation": "result",
    "PartsImputer": "transformer",
    "cross_validate": "diagnostics",
    "impute_parts": "fit",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
