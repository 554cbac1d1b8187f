"""Long tables that can be searched and sorted offline, by the DataTables that ITables ships.

A page holds a table's first rows as plain HTML, and a script puts the whole table in their place.
The library and the rows travel compressed, which also keeps them from being read as markup.
"""

import base64
import functools
import gzip
import html
import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from unobserved.core.shipped import THEME
from unobserved.reporting.text import Grid, Prose, is_numeric, show

METADATA = "unobserved/table"  # where an output keeps its table for the page
MIN_ROWS = 13
MAX_CELLS = 250_000


def pack(grid: Grid) -> str:
    """The table's titles and rounded cells, for `script`."""
    most = MAX_CELLS // len(grid.columns)
    columns = [
        {"title": html.escape(title), "numeric": is_numeric(column)}
        for title, column, _ in grid.columns
    ]
    cells = ([_cell(show(x, spec)) for x in each.iloc[:most]] for _, each, spec in grid.columns)
    return _squeeze({"columns": columns, "rows": list(zip(*cells)), "total": grid.shape[0]})


def script(tables: Mapping[str, str]) -> str:
    """HTML that makes these packed tables searchable. It follows them, and finds them by label."""
    code = (THEME / "search.js").read_text(encoding="utf-8")
    return f'<script>\n{{\n{code}search("{_library()}", {json.dumps(tables)});\n}}\n</script>'


def as_html(markdown: str) -> str:
    import mistune

    return str(mistune.html(markdown))


def _cell(text: str) -> str:
    if isinstance(text, Prose):
        return as_html(text).strip().removeprefix("<p>").removesuffix("</p>")
    return html.escape(text)


@functools.cache
def _library() -> str:
    spec = find_spec("itables")  # importing it would cost more than all the rest
    assert spec and spec.origin
    folder = Path(spec.origin).with_name("html")
    files = {"js": folder / "dt_bundle.js", "css": folder / "dt_bundle.css"}
    return _squeeze({kind: path.read_text(encoding="utf-8") for kind, path in files.items()})


def _squeeze(content: object) -> str:
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
