"""How well each method recovers the parts hidden in a complete table."""

import math

import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.compositions import log_axis
from unobserved.figures.theme import GREY, canvas, shorten, themed


@themed
def recovery(cells: pd.DataFrame) -> Figure:
    """`estimate` against `truth` on log scales, a panel to a `method` and a colour to a `part`."""
    groups = list(cells.groupby("method", sort=False))
    figure, axes = canvas(
        math.ceil(len(groups) / 3), 3, height=4.9, sharex=True, sharey=True, squeeze=False
    )
    for ax, (method, group) in zip(axes.flat, groups):
        ends = [cells["truth"].min(), cells["truth"].max()]
        ax.plot(ends, ends, color=GREY, linewidth=0.8)
        for (part, own), marker in zip(group.groupby("part", sort=False), "o^sDvP" * len(group)):
            label = shorten([part])[0]
            ax.scatter(own["truth"], own["estimate"], s=16, marker=marker, alpha=0.8, label=label)
        ax.set_title(method)
    log_axis(axes[0, 0], "x")
    log_axis(axes[0, 0], "y")
    for ax in axes.flat[len(groups) :]:
        ax.set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("True value", fontsize="medium")
    figure.supylabel("Imputed value", fontsize="medium")
    return figure
