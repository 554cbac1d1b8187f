"""Coverage of pooled 95% intervals, on samples from real tables taken as populations.

Each analysis uses the sandwich variance, so that a miss is the imputation's and not the model's.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import unobserved as uo
from benchmarks.harness import Row
from benchmarks.imputation import hide, mice
from unobserved.core.design import read_model
from unobserved.core.sample import read_sample
from unobserved.imputation.pooling import rubin

SAMPLES = 200
IMPUTATIONS = 5
ROWS = 500


@dataclass(frozen=True)
class Case:
    """A population, how a sample with gaps is drawn from it, and what is estimated."""

    name: str
    population: pd.DataFrame
    draw: Callable[[np.random.Generator], pd.DataFrame]
    analyses: dict[str, list[str]]  #: the formulas for "means", "linear" and "logistic"
    cluster: str | None = None


def fit(
    tables: Iterable[pd.DataFrame], formula: str, logistic: bool, case: Case
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each table's estimates and sandwich variances, and their degrees of freedom."""
    model = read_model(case.population.head(2_000), formula)
    estimates, variances = [], []
    for table in tables:
        x, y = model.design.matrix(table), table[model.responses[0]].to_numpy(float)
        coef = np.zeros(x.shape[1])
        for _ in range(8 if logistic else 2):
            mean = expit(x @ coef) if logistic else x @ coef
            slopes = mean * (1 - mean) if logistic else np.ones(len(y))
            directions = x @ np.linalg.inv(x.T * slopes @ x)
            coef = coef + (y - mean) @ directions
        leverage = slopes * (directions * x).sum(axis=1)
        sample = read_sample(table, cluster=case.cluster)
        influence = directions * ((y - mean) / (1 - leverage))[:, None]
        estimates.append(coef)
        variances.append(sample.covariance(influence).diagonal())
    kept = slice(x.shape[1] > 1, None)  # a regression's slopes, or a mean
    return np.array(estimates)[:, kept], np.array(variances)[:, kept], sample.df


def intervals(case: Case, completed: list[list[pd.DataFrame]]) -> dict[str, np.ndarray]:
    """By kind of analysis, whether each interval covers, and its width: (2, samples, terms)."""
    found = {}
    for kind, formulas in case.analyses.items():
        parts = []
        for formula in formulas:
            truth = fit([case.population], formula, kind == "logistic", case)[0][0]
            fits = fit((t for each in completed for t in each), formula, kind == "logistic", case)
            q, u = (np.hstack(np.split(each, len(completed))) for each in fits[:2])
            pooled = rubin(q, u, df=fits[2]).tidy()
            low, high = (
                pooled[end].to_numpy().reshape(-1, len(truth)) for end in ("lower", "upper")
            )
            parts.append([(low <= truth) & (truth <= high), high - low])
        found[kind] = np.concatenate(parts, axis=2)
    return found


def _rows(table: pd.DataFrame, given: str, rng: np.random.Generator) -> pd.DataFrame:
    return hide(
        table.sample(ROWS, replace=True, random_state=rng, ignore_index=True), given, rng, 0.25
    )


def _schools(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    members = list(table.groupby("school").indices.values())
    drawn = [rng.choice(members[j], 15) for j in rng.integers(len(members), size=40)]
    sample = table.iloc[np.concatenate(drawn)].reset_index(drop=True)
    hidden = hide(sample.drop(columns="school"), "ses", rng, 0.25)
    return hidden.assign(school=np.repeat(np.arange(40), 15))


def _line(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": x + rng.normal(size=rows)})


def _hard(rng: np.random.Generator) -> pd.DataFrame:
    table = _line(1_000, rng)
    return table.assign(x=table["x"].mask(rng.random(1_000) < expit(1.5 * table["y"] - 0.5)))


def _product(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    x, z, noise = rng.normal(size=(3, rows))
    z += 0.3 * x
    return pd.DataFrame({"x": x, "z": z, "y": x + z + x * z + noise})


def _interaction(rng: np.random.Generator) -> pd.DataFrame:
    table = _product(1_000, rng)
    return table.assign(x=table["x"].mask(rng.random(1_000) < 0.6 * expit(table["y"])))


def cases(check: Path | None) -> Iterator[Case]:
    def real(name: str, table: pd.DataFrame, given: str, *formulas: str) -> Case:
        means = [f"{c} ~ 1" for c in table if c != given and table[c].dtype.kind in "fi"]
        analyses = {"means": means, "linear": [formulas[0]], "logistic": [formulas[1]]}
        return Case(name, table, partial(_rows, table, given), analyses)

    rng = np.random.default_rng(0)
    analyses = {"means": ["x ~ 1"], "linear": ["y ~ x"]}
    yield Case("Synthetic: x hidden where y is high", _line(500_000, rng), _hard, analyses)
    star = uo.example("star")[["readk", "mathk", "lunchk", "experiencek"]].dropna()
    star = star.assign(lunchk=1 * (star["lunchk"] == "free"))
    formulas = "readk ~ mathk + lunchk + experiencek", "lunchk ~ readk + experiencek"
    yield real("STAR", star, "mathk", *formulas)
    # Every school counts alike, as it does in the samples.
    schools = uo.example("hsb_schools").drop(columns="sex")
    schools = schools.groupby("school").sample(200, replace=True, random_state=rng)
    schools = schools.assign(minority=1 * (schools["minority"] == "Yes"))
    analyses = {
        "means": ["math ~ 1", "minority ~ 1"],
        "linear": ["math ~ ses + sector + minority"],
        "logistic": ["minority ~ ses + math"],
    }
    yield Case("40 schools", schools, partial(_schools, schools), analyses, "school")
    analyses = {"means": ["x ~ 1"], "linear": ["y ~ x * z"]}
    yield Case("Synthetic: an interaction", _product(500_000, rng), _interaction, analyses)
    if check:
        credit = pd.read_csv(check / "credit.csv.gz")[["Status", "Seniority", "Income", "Amount"]]
        credit = credit.assign(Status=1 * (credit["Status"] == "bad"))
        formulas = "Amount ~ Income + Seniority + Status", "Status ~ Seniority + Income + Amount"
        yield real("Credit", credit, "Amount", *formulas)
        diamonds = pd.read_csv(check / "diamonds.csv.gz")[["price", "carat", "table", "cut"]]
        diamonds = diamonds.assign(cut=1 * (diamonds["cut"] == "Ideal"))
        yield real("Diamonds", diamonds, "price", "price ~ carat + cut", "cut ~ carat + table")


def run(check: Path | None) -> Iterator[Row]:
    for case in cases(check):
        samples = [case.draw(np.random.default_rng(seed)) for seed in range(SAMPLES)]
        impute = partial(uo.impute, imputations=IMPUTATIONS, cluster=case.cluster)
        ours = intervals(case, [list(impute(t, rng=seed)) for seed, t in enumerate(samples)])
        theirs = intervals(case, mice(samples, "default", IMPUTATIONS)[0])
        for kind in case.analyses:
            (covered, width), (their_covered, their_width) = ours[kind], theirs[kind]
            name = f"{case.name}, {kind}"
            yield Row(
                name,
                "% covered",
                100 * covered.mean(),
                "mice",
                100 * their_covered.mean(),
                "higher",
            )
            ratio = np.mean(width.mean(axis=0) / their_width.mean(axis=0))
            yield Row(name, "relative width", ratio, "mice", 1.0)
