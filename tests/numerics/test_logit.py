import numpy as np
import pytest
from scipy import special

from unobserved.numerics.logit import information, softmax, softmax_change


@pytest.mark.parametrize("base", [False, True])
def test_the_link_is_scipys_even_at_extremes(base):
    eta = np.random.default_rng(0).normal(0, [1, 10, 1e3, 1e6], (2, 3, 4))
    whole = np.concatenate([eta, np.zeros((2, 1, 4))], axis=1) if base else eta
    chances, normaliser = softmax(eta, base=base)
    np.testing.assert_allclose(chances, special.softmax(whole, axis=1)[:, :3], atol=1e-15)
    np.testing.assert_allclose(normaliser, special.logsumexp(whole, axis=1), atol=1e-12)


@pytest.mark.parametrize("base", [False, True])
def test_the_derivatives_match_differences(base):
    rng = np.random.default_rng(1)
    x, w = rng.normal(size=(30, 4)), rng.uniform(size=30)
    coef, step = rng.normal(size=(2, 3, 4))
    low, middle, high = (softmax((coef + h * step) @ x.T, base=base)[0] for h in (-1e-6, 0, 1e-6))
    change = (high - low) / 2e-6
    np.testing.assert_allclose(softmax_change(middle, step @ x.T), change, atol=1e-7)
    np.testing.assert_allclose(
        information(x, middle, w) @ step.ravel(), ((change * w) @ x).ravel(), atol=1e-6
    )
