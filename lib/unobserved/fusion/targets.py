"""A file's targets as a matrix, with one row for each label of the fused table."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.columns import Column
from unobserved.core.errors import InputError, check_limit, listing, warn
from unobserved.core.evidence import SCALE_POINTS
from unobserved.core.frames import to_numbers
from unobserved.core.levels import NO, YES, Levels, level_keys, read_levels
from unobserved.numerics.arrays import Floats, Ints, Mask

MAX_LABELS = 1_000
MAX_LEVELS = 250


@dataclass(frozen=True)
class Question:
    """One column in every file that has it, in the order of the stack, and what it is in each."""

    parts: list[pd.Series]
    columns: list[Column]
    declared: bool

    @property
    def name(self) -> Hashable:
        return self.columns[0].name

    def read(self) -> Floats | Levels:
        """The answers end to end. A few whole numbers are levels, which suits codes and counts."""
        kinds = {column.kind for column in self.columns}
        if self.declared:
            measured = bool(kinds & {"amount", "count"})
        else:
            measured = not kinds & {"code", "group id"} and self._finely_divided()
        return _numbers(self.parts) if measured else read_levels(*self.parts, limit=MAX_LEVELS)

    def _finely_divided(self) -> bool:
        if not any(column.numeric for column in self.columns):
            return False
        cells = np.concatenate([np.asarray(part.unique(), object) for part in self.parts])
        distinct = pd.Series(pd.to_numeric(cells, errors="coerce"), dtype=float).dropna().unique()
        return bool(len(distinct) > SCALE_POINTS or (distinct != distinct.round()).any())


def _numbers(parts: Sequence[pd.Series]) -> Floats:
    return np.concatenate([[], *(to_numbers(part.to_frame())[:, 0] for part in parts)])


@dataclass(frozen=True)
class Target:
    """A yes/no or continuous target has one label, and any other has one for each level."""

    name: Hashable
    kind: Literal["binary", "levels", "continuous"]
    labels: list[Hashable]
    least: float = 0.0
    most: float = 1.0
    centre: float = 0.0  # an amount is held as (amount − centre) / scale
    scale: float = 1.0


@dataclass(frozen=True)
class Block:
    """One side's targets. `y` is (labels, rows) with NaN for gaps, over `rows` of the stack."""

    targets: list[Target]
    y: NDArray[np.float32]
    rows: slice

    @cached_property
    def labels(self) -> pd.Index:
        return pd.Index([label for target in self.targets for label in target.labels])

    @cached_property
    def owner(self) -> Ints:
        """For each label, the number of its target."""
        return np.repeat(np.arange(len(self.targets)), [len(t.labels) for t in self.targets])

    @cached_property
    def spans(self) -> list[slice]:
        """For each target, its labels."""
        ends = np.cumsum([len(target.labels) for target in self.targets])
        return [slice(end - len(t.labels), end) for t, end in zip(self.targets, ends)]

    @cached_property
    def kind(self) -> NDArray[np.str_]:
        return self.each("kind")

    @cached_property
    def continuous(self) -> Mask:
        return self.kind == "continuous"

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.y.sum()))

    def each(self, field: str) -> NDArray[Any]:
        """A field of the targets, repeated for each label."""
        return np.array([getattr(target, field) for target in self.targets])[self.owner]

    @cached_property
    def limits(self) -> tuple[Floats, Floats]:
        """The least and the most that each label can be, as `y` holds it."""
        centre, scale = self.each("centre"), self.each("scale")
        return (self.each("least") - centre) / scale, (self.each("most") - centre) / scale

    def at(self, rows: slice) -> NDArray[np.float32]:
        """The answers on some rows of the stack."""
        return self.y[:, rows.start - self.rows.start : rows.stop - self.rows.start]

    def variance(self, mean: Floats, spread: Floats) -> Floats:
        """Each answer's variance about its `mean`: binomial, or `spread`² for an amount."""
        return np.where(self.continuous[:, None], spread[:, None] ** 2, mean * (1 - mean))


def read_target(question: Question) -> tuple[Target, NDArray[Any]]:
    """A target's description, and its (labels, rows) answers."""
    name, parts = question.name, question.parts
    if not question.declared and all(part.dtype in (np.int64, np.int8, bool) for part in parts):
        flags = np.concatenate([part.to_numpy() for part in parts])
        if flags.min() >= 0 and flags.max() <= 1:  # most targets, and nothing to look up
            return Target(name, "binary", [name]), flags[None]
    answers = question.read()
    if np.all(answers.codes < 0 if isinstance(answers, Levels) else np.isnan(answers)):
        raise InputError(f"Target {name!r} is empty. Leave it out.")
    if not isinstance(answers, Levels):
        centre, scale = float(np.nanmean(answers)), float(np.nanstd(answers)) or 1.0
        limits = float(np.nanmin(answers)), float(np.nanmax(answers))
        target = Target(name, "continuous", [name], *limits, centre, scale)
        return target, ((answers - centre) / scale)[None]
    keys = level_keys(answers.values)
    if len(keys) == 1 and answers.codes.min() < 0:
        warn(
            f"Target {name!r} is always {answers.names[0]!r} or blank, and a blank counts as not "
            "asked. If it means no, fill it in."
        )
    if set(keys) <= {YES, NO}:
        target, rows = Target(name, "binary", [name]), np.array([[key == YES for key in keys]])
    else:
        _check_coding(name, answers, len(parts[0]))
        target = Target(name, "levels", [f"{name}={level}" for level in answers.names])
        rows = np.eye(len(keys), dtype=bool)
    return target, np.c_[rows, np.full(len(rows), np.nan)].astype(np.float32)[:, answers.codes]


def _check_coding(name: Hashable, answers: Levels, first: int) -> None:
    """Catch a target that `both` codes in another way than the file of the `first` rows."""
    names = np.array(answers.names)
    one, other = (set(np.unique(codes)) - {-1} for codes in np.split(answers.codes, [first]))
    if one - other and other - one and len(one & other) < 2:
        raise InputError(
            f"Target {name!r} is coded {listing(names[sorted(one)])} in one file and "
            f"{listing(names[sorted(other)])} in another. Code it alike in both."
        )


def read_block(questions: Iterable[Question], rows: slice) -> Block:
    targets, answers, count = [], [], 0
    for target, y in map(read_target, questions):
        count += len(y)
        check_limit("target labels in one file", count, MAX_LABELS, "Name fewer targets.")
        targets.append(target)
        answers.append(y.astype(np.float32))
    block = Block(targets, np.concatenate(answers), rows)
    if not block.labels.is_unique:
        twice = block.labels[block.labels.duplicated()]
        raise InputError(f"Two targets would both be labelled {listing(twice)}. Rename one.")
    return block
