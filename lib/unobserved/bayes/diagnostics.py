"""R-hat, effective sample size and Monte Carlo error, from arviz-stats.

Draws from different imputations of the covariates differ by design, and not for want of mixing.
So R-hat and the effective size are taken about each imputation's own mean, and the Monte Carlo
error has the variance between those means added.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from unobserved.bayes.summaries import blocks
from unobserved.numerics.arrays import Floats, Ints

MAX_RHAT = 1.01
MIN_ESS = 400
SMALL = 30  # parameters


def diagnose(draws: Floats, columns: Ints, imputation: Ints) -> pd.DataFrame:
    """The diagnostics of the given entries of `draws`, an array (chain, draw, ...)."""
    from arviz_stats.base import array_stats

    frames = []
    for series, between in _series(draws, columns, imputation):
        figures = {
            "rhat": array_stats.rhat(_two_chains(series)),
            "ess_bulk": array_stats.ess(series),
            "ess_tail": array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
            "mcse": np.sqrt(array_stats.mcse(series) ** 2 + between),
        }
        frames.append(pd.DataFrame(figures))
    return pd.concat(frames, ignore_index=True)


def worst(
    parameters: Sequence[tuple[Floats, Ints]], imputation: Ints, *, screen: bool
) -> tuple[float, float]:
    """The largest R-hat and the least bulk effective size, among these entries of these draws.

    In a large model, ranking every entry's draws would take longer than sampling them. With
    `screen` all are measured without ranks, and only the worst, and any near a limit, are ranked.
    """
    from arviz_stats.base import array_stats

    def series(chosen: Sequence[Ints]) -> Iterator[Floats]:
        for (draws, _), columns in zip(parameters, chosen):
            yield from (block for block, _ in _series(draws, columns, imputation))

    chosen = [columns for _, columns in parameters]
    if screen:
        risks = np.hstack([_risks(block) for block in series(chosen)])
        near = np.argsort(-risks.max(axis=0))[: min(SMALL, int((risks > 0.5).any(axis=0).sum()))]
        suspect = np.isin(np.arange(risks.shape[1]), [*near, *risks.argmax(axis=1)])
        ends = np.cumsum([len(columns) for columns in chosen])
        chosen = [columns[own] for columns, own in zip(chosen, np.split(suspect, ends))]
    ranked = np.concatenate(list(series(chosen)))
    return array_stats.rhat(_two_chains(ranked)).max(), array_stats.ess(ranked).min()


def _risks(series: Floats) -> Floats:
    """Rough measures of how near each entry is to the limits on R-hat and on the effective size."""
    half, size = series.shape[-1] // 2, series[0].size
    halves = series[..., : 2 * half].reshape(len(series), -1, half)
    squares = np.vecdot(halves, halves).sum(axis=-1) + 1e-300
    lag = np.vecdot(halves[..., 1:], halves[..., :-1]).sum(axis=-1) / squares
    # R-hat compares the half-chains in their means and, folded, in their spreads.
    centres, spreads = halves.mean(axis=-1), np.abs(halves).mean(axis=-1)
    folded = spreads.var(axis=-1) / (squares / size - spreads.mean(axis=-1) ** 2 + 1e-300)
    apart = np.maximum(centres.var(axis=-1) * size / squares, folded) / 2
    return np.array([apart / (MAX_RHAT - 1), MIN_ESS / size * (1 + lag) / (1 - lag + 1e-12)])


def _series(draws: Floats, columns: Ints, imputation: Ints) -> Iterator[tuple[Floats, Floats]]:
    """Blocks (entry, chain, draw) about their imputations' means, with the error of those."""
    count = imputation.max() + 1
    member = imputation[:, None] == np.arange(count)
    for block in blocks(draws, columns):
        means = block.mean(axis=1) @ (member / member.sum(axis=0))
        block -= means[:, None, imputation]
        yield block, means.var(axis=1) / max(count - 1, 1)


def _two_chains(series: Floats) -> Floats:
    """The draws as they are or, from a single chain, its two halves."""
    if series.shape[1] > 1:
        return series
    return series[..., : series.shape[2] // 2 * 2].reshape(len(series), 2, -1)
