"""Figures of a Bayesian regression, and of the `hsb` study."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from unobserved.bayes import BayesFit
from unobserved.core.design import INTERCEPT
from unobserved.figures import common
from unobserved.figures.theme import BLUE, GREY, PALETTE, RED, canvas, shorten, themed
from unobserved.numerics.arrays import Floats


def coefficients(fit: BayesFit) -> Figure:
    """A forest plot for each response. The intercept is left out unless it is all there is."""
    table = fit.tidy()
    if len(fit.terms) > 1:
        table = table[table["term"] != INTERCEPT]
    return common.forest(table, panel="response", label="Coefficient, in the response's units")


def correlations(fit: BayesFit) -> Figure:
    """The posterior mean correlations of the residuals."""
    return common.correlations(fit.corr)


@themed
def traces(fit: BayesFit, diagnostics: pd.DataFrame) -> Figure:
    """Each chain's draws, for the three parameters of `diagnostics` that mixed the worst."""
    slowest = diagnostics.nsmallest(3, "ess_bulk")
    figure, axes = canvas(len(slowest), height=1 + 1.2 * len(slowest), sharex=True, squeeze=False)
    for ax, row in zip(axes.flat, slowest.itertuples()):
        second = "term" if row.parameter == "coef" else "other"
        where = {"response": str(row.response), second: str(row.term)}
        draws = fit.posterior[row.parameter].sel(where).to_numpy()
        shown = np.arange(0, draws.shape[1], max(1, draws.shape[1] // 500))
        ax.plot(shown, draws[:8, shown].T, linewidth=0.5, alpha=0.7)
        form = "{1} on {0}" if row.parameter == "coef" else "Covariance of {0} and {1}"
        form = "Variance of {0}" if row.response == row.term else form
        form += ", between clusters" * (row.parameter == "cluster_cov")
        ax.set_title(form.format(*shorten([row.response, row.term])), loc="left")
    axes[-1, 0].set_xlabel("Draw (one colour a chain)")
    return figure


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
    """A row of panels for each table of autocorrelations, which has lags down."""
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
            ax.bar(table.index, values, color=BLUE, linewidth=0)
            ax.set_title(title, fontsize="small")
            ax.set(ylim=(-0.1, 1), xticks=[1, *table.index[4::5]])
        row[0].set_ylabel(name)
    figure.supxlabel("Lag", fontsize="medium")
    figure.supylabel("Autocorrelation", fontsize="medium")
    return figure


@themed
def shrinkage(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """For each table, how far each prior moves a variance from the one in the first column."""
    figure, axes = canvas(1, len(tables), height=3.5, squeeze=False)
    for ax, (name, table) in zip(axes.flat, tables.items()):
        classical = table.iloc[:, 0].sort_values()
        ax.axhline(0, color=GREY, linewidth=0.8)
        for prior, marker in zip(table.columns[1:], "osD^"):
            change = table[prior][classical.index] / classical - 1
            ax.plot(classical, change, marker=marker, linewidth=0.8, label=prior)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set(title=name, xlabel="Classical residual variance")
    axes[0, 0].set_ylabel("Change in the posterior mean")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@themed
def risk(losses: pd.DataFrame) -> Figure:
    """Each estimator's mean loss as a share of the first's, against n, for each truth."""
    baseline = losses["estimator"].iloc[0]
    keys = ["truth", "n", "replicate"]
    base = losses[losses["estimator"] == baseline].set_index(keys)["loss"].rename("base")
    shares = losses.join(base, on=keys)
    # The estimators met the same samples, so the bands come from paired differences.
    mean = shares.groupby(keys[:2])["base"].transform("mean")
    shares = shares.assign(share=1 + (shares["loss"] - shares["base"]) / mean)
    truths = list(shares[shares["estimator"] != baseline].groupby("truth", sort=False))
    figure, axes = canvas(1, len(truths), height=3.3, sharey=True, squeeze=False)
    for ax, (truth, rows) in zip(axes.flat, truths):
        ax.axhline(1, color=GREY, linewidth=1, label=baseline)
        sns.lineplot(
            rows,
            x="n",
            y="share",
            hue="estimator",
            style="estimator",
            markers=True,
            errorbar="se",
            palette=PALETTE[1::-1],
            ax=ax,
        )
        ax.get_legend().remove()
        ax.set(title=truth, xscale="log", xlabel="Rows", ylabel="Loss, relative")
        ax.set_xticks(sizes := rows["n"].unique(), map(str, sizes))
        ax.xaxis.set_minor_locator(NullLocator())
    axes[0, 0].set_ylim(bottom=0)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
