"""Rows that lack a regressor, and auxiliary columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unobserved as uo
from unobserved.core.errors import DataWarning
from unobserved.ml.summary import estimable


@pytest.fixture(scope="module")
def whole():
    rng = np.random.default_rng(0)
    x, z, first, second, luck = rng.normal(size=(5, 3000))
    g = np.where(z + rng.normal(size=3000) > 0, "high", "low")
    columns = {"y": x + z + first, "product": x + z + x * z + first, "near": first + second / 2}
    return pd.DataFrame({**columns, "x": x, "z": z, "g": g, "luck": expit(1.7 * luck)})


def hide(table, name, by):
    return table.assign(**{name: table[name].mask(table.luck < expit(1.5 * table[by] - 1.5))})


def distance(fit, truth):
    return ((fit.coef - truth.coef) / fit.se()).abs().max()


@pytest.mark.parametrize(
    ("formula", "lacking", "how"),
    [
        ("y ~ x + z", "x", "joint"),
        ("y + near ~ x + g", "x", "joint"),
        ("y ~ x + g", "g", "impute"),
        ("product ~ x*z", "x", "impute"),
        ({"y": "x + z", "near": "z"}, "x", "impute"),
    ],
)
def test_keeping_the_rows_removes_the_bias_of_dropping_them(whole, formula, lacking, how):
    truth = uo.fit_ml(whole, formula)
    table = hide(whole, lacking, truth.cov.columns[0])
    fit = uo.fit_ml(table, formula, imputations=8)
    with pytest.warns(DataWarning, match="lack a regressor"):
        dropped = uo.fit_ml(table, formula, missing_regressors="drop")
    assert type(fit) is type(truth) is uo.ml.MLFit
    assert (fit.missing_regressors, dropped.missing_regressors) == (how, "drop")
    assert (fit.rows_used, fit.n_imputed) == (3000, dropped.n_dropped)
    assert distance(fit, truth) < 2 and distance(dropped, truth) > 5
    np.testing.assert_allclose(np.sqrt(np.diag(fit.vcov())), fit.tidy().se)
    assert fit.missing_information().max() > 0.1
    assert fit.test("x").p_value < 1e-10
    for method in ("auto", "normal"):
        done = fit.impute(2, method=method)
        assert done[1].notna().all(axis=None) and done.imputed[lacking].sum() == fit.n_imputed
        pd.testing.assert_frame_equal(done[1].mask(table.isna()), table)


@pytest.fixture(scope="module")
def skewed(whole):
    """A price that curves and fans out with size, so that a line only approximates it."""
    size = np.random.default_rng(1).gamma(4, 0.25, len(whole))
    price = size**2 * np.exp(0.2 * whole.near)
    return whole.assign(size=size, price=price, rank=3 * pd.Series(price).rank(pct=True) - 1)


def test_an_approximate_line_is_found_though_the_joint_likelihood_misses_it(skewed):
    truth, table = uo.fit_ml(skewed, "price ~ size"), hide(skewed, "size", "rank")
    fit = uo.fit_ml(table, "price ~ size")
    joint = uo.fit_ml(table, "price ~ size", missing_regressors="joint")
    assert (fit.missing_regressors, joint.missing_regressors) == ("impute", "joint")
    assert distance(fit, truth) < 1.5 and distance(joint, truth) > 2
    posterior = uo.fit_bayes(table, "price ~ size", rng=0).tidy()
    assert (abs(posterior.estimate - truth.coef.to_numpy()) < 1.5 * posterior.se).all()


def test_gaps_at_random_keep_the_joint_likelihood_whatever_the_shape(skewed):
    table = skewed.assign(size=skewed["size"].mask(skewed.luck < 0.3))
    fit = uo.fit_ml(table, "price ~ size")
    assert fit.missing_regressors == "joint"
    assert distance(fit, uo.fit_ml(skewed, "price ~ size")) < 1.5


def test_a_handful_of_gaps_keep_the_joint_likelihood(skewed):
    hidden = (skewed["rank"] > 1.7) & (skewed.index % 15 == 0)
    fit = uo.fit_ml(skewed.assign(size=skewed["size"].mask(hidden)), "price ~ size")
    assert fit.missing_regressors == "joint" and 10 < fit.n_imputed < 28
    assert distance(fit, uo.fit_ml(skewed, "price ~ size")) < 0.5


def test_a_strong_product_survives_errors_that_fan_out(whole):
    noise = (whole.y - whole.x - whole.z) * np.exp(0.3 * whole.x)
    table = whole.assign(y=whole.x + whole.z + whole.x * whole.z + noise)
    fit = uo.fit_ml(hide(table, "x", "z"), "y ~ x*z", imputations=5)
    assert fit.coef["y", "x:z"] == pytest.approx(1, abs=0.08)


def test_no_imputed_value_leaves_a_term_undefined(skewed):
    table = hide(skewed.head(400).assign(rank=lambda t: 1 - t["rank"]), "size", "rank")
    edge = table["size"].min() - 1e-6
    fit = uo.fit_ml(table, f"price ~ size + log(size - {edge})", imputations=5)
    assert fit.rows_used == 400 and np.isfinite(fit.se()).all()


def test_imputing_a_linear_regressor_agrees_with_joining_it(whole):
    table = hide(whole.head(800), "x", "y")
    table.loc[::7, "near"] = np.nan
    joint = uo.fit_ml(table, "y + near ~ x + z")
    pooled = uo.fit_ml(table, "y + near ~ x + z", missing_regressors="impute", imputations=40)
    assert len(pooled.fits) == 40 and not joint.fits and np.isnan(pooled.aic)
    assert distance(pooled, joint) < 0.6
    np.testing.assert_allclose(pooled.se(), joint.se(), rtol=0.15)
    np.testing.assert_allclose(pooled.cov_se(), joint.cov_se(), rtol=0.15)
    np.testing.assert_allclose(pooled.correlations().lower, joint.correlations().lower, atol=0.02)
    np.testing.assert_allclose(pooled.fill().near, joint.fill().near, atol=0.3)
    np.testing.assert_allclose(pooled.conditional_sd(), joint.conditional_sd(), atol=0.15)
    tests = [fit.test([("near", "x"), ("near", "z")]) for fit in (pooled, joint)]
    assert tests[0].statistic == pytest.approx(tests[1].statistic, rel=0.4, abs=0.5)
    one = pooled.test(("near", "z"))
    assert one.statistic == pytest.approx((pooled.coef / pooled.se()).iloc[-1] ** 2)
    row = table.index[table.x.isna() & table.near.isna()][0]
    for fit in (joint, pooled):
        sd = fit.conditional_sd().near[row]
        assert fit.conditional_cov(row).to_numpy().item() == pytest.approx(sd**2)
    np.testing.assert_allclose(joint.fill(table.tail(50)).near, joint.fill().near.tail(50))
    np.testing.assert_allclose(joint.residual_cov, joint.cov, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ x"},
        {"formula": "y ~ 0 + x"},
        {"formula": {"y": "x", "z": "1"}},
        {"formula": ["y"], "design": {"mean": 1}},
        {"formula": "y + product ~ x", "covariance": "diagonal"},
        {"formula": ["y"], "covariance": [[3.0]]},
    ],
)
def test_an_auxiliary_column_removes_the_bias_of_gaps_that_depend_on_it(whole, model):
    table, truth = hide(whole, "y", "near"), uo.fit_ml(whole, **model)
    fit = uo.fit_ml(table, **model, auxiliary=["near", "g"])
    assert fit.coef.index.equals(truth.coef.index) and fit.cov.shape == truth.cov.shape
    assert (
        distance(fit, truth) < 2
        and fit.rows_used == table[fit.cov.columns].count(axis=1).gt(0).sum()
    )
    if model["formula"] != "y ~ 0 + x":
        assert distance(uo.fit_ml(table, **model), truth) > 4
    done = fit.impute(3)
    assert list(done[0]) == list(table)
    assert done[0].y.mean() == pytest.approx(whole.y.mean(), abs=0.06)


def test_auxiliary_categories_may_have_gaps_rare_levels_and_repeats(whole):
    table = hide(whole, "y", "near")
    band = pd.cut(table.near, [-9, -1, 0, 1, 9], labels=list("abcd")).astype(str)
    band[table.index[table.y.isna()][:2]] = "rare"
    table = table.assign(band=band.mask(table.index % 10 == 0), same=2 * table.x)
    with pytest.warns(DataWarning, match="Not used as auxiliary: 'same'"):
        fit = uo.fit_ml(table, "y ~ x", auxiliary=["band", "same"])
    bias = [
        abs(each.coef - uo.fit_ml(whole, "y ~ x").coef).max()
        for each in (fit, uo.fit_ml(table, "y ~ x"))
    ]
    assert fit.converged and bias[0] < bias[1] / 2
    with pytest.raises(uo.InputError, match="'x' is in the model already"):
        uo.fit_ml(table, "y ~ x", auxiliary="x")


def test_a_regressor_that_a_whole_level_lacks_is_imputed_with_a_warning(whole):
    table = whole.head(300).assign(x=lambda t: t.x.mask(t.g == "low"))
    with pytest.warns(DataWarning, match="'g.T.low.' varies only in rows that lack 'x'"):
        assert uo.fit_ml(table, "y ~ x + g", imputations=3).missing_regressors == "impute"


def test_what_needs_one_likelihood_of_the_responses_says_so(whole):
    table = hide(whole.head(300), "x", "y")
    with pytest.raises(uo.InputError, match="'x' cannot join the responses"):
        uo.fit_ml(table, "y ~ x*z", missing_regressors="joint")
    fit = uo.fit_ml(table, "y ~ x + z")
    for smaller in ("y ~ z", "y ~ x"):
        with pytest.raises(uo.InputError, match=r"fit\.test"):
            uo.ml.lr_test(fit, uo.fit_ml(table, smaller))
    with pytest.raises(uo.InputError, match="models more than"):
        fit.loglik_at(fit.coef, fit.cov)


def test_a_report_leaves_out_the_columns_that_would_stop_a_fit(air):
    odd = air.assign(total=air.Wind + air.Ozone + air.Temp, flat=2.5, few=air.Wind.head(3) ** 2)
    names, left_out = estimable(odd, reserved=["Day"])
    assert names == ["Ozone", "Solar.R", "Wind", "Temp", "Month"]
    assert set(left_out) == {"total", "flat", "few"}


def test_a_report_leaves_out_a_rounded_complement_and_a_filter_question(air):
    slips = 0.01 * (air.index == 4)
    odd = air.assign(calm=24 - air.Wind + slips, measured=1 * air.Ozone.notna())
    names, left_out = estimable(odd, reserved=["Day", "Month"])
    assert left_out.pop("measured") == "is constant in the rows that have 'Ozone'"
    assert set(left_out) in ({"calm"}, {"Wind"})
    assert uo.fit_ml(odd, names).se().notna().all()


def test_rows_with_no_response_need_no_regressor_until_they_are_imputed(whole):
    table = whole.head(300).copy()
    table.loc[:49, ["y", "g"]] = np.nan
    fit, rest = (uo.fit_ml(rows, "y ~ x + g") for rows in (table, table.iloc[50:]))
    assert (fit.n_empty, fit.n_dropped, fit.loglik) == (50, 0, pytest.approx(rest.loglik))
    np.testing.assert_allclose(fit.se(), rest.se())
    done = fit.impute(3)
    assert len(done) == 3 and done[2].notna().all(axis=None)
