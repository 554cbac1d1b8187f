"""A sweep's results against its parameters."""

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.theme import PALETTE, canvas, shorten, themed

MAX_PANELS = 12
_MARKERS = "osD^vPX*"


@themed
def against_parameters(summary: pd.DataFrame, by: Sequence[str]) -> Figure:
    """One measure's `mean`, with its range over seeds from `least` to `most`.

    The parameter with the most values runs across. Items, or else the next parameter, are lines,
    and the rest make panels, so that nothing but seeds is ever averaged.
    """
    across, *others = sorted(by, key=lambda name: -summary[name].nunique())
    hue = others.pop(0) if others and summary["item"].nunique() == 1 else "item"
    panels = list(summary.groupby(others, sort=False)) if others else [((), summary)]
    lines = summary[hue].unique()
    cuts = [
        f"first {most} of {count} {what}"
        for most, count, what in [(MAX_PANELS, len(panels), "panels"), (8, len(lines), "lines")]
        if count > most
    ]
    panels, lines = panels[:MAX_PANELS], lines[:8]
    rows = math.ceil(len(panels) / 3)
    figure, axes = canvas(
        rows,
        math.ceil(len(panels) / rows),
        height=1.3 + 2.2 * rows,
        sharex=True,
        sharey=True,
        squeeze=False,
    )
    values = pd.Index(summary[across].unique())
    numeric = values.dtype.kind in "if"
    legend = {}
    for ax, (setting, panel) in zip(axes.flat, panels):
        for line, colour, marker in zip(lines, PALETTE, _MARKERS):
            shown = panel[panel[hue] == line].sort_values(across)
            x = shown[across] if numeric else values.get_indexer(shown[across])
            ax.vlines(x, shown["least"], shown["most"], color=colour, alpha=0.35, linewidth=4)
            style = "-" if numeric else ""
            (legend[line],) = ax.plot(x, shown["mean"], marker + style, color=colour, markersize=5)
        titles = (f"{name} = {value}" for name, value in zip(others, setting))
        ax.set_title("\n".join(shorten(titles)), fontsize="medium")
        if not numeric:
            ax.set_xticks(range(len(values)), shorten(values, width=18), rotation=30, ha="right")
        elif values.min() > 0 and values.max() > 50 * values.min():
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
        elif values.dtype.kind == "i":
            ax.locator_params(axis="x", integer=True)
    for ax in axes.flat[len(panels) :]:
        ax.set_visible(False)
    figure.supxlabel(across + (f" ({'; '.join(cuts)})" if cuts else ""), fontsize="medium")
    figure.supylabel(shorten(summary["measure"][:1], width=40)[0], fontsize="medium")
    if len(lines) > 1:
        title = None if hue == "item" else hue
        figure.legend(
            legend.values(), shorten(legend), title=title, loc="outside upper center", ncols=3
        )
    return figure
