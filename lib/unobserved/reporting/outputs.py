"""What an executed notebook showed, read back for its own page and those that quote it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

# A link to a table or figure, and what `exhibits.image` and `exhibits.captioned` write.
LINK = re.compile(r"\[[^][]*\]\(#((?:fig|tbl)-[\w-]+)\)")
IMAGE = re.compile(r'<img src="(data:[^"]+)" width="(\d+)" alt="([^"]*)">')
CAPTIONED = re.compile(r'(?s)(<div id="((?:fig|tbl)-[\w-]+)">.*?\n\n)(<em>.*?</em>\n\n</div>)')


def finding(run: Path) -> str:
    """The run's finding, if it has one, as Markdown without links."""
    for text in _markdown(run):
        if box := re.match(r'(?s)<div class="finding">\n\n(.*?)\n\n</div>', text):
            words = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", re.sub(r"(?m)^> ?", "", box[1]))
            return " ".join(words.split())
    return ""


def figures(run: Path) -> dict[str, str]:
    """Each labelled figure of the run, as its image and then its caption."""
    blocks = (re.fullmatch(r'(?s)<div id="(fig-.+?)">(.*)</div>', text) for text in _markdown(run))
    return {block[1]: block[2].strip() for block in blocks if block}


def _markdown(run: Path) -> Iterator[str]:
    for cell in json.loads((run / "report.ipynb").read_bytes())["cells"]:
        for output in cell.get("outputs", []):
            yield "".join(output.get("data", {}).get("text/markdown", ""))
