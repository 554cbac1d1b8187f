"""Fusion on real surveys, each scored with the prior that the other five give.

With Hobbies alone the prior is the shipped one, which Hobbies helped to fit.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.fusion_prior import left_out_priors, real_surveys
from benchmarks.harness import Row
from unobserved.fusion import Fusion, Split, Survey
from unobserved.fusion.methods import shifted
from unobserved.fusion.pooled import PooledDependence
from unobserved.fusion.prior import DependencePrior
from unobserved.imputation.pooling import rubin

SPLITS = 5


def run(check: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    surveys = real_surveys(check)
    priors = left_out_priors(surveys) if check else {"Hobbies": DependencePrior()}
    for name, survey in surveys.items():
        yield from by_joint_rows(name, survey, priors[name])
    hobbies = surveys["Hobbies"]
    yield from by_joint_rows("Hobbies made independent", independent(hobbies), priors["Hobbies"])
    yield from under_designs(hobbies)
    yield from pooled_files(hobbies, priors["Hobbies"])
    for name in ("ANES 2012", "ANES 2020") if check else ("Hobbies",):
        yield from net_reach(name, surveys[name], priors[name])


def with_prior(split: Split, prior: DependencePrior) -> tuple[Fusion, Fusion]:
    """The joint method's fusion, and the default's under this prior."""
    joint = uo.fuse(split.left, split.right, both=split.both, method="joint")
    models = joint._tables.models
    tables = replace(joint._tables, estimation=shifted(models, PooledDependence(models, prior)))
    frames = {name: tables.frame(tables.table(name)) for name in tables.NAMES}
    return joint, replace(joint, **frames, method="pooled", _tables=tables)


def covered(cells: pd.DataFrame, truth: pd.DataFrame, prefix: str = "") -> float:
    values = pd.Series(truth.to_numpy().ravel())
    return 100 * values.between(cells[f"{prefix}lower"], cells[f"{prefix}upper"]).mean()


def by_joint_rows(name: str, survey: Survey, prior: DependencePrior) -> Iterator[Row]:
    """Errors are against the rows that were parted, and intervals against the whole survey."""
    truth = survey.table()
    for rows, share in {"none": 0, "100": 100 / len(survey.data), "a tenth": 0.1}.items():
        scores = []
        for seed in range(SPLITS):
            split = survey.split(share, rng=seed)
            fusions = with_prior(split, prior)
            cells = fusions[1].tidy()
            errors = [(each.conditional - split.actual).abs().stack().mean() for each in fusions]
            scores.append(
                [*errors, covered(cells, truth), (cells["upper"] - cells["lower"]).mean()]
            )
        joint, pooled, held, width = np.mean(scores, axis=0)
        case = f"{name}, {rows} jointly observed"
        yield Row(case, "MAD", pooled, "the joint method", joint)
        yield Row(f"{case}: true cells in 95% intervals", "%", held)
        yield Row(f"{case}: their width", "share", width)


def independent(survey: Survey) -> Survey:
    """The survey with its right answers shuffled among people who have the same x."""
    data, rng = survey.data, np.random.default_rng(0)
    cells = data.groupby(survey.common, dropna=False).ngroup().to_numpy()
    order = np.empty(len(data), int)
    order[np.argsort(cells)] = np.argsort(cells + rng.random(len(data)))
    shuffled = data[survey.right].iloc[order].set_axis(data.index)
    return replace(survey, data=data.drop(columns=survey.right).join(shuffled))


def under_designs(survey: Survey, rows: int = 2000, samples: int = 40) -> Iterator[Row]:
    """Sampling intervals of the joint method, against its table from the whole survey."""
    data, rng = survey.data, np.random.default_rng(0)
    sides = [data.drop(columns=other) for other in (survey.right, survey.left)]
    truth = uo.fuse(*sides, method="joint").conditional

    def weighted(table: pd.DataFrame, sd: float) -> pd.DataFrame:
        return table.sample(rows, replace=True, random_state=rng).assign(
            w=rng.lognormal(0, sd, rows), household=np.arange(rows)
        )

    def households(table: pd.DataFrame) -> pd.DataFrame:
        """Four people, each of whom is a copy of the first or, three times in ten, a stranger."""
        first = np.repeat(rng.integers(len(table), size=rows // 4), 4)
        people = np.where(rng.random(rows) < 0.7, first, rng.integers(len(table), size=rows))
        return table.iloc[people].assign(w=1.0, household=np.arange(rows) // 4)

    designs = {f"log-weights of sd {sd}": lambda t, sd=sd: weighted(t, sd) for sd in (0, 1, 2, 3)}
    for name, draw in (designs | {"households of four": households}).items():
        options = {"weights": "w", "cluster": "household", "method": "joint", "draws": 200}
        cells = [uo.fuse(*map(draw, sides), **options).tidy() for _ in range(samples)]
        held = np.mean([covered(each, truth, "sampling_") for each in cells])
        yield Row(f"Hobbies, {rows:,} rows a file, {name}: in 95% sampling intervals", "%", held)


def pooled_files(survey: Survey, prior: DependencePrior, samples: int = 6) -> Iterator[Row]:
    """Each pair's difference in shares, by Rubin's rules over ten fused files."""

    def differences(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        b, m = (table[names].to_numpy(float) for names in (survey.left, survey.right))
        shares = [(b.T @ group / group.sum(axis=0), group.sum(axis=0)) for group in (m, 1 - m)]
        variance = sum(share * (1 - share) / count for share, count in shares)
        return (shares[0][0] - shares[1][0]).ravel(), variance.ravel()

    truth = differences(survey.data)[0]
    for rows, share in {"none": 0, "a tenth": 0.1}.items():
        held = []
        for seed in range(samples):
            people = survey.data.sample(3000, replace=True, random_state=seed)
            fusion = with_prior(replace(survey, data=people).split(share), prior)[1]
            estimates, variances = zip(*map(differences, fusion.impute(10, rng=seed)))
            cells = rubin(pd.DataFrame(estimates), list(variances)).tidy()
            held.append(covered(cells, pd.DataFrame(truth)))
        yield Row(
            f"Hobbies, {rows} jointly observed: pooled fused files' 95% intervals",
            "%",
            np.mean(held),
        )


def net_reach(name: str, survey: Survey, prior: DependencePrior) -> Iterator[Row]:
    """Each left target's coverage by the four largest media, and by four at random."""
    data, rng = survey.data, np.random.default_rng(0)
    largest = list(data[survey.right].mean().nlargest(4).index)
    for rows, share in {"none": 0, "a tenth": 0.1}.items():
        fusion, records = with_prior(survey.split(share), prior)[1], []
        for target in survey.left:
            for media in (largest, list(rng.choice(survey.right, 4, replace=False))):
                last = fusion.reach(target, media).iloc[-1]
                truth = data.loc[data[target] == 1, media].any(axis=1).mean()
                summed = last["coverage"] * last["frequency"]
                held = last["lower"] <= truth <= last["upper"]
                records.append([abs(last["coverage"] - truth), abs(summed - truth), held])
        ours, summed, held = np.mean(records, axis=0)
        case = f"{name}, {rows} jointly observed: net reach of four media"
        yield Row(case, "MAD", ours, "the sum of exposures", summed)
        yield Row(f"{case}, in its 95% interval", "%", 100 * held)
