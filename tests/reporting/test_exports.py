"""Each template on a whole export, with no column named: right results, and nobody's details."""

import numpy as np
import pandas as pd
import pytest

import unobserved as uo

pytestmark = [
    pytest.mark.usefixtures("plain"),
    pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning"),
]

N = 400
PARTS = ["sand", "silt", "clay"]


@pytest.fixture
def export():
    rng = np.random.default_rng(0)
    farm = np.arange(N) % 40
    table = pd.DataFrame(100 * rng.dirichlet([4, 3, 2], N), columns=PARTS)
    table.loc[:39, ["sand", "silt"]] = np.nan
    return table.assign(
        ph=rng.normal(6, 0.5, 40)[farm] + rng.normal(0, 0.3, N),
        crop=rng.choice(["oats", "rye", "wheat"], N),
        v1=rng.permutation(N) + 987_000,
        farm_id=[f"secret-{number}" for number in farm],
        final_weight=rng.gamma(5, 40, N),
        contact=pd.Series([f"secret{number}@example.org" for number in range(12)]),
    )


def render(report, **tables):
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    run = uo.render(report, {name: f"{name}.csv" for name in tables})
    for path in [run.path / "report.ipynb", run.path / "results.csv", *run.path.glob("tables/*")]:
        text = path.read_text(encoding="utf-8")
        assert "secret" not in text, path.name
        assert "987,0" not in text, path.name
    return run


def recorded(run, measure):
    return run.tidy().set_index("measure").loc[[measure], "value"].tolist()


DESIGN = {"weights": "final_weight", "cluster": "farm_id"}


def test_missing(export):
    run = render("missing", data=export.drop(columns="clay"))
    fit = uo.fit_ml(export, ["sand", "silt", "ph"], auxiliary=["crop"], **DESIGN)
    assert recorded(run, "estimate") == pytest.approx(fit.coef.tolist())
    assert recorded(run, "standard_error") == pytest.approx(fit.se().tolist())
    completed = pd.read_csv(run.path / "imputed.csv")
    assert completed[["sand", "silt"]].gt(0).all(axis=None)
    assert completed["contact"].count() == 12 * 20


def test_regression(export):
    run = render("regression", data=export.drop(columns=["clay", "crop"]))
    fit = uo.fit_bayes(export, ["sand", "silt", "ph"], **DESIGN)
    assert recorded(run, "coefficient") == pytest.approx(fit.coef.tolist())


def test_compositions(export):
    completed = pd.read_csv(render("compositions", data=export).path / "imputed.csv")
    np.testing.assert_allclose(completed[PARTS].sum(axis=1), 100)
    assert completed["v1"].equals(export["v1"])


def test_fusion(export):
    left, right = export[::2].drop(columns="ph"), export[1::2].drop(columns=PARTS)
    run = render("fusion", left=left, right=right)
    fit = uo.fuse(left, right, common="crop", left_targets=PARTS, right_targets="ph", **DESIGN)
    estimates = pd.read_csv(run.path / "conditional.csv")["estimate"]
    assert estimates.tolist() == pytest.approx(fit.tidy()["estimate"].tolist())
