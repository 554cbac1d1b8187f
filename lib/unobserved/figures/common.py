"""Figures that more than one method needs."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from numpy.typing import ArrayLike

from unobserved.figures.theme import BLUE, DIVERGING, GREY, SEQUENTIAL, canvas, shorten, themed

_LABEL: dict[str, Any] = {
    "ha": "center",
    "va": "center",
    "fontsize": 9,
    "weight": "bold",
    "bbox": {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.6},
}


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


def label_points(ax: Axes, points: ArrayLike, names: Iterable[object]) -> list[Annotation]:
    """Name each (x, y) at the nearest place that covers no other name, with a line if it is far.

    Call it last, as it fixes the figure's layout. Earlier names choose first, and one for which
    the axes have no room is left out.
    """
    figure = ax.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    point = figure.dpi / 72
    xy = np.asarray(points, dtype=float)
    anchors = ax.transData.transform(xy) / point
    low, high = ax.bbox.get_points() / point
    tried = np.meshgrid(np.arange(3, 200, 4), np.linspace(-np.pi, np.pi, 25))
    gaps, turns = map(np.ravel, tried)
    # Boxes by their centres and half sizes: the points themselves, then each name as it is placed.
    centres, halves, labels = anchors, np.ones_like(anchors), []
    for place, anchor, name in zip(xy, anchors, shorten(names, width=20)):
        label = ax.annotate(name, place, (0, 0), textcoords="offset points", **_LABEL)
        half = np.array(label.get_window_extent().size) / point / 2 + 1.5
        label.remove()
        x, y = anchor - ax.transData.transform(xy.mean(axis=0)) / point
        angles = np.arctan2(y, x) + turns  # away from the crowd, by preference
        ways = np.column_stack([np.cos(angles), np.sin(angles)])
        spots = anchor + ways * (gaps + 1 / (abs(ways) / half).max(axis=1))[:, None]
        free = (abs(spots[:, None] - centres) > half + halves).any(axis=2).all(axis=1)
        free &= ((spots - half > low) & (spots + half < high)).all(axis=1)
        if free.any():
            best = np.where(free, gaps + 3 * abs(turns), np.inf).argmin()
            line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5} if gaps[best] > 8 else None
            offset = spots[best] - anchor
            options = {"textcoords": "offset points", "arrowprops": line, **_LABEL}
            labels.append(ax.annotate(name, place, offset, **options))
            centres, halves = np.vstack([centres, spots[best]]), np.vstack([halves, half])
    return labels
