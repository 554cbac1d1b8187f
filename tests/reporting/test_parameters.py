from pathlib import Path

import numpy as np
import pytest

import unobserved as uo
from unobserved.core.errors import LimitError
from unobserved.core.shipped import ANALYSIS
from unobserved.reporting.grids import expand
from unobserved.reporting.notebooks import find
from unobserved.reporting.parameters import Parameter, declared, load_yaml


@pytest.mark.parametrize(
    ("kind", "given", "read"),
    [
        ("str", "007", "007"),
        ("str", "false", "false"),
        ("str", "[1,2]", "[1,2]"),
        ("int", "007", 7),
        ("int", "1e3", 1000),
        ("int", np.int64(3), 3),
        ("int", "12345678901234567891", 12345678901234567891),
        ("bool", "false", False),
        ("float", "1e-6", 1e-6),
        ("list[int]", "[1,2]", [1, 2]),
        ("list[int]", "1, 2", [1, 2]),
        ("list[float]", np.array([1, 2]), [1.0, 2.0]),
        ("list[str]", "[NO, 007, 'a, b']", ["NO", "007", "a, b"]),
        ("str | None", "null", None),
        ("str | None", "None", "None"),
        ("str | list[str]", "[a]", ["a"]),
        ("float | Literal['auto'] | None", "AUTO", "auto"),
        ("str | float", "100", 100.0),
        ("dict[str, float]", "{Cu: 1e-2}", {"Cu": 0.01}),
        (
            "dict[str, Any]",
            "{header: 3, decimal: ',', id: 007}",
            {"header": 3, "decimal": ",", "id": "007"},
        ),
        ("File", Path("a.csv"), "a.csv"),
    ],
)
def test_a_value_is_read_as_its_declared_type(kind, given, read):
    value = Parameter("p", kind, None, "").read(given)
    assert (value, type(value)) == (read, type(read))


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        *[("int", value) for value in ["2.5", "five", True, None, "inf", [1]]],
        ("float", "nan"),
        ("bool", "maybe"),
        ("str", 7),
        ("list[int]", "[1, x]"),
        ("list[int]", "[1"),
        ("Literal['a', 'b']", "c"),
    ],
)
def test_an_ill_typed_value_is_refused(kind, given):
    with pytest.raises(uo.InputError, match=r"'p' must be .* Its meaning\."):
        Parameter("p", kind, None, "Its meaning.").read(given)


def test_declarations_in_a_stock_notebook():
    found = declared("%matplotlib inline\nrate = 0.5  # How fast.\nname = '#1'\nwhen = now()")
    assert found["rate"] == Parameter("rate", "float", 0.5, "How fast.")
    assert found["name"] == Parameter("name", "str", "#1", "")
    assert found["when"].read("3") == 3


def test_yaml_keeps_text_and_refuses_a_repeated_key():
    (path := Path("p.yml")).write_text("country: NO\ntol: 1e-6\nk:\nword: 'null'\n")
    assert load_yaml(path) == {"country": "NO", "tol": "1e-6", "k": None, "word": "null"}
    path.write_text("k: 1\nk: 2\n")
    with pytest.raises(uo.InputError, match="'k' is given twice"):
        load_yaml(path)


@pytest.mark.parametrize("report", uo.list_reports(), ids=lambda report: report.name)
def test_every_report_declares_itself(report):
    assert report.title
    assert report.question
    assert "seed" in report.parameters
    assert b'"output_type"' not in report.source
    for each in report.parameters.values():
        assert each.meaning
        assert each.read(each.default) == each.default


@pytest.mark.parametrize(
    ("grid", "points"),
    [
        ("x: [1, 2]\nseed: [3, 4]\npause: 0", [(1, 3), (1, 4), (2, 3), (2, 4)]),
        ("- {x: 1}\n- {x: 2, seed: 5}", [(1, 0), (2, 5)]),
        ("points: [{x: 1}, {x: 2}]\nseed: [3, 4]", [(1, 3), (1, 4), (2, 3), (2, 4)]),
        ("x: [1, 01, 2]", [(1,), (2,)]),
        ("tags: [a, b]\nx: [1]", [(1,)]),
        ("tags: [[a, b], [c]]", [(["a", "b"],), (["c"],)]),
    ],
)
def test_grids(notebook, grid, points):
    Path("grid.yml").write_text(grid)
    assert [tuple(p.swept.values()) for p in expand(find(notebook()), "grid.yml")] == points


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"x": [1, 2, "three"]}, "'three'"),
        ({"sed": [1]}, "Did you mean 'seed'"),
        ({"x": []}, "no values for 'x'"),
        ({"data": ["absent.csv"]}, "no such file"),
        ({"points": [{"x": 1}], "x": 2}, "both"),
        ({}, "A grid needs"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_made(notebook, grid, message):
    with pytest.raises(uo.InputError, match=message):
        uo.sweep(notebook(), grid)
    assert not Path("runs").exists()


def test_a_vast_grid_is_refused_at_once(notebook):
    with pytest.raises(LimitError, match="10,000"):
        uo.sweep(notebook(), {"x": range(10**9), "seed": range(10**9)})


@pytest.mark.parametrize("grid", sorted(ANALYSIS.glob("grids/*.yml")), ids=lambda path: path.stem)
def test_the_example_grids_fit_their_studies(grid):
    assert len(expand(find(grid.stem), grid)) > 1
