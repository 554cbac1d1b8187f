"""From the user's files to one stack of rows: the left file, any rows with both, the right file."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, listing, warn
from unobserved.core.frames import as_table, find_column, match_name
from unobserved.core.levels import level_name
from unobserved.core.sample import Sample
from unobserved.fusion.common import (
    MAX_TERMS,
    CommonDesign,
    CommonVariable,
    build_design,
    combinations,
    read_variable,
)
from unobserved.fusion.curves import choose_knots
from unobserved.fusion.roles import Names, Roles, assign_roles
from unobserved.fusion.targets import Block, Question, read_block
from unobserved.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Surveys:
    """The stack. Left targets cover its head and right ones its tail, overlapping on `both`."""

    variables: list[CommonVariable]
    design: CommonDesign
    weights: Floats  # with a mean of 1 in each file
    left: Block
    right: Block
    tables: dict[str, pd.DataFrame]  # the files as they were given, in the order of the stack
    samples: dict[str, Sample]  # and their designs
    unused: dict[str, str]  # column: why

    @property
    def rows(self) -> slice:
        return slice(0, len(self.weights))

    @property
    def both(self) -> slice:
        return slice(self.right.rows.start, self.left.rows.stop)

    @property
    def files(self) -> dict[str, slice]:
        """The rows of each file that was given."""
        first, last = self.both.start, self.both.stop
        files = {"left": slice(0, first), "both": self.both, "right": slice(last, self.rows.stop)}
        return {name: files[name] for name in self.tables}

    @cached_property
    def sample(self) -> Sample:
        """The design of the whole stack.

        A cluster's label means the same in every file, since two surveys may share their sampling
        units. Where labels agree only by chance, joining the clusters costs little.
        """
        labels: dict[str, list[Any]] = {"cluster": [], "strata": []}
        for side, table in self.tables.items():
            names = self.samples[side].names
            # A file with no design is a stratum, and a row with no cluster is its own.
            default = {"cluster": None, "strata": None if "cluster" in names else f"{side} file"}
            for role, parts in labels.items():
                filler = np.full(len(table), default[role], object)
                parts.append(table[names[role]] if role in names else filler)
        cluster, strata = (_codes(parts) for parts in labels.values())
        cluster[cluster < 0] = cluster.max() + 1 + np.arange(np.sum(cluster < 0))
        strata = pd.factorize(strata)[0]
        return Sample(len(strata), self.weights, combinations([cluster, strata]), strata)


def _codes(parts: list[Any]) -> Ints:
    """One numbering of several files' labels, with −1 for none."""
    codes, labels = pd.factorize(np.concatenate([np.asarray(part, object) for part in parts]))
    return np.r_[pd.factorize(pd.Series(map(level_name, labels), dtype=object))[0], -1][codes]


def chunks(rows: slice, size: int = 2048) -> Iterator[slice]:
    """Runs of rows short enough that the work on each stays in the processor's cache."""
    return (slice(at, min(at + size, rows.stop)) for at in range(rows.start, rows.stop, size))


def read_surveys(
    left: pd.DataFrame,
    right: pd.DataFrame,
    both: pd.DataFrame | None,
    *,
    common: Names,
    targets: dict[str, Names],
    design: dict[str, Any],
    kinds: dict[Hashable, str],
    curves: bool,
) -> Surveys:
    """Give each column its role, and read it."""
    given = {"left": left, "right": right} | ({} if both is None else {"both": both})
    files = {side: as_table(table, what=f"{side} file") for side, table in given.items()}
    roles = assign_roles(files, common=common, targets=targets, design=design, kinds=kinds)
    tables = {s: files[s].copy(deep=False) for s in ("left", "both", "right") if s in files}
    samples = {side: roles.samples[side] for side in tables}
    weights = np.concatenate(
        [np.ones(each.rows) if each.weights is None else each.weights for each in samples.values()]
    )
    variables = [
        read_variable(_common(roles, list(tables), n), robust=curves) for n in roles.common
    ]
    blocks = (
        read_block(_targets(roles, "left"), slice(0, len(weights) - len(files["right"]))),
        read_block(_targets(roles, "right"), slice(len(files["left"]), len(weights))),
    )
    if curves and (numeric := sum(each.numbers is not None for each in variables)):
        most = (MAX_TERMS - 1 - sum(len(each.terms) for each in variables)) // numeric
        variables = [
            each
            if each.numbers is None
            else replace(each, knots=choose_knots(each.numbers, blocks, weights, most))
            for each in variables
        ]
    terms = build_design(variables)
    surveys = Surveys(variables, terms, weights, *blocks, tables, samples, roles.unused)
    _check_answers(surveys)
    return surveys


def _common(roles: Roles, sides: list[str], name: Hashable) -> Question:
    found = [roles.columns[side] for side in sides]
    names = [find_column(each.table, name, what=f"{s} file") for s, each in zip(sides, found)]
    if len(spellings := dict.fromkeys(names)) > 1:
        warn(f"Columns {listing(spellings)} were taken as the same common variable.")
    parts = [each.table[name] for each, name in zip(found, names)]
    columns = [found[at][names[at]] for at in (0, -1)]
    return Question(parts, columns, names[0] in found[0].declared)


def _targets(roles: Roles, side: str) -> Iterator[Question]:
    """Each target's column in its file and in `both`."""
    found, names = roles.columns[side], roles.targets[side]
    extras: list[list[pd.Series]] = [[] for _ in names]
    if "both" in roles.columns:
        both = roles.columns["both"].table
        there = [match_name(name, both.columns) for name in names]
        absent = [name for name, match in zip(names, there) if match is None]
        if len(absent) == len(names):
            raise InputError(
                f"The both file has none of the {side} targets, such as {listing(names, most=3)}. "
                "It must hold respondents who answered both sets of questions."
            )
        if absent:
            warn(f"The both file lacks {listing(absent)}, whose dependence is inferred.")
        gaps = pd.Series(np.nan, index=both.index)
        extras = [[(gaps if m is None else both[m]).rename(n)] for n, m in zip(names, there)]
    for name, extra in zip(names, extras):
        parts = [found.table[name], *extra] if side == "left" else [*extra, found.table[name]]
        yield Question(parts, [found[name]], name in found.declared)


def _check_answers(surveys: Surveys) -> None:
    """Refuse a target, or a `both` file, whose every answer is a gap or has no weight."""
    weighed, rows = surveys.weights > 0, surveys.both
    answered = weighed[rows].copy()
    for block in (surveys.left, surveys.right):
        if block.has_gaps:
            empty = [np.isnan(y[weighed[block.rows]]).all() for y in block.y]
            if any(empty):
                raise InputError(
                    f"Only rows of weight 0 answered {listing(block.labels[empty])}. Leave it out."
                )
            answered &= ~np.isnan(block.at(rows)).all(axis=0)
    if len(answered) and not answered.any():
        raise InputError("No row of the both file has answers on both sides. Leave the file out.")
