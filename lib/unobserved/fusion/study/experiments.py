"""Experiments that score a fusion: part a complete survey, fuse the parts, and compare."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import DataWarning, check_count, check_limit
from unobserved.fusion.fit import fuse
from unobserved.fusion.result import Fusion
from unobserved.fusion.study.surveys import Split, Survey
from unobserved.numerics.arrays import Seed

MAX_SPLITS = 100

# Each contender's options for `fuse`. The two baselines need no fusion.
CONTENDERS: dict[str, dict[str, Any]] = {
    "Independence": {},
    "Exact hot deck": {"method": "exact"},
    "Distance hot deck": {"method": "nearest"},
    "Direct": {"method": "direct"},
    "Joint": {"method": "joint"},
    "Direct, boosting": {"method": "direct", "learner": "boosting"},
    "Direct, full Bayes": {"method": "direct", "learner": "bayes", "draws": 200},
    "Multiple imputation": {"method": "imputation", "imputations": 2},
    "Joint rows alone": {},
    "λ": {"method": "lambda"},
    "Pooled": {"method": "pooled"},
}
NEED_BOTH = ("Joint rows alone", "λ")


def fuse_split(split: Split, **options: Any) -> Fusion:
    """Fuse a split, quietly: a rare level falls in one file by chance, which is no news."""
    both = split.both if options.get("method", "auto") in ("auto", "lambda", "pooled") else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return fuse(split.left, split.right, both=both, **options)


def estimates(
    survey: Survey, split: Split, names: Iterable[str] = CONTENDERS, *, rng: Seed = 0
) -> pd.DataFrame:
    """A column of P(b | m) for each contender, beside `actual` and the product's `margin`.

    Only the contenders that learn dependence see the jointly observed rows.
    """
    margin = split.actual * 0 + split.left[survey.left].mean().to_numpy()[:, None]
    tables = {"actual": split.actual, "margin": margin}
    for name in names:
        if name in NEED_BOTH and split.both is None:
            continue
        if name == "Independence":
            tables[name] = margin
        elif name == "Joint rows alone":
            tables[name] = survey.table(split.both).fillna(margin)
        else:
            tables[name] = fuse_split(split, **CONTENDERS[name], rng=rng).conditional
    return pd.DataFrame({name: table.stack() for name, table in tables.items()})


def score(estimates: pd.DataFrame) -> pd.DataFrame:
    """Mean absolute deviation and bias and, net of the margins, correlation and slope.

    If the direct method is among them, each also gets its deviation over direct's, and its mean
    absolute gap from direct's estimates.
    """
    net = estimates.sub(estimates["margin"], axis=0).drop(columns="margin").dropna()
    actual = net.pop("actual")
    errors = net.sub(actual, axis=0)
    covariance = net.apply(actual.cov)
    scores = {
        "mad": errors.abs().mean(),
        "bias": errors.mean(),
        "correlation": covariance / (net.std().replace(0, np.nan) * actual.std()),
        "slope": covariance / actual.var(),
    }
    if "Direct" in net:
        scores["over_direct"] = scores["mad"] / scores["mad"]["Direct"]
        scores["from_direct"] = net.sub(net["Direct"], axis=0).abs().mean()
    return pd.DataFrame(scores).rename_axis("method")


def compare(
    survey: Survey, names: Iterable[str], *, share: float = 0.1, splits: int = 10, rng: int = 0
) -> pd.DataFrame:
    """`score`, averaged over the splits with seeds from `rng` on."""
    names = list(names)
    scores = [
        score(estimates(survey, survey.split(share, rng=seed), names, rng=seed))
        for seed in _seeds(splits, rng)
    ]
    return pd.concat(scores).groupby("method", sort=False).mean()


def learning_curve(
    survey: Survey, counts: list[int], *, splits: int = 10, rng: int = 0
) -> pd.DataFrame:
    """The mean absolute deviation at each count of jointly observed rows, the files fixed."""
    curves = []
    for seed in _seeds(splits, rng):
        whole = survey.split(max(counts) / len(survey.data), rng=seed)
        assert whole.both is not None
        direct = score(estimates(survey, whole, ["Direct"]))
        for count in counts:
            split = replace(whole, both=whole.both.iloc[:count])
            curves.append(
                pd.concat([direct, score(estimates(survey, split, [*NEED_BOTH, "Pooled"]))]).assign(
                    rows=count
                )
            )
    return pd.concat(curves).reset_index().pivot_table("mad", "rows", "method", sort=False)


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


def _seeds(splits: int, first: int) -> range:
    check_count("splits", splits)
    check_limit("splits", splits, MAX_SPLITS, "Ask for fewer.")
    return range(first, first + splits)
