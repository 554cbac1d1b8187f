"""Figures of a Bayesian regression."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from unobserved.bayes import BayesFit
from unobserved.core.design import INTERCEPT
from unobserved.figures import common
from unobserved.figures.theme import canvas, shorten, themed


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
