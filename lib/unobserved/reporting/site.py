"""``make reports``: every report, an example sweep and the manual, as one Quarto site."""

import html
import json
import re
import shutil
import sys
from contextlib import closing
from pathlib import Path

import yaml

from unobserved.core.errors import UnobservedError
from unobserved.core.shipped import ANALYSIS, ROOT
from unobserved.reporting import outputs, store
from unobserved.reporting.exhibits import citations
from unobserved.reporting.jobs import plan
from unobserved.reporting.kernels import MANY_REPORTS, Kernels
from unobserved.reporting.notebooks import Notebook, list_reports
from unobserved.reporting.pool import Failure, run_here
from unobserved.reporting.progress import bar, status
from unobserved.reporting.provenance import digest, file_hash
from unobserved.reporting.sweeps import sweep
from unobserved.reporting.text import Prose, prose
from unobserved.reporting.typesetting import quarto

REPORTS = ROOT / "reports"
RUNS = REPORTS / "runs"
SITE = REPORTS / "_site"
SITE_RUNS = SITE / "reports" / "runs"
_SOURCES = (
    "_quarto.yml",
    "CHANGELOG.md",
    "data/README.md",
    "docs/*.*",
    "reports/*.*",
    "reports/theme/narrow.html",
)


def build() -> None:
    """Bring the site up to date, running only what has changed."""
    reports = list_reports()
    _run(reports)
    example = sweep("hongite", ANALYSIS / "grids" / "hongite.yml", output=RUNS / "sweep")
    if example.failures:
        raise UnobservedError(f"The example sweep failed: see {example.page}")
    (REPORTS / "index.md").write_text(_front_page(reports), encoding="utf-8")

    sources = [path for pattern in _SOURCES for path in sorted(ROOT.glob(pattern))]
    state = digest([file_hash(path) for path in sources])
    stamp = SITE / ".rendered.json"
    built = json.loads(stamp.read_bytes()) if stamp.exists() else {}
    if state not in built or not all((SITE / name).exists() for name in built[state]):
        with status("the site"):
            quarto("render", folder=ROOT)
        files = [path for path in SITE.rglob("*") if not path.is_relative_to(SITE_RUNS)]
        stamp.write_text(json.dumps({state: [path.relative_to(SITE).as_posix() for path in files]}))
    _copy_runs()
    print(f"Open {SITE / 'reports' / 'index.html'}")


def _run(reports: list[Notebook]) -> None:
    # The slow studies go first.
    jobs = {report.name: plan(report, {}, interface="command") for report in reversed(reports)}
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


def _copy_runs() -> None:
    """Put the runs on the site, each page under the site's navigation."""
    shutil.rmtree(SITE_RUNS, ignore_errors=True)
    shutil.copytree(RUNS, SITE_RUNS)
    for page in SITE_RUNS.rglob("*.html"):
        links = _navigation("../" * len(page.parent.relative_to(SITE).parts))
        page.write_bytes(page.read_bytes().replace(b"<body>", f"<body>{links}".encode(), 1))


def _navigation(root: str) -> str:
    """The site's own bar, for a page that has none of Quarto's scripts. `root` leads to the top."""
    website = yaml.safe_load((ROOT / "_quarto.yml").read_bytes())["website"]

    def link(source: str, text: str = "") -> str:
        if not text:
            page = (ROOT / source).read_text(encoding="utf-8")
            text = re.findall(r'(?m)^(?:title:|#) "?(.*?)"?$', page)[0]
        target = root + Path(source).with_suffix(".html").as_posix()
        return f'<a href="{target}">{html.escape(text)}</a>'

    items = [link("reports/index.md", website["title"])]
    for item in website["navbar"]["left"]:
        if "menu" in item:
            menu = f"<summary>{item['text']}</summary><div>{''.join(map(link, item['menu']))}</div>"
            items.append(f'<details name="menu">{menu}</details>')
        else:
            items.append(link(item["href"], item["text"]))
    return f'<nav class="site" aria-label="Site">{"".join(items)}</nav>'


def _front_page(reports: list[Notebook]) -> str:
    line = "- [{report.title}](runs/{report.name}/report.html) (`{report.name}`). {report.question}"
    templates = [prose(line, report=x) for x in reports if x.kind == "template"]
    studies = [_study(report) for report in reports if report.kind == "study"]
    page = (REPORTS / "_index.md").read_text(encoding="utf-8")
    return page.format(template="\n".join(templates), study="\n\n".join(studies))


def _study(report: Notebook) -> str:
    """A study's question, source, finding and figure: its first of each, unless its header says."""
    cells = ["".join(cell["source"]) for cell in json.loads(report.source)["cells"]]
    header = next(yaml.safe_load_all(cells[0]))
    source = header.get("source") or re.findall(r"\(#ref-([\w-]+)\)", "".join(cells))[0]
    figures = outputs.figures(RUNS / report.name)
    card = prose(
        "### [{report.title}](runs/{report.name}/report.html)\n\n"
        "**{report.question}** {finding}\n\n[Study `{report.name}`. Source: {source}]{{.source}}",
        report=report,
        finding=Prose(outputs.finding(RUNS / report.name)),
        source=citations([source])[source],
    )
    return f"{card}\n\n{figures[header.get('highlight') or next(iter(figures))]}"


if __name__ == "__main__":
    try:
        build()
    except UnobservedError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
