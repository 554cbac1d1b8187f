"""Inference about what a data set did not record.

==========================  ==================================================================
`fuse`                      the joint distribution of two surveys that share no respondent
`fit_ml`                    maximum likelihood for a table with gaps
`fit_bayes`                 Bayesian multivariate regression, with a normal prior on log Σ
`impute`                    multiple imputation of a table of mixed columns
`impute_parts`              missing and below-limit parts of a whole
`columns`                   what each column of a table is taken to be
`read_table`, `example`     a file of yours, or a shipped table
`render`, `sweep`           a report, or a report over a grid of parameters
==========================  ==================================================================

Names load on first use, so that the command line starts at once and a fit never pays for
plotting or Jupyter.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unobserved.core.errors import InputError, UnobservedError, UnobservedWarning

if TYPE_CHECKING:
    from unobserved import bayes, compositions, figures, fusion, imputation, ml
    from unobserved.bayes import fit_bayes
    from unobserved.compositions import impute_parts
    from unobserved.core.columns import columns
    from unobserved.fusion import fuse
    from unobserved.imputation.fit import impute
    from unobserved.ml import fit_ml
    from unobserved.reporting.notebooks import list_reports
    from unobserved.reporting.runs import render
    from unobserved.reporting.sweeps import sweep
    from unobserved.tables import read_table, write_table
    from unobserved.tables.examples import example

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "UnobservedError",
    "UnobservedWarning",
    "bayes",
    "columns",
    "compositions",
    "example",
    "figures",
    "fit_bayes",
    "fit_ml",
    "fuse",
    "fusion",
    "imputation",
    "impute",
    "impute_parts",
    "list_reports",
    "ml",
    "read_table",
    "render",
    "sweep",
    "write_table",
]

_HOMES = {
    "columns": "core.columns",
    "example": "tables.examples",
    "fit_bayes": "bayes",
    "fit_ml": "ml",
    "fuse": "fusion",
    "impute": "imputation.fit",
    "impute_parts": "compositions",
    "list_reports": "reporting.notebooks",
    "read_table": "tables",
    "render": "reporting.runs",
    "sweep": "reporting.sweeps",
    "write_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
