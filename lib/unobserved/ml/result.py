"""What `fit_ml` returns."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unobserved.core.errors import InputError, check_count, check_limit, check_share
from unobserved.core.frames import as_table, find_columns, to_numbers
from unobserved.core.result import Result
from unobserved.imputation.completed import Imputations, with_values
from unobserved.ml.augment import posterior_draws
from unobserved.ml.completion import draw_tables
from unobserved.ml.ecm import expect, loglik_constant
from unobserved.ml.regressors import Regressors
from unobserved.ml.solution import Solution
from unobserved.ml.start import given_estimate
from unobserved.numerics.arrays import Floats, Mask, Seed
from unobserved.numerics.normal import Conditional, condition, gap_covariances, invert
from unobserved.numerics.threads import single_threaded

MAX_IMPUTED_CELLS = 500_000_000
_MOST_TO_DISPLAY = 1_500


@dataclass(frozen=True, repr=False, eq=False)
class MLFit(Result):
    """A maximum-likelihood fit. Standard errors and imputations are worked out on demand.

    Wherever it appears, `information` is ``"observed"``, the whole negative Hessian;
    ``"expected"``, its mean given each row's gaps and regressors; or ``"complete"``, as if no cell
    were missing. Only the first is right whenever the gaps depend on observed responses.
    """

    coef: pd.Series  #: indexed by (response, term)
    cov: pd.DataFrame  #: of the residuals; NaN for a pair that is never observed together
    loglik: float
    converged: bool
    singular: bool  #: whether the likelihood ran toward a singular covariance
    history: Floats  #: the log-likelihood, with any ridge's penalty, at each accepted step
    iterations: int
    ridge: float
    level: float
    n_rows: int
    n_used: int
    n_empty: int  #: rows with no response, which carry no information
    n_dropped: int  #: rows left out for lacking a regressor or, if asked, any response
    _table: pd.DataFrame
    _regressors: Regressors
    _used: Mask
    _solution: Solution

    # ------------------------------------------------------------------ estimates

    @property
    def corr(self) -> pd.DataFrame:
        """The residual correlations."""
        sd = np.sqrt(np.diag(self.cov))
        return self.cov / np.outer(sd, sd)

    @property
    def regressors(self) -> list[Hashable]:
        """The table's columns that the formula uses to explain the responses."""
        return list(self._regressors.design.columns) if self._regressors.design else []

    @property
    def base(self) -> dict[Hashable, object]:
        """The reference level of each categorical regressor."""
        design = self._regressors.design
        return {name: levels[0] for name, levels in design.levels.items()} if design else {}

    @property
    def unidentified(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of responses that no row has both of."""
        names = self._regressors.responses
        return [(names[a], names[b]) for a, b in np.argwhere(np.triu(self._solution.unknown))]

    @property
    def residual_cov(self) -> pd.DataFrame:
        """The expected mean of eeᵀ: `cov` itself, unless that was fixed, diagonal or shrunk."""
        solution = self._solution
        scatter = expect(solution.data, solution.at).scatter
        return self._square(scatter / self.n_used * solution.units).mask(self.cov.isna())

    @property
    def n_parameters(self) -> int:
        return len(self.coef) + int(self._solution.free.sum())

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.n_used)) * self.n_parameters - 2 * self.loglik

    def loglik_at(self, coef: ArrayLike, cov: ArrayLike) -> float:
        """The log-likelihood of the same rows at other parameters."""
        data = self._solution.data
        at = given_estimate(data, self._regressors, coef, cov)
        return expect(data, at).loglik + loglik_constant(data)

    # ------------------------------------------------------------------ uncertainty

    def se(self, information: str = "observed") -> pd.Series:
        """The standard errors of `coef`."""
        variance = self._solution.variance(information, whole=False)
        return pd.Series(np.sqrt(variance.diagonal()), self.coef.index, name="se")

    def cov_se(self, information: str = "observed") -> pd.DataFrame:
        """The standard errors of `cov`, with NaN for an entry that was not estimated."""
        variance, free = self._solution.variance(information, whole=True), self._solution.free
        errors = np.full(free.shape, np.nan)
        errors[free] = errors.T[free] = np.sqrt(variance.diagonal()[len(self.coef) :])
        return self._square(errors)

    def vcov(self, information: str = "observed", *, whole: bool = False) -> pd.DataFrame:
        """The covariance of the estimates in `coef` and, if `whole`, in `cov` too.

        It is the inverse of the information. An entry of `cov` is labelled ``(a, "cov(b)")``.
        """
        index, names = self.coef.index, self._regressors.responses
        if whole:
            pairs = [(names[a], f"cov({names[b]})") for a, b in np.argwhere(self._solution.free)]
            index = pd.MultiIndex.from_tuples([*index, *pairs], names=index.names)
        return pd.DataFrame(self._solution.variance(information, whole=whole), index, index)

    def information(self, information: str = "observed") -> pd.DataFrame:
        """The information matrix of all parameters, labelled as by ``vcov(whole=True)``."""
        variance = self.vcov(information, whole=True)
        units = np.sqrt(np.outer(np.diag(variance), np.diag(variance)))
        inverse = np.linalg.inv(variance / units) / units
        return pd.DataFrame(inverse, variance.index, variance.index)

    def missing_information(self, information: str = "observed") -> pd.Series:
        """For each coefficient, the share of the complete-data information that the gaps cost."""
        lost = 1 - (self.se("complete") / self.se(information)) ** 2
        return lost.clip(lower=0).rename("missing_information")

    @single_threaded
    def worst_missing_information(self) -> float:
        """That fraction for the worst combination of all parameters. It sets the pace of EM."""
        from scipy.linalg import eigvalsh

        if self.singular:
            return 1.0
        observed, complete = map(self._solution.information, ("observed", "complete"))
        return 1 - float(eigvalsh(observed, complete, subset_by_index=(0, 0))[0])

    def tidy(self, information: str = "observed", *, level: float | None = None) -> pd.DataFrame:
        """One row a coefficient, with its standard error, normal interval and `p_value`."""
        from scipy.special import ndtr

        coef, se = self.coef, self.se(information)
        half = self._quantile(level) * se
        table = {"estimate": coef, "se": se, "lower": coef - half, "upper": coef + half}
        return pd.DataFrame({**table, "p_value": 2 * ndtr(-(coef / se).abs())}).reset_index()

    def correlations(
        self, information: str = "observed", *, level: float | None = None
    ) -> pd.DataFrame:
        """One row a pair of responses: the correlation, with an interval on Fisher's z scale."""
        free, names, cov = self._solution.free, self.cov.index, self.cov.to_numpy()
        variance = self._solution.variance(information, whole=True)
        place = len(self.coef) + np.cumsum(free).reshape(free.shape) - 1
        a, b = np.nonzero(np.tril(free, -1))
        r = self.corr.to_numpy()[a, b]
        entries = np.array([place[a, b], place[a, a], place[b, b]])
        slopes = [1 / np.sqrt(cov[a, a] * cov[b, b]), -r / cov[a, a] / 2, -r / cov[b, b] / 2]
        se = np.sqrt(np.einsum("ie,ije,je->e", slopes, variance[entries[:, None], entries], slopes))
        half = self._quantile(level) * se / (1 - r**2)
        lower, upper = np.tanh(np.arctanh(r) - half), np.tanh(np.arctanh(r) + half)
        table = pd.DataFrame({"response": names[b], "other": names[a]})
        return table.assign(estimate=r, se=se, lower=lower, upper=upper)

    # ------------------------------------------------------------------ the gaps

    def predict(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The responses' means given the regressors alone, for the fitted table or a new one."""
        table, x = self._rows(table)
        mean = self._regressors.mean(self.coef.to_numpy(), x)
        return pd.DataFrame(mean, table.index, self.cov.columns)

    def fill(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The fitted table, or a new one, with each gap's conditional mean.

        These are the best guesses, and too regular to analyse as data: for that, `impute`.
        """
        table, names, given = self._condition(table)
        return with_values(table, names, given.filled)

    def conditional_sd(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The standard deviation of each gap about its conditional mean; 0 where observed."""
        table, _, given = self._condition(table)
        sd = np.where(np.isnan(given.filled), np.nan, np.sqrt(given.variances))
        return pd.DataFrame(sd, table.index, self.cov.columns)

    def conditional_cov(self, row: Hashable) -> pd.DataFrame:
        """The covariance of the gaps in the row with this label, given its observed cells."""
        if row not in self._table.index:
            raise InputError(f"The table has no row labelled {row!r}.")
        missing = self._table.loc[[row], self._regressors.responses].isna().to_numpy()[:1]
        precision = invert(self._solution.cov(self._solution.at))[0]
        return self._square(gap_covariances(precision, missing)[0]).loc[missing[0], missing[0]]

    @single_threaded
    def impute(self, imputations: int = 20, *, proper: bool = True, rng: Seed = 0) -> Imputations:
        """Completed copies of the table, with every other column and row in place.

        Each has its own draw of the coefficients and covariance, so that Rubin's rules hold.
        With ``proper=False`` all are drawn at the estimates, which understates their uncertainty.
        A row that lacks a regressor keeps its gaps.
        """
        check_count("imputations", imputations)
        cells = imputations * self.n_rows * len(self.cov)
        check_limit("cells in the completed tables", cells, MAX_IMPUTED_CELLS, "Ask for fewer.")
        if self.singular:
            raise InputError("The covariance is singular. To impute, fit with a ridge: ridge=1.")
        generator, each = np.random.default_rng(rng), self._solution
        draws = (
            posterior_draws(each.problem, each.form, each.at, imputations, generator)
            if proper
            else [each.at] * imputations
        )
        parameters = ((each.coef(at), each.cov(at)) for at in draws)
        return draw_tables(self._table, self._regressors, parameters, generator)

    # ------------------------------------------------------------------ display

    def describe(self) -> str:
        state = "converged" if self.converged else "did NOT converge"
        state = "ran to a SINGULAR covariance" if self.singular else state
        unused = {"left out": self.n_dropped, "with no response": self.n_empty}
        notes = ", ".join(f"{count:,} {why}" for why, count in unused.items() if count)
        return (
            f"Maximum likelihood for {len(self.cov):,} responses on {self.n_used:,} rows"
            f"{f' ({notes})' * bool(notes)}. It {state} in {self.iterations:,} steps, "
            f"at a log-likelihood of {self.loglik:,.3f}."
        )

    def __repr__(self) -> str:
        if self.n_parameters > _MOST_TO_DISPLAY:  # looking at a result should not start a long job
            return f"{self.describe()}\n\n{self.coef!r}"
        return super().__repr__()

    def _repr_html_(self) -> str:
        if self.n_parameters > _MOST_TO_DISPLAY:
            return f"<p>{self.describe()}</p>{self.coef.reset_index().to_html(max_rows=20)}"
        return super()._repr_html_()

    # ------------------------------------------------------------------ private

    def _square(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.cov.index, self.cov.columns)

    def _quantile(self, level: float | None) -> float:
        from scipy.special import ndtri

        level = self.level if level is None else level
        check_share("level", level)
        return float(ndtri((1 + level) / 2))

    def _rows(self, table: pd.DataFrame | None) -> tuple[pd.DataFrame, Floats]:
        if table is None:
            return self._table, self._regressors.x
        if self._regressors.design is None:
            raise InputError("A design given as numbers has none for new rows. Use a formula.")
        table = as_table(table)
        return table, self._regressors.design.matrix(table)

    @single_threaded
    def _condition(
        self, table: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, list[Hashable], Conditional]:
        table, x = self._rows(table)
        names = find_columns(table, self._regressors.responses)
        mean = self._regressors.mean(self.coef.to_numpy(), x)
        cov = self._solution.cov(self._solution.at)
        return table, names, condition(to_numbers(table[names]), mean, cov)
