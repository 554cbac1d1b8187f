"""The corrected sandwich, against its definition, statsmodels and Welch's test."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, stats

from unobserved.core.errors import InputError
from unobserved.core.sample import Sample
from unobserved.core.sandwich import Leverage, least_squares_variance


def fitted(x, y, sample):
    fit = sm.WLS(y, x, 1.0 if sample.weights is None else sample.weights).fit()
    return fit, least_squares_variance(x, fit.resid[:, None], sample)


@pytest.mark.parametrize("rows", [12, 300])
def test_with_no_clusters_it_is_hc2(rows):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(rows), rng.exponential(size=(rows, 2))]
    sample = Sample(rows, rng.uniform(0.8, 1.2, rows))
    fit, found = fitted(x, x[:, 1] * rng.normal(size=rows), sample)
    np.testing.assert_allclose(found.cov, fit.get_robustcov_results("HC2").cov_params())


@pytest.mark.parametrize(("clusters", "tolerance"), [(6, 1e-8), (80, 0.02)])
def test_clusters_follow_bell_and_mccaffrey(clusters, tolerance):
    rng = np.random.default_rng(1)
    labels = rng.permutation(np.repeat(np.arange(clusters), rng.integers(3, 9, clusters)))
    n, sample = len(labels), Sample(len(labels), cluster=labels)
    x = np.c_[np.ones(n), rng.normal(size=n), labels % 2]
    fit, found = fitted(x, rng.normal(size=n) + rng.normal(size=clusters)[labels], sample)

    solve = np.linalg.pinv(x)
    rest = np.eye(n) - x @ solve
    maps = np.array(
        [
            solve[:, own] @ np.linalg.inv(linalg.sqrtm(rest[np.ix_(own, own)])) @ rest[own]
            for own in labels == np.arange(clusters)[:, None]
        ]
    )
    totals = maps @ fit.resid
    np.testing.assert_allclose(found.se, np.linalg.norm(totals, axis=0), rtol=tolerance / 10)
    gammas = [each @ each.T for each in maps.transpose(1, 0, 2)]
    df = [np.trace(gamma) ** 2 / (gamma**2).sum() for gamma in gammas]
    np.testing.assert_allclose(Leverage(x, sample).df, df, rtol=2 * tolerance)


def test_a_difference_of_two_means_has_welchs_error():
    y, group = np.random.default_rng(2).normal(size=24), np.arange(24) < 4
    _, found = fitted(np.c_[np.ones(24), group], y, Sample(24))
    welch = stats.ttest_ind(y[group], y[~group], equal_var=False)
    assert found.se[1] == pytest.approx((y[group].mean() - y[~group].mean()) / welch.statistic)
    assert found.df[1] == pytest.approx((1 / 4 + 1 / 20) ** 2 / (1 / 48 + 1 / 7600), rel=1e-3)


def test_a_stratified_mean_has_the_textbook_variance():
    y, strata = np.random.default_rng(3).normal(size=(3, 4)), np.repeat(np.arange(3), 4)
    _, found = fitted(np.ones((12, 1)), y.ravel(), Sample(12, strata=strata))
    assert found.cov[0, 0] == pytest.approx((y.var(axis=1, ddof=1) / 4).sum() / 9)
    assert found.df[0] <= 9


def test_one_treated_cluster_borrows_the_variance_of_the_others():
    labels = np.repeat(np.arange(10), 5)
    means = np.random.default_rng(4).normal(size=10)
    _, found = fitted(np.c_[np.ones(50), labels == 0], means[labels], Sample(50, cluster=labels))
    assert found.borrowed.tolist() == [False, True]
    assert found.se[1] == pytest.approx(means[1:].std(ddof=1) * np.sqrt(1 + 1 / 9))


def test_a_test_of_several_means_is_hotellings():
    y = np.random.default_rng(5).uniform(-1, 2, size=(9, 3))
    mean = y.mean(axis=0)
    found = least_squares_variance(np.ones((9, 1)), y - mean, Sample(9))
    squared = 9 * mean @ np.linalg.solve(np.cov(y.T), mean)
    assert found.test(mean, np.arange(3)) == pytest.approx((squared * 6 / 24, 3, 6))
    few = least_squares_variance(np.ones((3, 1)), y[:3] - y[:3].mean(axis=0), Sample(3))
    with pytest.raises(InputError, match="too few"):
        few.test(mean, np.arange(3))
