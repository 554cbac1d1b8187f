"""The page where there is no Quarto: nbconvert's, with tables and figures numbered, and no code."""

import html
import re
from typing import Any

import nbformat
import yaml
from nbconvert import HTMLExporter

from unobserved.core.shipped import THEME
from unobserved.reporting.notebooks import references
from unobserved.reporting.outputs import CAPTIONED, LINK


def plain_page(notebook: bytes, title: str) -> bytes:
    content = nbformat.reads(notebook.decode(), as_version=4)
    names = _names(notebook.decode())

    def spell(text: str) -> str:
        text = CAPTIONED.sub(lambda m: f"{m[1]}{names[m[2]]}: {m[3]}", text)
        text = LINK.sub(lambda m: f"[{names[m[1]]}](#{m[1]})" if m[1] in names else m[0], text)
        # A user's notebook may be written in Quarto's own markup.
        text = re.sub(r"(?m)^:::.*$| \{[#.][^}]*\}$", "", text)
        return re.sub(r"-?@([\w-]*\w)", lambda m: names.get(m[1], m[0]), text)

    cells: list[Any] = []
    for cell in content.cells:
        if cell.cell_type == "markdown":
            cell.source = spell(cell.source)
        for output in cell.get("outputs", []):
            if "text/markdown" in output.get("data", {}):
                output.data["text/markdown"] = spell(output.data["text/markdown"])
        if cell.cell_type != "raw":
            cells.append(cell)
        options = yaml.safe_load("\n".join(re.findall(r"(?m)^#\| (.*)$", cell.source))) or {}
        if cell.get("outputs") and (name := names.get(options.get("label", ""))):
            caption = options.get("fig-cap") or options.get("tbl-cap") or ""
            cells.append(
                nbformat.v4.new_markdown_cell(f"*{name}.* {spell(caption)}", id=options["label"])
            )
    content.cells = cells
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    exporter.exclude_anchor_links = True
    body, _ = exporter.from_notebook_node(content)
    style, narrow = ((THEME / x).read_text(encoding="utf-8") for x in ("report.css", "narrow.html"))
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title><style>{style}</style></head><body>"
        f"<h1>{html.escape(title)}</h1>{body}{narrow}</body></html>"
    ).encode()


def _names(notebook: str) -> dict[str, str]:
    """What each label and each key of the bibliography is called in prose."""
    names: dict[str, str] = {}
    for kind, word in [("fig", "Figure"), ("tbl", "Table")]:
        labels = re.findall(rf'(?:#\| label: |<div id=\\")({kind}-[\w-]+)', notebook)
        names |= {label: f"{word} {number}" for number, label in enumerate(labels, 1)}
    for source in references():
        authors = ", ".join(author.get("family", "") for author in source.get("author", []))
        names[source["id"]] = f"{authors or source['title']} {source.get('issued', '')}".strip()
    return names
