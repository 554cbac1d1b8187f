"""Tables, figures, claims and references as Markdown that JupyterLab and Quarto both read."""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import yaml

from unobserved.core.errors import InputError, check_choice, suggest
from unobserved.core.shipped import THEME
from unobserved.reporting import search
from unobserved.reporting.text import (
    Prose,
    ShownTable,
    escape,
    is_numeric,
    plain,
    prose,
    rounding,
    show,
)

SEARCHABLE_ROWS = 13
MAX_CELLS = 250_000

_VERDICTS = {
    True: "Holds",
    False: "Fails",
    "partly": "Partly",
    "unclear": "Unclear",
    None: "Not tested",
}
_BASES = {"real": "Real data", "simulation": "Simulation", "construction": "True by construction"}
_TEX: dict[str, Any] = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
}


def check_label(label: str, kind: str) -> None:
    if not re.fullmatch(rf"{kind}-[A-Za-z0-9][A-Za-z0-9_-]*", label):
        raise InputError(
            f"label must be {kind}- and a word, such as '{kind}-means', not {label!r}."
        )


def captioned(body: str, label: str, caption: str) -> str:
    """Quarto numbers such a block and styles its last line; elsewhere it reads as it stands."""
    return f'<div id="{label}">\n\n{body}\n\n<em>{escape(caption)}</em>\n\n</div>'


def image(png: bytes, width: int, alt: str) -> str:
    # Quarto expands a shortcode in alt text however it is escaped: words alone pass.
    words = re.sub(r"[^\w .,]+|_", " ", plain(alt)).strip()
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img src="{source}" width="{width}" alt="{words}">'


def boxed(kind: str, markdown: str) -> str:
    """A quotation, which any front end sets off, in a block that our style sheet colours."""
    quoted = "\n".join(f"> {line}" for line in markdown.splitlines())
    return f'<div class="{kind}">\n\n{quoted}\n\n</div>'


def pack(grid: ShownTable) -> str:
    """The table's titles and rounded cells, for `search.script`."""
    most = MAX_CELLS // len(grid.columns)
    columns = [
        {"title": html.escape(title), "numeric": is_numeric(column)}
        for title, column, _ in grid.columns
    ]
    cells = ([_cell(show(x, spec)) for x in each.iloc[:most]] for _, each, spec in grid.columns)
    return search.squeeze({"columns": columns, "rows": list(zip(*cells)), "total": grid.shape[0]})


def as_html(markdown: str) -> str:
    import mistune

    return str(mistune.html(markdown))


def _cell(text: str) -> str:
    if isinstance(text, Prose):
        return as_html(text).strip().removeprefix("<p>").removesuffix("</p>")
    return html.escape(text)


def claims_table(claims: Iterable[Sequence[Any]]) -> pd.DataFrame:
    """A row for each (claim, what was found, verdict, basis)."""
    rows = []
    for said, found, verdict, *basis in claims:
        if verdict not in _VERDICTS:
            raise InputError(f"A verdict cannot be {verdict!r}. {suggest(verdict, _VERDICTS)}")
        bases = [] if basis in ([], [None]) else np.ravel(basis).tolist()
        for each in bases:
            check_choice("A claim's basis", each, _BASES)
        tested = ", ".join(_BASES[each] for each in bases).capitalize()
        rows.append((said, Prose(f"**{_VERDICTS[verdict]}**"), found, tested or None))
    titles = ["The source's claim (its figures are quoted)", "Verdict", "This run", "Evidence"]
    return pd.DataFrame(rows, columns=titles, dtype=object).dropna(axis=1, how="all")


def for_paper(estimates: pd.DataFrame, rows: str, columns: str | None, digits: int) -> pd.DataFrame:
    """A tidy table laid out as journals print it: each cell an estimate and (its error)."""

    def cell(estimate: float, se: float) -> str:
        spec = rounding(np.array([se if se > 0 else estimate]), digits, whole=False)
        return show(estimate, spec) + (f" ({show(se, spec)})" if se >= 0 else "")

    cells = estimates.assign(Estimate=list(map(cell, estimates["estimate"], estimates["se"])))
    if columns is None:
        return cells.set_index(rows)[["Estimate"]].rename_axis(rows.capitalize())
    wide = cells.pivot(index=rows, columns=columns, values="Estimate")
    wide = wide.loc[cells[rows].unique(), cells[columns].unique()]
    return wide.rename_axis(index=rows.capitalize(), columns=None).fillna("")


def latex(table: pd.DataFrame, label: str, caption: str) -> str:
    """A table of text for the booktabs package."""

    def text(value: object) -> str:
        return " ".join(plain(value).split()).translate(str.maketrans(_TEX))

    header, *body = (
        " & ".join(map(text, row)) + r" \\"
        for row in [(table.index.name, *table.columns), *table.itertuples(name=None)]
    )
    lines = [
        r"\begin{table}\centering  % needs \usepackage{booktabs}",
        rf"\caption{{{text(caption)}}}\label{{{label}}}",
        rf"\begin{{tabular}}{{l{'r' * table.shape[1]}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def reference_list(keys: Iterable[str]) -> str:
    """These sources in the order of their authors, each with its anchor."""
    entries = sorted(citations(keys).items(), key=lambda entry: plain(entry[1]).casefold())
    return "\n\n".join(f'<span id="ref-{key}">{text}</span>' for key, text in entries)


def citations(keys: Iterable[str]) -> dict[str, Prose]:
    """The full reference for each of these keys of the shipped bibliography."""
    listed = yaml.safe_load((THEME / "references.yml").read_bytes())["references"]
    sources = {source["id"]: source for source in listed}
    for key in (keys := list(keys)):
        check_choice("A reference", key, sources)
    return {key: _cite(sources[key]) for key in keys}


def _cite(source: dict[str, Any]) -> Prose:
    authors = [
        each.get("literal") or ", ".join(filter(None, [each.get("family"), each.get("given")]))
        for each in source.get("author", [])
    ]
    parts = [prose("{who} ({year})", who=authors, year=str(source.get("issued", "undated")))]
    if journal := source.get("container-title"):
        place = [escape(source[key]) for key in ("volume", "page") if key in source]
        parts += [escape(source["title"]), Prose(", ".join([f"*{escape(journal)}*", *place]))]
    else:
        parts += [prose("*{title}*", title=source["title"]), escape(source.get("publisher", ""))]
    if doi := source.get("DOI") or source.get("doi"):
        parts.append(escape(f"doi:{doi}"))
    return Prose(". ".join(filter(None, parts)) + ".")
