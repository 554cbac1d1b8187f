"""What a notebook writes with: its finding, prose, tables, figures, results and provenance."""

import base64
import html
import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from IPython.display import Markdown, display

from unobserved.core.errors import InputError, UnobservedWarning
from unobserved.reporting.provenance import (
    INPUTS_FILE,
    OUTPUT_VARIABLE,
    RESULT_COLUMNS,
    file_hash,
    versions,
)
from unobserved.reporting.text import MAX_ROWS, Prose, escape, markdown_table, prose
from unobserved.tables import Reading, read, write_table
from unobserved.tables.examples import example_path

__all__ = ["File", "Page", "prose"]

File: TypeAlias = str
"""The type of a parameter that names an input file, which is then checked, hashed and shipped."""

MAX_NOTICES = 8

_VERDICTS = {True: "Holds", False: "Fails", "partly": "Partly", None: "Not tested"}
_SHOW_WARNING = warnings.showwarning


class Page:
    """A report under way. Make it in the cell after the parameters, with ``globals()``.

    It keeps the top of the page for the finding and for this package's warnings, wherever in
    the notebook they arise. Files go to the run's directory or, under stock Papermill, Quarto
    and JupyterLab, to ``unobserved-output/<name>/``.
    """

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self.folder = Path(os.environ.get(OUTPUT_VARIABLE) or Path("unobserved-output", name))
        # The parameters are the plain values so far, less imported constants and IPython's own.
        annotated = namespace.get("__annotations__", {})
        self._parameters = {
            key: value
            for key, value in namespace.items()
            if (key in annotated or not re.fullmatch(r"_.*|In|Out|[A-Z_]{2,}", key))
            and _is_plain(value)
        }
        self._finding = Prose()
        self._notices: dict[Prose, None] = {}
        self._inputs: dict[Path, dict[str, Any]] = {}
        self._readings: list[tuple[pd.DataFrame, Reading]] = []
        self._results: list[pd.DataFrame] = []
        self._written: list[Prose] = []
        self._top = display(Markdown(" "), display_id=True)
        warnings.showwarning = self._show_warning
        warnings.filterwarnings("always", category=UnobservedWarning)

    # ------------------------------------------------------------------ files in

    def read(
        self, path: File | None, *, example: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """The user's table or, without one, a shipped example. `options` go to `read_table`."""
        if path is None and example is None:
            raise InputError("No file was given to read.")
        file = example_path(str(example)) if path is None else Path(path).expanduser()
        reading = read(file, **options)
        self.uses(file, shipped=path is None)
        self._readings.append((reading.table.copy(), reading))
        return reading.table

    def uses(self, path: Path, *, shipped: bool = True) -> None:
        """Record an input that is not read as a table, so that a change to it is noticed."""
        self._inputs[path] = {"name": path.name, "sha256": file_hash(path), "shipped": shipped}
        if OUTPUT_VARIABLE in os.environ:
            self.path(INPUTS_FILE).write_text(json.dumps(list(self._inputs.values())))

    def describe_inputs(self) -> None:
        """Say what was read: each file's rows, its columns by type, and anything skipped."""
        for _, reading in self._readings:
            rows, columns = reading.table.shape
            lines = [
                prose(
                    "Read **{name}**: {rows} rows and {columns} columns.\n",
                    name=reading.name,
                    rows=rows,
                    columns=columns,
                ),
                *(
                    prose("- {kind}: {names}.", kind=kind.capitalize(), names=list(map(str, names)))
                    for kind, names in reading.kinds().items()
                ),
                *(prose("- {note}", note=note) for note in reading.notes[:20]),
            ]
            _show("\n".join(lines))

    # ------------------------------------------------------------------ the page

    def finding(self, template: str, /, **values: object) -> None:
        """Set the two or three sentences that open the page."""
        self._finding = prose(template, **values)
        self._update_top()

    def notice(self, template: str, /, **values: object) -> None:
        """Add to what the reader must know first. This package's warnings arrive here unasked."""
        self._notices[prose(template, **values)] = None
        self._update_top()

    def say(self, template: str, /, **values: object) -> None:
        """Show Markdown. The template is the author's; the values are escaped."""
        _show(prose(template, **values))

    def table(
        self,
        table: pd.DataFrame | pd.Series,
        *,
        digits: int = 3,
        formats: str | Mapping[Any, str] | None = None,
        rows: int = MAX_ROWS,
    ) -> None:
        """Show a rounded table. Its label and caption are the cell's options."""
        _show(markdown_table(pd.DataFrame(table), digits=digits, formats=formats, rows=rows))

    def figure(self, figure: Any, *, label: str = "", caption: str = "") -> None:
        """Show a figure of `unobserved.figures`.

        Its label, caption and alt text are the cell's options. Where one cell shows a varying
        number of figures, give each its own `label` (``fig-...``) and `caption`.
        """
        image, size = figure._repr_png_()
        encoded = base64.b64encode(image).decode()
        if label:
            # Quarto expands a shortcode in an attribute however it is escaped: words alone pass.
            alt = re.sub(r"[^\w .,]+", " ", html.unescape(caption))
            options = f'#{label} width={size["width"]} fig-alt="{alt}"'
            _show(f"![{escape(caption)}](data:image/png;base64,{encoded}){{{options}}}")
        else:
            display({"image/png": encoded}, metadata={"image/png": size}, raw=True)

    def claims(self, claims: Iterable[tuple[str, str, Any]]) -> None:
        """Show what a source said, what this run measured, and whether the claim holds.

        A verdict is true, false, ``"partly"``, or None where the run cannot test the claim.
        """
        rows = [(said, found, Prose(f"**{_VERDICTS[holds]}**")) for said, found, holds in claims]
        titles = ["The source's claim (its figures are quoted)", "This run", "Verdict"]
        self.table(pd.DataFrame(rows, columns=titles, dtype=object))

    def provenance(self) -> None:
        """Close the page with its parameters, the hashes of its inputs, and versions."""
        settings = {name: self._shown(value) for name, value in self._parameters.items()}
        self.table(pd.Series(settings, name="Value", dtype=object).rename_axis("Parameter"))
        if self._inputs:
            hashes = [(each["name"], each["sha256"][:16]) for each in self._inputs.values()]
            self.table(pd.DataFrame(hashes, columns=["Input", "SHA-256 begins"]))
        if self._written:
            self.say("Written beside this page: {files}.", files=self._written)
        _show(escape(", ".join(f"{name} {v}" for name, v in versions().items()) + "."))

    # ------------------------------------------------------------------ files out

    def record(self, measure: str, value: float | pd.Series | pd.DataFrame) -> None:
        """Add a headline result to ``results.csv``, which is what a sweep compares.

        Give one number; a Series with one for each item; or a table indexed by item, with
        `estimate` and optionally `lower` and `upper`.
        """
        if isinstance(value, pd.DataFrame):
            rows = value.rename(columns={"estimate": "value"})
        else:
            rows = pd.Series(value, index=getattr(value, "index", [""])).to_frame("value")
        items = [", ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in rows.index]
        rows = rows.reindex(columns=RESULT_COLUMNS[2:]).astype(float)
        self._results.append(rows.assign(measure=measure, item=items)[RESULT_COLUMNS])
        write_table(pd.concat(self._results, ignore_index=True), self.path("results.csv"))

    def save(self, name: str, table: pd.DataFrame, *, like: pd.DataFrame | None = None) -> None:
        """Write a table beside the page.

        With `like`, a table from `read`, the cells that are still as read are written as the
        file spelt them; `table` must keep that table's row labels, which are not written.
        """
        if like is not None:
            original, reading = next(pair for pair in self._readings if pair[1].table is like)
            table = reading.respell(table, original).reset_index(drop=True)
        guarded = write_table(table, self.path(name))
        note = f" ({guarded:,} cells that look like formulas begin with an added apostrophe)"
        self._written.append(escape(name + (note if guarded else "")))

    def path(self, name: str) -> Path:
        """Where to write any other file of the run."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / name
        if path.exists() and any(path.samefile(file) for file in self._inputs):
            raise InputError(f"Writing {name} would overwrite an input. Move or rename the input.")
        return path

    # ------------------------------------------------------------------ private

    def _shown(self, value: object) -> str:
        if not isinstance(value, str):
            return "not set" if value is None else json.dumps(value, ensure_ascii=False)
        is_file = Path(value).is_absolute() or Path(value) in self._inputs
        return Path(value).name if is_file else value

    def _show_warning(self, message: Any, category: type[Warning], *rest: Any, **kw: Any) -> None:
        if issubclass(category, UnobservedWarning):
            self.notice("{message}", message=str(message))
        else:
            _SHOW_WARNING(message, category, *rest, **kw)

    def _update_top(self) -> None:
        parts = [f"::: {{.finding}}\n{self._finding}\n:::"] if self._finding else []
        if self._notices:
            notices = [f"- {notice}" for notice in self._notices]
            if len(notices) > MAX_NOTICES:
                notices[MAX_NOTICES:] = [f"- And {len(notices) - MAX_NOTICES} more."]
            parts.append("\n\n".join(["::: {.notices}\n**Read first**", *notices]) + "\n:::")
        if self._top is not None:
            self._top.update(Markdown("\n\n".join(parts)))


def _show(markdown: str) -> None:
    display({"text/markdown": str(markdown)}, raw=True)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)
