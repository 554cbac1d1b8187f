"""A file's targets as a matrix, with one row for each label of the fused table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.errors import InputError, check_limit, listing, warn
from unobserved.fusion.answers import NO, YES, Levels, read_answers
from unobserved.numerics.arrays import Floats, Ints, Mask

MAX_LABELS = 1_000


@dataclass(frozen=True)
class Target:
    """A yes/no or continuous target has one label, and any other has one for each level."""

    name: Hashable
    kind: Literal["binary", "levels", "continuous"]
    labels: list[Hashable]
    values: list[Any]  # in the file's own coding: (no, yes), the levels, or (least, greatest)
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

    def at(self, rows: slice) -> NDArray[np.float32]:
        """The answers on some rows of the stack."""
        return self.y[:, rows.start - self.rows.start : rows.stop - self.rows.start]

    def variance(self, mean: Floats, spread: Floats) -> Floats:
        """Each answer's variance about its `mean`: binomial, or `spread`² for an amount."""
        return np.where(self.continuous[:, None], spread[:, None] ** 2, mean * (1 - mean))


def read_target(parts: Sequence[pd.Series], kind: str | None) -> tuple[Target, NDArray[Any]]:
    """A target's description, and its (labels, rows) answers."""
    name = parts[0].name
    if kind != "continuous" and all(part.dtype in (np.int64, np.int8, bool) for part in parts):
        flags = np.concatenate([part.to_numpy() for part in parts])
        if flags.min() >= 0 and flags.max() <= 1:  # most targets, and nothing to look up
            values = np.array([0, 1], flags.dtype).tolist()
            return Target(name, "binary", [name], values), flags[None]
    answers = read_answers(parts, kind)
    if np.all(answers.codes < 0 if isinstance(answers, Levels) else np.isnan(answers)):
        raise InputError(f"Target {name!r} is empty. Leave it out.")
    if not isinstance(answers, Levels):
        centre, scale = float(np.nanmean(answers)), float(np.nanstd(answers)) or 1.0
        limits = [np.nanmin(answers), np.nanmax(answers)]
        target = Target(name, "continuous", [name], limits, centre, scale)
        return target, ((answers - centre) / scale)[None]
    values = answers.values
    _check_coding(name, answers, [len(part) for part in parts])
    if set(answers.keys) <= YES | NO:
        said = {key in YES: value for key, value in zip(answers.keys, values)}
        target = Target(name, "binary", [name], [said.get(False), said.get(True)])
        rows = np.array([[key in YES for key in answers.keys]])
    else:
        target = Target(name, "levels", [f"{name}={level}" for level in answers.names], values)
        rows = np.eye(len(values), dtype=bool)
    return target, np.c_[rows, np.full(len(rows), np.nan)].astype(np.float32)[:, answers.codes]


def _check_coding(name: Hashable, answers: Levels, sizes: list[int]) -> None:
    """Catch ticks whose blanks mean no, and a target that `both` codes in another way."""
    if len(answers.values) == 1 and answers.codes.min() < 0:
        warn(
            f"Target {name!r} is always {answers.names[0]!r} or blank, and a blank counts as not "
            "asked. If it means no, fill it in."
        )
    if len(sizes) == 1:
        return
    names = np.array(answers.names)
    one, other = (set(np.unique(codes)) - {-1} for codes in np.split(answers.codes, sizes[:1]))
    if one - other and other - one and len(one & other) < 2 and not set(answers.keys) <= YES | NO:
        raise InputError(
            f"Target {name!r} is coded {listing(names[sorted(one)])} in one file and "
            f"{listing(names[sorted(other)])} in another. Code it alike in both."
        )


def read_block(columns: Sequence[tuple[list[pd.Series], str | None]], rows: slice) -> Block:
    """The block of some targets, each given as its parts and its declared kind."""
    targets, answers, count = [], [], 0
    for parts, kind in columns:
        target, y = read_target(parts, kind)
        count += len(y)
        check_limit("target labels in one file", count, MAX_LABELS, "Name fewer targets.")
        targets.append(target)
        answers.append(y.astype(np.float32))
    block = Block(targets, np.concatenate(answers), rows)
    if not block.labels.is_unique:
        twice = block.labels[block.labels.duplicated()]
        raise InputError(f"Two targets would both be labelled {listing(twice)}. Rename one.")
    return block
