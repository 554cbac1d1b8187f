"""Figures of compositions, and of their imputed parts."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter

from unobserved.compositions import Imputation, closure, clr
from unobserved.core.errors import InputError
from unobserved.core.frames import find_columns
from unobserved.figures.common import label_points
from unobserved.figures.theme import BLUE, GREY, ORANGE, RED, canvas, shorten, themed
from unobserved.numerics.arrays import Floats

MAX_POINTS = 3000
MAX_PARTS = 30
MAX_ARROWS = 15

_KINDS = {"missing": BLUE, "below limit": ORANGE, "above limit": RED, "true zero": GREY}
_CORNERS = np.array([[0.5, math.sqrt(0.75)], [0, 0], [1, 0]])


@themed
def ternary(
    table: pd.DataFrame,
    *,
    parts: Sequence[Hashable] | None = None,
    marked: pd.Series | None = None,
    centred: bool = False,
) -> Figure:
    """Three parts in a triangle, by default those whose log-ratios vary most.

    `marked` is true for imputed rows. `centred` divides each part by its geometric mean, which
    moves the cloud to the middle and keeps its Aitchison distances.
    """
    if parts is None:
        parts = list(clr(table[(table > 0).all(axis=1)]).var().nlargest(3).index)
    three = table[find_columns(table, parts)]
    if three.shape[1] != 3:
        raise InputError(f"A ternary plot needs three parts, not {three.shape[1]}. Name three.")
    if centred:
        three = three / closure(np.exp(np.log(three.where(three > 0)).mean()))
    figure, ax = canvas(height=4.6)
    for share in (0.2, 0.4, 0.6, 0.8):
        for corner in range(3):
            ends = share * _CORNERS[corner] + (1 - share) * np.delete(_CORNERS, corner, axis=0)
            ax.plot(*ends.T, color="#E0E0E0", linewidth=0.8, zorder=0)
    ax.fill(*_CORNERS.T, fill=False, edgecolor=GREY)
    for (x, y), name in zip(_CORNERS, shorten(three.columns, width=22)):
        ax.text(x, y + (0.04 if y else -0.05), name, ha="center", va="center", weight="bold")
    _rows(ax, three.div(three.sum(axis=1), axis=0).to_numpy() @ _CORNERS, marked)
    ax.set(aspect="equal", xlim=(-0.2, 1.2), ylim=(-0.1, 0.95))
    ax.set_axis_off()
    return figure


@themed
def biplot(table: pd.DataFrame, *, marked: pd.Series | None = None) -> Figure:
    """Rows and parts on the first two principal components of the clr coordinates."""
    z = clr(table).to_numpy()
    z = z - z.mean(axis=0)
    variance, axes = np.linalg.eigh(z.T @ z)
    share, axes = variance[:-3:-1] / variance.sum(), axes[:, :-3:-1]
    axes = axes * np.sign(axes[abs(axes).argmax(axis=0), [0, 1]])
    scores, rays = z @ axes, axes * np.sqrt(share.clip(min=0))
    length = np.linalg.norm(rays, axis=1)
    rays *= np.quantile(np.linalg.norm(scores, axis=1), 0.98) / length.max()
    figure, ax = canvas(height=5.0)
    _rows(ax, scores, marked)
    longest = np.argsort(-length)[:MAX_ARROWS]
    for ray in rays[longest]:
        ax.annotate("", ray, (0, 0), arrowprops={"arrowstyle": "->", "color": "#333333"})
    ax.update_datalim(1.25 * rays)  # room for the labels
    ax.autoscale_view()
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"Component 1 ({share[0]:.0%})", ylabel=f"Component 2 ({share[1]:.0%})")
    if len(length) > MAX_ARROWS:
        ax.set_xlabel(f"{ax.get_xlabel()}, with the {MAX_ARROWS} longest of {len(length)} arrows")
    for label in label_points(ax, rays[longest], table.columns[longest]):
        label.set_bbox({"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5})
    return figure


@themed
def unrecorded(result: Imputation) -> Figure:
    """The share of each part's cells that are missing, past a limit, or true zeros."""
    counts = result.counts
    shares = counts.drop(columns="observed").div(counts.sum(axis=1), axis=0)
    shares = shares[shares.any(axis=1)] if shares.any(axis=None) else shares
    shown = shares.loc[shares.sum(axis=1).nlargest(MAX_PARTS).index]
    figure, ax = canvas(height=1.3 + 0.2 * len(shown))
    y, left = np.arange(len(shown)), np.zeros(len(shown))
    for kind, share in shown.items():
        if share.any():
            ax.barh(y, share, left=left, color=_KINDS[str(kind)], label=str(kind).capitalize())
            left = left + share.to_numpy()
    ax.set_yticks(y, shorten(shown.index))
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=_cut("Share of the part's cells", len(shares)))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(False, axis="y")
    if left.any():
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
    return figure


@themed
def filled(result: Imputation) -> Figure:
    """Each part's imputed values beside its observed ones, on a log scale."""
    counts = result.filled.sum()
    names = counts[counts > 0].nlargest(MAX_PARTS).index
    figure, ax = canvas(height=1.4 + 0.3 * len(names))
    for y, name in enumerate(names):
        for imputed, colour, label in ((False, BLUE, "Observed"), (True, RED, "Imputed")):
            cells = result.wide[name][(result.filled[name] == imputed).to_numpy()]
            cells = np.sort(cells[cells > 0])
            cells = cells[np.linspace(0, len(cells) - 1, min(len(cells), 300)).astype(int)]
            place = np.full(len(cells), y + (0.18 if imputed else -0.18))
            ax.plot(cells, place, "|", color=colour, alpha=0.7, label=None if y else label)
    ax.set_yticks(range(len(names)), shorten(names))
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=_cut("Amount", int((counts > 0).sum())))
    log_axis(ax, "x")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return figure


def _rows(ax: Axes, points: Floats, marked: pd.Series | None) -> None:
    """Rows as points, evenly thinned if there are too many to see."""
    imputed = np.zeros(len(points), dtype=bool) if marked is None else np.asarray(marked, bool)
    step = math.ceil(len(points) / MAX_POINTS)
    points, imputed = points[::step], imputed[::step]
    look = {"s": 30 if len(points) < 300 else 9, "alpha": 0.75, "linewidth": 0, "ax": ax}
    for rows, colour, marker, label in (
        (~imputed, BLUE, "o", "As recorded"),
        (imputed, RED, "^", "With imputed parts"),
    ):
        x, y = points[rows].T
        sns.scatterplot(x=x, y=y, color=colour, marker=marker, label=label, legend=False, **look)
    if imputed.any():
        title = f"One row in {step}" if step > 1 else None
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0, title=title)


def log_axis(ax: Axes, which: str) -> None:
    """Put the "x" or "y" axis on a log scale, with plain numbers at its ticks."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())


def _cut(label: str, parts: int) -> str:
    return label + (f" (the {MAX_PARTS} most affected of {parts} parts)" * (parts > MAX_PARTS))
