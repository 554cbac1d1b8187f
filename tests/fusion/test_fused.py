"""Fused files: real records, which keep what the donors and the models show."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import unobserved as uo
from unobserved.fusion import study

INPUTS = Path(__file__).parents[1] / "inputs"


@pytest.fixture(scope="module")
def incomes():
    """Synthetic files with zeros, a sum, a skip pattern, and weights that go with the answers."""
    rng, rows = np.random.default_rng(0), 8000
    data = pd.DataFrame({"age": rng.integers(18, 90, rows), "sex": rng.choice(["f", "m"], rows)})
    works = rng.random(rows) < np.where(data["age"] < 65, 0.8, 0.01)
    data["wage"] = works * rng.lognormal(10, 0.7, rows).round()
    data["pension"] = (data["age"] >= np.where(data["sex"] == "f", 60, 65)) * rng.lognormal(
        9.5, 0.4, rows
    ).round()
    data["total"] = data["wage"] + data["pension"]
    data["sector"] = pd.Series(rng.choice(["public", "private"], rows)).where(works)
    data["w"], data["radio"] = np.where(data["wage"] > 30_000, 4.0, 1.0), rng.integers(2, size=rows)
    left, right = data[::2].drop(columns="radio"), data.loc[1::2, ["age", "sex", "radio", "w"]]
    return left, uo.fuse(left, right, weights="w")


def test_nobody_without_a_car_buys_fuel():
    left, right = (uo.read_table(INPUTS / f"fuel_{side}.csv") for side in ("left", "right"))
    people = uo.fuse(left, right).fused()
    assert (people.query("car == 'no'")["fuel"] == 0).all()
    assert people["fuel"].mean() == pytest.approx(23.4, abs=1.2)


def test_each_row_has_one_donors_whole_record(incomes):
    left, fit = incomes
    people, names = fit.fused(), ["wage", "pension", "total", "sector"]
    pd.testing.assert_frame_equal(
        people[names], left[names].iloc[people["donor_row"]].set_axis(people.index)
    )
    assert (people.query("age < 58")["pension"] == 0).all()
    assert (people.query("age > 64")["wage"] > 0).mean() < 0.04
    assert not people.equals(fit.fused(rng=1)) and people.equals(fit.fused())


def test_fidelity_is_counted_rightly_and_is_within_sampling_error(incomes):
    left, fit = incomes
    people = fit.fused()
    table = fit.fidelity(people)
    assert ((table["fused"] - table["donor"]).abs() <= 2.5 * table["se"]).mean() > 0.95
    wage = table.query("target == 'wage'").groupby("statistic").first()
    for side, file in {"donor": left, "fused": people}.items():
        rows = file.loc[file.index.repeat(file["w"])]
        assert wage.loc["mean", side] == pytest.approx(rows["wage"].mean())
        assert wage.loc["zeros", side] == pytest.approx((rows["wage"] == 0).mean())
        assert wage.loc["median", side] == pytest.approx(rows["wage"].median(), rel=0.005)
        assert wage.loc["correlation", side] == pytest.approx(rows["wage"].corr(rows["pension"]))


@pytest.mark.parametrize("method", ["pooled", "hotdeck", "nearest"])
@pytest.mark.parametrize("most", [1, 2])
def test_no_donor_is_used_past_the_limit(files, method, most):
    left, right, _ = files
    left["w"] = np.random.default_rng(0).lognormal(0, 1, len(left))
    fit = uo.fuse(left, right, weights=["w", None], method=method)
    assert fit.fused(max_uses=most)["donor_row"].value_counts().max() == most
    with pytest.raises(uo.InputError, match="max_uses=3"):
        uo.fuse(left[:500], right, weights=["w", None], method=method).fused(max_uses=most)


@pytest.mark.parametrize("method", ["joint", "pooled", "lambda", "nearest"])
def test_a_fused_file_keeps_the_table_and_the_left_correlations(population, method):
    survey = population(10_000, taste=1.2)
    split = survey.split(0.1)
    fit = study.fuse_split(split, method=method)
    fused = fit.fused()
    assert (survey.table(fused) - fit.conditional).abs().mean().mean() < 0.012
    np.testing.assert_allclose(fused[survey.left].corr(), split.left[survey.left].corr(), atol=0.04)


def test_few_recipients_still_get_the_dependence(population):
    survey = population(12_000, taste=1.5)
    split = survey.split(0.1)
    fit = uo.fuse(split.left, split.right[:400], both=split.both)
    assert abs((survey.table(fit.fused()) - fit.conditional).mean(axis=None)) < 0.03


def test_a_fused_file_has_every_kind_of_target_in_its_own_coding(mixed):
    right, targets = mixed.right.assign(B0="kept"), ["b0", "brand", "spend"]
    fit = uo.fuse(mixed.left, right, both=mixed.both, weights="w", left_targets=targets)
    fused = fit.fused()
    assert fused.index.equals(mixed.right.index) and set(fused["B0"]) == {"kept"}
    assert set(fused["b0 (fused)"]) == {0, 1} and set(fused["brand"].dropna()) == {"a", "b", "c"}
    assert fused["spend"].std() == pytest.approx(mixed.left["spend"].std(), rel=0.08)
    expected = fit.correlation.loc["spend", "m0"]
    assert fused["spend"].corr(fused["m0"]) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("rows", [None, 600])
def test_several_files_pool_to_the_posterior(files, rows):
    fit = uo.fuse(*files[:2], both=files[2] if rows else None)
    pooled = fit.impute(30).pool(lambda table: smf.ols("b0 ~ 1", table.query("m0 == 1")))
    cell, own = fit.tidy().iloc[0], pooled.tidy().iloc[0]
    assert own["estimate"] == pytest.approx(cell["estimate"], abs=0.7 * cell["se"])
    assert 0.8 < own["se"] / cell["se"] < 1.9
