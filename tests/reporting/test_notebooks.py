"""The shipped notebooks keep the conventions of docs/notebooks.md. Nothing is run."""

import ast
import json
import re

import pytest

from unobserved.core.shipped import ANALYSIS
from unobserved.reporting.notebooks import load

PATHS = [ANALYSIS / "sweep.ipynb", *sorted(ANALYSIS.glob("[st]*/*.ipynb"))]


@pytest.fixture(params=PATHS, ids=lambda path: path.stem)
def path(request):
    return request.param


def sources(path, *kinds):
    cells = json.loads(path.read_bytes())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] in kinds]


def calls(path, *methods):
    nodes = ast.walk(ast.parse("\n".join(sources(path, "code"))))
    names = [f"page.{method}" for method in methods]
    return [n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in names]


def test_it_has_no_markup_that_only_quarto_reads(path):
    text = "\n".join(sources(path, "code", "markdown"))
    quarto_only = r"@(?:fig|tbl|eq)-\w+|\[-?@\w+|@[a-z]+\d{4}|^:::|\{#\w+|#\| (?:label|\w+-cap)"
    assert re.findall(quarto_only, text, re.MULTILINE) == []


def test_every_link_has_its_target(path):
    text = "\n".join(sources(path, "code", "markdown"))
    assert set(re.findall(r"\]\(#((?:fig|tbl)-[\w-]+)\)", text)) <= set(
        re.findall(r'"((?:fig|tbl)-[\w-]+)"', text)
    )
    listed = {ast.literal_eval(key) for call in calls(path, "references") for key in call.args}
    assert set(re.findall(r"\]\(#ref-([\w-]+)\)", text)) == listed


def test_every_exhibit_has_a_caption_and_every_file_a_line(path):
    def lacks(call, position, name):
        return len(call.args) <= position and name not in [each.arg for each in call.keywords]

    bare = [c for c in calls(path, "table", "figure", "claims") if lacks(c, 2, "caption")]
    bare += [c for c in calls(path, "save") if lacks(c, 2, "about")]
    bare += [c for c in calls(path, "path") if lacks(c, 1, "about")]
    assert list(map(ast.unparse, bare)) == []


def test_no_cell_changes_a_parameter(path):
    parameters = load(path).parameters
    changed = [
        node.id
        for source in sources(path, "code")[2:]
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in parameters
    ]
    assert changed == []


def test_an_error_is_passed_as_itself_so_that_its_cells_are_removed(path):
    for node in ast.walk(ast.parse("\n".join(sources(path, "code")))):
        if isinstance(node, ast.ExceptHandler) and node.name:
            assert f"str({node.name})" not in ast.unparse(node)
