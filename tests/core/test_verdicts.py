import numpy as np
import pytest
from scipy import stats

from unobserved.core.verdicts import LEVEL, Measured, combine


def test_a_mean_is_decided_where_the_t_interval_ends():
    values = np.random.default_rng(0).normal(size=8)
    lower, upper = stats.ttest_1samp(values, 0).confidence_interval(LEVEL)
    mean = Measured.mean(values)
    assert mean.within(lower - 1e-6, upper + 1e-6) is True
    assert mean.above(lower + 1e-6) == mean.above(upper - 1e-6) == "unclear"
    assert mean.above(upper + 1e-6) is False
    assert mean.below(lower - 1e-6) is False


def test_a_ratio_has_the_error_that_repeating_it_shows():
    shared, own = np.random.default_rng(0).gamma(4, size=(2, 1000, 100))
    ratios = [Measured.ratio(a + b, a) for a, b in zip(shared, own)]
    assert np.mean([r.value for r in ratios]) == pytest.approx(2, abs=0.01)
    assert np.mean([r.se for r in ratios]) == pytest.approx(np.std([r.value for r in ratios]), 0.1)


def test_an_exact_quantity_is_decided_and_a_tie_is_no_win():
    assert Measured(1e-9).above(0) is True
    assert Measured.mean([0, 0, 0]).above(0) is False


@pytest.mark.parametrize("replications", [[], [5.0], [5.0, 5.1, np.nan]])
def test_too_little_decides_nothing(replications):
    assert Measured.mean(replications).above(0) == "unclear"


@pytest.mark.parametrize(
    ("parts", "whole"),
    [
        ([True, True, None], True),
        ([False, False, "unclear"], False),
        ([True, False, "unclear"], "partly"),
        (["partly", "partly"], "partly"),
        ([True, "unclear"], "unclear"),
        ([None], None),
    ],
)
def test_parts_combine(parts, whole):
    assert combine(parts) == whole


def test_errors_carry_through_a_difference_and_a_root():
    assert Measured(5, 3, 9) - Measured(1, 4) == Measured(4, 5, 9)
    assert Measured(4, 0.4).root() == Measured(2, 0.1)


def test_a_share_has_the_binomial_error_and_is_never_exact():
    assert f"{Measured.share(np.arange(400) < 316):.1%}" == "79.0% ±2.0%"
    assert Measured.share([True, True]).below(0.95) == "unclear"
