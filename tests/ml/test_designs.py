"""Weights, clusters and strata: against lavaan and survey, and against repeated rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unobserved as uo
from unobserved.core.errors import DataWarning
from unobserved.core.sandwich import Leverage
from unobserved.ml import solution

KNOWN = json.loads((Path(__file__).parents[1] / "reference" / "ml_designs.json").read_text())
TWO = "score + other ~ ses + public"
CASES = {
    "plain": (TWO, {}),
    "cluster": (TWO, {"cluster": "school"}),
    "weights": (TWO, {"weights": "w"}),
    "both": (TWO, {"cluster": "school", "weights": "w"}),
    "unrelated": ({"score": "ses", "other": "public"}, {"cluster": "school"}),
    "joint": ("math ~ status + public", {"cluster": "school"}),
    "auxiliary": ("score ~ ses", {"cluster": "school", "auxiliary": "other"}),
    "survey": ("score ~ ses + public", {"cluster": "school", "weights": "w", "strata": "region"}),
}


@pytest.fixture(scope="module")
def schools():
    t = uo.example("hsb_schools")
    i = np.arange(1, len(t) + 1)
    other = t.math / 2 + t.ses * (i % 7) + i % 11
    return t.assign(
        w=1 + t.school % 3 + (t.sex == "Male"),
        region=t.school // 1000,
        public=1 * (t.sector == "Public"),
        other=other,
        score=t.math.mask((other > 12) & (i % 3 > 0)),
        status=t.ses.mask((t.math < 9) & (i % 2 > 0)),
    )


@pytest.mark.parametrize("case", CASES)
def test_against_lavaan_and_survey(schools, case, monkeypatch):
    known, (formula, options) = KNOWN[case], CASES[case]
    fit, size = uo.fit_ml(schools, formula, **options), len(known["se"])
    estimate = np.r_[fit.coef, fit.cov.to_numpy()[np.tril_indices(len(fit.cov))]][:size]
    assert np.abs((estimate - known["estimate"]) / known["se"]).max() < 1e-3
    if "loglik" in known and case != "joint":  # where lavaan also models `public`
        assert fit.loglik == pytest.approx(known["loglik"], abs=1e-4)
    wider = np.sqrt(np.diag(fit.vcov(whole=True)))[:size] / known["se"]
    assert wider.min() > 0.999 and wider.max() < 1.02

    # Without the correction, only the factor for the number of clusters is left.
    monkeypatch.setattr(solution, "leverages", lambda *_: [])
    monkeypatch.setattr(solution, "inflations", lambda _: (np.ones(3), np.ones((3, 3)), None))
    plain = np.sqrt(np.diag(fit.vcov(whole=True)))[:size]
    factor = 1 if "cluster" in options else np.sqrt(len(schools) / (len(schools) - 1))
    np.testing.assert_allclose(plain / factor, known["se"], rtol=1e-4)


def test_without_gaps_each_response_has_hc2(simulate):
    table = simulate(rows=40, share=0)
    fit, ols = uo.fit_ml(table, "y0 + y1 ~ x*g"), smf.ols("y1 ~ x*g", table).fit(cov_type="HC2")
    np.testing.assert_allclose(fit.se()["y1"][ols.bse.index], ols.bse)
    df = fit.tidy().query("response == 'y1'").df
    x = fit._cases.regressors.x
    assert (df <= Leverage(x, fit.sample).df + 1e-9).all() and df.min() < 10


MODELS = [
    {"formula": ["y0", "y1", "y2"]},
    {"formula": "y0 + y1 ~ x", "by": "g"},
    {"formula": {"y0": "x", "y1": "z + g"}},
    {"formula": ["y0", "y1"], "design": {"a": {"y0": 1}, "b": 1}},
    {"formula": "y0 + y1 ~ x", "covariance": "diagonal"},
    {"formula": "y0 + y1 ~ x", "covariance": [[2, 1], [1, 3]]},
    {"formula": "y0 ~ y1 + x", "auxiliary": "y2"},
]


@pytest.mark.parametrize("model", MODELS)
def test_a_weight_is_a_cluster_of_repeated_rows(simulate, model):
    table = simulate(rows=1500).assign(w=lambda t: t.index % 4, person=lambda t: t.index)
    weighted = uo.fit_ml(table, **model, weights="w")
    repeated = uo.fit_ml(table.loc[table.index.repeat(table.w)], **model, cluster="person")
    assert weighted.n_dropped == 375
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-4)
    np.testing.assert_allclose(weighted.cov, repeated.cov, atol=1e-3)
    np.testing.assert_allclose(weighted.se(), repeated.se(), rtol=5e-3)
    np.testing.assert_allclose(weighted.cov_se(), repeated.cov_se(), rtol=5e-3)


def test_a_correlations_interval_allows_for_clusters(simulate):
    table = simulate(rows=400, share=0.1).assign(person=lambda t: t.index)
    once = uo.fit_ml(table, ["y0", "y1"]).correlations()
    copies = pd.concat([table] * 5)
    again = uo.fit_ml(copies, ["y0", "y1"], cluster="person").correlations()
    columns = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(again[columns], once[columns], rtol=0.01)
    assert once.se[0] == pytest.approx((1 - once.estimate[0] ** 2) / np.sqrt(324), rel=0.2)


def test_the_designs_columns_are_no_responses(schools):
    table = schools[["school", "w", "region", "math", "ses"]]
    fit = uo.fit_ml(table, weights="W", cluster="school", strata="region")
    assert list(fit.cov) == ["math", "ses"]
    assert "160 clusters of 'school'" in fit.describe()
    assert fit.coef["math", "Intercept"] == pytest.approx(np.average(table.math, weights=table.w))


def test_few_clusters_get_the_t_test_of_their_means(simulate):
    table = simulate(share=0).assign(site=lambda t: t.index % 5)
    with pytest.warns(DataWarning, match="only 5 clusters of 'site'"):
        row = uo.fit_ml(table, ["y0"], cluster="site").tidy().iloc[0]
    assert (row.se, row.df) == pytest.approx((table.groupby("site").y0.mean().sem(), 4))


def test_a_term_that_rests_on_one_cluster_is_named(schools):
    fit = uo.fit_ml(schools.assign(pilot=schools.school == 1224), "math ~ pilot", cluster="school")
    with pytest.warns(DataWarning, match="'pilot.T.True.' each rest on a single cluster"):
        se = fit.se().iloc[1]
    assert se == pytest.approx(schools.groupby("school").math.mean().std(), rel=0.1)


def test_wald_tests_match_least_squares(simulate):
    table = simulate(share=0)
    fit, ols = uo.fit_ml(table, "y0 + y1 ~ x + g"), smf.ols("y1 ~ x + g", table).fit(cov_type="HC2")
    both = fit.test([("y1", "g[T.b]"), ("y1", "g[T.c]")])
    theirs = float(ols.f_test("g[T.b] = 0, g[T.c] = 0").statistic)
    assert both.statistic == pytest.approx(theirs * both.df2 / (both.df2 + 1))
    assert both.df1 == 2 and fit.test("G").df1 == 4
    gap = uo.fit_ml(table.assign(gap=table.y1 - table.y0), "gap ~ x + g").tidy().iloc[1]
    assert fit.test("x", equal=True).p_value == pytest.approx(gap.p_value, abs=1e-3)


def test_a_likelihood_ratio_is_refused_under_a_design(schools):
    fits = [uo.fit_ml(schools, f"math ~ {side}", cluster="school") for side in ("1", "ses")]
    with pytest.raises(uo.InputError, match=r"not χ².*fit\.test"):
        uo.ml.lr_test(*fits)


def test_littles_test_allows_for_regressors_and_clusters(simulate):
    table = simulate(rows=600, share=0).assign(person=lambda t: t.index)
    by_x = table.assign(y1=table.y1.mask(table.x + table.z > 0.5))
    assert uo.ml.mcar_test(by_x, ["y0", "y1"]).p_value < 1e-6
    given = uo.ml.mcar_test(by_x, "y0 + y1 ~ x")
    apart = [smf.ols("y0 ~ x", rows).fit().ssr for _, rows in by_x.groupby(by_x.y1.isna())]
    chow = 600 * (1 - sum(apart) / smf.ols("y0 ~ x", by_x).fit().ssr)
    assert (given.statistic, given.df) == (pytest.approx(chow, abs=1e-3), 2)

    copies = pd.concat([by_x] * 8)
    clustered = uo.ml.mcar_test(copies, "y0 + y1 ~ x", cluster="person")
    assert clustered.resampled and clustered.statistic == pytest.approx(8 * chow, abs=0.01)
    assert clustered.p_value == pytest.approx(given.p_value, abs=0.08)
    by_y = table.assign(y1=table.y1.mask(table.y0 + table.z > 1))
    assert uo.ml.mcar_test(by_y, "y0 + y1 ~ x", cluster="person").p_value == 0.001


@pytest.mark.parametrize(
    ("method", "design"), [("normal", {"weights": "w"}), ("auto", {"cluster": "school"})]
)
def test_imputations_follow_the_design(schools, method, design):
    fit = uo.fit_ml(schools.iloc[::2], ["score", "other"], **design)
    pooled = fit.impute(20, method=method).pool(lambda t: uo.fit_ml(t, ["score"], **design))
    assert pooled.estimate.iloc[0] == pytest.approx(fit.coef.iloc[0], abs=0.15)
    assert pooled.se.iloc[0] == pytest.approx(fit.se().iloc[0], rel=0.2)


@pytest.mark.parametrize("model", [*MODELS[:4], MODELS[-1], {**MODELS[0], "ridge": 3}])
def test_iteration_solves_as_the_whole_information_does(simulate, model, monkeypatch):
    table = simulate(share=0.35).assign(w=lambda t: 1 + t.index % 3)
    direct = uo.fit_ml(table, **model, weights="w")
    known = direct.vcov(whole=True), direct.se("observed")
    monkeypatch.setattr(solution, "operations", lambda _: -1e9)
    monkeypatch.setattr(solution, "information", None)
    fit = uo.fit_ml(table, **model, weights="w")
    units = np.sqrt(np.outer(np.diag(known[0]), np.diag(known[0])))
    np.testing.assert_allclose(fit.vcov(whole=True) / units, known[0] / units, atol=5e-3)
    np.testing.assert_allclose(fit.se("observed"), known[1], rtol=1e-4)
