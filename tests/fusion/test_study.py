"""The paper's experiments, and the rules that judge its claims."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from unobserved.core.errors import InputError
from unobserved.fusion import Split, Survey, study


def test_a_hot_deck_counts_both_completed_files():
    # Within a class all answers agree, so any donor gives the truth. The files' mixes differ.
    classes = pd.DataFrame({"x": list("pqr"), "b": [1, 0, 1], "m": [1, 1, 0]})
    left, right = (classes.loc[classes.index.repeat(n)] for n in ([60, 20, 20], [30, 90, 80]))
    left, right = left.reset_index(drop=True), right.reset_index(drop=True)
    everyone = Survey(pd.concat([left, right]), ["x"], ["b"], ["m"])
    split = Split(left.drop(columns="m"), right.drop(columns="b"), None, everyone)
    found = study.estimates(split, ["Exact hot deck", "Distance hot deck"]).drop(columns="margin")
    assert_allclose(found, 90 / 200)


def test_on_the_whole_sample_direct_averages_every_rows_class(hobbies):
    data = hobbies.data[["Profession", "Sport", "Cinema"]].fillna("None")
    split = Survey(data, ["Profession"], ["Sport"], ["Cinema"]).split()
    shares = data.groupby("Profession")["Sport"].transform("mean")
    found = study.estimates(split, ["Direct, whole sample"])["Direct, whole sample"]
    assert_allclose(found, shares[data["Cinema"] == 1].mean(), atol=1e-4)


def test_a_choice_of_media_is_scored_by_its_shortfall_and_ties_share_it():
    pairs = pd.MultiIndex.from_product([["tea", "jam"], ["radio", "film"]])
    columns = {"actual": [0.2, 0.5, 0.6, 0.4], "margin": 0.4, "mine": [0.1, 0.2, 0.3, 0.5]}
    estimates = pd.DataFrame(columns | {"blind": 0.4}, pairs)
    assert_allclose(study.score(estimates)[["best", "regret"]], [[0.5, 0.1], [0.5, 0.125]])
    assert study.choices(estimates)["actual"].to_dict() == {"tea": "film", "jam": "radio"}


def test_two_seeds_share_no_split(hobbies):
    first, second = (study.replicate(hobbies, ["Independence"], splits=3, rng=s) for s in (0, 1))
    assert len({*first["mad"], *second["mad"]}) == 6


def test_an_unknown_contender_is_refused(hobbies):
    with pytest.raises(InputError, match="Direct"):
        study.compare(hobbies, ["Direkt"])


def test_the_twins_dependence_sets_the_sign_of_the_bias():
    bias = study.across_dependence([0.5, -0.5], ["Direct"], rows=3000, twins=1)["bias"]
    assert bias[0.5].item() < -0.02 < 0.02 < bias[-0.5].item()


@pytest.mark.parametrize(("bend", "verdict"), [(0, True), (1, False)])
def test_the_check_of_form_finds_a_curve(bend, verdict):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    b, m = rng.random((2, 3000)) < special.expit([x - bend * x**2, -x])
    survey = Survey(pd.DataFrame({"x": x, "b": b * 1, "m": m * 1}), ["x"], ["b"], ["m"])
    form = study.check_form(study.fuse_split(survey.whole(), method="joint", curves=False))
    assert study.verdicts(invented(TRUE), form)["logits_fit"] is verdict


# Scores under which every claim is true, and others under which each is false.
COLUMNS = ["mad", "bias", "correlation", "slope", "regret", "from_direct"]
TRUE = {
    "Independence": [0.05, -0.01, 0, 0, 0.06, 0.03],
    "Exact hot deck": [0.037, -0.01, 0.8, 0.5, 0.02, 0.02],
    "Distance hot deck": [0.019, -0.01, 0.9, 0.8, 0.01, 0.01],
    "Direct": [0.018, -0.01, 0.98, 0.9, 0.01, 0],
    "Direct, whole sample": [0.017, -0.01, 0.98, 0.9, 0.01, 0.001],
    "Joint": [0.018, -0.01, 0.98, 0.9, 0.01, 0.001],
    "Direct, boosting": [0.018, -0.01, 0.98, 0.9, 0.01, 0.001],
    "Direct, full Bayes": [0.018, -0.01, 0.98, 0.9, 0.01, 0.0001],
    "Multiple imputation": [0.02, -0.01, 0.97, 0.9, 0.01, 0.005],
    "λ": [0.01, 0.001, 0.99, 1, 0.005, 0.01],
}
FALSE = {name: [0.02, 0.03, 0.7, 1.4, 0.06, 0.02] for name in TRUE} | {
    name: [mad, 0.03, 0.7, 1.4, 0.06, 0.02]
    for name, mad in {"Direct": 0.05, "Direct, whole sample": 0.05, "λ": 0.06}.items()
}
NO_MISFIT = pd.DataFrame({"p_value": [1.0]})


def invented(scores, splits=10):
    table, rng = pd.DataFrame(scores, COLUMNS).T.rename_axis("method"), np.random.default_rng(0)
    noisy = {split: table * rng.normal(1, 0.005, table.shape) for split in range(splits)}
    return pd.concat(noisy, names=["split"])


@pytest.mark.parametrize(
    ("scores", "splits", "verdict"), [(TRUE, 10, True), (FALSE, 10, False), (TRUE, 1, "unclear")]
)
def test_every_claim_can_hold_fail_or_be_unclear(scores, splits, verdict):
    verdicts = study.verdicts(invented(scores, splits), NO_MISFIT)
    del verdicts["logits_fit"]
    assert list(verdicts.values()) == [verdict] * 14


def test_without_joint_rows_the_claims_about_lambda_are_not_tested():
    verdicts = study.verdicts(invented(TRUE).drop("λ", level="method"), NO_MISFIT)
    assert {claim for claim in verdicts if verdicts[claim] is None} == {
        "assumption_to_blame",
        "lambda_helps",
    }
