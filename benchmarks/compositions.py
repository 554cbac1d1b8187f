"""Compositional imputation beside robCompositions, zCompositions and scikit-learn."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.harness import Row, megabytes, peer, seconds
from unobserved.compositions import ilr, mean_distance, study

DISTANCE = "Aitchison distance"


def at_random(shape: tuple[int, ...], share: float) -> np.ndarray:
    """That share of all cells, none in the first column: lrEM needs one that is complete."""
    rates = np.append(0, np.full(shape[1] - 1, share * shape[1] / (shape[1] - 1)))
    return np.random.default_rng(1).random(shape) < rates


def synthetic(rows: int, parts: int, *, missing: float = 0.1, closed: bool = False) -> pd.DataFrame:
    """Log-normal parts with three common factors, and cells missing at random."""
    rng = np.random.default_rng(0)
    logs = 0.4 * rng.normal(size=(rows, 3)) @ rng.normal(size=(3, parts))
    values = np.exp(logs + 0.3 * rng.normal(size=(rows, parts)))
    if closed:
        values /= values.sum(axis=1, keepdims=True)
    values[at_random(values.shape, missing)] = np.nan
    return pd.DataFrame(values).add_prefix("p")


def in_r(call: str, *tables: pd.DataFrame, keep: bool = False, **options: object) -> dict:
    named = {f"t{number}": table for number, table in enumerate(tables)}
    options = {"start": "complete.obs", **options}
    result = peer("compositions.R", named, call=call, names=list(named), keep=keep, **options)
    return result | {"tables": [np.array(each) for each in result["tables"].values()]}


def iterative(table: pd.DataFrame, learner: str = "linear") -> np.ndarray:
    """scikit-learn's IterativeImputer on logarithms, standardized for support vectors."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.svm import SVR

    forest = ExtraTreesRegressor(60, max_features=0.5, min_samples_leaf=2, random_state=0)
    imputer = {
        "linear": IterativeImputer(),
        "trees": IterativeImputer(forest, max_iter=4),
        "support vectors": IterativeImputer(SVR(C=3), max_iter=3),
    }[learner]
    logs = np.log(table)
    mean, sd = (logs.mean(), logs.std()) if learner == "support vectors" else (0, 1)
    with warnings.catch_warnings(action="ignore"):
        filled = imputer.set_output(transform="pandas").fit_transform((logs - mean) / sd)
    return np.exp(filled * sd + mean).to_numpy()


def from_r(name: str) -> pd.DataFrame:
    """A table that comes with robCompositions."""
    return pd.DataFrame(peer("compositions.R", {}, call="data", name=name)["table"])


def timed(table: pd.DataFrame, **options: object) -> float:
    """Our time, intervals included."""
    return seconds(lambda: uo.impute_parts(table, **options).tidy())


def peak(rows: int, parts: int, method: str) -> float:
    return megabytes(
        "import unobserved as uo; from benchmarks.compositions import synthetic;"
        f"uo.impute_parts(synthetic({rows}, {parts}), method={method!r}).tidy()"
    )


def speed() -> Iterator[Row]:
    for method in ("knn", "em"):  # load the compiled loops
        uo.impute_parts(synthetic(100, 5), method=method)
    table = synthetic(2000, 10)
    knn = in_r("impKNNa", table)
    for method in ("knn", "simplex_mean", "pcr"):
        ours = timed(table, method=method)
        yield Row(f"`{method}`, 2,000 × 10", "s", ours, "impKNNa", knn["seconds"])
    yield Row("`knn`, 2,000 × 10", "MB", peak(2000, 10, "knn"), "impKNNa", knn["megabytes"])
    yield Row("`knn`, 50,000 × 10", "MB", peak(50_000, 10, "knn"))
    yield Row("`knn`, 50,000 × 10", "s", timed(synthetic(50_000, 10), method="knn"))
    table = synthetic(500, 10)
    theirs = in_r("impCoda", table)["seconds"]
    ours = timed(table, method="least_squares")
    yield Row("`least_squares`, 500 × 10", "s", ours, "impCoda", theirs)

    table = synthetic(10_000, 10)
    theirs, linear = in_r("lrEM", table)["seconds"], seconds(partial(iterative, table))
    ours, closed = timed(table, method="em"), timed(synthetic(10_000, 10, closed=True), method="em")
    yield Row("`em`, 10,000 × 10", "s", ours, "lrEM", theirs)
    yield Row("`em` with a total, 10,000 × 10", "s", closed, "lrEM", theirs)
    yield Row("`em`, 10,000 × 10", "s", ours, "IterativeImputer, linear", linear)
    yield Row("Default, 10,000 × 10", "s", timed(table), "IterativeImputer, linear", linear)
    for method in ("em", "auto"):
        for rows in (20_000, 200_000):
            case = f"`{method}`, {rows:,} × 20"
            yield Row(case, "s", timed(synthetic(rows, 20), method=method))
            yield Row(case, "MB", peak(rows, 20, method))
    # Log-normal tables need no mixtures. These do, which is the default's slowest case.
    for rows in (20_000, 200_000):
        table = uo.example("gemas").sample(rows, replace=True, random_state=0, ignore_index=True)
        table *= np.random.default_rng(0).lognormal(0, 0.1, table.shape)
        ours = timed(table.mask(at_random(table.shape, 0.1)))
        yield Row(f"`auto`, GEMAS resampled with noise to {rows:,} rows", "s", ours)

    table, limits = uo.example("lapaloma"), uo.example("lapaloma_limits")
    theirs = in_r("lrDA", table, limits=list(limits["limit"]))["seconds"]
    ours = seconds(lambda: uo.impute_parts(table, limits=limits).impute(5))
    yield Row("Five imputations of La Paloma", "s", ours, "lrDA, 50 steps each", theirs)
    table = synthetic(20_000, 20, missing=0)
    theirs = in_r("pivotCoord", table)["seconds"]
    yield Row("`ilr`, 20,000 × 20", "s", seconds(partial(ilr, table)), "pivotCoord", theirs)


