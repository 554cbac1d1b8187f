"""Different ways to ask for the same model give the same answer."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.core.errors import DataWarning
from unobserved.ml.study.histories import saddle_table


def assert_same(first, second):
    assert first.loglik == pytest.approx(second.loglik, abs=1e-6)
    np.testing.assert_allclose(first.coef, second.coef, atol=1e-4)
    np.testing.assert_allclose(first.se(), second.se(), rtol=1e-4)


def test_an_array_is_the_same_as_its_formula(simulate):
    table = simulate()
    h = np.zeros((300, 2, 5))
    h[:, 0, :2] = np.c_[np.ones(300), table.x]
    h[:, 1, 2:] = np.c_[np.ones(300), table.x, table.z]
    assert_same(
        uo.fit_ml(table, ["y0", "y1"], design=h), uo.fit_ml(table, {"y0": "x", "y1": "x + z"})
    )


def test_one_design_for_all_rows(simulate):
    y = simulate().iloc[:, :3]
    growth = pd.DataFrame({"level": 1, "slope": [2, 0, 1]}, index=["y2", "y0", "y1"])
    fit = uo.fit_ml(y, design=growth)
    assert_same(fit, uo.fit_ml(y, design=np.tile([[1, 0], [1, 1], [1, 2]], (300, 1, 1))))
    assert fit.coef.index.get_level_values("term").tolist() == ["level", "slope"]
    assert uo.ml.lr_test(fit, uo.fit_ml(y)).df == 1
    assert_same(uo.fit_ml(y, design=np.eye(3)), uo.fit_ml(y.to_numpy()))


def test_coefficients_by_group(simulate):
    table = simulate()
    fit = uo.fit_ml(table, "y0 + y1 ~ x", by="G")
    assert_same(fit, uo.fit_ml(table, "y0 + y1 ~ 0 + g + g:x"))
    assert fit.coef["y0"].index.tolist() == [f"g[{g}]{x}" for x in ("", ":x") for g in "abc"]


def test_a_mean_known_to_be_zero(simulate):
    table = simulate(share=0)
    fit = uo.fit_ml(table, "y0 + y1 ~ 0")
    y = table[["y0", "y1"]]
    np.testing.assert_allclose(fit.cov, y.T @ y / 300)
    assert fit.tidy().empty


def test_complete_rows_only(air):
    fit = uo.fit_ml(air, complete_rows=True)
    np.testing.assert_allclose(fit.cov, air.dropna().cov(ddof=0))
    assert (fit.n_used, fit.n_dropped) == (111, 42)


def test_every_start_reaches_the_maximum(air):
    fit = uo.fit_ml(air)
    for start in ("diagonal", "complete", (air.mean()[::-1], air.cov()), (np.ones(6), np.eye(6))):
        assert_same(fit, uo.fit_ml(air, start=start))
    assert uo.fit_ml(air, start=fit).iterations <= 3


def test_default_start_escapes_a_saddle():
    assert abs(uo.fit_ml(saddle_table()).corr.a.b) == pytest.approx(0.5, abs=1e-3)


def test_acceleration_saves_steps_and_never_falls(simulate):
    table = simulate(rows=2000, columns=6, share=0.7).iloc[:, :6]
    fast, plain = uo.fit_ml(table), uo.fit_ml(table, accelerate=False)
    assert_same(fast, plain)
    assert fast.iterations < plain.iterations / 3
    assert (np.diff(fast.history) >= 0).all()
    assert fast.history[-1] == fast.loglik


def test_ridge_adds_uncorrelated_rows(simulate, loglik):
    y = simulate(rows=20, share=0).iloc[:, :3]
    fit, cov = uo.fit_ml(y, ridge=5), y.cov(ddof=0).to_numpy()
    np.testing.assert_allclose(fit.cov, (20 * cov + 5 * np.diag(np.diag(cov))) / 25)
    np.testing.assert_allclose(fit.residual_cov, cov)
    assert fit.loglik == pytest.approx(loglik(y, y.mean().to_numpy(), fit.cov.to_numpy()))


def test_rows_that_lack_a_regressor_are_counted_and_warned_of(simulate):
    table = simulate()
    table.loc[:9, "x"] = np.nan
    table.loc[0, "g"] = "A level that only a lost row has"
    with pytest.warns(DataWarning, match=r"10 of 300 rows lack a regressor \('x'\)"):
        fit = uo.fit_ml(table, "y0 + y1 ~ x + g", missing_regressors="drop")
    assert fit.n_dropped == 10
    assert_same(fit, uo.fit_ml(table.iloc[10:], "y0 + y1 ~ x + g"))
    completed = fit.impute(2)[0]
    pd.testing.assert_frame_equal(completed.iloc[:10], table.iloc[:10])
    assert completed.iloc[10:, :2].notna().all(axis=None)


def test_any_names_and_labels_survive_and_the_input_is_untouched(simulate):
    plain = simulate()
    names = {"y0": "a`b $", "y1": 7, "x": "年龄", "g": "<g>"}
    table = plain.rename(columns=names).set_axis([f"r{i % 200}" for i in range(300)])
    before = table.copy()
    fit = uo.fit_ml(table, (["A`B $", 7], ["年龄", "<g>"]))
    assert_same(fit, uo.fit_ml(plain, "y0 + y1 ~ x + g"))
    filled = fit.fill()
    assert filled.index.equals(table.index) and filled.columns.equals(table.columns)
    assert "&lt;g&gt;" in fit._repr_html_()
    assert len(fit.correlations()) == 1 and len(fit.impute(2).tidy()) > 0
    pd.testing.assert_frame_equal(table, before)
    table.iloc[:, 0] = 0.0
    pd.testing.assert_frame_equal(fit.fill(), filled)


def test_formulas_never_build_rows_by_responses_by_coefficients(simulate):
    table = simulate(rows=10_000, columns=30, share=0.01)
    formulas = {f"y{j}": "x + g" if j % 2 else "z + g" for j in range(30)}
    uo.fit_ml(table.head(500), formulas)
    tracemalloc.start()
    size = 8 * 10_000 * 30 * len(uo.fit_ml(table, formulas).se())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 5
