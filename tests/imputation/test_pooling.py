import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from unobserved.core.errors import InputError
from unobserved.imputation.pooling import Imputations, rubin, with_values


def test_rubins_rules_by_hand():
    pooled = rubin([13, 14, 15, 16, 17], [3, 4, 5, 6, 7]).tidy().iloc[0]
    assert (pooled.estimate, pooled.se**2, pooled.df) == pytest.approx((15, 8, 256 / 9))
    observed = 21 / 23 * 20 * 5 / 8
    small = rubin([13, 14, 15, 16, 17], [3, 4, 5, 6, 7], df=20)
    assert small.df.iloc[0] == pytest.approx(1 / (9 / 256 + 1 / observed))


@pytest.mark.parametrize("df", [np.inf, 30])
def test_no_variance_between_imputations_is_never_nan(df):
    tidy = rubin([0.1] * 3, [4] * 3, df=df).tidy()
    assert tidy.notna().all(axis=None)
    assert tidy.se[0] == 2
    assert tidy.upper[0] == pytest.approx(0.1 + 2 * 1.96, rel=0.05)


def test_one_imputation_cannot_be_pooled():
    with pytest.raises(InputError, match="at least 2"):
        rubin([1], [1])


@pytest.fixture
def completed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=80), "k": rng.integers(3, size=80), "y": np.nan})
    tables = tuple(with_values(table, ["y"], rng.normal(size=(80, 1))) for _ in range(4))
    return Imputations(tables, table[["y"]].isna())


def test_pool_takes_statsmodels_fits(completed):
    fits = [smf.ols("y ~ x", table).fit() for table in completed]
    expected = rubin([fit.params for fit in fits], [fit.bse**2 for fit in fits], df=78)
    pooled = completed.pool(lambda table: smf.ols("y ~ x", table))
    pd.testing.assert_frame_equal(pooled.tidy(), expected.tidy())
    assert pooled.tidy().term.tolist() == ["Intercept", "x"]
    assert len(completed.pool(lambda table: smf.mnlogit("k ~ y", table).fit(disp=0)).tidy()) == 4
    with pytest.raises(InputError, match="no `params`"):
        completed.pool(len)


def test_completed_tables_stack_and_summarise(completed):
    assert completed.stacked().imputation.value_counts().to_dict() == dict.fromkeys(range(1, 5), 80)
    np.testing.assert_allclose(completed.tidy().estimate, sum(t.y for t in completed) / 4)
