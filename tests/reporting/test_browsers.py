"""A page as its reader uses it: in Chromium and Firefox at phone width, and in JupyterLab."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from selenium.webdriver.support.wait import WebDriverWait

import unobserved as uo

CELLS = [
    """import numpy as np, pandas as pd
from unobserved.figures.common import forest
page = Page("small", globals())
page.finding("See [the whole result](#tbl-all).")
tidy = pd.DataFrame({"term": [f"term {n}" for n in range(300)], "estimate": np.arange(300) - 99.5})
tidy = tidy.assign(se=0.123, lower=tidy["estimate"] - 1, upper=tidy["estimate"] * 1000)
tidy.loc[299, "term"] = "<img src=x onerror=window.hit=1> $a$"
a_name_so_long_that_no_phone_could_hold_it_on_one_line_however_small_the_type_was_made_to_be = 1""",
    r"""page.say("## Wide\n\n$$" + " + ".join(["x_1"] * 40) + "$$\n\n## Long")
page.table(tidy, "tbl-all", "Everything.")
page.table(pd.DataFrame(np.full((2, 10), 1234.5)), "tbl-wide", "A wide table.", digits=6)
page.figure(forest(tidy[:3]), "fig-some", "Some terms.")
page.say("## Paper")
page.paper_table(tidy[-2:], "tbl-paper", "50% of the terms_a.")
page.claims([("Said.", "Found.", "unclear", ["real", "simulation"])], "tbl-claims", "Claims.")
page.save("mine.csv", tidy, "What it holds.")
page.record("rows", len(tidy))
page.provenance()""",
]


def rows(driver):
    script = (
        "return [...document.querySelectorAll('table.dataTable tbody tr')].map(r => r.innerText)"
    )
    return [" ".join(row.split()) for row in driver.execute_script(script)]


def test_a_page_on_a_phone(notebook, quarto, inspect, inspect_in_firefox, browser, firefox):
    run = uo.render(notebook(*CELLS))
    assert run.page.stat().st_size < 5e5
    for visit, driver in [(inspect, browser), (inspect_in_firefox, firefox)]:
        text, script = visit(run.page), driver.execute_script
        for words in ["See Table 1.", "mine.csv: What it holds.", "198.50 (0.12)", "Unclear"]:
            assert words in text
        assert "Real data, simulation" in text
        assert text.count("Scroll sideways") >= 3
        assert "The first" not in text
        links = set(script("return [...document.links].map(a => a.href)"))
        files = {x.resolve().as_uri() for x in run.path.rglob("*.*") if x != run.page}
        assert files <= links

        script("document.querySelectorAll('details').forEach(each => each.open = true)")
        contents = script("return document.querySelector('.contents').innerText")
        assert contents.split() == ["Contents", "Wide", "Long", "Paper"]
        code = "[...document.querySelectorAll('pre, div.sourceCode')]"
        assert script(f"return {code}.every(x => x.scrollWidth <= x.clientWidth + 1)")

        for first in ["term 0 −99.5", "<img src=x onerror=window.hit=1> $a$ 199.5"]:
            script("document.querySelectorAll('table.dataTable th')[1].click()")
            WebDriverWait(driver, 30).until(lambda d, first=first: rows(d)[0].startswith(first))
        driver.find_element("css selector", "input[type=search]").send_keys('"term 250"')
        WebDriverWait(driver, 30).until(lambda d: len(rows(d)) == 1)
        assert rows(driver)[0].startswith("term 250 150.5 0.123")
        assert script("return window.hit") is None

    assert len(pd.read_csv(run.path / "tables" / "all.csv")) == 300
    latex = (run.path / "tables" / "paper.tex").read_text()
    assert r"\caption{50\% of the terms\_a.}" in latex
    assert r"\textgreater{} \$a\$ & 199.50 (0.12) \\" in latex


@pytest.fixture
def jupyterlab(until, tmp_path):
    """The address of a notebook in a JupyterLab of this test's own."""
    pytest.importorskip("jupyterlab")
    home, token = tmp_path / ".jupyter", secrets.token_hex()
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    variables = dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": token}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    settings = home / "lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # or only the cells in view are drawn
    server = psutil.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        env=os.environ | variables,
        stderr=subprocess.DEVNULL,
    )
    try:
        until(lambda: any(path.stat().st_size for path in home.glob("jpserver-*.json")))
        url = json.loads(next(home.glob("jpserver-*.json")).read_bytes())["url"]
        yield lambda name: f"{url}lab/tree/{name}?token={token}"
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        server.wait()


def test_a_template_in_jupyterlab(jupyterlab, browser):
    table = uo.example("airquality")[["Ozone", "Solar.R", "Wind", "Temp"]]
    table.set_axis(["US$ in", "US$ out", "Wind", "Temp"], axis=1).to_csv("first.csv", index=False)
    table.head(100).to_csv("other.csv", index=False)
    content = json.loads(next(x for x in uo.list_reports() if x.name == "missing").source)
    cells = content["cells"]
    given = next(n for n, x in enumerate(cells) if "parameters" in x["metadata"].get("tags", []))
    cells[given]["source"] += ["\ndata = 'first.csv'\nimputations = '2'"]
    long = "page.table(pd.DataFrame({'n': range(99)}), 'tbl-long', 'Long.')"
    cells.append(cells[-1] | {"id": "last", "source": [long]})
    Path("missing.ipynb").write_text(json.dumps(content))

    script, wait = browser.execute_script, WebDriverWait(browser, 240).until
    panel = "jupyterapp.shell.currentWidget"

    def command(name, cell=0):
        script(f"{panel}.content.activeCellIndex = {cell}")
        script(
            f"window.done = false; jupyterapp.commands.execute('{name}').then(() => done = true)"
        )
        wait(lambda _: script("return window.done"))

    def text(selector):
        found = f"[...document.querySelectorAll({selector!r})].map(x => x.textContent).join(' ')"
        return script(f"return {found}")

    browser.get(jupyterlab("missing.ipynb"))
    try:
        kernel = f"return window.jupyterapp && {panel}?.sessionContext?.session?.kernel?.status"
        wait(lambda _: script(kernel) == "idle")
        command("notebook:run-all-cells")
        assert text("[data-mime-type='application/vnd.jupyter.stderr']") == ""
        wait(lambda _: "153" in text(".finding") and "of 99 rows" in text(".dt-info"))
        wait(lambda _: text("mjx-container"))
        prose = text(".jp-RenderedMarkdown")
        assert [x for x in (":::", "@tbl", "@fig", "[@", "{#", "](", "<div") if x in prose] == []
        assert "US$ in" in prose
        assert "US$ out" in prose
        assert str(Path("unobserved-output", "missing").resolve()) in prose
        images = "[...document.querySelectorAll('.jp-OutputArea img')]"
        assert script(f"return {images}.length && {images}.every(i => i.alt && i.naturalWidth)")

        model = f"{panel}.content.widgets[{given}].model.sharedModel"
        script(f"{model}.setSource({model}.getSource().replace('first.csv', 'other.csv'))")
        command("notebook:run-cell", given)
        command("notebook:run-all-below", given + 2)
        wait(lambda _: "100" in text(".finding") and "153" not in text(".finding"))
        assert "US$" not in Path("unobserved-output/missing/results.csv").read_text()
    finally:
        script(f"{panel}.context.model.dirty = false")
        browser.get("about:blank")
        browser.get_log("browser")
