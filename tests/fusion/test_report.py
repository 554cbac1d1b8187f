"""The report on a whole export of incomes, with no column named."""

import html
import re

import nbformat
import numpy as np
import pandas as pd

import unobserved as uo


def test_a_report_on_incomes(tmp_path, monkeypatch):
    monkeypatch.setattr("unobserved.reporting.typesetting._program", lambda: None)  # quicker
    rng, rows = np.random.default_rng(0), 1200
    people = pd.DataFrame({"id": np.arange(rows), "age": rng.integers(18, 90, rows)})
    people["final_weight"] = rng.uniform(100, 900, rows)
    people["wage"] = (people["age"] < 65) * rng.lognormal(10, 0.5, rows).round()
    people["poor"], people["owner"] = rng.random((2, rows)) < [[0.17], [0.6]]
    people["email"] = [f"p{at}@example.org" if at % 50 == 0 else None for at in range(rows)]
    files = {"left": tmp_path / "left.csv", "right": tmp_path / "right.csv"}
    people[::2].drop(columns="owner").to_csv(files["left"], index=False)
    people.loc[1::2, ["id", "age", "final_weight", "owner"]].to_csv(files["right"], index=False)
    run = uo.render("fusion", {**files, "fused": True}, output=tmp_path / "run")

    cells = nbformat.read(run.path / "report.ipynb", 4).cells
    outputs = (output for cell in cells for output in cell.get("outputs", []))
    text = html.unescape(" ".join(o.get("data", {}).get("text/markdown", "") for o in outputs))
    assert "weighted by 'final_weight'" in text and "example.org" not in text
    assert not re.search("medium|best buy", text.split("The files are")[0])
    assert re.search(r"\| poor \| owner \| 0\.1\d", text)
    fused = pd.read_csv(run.path / "fused.csv")
    assert (fused.query("age > 66")["wage"] == 0).all() and "email" not in fused
