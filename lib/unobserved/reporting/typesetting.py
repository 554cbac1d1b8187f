"""An executed notebook as one offline HTML file, and as a PDF."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from unobserved.core.errors import InputError, UnobservedError
from unobserved.core.shipped import THEME
from unobserved.reporting import search
from unobserved.reporting.jobs import Job
from unobserved.reporting.notebooks import quarto_settings
from unobserved.reporting.outputs import IMAGE, LINK
from unobserved.reporting.progress import console

GET_QUARTO = "install Quarto from quarto.org or conda-forge"
PDF_QUARTO = (1, 5)  # the first whose Typst makes our PDF


def has_quarto() -> bool:
    return _program() is not None


def check_pdf() -> None:
    """Refuse a PDF, before any work is done, if Quarto is absent or too old to make it."""
    if not has_quarto():
        raise InputError(f"A PDF needs Quarto: {GET_QUARTO}.")
    found = re.match(r"(\d+)\.(\d+)", _run("--version", folder=Path()).stdout)
    if found and tuple(map(int, found.groups())) < PDF_QUARTO:
        least = ".".join(map(str, PDF_QUARTO))
        raise InputError(f"A PDF needs Quarto {least} or later, not {found[0]}: {GET_QUARTO}.")


def quarto(*arguments: str, folder: Path, strict: bool = True) -> None:
    """Run Quarto. It exits 0 after a warning, such as a broken reference: `strict` fails that."""
    done = _run(*arguments, folder=folder)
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
        from unobserved.reporting.plain import plain_page

        page = plain_page(notebook, job.notebook.title or job.notebook.name)
        return {"report.html": _with_tables(page, notebook)}
    shutil.copytree(THEME, folder)
    settings = quarto_settings()
    settings["format"]["typst"] = yaml.safe_load((THEME / "pdf.yml").read_bytes())
    settings["pagetitle"] = re.sub(r"[^\w -]", "", job.notebook.title or job.notebook.name)
    settings["resource-path"] = [".", str(job.notebook.folder)]
    (folder / "_quarto.yml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    (folder / "report.ipynb").write_bytes(_for_quarto(notebook))
    pages, ours = {}, job.notebook.kind != "notebook"  # a user's long run is not lost to a warning
    for wanted, form, name in [(job.html, "html", "report.html"), (job.pdf, "typst", "report.pdf")]:
        if wanted:
            quarto(
                "render", "report.ipynb", "--no-execute", "--to", form, folder=folder, strict=ours
            )
            pages[name] = (folder / name).read_bytes()
    if job.html and job.pdf:  # the kernel, which listed the run's files, did not know of this one
        last = b'<li><a href="run.json">'
        pdf = b'<li><a href="report.pdf">report.pdf</a>: This report, to print.</li>'
        pages["report.html"] = pages["report.html"].replace(last, pdf + last)
    if job.html:
        pages["report.html"] = _with_tables(pages["report.html"], notebook)
    return pages


def _with_tables(page: bytes, notebook: bytes) -> bytes:
    tables: dict[str, str] = {}
    for cell in json.loads(notebook)["cells"]:
        for output in cell.get("outputs", []):
            tables |= output.get("metadata", {}).get(search.METADATA, {})
    before, end, after = page.rpartition(b"</body>")
    return before + (search.script(tables).encode() if tables else b"") + end + after


def _program() -> str | None:
    return shutil.which("quarto", path=_beside_python()) or shutil.which("quarto")


def _beside_python() -> str:
    """Where an environment keeps its programs. On Windows, Python itself is a level higher."""
    beside = Path(sys.executable).parent
    return os.pathsep.join(map(str, [beside, beside / "Scripts", beside / "Library" / "bin"]))


def _run(*arguments: str, folder: Path) -> subprocess.CompletedProcess[str]:
    program = _program()
    if program is None:
        raise UnobservedError(f"This needs Quarto: {GET_QUARTO}.")
    variables = {"NO_COLOR": "1", "QUARTO_PYTHON": sys.executable, **_activation(Path(program))}
    variables["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), _beside_python()])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, default in [("XDG_CACHE_HOME", ".cache"), ("XDG_DATA_HOME", ".local/share")]:
            home = Path(os.environ.get(name) or Path(os.environ.get("HOME", "/"), default))
            if not os.access(next(filter(os.path.exists, [home, *home.parents])), os.W_OK):
                variables[name] = scratch
        return subprocess.run(
            [program, *arguments],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )


def _activation(program: Path) -> dict[str, str]:
    """What conda-forge's build of Quarto needs from its activation script.

    The script is read, not run, as it breaks on a path with spaces; and it names the wrong place
    for the HTML parser.
    """
    name = "quarto.bat" if os.name == "nt" else "quarto.sh"
    for prefix in program.resolve().parents[1:3]:
        if (script := prefix / "etc" / "conda" / "activate.d" / name).exists():
            text = script.read_text(encoding="utf-8").replace("%CONDA_PREFIX%", str(prefix))
            variables = dict(re.findall(r'(?i)\b(?:export|set) "?(\w+)="?([^"\n]*)', text))
            parsers = [*prefix.glob("lib/deno_dom.*"), *prefix.glob("Library/*/deno_dom.dll")]
            return variables | {"QUARTO_DENO_DOM": str(next(iter(parsers), ""))}
    return {}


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
    text = IMAGE.sub(r'![](\1){width=\2 fig-alt="\3"}', "".join(lines))  # or a PDF has none
    return LINK.sub(r"@\1", text).splitlines(keepends=True)
