import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.core.errors import LimitError
from unobserved.tables import read

CLEAN = """\
id,région,income,share,n
007,Zürich,1234.5,12.5,1
008,None,-20,7,2
010,NA,,0.25,3
011,Besançon,1000000,100,4
"""
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "008", "010", "011"],
        "région": ["Zürich", "None", "NA", "Besançon"],
        "income": [1234.5, -20, np.nan, 1e6],
        "share": [12.5, 7, 0.25, 100],
        "n": [1, 2, 3, 4],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234").replace("1000000", "1.000.000"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234").replace("1000000", "1 000 000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1000000", '"1,000,000"'),
    "percent": CLEAN.replace("12.5,", "12.5%,")
    .replace(",7,", ",7 %,")
    .replace("0.25", "0.25%")
    .replace(",100,", ",100%,"),
    "full-width digits": CLEAN.replace("1234.5", "１２３４．５"),
    "true minus": CLEAN.replace("-", "−"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "dos end of file": CLEAN + "\x1a",
    "no last line end": CLEAN.strip(),
    "title": "Household survey, 2020\n\n" + CLEAN,
    "padded title": "Household survey,,,,\nExported,2020-01-01,,,\n,,,,\n" + CLEAN,
    "title with commas above semicolons": "Survey, wave 2, final\n" + GERMAN,
    "comments": "# made by, a, b, c, d\n" + CLEAN + "# end\n",
    "excel hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": CLEAN.replace(",", " , "),
    "quoted after spaces": "\n".join(
        ", ".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()
    ),
    **{word: CLEAN.replace("NA,,", f"NA,{word},") for word in ["NA", "N/A", ".", "#N/A", "NaN"]},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, form):
    assert_frame_equal(uo.read_table(save(FORMS[form])), EXPECTED)


