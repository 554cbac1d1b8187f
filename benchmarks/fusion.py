"""Data fusion: speed beside scikit-learn, statsmodels, R and NumPyro; memory; and accuracy."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import unobserved as uo
from benchmarks.fusion_prior import real_surveys, whole
from benchmarks.harness import Row, megabytes, peer, seconds
from unobserved.fusion import Survey, study
from unobserved.fusion.data import Surveys
from unobserved.fusion.learners import fit_side

SKLEARN = "scikit-learn newton-cholesky, fits only"
# Files are drawn from a synthetic twin that was saved beforehand, and count towards the peak.
LARGE = """
import warnings, pandas as pd, unobserved as uo
warnings.simplefilter("ignore")
left, right = (
    pd.read_parquet(f"{folder}/{{side}}.parquet").sample({rows}, replace={replace}, random_state=0)
    for side in ("left", "right")
)
uo.fuse(left, right, method="{method}").{call}()
"""


def run(check: Path | None) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    real = real_surveys(check)
    yield from at_the_papers_size()
    yield from other_options(real)
    yield from at_scale()
    yield from accuracy(real)
    yield from in_simulation()


def stack(left: pd.DataFrame, right: pd.DataFrame) -> Surveys:
    """With straight lines, which is the least that a peer could be asked to fit."""
    return uo.fuse(left, right, method="joint", curves=False)._surveys


def arrays(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """The design and every target, ready for a peer."""
    x = stack(*whole(survey)).design.x[:, : len(survey.data)]
    return x.T.astype(float, order="C"), survey.data[survey.left + survey.right].to_numpy().T.copy()


def sklearn_seconds(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> float:
    logit, slopes = LogisticRegression(C=np.inf, solver="newton-cholesky"), x[:, 1:].copy()
    return seconds(lambda: [logit.fit(slopes, target, weights) for target in y])


def at_the_papers_size() -> Iterator[Row]:
    twin = uo.fusion.bmrb_twin()
    (left, right), (x, y) = whole(twin), arrays(twin)
    surveys, size = stack(left, right), f"79 targets on {len(x):,} × {x.shape[1]} (synthetic)"
    fit = partial(fit_side, surveys)
    ours, theirs = seconds(lambda: (fit(surveys.left), fit(surveys.right))), sklearn_seconds(x, y)
    yield Row(f"Logits, {size}", "s", ours, SKLEARN, theirs)
    fits = []
    slow = seconds(lambda: fits.extend(sm.Logit(t, x).fit(disp=0) for t in y), repeats=1)
    yield Row("The same logits", "s", ours, "statsmodels", slow)
    tables = {"x": pd.DataFrame(x), "y": pd.DataFrame(y.T)}
    r = peer("fusion_glm.R", tables)
    yield Row("The same logits", "s", ours, "R glm.fit", r["seconds"])
    ours = megabytes("uo.fuse(*map(uo.read_table, ['l.csv', 'r.csv']))", {"l": left, "r": right})
    yield Row("Read and fuse", "MB", ours, "R glm.fit, fits only", r["megabytes"])
    coef = np.vstack([fit(block).logits.coef for block in (surveys.left, surveys.right)])
    gap = np.abs(coef - [each.params for each in fits]).max()
    yield Row("Their largest gap from statsmodels' coefficients", "log odds", gap)
    both = twin.data.iloc[:2450]
    calls = {
        "The whole `fuse` call": lambda: uo.fuse(left, right),
        "With intervals and bounds": lambda: uo.fuse(left, right).tidy(),
        "With a fused file": lambda: uo.fuse(left, right).fused(),
        "Pooled, with intervals": lambda: uo.fuse(left, right, both=both).tidy(),
        "λ, with intervals": lambda: uo.fuse(left, right, both=both, method="lambda").tidy(),
        "Multiple imputation": lambda: uo.fuse(left, right, method="imputation"),
    }
    for case, call in calls.items():
        yield Row(case, "s", seconds(call), SKLEARN, theirs)
    w = np.random.default_rng(0).uniform(0.3, 3, len(x))
    ours = seconds(lambda: uo.fuse(left.assign(w=w), right.assign(w=w), weights="w"))
    yield Row("With weights", "s", ours, SKLEARN, sklearn_seconds(x, y, w))


def other_options(real: dict[str, Survey]) -> Iterator[Row]:
    for name, survey in real.items():
        ours = seconds(partial(uo.fuse, *whole(survey)))
        yield Row(f"`fuse`, {name}", "s", ours, SKLEARN, sklearn_seconds(*arrays(survey)))
    hobbies = real["Hobbies"]
    (x, y), files = arrays(hobbies), whole(hobbies)
    ours = seconds(lambda: uo.fuse(*files, method="direct", learner="bayes"))
    tables = {"x": pd.DataFrame(x), "y": hobbies.data[hobbies.left]}
    theirs = peer("fusion_nuts.py", tables, draws=500)["seconds"]
    yield Row("Full Bayes, 11 targets of Hobbies, 500 draws", "s", ours, "NumPyro NUTS", theirs)
    trees = HistGradientBoostingClassifier(
        learning_rate=0.15, max_iter=60, max_depth=3, min_samples_leaf=30, early_stopping=False
    )
    everyone = np.r_[x, x]
    theirs = seconds(lambda: [trees.fit(x, target).predict_proba(everyone) for target in y])
    ours = seconds(lambda: uo.fuse(*files, learner="boosting"))
    yield Row("Boosting, Hobbies", "s", ours, "scikit-learn, which we call", theirs)

    twin = uo.fusion.bmrb_twin().split()
    x = stack(twin.left, twin.right).design.x.T
    search = NearestNeighbors(n_neighbors=1, algorithm="brute")
    theirs = seconds(lambda: search.fit(x[: len(twin.left)]).kneighbors(x[len(twin.left) :]))
    for method in ("nearest", "hotdeck"):
        ours = seconds(partial(uo.fuse, twin.left, twin.right, method=method))
        case = f"`{method}`, 12,249 × 12,248 rows (synthetic)"
        yield Row(case, "s", ours, "scikit-learn Euclidean neighbours, search only", theirs)


def at_scale() -> Iterator[Row]:
    split = uo.fusion.bmrb_twin(rows=200_000).split()
    with tempfile.TemporaryDirectory() as folder:
        split.left.to_parquet(f"{folder}/left.parquet")
        split.right.to_parquet(f"{folder}/right.parquet")
        for method, call, rows, limit in (
            ("auto", "fused", 100_000, 1000),
            ("nearest", "tidy", 100_000, 1000),
            ("auto", "tidy", 1_000_000, 4000),
        ):
            options = {"rows": rows, "method": method, "call": call, "replace": rows > 100_000}
            case = f"`{method}` and `{call}`, {rows:,} rows a file, 79 targets (synthetic)"
            yield Row(
                case, "MB", megabytes(LARGE.format(folder=folder, **options)), "our target", limit
            )


def accuracy(real: dict[str, Survey]) -> Iterator[Row]:
    for name, survey in real.items():
        mad = study.compare(survey, ["Direct", "λ", "Pooled"], splits=3)["mad"]
        for rival in ("Direct", "λ"):
            yield Row(f"{name}, 10% jointly observed", "MAD", mad["Pooled"], rival, mad[rival])


def in_simulation() -> Iterator[Row]:
    left = pd.Series(np.linspace(0.15, 0.8, 10)).add_prefix("b")
    right = pd.Series(np.linspace(0.05, 0.45, 15)).add_prefix("m")
    for dependence in (0, 0.25, -0.5):
        simulate = partial(uo.fusion.simulate, left, right, dependence=dependence)
        case = f"Synthetic, dependence {dependence}"
        surveys = [simulate(rows=8000, rng=seed) for seed in range(10)]
        for rows in (800, 100, 0):
            scores = (
                study.compare(s, ["Joint", "Pooled"], share=rows / 8000, splits=1) for s in surveys
            )
            mad = sum(score["mad"] for score in scores) / len(surveys)
            yield Row(
                f"{case}, {rows} jointly observed", "MAD", mad["Pooled"], "Joint", mad["Joint"]
            )
        covered = [
            study.coverage(
                simulate(rows=100_000, rng=seed), rows=5000, share=0.1, samples=15, rng=seed
            )
            for seed in range(3)
        ]
        yield Row(f"{case}: true cells in pooled 95% intervals", "%", 100 * np.mean(covered))
