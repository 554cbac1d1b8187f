"""Which columns are common variables, targets or the sampling design, and which have no role."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import InputError, listing, option, refuse, suggest
from unobserved.core.frames import find_column, find_columns, fold, match_name, to_numbers
from unobserved.core.levels import read_levels
from unobserved.core.sample import AUTO, Sample, read_sample
from unobserved.numerics.arrays import Floats

Names: TypeAlias = str | Iterable[Hashable] | None

_SMALL_GROUP = 10  # rows. A named group id with fewer is a household's, not a district's
_REASONS = {
    "row id": "an identifier",
    "group id": "an identifier of groups",
    "weight": "a survey weight",
    "date": "a date",
    "text": "free text",
    "empty": "empty",
}


@dataclass(frozen=True)
class Roles:
    columns: dict[str, Columns]  # by file
    common: list[Hashable]  # as the left file spells them
    targets: dict[str, list[Hashable]]  # by side
    samples: dict[str, Sample]  # by file
    unused: dict[str, str]  # column: why


def assign_roles(
    files: dict[str, pd.DataFrame],
    *,
    common: Names,
    targets: dict[str, Names],
    design: dict[str, Any],
    kinds: dict[Hashable, str],
) -> Roles:
    """`targets` is by side, and `design` holds the options `weights`, `cluster` and `strata`."""
    columns = _classify(files, kinds)
    stated = {role: _by_file(files, role, names) for role, names in design.items()}
    taken = {fold(n) for names in stated.values() for n in names.values() if n not in (None, AUTO)}
    named = {
        side: find_columns(files[side], names, what=f"{side} file")
        for side, names in targets.items()
        if names is not None
    }
    chosen = [] if common is None else find_columns(files["left"], common, what="left file")
    taken |= {fold(name) for names in named.values() for name in names}
    if twice := [name for name in chosen if fold(name) in taken]:
        raise InputError(f"{listing(twice)} cannot be both common and a target or the design.")
    _refuse_unfit(
        columns, {"left": chosen + named.get("left", []), "right": named.get("right", [])}
    )
    taken |= {fold(name) for name in chosen}

    # What the user has not named: each file's columns, by their name in any case.
    free = {side: {fold(n): n for n in files[side] if fold(n) not in taken} for side in targets}
    unused: dict[Hashable, str] = {}
    for side, names in free.items():
        for key, name in names.items():
            if not columns[side][name].modelled:
                unused[free["left"].get(key, name)] = _REASONS[columns[side][name].kind]
    shared = [n for key, n in free["left"].items() if key in free["right"] and n not in unused]
    if common is None:
        chosen = shared
    else:
        unused |= dict.fromkeys(shared, "in both files, but not common")
    if not chosen:
        need = "The files need a common variable, such as age, under one name in both."
        hint = f" Left out: {listing(unused)}. If one of them is, say so in kinds."
        raise InputError(need + hint if unused else need)
    guessing = common is None or len(named) < 2
    for side, other in (("left", "right"), ("right", "left")):
        own = [n for key, n in free[side].items() if key not in free[other] and n not in unused]
        if not named.setdefault(side, own):
            raise InputError(
                f"The {side} file has no target: no column that the other file lacks, but for "
                f"identifiers, dates and free text. Name its targets with {side}_targets."
            )

    unweighted = [side for side in free if stated["weights"][side] == AUTO]
    _refuse_possible_weights([(columns[s], free[s].values(), named[s]) for s in unweighted])
    samples = {}
    for side, found in columns.items():
        options = {role: names[side] for role, names in stated.items()}
        samples[side] = _sample(found, options, taken, named.get(side, named["left"]), side)
    used = {fold(name) for sample in samples.values() for name in sample.names.values()}
    unused = {name: why for name, why in unused.items() if fold(name) not in used}
    if guessing:
        for side, names in free.items():
            _warn_left_out(columns[side], [n for key, n in names.items() if key not in used])
    return Roles(columns, chosen, named, samples, {str(n): why for n, why in unused.items()})


def declared_kinds(kinds: Kinds, categorical: Names, continuous: Names) -> dict[Hashable, str]:
    """One mapping from the three options that say what columns are."""
    if isinstance(kinds, pd.DataFrame) and "kind" in kinds:
        kinds = kinds["kind"].to_dict()
    if not isinstance(kinds, dict | None):
        example = option("kinds", {"region": "code"})
        raise InputError(f"kinds must map columns to kinds, as in {example}.")
    declared = dict(kinds or {})
    for kind, names in (("category", categorical), ("amount", continuous)):
        for name in [names] if isinstance(names, str) else () if names is None else names:
            if declared.setdefault(match_name(name, declared) or name, kind) != kind:
                raise InputError(f"{name!r} is declared as two different kinds. Keep one.")
    return declared


def _classify(files: dict[str, pd.DataFrame], kinds: dict[Hashable, str]) -> dict[str, Columns]:
    """Each file's columns. A declared kind holds in every file that has the column."""
    known = [name for table in files.values() for name in table]
    refuse(
        f"No file has a column {name!r}. {suggest(name, known)}"
        for name in kinds
        if fold(name) not in map(fold, known)
    )
    return {
        side: Columns(table, {n: k for n, k in kinds.items() if fold(n) in map(fold, table)})
        for side, table in files.items()
    }


