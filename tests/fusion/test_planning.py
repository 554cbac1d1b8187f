"""What planners do with a fusion: rank media, spend a budget, and take away a fused file."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import unobserved as uo
from unobserved.fusion import study

COSTS = {"m0": 3.0, "m1": 1.0, "m2": 2.0, "m3": 1.5}


@pytest.fixture
def fit(files):
    return uo.fuse(*files[:2], both=files[2])


def test_ranks_follow_the_joint_share_per_cost(fit):
    ranking = fit.rank(COSTS).query("left == 'b1'")
    expected = (fit.joint.loc["b1"] / pd.Series(COSTS)).sort_values(ascending=False)
    assert list(ranking["right"]) == list(expected.index) and list(ranking["rank"]) == [1, 2, 3, 4]
    np.testing.assert_allclose(ranking["value"], expected)
    np.testing.assert_allclose(ranking["lift"], fit.lift.loc["b1", expected.index])
    assert ranking["chance_best"].sum() == pytest.approx(1)
    assert list(fit.rank()["right"]) == list(fit.rank(fit.margins[1])["right"])


def test_the_chance_of_being_best_is_split_between_equals_and_doubted_without_both(files):
    left, right, _ = files
    right = right[["age", "sex", "region", "m0"]].assign(
        twin=np.roll(right["m0"], 1), other=np.roll(right["m0"], 2)
    )
    sure, doubtful = (
        uo.fuse(left, right, rho=rho).rank({"m0": 1, "twin": 1.2, "other": 99}) for rho in (0, 1)
    )
    assert (
        sure.query("rank == 1")["chance_best"].mean()
        > doubtful.query("rank == 1")["chance_best"].mean() + 0.05
    )
    assert (sure.query("right == 'other'")[["rank_lower", "rank_upper"]] == 3).all().all()


def test_a_plan_equals_the_linear_programme(fit):
    caps = {"m1": 10, "M3": 20, "m2": 5}
    plan = fit.plan("B0", budget=70, costs=COSTS, caps=caps)
    best = linprog(
        -fit.joint.loc["b0"],
        [list(COSTS.values())],
        [70],
        bounds=[(0, None), (0, 10), (0, 5), (0, 20)],
    )
    assert plan["exposures"].sum() == pytest.approx(-best.fun)
    assert plan["spend"].sum() == pytest.approx(70)
    assert len(fit.plan("b0", budget=70, costs=COSTS)) == 1


def test_unspent_money_and_unpriced_media_are_reported(fit):
    with pytest.warns(uo.UnobservedWarning, match="only 7.5 of the budget"):
        fit.plan("b0", budget=100, costs=COSTS, caps=dict.fromkeys(COSTS, 1))
    with pytest.warns(uo.UnobservedWarning, match="No cost.*'m2' and 'm3'"):
        assert set(fit.rank({"m0": 1, "m1": 2})["right"]) == {"m0", "m1"}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"costs": {"m00": 1}}, "Did you mean 'm0'"),
        ({"costs": {"m0": 0}}, "'m0' is 0"),
        ({"costs": {"m0": -1}}, "negative for 'm0'"),
        ({"costs": {"m0": 1, "M0": 2}}, "more than one"),
        ({"costs": {"m0": "dear"}}, "'dear'"),
        ({"costs": [1, 2]}, "must map"),
        ({"budget": 0}, "budget"),
        ({"target": "b9"}, "left targets"),
    ],
)
def test_bad_plans_are_refused(fit, options, message):
    with pytest.raises(uo.InputError, match=message):
        fit.plan(**{"target": "b0", "budget": 10, "costs": COSTS, **options})


def test_a_price_list_is_read_in_any_case():
    costs, caps = uo.fusion.price_list(pd.DataFrame({"Medium": ["a"], "COST": [2], "Cap": [5]}))
    assert (costs["a"], caps["a"]) == (2, 5)


@pytest.mark.parametrize("method", ["joint", "pooled", "lambda", "nearest"])
def test_a_fused_file_keeps_the_table_and_the_left_correlations(population, method):
    survey = population(20_000, taste=1.2)
    split = survey.split(0.1)
    fit = study.fuse_split(split, method=method)
    fused = fit.fused()
    assert (survey.table(fused) - fit.conditional).abs().mean().mean() < 0.012
    np.testing.assert_allclose(fused[survey.left].corr(), split.left[survey.left].corr(), atol=0.04)


def test_a_fused_file_has_every_kind_of_target_in_its_own_coding(mixed):
    fit = uo.fuse(
        mixed.left,
        mixed.right.assign(B0="kept"),
        both=mixed.both,
        weights="w",
        left_targets=["b0", "brand", "spend"],
    )
    fused = fit.fused()
    assert fused.index.equals(mixed.right.index) and set(fused["B0"]) == {"kept"}
    assert set(fused["b0 (fused)"]) == {0, 1} and set(fused["brand"]) == {"a", "b", "c"}
    assert fused["spend"].std() == pytest.approx(mixed.left["spend"].std(), rel=0.08)
    assert fused["spend"].corr(fused["m0"]) == pytest.approx(
        fit.correlation.loc["spend", "m0"], abs=0.06
    )
    assert not fused.equals(fit.fused(rng=1))
