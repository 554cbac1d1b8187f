"""The methods that Liu and Li's experiments compare, under two readings of the paper.

The paper does not say whether its methods are told what a row sums to, so each runs with the total
"unknown" and with it "known". A model of levels would find a constant total by itself, so with the
total unknown ours are held to ratios, as the paper's are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from unobserved.compositions.geometry import centre
from unobserved.compositions.methods import METHODS, fill_parts
from unobserved.compositions.parts import Parts
from unobserved.compositions.stack import can_choose
from unobserved.compositions.totals import conceal, settle
from unobserved.numerics.arrays import Floats, Mask

PAPER = ("knn", "simplex_mean", "pcr")
JUDGED = ("column_mean", *PAPER, "pcr_unbounded")  # those that its claims are about
CONTENDERS = (*JUDGED, "least_squares", "em", "auto")
TITLES = {
    **METHODS,
    "column_mean": "Column mean",
    "knn": "KNN",
    "simplex_mean": "SM",
    "pcr": "PCA",
    "pcr_unbounded": "Unbounded PCA",
    "least_squares": "Least squares",
    "auto": "Default",
    "oracle": "Oracle",
}

_VAST = 1e30


def readings(whole: Parts, cells: Mask) -> dict[str, Parts]:
    """A table with these cells hidden and its total "unknown" and, if it has one, "known"."""
    cases = {"unknown": conceal(replace(whole, total=whole.total * np.nan), cells)}
    return cases | ({"known": conceal(whole, cells)} if np.isfinite(whole.total).any() else {})


def complete(
    parts: Parts, methods: Iterable[str], k: int, rng: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    """Each method with its completed table. A known total leaves PCA no unbounded form."""
    found: dict[str, Floats] = {}
    for name in methods:
        if name == "pcr_unbounded" and np.isfinite(parts.total).any():
            continue
        method = "em" if name == "auto" and not can_choose(parts) else name
        if method not in found:
            found[method] = _fill(parts, method, k, rng)
        yield name, found[method]


def distances(truth: Floats, filled: Floats, cells: Mask) -> Floats:
    """The Aitchison distance of each incomplete row from its truth."""
    return np.linalg.norm(centre(np.log(filled / truth)[cells.any(axis=1)]), axis=1)


def _fill(parts: Parts, method: str, k: int, rng: np.random.Generator) -> Floats:
    if method == "column_mean":
        means = np.nanmean(parts.values, axis=0)
        return settle(parts, np.where(parts.unknown, means, parts.values))
    if method == "pcr_unbounded":
        # PCA's bound is the largest sum of a complete row. All else that it uses is their ratios.
        scale = np.where(parts.unknown.any(axis=1, keepdims=True), 1, _VAST)
        return _fill(replace(parts, values=parts.values * scale), "pcr", k, rng) / scale
    return fill_parts(parts, method, rng=rng, ratios=True, k=k, distance="aitchison").values
