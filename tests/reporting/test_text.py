import numpy as np
import pandas as pd

import unobserved as uo
from unobserved.reporting.text import ShownTable, prose

HOSTILE = [
    "<script>window.hit=1</script>",
    "{{< env HOME >}}",
    "![](run.json)",
    "cost_$_per_$",
    "@meng1993",
    "`code` *star* | bar",
    "#let x = [1] \\",
    "&amp; {y}",
    "年龄",
]
CELLS = [
    """#| echo: false
import pandas as pd
from unobserved.figures.common import heatmap
page = Page("small", globals())
table = pd.DataFrame(1.0, index=tags, columns=tags)
for tag in tags:
    page.say("Begin {tag} end.", tag=tag)
page.notice("Notice {tag}", tag="a\\n\\n{{< include run.json >}}")
page.figure(heatmap(table, label=tags[3]), label="fig-x", caption=tags[0] + tags[1])""",
    "#| label: tbl-x\n#| tbl-cap: A table.\npage.table(table.iloc[:, :1])",
    "page.provenance()",
    "pd.DataFrame({'bare ```': [1]})",
]


def test_a_users_text_stays_text_in_the_page_and_the_pdf(notebook, inspect, browser, pdf_text):
    run = uo.render(notebook(*CELLS), {"tags": HOSTILE}, pdf=True)
    page, pdf = inspect(run.page), pdf_text(run.path / "report.pdf")
    for text in HOSTILE:
        assert f"Begin {text} end." in page
        assert page.count(text) >= 2
        assert text in pdf or not text.isascii()
    assert "Notice a {{< include run.json >}}" in page
    assert browser.execute_script("return window.hit") is None
    assert "env HOME" in browser.execute_script("return document.images[0].alt")


def test_and_in_the_plain_page(notebook, plain, browser):
    run = uo.render(notebook(*CELLS), {"tags": HOSTILE})
    browser.get(run.page.resolve().as_uri())
    page = browser.execute_script("return document.body.innerText")
    assert [text for text in HOSTILE if f"Begin {text} end." not in page] == []
    assert browser.execute_script("return window.hit") is None


def test_numbers_read_as_people_write_them():
    from html import unescape

    values = {"a": np.float64(0.123456), "b": 12345, "c": -0.001, "d": ["x", "y", "z"], "e": np.nan}
    assert unescape(prose("{a} {b} {c:.1f} {d} {e}", **values)) == "0.123 12,345 0.0 x, y and z –"
    counts = "{a} {a:row|rows}, {b} {b:row|rows}, {c} {c:is|are}"
    assert unescape(prose(counts, a=1, b=2300, c=["x"])) == "1 row, 2,300 rows, x is"
    spans = prose("{a:range.2f}; {b:range.2f}", a=[0.651, np.nan, 0.649], b=pd.Series([0.7, -0.2]))
    assert unescape(spans) == "0.65; −0.20 to 0.70"
    assert unescape(prose("{e}", e=uo.InputError("Row «Ann» is odd"))) == "Row «…» is odd"
    table = unescape((grid := ShownTable(pd.DataFrame({"v": [-1.23456, 20.5] * 30}))).markdown())
    assert "| −1.2 |" in table
    assert "40 of 60 rows" in grid.cut()
