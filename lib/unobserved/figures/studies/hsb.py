"""Figures of the `hsb` study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from unobserved.figures.theme import BLUE, GREY, PALETTE, RED, canvas, shorten, themed
from unobserved.numerics.arrays import Floats


@themed
def approximation(exact: Mapping[tuple[int, int], Floats]) -> Figure:
    """Histograms of standardised exact draws for each (p, n), under the standard normal."""
    ps, ns = (sorted(set(each)) for each in zip(*exact))
    figure, axes = canvas(
        len(ps), len(ns), height=0.9 + 1.3 * len(ps), sharex=True, sharey=True, squeeze=False
    )
    edges, grid = np.linspace(-4, 6, 36), np.linspace(-4, 6, 200)
    for (p, n), draws in exact.items():
        ax = axes[ps.index(p), ns.index(n)]
        heights = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=BLUE, alpha=0.55, label="Exact")
        normal = np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi)
        ax.plot(grid, normal, color=RED, linewidth=1.3, label="Leonard-Hsu")
        ax.set(title=f"p = {p}, n = {n:,}", yticks=[], xticks=[-3, 0, 3])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("First entry of log Σ, in sds of the approximation", fontsize="medium")
    return figure


@themed
def autocorrelations(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A row of panels for each table of `Measured` autocorrelations, which has lags down."""
    columns = max(table.shape[1] for table in tables.values())
    figure, axes = canvas(
        len(tables),
        columns,
        height=0.6 + 1.6 * len(tables),
        sharex=True,
        sharey=True,
        squeeze=False,
    )
    for row, (name, table) in zip(axes, tables.items()):
        for ax, title, (_, values) in zip(row, shorten(table, width=30), table.items()):
            ax.bar(table.index, [each.value for each in values], color=BLUE, linewidth=0)
            ax.set_title(title, fontsize="small")
            ax.set(ylim=(-0.1, 1), xticks=[1, *table.index[4::5]])
        row[0].set_ylabel(name)
    figure.supxlabel("Lag", fontsize="medium")
    figure.supylabel("Autocorrelation", fontsize="medium")
    return figure


@themed
def narrowing(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """For each table, the informative prior's narrowing by its spread, and the vague one's."""
    figure, axes = canvas(1, len(tables), height=3.3, sharey=True, squeeze=False)
    for ax, (name, table) in zip(axes.flat, tables.items()):
        spreads = table.index[1:].astype(float)
        for (block, column), color, marker in zip(table.items(), PALETTE, "os"):
            vague, *informative = (each.value for each in column)
            ax.plot(spreads, informative, marker=marker, color=color, label=block)
            ax.axhline(vague, color=color, linestyle="--", linewidth=1)
        ax.plot([], [], "--", color=GREY, linewidth=1, label="Under the vague prior")
        ax.set(title=name, xscale="log", xlabel="The informative prior's spread")
        ax.set_xticks(spreads, [f"{spread:g}" for spread in spreads])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes[0, 0].set_ylabel("Narrowing")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
