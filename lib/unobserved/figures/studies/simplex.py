"""Errors across the settings of the simulation of compositions."""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.theme import PALETTE, canvas, themed


@themed
def panels(summary: pd.DataFrame, *, label: str) -> Figure:
    """Each `method`'s `estimate` against `missing` for each `correlation`, then the reverse.

    A setting with one value gets no axis of its own.
    """
    pairs = [("correlation", "missing"), ("missing", "correlation")]
    words = {"correlation": "ρ = {:g}".format, "missing": "{:.0%} missing".format}
    ticks = {"correlation": "{:g}".format, "missing": "{:.0%}".format}
    pairs = [pair for pair in pairs if summary[pair[1]].nunique() > 1] or pairs[:1]
    across = min(3, max(summary[fixed].nunique() for fixed, _ in pairs))
    groups = [(*pair, *group) for pair in pairs for group in summary.groupby(pair[0])]
    down = math.ceil(len(groups) / across)
    figure, axes = canvas(
        down, across, height=0.9 + 2.5 * down, squeeze=False, gridspec_kw={"hspace": 0.1}
    )
    for ax, (fixed, varied, value, group) in zip(axes.flat, groups):
        steps = np.sort(group[varied].unique())
        lines = list(group.groupby("method", sort=False))
        apart = 0.03 if len(steps) > 1 else 0.5 / len(lines)
        for i, (method, line) in enumerate(lines):
            line = line.sort_values(varied)
            x = np.searchsorted(steps, line[varied]) + apart * (i - (len(lines) - 1) / 2)
            bars = line["upper"] - line["estimate"]
            look = {"marker": "os^Dv*P"[i % 7], "color": PALETTE[i % 7], "markersize": 4}
            ax.errorbar(x, line["estimate"], bars, label=method, linewidth=1.2, **look)
        ax.set_xticks(range(len(steps)), map(ticks[varied], steps))
        ax.set(title=words[fixed](value), xlabel=varied.capitalize())
        ax.set_xlim(-0.3, len(steps) - 0.7)
    for ax in axes.flat[len(groups) :]:
        ax.set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supylabel(label, fontsize="medium")
    return figure
