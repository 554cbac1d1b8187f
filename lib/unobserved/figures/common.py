"""Figures that more than one method needs."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from unobserved.figures.theme import BLUE, DIVERGING, GREY, SEQUENTIAL, canvas, shorten, themed


@themed
def heatmap(
    table: pd.DataFrame,
    *,
    label: str,
    center: float | None = None,
    limits: tuple[float, float] | None = None,
    digits: int = 2,
) -> Figure:
    """A table as colours, with its numbers where they fit. Gaps are hatched."""
    rows, columns = table.shape
    figure, ax = canvas(height=min(8.0, 1.9 + 0.32 * rows))
    low, high = limits or (None, None)
    sns.heatmap(
        table.set_axis(shorten(table.index)).set_axis(shorten(table.columns), axis=1),
        cmap=SEQUENTIAL if center is None else DIVERGING,
        center=center,
        vmin=low,
        vmax=high,
        annot=columns <= 12 and rows <= 20,
        fmt=f".{digits}f",
        annot_kws={"size": 8},
        xticklabels=math.ceil(columns / 32),
        yticklabels=math.ceil(rows / 40),
        cbar_kws={"label": label, "shrink": 0.8},
        ax=ax,
    )
    ax.set(xlabel="", ylabel="")
    ax.grid(False)
    ax.patch.set(hatch="///", edgecolor="#CCCCCC")
    ax.tick_params(labelsize=8 if max(rows, columns) > 15 else 9.5)
    ax.tick_params(axis="y", rotation=0)
    return figure


def correlations(table: pd.DataFrame) -> Figure:
    """A correlation matrix, on the full scale from −1 to 1."""
    return heatmap(table, label="Correlation", center=0, limits=(-1, 1))


@themed
def forest(
    estimates: pd.DataFrame,
    *,
    by: str = "term",
    panel: str | None = None,
    reference: float | None = 0.0,
    label: str = "Estimate",
) -> Figure:
    """The `estimate`, `lower` and `upper` of a tidy table: a line for each `by`, in each `panel`.

    The first 12 panels and 30 lines are drawn, and the axis says so if there are more.
    """
    groups = list(estimates.groupby(panel, sort=False)) if panel else [("", estimates)]
    names = pd.Index(estimates[by].unique())
    if len(groups) > 12:
        label += f" (first 12 of {len(groups)} panels)"
    if len(names) > 30:
        label += f" (first 30 of {len(names)} lines)"
    groups, names = groups[:12], names[:30]
    rows = math.ceil(len(groups) / 4)
    height = 0.5 + rows * (0.75 + 0.21 * len(names))
    figure, axes = canvas(
        rows, math.ceil(len(groups) / rows), height=height, sharey=True, squeeze=False
    )
    for ax, (title, group) in zip(axes.flat, groups):
        shown = group[group[by].isin(names)]
        y = names.get_indexer(shown[by])
        if reference is not None:
            ax.axvline(reference, color=GREY, linewidth=0.8)
        ax.hlines(y, shown["lower"], shown["upper"], color=BLUE)
        ax.plot(shown["estimate"], y, "o", color=BLUE, markersize=4)
        ax.set_title(shorten([title], width=18)[0])
        ax.locator_params(axis="x", nbins=3 if len(groups) > 1 else 7)
    for ax in axes.flat[len(groups) :]:
        ax.set_visible(False)
    axes[0, 0].set_yticks(np.arange(len(names)), shorten(names))
    axes[0, 0].set_ylim(len(names) - 0.5, -0.5)
    figure.supxlabel(label, fontsize="medium")
    return figure
