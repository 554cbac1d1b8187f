"""Hot decks: for each row of the right file, a donor whose left answers stand in for its own.

A hot deck is a sequence of ever coarser classes of donors and recipients. Each recipient is served
in the first class that still has a donor for it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from unobserved.fusion.common import CommonVariable, combinations
from unobserved.fusion.curves import fences
from unobserved.fusion.data import Surveys, chunks
from unobserved.numerics.arrays import Floats, Ints

Round: TypeAlias = tuple[Ints, Ints]  # the class of each donor, and of each recipient
Classes: TypeAlias = Callable[[Surveys, slice, slice, np.random.Generator], Iterator[Round]]

_BINS = 8  # for a number, before any coarsening
_MOST_NEIGHBOURS = 64


def allot(
    classes: Iterable[Round],
    weights: Floats,
    recipients: int,
    rng: np.random.Generator,
    *,
    max_uses: int | None = None,
    order: np.ndarray | None = None,
) -> tuple[Ints, Ints]:
    """Each recipient's donor, and the round in which it was found. Both are −1 if it was not.

    Within a class the donors are a systematic sample, along `order` or at random, in proportion to
    weight. So each is used as often as its weight says, to the nearest whole number.
    """
    chosen, rounds = np.full((2, recipients), -1)
    room = np.where(weights > 0, max_uses or len(chosen), 0)
    queue = rng.permutation(len(room)) if order is None else np.argsort(order)
    waiting = rng.permutation(len(chosen))
    for turn, (theirs, ours) in enumerate(classes):
        waiting = waiting[np.argsort(ours[waiting], kind="stable")]
        wanted, count = ours[waiting], max(theirs.max(), ours.max()) + 1
        demand = np.bincount(wanted, minlength=count)
        free = queue[(room[queue] > 0) & (demand[theirs[queue]] > 0)]
        free = free[np.argsort(theirs[free], kind="stable")]
        offered = theirs[free]
        supply = np.minimum(demand, np.bincount(offered, room[free], count)).astype(int)
        place = np.arange(len(wanted)) - (demand.cumsum() - demand)[wanted]
        served = place < supply[wanted]
        points = (supply.cumsum() - supply + rng.uniform(1e-6, 1 - 1e-6, count))[wanted] + place
        uses = _expected_uses(offered, weights[free], room[free], supply)
        found = free[np.searchsorted(uses.cumsum(), points[served])]
        chosen[waiting[served]], rounds[waiting[served]] = found, turn
        room -= np.bincount(found, minlength=len(room))
        if not len(waiting := waiting[~served]):
            break
    return chosen, rounds


def _expected_uses(cells: Ints, weights: Floats, room: Ints, supply: Ints) -> Floats:
    """Each class's `supply`, shared by weight, but with no donor past its `room`."""
    full = np.zeros(len(cells), bool)
    while True:
        rest = supply - np.bincount(cells, room * full, len(supply))
        rate = rest / np.bincount(cells, weights * ~full, len(supply)).clip(1e-300)
        uses = np.where(full, room, rate[cells] * weights)
        if not (over := uses > room).any():
            return uses
        full |= over


def coarsened(
    surveys: Surveys, donors: slice, recipients: slice, rng: np.random.Generator
) -> Iterator[Round]:
    """Classes with the same x, from where it is coarse enough for half the recipients to match."""

    def too_fine(cells: Round) -> bool:
        offered = np.bincount(cells[0], surveys.weights[donors], cells[1].max() + 1) > 0
        return bool(np.average(offered[cells[1]], weights=surveys.weights[recipients]) < 0.5)

    return dropwhile(too_fine, _coarsenings(surveys, donors, recipients))


def exact(
    surveys: Surveys, donors: slice, recipients: slice, rng: np.random.Generator
) -> Iterator[Round]:
    """The paper's exact hot deck, which stops at the first of those classes."""
    return islice(coarsened(surveys, donors, recipients, rng), 1)


def _coarsenings(surveys: Surveys, donors: slice, recipients: slice) -> Iterator[Round]:
    """Each round halves the classes of the variable that has most, the last named among equals."""
    classes = [_classes(variable) for variable in surveys.variables]
    while True:
        cells = combinations([codes for codes, _ in classes])
        yield cells[donors], cells[recipients]
        most, widest = max((codes.max(), at) for at, (codes, _) in enumerate(classes))
        if not most:
            return
        codes, ordered = classes[widest]
        classes[widest] = codes // 2 if ordered else codes.clip(max=most // 2), ordered


def nearest(
    surveys: Surveys, donors: slice, recipients: slice, rng: np.random.Generator
) -> Iterator[Round]:
    """The nearest donors: categories equal, and the least sum of absolute differences on (0, 1).

    A recipient whose categories no donor has takes the class that differs on the fewest. Among
    weighted donors, the number passed on the way to each is divided by its weight, and the least
    wins: near any x, each is then used in proportion to its weight.
    """
    from scipy.spatial import KDTree

    able = np.flatnonzero(surveys.weights[donors] > 0)
    categories = [v.codes for v in surveys.variables if v.numbers is not None or not v.ordered]
    scales = [_scaled(v) for v in surveys.variables if v.numbers is not None or v.ordered]
    zeros = np.zeros(len(surveys.weights), int)
    cells, points = combinations([zeros, *categories]), np.column_stack([0.0 * zeros, *scales])
    strays = recipients.start + np.flatnonzero(~np.isin(cells[recipients], cells[able]))
    if len(strays):
        _, first = np.unique(cells[able], return_index=True)
        classes = rng.permutation(able[first])
        cells[strays] = cells[_most_alike(categories, points, classes, strays, rng)]
    apart = points.shape[1]  # another class is further than any distance within one
    points[:, 0] = cells * apart
    profiles = combinations([pd.factorize(column)[0] for column in points[able].T])
    _, first, sizes = np.unique(profiles, return_index=True, return_counts=True)
    weights = np.bincount(profiles, surveys.weights[able]) / sizes
    count = min(int(np.ceil(3 * weights.max() / weights.mean() - 2.001)), _MOST_NEIGHBOURS)
    tree = KDTree(points[able[first]], leafsize=64)
    distances, near = tree.query(points[recipients], np.arange(min(count, len(first))) + 1, p=1)
    waits, others = rng.exponential(size=near.shape), rng.gamma(sizes[near] - 1)
    passed = (waits + others).cumsum(axis=1) - others
    winner = np.where(distances < apart, passed / weights[near], np.inf).argmin(axis=1)
    offered = np.zeros(donors.stop, int)
    offered[able] = profiles
    yield offered, near[np.arange(len(near)), winner]
    yield from _coarsenings(surveys, donors, recipients)


def _classes(variable: CommonVariable) -> tuple[Ints, bool]:
    """Codes that are in order or, failing an order, with the commonest level first."""
    if variable.numbers is not None:
        return variable.binned(_BINS)[0], True
    codes = variable.codes.astype(int)
    if variable.ordered:
        return codes, True
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes], False


def _scaled(variable: CommonVariable) -> Floats:
    numbers = variable.numbers
    values = variable.codes.astype(float) if numbers is None else numbers.clip(*fences(numbers))
    values = values - np.nanmin(values)
    return np.nan_to_num(values / (np.nanmax(values) or 1))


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
