"""Files as laboratories, survey tools and data vendors export them, and every remedy offered."""

import ast
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.core.cells import Cell, read_cells
from unobserved.core.errors import without_cells
from unobserved.tables import read

INPUTS = Path(__file__).parents[1] / "inputs"
REMEDY = re.compile(r"\b([a-z_]+)=(\{.*?\}|\[.*?\]|'.*?'|\w+)")


def remedies(path, **options):
    """The options that a refusal offers, in order."""
    with pytest.raises(uo.InputError) as refusal:
        uo.read_table(path, **options)
    return [{name: ast.literal_eval(value)} for name, value in REMEDY.findall(str(refusal.value))]


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


def rows(text, count=8):
    return "".join(text.format(i=i, x=10 + 1.5 * i, y=40 - 2.25 * i) + "\n" for i in range(count))


BODY = rows("R{i},{x},{y}")
X, Y = [10 + 1.5 * i for i in range(8)], [40 - 2.25 * i for i in range(8)]
PLAIN = pd.DataFrame({"id": [f"R{i}" for i in range(8)], "x": X, "y": Y})


@pytest.mark.parametrize(
    ("name", "part", "kind", "count", "limit"),
    [
        ("bdl_minority", "As", Cell.BELOW, 18, np.nan),
        ("mostly_nd", "As", Cell.BELOW, 47, np.nan),
        ("nd_prefix", "As", Cell.BELOW, 18, 2),
        ("over_range", "Cu", Cell.ABOVE, 4, 1000),
        ("padded_number", "S", Cell.BELOW, 14, 0.5),
    ],
)
def test_cells_past_a_limit_are_kept(name, part, kind, count, limit):
    found = read_cells(uo.read_table(INPUTS / f"{name}.csv")[part])
    np.testing.assert_array_equal(found.value[found.kind == kind], [limit] * count)
    assert (found.kind == Cell.NUMBER).sum() == 60 - count


def test_limits_with_decimal_commas(save):
    table = uo.read_table(save("a;b\n01,25;1\nND<0,5;2\n> 1.000;3\nn.n.;4\n"))
    assert table["a"].tolist() == ["1.25", "<0.5", ">1000", "n.n."]


@pytest.mark.parametrize("name", ["units_row", "units_taken_as_header"])
def test_units_are_kept_and_written_back(name, tmp_path):
    table = uo.read_table(INPUTS / f"{name}.csv")
    units = {"Cu": "ppm", "Zn": "ppm", "Pb": "ppm", "S": "%", "As": "ppm"}
    assert (len(table), list(table)[-5:], table.attrs["units"]) == (60, list(units), units)
    assert table.columns[0] in ("Sample", "East")
    uo.write_table(table, out := tmp_path / "out.csv")
    assert out.read_text().splitlines()[1].endswith(",ppm,ppm,ppm,%,ppm")
    assert_frame_equal(uo.read_table(out), table)


def test_a_row_of_limits_and_rows_of_summaries(tmp_path):
    path = INPUTS / "limit_and_summary_rows.csv"
    skip, keep = remedies(path)
    reading = read(path, **skip)
    limits = {"Cu": 0.2, "Zn": 2, "Pb": 0.5, "S": 0.5, "As": 0.1}
    assert (len(reading.table), reading.table.attrs["limits"]) == (60, limits)
    assert reading.table["Cu"].mean() == pytest.approx(464.24, abs=0.01)  # the file's own Mean
    assert len(uo.read_table(path, **keep)) == 62
    assert len(uo.read_table(path, footer=2)) == 60
    completed = pd.DataFrame(reading.table.to_dict("list"))
    uo.write_table(reading.respell(completed, reading.table), out := tmp_path / "out.csv")
    assert uo.read_table(out).attrs["limits"] == limits


