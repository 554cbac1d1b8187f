"""How often the default tables of `fit_bayes` hold the truth, beside statsmodels' sandwich.

A real table is the population, and its own fit the truth. Samples are of rows or of whole
clusters, with replacement. The peer is least squares with HC3 or cluster errors and t quantiles,
scored against the population's least squares. Widths are in the coefficient's units.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

import unobserved as uo
from benchmarks.harness import Row

SAMPLES = 200
Draw = Callable[[np.random.Generator], pd.DataFrame]


def run(check: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for cases in (normal, clustered, weighted, gaps):
        yield from cases()
    if check is not None:
        yield from unequal(check)


def score(
    case: str,
    draw: Draw,
    formula: str,
    truth: dict[str, float],
    *,
    peer_truth: dict[str, float] | None = None,
    samples: int = SAMPLES,
    **design: Any,
) -> Iterator[Row]:
    rng, terms, bounds = np.random.default_rng(0), list(truth), []
    for _ in range(samples):
        table = draw(rng)
        ours = uo.fit_bayes(table, formula, draws=500, rng=rng, **design).tidy().set_index("term")
        theirs = sandwich(table.dropna(), formula, **design).conf_int()
        bounds.append([ours.loc[terms, ["lower", "upper"]], theirs.loc[terms]])
    lower, upper = np.moveaxis(bounds, -1, 0)
    true = np.array([list(truth.values()), list((peer_truth or truth).values())])
    held, width = 100 * ((lower < true) & (true < upper)).mean(axis=0), (upper - lower).mean(axis=0)
    for j, term in enumerate(terms):
        yield Row(f"{case}: {term} covered", "%", held[0, j], "sandwich", held[1, j], "higher")
        yield Row(f"{case}: its width", "units", width[0, j], "sandwich", width[1, j])


def sandwich(table: pd.DataFrame, formula: str, cluster: Any = None, weights: Any = None) -> Any:
    model = smf.wls(formula, table, weights=1.0 if weights is None else table[weights])
    if cluster is None:
        return model.fit(cov_type="HC3", use_t=True)
    return model.fit(cov_type="cluster", cov_kwds={"groups": table[cluster]}, use_t=True)


def least_squares(table: pd.DataFrame, formula: str, terms: list[str]) -> dict[str, float]:
    return smf.ols(formula, table).fit().params[terms].to_dict()


def rows_of(case: str, table: pd.DataFrame, formula: str, terms: list[str]) -> Iterator[Row]:
    def draw(rng: np.random.Generator) -> pd.DataFrame:
        return table.sample(300, replace=True, random_state=rng)

    return score(f"{case}, 300 rows", draw, formula, least_squares(table, formula, terms))


def normal() -> Iterator[Row]:
    for n in (10, 15, 30, 1000):

        def draw(rng: np.random.Generator, n: int = n) -> pd.DataFrame:
            x = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde"))
            return x.assign(y=x.sum(axis=1) + rng.normal(size=n))

        yield from score(f"Synthetic normal, {n:,} rows", draw, "y ~ a + b + c + d + e", {"a": 1})


def clustered() -> Iterator[Row]:
    star = uo.example("star")[["readk", "stark", "lunchk", "schoolidk"]].dropna()
    star = star.assign(small=1.0 * (star["stark"] == "small"), school=star["schoolidk"].astype(int))
    hsb, effects = uo.example("hsb_schools"), ["ses", "sector[T.Public]", "minority[T.Yes]"]
    for name, table, count, formula, terms in [
        ("High School and Beyond", hsb, 40, "math ~ ses + sector + minority", effects),
        ("STAR", star, 25, "readk ~ small + lunchk", ["small"]),
    ]:
        schools = list(table.groupby("school").indices.values())

        def draw(rng: Any, table: Any = table, schools: Any = schools, count: int = count) -> Any:
            rows = [schools[j] for j in rng.integers(len(schools), size=count)]
            labels = np.repeat(range(count), list(map(len, rows)))
            return table.iloc[np.concatenate(rows)].assign(school=labels)

        whole = uo.fit_bayes(table, formula, cluster="school").coef.droplevel(0)[terms].to_dict()
        options = {"peer_truth": least_squares(table, formula, terms), "cluster": "school"}
        yield from score(f"{name}, {count} schools", draw, formula, whole, **options)


def weighted() -> Iterator[Row]:
    table, formula = uo.example("hsb_schools"), "math ~ ses + minority"
    chance = np.exp(table["math"] / 10 + 0.7 * (table["minority"] == "Yes"))

    def draw(rng: np.random.Generator) -> pd.DataFrame:
        return table.assign(w=1 / chance).sample(
            500, replace=True, weights=chance, random_state=rng
        )

    truth = least_squares(table, formula, ["ses", "minority[T.Yes]"])
    case = "High School and Beyond, 500 rows chosen by their score"
    yield from score(case, draw, formula, truth, weights="w")


def gaps() -> Iterator[Row]:
    """The peer drops the rows that lack x."""

    def slope(rng: np.random.Generator) -> pd.DataFrame:
        x, noise = rng.normal(size=(2, 1000))
        hidden = rng.random(1000) < expit(1.5 * (x + noise) - 0.5)
        return pd.DataFrame({"y": x + noise, "x": np.where(hidden, np.nan, x)})

    def product(rng: np.random.Generator) -> pd.DataFrame:
        x, z, noise = rng.normal(size=(3, 1000))
        y = x + z + x * z + noise
        hidden = rng.random(1000) < np.where(y > np.median(y), 0.5, 0.1)
        return pd.DataFrame({"y": y, "x": np.where(hidden, np.nan, x), "z": z})

    yield from score("Synthetic, x hidden by y", slope, "y ~ x", {"x": 1}, samples=100)
    yield from score("Synthetic, 30% of x hidden", product, "y ~ x * z", {"x:z": 1}, samples=100)


def unequal(check: Path) -> Iterator[Row]:
    stocks, diamonds, visits = (
        pd.read_csv(check / f"{name}.csv.gz") for name in ("stocks_daily", "diamonds", "nmes")
    )
    for name in ("AAPL", "BAC"):
        yield from rows_of(name, stocks[[name, "SPY"]].dropna(), f"{name} ~ SPY", ["SPY"])
    yield from rows_of("Diamonds' price", diamonds, "price ~ carat", ["carat"])
    terms = ["chronic", "hospital"]
    yield from rows_of("Visits to a doctor", visits, "visits ~ chronic + hospital + age", terms)
