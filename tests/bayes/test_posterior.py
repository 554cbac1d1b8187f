"""The samplers against NUTS, closed forms, each other, and simulation-based calibration."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import expm

import unobserved as uo
from unobserved.bayes import IntraClass, InverseGamma, InverseWishart, Normal, pack, unpack
from unobserved.bayes.logcov import LogCov
from unobserved.core.errors import ConvergenceWarning

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/hsb_posterior.json").read_text())
BASES = {"gender": "male", "race": "hispanic", "ses": "low", "sch": "public", "prog": "general"}
SHORT = pytest.mark.filterwarnings("ignore::unobserved.core.errors.ConvergenceWarning")


def flat(fit, name):
    values = fit.posterior[name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def assert_close(draws, mean, sd, within=0.06):
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < within
    assert np.abs(draws.std(axis=0) / sd - 1).max() < within


@pytest.mark.parametrize("sampler", ["auto", "paper"])
@pytest.mark.parametrize("case", ["hsb600", "hsb40"])
def test_the_samplers_match_nuts(hsb, case, sampler):
    reference, covariates, table = REFERENCE["cases"][case], list(BASES), hsb
    if case == "hsb40":
        table = hsb[hsb["id"] % 15 == 0]
        table = table.assign(prog=table["prog"].replace("vocation", "general"))
        covariates = ["gender", "prog"]
    fit = uo.fit_bayes(
        table,
        (REFERENCE["responses"], covariates),
        base={name: BASES[name] for name in covariates},
        prior="paper",
        sampler=sampler,
        draws=6000,
        thin=2 if (case, sampler) == ("hsb40", "paper") else 1,
    )
    terms = ["Intercept", *("{}[T.{}]".format(*t.split("=")) for t in reference["terms"][1:])]
    found = {
        "Sigma": flat(fit, "cov"),
        "B": flat(fit, "coef")[:, [fit.terms.index(term) for term in terms]],
        "alpha": pack(LogCov.of(flat(fit, "cov")).matrix),
    }
    for name, draws in found.items():
        assert_close(draws, reference[name]["mean"], np.array(reference[name]["sd"]))
    medians = [np.median(flat(fit, f"{block}_sd")) ** 2 for block in ("diagonal", "off_diagonal")]
    np.testing.assert_allclose(medians, reference["s_squared_median"], rtol=0.1)


@pytest.mark.parametrize(
    ("prior", "rho"),
    [("standardized", 0.5), ("standardized", 0), (IntraClass.informative(3, spread=0.2), 0.5)],
)
def test_the_samplers_agree(simulate, prior, rho):
    table, formula = simulate(120, 3, rho=rho)
    first, *others = (
        flat(uo.fit_bayes(table, formula, prior=prior, sampler=sampler, draws=4000), "cov")
        for sampler in ("hamiltonian", "independence", "paper")
    )
    for draws in others:
        assert_close(draws, first.mean(axis=0), first.std(axis=0), within=0.07)


def test_the_conjugate_posterior_is_its_closed_form(simulate):
    table, formula = simulate(30, 3)
    x, y = np.column_stack([np.ones(30), table["x"]]), table[formula[0]].to_numpy()
    coef = np.linalg.lstsq(x, y)[0]
    exact = stats.invwishart(28 + 7, (y - x @ coef).T @ (y - x @ coef) + 2 * np.eye(3))
    fit = uo.fit_bayes(table, formula, prior=InverseWishart(7, 2), draws=4000)
    assert_close(flat(fit, "cov"), exact.mean(), np.sqrt(exact.var()), within=0.04)
    sd = np.sqrt(np.outer(np.diag(np.linalg.inv(x.T @ x)), np.diag(exact.mean())))
    assert_close(flat(fit, "coef"), coef, sd, within=0.04)


def test_one_response_gives_the_t_posterior(simulate):
    table, formula = simulate(25, 1)
    ours = uo.fit_bayes(table, formula, draws=5000).tidy()
    exact = uo.bayes.fit_classical(table, formula).tidy()
    np.testing.assert_allclose(ours[["lower", "upper"]], exact[["lower", "upper"]], atol=0.015)


def test_a_normal_prior_on_the_coefficients_given_sigma(simulate):
    table, formula = simulate(20, 2)
    table["y1"] *= 5
    log_cov, mean = np.array([[0.0, 0.5], [0.5, 3]]), np.array([[1.0, -2], [0, 3]])
    cov = 0.1 * np.eye(4) + 0.05
    priors = {"prior": Normal(log_cov, sd=1e-4), "coef_prior": Normal(mean, cov=cov)}
    fit = uo.fit_bayes(table, formula, **priors, draws=2000)
    x, inverse = np.column_stack([np.ones(20), table["x"]]), expm(-log_cov)
    variance = np.linalg.inv(np.kron(x.T @ x, inverse) + np.linalg.inv(cov))
    pull = (x.T @ table[formula[0]].to_numpy() @ inverse).ravel() + np.linalg.solve(
        cov, mean.ravel()
    )
    assert_close(flat(fit, "coef").reshape(-1, 4), variance @ pull, np.sqrt(np.diag(variance)))


@SHORT
@pytest.mark.parametrize(
    ("sampler", "gaps", "proper_coef"),
    [("auto", 0, True), ("auto", 0.25, True), ("auto", 0.25, False), ("paper", 0.25, True)],
)
def test_simulation_based_calibration(sampler, gaps, proper_coef):
    """The truth's rank among the draws is uniform. A flat prior on B is calibrated at any B."""
    rng, ranks = np.random.default_rng(5), []
    for _ in range(100):
        coef, cov = rng.normal(size=(2, 3)), expm(unpack(rng.normal(0.1, 0.4, 6)))
        x = np.column_stack([np.ones(24), rng.normal(size=24)])
        y = x @ coef + rng.multivariate_normal(np.zeros(3), cov, 24)
        chance = 2 * gaps * (y[:, :1] > np.median(y[:, 0])) * [0, 1, 1]
        table = pd.DataFrame(np.where(rng.random(y.shape) < chance, np.nan, y)).assign(x=x[:, 1])
        fit = uo.fit_bayes(
            table,
            ([0, 1, 2], ["x"]),
            prior=Normal(0.1, sd=0.4),
            coef_prior=Normal(sd=1) if proper_coef else None,
            sampler=sampler,
            chains=8,
            draws=8,
            burn_in=12,
            thin=1,
            rng=rng,
        )
        coefs, covs = flat(fit, "coef"), flat(fit, "cov")
        smaller = np.linalg.det(covs) < np.linalg.det(cov)
        shares = [*(coefs < coef).mean(0).ravel(), *pack((covs < cov).mean(0)), smaller.mean()]
        ranks.append((64 * np.array(shares) + rng.random(13)) / 65)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.001
    assert np.mean(np.abs(np.array(ranks) - 0.5) < 0.4) == pytest.approx(0.8, abs=0.045)


