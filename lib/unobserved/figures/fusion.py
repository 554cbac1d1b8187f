"""Figures of a fusion."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from unobserved.figures.common import heatmap
from unobserved.figures.theme import BLUE, GREEN, GREY, RED, canvas, shorten, themed
from unobserved.fusion import Fusion

_SIDES = {"left": BLUE, "right": RED}
_MOST_LINES = 24


@themed
def files(fusion: Fusion) -> Figure:
    """Each level's share of each file, for the levels where they differ most."""
    shares = fusion.shares
    gaps = (shares["left"] - shares["right"]).abs()
    shown = shares.loc[gaps.nlargest(_MOST_LINES).index.sort_values()]
    figure, ax = canvas(height=1.3 + 0.21 * len(shown))
    y = np.arange(len(shown))
    ax.hlines(y, shown["left"], shown["right"], color=GREY, linewidth=1)
    for (side, colour), marker in zip(_SIDES.items(), "ox"):
        ax.plot(shown[side], y, marker, color=colour, markersize=5, label=f"{side.title()} file")
    names = zip(shorten(shown["variable"], width=20), shorten(shown["level"], width=20))
    ax.set_yticks(y, [": ".join(pair) for pair in names], fontsize=9)
    ax.set(ylim=(len(y) - 0.5, -0.5), xlim=(0, None))
    ax.set_xlabel(
        "Share of respondents" + _among(len(shown), len(shares), "levels, the most unequal")
    )
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@themed
def explained(fusion: Fusion) -> Figure:
    """The share of each target's variance that the common variables explain."""
    sides = [
        fusion.targets.query(f"side == '{side}'").dropna(subset="explained") for side in _SIDES
    ]
    lines = min(max(map(len, sides)), _MOST_LINES)
    figure, axes = canvas(1, 2, height=1.3 + 0.21 * lines, sharex=True)
    for ax, targets, (side, colour) in zip(axes, sides, _SIDES.items()):
        spaced = np.linspace(0, len(targets) - 1, min(lines, len(targets))).round().astype(int)
        shown = targets.sort_values("explained", ascending=False).iloc[spaced]
        ax.barh(np.arange(len(shown)), shown["explained"], color=colour)
        ax.set_yticks(np.arange(len(shown)), shorten(shown["target"], width=22), fontsize=8.5)
        ax.set(ylim=(lines - 0.4, -0.6))
        ax.set_title(side.title() + _among(len(shown), len(targets), "targets"), fontsize=9.5)
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.locator_params(axis="x", nbins=4)
        ax.grid(axis="y", visible=False)
    figure.supxlabel("Variance explained", fontsize="medium")
    return figure


@themed
def calibration(fusion: Fusion) -> Figure:
    """Observed against fitted means, in ten bins a target. Amounts are rescaled to (0, 1)."""
    bins = fusion.calibration.merge(fusion.targets[["side", "target", "kind"]])
    means, targets = bins[["fitted", "observed"]], [bins["side"], bins["target"]]
    amounts = bins["kind"] == "continuous"
    least = means.min(axis=1).groupby(targets, sort=False).transform("min").where(amounts, 0)
    width = (means.max(axis=1).groupby(targets, sort=False).transform("max") - least).where(
        amounts, 1
    )
    figure, axes = canvas(1, 2, height=3.6, sharex=True, sharey=True)
    for ax, (side, colour) in zip(axes, _SIDES.items()):
        x, y = (
            ((bins[name] - least) / width)[bins["side"] == side] for name in ("fitted", "observed")
        )
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        ax.scatter(x, y, s=12 if len(x) < 300 else 5, color=colour, alpha=0.6, linewidths=0)
        ax.set(title=f"{side.title()} targets", xlabel="Fitted")
    axes[0].set_ylabel("Observed")
    return figure


def lift(fusion: Fusion) -> Figure:
    """The lift table or, if it is too large to label, the targets whose lifts stray most from 1."""
    strays = (fusion.lift - 1).abs()
    down, across = (
        strays.mean(axis=1 - axis).fillna(0).rank(ascending=False, method="first") <= most
        for axis, most in enumerate((36, 30))
    )
    shown, sizes = fusion.lift.loc[down, across], strays.loc[down, across].stack().dropna()
    reach = max(sizes.quantile(0.98), 0.05) if len(sizes) else 1.0  # a few cells cannot wash it out
    label = "Lift" + _among(shown.size, strays.size, "cells")
    return heatmap(shown, label=label, center=1, limits=(max(1 - reach, 0), 1 + reach))


