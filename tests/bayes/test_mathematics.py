"""The likelihood, its derivatives, the Gaussian approximation and the reduction of rows."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import kstest, multivariate_normal

from unobserved.bayes import IntraClass, Normal, leonard_hsu, log_likelihood, pack, unpack
from unobserved.bayes.gaussian import Quadratic
from unobserved.bayes.hamiltonian import State, Variances, kick_weights, transition
from unobserved.bayes.logcov import LogCov
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.remainder import Remainder
from unobserved.bayes.sufficient import reduce_table
from unobserved.numerics.patterns import find_patterns

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
SPECTRA = [(0.3, 1, 2, 9), (2, 2, 2, 5), (1, 1, 1, 1), (1, 1 + 1e-15, 3, 3 + 1e-9)]


def differences(function, at, step=1e-5):
    moves = step * np.eye(len(at))
    return np.array([function(at + move) - function(at - move) for move in moves]) / (2 * step)


def test_alpha_runs_along_each_superdiagonal():
    matrix = np.array([[1.0, 4, 6], [4, 2, 5], [6, 5, 3]])
    assert pack(matrix).tolist() == [1, 2, 3, 4, 5, 6]
    assert (unpack(pack(matrix)) == matrix).all()


def test_the_likelihood_is_the_normal_density():
    rng = np.random.default_rng(1)
    rows, alpha = rng.normal(size=(9, 3)), rng.normal(size=6)
    expected = multivariate_normal(cov=expm(unpack(alpha))).logpdf(rows).sum()
    value, _ = log_likelihood(alpha, rows.T @ rows / 9, 9)
    assert value - 27 / 2 * np.log(2 * np.pi) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_gradient_matches_finite_differences(spectrum):
    alpha, scatter = pack(ROTATION * np.log(spectrum) @ ROTATION.T), np.eye(4) + 0.3
    expected = differences(lambda a: log_likelihood(a, scatter, 50)[0], alpha)
    np.testing.assert_allclose(log_likelihood(alpha, scatter, 50)[1], expected, atol=1e-6)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_q_matches_finite_differences(spectrum):
    scatter = ROTATION * spectrum @ ROTATION.T
    centre, information = leonard_hsu(scatter, 50)
    np.testing.assert_allclose(expm(unpack(centre)), scatter, atol=1e-12)
    hessian = differences(lambda a: log_likelihood(a, scatter, 50)[1], centre)
    np.testing.assert_allclose(information, -hessian, atol=1e-6)


@pytest.mark.parametrize("prior", [IntraClass(), Normal(np.eye(4), sd=0.4)])
def test_the_priors_slope_matches_finite_differences(prior):
    penalty, alpha = Penalty.of(prior, 4), np.random.default_rng(2).normal(size=10)
    expected = differences(penalty.log_density, alpha)
    np.testing.assert_allclose(penalty.slope(alpha), expected, atol=1e-7)


def test_the_low_rank_gaussian_is_the_dense_one():
    scatter = ROTATION * SPECTRA[0] @ ROTATION.T
    centre, information = leonard_hsu(scatter, 30)
    quadratic = Quadratic(LogCov.of(scatter), 30, Penalty.of(IntraClass(), 4))
    offsets = []
    for variances in [(0.2, 0.01), (0.003, 2.0)]:
        precision = information.copy()
        precision[:4, :4] += (np.eye(4) - 1 / 4) / variances[0]
        precision[4:, 4:] += (np.eye(6) - 1 / 6) / variances[1]
        mean = np.linalg.solve(precision, information @ centre)

        g = quadratic.posterior(np.log(variances))
        whitened = g.pull_back(quadratic.linear(scatter))
        root = pack(quadratic.matrix(g.colour(np.eye(10))))
        np.testing.assert_allclose(root.T @ root, np.linalg.inv(precision), atol=1e-12)
        np.testing.assert_allclose(pack(quadratic.matrix(g.colour(whitened))), mean, atol=1e-11)
        np.testing.assert_allclose(g.whiten(g.colour(whitened)), whitened, atol=1e-10)
        marginal = mean @ precision @ mean - np.linalg.slogdet(precision)[1]
        offsets.append(g.log_marginal(whitened) - (marginal - np.log(variances) @ [1, 3]) / 2)
    assert offsets[0] == pytest.approx(offsets[1])


@pytest.mark.parametrize("spectrum", [*SPECTRA, (1e-24, 1e-21, 1e-19, 1e-14)])
def test_the_quick_gradient_of_the_remainder_is_close_to_the_exact_one(spectrum):
    centre = LogCov(np.log(spectrum), ROTATION)
    quadratic = Quadratic(centre, 50, Penalty.of(IntraClass(), 4))
    r = Remainder(quadratic, centre.root @ (np.eye(4) + 0.1) @ centre.root.T)
    sd = quadratic.curvature**-0.5
    x = quadratic.coordinates(centre.matrix) + sd * np.random.default_rng(5).normal(size=10)
    exact = differences(lambda z: r.value(x + sd * z, r.eigenpairs(x + sd * z)), 0 * x, step=0.02)
    np.testing.assert_allclose(r.gradient(x) * sd, exact, atol=0.02)
    assert np.abs(exact).max() > 0.1


@pytest.mark.parametrize("steps", [1, 2, 3, 16])
def test_the_kicks_are_symmetric_and_integrate_a_linear_remainder(steps):
    weights, times = kick_weights(steps, 1.7 / steps), np.linspace(-0.85, 0.85, steps + 1)
    np.testing.assert_allclose(weights, weights[::-1], atol=1e-9)
    assert weights @ np.cos(times) == pytest.approx(2 * np.sin(0.85), rel=0.01)
    if steps > 1:
        assert weights @ np.cos(3 * times) == pytest.approx(2 * np.sin(2.55) / 3, abs=0.05)


def test_transitions_alone_find_the_posterior_of_one_variance():
    """Under a flat prior on log Σ, nS / Σ is χ² on n degrees of freedom."""
    rng, scatter = np.random.default_rng(0), np.array([[3.0]])
    quadratic = Quadratic(LogCov.of(scatter), 6, Penalty.of(IntraClass(None, None), 1))
    r, x = Remainder(quadratic, scatter), np.zeros((4000, 1))
    variances = Variances.of(np.empty((4000, 0)), r)
    first = state = State.at(x, r.eigenpairs(x), variances, r)
    for _ in range(12):
        state, _ = transition(state, r, 3, variances, rng)
    assert kstest(18 / np.exp(state.x[:, 0]), "chi2", (6,)).pvalue > 0.01
    assert not first.x.any()


@pytest.mark.parametrize("clusters", [0, 4])
def test_reduced_rows_fill_gaps_as_all_the_rows_would(clusters):
    rng, cluster = np.random.default_rng(3), np.arange(60) % 4
    x, y = np.column_stack([np.ones(60), rng.normal(size=60)]), rng.normal(size=(60, 3))
    y[:25, 1:] = y[25:37, 0] = y[37:40, 2] = np.nan
    coef, cov, effects = rng.normal(size=(2, 3)), np.eye(3) + 0.6, rng.normal(size=(clusters, 3))
    z = np.eye(4)[cluster, :clusters]
    table = reduce_table(x, y, find_patterns(np.isnan(y)), cluster=cluster if clusters else None)
    assert len(table.x) < 30

    full = np.repeat(y[None], 8000, axis=0)
    for row, mean, m in zip(full.swapaxes(0, 1), x @ coef + z @ effects, np.isnan(y)):
        slopes = np.linalg.solve(cov[~m][:, ~m], cov[~m][:, m])
        root = np.linalg.cholesky(cov[m][:, m] - cov[m][:, ~m] @ slopes)
        row[:, m] = (
            mean[m] + (row - mean)[:, ~m] @ slopes + rng.normal(size=(8000, m.sum())) @ root.T
        )
    fitted = np.linalg.pinv(x) @ full
    squares = (full - x @ fitted).mT @ (full - x @ fitted)

    state = (table.r @ coef, effects, np.linalg.inv(cov))
    ours = table.complete(*(np.array([each] * 8000) for each in state), rng)
    for found, expected in [
        (np.linalg.solve(table.r, ours.fitted), fitted),
        (ours.squares, squares),
        (ours.totals, z.T @ full),
    ]:
        assert (np.abs(found.mean(0) - expected.mean(0)) < 0.06 * expected.std(0)).all()
        np.testing.assert_allclose(found.std(0), expected.std(0), rtol=0.05)


@pytest.mark.parametrize("clusters", [0, 5])
def test_the_reduction_does_not_grow_with_n(clusters):
    rng = np.random.default_rng(4)
    y = np.where(rng.random((50_000, 2)) < [0.3, 0], np.nan, rng.normal(size=(50_000, 2)))
    x, cluster = rng.normal(size=(50_000, 3)), np.arange(50_000) % 5 if clusters else None
    table = reduce_table(x, y, find_patterns(np.isnan(y)), cluster=cluster)
    assert len(table.x) == 5 + 4 + 2 * clusters
