"""The fitted models, against statsmodels and exact integrals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import unobserved as uo

RHS = " ~ age + sex + region"
TERMS = ["Intercept", "sex=Male", "region=north", "region=south", "age"]  # statsmodels' order


def test_logits_equal_statsmodels(files):
    left, right, _ = files
    coef = uo.fuse(left, right).coef
    for (side, name), ours in coef.iterrows():
        theirs = smf.logit(name + RHS, left if side == "left" else right).fit(disp=0, tol=1e-12)
        np.testing.assert_allclose(ours[TERMS], theirs.params, atol=1e-6, rtol=0)


@pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")
def test_logits_equal_statsmodels_on_many_dummies():
    import statsmodels.api as sm

    split = uo.fusion.bmrb_twin().split()
    fit = uo.fuse(split.left, split.right, curves=False)
    x = pd.get_dummies(
        split.left.iloc[:, :19].astype("category").assign(Age=split.left["Age"]), prefix_sep="="
    )
    x = x.assign(Intercept=1)[fit.coef.columns].astype(float)
    for name in fit.targets.query("side == 'left' and not separated")["target"][:3]:
        theirs = sm.Logit(split.left[name], x).fit(disp=0, tol=1e-12).params
        np.testing.assert_allclose(fit.coef.loc[("left", name)], theirs, atol=1e-6, rtol=0)


def test_weights_and_gaps_equal_statsmodels(files):
    import statsmodels.api as sm

    left, right, _ = files
    rng = np.random.default_rng(0)
    left["w"] = rng.uniform(0.2, 4, len(left))
    left["b0"] = left["b0"].mask(rng.random(len(left)) < 0.3)
    ours = uo.fuse(left, right, weights=["w", None]).coef.loc[("left", "b0"), TERMS]
    seen = left.dropna()
    theirs = smf.glm("b0" + RHS, seen, family=sm.families.Binomial(), var_weights=seen["w"])
    np.testing.assert_allclose(ours, theirs.fit(tol=1e-12).params, atol=1e-6, rtol=0)


def test_levels_and_amounts_equal_statsmodels(files):
    left, right, _ = files
    left["brand"] = left["b0"] + left["b1"]
    left["spend"] = 1e9 + left["age"] * left["b2"]
    coef = uo.fuse(left, right).coef.loc["left", TERMS]
    levels = smf.mnlogit("brand" + RHS, left).fit(disp=0, tol=1e-12).params
    np.testing.assert_allclose(coef.loc[["brand=1", "brand=2"]].T, levels, atol=1e-6, rtol=0)
    np.testing.assert_allclose(
        coef.loc["spend"], smf.ols("spend" + RHS, left).fit().params, rtol=1e-5
    )


@pytest.mark.parametrize("method", ["joint", "direct", "pooled", "lambda"])
def test_separated_and_rare_targets_are_finite(files, method):
    for table in (files[0], files[2]):
        table["old"] = (table["age"] > 50).astype(int)
        table["northern"] = table["b0"] * (table["region"] == "north")
        table["rare"] = (table.index == files[0].index[3]).astype(int)
    fit = uo.fuse(*files[:2], both=files[2], method=method)
    assert fit.converged
    assert np.isfinite(fit.tidy().iloc[:, 2:]).all().all() and np.isfinite(fit.coef).all().all()
    assert set(fit.targets.query("separated")["target"]) == {"old", "northern", "rare"}
    counted = [np.mean(files[1].query(f"{m} == 1")["age"] > 50) for m in fit.joint.columns]
    np.testing.assert_allclose(fit.conditional.loc["old"], counted, atol=0.04)


def test_collinear_common_variables_change_nothing(files):
    left, right, _ = files
    more = [t.assign(months=12 * t["age"], gender=t["sex"], country="UK") for t in (left, right)]
    np.testing.assert_allclose(
        uo.fuse(*more).conditional, uo.fuse(left, right).conditional, atol=1e-6
    )


@pytest.mark.parametrize("scale, shift", [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_units_of_a_common_variable_change_nothing(files, scale, shift):
    left, right, _ = files
    moved = [table.assign(age=table["age"] * scale + shift) for table in (left, right)]
    np.testing.assert_allclose(
        uo.fuse(*moved).conditional, uo.fuse(left, right).conditional, atol=1e-6
    )


def test_full_bayes_equals_quadrature():
    left = pd.DataFrame(
        {"g": ["a"] * 20 + ["b"] * 20, "b": [1] * 2 + [0] * 18 + [1] * 12 + [0] * 8}
    )
    right = pd.DataFrame({"g": ["a", "b"] * 20, "m": [1, 0] * 20})
    a, b = np.meshgrid(*[np.linspace(-9, 6, 500)] * 2)
    log_posterior = 2 * a - 20 * np.logaddexp(0, a) + 12 * b - 20 * np.logaddexp(0, b)
    log_posterior -= (a - b) ** 2 / 4 / 2.5**2  # each level departs from the mean by half the gap
    exact = np.sum(special.softmax(log_posterior) * special.expit(a))
    ours = uo.fuse(left, right, method="direct", learner="bayes", draws=8000).conditional.iloc[0, 0]
    assert ours == pytest.approx(exact, abs=0.003)
    assert abs(exact - 0.1) > 0.008  # so the plug-in would fail this test


@pytest.mark.parametrize(
    "learner, tolerance",
    [
        ("bayes", 0.003),
        (LogisticRegression(C=1e6), 0.003),
        (LinearRegression(), 0.01),
        ("boosting", 0.02),
    ],
)
def test_learners_agree_with_the_logits_for_every_kind_of_target(mixed, learner, tolerance):
    options = {"weights": "w", "left_targets": ["b1", "brand", "spend"], "right_targets": "m0"}
    plain = uo.fuse(mixed.left, mixed.right, **options)
    other = uo.fuse(mixed.left, mixed.right, learner=learner, **options)
    assert 0 < (other.lift - plain.lift).abs().max().max() < 3 * tolerance


def test_boosting_finds_what_the_logits_miss():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    b, m = rng.random((2, 4000)) < np.where(abs(x) > 0.5, 0.85, 0.15)
    split = uo.fusion.Survey(pd.DataFrame({"x": x, "b": b, "m": m}), ["x"], ["b"], ["m"]).split()
    boosted, plain = (
        uo.fuse(split.left, split.right, learner=each, curves=False)
        for each in ("boosting", "logit")
    )
    assert boosted.conditional.iloc[0, 0] == pytest.approx(0.745, abs=0.025)
    assert plain.conditional.iloc[0, 0] == pytest.approx(0.5, abs=0.03)
    misfit = [
        (f.calibration["fitted"] - f.calibration["observed"]).abs().mean() for f in (boosted, plain)
    ]
    assert misfit[0] < 0.08 < 0.25 < misfit[1]


def test_unusable_learners_are_refused(files):
    left, right, _ = files
    with pytest.raises(uo.InputError, match="no probabilities"):
        uo.fuse(left, right, learner=SVC())
    with pytest.raises(uo.InputError, match="cannot use weights"):
        uo.fuse(
            left.assign(w=left["age"]), right, weights=["w", None], learner=KNeighborsClassifier()
        )
