import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from unobserved.core.sample import read_sample
from unobserved.imputation.completed import DrawnTables, Imputations
from unobserved.imputation.summaries import compare_columns


def test_means_and_shares_are_those_of_pooled_weighted_fits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"w": rng.gamma(4, size=90), "g": np.arange(90) % 15})
    gaps = np.arange(90) < 30
    x, k = rng.normal(size=90), rng.choice(["a", "b"], 90)
    tables = [
        table.assign(
            x=np.where(gaps, rng.normal(2, size=90), x), k=np.where(gaps, rng.permutation(k), k)
        )
        for _ in range(5)
    ]
    done = Imputations(tables, pd.DataFrame({"x": gaps, "k": gaps}))
    found = compare_columns(done, sample=read_sample(table, weights="w", cluster="g"))
    assert found["level"].tolist() == ["", "a", "b"]
    assert found["observed"][0] == pytest.approx(np.average(x[30:], weights=table.w[30:]))
    for row, response in [(0, "x"), (2, "I(1.0 * (k == 'b'))")]:
        pooled = done.pool(
            lambda t, y=response: smf.wls(f"{y} ~ 1", t, weights=t.w).fit(
                cov_type="cluster", cov_kwds={"groups": t.g}
            )
        )
        assert found["estimate"][row] == pytest.approx(pooled.estimate.item())
        assert found["se"][row] == pytest.approx(pooled.se.item())


def test_tables_are_built_from_their_draws():
    table = pd.DataFrame({"x": [1.0, np.nan], "k": ["a", "b"]})
    tables = DrawnTables(table, {"x": np.array([1])}, {"x": np.array([[5.0], [6.0]])}, 2)
    assert Imputations(tables, table.isna()).stacked()["x"].tolist() == [1, 5, 1, 6]
    assert table["x"].isna()[1]
