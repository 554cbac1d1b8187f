"""Intervals that hold where the model's variances are wrong.

The posterior still centres on the right coefficients if the residuals' variance changes from row
to row, if slopes differ between clusters, or if rows have survey weights. But its spread is then
wrong, by the ratio of the sandwich variance to the model's, so the tables are rescaled by that
ratio (Müller 2013; Williams and Savitsky 2021).

Under survey weights the model's own spread means nothing, and is always replaced, in the draws of
B too. Otherwise the draws are left alone, and an interval only ever widens: always with clusters or
strata, since a test on few clusters would miss too much, and for independent rows only if the
residuals reject one normal variance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.special import betaincc, stdtrit

from unobserved.bayes.data import RegressionData
from unobserved.core.sample import group_sums
from unobserved.core.sandwich import Leverage, sandwich
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.normal import condition
from unobserved.numerics.reduction import orthogonalize

SIGNIFICANCE = 0.05  # of the test of equal variances, for all responses and terms together
Scale = Literal["linear", "log", "correlation"]
_LINKS = {
    "linear": (np.positive,) * 2,
    "log": (np.log, np.exp),
    "correlation": (np.arctanh, np.tanh),
}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two covariances of one response's coefficients."""

    sandwich: Floats
    model: Floats
    df: Floats  #: of the sandwich, for each term

    def along(self, combinations: Floats) -> Floats:
        """The variance ratio and df, as two rows, of each row of weights on the terms."""
        robust, model = (
            np.vecdot(combinations @ v, combinations) for v in (self.sandwich, self.model)
        )
        df = np.where(combinations != 0, self.df, np.inf).min(axis=1)
        return np.array([np.divide(robust, model, out=np.ones(len(df)), where=model > 0), df])

    def rescale(self, draws: Floats) -> Floats:
        """Draws (chain, draw, term), stretched about their mean to the sandwich covariance."""
        ratios, axes = eigh(self.sandwich, self.model)
        mean = draws.mean(axis=(0, 1))
        return mean + (draws - mean) @ (axes * np.sqrt(ratios.clip(0))) @ axes.T @ self.model


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The ratios for one fit, given its posterior means. Each is worked out when first needed."""

    data: RegressionData
    coef: Floats
    cov: Floats
    between: Floats  #: zero without intercepts

    @cached_property
    def reason(self) -> str:
        """Why the tables differ from the posterior, or nothing if they do not."""
        if self.data.weights is not None:
            return "rescaled to the survey design"
        if self.data.sample.names:
            return "widened where the sample's design shows more variation than the model allows"
        if equal_variances(self.data.x, self._residuals, self.coef) < SIGNIFICANCE:
            return "widened where needed, since the residuals reject one normal variance"
        return ""

    @cached_property
    def responses(self) -> list[Comparison]:
        """The comparison for each response, in the rows that have it."""
        found, leverage, before = [], None, np.empty(0, bool)
        for j, values in enumerate(self._residuals.T):
            ratio, seen = self.between[j, j] / self.cov[j, j], ~np.isnan(values)
            leverage = leverage if ratio == 0 and np.array_equal(seen, before) else None
            comparison, leverage = self._compare(values, ratio, leverage)
            found.append(comparison)
            before = seen
        return found

    def total(self, w: Floats) -> Comparison:
        """The comparison for a weighted sum of the responses."""
        filled = condition(self._residuals, np.zeros(len(w)), self.cov + self.between).filled
        values = np.where(np.isnan(self.data.y[:, w != 0]).all(axis=1), np.nan, filled @ w)
        return self._compare(values, float((w @ self.between @ w) / (w @ self.cov @ w)))[0]

    def second_moments(self, *, correlations: bool) -> Floats:
        """The ratio and df of each covariance or correlation, in the upper triangle's order."""
        data, seen = self.data, ~np.isnan(self.data.y)
        z, shares = np.nan_to_num(self._residuals), seen * 1.0
        if data.cluster is not None:  # n rows of a cluster show Σ with n − 1 degrees of freedom
            sizes = group_sums(data.cluster, shares)[data.cluster].clip(1)
            shares *= 1 - 1 / sizes
            z = (z - group_sums(data.cluster, z)[data.cluster] / sizes) * seen
            z /= np.sqrt(np.where(shares > 0, shares, 1))
        weights, found = self._weights, [np.empty((2, 0))]
        for j in range(z.shape[1] - correlations):
            others = slice(j + correlations, None)
            share = np.sqrt(shares[:, [j]] * shares[:, others])
            count = weights @ share
            a, b = (
                v / np.sqrt(weights @ (share * v**2) / count) for v in (z[:, [j]], z[:, others])
            )
            r = weights @ (share * a * b) / count
            influence = share * (a * b - (r * (a**2 + b**2) / 2 if correlations else r)) / count
            variance = sandwich(self._whole(influence).__getitem__, data.sample)
            model = ((1 - r**2) ** 2 if correlations else 1 + r**2) * weights.mean() / count
            found.append(np.array([variance.se**2 / model, variance.df]))
        return np.hstack(found)

    def apply(
        self, table: pd.DataFrame, ratios: Floats, level: float, scale: Scale | Mask = "linear"
    ) -> pd.DataFrame:
        """Rescale a `table` by each line's ratio and df. A mask marks lines on the log scale."""
        estimate, se, lower, upper = table[["estimate", "se", "lower", "upper"]].to_numpy().T
        factor = np.sqrt(ratios[0])
        with np.errstate(divide="ignore", invalid="ignore"):
            stretch = 2 * stdtrit(ratios[1], (1 + level) / 2) * factor * se / (upper - lower)
            factor, stretch = np.nan_to_num([factor, stretch], nan=1)
            if self.data.weights is None:
                factor, stretch = np.maximum([factor, stretch], 1)

            def stretched(name: Scale) -> Floats:
                link, inverse = _LINKS[name]
                return inverse(link(estimate) + stretch * (link([lower, upper]) - link(estimate)))

            if isinstance(scale, str):
                lower, upper = stretched(scale)
            else:
                lower, upper = np.where(scale, stretched("log"), stretched("linear"))
        return table.assign(se=se * factor, lower=lower, upper=upper)

    @cached_property
    def _residuals(self) -> Floats:
        return self.data.y - self.data.x @ self.coef

    @cached_property
    def _weights(self) -> Floats:
        """As the sandwich takes them. The posterior has them divided by their mean."""
        weights = self.data.sample.weights
        return np.ones(len(self.data.y)) if weights is None else weights[self.data.used]

    def _whole(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Values for some of the rows in use, among zeros for the rest of the sample."""
        whole = np.zeros((self.data.sample.rows, values.shape[1]))
        whole[self.data.used[rows]] = values
        return whole

    def _compare(
        self, values: Floats, ratio: float, leverage: Leverage | None = None
    ) -> tuple[Comparison, Leverage]:
        """For the regression of `values`, whose intercepts have `ratio` times its variance."""
        data, rows = self.data, np.flatnonzero(~np.isnan(values))
        x, y, k = data.x[rows], values[rows, None], data.x.shape[1]
        if data.cluster is not None:
            # Taking this share of its cluster's mean from each row makes the errors independent.
            cluster = data.cluster[rows]
            sizes = np.bincount(cluster)[cluster, None]
            share = (1 - (1 + sizes * ratio) ** -0.5) / sizes
            x, y = (each - share * group_sums(cluster, each)[cluster] for each in (x, y))
        weights = self._weights[rows]
        leverage = leverage or Leverage(x, data.sample, data.used[rows])
        q = x @ leverage.inverse
        errors = y - q @ (q.T @ (y * weights[:, None]))
        influence = self._whole(errors * (q @ leverage.inverse.T), rows)
        variance = sandwich(influence.__getitem__, data.sample, [(np.arange(k), leverage)])
        mean = weights @ errors[:, 0] ** 2 / weights.sum() * len(rows) / max(len(rows) - k - 2, 1)
        model = mean * self._weights.mean() * leverage.inverse @ leverage.inverse.T
        return Comparison(variance.cov, model, variance.df), leverage


def equal_variances(x: Floats, residuals: Floats, coef: Floats) -> float:
    """The least p-value, times their number, of tests that the errors are normal and alike.

    A coefficient's true variance is Σ cᵢσᵢ², where cᵢ is its squared weight on row i, so each test
    asks whether the squared residuals rise with a c. The fitted values and their negatives serve
    as two more, and the kurtosis is tested too.
    """
    from scipy.stats import kurtosistest

    chances, before = [], np.empty(0, bool)
    for values, own in zip(residuals.T, coef.T):
        if not np.array_equal(seen := ~np.isnan(values), before):
            q, r = orthogonalize(x[seen])
            before, loadings = seen, _as_marks((q @ np.linalg.inv(r).T) ** 2)
            slack = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", q, q) / len(q), 1e-9))
        errors = (values[seen] - q @ (values[seen] @ q) / len(q)) / slack
        shares, trends = errors**2 / (errors @ errors), _as_marks(np.outer(q @ (r @ own), [1, -1]))
        for marks in (loadings, trends):
            size = marks.sum(axis=0)
            chances += [*betaincc(size / 2, (len(q) - size) / 2, np.clip(shares @ marks, 0, 1))]
        if len(q) >= 20:
            chances.append(kurtosistest(errors, alternative="greater").pvalue)
    return min(chances, default=1.0) * max(len(chances), 1)


def _as_marks(columns: Floats) -> Floats:
    """Those that vary, scaled to the first three moments of a 0/1 mark on some rows.

    The marked rows' share of a normal sum of squares is beta, as in Goldfeld and Quandt's test.
    """
    centre, sd = columns.mean(axis=0), columns.std(axis=0)
    varied = sd > 1e-9 * np.abs(centre)
    z = (columns[:, varied] - centre[varied]) / sd[varied]
    skewness = np.einsum("ij,ij,ij->j", z, z, z) / len(z)
    marked = (1 - skewness / np.sqrt(skewness**2 + 4)) / 2
    return marked + np.sqrt(marked * (1 - marked)) * z
