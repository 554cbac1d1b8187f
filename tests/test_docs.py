"""The examples of the manual, of released manuals and of docstrings run as written."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import unobserved as uo
from unobserved.core.shipped import PACKAGE

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
} | {
    f"{path.stem}/{name}": text
    for path in sorted(ROOT.glob("tests/released/manual-*"))
    for name, text in re.findall(r"(?ms)^## (\S+)$(.*?)(?=^## |\Z)", path.read_text("utf-8"))
}
EXAMPLES = {
    name: blocks
    for name, text in PAGES.items()
    if (blocks := re.findall(r"(?ms)^```python\n(.*?)^```", text))
}
DOCUMENTED = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if b">>> " in path.read_bytes()
]

# Examples on real tables tell the user of rows, columns and levels, as they should.
pytestmark = pytest.mark.filterwarnings("ignore::unobserved.core.errors.DataWarning")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unobserved.reporting.typesetting._program", lambda: None)  # quicker


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page):
    namespace = {}
    for block in EXAMPLES[page]:
        exec(block, namespace)
    assert "uo" in namespace


@pytest.mark.parametrize("module", DOCUMENTED)
def test_docstring_examples_give_what_they_show(module):
    failed, tried = doctest.testmod(import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert tried
    assert not failed


@pytest.mark.parametrize("name", ["fuse", "fit_ml", "fit_bayes", "impute", "impute_parts"])
def test_help_explains_each_method_and_its_options(name):
    call = getattr(uo, name)
    assert all(part in call.__doc__ for part in ["Returns\n", "References\n", ">>> "])
    assert not [each for each in inspect.signature(call).parameters if each not in call.__doc__]
