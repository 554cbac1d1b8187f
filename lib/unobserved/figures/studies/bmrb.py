"""Figures of the experiments that score a fusion."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.theme import BLUE, GREEN, PALETTE, RED, canvas, themed


@themed
def against_actual(estimates: pd.DataFrame, methods: list[str], *, title: str) -> Figure:
    """The paper's Figure 1, from `study.estimates`: each value less its product's margin."""
    net = estimates.sub(estimates["margin"], axis=0).dropna()
    figure, axes = canvas(
        1,
        len(methods),
        height=1.1 + 5.8 / max(len(methods), 2),
        sharex=True,
        sharey=True,
        squeeze=False,
    )
    for ax, method, colour in zip(axes[0], methods, (BLUE, RED, GREEN)):
        ax.scatter(
            net["actual"],
            net[method],
            s=14 if len(net) < 300 else 5,
            color=colour,
            alpha=0.55,
            linewidths=0,
        )
        slope, intercept = np.polyfit(net["actual"], net[method], 1)
        ax.axline((0, 0), slope=1, color="black", linewidth=0.9)
        ax.axline((0, intercept), slope=slope, color="black", linewidth=0.9, linestyle="--")
        ax.set(title=method, xlabel="Actual less margin", aspect="equal")
    reach = 1.05 * net[["actual", *methods]].stack().agg(["min", "max"])
    axes[0, 0].set(ylabel="Estimate less margin", xlim=tuple(reach), ylim=tuple(reach))
    figure.suptitle(title, fontsize="medium")
    return figure


@themed
def learning_curve(curve: pd.DataFrame) -> Figure:
    """Error against the number of jointly observed rows, from `study.learning_curve`."""
    figure, ax = canvas()
    for (method, errors), colour, marker in zip(curve.items(), PALETTE, "s^Do"):
        ax.plot(errors, marker=marker, markersize=4, color=colour, label=method)
    ax.set(
        xscale="log",
        xlabel="Jointly observed rows",
        ylabel="Mean absolute deviation",
        ylim=(0, None),
    )
    ax.set_xticks(curve.index, [f"{count:,}" for count in curve.index])
    ax.minorticks_off()
    ax.legend()
    return figure


@themed
def across_dependence(scores: pd.DataFrame) -> Figure:
    """Each method's error and bias on every twin, from `study.across_dependence`."""
    figure, axes = canvas(1, 2, height=3.6)
    for ax, score, label in zip(axes, ("mad", "bias"), ("Mean absolute deviation", "Bias")):
        methods = scores[score].groupby("method", sort=False)
        for (method, twins), colour, marker in zip(methods, PALETTE, "os^D"):
            ax.plot(twins.groupby("dependence").mean(), marker=marker, color=colour, label=method)
            dependence = twins.index.get_level_values("dependence")
            ax.plot(dependence, twins, ".", color=colour, alpha=0.4)
        ax.set(xlabel="Dependence of the synthetic twin", ylabel=label)
    axes[0].set_ylim(bottom=0)
    axes[1].axhline(0, color="black", linewidth=0.8)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
