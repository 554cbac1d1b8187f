"""The common variables, matched across the files, and the one design matrix made of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.errors import InputError, check_limit, listing
from unobserved.fusion.answers import Levels, read_answers
from unobserved.numerics.arrays import Floats, Ints

MAX_TERMS = 1_000
MAX_DESIGN_CELLS = 1_000_000_000
GAP = "(missing)"


@dataclass(frozen=True)
class Variable:
    """A common variable on every row of the stack.

    A gap is a level of its own. So a variable with `numbers` has levels too: present and missing.
    """

    name: Hashable
    levels: list[str]
    codes: NDArray[np.uint16]
    numbers: Floats | None = None
    ordered: bool = False  # its levels are counts, or an ordered categorical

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
class Design:
    """`x` is (terms, rows): ones, then each variable's standardised numbers and dummies."""

    x: NDArray[np.float32]
    terms: list[str]
    factors: list[slice]  # each variable's dummies; its first level has none
    units: Floats  # turns the coefficients of `x` into those of the variables' own units


def read_variable(parts: Sequence[pd.Series], kind: str | None) -> Variable:
    """A common variable from its column in each file, in the order of the stack."""
    name = parts[0].name
    answers = read_answers(parts, kind)
    if isinstance(answers, Levels):
        gaps = answers.codes < 0
        levels = answers.names + [GAP] * bool(gaps.any())
        codes = np.where(gaps, len(levels) - 1, answers.codes).astype(np.uint16)
        counted = kind is None and all(part.dtype.kind in "fiu" for part in parts)
        variable = Variable(
            name, levels, codes, ordered=counted or getattr(parts[0].dtype, "ordered", False)
        )
    else:
        gaps = np.isnan(answers)
        variable = Variable(name, ["", GAP][: 1 + gaps.any()], gaps.astype(np.uint16), answers)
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


def build_design(variables: Sequence[Variable]) -> Design:
    size = len(variables[0].codes)
    count = 1 + sum(len(v.levels) - (v.numbers is None) for v in variables)
    remedy = "Merge rare levels, or name fewer common variables."
    check_limit("terms made from the common variables", count, MAX_TERMS, remedy)
    check_limit("rows times terms", count * size, MAX_DESIGN_CELLS, remedy)
    x, units = np.empty((count, size), np.float32), np.eye(count)
    x[0] = 1
    terms, factors = ["Intercept"], []
    for variable in variables:
        if variable.numbers is not None:
            term = len(terms)
            centre, scale = np.nanmean(variable.numbers), np.nanstd(variable.numbers) or 1.0
            x[term] = np.nan_to_num((variable.numbers - centre) / scale)
            units[term, [0, term]] = -centre / scale, 1 / scale
            terms.append(str(variable.name))
        dummies = slice(len(terms), len(terms) + len(variable.levels) - 1)
        x[dummies] = variable.codes == np.arange(1, len(variable.levels), dtype=np.uint16)[:, None]
        terms += [f"{variable.name}={level}" for level in variable.levels[1:]]
        factors.append(dummies)
    return Design(x, terms, factors, units)