def correlation(fusion: Fusion) -> Figure:
    """The correlation of each left target with each right one."""
    table = fusion.correlation.iloc[:36, :30]
    reach = max(table.abs().fillna(0).max(axis=None), 0.05)
    label = "Correlation" + _among(table.size, fusion.joint.size, "cells")
    return heatmap(table, label=label, center=0, limits=(-reach, reach))


@themed
def fidelity(comparison: pd.DataFrame, *, by: Hashable) -> Figure:
    """From `Fusion.fidelity`: the correlations, and the steepest profiles over one variable."""
    pairs = comparison[comparison["statistic"] == "correlation"]
    profiles = comparison[(comparison["statistic"] == "profile") & (comparison["by"] == by)]
    groups = [group.iloc[:12] for _, group in profiles.groupby("target", sort=False)]
    groups.sort(key=lambda group: -group["donor"].std(ddof=0) / (group["se"].mean() or np.inf))
    groups = groups[: 4 - bool(len(pairs))]
    count = max(len(groups) + bool(len(pairs)), 1)
    rows = math.ceil(count / 2)
    figure, axes = canvas(rows, min(count, 2), height=0.5 + 2.5 * rows, squeeze=False)
    for ax, group in zip(axes.flat, groups):
        y = np.arange(len(group))
        ax.errorbar(
            group["donor"],
            y,
            xerr=2 * group["se"],
            fmt="o",
            color=BLUE,
            markersize=4,
            elinewidth=1,
            label="Donors",
        )
        ax.plot(group["fused"], y, "x", color=RED, zorder=3, label="Fused file")
        ax.set_yticks(y, shorten(group["level"], width=18), fontsize=8.5)
        ax.set_ylim(len(y) - 0.5, -0.5)
        ax.set_title(" by ".join(shorten([group["target"].iloc[0], by], width=18)), fontsize=9.5)
        ax.locator_params(axis="x", nbins=4)
    if len(pairs):
        ax = axes.flat[len(groups)]
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        ax.scatter(pairs["donor"], pairs["fused"], s=10, color=GREEN, alpha=0.7, linewidths=0)
        ax.set(xlabel="Donors", ylabel="Fused file")
        ax.set_title("Correlations", fontsize=9.5)
    for ax in axes.flat[count:]:
        ax.set_visible(False)
    if groups:
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@themed
def best_media(
    fusion: Fusion, ranking: pd.DataFrame, *, products: int = 12, media: int = 5
) -> Figure:
    """For the first products, the top of `Fusion.rank`, with intervals."""
    priced = "cost" in ranking
    cells = fusion.tidy("joint" if priced else "conditional")
    top = ranking[ranking["rank"] <= media].merge(cells, on=["left", "right"])
    groups = list(top.groupby("left", sort=False))
    shown = groups[:products]
    rows, lines = math.ceil(len(shown) / 2), top["rank"].max()
    figure, axes = canvas(
        rows, min(2, len(shown)), height=0.8 + rows * (0.65 + 0.17 * lines), squeeze=False
    )
    for ax, (name, group) in zip(axes.flat, shown):
        y, cost = group["rank"], group["cost"] if priced else 1
        ends = group["lower"] / cost, group["upper"] / cost
        label = f"{100 * fusion.level:g}% interval"
        ax.hlines(y, *ends, color=BLUE, alpha=0.22, linewidth=6, label=label)
        ends = group["sampling_lower"] / cost, group["sampling_upper"] / cost
        ax.hlines(y, *ends, color=BLUE, label="Sampling alone")
        ax.plot(group["value"], y, "o", color=BLUE, markersize=4, label="Estimate")
        ax.set_yticks(y, shorten(group["right"], width=22))
        ax.set_ylim(lines + 0.6, 0.4)
        ax.set_title(shorten([name])[0], fontsize=9.5)
        ax.tick_params(labelsize=8.5, pad=0)
        ax.locator_params(axis="x", nbins=3)
    for ax in axes.flat[len(shown) :]:
        ax.set_visible(False)
    label = "P(left and right) / cost" if priced else "P(left | right)"
    figure.supxlabel(
        label + _among(len(shown), len(groups), "left targets, in order"), fontsize="medium"
    )
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure


def _among(shown: int, total: int, what: str) -> str:
    return "" if shown == total else f" ({shown} of {total:,} {what})"
