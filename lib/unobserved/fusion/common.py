"""The common variables, matched across the files, and the one design matrix made of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.errors import InputError, check_limit, listing, quote_cell, warn
from unobserved.core.levels import Levels
from unobserved.fusion.curves import hats, wild
from unobserved.fusion.targets import Question
from unobserved.numerics.arrays import Floats, Ints

MAX_TERMS = 1_000
MAX_DESIGN_CELLS = 1_000_000_000
GAP = "(missing)"


@dataclass(frozen=True)
class CommonVariable:
    """A common variable on every row of the stack.

    A gap is a level of its own. So a variable with `numbers` has levels too: present and missing.
    """

    name: Hashable
    levels: list[str]
    codes: NDArray[np.uint16]
    numbers: Floats | None = None
    ordered: bool = False  # its levels are counts, or an ordered categorical
    knots: Floats | None = None  # of the numbers' curve, if they have one

    @property
    def shape(self) -> str:
        return "levels" if self.numbers is None else "line" if self.knots is None else "curve"

    @property
    def terms(self) -> list[str]:
        """Its terms. The first level, or the first knot, has none."""
        knots = [] if self.knots is None else [f"{knot:.15g}" for knot in self.knots[1:]]
        line = [str(self.name)] * (self.shape == "line")
        return line + [f"{self.name}={level}" for level in knots + self.levels[1:]]

    def binned(self, bins: int) -> tuple[Ints, list[str]]:
        """Codes and their names, with any numbers cut at their quantiles."""
        if self.numbers is None:
            return self.codes.astype(int), self.levels
        cuts = np.unique(np.nanquantile(self.numbers, np.arange(1, bins) / bins))
        ends = [f"{cut:,.0f}" if abs(cut) >= 1000 else f"{cut:.4g}" for cut in cuts]
        names = [f"up to {ends[0]}", *map(" to ".join, pairwise(ends)), f"over {ends[-1]}"]
        codes = np.where(self.codes, len(names), np.searchsorted(cuts, self.numbers))
        return codes, names + self.levels[1:]


@dataclass(frozen=True)
class CommonDesign:
    """`x` is (terms, rows): ones, then each variable's standardised line, curve or dummies."""

    x: NDArray[np.float32]
    terms: list[str]
    spans: list[slice]  # each variable's terms
    factors: list[slice]  # those of them that add up to 1 with an omitted first
    units: Floats  # turns the coefficients of `x` into those of the variables' own units


def read_variable(question: Question, *, robust: bool) -> CommonVariable:
    """If `robust`, a wild number, such as an age of 9999, is set apart with the gaps."""
    name, parts, answers = question.name, question.parts, question.read()
    if isinstance(answers, Levels):
        gaps = answers.codes < 0
        levels = answers.names + [GAP] * bool(gaps.any())
        codes = np.where(gaps, len(levels) - 1, answers.codes).astype(np.uint16)
        ordered = any(column.kind == "ordered" or column.quantity for column in question.columns)
        # Words on a scale come in the order of the alphabet, unless a categorical states another.
        in_order = question.columns[0].numeric or getattr(parts[0].dtype, "ordered", False)
        variable = CommonVariable(name, levels, codes, ordered=ordered and in_order)
    else:
        if robust and (far := wild(answers)).any():
            values = ", ".join(quote_cell(f"{value:.10g}") for value in np.unique(answers[far]))
            warn(
                f"In {far.sum():,} of {len(far):,} rows, {name!r} is far from all its other values "
                f"({values}). The models give those rows a level of their own, with any gaps."
            )
            answers = np.where(far, np.nan, answers)
        gaps = np.isnan(answers)
        levels = ["", GAP][: 1 + gaps.any()]
        variable = CommonVariable(name, levels, gaps.astype(np.uint16), answers)
    ends = {"left": slice(len(parts[0])), "right": slice(-len(parts[-1]), None)}
    seen = [
        np.flatnonzero(np.bincount(variable.codes[rows][~gaps[rows]])) for rows in ends.values()
    ]
    for side, present in zip(ends, seen):
        if not len(present):
            raise InputError(f"Common variable {name!r} is empty in the {side} file. Leave it out.")
    if not np.intersect1d(seen[0], seen[1]).size:
        left, right = (listing([variable.levels[code] for code in codes]) for codes in seen)
        raise InputError(
            f"Common variable {name!r} has no level in both files: the left has {left}, and the "
            f"right has {right}. Code it alike in both, or leave it out."
        )
    return variable


def combinations(columns: Sequence[np.ndarray]) -> Ints:
    """Number the distinct combinations of some codes, from 0."""
    cells = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        if cells.max() >= 2**36:
            cells = pd.factorize(cells)[0]
        cells = cells * (int(codes.max()) + 1) + codes
    return pd.factorize(cells)[0]


def build_design(variables: Sequence[CommonVariable]) -> CommonDesign:
    terms = ["Intercept", *(term for variable in variables for term in variable.terms)]
    count, size = len(terms), len(variables[0].codes)
    remedy = "Merge rare levels, or name fewer common variables."
    check_limit("terms made from the common variables", count, MAX_TERMS, remedy)
    check_limit("rows times terms", count * size, MAX_DESIGN_CELLS, remedy)
    x, units = np.empty((count, size), np.float32), np.eye(count)
    x[0] = 1
    spans = [slice(*ends) for ends in pairwise(np.cumsum([1, *(len(v.terms) for v in variables)]))]
    factors = []
    for variable, span in zip(variables, spans):
        numbers, term = variable.numbers, span.start
        dummies = slice(span.stop - len(variable.levels) + 1, span.stop)
        x[dummies] = variable.codes == np.arange(1, len(variable.levels), dtype=np.uint16)[:, None]
        if numbers is not None and variable.knots is not None:
            x[term : dummies.start] = hats(numbers, variable.knots)[1:]
        elif numbers is not None:
            centre, scale = np.nanmean(numbers), np.nanstd(numbers) or 1.0
            x[term] = np.nan_to_num((numbers - centre) / scale)
            units[term, [0, term]] = -centre / scale, 1 / scale
        factors.append(dummies if variable.shape == "line" else span)
    return CommonDesign(x, terms, spans, factors, units)