def test_the_default_mixes_where_the_published_sampler_collapses(simulate):
    table, formula = simulate(100, 20)
    fit = uo.fit_bayes(table, formula)
    assert fit.converged
    assert fit.diagnostics()["rhat"].max() < 1.01
    with pytest.warns(ConvergenceWarning, match="accepted .* use sampler='auto'"):
        collapsed = uo.fit_bayes(table, formula, prior="paper", sampler="paper", draws=100)
    assert not collapsed.converged
    assert "POORLY" in collapsed.describe()


def test_the_default_mixes_on_star():
    star = uo.example("star")
    scores = list(star.filter(regex="^(read|math)"))
    fit = uo.fit_bayes(star, (scores, ["gender"]), imputations=5)
    assert fit.diagnostics()["rhat"].max() < 1.01
    assert fit.counts["rows"] + fit.counts["empty_rows"] == len(star)


@pytest.mark.parametrize("p", [2, 3])
def test_few_responses_have_a_proper_default_and_the_papers_prior_refuses(simulate, p):
    table, formula = simulate(200, p)
    classical = uo.bayes.fit_classical(table, formula).cov
    np.testing.assert_allclose(uo.fit_bayes(table, formula).cov, classical, atol=0.06)
    with pytest.raises(uo.InputError, match=r"improper.*four responses"):
        uo.fit_bayes(table, formula, prior="paper")
    proper = IntraClass(InverseGamma(1, 1), InverseGamma(1, 1))
    assert uo.fit_bayes(table, formula, prior=proper).converged


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_units_change_nothing(simulate, gaps):
    table, formula = simulate(80, 4, gaps=gaps)
    scaled = table * [1e-9, 1, 1e4, 1e12, 1] + [0, 1e9, 0, 0, 1e6]
    plain, other = (uo.fit_bayes(t, formula).correlations() for t in (table, scaled))
    assert ((plain["estimate"] - other["estimate"]).abs() < 0.1 * plain["se"]).all()