def _by_file(files: dict[str, pd.DataFrame], role: str, given: Any) -> dict[str, Hashable | None]:
    """Each file's column for one of the design's options."""
    names = list(given) if isinstance(given, list | tuple) else [given] * len(files)
    names = names * len(files) if len(names) == 1 else names
    choices = f"a list with a name or None for each of {listing(files)}"
    if len(names) != len(files) or not all(isinstance(name, Hashable) for name in names):
        raise InputError(f"{role} must be the name of a column, or {choices}.")
    try:
        return {
            side: name if name in (None, AUTO) else find_column(table, name, what=f"{side} file")
            for (side, table), name in zip(files.items(), names)
        }
    except InputError as error:
        raise InputError(f"{error} {role} may be {choices}.") from None


def _refuse_unfit(columns: dict[str, Columns], named: dict[str, list[Hashable]]) -> None:
    """Refuse a named target or common variable that plainly is an id, a weight or free text."""
    problems = []
    for side, names in named.items():
        for column in (columns[side][name] for name in names):
            cells = columns[side].table[column.name]
            if column.modelled or column.kind in ("empty", "date") or not column.sure:
                continue
            if column.kind == "group id" and len(cells) >= _SMALL_GROUP * cells.nunique():
                continue
            if column.kind == "row id" and "serial" in column.evidence:  # 1 to n may be a variable
                continue
            remedy = option("kinds", {column.name: "amount" if column.numeric else "category"})
            problems.append(
                f"{column.name!r} is {_REASONS[column.kind]} ({column.evidence}), so it cannot be "
                f"a target or a common variable. Leave it out or, if it is not, use {remedy}."
            )
    refuse(problems)


def _warn_left_out(found: Columns, names: list[Hashable]) -> None:
    """But nobody expects a serial number, an empty column or their own choice among the targets."""
    left_out = [found[n] for n in names if not found[n].modelled and n not in found.declared]
    found.refuse_unsure(each.name for each in left_out)
    doubted = [each for each in left_out if each.kind not in ("row id", "empty") or not each.sure]
    found.warn_left_out([each.name for each in doubted], of="the fusion")


def _refuse_possible_weights(
    files: list[tuple[Columns, Iterable[Hashable], list[Hashable]]],
) -> None:
    """Of each file's columns that nobody named, refuse any that may be a weight, if it matters."""
    doubts: dict[Hashable, str] = {}
    example: list[Hashable] = []  # of one file with several
    for found, unnamed, targets in files:
        maybe = [n for n in unnamed if found[n].kind == "amount" and not found[n].sure]
        if not maybe:
            continue
        answers = _some_answers(found, [n for n in targets if n not in maybe])
        weights = to_numbers(found.table[maybe]).T
        own = [n for n, w in zip(maybe, weights) if any(_moves(w, y) for y in answers.values())]
        doubts |= {name: found[name].evidence for name in own}
        example = own if len(own) > 1 else example
    if doubts:
        choice = f" and choose one, as in {option('weights', example[-1])}" if example else ""
        why = "; ".join(dict.fromkeys(doubts.values()))
        yes, no = (option("kinds", dict.fromkeys(doubts, kind)) for kind in ("weight", "amount"))
        raise InputError(
            f"{listing(doubts)} may hold survey weights ({why}), and weighting would change the "
            f"answers. If so, use {yes}{choice}. If not, use {no}."
        )


def _moves(weights: Floats, answers: Floats) -> bool:
    """Whether weighting moves a mean by more than half of its standard error."""
    seen = np.isfinite(weights + answers)
    w, y = weights[seen], answers[seen]
    return bool(w.any() and abs(np.average(y, weights=w) - y.mean()) > y.std() / len(y) ** 0.5 / 2)


def _some_answers(found: Columns, targets: list[Hashable]) -> dict[Hashable, Floats]:
    """Up to twenty targets as numbers, with one level standing for a target that has several."""
    answers = {}
    for name in (name for name in targets[:: 1 + len(targets) // 20] if name in found.table):
        if found[name].numeric:
            answers[name] = to_numbers(found.table[[name]])[:, 0]
        else:
            codes = read_levels(found.table[name], limit=None, quiet=True).codes
            answers[name] = np.where(codes < 0, np.nan, codes == 0)
    return answers


def _sample(
    found: Columns, options: dict[str, Any], taken: set[str], targets: list[Hashable], side: str
) -> Sample:
    """One file's design. A cluster is looked for by the likeness of its rows in the `targets`."""
    table = found.table.copy(deep=False)
    spare = [name for name in table if fold(name) not in taken and not found[name].modelled]
    grouped = any(found[name].kind == "group id" for name in spare)
    responses = _some_answers(found, targets) if grouped else {}
    for name, values in responses.items():
        table[name] = values
    return read_sample(
        table,
        **options,
        kinds=found.declared,
        responses=responses,
        taken=set(table) - set(spare),
        what=f"{side} file",
    )
