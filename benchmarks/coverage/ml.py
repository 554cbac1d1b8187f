"""How often the default intervals and tests of `fit_ml` hold, beside statsmodels and lavaan.

A real table is the population, and its own fit the truth. Samples are of rows or of whole
clusters, with replacement. "sandwich" is least squares on the complete rows, with HC3 or cluster
errors and t quantiles; lavaan has full-information maximum likelihood with MLR errors.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

import unobserved as uo
from benchmarks.harness import Row, peer

SAMPLES = 400
Draw = Callable[[np.random.Generator], pd.DataFrame]


def run(check: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    for cases in (normal, clustered, gaps, correlations, tests):
        yield from cases()
    if check is not None:
        yield from unequal(check)
        yield from approximate(check)


def rows(table: pd.DataFrame, count: int) -> Draw:
    return lambda rng: table.take(rng.integers(len(table), size=count)).reset_index(drop=True)


def schools(table: pd.DataFrame, count: int = 40, strata: int = 1) -> Draw:
    """Equally many schools from each of some strata, which are bands of their mean ses."""
    places = table.groupby("school").indices
    groups = [places[name] for name in table.groupby("school")["ses"].mean().sort_values().index]
    size, bands = len(groups) // strata, np.arange(count) % strata

    def draw(rng: np.random.Generator) -> pd.DataFrame:
        chosen = [groups[j] for j in bands * size + rng.integers(size, size=count)]
        labels = np.repeat(np.arange(count), [len(each) for each in chosen])
        drawn = table.take(np.concatenate(chosen)).reset_index(drop=True)
        return drawn.assign(school=labels, band=bands[labels])

    return draw


def hiding(draw: Draw, name: str, logit: Callable[[pd.DataFrame], Any]) -> Draw:
    def hidden(rng: np.random.Generator) -> pd.DataFrame:
        table = draw(rng)
        return table.assign(
            **{name: table[name].mask(rng.random(len(table)) < expit(logit(table)))}
        )

    return hidden


def population() -> pd.DataFrame:
    """Standard normal columns, of which `y` is `x` plus noise and `product` has x times z too."""
    x, z, *others, noise = np.random.default_rng(0).normal(size=(6, 200_000))
    columns = {"x": x, "z": z, **dict(zip("uvw", others))}
    return pd.DataFrame(columns).assign(y=x + noise, product=x + z + x * z + noise)


def pupils() -> pd.DataFrame:
    table = uo.example("hsb_schools")
    return table.assign(
        sector=1 * (table.sector == "Public"), minority=1 * (table.minority == "Yes")
    )


def score(
    case: str,
    whole: pd.DataFrame,
    draw: Draw,
    formula: str,
    terms: list[str],
    *,
    samples: int = SAMPLES,
    lavaan: bool = False,
    **design: Any,
) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    truth = smf.ols(formula, whole).fit().params[terms].to_numpy()
    tables = [draw(rng) for _ in range(samples)]
    fits = (uo.fit_ml(table, formula, rng=rng, **design).tidy() for table in tables)
    ours = [fit.set_index("term").loc[terms, ["lower", "upper"]] for fit in fits]
    if lavaan:
        stacked = pd.concat(tables, keys=range(samples), names=["sample"]).reset_index(level=0)
        options = {"model": formula, "terms": terms, **design}
        theirs = peer("ml_intervals.R", {"table": stacked}, **options)["bounds"]
    else:
        theirs = [sandwich(table, formula, **design).conf_int().loc[terms] for table in tables]
    lower, upper = np.moveaxis(np.array([ours, theirs], dtype=float), -1, 0)
    held, width = (
        100 * ((lower < truth) & (truth < upper)).mean(axis=1),
        (upper - lower).mean(axis=1),
    )
    name = "lavaan" if lavaan else "sandwich"
    for j, term in enumerate(terms):
        yield Row(f"{case}: {term} covered", "%", held[0, j], name, held[1, j], "higher")
        yield Row(f"{case}: its width", "units", width[0, j], name, width[1, j])


def sandwich(
    table: pd.DataFrame, formula: str, cluster: Any = None, weights: Any = None, **_: Any
) -> Any:
    table = table.dropna()
    model = smf.wls(formula, table, weights=1.0 if weights is None else table[weights])
    if cluster is None:
        return model.fit(cov_type="HC3", use_t=True)
    return model.fit(cov_type="cluster", cov_kwds={"groups": table[cluster]}, use_t=True)


def normal() -> Iterator[Row]:
    whole, formula = population(), "y ~ x + z + u + v + w"
    for count in (10, 15, 30):
        case = f"Synthetic normal, five regressors, {count} rows"
        yield from score(case, whole, rows(whole, count), formula, ["x"])
    rng, ratios = np.random.default_rng(0), []
    for _ in range(100):
        fit = uo.fit_ml(rows(whole, 1_000)(rng), formula)
        ours, old = (fit.tidy(kind).eval("upper - lower") for kind in ("sandwich", "observed"))
        ratios.append(ours / old)
    case = "Synthetic normal, 1,000 rows: width over the observed information's"
    yield Row(case, "ratio", np.mean(ratios))


def clustered() -> Iterator[Row]:
    whole, terms = pupils(), ["ses", "sector", "minority"]
    formula = "math ~ ses + sector + minority"
    for count in (40, 12):
        draw = schools(whole, count)
        yield from score(
            f"hsb_schools, {count} schools", whole, draw, formula, terms, cluster="school"
        )

    case, draw = "hsb_schools, 2 schools in each of 20 strata", schools(whole, 40, 20)
    yield from score(case, whole, draw, formula, terms, cluster="school", strata="band")

    def unequal_chances(rng: np.random.Generator) -> pd.DataFrame:
        chances = np.exp(1.5 * whole["math"] / whole["math"].std())
        chosen = rng.choice(len(whole), 1_000, p=chances / chances.sum())
        return whole.assign(w=1 / chances).take(chosen).reset_index(drop=True)

    case = "hsb_schools, 1,000 pupils drawn by score, weighted"
    yield from score(case, whole, unequal_chances, formula, terms, weights="w")


def gaps() -> Iterator[Row]:
    whole = population()
    draw = hiding(rows(whole[["x", "y"]], 1_000), "x", lambda t: 1.5 * t.y - 0.5)
    case = "Synthetic, 1,000 rows, x hidden by y"
    yield from score(case, whole, draw, "y ~ x", ["x"], samples=200, lavaan=True)
    draw = hiding(rows(whole, 500), "x", lambda t: 0.6 * t["product"] - 1)
    case = "Synthetic, 500 rows, 30% of x hidden by the response"
    yield from score(case, whole, draw, "product ~ x*z", ["x:z"], samples=100)

    whole, terms = pupils().drop(columns="sex"), ["ses", "sector", "minority"]
    formula = "math ~ ses + sector + minority"
    draw = hiding(schools(whole), "ses", lambda t: (9 - t["math"]) / 5)
    case = "hsb_schools, 40 schools, ses hidden by score"
    yield from score(case, whole, draw, formula, terms, samples=200, lavaan=True, cluster="school")
    draw = hiding(rows(whole, 500), "minority", lambda t: (9 - t["math"]) / 5)
    case = "hsb_schools, 500 pupils, minority hidden by score"
    yield from score(case, whole, draw, formula, terms[::2], samples=300)


def correlations() -> Iterator[Row]:
    whole, names, rng = pupils(), ["math", "ses"], np.random.default_rng(0)
    truth = whole["math"].corr(whole["ses"])
    for case, draw, cluster in [
        ("20 pupils", rows(whole, 20), None),
        ("40 schools", schools(whole), "school"),
    ]:
        held = []
        for _ in range(SAMPLES):
            fit = uo.fit_ml(draw(rng), names, cluster=cluster)
            pairs = [fit.correlations(kind).iloc[0] for kind in ("sandwich", "observed")]
            held.append([pair["lower"] < truth < pair["upper"] for pair in pairs])
        ours, theirs = 100 * np.mean(held, axis=0)
        case = f"hsb_schools, {case}: a correlation covered"
        yield Row(case, "%", ours, "normal theory", theirs, "higher")


def tests() -> Iterator[Row]:
    """How often a true hypothesis is rejected at 5%, in 40 schools."""
    draw, rng, rejected = schools(pupils()), np.random.default_rng(0), []
    for _ in range(SAMPLES):
        table = draw(rng)
        label = rng.permutation(40)[table["school"]]
        table["arm"] = np.array(list("abcd"))[label % 4]
        table["late"] = table["ses"].mask(rng.random(len(table)) < 0.1 + 0.6 * (label < 12))
        p_values = []
        for cluster in ("school", None):
            p_values += [
                uo.fit_ml(table, "math ~ ses + arm", cluster=cluster).test("arm").p_value,
                uo.ml.mcar_test(table, "math + late ~ minority", cluster=cluster).p_value,
            ]
        rejected.append(np.less(p_values, 0.05))
    for name, ours, theirs in zip(("Wald", "Little"), *100 * np.mean(rejected, 0).reshape(2, 2)):
        case = f"hsb_schools, 40 schools: {name}'s test rejects a true hypothesis"
        yield Row(case, "%", ours, "no clusters", theirs)


def unequal(check: Path) -> Iterator[Row]:
    returns = pd.read_csv(check / "stocks_daily.csv.gz")
    for name in ("AAPL", "BAC"):
        whole = returns[[name, "SPY"]].dropna()
        case = f"stocks_daily, 300 days, {name}"
        yield from score(case, whole, rows(whole, 300), f"{name} ~ SPY", ["SPY"])
    for name, formula, terms in [
        ("diamonds", "price ~ carat", ["carat"]),
        ("nmes", "visits ~ chronic + income", ["chronic", "income"]),
        ("credit", "Income ~ Assets + Age", ["Assets", "Age"]),
    ]:
        whole = pd.read_csv(check / f"{name}.csv.gz")
        yield from score(f"{name}, 300 rows", whole, rows(whole, 300), formula, terms)


def approximate(check: Path) -> Iterator[Row]:
    """Gaps in a regressor where a line is only an approximation."""
    for name, formula in [
        ("diamonds", "price ~ carat + depth"),
        ("nmes", "visits ~ chronic + income"),
    ]:
        yield from mechanisms(name, pd.read_csv(check / f"{name}.csv.gz"), formula)


def mechanisms(name: str, table: pd.DataFrame, formula: str, samples: int = 100) -> Iterator[Row]:
    """A third of the first regressor is hidden: by the response, by the second, and at random."""
    response, hidden, other, *more = re.findall(r"\w+", formula)
    whole = table[[response, hidden, other, *more]].dropna()
    for by in (response, other, None):
        logit = 0 if by is None else 1.5 * np.sqrt(12) * (whole[by].rank(pct=True) - 0.5)
        draw = hiding(rows(whole.assign(logit=logit - 0.7), 500), hidden, lambda t: t["logit"])
        case = f"{name}, 500 rows, {hidden} hidden by {by or 'chance'}"
        yield from score(case, whole, draw, formula, [hidden, other], samples=samples)
