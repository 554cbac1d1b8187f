"""Multiple imputation beside mice and miceforest: a proper score, time and memory."""

from collections.abc import Iterable, Iterator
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
