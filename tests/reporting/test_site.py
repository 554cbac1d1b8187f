"""Every page of the built site, in a browser. Run ``make reports``, then ``pytest -m site``."""

import re

import pytest

import unobserved as uo
from unobserved.core.shipped import ROOT
from unobserved.reporting import site

pytestmark = pytest.mark.site
PAGES = site.SITE / "reports"


@pytest.mark.parametrize("report", uo.list_reports(), ids=lambda report: report.name)
def test_a_report(report, inspect, inspect_in_firefox, browser):
    text = inspect(page := PAGES / "runs" / report.name / "report.html")
    finding = browser.execute_script("return document.querySelector('.finding').innerText")
    assert re.search(r"\d", finding)
    assert text.index(finding.replace("\xa0", " ")) < text.index("Figure 1")
    assert browser.execute_script("return document.querySelectorAll('math').length")
    assert "References" in text
    assert ("Verdict" in text) == (report.kind == "study")
    assert not re.search(r"np\.float|\bnan\b|@(fig|tbl|eq)-|&#\d+;|:::", text)
    assert str(ROOT) not in page.read_text() + page.with_suffix(".ipynb").read_text()
    assert page.stat().st_size < 1.5e6
    assert "provenance" in inspect_in_firefox(page)

    links = set(browser.execute_script("return [...document.links].map(a => a.href)"))
    files = {path.as_uri() for path in page.parent.rglob("*") if path.is_file() and path != page}
    assert {(PAGES / "index.html").as_uri(), *files} <= links


def test_the_front_page_shows_each_study(inspect, inspect_in_firefox, browser):
    assert inspect_in_firefox(PAGES / "index.html")
    front = inspect(PAGES / "index.html")
    assert all(report.name in front for report in uo.list_reports())
    studies = [report for report in uo.list_reports() if report.kind == "study"]
    assert front.count("Source: ") == len(studies)
    assert browser.execute_script("return document.images.length") == len(studies)
    assert not re.search(r"&#\d+;|\*\*|\]\(", front)


def test_the_sweep_speaks_in_the_studys_words(inspect, inspect_in_firefox, browser):
    page = PAGES / "runs" / "sweep" / "report.html"
    assert inspect_in_firefox(page)
    text = inspect(page)
    assert "Figure 1" in text
    assert "number of neighbours" in text
    assert not re.search(r"[a-z]_[a-z]|\bknn\b", text[: text.index("Files and provenance")])
    links = " ".join(browser.execute_script("return [...document.links].map(a => a.href)"))
    assert all(name in links for name in ("/points.csv", "/page.html", "/reports/index.html"))


@pytest.mark.parametrize("source", sorted(ROOT.glob("docs/*.md")), ids=lambda path: path.stem)
def test_the_manual(source, inspect, inspect_in_firefox):
    page = site.SITE / "docs" / f"{source.stem}.html"
    assert inspect(page)
    assert inspect_in_firefox(page)
    assert f"docs/{page.name}" in (PAGES / "runs" / "missing" / "report.html").read_text()
    if source.stem == "choosing":
        templates = [report.name for report in uo.list_reports() if report.kind == "template"]
        assert all(f"runs/{name}/report.html" in page.read_text() for name in templates)


def test_building_again_restores_a_report_and_starts_nothing(monkeypatch, capsys):
    for name in ("site.Kernels", "site.quarto", "sweeps.Kernels"):
        monkeypatch.setattr(f"unobserved.reporting.{name}", None)
    (lost := PAGES / "runs" / "missing" / "report.html").unlink()
    site.build()
    assert lost.exists()
    assert "index.html" in capsys.readouterr().out
