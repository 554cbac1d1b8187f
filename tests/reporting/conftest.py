import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest

from unobserved.reporting.typesetting import has_quarto

SMALL = """\
import os, pathlib, time
import numpy as np
page = Page("small", globals())
if log:
    with open(log + ".log", "a") as file:
        print(x, seed, os.getpid(), file=file)
time.sleep(pause)
if x == 13:
    raise ZeroDivisionError("unlucky <b>")
if x < 0:
    raise uo.InputError("x must not be negative.")
total = page.read(data)["v"].sum() if data else 0
page.record("score", total + x + np.random.default_rng(seed).normal())
page.finding("x is {x}.", x=x)
"""
PARAMETERS = """\
x: int = 1  # A number.
data: File | None = None  # A table.
tags: list[str] = []  # Some labels.
pause: float = 0.0  # Seconds to wait.
log: str = ""  # Where to note each execution.
seed: int = 0  # Seed.
"""


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(autouse=True)
def _work_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def quarto():
    require(has_quarto(), "Quarto")


@pytest.fixture
def pdf_text(quarto):
    require(shutil.which("pdftotext"), "pdftotext")
    return lambda path: subprocess.check_output(["pdftotext", path, "-"], text=True)


@pytest.fixture
def plain(monkeypatch):
    """As on a machine without Quarto, which is also much quicker."""
    monkeypatch.setattr("unobserved.reporting.typesetting._program", lambda: None)


@pytest.fixture
def notebook():
    def write(*cells, parameters=PARAMETERS, name="small.ipynb"):
        new = nbformat.v4.new_code_cell
        imports = "import unobserved as uo\nfrom unobserved.reporting.page import File, Page"
        head = [new(imports), new(parameters, metadata={"tags": ["parameters"]})]
        nbformat.write(nbformat.v4.new_notebook(cells=[*head, *map(new, cells or [SMALL])]), name)
        return name

    return write


@pytest.fixture
def command():
    """Start the installed command, with nothing activated."""

    def start(*arguments, program="unobserved", **variables):
        return subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            env=os.environ | {"PATH": os.defpath} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


@pytest.fixture
def executions():
    """The (x, seed, process id) of each execution of the small notebook with ``log: runs``."""

    def read():
        log = Path("runs.log")
        lines = log.read_text().splitlines() if log.exists() else []
        return [tuple(map(int, line.split())) for line in lines]

    return read


@pytest.fixture
def alive():
    def check(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return check


PHONE = 360
# Whatever is cut off or scrolls with no cue before it, and any figure too small to read.
UNMARKED = """
const wide = (box) => box.clientWidth && box.scrollWidth > box.clientWidth + 1;
const hides = (box) => getComputedStyle(box).overflowX !== "visible";
const before = (box) => (box.closest(".dt-layout-table") ?? box).previousElementSibling;
const cued = (box) => before(box)?.matches(".scroll-cue");
const boxes = [...document.querySelectorAll("body *")].filter((box) => box.checkVisibility());
const small = boxes.filter((box) => box.src && box.width < 0.8 * box.getAttribute("width"));
const cut = boxes.filter((box) => wide(box) && hides(box) && !cued(box) && box.clientWidth > 1);
return [...cut, ...small].map((box) => box.outerHTML.slice(0, 200));
"""


@pytest.fixture(scope="session")
def browser():
    require(shutil.which("chromedriver"), "chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.add_experimental_option(
        "mobileEmulation", {"deviceMetrics": {"width": PHONE, "height": 800}}
    )
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="session")
def firefox():
    beside = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program, driver = (shutil.which(name, path=beside) for name in ("firefox", "geckodriver"))
    require(program and driver, "Firefox with geckodriver")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = shutil.which("firefox") or program
    options.enable_bidi = True
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        size = {"width": PHONE, "height": 800}  # narrower than its window can be made
        session.browsing_context.set_viewport(context=session.current_window_handle, viewport=size)
        yield session


def check_width(driver):
    from selenium.webdriver.support.wait import WebDriverWait

    script = driver.execute_script
    busy = "return document.querySelector('[aria-busy]')"
    WebDriverWait(driver, 60, 0.05).until_not(lambda _: script(busy))
    assert script("return innerWidth") == PHONE
    assert script("return document.documentElement.scrollWidth") <= PHONE
    assert script(UNMARKED) == []


@pytest.fixture
def inspect_in_firefox(firefox):
    def visit(path):
        firefox.get(Path(path).resolve().as_uri())
        check_width(firefox)
        return firefox.execute_script("return document.body.innerText").replace("\xa0", " ")

    return visit


@pytest.fixture
def inspect(browser):
    """Open a page at phone width, check what every page must satisfy, and give its text."""
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    def visit(path):
        browser.get_log("performance")
        browser.get(Path(path).resolve().as_uri())
        check_width(browser)
        script = browser.execute_script
        assert [e["message"] for e in browser.get_log("browser") if e["level"] == "SEVERE"] == []
        events = [json.loads(e["message"])["message"] for e in browser.get_log("performance")]
        urls = [e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")]
        assert urls
        assert [url for url in urls if url.startswith(("http", "ws"))] == []
        for link in map(urlparse, script("return [...document.links].map(a => a.href)")):
            if link.scheme == "file":
                target = Path(url2pathname(link.path))
                assert target.exists(), target
                if link.fragment and target.samefile(path):
                    assert script("return !!document.getElementById(arguments[0])", link.fragment)
        assert script("return document.querySelectorAll('.quarto-unresolved-ref').length") == 0
        assert script("return [...document.images].every(i => i.alt && i.naturalWidth)")
        assert Path(path).stat().st_size < 5e6
        return script("return document.body.innerText").replace("\xa0", " ")

    return visit
