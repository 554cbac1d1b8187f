"""What ignoring schools does to a regression of students' scores."""

import numpy as np
import pandas as pd

from unobserved.bayes.classical import fit_classical
from unobserved.bayes.fit import fit_bayes
from unobserved.core.design import read_model
from unobserved.core.verdicts import Measured

FORMULA = "math ~ ses + sector + minority + sex"
RESAMPLES = 2000


def ignoring_schools(
    table: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.Series]:
    """The coefficients without and with the schools' intercepts, and the intraclass correlation.

    Without, the posterior is that of least squares. `Coverage` is how often an interval of that
    width holds the whole table's estimate, when the schools are drawn again with replacement.
    """
    apart = fit_classical(table, FORMULA).tidy().set_index("term")
    fit = fit_bayes(table, FORMULA, cluster="school", rng=rng)
    together = fit.tidy().set_index("term")

    x, y = read_model(table, FORMULA).design.matrix(table), table["math"].to_numpy()
    schools = list(table.groupby("school").indices.values())
    grams = np.array([x[rows].T @ x[rows] for rows in schools])
    products = np.array([x[rows].T @ y[rows] for rows in schools])
    times = rng.multinomial(len(schools), np.full(len(schools), 1 / len(schools)), RESAMPLES)
    drawn = np.linalg.solve(np.tensordot(times, grams, 1), (times @ products)[..., None])[..., 0]
    covered = (apart["lower"].to_numpy() < drawn) & (drawn < apart["upper"].to_numpy())

    columns = {
        "Ignored": apart["estimate"],
        "Ignored SD": apart["se"],
        "Modelled": together["estimate"],
        "Modelled SD": together["se"],
        "Ratio": together["se"] / apart["se"],
        "Coverage": list(map(Measured.share, covered.T)),
    }
    return pd.DataFrame(columns), fit.icc().iloc[0]
