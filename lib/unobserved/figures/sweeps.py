"""A sweep's results against its parameters."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.theme import PALETTE, canvas, shorten, themed

MAX_PANELS = 12
_MARKERS = "osD^vPX*"
_DASHES = ["-", (0, (5, 3)), (0, (1, 2)), (2, (6, 2, 1, 2))] * 2


@themed
def against_parameters(
    summary: pd.DataFrame, by: Sequence[str], meanings: Mapping[str, str] | None = None
) -> Figure:
    """One measure's `mean`, with its range over seeds from `least` to `most`.

    The parameter with the most values runs across. Items, or else the next parameter, are lines,
    and the rest make panels, so that nothing but seeds is ever averaged. Marks are hollow and of
    different sizes, so that lines which coincide all show. `meanings` explain the parameters.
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
        for number, (line, colour) in enumerate(zip(lines, PALETTE)):
            shown = panel[panel[hue] == line].sort_values(across)
            x = shown[across] if numeric else values.get_indexer(shown[across])
            ax.vlines(x, shown["least"], shown["most"], color=colour, alpha=0.35, linewidth=4)
            (legend[line],) = ax.plot(
                x,
                shown["mean"],
                color=colour,
                linestyle=_DASHES[number] if numeric else "",
                marker=_MARKERS[number],
                markersize=3.5 + 1.3 * (len(lines) - number),
                markerfacecolor="none",
                markeredgewidth=1.2,
            )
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
    label = ": ".join(filter(None, [across, (meanings or {}).get(across, "").split(". ")[0]]))
    label = textwrap.fill(label.rstrip(".") + (f" ({'; '.join(cuts)})" if cuts else ""), 80)
    figure.supxlabel(label, fontsize="medium")
    figure.supylabel(textwrap.fill(summary["measure"].iloc[0], 36 * rows), fontsize="medium")
    if len(lines) > 1:
        title = None if hue == "item" else hue
        figure.legend(
            legend.values(), shorten(legend), title=title, loc="outside upper center", ncols=3
        )
    return figure
