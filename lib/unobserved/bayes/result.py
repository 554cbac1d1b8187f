"""The result of `fit_bayes`: the draws, and what is read from them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.bayes.chains import PosteriorDraws
from unobserved.bayes.checks import predictive_checks
from unobserved.bayes.data import RegressionData
from unobserved.bayes.diagnostics import diagnose
from unobserved.bayes.prediction import (
    UNNAMED,
    NewRows,
    log_likelihood,
    predictive,
    read_rows,
    weights_for,
)
from unobserved.bayes.robust import Adjustment
from unobserved.bayes.summaries import blocks, summarise
from unobserved.core.errors import InputError, check_share, option, random_generator
from unobserved.core.result import Result
from unobserved.core.sample import Sample
from unobserved.numerics.arrays import Floats, Ints, Seed

if TYPE_CHECKING:
    import xarray

Rows: TypeAlias = pd.DataFrame | Mapping[Any, Any] | Sequence[Mapping[Any, Any]]


def upper_triangle(p: int, offset: int = 0) -> Ints:
    """The positions of the distinct entries in a flattened symmetric matrix."""
    return np.ravel_multi_index(np.triu_indices(p, offset), (p, p))


@dataclass(frozen=True, repr=False, eq=False)
class BayesFit(Result):
    """A sample from the posterior of Y = XB + U[cluster] + E, where Var E = Σ and Var U = Ψ.

    In every table, `estimate` is a posterior mean, `se` its sd, and `lower` and `upper` an
    equal-tailed interval. Where the fit is `widened`, the tables of B and Σ are rescaled to the
    sandwich variance; ``robust=False`` gives the posterior's own. So do the draws in `posterior`,
    except that under survey weights those of B are rescaled too.

    Attributes
    ----------
    sampler, burn_in, thin
        The step on Σ that ran, the iterations discarded, and the iterations to a kept draw.
    converged
        Whether R-hat is under 1.01, with at least 400 effective draws, throughout B, Σ and Ψ.
    level
        The default probability in an interval.

    References
    ----------
    Müller, U. K. (2013). Risk of Bayesian inference in misspecified models, and the sandwich
    covariance matrix. Econometrica 81, 1805-1849.

    Examples
    --------
    >>> import unobserved as uo
    >>> fit = uo.fit_bayes(uo.example("hsb600"), "read + math ~ ses")
    >>> fit.predict({"ses": "high", "read": 40})["estimate"].round().tolist()
    [40.0, 46.0]
    """

    _data: RegressionData
    _draws: PosteriorDraws
    sampler: str
    burn_in: int
    thin: int
    converged: bool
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
    def groups(self) -> dict[str, list[str]]:
        """The `terms` for each term of the formula, such as all the levels of a category."""
        terms, groups = self.terms, self._data.design.groups
        return {name: [terms[j] for j in own] for name, own in groups.items()}

    @property
    def regressors(self) -> list[Hashable]:
        """The columns that a new row needs."""
        return list(self._data.design.columns)

    @property
    def levels(self) -> dict[Hashable, list[Any]]:
        """Each categorical covariate's levels, the base first."""
        return {name: list(levels) for name, levels in self._data.design.levels.items()}

    @property
    def sample(self) -> Sample:
        """The weights, clusters and strata."""
        return self._data.sample

    @property
    def rows(self) -> int:
        """The rows of the table."""
        return self.sample.rows

    @property
    def rows_used(self) -> int:
        """Those with a response and, under weights, a weight above 0."""
        return len(self._data.y)

    @property
    def acceptance(self) -> float:
        """The share of proposals of Σ that were accepted."""
        return self._draws.acceptance

    @property
    def counts(self) -> dict[str, int]:
        """What the fit rests on, and what was missing. `clusters` counts those with intercepts."""
        data = self._data
        return {
            "rows": self.rows_used,
            "empty_rows": self.rows - self.rows_used,
            "missing_responses": data.patterns.cells,
            "imputed_rows": len(data.lacking),
            "imputations": len(data.tables) if len(data.lacking) else 0,
            "clusters": len(data.cluster_labels),
        }

    @property
    def widened(self) -> bool:
        """Whether the tables are rescaled, for a design or for unequal variances."""
        return bool(self._adjustment.reason)

    @cached_property
    def posterior(self) -> "xarray.Dataset":
        """The draws for ArviZ: `coef`, `cov`, any `cluster_cov` and `icc`, and the prior's σ."""
        import xarray

        draws, names = self._draws, [str(name) for name in self.responses]
        sample, coef = ("chain", "draw"), draws.coef
        if self.sample.weights is not None:
            each = enumerate(self._adjustment.responses)
            coef = np.stack([own.rescale(coef[..., j]) for j, own in each], axis=-1)
        variables: dict[str, Any] = {
            "coef": ((*sample, "term", "response"), coef),
            "cov": ((*sample, "response", "other"), draws.cov),
            **{f"{block}_sd": (sample, sds) for block, sds in draws.spreads.items()},
        }
        if draws.between is not None:
            variables["cluster_cov"] = (*sample, "response", "other"), draws.between
            variables["icc"] = (*sample, "response"), self._icc()
        return xarray.Dataset(
            variables,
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

    def se(self) -> pd.Series:
        """The coefficients' standard errors, as in `tidy`."""
        return self.tidy()["se"].set_axis(self.coef.index)

    def vcov(self) -> pd.DataFrame:
        """The coefficients' posterior covariance, rescaled to `se`."""
        draws, se = self._draws.coef, self.se()
        corr = np.corrcoef(draws.mT.reshape(-1, len(se)), rowvar=False)
        return pd.DataFrame(corr * np.outer(se, se), se.index, se.index)

    @property
    def cov(self) -> pd.DataFrame:
        """The posterior mean of the residual covariance Σ, which is within any clusters."""
        return self._square(self._draws.cov.mean(axis=(0, 1)))

    @property
    def corr(self) -> pd.DataFrame:
        """The posterior mean correlations of the residuals."""
        cov = self._draws.cov
        scales = np.linalg.diagonal(cov) ** -0.5
        return self._square(
            np.einsum("cdij,cdi,cdj->ij", cov, scales, scales) / cov[..., 0, 0].size
        )

    @property
    def cluster_cov(self) -> pd.DataFrame:
        """The posterior mean of Ψ, the covariance of the clusters' intercepts."""
        return self._square(self._between().mean(axis=(0, 1)))

    def tidy(self, *, level: float | None = None, robust: bool = True) -> pd.DataFrame:
        """The coefficients, with their standard errors and intervals."""
        level = self._level(level)
        table = summarise(blocks(self._draws.coef, self._coef_columns()), level)
        if robust and self.widened:
            eye = np.eye(len(self.terms))
            ratios = np.hstack([each.along(eye) for each in self._adjustment.responses])
            table = self._adjustment.apply(table, ratios, level)
        return self._coef_labels().join(table)

    def covariances(
        self, *, between: bool = False, level: float | None = None, robust: bool = True
    ) -> pd.DataFrame:
        """Each variance and covariance of the residuals or, `between` clusters, the intercepts."""
        level, p = self._level(level), len(self.responses)
        columns = upper_triangle(p)
        table = summarise(blocks(self._between() if between else self._draws.cov, columns), level)
        if robust and not between and self.widened:
            ratios = self._adjustment.second_moments(correlations=False)
            table = self._adjustment.apply(table, ratios, level, columns % (p + 1) == 0)
        return self._pairs(columns).join(table)

    def correlations(
        self, *, between: bool = False, level: float | None = None, robust: bool = True
    ) -> pd.DataFrame:
        """Each correlation of the residuals or, `between` clusters, of the intercepts."""
        level, p = self._level(level), len(self.responses)
        cov = self._between() if between else self._draws.cov
        sd = np.sqrt(np.linalg.diagonal(cov))
        series = (
            np.moveaxis(cov[..., j, j + 1 :] / sd[..., j + 1 :] / sd[..., j, None], -1, 0)
            for j in range(p - 1)
        )
        table = summarise(series, level)
        if robust and not between and self.widened:
            ratios = self._adjustment.second_moments(correlations=True)
            table = self._adjustment.apply(table, ratios, level, "correlation")
        return self._pairs(upper_triangle(p, 1)).join(table)

    def icc(self, *, level: float | None = None) -> pd.DataFrame:
        """The intraclass correlations Ψⱼⱼ / (Ψⱼⱼ + Σⱼⱼ), given the covariates."""
        table = summarise([np.moveaxis(self._icc(), -1, 0)], self._level(level))
        return pd.DataFrame({"response": self.responses}).join(table)

    def intercepts(self, *, level: float | None = None) -> pd.DataFrame:
        """U: how far each `cluster` lies above the regression, in each response."""
        self._between()
        effects, labels = self._draws.effects, self._data.cluster_labels
        assert effects is not None
        table = summarise(blocks(effects, np.arange(effects[0, 0].size)), self._level(level))
        labels = labels.set_axis(["cluster", "stratum"][: labels.shape[1]], axis=1)
        return labels.merge(pd.DataFrame({"response": self.responses}), how="cross").join(table)

    def contrast(
        self,
        terms: str | Mapping[str, float],
        responses: Mapping[Any, float] | None = None,
        *,
        level: float | None = None,
        robust: bool = True,
    ) -> pd.DataFrame:
        """A weighted sum of coefficients, for each response or for a weighted sum of them.

        ``contrast({"ses[T.high]": 1, "ses[T.middle]": -1})`` compares two levels, and
        ``contrast("sex[T.male]", {"read": 1, "math": -1})`` one effect on two responses.
        `positive` is the posterior probability of a value above zero.
        """
        a = weights_for({terms: 1} if isinstance(terms, str) else terms, self.terms, "term")
        w = None if responses is None else weights_for(responses, self.responses, "response")
        level, values = self._level(level), a @ self._draws.coef
        values = values if w is None else values @ w[:, None]
        table = exact = summarise([np.moveaxis(values, -1, 0)], level)
        if robust and self.widened:
            table = self._adjustment.apply(exact, self._ratios(a[None], w), level)
        centre = exact["estimate"].to_numpy()
        stretch = ((table["upper"] - table["lower"]) / (exact["upper"] - exact["lower"])).to_numpy()
        table["positive"] = (centre + stretch * (values - centre) > 0).mean(axis=(0, 1))
        return pd.DataFrame({"response": self.responses if w is None else ["contrast"]}).join(table)

    def predict(
        self, rows: Rows, *, mean: bool = False, condition: bool = True, level: float | None = None
    ) -> pd.DataFrame:
        """Each response of new rows, with residual and parameter uncertainty.

        A row that names a fitted cluster gets its intercept, and any other is in a new cluster.
        Responses that a row already has are kept, and inform the rest, unless `condition` is
        false. With `mean`, the intervals are for the average of all who have a row's covariates,
        in its cluster if it names one.
        """
        new = read_rows(self._data, rows, condition=condition and not mean)
        p = len(self.responses)
        labels = {"row": new.index.repeat(p), "response": self.responses * len(new.index)}
        return pd.DataFrame(labels).join(self._predict(new, None, mean, self._level(level)))

    def predict_total(
        self,
        rows: Rows,
        weights: Mapping[Any, float] | None = None,
        *,
        mean: bool = False,
        condition: bool = True,
        level: float | None = None,
    ) -> pd.DataFrame:
        """The sum of the responses of new rows, or their sum with `weights`. See `predict`.

        `se_if_independent` is the wrong error that comes of adding the responses' variances.
        """
        new = read_rows(self._data, rows, condition=condition and not mean)
        w = np.ones(len(self.responses))
        w = w if weights is None else weights_for(weights, self.responses, "response")
        table = self._predict(new, w, mean, self._level(level))
        apart = predictive(self._draws, new, None, mean=mean, level=None)["se"].to_numpy()
        table["se_if_independent"] = np.sqrt(apart.reshape(len(table), -1) ** 2 @ w**2)
        return pd.DataFrame({"row": new.index}).join(table)

    def check(self, *, rng: Seed = 0) -> pd.DataFrame:
        """Posterior predictive checks of each response's residuals.

        `lower` and `upper` bound what the model itself produces, and `p_value` is two-sided.
        A statistic is `flagged` if that is under 0.01 and the departure is large enough to matter.
        The largest residual is flagged only for being too large.
        """
        return predictive_checks(self._data, self._draws, self.level, random_generator(rng))

    def diagnostics(self) -> pd.DataFrame:
        """R-hat, bulk and tail effective sample size, and the Monte Carlo error of each mean."""
        draws, columns = self._draws, upper_triangle(len(self.responses))
        figures = diagnose(draws.coef, self._coef_columns(), draws.imputation)
        tables = {"coef": self._coef_labels().join(figures)}
        pairs = self._pairs(columns).rename(columns={"other": "term"})
        for name, cov in {"cov": draws.cov, "cluster_cov": draws.between}.items():
            if cov is not None:
                tables[name] = pairs.join(diagnose(cov, columns, draws.imputation))
        return pd.concat(tables, names=["parameter"]).reset_index(0).reset_index(drop=True)

    def log_likelihood(self) -> "xarray.DataArray":
        """The log-density of each row's observed responses, under each draw.

        It is given the row's cluster intercept and any imputed covariates, and is multiplied by
        any weight. The coordinate `row` counts the table's rows from 0.
        """
        import xarray

        coords = {name: self.posterior[name].to_numpy() for name in ("chain", "draw")}
        values = log_likelihood(self._data, self._draws)
        return xarray.DataArray(values, {**coords, "row": self._data.used}, name="y")

    def to_arviz(self) -> "xarray.DataTree":
        """The `posterior` and the `log_likelihood`, for ArviZ's ``loo`` and ``compare``."""
        import xarray

        groups = {"posterior": self.posterior, "log_likelihood": self.log_likelihood().to_dataset()}
        return xarray.DataTree.from_dict(groups)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the draws as NetCDF, for ``arviz.from_netcdf`` or ``xarray.open_datatree``."""
        try:
            self.posterior.to_netcdf(path, group="posterior", engine="h5netcdf")
        except OSError as error:
            raise InputError(f"The draws cannot be written to {path}: {error}") from None

    def describe(self) -> str:
        n, (chains, draws) = self.counts, self._draws.cov.shape[:2]
        empty = "no response" if self.sample.weights is None else "no response or no weight"
        notes = {
            "clusters": "Each cluster has its own intercept.",
            "missing_responses": "Missing responses, integrated over: {missing_responses:,}.",
            "imputed_rows": "Rows lacking a covariate: {imputed_rows:,} (imputed {imputations}×).",
            "empty_rows": f"Further rows with {empty}, which add nothing: {{empty_rows:,}}.",
        }
        return " ".join(
            [
                f"Bayesian regression on {n['rows']:,} rows; responses: {len(self.responses)}, "
                f"terms: {len(self.terms)}.",
                *([self.sample.describe()] if self.sample.names else []),
                *(note.format(**n) for key, note in notes.items() if n[key]),
                f"The {self.sampler} sampler kept {chains} × {draws:,} draws, which mixed",
                "well." if self.converged else "POORLY.",
                *([f"The intervals are {self._adjustment.reason}."] if self.widened else []),
            ]
        )

    @cached_property
    def _adjustment(self) -> Adjustment:
        cov = self.cov.to_numpy()
        between = 0 * cov if self._draws.between is None else self.cluster_cov.to_numpy()
        return Adjustment(self._data, self._draws.coef.mean(axis=(0, 1)), cov, between)

    def _ratios(self, combinations: Floats, w: Floats | None) -> Floats:
        """For each combination of the terms, and then each response or their total `w`."""
        each = self._adjustment.responses if w is None else [self._adjustment.total(w)]
        return np.stack([own.along(combinations) for own in each], axis=-1).reshape(2, -1)

    def _predict(self, new: NewRows, w: Floats | None, mean: bool, level: float) -> pd.DataFrame:
        table = predictive(self._draws, new, w, mean=mean, level=level)
        if mean and self.widened:  # an average over all clusters is a sum of coefficients
            overall = np.repeat(new.cluster == UNNAMED, len(table) // len(new.x))
            table[overall] = self._adjustment.apply(table, self._ratios(new.x, w), level)[overall]
        return table

    def _between(self) -> Floats:
        if self._draws.between is None:
            raise InputError(
                "This fit has no intercepts for clusters. They need a column, as in "
                f"{option('cluster', 'school')}, and no weights."
            )
        return self._draws.between

    def _icc(self) -> Floats:
        between = np.linalg.diagonal(self._between())
        return between / (between + np.linalg.diagonal(self._draws.cov))

    def _level(self, level: float | None) -> float:
        check_share("level", level := self.level if level is None else level)
        return level

    def _coef_columns(self) -> Ints:
        return np.arange(self._data.start.size).reshape(self._data.start.shape).T.ravel()

    def _coef_labels(self) -> pd.DataFrame:
        pairs = [(response, term) for response in self.responses for term in self.terms]
        return pd.DataFrame(pairs, columns=["response", "term"])

    def _square(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, self.responses, self.responses)

    def _pairs(self, columns: Ints) -> pd.DataFrame:
        names = pd.Index(self.responses, tupleize_cols=False)
        return pd.DataFrame(
            {"response": names[columns // len(names)], "other": names[columns % len(names)]}
        )
