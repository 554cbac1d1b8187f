"""Maximum likelihood beside R's norm, lavaan and survey: speed at equal accuracy, and memory."""

import json
import tracemalloc
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.harness import HERE, Row, megabytes, peer, seconds
from unobserved.ml.augment import chain_length

IMPUTATIONS = 5
DESIGNS = HERE.parent / "tests" / "reference" / "ml_designs.json"


def run(check: Path | None) -> Iterator[Row]:
    uo.fit_ml(synthetic(100, 3, 0.1)).tidy()  # compile and import before any clock starts
    yield from against_norm()
    yield from against_lavaan()
    yield from clustered(check)
    yield from against_python()
    yield from memory()
    yield from wide()
    yield from references(check)


def synthetic(rows: int, columns: int, share: float, regressors: int = 0) -> pd.DataFrame:
    """Three-factor normal responses, with cells missing completely at random."""
    rng = np.random.default_rng([rows, columns])
    x = rng.normal(size=(rows, regressors + 3))
    y = x @ rng.normal(size=(regressors + 3, columns)) + rng.normal(size=(rows, columns))
    y[rng.random(y.shape) < share] = np.nan
    names = [f"y{j}" for j in range(columns)] + [f"x{j}" for j in range(regressors)]
    return pd.DataFrame(np.hstack([y, x[:, :regressors]]), columns=names)


def timed(case: str, table: pd.DataFrame, call: Any, name: str, theirs: float) -> Row:
    size = f"{len(table):,} × {table.shape[1]}"
    return Row(f"{case}, {size}", "CPU s", seconds(call), name, theirs)


def against_norm() -> Iterator[Row]:
    shapes = [(14_667, 7, 0.1), (100_000, 20, 0.2), (1_000_000, 10, 0.2), (20_000, 12, 0.65)]
    for rows, columns, share in [*shapes, (200, 5, 0.2)]:
        table = synthetic(rows, columns, share)
        fit = uo.fit_ml(table)
        each = fit._solution
        steps = chain_length(each.problem, each.form, each.at, np.random.default_rng(0))
        norm = peer("ml_norm.R", {"table": table}, imputations=IMPUTATIONS, steps=steps)
        case = f"Means and covariance, {share:.0%} missing"
        yield timed(case, table, lambda t=table: uo.fit_ml(t), "norm", norm["seconds"])
        case = f"{IMPUTATIONS} proper imputations of {steps} steps, {share:.0%} missing"
        yield timed(
            case, table, lambda f=fit: f.impute(IMPUTATIONS), "norm", norm["impute_seconds"]
        )
        if rows >= 100_000:
            code = f"uo.fit_ml(uo.read_table('table.csv')).impute({IMPUTATIONS})"
            ours = megabytes(code, {"table": table})
            case = f"Read, fit and impute, {rows:,} × {columns}"
            yield Row(case, "MB", ours, "norm", norm["megabytes"])


def against_lavaan() -> Iterator[Row]:
    table = synthetic(5_000, 100, 0.1)
    lavaan, fit = peer("ml_lavaan.R", {"table": table}, missing="ml"), uo.fit_ml(table)
    assert fit.loglik > fit.loglik_at(lavaan["mean"], lavaan["cov"]) - 1e-6
    case = "Means and covariance, 10% missing"
    yield timed(case, table, lambda: uo.fit_ml(table), "lavaan", lavaan["seconds"])

    def regression(case: str, table: pd.DataFrame, sides: dict[str, str], **options: Any) -> Row:
        model = "\n".join(f"{response} ~ {side}" for response, side in sides.items())
        lavaan = peer(
            "ml_lavaan.R", {"table": table}, model=model, missing="ml.x" if options else "ml"
        )
        if not options:
            assert uo.fit_ml(table, sides).loglik > lavaan["loglik"] - 1e-6
        call = lambda: uo.fit_ml(table, sides, **options).se("observed")  # noqa: E731
        return timed(f"{case} with standard errors", table, call, "lavaan", lavaan["seconds"])

    for rows, columns, regressors in [(14_667, 7, 10), (2_000, 12, 3)]:
        side = " + ".join(f"x{j}" for j in range(regressors))
        sides = {f"y{j}": side for j in range(columns)}
        yield regression("Regression", synthetic(rows, columns, 0.1, regressors), sides)
    sides = {f"y{j}": f"x{j} + x{j + 1}" for j in range(6)}
    yield regression("Seemingly unrelated regression", synthetic(5_000, 6, 0.2, 7), sides)
    sides = dict.fromkeys(["Ozone", "Solar.R"], "Wind + Temp")
    yield regression("Air quality regression", uo.example("airquality"), sides)

    table = synthetic(5_000, 4, 0.1, 3)
    table["x0"] = table["x0"].mask(np.random.default_rng(0).random(len(table)) < 0.1)
    sides = {f"y{j}": "x0 + x1 + x2" for j in range(4)}
    for case, how in {"joined": "auto", "20 imputations": "impute"}.items():
        yield regression(f"Gaps in a regressor ({case})", table, sides, missing_regressors=how)


