"""Encodings, workbooks, the files of statistical packages, and sizes."""

import datetime
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from openpyxl.styles import PatternFill
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.core.errors import LimitError

INPUTS = Path(__file__).parents[1] / "inputs"


@pytest.fixture
def book(tmp_path):
    def book(rows, edit=lambda sheet: None):
        made = openpyxl.Workbook()
        for row in rows:
            made.active.append(row)
        edit(made.active)
        made.save(path := tmp_path / "book.xlsx")
        return path

    return book


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("shift_jis", ["年齢", "性別", "収入"]),
        ("shift_jis", ["なまえ", "スコア"]),
        ("euc_kr", ["나이", "성별", "소득"]),
        ("gb2312", ["地区", "销售额"]),
        ("cp1252", ["Cu (µg/L)", "T (°C)"]),
        ("cp1252", ["año", "niño", "m²"]),
        ("utf-8", ["é", "x"]),
        ("utf-32", ["é", "x"]),
    ],
)
def test_encodings_are_found_in_a_table_of_numbers(save, encoding, names):
    text = ",".join(names) + "\n" + (",".join(["1.25"] * len(names)) + "\n") * 500
    assert list(uo.read_table(save(text.encode(encoding)))) == names


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1250", "latin2", "utf-16-le"])
def test_a_given_encoding_goes_to_the_codec(save, encoding):
    path = save("město,x\nPlzeň,1\n".encode(encoding))
    assert uo.read_table(path, encoding=encoding)["město"][0] == "Plzeň"
    with pytest.raises(uo.InputError, match="no encoding 'klingon'"):
        uo.read_table(path, encoding="klingon")


def test_an_old_stata_file_in_latin_1(tmp_path):
    pd.DataFrame({"town": ["Genève"]}).to_stata(path := tmp_path / "t.dta", write_index=False)
    assert uo.read_table(path, encoding="latin-1")["town"][0] == "Genève"


@pytest.mark.parametrize("suffix", ["xpt", "sas7bdat", "xls", "ods"])
def test_sas_and_other_spreadsheets(suffix):
    expected = pd.read_csv(INPUTS / "clinic.csv", nrows=20)
    assert_frame_equal(uo.read_table(INPUTS / f"trial.{suffix}"), expected)


def test_typed_cells_are_never_parsed_again(book):
    third = 1 / 3
    rows = [["a", "b", "c"], ["<0,5", "2,5", third], [1.125, 1.125, 1e-20], [2.375, 1234, 2.0**60]]
    table = uo.read_table(book(rows))
    assert table["a"].tolist() == ["<0.5", "1.125", "2.375"]
    assert table["b"].tolist() == [2.5, 1.125, 1234]
    np.testing.assert_allclose(table["c"], [third, 1e-20, 2.0**60], rtol=1e-15)
    assert uo.read_table(book(rows), decimal=",", missing=[1234])["b"].sum() == 3.625


def test_dates_truths_and_errors_in_a_sheet(book):
    day = datetime.date(2024, 1, 2)
    table = uo.read_table(book([["d", "t", "x"], [day, True, "#DIV/0!"], [day, False, 2]]))
    assert table.loc[1].tolist() == ["2024-01-02", False, 2]
    assert "1 spreadsheet error" in table.attrs["notes"][0]


def test_formulas_with_no_saved_value_are_refused(book):
    with pytest.raises(uo.InputError, match=r"2 formulas with no saved value.* B2"):
        uo.read_table(book([["a", "b"], [1, "=A2*2"], [2, "=A3*2"]]))


def test_a_merged_label_is_repeated_and_a_merged_title_is_not(book):
    def merge(sheet):
        for cells in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "A6:A7"):
            sheet.merge_cells(cells)

    head = [["Survey"], ["site", "Scores"], [None, "x", "y"]]
    body = [["North", 1, 2], [None, 3, 4], ["South", 5, 6], [None, 7, 8]]
    assert uo.read_table(book(head + body, merge)).to_dict("list") == {
        "site": ["North", "North", "South", "South"],
        "x": [1, 3, 5, 7],
        "y": [2, 4, 6, 8],
    }


