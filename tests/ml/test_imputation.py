"""Conditional means, draws and intervals, against closed forms and known parameters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unobserved as uo
from unobserved.ml.augment import posterior_draws


def test_conditional_moments_are_a_regression_on_the_observed(air):
    fit = uo.fit_ml(air, "Ozone + Solar.R ~ Wind")
    cov, mean, row = fit.cov.to_numpy(), fit.predict(), 9  # this day lacks only ozone
    slope = cov[0, 1] / cov[1, 1]
    best = mean.Ozone[row] + slope * (air["Solar.R"] - mean["Solar.R"])[row]
    variance = cov[0, 0] - slope * cov[0, 1]
    assert fit.fill().Ozone[row] == pytest.approx(best)
    assert fit.fill(air.iloc[[row]].rename(columns=str.upper)).OZONE[row] == pytest.approx(best)
    assert fit.conditional_cov(row).Ozone.Ozone == pytest.approx(variance)
    assert fit.conditional_sd().loc[row].tolist() == pytest.approx([variance**0.5, 0])


def test_completed_tables_keep_all_else_and_repeat_with_the_seed(air):
    table = air.assign(note="text", Wind=air.Wind.astype("Float64")).iloc[::-1]
    fit = uo.fit_ml(table, ["Ozone", "Solar.R", "Wind", "Temp"])
    first, again, other = (fit.impute(2, rng=seed)[1] for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.mask(table.isna()), table)
    assert first.notna().all(axis=None)
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(("covariance", "df"), [("full", 28), ("diagonal", 29)])
def test_parameter_draws_follow_the_exact_posterior(simulate, covariance, df):
    # With monotone gaps the posterior factors, and y0's variance is an inverse χ².
    y = simulate(rows=60, share=0).iloc[:, :2]
    y.loc[30:, "y1"] = np.nan
    each = uo.fit_ml(y, covariance=covariance)._solution
    draws = posterior_draws(each.problem, each.form, each.at, 500, np.random.default_rng(0))
    given = [1 / np.linalg.inv(each.in_units(at)[1])[1, 1] for at in draws]
    squares = smf.ols("y1 ~ y0" if covariance == "full" else "y1 ~ 1", y).fit().ssr
    chi2, df = squares / np.array(given), df + (covariance == "full")
    assert chi2.mean() == pytest.approx(df, abs=1)
    assert chi2.var() == pytest.approx(2 * df, rel=0.2)


def test_intervals_cover_under_missing_at_random():
    rng, cov = np.random.default_rng(0), [[1, 0.6, 0.3], [0.6, 1, 0.5], [0.3, 0.5, 1]]
    direct, pooled = [], []
    for seed in range(160):
        y = rng.multivariate_normal(np.zeros(3), cov, 300)
        y[:, 1:][rng.random((300, 2)) < 1 / (1 + np.exp(0.8 - y[:, :1]))] = np.nan
        fit = uo.fit_ml(y)
        direct.append((fit.coef.to_numpy() / fit.se().to_numpy())[1:])
        tables = np.array(
            [table.to_numpy()[:, 1:] for table in fit.impute(5, method="normal", rng=seed + 1)]
        )
        tidy = uo.ml.rubin(tables.mean(axis=1), tables.var(axis=1, ddof=1) / 300, df=299).tidy()
        pooled.append((tidy.lower < 0) & (tidy.upper > 0))
    assert 0.91 <= np.mean(np.abs(direct) < 1.96) <= 0.985
    assert 0.91 <= np.mean(pooled) <= 0.985


def test_pooling_over_many_tables_returns_to_maximum_likelihood(simulate):
    table = simulate(rows=1000, share=0.4)
    fit = uo.fit_ml(table, {"y0": "x + z", "y1": "x", "y2": "x + z"})
    pooled = fit.impute(100).pool(lambda completed: smf.ols("y1 ~ x", completed).fit())
    np.testing.assert_allclose(pooled.estimate, fit.coef["y1"], atol=0.015)
    np.testing.assert_allclose(pooled.se, fit.se()["y1"], rtol=0.1)


def test_imputed_regressors_remove_the_bias_of_dropping_rows(simulate):
    whole = simulate(rows=3000, share=0)
    table = whole.assign(
        x=whole.x.mask((whole.y0 > 0.5) & (whole.z > -0.5)), g=whole.g.mask(whole.z > 1.3)
    )
    table.loc[::5, "y1"] = np.nan
    formula = "y0 + y1 ~ x + g"
    truth, fit = (
        uo.fit_ml(whole, formula),
        uo.fit_ml(table, formula, missing_regressors="impute", imputations=10),
    )
    with pytest.warns(uo.UnobservedWarning, match="lack a regressor"):
        dropped = uo.fit_ml(table, formula, missing_regressors="drop")
    assert fit.converged and fit.n_imputed == dropped.n_dropped
    assert ((fit.coef - truth.coef) / fit.se()).abs().max() < 2
    assert ((dropped.coef - truth.coef) / dropped.se()).abs().max() > 5
    assert (fit.se() > truth.se()).all() and (fit.missing_information() > 0).all()
    assert fit.tidy().columns[:6].equals(truth.tidy().columns[:6])
    pair = fit.correlations().iloc[0]
    assert pair.lower < truth.corr.y0.y1 < pair.upper
    assert fit.impute()[9][["y1", "x", "g"]].notna().all(axis=None)


def test_draws_are_possible_values_unless_normal_ones_are_asked_for(air):
    fit = uo.fit_ml(air)
    possible, normal = (fit.impute(10, method=m).split("Ozone")[1] for m in ("auto", "normal"))
    assert possible.min() > 0 and (possible == possible.round()).all()
    assert normal.min() < 0 and (normal != normal.round()).all()
    assert possible.mean() == pytest.approx(normal.mean(), abs=5)


def test_plainly_normal_columns_get_the_models_draws_at_their_own_precision(simulate):
    fit = uo.fit_ml((simulate(rows=1000).iloc[:, :3] + 50).round(2))
    possible, normal = (fit.impute(3, method=m).split("y1")[1] for m in ("auto", "normal"))
    np.testing.assert_allclose(possible, possible.round(2), rtol=1e-14)
    np.testing.assert_allclose(possible, normal, atol=0.01)
