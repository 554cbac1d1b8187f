"""Figures of gaps, imputations and maximum-likelihood fits."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from unobserved.figures.theme import BLUE, GREY, PALETTE, RED, canvas, shorten, themed
from unobserved.imputation.completed import Imputations
from unobserved.ml.gaps import Gaps
from unobserved.numerics.arrays import Floats

_OBSERVED = "#BFD9EA"


@themed
def patterns(gaps: Gaps, *, most: int = 15) -> Figure:
    """The commonest patterns of gaps, one a line, with the rows that have each."""
    shown, counts = gaps.patterns.head(most), gaps.counts.head(most)
    lines, columns = shown.shape
    labels = shorten(shown.columns, width=20)
    upright = columns * max(map(len, labels)) > 60
    figure, ax = canvas(height=1.2 + 0.25 * lines + 0.07 * max(map(len, labels)) * upright)
    sns.heatmap(
        shown.astype(int).set_axis(labels, axis=1).set_axis([f"{count:,}" for count in counts]),
        cmap=ListedColormap([_OBSERVED, RED]),
        vmin=0,
        vmax=1,
        cbar=False,
        linewidths=1 if columns <= 40 else 0.3,
        xticklabels=math.ceil(columns / 34),
        yticklabels=True,
        ax=ax,
    )
    ax.tick_params(axis="x", rotation=90 * upright, labelsize=8 if columns > 15 else 10)
    ax.tick_params(axis="y", rotation=0)
    rest = len(gaps.counts) - lines
    more = f"Not shown: {rest:,} rarer patterns, in {gaps.counts.sum() - counts.sum():,} rows"
    ax.set(xlabel=more if rest else "", ylabel="Rows")
    keys = [Patch(color=_OBSERVED, label="Observed"), Patch(color=RED, label="Missing")]
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    return figure


@themed
def imputed_values(completed: Imputations, *, most: int = 12) -> Figure:
    """Histograms of observed and imputed values, for the columns with most gaps."""
    counts = completed.imputed.sum()
    names = counts[counts > 0].sort_values(ascending=False, kind="stable").index
    shown = names[:most]
    rows = math.ceil(len(shown) / 3)
    figure, axes = canvas(rows, math.ceil(len(shown) / rows), height=1 + 1.6 * rows, squeeze=False)
    for ax, name in zip(axes.flat, shown):
        seen, imputed = completed.split(name)
        ends = np.array([np.quantile(sample, [0.002, 0.998]) for sample in (seen, imputed)])
        edges = np.linspace(ends.min(), ends.max(), 5 + min(25, round(len(seen) ** 0.5)))
        for sample, style in (
            (seen, {"fill": True, "color": _OBSERVED, "label": "Observed"}),
            (imputed, {"color": RED, "linewidth": 1.5, "label": "Imputed"}),
        ):
            ax.stairs(np.histogram(sample, edges)[0] / len(sample), edges, **style)
        ax.set(title=shorten([name], width=22)[0], yticks=[])
        ax.locator_params(axis="x", nbins=4)
    for ax in axes.flat[len(shown) :]:
        ax.set_visible(False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    if len(names) > most:
        figure.supxlabel(f"The {most} emptiest of {len(names)} columns", fontsize="medium")
    return figure


@themed
def compare(estimates: Mapping[str, pd.DataFrame], *, label: str) -> Figure:
    """Several methods' `estimate`, `lower` and `upper`, side by side for each row label."""
    names = next(iter(estimates.values())).index
    figure, ax = canvas(height=1.2 + 0.2 * len(names) * len(estimates))
    offsets = (np.arange(len(estimates)) - (len(estimates) - 1) / 2) * 0.6 / len(estimates)
    for (method, table), offset, color, marker in zip(estimates.items(), offsets, PALETTE, "os^D"):
        y = np.arange(len(names)) + offset
        ax.hlines(y, table["lower"], table["upper"], color=color)
        ax.plot(table["estimate"], y, marker, color=color, markersize=5, label=method)
    ax.set_yticks(np.arange(len(names)), shorten(names))
    ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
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
def mechanisms(runs: pd.DataFrame, *, label: str) -> Figure:
    """The spread of simulated estimates about a true value of 0, by `mechanism` and `method`."""
    figure, ax = canvas(height=3.4)
    ax.axvline(0, color=GREY, linewidth=1)
    wrapped = runs.assign(mechanism=runs["mechanism"].str.wrap(16))
    sns.pointplot(
        wrapped,
        x="estimate",
        y="mechanism",
        hue="method",
        errorbar=("pi", 95),
        dodge=0.3,
        linestyle="none",
        markers=list("os^D"[: runs["method"].nunique()]),
        markersize=5,
        err_kws={"linewidth": 1.5},
        legend=True,
        ax=ax,
    )
    sns.move_legend(ax, "lower right", bbox_to_anchor=(1, 1), ncols=4, title=None)
    ax.set(xlabel=label, ylabel="")
    return figure
