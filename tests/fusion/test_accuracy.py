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


@pytest.mark.parametrize("share", [0.1, 100 / 6000])
def test_pooling_costs_little_under_independence(population, share):
    surveys = [population(6000, left=8, right=10, seed=seed) for seed in range(10)]
    mad = sum(study.compare(s, ["Joint", "Pooled"], share=share, splits=1)["mad"] for s in surveys)
    assert mad["Pooled"] < 1.1 * mad["Joint"]


@pytest.mark.parametrize(
    "method, taste",
    [
        ("pooled", 0),
        ("pooled", 0.4),
        ("pooled", -1),
        ("lambda", 0),
        ("lambda", 1),
        ("joint", 0),
        ("direct", 0),
        ("nearest", 0),
    ],
)
def test_intervals_cover(population, method, taste):
    people = population(100_000, taste=taste, left=6, right=8)
    covered = study.coverage(people, rows=3000, share=0.15, samples=30, method=method, draws=200)
    assert 0.90 <= covered <= 0.98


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
        )
        for _ in range(80)
    ]
    for table in ("conditional", "joint", "lift"):
        spread = np.std([getattr(fit, table) for fit in fits], axis=0)
        # The spread of 80 estimates is itself good to about 8%.
        np.testing.assert_allclose(
            np.mean([fit.se(table) for fit in fits], axis=0), spread, rtol=0.25
        )


def test_the_plausible_range_holds_what_the_interval_misses(hobbies):
    split = hobbies.split()
    cells, actual = uo.fuse(split.left, split.right).tidy(), split.actual.stack().to_numpy()
    held = [
        np.mean((cells[f"{kind}lower"] <= actual) & (actual <= cells[f"{kind}upper"]))
        for kind in ("", "plausible_", "frechet_")
    ]
    assert held[0] < 0.5 < 0.9 < held[1] <= held[2] == 1
    none = uo.fuse(split.left, split.right, rho=0).tidy()
    np.testing.assert_allclose(none["plausible_lower"], none["lower"])


def test_the_independence_test_has_its_size_and_power(population):
    def p_values(taste, count):
        splits = (population(1500, taste=taste, seed=seed).split(0.3) for seed in range(count))
        return np.array([study.fuse_split(split).independence.p_value for split in splits])

    null = p_values(0, 60)
    assert np.mean(null < 0.05) <= 0.12 and 0.38 < null.mean() < 0.62
    assert p_values(1.2, 5).max() < 0.01


def test_a_target_that_both_lacks_borrows_from_the_rest(population):
    split = population(8000, taste=1.2, left=8, right=8).split(0.1)
    with pytest.warns(uo.UnobservedWarning, match="lacks 'b0'"):
        pooled = uo.fuse(split.left, split.right, both=split.both.drop(columns="b0"))
    errors = [
        (f.conditional - split.actual).loc["b0"].abs().mean()
        for f in (pooled, uo.fuse(split.left, split.right))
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
