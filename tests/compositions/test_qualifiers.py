"""A mark in a column of its own gives the result of the same mark beside the number."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import unobserved as uo

PARTS = ["Cu", "As", "Nd", "Zn"]


@pytest.fixture
def assay(lognormal):
    """Numbers cut at their limits, each cell's sign, and the fills when the two are joined."""
    table = (lognormal(rows=60, parts=4)[0] * 10).round(2).set_axis(PARTS, axis=1)
    low, high = table[["As", "Nd"]].quantile(0.25).round(2), table[["Zn"]].quantile(0.9).round(2)
    low, high = low.reindex(PARTS), high.reindex(PARTS)
    signs = pd.DataFrame(np.select([table < low, table > high], ["<", ">"], ""), columns=PARTS)
    numbers = table.clip(low, high, axis=1)
    return numbers, signs, uo.impute_parts(signs + numbers.astype("str")).data


def interleave(numbers, marks, name, before=False):
    columns = [("Sample", [f"S{i}" for i in numbers.index])]
    for part in PARTS:
        columns += [(part, numbers[part]), (name.format(part), marks[part])][:: -1 if before else 1]
    names, cells = zip(*columns)
    return pd.concat(map(pd.Series, cells), axis=1).set_axis(names, axis=1)


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize(
    ("name", "below", "above", "neither"),
    [
        ("{}_flag", "<", ">", ""),
        ("{} qual", "U", "GT", "J"),
        ("Qualifier ({})", "ND", "over range", "="),
        ("{}Q", "uj", "≥", ""),
        ("{} note", "<", ">", ""),
        ("{}", "<LOD", ">", ""),
        ("Flag", "U", ">", ""),
        ("", "<", ">", ""),
        ("", "ND", ">", ""),
    ],
)
def test_marks_however_headed_spelt_and_placed(
    assay, tmp_path, name, below, above, neither, before
):
    numbers, signs, expected = assay
    marks = signs.replace({"<": below, ">": above, "": neither})
    interleave(numbers, marks, name, before).to_csv(tmp_path / "a.csv", index=False)
    table = uo.read_table(tmp_path / "a.csv", duplicates="number")
    found = uo.impute_parts(table)
    assert_allclose(found.data[found.parts], expected)
    assert_frame_equal(found.data[found.carried], table[found.carried])
    assert_allclose(found.apply(table[:3]).data[found.parts], expected[:3], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [("{}Cen", True, False), ("D_{}", 0, 1), ("{} detected", "N", "Y"), ("{}_ND", 1, 0)],
)
def test_yes_and_no_follow_their_heading(assay, name, yes, no):
    numbers, signs, expected = assay
    table = interleave(numbers, signs.eq("<").map(lambda cut: yes if cut else no), name)
    table["Zn"] = signs["Zn"] + numbers["Zn"].astype("str")
    assert_allclose(uo.impute_parts(table).data[PARTS], expected)


def test_a_blank_result_takes_the_limit_in_its_own_column(assay):
    numbers, signs, expected = assay
    table = interleave(numbers.assign(As=numbers["As"].where(signs["As"] == "")), signs, "{}_flag")
    with pytest.raises(uo.InputError, match=r"'As' .* below a limit that it does not state"):
        uo.impute_parts(table)
    found = uo.impute_parts(table.assign(**{"As MDL": numbers["As"].min()}))
    assert_allclose(found.data[found.parts], expected)


def test_an_unclear_pairing_is_refused_by_name(assay):
    numbers, signs, expected = assay
    table = (signs + numbers.astype("str")).assign(As=numbers["As"], Mark=signs["As"], Depth=1.5)
    with pytest.raises(uo.InputError, match=r"unclear .* 'Mark'.*qualifiers="):
        uo.impute_parts(table)
    found = uo.impute_parts(table, qualifiers={"mark": "as"})
    assert found.qualifiers == {"Mark": "As"}
    assert_allclose(found.data[PARTS], expected)
    assert not uo.impute_parts(table, qualifiers={"Mark": None}).filled["As"].any()


def test_an_unknown_mark_is_not_passed_over(assay):
    numbers, signs, _ = assay
    with pytest.raises(uo.InputError, match=r"'As_flag' has the mark «\*».* like a limit"):
        uo.impute_parts(numbers.assign(As_flag=signs["As"].replace("<", "*")))
    with pytest.warns(UserWarning, match="«X», which is not known"):
        uo.impute_parts(numbers.assign(Cu_flag=np.where(numbers.index < 3, "X", "")))


def test_labels_that_look_like_marks_are_left_alone(assay):
    numbers = assay[0]
    table = numbers.assign(Sex=[*"MFU"] * 20, State=["ND", "SD"] * 30, Flag=[0, 1] * 30)
    table = table.assign(d_male=[0, 1] * 30, Remarks=["high U content", "", ""] * 20)
    assert not uo.impute_parts(table, parts=PARTS).filled.any(axis=None)
    with pytest.raises(uo.InputError, match="'Hg' has no measured value"):
        uo.impute_parts(numbers.assign(Hg="ND"), limits={"Hg": 1})


@pytest.mark.parametrize(
    ("name", "below", "neither"),
    [("Lab Qual", "U", "J"), ("column 4", "<", ""), ("detect_flag", "N", "Y"), ("Censored", 1, 0)],
)
def test_a_long_table_reads_the_same_marks(assay, name, below, neither):
    numbers, signs, _ = assay
    cut = signs.eq("<")
    expected = uo.impute_parts(signs.where(cut, "") + numbers.astype("str")).data
    table = numbers.rename_axis("Sample").reset_index()
    table = table.melt("Sample", var_name="Analyte", value_name="Result")
    table[name] = np.where(cut.melt()["value"], below, neither)
    assert_allclose(uo.impute_parts(table).wide, expected)
