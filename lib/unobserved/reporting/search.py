"""Long tables that can be searched and sorted offline, by the DataTables that ITables ships.

A page holds a table's first rows as plain HTML, and a script puts the whole table in their place.
The library and the rows travel compressed, which also keeps them from being read as markup.
"""

import base64
import functools
import gzip
import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from unobserved.core.shipped import THEME

METADATA = "unobserved/table"  # where an output keeps its table for the page


def script(tables: Mapping[str, str]) -> str:
    """HTML to follow the tables of `exhibits.pack`, which finds them by label."""
    code = (THEME / "search.js").read_text(encoding="utf-8")
    return f'<script>\n{{\n{code}search("{_library()}", {json.dumps(tables)});\n}}\n</script>'


@functools.cache
def _library() -> str:
    spec = find_spec("itables")  # importing it would cost more than all the rest
    assert spec and spec.origin
    folder = Path(spec.origin).with_name("html")
    files = {"js": folder / "dt_bundle.js", "css": folder / "dt_bundle.css"}
    return squeeze({kind: path.read_text(encoding="utf-8") for kind, path in files.items()})


def squeeze(content: object) -> str:
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
