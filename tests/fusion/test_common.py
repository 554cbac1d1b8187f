"""Common variables of any shape, against the table that parting a survey hid."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo


def parted(x, chances, rng):
    b, m = rng.random((2, len(x))) < chances
    return uo.fusion.Survey(pd.DataFrame({"x": x, "b": b, "m": m}), ["x"], ["b"], ["m"]).split()


def error(split, **options):
    fit = uo.fuse(split.left, split.right, **options)
    return abs(fit.conditional - split.actual).iloc[0, 0], fit.importance["shape"][0]


def test_codes_get_an_effect_each():
    rng = np.random.default_rng(0)
    x = rng.integers(20, size=6000)
    split = parted(3 * x, rng.choice([0.15, 0.85], 20)[x], rng)
    assert error(split)[0] < 0.025 and error(split, curves=False)[0] > 0.12


def test_a_step_gets_a_curve_and_a_line_stays_a_line():
    rng = np.random.default_rng(0)
    age = rng.uniform(18, 85, 6000)
    missed, shape = error(parted(age, np.where((age > 25) & (age < 65), 0.8, 0.02), rng))
    assert missed < 0.035 and shape == "curve"
    assert error(parted(age, 0.2 + age / 200, rng))[1] == "line"


@pytest.mark.parametrize("rows", [1, 60, 300])
@pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")
def test_wild_values_move_nothing_else(rows):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 4000)
    split = parted(age, 1 / (1 + np.exp((50 - age) / 8)), rng)
    clean = uo.fuse(split.left, split.right).conditional.iloc[0, 0]
    left = split.left.copy()
    left.iloc[:rows, 0] = 9999
    assert uo.fuse(left, split.right).conditional.iloc[0, 0] == pytest.approx(
        clean, abs=0.003 + rows / 1e4
    )


def test_importance_finds_the_variable_that_explains_both_sides():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(8000, 3)), columns=["noise", "one side", "both sides"])
    data["b"] = data["one side"] + data["both sides"] + rng.normal(0, 2**0.5, 8000)
    data["m"] = 20 + data["both sides"] + rng.normal(size=8000)
    left, right = data[::2].drop(columns="m"), data[1::2].drop(columns="b")
    table = uo.fuse(left.assign(b=left["b"] + 20), right).importance.set_index("variable")
    expected = {"both sides": [0.25, 0.5, 0.125**0.5], "one side": [0.25, 0, 0], "noise": [0, 0, 0]}
    for name, values in expected.items():
        found = table.loc[name, ["left_unique", "right_unique", "effect"]].astype(float)
        np.testing.assert_allclose(found, values, atol=0.03)
