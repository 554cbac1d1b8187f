"""`impute`: what survives, what values appear, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unobserved as uo
from unobserved.core.errors import ConvergenceWarning, DataWarning, InputError, LimitError
from unobserved.imputation.diagnostics import check_chains
from unobserved.imputation.fit import impute_responses

METHODS = ["auto", "linear", "normal"]


def hide(table, rng, share=0.2, keep=()):
    return table.mask((rng.random(table.shape) < share) & ~table.columns.isin(keep))


def mixed(n, rng):
    z = rng.normal(size=n)
    grade = np.digitize(z + rng.normal(size=n), [-1, 1])
    return pd.DataFrame(
        {
            "数": pd.array(rng.poisson(np.exp(z)), dtype="Int64"),
            7: pd.Categorical(rng.choice(["lo", "hi"], n), ["lo", "hi", "unused"]),
            "flag": pd.array(z > rng.normal(size=n), dtype="boolean"),
            "job": rng.choice(["cook", "clerk", "nurse"], n),
            "grade": np.array(["low", "medium", "high"])[grade],
            "rating": 1.0 + grade + rng.integers(3, size=n),
            "sex": rng.choice([1.0, 2.0], n),
            "pay": np.where(z > -0.5, rng.lognormal(3 + z).round(2) + 0.01, 0),
            "ozone": rng.lognormal(z).astype(np.float32),
            "share": 1 / (1 + np.exp(-3 * z)),
            "same": "only",
            "big": 1e9 + z + rng.normal(size=n),
        },
        index=np.resize(list("abc"), n),
    )


@pytest.mark.parametrize("method", METHODS)
def test_types_labels_and_observed_cells_survive_and_values_are_possible(method):
    rng = np.random.default_rng(0)
    table = hide(mixed(400, rng), rng)
    before = table.copy()
    done = uo.impute(table, imputations=2, method=method)
    pd.testing.assert_frame_equal(table, before)
    np.testing.assert_array_equal(done.imputed, table.isna())
    assert not done[0].equals(done[1])
    for each in done:
        assert each.notna().all(axis=None)
        pd.testing.assert_frame_equal(each.mask(table.isna().to_numpy()), table)
        for name in [7, "flag", "job", "grade", "rating", "sex", "same"]:
            assert each[name].isin(table[name].dropna()).all()
        assert (each[["数", "pay"]] >= 0).all(axis=None)
        assert (each["ozone"] > 0).all()
        assert each["share"].between(0, 1).all()
        np.testing.assert_allclose(each["pay"], each["pay"].round(2), atol=1e-9)


@pytest.mark.parametrize("method", METHODS[:2])
def test_an_amount_keeps_its_share_of_zeros(method):
    rng = np.random.default_rng(1)
    whole = mixed(2000, rng)[["pay", "big", "flag"]]
    done = uo.impute(hide(whole, rng, 0.3), imputations=3, method=method)
    assert (done.split("pay")[1] == 0).mean() == pytest.approx((whole["pay"] == 0).mean(), abs=0.05)


def test_ids_dates_and_text_are_carried_through():
    rng = np.random.default_rng(2)
    days = rng.integers(1000, size=200)
    table = pd.DataFrame(
        {
            "id": [f"P{j:04}" for j in range(200)],
            "note": [f"seen by doctor number {j} today" if j % 3 else None for j in range(200)],
            "day": pd.Timestamp("2020") + pd.to_timedelta(days, "D"),
            "empty": np.nan,
            "x": days + rng.normal(size=200),
            "answer": rng.choice(["yes", "no", "", "NA"], 200),
        }
    )
    table.loc[:40, "x"], table.loc[190:, "day"] = np.nan, pd.NaT
    with (
        pytest.warns(DataWarning, match="'NA' is taken as a gap"),
        pytest.warns(DataWarning, match=r"'note' \(text\); 'day' \(date\); 'empty'"),
    ):
        first = uo.impute(table, imputations=2)[0]
    pd.testing.assert_frame_equal(first.iloc[:, :4], table.iloc[:, :4])
    assert set(first["answer"]) == {"yes", "no"}
    assert np.abs(first["x"] - days).max() < 20  # the date informs it


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(2, 40), st.floats(0, 0.8), st.sampled_from(METHODS), st.booleans())
@pytest.mark.filterwarnings("ignore::unobserved.core.errors.UnobservedWarning")
def test_any_small_table_is_filled(rows, share, method, design):
    rng = np.random.default_rng(rows)
    table = hide(mixed(rows, rng), rng, share).assign(c=np.arange(rows) % 4, w=1 + rng.random(rows))
    options = {"cluster": "c", "weights": "w"} if design else {}
    done = uo.impute(table, imputations=2, method=method, iterations=2, **options)
    filled = done.imputed.columns
    assert done[1][filled].notna().all(axis=None)
    pd.testing.assert_frame_equal(done[1].mask(table.isna().to_numpy()), table)


def test_a_table_without_gaps_comes_back():
    table = mixed(30, np.random.default_rng(3))
    done = uo.impute(table, imputations=2)
    pd.testing.assert_frame_equal(done[1], table)
    assert "0 cells" in repr(done)


def test_more_columns_than_rows():
    rng = np.random.default_rng(4)
    whole = pd.DataFrame(rng.normal(size=(60, 1)) + rng.normal(size=(60, 120)) / 2)
    table = hide(whole, rng, 0.1, keep=range(10, 120))
    errors = (uo.impute(table, imputations=2)[0] - whole).to_numpy()[table.isna()]
    assert 0.5 < errors.std() < 1.2  # 0.71 from the true model, and 1.58 from the margin


@pytest.mark.parametrize("rows", [60, 600])
def test_sums_hold(rows):
    rng = np.random.default_rng(5)
    costs = pd.DataFrame(rng.lognormal([5, 4, 2], size=(rows, 3)).round(2), columns=list("abc"))
    hours = pd.DataFrame(rng.multinomial(24, [0.5, 0.3, 0.2], rows), columns=list("def"))
    ticks = pd.DataFrame(1 * (rng.random((rows, 3)) < [0.2, 0.5, 0.7]), columns=list("ghi"))
    whole = pd.concat([costs, hours, ticks], axis=1).assign(
        cost=costs.sum(axis=1), ticks=ticks.sum(axis=1), z=costs["a"] * rng.lognormal(size=rows)
    )
    table = hide(whole, rng, 0.25 if rows > 100 else 0.08)
    for each in uo.impute(table, imputations=3):
        np.testing.assert_allclose(each[list("abc")].sum(axis=1), each["cost"], atol=1e-6)
        assert (each[list("def")].sum(axis=1) == 24).all()
        assert (each[list("ghi")].sum(axis=1) == each["ticks"]).all()
        assert (each >= 0).all(axis=None)
        assert (each[list("defghi")] % 1 == 0).all(axis=None)
        np.testing.assert_allclose(each.mean(), whole.mean(), rtol=0.15)


def test_subtotals_hold():
    rng = np.random.default_rng(6)
    whole = pd.DataFrame(rng.gamma(3, 40, (800, 4)).round(), columns=list("abcd"))
    whole = whole.eval("ab = a + b\ncd = c + d\ntotal = ab + cd")
    for each in uo.impute(hide(whole, rng, 0.3), imputations=2):
        assert each.eval("ab == a + b and cd == c + d and total == ab + cd").all()
        assert (each >= 0).all(axis=None)


def test_a_method_and_predictors_for_a_column():
    rng = np.random.default_rng(7)
    x = rng.normal(size=500)
    table = hide(
        pd.DataFrame({"x": x, "y": x + rng.normal(size=500) / 5, "z": x**3}), rng, keep=["x"]
    )

    def median(task, rng):
        return np.full(len(task.new), np.median(task.y))

    done = uo.impute(table, imputations=2, method={"Z": median}, predictors={"y": []})
    assert (done.split("z")[1] == table["z"].median()).all()
    assert abs(np.corrcoef(done[0]["y"][table["y"].isna()], x[table["y"].isna()])[0, 1]) < 0.3
    assert done.chains["method"].to_dict() == {"y": "auto", "z": "median"}


def test_a_shift_moves_the_draws_by_its_amount():
    rng = np.random.default_rng(8)
    whole = mixed(3000, rng)[["big", "flag", "job", "pay"]]
    table, options = hide(whole, rng), {"imputations": 3, "method": "linear"}
    plain = uo.impute(table, **options)
    moved = uo.impute(
        table, shift={"big": 5, "job": {"Cook": np.log(4)}, "flag": -9, "pay": -1e6}, **options
    )
    np.testing.assert_allclose(moved.split("big")[1] - plain.split("big")[1], 5, atol=1e-3)
    assert (moved.split("job")[1] == "cook").mean() == pytest.approx(4 / 6, abs=0.05)
    assert moved.split("flag")[1].mean() < 0.02
    assert (moved.split("pay")[1] == 0).all()


def test_the_seed_decides():
    table = uo.example("airquality")
    a, b, c = (uo.impute(table, imputations=2, rng=seed)[1] for seed in (1, 1, 2))
    assert a.equals(b)
    assert not a.equals(c)


def test_the_check_finds_chains_that_stay_apart_or_drift():
    rng = np.random.default_rng(9)
    trace = rng.normal(size=(20, 8, 3, 2))
    trace[:, :, 1, 0] += 2 * rng.normal(size=(20, 1))
    trace[:, :, 2, 1] += np.arange(8) / 2
    rhat, settled = check_chains(trace)
    assert settled.tolist() == [True, False, False]
    assert rhat[0] < 1.15 < 1.5 < rhat[1]


def test_chains_that_cannot_settle_warn():
    rng = np.random.default_rng(10)
    table = hide(pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "y"]), rng)

    def runaway(task, rng):
        return 1.5 * task.new[:, 1] + 1

    with pytest.warns(ConvergenceWarning, match="had not settled"):
        done = uo.impute(table.mask(table["x"].isna(), axis=0), method=runaway, iterations=4)
    assert not done.converged
    assert done.trace.shape == (2 * 20 * 4, 5)


def test_responses_are_filled_where_the_design_is_whole():
    rng = np.random.default_rng(11)
    x = np.column_stack([np.ones(300), rng.normal(size=300)])
    table = hide(pd.DataFrame({"y": np.exp(x[:, 1]) + rng.random(300) / 10}), rng)
    truth, x[:20] = np.exp(x[:, 1]), np.nan
    first = impute_responses(table, ["y"], x, imputations=2)[0]["y"]
    assert first[:20].equals(table["y"][:20])
    assert (first[20:] > 0).all()
    assert np.median(np.abs(first - truth)[20:][table["y"][20:].isna()]) < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lineal"}, "Did you mean 'linear'"),
        ({"method": {"Ozon": "linear"}}, "Did you mean 'Ozone'"),
        ({"method": lambda task, rng: [1.0]}, "must return finite draws"),
        ({"predictors": ["Wind"]}, "column by column"),
        ({"shift": {"Ozone": "up"}}, "finite number"),
        ({"shift": {"Month": 1}, "kinds": {"Month": "code"}}, "whose log odds"),
        ({"shift": {"Day": 1}, "kinds": {"Day": "group id"}}, "not part of the imputation"),
        ({"imputations": 0}, "at least 1"),
        ({"iterations": 0.5}, "whole number"),
        ({"rng": "x"}, "rng must"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        uo.impute(uo.example("airquality"), **options)


def test_limits():
    with pytest.raises(LimitError, match="imputations"):
        uo.impute(uo.example("airquality"), imputations=10**6)
    with pytest.raises(InputError, match="nothing can be imputed"):
        uo.impute(pd.DataFrame({"x": [np.nan] * 3}))


def test_columns_never_seen_together_are_independent_given_the_rest():
    rng = np.random.default_rng(12)
    x = rng.normal(size=2000)
    a, b = x + rng.normal(size=(2, 2000))
    a[:1000], b[1000:] = np.nan, np.nan
    with pytest.warns(DataWarning, match="No row has both 'a' and 'b'"):
        done = uo.impute(pd.DataFrame({"x": x, "a": a, "b": b}), imputations=3)
    assert all(abs((t["a"] - x).corr(t["b"] - x)) < 0.1 for t in done)


@pytest.mark.parametrize("count", [5, 80])
def test_strata_inform_the_draws(count):
    rng = np.random.default_rng(13)
    strata = np.arange(800) % count
    y = 10 * rng.normal(size=count)[strata] + rng.normal(size=800)
    table = hide(pd.DataFrame({"h": strata, "y": y}), rng, keep=["h"])
    done = uo.impute(table, imputations=2, strata="h")
    assert (done[0]["y"] - y)[table["y"].isna()].std() < 2
    assert done.sample.cluster is None


def pupils(rng):
    school, room = np.repeat(np.arange(30), 20), np.repeat(np.arange(60), 10)
    boys, girls = rng.integers(100, 900, (2, 30))[:, school]
    whole = pd.DataFrame(
        {
            "score": rng.normal(size=30)[school] + rng.normal(size=600),
            "sector": rng.choice(["public", "private"], 30)[school],
            "teacher_age": rng.integers(25, 65, 60)[room],
            "boys": boys,
            "girls": girls,
            "enrolled": boys + girls,
        }
    )
    table = whole.mask(rng.random(whole.shape) < 0.2)
    table.loc[school < 4, ["sector", "teacher_age", "boys", "girls"]] = np.nan
    return table.assign(school_id=school + 101, class_id=room + 1001)


def test_by_default_a_column_that_is_constant_within_groups_stays_so():
    table = pupils(np.random.default_rng(0))
    with pytest.warns(UserWarning, match="'school_id' is used as the cluster"):
        done = uo.impute(table, imputations=2)
    for each in done:
        assert each.notna().all(axis=None)
        assert each.groupby("school_id")[["sector", "boys", "girls"]].nunique().max(axis=None) == 1
        assert each.groupby("class_id")["teacher_age"].nunique().max() == 1
        assert (each["boys"] + each["girls"] == each["enrolled"]).all()
    flat = uo.impute(table, imputations=1, cluster=None)
    assert flat.sample.cluster is None
    assert flat[0].groupby("class_id")["teacher_age"].nunique().max() > 1


def test_gaps_get_the_commonest_spelling_and_the_others_are_pointed_out():
    sex = ["male ", "FEMALE"] + ["Male", "Female", None] * 20
    table = pd.DataFrame({"sex": sex, "x": np.random.default_rng(0).normal(size=62)})
    with pytest.warns(UserWarning, match="taken as one level"):
        filled = uo.impute(table, imputations=1)[0]["sex"]
    assert set(filled[table["sex"].isna()]) == {"Male", "Female"}
    assert filled[:2].tolist() == sex[:2]


def test_a_total_that_was_mistyped_twice_is_still_the_sum():
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.integers(0, 40, (1000, 3)), columns=list("abc"))
    whole["total"] = whole.sum(axis=1) + 10 * (whole.index < 2)
    table = whole.mask((rng.random(whole.shape) < 0.15) & (whole.index >= 2)[:, None])
    done = uo.impute(table, imputations=1)[0]
    assert (done["total"] - done[list("abc")].sum(axis=1)).tolist() == [10, 10] + [0] * 998
