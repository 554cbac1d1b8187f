import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.stats import pearsonr

import unobserved as uo
from unobserved import compositions as co
from unobserved.core.errors import DataWarning

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)
pairs = arrays(float, st.tuples(st.just(2), st.integers(2, 9)), elements=st.floats(1e-6, 1e6))


@quick
@given(pairs)
def test_transforms_invert(x):
    for forward, back in ((co.alr, co.alr_inv), (co.clr, co.clr_inv), (co.ilr, co.ilr_inv)):
        assert_allclose(back(forward(x), total=100), 100 * x / x.sum(axis=1, keepdims=True))


@quick
@given(pairs)
def test_ilr_is_a_linear_isometry(pair):
    x, y = pair
    assert_allclose(co.distance(x, y), np.linalg.norm(co.ilr(x) - co.ilr(y)), atol=1e-9)
    assert_allclose(co.inner(x, y), co.ilr(x) @ co.ilr(y), atol=1e-9)
    assert_allclose(co.ilr(co.perturb(x, co.power(y, -2))), co.ilr(x) - 2 * co.ilr(y), atol=1e-9)


def test_closed_forms():
    x = [1, 2, 8]
    assert_allclose(co.closure(x), np.array(x) / 11)
    assert_allclose(co.alr(x), np.log([1 / 8, 2 / 8]))
    assert_allclose(co.ilr(x), [(2 / 3) ** 0.5 * np.log(1 / 4), 0.5**0.5 * np.log(2 / 8)])
    ratios = np.log(np.divide.outer(x, x))
    assert_allclose(co.distance(x, [5, 5, 5]) ** 2, (ratios**2).sum() / 6)


def test_labels_survive_and_match(hongite):
    rocks = hongite.set_axis(range(100, 125))
    back = co.ilr_inv(co.ilr(rocks), parts=rocks.columns)
    pd.testing.assert_frame_equal(back, co.closure(rocks))
    assert_allclose(co.distance(rocks, rocks.iloc[:, ::-1]), 0, atol=1e-12)
    assert co.distance(rocks.iloc[0], rocks).index.equals(rocks.index)
    assert co.clr(rocks.iloc[0]).index.equals(rocks.columns)


def test_a_zero_is_named(hongite):
    hongite.loc[3, "cornite"] = 0
    with pytest.raises(uo.InputError, match=r"'cornite' is 0 in data row 4.*impute_parts"):
        co.clr(hongite)


def test_mismatched_arguments_are_refused(hongite):
    with pytest.raises(uo.InputError, match="'endite'"):
        co.distance(hongite, hongite.iloc[:, :4])
    with pytest.raises(uo.InputError, match="shapes"):
        co.inner([1, 2, 3], [1, 2])
    with pytest.raises(uo.InputError, match="5 parts"):
        co.ilr_inv(co.ilr(hongite), parts=["a", "b"])


def test_hongites_condition_number(hongite):
    found = co.collinearity(hongite)
    assert found.condition_number == pytest.approx(2747.238, abs=5e-4)
    assert found.grade == "severe"


def test_vif_and_significance_match_their_definitions(lognormal):
    table, _ = lognormal()
    found = co.collinearity(table)
    design = np.column_stack([np.ones(len(table)), table.iloc[:, 1:]])
    unexplained = np.linalg.lstsq(design, table["p0"])[1][0] / table["p0"].var(ddof=0) / len(table)
    assert found.tolerance["p0"] == pytest.approx(unexplained)
    assert found.p_values.loc["p1", "p3"] == pytest.approx(pearsonr(table.p1, table.p3).pvalue)


def test_an_exact_total_has_infinite_vif_and_gaps_are_reported(lognormal):
    table, hidden = lognormal(total=1)
    with pytest.warns(DataWarning, match="leaves out"):
        found = co.collinearity(table.mask(hidden))
    assert np.isinf(found.vif).all()
    assert set(found.tidy()["grade"]) == {"severe"}


def test_scores():
    truth, hidden = np.array([[1.0, 3], [5, 5]]), np.array([[True, True], [False, False]])
    imputed = np.array([[2.0, 2], [5, 5]])
    assert co.nrmse(truth, imputed, hidden) == pytest.approx(0.5**0.5)
    assert co.mean_distance(truth, imputed, hidden) == pytest.approx(np.log(3) / 2**0.5)
