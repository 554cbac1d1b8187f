"""Likelihood-ratio tests, and Little's test that the gaps fall completely at random."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from unobserved.core.design import Formula
from unobserved.core.errors import InputError
from unobserved.core.result import Result
from unobserved.core.sample import Sample, group_sums
from unobserved.ml.fit import fit_ml
from unobserved.ml.result import MLFit
from unobserved.ml.scores import Scores
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import condition
from unobserved.numerics.reduction import orthogonalize
from unobserved.numerics.threads import single_threaded

SIGN_CHANGES = 999
_WALD = "Use the larger fit's Wald test instead: fit.test(terms), or fit.test(terms, equal=True)."


@dataclass(frozen=True, repr=False, eq=False)
class ChiSquared(Result):
    """A test's `statistic`, its `df`, and its `p_value`, which is NaN with nothing to test.

    If `resampled`, the statistic is not χ² under the design, and the p-value is by simulation.
    """

    name: str
    statistic: float
    df: int
    p_value: float
    resampled: bool = False

    def tidy(self) -> pd.DataFrame:
        """The test as one row."""
        row = {"test": self.name, "estimate": self.statistic, "df": self.df}
        return pd.DataFrame([{**row, "p_value": self.p_value}])

    def describe(self) -> str:
        how = " by a wild bootstrap under the design" * self.resampled
        return (
            f"{self.name}: χ² = {self.statistic:,.2f} on {self.df:,} df, "
            f"p = {self.p_value:.3g}{how}."
        )


@single_threaded
def lr_test(first: MLFit, second: MLFit) -> ChiSquared:
    """Test the smaller of two nested models, in either order, fitted to the same cells.

    Twice the gain in log-likelihood is χ² if the rows are independent and normal with one
    covariance. `MLFit.test` needs none of that, and is the test to use under a design.

    Returns
    -------
    ChiSquared

    References
    ----------
    Wilks (1938), Annals of Mathematical Statistics 9.

    Examples
    --------
    >>> from unobserved import example
    >>> air = example("airquality")
    >>> round(lr_test(fit_ml(air, "Ozone ~ Wind"), fit_ml(air, "Ozone ~ Wind + Temp")).statistic)
    45
    """
    fits = first, second
    if not all(isinstance(f, MLFit) and f.converged and not f.ridge for f in fits):
        raise InputError("A likelihood-ratio test needs two fits that converged, with no ridge.")
    if any(fit.sample.names for fit in fits):
        raise InputError(
            f"With weights, clusters or strata the likelihood ratio is not χ². {_WALD}"
        )
    joined = [set(fit._solution.cases.joint.joined) for fit in fits]
    if first.fits or second.fits or joined[0] != joined[1]:
        raise InputError(
            "The fits impute, or model different regressors with gaps or auxiliary columns, so "
            f"their likelihoods cannot be compared. {_WALD}"
        )
    small, large = sorted(fits, key=lambda fit: fit.n_parameters)
    names = large.cov.columns
    if set(small.cov.columns) != set(names) or not np.array_equal(
        _cells(small, names), _cells(large, names), equal_nan=True
    ):
        raise InputError(
            f"The fits are of different responses or rows ({small.rows_used:,} and "
            f"{large.rows_used:,}), so their likelihoods cannot be compared. Fit both to the same "
            "rows."
        )
    if joined[0] and large._solution.problem.x.shape[1] != small._solution.problem.x.shape[1]:
        raise InputError(
            "The fits also differ in how they model the regressors with gaps, or the auxiliary "
            f"columns, so their ratio would not test the responses alone. {_WALD}"
        )
    df, statistic = large.n_parameters - small.n_parameters, 2 * (large.loglik - small.loglik)
    if not df or statistic < -1e-4 or not _can_match(large, small):
        raise InputError(
            "Neither model is a special case of the other. Compare them by AIC or BIC."
        )
    statistic = max(statistic, 0.0)
    return ChiSquared("Likelihood ratio", statistic, df, float(chdtrc(df, statistic)))


def _cells(fit: MLFit, names: pd.Index) -> Floats:
    return fit._cases.y[fit._answered][:, fit.cov.columns.get_indexer(names)]


def _can_match(large: MLFit, small: MLFit) -> bool:
    """Whether the large model's regressors can reproduce the small one's fitted means."""
    if (small._solution.form, large._solution.form) == ("full", "diagonal") and len(small.cov) > 1:
        return False
    model = large._cases.regressors
    x, means = model.x[large._answered], small.predict()[small._answered]
    known = ~np.isnan(x).any(axis=1)
    for name, equation in zip(large.cov.columns, model.equations):
        q, mean = (
            np.linalg.qr(x[known][:, list(equation.columns)])[0],
            means[name].to_numpy()[known],
        )
        if (mean - q @ (q.T @ mean)).std() > 1e-5 * np.sqrt(small.cov.loc[name, name]):
            return False
    return True


@single_threaded
def mcar_test(table: pd.DataFrame, columns: Formula = None, **options: Any) -> ChiSquared:
    """Little's test of whether the means differ between the patterns of gaps.

    `columns` and `options` are a formula with common regressors, and other options of `fit_ml`,
    such as `weights` and `cluster`. With regressors the test asks whether the coefficients differ,
    so gaps that depend on the regressors alone pass. For each pattern's residuals E and hat matrix
    H, it adds tr(C⁻¹EᵀHE). Under a design that is not χ², and the p-value comes from changing the
    signs of whole clusters' residuals at random.

    A small p-value says that the complete rows alone may mislead. No test can show that the gaps
    are at random, which is all that `fit_ml` needs.

    Returns
    -------
    ChiSquared

    References
    ----------
    Little (1988), Journal of the American Statistical Association 83. Li (2013), Stata Journal 13.

    Examples
    --------
    >>> from unobserved import example
    >>> round(mcar_test(example("airquality"), "Ozone + Solar.R ~ Wind + Temp").p_value, 1)
    0.5
    """
    fit = fit_ml(table, columns, **{"imputations": 2, **options})
    solution = fit._solution
    cases, (coef, cov), model = solution.cases, solution.fitted, solution.cases.joint.regressors
    if not model.common or solution.form != "full":
        raise InputError("Little's test needs common regressors and a full covariance.")
    if not solution.converged:
        raise InputError(
            "Little's test needs a maximum, and the fit found none. Use fewer columns."
        )
    x, y, weights = cases.arrays()
    given, x = condition(y, model.mean(coef, x), cov), orthogonalize(x)[0]
    errors = given.residuals @ np.linalg.cholesky(given.precision)
    if weights is not None:
        x, errors = (each * np.sqrt(weights)[:, None] for each in (x, errors))

    patterns, signs = given.patterns, None
    if weights is not None or cases.sample.cluster is not None:
        signs = _Signs(cases.sample)
    widths = (~patterns.missing).sum(axis=1)
    alone = patterns.counts == 1  # such a row is its own projection, whatever its sign
    statistic, df = (errors[alone[patterns.labels]] ** 2).sum(), widths[alone].sum() - len(coef)
    simulated, places = np.full(SIGN_CHANGES, statistic), np.flatnonzero(cases.used)
    for g in np.flatnonzero(~alone & (widths > 0)):
        rows = patterns.order[patterns.starts[g] : patterns.starts[g + 1]]
        basis, sizes, _ = np.linalg.svd(x[rows], full_matrices=False)
        basis = basis[:, sizes > 1e-7]
        statistic += ((basis.T @ errors[rows]) ** 2).sum()
        df += basis.shape[1] * widths[g]
        if signs:
            simulated += sum(
                signs.squares(places[rows], q[:, None] * errors[rows]) for q in basis.T
            )

    n, cells = solution.problem.n, patterns.counts @ widths
    p_value = chdtrc(df, statistic * (1 - (x.shape[1] - 1) / n)) if df > 0 else np.nan
    if signs and df > 0:
        # Refitting would absorb the score; and residuals are a little smaller than errors.
        root = np.linalg.cholesky(solution.information("expected", whole=False))
        moves = np.linalg.inv(root).T
        scoring = Scores(cases, solution.fitted, solution.to_user, moves)
        scores = scoring.bread(scoring(slice(None))[places])
        simulated -= signs.squares(places, scores if weights is None else scores * weights[:, None])
        beyond = (simulated * cells / (cells - len(coef)) >= statistic).sum()
        p_value = (1 + beyond) / (1 + SIGN_CHANGES)
    return ChiSquared("Little's MCAR test", float(statistic), int(df), float(p_value), bool(signs))


class _Signs:
    """Random signs for a sample's clusters. Past a few thousand, some clusters share theirs."""

    def __init__(self, sample: Sample) -> None:
        count = min(sample.clusters, 2_000)
        self.owners = (np.arange(sample.rows) if sample.cluster is None else sample.cluster) % count
        self.signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, SIGN_CHANGES))

    def squares(self, rows: Ints, values: Floats) -> Floats:
        """For each draw of the signs, the squared length of the signed sum of these rows."""
        codes, owners = pd.factorize(self.owners[rows])
        return ((group_sums(codes, values).T @ self.signs[owners]) ** 2).sum(axis=0)