HEADS = {
    "units": ("id,x,y\n,mg/kg,°C\n", {"x": "mg/kg", "y": "°C"}),
    "units in brackets": (
        "id,x,y\n-,(stones),[ells]\n",
        {"id": "-", "x": "(stones)", "y": "[ells]"},
    ),
    "labelled units": ("id,x,y\nUnits,stones,ells\n", {"x": "stones", "y": "ells"}),
    "one unit": ("id,x,y\n,,µg/L\n", {"y": "µg/L"}),
    "units above": (",ppm,%\nid,x,y\n", {"x": "ppm", "y": "%"}),
    "id beside the units": ("Job 12\n\n,x,y\nid,PPM,PPM\n", {"x": "PPM", "y": "PPM"}),
    "methods above": (",ICP,ICP\nid,x,y\nDESCRIPTION,ppm,ppm\n", {"x": "ppm", "y": "ppm"}),
    "certificate": (
        "Analyte,x,y\nUnit,ppm,ppb\nMDL,0.1,2\nUpper Limit,100,500\nMethod,A1,A1\nid,,\n",
        {"x": "ppm", "y": "ppb"},
    ),
    "wording": ("id,x,y\nYour number,How old are you?,How tall are you?\n", None),
    "groups above": ("id,Scores,Scores\nid,x,y\n", None),
    "one ticker": ("Price,x,y\nTicker,AAA,AAA\nid,,\n", None),
}


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("separator", ",;")
def test_a_header_of_several_rows(save, head, separator):
    text, units = HEADS[head]
    table = uo.read_table(save((text + BODY).replace(",", separator)))
    assert_frame_equal(table, PLAIN)
    assert table.attrs.get("units") == units


@pytest.mark.parametrize(
    ("head", "names"),
    [
        (
            "Price,Close,Close,Open\nTicker,A,B,A\nDate,,,\n",
            ["Date", "Close A", "Close B", "Open A"],
        ),
        (
            "id,Sales,Sales,Costs\n,2019,2020,2019\n",
            ["id", "Sales 2019", "Sales 2020", "Costs 2019"],
        ),
        ("id,Before,,After\n,x,y,x\n", ["id", "Before x", "Before y", "After x"]),
        (",ICP,ICP,ICP\nid,Na,Nd,Cu\n", ["id", "Na", "Nd", "Cu"]),
    ],
)
def test_names_in_two_levels(save, head, names):
    table = uo.read_table(save(head + rows("R{i},{x},{y},{i}")))
    assert (list(table), table.iloc[:, 1].tolist()) == (names, X)


def test_survey_tools_and_price_vendors(save):
    survey = uo.read_table(INPUTS / "survey_export.csv")
    assert (survey.shape, survey["Q2"][0]) == ((40, 3), 22)
    prices = uo.read_table(INPUTS / "two_level_prices.csv")
    assert (list(prices), len(prices), prices["BBB"][0]) == (["Date", "AAA", "BBB"], 28, 20.56)
    text = "Respondent,Pets,,Town\n,Cat,Dog,Response\n" + rows("1{i},Cat,Dog,Bern")
    assert uo.read_table(save(text)).iloc[0].to_dict() == {
        "Respondent": 10,
        "Pets Cat": "Cat",
        "Pets Dog": "Dog",
        "Town Response": "Bern",
    }


def test_each_remedy_for_words_below_the_header(save):
    path = save("id,x,y\nwho,stones,ells\n" + BODY)
    units, header, skip, missing = (uo.read_table(path, **each) for each in remedies(path))
    assert units.attrs["units"] == {"x": "stones", "y": "ells"}
    assert list(header) == ["who", "stones", "ells"]
    for table in (units, header.set_axis(list(PLAIN), axis=1), skip):
        assert_frame_equal(table, PLAIN)
    assert cells(missing["x"]) == [None, *X]


@pytest.mark.parametrize(
    "body",
    [
        "Total,122,257\n" + BODY,
        BODY + "\nAverage:,15.25,32.1\nStd. dev.,3.7,5.5\nn,8,8\n",
        BODY + ",122,257\n",
        BODY + "Yhteensä,122,257\n",
        BODY + "Min,10,24.25\nMax,20.5,40\nSD,3.7,5.5\n",
        BODY.replace("R4", "North total,49,146.5\nR4") + "South total,73,110.5\n",
    ],
)
@pytest.mark.parametrize("reverse", [False, True])
def test_summary_rows_anywhere(save, body, reverse):
    lines = [line.split(",")[:: 1 - 2 * reverse] for line in ("id,x,y\n" + body).splitlines()]
    path = save("\n".join(map(",".join, lines)))
    skip, keep = remedies(path)
    assert_frame_equal(uo.read_table(path, **skip), PLAIN, check_like=True)
    assert len(uo.read_table(path, **keep)) == len(list(filter(None, body.splitlines())))


