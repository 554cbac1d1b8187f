"""Imports, commands, files, reports and sweeps, against stock tools, by the wall clock."""

import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.harness import Row, megabytes, seconds
from unobserved.core.shipped import ANALYSIS
from unobserved.reporting.typesetting import quarto

BIN = Path(sys.executable).parent
wall = functools.partial(seconds, clock=time.perf_counter)


def call(program: str, *arguments: object, folder: Path, check: bool = True) -> None:
    command = [BIN / program, *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=check, capture_output=True)


def run(check: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for part in (start_up, files, reports, larger_reports, sweeps):
            yield from part(Path(name))


def start_up(folder: Path) -> Iterator[Row]:
    def timed(*command: str) -> float:
        return wall(lambda: call(*command, folder=folder, check=False))

    pandas = timed("python", "-c", "import pandas")
    both = timed("python", "-c", "import pandas, scipy.stats")
    everything = "from unobserved import fuse, fit_ml, fit_bayes, impute_parts, read_table"
    for case, code in [
        ("`import unobserved`", "import unobserved"),
        ("and all five calls", everything),
    ]:
        yield Row(case, "s", timed("python", "-c", code), "import pandas, scipy.stats", both)
    yield Row("`unobserved --help`", "s", timed("unobserved", "--help"), "import pandas", pandas)
    refused = timed("unobserved", "render", "hongite", "-p", "kk", "3")
    yield Row("A refused parameter", "s", refused, "import pandas", pandas)


def files(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 10, (500_000, 9)).round(4)).add_prefix("x")
    table = table.mask(rng.random(table.shape) < 0.1).assign(g=rng.choice(["a", "b"], len(table)))
    path = folder / "table.csv"
    ours, theirs = wall(lambda: uo.write_table(table, path)), wall(lambda: table.to_csv(path))
    yield Row("Write 500,000 × 10", "s", ours, "`to_csv`", theirs)
    for case, dialect in [
        ("Read it", {}),
        ("Read it, decimal commas", {"sep": ";", "decimal": ","}),
    ]:
        table.to_csv(path, index=False, **dialect)
        theirs = wall(functools.partial(pd.read_csv, path, **dialect))
        yield Row(case, "s", wall(lambda: uo.read_table(path)), "`read_csv`, told the form", theirs)


def reports(folder: Path) -> Iterator[Row]:
    empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("pass")])
    empty.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    nbformat.write(empty, folder / "empty.ipynb")

    def stock() -> None:
        call("papermill", "empty.ipynb", "out.ipynb", folder=folder)
        quarto("render", "out.ipynb", "--embed-resources", folder=folder)

    theirs = wall(stock)
    for report in uo.list_reports():
        render = functools.partial(call, "unobserved", "render", report.name, folder=folder)
        peer = ("empty notebook, stock tools", theirs) if report.kind == "template" else ()
        yield Row(f"`render {report.name}`", "s", wall(render, repeats=2), *peer)


def larger_reports(folder: Path) -> Iterator[Row]:
    """Each template on its default table resampled to ten times the rows, and on a wide one."""
    rng = np.random.default_rng(0)

    def tenfold(table: pd.DataFrame) -> pd.DataFrame:
        return table.sample(10 * len(table), replace=True, random_state=rng)

    hobbies = uo.fusion.hobbies().split(0.1)
    limits = dict(uo.example("lapaloma_limits").to_numpy())
    star = (
        uo.example("star").dropna(subset="stark").filter(regex="^read|^math|gender|(star|lunch)k")
    )
    wide = pd.DataFrame(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 100))).add_prefix("y")
    gappy = wide.mask(rng.random(wide.shape) < 0.05)
    shares = pd.Series(np.linspace(0.05, 0.6, 100))
    survey = uo.fusion.simulate(
        shares.add_prefix("b"), shares.add_prefix("m"), rows=8000, dependence=0.2
    ).split(0.1)
    sides = ("left", "right", "both")
    cases = [
        ("missing", "10 × the rows", {"data": tenfold(uo.example("airquality"))}, {}),
        (
            "regression",
            "10 × the rows",
            {"data": tenfold(star)},
            {"regressors": "stark,gender,lunchk"},
        ),
        ("fusion", "10 × the rows", {side: tenfold(getattr(hobbies, side)) for side in sides}, {}),
        (
            "compositions",
            "10 × the rows",
            {"data": tenfold(uo.example("lapaloma"))},
            {"limits": limits},
        ),
        ("missing", "100 responses", {"data": gappy}, {}),
        ("regression", "100 responses", {"data": wide}, {}),
        ("fusion", "200 targets", {side: getattr(survey, side) for side in sides}, {}),
        ("compositions", "100 parts", {"data": np.exp(gappy)}, {}),
    ]
    for name, size, tables, parameters in cases:
        for key, table in tables.items():
            table.to_csv(folder / f"{key}.csv", index=False)
        given = parameters | {key: folder / f"{key}.csv" for key in tables}
        render = functools.partial(uo.render, name, given, output=folder / "large")
        took = wall(render, repeats=1)
        page = (folder / "large" / "report.html").stat().st_size / 1e6
        yield Row(f"`{name}`, {size} (a page of {page:.1f} MB)", "s", took)


def sweeps(folder: Path) -> Iterator[Row]:
    points = [(k, seed) for k in range(3, 11) for seed in range(3)]
    (folder / "grid.yml").write_text(f"k: {list(range(3, 11))}\nseed: [0, 1, 2]")

    def loop() -> None:
        for k, seed in points:
            source = ANALYSIS / "studies" / "hongite.ipynb"
            call("papermill", source, "out.ipynb", "-p", "k", k, "-p", "seed", seed, folder=folder)

    sweep = functools.partial(call, "unobserved", "sweep", "hongite", "grid.yml", folder=folder)
    ours = wall(sweep, repeats=1)
    yield Row("24-point `hongite` sweep, with its page", "s", ours, "papermill loop", wall(loop))
    yield Row("The same sweep again", "s", wall(sweep))

    cell = nbformat.v4.new_code_cell
    body = "from unobserved.reporting.page import Page\nPage('', globals()).record('x', x)"
    cells = [cell("x = 0", metadata={"tags": ["parameters"]}), cell(body)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), small := folder / "small.ipynb")
    for count in (50, 500):
        output, peak = folder / f"{count}-points", folder / "peak"
        megabytes(  # Quarto's own peak would hide ours, so the sweep's process reports itself
            "import pathlib, resource, unobserved as uo;"
            f"uo.sweep({str(small)!r}, {{'x': range({count})}}, output={str(output)!r});"
            "own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss;"
            f"pathlib.Path({str(peak)!r}).write_text(str(own))"
        )
        size = int(peak.read_text()) / (1e6 if sys.platform == "darwin" else 1e3)
        yield Row(f"Peak memory of a {count}-point sweep", "MB", size)
