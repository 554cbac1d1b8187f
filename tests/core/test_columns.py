import numpy as np
import pandas as pd
import polars as pl
import pytest

import unobserved as uo
from unobserved.core.errors import DataWarning, InputError, without_cells
from unobserved.core.levels import find_gaps, level_codes, read_levels, scale_order

N = 600


def sparse(values):
    return pd.Series(values, index=np.arange(len(values)) * 7).reindex(range(N))


CASES = {
    "amount": {
        "age": lambda r: r.integers(18, 90, N),
        "sorted age": lambda r: np.sort(r.normal(45, 12, N).round()),
        "income": lambda r: r.lognormal(10, 0.7, N).round(),
        "paid": lambda r: r.lognormal(4, 0.7, N).round(),
        "Weight": lambda r: r.normal(72, 13, N),
        "Weight (kg)": lambda r: r.lognormal(1, 1, N),
        "birth_weight": lambda r: r.normal(3300, 500, N).round(),
        "birth_year": lambda r: r.integers(1940, 2005, N),
        "ID": lambda r: r.uniform(0, 9, N).round(2),
        "state": lambda r: r.normal(45, 8, N).round(),
        "As": lambda r: np.where(
            r.random(N) < 0.9, "<0.5", r.uniform(1, 9, N).round(2).astype(str)
        ),
    },
    "count": {
        "hospital": lambda r: r.poisson(1, N),
        "school": lambda r: r.binomial(18, 0.6, N) * (r.random(N) < 0.9) + r.poisson(1, N),
    },
    "yes/no": {
        "flag": lambda r: r.integers(2, size=N),
        "truth": lambda r: r.random(N) < 0.5,
        "mixed": lambda r: r.choice(["yes", "TRUE", "no", "FALSE", "NA", ""], N),
    },
    "ordered": {
        "q1": lambda r: r.integers(1, 6, N),
        "band": lambda r: r.choice(["5-9", "10-14", "under 5", "15+"], N),
        "view": lambda r: r.choice(["Agree", "Disagree", "Strongly agree"], N),
    },
    "category": {
        "country": lambda r: r.choice(["NA", "DE", "FR", "NO"], N),
        "job": lambda r: r.choice(["sales and marketing staff", "head of a firm", "clerk"], N),
        "party_id": lambda r: r.choice([f"party {c}" for c in "abcdefghi"], N),
    },
    "code": {"Region": lambda r: r.integers(1, 21, N), "arm_id": lambda r: r.integers(1, 4, N)},
    "row id": {
        "v1": lambda r: r.permutation(N) + 1000,
        "v2": lambda r: r.choice(3 * N, N, replace=False).astype(float),
        "v3": lambda r: r.integers(10**8, 10**9, N),
        "v4": lambda r: [f"R{i:04}" for i in r.permutation(N)],
        "PupilNo": lambda r: r.choice(10**9, N) ** 0.9 // 1,
    },
    "group id": {
        "hhid": lambda r: r.integers(1, 300, N),
        "v5": lambda r: r.permutation(np.repeat(np.arange(1, 301), r.integers(1, 4, 300) + 1)[:N]),
        "v6": lambda r: np.repeat(r.choice(9000, 40, replace=False) + 1000, 15),
        "v7": lambda r: [f"K{i}" for i in r.integers(80, size=N)],
        "PSU": lambda r: r.integers(1, 3, N),
    },
    "weight": {
        "final_weight": lambda r: r.lognormal(7, 0.6, N),
        "WGT": lambda r: r.gamma(4, 0.25, N),
        "v8": lambda r: (w := r.lognormal(0, 0.6, N)) / w.mean(),
    },
    "date": {
        "v9": lambda r: 200001 + np.arange(N) // 12 * 100 + np.arange(N) % 12,
        "v10": lambda r: pd.date_range("2001-01-01", periods=N).strftime("%Y%m%d").astype(int),
        "v11": lambda r: pd.date_range("2001-01-01", periods=N).strftime("%d.%m.%Y"),
        "v12": lambda r: pd.date_range("2001-01-01", periods=N),
        "Year": lambda r: r.integers(2010, 2020, N),
    },
    "text": {
        "v13": lambda r: sparse([f"p{i % 4}@example.org" for i in range(12)]),
        "v14": lambda r: sparse(["Too long", "ok", "Liked it", "thanks", "ok"]),
        "v15": lambda r: sparse(["none"] * 40 + [f"I saw {i} things there" for i in range(9)]),
        "v16": lambda r: [[1, i] for i in range(N)],
    },
    "empty": {"v17": lambda r: np.full(N, np.nan), "v18": lambda r: [" "] * N},
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", CASES)
def test_each_kind_is_found(kind, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: make(rng) for name, make in CASES[kind].items()})
    assert uo.columns(table)["kind"].to_dict() == dict.fromkeys(table, kind)


def test_labels_show_in_the_other_columns_whatever_their_name_and_order():
    schools = uo.example("hsb_schools").sample(frac=1, random_state=0)
    schools["score"] = (3 * schools["ses"]).round() + 13
    found = uo.columns(schools.set_axis(list("abcdefg"), axis=1))["kind"]
    assert found[["a", "g"]].tolist() == ["group id", "amount"]
    rng = np.random.default_rng(0)
    x = rng.integers(1, 21, 3000)
    noise = rng.normal(size=3000)
    assert uo.columns(pd.DataFrame({"x": x, "y": rng.normal(size=21)[x] + noise})).kind.x == "code"
    assert uo.columns(pd.DataFrame({"x": x, "y": np.sin(x / 3) + noise})).kind.x == "amount"


def test_a_kind_can_be_declared_and_polars_is_read():
    table = uo.example("airquality")
    found = uo.columns(pl.from_pandas(table), kinds={"month": "code"})
    assert found.loc["Month"].tolist() == ["code", "as declared", True, 0]
    assert found.loc["Ozone", "missing"] == 37
    assert uo.columns(table, kinds=found).kind.equals(found.kind)
    with pytest.raises(InputError, match="Did you mean 'amount'"):
        uo.columns(table, kinds={"Day": "amont"})


def test_spellings_make_the_same_levels_everywhere():
    with pytest.warns(DataWarning):
        levels = read_levels(
            pd.Series(["yes", "yes", "TRUE", "NA", "no", ""]), pd.Series([False, True])
        )
    assert (levels.codes.tolist(), levels.yes) == ([1, 1, 1, -1, 0, -1, 0, 1], 1)
    assert level_codes(pd.Series(["Y", "n", None]), levels.values).tolist() == [1, 0, -1]
    bands = ["10,000-19,999", "over 20,000", "5,000-9,999", "under 5,000"]
    assert read_levels(pd.Series(bands)).codes.tolist() == [2, 3, 1, 0]
    assert scale_order(["High", "low", "Middle"]) == [1, 2, 0]


@pytest.mark.parametrize(
    ("others", "gap"), [(["M", "F"], True), (["YES", "NO"], True), (["DE", "NO"], False)]
)
def test_na_is_a_gap_except_among_codes(others, gap):
    assert find_gaps(pd.Series(["NA", *others])).tolist() == [gap, False, False]


def test_a_stored_message_keeps_no_cell():
    table = pd.DataFrame({"y": ["1.5", "ann»@example.org", "2"]}, index=["Bo", "Ann", "Cy"])
    with pytest.raises(InputError, match="example") as caught:
        uo.fit_ml(table, ["y"])
    stored = without_cells(str(caught.value))
    assert "data row 2" in stored
    assert "ann" not in stored.lower()
    assert "example" not in stored
