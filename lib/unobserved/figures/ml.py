"""Figures of gaps, imputations and maximum-likelihood fits."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from unobserved.core.levels import read_levels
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
    """Observed beside imputed values, as histograms or shares, for the columns with most gaps."""
    counts = completed.imputed.sum()
    names = counts[counts > 0].sort_values(ascending=False, kind="stable").index
    shown = names[:most]
    rows = math.ceil(len(shown) / 3)
    figure, axes = canvas(rows, math.ceil(len(shown) / rows), height=1 + 1.6 * rows, squeeze=False)
    for ax, name in zip(axes.flat, shown):
        seen, imputed = completed.split(name)
        if completed.has_levels(name) or seen.nunique() <= 7:
            _shares(ax, seen, imputed)
        else:
            _histograms(ax, seen.to_numpy(float), imputed.to_numpy(float))
        ax.set(title=shorten([name], width=22)[0])
    for ax in axes.flat[len(shown) :]:
        ax.set_visible(False)
    keys = [Patch(color=_OBSERVED, label="Observed"), Patch(color=RED, label="Imputed")]
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    if len(names) > most:
        figure.supxlabel(f"The {most} emptiest of {len(names)} columns", fontsize="medium")
    return figure


def _histograms(ax: Axes, seen: Floats, imputed: Floats) -> None:
    ends = np.array([np.quantile(sample, [0.005, 0.995]) for sample in (seen, imputed)])
    bins = 4 + min(25, round(len(seen) ** 0.5))
    edges = np.linspace(ends.min(), ends.max(), bins + 1)
    if not (seen % 1).any():  # so that every bin holds as many whole numbers
        width = max(1, math.ceil(np.ptp(ends) / bins))
        edges = np.arange(np.floor(ends.min()) - 0.5, ends.max() + width, width)
    ax.stairs(np.histogram(seen, edges)[0] / len(seen), edges, fill=True, color=_OBSERVED)
    ax.stairs(np.histogram(imputed, edges)[0] / len(imputed), edges, color=RED, linewidth=1.5)
    ax.set(yticks=[])
    ax.locator_params(axis="x", nbins=4)


def _shares(ax: Axes, seen: pd.Series, imputed: pd.Series) -> None:
    """The commonest levels, in their own order."""
    levels = read_levels(seen, imputed, quiet=True)
    observed, drawn = (
        np.bincount(codes, minlength=len(levels.values)) / len(codes)
        for codes in np.split(levels.codes, [len(seen)])
    )
    shown = np.sort(np.argsort(-observed, kind="stable")[:7])
    places = np.arange(len(shown))
    ax.barh(places, observed[shown], 0.8, color=_OBSERVED)
    ax.barh(places, drawn[shown], 0.25, color=RED)
    ax.set_yticks(places, shorten([levels.names[j] for j in shown], width=12), fontsize="small")
    ax.invert_yaxis()
    ax.grid(False)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.locator_params(axis="x", nbins=3)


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
