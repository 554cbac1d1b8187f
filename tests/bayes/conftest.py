import numpy as np
import pandas as pd
import pytest

import unobserved as uo


@pytest.fixture(scope="session")
def simulate():
    """Responses y0, y1, ... with correlations ρ^|i − j| and a slope of 1 on x."""

    def make(n, p, *, seed=0, rho=0.5, gaps=0.0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n, 1))
        cov = rho ** np.abs(np.subtract.outer(range(p), range(p)))
        y = x + rng.normal(size=(n, p)) @ np.linalg.cholesky(cov).T
        y[rng.random(y.shape) < gaps] = np.nan
        names = [f"y{j}" for j in range(p)]
        return pd.DataFrame(y, columns=names).assign(x=x), (names, ["x"])

    return make


@pytest.fixture(scope="session")
def hsb():
    return uo.example("hsb600")


@pytest.fixture(scope="session")
def fit(hsb):
    return uo.fit_bayes(hsb, "read + write + math ~ ses + locus", base={"ses": "low"})
