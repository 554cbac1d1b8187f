"""Errors, intervals and tests, against tables that were hidden or are known."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.fusion import study


def test_pooling_beats_lambda_on_hobbies(hobbies):
    mad = study.compare(hobbies, ["Independence", "Direct", "λ", "Pooled"])["mad"]
    assert mad["Pooled"] <= min(0.012, 0.9 * mad["λ"])
    assert mad["Pooled"] < mad["Direct"] / 2 < mad["Independence"] / 2


def test_a_hundred_rows_beat_direct_on_hobbies(hobbies):
    curve = study.learning_curve(hobbies, [100])
    assert curve.loc[100, "Pooled"] < curve.loc[100, "Direct"]


@pytest.mark.parametrize("taste", [-1.0, 1.0])
def test_pooling_learns_dependence_of_either_sign(population, taste):
    survey = population(6000, taste=taste, left=8, right=10)
    mad = study.compare(survey, ["Joint", "λ", "Pooled"], splits=3)["mad"]
    assert mad["Pooled"] < min(mad["Joint"] / 3, 0.9 * mad["λ"])


@pytest.mark.parametrize("share", [0.1, 100 / 6000, 0])
def test_pooling_costs_little_where_the_files_show_no_tastes(population, share):
    surveys = [population(6000, left=8, right=10, seed=seed) for seed in range(5)]
    mad = sum(study.compare(s, ["Joint", "Pooled"], share=share, splits=1)["mad"] for s in surveys)
    assert mad["Pooled"] < 1.1 * mad["Joint"]


def test_with_no_joint_rows_the_default_beats_independence_on_hobbies(hobbies):
    mad = study.compare(hobbies, ["Joint", "Pooled"], share=0, splits=2)["mad"]
    assert mad["Pooled"] < 0.6 * mad["Joint"]


@pytest.mark.parametrize("pulls, trusted", [([1], False), ([1, -1, 0.3], False), ([1, 1, 1], True)])
def test_a_link_is_inferred_only_if_common_variables_bear_each_other_out(pulls, trusted):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.standard_normal((4000, len(pulls)))).add_prefix("x")

    def file(prefix, slopes):
        taste = 0.5 * (x @ slopes).to_numpy() + rng.standard_normal(4000)
        answers = taste[:, None] + rng.logistic(size=(4000, 4)) > 0
        return x.join(pd.DataFrame(answers).add_prefix(prefix))

    left, right = file("b", np.abs(pulls)), file("m", pulls)
    fit = uo.fuse(left, right)
    added = fit.conditional - uo.fuse(left, right, method="joint").conditional
    assert fit.agreement == pytest.approx(2 / 3 if trusted else 0, abs=0.02)
    assert ("is inferred" if trusted else "add none") in fit.describe()
    assert (added > 0.01).all(axis=None) if trusted else (added.abs() < 1e-9).all(axis=None)


def test_intervals_narrow_as_joint_rows_are_added(hobbies):
    split = hobbies.split(0.2)
    widths = [
        uo.fuse(split.left, split.right, both=both).se().mean(axis=None)
        for both in (None, split.both.iloc[:100], split.both)
    ]
    assert widths[0] > 1.15 * widths[1] > 1.8 * widths[2]


def test_a_faint_taste_among_many_targets_is_not_taken_for_independence():
    split = uo.fusion.bmrb_twin(dependence=0.2, rng=1).split(0.1)
    pooled, joint = (
        (
            uo.fuse(split.left, split.right, both=split.both, method=each).conditional
            - split.actual
        ).mean(axis=None)
        for each in ("pooled", "joint")
    )
    assert abs(pooled) < abs(joint) / 2


def test_one_close_pair_is_not_shrunk_away(population):
    survey = population(6000, left=8, right=10)
    data = survey.data
    data["m0"] = data["b0"].where(np.arange(len(data)) % 10 > 0, 1 - data["b0"])
    split = survey.split(0.05)
    cell = study.fuse_split(split).tidy().iloc[0]
    assert cell["estimate"] == pytest.approx(split.actual.iloc[0, 0], abs=0.05)
    assert cell["lower"] < split.actual.iloc[0, 0] < cell["upper"]


@pytest.mark.parametrize(
    "method, taste, most",
    [
        ("pooled", 0, 1),
        ("pooled", 0.4, 0.99),
        ("pooled", -1, 0.995),
        ("lambda", 1, 0.98),
        ("direct", 0.4, 1),
    ],
)
def test_intervals_cover(population, method, taste, most):
    people = population(50_000, taste=taste, left=6, right=8)
    covered = study.coverage(people, rows=3000, share=0.15, samples=15, method=method, draws=100)
    assert 0.90 <= covered <= most


@pytest.mark.parametrize("method", ["joint", "direct"])
@pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")
def test_standard_errors_match_repeated_samples_of_unlike_weighted_files(population, method):
    rng, data = np.random.default_rng(0), population(30_000, left=1, right=1).data
    data["spend"] = data["age"] + rng.normal(0, 20, len(data)) + 100
    data["w"] = rng.uniform(0.2, 3, len(data))
    data["b0"] = data["b0"].mask(rng.random(len(data)) < 0.3)
    fits = [
        uo.fuse(
            data.drop(columns="m0").sample(
                500, weights=data["age"], replace=True, random_state=rng
            ),
            data.drop(columns=["b0", "spend"]).sample(900, random_state=rng),
            weights="w",
            method=method,
            draws=100,
            rho=0,
        )
        for _ in range(60)
    ]
    for table in ("conditional", "joint", "lift"):
        spread = np.std([getattr(fit, table) for fit in fits], axis=0)
        # The spread of 60 estimates is itself good to about 9%.
        np.testing.assert_allclose(
            np.mean([fit.se(table) for fit in fits], axis=0), spread, rtol=0.25
        )


def test_intervals_hold_what_sampling_alone_misses_and_hold_independence(hobbies):
    split = hobbies.split()
    fit, joint = (uo.fuse(split.left, split.right, method=each) for each in ("auto", "joint"))
    for cells in (fit.tidy(), joint.tidy()):
        held = [
            split.actual.stack()
            .reset_index(drop=True)
            .between(*cells[[f"{kind}lower", f"{kind}upper"]].T.values)
            .mean()
            for kind in ("sampling_", "", "frechet_")
        ]
        assert held[0] < 0.7 < 0.9 < held[1] <= held[2] == 1
    assert (fit.tidy()["lower"] <= joint.tidy()["sampling_lower"] + 0.002).all()
    none = uo.fuse(split.left, split.right, rho=0)
    pd.testing.assert_frame_equal(none.conditional, joint.conditional)
    np.testing.assert_allclose(none.tidy()["lower"], none.tidy()["sampling_lower"])


def test_the_independence_test_has_its_size_and_power(population):
    def p_values(taste, count):
        splits = (population(1500, taste=taste, seed=seed).split(0.3) for seed in range(count))
        return np.array([study.fuse_split(split).independence.p_value for split in splits])

    null = p_values(0, 40)
    assert np.mean(null < 0.05) <= 0.13 and 0.36 < null.mean() < 0.64
    assert p_values(1.2, 5).max() < 0.01


def test_a_target_that_both_lacks_borrows_from_the_rest(population):
    split = population(8000, taste=1.2, left=8, right=8).split(0.1)
    with pytest.warns(uo.UnobservedWarning, match="lacks 'b0'"):
        pooled = uo.fuse(split.left, split.right, both=split.both.drop(columns="b0"))
    errors = [
        (f.conditional - split.actual).loc["b0"].abs().mean()
        for f in (pooled, uo.fuse(split.left, split.right, method="joint"))
    ]
    assert errors[0] < errors[1] / 2


def test_gaps_in_both_do_not_dilute_the_dependence(population):
    survey = population(12_000, taste=1.2)
    split, targets = survey.split(0.4), survey.left + survey.right
    both = split.both.copy()
    both[targets] = both[targets].mask(np.random.default_rng(0).random((len(both), 7)) < 0.4)
    for method in ("pooled", "lambda"):
        errors = (
            uo.fuse(split.left, split.right, both=both, method=method).conditional - split.actual
        )
        assert abs(errors.mean().mean()) < 0.012


def test_the_twin_has_the_papers_shape_and_the_dependence_asked_for():
    twin = uo.fusion.bmrb_twin()
    assert (len(twin.data), len(twin.common), len(twin.left), len(twin.right)) == (
        24_497,
        19,
        15,
        64,
    )
    published = uo.example("bmrb_table1").set_index("name")["percent"] / 100
    pd.testing.assert_series_equal(
        twin.data[published.index].mean(), published, check_names=False, atol=1e-4
    )
    twins = (uo.fusion.bmrb_twin(dependence=each, rows=6000) for each in (-0.5, 0, 0.5))
    bias = [study.compare(each, ["Direct"], splits=1).loc["Direct", "bias"] for each in twins]
    assert bias[0] > 0.015 > abs(bias[1]) and bias[2] < -0.015
