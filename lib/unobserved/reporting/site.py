"""``make reports``: every report, an example sweep and the manual, as one Quarto site."""

import sys
from contextlib import closing

from unobserved.core.errors import UnobservedError
from unobserved.core.shipped import ANALYSIS, ROOT
from unobserved.reporting import store
from unobserved.reporting.jobs import plan
from unobserved.reporting.kernels import MANY_REPORTS, Kernels
from unobserved.reporting.notebooks import Notebook, list_reports
from unobserved.reporting.pool import Failure, run_here
from unobserved.reporting.progress import bar, status
from unobserved.reporting.provenance import digest, file_hash
from unobserved.reporting.sweeps import sweep
from unobserved.reporting.text import prose
from unobserved.reporting.typesetting import quarto

REPORTS = ROOT / "reports"
RUNS = REPORTS / "runs"
SITE = REPORTS / "_site"
_SOURCES = ("_quarto.yml", "CHANGELOG.md", "data/README.md", "docs/*.*", "reports/*.*")


def build() -> None:
    """Bring the site up to date, running only what has changed."""
    reports = list_reports()
    _run(reports)
    example = sweep("hongite", ANALYSIS / "grids" / "hongite.yml", output=RUNS / "sweep")
    if example.failures:
        raise UnobservedError(f"The example sweep failed: see {example.page}")
    (REPORTS / "index.md").write_text(_front_page(reports), encoding="utf-8")

    sources = [path for pattern in _SOURCES for path in sorted(ROOT.glob(pattern))]
    state = digest([file_hash(path) for path in [*sources, *sorted(RUNS.glob("*/*.json"))]])
    stamp = SITE / ".rendered"
    if not (stamp.exists() and stamp.read_text() == state):
        with status("the site"):
            quarto("render", folder=ROOT)
        stamp.write_text(state)
    print(f"Open {SITE / 'reports' / 'index.html'}")


def _run(reports: list[Notebook]) -> None:
    jobs = {report.name: plan(report, {}) for report in reversed(reports)}  # slow studies first
    due = {name: job for name, job in jobs.items() if not store.is_current(RUNS / name, job)}
    if not due:
        return
    failures = []
    with (
        Kernels(MANY_REPORTS) as kernels,
        closing(run_here(due, kernels, workers=None)) as outcomes,
        bar("Reports", len(due)) as advance,
    ):
        for name, outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(f"{name}: {outcome.message}")
            else:
                store.publish(outcome, RUNS / name)
            advance(name)
    if failures:
        raise UnobservedError("\n".join(failures))


def _front_page(reports: list[Notebook]) -> str:
    tables = {}
    for kind in ("template", "study"):
        row = "| {report.question} | [{report.name}](runs/{report.name}/report.html) |"
        rows = [prose(row, report=report) for report in reports if report.kind == kind]
        tables[kind] = "\n".join(["| Question | Report |", f"|:{'-' * 12}|:---|", *rows])
    return (REPORTS / "_index.md").read_text(encoding="utf-8").format(**tables)


if __name__ == "__main__":
    try:
        build()
    except UnobservedError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
