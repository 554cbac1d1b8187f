import numpy as np
import pandas as pd
import pytest

import unobserved as uo


@pytest.fixture
def air():
    return uo.example("airquality")


@pytest.fixture
def simulate():
    """Correlated responses y0, y1, … that depend on x and g, with cells hidden at random."""

    def make(rows=300, columns=3, share=0.25, seed=0):
        rng = np.random.default_rng(seed)
        x, g = rng.normal(size=rows), rng.choice(list("abc"), rows)
        y = rng.normal(size=(rows, columns)) + (rng.normal(size=rows) + x + (g == "b"))[:, None]
        y[rng.random(y.shape) < share] = np.nan
        return pd.DataFrame(y).add_prefix("y").assign(x=x, g=g, z=rng.normal(size=rows))

    return make


@pytest.fixture
def loglik():
    """The log-likelihood as the textbook writes it, row by row."""

    def total(y, mean, cov):
        value = 0.0
        for residual in np.asarray(y) - mean:
            seen = ~np.isnan(residual)
            block, e = cov[np.ix_(seen, seen)], residual[seen]
            value -= (np.linalg.slogdet(2 * np.pi * block)[1] + e @ np.linalg.solve(block, e)) / 2
        return value

    return total
