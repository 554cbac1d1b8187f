"""Tables as people have them: other columns, non-detects, zeros, and totals of every kind."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.compositions import METHODS
from unobserved.core.errors import DataWarning, LimitError

every_method = pytest.mark.parametrize("method", METHODS)


@every_method
@pytest.mark.parametrize("seed", range(6))
def test_observed_cells_stay_and_the_rest_are_positive_and_in_bounds(lognormal, method, seed):
    total = 100 if seed % 2 else None
    table, hidden = lognormal(60 + 30 * seed, 4 + seed, 0.08, seed, total)
    table = table.round(3) if seed == 3 else table
    limits = table.quantile(0.1)[:2] * (seed > 1)
    below = table.lt(limits.reindex(table.columns)).to_numpy() & ~hidden
    given = table.mask(hidden).mask(below, 0).set_axis([f"r{i}" for i in table.index[::-1]])
    before = given.copy()
    found = uo.impute_parts(given, method=method, limits=limits)
    assert_frame_equal(given, before)
    assert_frame_equal(
        found.data.mask(hidden | below), given.mask(hidden | below), check_exact=True
    )
    assert (found.data > 0).all(axis=None)
    assert (found.filled == (hidden | below)).all(axis=None)
    assert found.total == total
    if total:
        assert_allclose(found.data.sum(axis=1), total, rtol=1e-4 if seed == 3 else 1e-9)
    cells = found.tidy()
    assert not (cells["estimate"] >= cells["limit"]).any()
    if method in ("em", "auto"):
        assert cells["estimate"].between(cells["lower"], cells["upper"]).all()
        assert (cells["lower"] > 0).all()


@pytest.fixture
def mixed(lognormal):
    table = lognormal()[0].round(3).astype({"p1": "str"})
    table.loc[0, "p0"], table.loc[1, "p1"], table.loc[2, "p2"] = np.nan, "< 0.05", 0
    return table


def test_blanks_non_detects_and_zeros_are_kept_apart(mixed):
    with pytest.raises(uo.InputError, match=r"'p2' in data row 3.*limits.*'keep'.*'missing'"):
        uo.impute_parts(mixed)
    kept = uo.impute_parts(mixed, zeros="keep")
    assert kept.tidy()["reason"].tolist() == ["missing", "below limit"]
    assert 0 < kept.data.loc[1, "p1"] < 0.05
    assert kept.data.loc[2, "p2"] == 0
    assert kept.counts.sum().tolist() == [397, 1, 1, 1]
    assert uo.impute_parts(mixed, zeros="missing").data.loc[2, "p2"] > 0.1
    assert 0 < uo.impute_parts(mixed, limits={"P2": 0.1}).data.loc[2, "p2"] < 0.1


@every_method
def test_true_zeros_stay_beside_gaps(lognormal, method):
    table, hidden = lognormal(rows=200)
    table.iloc[::7, 2] = 0
    table = table.div(table.sum(axis=1), axis=0).mask(hidden & (table > 0))
    found = uo.impute_parts(table, method=method, zeros="keep")
    assert ((found.data == 0) == (table == 0)).all(axis=None)
    assert_allclose(found.data.sum(axis=1), 1)


def test_every_way_to_give_limits_agrees():
    table, listed = uo.example("lapaloma"), uo.example("lapaloma_limits")
    by_part = listed.set_index("part")["limit"]
    by_cell = table * 0 + by_part
    text = table.astype("str").mask(table == 0, "<" + by_cell.astype("str"))
    expected = uo.impute_parts(table, method="em", limits=listed).data
    ways = (by_part.to_dict(), by_part.to_frame().T, by_cell, by_cell.to_numpy(), list(by_part))
    for given, limits in [
        *((table, way) for way in ways),
        (text, None),
        (table.astype("str").replace({"0": "<LOD", "0.0": "BDL"}), listed),
    ]:
        assert_allclose(uo.impute_parts(given, method="em", limits=limits).data, expected)
    by_cell.loc[21, "Ni"] = 0.5
    assert uo.impute_parts(table, method="em", limits=by_cell).data.loc[21, "Ni"] < 0.5


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("<0", {}, "not positive"),
        ("<LOD", {}, "does not state"),
        ("-2", {}, "negative"),
        ("0", {"limits": {"cornite": 0, "albite": 1}}, "no detection limit"),
        ("lost", {}, "«lost»"),
        ("inf", {}, "«inf»"),
        ("90", {"total": 100}, "past the total"),
    ],
)
def test_a_bad_cell_is_named(hongite, cell, options, message):
    table = hongite.astype({"cornite": "str"})
    table.loc[4, "cornite"] = cell
    with pytest.raises(uo.InputError, match=message) as error:
        uo.impute_parts(table, **options)
    assert "'cornite'" in str(error.value)
    assert "row 5" in str(error.value)


def test_an_all_zero_row_is_refused(hongite):
    hongite.iloc[4] = 0
    with pytest.raises(uo.InputError, match=r"'albite' in data row 5.*every part"):
        uo.impute_parts(hongite, zeros="keep")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kn"}, "Did you mean 'knn'"),
        ({"parts": ["albite"]}, "two parts"),
        ({"parts": ["albite", "cornit"]}, "Did you mean 'cornite'"),
        ({"limits": {"albit": 1}}, "Did you mean 'albite'"),
        ({"limits": -1}, "negative"),
        ({"limits": "high"}, "no column 'high'"),
        ({"limits": []}, "limits must be"),
        ({"total": 1}, "sum to about 100"),
        ({"total": -5}, "positive"),
        ({"total": [100, 100]}, "each of the 25 rows"),
        ({"k": 0}, "k must be"),
        ({"level": 90}, "level must"),
    ],
)
def test_a_bad_option_is_refused(gappy, options, message):
    with pytest.raises(uo.InputError, match=message):
        uo.impute_parts(gappy, **options)


def test_limits_are_checked_before_any_work(gappy):
    with pytest.raises(LimitError, match="parts"):
        uo.impute_parts(np.ones((3, 501)))
    with pytest.raises(LimitError, match="imputations"):
        uo.impute_parts(gappy).impute(10**6)


def test_sparse_rows_and_parts_are_named_and_dropped_only_on_request(lognormal):
    table, _ = lognormal(rows=60)
    table.iloc[4:, 1] = table.iloc[9] = np.nan
    for drop, shape in ((False, (60, 5)), (True, (59, 4))):
        with pytest.warns(DataWarning) as caught:
            found = uo.impute_parts(table, drop_sparse=drop)
        assert "'p1'" in str(caught[0].message)
        assert "data row 10" in str(caught[1].message)
        assert found.data.shape == shape
        assert (found.data > 0).all(axis=None)


def test_a_part_that_was_never_measured_is_refused(hongite):
    with pytest.raises(uo.InputError, match=r"'gold' has no measured value.*drop_sparse"):
        uo.impute_parts(hongite.assign(gold="<0.1"))


def test_an_empty_row_shares_out_the_total(hongite):
    hongite.iloc[0] = np.nan
    with pytest.warns(DataWarning, match="data row 1"):
        row = uo.impute_parts(hongite).data.iloc[0]
    assert row.sum() == pytest.approx(100)
    assert_allclose(
        row, uo.compositions.closure(np.exp(np.log(hongite).mean()), total=100), rtol=0.1
    )


def test_other_columns_are_carried_through(gappy, hongite):
    others = {
        "sample_id": np.arange(25) * 7,
        "Site": np.arange(25) % 3,
        "code": [f"{i:03}" for i in range(25)],
        "rock": ["a", "b", None, "d", "e"] * 5,
        "kind": pd.Categorical([1, 2, 3, 4, 5] * 5),
        "Depth (m)": np.linspace(0, 9, 25),
        "Total (%)": 100.0,
        "altogether": hongite.sum(axis=1),
    }
    table = pd.concat([pd.DataFrame(others), gappy], axis=1)
    found = uo.impute_parts(table)
    assert found.carried == list(others)
    assert_frame_equal(found.data, table.assign(**uo.impute_parts(gappy).data))


def test_a_part_near_half_of_every_row_is_not_taken_for_a_total(lognormal):
    big = 50 + np.linspace(-0.4, 0.4, 80)
    table = lognormal(total=1)[0].mul(100 - big, axis=0).assign(big=big)
    found = uo.impute_parts(table)
    assert ("big" in found.parts, found.total) == (True, 100)


def test_any_names_work(gappy):
    names = ["a b", "`$x`", "钠", 7, "{{< env >}}"]
    found = uo.impute_parts(gappy.set_axis(names, axis=1), parts=["A B", *names[1:]])
    assert found.parts == names
    assert_allclose(found.data, uo.impute_parts(gappy).data)


def test_a_total_is_taken_only_if_the_complete_rows_agree(gappy):
    assert "agree on a total of 100" in uo.impute_parts(gappy).describe()
    found = uo.impute_parts(gappy.mul(np.linspace(1, 1.2, 25), axis=0))
    assert found.total is None
    assert "do not agree" in found.describe()


@every_method
def test_a_lone_gap_follows_from_the_total(hongite, method):
    hidden = np.eye(5, dtype=bool)[np.arange(25) % 5]
    found = uo.impute_parts(hongite.mask(hidden), method=method, total=hongite.sum(axis=1))
    assert_allclose(found.data, hongite)


@every_method
def test_totals_that_vary(lognormal, method):
    table, hidden = lognormal()
    sums = table.sum(axis=1)
    named = uo.impute_parts(table.mask(hidden).assign(spent=sums), method=method, total="Spent")
    assert_allclose(named.data[table.columns].sum(axis=1), sums)
    aligned = uo.impute_parts(table.mask(hidden), method=method, total=sums[::-1])
    assert_allclose(aligned.data, named.data[table.columns])


@every_method
def test_a_remainder_lost_in_rounding_still_gives_small_positive_cells(lognormal, method):
    table = lognormal(total=100)[0].round().clip(lower=1)
    table.iloc[:2] = [[50, 30, 21, np.nan, np.nan], [50, 30, 19, 1, np.nan]]
    found = uo.impute_parts(table, method=method)
    assert found.total == 100
    assert len(found.data) == len(table)
    assert found.tidy()["estimate"].between(1e-6, 2).all()


def test_no_remainder_of_an_exact_total_is_refused_or_a_true_zero(lognormal):
    table, _ = lognormal(total=100)
    table.iloc[0] = [50, 30, 20, np.nan, np.nan]
    with pytest.raises(uo.InputError, match=r"'p3' in data row 1 .*already reach the total"):
        uo.impute_parts(table)
    assert (uo.impute_parts(table, zeros="keep").tidy()[["estimate", "upper"]] == 0).all(axis=None)


def test_a_table_closed_without_its_non_detects(lognormal):
    table, _ = lognormal(total=100)
    table = table.mask(table < 3, 0)
    found = uo.impute_parts(table.div(table.sum(axis=1), axis=0) * 100, limits=3)
    assert found.total == 100
    assert found.tidy()["estimate"].between(0.1, 3).all()


def test_a_limit_outranks_a_total_that_contradicts_it(hongite):
    hongite.loc[2, "cornite"] = 0
    with pytest.warns(DataWarning, match="limits of 'cornite'"):
        assert uo.impute_parts(hongite, limits=1).data.loc[2, "cornite"] < 1


def test_a_complete_table_comes_back_as_it_was(hongite):
    for method in METHODS:
        found = uo.impute_parts(hongite, method=method)
        assert_frame_equal(found.data, hongite)
        assert found.tidy().empty
