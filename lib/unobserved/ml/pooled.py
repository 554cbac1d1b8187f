"""Fits to tables whose regressors were imputed, pooled by Rubin's rules."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_count
from unobserved.core.result import Result
from unobserved.imputation.completed import Imputations
from unobserved.imputation.pooling import Pooled, rubin
from unobserved.ml.result import MLFit
from unobserved.numerics.arrays import Seed

_SAME_IN_EVERY_FIT = (
    "regressors",
    "base",
    "unidentified",
    "level",
    "n_parameters",
    "n_rows",
    "n_used",
    "n_empty",
    "n_dropped",
)


@dataclass(frozen=True, repr=False, eq=False)
class PooledFit(Result):
    """What ``fit_ml(..., missing_regressors="impute")`` returns if any row lacks a regressor.

    The gaps in the responses are handled by each fit's likelihood, and those in the regressors by
    the spread between the fits. There is no one log-likelihood; each of `fits` has its own.
    """

    fits: tuple[MLFit, ...]
    n_imputed: int  #: rows in which a regressor was imputed
    _errors: dict[str, list[tuple[pd.Series, pd.DataFrame]]] = field(default_factory=dict)

    @cached_property
    def coef(self) -> pd.Series:
        return pd.concat([fit.coef for fit in self.fits], axis=1).mean(axis=1).rename("estimate")

    @cached_property
    def cov(self) -> pd.DataFrame:
        return sum(fit.cov for fit in self.fits) / len(self.fits)

    @property
    def corr(self) -> pd.DataFrame:
        return self.cov / np.sqrt(np.outer(np.diag(self.cov), np.diag(self.cov)))

    @property
    def converged(self) -> bool:
        return all(fit.converged for fit in self.fits)

    @property
    def singular(self) -> bool:
        return any(fit.singular for fit in self.fits)

    def __getattr__(self, name: str) -> Any:
        if name in _SAME_IN_EVERY_FIT:
            return getattr(self.fits[0], name)
        raise AttributeError(f"A PooledFit has no {name!r}. Each of its `fits` may have one.")

    def se(self, information: str = "observed") -> pd.Series:
        """The standard errors of `coef`, within and between the fits."""
        return self._pool(information, None).se.rename("se")

    def missing_information(self, information: str = "observed") -> pd.Series:
        """For each coefficient, the fraction of information that all the gaps together cost."""
        complete = np.mean([fit.se("complete") ** 2 for fit in self.fits], axis=0)
        return (
            (1 - complete / self.se(information) ** 2).clip(lower=0).rename("missing_information")
        )

    def tidy(self, information: str = "observed", *, level: float | None = None) -> pd.DataFrame:
        """One row a coefficient, with its standard error, t interval, `p_value` and `df`."""
        return self._pool(information, level).tidy().drop(columns="missing_information")

    def correlations(
        self, information: str = "observed", *, level: float | None = None
    ) -> pd.DataFrame:
        """One row a pair of responses: the correlation, pooled on Fisher's z scale."""
        tables = [table for _, table in self._each(information)]
        r, se = (np.array([table[name] for table in tables]) for name in ("estimate", "se"))
        z = rubin(np.arctanh(r), (se / (1 - r**2)) ** 2, level=self._level(level)).tidy()
        back = np.tanh(z[["estimate", "lower", "upper"]])
        return tables[0].assign(**back, se=z["se"] * (1 - back["estimate"] ** 2))

    def impute(
        self, imputations: int | None = None, *, proper: bool = True, rng: Seed = 0
    ) -> Imputations:
        """A table from each fit, or from the first few, with regressors and responses complete."""
        count = len(self.fits) if imputations is None else imputations
        check_count("imputations", count)
        if count > len(self.fits):
            raise InputError(
                f"The regressors were imputed {len(self.fits)} times. For {count} tables, pass "
                f"imputations={count} to fit_ml."
            )
        generator = np.random.default_rng(rng)
        drawn = [fit.impute(1, proper=proper, rng=generator) for fit in self.fits[:count]]
        return Imputations(tuple(each[0] for each in drawn), drawn[0].imputed)

    def describe(self) -> str:
        return (
            f"Maximum likelihood for {len(self.cov):,} responses on {self.n_used:,} rows, pooled "
            f"over {len(self.fits)} imputations of the regressors that {self.n_imputed:,} rows "
            f"lack. {'Every fit converged' if self.converged else 'Some fits did NOT converge'}."
        )

    def _level(self, level: float | None) -> float:
        return self.level if level is None else level

    def _each(self, information: str) -> list[tuple[pd.Series, pd.DataFrame]]:
        if information not in self._errors:
            # A copy of each fit, so that only one large information matrix is kept at a time.
            copies = (replace(f, _solution=replace(f._solution, _variances={})) for f in self.fits)
            self._errors[information] = [
                (fit.se(information), fit.correlations(information)) for fit in copies
            ]
        return self._errors[information]

    def _pool(self, information: str, level: float | None) -> Pooled:
        if information == "observed":
            errors = [se for se, _ in self._each(information)]
        else:
            errors = [fit.se(information) for fit in self.fits]
        first = self.fits[0]
        df = first.n_used - len(first.coef) / len(first.cov)
        estimates = pd.DataFrame(
            [fit.coef.to_numpy() for fit in self.fits], columns=first.coef.index
        )
        return rubin(estimates, np.square(errors), df=df, level=self._level(level))