@pytest.mark.parametrize(
    "labels",
    ["Ann Bo Cy Max", "ND NE SC SD", "average good average poor average", "Total M F Total M F"],
)
def test_labels_that_only_sound_like_summaries(save, labels):
    text = "".join(f"{label},{j},1\n" for j, label in enumerate(labels.split()))
    assert uo.read_table(save("who,x,y\n" + text))["who"].tolist() == labels.split()


def test_stacked_tables():
    path = INPUTS / "stacked_tables.csv"
    with pytest.raises(uo.InputError, match="second table starts in row 125"):
        uo.read_table(path)
    monthly, yearly = (uo.read_table(path, **each) for each in remedies(path))
    assert (len(monthly), monthly["Farm"].mean()) == (120, pytest.approx(1.569, abs=5e-4))
    assert yearly.iloc[:, 0].tolist() == list(range(2000, 2010))
    with pytest.raises(uo.InputError, match="holds 2 tables"):
        uo.read_table(path, table=3)


@pytest.mark.parametrize(
    ("between", "line"),
    [
        ("\nid,x,y\n", "S{i},{y},{x}"),
        (",,\nWave 2,,\nid,u,v\n", "S{i},{y},{x}"),
        ("Wave 2\nid,u,v\n", "S{i},{y},{x}"),
        ("id,u,v\n", "S{i},{y},{x}"),
        ("\nid,u\n", "S{i},{y}"),
        ("\nWider\n\nid,u,v,w,z\n", "S{i},{y},1,2,3"),
    ],
)
def test_a_second_table_of_any_shape(save, between, line):
    path = save("id,x,y\n" + BODY + between + rows(line, 5))
    first, second = (uo.read_table(path, **each) for each in remedies(path))
    assert_frame_equal(first, PLAIN)
    assert second.iloc[:, 1].tolist() == Y[:5]


def test_a_second_table_headed_by_other_years(save):
    path = save(f"id,2019,2020\n{BODY}\nid,2021,2022\n{BODY}")
    assert [list(uo.read_table(path, **each))[1] for each in remedies(path)] == ["2019", "2021"]


def test_a_row_of_refusals_is_not_a_second_table(save):
    path = save(f"id,x,y\n{BODY}R8,refused,don't know\n{BODY}")
    with pytest.raises(uo.InputError, match="holds numbers") as refusal:
        uo.read_table(path)
    assert "second table" not in str(refusal.value)
    assert uo.read_table(path, **remedies(path)[-1]).count().tolist() == [17, 16, 16]


def test_files_joined_end_to_end(save):
    path = save(("id,x,y\n" + rows("R{i},{x},{y}", 300)) * 3)
    assert [len(uo.read_table(path, **each)) for each in remedies(path)] == [300, 300, 900]


def test_closing_notes(save):
    assert_frame_equal(uo.read_table(save(f"id,x,y\n{BODY},,\nMade by us,,\n")), PLAIN)
    path = save(f"id,x,y\n{BODY}Source: us,,\n2024,,\n")
    assert [len(uo.read_table(path, **each)) for each in remedies(path)] == [8, 10]
    assert len(uo.read_table(save(f"id,x,y\n{BODY}Lake 9,,\n"))) == 9


