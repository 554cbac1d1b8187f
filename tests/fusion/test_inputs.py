"""Files as people have them, and what is refused."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.core.errors import DataWarning, LimitError
from unobserved.figures import fusion as figures


def test_spellings_are_matched_and_reported(files):
    left, right, _ = files
    messy = right.assign(sex=right["sex"].replace({"Male": "male "})).rename(columns={"age": "AGE"})
    with pytest.warns(DataWarning) as caught:
        fit = uo.fuse(left, messy, ["Age", "sex", "region"])
    said = " ".join(str(each.message) for each in caught)
    assert "'age' and 'AGE'" in said and "'Male'" in said and "'male '" in said
    pd.testing.assert_frame_equal(fit.conditional, uo.fuse(left, right).conditional)


@pytest.mark.parametrize("level", ["abroad", "west"])
def test_a_level_in_one_file_is_reported_and_gets_the_average(level):
    left = pd.DataFrame(
        {"g": ["east"] * 100 + ["north"] * 100, "b": [1] * 20 + [0] * 100 + [1] * 80}
    )
    right = pd.DataFrame({"g": ["east", "north", "north", level] * 50, "m": [0, 0, 0, 1] * 50})
    with pytest.warns(DataWarning, match=f"'{level}' in 25.00% of the right file"):
        fit = uo.fuse(left, right, method="direct")
    assert fit.conditional.iloc[0, 0] == pytest.approx(0.5)  # neither 0.2 nor 0.8
    assert fit.comparison.loc[0, ["left_only", "right_only"]].tolist() == [0, 0.25]


def test_a_level_of_one_row_is_noted_without_a_warning(files):
    right = stray(files[1], "region", "abroad")
    assert "'abroad' in 0.08% of the right file" in uo.fuse(files[0], right).describe()


def test_a_range_in_one_file_is_reported(files):
    left, right, _ = files
    left = left.query("age < 60")
    share = np.mean(~right["age"].between(left["age"].min(), left["age"].max()))
    with pytest.warns(DataWarning, match=f"'age' lies outside.*{share:.2%} of the right"):
        comparison = uo.fuse(left, right).comparison.set_index("variable")
    assert comparison.loc["age", "right_only"] == pytest.approx(share)
    assert comparison.loc["age", "p_value"] < 1e-6 < comparison.loc["sex", "p_value"]


def test_the_comparison_is_pearsons(files):
    from scipy.stats import chi2_contingency

    left, right, _ = files
    counts = [table["region"].value_counts().sort_index() for table in (left, right)]
    ours = uo.fuse(left, right).comparison.set_index("variable").loc["region"]
    assert ours["p_value"] == pytest.approx(chi2_contingency(counts).pvalue)
    assert ours["difference"] == pytest.approx(
        abs(counts[0] / len(left) - counts[1] / len(right)).sum() / 2
    )


@pytest.mark.parametrize(
    "no, yes, dtype",
    [
        ("No", "Yes", "str"),
        ("no ", "YES", "category"),
        ("FALSE", "TRUE", object),
        (False, True, bool),
        (False, True, "boolean"),
        (0, 1, float),
        (0, 1, "Int8"),
        ("否", "是", "str"),
    ],
)
def test_codings_of_yes_agree(files, no, yes, dtype):
    left, right, both = files
    recoded = left.assign(b0=left["b0"].map({0: no, 1: yes}).astype(dtype))
    fit = uo.fuse(recoded, right, both=both)
    pd.testing.assert_frame_equal(fit.tidy(), uo.fuse(left, right, both=both).tidy())
    assert set(fit.fused()["b0"]) == {no, yes}


@pytest.mark.parametrize("method", ["joint", "pooled", "lambda"])
def test_one_and_two_are_both_labelled(files, method):
    left, right, both = files
    expected = uo.fuse(left, right, both=both, method=method).conditional
    left, both = (table.assign(b0=2 - table["b0"]) for table in (left, both))
    found = uo.fuse(left, right, both=both, method=method).conditional
    assert list(found.index) == ["b0=1", "b0=2", "b1", "b2"]
    np.testing.assert_allclose(found.drop("b0=2"), expected, atol=1e-6)


@pytest.mark.parametrize(
    "method", ["joint", "direct", "pooled", "lambda", "hotdeck", "nearest", "imputation"]
)
def test_a_medium_that_nobody_saw_is_undefined(files, method):
    left, right, both = files
    with pytest.warns(DataWarning, match="'nobody' is never chosen"):
        fit = uo.fuse(left, right.assign(nobody=0), both=both.assign(nobody=0), method=method)
    cells = fit.tidy().set_index("right")
    assert cells.loc["nobody"].drop(columns="left").isna().all().all()
    assert np.isfinite(cells.drop("nobody").drop(columns="left")).all().all()
    assert fit.lift["nobody"].isna().all() and (fit.joint["nobody"] == 0).all()
    assert "nobody" not in set(fit.rank()["right"]) and len(fit.fused()) == len(right)


def test_an_amount_of_either_sign_has_only_a_correlation(files):
    left, right, _ = files
    with pytest.warns(DataWarning, match="'mood'.*correlation"):
        fit = uo.fuse(left, right.assign(mood=right["age"] - 50))
    assert fit.conditional["mood"].isna().all()
    assert fit.correlation.loc["b0", "mood"] == pytest.approx(
        left["b0"].corr(left["age"]), abs=0.02
    )


def test_identifiers_are_neither_targets_nor_common(files):
    left, right, _ = files
    rng = np.random.default_rng(0)
    more = left.assign(
        ID=rng.permutation(len(left)), person=rng.permutation(len(left)) + 5000, blank=np.nan
    )
    other = right.assign(id=np.arange(len(right)), code=[f"R{at}" for at in range(len(right))])
    fit = uo.fuse(more, other)
    pd.testing.assert_frame_equal(fit.conditional, uo.fuse(left, right).conditional)
    assert set(fit.unused) == {"ID", "person", "code", "blank"} and "'person'" in fit.describe()
    with pytest.raises(uo.InputError, match="'ID' is an identifier"):
        uo.fuse(more, other, ["age", "id"])


def test_targets_can_be_named_and_retyped(files):
    _, _, both = files
    both = both.assign(visits=both["b0"] + both["b1"], zone=np.arange(len(both)) % 15)
    fit = uo.fuse(
        both,
        both,
        ["age", "zone"],
        left_targets=["VISITS", "b2"],
        right_targets="m1",
        continuous="visits",
        categorical=["Zone"],
    )
    assert list(fit.joint.index) == ["visits", "b2"] and list(fit.joint.columns) == ["m1"]
    assert "zone=14" in fit.coef.columns


def test_any_column_name_works_in_tables_and_figures(files):
    names = {
        "age": "a `b` $x_$",
        "sex": 7,
        "region": "{{< env HOME >}}",
        "b0": 0,
        "b1": "<b>=1",
        "m0": "é @x",
        "m1": "left",
    }
    left, right, both = (table.rename(columns=names) for table in files)
    fit = uo.fuse(left, right, both=both)
    assert list(fit.joint.index) == [0, "<b>=1", "b2"]
    np.testing.assert_allclose(fit.conditional, uo.fuse(*files[:2], both=files[2]).conditional)
    assert "<b>" not in fit._repr_html_()
    drawn = [
        draw(fit) for draw in (figures.files, figures.explained, figures.calibration, figures.lift)
    ]
    drawn += [figures.best_media(fit, fit.rank()), figures.fidelity(fit.fidelity(), by=7)]
    assert all(figure._repr_png_()[0].startswith(b"\x89PNG") for figure in drawn)
    assert "a `b` $x_$: " in drawn[0].axes[0].get_yticklabels()[0].get_text()


def test_ticks_with_blanks_are_pointed_out(files):
    with pytest.warns(DataWarning, match="'b0' is always '1' or blank"):
        uo.fuse(files[0].assign(b0=files[0]["b0"].replace(0, np.nan)), files[1])


def test_free_text_is_never_a_target(files):
    left, right, _ = files
    email = [f"person{at}@example.org" if at < 12 else None for at in range(len(left))]
    with pytest.warns(DataWarning, match="Left out.*'contact'"):
        fit = uo.fuse(left.assign(contact=email), right)
    assert fit.unused == {"contact": "free text"} and "contact" not in fit.fused()
    with pytest.raises(uo.InputError, match="'contact' is free text") as refusal:
        uo.fuse(left.assign(contact=email), right, left_targets=["b0", "contact"])
    assert "@" not in str(refusal.value)


def test_polars_and_a_bad_seed(files):
    polars = pytest.importorskip("polars")
    fit = uo.fuse(*map(polars.from_pandas, files[:2]))
    pd.testing.assert_frame_equal(fit.conditional, uo.fuse(*files[:2]).conditional)
    with pytest.raises(uo.InputError, match="rng must be"):
        fit.fused(rng=-1)


def stray(table, name, value):
    column = table[name].astype(object)
    column.iloc[5] = value
    return table.assign(**{name: column.infer_objects()})


@pytest.mark.parametrize(
    "options, message",
    [
        (lambda t: {"method": "poold"}, "Did you mean 'pooled'"),
        (lambda t: {"method": "lambda"}, "answered both"),
        (lambda t: {"learner": "forest"}, "boosting"),
        (lambda t: {"method": "nearest", "learner": "boosting"}, "donors"),
        (lambda t: {"common": ["agee"]}, "Did you mean 'age'"),
        (lambda t: {"common": ["age", "b0"]}, "right file has no column 'b0'"),
        (lambda t: {"common": ["age"], "left_targets": ["age"]}, "both common and a target"),
        (lambda t: {"left": t[0][["b0"]]}, "need a common variable"),
        (lambda t: {"left": t[0][["age"]]}, "left file has no target"),
        (lambda t: {"left": t[0].iloc[:0]}, "no rows"),
        (lambda t: {"left": "left.csv"}, "read_table"),
        (lambda t: {"left": t[0].assign(sex=t[0]["sex"].str[0])}, "'sex' has no level in both"),
        (
            lambda t: {"left": t[0].assign(age=np.nan), "common": ["age"]},
            "'age' is empty in the left",
        ),
        (lambda t: {"left": t[0].assign(b0=np.nan), "left_targets": "b0"}, "'b0' is empty"),
        (lambda t: {"left": stray(t[0], "age", "forty")}, "'age' must hold numbers.*forty"),
        (lambda t: {"left": stray(t[0], "age", np.inf)}, "'age' is infinite"),
        (
            lambda t: {"left": t[0].assign(w=1), "weights": "w"},
            "right file has no column 'w'.*None",
        ),
        (
            lambda t: {"left": stray(t[0].assign(w=1), "w", -1), "weights": ["w", None]},
            "negative in data row",
        ),
        (lambda t: {"left": t[0].assign(w=0), "weights": ["w", None]}, "0 throughout"),
        (lambda t: {"weights": np.ones(5)}, "name of a column"),
        (lambda t: {"both": t[0]}, "none of the right targets"),
        (lambda t: {"both": t[2].drop(columns="sex")}, "both file has no column 'sex'"),
        (lambda t: {"both": t[2].assign(b0=t[2]["b0"] + 1)}, "'b0' is coded '0' and '1'"),
        (lambda t: {"both": t[2].assign(b0=np.nan, b1=np.nan, b2=np.nan)}, "answers on both sides"),
        (lambda t: {"categorical": "agee"}, "Did you mean 'age'"),
        (lambda t: {"level": 95}, "level"),
        (lambda t: {"rho": 2}, "rho"),
        (lambda t: {"alpha": -1}, "alpha"),
    ],
)
def test_bad_input_is_refused_with_its_cause(files, options, message):
    with pytest.raises(uo.InputError, match=message):
        uo.fuse(**{"left": files[0], "right": files[1], **options(files)})


def test_limits(files):
    left, right, _ = files
    towns = [f"town {at % 400}" for at in range(len(left))]
    with pytest.raises(LimitError, match="levels in 'town'"):
        uo.fuse(left.assign(town=towns), right, categorical="town")
    wide = pd.concat([left, pd.DataFrame(np.eye(len(left), 1001, dtype=int), left.index)], axis=1)
    with pytest.raises(LimitError, match="target labels"):
        uo.fuse(wide, right)
    with pytest.raises(LimitError, match="draws"):
        uo.fuse(left, right, draws=10**9)
