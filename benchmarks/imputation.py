"""Multiple imputation beside mice and miceforest: a proper score, time and memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import unobserved as uo
from benchmarks.harness import Row, megabytes, peer, seconds

ROWS = 2_000


def score(truth: pd.DataFrame, gappy: pd.DataFrame, completed: Iterable[pd.DataFrame]) -> float:
    """The energy score of the hidden cells: 0 is perfect, and 1 is a draw from the margin.

    Two numbers are as far apart as their mid-ranks in the true column, and two levels by 0 or 1.
    """
    tables, scores = list(completed), []
    for name in gappy.columns[gappy.isna().any()]:
        hidden = gappy[name].isna().to_numpy()
        cells = np.array([table[name].to_numpy()[hidden] for table in [truth, *tables]])
        if truth[name].dtype.kind in "fiu":
            ordered = np.sort(truth[name])
            ranks = [np.searchsorted(ordered, cells.astype(float), s) for s in ("left", "right")]
            cells = np.mean(ranks, axis=0) / len(ordered)
            apart = np.abs(cells[:, None] - cells).mean(axis=2)
            shares = truth[name].rank().sort_values().to_numpy() / len(ordered)
            margin = 2 * np.mean(shares * np.linspace(-1, 1, 2 * len(shares) + 1)[1::2])
        else:
            apart = (cells[:, None] != cells).mean(axis=2)
            margin = 1 - (truth[name].value_counts(normalize=True) ** 2).sum()
        between = apart[1:, 1:].sum() / (len(tables) * (len(tables) - 1))
        scores.append((apart[0, 1:].mean() - between / 2) / (margin / 2))
    return float(np.mean(scores))


def hide(
    table: pd.DataFrame, given: str, rng: np.random.Generator, share: float = 0.18
) -> pd.DataFrame:
    """Hide about `share` of every other column, the more often the higher the column `given`."""
    chance = 2 * share * expit(4 * (table[given].rank(pct=True).to_numpy() - 0.5))
    hidden = rng.random(table.shape) < chance[:, None]
    return table.mask(hidden & (table.columns != given))


def cases(check: Path | None) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Real tables, each whole and with cells hidden."""
    for name in ("credit", "nmes", "diamonds") if check else ():
        yield name, *(pd.read_csv(f"{check}/{name}{end}.csv.gz") for end in ("", "_gaps"))
    rng = np.random.default_rng(0)
    shipped = {
        "gemas": (uo.example("gemas").iloc[:, :12], "Al"),
        "star": (
            uo.example("star").filter(regex="gender|ethnicity|birth|^(?!schoolid).*[k1]$"),
            "birth",
        ),
        "hobbies": (uo.example("hobbies").iloc[:, 9:22], "TV"),
    }
    for name, (table, given) in shipped.items():
        whole = table.dropna().sample(ROWS, random_state=rng, ignore_index=True)
        yield name, whole, hide(whole, given, rng)


def mice(
    samples: list[pd.DataFrame],
    method: str,
    imputations: int,
    iterations: int = 5,
    keep: bool = True,
) -> tuple[list[list[pd.DataFrame]], dict[str, float]]:
    """mice's completed tables for each of some equally long samples, and its time and memory."""
    table = pd.concat(samples, keys=range(len(samples)), names=["sample"]).reset_index(0)
    options = {"method": method, "imputations": imputations, "iterations": iterations}
    result = peer("imputation_mice.R", {"table": table}, keep=keep, **options)
    stacked, n = pd.DataFrame(result.pop("tables", None)), len(samples[0])
    tables = [stacked.iloc[start : start + n] for start in range(0, len(stacked), n)]
    return [tables[j : j + imputations] for j in range(0, len(tables), imputations)], result


def _accuracy(check: Path | None) -> Iterator[Row]:
    """Five imputations, of five iterations in mice. miceforest's three, of two, are scaled up."""
    for name, whole, gappy in cases(check):
        ours = {}
        for method in ("auto", "linear"):
            call = partial(uo.impute, gappy, imputations=5, method=method)
            ours[method] = score(whole, gappy, call()), seconds(call, repeats=2)
        for method, theirs in ("linear", "default"), ("auto", "cart"):
            tables, cost = mice([gappy], theirs, 5)
            label = f"mice, {theirs}"
            yield Row(name, "score", ours["auto"][0], label, score(whole, gappy, tables[0]))
            yield Row(f"{name}, {method}", "s", ours[method][1], label, cost["seconds"])
        forest = peer("imputation_miceforest.py", {"table": gappy}, imputations=3, iterations=2)
        if "error" not in forest:
            stacked = pd.DataFrame(forest["tables"])
            tables = [stacked.iloc[j * ROWS : (j + 1) * ROWS] for j in range(3)]
            yield Row(name, "score", ours["auto"][0], "miceforest", score(whole, gappy, tables))
            yield Row(
                f"{name}, auto", "s", ours["auto"][1], "miceforest", forest["seconds"] * 5 / 3
            )


def large(rows: int) -> pd.DataFrame:
    """Rows of STAR drawn with replacement, with noise in the scores so that none repeats."""
    rng = np.random.default_rng(0)
    star = uo.example("star")[["mathk", "readk", "read1", "experiencek", "lunchk", "schoolk"]]
    table = star.dropna().sample(rows, replace=True, random_state=rng, ignore_index=True)
    table[["mathk", "readk", "read1"]] += rng.normal(0, 5, (rows, 3)).round(1)
    return hide(table, "mathk", rng)


def _growth() -> Iterator[Row]:
    """The cost of one imputation. mice is timed for one iteration, and that is taken five times."""
    for rows in (25_000, 100_000):
        table = large(rows)
        for method, theirs in ("linear", "default"), ("auto", "cart"):
            call = partial(uo.impute, table, imputations=2, method=method)
            code = f"uo.impute(uo.read_table('table.csv'), imputations=2, method={method!r})"
            ours = seconds(call, repeats=1) / 2, megabytes(code, {"table": table})
            cost = mice([table], theirs, 1, iterations=1, keep=False)[1]
            name, label = f"{rows:,} rows, {method}", f"mice, {theirs}"
            yield Row(name, "s an imputation", ours[0], label, 5 * cost["seconds"])
            yield Row(name, "MB", ours[1], label, cost["megabytes"])


def run(check: Path | None) -> Iterator[Row]:
    yield from _accuracy(check)
    yield from _growth()
