"""How often `impute_parts`' intervals hold real cells that were hidden, or cut at a limit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.compositions import at_random, from_r, in_r
from benchmarks.harness import Row

COVERED, WIDTH = "% covered", "median upper / lower"


def summary(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    return 100 * np.mean((lower <= truth) & (truth <= upper)), np.median(upper / lower)


def gaps(name: str, truth: pd.DataFrame) -> Iterator[Row]:
    hidden = at_random(truth.shape, 0.1)
    result = uo.impute_parts(truth.mask(hidden))
    for level in (0.9, 0.95):
        cells = result.tidy(level=level)
        held, width = summary(cells["lower"], cells["upper"], truth.to_numpy()[hidden])
        case = f"{name}, {hidden.sum():,} gaps, {level:.0%} intervals"
        yield from (Row(case, COVERED, held, better="higher"), Row(case, WIDTH, width))


def past_limits(name: str, truth: pd.DataFrame, *, with_peer: bool = False) -> Iterator[Row]:
    """Every second part cut at its 20th or 80th percentile, and then the other parts."""
    for side, sign, share in (("below", "<", 0.2), ("above", ">", 0.8)):
        cells, true, theirs = [], [], []
        for first in (1, 0):
            limits = truth.iloc[:, first::2].quantile(share).reindex(truth.columns)
            cut = (truth < limits if sign == "<" else truth > limits).to_numpy()
            table = truth.astype(object).mask(cut, sign + limits.astype("str"), axis=1)
            cells.append(uo.impute_parts(table).tidy(level=0.9))
            true.append(truth.to_numpy()[cut])
            if with_peer and sign == "<":
                draws = in_r(
                    "lrDA_draws", truth.mask(cut, 0), keep=True, limits=[*limits.fillna(0)]
                )
                draws = draws["tables"][0].reshape(-1, *truth.shape)[:, cut]
                theirs.append(np.quantile(draws, [0.05, 0.95], axis=0))
        ends, values = pd.concat(cells)[["lower", "upper"]].to_numpy().T, np.concatenate(true)
        case = f"{name}, {len(values):,} cells {side} a limit, 90% intervals"
        peer = summary(*np.hstack(theirs), values) if theirs else (None, None)
        for unit, own, other in zip((COVERED, WIDTH), summary(*ends, values), peer):
            better = "higher" if unit == COVERED else "lower"
            yield Row(case, unit, own, "lrDA" * bool(theirs), other, better)


def positive(table: pd.DataFrame, share: float) -> pd.DataFrame:
    """The complete rows of those parts that are measured in this share of them."""
    table = table.loc[:, (table > 0).mean() > share].astype(float)
    return table[(table > 0).all(axis=1)].reset_index(drop=True)


def run(check: Path | None) -> Iterator[Row]:
    # The widening past a limit was measured on GEMAS and Kola moss, with La Paloma in view.
    tables = {
        "GEMAS": uo.example("gemas").astype(float),
        "La Paloma": positive(uo.example("lapaloma"), 0.97),
        "Kola C horizon (held out)": positive(from_r("chorizonDL").loc[:, "Ag":"Zn"], 0.99),
        "Honey (held out)": positive(
            from_r("honey")[["Al", "B", "Ba", "Ca", "Fe", "K", "Mg", "Mn", "Na", "P", "Sr", "Zn"]],
            0.9,
        ),
    }
    if check:
        tables["Kola moss"] = uo.read_table(check / "kola_moss.csv").astype(float)
    for name, truth in tables.items():
        yield from gaps(name, truth)
        yield from past_limits(name, truth, with_peer=name == "La Paloma")
