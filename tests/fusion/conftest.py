import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unobserved as uo


@pytest.fixture(scope="session")
def hobbies():
    return uo.fusion.hobbies()


@pytest.fixture(scope="session")
def population():
    """Makes a synthetic survey in which one unmeasured taste links the two blocks."""

    def make(rows=3000, *, taste=0.0, left=3, right=4, seed=0):
        rng = np.random.default_rng(seed)
        people = pd.DataFrame(
            {
                "age": rng.uniform(18, 80, rows),
                "sex": rng.choice(["Female", "Male"], rows),
                "region": rng.choice(["east", "north", "south"], rows),
            }
        )
        x = np.c_[(people["age"] - 49) / 18, pd.get_dummies(people[["sex", "region"]])].astype(
            float
        )
        shared = rng.standard_normal((rows, 1))

        def block(prefix, count, strength):
            odds = rng.uniform(-1.2, 0.3, count) + x @ rng.normal(0, 0.45, (6, count))
            odds += strength * shared * rng.uniform(0.4, 1.2, count)
            return pd.DataFrame(rng.random(odds.shape) < expit(odds), dtype=int).add_prefix(prefix)

        b, m = block("b", left, abs(taste)), block("m", right, taste)
        return uo.fusion.Survey(pd.concat([people, b, m], axis=1), list(people), list(b), list(m))

    return make


@pytest.fixture
def files(population):
    """The left, right and jointly observed parts of a survey with dependence."""
    split = population(taste=1.0).split(0.2)
    return split.left.copy(), split.right.copy(), split.both.copy()


@pytest.fixture(scope="session")
def mixed(population):
    """Files with binary, many-level and continuous targets on each side, gaps, and weights."""
    rng = np.random.default_rng(1)
    survey = population(4000, taste=1.0, left=2, right=2)
    data = survey.data
    lean = data["b0"] + data["m0"] + data["age"] / 40
    data["brand"] = np.array(["a", "b", "c"])[np.digitize(lean + rng.normal(size=4000), [1.5, 2.8])]
    data["paper"] = np.array(["p", "q", "r"])[np.digitize(lean + rng.normal(size=4000), [1.2, 3])]
    data["spend"] = 50 + 10 * lean + rng.normal(0, 8, 4000)
    data["minutes"] = rng.gamma(2 + lean)
    for name in ("b1", "m1", "brand", "minutes", "age", "region"):
        data[name] = data[name].mask(rng.random(4000) < 0.08)
    data["w"] = rng.uniform(0.3, 3, 4000)
    sides = ["b0", "b1", "brand", "spend"], ["m0", "m1", "paper", "minutes"]
    return uo.fusion.Survey(data, survey.common, *sides).split(0.25)
