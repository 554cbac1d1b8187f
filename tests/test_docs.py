"""The manual's examples run as written."""

import re
import warnings
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"(?ms)^```python\n(.*?)^```", path.read_text(encoding="utf-8")))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unobserved.reporting.typesetting._program", lambda: None)  # quicker
    namespace = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for block in EXAMPLES[page]:
            exec(block, namespace)
    assert "uo" in namespace
