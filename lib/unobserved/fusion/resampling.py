"""Totals of many products for each sampling unit, with the units kept few."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unobserved.core.sample import Sample
from unobserved.numerics.arrays import Ints


@dataclass(frozen=True)
class VarianceUnits:
    """Clusters merged at random within their strata, which leaves a variance unbiased."""

    of_rows: Ints  # each row's unit
    merged: Sample  # the design, with a row for each unit


def merge_clusters(sample: Sample, about: int, rng: np.random.Generator) -> VarianceUnits:
    """At most `about` this many units, but at least two in each stratum that has two clusters."""
    strata = sample.cluster_strata
    sizes = np.bincount(strata)
    counts = np.minimum(np.maximum(about * sizes // len(strata), 2), sizes)
    turn = np.empty(len(strata), int)
    turn[np.argsort(strata + rng.random(len(strata)))] = np.arange(len(strata))
    units = (counts.cumsum() - counts)[strata] + turn % counts[strata]
    merged = Sample(int(counts.sum()), strata=np.repeat(np.arange(len(counts)), counts))
    return VarianceUnits(units if sample.cluster is None else units[sample.cluster], merged)


def cluster_products(
    left: np.ndarray,
    right: np.ndarray,
    units: VarianceUnits,
    rows: slice = slice(None),
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """Add each unit's product of two (labels, `rows`) arrays to `out`, or to zeros."""
    if out is None:
        out = np.zeros((units.merged.rows, len(left), len(right)), np.float32)
    order = np.argsort(units.of_rows[rows])
    present, starts = np.unique(units.of_rows[rows][order], return_index=True)
    a, b = (values.T.astype(np.float32, order="C")[order] for values in (left, right))
    for unit, start, stop in zip(present, starts, [*starts[1:], len(order)]):
        out[unit] += a[start:stop].T @ b[start:stop]
    return out