def test_gzip(save):
    packed = gzip.compress(FORMS["tabs"].encode())
    assert_frame_equal(uo.read_table(save(packed, "TABLE.TSV.GZ")), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_chinese_names(save, encoding):
    table = uo.read_table(save("年龄,性别,收入\n31,男,5.5\n45,女,7\n".encode(encoding)))
    assert table.to_dict("list") == {"年龄": [31, 45], "性别": ["男", "女"], "收入": [5.5, 7]}


@pytest.mark.parametrize("names", [["ação", "não"], ["µg", "±x"], ["n°", "Größe"]])
def test_windows_1252_is_not_taken_for_chinese(save, names):
    assert list(uo.read_table(save(f"{'|'.join(names)}\n1|2\n".encode("cp1252")))) == names


@pytest.mark.parametrize(
    ("content", "message", "options", "settled"),
    [
        (
            "a,b\n1,2\noops,3\n4,5\n",
            "'a'.*row 3.*oops.*missing=",
            {"missing": "oops"},
            [1, None, 4],
        ),
        ("a,b\n1,2\n4+,3\n2,5\n", r"text=\['a'\]", {"text": ["A"]}, ["1", "4+", "2"]),
        ("a,b\n1,2\nNone,3\n2,5\n", "'None'", {"missing": ["none"]}, [1, None, 2]),
        ("a;b\n1,234;2\n2,500;3\n", "«1,234» in row 2.*decimal=", {"decimal": ","}, [1.234, 2.5]),
        ("a;b\n1.234;2\n12;3\n", "decimals or thousands", {"decimal": ","}, [1234, 12]),
        ("a\tb\n1.234\t2\n12\t3\n", "decimals or thousands", {"decimal": "."}, [1.234, 12]),
        ("a;b\n1,5;2.5\n2;3\n", "one decimal mark", {"text": "b"}, [1.5, 2]),
        ("a,a\n1,2\n", "named 'a'.*duplicates=", {"duplicates": "number"}, [1]),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Row 3 has 2 cells.*ragged=", {"ragged": "pad"}, [1, 4, 6]),
        ("a,b,c\n1,2,3\n4,5,6\nSource: us\n", "Row 4.*footer=", {"footer": 1}, [1, 4]),
        (
            "a,b\n1,2\ninf,3\n4,5\n",
            "row 3 has an infinity.*missing=",
            {"missing": "inf"},
            [1, None, 4],
        ),
        ("1.5,2\n3,4\n", "looks like data.*header=0", {"header": 0}, [1.5, 3]),
        ("a,b\nx,1\ny,2\nTotal,3\n", "«Total».*summaries=", {"footer": 1}, ["x", "y"]),
        ("2019,2020\n3,4\n", "looks like data", {"header": 1}, [3]),
        ("a\n1,5\n2,25\n3,5\n", "separator=", {"separator": ";"}, [1.5, 2.25, 3.5]),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it(
    save, content, message, options, settled
):
    with pytest.raises(uo.InputError, match=message):
        uo.read_table(save(content))
    first = uo.read_table(save(content), **options).iloc[:, 0]
    assert [None if pd.isna(cell) else cell for cell in first] == settled


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "t.csv", "Row 3 has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "t.csv", "quotation mark"),
        ("a,b\n5%,1\n0.2,2\n", "t.csv", "% in row 2 but not in row 3"),
        ("a,b\n$5,1\n€2,2\n", "t.csv", "units may differ"),
        ("a,b\n1e999,1\n2,2\n", "t.csv", "1e999"),
        (bytes(range(256)) * 4, "t.csv", "not text"),
        *[
            ("a,b\n1,2\n", f"t.{end}", "fits its format")
            for end in ["xlsx", "xls", "ods", "parquet", "sav", "xpt", "sas7bdat", "gz"]
        ],
        ("", "t.numbers", "Save the table as"),
    ],
)
def test_a_broken_file_is_refused_by_name_without_its_folder(
    save, tmp_path, content, name, message
):
    with pytest.raises(uo.InputError, match=message) as refusal:
        uo.read_table(save(content, name))
    assert name in str(refusal.value)
    assert str(tmp_path) not in str(refusal.value)


@pytest.mark.parametrize("first", ["7", "1,5", "1.5", "NA", "1,234"])
@pytest.mark.parametrize("late", ["NA", "2,5", "2.5", "1.234", "1,234", "oops", "007"])
def test_a_cell_far_down_counts_as_much_as_one_at_the_top(save, first, late):
    def outcome(cells):
        try:
            table = uo.read_table(save("a;b\n" + "".join(f"{cell};1\n" for cell in cells)))
        except uo.InputError:
            return "refused"
        return sorted(map(str, table["a"].unique()))

    assert outcome([first] * 300 + [late]) == outcome([late] + [first] * 300)


def test_mistaken_calls(save):
    with pytest.raises(uo.InputError, match="no file"):
        uo.read_table("absent.csv")
    with pytest.raises(uo.InputError, match="Did you mean 'decimal'"):
        uo.read_table(save(CLEAN), decimals=",")
    with pytest.raises(LimitError, match="columns"):
        uo.read_table(save("\n".join([",".join(f"c{j}" for j in range(20_001))] * 2)))


def test_declared_codes_in_any_spelling(save):
    table = uo.read_table(save("a;b\n-99;x\n-99,0;Refused\n1,5;y\n"), missing=[-99, "refused"])
    assert table.isna().to_dict("list") == {"a": [True, True, False], "b": [False, True, False]}


def test_limits_truths_and_long_ids(save):
    rows = ["a;b;c", "<0,5;TRUE;12345678901234567890", "1,5;false;1", "NA;NA;2"]
    table = uo.read_table(save("\n".join(rows)))
    assert table["a"].tolist()[:2] == ["<0.5", "1.5"]
    assert table["b"].tolist() == [True, False, pd.NA]
    assert table["c"][0] == "12345678901234567890"


def test_a_header_that_starts_with_a_hash_or_a_blank_is_a_header(save):
    assert list(uo.read_table(save("#,x\n1,2\n2,3\n"))) == ["#", "x"]
    assert list(uo.read_table(save(",x\n0,2\n1,3\n"))) == ["column 1", "x"]


def test_what_was_skipped_is_told(save):
    notes = " ".join(uo.read_table(save("Title\n" + FORMS["empty rows"])).attrs["notes"])
    assert "1 line above the header" in notes
    assert "empty rows" in notes
    assert "'NA' as text" in notes


def test_excel_with_a_choice_of_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["other"])
    book.active.append([1])
    sheet = book.create_sheet("Wave 2")
    for row in [["A title"], [], list(EXPECTED), *EXPECTED.to_numpy().tolist()]:
        sheet.append([None, *row])
    sheet["B4"], sheet["D6"] = 7, "#N/A"
    sheet["B4"].number_format = "000"
    book.save(path := tmp_path / "book.xlsx")
    assert_frame_equal(uo.read_table(path, sheet="wave 2"), EXPECTED)
    assert_frame_equal(uo.read_table(path), EXPECTED)  # the first sheet is only a cover
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(uo.InputError, match="each hold a table"):
        uo.read_table(path)
    with pytest.raises(uo.InputError, match="Did you mean 'Wave 2'"):
        uo.read_table(path, sheet="Wave 3")


