import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from unobserved.core.errors import InputError
from unobserved.imputation.completed import Imputations, with_values
from unobserved.imputation.pooling import rubin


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


def test_few_degrees_of_freedom_and_large_gaps_still_give_a_usable_interval():
    tidy = rubin([0, 3, 6], [1, 1, 1], df=3).tidy().iloc[0]
    assert (tidy.upper - tidy.estimate) / tidy.se == pytest.approx(12.706, abs=1e-3)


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


REFERENCE = Path(__file__).parents[1] / "reference"
MICE = json.loads((REFERENCE / "pool.json").read_text())


@pytest.fixture
def mice_tables():
    tables = tuple(t for _, t in pd.read_csv(REFERENCE / "pool_tables.csv").groupby(".imp"))
    return Imputations(tables, tables[0].isna())


@pytest.mark.parametrize(
    ("case", "fit"),
    [
        ("linear", lambda t: smf.ols("chl ~ C(age) + bmi", t)),
        ("logit", lambda t: smf.logit("I(hyp - 1) ~ bmi", t).fit(disp=0)),
    ],
)
def test_pool_agrees_with_mice(mice_tables, case, fit):
    pooled, expected = mice_tables.pool(fit), pd.DataFrame(MICE[case])
    ours = [pooled.estimate, np.diag(pooled.vcov), pooled.df, pooled.missing_information]
    np.testing.assert_allclose(np.transpose(ours), expected.drop(columns="term"), rtol=1e-6)
    np.testing.assert_allclose(np.log(pooled.odds_ratios().upper[1]), pooled.tidy().upper[1])


def test_d1_agrees_with_mice(mice_tables):
    pooled = mice_tables.pool(lambda t: smf.ols("chl ~ C(age) + bmi", t))
    for terms in ["age", "C(AGE)", ["C(age)[T.2]", "C(age)[T.3]"]]:
        assert pooled.test(terms).tidy().iloc[0].to_dict() == pytest.approx(MICE["d1"], rel=1e-6)
    fits = [smf.ols("chl ~ C(age) + bmi", t).fit() for t in mice_tables]
    large = rubin([fit.params for fit in fits], [fit.cov_params() for fit in fits]).test("age")
    assert large.tidy().iloc[0].to_dict() == pytest.approx(MICE["d1_large"], rel=1e-6)
    with pytest.raises(InputError, match="no term 'agee'"):
        pooled.test("agee")
    with pytest.raises(InputError, match="no covariance matrices"):
        rubin([fit.params for fit in fits], [fit.bse**2 for fit in fits]).test("age")


@pytest.fixture
def twins():
    """Two equal tables of 8 clusters, whose pooled fit must be the fit to either."""
    rng = np.random.default_rng(1)
    g = np.arange(200) % 8
    table = pd.DataFrame({"g": g, "x": rng.normal(size=200), "w": rng.normal(size=8)[g]})
    table["y"] = table.x + rng.normal(0, 4, 8)[g] + rng.normal(0, 3, 200)
    table["k"] = np.digitize(table.y, [-2, 2]) * 10 + 10
    return Imputations((table, table), table.isna())


def test_a_mixed_model_pools_its_variance_and_counts_its_groups(twins):
    fit = smf.mixedlm("y ~ x + w", twins[0], groups="g").fit()
    pooled = twins.pool(lambda t: fit)
    assert pooled.estimate["g Var"] == pytest.approx(fit.cov_re.iloc[0, 0])
    assert pooled.se["x"] == pytest.approx(fit.bse["x"])
    assert pooled.df["w"] < 6 < 150 < pooled.df["x"]


@pytest.mark.parametrize(
    "fit",
    [
        lambda t: smf.ols("y ~ x", t).fit(cov_type="cluster", cov_kwds={"groups": t.g}),
        lambda t: smf.ols("y ~ x", t).fit().get_robustcov_results("cluster", groups=t.g),
        lambda t: smf.poisson("k ~ x", t).fit(cov_type="cluster", cov_kwds={"groups": t.g}, disp=0),
        lambda t: smf.gee("y ~ x", "g", t),
    ],
)
def test_clustered_fits_keep_their_names_and_few_degrees_of_freedom(twins, fit):
    assert twins.pool(fit).df.to_dict() == pytest.approx({"Intercept": 5.6, "x": 5.6})


def test_outcomes_and_hazards_keep_their_names(twins):
    fit = smf.mnlogit("k ~ x", twins[0]).fit(disp=0)
    pooled = twins.pool(lambda t: fit)
    assert pooled.estimate["x"].to_dict() == dict(zip(["20", "30"], fit.params.loc["x"]))
    np.testing.assert_allclose(pooled.se["x"], fit.bse.loc["x"])
    assert pooled.test("x").df1 == 2
    assert twins.pool(lambda t: smf.phreg("k ~ x + w", t)).tidy().term.tolist() == ["x", "w"]


def test_fits_that_lose_rows_are_refused(completed):
    gappy = Imputations(tuple(t.assign(z=t.x.where(t.k > 0)) for t in completed), completed.imputed)
    for fit in [
        lambda t: smf.ols("y ~ z", t),
        lambda t: smf.mixedlm("I(y + 9 * k) ~ z", t, groups="k", missing="drop"),
    ]:
        with pytest.raises(InputError, match=r"left out \d+ rows, as 'z' still has gaps"):
            gappy.pool(fit)
    with pytest.raises(InputError, match="do not describe the same cases"):
        completed.pool(lambda t: smf.ols("y ~ x", t[t.y > 0]))
    assert len(completed.pool(lambda t: smf.ols("y ~ x", t[t.k > 0])).tidy()) == 2


def test_drawn_categories_are_summarised():
    tables = tuple(pd.DataFrame({"g": ["a", g], "x": [x, 1.0]}) for g, x in zip("bbc", [1.0, 2, 3]))
    done = Imputations(tables, pd.DataFrame({"g": [False, True], "x": [True, False]}))
    tidy = done.tidy()
    assert tidy.column.tolist() == ["x", "g"]
    assert (tidy.level[1], *tidy.estimate) == ("b", 2, pytest.approx(2 / 3))
    assert "3 completed tables, each with 2 cells drawn" in repr(done)


def test_nullable_columns_can_be_fitted_and_a_warning_comes_once(twins):
    tables = [t.assign(high=(t.x > 0).astype("boolean"), k=t.k.astype("Int64")) for t in twins]

    def fit(table):
        warnings.warn("alike", stacklevel=1)
        return smf.ols("k ~ high", table)

    with pytest.warns(UserWarning, match="alike") as caught:
        pooled = Imputations(tables, twins.imputed).pool(fit)
    assert len(caught) == 1
    assert pooled.estimate["Intercept"] == pytest.approx(twins[0].query("x <= 0").k.mean())
