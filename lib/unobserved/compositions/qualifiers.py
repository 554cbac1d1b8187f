"""Columns that qualify the results beside them: `<` or `U` where a number is only a limit.

Each is folded into its results, which then read as if they had been written `<0.5`. In a wide
table it is paired with its part by its name or, failing that, by its place.
"""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.cells import Cell, holds_numbers, read_cells
from unobserved.core.errors import InputError, listing, option, quote_cell, warn
from unobserved.core.frames import find_column, fold
from unobserved.numerics.arrays import Floats, Ints

Qualifiers: TypeAlias = Mapping[Any, Any] | None

# The words of a heading, in lower case.
_ABBREVIATED = r"l?lo[dqr]|[mi]?[dr]l|pql"
LIMIT = rf"{_ABBREVIATED}|(method)?(detection|reporting)?limit"
_QUALIFIER = r"q|qual(ifier)?s?|fl(a?gs?)?|sign|op(erator)?|prefix|modifier|remarks?|rmk|notes?"
_CENSORED = r"cen|cens|censor\w*|nd|nondetects?|non|bdl|below"  # yes means below the limit
_DETECTED = r"det|detect(ed|s)?"  # no does
_FILLER = r"d|is|lab|result|value|code|detection|reporting|method"
# The marks under it.
_BELOW = r"<=?|≤|lt|less than|([a-z][ ,;/]+)*[jb]?u[jbhx*]?([ ,;/]+[a-z*])*"
_ABOVE = r">=?|≥|gt|greater than"
_MEASURED = r"=|-|ok|detect(ed)?|([jbdeh][-+ ,;/]*)+"  # estimated, in the blank, diluted and so on
_YES, _NO = r"1(\.0)?|t|true|y|yes", r"0(\.0)?|f|false|n|no"
_PAST = [Cell.BELOW, Cell.ABOVE]
_MOST_MARKS = 30  # a column with more distinct cells is no qualifier


def qualified(
    results: pd.Series,
    marks: Iterable[pd.Series],
    limits: pd.Series | None,
    scale: Floats | float = 1.0,
) -> np.ndarray:
    """Each result times `scale`: a number or, if it is past a limit, text such as <0.5.

    A zero, or a non-detect with no number of its own, lies below its row's cell of `limits`.
    """
    cells = read_cells(results)
    kind, value = cells.kind.copy(), cells.value.copy()
    for column in marks:
        said = _meanings(column)
        _check_unknown(column, said, np.where(kind == Cell.NUMBER, value, np.nan))
        kind = np.where(np.isin(said, _PAST) & (kind != Cell.WORD), said, kind)
    if limits is not None:
        limit = read_cells(limits).value
        unstated = (((kind == Cell.BELOW) & np.isnan(value)) | (value == 0)) & (limit > 0)
        kind[unstated], value[unstated] = Cell.BELOW, limit[unstated]
    value = np.where(np.isin(kind, _PAST), abs(value), value) * scale
    written = np.where(kind == Cell.WORD, results.to_numpy(object), value)
    for side, sign in zip(_PAST, "<>"):
        written[kind == side] = [f"{sign}{v if v > 0 else 'limit'}" for v in value[kind == side]]
    return written


def is_qualifier(column: pd.Series, results: Iterable[Hashable] = ()) -> bool:
    """Whether a column's marks, with its heading, show it to qualify some of the `results`.

    A bare < speaks for itself. U may be a sex, ND a state and 1 anything, so they need a heading
    that says qualifier, says nothing, or repeats a result's.
    """
    words, stem = _words(column.name), _stem(column.name)
    headed = _has(words, _QUALIFIER)
    answers = words[:1] == ["d"] or _has(words[words[:1] == ["nd"] :], f"{_CENSORED}|{_DETECTED}")
    textual = column.dtype.kind == "O" or not column.count()
    if not (headed or answers or textual):
        return False
    if len(marks := column.dropna().astype("str").drop_duplicates()) > _MOST_MARKS:
        return False
    marks = _spelt(marks)
    stems = [_stem(name) for name in results if name != column.name]
    if len(marks) and marks.str.fullmatch(f"{_YES}|{_NO}").all():
        named = any(stem <= each for each in stems) if stem else words != ["d"]
        return (headed or answers) and named
    if not np.isnan(read_cells(marks).value).all():
        return False
    if headed or marks.str.fullmatch("[<>≤≥]=?").any():
        return True
    known = _meanings(marks) != Cell.WORD
    return (not stem or stem in stems) and known.sum() >= len(marks) / 2


