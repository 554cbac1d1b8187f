"""What follows a fit: multiple imputations, new rows, pipelines, validation and figures."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import unobserved as uo
from unobserved.compositions import clr, cross_validate, mean_distance, study
from unobserved.figures import compositions as figures
from unobserved.imputation.pooling import rubin


def test_pooled_intervals_cover_the_true_mean():
    hits = []
    for seed in range(60):
        values, hidden = study.simulate(0.5, 0.3, rows=60, rng=seed)
        tables = uo.impute_parts(np.where(hidden, np.nan, values)).impute(5, rng=seed)
        z = np.array([clr(table.to_numpy()) for table in tables])
        pooled = rubin(z.mean(axis=1), z.var(axis=1, ddof=1) / 60, df=59, level=0.9).tidy()
        hits += list((pooled["lower"] < 0) & (pooled["upper"] > 0))
    assert 0.84 < np.mean(hits) < 0.96


@pytest.mark.parametrize("total", [None, 100])
def test_draws_keep_the_spread_the_limits_and_the_total(lognormal, total):
    table, hidden = lognormal(rows=600, missing=0.3, total=total)
    limit = table["p0"].quantile(0.3)
    given = table.assign(p0=table["p0"].mask(table["p0"] < limit, 0)).mask(hidden)
    found = uo.impute_parts(given, limits={"p0": limit})
    tables = found.impute(4)
    assert found.method == "auto"
    for each in tables:
        assert_frame_equal(each.mask(found.filled), given.mask(found.filled), check_exact=True)
        assert each["p0"][given["p0"] == 0].between(0, limit, inclusive="neither").all()
        assert total is None or np.allclose(each.sum(axis=1), total)
    assert_allclose(clr(pd.concat(tables)).std(), clr(table).std(), rtol=0.08)
    assert_frame_equal(found.impute(4)[3], tables[3])
    assert not tables[0].equals(tables[1])


def test_imputations_pool_a_regression(lognormal):
    import statsmodels.api as sm

    def fit(table):
        return sm.OLS(np.log(table["p0"]), sm.add_constant(np.log(table["p1"]))).fit()

    table, hidden = lognormal(rows=100)
    pooled = uo.impute_parts(table.mask(hidden)).impute(10).pool(fit)
    assert (abs(pooled.estimate - fit(table).params) < 2 * pooled.se).all()


def test_new_rows_are_filled_from_the_fit_alone(lognormal):
    table, hidden = lognormal(rows=400, total=100)
    gappy = table.mask(hidden)
    fitted = pickle.loads(pickle.dumps(uo.impute_parts(gappy[:300])))
    assert_frame_equal(fitted.apply(gappy[:300]).data, fitted.data)
    new = fitted.apply(gappy[300:].iloc[:, ::-1]).data[table.columns]
    own = mean_distance(table[:300], fitted.data, hidden[:300])
    assert mean_distance(table[300:], new, hidden[300:]) < 1.5 * own
    row = gappy[300:][hidden[300:].sum(axis=1) > 1][:1]
    assert_allclose(fitted.apply(row).data, new.loc[row.index])


def test_new_rows_keep_limits_and_need_their_own_totals(lognormal):
    table, _ = lognormal()
    fitted = uo.impute_parts(table, limits={"p0": 0.01}, total=table.sum(axis=1))
    new = table[:2].assign(p0=0)
    with pytest.raises(uo.InputError, match="row by row"):
        fitted.apply(new)
    assert (fitted.apply(new, total=None).data["p0"] < 0.01).all()


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_a_scikit_learn_pipeline(lognormal, convert):
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    table, hidden = lognormal(rows=120)
    steps = uo.compositions.PartsImputer(method="em"), FunctionTransformer(clr), LinearRegression()
    pipeline = make_pipeline(*steps)
    x, y = convert(table.mask(hidden)), clr(table)["p0"]
    assert cross_val_score(pipeline, x, y, cv=3, error_score="raise").mean() > 0.7


def test_cross_validation_predicts_the_real_error(lognormal):
    table, _ = lognormal(rows=600, parts=6)
    hidden = np.eye(6, dtype=bool)[np.arange(600) % 6] & (np.arange(600) < 300)[:, None]
    scores = cross_validate(table.mask(hidden), level=0.9).set_index("method")
    real = mean_distance(table, uo.impute_parts(table.mask(hidden)).data, hidden)
    assert scores.loc["auto", "estimate"] == pytest.approx(real, rel=0.25)
    assert scores.loc["auto", "estimate"] < scores.loc["knn", "estimate"]
    assert 0.83 < scores.loc["em", "coverage"] < 0.97


def test_cross_validation_says_which_methods_cannot_run(lognormal):
    table, hidden = lognormal(rows=15, parts=30)
    scores = cross_validate(table.mask(hidden)).set_index("method")
    assert "donors" in scores.loc["knn", "problem"]
    assert scores.loc["auto", "estimate"] > 0


def test_figures_mark_imputed_rows_and_take_any_name(gappy):
    found = uo.impute_parts(gappy.rename(columns={"cornite": "cost_$_per_$"}))
    marked = found.filled.any(axis=1)
    for draw in (figures.biplot, figures.ternary):
        figure = draw(found.data, marked=marked)
        sizes = [len(points.get_offsets()) for points in figure.axes[0].collections]
        assert sizes == [(~marked).sum(), marked.sum()]
    for draw in (figures.unrecorded, figures.filled):
        labels = [label.get_text() for label in draw(found).axes[0].get_yticklabels()]
        assert sorted(labels) == sorted(found.parts[1:])


def test_scikit_learns_own_checks():
    from sklearn.utils.estimator_checks import check_estimator

    # The checks shift their data to a least value of zero, and one has rows of nothing but zeros.
    imputer = uo.compositions.PartsImputer(zeros="keep")
    results = check_estimator(imputer, on_fail=None, on_skip=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    assert len(results) > 40
    assert failed <= {"check_estimators_dtypes"}


def test_a_biplots_labels_never_overprint(lognormal):
    table = lognormal(parts=15)[0]
    table.iloc[:, :9] = table.iloc[:, :9] ** 0.05 * table[["p0"]].to_numpy()  # arrows in a bunch
    figure = figures.biplot(table.add_prefix("share of "))
    figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in figure.axes[0].texts if text.get_text()]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
