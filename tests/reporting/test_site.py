"""Every page of the built site, in a browser. Run ``make reports``, then ``pytest -m site``."""

import re

import pytest

import unobserved as uo
from unobserved.core.shipped import ROOT
from unobserved.reporting import site

pytestmark = pytest.mark.site
PAGES = site.SITE / "reports"


@pytest.mark.parametrize("report", uo.list_reports(), ids=lambda report: report.name)
def test_a_report(report, inspect, browser):
    text = inspect(page := PAGES / "runs" / report.name / "report.html")
    finding = browser.execute_script("return document.querySelector('.finding').innerText")
    assert re.search(r"\d", finding)
    assert text.index(finding.replace("\xa0", " ")) < text.index("Figure 1")
    assert browser.execute_script("return document.querySelectorAll('math').length")
    assert "References" in text
    assert "Provenance" in text
    assert ("Verdict" in text) == (report.kind == "study")
    assert not re.search(r"np\.float|\bnan\b|@(fig|tbl|eq)-|&#\d+;|:::", text)
    assert str(ROOT) not in page.read_text() + page.with_suffix(".ipynb").read_text()


def test_the_front_page_the_manual_and_the_sweep(inspect):
    front = inspect(PAGES / "index.html")
    assert all(report.name in front for report in uo.list_reports())
    assert "Figure 1" in inspect(PAGES / "runs" / "sweep" / "report.html")
    for source in (ROOT / "docs").glob("*.md"):
        assert inspect(site.SITE / "docs" / f"{source.stem}.html")


def test_building_again_starts_nothing(monkeypatch, capsys):
    for name in ("site.Kernels", "site.quarto", "sweeps.Kernels"):
        monkeypatch.setattr(f"unobserved.reporting.{name}", None)
    site.build()
    assert "index.html" in capsys.readouterr().out
