import numpy as np
import pytest

from unobserved.numerics.ascent import ascend
from unobserved.numerics.normal import condition, fill, gap_covariances
from unobserved.numerics.patterns import find_patterns
from unobserved.numerics.reduction import reduce_rows


@pytest.mark.parametrize("p", [1, 4, 32, 70])
def test_kernel_matches_the_textbook_row_by_row(p):
    rng = np.random.default_rng(p)
    root = rng.normal(size=(p, p + 3))
    cov, mean, weights = root @ root.T, rng.normal(size=(40, p)), rng.random(40)
    y = np.asfortranarray(rng.normal(size=(40, p)))
    y[rng.random(y.shape) < 0.4] = np.nan
    y[0], y[1] = np.nan, 1.0
    given = condition(y, mean, cov)
    each = gap_covariances(given.precision, given.patterns.missing)[given.patterns.labels]
    for i, row in enumerate(y):
        o = ~np.isnan(row)
        slope = np.linalg.solve(cov[np.ix_(o, o)], cov[o]).T
        np.testing.assert_allclose(given.filled[i], mean[i] + slope @ (row - mean[i])[o], atol=1e-8)
        np.testing.assert_allclose(each[i], cov - slope @ cov[o], atol=1e-8)
        np.testing.assert_array_equal(given.filled[i, o], row[o])
        e = (row - mean[i])[o]
        assert given.distance[i] == pytest.approx(e @ np.linalg.solve(cov[np.ix_(o, o)], e))
    spread = gap_covariances(given.precision, np.isnan(y), weights)
    np.testing.assert_allclose(spread, np.tensordot(weights, each, 1), atol=1e-8)
    np.testing.assert_allclose(given.variances, np.einsum("ijj->ij", each))


def test_draws_have_the_conditional_moments():
    cov = np.array([[2, 1, 0.8], [1, 3, -0.5], [0.8, -0.5, 1]])
    drawn = np.tile([np.nan, 2, np.nan], (100_000, 1))
    fill(drawn, np.linalg.inv(cov), find_patterns(np.isnan(drawn)), rng=np.random.default_rng(0))
    np.testing.assert_allclose(drawn.mean(axis=0), 2 * cov[1] / 3, atol=0.02)
    np.testing.assert_allclose(np.cov(drawn.T), cov - np.outer(cov[1], cov[1]) / 3, atol=0.03)


@pytest.mark.parametrize("merge", [True, False])
def test_reduced_rows_keep_each_patterns_weighted_cross_products(merge):
    rng = np.random.default_rng(0)
    x, y = np.vander(rng.normal(size=200), 3), 50 + rng.normal(size=(200, 3))
    y[rng.random(y.shape) < 0.3] = np.nan
    weights, patterns = rng.exponential(size=200), find_patterns(np.isnan(y))
    found = reduce_rows(x, y, patterns, weights=weights, merge=merge)
    assert len(found.patterns.missing) == 7 and (len(found.y) < 50) == merge
    ours, real = np.hstack([found.x @ found.r, found.y]), np.hstack([x, np.nan_to_num(y)])
    for g, count in enumerate(found.counts):
        few, own = ours[found.patterns.labels == g], patterns.labels == g
        np.testing.assert_allclose(few.T @ few, real[own].T * weights[own] @ real[own], atol=1e-7)
        assert count == pytest.approx(weights[own].sum())


def test_patterns_tell_apart_rows_that_differ_in_one_far_column():
    missing = np.vstack([np.eye(130, dtype=bool)] * 2)
    patterns = find_patterns(missing)
    np.testing.assert_array_equal(patterns.missing[patterns.labels], missing)
    assert patterns.counts.tolist() == [2] * 130


def test_acceleration_is_faster_and_never_falls():
    rates = np.linspace(0.1, 0.99, 8)

    def step(x):
        return -float(x @ x), rates * x

    fast = ascend(step, np.ones(8), tol=1e-12, max_iter=5000)
    plain = ascend(step, np.ones(8), tol=1e-12, max_iter=5000, memory=0)
    assert fast.converged and plain.converged
    assert fast.steps < plain.steps / 10
    assert (np.diff(fast.history) >= 0).all()
    np.testing.assert_allclose(fast.point, 0, atol=1e-5)
    assert not ascend(step, np.ones(8), tol=1e-12, max_iter=3).converged
