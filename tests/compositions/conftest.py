import numpy as np
import pandas as pd
import pytest

import unobserved as uo


@pytest.fixture
def hongite():
    return uo.example("hongite")


@pytest.fixture
def gappy(request):
    """Hongite with a fifth of its cells missing."""
    return pd.read_csv(request.config.rootpath / "tests/reference/hongite_20_r0_input.csv")


@pytest.fixture(scope="session")
def lognormal():
    """Makes a synthetic table of correlated parts, and a mask that leaves each row two of them."""

    def make(rows=80, parts=5, missing=0.15, seed=0, total=None):
        rng = np.random.default_rng(seed)
        logs = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, parts)) * 0.6
        values = np.exp(logs + 0.3 * rng.normal(size=(rows, parts)))
        if total:
            values *= total / values.sum(axis=1, keepdims=True)
        hidden = rng.random(values.shape) < missing
        hidden[hidden.sum(axis=1) > parts - 2] = False
        return pd.DataFrame(values).add_prefix("p"), hidden

    return make