def simulation() -> Iterator[Row]:
    correlations, rates = (0.3, 0.7, 0.995), (0.1, 0.2, 0.3)
    runs = study.replicate(correlations, rates, replications=50)
    means = runs.pivot_table("distance", ["total", "correlation", "missing"], "method").loc["known"]
    worst = means.loc[(means["auto"] / means["oracle"]).idxmax()]
    yield Row(
        "Worst of nine synthetic settings", DISTANCE, worst["auto"], "Oracle", worst["oracle"]
    )


def gaps(name: str, truth: pd.DataFrame, masks: list[np.ndarray]) -> Iterator[Row]:
    """The default and each peer on the same hidden cells. Peers are rescaled to any total."""
    tables = [truth.mask(hidden) for hidden in masks]
    ours = [uo.impute_parts(table) for table in tables]
    total = ours[0].total

    def score(filled: list[np.ndarray]) -> float:
        errors = []
        for values, table, hidden in zip(filled, tables, masks):
            # The R peers may rescale whole rows.
            values = values * np.nanmedian(table / values, axis=1, keepdims=True)
            if total:
                left = total - table.sum(axis=1).to_numpy()
                scale = left / np.where(hidden.any(axis=1), (values * hidden).sum(axis=1), 1)
                values = np.where(hidden, values * scale[:, None], values)
            errors.append(mean_distance(truth, values, hidden))
        return float(np.mean(errors))

    own = score([result.data.to_numpy() for result in ours])
    em = in_r("lrEM", *tables, keep=True)
    yield Row(name, DISTANCE, own, "lrEM", score(em["tables"]))
    yield Row(name, DISTANCE, own, "IterativeImputer, linear", score([*map(iterative, tables)]))
    for learner in () if total else ("trees", "support vectors"):
        start, filled = time.process_time(), iterative(tables[0], learner)
        spent, peer_name = time.process_time() - start, f"IterativeImputer, {learner}"
        yield Row(name, DISTANCE, own, peer_name, score([filled]))
        yield Row(f"Default on {name}", "s", timed(tables[0]), peer_name, spent)
    if name == "GEMAS":
        coda = in_r("impCoda", *tables, keep=True)
        yield Row(name, DISTANCE, own, "impCoda", score(coda["tables"]))
        yield Row(f"Default on {name}", "s", timed(tables[0]), "impCoda", coda["seconds"])
        yield from with_covariates(truth, masks[0])


def with_covariates(truth: pd.DataFrame, hidden: np.ndarray) -> Iterator[Row]:
    """GEMAS with each sample's coordinates and climate, which the best peer is given too."""
    place = from_r("gemas")[["Xcoord", "Ycoord", "MeanTemp", "AnnPrec"]].astype(float)
    table = truth.mask(hidden)
    ours = uo.impute_parts(table.join(place), covariates=place.columns).data[truth.columns]
    theirs = iterative(table.join(np.exp((place - place.mean()) / place.std())), "support vectors")
    own, other = (mean_distance(truth, x, hidden) for x in (ours, theirs[:, : truth.shape[1]]))
    yield Row("GEMAS, with covariates", DISTANCE, own, "IterativeImputer, support vectors", other)


def non_detects(name: str, truth: pd.DataFrame, *, with_lrem: bool) -> Iterator[Row]:
    """Every second part censored at its 20th percentile."""
    limits = truth.iloc[:, 1::2].quantile(0.2).reindex(truth.columns, fill_value=0)
    below = (truth < limits).to_numpy()
    table, case = truth.mask(below, 0), f"{name}, censored"
    result = uo.impute_parts(table, limits=limits)
    own = mean_distance(truth, result.data, below)
    simple = mean_distance(truth, np.where(below, 0.65 * limits, truth), below)
    yield Row(case, DISTANCE, own, "0.65 × limit", simple)
    if with_lrem:
        em = in_r("lrEM_limits", table, keep=True, limits=list(limits), start="multRepl")
        yield Row(case, DISTANCE, own, "lrEM", mean_distance(truth, em["tables"][0], below))
        yield Row(f"Default on {case}", "s", timed(table, limits=limits), "lrEM", em["seconds"])


def run(check: Path | None) -> Iterator[Row]:
    yield from speed()
    yield from simulation()
    gemas = uo.example("gemas").astype(float)
    yield from non_detects("GEMAS", gemas, with_lrem=False)  # lrEM stops with an error
    if check is None:
        yield from gaps("GEMAS", gemas, [at_random(gemas.shape, 0.1)])
        return
    moss = uo.read_table(check / "kola_moss.csv").astype(float)
    yield from non_detects("Kola moss", moss, with_lrem=True)
    cells = uo.read_table(check / "composition_masks.csv.gz")
    for name, file, truth in (
        ("Hongite", "hongite.csv", uo.example("hongite")),
        ("Time use", "timeuse.csv", uo.read_table(check / "timeuse.csv")),
        ("Kola moss", "kola_moss.csv", moss),
        ("GEMAS", "gemas.csv", gemas),
    ):
        masks = []
        for _, mask in cells[cells["table"] == file].groupby("mask"):
            masks.append(np.zeros(truth.shape, dtype=bool))
            masks[-1][mask["row"], mask["col"]] = True
        yield from gaps(name, truth, masks)
