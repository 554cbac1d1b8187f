"""Liu and Li's claims, each judged by ratios of two errors on the same hidden cells.

A table of comparisons has a line for each ratio: its `claim`, `total`, `comparison` and `setting`,
the `ratio` with its `se`, the `bound` that the claim needs it to be below, and its own `verdict`.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from unobserved.compositions.multicollinearity import Collinearity
from unobserved.compositions.study.contenders import PAPER, TITLES
from unobserved.core.verdicts import Measured, Verdict, combine

PAPERS_CONDITION = 2747.238  # of Hongite, quoted

# A difference must be material, so that where there is none a claim fails whatever the seed.
LOWER = 0.99
MARKEDLY_LOWER = 0.95

# Each claim's pairs of methods: the one said to have less error, then the other.
RANKINGS = {
    "sm_beats_knn": [("simplex_mean", "knn")],
    "pca_beats_both": [("pcr", "simplex_mean"), ("pcr", "knn")],
    "unbounded_beats_both": [("pcr_unbounded", "simplex_mean"), ("pcr_unbounded", "knn")],
    "multivariate_wins": [(method, "column_mean") for method in PAPER],
}
_FALLING = dict.fromkeys(PAPER, ("falls_with_correlation", LOWER)) | {
    "pcr_unbounded": ("unbounded_falls", MARKEDLY_LOWER)
}
_WIDENING = {
    "knn_falls_behind": ("knn", "simplex_mean"),
    "pca_pulls_ahead": ("simplex_mean", "pcr"),
}
_COLUMNS = ["claim", "total", "comparison", "setting", "ratio", "se", "bound", "verdict"]


def compare_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """The comparisons of NRMSE in a result of `row_by_row`, whose rows are the replications."""
    squares = cells.assign(square=(cells["estimate"] - cells["truth"]) ** 2)
    lines = []
    for total, own in squares.groupby("total", sort=False):
        errors = own.pivot_table("square", "row", "method")
        if total == "known" and own["part"].nunique() == 1:
            continue  # a lone gap follows from the total
        for claim, better, worse in _rankings(errors):
            ratio = Measured.ratio(errors[better], errors[worse]).root()
            found = ratio.value, ratio.se, LOWER, ratio.below(LOWER)
            lines.append((claim, total, _over(better, worse), "", *found))
    return pd.DataFrame(lines, columns=_COLUMNS)


def compare_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """The comparisons of NRMSE in a result of `replicate`.

    A ratio is a geometric mean over the replications, so that no wild estimate decides it.
    """
    lines = []
    for total, own in runs.groupby("total", sort=False):
        errors = own.pivot_table("nrmse", ["correlation", "missing", "replication"], "method")
        for claim, comparison, setting, logs, bound in _log_ratios(np.log(errors)):
            # The settings share their random numbers, so a replication is averaged over them first.
            log = Measured.mean(logs.groupby("replication").mean())
            found = np.exp(log.value), np.exp(log.value) * log.se, bound, log.below(np.log(bound))
            lines.append((claim, total, comparison, setting, *found))
    return pd.DataFrame(lines, columns=_COLUMNS)


def verdicts(comparisons: pd.DataFrame) -> dict[tuple[str, str], Verdict]:
    """The verdict on each (claim, total). In any one setting, a ranking needs all its pairs."""
    found = {}
    for (claim, total), own in comparisons.groupby(["claim", "total"], sort=False):
        settings = [_all(list(pairs)) for _, pairs in own.groupby("setting")["verdict"]]
        found[claim, total] = combine(settings if claim in RANKINGS else own["verdict"])
    return found


def changes_the_best(summary: pd.DataFrame) -> dict[str, bool]:
    """For each setting that varies in a result of `summarize`, whether the best method turns on it.

    It does if, with the other settings fixed somewhere, each method is at some value of it more
    than three standard errors behind the best.
    """
    settings = ["correlation", "missing", "total"]
    least = summary.groupby(settings)["estimate"].transform("min")
    lines = summary.assign(behind=summary["estimate"] - 3 * summary["se"] > least)
    found = {}
    for name in settings:
        others = [other for other in settings if other != name]
        if summary[name].nunique() > 1:
            beaten = lines.groupby([*others, "method"])["behind"].any()
            found[name] = bool(beaten.groupby(others).all().any())
    return found


def judge_collinearity(raw: Collinearity) -> dict[str, Verdict]:
    """Whether the condition number is the paper's, to its three decimals, and is severe."""
    return {
        "condition_number": Measured(raw.condition_number - PAPERS_CONDITION).within(-5e-4, 5e-4),
        "severe": raw.grade == "severe",
    }


def _log_ratios(logs: pd.DataFrame) -> Iterator[tuple[str, str, str, pd.Series, float]]:
    """Each claim, comparison and setting, with the logarithms of its ratios and their bound."""
    correlations, rates = (sorted(logs.index.unique(name)) for name in ("correlation", "missing"))
    for claim, better, worse in _rankings(logs):
        for rho in correlations:
            gap = logs.loc[rho, better] - logs.loc[rho, worse]
            yield claim, _over(better, worse), f"ρ = {rho:g}", gap, LOWER
    for method in logs.columns.intersection(list(_FALLING)):
        claim, bound = _FALLING[method]
        for low, high in pairwise(correlations):
            fall = logs.loc[high, method] - logs.loc[low, method]
            yield claim, TITLES[method], f"ρ = {high:g} over {low:g}", fall, bound
    if len(rates) < 2:
        return
    fall = logs.xs(rates[0], level="missing") - logs.xs(rates[-1], level="missing")
    falls = [("rises_with_missing", TITLES[method], fall[method]) for method in PAPER]
    falls += [(claim, _over(a, b), fall[a] - fall[b]) for claim, (a, b) in _WIDENING.items()]
    for claim, comparison, own in falls:
        for rho in correlations:
            setting = f"{rates[0]:.0%} over {rates[-1]:.0%} missing, ρ = {rho:g}"
            yield claim, comparison, setting, own[rho], MARKEDLY_LOWER


def _all(verdicts: list[Verdict]) -> Verdict:
    if False in verdicts:
        return False
    return "unclear" if "unclear" in verdicts else True


def _rankings(errors: pd.DataFrame) -> list[tuple[str, str, str]]:
    pairs = [(claim, *pair) for claim, pairs in RANKINGS.items() for pair in pairs]
    return [(claim, better, worse) for claim, better, worse in pairs if better in errors]


def _over(first: str, second: str) -> str:
    return f"{TITLES[first]} / {TITLES[second]}"