def test_a_code_for_missing_among_returns():
    path = INPUTS / "sentinel.csv"
    genuine, missing = (uo.read_table(path, **each)["Chips"].mean() for each in remedies(path))
    assert (genuine, missing) == pytest.approx((-39.9, 0.169), abs=0.005)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5] * 4, [9, 9, 9]),
        ([1, 2, 3, 4, 5] * 4, [8, 9, 9]),
        ([1, 2, 3, 4, 5] * 4, [-9, -9, -8, -1, -1, -1]),
        ([0, 1] * 9, [99]),
        (range(18, 80), [997, 998, 999]),
        (range(18, 80), [-1] * 3),
        (range(0, 90_000, 1000), [-99]),
        (range(-60, 90, 5), [-99.99] * 3),
        (range(-60, 90, 5), [-9999]),
        (range(-60, 90, 5), [1e30]),
        (["<0.5", *range(1, 9)], [9999]),
    ],
)
def test_codes_that_stand_apart_are_refused(save, values, codes):
    path = save("x,y\n" + "".join(f"{value},a\n" for value in [*values, *codes]))
    genuine, missing = (uo.read_table(path, **each)["x"] for each in remedies(path))
    assert genuine.notna().all()
    assert missing.isna().tolist() == [False] * len(values) + [True] * len(codes)


@pytest.mark.parametrize(
    "values",
    [
        [*range(0, 101, 5), 99, 99, 99],
        [*range(40, 90), 99],
        [*range(0, 98, 3), 99, 99, 99],
        [-1, 0, 1] * 9,
        [1, 3, 5, 7, 9] * 9,
        [0, 0, 1, 1, 2, 3, 4, 9],
        [0, 0, 1, 1, 2, 3, 4, 5, 8, 8, 8],
        [49, 99, 199, 299, 499, 999] * 5,
    ],
)
def test_genuine_numbers_pass(save, values):
    table = uo.read_table(save("x,y\n" + "".join(f"{value},a\n" for value in values)))
    assert table["x"].tolist() == values


def test_the_remedy_spares_a_genuine_99_in_another_column(save):
    lines = [f"{1 + i % 5},{91 + i},None\n" for i in range(10)]
    path = save("answer,score,pet\n" + "".join(lines) + "99,95,cat\n1,None,cat\n")
    table = uo.read_table(path, **remedies(path)[-1])
    assert table.isna().sum().tolist() == [1, 1, 0]
    assert 99 in table["score"].tolist()


def test_no_remedy_makes_a_gap_of_a_cell_that_says_something(save):
    assert remedies(save(f"id,x,y\n{BODY}R8,about 90,1\n")) == [{"text": ["x"]}]


def test_a_column_that_is_mostly_dashes_is_not_taken_for_words(save):
    path = save("id,x\n" + rows("R{i},{i}", 4) + rows("S{i},-", 20))
    assert uo.read_table(path, **remedies(path)[-1])["x"].count() == 4


def test_all_problems_come_in_one_refusal_that_can_be_stored(save):
    body = BODY.replace("13.0", "secret").replace("35.5", "-999").replace("16.0", "16.0 p")
    path = save(f"id,x,x\n{body}Total,1,2\n")
    with pytest.raises(uo.InputError, match="5 things to settle") as refusal:
        uo.read_table(path)
    assert "secret" not in without_cells(str(refusal.value))
    options = {name: value for each in reversed(remedies(path)) for name, value in each.items()}
    del options["text"], options["genuine"]
    assert uo.read_table(path, **options).count().tolist() == [8, 7, 7]


def test_spreadsheet_errors_are_counted_gaps():
    table = uo.read_table(INPUTS / "excel_errors.csv")
    assert (table["Chips"].isna().sum(), table["Chips"].iloc[-1]) == (70, 6.65)
    assert "70 spreadsheet errors" in " ".join(table.attrs["notes"])


def test_flags(save):
    (drop,) = remedies(INPUTS / "flags.tsv")
    table = uo.read_table(INPUTS / "flags.tsv", **drop)
    assert (len(table), list(table)[1:]) == (30, ["2019", "2020", "2021"])
    assert cells(table.iloc[0, 1:]) == [6.5, None, 5.3]
    path = save("geo;x\nA;1,5 u\nB;: c\nC;2,5*\nD;3\nE;4\n")
    assert cells(uo.read_table(path, **remedies(path)[0])["x"]) == [1.5, None, 2.5, 3, 4]
    assert drop not in remedies(save(f"id,x,y\n{BODY}R8,5 kg,2 k\n"))


def test_taxa_in_rows():
    path = INPUTS / "taxa_in_rows.tsv"
    turned, as_it_stands = (uo.read_table(path, **each) for each in remedies(path))
    assert (turned.shape, turned["sample"][29], turned["taxon2"][29]) == ((30, 13), "gut29", 60)
    np.testing.assert_array_equal(turned.iloc[:, 1:], as_it_stands.iloc[:, 1:].T)


