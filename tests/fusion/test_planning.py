"""What planners do with a fusion: define an audience, rank media, and spend a budget."""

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
        ({"costs": {"m0": "dear"}}, "dear"),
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


@pytest.fixture(scope="module")
def known(population):
    """A survey with dependence, and its fusion."""
    survey = population(20_000, taste=1.2, left=5, right=6)
    return survey.data, study.fuse_split(survey.split(0.2))


def test_an_audience_of_one_answer_is_that_target(fit):
    own, whole = fit.tidy(audience={"B1": "yes"}), fit.tidy().query("left == 'b1'")
    np.testing.assert_allclose(own.iloc[:, 2:], whole.iloc[:, 2:], atol=1e-5)


def test_an_audience_of_several_answers_matches_the_count(known):
    data, fit = known
    answers = {"b0": 1, "b1": 0, "region": ["East", "north"], "age": {"max": 50}}
    members = data.eval("b0 == 1 and b1 == 0 and region != 'south' and age <= 50")
    cells = fit.tidy(audience=answers).set_index("right")
    truth = pd.Series({m: members[data[m] == 1].mean() for m in cells.index})
    np.testing.assert_allclose(cells["estimate"], truth, atol=0.015)
    assert fit.rank(audience=answers)["right"][0] == cells["estimate"].idxmax()


def test_gaps_do_not_shrink_an_audience(files):
    left, right, _ = files
    gappy = left.assign(b0=left["b0"].mask(np.arange(len(left)) % 2 == 0))
    sizes = [uo.fuse(t, right).reach({"b0": 1, "b1": 1}, ["m0"])["reach"][0] for t in (left, gappy)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.15)


@pytest.mark.parametrize("at_least", [1, 3])
def test_net_reach_and_frequency_match_the_count(known, at_least):
    data, fit = known
    schedule = {"m3": 1, "m0": 2, "m1": 1, "m4": 1}
    seen = (data.loc[data["b2"] == 1, list(schedule)] * pd.Series(schedule)).cumsum(axis=1)
    reach = fit.reach("b2", schedule, at_least=at_least)
    np.testing.assert_allclose(reach["coverage"], (seen >= at_least).mean(), atol=0.02)
    np.testing.assert_allclose(reach["frequency"], seen[seen > 0].mean(), rtol=0.04)
    assert reach["coverage"].between(reach["lower"], reach["upper"]).all()


def test_a_plan_gives_its_net_reach(fit):
    plan = fit.plan({"b0": 1, "sex": "Male"}, budget=7.5, costs=COSTS, caps=dict.fromkeys(COSTS, 1))
    reach = fit.reach({"b0": 1, "sex": "Male"}, plan["right"].tolist())
    np.testing.assert_allclose(plan["reach"], reach["reach"], atol=1e-6)
    assert plan["reach"].iloc[-1] < 0.7 * plan["exposures"].sum()
    half = fit.reach("b0", {"m0": 0.5})
    assert half["reach"][0] == pytest.approx(fit.joint.loc["b0", "m0"] / 2, rel=0.02)


@pytest.mark.parametrize(
    "answers, message",
    [
        ({"m0": 1}, "include no 'm0'"),
        ({"region": "west"}, "Nobody's 'region'"),
        ({"age": {"over": 3}}, "'min' and 'max'"),
        ({"age": {"min": 300}}, "Nobody in the left file"),
        ({}, "needs an answer"),
    ],
)
def test_bad_audiences_are_refused(fit, answers, message):
    with pytest.raises(uo.InputError, match=message):
        fit.tidy(audience=answers)
