"""Figures of gaps, imputations and maximum-likelihood fits."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from unobserved.core.levels import read_levels
from unobserved.figures.theme import RED, canvas, shorten, themed
from unobserved.imputation.completed import Imputations
from unobserved.ml.gaps import Gaps
from unobserved.numerics.arrays import Floats

_OBSERVED = "#BFD9EA"


@themed
def patterns(gaps: Gaps, *, most: int = 15) -> Figure:
    """The commonest patterns of gaps, one a line, with the rows that have each."""
    shown, counts = gaps.patterns.head(most), gaps.counts.head(most)
    lines, columns = shown.shape
    labels = shorten(shown.columns, width=20)
    upright = columns * max(map(len, labels)) > 60
    figure, ax = canvas(height=1.2 + 0.25 * lines + 0.07 * max(map(len, labels)) * upright)
    sns.heatmap(
        shown.astype(int).set_axis(labels, axis=1).set_axis([f"{count:,}" for count in counts]),
        cmap=ListedColormap([_OBSERVED, RED]),
        vmin=0,
        vmax=1,
        cbar=False,
        linewidths=1 if columns <= 40 else 0.3,
        xticklabels=math.ceil(columns / 34),
        yticklabels=True,
        ax=ax,
    )
    ax.tick_params(axis="x", rotation=90 * upright, labelsize=8 if columns > 15 else 10)
    ax.tick_params(axis="y", rotation=0)
    rest = len(gaps.counts) - lines
    more = f"Not shown: {rest:,} rarer patterns, in {gaps.counts.sum() - counts.sum():,} rows"
    ax.set(xlabel=more if rest else "", ylabel="Rows")
    keys = [Patch(color=_OBSERVED, label="Observed"), Patch(color=RED, label="Missing")]
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    return figure


@themed
def imputed_values(completed: Imputations, *, most: int = 12) -> Figure:
    """Observed beside imputed values, as histograms or shares, for the columns with most gaps."""
    counts = completed.imputed.sum()
    names = counts[counts > 0].sort_values(ascending=False, kind="stable").index
    shown = names[:most]
    rows = math.ceil(len(shown) / 3)
    figure, axes = canvas(rows, math.ceil(len(shown) / rows), height=1 + 1.6 * rows, squeeze=False)
    for ax, name in zip(axes.flat, shown):
        seen, imputed = completed.split(name)
        if completed.has_levels(name) or seen.nunique() <= 7:
            _shares(ax, seen, imputed)
        else:
            _histograms(ax, seen.to_numpy(float), imputed.to_numpy(float))
        ax.set(title=shorten([name], width=22)[0])
    for ax in axes.flat[len(shown) :]:
        ax.set_visible(False)
    keys = [Patch(color=_OBSERVED, label="Observed"), Patch(color=RED, label="Imputed")]
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    if len(names) > most:
        figure.supxlabel(f"The {most} emptiest of {len(names)} columns", fontsize="medium")
    return figure


def _histograms(ax: Axes, seen: Floats, imputed: Floats) -> None:
    ends = np.array([np.quantile(sample, [0.005, 0.995]) for sample in (seen, imputed)])
    bins = 4 + min(25, round(len(seen) ** 0.5))
    edges = np.linspace(ends.min(), ends.max(), bins + 1)
    if not (seen % 1).any():  # so that every bin holds as many whole numbers
        width = max(1, math.ceil(np.ptp(ends) / bins))
        edges = np.arange(np.floor(ends.min()) - 0.5, ends.max() + width, width)
    ax.stairs(np.histogram(seen, edges)[0] / len(seen), edges, fill=True, color=_OBSERVED)
    ax.stairs(np.histogram(imputed, edges)[0] / len(imputed), edges, color=RED, linewidth=1.5)
    ax.set(yticks=[])
    ax.locator_params(axis="x", nbins=4)


def _shares(ax: Axes, seen: pd.Series, imputed: pd.Series) -> None:
    """The commonest levels, in their own order."""
    levels = read_levels(seen, imputed, quiet=True)
    observed, drawn = (
        np.bincount(codes, minlength=len(levels.values)) / len(codes)
        for codes in np.split(levels.codes, [len(seen)])
    )
    shown = np.sort(np.argsort(-observed, kind="stable")[:7])
    places = np.arange(len(shown))
    ax.barh(places, observed[shown], 0.8, color=_OBSERVED)
    ax.barh(places, drawn[shown], 0.25, color=RED)
    ax.set_yticks(places, shorten([levels.names[j] for j in shown], width=12), fontsize="small")
    ax.invert_yaxis()
    ax.grid(False)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.locator_params(axis="x", nbins=3)
