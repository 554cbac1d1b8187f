"""Options, odd tables and refusals."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo
from unobserved.bayes import IntraClass, InverseGamma, InverseWishart, Normal
from unobserved.core.errors import ConvergenceWarning, DataWarning, LimitError


def test_any_names_work_and_the_table_is_untouched(simulate, tmp_path):
    table, formula = simulate(60, 3, gaps=0.1)
    table.loc[::9, "x"] = np.nan
    names = ["a `b` ~ $c", 7, "数学", "__import__('os')"]
    odd = table.set_axis(names, axis=1).set_axis(["same"] * 60)
    before = odd.copy()
    fit = uo.fit_bayes(odd, (names[:3], names[3:]), imputations=3)
    pd.testing.assert_frame_equal(odd, before)
    np.testing.assert_array_equal(fit.coef, uo.fit_bayes(table, formula, imputations=3).coef)
    assert fit.predict({names[3]: 1})["response"].tolist() == names[:3] == list(fit.cov)
    assert fit.predict_total({names[3]: 1}, {7: 1})["se"][0] == pytest.approx(
        fit.predict({names[3]: 1})["se"][1]
    )
    fit.save(tmp_path / "draws.nc")


def test_rows_with_no_response_are_counted_and_change_nothing(simulate):
    table, formula = simulate(50, 2)
    padded = pd.concat([table, pd.DataFrame({"x": [1.0, np.nan]})])
    fit = uo.fit_bayes(padded, formula)
    assert fit.counts["empty_rows"] == 2
    assert "no response, which add nothing: 2" in fit.describe()
    np.testing.assert_allclose(fit.coef, uo.fit_bayes(table, formula).coef)


def test_chains_burn_in_thinning_and_seeds(simulate):
    table, formula = simulate(50, 3)
    options = {"chains": 1, "draws": 1003, "burn_in": 7, "thin": 3}
    a, b, c = (uo.fit_bayes(table, formula, **options, rng=seed) for seed in (1, 1, 2))
    assert a.posterior["coef"].shape == (1, 1003, 2, 3)
    assert (a.burn_in, a.thin) == (7, 3)
    assert a.posterior.equals(b.posterior)
    assert not a.posterior.equals(c.posterior)
    assert len(np.unique(a.posterior["coef"][0, :, 0, 0])) == 1003
    assert a.diagnostics()["rhat"].max() < 1.02


def test_a_short_run_and_a_tiny_sample_warn(simulate):
    with pytest.warns(ConvergenceWarning, match="Raise draws"):
        assert not uo.fit_bayes(*simulate(50, 2), draws=20).converged
    with pytest.warns(DataWarning, match="long tails"):
        uo.fit_bayes(*simulate(6, 2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(y1=np.nan), "'y1' has 0 values"),
        (lambda t: t.assign(y1=3.0), "'y1' is constant"),
        (lambda t: t.assign(y1=2 * t["x"] + 1), "'y1' is constant, or the regressors"),
        (lambda t: t.assign(y2=t["y0"] + t["y1"]), "'y0', 'y1' and 'y2' are collinear"),
        (
            lambda t: t.assign(y2=(t["y0"] + t["x"]).mask(t.index < 9)),
            "'y0' and 'y2' are collinear",
        ),
        (
            lambda t: t.assign(y0=t["y0"][:20], y2=t["y2"][20:]),
            "'y0' and 'y2' are observed together",
        ),
        (lambda t: t.assign(y0=t["y0"].mask(t.index == 3, np.inf)), "'y0' is infinite"),
        (lambda t: t.assign(y0="word"), "'y0' must hold numbers"),
        (lambda t: t.assign(x=1.0), "'x' is constant"),
        (lambda t: t.head(4), "at least 5 rows"),
    ],
)
def test_tables_without_a_proper_posterior(simulate, change, message):
    table, formula = simulate(40, 3)
    with pytest.raises(uo.InputError, match=message):
        uo.fit_bayes(change(table), formula)


def test_aliased_dummies_are_named(hsb):
    with pytest.raises(uo.InputError, match=r"'sex\[T.male\]' is aliased.*gender\[T.male\]"):
        uo.fit_bayes(hsb.assign(sex=hsb["gender"]), "read + math ~ gender + sex")
    with pytest.raises(uo.InputError, match=r"ses\[T.low\].*rows that have 'math'"):
        uo.fit_bayes(hsb.assign(math=hsb["math"].mask(hsb["ses"] == "low")), "read + math ~ ses")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"ses": "royal", "locus": 0}, "'ses' has the level «royal»"),
        ({"ses": "low"}, "no column 'locus'"),
        ({"ses": "low", "locus": None}, "'locus' is empty"),
        ({"ses": "low", "locus": "high"}, "'locus' must hold numbers"),
    ],
)
def test_new_rows_that_cannot_be_predicted(fit, rows, message):
    with pytest.raises(uo.InputError, match=message):
        fit.predict(rows)


def test_unknown_weights_are_named(fit):
    with pytest.raises(uo.InputError, match=r"no response 'maths'\. Did you mean 'math'"):
        fit.predict_total({"ses": "low", "locus": 0}, {"maths": 1})
    with pytest.raises(uo.InputError, match="no term 'ses'"):
        fit.contrast("ses")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "standardised"}, "Did you mean 'standardized'"),
        ({"sampler": "nuts"}, "sampler cannot be"),
        ({"draws": 2.5}, "draws must be"),
        ({"thin": 0}, "thin must be"),
        ({"level": 95}, "level must"),
        ({"coef_prior": 1}, "coef_prior must"),
        ({"coef_prior": Normal(sd=[1, 2])}, r"shape \(2, 3\)"),
        ({"prior": Normal()}, "either sd or cov"),
        ({"prior": Normal(sd=0)}, "must be positive"),
        ({"prior": Normal(cov=np.ones((6, 6)))}, "positive definite"),
        ({"prior": InverseWishart(-1)}, "df must"),
        ({"prior": "conjugate", "sampler": "paper"}, "drawn exactly"),
    ],
)
def test_bad_options(simulate, options, message):
    with pytest.raises(uo.InputError, match=message):
        uo.fit_bayes(*simulate(30, 3), **options)


def test_bad_priors_and_models(simulate):
    with pytest.raises(uo.InputError, match="improper"):
        InverseGamma(0, 0)
    with pytest.raises(uo.InputError, match="must be positive"):
        IntraClass.informative(0)
    table, formula = simulate(30, 4)
    with pytest.raises(uo.InputError, match="same regressors"):
        uo.fit_bayes(table, {"y0": "x", "y1": "1"})
    with pytest.raises(uo.InputError, match="scales are too far apart"):
        uo.fit_bayes(table * [1e-9, 1, 1, 1e12, 1], formula, prior="paper")


@pytest.mark.parametrize(
    ("p", "options"),
    [
        (151, {}),
        (41, {"prior": Normal(sd=1)}),
        (10, {"draws": 10**6}),
        (2, {"chains": 65}),
        (2, {"thin": 10**9}),
    ],
)
def test_limits(simulate, p, options):
    with pytest.raises(LimitError):
        uo.fit_bayes(*simulate(200, p), **options)
