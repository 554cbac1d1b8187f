"""Against lavaan's estimates, polished by Newton steps; and against closed forms."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.tools.numdiff import approx_hess3

import unobserved as uo

CASES = ["airquality", "airquality_reg", "airquality_sur", "nhanes", "nhanes_reg"]


@pytest.mark.parametrize("case", CASES)
def test_reference_case_at_default_settings(case):
    known = json.loads((Path(__file__).parents[1] / "reference" / f"{case}.json").read_text())
    formulas = {response: " + ".join(terms) for response, terms in known["equations"].items()}
    fit = uo.fit_ml(uo.example(known["csv"].removesuffix(".csv")), formulas)
    assert fit.converged
    assert fit.n_used == known["n_used"]
    assert fit.loglik == pytest.approx(known["loglik"], abs=1e-5)
    for part, ours in {"coef": fit.coef, "cov": fit.cov}.items():
        gap = (ours.to_numpy() - known["estimate"][part]) / known["se_observed"][part]
        assert np.abs(gap).max() < 1e-3
    for kind in ("observed", "expected", "complete"):
        errors = known[f"se_{kind}".replace("complete", "complete_data")]
        np.testing.assert_allclose(fit.se(kind), errors["coef"], rtol=1e-4)
        np.testing.assert_allclose(fit.cov_se(kind), errors["cov"], rtol=1e-4)
    worst = known["worst_fraction_missing_information"]
    assert fit.worst_missing_information() == pytest.approx(worst, abs=1e-4)


def test_without_gaps_it_is_least_squares(simulate):
    table = simulate(share=0)
    fit, ols = uo.fit_ml(table, "y0 + y1 ~ x*g"), smf.ols("y1 ~ x*g", table).fit()
    np.testing.assert_allclose(fit.coef["y1"][ols.params.index], ols.params)
    for kind in ("observed", "expected", "complete"):
        np.testing.assert_allclose(fit.se(kind)["y1"][ols.bse.index], ols.bse * np.sqrt(294 / 300))
    assert fit.missing_information().max() < 1e-8
    pair = uo.fit_ml(table, ["y0", "y1"]).correlations("observed").iloc[0]
    r = table.y0.corr(table.y1)
    assert (pair.estimate, pair.se) == pytest.approx((r, (1 - r**2) / np.sqrt(300)))


def test_late_listing_has_andersons_closed_form(simulate):
    table = simulate(share=0)
    table.loc[:284, "y1"] = np.nan
    line = smf.ols("y1 ~ y0", table).fit()
    fit = uo.fit_ml(table, ["y0", "y1"])
    mean = line.params @ [1, table.y0.mean()]
    variance = line.ssr / 15 + line.params["y0"] ** 2 * table.y0.var(ddof=0)
    assert (fit.coef["y1", "Intercept"], fit.cov.y1.y1) == pytest.approx((mean, variance), rel=1e-4)


def test_diagonal_covariance_is_separate_regressions(simulate):
    table = simulate()
    fit = uo.fit_ml(table, {"y0": "x", "y1": "x + g"}, covariance="diagonal")
    separate = [smf.ols(formula, table).fit() for formula in ("y0 ~ x", "y1 ~ x + g")]
    assert fit.loglik == pytest.approx(sum(each.llf for each in separate))
    assert fit.cov.y0.y1 == 0
    assert fit.n_parameters == 8
    assert fit.cov_se("observed").y0.y0 == pytest.approx(
        fit.cov.y0.y0 * np.sqrt(2 / separate[0].nobs)
    )


def test_fixed_covariance_is_generalized_least_squares(simulate):
    table, cov = simulate(rows=80), np.array([[2.0, 1.2], [1.2, 3.0]])
    h = np.random.default_rng(1).normal(size=(80, 2, 3))
    fit = uo.fit_ml(table, ["y0", "y1"], design=h, covariance=cov)
    y = table[["y0", "y1"]].to_numpy().ravel()
    seen = ~np.isnan(y)
    sigma = np.kron(np.eye(80), cov)[np.ix_(seen, seen)]
    gls = sm.GLS(y[seen], h.reshape(-1, 3)[seen], sigma).fit()
    np.testing.assert_allclose(fit.coef, gls.params, atol=1e-5)
    np.testing.assert_allclose(fit.vcov("observed"), gls.normalized_cov_params, atol=1e-10)
    np.testing.assert_allclose(fit.cov, cov)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_shared_coefficient_maximizes_the_textbook_likelihood(simulate, loglik, covariance):
    table = simulate(rows=40)
    y = table[["y0", "y1"]]
    design = {"a0": {"y0": 1}, "a1": {"y1": 2}, "slope": table.x}
    fit = uo.fit_ml(y, design=design, covariance=covariance)
    assert fit.coef.index.tolist() == [("y0", "a0"), ("y1", "a1"), ("(shared)", "slope")]
    free = np.nonzero(np.tri(2) if covariance == "full" else np.eye(2))

    def value(point):
        cov = np.zeros((2, 2))
        cov[free] = cov.T[free] = point[3:]
        return loglik(y, point[:2] * [1, 2] + point[2] * table[["x"]].to_numpy(), cov)

    point = np.r_[fit.coef, fit.cov.to_numpy()[free]]
    assert value(point) == pytest.approx(fit.loglik)
    for nudge in 1e-4 * np.eye(len(point)):
        assert abs(value(point + nudge) - value(point - nudge)) < 1e-6
    np.testing.assert_allclose(fit.information(), -approx_hess3(point, value), atol=2e-3)
    assert fit.loglik_at(1.1 * fit.coef, 1.1 * fit.cov) == pytest.approx(value(1.1 * point))


def test_littles_test_matches_its_definition(air):
    fit, expected = uo.fit_ml(air), 0
    for _, rows in air.groupby([air[name].isna() for name in air]):
        gap = (rows.mean() - fit.coef.droplevel("term")).dropna()
        expected += len(rows) * gap @ np.linalg.solve(fit.cov.loc[gap.index, gap.index], gap)
    test = uo.ml.mcar_test(air)
    assert (test.statistic, test.df) == (pytest.approx(expected), 14)
    assert test.p_value == pytest.approx(0.00142, abs=1e-5)
    assert np.isnan(uo.ml.mcar_test(air.dropna()).p_value)


def test_likelihood_ratio_and_criteria_match_least_squares(air):
    formulas = ["Ozone ~ Wind", "Ozone ~ Wind + C(Month)"]
    small, large = (uo.fit_ml(air, formula) for formula in formulas)
    ols = [smf.ols(formula, air).fit() for formula in formulas]
    test = uo.ml.lr_test(large, small)
    assert (test.statistic, test.p_value, test.df) == pytest.approx(ols[1].compare_lr_test(ols[0]))
    assert large.aic == pytest.approx(ols[1].aic + 2)  # statsmodels does not count the variance
    assert large.bic == pytest.approx(ols[1].bic + np.log(116))
    with pytest.raises(uo.InputError, match="different responses or rows"):
        uo.ml.lr_test(small, uo.fit_ml(air.iloc[5:], formulas[1]))
    with pytest.raises(uo.InputError, match="special case"):
        uo.ml.lr_test(small, uo.fit_ml(air, "Ozone ~ Temp + Day"))


def test_patterns_are_counted(air):
    gaps = uo.ml.missing_patterns(air)
    assert gaps.counts.tolist() == [111, 35, 5, 2]
    assert gaps.tidy().missing.tolist() == air.isna().sum().tolist()
    pd.testing.assert_frame_equal(gaps.together, (1 * air.notna()).T @ (1 * air.notna()))
    assert not gaps.monotone
    assert uo.ml.missing_patterns(air.dropna(subset="Solar.R")).monotone
