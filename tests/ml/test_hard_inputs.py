"""Inputs that break other tools."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.core.errors import ConvergenceWarning, DataWarning, InputError, LimitError


def test_a_pair_never_observed_together_is_unidentified(simulate):
    y = simulate(share=0).iloc[:, :3]
    y.loc[:149, "y0"] = y.loc[150:, "y2"] = np.nan
    with pytest.warns(DataWarning, match="never observed together: 'y0' and 'y2'"):
        fit = uo.fit_ml(y)
    assert fit.converged and fit.unidentified == [("y0", "y2")]
    for table in (fit.cov, fit.corr, fit.cov_se()):
        assert table.isna().sum().tolist() == [1, 0, 1]
    assert fit.n_parameters == 8 and fit.se().notna().all()
    assert len(fit.correlations()) == 2
    for method in ("auto", "normal"):
        partial = [-np.linalg.inv(t.corr())[0, 2] for t in fit.impute(20, method=method)]
        assert np.mean(partial) == pytest.approx(0, abs=0.1)


def test_rows_with_nothing_are_counted_and_kept(air):
    padded = air.reindex(range(160))
    fit, plain = uo.fit_ml(padded), uo.fit_ml(air)
    assert (fit.n_empty, fit.n_used) == (7, 153)
    np.testing.assert_allclose(fit.tidy().iloc[:, 2:6], plain.tidy().iloc[:, 2:6], rtol=1e-6)
    assert fit.bic == pytest.approx(plain.bic)
    assert fit.impute(2)[1].notna().sum().tolist() == [160] * 6


@pytest.mark.parametrize(
    ("column", "formula", "message"),
    [
        (lambda t: np.nan, None, "'bad' is empty"),
        (lambda t: t.Ozone * 0 + 0.1, None, "'bad' is constant"),
        (lambda t: t.Wind.where(t.index == 3), None, "'bad' has only 1 observed value"),
        (lambda t: t.Wind + t.Temp, None, "'Wind', 'Temp' and 'bad' are collinear"),
        (lambda t: t.Ozone - t["Solar.R"], None, "'Ozone', 'Solar.R' and 'bad' are collinear"),
        (lambda t: 2 * t.Wind.mask(t.index > 60), None, "'Wind' and 'bad' are collinear"),
        (lambda t: t.Wind + 1, "Ozone + bad ~ Wind", "'bad' is collinear with its regressors"),
        (lambda t: t.Wind + 1, "Ozone ~ Wind + bad", "'bad' is aliased.*'Wind'"),
        (lambda t: 5.0, "Ozone ~ bad", "'bad' is constant"),
        (lambda t: t.Ozone.isna(), "Ozone + Wind ~ bad", "constant in the rows that have 'Ozone'"),
        (lambda t: t.Wind.replace(8, np.inf), None, "'bad' is infinite"),
        (lambda t: t.Wind.astype("str").replace("8.0", "x"), None, "'bad' must hold numbers"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(air, column, formula, message):
    with pytest.raises(InputError, match=message):
        uo.fit_ml(air.assign(bad=column), formula)


def test_collinear_columns_without_gaps_are_named(air):
    with pytest.raises(InputError, match="'Wind', 'Temp' and 'bad' are collinear"):
        uo.fit_ml(air.dropna().assign(bad=air.Wind + air.Temp))


@pytest.mark.parametrize("noise", [1e-2, 1e-4])
def test_a_total_that_holds_only_to_rounding_is_fitted(air, noise):
    error = noise * np.random.default_rng(0).normal(size=153)
    fit = uo.fit_ml(air.assign(total=air.Wind + air.Temp + error))
    same = uo.fit_ml(air.assign(total=error))
    assert fit.converged
    assert fit.loglik == pytest.approx(same.loglik, abs=1e-3)
    np.testing.assert_allclose(fit.se()[:6], same.se()[:6], rtol=1e-3)
    np.testing.assert_allclose(fit.cov_se().iloc[:6, :6], same.cov_se().iloc[:6, :6], rtol=1e-3)


@pytest.mark.parametrize(
    "formula", [["y0", "y1", "y2"], "y0 + y1 + y2 ~ x + g", {"y0": "x", "y1": "z", "y2": "x + g"}]
)
def test_units_change_nothing(simulate, formula):
    table = simulate()
    odd = table.assign(y0=1e-9 * table.y0, y1=1e12 * table.y1, y2=table.y2 + 1e9, x=table.x + 1e9)
    plain, fit = uo.fit_ml(table, formula), uo.fit_ml(odd, formula)
    shift = table.y0.count() * np.log(1e-9) + table.y1.count() * np.log(1e12)
    assert fit.loglik + shift == pytest.approx(plain.loglik, abs=1e-4)
    np.testing.assert_allclose(fit.corr, plain.corr, atol=1e-5)
    slopes = fit.coef.index.get_level_values("term") != "Intercept"
    np.testing.assert_allclose(
        (fit.coef / fit.se())[slopes], (plain.coef / plain.se())[slopes], atol=1e-4
    )
    np.testing.assert_allclose(fit.fill().y2 - 1e9, plain.fill().y2, atol=1e-4)


@pytest.mark.parametrize("columns", [40, 100])
def test_wide_tables_with_no_complete_row_reach_the_maximum(simulate, loglik, columns):
    y = (
        simulate(rows=8 * columns, columns=columns, share=0.15)
        .iloc[:, :columns]
        .to_numpy(copy=True)
    )
    y[np.arange(len(y)), np.arange(len(y)) % columns] = np.nan
    fit = uo.fit_ml(y)
    mean, cov = fit.coef.to_numpy(), fit.cov.to_numpy()
    assert fit.converged
    assert fit.loglik == pytest.approx(loglik(y, mean, cov), abs=1e-6)
    score = np.zeros_like(cov)
    for e in y - mean:
        seen = ~np.isnan(e)
        inverse = np.linalg.inv(cov[np.ix_(seen, seen)])
        score[np.ix_(seen, seen)] += np.outer(inverse @ e[seen], inverse @ e[seen]) - inverse
    assert np.abs(score).max() < 1e-3


@pytest.mark.parametrize(("rows", "kept"), [(40, 3), (4, 4)])
def test_a_likelihood_without_a_maximum_is_flagged_and_a_ridge_helps(simulate, rows, kept):
    y = simulate(rows=rows, columns=5, share=0).iloc[:, :5]
    y.loc[kept:, "y4"] = np.nan
    with pytest.warns(ConvergenceWarning, match="singular covariance.*ridge"):
        fit = uo.fit_ml(y)
    assert fit.singular and not fit.converged
    assert fit.se().isna().all() and "SINGULAR" in repr(fit)
    with pytest.raises(InputError, match="ridge"):
        fit.impute()
    ridged = uo.fit_ml(y, ridge=5)
    assert ridged.converged and ridged.se().notna().all()
    assert ridged.impute(2)[0].notna().all(axis=None)


def test_no_convergence_is_flagged_and_warned_of(air):
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 steps"):
        fit = uo.fit_ml(air, max_iter=2)
    assert not fit.converged and not fit.singular


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "diag"}, "Did you mean 'diagonal'"),
        ({"covariance": -np.eye(6)}, "positive definite 6 × 6"),
        ({"ridge": -1}, "ridge must be"),
        ({"level": 95}, "between 0 and 1"),
        ({"start": (np.ones(2), np.eye(6))}, "must be 6 numbers"),
        ({"design": np.ones((5, 2))}, r"shape \(6, coefficients\)"),
        ({"design": np.ones((6, 2))}, "'b1' is aliased"),
        ({"design": {"a": {"Ozne": 1}}}, "Did you mean 'Ozone'"),
        ({"design": np.eye(6), "formula": "Ozone ~ Wind"}, "only list the responses"),
        ({"missing_regressors": "impute", "complete_rows": True}, "neither"),
        ({"base": {"Month": 5}}, "not a regressor"),
    ],
)
def test_bad_options_are_explained(air, options, message):
    with pytest.raises(InputError, match=message):
        uo.fit_ml(air, **options)


def test_limits_refuse_before_allocating(air):
    rng = np.random.default_rng(0)
    with pytest.raises(LimitError, match="responses"):
        uo.fit_ml(pd.DataFrame(rng.normal(size=(5, 1001))))
    with pytest.raises(LimitError, match="completed tables"):
        uo.fit_ml(air).impute(10**9)
    wide = uo.fit_ml(rng.normal(size=(400, 200)))
    with pytest.raises(LimitError, match="information matrix"):
        wide.worst_missing_information()
    assert wide.se().to_numpy() == pytest.approx(np.sqrt(np.diag(wide.cov) / 399))
    assert "200 responses" in repr(wide)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::unobserved.UnobservedWarning")
@pytest.mark.parametrize("seed", range(40))
def test_any_small_table_is_fitted_or_refused_in_our_words(loglik, seed):
    rng = np.random.default_rng(seed)
    rows, p = rng.choice([2, 6, 15, 60]), rng.integers(1, 5)
    y = (3 * rng.normal(size=(rows, p))).round(rng.choice([0, 5])) * 10.0 ** rng.integers(-3, 4, p)
    y[rng.random(y.shape) < rng.choice([0, 0.2, 0.6])] = np.nan
    table = pd.DataFrame(y).assign(x=rng.normal(size=rows), g=rng.choice(["a", "b"], rows))
    names = list(range(p))
    sides = {name: str(rng.choice(["0", "1", "0 + x", "x*g"])) for name in names}
    model = [
        {"formula": names},
        {"formula": (names, ["x", "g"])},
        {"formula": sides},
        {"formula": names, "design": rng.normal(size=(rows, p, 2))},
    ][seed % 4]
    options = {"covariance": ["full", "full", "diagonal"][seed % 3], "ridge": seed % 5 // 4}
    try:
        fit = uo.fit_ml(table, **model, **options, max_iter=300)
        assert (np.diff(fit.history) >= 0).all() and repr(fit)
        if fit.converged and not fit.unidentified:
            textbook = loglik(y, fit.predict().to_numpy(), fit.cov.to_numpy())
            assert fit.loglik == pytest.approx(textbook, abs=1e-4)
            assert fit.impute(1)[0].notna().all(axis=None)
    except InputError as error:
        assert str(error).endswith((".", "?"))
