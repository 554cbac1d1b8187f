import formulaic
import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.core.design import check_rank, read_model
from unobserved.core.errors import DataWarning, InputError, LimitError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(1, 5, 60) for name in "abxz"}
    groups = {"g": rng.choice(list("pqr"), 60), "h": rng.choice(["no", "yes"], 60)}
    return pd.DataFrame({**numbers, **groups, "code": rng.integers(1, 4, 60)})


@pytest.mark.parametrize(
    "side",
    [
        "1",
        "x + g",
        "0 + g + h",
        "x*g + h",
        "g:h",
        "g/x",
        "0 + g + g:x",
        "(x + z + h)**2",
        "C(code) + log(x) + I(x**2) + np.sqrt(z + 1)",
        "center(x) + scale(z)",
        "poly(x, 3) + bs(z, df=4)",
    ],
)
def test_matrix_and_labels_are_formulaics(table, side):
    design = read_model(table, f"a + b ~ {side}").design
    expected = formulaic.model_matrix(side, table)
    assert sorted(design.terms) == sorted(expected.columns)
    np.testing.assert_allclose(design.matrix(table), expected[design.terms], atol=1e-12)
    np.testing.assert_allclose(design.matrix(table.iloc[:2]), design.matrix(table)[:2])


def test_every_form_of_a_model_agrees(table):
    forms = ["A + b ~ X + G", (["a", "B"], ["x", "g"]), {"a": "x + g", "b": ["x", "g"]}]
    for model in (read_model(table, form) for form in forms):
        assert model.responses == ["a", "b"]
        assert model.design.terms == ["Intercept", "x", "g[T.q]", "g[T.r]"]
        assert model.design.groups == {"Intercept": [0], "x": [1], "g": [2, 3]}
        assert model.common


def test_each_response_has_its_own_terms(table):
    model = read_model(table, {"a": "x", "b": "b ~ z + x - 1"})
    assert model.equations == [[0, 1], [2, 1]]
    assert not model.common


def test_default_responses_skip_text_and_ids_aloud(table):
    with pytest.warns(
        DataWarning, match=r"'g' .category.; 'h' .yes/no.; 'code' .code.; 'id' .row id"
    ):
        model = read_model(table.assign(id=np.arange(60.0)), (None, ["x"]))
    assert model.responses == ["a", "b", "z"]


def test_dot_is_every_other_column(table):
    assert read_model(table, "a + b ~ . - z", reserved=["code"]).design.columns == ["x", "g", "h"]


def test_base_levels_and_declared_codes(table):
    table.loc[0, "code"] = np.nan
    design = read_model(table, "a ~ g + code", base={"G": "Q ", "code": "2"}).design
    assert design.terms[1:] == ["g[T.p]", "g[T.r]", "code[T.1]", "code[T.3]"]
    assert read_model(table, "a ~ code", categorical="code").design.levels == {"code": [1, 2, 3]}
    assert design.lacks(table).tolist() == [True] + [False] * 59
    assert np.isnan(design.matrix(table)).any(axis=1).tolist() == design.lacks(table).tolist()


@pytest.mark.parametrize(
    "name", ["net income", "a`b", "$x~{y}", "年龄", 7, "class", "Solar.R", "1"]
)
def test_any_name_works(table, name):
    odd = table.rename(columns={"x": name})
    quoted = "`" + str(name).replace("`", "``") + "`"
    for formula in [(["a"], [name]), f"a ~ {quoted}", f"a ~ I({quoted})"]:
        np.testing.assert_array_equal(read_model(odd, formula).design.matrix(odd)[:, 1], table.x)


def test_names_and_powers_as_r_writes_them(table):
    odd = table.rename(columns={"x": "Solar.R", "z": "yield"})
    x = read_model(odd, "a ~ log(Solar.R) + I((yield + 1)^2 + 1) + I(b > 3)").design.matrix(odd)
    np.testing.assert_allclose(x.T[1:], [np.log(table.x), (table.z + 1) ** 2 + 1, table.b > 3])


def test_levels_that_differ_in_case_are_one(table):
    typed = table.assign(h=table.h.mask(table.index == table.h.eq("yes").idxmax(), "Yes "))
    with pytest.warns(DataWarning, match="'yes' and 'Yes '"):
        design = read_model(typed, "a ~ h").design
    np.testing.assert_array_equal(design.matrix(typed)[:, 1], table.h == "yes")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a ~ print(x)", "cannot call 'print'"),
        ("a ~ x.sum()", "not allowed"),
        ("a ~ I([v for v in x])", "cannot be read"),
        ("a ~ I(x[0])", "not allowed"),
        ("a ~ C(g, levels=['p'])", "not allowed"),
        ("a ~ x +* (", "cannot be read"),
        ("a ~ x | g", "cannot be read"),
        ("a ~ x + x^2", r"write I\(x\*\*2\)"),
        ("a ~ (x + z + log(b) + g)**30", "Too many products"),
        ("a + b", "must have one ~"),
        ("log(a) ~ x", "left side"),
        ("a ~ codes", "Did you mean 'code'"),
        ("a ~ a", "both a response and a regressor"),
        ("a ~ log(x - 3)", "not a finite number in data row"),
        ("a ~ log(g)", "'g' must hold numbers"),
        ("a ~ name", "like an id"),
        ("a ~ student_id", "looks like an id"),
        ("a ~ one", "is always 'k'"),
        ("a ~ stray", "«oops» in data row 4"),
        (3, "must be text"),
    ],
)
def test_bad_formulas_are_explained(table, formula, message):
    table = table.assign(name=[f"n{i}" for i in range(60)], student_id=range(60), one="k")
    table["stray"] = table.x.astype("str").mask(table.index == 3, "oops")
    with pytest.raises(InputError, match=message):
        read_model(table, formula).design.matrix(table)


def test_unseen_level_and_base_are_named(table):
    with pytest.raises(InputError, match="'g' has the level «new»"):
        read_model(table, "a ~ g").design.matrix(pd.DataFrame({"G": ["p", "new"]}))
    with pytest.raises(InputError, match="no level 'new'"):
        read_model(table, "a ~ g", base={"g": "new"})


def test_too_many_levels_or_terms():
    table = pd.DataFrame({"y": 0.0, "g": np.arange(6000) % 600, "h": np.arange(6000) % 100})
    with pytest.raises(LimitError, match="levels in 'g'"):
        read_model(table, "y ~ C(g)")
    with pytest.raises(LimitError, match="terms"):
        read_model(table.assign(g=table.g % 99), "y ~ C(g)*C(h)")


def test_rank_check_names_the_terms(table):
    table = table.assign(total=table.x + table.z, flat=3.0, far=1e9 + table.x, tiny=1e-9 * table.z)

    def check(side):
        design = read_model(table, f"a ~ {side}").design
        check_rank(design.matrix(table), design.terms)

    check("far + tiny + g")
    with pytest.raises(InputError, match=r"'total' is aliased.* of 'x' and 'z'\."):
        check("x + g + z + total")
    with pytest.raises(InputError, match="'flat' is constant"):
        check("x + flat")


def test_a_base_level_that_a_response_lacks_is_named_as_the_cause():
    table = pd.DataFrame(
        {"y": [np.nan, 1, 2, 4, 3, 5], "z": [1.0, 3, 2, 5, 4, 7], "g": [*"abbccc"]}
    )
    with pytest.raises(
        InputError, match="base level of 'g' never occurs in the rows that have 'y'"
    ):
        uo.fit_ml(table, "y + z ~ g")
