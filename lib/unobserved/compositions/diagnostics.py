"""Each method's error on the user's own table."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unobserved.compositions.data import read_request
from unobserved.compositions.geometry import centre
from unobserved.compositions.methods import METHODS, MODELS, check_neighbours, fill_parts
from unobserved.compositions.options import PartsOptions
from unobserved.compositions.parts import Parts
from unobserved.compositions.stack import hide
from unobserved.compositions.totals import conceal
from unobserved.core.errors import InputError, check_choice, check_share, random_generator
from unobserved.numerics.arrays import Mask, Seed
from unobserved.numerics.threads import single_threaded

MAX_ROWS = 5_000  # a longer table is judged on a random sample of its rows
MAX_ROUNDS, ENOUGH_ROWS = 10, 300
MAX_WORK = 120_000  # the cells hidden in one round, times the parts


@single_threaded
def cross_validate(
    table: pd.DataFrame,
    *,
    methods: Iterable[str] = tuple(METHODS),
    k: int | None = None,
    level: float = 0.95,
    rng: Seed = 0,
    **options: Any,
) -> pd.DataFrame:
    """Hide up to a tenth of the observed cells, in several rounds, for each method to impute.

    A row with a total loses at least two cells, as one would follow from the rest. The options are
    those of `impute_parts`.

    Returns
    -------
    DataFrame
        A row for each `method`: its mean Aitchison distance over the `rows` with hidden cells as
        `estimate`, with `se`, `lower` and `upper`; the `coverage` of its intervals; and, if it
        cannot run on this table, the `problem`.

    Examples
    --------
    >>> from unobserved import example
    >>> scores = cross_validate(example("hongite"), methods=["knn", "em"])
    >>> scores.set_index("method")["estimate"].idxmin()
    'em'
    """
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods:
        check_choice("method", method, METHODS)
    check_share("level", level)
    check_neighbours(k)
    request = read_request(table, PartsOptions(**options))
    known, generator = request.parts, random_generator(rng)
    if len(known.index) > MAX_ROWS:
        known = known.take(np.sort(generator.choice(len(known.index), MAX_ROWS, replace=False)))
    masks = [hide(known, generator)]
    if not (rows := masks[0].any(axis=1).sum()):
        raise InputError("No row has enough observed parts to hide some and keep a ratio to go by.")
    masks += [
        hide(known, generator) for _ in range(1, min(MAX_ROUNDS, math.ceil(ENOUGH_ROWS / rows)))
    ]
    for hidden in masks:  # in a wide table, fewer rows tell as much
        order = generator.permutation(len(hidden))
        hidden[order[hidden[order].sum(axis=1).cumsum() > MAX_WORK / len(known.names)]] = False
    seed, scores = int(generator.integers(2**32)), []
    for method in methods:
        try:
            scores.append(_score(known, masks, method, request.closed, k, level, seed))
        except InputError as error:
            scores.append({"problem": str(error)})
    columns = ["estimate", "se", "lower", "upper", "coverage", "rows", "problem"]
    found = pd.DataFrame(scores, pd.Index(methods, name="method"), columns)
    return found.astype({"problem": "str", "rows": "Int64"}).reset_index()


def _score(
    known: Parts,
    masks: list[Mask],
    method: str,
    ratios: bool,
    k: int | None,
    level: float,
    seed: int,
) -> dict[str, object]:
    distances, covered, rng = [], [], np.random.default_rng(seed)
    if method not in MODELS:
        known = replace(known, covariates=known.covariates[:, :0])
    for hidden in masks:
        some = known
        if method in ("simplex_mean", "pcr"):  # they learn nothing from other rows with gaps
            needed = hidden.any(axis=1) | known.observed.all(axis=1)
            some, hidden = known.take(needed), hidden[needed]
        rest = conceal(some, hidden)
        filled = fill_parts(rest, method, rng=rng, ratios=ratios, k=k)
        errors = np.zeros(hidden.shape)
        errors[hidden] = np.log(filled.values[hidden]) - some.logs[hidden]
        distances.append(np.linalg.norm(centre(errors[hidden.any(axis=1)]), axis=1))
        _, lower, upper = (each[hidden[rest.unknown]] for each in filled.intervals(rest, level))
        truth = some.values[hidden]
        covered.append(np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper)))
    each_row = np.concatenate(distances)
    # A row may be tried in several rounds, and counts once toward the standard error.
    rows = int(np.any(masks, axis=(0, 2)).sum())
    mean, se = each_row.mean(), each_row.std() / np.sqrt(rows)
    half = ndtri((1 + level) / 2) * se
    return {
        "estimate": mean,
        "se": se,
        "lower": max(mean - half, 0),
        "upper": mean + half,
        "coverage": np.concatenate(covered).mean(),
        "rows": rows,
    }
