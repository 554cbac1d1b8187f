"""Each template on a file as people really have it, with names that would run if they could."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unobserved as uo

A, B, C = "<img src=x onerror=alert(1)>", "cost_$_per_$ {{< env HOME >}}", "=年龄 `@meng1993`"
GROUP, LEVELS = "*Group* {g}", ["None", "=1+1", "![](x.png)"]
FILE = "my {data} $x$.csv"


def save(table, name=FILE):
    """As a German spreadsheet would: UTF-16, semicolons, decimal commas, a title, an empty row."""
    body = table.to_csv(sep=";", decimal=",", index=False, na_rep="#N/A", lineterminator="\r\n")
    Path(name).write_bytes(f"Erhebung 2026\r\n\r\n{body};;\r\n".encode("utf-16"))
    return Path(name).resolve()


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    values = np.exp(rng.normal(size=(300, 1)) / 3 + rng.normal(size=(300, 3)) / 3).round(4)
    values[np.arange(0, 300, 5), rng.integers(3, size=60)] = np.nan
    table = pd.DataFrame(values, columns=[A, B, C])
    table.insert(0, "id", [f"00{7000 + row}" for row in range(300)])
    return table.assign(**{GROUP: rng.choice(LEVELS, 300)})


@pytest.fixture
def check(inspect, pdf_text, tmp_path):
    def check(run):
        text = inspect(run.page)
        assert all(name in text for name in (A, B, C, FILE))
        assert "above the header" in text
        assert "report.pdf: " in text
        assert "{{< env HOME >}}" in " ".join(pdf_text(run.path / "report.pdf").split())
        for name in ("report.html", "report.ipynb", "run.json"):
            content = (run.path / name).read_text()
            assert tmp_path.name not in content
            assert "007005" not in content
        for path in run.path.glob("*.csv"):
            cells = pd.read_csv(path, header=None, dtype="str").stack().dropna()
            assert not cells.str.startswith(("=", "@")).any(), path

    return check


def assert_completed(path, people):
    completed = pd.read_csv(path, dtype={"id": "str"}, keep_default_na=False).head(len(people))
    assert completed["id"].tolist() == people["id"].tolist()
    assert completed[GROUP].str.removeprefix("'").tolist() == people[GROUP].tolist()
    assert (completed[A] == people[A])[people[A].notna()].all()
    assert np.isfinite(completed[[A, B]].to_numpy(float)).all()


def test_missing(people, check):
    given = {"data": save(people), "responses": [A.upper(), B, C], "regressors": [GROUP]}
    run = uo.render("missing", given, pdf=True)
    check(run)
    assert_completed(run.path / "imputed.csv", people)
    clean = uo.fit_ml(people, ([A, B, C], [GROUP]))
    assert run.tidy().query("measure == 'loglik'")["value"].item() == pytest.approx(clean.loglik)


def test_regression(people, check):
    given = {"data": save(people), "responses": [A, B, C], "regressors": [GROUP.lower()]}
    run = uo.render("regression", given, pdf=True)
    check(run)
    clean = uo.fit_bayes(people, ([A, B, C], [GROUP])).coef.tolist()
    assert run.tidy().query("measure == 'coefficient'")["value"].tolist() == pytest.approx(clean)


def test_compositions(people, check):
    run = uo.render("compositions", {"data": save(people)}, pdf=True)
    check(run)
    assert_completed(run.path / "imputed.csv", people)
    clean = uo.impute_parts(people).data[B].tolist()
    assert pd.read_csv(run.path / "imputed.csv")[B].tolist() == pytest.approx(clean)


def test_fusion(people, check):
    for name in (A, B, C):
        people[name] = np.where(people[name] > 1, "Yes", "No")
    left, right = people.iloc[::2].drop(columns=[B, C]), people.iloc[1::2].drop(columns=A)
    run = uo.render("fusion", {"left": save(left), "right": save(right, "r.csv")}, pdf=True)
    check(run)
    clean = uo.fuse(left, right).conditional.loc[A].tolist()
    assert pd.read_csv(run.path / "conditional.csv")["estimate"].tolist() == pytest.approx(clean)
