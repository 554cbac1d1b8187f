"""The papers' methods, against robCompositions and against plain transcriptions of each recipe."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import gmean

import unobserved as uo
from unobserved.compositions import distance, ilr, study


@pytest.mark.parametrize("k", [3, 5])
def test_knn_equals_impknna(gappy, k, request):
    path = request.config.rootpath / f"tests/reference/hongite_20_r0_impKNNa_k{k}.csv"
    found = uo.impute_parts(gappy, method="knn", total=None, k=None if k == 3 else k)
    assert_allclose(found.data, pd.read_csv(path), rtol=0, atol=1e-9)


def nearest(x, row, donors, k):
    seen = ~np.isnan(x[row])
    return x[donors][np.argsort(distance(x[donors][:, seen], x[row, seen]))[:k]]


def test_knn_with_the_aitchison_distance(lognormal):
    table, hidden = lognormal()
    x = table.mask(hidden).to_numpy()
    found = uo.impute_parts(x, method="knn", distance="aitchison").data.to_numpy()
    for i, j in np.argwhere(hidden):
        seen = ~hidden[i]
        near = nearest(x, i, ~hidden[:, seen].any(axis=1) & ~hidden[:, j], 3)
        offers = near[:, j] * np.median(x[i, seen]) / np.median(near[:, seen], axis=1)
        assert found[i, j] == pytest.approx(np.median(offers))


def test_with_one_observed_part_every_donor_ties(hongite):
    rest = hongite.iloc[1:]
    hongite.iloc[0, 1:] = np.nan
    ratios = 48.8 * rest["cornite"] / rest["albite"]
    for method, expected in (("knn", ratios.median()), ("simplex_mean", gmean(ratios))):
        found = uo.impute_parts(hongite, method=method, total=None).data
        assert found.loc[0, "cornite"] == pytest.approx(expected)


@pytest.mark.parametrize("k", [4, 8])
def test_simplex_mean_and_pcr(lognormal, k):
    table, hidden = lognormal(parts=6)
    x = table.mask(hidden).to_numpy()
    sm, pcr = (uo.impute_parts(x, method=m, k=k).data.to_numpy() for m in ("simplex_mean", "pcr"))
    for i, j in np.argwhere(hidden):
        near = nearest(x, i, ~hidden.any(axis=1), k)
        middle = gmean(near)
        assert sm[i, j] == pytest.approx(middle[j] * gmean((x[i] / middle)[~hidden[i]]))

        order = [j, *np.delete(np.arange(6), j)]
        z, own = ilr(near[:, order]), ilr(sm[i, order])
        _, spread, axes = np.linalg.svd(z[:, 1:] - z[:, 1:].mean(axis=0))
        axes = axes[: np.searchsorted(np.cumsum(spread**2) / np.sum(spread**2), 0.95) + 1][: k - 2]
        slopes = np.linalg.lstsq(np.column_stack([np.ones(k), z[:, 1:] @ axes.T]), z[:, 0])[0]
        pivot = slopes @ [1, *axes @ own[1:]]
        assert pcr[i, j] == pytest.approx(np.exp(pivot * 1.2**0.5) * gmean(sm[i, order[1:]]))


def test_least_squares_ends_at_its_own_predictions(lognormal):
    table, hidden = lognormal(missing=0.08)
    found = uo.impute_parts(table.mask(hidden), method="least_squares", tol=1e-9).data.to_numpy()
    for j, gaps in enumerate(hidden.T):
        z = ilr(np.roll(found, -j, axis=1))
        design = np.column_stack([np.ones(len(z)), z[:, 1:]])
        slopes = np.linalg.lstsq(design[~gaps], z[~gaps, 0])[0]
        assert_allclose(z[gaps, 0], design[gaps] @ slopes, atol=1e-6)


def test_without_a_complete_row_the_default_works_and_the_rest_say_why_not(lognormal):
    table, _ = lognormal(rows=40)
    hidden = np.eye(5, dtype=bool)[np.arange(40) % 5]
    with pytest.raises(uo.InputError, match=r"'p0' in data row 1 .*donors"):
        uo.impute_parts(table.mask(hidden), method="knn")
    with pytest.raises(uo.InputError, match="complete rows"):
        uo.impute_parts(table.mask(hidden), method="pcr")
    errors = np.log(uo.impute_parts(table.mask(hidden)).data / table).to_numpy()[hidden]
    assert errors.std() < 0.75 * np.log(table).std().mean()


def test_a_method_without_a_model_says_so(gappy):
    found = uo.impute_parts(gappy, method="pcr")
    assert found.tidy()["lower"].isna().all()
    with pytest.raises(uo.InputError, match="fits no model"):
        found.impute()


def test_pcr_keeps_its_estimates_within_the_whole():
    largest = 0
    for seed in range(30):
        values, hidden = study.simulate(0.3, 0.3, rng=seed)
        found = uo.impute_parts(np.where(hidden, np.nan, values), method="pcr", total=None, k=5)
        largest = max(largest, found.tidy()["estimate"].max())
    assert 0.9 < largest < 1
