"""`fit_bayes` beside NumPyro's NUTS and bayesm, mostly on synthetic data.

A rate is the least bulk effective sample size over B, Σ and any Ψ, a CPU second of the whole call.
"""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import unobserved as uo
from benchmarks.harness import HERE, Row, megabytes, peer, seconds
from unobserved.bayes import study

RATE = "ESS / CPU s"
PAPER, SMALL = (14_667, 7, 26), (100, 10, 4)
NUTS = {
    "rows": "NUTS, row by row",
    "tuned": "NUTS, sufficient statistics, B integrated out",
}


def simulate(n: int, p: int, k: int, *, equal: bool = False) -> tuple[pd.DataFrame, str]:
    """A table with correlations of 0.5, decaying with distance or equal, and its formula."""
    rng, distance = np.random.default_rng(0), np.abs(np.subtract.outer(range(p), range(p)))
    root = np.linalg.cholesky(0.5 ** (distance > 0 if equal else distance))
    x = pd.DataFrame(rng.normal(size=(n, k - 1))).add_prefix("x")
    y = pd.DataFrame(x.to_numpy() @ rng.normal(size=(k - 1, p)) + rng.normal(size=(n, p)) @ root.T)
    y = y.add_prefix("y")
    return pd.concat([y, x], axis=1), f"{' + '.join(y)} ~ {' + '.join(x)}"


def rate(table: pd.DataFrame, formula: str, **options: Any) -> float:
    ess = uo.fit_bayes(table, formula, **options).diagnostics()["ess_bulk"].min()
    return ess / seconds(lambda: uo.fit_bayes(table, formula, **options))


