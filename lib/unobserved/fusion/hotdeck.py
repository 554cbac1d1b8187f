"""Hot decks: for each row of the right file, a donor whose left answers stand in for its own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unobserved.fusion.common import Variable, combinations
from unobserved.fusion.surveys import Surveys, chunks
from unobserved.numerics.arrays import Floats, Ints

_BINS = 8  # for a number, before any coarsening


def exact_donors(surveys: Surveys, rng: np.random.Generator) -> Ints:
    """A random donor with the same coarsened x, or −1 where there is none.

    As in the paper, x is coarsened until half of the recipients match: each round halves the
    classes of the variable that has most, the last named among equals.
    """
    donors, recipients = _donors(surveys), surveys.right.rows
    classes = [_classes(variable) for variable in surveys.variables]
    while True:
        cells = combinations([codes for codes, _ in classes])
        chosen = _draw(cells[donors], surveys.weights[donors], cells[recipients], rng)
        if np.average(chosen >= 0, weights=surveys.weights[recipients]) >= 0.5:
            return np.where(chosen >= 0, donors[chosen], -1)
        _, widest = max((codes.max(), at) for at, (codes, _) in enumerate(classes))
        codes, ordered = classes[widest]
        classes[widest] = codes // 2 if ordered else codes.clip(max=codes.max() // 2), ordered


def nearest_donors(surveys: Surveys, rng: np.random.Generator) -> Ints:
    """The nearest donor: categories equal, and the least sum of absolute differences on (0, 1).

    A recipient whose categories no donor has takes the class that differs on the fewest.
    """
    from scipy.spatial import KDTree

    donors, recipients = _donors(surveys), surveys.right.rows
    categories = [v.codes for v in surveys.variables if v.numbers is not None or not v.ordered]
    scales = [_scaled(v) for v in surveys.variables if v.numbers is not None or v.ordered]
    zeros = np.zeros(len(surveys.weights), int)
    cells, points = (
        combinations([zeros, *categories]),
        np.column_stack([zeros, *scales]).astype(float),
    )
    strays = recipients.start + np.flatnonzero(~np.isin(cells[recipients], cells[donors]))
    if len(strays):
        _, first = np.unique(cells[donors], return_index=True)
        classes = rng.permutation(donors[first])
        cells[strays] = cells[_most_alike(categories, points, classes, strays, rng)]
    points[:, 0] = cells * points.shape[1]  # another class is further than any distance within one
    profiles = combinations([pd.factorize(column)[0] for column in points[donors].T])
    _, first = np.unique(profiles, return_index=True)
    _, nearest = KDTree(points[donors[first]], leafsize=64).query(points[recipients], p=1)
    return donors[_draw(profiles, surveys.weights[donors], nearest, rng)]


def _donors(surveys: Surveys) -> Ints:
    return np.flatnonzero(surveys.weights[surveys.left.rows] > 0)


def _classes(variable: Variable) -> tuple[Ints, bool]:
    """Codes that are in order or, failing an order, with the commonest level first."""
    if variable.numbers is not None:
        return variable.binned(_BINS)[0], True
    codes = variable.codes.astype(int)
    if variable.ordered:
        return codes, True
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes], False


def _scaled(variable: Variable) -> Floats:
    values = variable.codes.astype(float) if variable.numbers is None else variable.numbers
    values = values - np.nanmin(values)
    return np.nan_to_num(values / (np.nanmax(values) or 1))


def _draw(cells: Ints, weights: Floats, wanted: Ints, rng: np.random.Generator) -> Ints:
    """For each wanted cell, one of its members with chance in proportion to weight, or −1."""
    order = np.argsort(cells)
    counts = np.bincount(cells, minlength=wanted.max() + 1)
    stop = counts.cumsum()[wanted]
    start, passed = stop - counts[wanted], np.r_[0, weights[order].cumsum()]
    places = np.searchsorted(passed, rng.uniform(passed[start], passed[stop]), side="right") - 1
    return np.where(stop > start, order[np.minimum(places, stop - 1)], -1)


def _most_alike(
    categories: Sequence[np.ndarray],
    points: Floats,
    classes: Ints,
    strays: Ints,
    rng: np.random.Generator,
) -> Ints:
    """For each stray, the row of `classes` that shares most categories. Numbers break ties."""

    def profile(rows: Ints) -> np.ndarray:
        dummies = [codes[rows, None] == np.arange(codes.max() + 1) for codes in categories]
        return np.hstack([*dummies, points[rows] / np.sqrt(points.shape[1])], dtype=np.float32)

    # With one constant more, a matrix product ranks by squared distance.
    known = profile(classes)
    known = np.c_[known, -0.5 * np.vecdot(known, known)].T.copy()
    base, wanted, best = known[-1].copy(), profile(strays), []
    for rows in chunks(slice(0, len(strays)), 128):
        known[-1] = base + 1e-3 * rng.random(len(base), np.float32)
        block = np.c_[wanted[rows], np.ones(rows.stop - rows.start, np.float32)]
        best.append((block @ known).argmax(axis=1))
    return classes[np.concatenate(best)]