def clustered(check: Path | None) -> Iterator[Row]:
    """Estimates with clustered standard errors."""

    def grouped(table: pd.DataFrame, size: int) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        return table.assign(school=np.arange(len(table)) // size, w=rng.lognormal(size=len(table)))

    def row(case: str, table: pd.DataFrame, formula: str, name: str, **design: str) -> Row:
        script = {"lavaan": "ml_lavaan.R", "svyglm": "ml_survey.R"}[name]
        theirs = peer(script, {"table": table}, model=formula, missing="ml", **design)["seconds"]
        call = lambda: uo.fit_ml(table, formula, **design).tidy()  # noqa: E731
        return timed(f"Clustered {case}", table, call, name, theirs)

    pupils = uo.example("hsb_schools")
    formula = "math ~ ses + sector + minority"
    yield row("hsb_schools", pupils, formula, "svyglm", cluster="school")
    coded = pupils.assign(**{name: pupils[name].factorize()[0] for name in ("sector", "minority")})
    yield row("hsb_schools", coded, formula, "lavaan", cluster="school")
    side = "x0 + x1 + x2 + x3 + x4"
    for rows in (5_000, 50_000):
        table = grouped(synthetic(rows, 1, 0, 5), 25)
        yield row("and weighted", table, f"y0 ~ {side}", "svyglm", cluster="school", weights="w")
        table = grouped(synthetic(rows, 4, 0.15, 5), 25)
        formula = f"y0 + y1 + y2 + y3 ~ {side}"
        yield row("regression with gaps", table, formula, "lavaan", cluster="school")
    if check:
        table, known = pd.read_csv(check / "anes2020.csv.gz"), json.loads(DESIGNS.read_text())
        formula = "b_stocks ~ x_age + m_facebook + m_twitter"
        design = {"weights": "weight", "cluster": "psu", "strata": "stratum"}
        table = table[table["x_age"].notna()]  # which svyglm would leave out
        yield row("anes2020, in strata", table, formula, "svyglm", **design)
        fit, survey = uo.fit_ml(table, formula, **design), known["anes2020"]
        gap = ((fit.coef - survey["estimate"]) / survey["se"]).abs().max()
        yield Row("anes2020: worst distance from svyglm's estimates", "standard errors", gap)
        for name, ratio in (fit.se() / survey["se"]).agg(["min", "max"]).items():
            yield Row(f"anes2020: standard errors over svyglm's, {name}", "ratio", ratio)


def wide() -> Iterator[Row]:
    table = synthetic(2_000, 139, 0.1)
    case = "Fit and standard errors, 2,000 × 139"
    yield Row(case, "CPU s", seconds(lambda: uo.fit_ml(table).tidy(), repeats=1))
    code = "uo.fit_ml(uo.read_table('table.csv')).tidy()"
    yield Row(case, "MB", megabytes(code, {"table": table}))


def against_python() -> Iterator[Row]:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    table = synthetic(14_667, 7, 0.1)
    with warnings.catch_warnings(action="ignore"):
        theirs = seconds(lambda: IterativeImputer().fit_transform(table))
    call = lambda: uo.fit_ml(table).fill()  # noqa: E731
    yield timed("Fit and fill with conditional means", table, call, "IterativeImputer", theirs)


def memory() -> Iterator[Row]:
    whole = synthetic(1_000_000, 10, 0.2)
    table = pd.DataFrame({name: whole[name].copy() for name in whole}, copy=False)  # as files come
    tracemalloc.start()
    uo.fit_ml(table).se()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row(
        "Peak memory, the table included, 1,000,000 × 10", "tables", 1 + peak / (8 * table.size)
    )


def references(check: Path | None) -> Iterator[Row]:
    """The worst errors over the stored reference cases, at default settings."""
    folders = {HERE.parent / "tests" / "reference": HERE.parent / "data"}
    if check:
        folders[check / "reference"] = check
    errors = []
    for folder, tables in folders.items():
        for known in (json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))):
            if "equations" in known:
                errors.append(reference_errors(known, pd.read_csv(tables / known["csv"])))
    units = {"estimate": "standard errors", "log-likelihood": "", "standard error": "relative"}
    for (what, unit), worst in zip(units.items(), np.max(errors, axis=0)):
        yield Row(f"Worst error in any {what}, {len(errors)} reference cases", unit, worst)


def reference_errors(known: dict[str, Any], table: pd.DataFrame) -> list[float]:
    design: dict[str, dict[str, Any]] = {name: {} for name in known["coef_names"]}
    for response, terms in known["equations"].items():
        for term, name in terms.items():
            design[name][response] = 1 if term == "1" else table[term]
    fit = uo.fit_ml(table, known["responses"], design=design, covariance=known["covariance_format"])

    def flat(entry: dict[str, Any]) -> np.ndarray:
        return np.r_[entry["coef"], np.array(entry["cov"], dtype=float).ravel()]

    free = flat(known["se_observed"]) > 0
    gaps = (flat({"coef": fit.coef, "cov": fit.cov}) - flat(known["estimate"]))[free]
    ratios = [
        flat({"coef": fit.se(kind), "cov": fit.cov_se(kind)})[free] / flat(known[f"se_{key}"])[free]
        for kind, key in [("observed",) * 2, ("expected",) * 2, ("complete", "complete_data")]
    ]
    return [
        np.abs(gaps / flat(known["se_observed"])[free]).max(),
        abs(fit.loglik - known["loglik"]),
        np.abs(np.subtract(ratios, 1)).max(),
    ]
