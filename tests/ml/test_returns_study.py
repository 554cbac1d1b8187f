"""The `returns` study: its experiments against theory, and that each verdict can turn."""

from dataclasses import replace

import numpy as np
import pytest

import unobserved as uo
from unobserved.core.verdicts import Measured
from unobserved.figures.studies import returns as figures
from unobserved.ml import study
from unobserved.ml.study import listings
from unobserved.ml.study.histories import Histories, kept, listed


@pytest.fixture(scope="module")
def returns():
    return study.monthly_returns(uo.example("stocks")).rename(columns={"^GSPC": study.MARKET})


@pytest.fixture(scope="module")
def found(returns):
    return study.ReturnsStudy.run(
        returns, ["IBM", "MSFT", "AMZN", "DELL"], repetitions=25, imputations=3
    )


def values(table):
    return table.map(lambda each: each.value)


def filled(table, value, se=0.01):
    return table.map(lambda _: Measured(value, se))


def test_returns_begin_the_month_after_a_listing(returns):
    assert returns.index.is_month_start.all()
    assert uo.ml.missing_patterns(returns).monotone
    assert returns.IBM.iloc[0] == pytest.approx(100 * (11.554416 / 10.970438 - 1), abs=1e-3)


def test_the_closed_form_is_the_maximum_that_ecm_finds(returns):
    history = Histories.real(returns, "XRX")
    for seen in (listed(len(returns), 0.6), kept(returns["XRX"].to_numpy(), 0.3)):
        fit, table = history.fit(seen), history.table(seen)
        ecm = [*fit.coef["new"], uo.fit_ml(table).coef["new"].item(), *fit.cov["new"].iloc[:2]]
        np.testing.assert_allclose(history.maximum(seen).iloc[0], ecm, rtol=1e-3, atol=1e-3)
        own = history.maximum(seen, borrow=False).iloc[0]
        assert own["Beta"] == pytest.approx(np.polyfit(*table[seen].to_numpy().T[:2], 1)[0])
        assert own["Mean"] == pytest.approx(table["new"].mean())


def test_borrowing_gains_what_theory_says(found):
    gains = values(found.across_correlations)
    rho = gains.index.to_numpy(float)
    np.testing.assert_allclose(gains["Beta"], np.sqrt(1 - rho**2 / 2), atol=0.04)
    np.testing.assert_allclose(gains["Variance"], np.sqrt(1 - rho**4 / 2), atol=0.04)
    drawn = figures.borrowing(found.across_correlations[["Beta"]]).axes[0].lines[1]
    np.testing.assert_allclose(drawn.get_ydata().astype(float), gains["Beta"])


def test_a_stock_without_gaps_borrows_nothing(found):
    own, ecm = (found.betas[name].loc["IBM", "estimate"] for name in ("Own history", "ECM"))
    assert own == pytest.approx(ecm, abs=1e-4)
    assert found.borrowing.index.tolist() == ["AMZN", "DELL"]


def test_r_squared_is_that_of_least_squares(returns):
    seen = returns.dropna(subset="AMZN")
    residuals = seen[["AMZN", "IBM"]] - np.polyval(
        np.polyfit(seen[study.MARKET], seen[["AMZN", "IBM"]], 1), seen[[study.MARKET]].to_numpy()
    )
    ours = listings.explained(seen.assign(AMZN=seen.AMZN.iloc[1:]), ["AMZN", "IBM"]).loc["AMZN"]
    assert ours["Residuals"] == pytest.approx(residuals.corr().iloc[0, 1] ** 2, abs=0.005)


def test_censoring_biases_what_late_listing_does_not(found):
    bias = found.intervals["Bias"]
    assert [case for case, each in bias.items() if each.below(0) is True] == [
        ("Other's best months", "Complete rows"),
        ("Censored", "ECM"),
        ("Censored", "Complete rows"),
    ]


def test_the_verdicts(found):
    assert found.verdicts() | {"means": None} == {
        **dict.fromkeys(["empty rows", "censoring", "no gaps", "lower bound", "hessian"], True),
        "borrowing": False,
        "listing": "partly",
        "maximum": False,
        "means": None,
        "draws": True,
    }


def test_each_verdict_turns_with_its_evidence(found, returns):
    def verdict(claim, **evidence):
        return replace(found, **evidence).verdicts()[claim]

    assert verdict("borrowing", borrowing=found.borrowing / 2) is True
    assert verdict("empty rows", moved_by_empty_rows=0.1) is False
    assert verdict("maximum", saddle=found.saddle * 0) is True
    assert (
        verdict("no gaps", hessian_against_fisher=listings.hessian_against_fisher(found.fit))
        is False
    )

    rng = np.random.default_rng(0)
    shuffled = listings.hidden(returns.sample(frac=1, random_state=0), 0.5, rng)
    assert verdict("listing", hidden=shuffled) is True
    assert verdict("listing", hidden=filled(found.hidden, -5)) is False
    harmless = {
        "hidden": filled(found.hidden, 0),
        "across_correlations": filled(found.across_correlations, 0.1),
    }
    assert verdict("censoring", **harmless) is False

    for claim in ("lower bound", "hessian"):
        assert verdict(claim, true_errors=filled(found.true_errors, 0.7)) is False
    assert verdict("means", intervals=filled(found.intervals, 0.8)) is True
    assert verdict("means", intervals=filled(found.intervals, 0.95)) == "unclear"
    assert verdict("means", intervals=filled(found.intervals, 0.99)) is False
    means = found.refits.assign(**{"Conditional draws": found.refits["Conditional means"]})
    assert verdict("draws", refits=means) == "partly"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"stocks": ["IBM", "XRX"]}, "one that listed late"), ({"months": 15}, "at least 10")],
)
def test_a_study_with_nothing_to_show_is_refused(returns, options, message):
    with pytest.raises(uo.InputError, match=message):
        study.ReturnsStudy.run(returns, **{"stocks": ["IBM", "DELL"]} | options)
