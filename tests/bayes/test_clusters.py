"""Intercepts for clusters, against lme4, closed forms and simulation-based calibration."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import expm

import unobserved as uo
from unobserved.bayes import Normal, chains, pack, unpack
from unobserved.bayes.clusters import Clusters
from unobserved.core.errors import DataWarning, LimitError

LME4 = json.loads((Path(__file__).parents[1] / "reference/hsb_schools_lme4.json").read_text())
PUPIL = {"ses": 1, "sector": "Public", "minority": "No", "sex": "Male"}
SHORT = pytest.mark.filterwarnings("ignore::unobserved.core.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def schools():
    table = uo.example("hsb_schools")
    return uo.fit_bayes(table, "math ~ ses + sector + minority + sex", cluster="school")


def grouped(count=30, size=8, seed=0):
    rng = np.random.default_rng(seed)
    cluster, x = np.repeat(np.arange(count), size), rng.normal(size=count * size)
    noise = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], len(x))
    y = x[:, None] + noise + rng.normal(size=(count, 2))[cluster]
    return pd.DataFrame(y, columns=["a", "b"]).assign(x=x, g=[f"s{c}" for c in cluster])


def test_the_posterior_agrees_with_lme4(schools):
    ours, icc = schools.tidy(robust=False), schools.icc().iloc[0]
    assert np.abs((ours["estimate"] - LME4["estimate"]) / LME4["se"]).max() < 0.06
    np.testing.assert_allclose(ours["se"], LME4["se"], rtol=0.04)
    assert schools.cov.iloc[0, 0] == pytest.approx(LME4["within"], rel=0.003)
    assert schools.posterior["cluster_cov"].median() == pytest.approx(LME4["between"], rel=0.02)
    share = LME4["between"] / (LME4["between"] + LME4["within"])
    assert icc["estimate"] == pytest.approx(share, abs=0.15 * icc["se"])
    effects = schools.intercepts().set_index("cluster").loc[LME4["schools"]]
    np.testing.assert_allclose(effects["estimate"], LME4["effects"], atol=0.06)
    np.testing.assert_allclose(effects["se"], LME4["effects_sd"], rtol=0.07)
    assert "160 clusters of 'school'" in schools.describe()
    assert set(schools.diagnostics()["parameter"]) == {"coef", "cov", "cluster_cov"}


def test_predictions_for_a_known_and_a_new_cluster(schools):
    rows = [{**PUPIL, "School": label} for label in (LME4["schools"][0], "elsewhere", None)]
    case, average = (schools.predict(rows, mean=mean) for mean in (False, True))
    centre = np.dot(LME4["estimate"], [1, 1, 1, 0, 1])
    np.testing.assert_allclose(case["estimate"] - centre, [LME4["effects"][0], 0, 0], atol=0.05)
    unknown = np.array([LME4["effects_sd"][0] ** 2, LME4["between"], LME4["between"]])
    np.testing.assert_allclose(case["se"] ** 2, LME4["within"] + unknown, rtol=0.01)
    np.testing.assert_allclose(average["se"][:2] ** 2, unknown[:2], rtol=0.1)
    overall = schools.contrast(dict.fromkeys(schools.terms[:3] + schools.terms[4:], 1))
    np.testing.assert_allclose(average.iloc[2:, 2:], overall.iloc[:, 1:5], atol=0.005)


@SHORT
@pytest.mark.parametrize(("gaps", "proper_coef"), [(0, True), (0.25, False)])
def test_simulation_based_calibration(monkeypatch, gaps, proper_coef):
    """The truth's rank among the draws is uniform, once the scale of Ψ's prior is held fixed."""
    monkeypatch.setattr(chains, "Clusters", lambda t, _, rng: Clusters(t, np.full(2, 0.7), rng))
    rng, ranks = np.random.default_rng(2), []
    cluster = np.repeat(np.arange(12), [1, 2, 3, 4, 5, 9] * 2)
    for _ in range(60):
        coef, cov = rng.normal(size=(3, 2)), expm(unpack(rng.normal(0.1, 0.4, 3)))
        a = 0.7 / np.sqrt(2) * rng.standard_cauchy((2, 1)) * rng.normal(size=(2, 2))
        between = a @ stats.invwishart(3, np.eye(2)).rvs(random_state=rng) @ a.T
        effects = rng.multivariate_normal([0, 0], between, 12)
        x = np.column_stack([np.ones(48), rng.normal(size=48), rng.normal(size=12)[cluster]])
        y = x @ coef + effects[cluster] + rng.multivariate_normal([0, 0], cov, 48)
        y[rng.random(48) < 2 * gaps * (y[:, 0] > np.median(y[:, 0])), 1] = np.nan
        fit = uo.fit_bayes(
            pd.DataFrame(y).assign(x=x[:, 1], w=x[:, 2], g=cluster),
            ([0, 1], ["x", "w"]),
            cluster="g",
            prior=Normal(0.1, sd=0.4),
            coef_prior=Normal(sd=1) if proper_coef else None,
            chains=8,
            draws=8,
            burn_in=12,
            thin=1,
            rng=rng,
        )
        draws = fit._draws
        shares = [
            *(draws.coef < coef).mean(axis=(0, 1)).ravel(),
            *pack((draws.cov < cov).mean(axis=(0, 1))),
            *pack((draws.between < between).mean(axis=(0, 1))),
            *(draws.effects[:, :, 3] < effects[3]).mean(axis=(0, 1)),
            np.mean(np.linalg.det(draws.between) < np.linalg.det(between)),
        ]
        ranks.append((64 * np.array(shares) + rng.random(15)) / 65)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.0005
    assert np.mean(np.abs(np.array(ranks) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.06)


def test_clusters_that_do_not_differ_mix_and_cost_little(simulate):
    table, formula = simulate(600, 3)
    fit = uo.fit_bayes(table.assign(g=table.index % 30), formula, cluster="g")
    plain = uo.fit_bayes(table, formula)
    assert fit.converged
    assert fit.icc()["upper"].max() < 0.1
    np.testing.assert_allclose(
        fit.tidy(robust=False)["se"], plain.tidy(robust=False)["se"], rtol=0.2
    )


def test_units_and_the_order_of_rows_change_nothing():
    table = grouped()
    other = table.assign(a=1e7 + 1e-3 * table["a"], b=1e9 * table["b"]).sample(
        frac=1, random_state=0
    )
    first, second = (uo.fit_bayes(t, "a + b ~ x", cluster="g").icc() for t in (table, other))
    assert ((first["estimate"] - second["estimate"]).abs() < 0.12 * first["se"]).all()


@pytest.mark.parametrize(
    ("change", "formula", "cause"),
    [
        (lambda t: t.assign(h=t["g"]), "a ~ x + C(h)", "too few clusters are left"),
        (lambda t: t.assign(g=t.index), "a ~ x", "too few rows share a cluster"),
        (lambda t: t.assign(b=t.index // 8 % 7), "a + b ~ x", "within clusters in 'b'"),
        (lambda t: t.assign(b=t["a"] + t.index // 8 % 7), "a + b ~ x", "collinear within"),
    ],
)
def test_intercepts_that_cannot_be_estimated_give_way_to_the_sandwich(change, formula, cause):
    with pytest.warns(DataWarning, match=cause):
        fit = uo.fit_bayes(change(grouped()), formula, cluster="g")
    assert fit.widened
    assert fit.counts["clusters"] == 0
    with pytest.raises(uo.InputError, match="no intercepts"):
        fit.icc()


def test_labels_count_within_their_stratum():
    table = grouped().assign(g=lambda t: t.index // 8 % 3, s=lambda t: t.index // 24)
    fit = uo.fit_bayes(table, "a + b ~ x", cluster="g", strata="s")
    own = fit.intercepts().query("cluster == 2 and stratum == 4")["estimate"].to_numpy()
    named = fit.predict({"x": 0, "g": 2, "s": 4})["estimate"].to_numpy()
    np.testing.assert_allclose(named - fit.predict({"x": 0})["estimate"], own)
    assert np.abs(own - (table[["a", "b"]].sub(table["x"], axis=0))[112:120].mean()).max() < 0.6


def test_many_intercepts_are_stored_for_only_some_draws(monkeypatch):
    table = grouped()
    whole = uo.fit_bayes(table, "a + b ~ x", cluster="g")
    monkeypatch.setattr(chains, "MAX_INTERCEPTS_STORED", 100_000)
    thinned = uo.fit_bayes(table, "a + b ~ x", cluster="g")
    np.testing.assert_array_equal(thinned._draws.effects, whole._draws.effects[:, ::3])
    row = {"x": 1, "g": "s3"}
    np.testing.assert_allclose(
        thinned.predict(row)["upper"], whole.predict(row)["upper"], atol=0.04
    )
    assert not thinned.check()["flagged"].any()
    with pytest.raises(LimitError, match="fewer draws"):
        thinned.log_likelihood()


def test_a_cluster_is_found_when_asked_and_is_never_a_response():
    table = uo.example("hsb_schools")[:1500]
    with pytest.warns(DataWarning) as said:
        fit = uo.fit_bayes(table, (None, ["sex"]), cluster="auto", weights="auto", strata="auto")
    assert any("'school' is used as the cluster" in str(each.message) for each in said)
    assert (fit.responses, fit.counts["clusters"]) == (["ses", "math"], table["school"].nunique())
