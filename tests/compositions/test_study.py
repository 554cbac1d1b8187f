"""Liu and Li's experiments, and the rules that judge their claims."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import unobserved as uo
from unobserved.compositions import collinearity, study
from unobserved.core.errors import InputError

HIDDEN = ["albite", "cornite"]


def test_the_papers_ranking_holds_on_hongite(hongite):
    scores = study.score_rows(study.row_by_row(hongite, ["albite", "cornite"], k=5))
    knn, sm, pcr = scores.loc["unknown", "nrmse"][list(study.PAPER)]
    assert pcr < sm < knn
    assert (pcr, sm) == pytest.approx((0.242, 0.276), abs=5e-4)


def test_the_simulation_is_the_papers():
    values, hidden = study.simulate(0.7, 0.2, rows=20_000)
    assert_allclose(np.cov(uo.compositions.ilr(values).T), 0.7 + 0.3 * np.eye(4), atol=0.04)
    assert hidden.mean() == pytest.approx(0.2, abs=1e-3)
    assert set(hidden.sum(axis=1)) == {0, 2, 3}


def test_the_column_mean_is_of_the_other_rows_and_meets_a_known_total(hongite):
    cells = study.row_by_row(hongite, HIDDEN, k=5, methods=["column_mean"])
    first = cells[cells["row"] == hongite.index[0]].set_index("total")["estimate"]
    means = hongite[HIDDEN].iloc[1:].mean()
    assert_allclose(first["unknown"], means)
    assert_allclose(first["known"], means * hongite[HIDDEN].iloc[0].sum() / means.sum())


def test_unbounded_pca_differs_only_where_it_passes_the_whole():
    table = pd.DataFrame(study.simulate(0.3, 0.1, rows=50, rng=1)[0], columns=list("abcde"))
    cells = study.row_by_row(table, ["a", "b", "c"], k=3, methods=["pcr", "pcr_unbounded"])
    sums = cells[cells["total"] == "unknown"].pivot_table("estimate", "row", "method", "sum")
    past = sums["pcr_unbounded"] > 1
    assert past.any()
    assert (sums["pcr"] < 1).all()
    assert_allclose(sums.loc[~past, "pcr_unbounded"], sums.loc[~past, "pcr"])


def test_other_neighbours_are_tried_where_the_table_has_enough(hongite):
    errors = study.across_neighbours(hongite.iloc[:10], HIDDEN, k=4)
    assert list(errors.loc["unknown"].index) == [3, 4, 5, 8]
    scores = study.score_rows(study.row_by_row(hongite.iloc[:10], HIDDEN, k=8))["nrmse"]
    assert errors.loc[("known", 8), "pcr"] == pytest.approx(scores["known", "pcr"])


def test_hongites_verdicts_need_no_seed(hongite):
    first, second = (
        study.verdicts(study.compare_rows(study.row_by_row(hongite, HIDDEN, k=5, rng=seed)))
        for seed in (0, 1)
    )
    assert first == second
    assert first["multivariate_wins", "unknown"] is True
    assert first["pca_beats_both", "unknown"] == "unclear"


def test_a_lone_gap_under_a_known_total_is_not_judged(hongite):
    comparisons = study.compare_rows(study.row_by_row(hongite, ["albite"], k=5))
    assert set(comparisons["total"]) == {"unknown"}


def test_the_claims_of_collinearity_can_fail(hongite):
    unrelated = pd.DataFrame(np.random.default_rng(0).lognormal(size=(50, 4)))
    assert set(study.judge_collinearity(collinearity(hongite)).values()) == {True}
    assert set(study.judge_collinearity(collinearity(unrelated)).values()) == {False}


# Logarithms of NRMSE, and their slopes in the missing rate, under which all the claims are true.
LEVELS = {"column_mean": 1, "knn": 0.5, "simplex_mean": 0, "pcr": -0.5, "pcr_unbounded": -0.5}
SLOPES = {"column_mean": 1, "knn": 3, "simplex_mean": 2, "pcr": 1, "pcr_unbounded": 1}


def invented_runs(effect, noise, correlations=(0.3, 0.7), rates=(0.1, 0.3)):
    names = ["correlation", "missing", "replication", "method"]
    levels = [correlations, rates, range(30), list(LEVELS)]
    runs = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    logs = runs["method"].map(LEVELS) + runs["method"].map(SLOPES) * runs["missing"]
    logs = effect * (logs - runs["correlation"]) + np.random.default_rng(0).normal(
        0, noise, len(runs)
    )
    return runs.assign(total="unknown", nrmse=np.exp(logs))


@pytest.mark.parametrize(
    ("effect", "noise", "verdict"),
    [(1, 0.01, True), (-1, 0.01, False), (0, 0.001, False), (0.01, 3, "unclear")],
)
def test_every_simulated_claim_can_hold_fail_or_be_unclear(effect, noise, verdict):
    verdicts = study.verdicts(study.compare_runs(invented_runs(effect, noise)))
    assert list(verdicts.values()) == [verdict] * 9


def test_pca_must_beat_both_and_a_claim_can_hold_in_part():
    runs = invented_runs(1, 0.01)
    for where, verdict in (("correlation == 0.3", "partly"), ("correlation > 0", False)):
        spoilt = runs.eval(f"method == 'knn' and {where}")
        found = study.compare_runs(runs.assign(nrmse=runs["nrmse"].mask(spoilt, 0.01)))
        assert study.verdicts(found)["pca_beats_both", "unknown"] == verdict


def test_one_setting_tests_no_trend():
    comparisons = study.compare_runs(invented_runs(1, 0.01, [0.3], [0.1]))
    assert set(comparisons["claim"]) == set(study.RANKINGS)
    assert comparisons["ratio"][0] == pytest.approx(np.exp(-0.6), rel=0.01)


@pytest.mark.parametrize("effect", [1, -1])
def test_every_ranking_on_a_table_can_hold_or_fail(effect):
    runs = invented_runs(effect, 0.1, [0.3], [0.1]).rename(columns={"replication": "row"})
    comparisons = study.compare_rows(runs.assign(truth=1, estimate=1 + runs["nrmse"]))
    assert list(study.verdicts(comparisons).values()) == [effect > 0] * 4
    assert comparisons["ratio"][0] == pytest.approx(np.exp(-0.6 * effect), rel=0.1)


def test_a_setting_changes_the_best_method_only_beyond_the_noise():
    runs = invented_runs(0, 0.1)
    assert not any(study.changes_the_best(study.summarize(runs, "nrmse")).values())
    wins = runs.eval("(method == 'knn' and missing < 0.2) or (method == 'pcr' and missing > 0.2)")
    summary = study.summarize(runs.assign(nrmse=runs["nrmse"] - wins / 2), "nrmse")
    assert study.changes_the_best(summary) == {"correlation": False, "missing": True}


def test_two_parts_are_too_few(hongite):
    with pytest.raises(InputError, match="three parts"):
        study.complete_parts(hongite[HIDDEN])
