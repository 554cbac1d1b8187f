"""Chained equations, against regressions whose coefficients are known."""

import numpy as np
import pandas as pd
import pytest

from unobserved.core.errors import InputError, LimitError
from unobserved.imputation.chained import impute_chained


def simulate(n, rng, levels=3):
    x = rng.normal(size=n)
    codes = np.argmax(np.outer(x, np.linspace(0, 1, levels)) + rng.gumbel(size=(n, levels)), axis=1)
    y = x + np.linspace(0, 2, levels)[codes] + rng.normal(size=n)
    return pd.DataFrame({"x": x, "g": [f"g{code:02}" for code in codes], "y": y})


def hide(table, rng):
    """Gaps that depend on the response, which bias an analysis of complete rows."""
    chance = 0.7 / (1 + np.exp(2 - 1.5 * table["y"]))
    return table.assign(**{c: table[c].mask(rng.random(len(table)) < chance) for c in "xg"})


def slopes(table):
    rank = table["g"].str[1:].astype(int)
    x = np.column_stack([np.ones(len(table)), table["x"], rank / rank.max()])
    return np.linalg.lstsq(x, table["y"])[0]


@pytest.mark.parametrize("levels", [3, 8])
def test_removes_the_bias_of_complete_rows(levels):
    rng = np.random.default_rng(0)
    full = simulate(4000, rng, levels)
    table = hide(full, rng)
    pooled = np.mean(
        [slopes(t) for t in impute_chained(table, ["x", "g"], ["y"], imputations=4)], 0
    )
    assert np.abs(slopes(table.dropna()) - slopes(full)).max() > 0.15
    np.testing.assert_allclose(pooled, slopes(full), atol=0.08)


def test_many_levels_keep_their_association():
    rng = np.random.default_rng(1)
    full = simulate(4000, rng, levels=120)
    table = full.assign(g=full["g"].mask(rng.random(4000) < 0.4))
    pooled = np.mean(
        [slopes(t) for t in impute_chained(table, ["x", "g"], ["y"], imputations=3)], 0
    )
    np.testing.assert_allclose(pooled, slopes(full), atol=0.15)


def test_intervals_by_rubins_rules_cover():
    rng, covered = np.random.default_rng(2), 0
    for _ in range(100):
        x = rng.normal(size=120)
        table = pd.DataFrame({"y": x + rng.normal(size=120), "x": x})
        table.loc[rng.random(120) < 0.4, "x"] = np.nan
        means = np.array([t["x"].mean() for t in impute_chained(table, ["x"], ["y"], rng=rng)])
        covered += abs(means.mean()) < 2 * np.sqrt(1 / 120 + 1.05 * means.var(ddof=1))
    assert covered >= 88


def test_types_labels_and_observed_cells_survive():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "数": pd.array(rng.integers(9, size=60), dtype="Int64"),
            7: pd.Categorical(rng.choice(["lo", "hi"], 60), ["lo", "hi", "unused"]),
            "flag": pd.array(rng.random(60) < 0.5, dtype="boolean"),
            "code": rng.choice([10.0, 20.0, 30.0], 60),
            "same": "only",
            "big": 1e9 + rng.normal(size=60),
            "y": rng.normal(size=60),
        },
        index=np.repeat(list("abc"), 20),
    ).mask(rng.random((60, 7)) < 0.2)
    before, covariates = table.copy(), list(table.columns[:-1])
    first, second = impute_chained(table, covariates, ["y"], categorical=["code"], imputations=2)
    pd.testing.assert_frame_equal(table, before)
    pd.testing.assert_frame_equal(first.mask(table.isna().to_numpy()), table)
    assert not first.equals(second)
    assert first["y"].equals(table["y"])
    for name in covariates:
        assert first[name].isin(table[name].dropna()).all()


def test_separated_and_collinear_predictors():
    x = np.linspace(-1, 1, 200)
    table = pd.DataFrame({"x": x, "twice": 2 * x, "g": np.where(x > 0, "up", "down")})
    gappy = table.assign(g=table["g"].mask(np.arange(200) % 5 == 0))
    for completed in impute_chained(gappy, ["x", "twice", "g"], imputations=3):
        assert (completed["g"] == table["g"]).mean() > 0.96


def test_the_seed_decides():
    rng = np.random.default_rng(4)
    table = hide(simulate(80, rng), rng)
    a, b, c = (next(impute_chained(table, ["x", "g"], ["y"], rng=seed)) for seed in (1, 1, 2))
    assert a.equals(b)
    assert not a.equals(c)


def test_refusals():
    table = pd.DataFrame({"x": [np.nan] * 3, "y": [1.0, 2, 3]})
    with pytest.raises(InputError, match="'x' is empty"):
        impute_chained(table, ["x"], ["y"])
    with pytest.raises(LimitError, match="imputations"):
        impute_chained(table, ["y"], imputations=10**6)