def test_analytes_in_rows_with_a_unit_and_a_limit_each(save):
    path = save("Lab 7\n\n,Unit,LOD,A,B,C\nCu,ppm,0.5,1,2,3\nZn,%,2,4,<2,6\nPb,ppm,1,7,8,9\n")
    table = uo.read_table(path, **remedies(path)[0])
    assert table.loc[1].to_dict() == {"sample": "B", "Cu": 2, "Zn": "<2", "Pb": 8}
    assert table.attrs["limits"] == {"Cu": 0.5, "Zn": 2, "Pb": 1}
    assert table.attrs["units"] == {"Cu": "ppm", "Zn": "%", "Pb": "ppm"}


@pytest.mark.parametrize(
    "other",
    [
        "01.2024 02.2024 03.2024",
        "1,2 3 2,4",
        "1,2,3 1 2",
        "24.12 31.01 15.06",
        "2024.1 2024.2 2024.3",
    ],
)
def test_a_date_or_a_list_does_not_set_the_decimal_mark(save, other):
    amounts = ["1.234", "2.500", "987"]
    path = save("a;b\n" + "".join(f"{a};{b}\n" for a, b in zip(other.split(), amounts)))
    point, comma = (uo.read_table(path, **each) for each in remedies(path))
    assert (point["b"].tolist(), comma["b"].tolist()) == ([1.234, 2.5, 987], [1234, 2500, 987])
    assert (point if "," in other else comma)["a"].tolist() == other.split()


def test_a_multiple_choice_in_a_file_with_commas(save):
    table = uo.read_table(save('a,b\n"1,2",1.234\n3,0.5\n'))
    assert table.to_dict("list") == {"a": ["1,2", "3"], "b": [1.234, 0.5]}
    path = save('a,b\n"1,2",1\n3,2\n')
    assert [uo.read_table(path, **each)["a"][0] for each in remedies(path)] == ["1,2", 1.2]


ASSAY = "A;12;<2;0,5\nB;15;3;0,75\nC;19;4;1,5\nD;11;6;2,5\nE;14;7;3,5\n"


@pytest.mark.parametrize(
    ("cell", "side", "read_as"),
    [("X", "below", "<"), ("2L", "below", "<2"), ("-", "below", "<"), ("90+", "above", ">90")],
)
def test_a_laboratorys_own_mark_for_a_limit_has_a_remedy(save, cell, side, read_as):
    path = save(f"id;Cu;As;Fe\n{ASSAY}X;13;{cell};1,25\n")
    table = uo.read_table(path, **next(each for each in remedies(path) if side in each))
    assert table.iloc[-1].tolist() == ["X", 13, read_as, 1.25]


@pytest.mark.parametrize("label", ["RL", "D.L.", "DETECTION"])
def test_an_assays_header_in_several_rows(save, label):
    head = (
        f"ANALYTE;Cu;As;Fe\nUNITS;ppm;ppm;%\n{label};1;2;0,1\nUPPER;99;99;9\nDIGEST;4A/;4A/;4A/\n"
    )
    table = uo.read_table(save(head + ASSAY))
    assert (len(table), table.attrs["units"]) == (5, {"Cu": "ppm", "As": "ppm", "Fe": "%"})
    assert table.attrs["limits"] == {"Cu": 1, "As": 2, "Fe": 0.1}
    assert table.attrs["upper_limits"] == {"Cu": 99, "As": 99, "Fe": 9}
    assert len(uo.read_table(save(f"state;a;b;c\n{label};1;2;0,1\n{ASSAY}"))) == 6


def test_a_heading_over_signs_and_numbers_names_the_numbers(save):
    table = uo.read_table(save("id,As,,Cu,\n,ppm,,%,\nA,<,2,,1.5\nB,,3,,2.5\nC,,4,,3.5\n"))
    assert table[["As", "Cu"]].to_numpy().tolist() == [[2, 1.5], [3, 2.5], [4, 3.5]]
    assert table.attrs["units"] == {"As": "ppm", "Cu": "%"}
