"""The conditional distributions against brute force, and the fits against known parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, norm, truncnorm

import unobserved as uo
from unobserved.compositions import ilr, mean_distance, study
from unobserved.compositions.em import fit_normal
from unobserved.compositions.geometry import pivot_basis
from unobserved.compositions.model import Component, Evidence
from unobserved.core.errors import ConvergenceWarning

COV = 0.5 * 0.6 ** abs(np.subtract.outer(range(4), range(4)))
MEAN = np.array([0.2, -0.4, 0.1, -1.0])


def posterior(
    logs, *, limit=np.inf, above=False, remainder=np.nan, variance=0.0, zero=False, ratios=False
):
    logs = np.array([logs])
    unknown = np.isnan(logs) & ~np.array(zero)
    limits, sides = np.full((1, 4), limit), np.full((1, 4), above)
    rows = Evidence(logs, limits, sides, unknown, np.log([remainder]), np.array([variance]), 4)
    return Component(MEAN, COV, np.inf, 4 * ratios).given(rows, np.ones(1), points=512)


@pytest.fixture(scope="module")
def sample():
    """Draws of the last three logarithms, given that the first is 0.7."""
    slope = COV[0, 1:] / COV[0, 0]
    cov = COV[1:, 1:] - np.outer(slope, COV[0, 1:])
    return np.random.default_rng(0).multivariate_normal(MEAN[1:] + 0.5 * slope, cov, 1_000_000)


@pytest.mark.parametrize("z", [1, -2, -40])
def test_one_limit_gives_the_truncated_normal(z):
    free = posterior([0.7, 0.1, 0.3, np.nan])
    mean, sd = free.logs[0, 3], free.variances[0, 3] ** 0.5
    cut = posterior([0.7, 0.1, 0.3, np.nan], limit=[np.inf] * 3 + [mean + z * sd])
    exact = truncnorm(-np.inf, z, mean, sd)
    assert cut.logs[0, 3] == pytest.approx(exact.mean(), abs=1e-4)
    assert cut.variances[0, 3] == pytest.approx(exact.var(), rel=0.01)
    assert cut.density - free.density == pytest.approx(norm.logcdf(z), abs=1e-3)


def test_several_limits_beside_a_gap(sample):
    kept = sample[(sample[:, 0] < -0.5) & (sample[:, 1] < -0.2)]
    found = posterior([0.7, np.nan, np.nan, np.nan], limit=[np.inf, -0.5, -0.2, np.inf])
    assert_allclose(found.logs[0, 1:], kept.mean(axis=0), atol=0.01)
    assert_allclose(found.spread[1:, 1:], np.cov(kept.T), atol=0.01)


def test_limits_on_both_sides(sample):
    kept = sample[(sample[:, 0] < -0.2) & (sample[:, 1] > 0.5)]
    limits, above = [np.inf, -0.2, 0.5, np.inf], [False, False, True, False]
    found = posterior([0.7, np.nan, np.nan, np.nan], limit=limits, above=above)
    assert_allclose(found.logs[0, 1:], kept.mean(axis=0), atol=0.01)
    assert_allclose(found.spread[1:, 1:], np.cov(kept.T), atol=0.01)


@pytest.mark.parametrize(("summed", "noise"), [(3, 0.01), (2, 0.01), (3, 0.2)])
def test_a_total_against_weighted_draws(sample, summed, noise):
    weights = norm.pdf(np.log(np.exp(sample[:, :summed]).sum(axis=1)), np.log(4), noise)
    row = [0.7, np.nan, np.nan, np.nan]
    found = posterior(row, remainder=4, variance=noise**2, zero=np.arange(4) > summed)
    assert_allclose(found.logs[0, 1:], np.average(sample, axis=0, weights=weights), atol=0.015)
    assert_allclose(found.spread[1:, 1:], np.cov(sample.T, aweights=weights), atol=0.015)
    assert found.density - posterior(row).density == pytest.approx(np.log(weights.mean()), abs=0.03)


def test_a_closed_row_against_quadrature_on_the_simplex():
    share = np.linspace(1e-5, 1 - 1e-5, 20_000)
    x = np.column_stack([share * 0 + 0.3, share * 0 + 0.2, share / 2, (1 - share) / 2])
    basis = pivot_basis(4)
    density = multivariate_normal(MEAN @ basis, basis.T @ COV @ basis).pdf(ilr(x)) / x.prod(axis=1)
    found = posterior(np.log([0.3, 0.2, np.nan, np.nan]), remainder=0.5, ratios=True)
    assert_allclose(found.logs[0], np.average(np.log(x), axis=0, weights=density), atol=2e-3)


def test_em_recovers_parameters_through_gaps_and_limits():
    rng = np.random.default_rng(1)
    logs = rng.multivariate_normal(MEAN, COV, 20_000)
    gaps = rng.random(logs.shape) < 0.2
    below = (logs < MEAN) & ~gaps & [False, True, False, False]
    above = (logs > MEAN) & ~gaps & [False, False, True, False]
    none = np.full(len(logs), np.nan)
    unknown = gaps | below | above
    limits = np.where(below | above, MEAN, np.inf)
    rows = Evidence(np.where(unknown, np.nan, logs), limits, above, unknown, none, none, 4)
    fit = fit_normal(rows, ratios=False, max_iter=200, tol=1e-4)
    assert fit.converged
    assert_allclose(fit.component.mean, MEAN, atol=0.02)
    assert_allclose(fit.component.cov, COV, atol=0.025)


def test_the_default_is_within_six_percent_of_the_oracle():
    runs = study.replicate([0.3, 0.7, 0.995], [0.1, 0.2, 0.3], replications=15)
    means = runs.pivot_table("distance", ["total", "correlation", "missing"], "method")
    assert (means["auto"] / means["oracle"]).between(0.97, 1.06).all()
    assert (means["auto"] < means[list(study.PAPER)].min(axis=1)).all()


def covered(table, hidden, **options):
    cells = uo.impute_parts(table.mask(hidden), level=0.9, **options).tidy()
    truth = table.to_numpy()[hidden]
    return (cells["lower"] <= truth) & (truth <= cells["upper"])


@pytest.mark.parametrize("correlation", [0.3, 0.995])
def test_intervals_cover_in_simulation(correlation):
    tables = (study.simulate(correlation, 0.2, rng=seed) for seed in range(15))
    assert 0.85 < pd.concat(covered(pd.DataFrame(x), cells) for x, cells in tables).mean() < 0.95


def test_on_gemas_the_blend_beats_em_and_knows_its_error():
    table = uo.example("gemas")
    hidden = np.random.default_rng(3).random(table.shape) < 0.1
    blend, em = (uo.impute_parts(table.mask(hidden), method=m, level=0.9) for m in ("auto", "em"))
    error = mean_distance(table, blend.data, hidden)
    assert error < 0.85 * mean_distance(table, em.data, hidden)
    assert blend.error == pytest.approx(error, rel=0.3)
    assert blend.models["weight"].iloc[:-1].sum() == pytest.approx(1)
    cells, truth = blend.tidy(), table.to_numpy()[hidden]
    assert 0.85 < ((cells["lower"] <= truth) & (truth <= cells["upper"])).mean() < 0.95


@pytest.mark.parametrize(("sign", "quantile", "error"), [("<", 0.2, 0.35), (">", 0.8, 0.26)])
def test_gemas_cut_at_a_limit(sign, quantile, error):
    table = uo.example("gemas")
    limits = table.iloc[:, 1::2].quantile(quantile).reindex(table.columns)
    cut = (table < limits if sign == "<" else table > limits).to_numpy()
    found = uo.impute_parts(table.astype(object).mask(cut, sign + limits.astype("str"), axis=1))
    real, cells = mean_distance(table, found.data, cut), found.tidy(level=0.9)
    assert real < error
    assert found.expected_error == pytest.approx(real, rel=0.2)
    truth = table.to_numpy()[cut]
    assert 0.855 < ((cells["lower"] <= truth) & (truth <= cells["upper"])).mean() < 0.93


def test_the_expected_error_is_that_of_the_cells_filled(lognormal):
    table, hidden = lognormal(rows=2000, parts=6, missing=0.07, total=1)
    found = uo.impute_parts(table.mask(hidden))
    assert found.fixed == (hidden.sum(axis=1) == 1).sum()
    assert found.expected_error == pytest.approx(mean_distance(table, found.data, hidden), rel=0.2)
    assert found.expected_error < found.error / 3
    assert f"fixed {found.fixed} of those cells" in found.describe()


def test_intervals_cover_non_detects(lognormal):
    table, _ = lognormal(rows=1000)
    limits = table.quantile(0.3)[:3]
    below = table.lt(limits.reindex(table.columns)).to_numpy()
    cells = uo.impute_parts(table.mask(below, 0), limits=limits, level=0.9).tidy()
    truth = table.to_numpy()[below]
    assert 0.85 < ((cells["lower"] <= truth) & (truth <= cells["upper"])).mean() < 0.95
    assert (cells["upper"] <= cells["limit"]).all()


@pytest.mark.parametrize(("rows", "parts", "missing"), [(15, 30, 0.1), (40, 10, 0.5)])
def test_shrinkage_copes_with_wide_and_sparse_tables(lognormal, rows, parts, missing):
    table, hidden = lognormal(rows, parts, missing)
    gappy = table.mask(hidden)
    naive = mean_distance(table, gappy.fillna(np.exp(np.log(gappy).mean())), hidden)
    assert mean_distance(table, uo.impute_parts(gappy).data, hidden) < 0.75 * naive


def test_a_small_table_keeps_to_em(gappy):
    found = uo.impute_parts(gappy)
    assert (found.method, found.error, found.models) == ("em", None, None)


@pytest.mark.parametrize("method", ["em", "auto"])
def test_units_and_order_change_nothing_else(lognormal, method):
    table, hidden = lognormal(rows=200, parts=6)
    table = table.mask(hidden)
    units = np.array([1e-9, 1, 1, 1e6, 1, 1])
    first = uo.impute_parts(table, method=method, total=None)
    assert first.method == method
    for other, back in ((table * units, units), (table.iloc[:, ::-1], 1)):
        again = uo.impute_parts(other, method=method, total=None).data[table.columns]
        assert_allclose(again / back, first.data, rtol=1e-5)


def test_with_a_total_order_changes_only_the_monte_carlo_error(gappy):
    first, again = uo.impute_parts(gappy), uo.impute_parts(gappy.iloc[:, ::-1])
    assert_allclose(again.data[gappy.columns], first.data, rtol=0.02)


@pytest.mark.parametrize("method", ["em", "least_squares"])
def test_no_convergence_warns_and_is_flagged(gappy, method):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        found = uo.impute_parts(gappy, method=method, max_iter=1)
    assert not found.converged
    assert "did not converge" in found.describe()


def test_parts_in_a_fixed_ratio_stay_in_it(lognormal):
    table, hidden = lognormal(rows=200)
    table["p1"] = 2 * table["p0"]
    hidden[:, 0] = False
    found = uo.impute_parts(table.mask(hidden)).data
    assert_allclose(found["p1"], table["p1"], rtol=0.01)


@pytest.mark.parametrize(("sign", "share"), [("<", 0.2), (">", 0.8)])
def test_a_tails_length_is_learnt_from_the_table(sign, share):
    """One part's synthetic logarithms are skewed: long below, and short above."""
    rng = np.random.default_rng(0)
    logs = 0.3 * rng.normal(size=(600, 1)) + 0.3 * rng.normal(size=(600, 4))
    logs[:, 0] -= rng.exponential(1.5, 600)
    table = pd.DataFrame(np.exp(logs)).add_prefix("p")
    limit = table["p0"].quantile(share)
    cut = table["p0"] < limit if sign == "<" else table["p0"] > limit
    given = table.assign(p0=table["p0"].astype("str").mask(cut, f"{sign}{limit}"))
    found = uo.impute_parts(given, method="em")
    tails = found._filled.model.tails
    assert tails.below[0] > 1.1 if sign == "<" else tails.above[0] < 0.9
    assert (tails.below[1:] == 1).all()
    drawn = np.mean([np.log(each["p0"][cut]) for each in found.impute(20)])
    assert drawn == pytest.approx(np.log(found.data["p0"][cut]).mean(), abs=0.15)