def pair_qualifiers(table: pd.DataFrame, given: Qualifiers) -> dict[Hashable, Hashable | None]:
    """Each qualifier in a wide table, with the column that it qualifies, if any."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"qualifiers must pair columns, as {option('qualifiers', {'Q': 'As'})}.")
    pairs = {
        find_column(table, name): None if part is None else find_column(table, part)
        for name, part in (given or {}).items()
    }
    numeric = [name for name, column in table.items() if holds_numbers(column)]
    filled = [name for name in numeric if table[name].notna().any()]
    found = [name for name in table if name not in pairs and is_qualifier(table[name], filled)]
    results = [name for name in numeric if name not in [*found, *pairs] and not _is_limit(name)]
    unnamed = []
    for name in found:
        if (part := _namesake(name, results)) is not None:
            pairs[name] = part
        elif np.isin(_meanings(table[name]), _PAST).any():
            unnamed.append(name)
    free = [name for name in results if name not in pairs.values()]
    return pairs | _by_place(table, unnamed, free, dict(given or {}))


def with_qualifiers(table: pd.DataFrame, pairs: dict[Hashable, Hashable | None]) -> pd.DataFrame:
    """A wide table with its qualifiers, and any columns such as As_LOD, folded into the results."""
    others = [name for name in table if name not in pairs and not _is_limit(name)]
    limits = {_namesake(name, others): table[name] for name in table if _is_limit(name)}
    folded = table.copy(deep=False)
    for part in {*pairs.values(), *limits} - {None}:
        if holds_numbers(table[part]) or table[part].isna().all():
            marks = [table[name] for name in pairs if pairs[name] == part]
            cells = qualified(table[part], marks, limits.get(part))
            folded[part] = pd.Series(cells, table.index).infer_objects()
    return folded


def _meanings(column: pd.Series) -> Ints:
    """The kind of cell that each mark makes of its result: a `WORD`, if the mark is not known."""
    codes, levels = column.factorize()
    marks, words = _spelt(pd.Series(levels)), _words(column.name)
    kind = read_cells(marks).kind
    kind[kind == Cell.NUMBER] = Cell.WORD
    patterns = {f"{_MEASURED}|{_NO}": Cell.NUMBER, _BELOW: Cell.BELOW, _ABOVE: Cell.ABOVE}
    if (words[:1] == ["d"] or _has(words, _DETECTED)) and not _has(words, "non|not"):
        patterns |= {_YES: Cell.NUMBER, _NO: Cell.BELOW}
    elif _has(words, f"{_CENSORED}|not"):
        patterns |= {_YES: Cell.BELOW}
    for pattern, meaning in patterns.items():
        kind[marks.str.fullmatch(pattern).to_numpy()] = meaning
    return np.append(kind, Cell.GAP)[codes]


def _check_unknown(column: pd.Series, said: Ints, values: Floats) -> None:
    """Refuse unknown marks on what look like limits, and warn of any others."""
    unknown, ends = (said == Cell.WORD) & ~np.isnan(values), pd.Series(values).agg(["min", "max"])
    for mark in (marks := column[unknown].unique()):
        own = unknown & column.isin([mark]).to_numpy()
        if own.sum() > 1 and np.isin(values[own], ends).mean() > 0.5:
            raise InputError(
                f"Column {column.name!r} has the mark {quote_cell(mark)}, which is not known, "
                "beside numbers that look like a limit. Write it as < or > if they are, or give "
                f"{option('qualifiers', {column.name: None})} if they were measured."
            )
    if len(marks):
        warn(
            f"Column {column.name!r} has marks such as {quote_cell(marks[0])}, which is not known, "
            "so their results count as measured. Write < or > beside any that are limits."
        )


def _by_place(
    table: pd.DataFrame, names: list[Hashable], results: list[Hashable], given: dict[Any, Any]
) -> dict[Hashable, Hashable]:
    """Pair qualifiers with the results that all of them precede, or that all of them follow."""
    if not names:
        return {}
    padded = [None, *table.columns, None]
    sides = [{name: padded[padded.index(name) + step] for name in names} for step in (1, -1)]
    possible = [side for side in sides if set(side.values()) <= set(results)]
    if len(possible) == 1 and len(names) > 1:
        return possible[0]
    likely = [side for side in possible if all(_are_limits(table[side[n]], table[n]) for n in side)]
    if len(likely) == 1:
        return likely[0]
    guesses = possible or [dict.fromkeys(names, "its part")]
    remedies = " or ".join(option("qualifiers", given | side) for side in guesses)
    raise InputError(
        f"It is unclear whose results are marked as past a limit in {listing(names)}. Say which, "
        f"as in {remedies}, or that none are: {option('qualifiers', given | dict.fromkeys(names))}."
    )


def _are_limits(results: pd.Series, marks: pd.Series) -> bool:
    """Whether nearly all the marked results are blank, or share a few values beyond the rest."""
    values, said = pd.Series(read_cells(results).value), _meanings(marks)
    if values.nunique() < 3:
        return False
    fits = []
    for side, sign in zip(_PAST, (1, -1)):
        marked, rest = sign * values[said == side], sign * values[~np.isin(said, _PAST)]
        shared = marked.duplicated(keep=False) | (len(marked) == 1)
        fits += list(marked.isna() | (shared & (marked <= rest.quantile(0.1))))
    return bool(np.mean(fits) >= 0.8)


def _namesake(name: Hashable, results: list[Hashable]) -> Hashable | None:
    """The one column of results that a heading names: As_ppm, for As_flag."""
    stem = _stem(name)
    same = [each for each in results if stem and _stem(each) == stem]
    longer = [each for each in results if stem and _stem(each) > stem]
    found = same or [each for each in longer if not _has(_words(each), "err|error|sd|se|rsd|unc")]
    return found[0] if len(found) == 1 else None


def _is_limit(name: Hashable) -> bool:
    """Whether a heading is such as As_LOD. A credit limit is none."""
    words = _words(name)
    return len(words) > 1 and (_has(words, _ABBREVIATED) or "detection limit" in " ".join(words))


def _stem(name: Hashable) -> set[str]:
    """The words of a heading that name a part. Nd is one, unless it follows another."""
    known = "|".join([_QUALIFIER, LIMIT, _CENSORED, _DETECTED, _FILLER])
    words = _words(name)
    return {word for word in words if not re.fullmatch(known, word)} | ({"nd"} & set(words[:1]))


def _words(name: Hashable) -> list[str]:
    """A heading's words, without what a reader adds to one that is blank or repeated."""
    bare = re.sub(r"^(column|Unnamed:) \d+$|( \(\d+\)|\.\d+)$", "", str(name))
    return re.findall(r"[^\W_]+", fold(re.sub(r"(?=Q$|Qual|Flag|Cen|LOD|MDL)", " ", bare)))


def _has(words: list[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)


def _spelt(marks: pd.Series) -> pd.Series:
    return marks.astype(object).map(fold).astype("str")
