"""Experiments that score a fusion: part a complete survey, fuse the parts, and compare."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import check_choice, check_count, check_limit
from unobserved.fusion.study.contenders import CONTENDERS, NEED_BOTH, SLOW, fuse_split, margins
from unobserved.fusion.study.surveys import Split, Survey
from unobserved.fusion.study.synthetic import BMRB_ROWS, bmrb_twin
from unobserved.numerics.arrays import Seed

MAX_SPLITS = 100
SLOW_SPLITS = 5

_INTERVALS = {
    "sampling_": "Joint, sampling error alone",
    "": "Joint, allowing for dependence",
    "frechet_": "Fréchet bounds",
}


def estimates(split: Split, names: Iterable[str] = CONTENDERS, *, rng: Seed = 0) -> pd.DataFrame:
    """A column of P(b | m) for each contender, beside `actual` and the product's `margin`.

    Only the contenders that learn dependence see the jointly observed rows.
    """
    tables = {"actual": split.actual, "margin": margins(split)}
    for name in names:
        check_choice("A contender", name, CONTENDERS)
        if name not in NEED_BOTH or split.both is not None:
            tables[name] = CONTENDERS[name](split, rng=rng)
    return pd.DataFrame({name: table.stack() for name, table in tables.items()})


def score(estimates: pd.DataFrame) -> pd.DataFrame:
    """Mean absolute deviation and bias and, net of the margins, correlation and slope.

    `best` is the share of products for which the medium with the highest estimate is the one with
    the highest actual value, and `regret` is the mean shortfall. Ties share the choice.

    If the direct method is among them, each also gets its deviation over direct's, and its mean
    absolute gap from direct's estimates.
    """
    net = estimates.sub(estimates["margin"], axis=0).drop(columns="margin").dropna()
    chosen = net == net.groupby(level=0).transform("max")
    chosen = (chosen / chosen.groupby(level=0).transform("sum")).drop(columns="actual")
    actual = net.pop("actual")
    shortfall = actual.groupby(level=0).transform("max") - actual
    errors, covariance = net.sub(actual, axis=0), net.apply(actual.cov)
    scores = {
        "mad": errors.abs().mean(),
        "bias": errors.mean(),
        "correlation": covariance / (net.std().replace(0, np.nan) * actual.std()),
        "slope": covariance / actual.var(),
        "best": (shortfall == 0).astype(float) @ chosen / chosen.sum(),
        "regret": shortfall @ chosen / chosen.sum(),
    }
    if "Direct" in net:
        scores["over_direct"] = scores["mad"] / scores["mad"]["Direct"]
        scores["from_direct"] = net.sub(net["Direct"], axis=0).abs().mean()
    return pd.DataFrame(scores).rename_axis("method")


def choices(estimates: pd.DataFrame) -> pd.DataFrame:
    """For each product, the medium that each column of `estimates` ranks first."""
    return estimates.apply(lambda column: column.unstack(sort=False).idxmax(axis=1))


def replicate(
    survey: Survey, names: Iterable[str], *, share: float = 0.1, splits: int = 10, rng: int = 0
) -> pd.DataFrame:
    """The `score` of each `split` and `method`. Boosting and full Bayes get the first five."""
    names, scores = list(names), {}
    for number, seed in enumerate(_seeds("splits", splits, rng)):
        run = [name for name in names if name not in SLOW or number < SLOW_SPLITS]
        scores[number] = score(estimates(survey.split(share, rng=seed), run, rng=seed))
    return pd.concat(scores, names=["split"])


def compare(
    survey: Survey, names: Iterable[str], *, share: float = 0.1, splits: int = 10, rng: int = 0
) -> pd.DataFrame:
    """Each contender's `score`, averaged over random splits."""
    scores = replicate(survey, names, share=share, splits=splits, rng=rng)
    return scores.groupby("method", sort=False).mean()


def across_dependence(
    dependences: Iterable[float],
    names: Iterable[str],
    *,
    rows: int = BMRB_ROWS,
    twins: int = 3,
    rng: int = 0,
) -> pd.DataFrame:
    """The `score` of each `dependence`, `twin` and `method`, on halves of synthetic BMRB surveys.

    The twins differ in their invented coefficients, and each keeps its own at every dependence.
    """
    names, scores = list(names), {}
    for dependence in sorted(set(dependences)):
        for number, seed in enumerate(_seeds("twins", twins, rng)):
            split = bmrb_twin(dependence=dependence, rows=rows, rng=seed).split(rng=seed)
            scores[dependence, number] = score(estimates(split, names, rng=seed))
    return pd.concat(scores, names=["dependence", "twin"])


def learning_curve(
    survey: Survey, counts: list[int], *, splits: int = 10, rng: int = 0
) -> pd.DataFrame:
    """The mean absolute deviation at each count of jointly observed rows, the files fixed."""
    curves = []
    for seed in _seeds("splits", splits, rng):
        whole = survey.split(max(counts) / len(survey.data), rng=seed)
        assert whole.both is not None
        direct = score(estimates(whole, ["Direct"]))
        for count in counts:
            split = replace(whole, both=whole.both.iloc[:count])
            learnt = score(estimates(split, [*NEED_BOTH, "Pooled"]))
            curves.append(pd.concat([direct, learnt]).assign(rows=count))
    return pd.concat(curves).reset_index().pivot_table("mad", "rows", "method", sort=False)


def intervals(survey: Survey, *, splits: int = 10, rng: int = 0) -> pd.DataFrame:
    """With no joint rows, each interval's share of actual values `covered`, and its `width`."""
    lines = []
    for seed in _seeds("splits", splits, rng):
        split = survey.split(rng=seed)
        cells = fuse_split(split, method="joint", rng=seed).tidy()
        actual = split.actual.to_numpy().ravel()
        for kind, title in _INTERVALS.items():
            lower, upper = cells[f"{kind}lower"], cells[f"{kind}upper"]
            covered = (lower <= actual) & (actual <= upper)
            lines.append((title, covered.mean(), (upper - lower).mean()))
    table = pd.DataFrame(lines, columns=["interval", "covered", "width"])
    return table.groupby("interval", sort=False).mean()


def coverage(
    population: Survey, *, rows: int, share: float, samples: int, rng: Seed = 0, **options: Any
) -> float:
    """The share of a population's true cells that fall in the intervals from samples of `rows`."""
    rng, truth, hits = np.random.default_rng(rng), population.table().to_numpy().ravel(), []
    for _ in range(samples):
        people = population.data.iloc[rng.integers(len(population.data), size=rows)]
        sample = replace(population, data=people)
        cells = fuse_split(sample.split(share, rng=rng), rng=rng, **options).tidy()
        hits.append((cells["lower"] <= truth) & (truth <= cells["upper"]))
    return float(np.mean(hits))


def _seeds(what: str, count: int, seed: int) -> range:
    """A seed for each replication, none of them shared with another `seed`'s."""
    check_count(what, count)
    check_limit(what, count, MAX_SPLITS, "Ask for fewer.")
    return range(seed * MAX_SPLITS, seed * MAX_SPLITS + count)
