"""Finding the parts, and their total, among the other columns of a whole export."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.core.errors import DataWarning

GRAINS = ["sand", "silt", "clay", "gravel"]


@pytest.fixture
def soil(lognormal):
    """Four parts that sum to 100, the same with gaps, and columns that are not parts."""
    table, hidden = lognormal(rows=90, parts=4, missing=0.1, total=100)
    table, rng = table.set_axis(GRAINS, axis=1), np.random.default_rng(1)
    others = {
        "acidity": rng.normal(6, 0.7, 90).round(1),
        "height": rng.uniform(10, 900, 90).round(),
        "k": rng.permutation(90) + 1,
        "porosity": 0.8 * table["clay"] + rng.gamma(4, size=90),
    }
    return table, table.mask(hidden), pd.DataFrame(others)


@pytest.mark.parametrize("places", [12, 1])
@pytest.mark.parametrize("seed", range(4))
def test_the_parts_are_those_that_close(soil, seed, places):
    _, gappy, others = soil
    gappy = gappy.round(places)
    table = gappy.join(others.iloc[:, seed:]).sample(frac=1, axis=1, random_state=seed)
    found = uo.impute_parts(table)
    assert (set(found.parts), found.total) == (set(GRAINS), 100)
    assert_allclose(found.data[GRAINS], uo.impute_parts(gappy).data, rtol=0.05)
    assert_frame_equal(found.data[found.carried], table[found.carried])


@pytest.mark.parametrize("error", [1, -3, 400])
def test_a_few_bad_rows_are_named_and_the_total_is_kept(soil, error):
    truth, gappy, others = soil
    bad = gappy.dropna().index[[2, 9]]
    gappy.loc[bad, "sand"] = (truth["sand"] + error).abs()
    with pytest.warns(DataWarning, match=f"total in data row {bad[0] + 1} .*row {bad[1] + 1} "):
        found = uo.impute_parts(gappy.join(others))
    lone = gappy.isna().sum(axis=1) == 1
    assert (found.parts, found.total, found.fixed) == (GRAINS, 100, lone.sum())
    assert_allclose(found.data.loc[lone, GRAINS], truth[lone])


@pytest.mark.parametrize("name", ["Total", "spent"])
@pytest.mark.parametrize("named", [None, GRAINS])
def test_a_column_that_the_parts_add_up_to_is_their_total(soil, name, named):
    _, gappy, others = soil
    size = np.random.default_rng(2).lognormal(1, 0.4, 90)
    table = gappy.mul(size, axis=0).join(others).assign(**{name: 100 * size, "income": 130 * size})
    table["income"] += others["height"] / 10
    found = uo.impute_parts(table, parts=named)
    assert (found.parts, found.total) == (GRAINS, name)
    assert_allclose(found.data[GRAINS].sum(axis=1), table[name])
    assert_frame_equal(found.apply(table).data, found.data)


def test_parts_may_have_any_name(soil):
    gappy = soil[1]
    names = ["long", "plot", "ID", "OR"]
    for table in (gappy, (100 * gappy).round()):
        found = uo.impute_parts(table.set_axis(names, axis=1))
        assert found.parts == names
        assert found.total in (100, 10_000)
        assert found.data.notna().all(axis=None)


def test_a_sparse_column_does_not_hide_the_total_and_its_gaps_are_reported(soil):
    _, gappy, others = soil
    with pytest.warns(DataWarning, match="gaps of 'porosity' were left"):
        found = uo.impute_parts(gappy.assign(porosity=others["porosity"][:3]))
    assert (found.parts, found.total) == (GRAINS, 100)


def test_a_part_that_is_mostly_zero_still_closes(soil):
    table = soil[0].copy()
    table.loc[10:, "gravel"] = 0
    table = table.div(table.sum(axis=1), axis=0)
    assert uo.impute_parts(table.join(soil[2]), zeros="keep").parts == GRAINS


def test_two_wholes_side_by_side_are_refused_with_both(soil, lognormal):
    table = soil[1].join(lognormal(rows=90, parts=3, seed=5, total=100)[0])
    with pytest.raises(uo.InputError, match="more than one composition") as error:
        uo.impute_parts(table)
    assert all(f"parts={each}" in str(error.value) for each in (GRAINS, ["p0", "p1", "p2"]))


def test_an_interval_is_no_composition(lognormal):
    table, hidden = lognormal(parts=6)
    length = np.random.default_rng(0).uniform(1, 3, 80).round(2)
    core = {"From": length.cumsum() - length, "To": length.cumsum(), "Length": length}
    found = uo.impute_parts(table.mask(hidden).assign(**core))
    assert (found.carried, found.total) == (list(core), None)


@pytest.mark.parametrize("rows", [6, 12, 40])
def test_open_tables_do_not_close_by_chance(lognormal, rows):
    for seed in range(15):
        table = lognormal(rows, 4 + seed, seed=seed)[0].round(2).clip(lower=0.01)
        found = uo.impute_parts(table, method="knn")
        assert (found.carried, found.total) == ([], None)


def test_traces_are_filled_beside_majors_that_close_without_them(lognormal):
    table, hidden = lognormal(rows=150, parts=6, missing=0.1)
    table.columns = ["SiO2", "Al2O3", "CaO", "MgO", "Ba", "Sr"]
    majors = table.columns[:4]
    table = table.div(table[majors].sum(axis=1), axis=0) * [100, 100, 100, 100, 2e3, 2e3]
    given = table.mask(hidden).assign(pH=np.linspace(5, 7, 150))
    found = uo.impute_parts(given)
    assert (found.carried, found.total) == (["pH"], 100)
    assert "leaves out 'Ba' and 'Sr'" in found.total_note
    for completed in (found.data, found.impute(2)[0], uo.impute_parts(given, method="knn").data):
        assert_allclose(completed[majors].sum(axis=1), 100)
    errors = np.log(found.data["Ba"] / table["Ba"])[hidden[:, 4]]
    assert errors.std() < 0.6 * np.log(table["Ba"]).std()


def test_kinds_overrule_the_guess(lognormal):
    table, hidden = lognormal()
    found = uo.impute_parts(table.mask(hidden).assign(p4=table["p4"]), kinds={"p4": "code"})
    assert found.carried == ["p4"]


@pytest.mark.parametrize("places", [12, 2])
def test_a_sum_of_the_recorded_cells_is_no_total(lognormal, places):
    table, hidden = lognormal()
    gappy = table.mask(hidden).round(places)
    found = uo.impute_parts(gappy.assign(Total=gappy.sum(axis=1)))
    assert (found.carried, found.total) == (["Total"], None)
    assert_frame_equal(found.data[table.columns], uo.impute_parts(gappy).data)
    assert uo.impute_parts(gappy.div(gappy.sum(axis=1), axis=0)).total is None