def test_equal_eigenvalues():
    rows = np.linalg.qr(np.column_stack([np.ones(50), np.random.default_rng(6).random((50, 4))]))[0]
    table = pd.DataFrame(7 * rows[:, 1:])
    for options in [{}, {"prior": "paper"}, {"prior": "paper", "sampler": "paper"}]:
        np.testing.assert_allclose(uo.fit_bayes(table, **options).cov, np.eye(4), atol=0.12)


def test_a_stronger_prior_shrinks_more(hsb):
    fits = [
        uo.fit_bayes(hsb, "read + write + math + sci ~ 1", prior=IntraClass.informative(strength))
        for strength in (0.1, 30, 3000)
    ]
    spreads = [np.ptp(np.diag(fit.cov)) for fit in fits]
    assert spreads[0] > spreads[1] > spreads[2]


@pytest.mark.parametrize("gaps", [0.1, 0.3])
def test_missing_responses_agree_with_maximum_likelihood(simulate, gaps):
    table, formula = simulate(4000, 7, gaps=gaps)
    table = table.assign(**{f"z{j}": np.cos(j * table.index) for j in range(1, 9)})
    formula = (formula[0], list(table)[7:])
    ours, ml = uo.fit_bayes(table, formula, draws=600).tidy(), uo.fit_ml(table, formula)
    assert np.abs((ours["estimate"] - ml.coef.to_numpy()) / ours["se"]).max() < 0.12
    np.testing.assert_allclose(ours["se"], ml.se(), rtol=0.08)


def test_missing_covariates_are_imputed_and_widen_the_intervals(simulate):
    table, (names, _) = simulate(1500, 2)
    rng = np.random.default_rng(7)
    table["g"] = rng.choice(["a", "b"], 1500)
    table["y0"] += table["g"] == "b"
    hidden = rng.random((2, 1500)) < 0.6 * (table["y0"] > 0.5).to_numpy()
    gappy = table.assign(x=table["x"].mask(hidden[0]), g=table["g"].mask(hidden[1]))
    full, mixed, rest = (
        uo.fit_bayes(t, (names, ["x", "g"])) for t in (table, gappy, gappy.dropna())
    )
    assert mixed.counts["rows"] == 1500
    assert mixed.counts["imputed_rows"] == hidden.any(axis=0).sum()
    assert np.bincount(mixed.posterior["imputation"]).tolist() == [50] * 20
    se = full.tidy()["se"].to_numpy()
    assert (
        np.abs((mixed.coef - full.coef) / se).max() < 2 < np.abs((rest.coef - full.coef) / se).max()
    )
    assert (mixed.tidy()["se"] > se).all()
    assert (mixed.diagnostics()["mcse"][:6] > 2 * full.diagnostics()["mcse"][:6]).any()
