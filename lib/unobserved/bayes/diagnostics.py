"""R-hat, effective sample size and Monte Carlo error, from arviz-stats.

Draws from different imputations of the covariates differ by design, and not for want of mixing.
So R-hat and the effective size are taken about each imputation's own mean, and the Monte Carlo
error has the variance between those means added.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unobserved.bayes.summaries import blocks
from unobserved.numerics.arrays import Floats, Ints

MAX_RHAT = 1.01
MIN_ESS = 400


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


def worst(draws: Floats, columns: Ints, imputation: Ints) -> tuple[float, float]:
    """The largest R-hat and the least bulk effective size, among the entries likeliest to fail.

    Ranking every entry's draws would take longer than sampling them. The suspects are those with
    the most autocorrelation, and those whose half-chains differ the most.
    """
    from arviz_stats.base import array_stats

    sticky, apart = [], []
    for series, _ in _series(draws, columns, imputation):
        total = np.einsum("...ij,...ij->...", series, series) + 1e-300
        sticky.append(np.einsum("...ij,...ij->...", series[..., 1:], series[..., :-1]) / total)
        halves = np.array_split(series, 2, axis=-1)
        apart.append(sum((half.sum(axis=-1) ** 2).sum(axis=-1) for half in halves) / total)
    suspects = np.unique([np.concatenate(score).argmax() for score in (sticky, apart)])
    series = np.concatenate([each for each, _ in _series(draws, columns[suspects], imputation)])
    return array_stats.rhat(_two_chains(series)).max(), array_stats.ess(series).min()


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
