"""What is read from a fit: tables, predictions, checks, saved draws and the classical tests."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray
from arviz_stats import compare, ess, loo, rhat
from scipy import stats
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.anova import anova_lm

import unobserved as uo
from unobserved.bayes import fit_classical
from unobserved.core.errors import DataWarning
from unobserved.figures import bayes as figures

STUDENT = {"ses": "high", "locus": 2.0}


def test_tables_summarise_the_draws(fit):
    draws = fit.posterior["coef"].sel(response="math", term="locus").to_numpy()
    row = fit.tidy(robust=False).set_index(["response", "term"]).loc["math", "locus"]
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])]
    np.testing.assert_allclose(row, expected)
    assert fit.coef["math", "locus"] == pytest.approx(draws.mean())
    cov = fit.posterior["cov"].to_numpy()
    pair = fit.correlations().iloc[1]
    assert (pair["response"], pair["other"]) == ("read", "math")
    correlation = cov[..., 0, 2] / np.sqrt(cov[..., 0, 0] * cov[..., 2, 2])
    assert pair["estimate"] == pytest.approx(correlation.mean())
    assert fit.covariances()["estimate"][4] == pytest.approx(fit.cov.loc["write", "math"])
    assert "600 rows" in repr(fit)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.level = 0.5


def test_saved_draws_give_arviz_our_diagnostics(fit, tmp_path):
    fit.save(tmp_path / "draws.nc")
    with xarray.open_datatree(tmp_path / "draws.nc") as tree:
        xarray.testing.assert_equal(tree["posterior"].to_dataset(), fit.posterior)
        ours = fit.diagnostics().query("parameter == 'coef'")
        np.testing.assert_allclose(ours["rhat"], rhat(tree)["coef"].T.values.ravel(), rtol=1e-4)
        np.testing.assert_allclose(ours["ess_bulk"], ess(tree)["coef"].T.values.ravel())


def test_a_total_has_the_variance_of_the_formula(fit, hsb):
    x = np.column_stack([np.ones(600), hsb["ses"] == "high", hsb["ses"] == "middle", hsb["locus"]])
    new, w = np.array([1, 1, 0, 2.0]), np.array([1, 0, -2.0])
    leverage = new @ np.linalg.solve(x.T @ x, new)
    total = fit.predict_total(STUDENT, {"read": 1, "MATH": -2}).iloc[0]
    assert total["estimate"] == pytest.approx(
        new @ np.linalg.lstsq(x, hsb[fit.responses])[0] @ w, abs=0.1
    )
    assert total["se"] ** 2 == pytest.approx((1 + leverage) * w @ fit.cov @ w, rel=0.003)
    wrong = (1 + leverage) * w**2 @ np.diag(fit.cov)
    assert total["se_if_independent"] ** 2 == pytest.approx(wrong, rel=0.003)
    average = fit.predict_total(STUDENT, mean=True)["se"][0]
    assert average**2 == pytest.approx(leverage * fit.cov.sum().sum(), rel=0.08)


@pytest.mark.parametrize("mean", [False, True])
def test_predictive_intervals_are_students_t(simulate, mean):
    table, formula = simulate(10, 1)
    new = pd.DataFrame({"x": [3.0, -1, 3]}, index=["c", "a", "b"])
    ours = uo.fit_bayes(table, formula, level=0.9, draws=4000).predict(new, mean=mean)
    exact = smf.ols("y0 ~ x", table).fit().get_prediction(new).conf_int(obs=not mean, alpha=0.1)
    assert ours["row"].tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(ours[["lower", "upper"]], exact, atol=0.08)


def test_new_rows_in_any_form(fit):
    expected = fit.predict(pd.DataFrame([STUDENT]))
    for rows in (STUDENT, [{"SES": "High ", "locus": 2}], {"ses": ["high"], "locus": [2.0]}):
        pd.testing.assert_frame_equal(fit.predict(rows), expected)


def test_responses_that_a_row_has_inform_the_rest(hsb):
    fit = uo.fit_bayes(hsb, "read + write + math ~ ses + locus", prior="conjugate")
    rows = [{**STUDENT, "read": 40, "write": 70}, STUDENT, {**STUDENT, "Read": 40}]
    ours = fit.predict(rows).set_index(["row", "response"])
    for row, given in [(0, "+ read + write"), (1, ""), (2, "+ read")]:
        exact = smf.ols(f"math ~ ses + locus {given}", hsb).fit()
        interval = exact.get_prediction(pd.DataFrame(rows[:1])).conf_int(obs=True)[0]
        np.testing.assert_allclose(ours.loc[(row, "math"), ["lower", "upper"]], interval, atol=0.3)
    np.testing.assert_allclose(ours.loc[0, "read"], [40, 0, 40, 40], atol=1e-9)
    total = fit.predict_total(rows[0]).iloc[0]
    assert total["lower"] == pytest.approx(110 + ours.loc[(0, "math"), "lower"], abs=0.02)
    pd.testing.assert_frame_equal(fit.predict(rows[0], condition=False), fit.predict(STUDENT))
    with pytest.warns(DataWarning, match="condition=False"):
        fit.predict(hsb.head())


def test_the_log_likelihood_is_the_density_of_what_was_observed(simulate):
    table, formula = simulate(40, 3, gaps=0.2)
    table.loc[0, formula[0]] = np.nan
    fit = uo.fit_bayes(table.assign(g=table.index % 10), formula, cluster="g", draws=300)
    values, draw = fit.log_likelihood(), fit.posterior.sel(chain=2, draw=7)
    assert values["row"][0] == 1
    for row in values["row"].to_numpy():
        y, effect = table.loc[row, formula[0]].dropna(), fit._draws.effects[2, 7, (row - 1) % 10]
        seen = np.isin(formula[0], y.index)
        mean = [1, table["x"][row]] @ draw["coef"].to_numpy() + effect
        normal = stats.multivariate_normal(mean[seen], draw["cov"].to_numpy()[seen][:, seen])
        assert values.sel(chain=2, draw=7, row=row) == pytest.approx(normal.logpdf(y))


def test_loo_is_the_exact_leave_one_out_density_and_compares_models(simulate):
    table, formula = simulate(60, 1)
    trees = {name: uo.fit_bayes(table, f).to_arviz() for name, f in [("x", formula), ("1", ["y0"])]}
    influence = smf.ols("y0 ~ x", table).fit().get_influence()
    scale = np.sqrt(influence.sigma2_not_obsi / (1 - influence.hat_matrix_diag))
    exact = stats.t(57, scale=scale).logpdf(influence.resid_press).sum()
    assert loo(trees["x"]).elpd == pytest.approx(exact, abs=0.15)
    assert compare(trees).index[0] == "x"


@pytest.mark.filterwarnings("ignore::unobserved.core.errors.ConvergenceWarning")
@pytest.mark.parametrize("p", [3, 6])
def test_converged_is_the_verdict_of_the_diagnostics(simulate, p):
    table, formula = simulate(80, p, gaps=0.05)
    verdicts = []
    for seed, draws in enumerate([100, 140, 170, 200, 250, 500]):
        fit = uo.fit_bayes(table, formula, draws=draws, thin=1, rng=seed)
        figures = fit.diagnostics()
        assert fit.converged == (figures["rhat"].max() < 1.01 and figures["ess_bulk"].min() >= 400)
        verdicts.append(fit.converged)
    assert set(verdicts) == {False, True}


def test_bounded_residuals_are_not_outliers():
    table = pd.DataFrame({"y": np.random.default_rng(0).integers(2, size=5000) * 1.0})
    largest = uo.fit_bayes(table).check().set_index("statistic").loc["largest residual"]
    assert largest["observed"] < largest["lower"] - 2
    assert not largest["flagged"]


def test_contrasts(fit, hsb):
    rebased = uo.fit_bayes(hsb, "read + write + math ~ ses + locus", base={"ses": "middle"})
    expected = rebased.tidy().query("term == 'ses[T.high]'")[["estimate", "se"]]
    found = fit.contrast({"ses[T.high]": 1, "ses[T.middle]": -1})
    np.testing.assert_allclose(found[["estimate", "se"]], expected, atol=0.05)
    gap = (
        fit_classical(hsb.assign(gap=hsb["read"] - hsb["math"]), "gap ~ ses + locus")
        .tidy()
        .iloc[-1]
    )
    across = fit.contrast("locus", {"read": 1, "math": -1}).iloc[0]
    assert across["se"] == pytest.approx(gap["se"], rel=0.05)
    assert across["positive"] == pytest.approx(1 - gap["p_value"] / 2, abs=0.025)


def test_checks_find_what_is_wrong_and_little_else(simulate):
    table, formula = simulate(600, 4, rho=0, gaps=0.05)
    noise = table[formula[0]].sub(table["x"], axis=0)
    table["y1"] = table["x"] + np.exp(noise["y1"])
    table["y2"] = table["x"] + noise["y2"] * np.exp(table["x"] / 2)
    table["y3"] += table["x"] ** 2 / 2
    checks = uo.fit_bayes(table, formula).check().set_index(["response", "statistic"])
    p_values = checks["p_value"]
    assert checks.groupby("response")["flagged"].any().tolist() == [False, True, True, True]
    assert p_values["y0"].min() > 0.01
    assert (
        p_values[[("y1", "skewness"), ("y2", "unequal spread"), ("y3", "curvature")]].max() < 0.01
    )
    assert "curvature" not in set(uo.fit_bayes(table, ["y0"]).check()["statistic"])


def test_the_classical_fit_matches_statsmodels(hsb):
    formula = "read + write + math ~ race + locus"
    ours, theirs = fit_classical(hsb, formula), smf.ols("math ~ race + locus", hsb).fit()
    table = ours.tidy().query("response == 'math'")
    expected = np.column_stack([theirs.params, theirs.bse, theirs.conf_int(), theirs.pvalues])
    np.testing.assert_allclose(table[["estimate", "se", "lower", "upper", "p_value"]], expected)
    tests = ours.anova().query("response == 'math'")
    np.testing.assert_allclose(tests["f"], [*anova_lm(theirs, typ=2)["F"][:2], theirs.fvalue])
    assert tests["p_value"].iloc[-1] == pytest.approx(theirs.f_pvalue)
    for term in ("race", "locus"):
        found = ours.manova().query("term == @term").set_index("test")
        stat = MANOVA.from_formula(formula, hsb).mv_test()[term]["stat"].to_numpy(float)
        found = found.loc[["Wilks", "Pillai", "Hotelling-Lawley", "Roy"]]
        np.testing.assert_allclose(found["value"], stat[:, 0])
        # statsmodels approximates Hotelling and Lawley's F in another way.
        np.testing.assert_allclose(found[["df1", "df2", "f"]].iloc[[0, 1, 3]], stat[[0, 1, 3], 1:4])
        assert found["f"].iloc[2] == pytest.approx(stat[2, 3], rel=0.01)


def test_the_classical_fit_says_what_it_leaves_out(simulate):
    table, formula = simulate(50, 2, gaps=0.2)
    with pytest.warns(DataWarning, match=f"leaves out {50 - len(table.dropna())} of 50"):
        assert fit_classical(table, formula).rows == len(table.dropna())


def test_the_figures_draw_the_estimates_and_the_draws(fit):
    table = fit.tidy().query("term != 'Intercept'")
    points = [ax.lines[-1].get_xdata() for ax in figures.coefficients(fit).axes]
    np.testing.assert_allclose(np.concatenate(points), table["estimate"])
    draws = np.concatenate([fit.posterior[name].values.ravel() for name in ("coef", "cov")])
    for ax in figures.traces(fit, fit.diagnostics()).axes:
        assert np.isin(ax.lines[0].get_ydata(), draws).all()