def test_parquet(tmp_path):
    EXPECTED.set_index("id").to_parquet(path := tmp_path / "t.parquet")
    assert_frame_equal(uo.read_table(path), EXPECTED)
    assert uo.read_table(path, missing=[-20])["income"].isna().sum() == 2
    EXPECTED.assign(n=np.inf).to_parquet(path)
    with pytest.raises(uo.InputError, match="'n' has an infinity"):
        uo.read_table(path)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_codes(tmp_path, suffix):
    code = 9 if suffix == "sav" else "a"
    table = pd.DataFrame({"sex": [2, 1, code], "scale": [1.0, 4, 7], "id": ["01", "02", ""]})
    labels = {"sex": {1: "male", 2: "female", code: "refused"}, "scale": {1: "low", 7: "high"}}
    path = tmp_path / f"t.{suffix}"
    if suffix == "sav":
        pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges={"sex": [9]})
    else:
        declared = {"sex": ["a"]}
        pyreadstat.write_dta(
            table, path, variable_value_labels=labels, missing_user_values=declared
        )
    back = uo.read_table(path)
    assert back["sex"].cat.categories.tolist() == ["male", "female"]
    assert back["sex"].cat.codes.tolist() == [1, 0, -1]
    assert back["scale"].tolist() == [1, 4, 7]
    assert back["id"].isna().tolist() == [False, False, True]


def test_untouched_cells_come_back_as_they_were_spelt(save, tmp_path):
    reading = read(save("code,rate,x,flag\n1E5,5%,1.50,TRUE\n2E3,NA,-99,FALSE\n"), missing=[-99])
    completed = reading.table.fillna({"x": 2.5})
    uo.write_table(reading.respell(completed, reading.table), out := tmp_path / "out.csv")
    assert out.read_text() == "code,rate,x,flag\n1E5,5%,1.50,TRUE\n2E3,NA,2.5,FALSE\n"


def test_written_tables_hold_no_live_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+cmd", " -2+3", "-2.5", "-", 'a,"b"', "年"]
    table = pd.DataFrame({"=name": texts, "x": -1.5})
    path = tmp_path / "out.csv"
    assert uo.write_table(table, path) == 5
    header, *rows = csv.reader(io.StringIO(path.read_text("utf-8-sig")))
    assert header == ["'=name", "x"]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:4]] + texts[4:]
    assert {row[1] for row in rows} == {"-1.5"}


NUMBERS = st.one_of(
    st.none(),
    st.integers(-(10**7), 10**7),
    st.decimals(-(10**5), 10**5, places=3).map(float),
)
WORDS = st.sampled_from(["red", "None", "a b", "x,y", "x;y", 'say "hi"', "café", "two\nlines"])


@st.composite
def small_tables(draw):
    rows = draw(st.integers(1, 6))
    names = st.sampled_from(["a", "Größe", "x y", "p,q", "rate %", "n°"])
    columns = {"key": [f"r{row}" for row in range(rows)]}
    for name in draw(st.lists(names, min_size=1, max_size=4, unique=True)):
        cells = draw(st.sampled_from([NUMBERS, WORDS]))
        columns[name] = draw(st.lists(cells, min_size=rows, max_size=rows))
    return columns


@settings(
    max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    columns=small_tables(),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    grouped=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "My survey", "# comment"]),
    gap=st.sampled_from(["", "NA", "N/A", ".", "#N/A"]),
)
def test_any_small_table_reads_back_equal_or_is_refused(
    save, columns, dialect, grouped, encoding, ending, title, gap
):
    def spell(cell):
        if cell is None or isinstance(cell, str):
            return cell or gap
        text = format(cell, "," if grouped else "")
        return text if dialect[1] == "." else text.translate(str.maketrans(".,", ",."))

    text = io.StringIO(newline="")
    text.write(title and title + "\r\n")
    writer = csv.writer(text, delimiter=dialect[0])
    writer.writerows([list(columns), *(map(spell, row) for row in zip(*columns.values()))])
    try:
        table = uo.read_table(save(text.getvalue().replace("\r\n", ending).encode(encoding)))
    except uo.InputError as refusal:
        assert "decimal=" in str(refusal)
    else:
        assert table.astype(object).where(table.notna(), None).to_dict("list") == columns
