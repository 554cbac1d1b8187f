"""Assay files from end to end: limits on both sides, units, long tables and covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.compositions import METHODS, mean_distance

ELEMENTS = ["Cu", "Zn", "Pb", "S", "As"]


@pytest.fixture
def read(request):
    return lambda name, **o: uo.read_table(request.config.rootpath / "tests/inputs" / name, **o)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("bdl_minority.csv", {"limits": {"As": 2}}, 18),
        ("mostly_nd.csv", {"limits": {"As": 2}}, 47),
        ("nd_prefix.csv", {}, 18),
        ("negative_limit.csv", {"negatives": "below"}, 18),
    ],
)
def test_non_detects_however_written(read, name, options, count):
    limit = 4.5 if name == "mostly_nd.csv" else 2
    found = uo.impute_parts(read(name), **(options | {"limits": {"As": limit}}))
    arsenic = found.data["As"][found.filled["As"]]
    assert (found.parts, len(arsenic)) == (ELEMENTS, count)
    assert arsenic.between(0.1, limit, inclusive="neither").all()


def test_every_problem_is_named_at_once_with_its_remedy(read):
    table = read("negative_limit.csv").astype({"Pb": "str"})
    table.loc[3, "Pb"], table.loc[5, "Zn"] = "n.d.", 0
    with pytest.raises(uo.InputError) as error:
        uo.impute_parts(table)
    for remedy in ("negatives='below'", "`limits` for 'Pb'", "zeros='keep'"):
        assert remedy in str(error.value)
    found = uo.impute_parts(table, negatives="missing", limits={"Pb": 1, "Zn": 5})
    assert found.counts.loc["As", "missing"] == 18


@pytest.mark.parametrize("method", METHODS)
def test_cells_over_the_range_are_filled_above_it(read, method):
    cells = uo.impute_parts(read("over_range.csv"), method=method).tidy()
    over = cells[cells["reason"] == "above limit"]
    assert (over["part"].tolist(), set(over["limit"])) == (["Cu"] * 4, {1000})
    assert over["estimate"].between(1000, 4000, inclusive="neither").all()
    assert not (over["lower"] < 1000).any()


def test_a_word_for_over_range_needs_its_limit(read):
    table = read("over_range.csv")
    worded = table.replace({">1000": "over range"})
    with pytest.raises(uo.InputError, match="`upper_limits` for 'Cu'"):
        uo.impute_parts(worded)
    found = uo.impute_parts(worded, upper_limits={"Cu": 1000})
    assert_frame_equal(found.data, uo.impute_parts(table).data)
    assert all((each["Cu"][found.filled["Cu"]] > 1000).all() for each in found.impute(3))


@pytest.mark.parametrize("method", METHODS)
def test_limits_on_both_sides_share_a_total(lognormal, method):
    table, hidden = lognormal(rows=200, total=100)
    low, high = table["p0"].quantile(0.2), table["p1"].quantile(0.8)
    text = table.mask(hidden).astype("str")
    text.loc[table["p0"] < low, "p0"], text.loc[table["p1"] > high, "p1"] = f"<{low}", f">{high}"
    found = uo.impute_parts(text, method=method).data
    assert_allclose(found.sum(axis=1), 100)
    assert (found["p0"][table["p0"] < low] < low).all()
    assert (found["p1"][table["p1"] > high] > high).all()


@pytest.mark.parametrize(
    "name",
    [
        "padded_number.csv",
        "units_row.csv",
        "units_taken_as_header.csv",
        "limit_and_summary_rows.csv",
        "not_parts.csv",
    ],
)
def test_exports_give_the_five_elements(read, name):
    table = read(name, summaries="skip")
    found = uo.impute_parts(table)
    assert (found.parts, found.rows, found.total) == (ELEMENTS, 60, None)
    assert found.data["S"][found.filled["S"]].between(0.05, 0.5).sum() == 14
    assert found.data.attrs == table.attrs


def test_a_files_own_row_of_limits_serves(read):
    table = read("limit_and_summary_rows.csv", summaries="skip")
    table.loc[0, "Zn"] = 0
    assert uo.impute_parts(table).data.loc[0, "Zn"] < 2
    assert uo.impute_parts(table, limits={"Zn": 0.3}).data.loc[0, "Zn"] < 0.3


@pytest.mark.filterwarnings("ignore:.*over 90% unknown")
def test_a_limit_for_each_row(read):
    counts = read("taxa_in_rows.tsv", transpose=True).select_dtypes("number")
    shares, one = counts.div(counts.sum(axis=1), axis=0), 1 / counts.sum(axis=1)
    found = uo.impute_parts(shares, limits=one)
    assert len(found.parts) == 12
    assert found.data.lt(one, axis=0).equals(counts == 0)
    assert (found.data > 0).all(axis=None)
    for table, limits in ((shares, one.tolist()), (shares.assign(floor=one), "floor")):
        assert_allclose(uo.impute_parts(table, limits=limits).data[shares.columns], found.data)


def test_parts_in_different_units_share_a_total_and_come_back_as_they_were(lognormal):
    table, hidden = lognormal(total=100)
    units, scale = ["%", "wt%", "ppm", "µg/kg", "g/kg"], np.array([1, 1, 1e4, 1e7, 10])
    plain, mixed = uo.impute_parts(table.mask(hidden)), (table * scale).mask(hidden)
    in_row = mixed.copy()
    in_row.attrs["units"] = dict(zip(table, units))
    for given, options in (
        (mixed, {"units": dict(zip(table, units))}),
        (in_row, {}),
        (mixed.set_axis([f"{n} ({u})" for n, u in zip(table, units)], axis=1), {}),
    ):
        found = uo.impute_parts(given, **options)
        assert found.total == 100
        assert_allclose(found.data, plain.data * scale, rtol=1e-6)
        assert_frame_equal(found.data.mask(hidden), given, check_exact=True)
        upper = plain.tidy()["upper"] * scale[hidden.nonzero()[1]]
        assert_allclose(found.tidy()["upper"], upper, rtol=1e-4)
        assert_allclose(found.apply(given).data, found.data)
    with pytest.raises(uo.InputError, match="'p1', 'cubits', cannot be converted"):
        uo.impute_parts(mixed, units={"p0": "%", "p1": "cubits"})


@pytest.fixture
def long(read):
    """An assay with one result to a row, and the same as a wide table."""
    wide = read("nd_prefix.csv")
    wide.loc[7, "Zn"] = np.nan
    table = wide.melt("Sample", var_name="Element", value_name="Result").dropna(ignore_index=True)
    return table.assign(Units="ppm", Rock=table["Sample"].str[-1]), wide


def test_a_long_table_is_filled_as_the_wide_one_and_stays_long(long):
    table, wide = long
    found, expected = uo.impute_parts(table), uo.impute_parts(wide).data.set_index("Sample")
    assert_allclose(found.wide.loc[expected.index], expected)
    assert_frame_equal(found.data[:-1].drop(columns="Result"), table.drop(columns="Result"))
    assert found.data.iloc[-1].tolist() == ["R7", "Zn", found.wide.loc["R7", "Zn"], "ppm", "7"]
    back = found.data.pivot(index="Sample", columns="Element", values="Result")
    assert_allclose(back.loc[expected.index, ELEMENTS], expected)
    drawn = found.impute(2)
    assert drawn.imputed["Result"].sum() == len(drawn.tidy()) == 33
    renamed = table.set_axis(list("abcde"), axis=1)
    with pytest.raises(uo.InputError, match="long="):
        uo.impute_parts(renamed)
    named = uo.impute_parts(renamed, long={"sample": "a", "analyte": "b", "value": "c"})
    assert_allclose(named.data["c"], found.data["Result"])


def test_a_long_tables_units_limits_and_flags(long):
    table = long[0].astype({"Result": "str"})
    expected = uo.impute_parts(table).data["Result"][:-1]
    below, other = table["Result"].str.contains("<"), table.index % 7 == 0
    limit, scale = table["Element"].map({"S": 0.5, "As": 2}), np.where(other, 1000, 1)
    numbers = pd.to_numeric(table["Result"].mask(below)) * scale
    table["Units"] = np.where(other, "ppb", "ppm")
    for given in (
        table.assign(Result=numbers.astype("str").mask(below, "ND"), LOD=limit * scale),
        table.assign(Result=numbers.fillna(limit * scale), Flag=np.where(below, "<", "")),
    ):
        assert_allclose(uo.impute_parts(given).data["Result"][:-1], expected * scale)


def test_a_long_tables_labels_match_however_spelt(long):
    table = long[0].replace({"Pb": "Na"})
    expected = uo.impute_parts(table).wide
    table.loc[[0, 1, 2], "Element"], table.loc[70, "Sample"] = ["CU ", "cu.", "Ｃu"], "r11"
    assert_frame_equal(uo.impute_parts(table).wide, expected)
    assert "NA" in uo.impute_parts(table.assign(Element=table["Element"].str.upper())).parts


def test_a_repeated_result_is_refused(long):
    with pytest.raises(uo.InputError, match=r"data row 300 .* repeat"):
        uo.impute_parts(pd.concat([long[0], long[0][:1]], ignore_index=True))


@pytest.mark.parametrize("total", [None, 100])
@pytest.mark.parametrize("covariate", ["east", "rock"])
def test_covariates_inform_the_fills(lognormal, covariate, total):
    table, hidden = lognormal(rows=400, missing=0.3)
    rng = np.random.default_rng(0)
    rock = rng.integers(4, size=400)
    table["p0"] *= np.exp(rock)
    table = table.div(table.sum(axis=1), axis=0) * total if total else table
    known = {"east": 5e5 + 1e4 * (rock + rng.random(400) / 3), "rock": np.array([*"cadb"])[rock]}
    given = table.mask(hidden).assign(**{covariate: known[covariate]})
    given.loc[:9, covariate] = None
    blind, found = uo.impute_parts(table.mask(hidden)), uo.impute_parts(given, covariates=covariate)
    assert (found.carried, found.total) == ([covariate], total)
    errors = [mean_distance(table, each.data[table.columns], hidden) for each in (found, blind)]
    assert errors[0] < (0.98 if total else 0.8) * errors[1]
    assert_frame_equal(found.apply(given).data, found.data)
    assert found.impute(2)[1][table.columns].gt(0).all(axis=None)
    with pytest.raises(uo.InputError, match="Only a model"):
        uo.impute_parts(given, covariates=covariate, method="knn")
