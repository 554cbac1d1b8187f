"""What `fit_ml` returns."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unobserved.core.errors import (
    InputError,
    check_choice,
    check_count,
    option,
    quote_cell,
    random_generator,
)
from unobserved.core.frames import as_table, find_columns
from unobserved.core.intervals import WaldTest, find_terms, wald_table
from unobserved.core.result import Result
from unobserved.core.sample import Sample
from unobserved.imputation.completed import Imputations, with_values
from unobserved.ml import inference
from unobserved.ml.completion import complete, conditional_moments, row_covariance
from unobserved.ml.data import Cases
from unobserved.ml.ecm import expect, loglik_constant
from unobserved.ml.estimation import Settings
from unobserved.ml.solution import SANDWICH, Solution
from unobserved.ml.start import given_parameters
from unobserved.numerics.arrays import Floats, Mask, Seed
from unobserved.numerics.threads import single_threaded

_MOST_TO_DISPLAY = 1_500


@dataclass(frozen=True, repr=False, eq=False)
class MLFit(Result):
    """A maximum-likelihood fit. Standard errors and imputations are worked out on demand.

    Wherever it appears, `information` is ``"sandwich"``, A⁻¹BA⁻¹ with a small-sample correction
    and t intervals; or one of three inverse informations, which take the rows as independent and
    normal: ``"observed"``, the whole negative Hessian A; ``"expected"``, its mean given each row's
    gaps and regressors; and ``"complete"``, as if no cell were missing.

    Attributes
    ----------
    coef : Series
        Indexed by (response, term).
    cov, corr : DataFrame
        Of the residuals; NaN for a pair that is never observed together.
    sample : Sample
        The weights, clusters and strata.
    rows, rows_used, n_empty, n_dropped, n_imputed : int
        Rows in the table; with a response, and fitted; with no response; left out; and kept though
        they lack a regressor.
    missing_regressors : {"joint", "impute", "drop", None}
        What became of the rows that lack a regressor, if any do.
    fits : tuple of MLFit
        The fits to completed tables that were pooled, if any were.
    loglik, aic, bic : float
        Of the responses and any columns that joined them. A pooled fit has NaN.
    converged, singular : bool

    Examples
    --------
    >>> import unobserved as uo
    >>> fit = uo.fit_ml(uo.example("airquality"), "Ozone ~ Solar.R + Wind + Temp")
    >>> fit.missing_regressors, fit.rows_used, fit.test(["Solar.R", "Wind"]).p_value < 0.01
    ('joint', 116, True)
    """

    level: float
    _cases: Cases  # the table and the model as they were given
    _solutions: tuple[Solution, ...]  # one, or one for each completed table
    _settings: Settings
    _imputing: Callable[[int, Seed], tuple[Solution, ...]] | None  # solutions with new regressors

    # ------------------------------------------------------------------ estimates

    @cached_property
    def coef(self) -> pd.Series:
        values = np.mean([each.asked[0] for each in self._solutions], axis=0)
        return pd.Series(values, _index(self._cases.regressors.labels), name="estimate")

    @cached_property
    def cov(self) -> pd.DataFrame:
        return self._square(np.where(self._unknown, np.nan, self._parameters()[1]))

    @property
    def corr(self) -> pd.DataFrame:
        sd = np.sqrt(np.diag(self.cov))
        return self.cov / np.outer(sd, sd)

    @property
    def residual_cov(self) -> pd.DataFrame:
        """The expected mean of eeᵀ: `cov` itself, unless that was fixed, diagonal or shrunk."""
        return self._square(np.mean([s.scatter() for s in self._solutions], 0)).mask(self._unknown)

    # ------------------------------------------------------------------ the model and its rows

    @property
    def regressors(self) -> list[Hashable]:
        """The table's columns that the formula uses to explain the responses."""
        design = self._cases.regressors.design
        return list(design.columns) if design else []

    @property
    def base(self) -> dict[Hashable, object]:
        """The reference level of each categorical regressor."""
        design = self._cases.regressors.design
        return {name: levels[0] for name, levels in design.levels.items()} if design else {}

    @property
    def sample(self) -> Sample:
        return self._cases.sample

    @property
    def rows(self) -> int:
        return len(self._cases.table)

    @property
    def rows_used(self) -> int:
        return int(self._answered.sum())

    n_rows, n_used = rows, rows_used

    @property
    def n_dropped(self) -> int:
        left_out = ~self._solution.cases.used
        return int((left_out & ~self._cases.lacking if self._imputing else left_out).sum())

    @property
    def n_empty(self) -> int:
        return self.rows - self.rows_used - self.n_dropped

    @property
    def n_imputed(self) -> int:
        return int((self._answered & self._cases.lacking).sum())

    @property
    def missing_regressors(self) -> str | None:
        if self.n_imputed:
            return "impute" if self.fits else "joint"
        return "drop" if self._solution.cases.lacking.any() and not self._imputing else None

    @cached_property
    def fits(self) -> tuple["MLFit", ...]:
        several = self._solutions if len(self._solutions) > 1 else ()
        return tuple(
            replace(self, _cases=each.cases, _solutions=(each,), _imputing=None) for each in several
        )

    # ------------------------------------------------------------------ the maximum

    @property
    def converged(self) -> bool:
        return all(each.converged for each in self._solutions)

    @property
    def singular(self) -> bool:
        """Whether the likelihood ran toward a singular covariance."""
        return any(each.collapsed for each in self._solutions)

    @property
    def unidentified(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of responses that no row has both of."""
        names = self._cases.regressors.responses
        return [(names[a], names[b]) for a, b in np.argwhere(np.triu(self._unknown))]

    @property
    def iterations(self) -> int:
        return max(each.path.steps for each in self._solutions)

    @property
    def history(self) -> Floats:
        """The log-likelihood, with any ridge's penalty, at each accepted step of the first fit."""
        return self._solution.path.history + loglik_constant(self._solution.unpenalized)

    @property
    def ridge(self) -> float:
        return self._settings.ridge

    @cached_property
    def loglik(self) -> float:
        data, at = self._solution.unpenalized, self._solution.at
        if self.fits:
            return np.nan
        return expect(data, at).loglik + loglik_constant(data) if self.ridge else self.history[-1]

    @property
    def n_parameters(self) -> int:
        return len(self._solution.at.beta) + int(self._solution.free.sum())

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self.rows_used)) * self.n_parameters - 2 * self.loglik

    def loglik_at(self, coef: ArrayLike, cov: ArrayLike) -> float:
        """The log-likelihood of the same rows at other parameters."""
        if self.fits or self._solution.cases.joint.joined:
            raise InputError(
                "This fit models more than `coef` and `cov`. For their likelihood alone, fit with "
                f"{option('missing_regressors', 'drop')} and no auxiliary columns."
            )
        data = self._solution.unpenalized
        at = given_parameters(data, self._cases.regressors, coef, cov)
        return expect(data, at).loglik + loglik_constant(data)

    # ------------------------------------------------------------------ uncertainty

    def tidy(self, information: str = SANDWICH, *, level: float | None = None) -> pd.DataFrame:
        """One row a coefficient, with its standard error, t interval, `p_value` and `df`."""
        found, labels = (
            inference.variance(self._solutions, information),
            self._cases.regressors.labels,
        )
        level = self.level if level is None else level
        estimate = np.mean([each.asked[0] for each in self._solutions], axis=0)
        table = wald_table(estimate, found.se, df=found.df, level=level)
        named = {"response": [each[0] for each in labels], "term": [each[1] for each in labels]}
        return pd.DataFrame(
            named | dict(zip(table.columns.tolist(), table.to_numpy().T)), copy=False
        )

    def se(self, information: str = SANDWICH) -> pd.Series:
        """The standard errors of `coef`."""
        found = inference.variance(self._solutions, information)
        return pd.Series(found.se, self.coef.index, name="se")

    def vcov(self, information: str = SANDWICH, *, whole: bool = False) -> pd.DataFrame:
        """The covariance of the estimates in `coef` and, if `whole`, in `cov` too.

        An entry of `cov` is labelled ``(a, "cov(b)")``.
        """
        index, names = self.coef.index, self._cases.regressors.responses
        if whole:
            pairs = [(names[a], f"cov({names[b]})") for a, b in zip(*self._solution.entries)]
            index = pd.MultiIndex.from_tuples([*index, *pairs], names=index.names)
        found = inference.variance(self._solutions, information, whole=whole)
        return pd.DataFrame(found.cov, index, index)

    def test(
        self,
        terms: Hashable | Iterable[Hashable],
        *,
        equal: bool = False,
        information: str = SANDWICH,
    ) -> WaldTest:
        """Wald's test that these coefficients are all 0 or, if `equal`, all the same.

        A term stands for itself in every response, a category's name for all its levels, and a
        pair (response, term) for one coefficient. After imputation this is the D1 test.
        """
        chosen = find_terms(self.coef.index, terms)
        labels, contrasts = self.coef.index[chosen], np.eye(len(chosen))
        if equal:
            if len(chosen) < 2:
                raise InputError("Name at least two coefficients to compare.")
            names = [f"{response}, {term}" for response, term in labels]
            labels = pd.Index([f"{name} − {names[0]}" for name in names[1:]])
            contrasts = contrasts[1:] - contrasts[0]
        return WaldTest(labels, *inference.test(self._solutions, information, chosen, contrasts))

    def cov_se(self, information: str = SANDWICH) -> pd.DataFrame:
        """The standard errors of `cov`, with NaN for an entry that was not estimated."""
        (a, b), errors = self._solution.entries, np.full(self._unknown.shape, np.nan)
        errors[a, b] = errors[b, a] = inference.entries(self._solutions, information, a, b)[1]
        return self._square(errors)

    def correlations(
        self, information: str = SANDWICH, *, level: float | None = None, most: int | None = None
    ) -> pd.DataFrame:
        """One row a pair of responses, or the `most` that are strongest: its correlation.

        The interval and `p_value` are made on Fisher's z scale.
        """
        a, b = self._solution.entries
        pairs = np.flatnonzero(a != b)
        if most is not None:
            pairs = pairs[np.argsort(-np.abs(self.corr.to_numpy()[a, b][pairs]))[:most]]
        a, b, names = a[pairs], b[pairs], self.cov.index
        z, se, df = inference.entries(self._solutions, information, a, b, fisher=True)
        table = wald_table(z, se, df=df, level=self.level if level is None else level)
        table = table.assign(
            **np.tanh(table[["estimate", "lower", "upper"]]), se=se / np.cosh(z) ** 2
        )
        return pd.DataFrame({"response": names[b], "other": names[a]}).join(table)

    def information(self, information: str = "observed") -> pd.DataFrame:
        """The information matrix of all parameters: the inverse of ``vcov(whole=True)``."""
        variance = self.vcov(information, whole=True)
        units = np.sqrt(np.outer(np.diag(variance), np.diag(variance)))
        inverse = np.linalg.inv(variance / units) / units
        return pd.DataFrame(inverse, variance.index, variance.index)

    def missing_information(self, information: str = "observed") -> pd.Series:
        """For each coefficient, the share of the complete-data information that the gaps cost."""
        complete = np.mean([each.variance("complete").se ** 2 for each in self._solutions], axis=0)
        lost = 1 - complete / self.se("observed" if information == SANDWICH else information) ** 2
        return lost.clip(lower=0).rename("missing_information")

    @single_threaded
    def worst_missing_information(self) -> float:
        """That share for the worst combination of the first fit's parameters. It sets EM's pace."""
        from scipy.linalg import eigvalsh

        if self.singular:
            return 1.0
        observed, complete = map(self._solution.information, ("observed", "complete"))
        return 1 - float(eigvalsh(observed, complete, subset_by_index=(0, 0))[0])

    # ------------------------------------------------------------------ the gaps

    def predict(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The responses' means given the regressors alone, for the fitted table or a new one."""
        model = self._cases.regressors
        table = None if table is None else as_table(table)
        mean = model.mean(self.coef.to_numpy(), model.x if table is None else model.matrix(table))
        index = (self._cases.table if table is None else table).index
        return pd.DataFrame(mean, index, self.cov.columns)

    def fill(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The fitted table, or a new one, with the conditional mean in each gap of a response.

        These are the best guesses, and too regular to analyse as data: for that, `impute`.
        """
        table = None if table is None else as_table(table)
        mean = conditional_moments(self._solutions, table, "mean")
        table = self._cases.table if table is None else table
        return with_values(table, find_columns(table, self._cases.regressors.responses), mean)

    def conditional_sd(self, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """The standard deviation of each gap about its conditional mean; 0 where observed."""
        table = None if table is None else as_table(table)
        sd = np.sqrt(conditional_moments(self._solutions, table, "variance"))
        index = (self._cases.table if table is None else table).index
        return pd.DataFrame(sd, index, self.cov.columns)

    def conditional_cov(self, row: Hashable) -> pd.DataFrame:
        """The covariance of the gaps in the row with this label, given its observed cells."""
        index = self._cases.table.index
        if row not in index:
            raise InputError(f"The table has no row labelled {quote_cell(row)}.")
        place = int(index.get_indexer_for([row])[0])
        missing = ~self._cases.present[place]
        return self._square(row_covariance(self._solutions, place)).loc[missing, missing]

    @single_threaded
    def impute(
        self,
        imputations: int | None = None,
        *,
        method: str = "auto",
        proper: bool = True,
        rng: Seed = 0,
    ) -> Imputations:
        """Completed copies of the table: 20, or one for each of `fits`.

        The gaps of the model's columns are filled, and every other column and row is in place.
        By default each gets a value that its column can hold, by chained equations unless the
        columns are plainly normal. ``method="normal"`` draws from the fitted normal model,
        as the source does, with new coefficients and a new covariance for
        each table, so that Rubin's rules hold. ``proper=False`` makes those draws at the
        estimates, which understates their uncertainty. A row that was left out for lacking a
        regressor keeps its gaps.
        """
        check_choice("method", method, ("auto", "normal"))
        if imputations is None:
            imputations = len(self.fits) or 20
        check_count("imputations", imputations)
        how, generator = method if proper else "improper", random_generator(rng)
        solutions = self._solutions
        if self._imputing and imputations > len(self.fits):
            solutions = self._imputing(max(2, imputations), generator)
        return complete(self._cases, solutions, self._settings, imputations, how, generator)

    # ------------------------------------------------------------------ display

    def describe(self) -> str:
        state = "converged" if self.converged else "did NOT converge"
        state = "ran to a SINGULAR covariance" if self.singular else state
        unused = {"left out": self.n_dropped, "with no response": self.n_empty}
        notes = ", ".join(f"{count:,} {why}" for why, count in unused.items() if count)
        p = len(self.cov)
        said = [
            f"Maximum likelihood for {p:,} response{'s' * (p > 1)} on {self.rows_used:,} rows"
            f"{f' ({notes})' * bool(notes)}."
        ]
        if self.sample.names:
            said.append(self.sample.describe())
        if self.n_imputed:
            how = "imputation" if self.fits else "modelling it with the responses"
            said.append(f"Rows that lack a regressor ({self.n_imputed:,}) are kept, by {how}.")
        if self.fits:
            return " ".join([*said, f"It pools {len(self.fits)} fits, and {state}."])
        steps = f"{self.iterations:,} steps, at a log-likelihood of {self.loglik:,.3f}"
        return " ".join([*said, f"It {state} in {steps}."])

    def _summary(self) -> pd.DataFrame:
        # Looking at a result should not start a long job.
        return self.tidy() if self.n_parameters <= _MOST_TO_DISPLAY else self.coef.reset_index()

    # ------------------------------------------------------------------ private

    @property
    def _solution(self) -> Solution:
        return self._solutions[0]

    @property
    def _unknown(self) -> Mask:
        p = len(self._cases.regressors.responses)
        return self._solution.unknown[:p, :p]

    @cached_property
    def _answered(self) -> Mask:
        return self._solution.cases.used & self._cases.present.any(axis=1)

    def _parameters(self) -> tuple[pd.Series, pd.DataFrame]:
        """`coef`, and `cov` with no entry left unknown."""
        return self.coef, self._square(np.mean([each.asked[1] for each in self._solutions], axis=0))

    def _square(self, values: Floats) -> pd.DataFrame:
        names = pd.Index(self._cases.regressors.responses)
        return pd.DataFrame(values, names, names)


def _index(labels: list[tuple[Hashable, str]]) -> pd.MultiIndex:
    """(response, term), with the levels in the order given, so that looking one up is quick."""
    places: list[dict[Any, int]] = [{}, {}]
    codes = [
        [seen.setdefault(label[part], len(seen)) for label in labels]
        for part, seen in enumerate(places)
    ]
    levels = [list(seen) for seen in places]
    return pd.MultiIndex(levels, codes, names=["response", "term"], verify_integrity=False)
