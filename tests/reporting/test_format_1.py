"""What 0.1.0 stored. The folder ``format_1`` was written by that release, and is never edited."""

import shutil
from pathlib import Path

import pytest

import unobserved as uo
from unobserved.reporting.jobs import plan
from unobserved.reporting.notebooks import find
from unobserved.reporting.parameters import load_yaml
from unobserved.reporting.provenance import file_hash
from unobserved.reporting.runs import Run
from unobserved.reporting.sweeps import Sweep

STORED = Path(__file__).with_name("format_1")
CHOICES = {
    "compositions": {
        "method": ["em", "knn", "simplex_mean", "pcr", "least_squares"],
        "zeros": ["keep", "missing"],
        "total": [None, 100, "sum"],
        "limits": [{"Cu": 2}],
    },
    "fusion": {
        "method": ["joint", "direct", "pooled", "lambda", "hotdeck", "nearest", "imputation"],
        "learner": ["bayes", "boosting"],
        "weights": [["w"], ["w", "none", "v"]],
    },
    "missing": {"missing_regressors": ["impute"], "covariance": ["diagonal"], "ridge": [1]},
    "regression": {"prior": ["paper", "conjugate"], "sampler": ["paper"]},
}


def test_a_run_and_a_sweep_open_whole_and_resume(plain):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    run, sweep = Run(Path("run")), Sweep(Path("sweep"))
    finished = [point for name, point in sweep.points.items() if name not in sweep.failures]
    for each in [run, sweep, *finished]:
        listed = each.manifest["files"]
        assert {name: file_hash(each.path / name) for name in listed} == listed
    assert run.manifest["parameters"] == {"data": "table.csv", "x": 2, "code": "007"}
    assert run.tidy()[["measure", "value"]].to_numpy().tolist() == [["total", 30]]
    table, points, failures = sweep.tidy(), list(sweep.points), sweep.failures
    assert table[["x", "code", "value"]].to_numpy().tolist() == [[2, "007", 30], [3, "NO", 30]]
    assert list(failures.values()) == ["x must not be negative."]

    shutil.rmtree(finished[1].path)
    resumed = uo.sweep("tiny.ipynb", "grid.yml", output="sweep")
    assert (list(resumed.points), resumed.failures) == (points, failures)
    assert resumed.tidy().equals(table)
    uo.render("tiny.ipynb", {"x": 3}, output="run")
    assert Path("run/scaled.csv").read_text().split() == ["v", "30", "60"]
    assert not list(Path().rglob("*.edited*"))


@pytest.mark.parametrize("file", sorted(STORED.glob("parameters/*")), ids=lambda path: path.stem)
def test_a_parameter_file_is_still_accepted(file):
    report, parameters = find(file.stem), load_yaml(file)
    assert set(plan(report, parameters).given) == set(parameters)
    for name, values in CHOICES.get(file.stem, {}).items():
        assert [plan(report, {name: value}).given[name] for value in values] == values
