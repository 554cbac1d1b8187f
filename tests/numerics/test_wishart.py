import numpy as np
from scipy import stats

from unobserved.numerics.wishart import inverse_wishart_root


def test_the_draws_have_the_inverse_wisharts_moments():
    scale = np.array([[2.0, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 5]])
    root = inverse_wishart_root(14.5, np.tile(scale, (40_000, 1, 1)), np.random.default_rng(0))
    draws, exact = root @ root.mT, stats.invwishart(14.5, scale)
    assert (np.abs(draws.mean(axis=0) - exact.mean()) < 0.02 * np.sqrt(exact.var())).all()
    np.testing.assert_allclose(draws.var(axis=0), exact.var(), rtol=0.08)