def test_hidden_rows_are_counted(book):
    rows = [["a", "b"], [1, 2], [3, 4], [5, 6]]
    path = book(rows, lambda sheet: setattr(sheet.row_dimensions[3], "hidden", True))
    table = uo.read_table(path)
    assert len(table) == 3
    assert "1 hidden row" in table.attrs["notes"][0]
    assert uo.read_table(path, hidden="skip")["a"].tolist() == [1, 5]


def test_memory_follows_the_cells_that_hold_something(book):
    rows = [["a", "b"], *([i, i] for i in range(20))]
    red = PatternFill("solid", fgColor="FF0000")
    assert len(uo.read_table(book(rows, lambda s: setattr(s["XFD1048576"], "fill", red)))) == 20
    with pytest.raises(LimitError, match="column XFD and row 1048576"):
        uo.read_table(book(rows, lambda s: setattr(s["XFD1048576"], "value", 1)))


def test_a_huge_text_file_is_refused_before_it_is_read(save):
    os.truncate(path := save("a,b\n1,2\n"), 5_000_000_000)  # a sparse file, which takes no room
    with pytest.raises(LimitError, match="5,000,000,000"):
        uo.read_table(path)
    path.unlink()


def test_a_code_labelled_refused_is_a_gap():
    income = uo.read_table(INPUTS / "refused.sav")["income"]
    assert (income.count(), income.mean()) == (90, pytest.approx(51.9, abs=0.05))


def test_a_scale_with_labelled_ends_keeps_its_numbers():
    means = uo.fit_ml(uo.read_table(INPUTS / "likert.sav")).coef
    np.testing.assert_allclose(means, [3.145, 3.070, 2.940], atol=5e-4)


def test_a_choice_of_codes_or_labels(tmp_path):
    table = pd.DataFrame({"dashes": [1, 2, 3, 4, 5, 5], "words": [1, 2, 3, 3, 2, 9]})
    labels = {
        "dashes": {1: "Disagree", 2: "-", 3: "-", 4: "-", 5: "Agree"},
        "words": {1: "No", 2: "Maybe", 3: "Yes", 9: "Don't know"},
    }
    pyreadstat.write_sav(table, path := tmp_path / "t.sav", variable_value_labels=labels)
    assert uo.read_table(path)["dashes"].tolist() == [1, 2, 3, 4, 5, 5]
    assert uo.read_table(path)["words"].cat.categories.tolist() == list(labels["words"].values())
    assert uo.read_table(path, missing=["don't know"])["words"].count() == 5
    assert uo.read_table(path, labels=True)["dashes"].nunique() == 5
    assert uo.read_table(path, labels=False)["words"].mean() == 2.2


def test_a_label_far_from_the_rest_is_refused_in_any_language(tmp_path):
    table = pd.DataFrame({"age": [*range(20, 60), 555]})
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(table, path, variable_value_labels={"age": {555: "Ei vastausta"}})
    with pytest.raises(uo.InputError, match=r"missing=\[555\]"):
        uo.read_table(path)
    assert uo.read_table(path, missing=[555])["age"].mean() == 39.5


def test_a_parquet_index_of_labels_is_kept(tmp_path):
    pd.DataFrame({"x": [1, 2]}, index=["a", "b"]).to_parquet(path := tmp_path / "t.parquet")
    assert uo.read_table(path).to_dict("list") == {"index": ["a", "b"], "x": [1, 2]}


def test_text_that_looks_like_a_formula_comes_back_unchanged(tmp_path):
    table = pd.DataFrame({"+test": ["+ve", "-ve", "=1+1", "'tis"], "x": [1, 2, 3, 4]})
    uo.write_table(table, path := tmp_path / "t.csv")
    assert_frame_equal(uo.read_table(path), table)
