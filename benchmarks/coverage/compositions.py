"""How often `impute_parts`' intervals hold real cells that were hidden, or cut at a limit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.compositions import at_random, from_r, in_r
from benchmarks.harness import Row

COVERED, WIDTH = "% covered", "median upper / lower"
HONEY = ["Al", "B", "Ba", "Ca", "Fe", "K", "Mg", "Mn", "Na", "P", "Sr", "Zn"]
TRONDELAG = ["Al", "Ba", "Ce", "Cr", "Cs", "Cu", "Fe", "Ga", "K", "La"]
FOODS = [
    "protein",
    "water",
    "vitaminB2",
    "vitaminB6",
    "pantothenic_acid",
    "Na",
    "K",
    "Cl",
    "Ca",
    "Mg",
    "P",
]


def summary(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    return 100 * np.mean((lower <= truth) & (truth <= upper)), np.median(upper / lower)


def gaps(name: str, truth: pd.DataFrame) -> Iterator[Row]:
    hidden = at_random(truth.shape, 0.1)
    result = uo.impute_parts(truth.mask(hidden), parts=truth.columns)
    for level in (0.9, 0.95):
        cells = result.tidy(level=level)
        held, width = summary(cells["lower"], cells["upper"], truth.to_numpy()[hidden])
        case = f"{name}, {hidden.sum():,} gaps, {level:.0%} intervals"
        yield from (Row(case, COVERED, held, better="higher"), Row(case, WIDTH, width))


def past_limits(name: str, truth: pd.DataFrame) -> Iterator[Row]:
    """Every second part cut at its 20th or 80th percentile, and then the other parts."""
    for side, sign, share in (("below", "<", 0.2), ("above", ">", 0.8)):
        cells, true = [], []
        for first in (1, 0):
            limits = truth.iloc[:, first::2].quantile(share).reindex(truth.columns)
            cut = (truth < limits if sign == "<" else truth > limits).to_numpy()
            table = truth.astype(object).mask(cut, sign + limits.astype("str"), axis=1)
            cells.append(uo.impute_parts(table, parts=truth.columns).tidy(level=0.9))
            true.append(truth.to_numpy()[cut])
        ends, values = pd.concat(cells)[["lower", "upper"]].to_numpy().T, np.concatenate(true)
        held, width = summary(*ends, values)
        case = f"{name}, {len(values):,} cells {side} a limit, 90% intervals"
        yield from (Row(case, COVERED, held, better="higher"), Row(case, WIDTH, width))


def beside_lrda(name: str, truth: pd.DataFrame) -> Iterator[Row]:
    """zCompositions' intervals, from 100 draws. It fails if the other parts are cut."""
    limits = truth.iloc[:, 1::2].quantile(0.2).reindex(truth.columns, fill_value=0)
    cut = (truth < limits).to_numpy()
    table, values = truth.mask(cut, 0), truth.to_numpy()[cut]
    cells = uo.impute_parts(table, limits=limits).tidy(level=0.9)
    draws = in_r("lrDA_draws", table, keep=True, limits=list(limits))["tables"][0]
    ends = np.quantile(draws.reshape(-1, *truth.shape)[:, cut], [0.05, 0.95], axis=0)
    ours, theirs = summary(cells["lower"], cells["upper"], values), summary(*ends, values)
    case = f"{name}, {len(values):,} cells below a limit, 90% intervals"
    yield Row(case, COVERED, ours[0], "lrDA", theirs[0], "higher")
    yield Row(case, WIDTH, ours[1], "lrDA", theirs[1])


def positive(table: pd.DataFrame, share: float) -> pd.DataFrame:
    """The complete rows of those parts that are measured in this share of them."""
    table = table.loc[:, (table > 0).mean() > share].astype(float)
    return table[(table > 0).all(axis=1)].reset_index(drop=True)


def run(check: Path | None) -> Iterator[Row]:
    # The calibration past a limit was measured on all of these but the last two, among others.
    tables = {
        "GEMAS": uo.example("gemas").astype(float),
        "La Paloma": positive(uo.example("lapaloma"), 0.97),
        "Kola C horizon": positive(from_r("chorizonDL").loc[:, "Ag":"Zn"], 0.99),
        "Honey": positive(from_r("honey")[HONEY], 0.9),
        "Trøndelag C horizon (held out)": positive(from_r("trondelagC")[TRONDELAG], 0.99),
        "Swiss foods (held out)": positive(from_r("nutrients")[FOODS], 0.9),
    }
    if check:
        tables["Kola moss"] = uo.read_table(check / "kola_moss.csv").astype(float)
    for name, truth in tables.items():
        yield from gaps(name, truth)
        yield from past_limits(name, truth)
    yield from beside_lrda("La Paloma", tables["La Paloma"])
