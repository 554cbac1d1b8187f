"""What Sinay and Hsu (2014) state of their data, and the two tables that stand in for it."""

import json
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import random_generator
from unobserved.core.shipped import DATA
from unobserved.numerics.arrays import Seed

PAPER_FILE = DATA / "hsb_paper.json"

REAL_SCORES = ["read", "write", "math", "sci", "ss"]
REAL_BASE = {"gender": "male", "race": "hispanic", "ses": "low", "sch": "public", "prog": "general"}
REAL_STUDENT = REAL_BASE | {
    "gender": "female",
    "ses": "middle",
    "sch": "private",
    "prog": "academic",
}

#: The twin's categories, with the paper's base level first. The other levels are invented.
TWIN_LEVELS = {
    "school": ["regular public", "alternative", *(f"private {letter}" for letter in "ABCDEFG")],
    "urbanicity": ["urban", "suburban", "rural"],
    "region": [
        *("New England", "Mid Atlantic", "South Atlantic", "East South Central"),
        *("West South Central", "East North Central", "West North Central", "Mountain", "Pacific"),
    ],
    "race": ["Hispanic", *(f"group {letter}" for letter in "ABCDE")],
    "sex": ["male", "female"],
}
TWIN_STUDENT = {
    "GPA": 3.0,
    "school": "private A",
    "urbanicity": "rural",
    "region": "Pacific",
    "race": "Hispanic",
    "sex": "female",
}


def quoted() -> dict[str, Any]:
    """The figures that Sinay and Hsu (2014) state."""
    return json.loads(PAPER_FILE.read_text(encoding="utf-8"))["stated"]


def twin(rng: Seed = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A synthetic table with the paper's design: complete, and with gaps.

    From the paper come the number of students, the scores' names, mean and sd, the covariates and
    their base levels, and the residual variances of two scores. Everything else is invented.
    """
    generator, paper = random_generator(rng), quoted()
    n, scores = paper["n"], paper["responses"]
    stated = {name: each["classical"] for name, each in paper["residual_variance"].items()}
    variances = np.array([stated.get(name, v) for name, v in zip(scores, np.linspace(66, 78, 7))])
    loadings = np.linspace(0.8, 0.55, 7)
    correlation = np.outer(loadings, loadings) + np.diag(1 - loadings**2)

    table = pd.DataFrame({"GPA": generator.normal(2.6, 0.7, n).clip(0, 4).round(2)})
    signal = np.repeat(table[["GPA"]].to_numpy(), len(scores), axis=1)
    for name, levels in TWIN_LEVELS.items():
        shares = np.linspace(2, 1, len(levels))
        codes = generator.choice(len(levels), n, p=shares / shares.sum())
        table[name] = pd.Categorical.from_codes(codes, levels)
        effects = generator.normal(0, 0.12, (len(levels), 1))
        signal += (effects + generator.normal(0, 0.06, (len(levels), len(scores))))[codes]
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    noise = generator.standard_normal((n, len(scores))) @ np.linalg.cholesky(correlation).T
    explained = paper["score_sd"] ** 2 - variances
    table[scores] = paper["score_mean"] + signal * np.sqrt(explained) + noise * np.sqrt(variances)

    rates = dict.fromkeys(table, 0.0) | dict.fromkeys(scores, 0.04) | {"GPA": 0.05, "race": 0.02}
    return table, table.mask(generator.random(table.shape) < list(rates.values()))
