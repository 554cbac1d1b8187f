"""``results.csv``: the tidy headline results of a run or a sweep."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unobserved.reporting.provenance import RESULT_COLUMNS

TITLES_FILE = "measures.csv"  # beside it, where a report gave its measures or items titles


def read_results(source: Path, *, text: Collection[str] = ()) -> pd.DataFrame:
    """The table as it was written. Its labels, and the columns in `text`, stay text."""
    labels = ["point", *RESULT_COLUMNS[:2], *text]
    table = pd.read_csv(source, dtype="str", keep_default_na=False)
    for name, cells in table.items():
        if name in labels:  # less the apostrophe that guards a formula
            table[name] = cells.str.replace(r"^'(\s*[-+=@])", r"\1", regex=True)
        elif name in RESULT_COLUMNS:
            table[name] = cells.mask(cells == "").astype(float)
        else:
            table[name] = [json.loads(cell) for cell in cells]
    return table


def settings_table(names: Sequence[str], settings: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A row for each point and a column for each swept parameter, of numbers or else of text."""
    columns: dict[str, Any] = {"point": pd.array(names, dtype="str")}
    for name in settings[0]:
        values = [each[name] for each in settings]
        if all(isinstance(value, list) and len(value) == 1 for value in values):
            values = [value[0] for value in values]
        if not all(type(value) in (int, float) for value in values):
            values = [
                x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in values
            ]
        taken = name in ("point", "error", *RESULT_COLUMNS)
        columns[f"{name}_parameter" if taken else name] = values
    return pd.DataFrame(columns)


def gather(settings: pd.DataFrame, home: Path, *, without: Collection[str]) -> pd.DataFrame:
    """The results of the runs in `home`, each beside its row of `settings`."""
    runs = [
        read_results(home / name / "results.csv").assign(point=name)
        for name in settings["point"]
        if name not in without
    ]
    return settings.merge(pd.concat(runs or [pd.DataFrame(columns=["point", *RESULT_COLUMNS])]))


def over_seeds(results: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Each result's `mean`, `least` and `most` over the seeds, at each setting of `by`."""
    groups = results.dropna(subset="value").groupby(["measure", "item", *by], sort=False)
    return groups["value"].agg(mean="mean", least="min", most="max").reset_index()


def extremes(summary: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """From `over_seeds`: where each result is lowest and highest, and its `change` between them."""
    groups = summary.groupby(["measure", "item"], sort=False)["mean"]
    low, high = summary.loc[groups.idxmin()], summary.loc[groups.idxmax()]

    def where(rows: pd.DataFrame) -> list[str]:
        return [", ".join(f"{name} = {rows.at[row, name]}" for name in by) for row in rows.index]

    table = low[["measure", "item"]].assign(
        lowest=low["mean"],
        lowest_at=where(low),
        highest=high["mean"].to_numpy(),
        highest_at=where(high),
    )
    size = table["highest"].abs() + table["lowest"].abs()
    change = ((table["highest"] - table["lowest"]) / size).fillna(0)
    return table.assign(change=change).reset_index(drop=True)
