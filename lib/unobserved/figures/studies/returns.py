"""Figures of the `returns` study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unobserved.figures.theme import BLUE, GREY, PALETTE, RED, canvas, shorten, themed
from unobserved.numerics.arrays import Floats


@themed
def betas(estimates: Mapping[str, pd.DataFrame]) -> Figure:
    """Several methods' `estimate`, `lower` and `upper`, side by side for each stock."""
    names = next(iter(estimates.values())).index
    figure, ax = canvas(height=1.2 + 0.14 * len(names) * len(estimates))
    offsets = (np.arange(len(estimates)) - (len(estimates) - 1) / 2) * 0.6 / len(estimates)
    for (method, table), offset, color, marker in zip(estimates.items(), offsets, PALETTE, "os^D"):
        y = np.arange(len(names)) + offset
        ax.hlines(y, table["lower"], table["upper"], color=color)
        ax.plot(table["estimate"], y, marker, color=color, markersize=5, label=method)
    ax.set_yticks(np.arange(len(names)), shorten(names))
    ax.set(xlabel="Beta", ylim=(len(names) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=len(estimates))
    return figure


@themed
def convergence(histories: Mapping[str, Floats]) -> Figure:
    """How far below the best log-likelihood each path lies, step by step."""
    best = max(history[-1] for history in histories.values())
    figure, ax = canvas(height=3.2)
    for name, history in histories.items():
        gap = best - history
        ax.semilogy(np.flatnonzero(gap > 1e-9), gap[gap > 1e-9], label=name)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter("")
    ax.set(xlabel="Step", ylabel="Log-likelihood still to gain")
    ax.legend()
    return figure


@themed
def completions(tables: Mapping[str, pd.DataFrame], imputed: pd.Series, *, against: str) -> Figure:
    """The column `imputed.name` against another in each completed table, with its gaps marked."""
    figure, axes = canvas(1, len(tables), height=3.4, sharex=True, sharey=True, squeeze=False)
    for ax, (title, table) in zip(axes.flat, tables.items()):
        for rows, color, label in ((imputed, RED, "Filled in"), (~imputed, BLUE, "Observed")):
            points = table.loc[rows]
            ax.scatter(points[against], points[imputed.name], 9, color, alpha=0.7, label=label)
        ax.set(title=title, xlabel=against)
    axes[0, 0].set_ylabel(str(imputed.name))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@themed
def borrowing(ratios: pd.DataFrame) -> Figure:
    """Each column's `Measured` ratio of errors, against the correlation that labels the rows."""
    figure, ax = canvas(height=3.3)
    ax.axhline(1, color=GREY, linewidth=1)
    for (name, column), marker in zip(ratios.items(), "os^D"):
        values, errors = zip(*((each.value, each.se) for each in column))
        ax.errorbar(ratios.index, values, errors, marker=marker, markersize=5, label=name)
    ax.set(xlabel="Residual correlation of the two stocks (synthetic)", xticks=ratios.index)
    ax.set(ylabel="ECM's error ÷ own history's")
    figure.legend(loc="outside upper right", ncols=ratios.shape[1])
    return figure
