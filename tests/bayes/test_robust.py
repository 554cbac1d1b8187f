"""Tables that hold under unequal variances, weights and gaps in the covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unobserved as uo
from unobserved.bayes.robust import Adjustment, equal_variances


@pytest.fixture(scope="module")
def uneven():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 3000))
    noise = rng.normal(size=(3000, 2)) * np.abs(x[:, None])
    return pd.DataFrame(x[:, None] + noise, columns=["a", "b"]).assign(x=x, z=z)


@pytest.mark.parametrize(("n", "k", "p"), [(15, 4, 1), (200, 2, 3)])
def test_the_test_of_equal_variances_keeps_its_size(n, k, p):
    rng = np.random.default_rng(0)
    x, coef = np.column_stack([np.ones(n), rng.normal(size=(n, k - 1))]), rng.normal(size=(k, p))
    chances = np.array([equal_variances(x, rng.normal(size=(n, p)), coef) for _ in range(300)])
    assert 0.005 < np.mean(chances < 0.05) < 0.09


def test_equal_variances_leave_the_posteriors_tables(simulate):
    fit = uo.fit_bayes(*simulate(200, 2))
    pd.testing.assert_frame_equal(fit.tidy(), fit.tidy(robust=False))
    assert "widened" not in fit.describe()


def test_unequal_variances_widen_every_table_to_the_sandwich(uneven):
    fit = uo.fit_bayes(uneven, "a + b ~ x + z")
    assert "residuals reject one normal variance" in fit.describe()
    theirs = smf.ols("a ~ x + z", uneven).fit(cov_type="HC2")
    np.testing.assert_allclose(fit.se()["a"], theirs.bse, rtol=0.05)
    np.testing.assert_allclose(fit.tidy()[["lower", "upper"]][:3], theirs.conf_int(), atol=0.006)
    exact = smf.ols("a ~ x + z", uneven).fit().bse
    np.testing.assert_allclose(fit.posterior["coef"].std(["chain", "draw"])[:, 0], exact, rtol=0.04)
    np.testing.assert_allclose(np.diag(fit.vcov()), fit.se() ** 2)

    gap = smf.ols("I(a - b) ~ x + z", uneven).fit(cov_type="HC2")
    found = fit.contrast("x", {"a": 1, "b": -1}).iloc[0]
    assert found["se"] == pytest.approx(gap.bse["x"], rel=0.04)
    assert abs(found["positive"] - 0.5) == pytest.approx((1 - gap.pvalues["x"]) / 2, abs=0.03)
    average = theirs.get_prediction(pd.DataFrame({"x": [3], "z": [0]})).se_mean[0]
    assert fit.predict({"x": 3, "z": 0}, mean=True)["se"][0] == pytest.approx(average, rel=0.04)

    # Each error is a product of two normals: Var e² = 8, and Var e₁e₂ = 3.
    np.testing.assert_allclose(fit.covariances()["se"], np.sqrt(np.r_[8, 3, 8] / 3000), rtol=0.2)
    assert fit.correlations()["se"][0] == pytest.approx(np.sqrt(3 / 3000), rel=0.15)


def test_the_ratio_for_clusters_is_one_where_the_model_holds():
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(1500), 2)
    x = rng.normal(size=3000) + rng.normal(size=1500)[cluster]
    y = rng.normal(size=(3000, 2)) + rng.normal(size=(1500, 2))[cluster]
    table = pd.DataFrame(y, columns=["a", "b"]).assign(x=x, g=cluster)
    with pytest.warns(uo.UnobservedWarning, match="mixed poorly"):
        data = uo.fit_bayes(table, "a + b ~ x", cluster="g", draws=8, thin=1)._data
    adjustment = Adjustment(data, np.zeros((2, 2)), np.eye(2), np.eye(2))
    np.testing.assert_allclose(adjustment.responses[0].along(np.eye(2))[0], 1, atol=0.15)
    for correlations in (False, True):
        ratios = adjustment.second_moments(correlations=correlations)[0]
        np.testing.assert_allclose(ratios, 1, atol=0.25)


def test_weights_give_weighted_least_squares_with_the_designs_errors(uneven):
    rng = np.random.default_rng(2)
    table = uneven.assign(w=np.exp(uneven["a"].clip(-2, 2) / 2), g=rng.integers(300, size=3000))
    table.loc[:99, "w"] = 0
    table.loc[table["w"] > 2, ["a", "b"]] = np.nan
    fit, kept = uo.fit_bayes(table, "a + b ~ x", weights="w", cluster="g"), table[100:].dropna()
    theirs = smf.wls("a ~ x", kept, weights=kept["w"]).fit("pinv", "cluster", {"groups": kept["g"]})
    assert np.abs((fit.coef["a"] - theirs.params) / theirs.bse).max() < 0.06
    np.testing.assert_allclose(fit.se()["a"], theirs.bse, rtol=0.06)
    assert (fit.rows, fit.rows_used, fit.counts["clusters"]) == (3000, len(kept), 0)
    draws = fit.posterior["coef"].sel(response="a").to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(draws.std(axis=0), theirs.bse, rtol=0.06)
    assert draws.sum(axis=1).std() == pytest.approx(theirs.t_test([1, 1]).sd.item(), rel=0.06)
    alone = uo.fit_bayes(kept, "a + b ~ x", weights="w", cluster="g")
    np.testing.assert_allclose(fit.covariances()["se"], alone.covariances()["se"], rtol=0.01)
    assert "rescaled to the survey design" in fit.describe()


def test_weights_and_gaps_recover_the_population():
    """Rows with a large a are seldom sampled, and mostly lack b."""
    rng = np.random.default_rng(3)
    y = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 60_000)
    chance = np.where(y[:, 0] > 0.3, 0.1, 0.8)
    y[rng.random(len(y)) < np.where(y[:, 0] > 0.3, 0.6, 0.05), 1] = np.nan
    table = pd.DataFrame(y, columns=["a", "b"]).assign(w=1 / chance)[rng.random(len(y)) < chance]
    fit = uo.fit_bayes(table, weights="w")
    np.testing.assert_allclose(fit.coef, 0, atol=0.04)
    np.testing.assert_allclose(fit.cov, [[1, 0.5], [0.5, 1]], atol=0.05)


def test_an_interaction_survives_gaps_in_its_covariate():
    rng = np.random.default_rng(4)
    x, z = rng.normal(size=(2, 2000))
    y = x + z + x * z + rng.normal(size=2000)
    hidden = rng.random(2000) < np.where(y > np.median(y), 0.5, 0.1)
    table = pd.DataFrame({"y": y, "x": np.where(hidden, np.nan, x), "z": z})
    product = uo.fit_bayes(table, "y ~ x * z").tidy().iloc[-1]
    assert product["se"] < 0.04
    assert product["estimate"] == pytest.approx(1, abs=3 * product["se"])
