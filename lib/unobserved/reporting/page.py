"""What a notebook writes with: its finding, prose, tables, figures, results and provenance."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeAlias
from urllib.parse import quote

import pandas as pd
from IPython import get_ipython
from IPython.display import Markdown, display

from unobserved.core.columns import columns
from unobserved.core.errors import InputError, UnobservedWarning, without_cells
from unobserved.core.frames import match_name
from unobserved.core.shipped import DATA
from unobserved.reporting import exhibits, search
from unobserved.reporting.inputs import map_text, note_input
from unobserved.reporting.ledger import Folder, Ledger
from unobserved.reporting.provenance import (
    OUTPUT_VARIABLE,
    RESULT_COLUMNS,
    versions,
)
from unobserved.reporting.remedies import spell_remedies
from unobserved.reporting.results import TITLES_FILE
from unobserved.reporting.settings import KernelParameters
from unobserved.reporting.text import MAX_ROWS, Prose, ShownTable, escape, plain, prose
from unobserved.tables import read, write_table
from unobserved.tables.examples import example_path

__all__ = ["File", "Page", "prose"]

File: TypeAlias = str
"""The type of a parameter that names an input file, which is then checked, hashed and shipped."""

MAX_NOTICES = 8

_RECORDS = {
    "results.csv": "The headline results, which a sweep compares.",
    TITLES_FILE: "What the measures and items of results.csv stand for.",
}
_OF_A_RUN = {
    "report.ipynb": "This report's notebook, with its code and outputs.",
    "run.json": "The parameters, the versions, and a hash of every input and file.",
}
_KINDS = {
    "yes/no": "Yes or no",
    "ordered": "Ordered levels",
    "category": "Categories",
    "code": "Codes for categories",
    "text": "Free text",
    "empty": "Empty",
}
_SHOW_WARNING = warnings.showwarning


class Page:
    """A report under way. Make it in the cell after the parameters, with ``globals()``.

    It keeps the top of the page for the finding and for this package's warnings, wherever in
    the notebook they arise. Files go to the run's directory or, under stock Papermill, Quarto
    and JupyterLab, to ``unobserved-output/<name>/``. A cell that is run again replaces all that
    it added before.
    """

    _hooks: ClassVar[dict[str, Any]] = {}  # those of the kernel's latest page

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self._command = OUTPUT_VARIABLE in os.environ
        self.folder = Path(os.environ.get(OUTPUT_VARIABLE) or Path("unobserved-output", name))
        self._folder = Folder(self.folder, lasting=not self._command)
        self._settings = KernelParameters(namespace, command=self._command)
        self._ledger = Ledger()
        self._results: list[pd.DataFrame] = []  # as last written
        self._records: list[str] = []  # the files that hold them
        self._top_text = ""
        self._live = False  # whether someone is running the cells, as in JupyterLab
        self._top = display(Markdown(" "), display_id=True)
        warnings.showwarning = self._show_warning
        warnings.filterwarnings("always", category=UnobservedWarning)
        spell_remedies(self._settings.values)
        if shell := get_ipython():
            for event, hook in Page._hooks.items():
                shell.events.unregister(event, hook)
            Page._hooks = {"pre_run_cell": self._before_cell, "post_run_cell": self._after_cell}
            for event, hook in Page._hooks.items():
                shell.events.register(event, hook)

    # ------------------------------------------------------------------ files in

    def read(
        self, path: File | None, *, example: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """The user's table or, without one, a shipped example. `options` go to `read_table`."""
        if path is None and example is None:
            raise InputError("No file was given to read.")
        file = example_path(str(example)) if path is None else Path(path).expanduser()
        if not (file.exists() or file.is_absolute() or self._command):
            raise InputError(
                f"There is no file {str(path)!r} in {Path.cwd()}, where this notebook runs. "
                "Give its path from there, or its full path."
            )
        if file.is_file():
            self.uses(file, example=path is None)
        reading = read(file, **options)
        self._ledger.current.readings.append((reading.table.copy(), reading))
        return reading.table

    def uses(self, path: Path, *, example: bool = False) -> None:
        """Record an input that is not read as a table, so that a change to it is noticed."""
        shipped = example or path.is_relative_to(DATA)
        self._ledger.current.inputs[path] = note_input(path, shipped=shipped)

    def describe_inputs(self, kinds: Mapping[Any, str] | None = None) -> None:
        """Say what was read: each file's size, what its columns are taken to be, and any notes."""
        described = []
        for table, reading in (pair for entry in self._ledger for pair in entry.readings):
            own = {n: k for n, k in (kinds or {}).items() if match_name(n, table.columns)}
            found = columns(table, kinds=own)
            described.append(found.reset_index().assign(file=reading.name))
            size = "Read **{name}**: {n} {n:row|rows} and {p} {p:column|columns}.\n"
            lines = [prose(size, name=reading.name, n=len(table), p=table.shape[1])]
            for kind, names in found.groupby("kind", sort=False).groups.items():
                title = _KINDS.get(str(kind), f"{str(kind).capitalize()}s")
                lines.append(prose("- {kind}: {names}.", kind=title, names=names.astype(str)))
            lines += [prose("- {note}", note=without_cells(note)) for note in reading.notes[:20]]
            _show("\n".join(lines))
        if described:
            about = "What each column that was read is taken to be, and the evidence."
            self.save("tables/columns-read.csv", pd.concat(described, ignore_index=True), about)

    # ------------------------------------------------------------------ the page

    def finding(self, template: str, /, **values: object) -> None:
        """Set the two or three sentences that open the page."""
        self._ledger.current.findings.append(prose(template, **values))
        self._update_top()

    def notice(self, template: str, /, **values: object) -> None:
        """Add to what the reader must know first. This package's warnings arrive here unasked."""
        self._ledger.current.notices.append(Prose(without_cells(prose(template, **values))))
        self._update_top()

    def say(self, template: str, /, **values: object) -> None:
        """Show Markdown. The template is the author's; the values are escaped."""
        _show(prose(template, **values))

    def table(
        self,
        table: pd.DataFrame | pd.Series,
        label: str = "",
        caption: str = "",
        *,
        digits: int = 3,
        formats: str | Mapping[Any, str] | None = None,
        rows: int = MAX_ROWS,
    ) -> None:
        """Show a rounded table. Without a `label` (``tbl-...``) it is cut to `rows`.

        With one it is numbered, is written whole to ``tables/``, and if it is long can be
        searched and sorted on the page. So never label a table of respondents.
        """
        table = pd.DataFrame(table)
        grid = ShownTable(table, digits=digits, formats=formats)
        if label:
            long = len(table) >= exhibits.SEARCHABLE_ROWS or bool(grid.cut(rows))
            self._exhibit(table, grid, label, caption, rows=rows, searchable=long)
        else:
            _show(f"{grid.markdown(rows)}\n\n{grid.cut(rows)}")

    def paper_table(
        self,
        estimates: pd.DataFrame,
        label: str,
        caption: str,
        *,
        rows: str = "term",
        columns: str | None = None,
        digits: int = 2,
    ) -> None:
        """Show a tidy table as "estimate (se)", to paste into Word, and write it for LaTeX.

        `rows` and `columns` name its labels. Each error gets `digits` significant digits.
        """
        table = exhibits.for_paper(estimates, rows, columns, digits)
        self._exhibit(table, ShownTable(table), label, caption, rows=len(table))
        name = f"tables/{label.removeprefix('tbl-')}.tex"
        path = self.path(name, prose("For LaTeX: {caption}", caption=caption))
        path.write_text(exhibits.latex(table, label, caption), encoding="utf-8")
        self.say("Select and copy it for Word, or take {file}.", file=self.link(name, "its LaTeX"))

    def figure(self, figure: Any, label: str = "", caption: str = "", *, alt: str = "") -> None:
        """Show a figure of `unobserved.figures`, numbered if it has a `label` (``fig-...``)."""
        png, size = figure._repr_png_()
        if label:
            exhibits.check_label(label, "fig")
            image = exhibits.image(png, size["width"], alt or caption)
            _show(exhibits.captioned(image, label, caption))
        else:
            display({"image/png": png}, metadata={"image/png": size}, raw=True)

    def claims(self, claims: Iterable[Sequence[Any]], label: str = "", caption: str = "") -> None:
        """Show each (what a source said, what this run measured, the verdict, its basis).

        A verdict is true, false, ``"partly"``, ``"unclear"``, or None where the run cannot test
        the claim. A basis is ``"real"``, ``"simulation"``, ``"construction"`` or a list of those.
        """
        table = exhibits.claims_table(claims)
        if label:
            self._exhibit(table, ShownTable(table), label, caption, rows=len(table))
        else:
            self.table(table)

    def references(self, *keys: str) -> None:
        """List sources of the shipped bibliography. Cite one by a link to ``#ref-<key>``."""
        _show(exhibits.reference_list(keys))

    def provenance(self, *, beside: Mapping[str, str] = _OF_A_RUN) -> None:
        """Close the page with its files, its parameters, the hashes of its inputs, and versions.

        `beside` are the files that the command will add, with a line on each.
        """
        files = self._files() | dict(beside if self._command else {})
        if files:
            place = "beside this page" if self._command else f"in {self.folder.absolute()}"
            self.say("The files are {place}.", place=place)
            listed = sorted(files.items(), key=lambda file: "/" in file[0])
            _show("\n".join(f"- {self.link(n)}{': ' * bool(x)}{escape(x)}" for n, x in listed))
        settings = pd.Series(self._settings.shown(), name="Value", dtype=object)
        self.table(settings.rename_axis("Parameter"), rows=len(settings))
        if inputs := self._ledger.inputs():
            hashes = [(each["name"], each["sha256"][:16]) for each in inputs.values()]
            self.table(pd.DataFrame(hashes, columns=["Input", "SHA-256 begins"]))
        _show(escape(", ".join(f"{name} {v}" for name, v in versions().items()) + "."))

    # ------------------------------------------------------------------ files out

    def record(
        self,
        measure: str,
        value: float | pd.Series | pd.DataFrame,
        title: str = "",
        *,
        items: Mapping[Any, str] | None = None,
    ) -> None:
        """Add a headline result to ``results.csv``, which is what a sweep compares.

        Give one number; a Series with one for each item; or a table indexed by item, with
        `estimate` and optionally `lower` and `upper`. A sweep's page calls the measure by its
        `title`, and the items by their names in `items`.
        """
        if isinstance(value, pd.DataFrame):
            rows = value.rename(columns={"estimate": "value"})
        else:
            rows = pd.Series(value, index=getattr(value, "index", [""])).to_frame("value")
        titles = [(items or {}).get(item) for item in rows.index]
        names = [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in rows.index]
        rows = rows.reindex(columns=RESULT_COLUMNS[2:]).astype(float)
        rows = rows.assign(measure=measure, item=names, title=title or None, item_title=titles)
        self._ledger.current.results.append(rows)
        self._update_results()

    def save(
        self, name: str, table: pd.DataFrame, about: str = "", *, like: pd.DataFrame | None = None
    ) -> None:
        """Write a table beside the page, which links it with the line `about` what it holds.

        With `like`, a table from `read`, the cells that are still as read are written as the
        file spelt them; `table` must keep that table's row labels, which are not written.
        """
        if like is not None:
            readings = (pair for entry in self._ledger for pair in entry.readings)
            pair = next((pair for pair in readings if pair[1].table is like), None)
            if pair is None:
                raise InputError("like must be a table just as page.read last gave it.")
            table = pair[1].respell(table, pair[0]).reset_index(drop=True)
        if guarded := write_table(table, self.path(name, about)):
            note = "{about} An apostrophe guards {n} {n:cell|cells} that a spreadsheet would run."
            self._ledger.current.files[name] = prose(note, about=about, n=guarded)

    def path(self, name: str, about: str = "") -> Path:
        """Where to write any other file of the run, with a line `about` what it holds."""
        path = self._place(name)
        self._ledger.current.files[name] = escape(about)
        return path

    def link(self, name: str, text: str = "") -> Prose:
        """A link to a file of the run, to use as a value in `say`."""
        target = name if self._command else (self.folder / name).as_posix()
        return Prose(f"[{escape(text or name)}]({quote(target)})")

    # ------------------------------------------------------------------ private

    def _exhibit(
        self,
        table: pd.DataFrame,
        grid: ShownTable,
        label: str,
        caption: str,
        *,
        rows: int,
        searchable: bool = False,
    ) -> None:
        exhibits.check_label(label, "tbl")
        name = f"tables/{label.removeprefix('tbl-')}.csv"
        if (table.dtypes == "object").any():
            table = table.map(lambda cell: plain(cell) if isinstance(cell, Prose) else cell)
        self.save(name, table, caption)
        note = f'<span data-cut="{label}">{grid.cut(rows)}</span> {self.link(name, "As CSV")}'
        body = exhibits.captioned(grid.markdown(rows), label, caption)
        shown = {"text/markdown": f'{body}\n\n<div class="table-note">\n\n{note}\n\n</div>'}
        whole = {label: exhibits.pack(grid)} if searchable else {}
        if whole and self._live:  # a page gets the script once, when it is typeset
            shown["text/html"] = exhibits.as_html(shown["text/markdown"]) + search.script(whole)
        display(shown, metadata={search.METADATA: whole} if whole else None, raw=True)

    def _before_cell(self, info: Any) -> None:
        self._live = bool(info.cell_id) and not self._command
        self._ledger.begin(info.cell_id or info.raw_cell)

    def _after_cell(self, result: Any) -> None:
        if result.info and self._settings.learn(result.info.raw_cell) and not self._command:
            try:
                self._settings.take()
            except InputError as error:
                print(error, file=sys.stderr)
        self._ledger.end()
        self._update_top()
        self._update_results()
        fresh = [*self._ledger.current.files, *self._records]
        self._folder.tidy(self._files(), fresh, self._is_input)

    def _files(self) -> dict[str, Any]:
        files = {n: x for n, x in self._ledger.files().items() if (self.folder / n).is_file()}
        return {name: _RECORDS[name] for name in self._records} | files

    def _place(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and any(_is_same(path, file) for file in self._ledger.inputs()):
            raise InputError(f"Writing {name} would overwrite an input. Move or rename the input.")
        return path

    def _is_input(self, path: Path) -> bool:
        named: list[Path | str] = [*self._ledger.inputs()]
        map_text(named.append, self._settings.values)
        return any(_is_same(path, file) for file in named)

    def _show_warning(self, message: Any, category: type[Warning], *rest: Any, **kw: Any) -> None:
        if issubclass(category, UnobservedWarning):
            self.notice("{message}", message=str(message))
        else:
            _SHOW_WARNING(message, category, *rest, **kw)

    def _update_results(self) -> None:
        results = [rows for entry in self._ledger for rows in entry.results]
        if list(map(id, results)) == list(map(id, self._results)):
            return
        self._results, tables = results, {}
        if results:
            rows = pd.concat(results, ignore_index=True)
            tables["results.csv"] = rows[RESULT_COLUMNS]
            titled = rows.dropna(subset=["title", "item_title"], how="all")
            if len(titled):
                tables[TITLES_FILE] = titled[["measure", "item", "title", "item_title"]]
        for name, table in tables.items():
            write_table(table, self._place(name))
        self._records = list(tables)

    def _update_top(self) -> None:
        findings = [finding for entry in self._ledger for finding in entry.findings]
        parts = [exhibits.boxed("finding", finding) for finding in findings[-1:]]
        notices = list(dict.fromkeys(f"- {x}" for entry in self._ledger for x in entry.notices))
        if notices:
            first, rest = "\n".join(notices[:MAX_NOTICES]), "\n".join(notices[MAX_NOTICES:])
            parts.append(exhibits.boxed("notices", f"**Read first**\n\n{first}"))
            if rest:
                summary = f"<summary>And {len(notices) - MAX_NOTICES} more</summary>"
                parts.append(f"<details>{summary}\n\n{rest}\n\n</details>")
        text = "\n\n".join(parts)
        if self._top is not None and text != self._top_text:
            self._top.update(Markdown(text or " "))
        self._top_text = text


def _show(markdown: str) -> None:
    display({"text/markdown": str(markdown)}, raw=True)


def _is_same(path: Path, other: Path | str) -> bool:
    with suppress(OSError, ValueError, RuntimeError):
        return path.samefile(Path(other).expanduser())
    return False
