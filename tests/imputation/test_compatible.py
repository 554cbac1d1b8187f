"""Compatible imputation, against regressions whose coefficients are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from unobserved.core.design import read_model
from unobserved.core.sample import Sample, read_sample
from unobserved.imputation.compatible import RegressorChain, cluster_loglik
from unobserved.imputation.data import Field
from unobserved.imputation.regressors import impute_regressors

N = 4000


def hide(table, names, rng, given="y"):
    """About 30% of each column, the more the higher the response."""
    chance = 0.6 * expit(table[given] - table[given].median())
    return table.assign(**{c: table[c].mask(rng.random(len(table)) < chance) for c in names})


def coefficients(table, formula, weights=None, **options):
    model = read_model(table, formula)
    root = np.sqrt(np.ones(len(table)) if weights is None else table[weights].to_numpy())
    fits = []
    for each in impute_regressors(table, model, imputations=4, **options):
        x, y = model.design.matrix(each) * root[:, None], each["y"].to_numpy() * root
        fits.append(np.linalg.lstsq(x, y)[0])
    return np.mean(fits, axis=0)


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential"])
def test_an_interaction_comes_back(law):
    rng = np.random.default_rng(0)
    x, z = getattr(rng, law)(N), rng.normal(size=N)
    table = pd.DataFrame({"x": x, "z": z, "y": x + z + x * z + rng.normal(size=N)})
    found = coefficients(hide(table, "x", rng), "y ~ x * z")
    np.testing.assert_allclose(found, [0, 1, 1, 1], atol=0.09)


def test_a_curve_a_logarithm_and_a_category():
    rng = np.random.default_rng(1)
    x, z, g = rng.normal(size=N), rng.lognormal(size=N), rng.integers(3, size=N)
    y = g + x**2 + np.log(z) + rng.normal(size=N)
    table = pd.DataFrame({"x": x, "z": z, "g": np.array(list("abc"))[g], "y": y})
    found = coefficients(hide(table, "xzg", rng), "y ~ g + I(x**2) + log(z)")
    np.testing.assert_allclose(found, [0, 1, 2, 1, 1], atol=0.15)


def test_an_auxiliary_column_removes_the_bias_that_it_explains():
    rng = np.random.default_rng(2)
    x = rng.normal(size=N)
    table = pd.DataFrame({"x": x, "y": x + rng.normal(size=N), "a": 4 * x + rng.normal(size=N)})
    gappy = hide(table, "x", rng, "a")
    assert abs(coefficients(gappy, "y ~ x")[0]) > 0.09
    np.testing.assert_allclose(coefficients(gappy, "y ~ x", auxiliary=["a"]), [0, 1], atol=0.05)


def test_weights_give_the_populations_regression():
    rng = np.random.default_rng(3)
    x = rng.normal(size=2 * N)
    y = x + rng.normal(size=2 * N)
    w = 1 / (0.2 + 0.8 * expit(2 * y))
    table = pd.DataFrame({"x": x, "y": y, "w": w})[rng.random(2 * N) < 1 / w]
    gappy = hide(table, "x", rng)
    found = coefficients(gappy, "y ~ x", "w", sample=read_sample(gappy, weights="w"))
    np.testing.assert_allclose(found, [0, 1], atol=0.07)


def test_a_clusters_regressor_keeps_one_value_and_responses_keep_their_gaps():
    rng = np.random.default_rng(4)
    c = np.repeat(np.arange(200), 8)
    s, u = rng.normal(size=(2, 200))
    y = s[c] + u[c] + rng.normal(size=(2, len(c)))
    s[rng.random(200) < 0.3] = np.nan
    table = pd.DataFrame({"c": c, "s": s[c], "y": y[0], "y2": y[1]})
    gappy = hide(table, ["s", "y2"], rng)
    model, sample = read_model(gappy, "y + y2 ~ s"), read_sample(gappy, cluster="c")
    slopes = []
    for each in impute_regressors(gappy, model, sample=sample, imputations=5):
        assert (each.groupby("c")["s"].nunique(dropna=False) == 1).all()
        assert each["y2"].equals(gappy["y2"])
        slopes.append(np.polyfit(each["s"], each["y"], 1)[0])
    assert np.mean(slopes) == pytest.approx(1, abs=0.2)
    assert np.std(slopes) > 0.01


def test_the_design_follows_the_table():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "x": rng.lognormal(size=200),
            "band": rng.choice(["low", "medium", "high"], 200),
            "code": rng.choice([10, 30, 20], 200),
            "two": rng.choice([1, 2], 200),
            "y": rng.normal(size=200),
        }
    )
    gappy = hide(table, ["x", "band", "code", "two"], rng)
    design = read_model(gappy, "y ~ band * log(x) + C(code) + two:poly(x, 2)").design
    kinds = {"x": "amount", "band": "ordered", "code": "category", "two": "amount"}
    fields = [Field(gappy[name], kind) for name, kind in kinds.items()]
    chain = RegressorChain(gappy, design, fields, Sample(200), rng)
    before = chain.x.copy()
    chain.step(lambda rows, x: -(x[:, 1] ** 2))
    assert not np.allclose(chain.x, before)
    np.testing.assert_allclose(chain.x, design.matrix(chain.table()))


def test_a_clusters_likelihood_is_the_joint_normals():
    cov, between = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.3], [-0.3, 0.5]])
    residuals = np.random.default_rng(6).normal(size=(6, 2))
    joint = multivariate_normal(cov=np.kron(np.eye(3), cov) + np.kron(np.ones((3, 3)), between))
    found = cluster_loglik(residuals, np.repeat([0, 1], 3), cov, between)
    np.testing.assert_allclose(np.diff(found), np.diff(joint.logpdf(residuals.reshape(2, 6))))


def test_a_line_through_curved_and_fanning_data_is_the_populations():
    rng = np.random.default_rng(7)
    x = rng.gamma(4, 0.25, N)
    table = pd.DataFrame({"x": x, "y": x**2 * rng.lognormal(0, 0.25, N)})
    gappy = table.assign(x=table["x"].mask(rng.random(N) < 0.7 * table["y"].rank(pct=True)))
    truth = np.polyfit(x, table["y"], 1)[::-1]
    np.testing.assert_allclose(coefficients(gappy, "y ~ x"), truth, atol=0.1)


def test_a_regressor_that_curves_with_another_keeps_its_slope():
    rng = np.random.default_rng(8)
    z = rng.normal(size=N)
    x = z**2 + rng.normal(size=N) / 2
    table = pd.DataFrame({"x": x, "z": z, "y": x + z + 2 * rng.normal(size=N)})
    np.testing.assert_allclose(
        coefficients(hide(table, "x", rng, "z"), "y ~ x + z"), [0, 1, 1], atol=0.12
    )
