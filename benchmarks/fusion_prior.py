"""Fit the constants of fusion's prior to real surveys: ``python -m benchmarks.fusion_prior CHECK``.

Each whole survey gives its true residual correlations R. The two coefficients of the prior mean
minimise the geometric mean, over the surveys, of the error in P(b | m) against independence's. The
spread is the surveys' mean root mean square departure, plus a third of its standard deviation,
since the next survey may well depart more.
"""

import sys
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize

import unobserved as uo
from unobserved.fusion import Survey
from unobserved.fusion.prior import DependencePrior, Suggestions

FILES = {
    "Kaggle 2018": "kaggle2018",
    "ANES 2012": "anes2012",
    "ANES 2020": "anes2020",
    "Stack Overflow": "stackoverflow",
    "Young": "young",
}


def real_surveys(check: Path | None) -> dict[str, Survey]:
    """Hobbies, and the surveys in `check`, whose columns' roles are their prefixes."""
    surveys = {"Hobbies": uo.fusion.hobbies()}
    for name, file in FILES.items() if check else ():
        data = pd.read_csv(check / f"{file}.csv.gz")
        roles = [[name for name in data if name.startswith(start)] for start in ("x_", "b_", "m_")]
        surveys[name] = Survey(data.filter(regex="^[xbm]_"), *roles)
    return surveys


def whole(survey: Survey) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row in each file."""
    return survey.data.drop(columns=survey.right), survey.data.drop(columns=survey.left)


@dataclass(frozen=True)
class Truth:
    """What a whole survey's two sides suggest, and what is so."""

    suggestions: Suggestions
    correlations: np.ndarray
    unit: np.ndarray  # what a correlation of 1 adds to P(b | m)

    @classmethod
    def of(cls, survey: Survey) -> "Truth":
        fusion = uo.fuse(*whole(survey), method="joint")
        tables = fusion._tables
        left, right = tables.models.left.standardised, tables.models.right.standardised
        unit = tables.shift("conditional", np.outer(np.diag(left.back), np.diag(right.back)))
        correlations = (survey.table() - fusion.conditional).to_numpy() / unit
        return cls(Suggestions.of(tables.models), correlations, np.abs(unit))

    def misses(self, prior: DependencePrior) -> np.ndarray:
        return self.correlations - self.suggestions.mean(prior)


def fit_prior(truths: Collection[Truth]) -> DependencePrior:
    def loss(coefficients: np.ndarray) -> float:
        prior = DependencePrior(*coefficients)
        return sum(np.log(np.mean(np.abs(each.misses(prior)) * each.unit)) for each in truths)

    factor, explained = optimize.minimize(loss, [0.5, 1], method="Nelder-Mead").x
    mean = DependencePrior(factor, explained)
    sizes = [np.sqrt(np.mean((t.misses(mean) / t.suggestions.scales) ** 2)) for t in truths]
    return DependencePrior(factor, explained, np.mean(sizes) + np.std(sizes, ddof=1) / 3)


def left_out_priors(surveys: dict[str, Survey]) -> dict[str, DependencePrior]:
    """For each survey, the prior that the others give."""
    truths = {name: Truth.of(survey) for name, survey in surveys.items()}
    return {
        name: fit_prior([truths[other] for other in truths if other != name]) for name in truths
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(fit_prior([Truth.of(each) for each in real_surveys(Path(sys.argv[1])).values()]))
