"""The result of `fit_bayes`: the draws, and what is read from them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.bayes.chains import Draws
from unobserved.bayes.checks import predictive_checks
from unobserved.bayes.data import Data
from unobserved.bayes.diagnostics import diagnose
from unobserved.bayes.prediction import new_design, predictive, weights_for
from unobserved.bayes.summaries import blocks, summarise
from unobserved.core.errors import InputError
from unobserved.core.result import Result
from unobserved.numerics.arrays import Ints, Seed

if TYPE_CHECKING:
    import xarray

Rows: TypeAlias = pd.DataFrame | Mapping[Any, Any] | Sequence[Mapping[Any, Any]]


def upper_triangle(p: int, offset: int = 0) -> Ints:
    """The positions of the distinct entries in a flattened symmetric matrix."""
    return np.ravel_multi_index(np.triu_indices(p, offset), (p, p))


@dataclass(frozen=True, repr=False, eq=False)
class BayesFit(Result):
    """A posterior sample. In every table, `estimate` is a posterior mean and `se` its sd."""

    _data: Data
    _draws: Draws
    sampler: str  #: the one that ran
    burn_in: int
    thin: int
    converged: bool  #: R-hat under 1.01, and at least 400 effective draws
    level: float

    @property
    def responses(self) -> list[Hashable]:
        """The response columns."""
        return list(self._data.responses)

    @property
    def terms(self) -> list[str]:
        """The columns of the design."""
        return list(self._data.design.terms)

    @property
    def regressors(self) -> list[Hashable]:
        """The columns that a new row needs."""
        return list(self._data.design.columns)

    @property
    def levels(self) -> dict[Hashable, list[Any]]:
        """Each categorical covariate's levels, the base first."""
        return {name: list(levels) for name, levels in self._data.design.levels.items()}

    @property
    def acceptance(self) -> float:
        """The share of proposals of Σ that were accepted."""
        return self._draws.acceptance

    @property
    def counts(self) -> dict[str, int]:
        """What the fit rests on, and what was missing."""
        return {
            "rows": len(self._data.y),
            "empty_rows": self._data.empty_rows,
            "missing_responses": self._data.patterns.cells,
            "imputed_rows": self._data.imputed_rows,
            "imputations": len(self._data.tables) if self._data.imputed_rows else 0,
        }

    @cached_property
    def posterior(self) -> "xarray.Dataset":
        """The draws for ArviZ: `coef`, `cov`, and the prior's σ for each pooled block."""
        import xarray

        draws, names = self._draws, [str(name) for name in self.responses]
        sample = ("chain", "draw")
        return xarray.Dataset(
            {
                "coef": ((*sample, "term", "response"), draws.coef),
                "cov": ((*sample, "response", "other"), draws.cov),
                **{f"{block}_sd": (sample, sds) for block, sds in draws.spreads.items()},
            },
            coords={
                "chain": np.arange(draws.cov.shape[0]),
                "draw": np.arange(draws.cov.shape[1]),
                "imputation": ("draw", draws.imputation),
                "term": self.terms,
                "response": names,
                "other": names,
            },
        )

    @property
    def coef(self) -> pd.Series:
        """The posterior mean coefficients, indexed by (response, term)."""
        index = pd.MultiIndex.from_frame(self._coef_labels())
        return pd.Series(self._draws.coef.mean(axis=(0, 1)).T.ravel(), index, name="estimate")

    @property
    def cov(self) -> pd.DataFrame:
        """The posterior mean of the residual covariance Σ."""
        return pd.DataFrame(self._draws.cov.mean(axis=(0, 1)), self.responses, self.responses)

    def tidy(self) -> pd.DataFrame:
        """The coefficients, with their posterior sds and intervals."""
        series = blocks(self._draws.coef, self._coef_columns())
        return self._coef_labels().join(summarise(series, self.level))

    def covariances(self) -> pd.DataFrame:
        """Each variance and covariance of the residuals."""
        columns = upper_triangle(len(self.responses))
        return self._pairs(columns).join(summarise(blocks(self._draws.cov, columns), self.level))

    def correlations(self) -> pd.DataFrame:
        """Each correlation of the residuals."""
        cov, p = self._draws.cov, len(self.responses)
        sd = np.sqrt(np.linalg.diagonal(cov))
        series = (
            np.moveaxis(cov[..., j, j + 1 :] / sd[..., j + 1 :] / sd[..., j, None], -1, 0)
            for j in range(p - 1)
        )
        return self._pairs(upper_triangle(p, 1)).join(summarise(series, self.level))

    def contrast(
        self, terms: str | Mapping[str, float], responses: Mapping[Any, float] | None = None
    ) -> pd.DataFrame:
        """A weighted sum of coefficients, for each response or for a weighted sum of them.

        ``contrast({"ses[T.high]": 1, "ses[T.middle]": -1})`` compares two levels, and
        ``contrast("sex[T.male]", {"read": 1, "math": -1})`` one effect on two responses.
        `positive` is the posterior probability of a value above zero.
        """
        weights = weights_for({terms: 1} if isinstance(terms, str) else terms, self.terms, "term")
        values, labels = weights @ self._draws.coef, self.responses
        if responses is not None:
            values = values @ weights_for(responses, labels, "response")[:, None]
            labels = ["contrast"]
        table = summarise([np.moveaxis(values, -1, 0)], self.level)
        table["positive"] = (values > 0).mean(axis=(0, 1))
        return pd.DataFrame({"response": labels}).join(table)

    def predict(self, rows: Rows, *, mean: bool = False) -> pd.DataFrame:
        """Each response of new rows, with residual and parameter uncertainty.

        With `mean`, the intervals are for the average of all who have a row's covariates.
        """
        index, x = new_design(self._data.design, rows)
        noise = np.linalg.diagonal(self._draws.cov) * (not mean)
        labels = {"row": index.repeat(noise.shape[-1]), "response": self.responses * len(index)}
        return pd.DataFrame(labels).join(predictive(x, self._draws.coef, noise, self.level))

    def predict_total(
        self, rows: Rows, weights: Mapping[Any, float] | None = None, *, mean: bool = False
    ) -> pd.DataFrame:
        """The sum of the responses of new rows, or their sum with `weights`.

        `se_if_independent` is the wrong error that comes of adding the responses' variances.
        """
        index, x = new_design(self._data.design, rows)
        w = np.ones(len(self.responses))
        w = w if weights is None else weights_for(weights, self.responses, "response")
        coef, cov = self._draws.coef, self._draws.cov
        noise = (cov @ w @ w)[..., None] * (not mean)
        table = predictive(x, coef @ w[:, None], noise, self.level)
        apart = predictive(x, coef, np.linalg.diagonal(cov) * (not mean), None)["se"].to_numpy()
        table["se_if_independent"] = np.sqrt(apart.reshape(len(x), -1) ** 2 @ w**2)
        return pd.DataFrame({"row": index}).join(table)

    def check(self, *, rng: Seed = 0) -> pd.DataFrame:
        """Posterior predictive checks of each response's residuals.

        `lower` and `upper` bound what the model itself produces, and `p_value` is two-sided.
        A statistic is `flagged` if that is under 0.01 and the departure is large enough to matter.
        """
        return predictive_checks(self._data, self._draws, self.level, np.random.default_rng(rng))

    def diagnostics(self) -> pd.DataFrame:
        """R-hat, bulk and tail effective sample size, and the Monte Carlo error of each mean."""
        draws, columns = self._draws, upper_triangle(len(self.responses))
        coef = self._coef_labels().join(
            diagnose(draws.coef, self._coef_columns(), draws.imputation)
        )
        cov = self._pairs(columns).join(diagnose(draws.cov, columns, draws.imputation))
        both = {"coef": coef, "cov": cov.rename(columns={"other": "term"})}
        return pd.concat(both, names=["parameter"]).reset_index("parameter").reset_index(drop=True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the draws as NetCDF, for ``arviz.from_netcdf`` or ``xarray.open_datatree``."""
        try:
            self.posterior.to_netcdf(path, group="posterior", engine="h5netcdf")
        except OSError as error:
            raise InputError(f"The draws cannot be written to {path}: {error}") from None

    def describe(self) -> str:
        n, (chains, draws) = self.counts, self._draws.cov.shape[:2]
        notes = {
            "missing_responses": "Missing responses, integrated over: {missing_responses:,}.",
            "imputed_rows": "Rows lacking a covariate: {imputed_rows:,} (imputed {imputations}×).",
            "empty_rows": "Further rows with no response, which add nothing: {empty_rows:,}.",
        }
        return " ".join(
            [
                f"Bayesian regression on {n['rows']:,} rows; responses: {len(self.responses)}, "
                f"terms: {len(self.terms)}.",
                *(note.format(**n) for key, note in notes.items() if n[key]),
                f"The {self.sampler} sampler kept {chains} × {draws:,} draws, which mixed",
                "well." if self.converged else "POORLY.",
            ]
        )

    def _coef_columns(self) -> Ints:
        return np.arange(self._data.start.size).reshape(self._data.start.shape).T.ravel()

    def _coef_labels(self) -> pd.DataFrame:
        pairs = [(response, term) for response in self.responses for term in self.terms]
        return pd.DataFrame(pairs, columns=["response", "term"])

    def _pairs(self, columns: Ints) -> pd.DataFrame:
        names = pd.Index(self.responses, tupleize_cols=False)
        return pd.DataFrame(
            {"response": names[columns // len(names)], "other": names[columns % len(names)]}
        )
