"""Audiences defined by several answers, and the people whom several media reach between them.

Each is a new yes/no target, worked out from the answers in its own file and given its own logit.
Its residual is regressed on its side's other residuals, and so inherits their dependence.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.errors import InputError, check_choice
from unobserved.core.frames import find_name, match_name, to_numbers
from unobserved.core.levels import level_codes, read_levels
from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.learners import fit_side
from unobserved.fusion.methods import Dependence, shifted
from unobserved.fusion.models import Models, SideModel
from unobserved.fusion.tables import Tables
from unobserved.fusion.targets import Block, Target
from unobserved.numerics.arrays import Floats

Answers: TypeAlias = Mapping[Any, Any]


def audience_block(surveys: Surveys, audience: Hashable | Answers) -> Block:
    """A block with one label: a left target's, or that of the people who gave some answers."""
    left = surveys.left
    if not isinstance(audience, Mapping):
        label = find_name(audience, left.labels, "The left targets include no")
        at = list(left.labels).index(label)
        target = left.targets[left.owner[at]]
        kind = "binary" if target.kind == "levels" else target.kind
        return Block([replace(target, kind=kind, labels=[label])], left.y[[at]], left.rows)
    if not audience:
        raise InputError("An audience needs an answer, as in {'car': 'yes', 'age': {'max': 34}}.")
    met = np.array([_meets(surveys, name, wanted) for name, wanted in audience.items()])
    # A gap counts as the rate among those who answered, and whom no other answer rules out.
    weights, filled = surveys.weights[left.rows], met.copy()
    for at, own in enumerate(met):
        peers = weights * ~np.isnan(own) * ~(np.delete(met, at, axis=0) == 0).any(axis=0)
        filled[at, np.isnan(own)] = np.nan_to_num(own) @ peers / max(peers.sum(), 1e-300)
    name = " & ".join(_spell(name, wanted) for name, wanted in audience.items())
    if not (members := filled.prod(axis=0)) @ weights:
        raise InputError(f"Nobody in the left file is in the audience {name}. Widen it.")
    return Block([Target(name, "binary", [name])], members[None].astype(np.float32), left.rows)


def _meets(surveys: Surveys, name: Hashable, wanted: Any) -> Floats:
    """For each row with left answers: 1 if it gave one that is wanted, 0 if not, NaN for a gap."""
    known = [t.name for t in surveys.left.targets] + [v.name for v in surveys.variables]
    name = find_name(name, known, "The left targets and common variables include no")
    parts = [
        pd.Series(np.nan, table.index, name=name) if found is None else table[found]
        for side, table in surveys.tables.items()
        if side != "right"
        for found in [match_name(name, table.columns)]
    ]
    if isinstance(wanted, Mapping):
        for end in wanted:
            check_choice(f"An end of the range of {name!r}", end, ("min", "max"))
        ends = pd.DataFrame({name: [wanted.get("min"), wanted.get("max")]})
        (least,), (most,) = to_numbers(ends)
        values = np.concatenate([to_numbers(part.to_frame())[:, 0] for part in parts])
        return np.where(np.isnan(values), np.nan, ~((values < least) | (values > most)))
    levels = read_levels(*parts, limit=None, quiet=True)
    choices = list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]
    try:
        codes = level_codes(pd.Series(choices, name=name, dtype=object), levels.values)
    except InputError:
        raise InputError(
            f"Nobody's {name!r} is {wanted!r}. Give answers as the left file spells them, or a "
            "range such as {'min': 25, 'max': 34}."
        ) from None
    return np.where(levels.codes < 0, np.nan, np.isin(levels.codes, codes))


def _spell(name: Hashable, wanted: Any) -> str:
    if isinstance(wanted, Mapping):
        signs = {"min": "≥", "max": "≤"}
        return " & ".join(f"{name}{signs[end]}{value}" for end, value in wanted.items())
    choices = wanted if pd.api.types.is_list_like(wanted) else [wanted]
    return f"{name}={' or '.join(map(str, choices))}"


def reached_block(models: Models, media: list[int], units: Floats, at_least: int) -> Block:
    """Whether each respondent has `at_least` so many exposures from the first one, two, … media.

    A medium's audience sees every unit of it, and part of a unit is that chance of seeing one more.
    """
    model, block = models.right, models.right.block
    fitted = np.hstack([model.predict(rows)[media] for rows in chunks(block.rows)])
    answers = np.where(np.isnan(block.y[media]), fitted, block.y[media])
    nothing = (-block.each("centre") / block.each("scale")).astype(np.float32)[media, None]
    seen = np.where(block.continuous[media, None], answers > nothing, answers)
    # The chances of 0, 1, … exposures, short of `at_least`.
    short, reached = np.eye(at_least, 1) * np.ones(seen.shape[1]), []
    for chance, count in zip(seen, units):
        whole, part = int(count), count % 1
        more = (1 - part) * _later(short, whole) + part * _later(short, whole + 1)
        short = (1 - chance) * short + chance * more
        reached.append(1 - short.sum(axis=0))
    targets = [Target(at, "binary", [at]) for at in range(len(media))]
    return Block(targets, np.clip(reached, 0, 1).astype(np.float32), block.rows)


def _later(chances: Floats, steps: int) -> Floats:
    steps = min(steps, len(chances))
    return np.r_[np.zeros_like(chances[:steps]), chances[: len(chances) - steps]]


@dataclass(frozen=True)
class _Inherited:
    parent: Dependence
    left: Floats  # the regression of the new residuals on the old
    right: Floats

    @property
    def shift(self) -> Floats:
        return self.left @ self.parent.shift @ self.right.T

    def errors(self, draws: int, rng: np.random.Generator) -> NDArray[np.float32]:
        left, right = self.left.astype(np.float32), self.right.astype(np.float32)
        return np.matmul(left @ self.parent.errors(draws, rng), right.T)


def derive(tables: Tables, left: Block, right: Block | None = None) -> Tables:
    """The tables of some new left targets against new right ones, or against the old."""
    old = tables.models
    surveys = replace(old.surveys, left=left, right=right or old.surveys.right)
    fits = [
        model if block is None else fit_side(surveys, block)
        for model, block in ((old.left, left), (old.right, right))
    ]
    models = Models(surveys, *fits)
    slopes = _regression(models.left, old.left), _regression(models.right, old.right)
    estimation = shifted(models, _Inherited(tables.estimation.dependence, *slopes))
    if not tables.estimation.shifted:
        estimation = replace(estimation, moments=models.moments, shifted=False)
    return replace(tables, models=models, estimation=estimation)


def _regression(new: SideModel, old: SideModel) -> Floats:
    if new is old:
        return np.eye(len(old.block.y))
    sums, pairs = np.zeros((2, len(new.block.y), len(old.block.y)))
    for rows in chunks(old.block.rows):
        (a, seen_a), (b, seen_b), w = new.residuals(rows), old.residuals(rows), old.weights[rows]
        sums += (a * w) @ b.T
        pairs += (seen_a * w) @ seen_b.T
    units = old.standardised
    covariance = sums / np.maximum(pairs, 1e-300) @ units.forward.T
    return np.linalg.solve(units.correlation, covariance.T).T @ units.forward
