"""Weights, clusters and strata: found, kept out of the models, and allowed for."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.core.errors import DataWarning


def test_a_likely_weight_is_used_and_a_household_id_is_not_matched_on(files):
    rng = np.random.default_rng(0)
    left, right = (
        table.assign(
            final_weight=rng.lognormal(5, 0.5, len(table)), hhid=np.arange(len(table)) // 3
        )
        for table in files[:2]
    )
    with pytest.warns(DataWarning) as caught:
        fit = uo.fuse(left, right)
    assert any("'final_weight' is used as the weights" in str(each.message) for each in caught)
    named = uo.fuse(left, right, ["age", "sex", "region"], weights="final_weight", cluster="hhid")
    pd.testing.assert_frame_equal(fit.conditional, named.conditional)
    assert "weighted by 'final_weight'" in fit.describe()
    for name in ("final_weight", "hhid"):
        with pytest.raises(uo.InputError, match=f"'{name}' is a.*kinds="):
            uo.fuse(left, right, ["age", name])


def test_a_column_that_may_be_a_weight_is_refused_until_it_is_declared(files):
    rng = np.random.default_rng(0)
    left, right = (t.assign(weight=rng.lognormal(4, 0.6, len(t))) for t in files[:2])
    with pytest.raises(uo.InputError, match="'weight' could be a survey weight"):
        uo.fuse(left, right)
    assert "weight" in set(uo.fuse(left, right, kinds={"weight": "amount"}).comparison["variable"])


@pytest.mark.parametrize(
    "names, mean", [(["rb050"] * 2, 500), (["fac"] * 2, 1), (["V200010a", "db090"], 3000)]
)
@pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")
def test_a_weight_with_an_opaque_name_is_refused_and_each_remedy_works(files, names, mean):
    rng = np.random.default_rng(0)
    left, right = (
        t.assign(**{name: mean * t["age"] / 49 * rng.gamma(9, 1 / 9, len(t))})
        for name, t in zip(names, files)
    )
    with pytest.raises(uo.InputError, match=f"'{names[1]}' may hold survey weights.*kinds="):
        uo.fuse(left, right)
    declared = uo.fuse(left, right, kinds=dict.fromkeys(names, "weight"))
    pd.testing.assert_frame_equal(declared.joint, uo.fuse(left, right, weights=names).joint)
    assert "unweighted" in uo.fuse(left, right, kinds=dict.fromkeys(names, "amount")).describe()


def test_money_a_named_amount_and_a_weight_that_moves_nothing_are_not_refused(files):
    rng = np.random.default_rng(0)
    left, right = (
        t.assign(
            py010n=(t["age"] * rng.gamma(9, 40, len(t))).round(2),
            income=t["age"] * rng.gamma(9, 40, len(t)),
            rb050=rng.normal(500, 1, len(t)),
        )
        for t in files[:2]
    )
    assert {"py010n", "income", "rb050"} < set(uo.fuse(left, right).comparison["variable"])


@pytest.mark.parametrize("method", ["pooled", "direct"])
def test_copies_within_a_cluster_add_no_information(files, method):
    once = [
        table.assign(home=np.arange(len(table)) + 10_000 * at) for at, table in enumerate(files)
    ]
    copies = [pd.concat([table] * 4) for table in once]
    single, clustered, naive = (
        uo.fuse(*t[:2], ["age", "sex", "region"], both=t[2], cluster=cluster, method=method).se()
        for t, cluster in (
            (once, "home"),
            (copies, "home"),
            ([t.drop(columns="home") for t in copies], None),
        )
    )
    assert (clustered / single).mean(axis=None) == pytest.approx(1, abs=0.1)
    assert (naive / single).mean(axis=None) < 0.65


def test_copies_within_a_cluster_do_not_make_files_differ(files):
    once = [table.assign(home=np.arange(len(table))) for table in files[:2]]
    single, copies = (
        uo.fuse(*[pd.concat([table] * times) for table in once], cluster="home").comparison
        for times in (1, 4)
    )
    np.testing.assert_allclose(copies["p_value"], single["p_value"], atol=0.02)


def test_clusters_are_found_from_answers_in_words(files):
    left = pd.concat([files[0].assign(household=np.arange(len(files[0])))] * 3)
    left[["b0", "b1", "b2"]] = np.where(left[["b0", "b1", "b2"]], "yes", "no")
    with pytest.warns(DataWarning, match="'household' is used as the cluster"):
        assert "1,200 clusters" in uo.fuse(left, files[1]).design["left"]


def test_strata_remove_the_variance_between_them():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"x": "a", "zone": np.arange(2000) % 2, "b": rng.normal(50, 1, 2000)})
    left["b"] += 10 * left["zone"]
    right = pd.DataFrame({"x": "a", "m": np.ones(500, int)})
    for strata, sd in ((["zone", None], 1), (None, 26**0.5)):
        fit = uo.fuse(left, right, left_targets="b", strata=strata, rho=0)
        assert fit.se().iloc[0, 0] == pytest.approx(sd / 2000**0.5, rel=0.12)


def test_intervals_hold_under_very_unequal_weights(population):
    survey, rng = population(30_000), np.random.default_rng(0)
    truth, held = survey.table().to_numpy().ravel(), []
    for _ in range(30):
        left, right = (
            survey.data.drop(columns=other)
            .sample(800, random_state=rng)
            .assign(w=rng.lognormal(0, 2.5, 800))
            for other in (survey.right, survey.left)
        )
        cells = uo.fuse(left, right, weights="w", method="joint", draws=100).tidy()
        held.append((cells["sampling_lower"] <= truth) & (truth <= cells["sampling_upper"]))
    assert 0.92 < np.mean(held) < 0.998
