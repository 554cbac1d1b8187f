"""An executed notebook as one offline HTML file, and as a PDF."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from unobserved.core.errors import UnobservedError
from unobserved.core.shipped import THEME
from unobserved.reporting import search
from unobserved.reporting.jobs import Job
from unobserved.reporting.notebooks import quarto_settings, references
from unobserved.reporting.progress import console

GET_QUARTO = "install Quarto from quarto.org or conda-forge"
_IMAGE = re.compile(r'<img src="(data:[^"]+)" width="(\d+)" alt="([^"]*)">')
_LINK = re.compile(r"\[[^][]*\]\(#((?:fig|tbl)-[\w-]+)\)")


def has_quarto() -> bool:
    return _program() is not None


def quarto(*arguments: str, folder: Path, strict: bool = True) -> None:
    """Run Quarto. It exits 0 after a warning, such as a broken reference: `strict` fails that."""
    program = _program()
    if program is None:
        raise UnobservedError(f"This needs Quarto: {GET_QUARTO}.")
    variables = {"NO_COLOR": "1", "QUARTO_PYTHON": sys.executable}
    # conda-forge's build needs what its activation script exports. The script is read, not run,
    # as it breaks on a path with spaces; and it names the wrong place for the HTML parser.
    prefix = Path(program).resolve().parents[1]
    if (script := prefix / "etc/conda/activate.d/quarto.sh").exists():
        variables |= dict(re.findall(r'export (\w+)="?([^"\n]*)', script.read_text()))
        variables["QUARTO_DENO_DOM"] = str(next(prefix.glob("lib/deno_dom.*"), ""))
    done = subprocess.run(
        [program, *arguments],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    log = done.stderr + done.stdout
    complaint = re.search(r"(?m)^\[?(WARN|ERROR|error:).*(\n.*){0,5}", log)
    if done.returncode or (complaint and strict):
        raise UnobservedError(f"Quarto failed: {complaint[0] if complaint else log[-600:]}".strip())
    if complaint:
        console.print(f"Quarto: {complaint[0].splitlines()[0]}")


def typeset(notebook: bytes, job: Job, folder: Path) -> dict[str, bytes]:
    """The job's pages by file name. `folder` is new: renders in one project would collide."""
    if not (job.html or job.pdf):
        return {}
    if not (job.pdf or has_quarto()):
        return {"report.html": _with_scripts(_plain_page(notebook, job), notebook)}
    shutil.copytree(THEME, folder)
    settings = quarto_settings()
    settings["format"]["typst"] = yaml.safe_load((THEME / "pdf.yml").read_bytes())
    settings["pagetitle"] = re.sub(r"[^\w -]", "", job.notebook.title or job.notebook.name)
    settings["resource-path"] = [".", str(job.notebook.folder)]
    (folder / "_quarto.yml").write_text(yaml.safe_dump(settings))
    (folder / "report.ipynb").write_bytes(_for_quarto(notebook))
    pages, ours = {}, job.notebook.kind != "notebook"  # a user's long run is not lost to a warning
    for wanted, form, name in [(job.html, "html", "report.html"), (job.pdf, "typst", "report.pdf")]:
        if wanted:
            quarto(
                "render", "report.ipynb", "--no-execute", "--to", form, folder=folder, strict=ours
            )
            pages[name] = (folder / name).read_bytes()
    if job.html:
        pages["report.html"] = _with_scripts(pages["report.html"], notebook)
    return pages


def _with_scripts(page: bytes, notebook: bytes) -> bytes:
    tables: dict[str, str] = {}
    for cell in json.loads(notebook)["cells"]:
        for output in cell.get("outputs", []):
            tables |= output.get("metadata", {}).get(search.METADATA, {})
    before, end, after = page.rpartition(b"</body>")
    return before + (search.script(tables).encode() if tables else b"") + end + after


def _program() -> str | None:
    beside = Path(sys.executable).parent
    return shutil.which("quarto", path=beside) or shutil.which("quarto")


def _for_quarto(notebook: bytes) -> bytes:
    """The notebook with its links to tables and figures as Quarto's numbered references.

    HTML outputs, such as a bare DataFrame, become raw blocks: else Quarto links remote scripts.
    """
    content = json.loads(notebook)
    for cell in content["cells"]:
        if cell["cell_type"] == "markdown":
            cell["source"] = _in_quartos_words(cell["source"])
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if markup := "".join(data.pop("text/html", "")):
                fence = "`" * max(3, 1 + max(map(len, re.findall("`+", markup)), default=0))
                data["text/markdown"] = [f"{fence}{{=html}}\n{markup}\n{fence}"]
            elif "text/markdown" in data:
                data["text/markdown"] = _in_quartos_words(data["text/markdown"])
    return json.dumps(content).encode()


def _in_quartos_words(lines: list[str]) -> list[str]:
    text = _IMAGE.sub(r'![](\1){width=\2 fig-alt="\3"}', "".join(lines))  # or a PDF has none
    return _LINK.sub(r"@\1", text).splitlines(keepends=True)


def _plain_page(notebook: bytes, job: Job) -> bytes:
    """nbconvert's page, with Quarto's captions and references spelt out, and without code."""
    import nbformat
    from nbconvert import HTMLExporter

    content = nbformat.reads(notebook.decode(), as_version=4)
    found = re.findall(r"#\| label: ((fig|tbl)-[\w-]+)", notebook.decode())
    names: dict[Any, str] = {}
    for kind, word in [("fig", "Figure"), ("tbl", "Table")]:
        labels = [label for label, each in found if each == kind]
        names |= {label: f"{word} {number}" for number, label in enumerate(labels, 1)}
    for source in references():
        authors = ", ".join(author.get("family", "") for author in source.get("author", []))
        names[source["id"]] = f"{authors or source['title']} {source.get('issued', '')}".strip()

    def spell(text: str) -> str:
        text = re.sub(r"(?m)^:::.*$|^## References.*$| \{[#.][^}]*\}$", "", text)
        return re.sub(r"-?@([\w-]*\w)", lambda m: names.get(m[1], m[1].split("-")[-1]), text)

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
        if cell.get("outputs") and (name := names.get(options.get("label"))):
            caption = options.get("fig-cap") or options.get("tbl-cap") or ""
            cells.append(
                nbformat.v4.new_markdown_cell(f"*{name}.* {spell(caption)}", id=options["label"])
            )
    content.cells = cells
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    exporter.exclude_anchor_links = True
    body, _ = exporter.from_notebook_node(content)
    title = html.escape(job.notebook.title or job.notebook.name)
    style = (THEME / "report.css").read_text()
    return (
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{style}</style></head><body>"
        f"<h1>{title}</h1>{body}</body></html>"
    ).encode()
