"""The last step of a sweep: its points' results in one table, and the page that compares them."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from unobserved.core.shipped import ANALYSIS
from unobserved.reporting import outputs, store
from unobserved.reporting.grids import Point
from unobserved.reporting.jobs import plan
from unobserved.reporting.kernels import Kernels
from unobserved.reporting.notebooks import Notebook, load
from unobserved.reporting.pool import Failure
from unobserved.reporting.progress import status
from unobserved.reporting.provenance import SWEEP
from unobserved.reporting.results import TITLES_FILE, gather, read_results, settings_table
from unobserved.reporting.typesetting import typeset
from unobserved.tables import write_table


def compare(
    notebook: Notebook,
    points: list[Point],
    failures: dict[str, Failure],
    folder: Path,
    kernels: Callable[[], Kernels],
) -> None:
    """Gather the points' results, and render the page that compares them unless it is current."""
    settings = settings_table([p.name for p in points], [p.swept for p in points])
    errors = {p.name: failures[p.name].message for p in points if p.name in failures}
    done = [point for point in points if point.name not in failures]
    text = [name for name in settings if not pd.api.types.is_numeric_dtype(settings[name])]
    fixed = {k: v for k, v in points[0].job.recorded.items() if k not in points[0].swept}
    about = {"report": notebook.name, "about": notebook.question, "fixed": fixed, "text": text}
    # Where points have no page, the first gets one, so that the report itself can be read.
    pages = {p.name: f"points/{p.name}/report.html" for p in done if p.job.html}
    sample = {} if pages else {p.name: f"points/{p.name}/page.html" for p in done[:1]}
    with tempfile.TemporaryDirectory() as scratch:
        tables = {name: Path(scratch, f"{name}.csv") for name in ("results", "points")}
        write_table(gather(settings, folder / "points", without=errors), tables["results"])
        write_table(settings.assign(error=settings["point"].map(errors)), tables["points"])
        words = Path(scratch, "words.json")
        said = _words(notebook, [folder / "points" / point.name for point in done])
        words.write_text(json.dumps(said | {"pages": pages | sample}), encoding="utf-8")
        source = load(ANALYSIS / "sweep.ipynb", kind="comparison")
        job = plan(source, about | tables | {"words": words})
        if store.is_current(folder, job, SWEEP):
            return
        from unobserved.reporting.execution import execute

        with status("the comparison") as progress:
            made = execute(job, kernels(), progress=progress)
            files = {n: x for n, x in made.items() if n.startswith(("report.html", "tables/"))}
            for name, page in sample.items():
                executed = (folder / "points" / name / "report.ipynb").read_bytes()
                shown = typeset(executed, replace(done[0].job, html=True), Path(scratch, "page"))
                files[page] = shown["report.html"]
        files |= {path.name: path.read_bytes() for path in tables.values()}
    for name in errors:
        files[f"errors/{name}.txt"] = f"{errors[name]}\n\n{failures[name].details}".encode()
    about |= {"points": {p.name: p.swept for p in points}, "failures": errors}
    store.publish(store.sealed(files, about | {"fingerprint": job.fingerprint}, SWEEP), folder)


def _words(notebook: Notebook, runs: list[Path]) -> dict[str, Any]:
    """What the report itself calls its parameters, measures and items, and what each run found."""
    measures, items = {}, {}
    for path in filter(Path.exists, (run / TITLES_FILE for run in runs)):
        for row in read_results(path, text=["title", "item_title"]).to_dict("records"):
            measures[row["measure"]] = row["title"]
            items[f"{row['measure']}/{row['item']}"] = row["item_title"]
    return {
        "title": notebook.title or notebook.name,
        "meanings": {name: each.meaning for name, each in notebook.parameters.items()},
        "measures": measures,
        "items": items,
        "findings": {run.name: outputs.finding(run) for run in runs},
    }