def arrays(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    x = table.filter(like="x")
    return {"y": table.filter(like="y"), "x": x.assign(one=1.0)[["one", *x]]}


def nuts(table: pd.DataFrame, form: str = "tuned") -> float:
    size = {"chains": 4, "draws": 3000} if form == "tuned" else {"chains": 1, "draws": 1000}
    return peer("bayes_nuts.py", arrays(table), form=form, warmup=300, **size)["rate"]


def run(check: Path | None) -> Iterator[Row]:
    yield from against_peers()
    yield from clusters()
    yield from scaling()
    yield from wide()
    yield from mixing(check)


def against_peers() -> Iterator[Row]:
    table, formula = simulate(*PAPER)
    case, ours = "Paper's size (n = 14,667, p = 7, k = 26)", rate(table, formula)
    theirs = {form: nuts(table, form) for form in NUTS}
    for form, name in NUTS.items():
        yield Row(case, RATE, ours, name, theirs[form], "higher")
    r = peer("bayes_conjugate.R", arrays(table), draws=1000)
    yield Row(case, RATE, ours, "bayesm::rmultireg", r["rate"], "higher")
    ours = megabytes(f"uo.fit_bayes(uo.read_table('t.csv'), {formula!r})", {"t": table})
    yield Row("Paper's size, read and fit", "MB", ours, "bayesm::rmultireg", r["megabytes"])
    ours = rate(table, formula, prior="paper")
    yield Row("Paper's size and prior", RATE, ours, NUTS["tuned"], theirs["tuned"], "higher")
    ours = rate(table, formula, prior="paper", sampler="paper")
    yield Row(
        "Paper's size, published sampler", RATE, ours, "bayesm::rmultireg", r["rate"], "higher"
    )

    def classical() -> object:
        fit = uo.bayes.fit_classical(table, formula)
        return fit.tidy(), fit.anova(), fit.manova()

    yield Row(
        "Paper's size, classical tests", "s", seconds(classical), "lm, manova", r["classical"]
    )
    table, formula = simulate(*PAPER, equal=True)
    ours = rate(table, formula)
    yield Row("Paper's size, equal correlations", RATE, ours, NUTS["tuned"], nuts(table), "higher")

    table, formula = simulate(*SMALL)
    tuned, r = nuts(table), peer("bayes_conjugate.R", arrays(table), draws=20_000)
    for prior, name, other in [
        ("standardized", NUTS["tuned"], tuned),
        ("paper", NUTS["tuned"], tuned),
        ("standardized", "bayesm::rmultireg (conjugate prior)", r["rate"]),
        ("conjugate", "bayesm::rmultireg", r["rate"]),
    ]:
        ours = rate(table, formula, prior=prior)
        yield Row(f"n = 100, p = 10, {prior} prior", RATE, ours, name, other, "higher")


def clusters() -> Iterator[Row]:
    table, columns = uo.example("hsb_schools"), ["ses", "sector", "minority", "sex"]
    ours = rate(table, f"math ~ {' + '.join(columns)}", cluster="school")
    given = {
        "x": pd.get_dummies(table[columns], drop_first=True, dtype=float).assign(one=1.0),
        "y": table[["math"]],
        "c": pd.DataFrame(pd.factorize(table["school"])[0]),
    }
    theirs = peer("bayes_clusters_nuts.py", given, chains=2, warmup=300, draws=1000)
    names = {
        "rows": NUTS["rows"],
        "tuned": "NUTS, sufficient statistics, intercepts integrated out",
    }
    for form, name in names.items():
        yield Row("7,185 real students in 160 schools", RATE, ours, name, theirs[form], "higher")


def wide() -> Iterator[Row]:
    for n, p, share in [(2000, 100, 0.0), (600, 150, 0.01)]:
        table, formula = simulate(n, p, 5)
        gappy = hide(table, share)
        time = seconds(lambda t=gappy, f=formula: uo.fit_bayes(t, f), repeats=1)
        yield Row(f"n = {n:,}, p = {p}, {share:.0%} of responses missing", "s", time)


def hide(table: pd.DataFrame, share: float) -> pd.DataFrame:
    chances = share * table.columns.str.startswith("y")
    return table.mask(np.random.default_rng(1).random(table.shape) < chances)


def scaling() -> Iterator[Row]:
    table, formula = simulate(*PAPER)
    whole = seconds(lambda: uo.fit_bayes(table, formula))
    gappy = hide(table, 0.1)
    uo.fit_bayes(gappy, formula)
    yield Row("Paper's size, default fit", "s", whole)
    slower = seconds(lambda: uo.fit_bayes(gappy, formula)) / whole
    yield Row("The same with 10% of responses missing", "times as long", slower)
    twin, model = study.twin()[1], (study.quoted()["responses"], list(study.TWIN_STUDENT))
    time = seconds(lambda: uo.fit_bayes(twin, model), repeats=1)
    yield Row("Synthetic twin, with gaps in covariates too", "s", time)

    for n in (1_000, 300_000):
        rows, _ = simulate(n, *PAPER[1:])
        short, long = (
            seconds(lambda d=d, t=rows: uo.fit_bayes(t, formula, draws=d, sampler="hamiltonian"))
            for d in (1000, 6000)
        )
        yield Row(f"One more Hamiltonian draw, n = {n:,}", "µs", (long - short) / 20_000 * 1e6)

    setup = "from benchmarks.bayes import *; table, formula = simulate(*PAPER);"
    long_run = "uo.fit_bayes(table, formula, prior='paper', sampler='paper', draws=125_000).tidy()"
    yield Row("500,000 draws of the published sampler", "MB", megabytes(setup + long_run))
    first = (
        "import unobserved as uo, time;"
        "uo.fit_bayes(uo.example('hsb600'), 'read + write + math + sci + ss ~ race + ses');"
        "print(time.process_time())"
    )
    time = float(subprocess.check_output([sys.executable, "-c", first], cwd=HERE.parent))
    yield Row("A new process: start, imports, reading and first fit", "s", time)


def mixing(check: Path | None) -> Iterator[Row]:
    star = uo.example("star")
    cases: dict[str, tuple[pd.DataFrame, Any]] = {
        "n = 100, p = 20": simulate(100, 20, 4),
        "STAR": (star, (list(star.filter(regex="^(read|math)")), ["gender", "stark", "lunchk"])),
    }
    if check is not None:
        nels = uo.read_table(check / "nels2000.csv.gz")
        scores = list(nels.filter(like="std"))
        cases["NELS"] = nels, (scores, [name for name in nels if name not in scores])
    for name, (table, formula) in cases.items():
        with warnings.catch_warnings(action="ignore"):
            fit = uo.fit_bayes(table, formula)
            time = seconds(lambda t=table, f=formula: uo.fit_bayes(t, f), repeats=1)
        yield Row(f"{name}, default fit", "s", time)
        excess = fit.diagnostics()["rhat"].max() - 1
        yield Row(f"{name}, largest R-hat", "excess over 1", excess)
