"""The imputed values, against populations whose parameters are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unobserved as uo
from unobserved.imputation.pooling import rubin


def hide(table, names, chance, rng):
    return table.assign(**{c: table[c].mask(rng.random(len(table)) < chance) for c in names})


def regress(y, *terms):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *terms]), y)[0]


@pytest.mark.parametrize("method", ["auto", "linear"])
@pytest.mark.parametrize("levels", [3, 8, 120])
def test_removes_the_bias_of_complete_rows(method, levels):
    rng = np.random.default_rng(0)
    x, effects = rng.normal(size=6000), np.linspace(0, 1, levels)
    codes = np.argmax(np.outer(x, effects) + rng.gumbel(size=(6000, levels)), axis=1)
    y = x + 2 * effects[codes] + rng.normal(size=6000)
    whole = pd.DataFrame({"x": x, "g": 1.0 * codes, "y": y})
    table = hide(whole, "xg", 0.6 * expit(1.5 * y - 2), rng)

    def slopes(t):
        return regress(t["y"], t["x"], t["g"] / (levels - 1))

    done = uo.impute(table, imputations=2, iterations=3, method=method, kinds={"g": "code"})
    assert np.abs(slopes(table.dropna()) - slopes(whole)).max() > 0.15
    np.testing.assert_allclose(np.mean([*map(slopes, done)], 0), slopes(whole), atol=0.1)


def test_the_default_keeps_curves_and_interactions():
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 3000))
    y = x * z + x**2 + rng.normal(size=3000)
    same = rng.random(3000) < expit(4 * np.sign(x * z))
    table = hide(pd.DataFrame({"x": x, "z": z, "y": y}), "y", 0.4, rng)

    def effects(method):
        done = uo.impute(table, imputations=3, method=method)
        return np.mean([regress(t["y"], x * z, x**2)[1:] for t in done], 0)

    np.testing.assert_allclose(effects("auto"), 1, atol=0.07)
    assert effects("linear")[0] < 0.7
    table = hide(pd.DataFrame({"x": x, "z": z, "same": 1.0 * same}), ["same"], 0.4, rng)
    drawn = uo.impute(table, imputations=2)[0]["same"] == same
    assert drawn[table["same"].isna()].mean() > 0.85


@pytest.mark.parametrize("gappy", ["x", "xz"])
def test_an_interaction_survives_gaps_in_its_regressors(gappy):
    rng = np.random.default_rng(2)
    x, z = rng.normal(size=(2, 4000))
    y = x + z + x * z + rng.normal(size=4000)
    table = hide(pd.DataFrame({"x": x, "z": z, "y": y}), gappy, 0.6 * expit(y), rng)
    done = uo.impute(table, imputations=3)
    found = np.mean([regress(y, t["x"], t["z"], t["x"] * t["z"]) for t in done], 0)
    np.testing.assert_allclose(found, [0, 1, 1, 1], atol=0.05)


@pytest.mark.parametrize("method", ["auto", "linear", "normal"])
def test_intervals_cover_where_the_gaps_lie_beyond_the_observed(method):
    rng, means = np.random.default_rng(3), []
    for _ in range(60):
        x = rng.normal(size=400)
        y = x + rng.normal(size=400)
        table = hide(pd.DataFrame({"x": x, "y": y}), "x", expit(1.5 * y - 0.5), rng)
        means.append(
            [t["x"].mean() for t in uo.impute(table, imputations=6, method=method, rng=rng)]
        )
    pooled = rubin(np.transpose(means), np.full((6, 60), 1 / 400)).tidy()
    assert ((pooled["lower"] < 0) & (pooled["upper"] > 0)).sum() >= 52
    assert abs(pooled["estimate"].mean()) < 0.035  # the observed mean is −0.42
    assert pooled["se"].mean() < 0.13


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_clusters_keep_their_differences_and_their_one_value(method):
    rng = np.random.default_rng(4)
    c = np.repeat(np.arange(150), 12)
    u, v, size = rng.normal(size=(3, 150))
    x = v[c] + rng.normal(size=1800)
    whole = pd.DataFrame(
        {
            "x": x,
            "y": x - v[c] + u[c] + rng.normal(size=1800),
            "yes": 1.0 * (rng.random(1800) < expit(2 * rng.normal(size=150))[c]),
            "size": size[c],
            "sector": np.where(size > 0, "public", "private")[c],
        }
    )
    table = hide(whole, whole.columns[1:], 0.4, rng).assign(c=c)
    table.loc[c < 20, ["y", "size"]] = table.loc[c >= 130, "sector"] = np.nan

    def features(t):
        means = t[["x", "y", "yes"]].groupby(c).transform("mean")
        within = regress(t["y"] - means["y"], t["x"] - means["x"])[1]
        return means["y"].var() / t["y"].var(), means["yes"].var() / t["yes"].var(), within

    done = uo.impute(table, imputations=3, cluster="c", method=method)
    np.testing.assert_allclose(np.mean([*map(features, done)], 0), features(whole), atol=0.06)
    for each in done:
        assert (each.groupby("c")[["size", "sector"]].nunique(dropna=False) == 1).all(axis=None)
        assert (each["sector"] == whole["sector"])[c >= 130].mean() > 0.6


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_weights_give_the_populations_mean(method):
    rng = np.random.default_rng(5)
    y = rng.normal(size=8000)
    w = 1 / (0.1 + 0.9 * expit(3 * y))
    whole = pd.DataFrame({"y": y, "high": 1.0 * (y > 0), "w": w})[rng.random(8000) < 1 / w]
    for name, truth in ("y", 0), ("high", 0.5):
        table = hide(whole[[name, "w"]], [name], 0.5, rng)
        done = uo.impute(table, imputations=3, weights="w", method=method)
        found = np.mean([np.average(t[name], weights=t["w"]) for t in done])
        assert found == pytest.approx(truth, abs=0.07)


def test_columns_that_nearly_always_agree_still_mix():
    rng = np.random.default_rng(6)
    first = rng.choice(list("abc"), 1500)
    second = np.where(rng.random(1500) < 0.995, first, "a")
    table = pd.DataFrame({"first": first, "second": second, "x": rng.normal(size=1500)})
    table.loc[:499, ["first", "second"]] = None
    done = uo.impute(table, imputations=8, method="linear")
    assert done.trace["iteration"].max() == 4
    assert (done[0]["first"] == done[0]["second"]).mean() > 0.98


def test_a_level_that_cannot_occur_is_hardly_drawn():
    rng = np.random.default_rng(7)
    sex = rng.choice(["man", "woman"], 1000)
    pregnant = np.where((sex == "woman") & (rng.random(1000) < 0.3), "yes", "no")
    table = hide(pd.DataFrame({"sex": sex, "pregnant": pregnant}), ["pregnant"], 0.3, rng)
    stacked = uo.impute(table, imputations=10).stacked()
    assert (stacked.query("sex == 'man'")["pregnant"] == "yes").mean() < 0.001
