"""The `hsb` study: its experiments against known values, and that each verdict can turn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import unobserved as uo
from unobserved.bayes import Normal, fit_classical, study
from unobserved.bayes.logcov import LogCov
from unobserved.bayes.study.analysis import Fits
from unobserved.bayes.study.schools import FORMULA
from unobserved.core.verdicts import Measured
from unobserved.figures.studies import hsb as figures


@pytest.fixture(scope="module")
def found():
    return study.HSBStudy.run(uo.example("hsb600"), uo.example("hsb_schools"), replicates=2)


def values(table):
    return table.map(lambda each: each.value)


def test_the_twin_has_the_papers_design():
    complete, gappy = study.twin()
    scores = study.quoted()["responses"]
    fit = fit_classical(complete, (scores, list(study.TWIN_STUDENT)))
    assert (fit.rows, len(fit.coef)) == (14_667, 7 * 26)
    np.testing.assert_allclose(complete[scores].agg(["mean", "std"]).T, [[50, 10]] * 7, atol=0.25)
    assert fit.cov.loc["CIVIC", "CIVIC"] == pytest.approx(80.8, abs=3)
    assert 0 < gappy.isna().mean().max() < 0.06


def test_the_narrowing_is_that_of_the_table_of_covariances(found):
    entries, narrowing = found.real.covariances(), values(found.real.narrowing())
    for block, rows in {"Variances": entries[:5], "Covariances": entries[5:]}.items():
        shares = 1 - rows[["Vague", "Informative"]].std() / rows["Classical"].std()
        np.testing.assert_allclose(narrowing.loc[["Vague", 0.05], block], shares, atol=1e-3)
    drawn = figures.narrowing({"Real": found.real.narrowing()}).axes[0].lines[0]
    np.testing.assert_allclose(drawn.get_ydata(), narrowing["Variances"].iloc[1:])


def test_the_error_of_a_mean_is_near_arvizs(found):
    variances = found.real.vague.diagnostics().query("parameter == 'cov' and response == term")
    ours = [move.se for move in found.real.moves()]
    assert np.mean(ours) == pytest.approx(variances.filter(like="mcse").mean().item(), rel=0.25)


def test_a_refused_proposal_is_remembered(found):
    first = values(found.real.autocorrelations(1)).iloc[0]
    assert first["Variance"] > 1 - found.real.vague.acceptance > 0.05 > abs(first["Coefficient"])


def test_pooling_pays_where_the_correlations_are_equal(found):
    assert (values(found.risk).loc[(slice(None), "Equal"), "Standardised"] < 0.7).all()


def test_coverage_without_schools_is_what_the_clustered_sandwich_implies(found):
    table, ours = uo.example("hsb_schools"), found.ignoring_schools
    model = smf.ols(FORMULA, table)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": table["school"]})
    ratios = (model.fit().bse / clustered.bse)[ours.index]
    implied = 2 * stats.norm.cdf(1.96 * ratios) - 1
    np.testing.assert_allclose(values(ours["Coverage"]), implied, atol=0.04)


def test_the_verdicts(found):
    verdicts = found.verdicts()
    assert {claim: each for claim, each in verdicts.items() if each is not True} == {
        **dict.fromkeys(["significance", "variances", "informative"], "partly"),
        "example": None,
    }


def test_the_verdicts_on_the_approximation_can_fail(found):
    table = found.approximation
    worse = table.assign(shift=table["shift"].to_numpy()[::-1], inside=Measured(0.8, 0.01))
    verdicts = replace(found, approximation=worse).verdicts()
    assert (verdicts["improves"], verdicts["accurate"]) == (False, False)


@pytest.mark.filterwarnings("ignore::unobserved.core.errors.ConvergenceWarning")
def test_the_verdicts_on_memory_can_fail(found):
    few = pd.DataFrame(np.random.default_rng(0).normal(size=(16, 10))).add_prefix("y")
    stuck = uo.fit_bayes(few, "y0 + y1 + y2 + y3 + y4 + y5 + y6 + y7 + y8 ~ y9", sampler="paper")
    verdicts = replace(found, twin=replace(found.twin, vague=stuck)).verdicts()
    assert verdicts["memory, twin"] in (False, "partly")  # a coefficient is drawn afresh each time


def test_the_verdicts_on_the_students_can_fail(found):
    # Independent noise, under a "vague" prior that in fact drives the entries apart.
    noise = np.random.default_rng(0).normal(size=(500, 6)) * [1, 1.1, 1.2, 2, 2.1, 1]
    table, model = pd.DataFrame(noise, columns=list("abcdex")), (list("abcde"), ["x", "z"])
    table["z"] = table["x"] ** 2
    classical = fit_classical(table, model)
    log = LogCov.of(classical.cov.to_numpy()).matrix
    apart = Normal(2 * log - np.eye(5) * log.trace() / 5, sd=0.01)
    vague, looser = (
        uo.fit_bayes(table, model, prior=replace(apart, mean=k * apart.mean)) for k in (1, 1.2)
    )
    verdicts = replace(found, real=Fits(classical, vague, {1.0: looser}, 1.0)).verdicts()
    for claim in ("significance", "variances", "covariances", "informative", "total"):
        assert verdicts[claim] is False, claim
