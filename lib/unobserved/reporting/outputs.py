"""What an executed notebook showed, for the pages that quote it: the site's front and a sweep's."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from unobserved.reporting.text import Prose


def finding(run: Path) -> Prose:
    """The run's finding, if it has one, with its links as plain words."""
    for text in _markdown(run):
        if box := re.match(r'(?s)<div class="finding">\n\n(.*?)\n\n</div>', text):
            words = re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", re.sub(r"(?m)^> ?", "", box[1]))
            return Prose(" ".join(words.split()))
    return Prose()


def figures(run: Path) -> dict[str, str]:
    """Each labelled figure of the run, as its image and then its caption."""
    blocks = (re.fullmatch(r'(?s)<div id="(fig-.+?)">(.*)</div>', text) for text in _markdown(run))
    return {block[1]: block[2].strip() for block in blocks if block}


def _markdown(run: Path) -> Iterator[str]:
    for cell in json.loads((run / "report.ipynb").read_bytes())["cells"]:
        for output in cell.get("outputs", []):
            yield "".join(output.get("data", {}).get("text/markdown", ""))
