"""Numbers that stand for missing, such as −99.99, and the remedy for all that may mean missing.

A number is suspected when it is spelt like a code, lies at an end of its column, and stands apart
from the rest. So 99 among scores that run to 100 passes, and 99 among answers of 1 to 5 does not.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from unobserved.core.errors import option, quote_cell
from unobserved.core.frames import fold
from unobserved.core.names import name_hint
from unobserved.numerics.arrays import Floats
from unobserved.tables.options import Log, Options, counted

_CODE = re.compile(
    r"-?(9+[5-9]|9+\.9+|88+|77+|[789]|9(\.9+)?e\+\d+|1e\+[23]\d|3\.40\d*e\+38)|-(666+|3276[78]|1)"
)


#: The labels and words by which a survey records that it has no answer.
NO_ANSWER = re.compile(
    r"(?i)[\W\d]*(refus\w+|.*(don.?t|do not) know|d\.?k|n\.?/?a|no (answer|response|data)|missing"
    r"|not (applicable|asked|answered|stated|ascertained|available|known|in universe)|niu|unknown"
    r"|inap\w*|skip\w*|prefer not.*|declined|keine angabe|wei(ß|ss) nicht|verweigert|ne sait pas"
    r"|no (sabe|contesta))\b.*"
)


def code_numbers(codes: Sequence[str | float]) -> list[float]:
    """Those of the user's missing codes that are numbers."""
    if not codes:
        return []
    return pd.to_numeric(pd.Series(list(codes), dtype=object), errors="coerce").dropna().tolist()


def check_codes(
    table: pd.DataFrame, options: Options, log: Log, labelled: Mapping[str, Collection[float]]
) -> None:
    """Add a problem for any undeclared codes. A `labelled` number needs no special spelling."""
    genuine, found = code_numbers(options.genuine), {}
    for name, column in table.items():
        if column.dtype.kind in "fi":
            values = np.asarray(column.array, dtype=float)
        elif name in log.measured:
            values = log.measured[name]
        else:
            continue
        codes = [
            code
            for sign in (-1, 1)
            for code in _outlying(values, sign, labelled.get(name, ()))
            if code not in genuine
        ]
        if codes and name_hint(name) not in ("id", "code", "psu", "stratum", "unit"):
            found[name] = [int(c) if c.is_integer() and abs(c) < 1e15 else c for c in codes]
            if len(found) == 1:
                count = counted(int((values == codes[0]).sum()), "cell")
                first = f"Column {name!r} has {found[name][0]} in {count}"
    if found:
        for name, each in found.items():
            log.suspects.setdefault(name, []).extend(each)
        every = list(
            dict.fromkeys([*options.genuine, *(c for each in found.values() for c in each)])
        )
        others = f" ({counted(len(found) - 1, 'more column')} likewise)" if len(found) > 1 else ""
        log.problems.append(
            f"{first}, apart from its other values, like a code for missing{others}. If it is a "
            f"real value, give {option('genuine', every)}."
        )


def _outlying(values: Floats, sign: int, labelled: Collection[float]) -> list[float]:
    """The codes at the upper end of a column or, if `sign` is −1, at the lower."""

    def coded(value: float) -> bool:
        return value in labelled or bool(_CODE.fullmatch(f"{value:.12g}"))

    if not coded(float((np.fmax if sign > 0 else np.fmin).reduce(values))):
        return []
    distinct, counts = np.unique(sign * values[~np.isnan(values)], return_counts=True)
    for end in range(len(distinct) - 1, 1, -1):
        if not coded(sign * distinct[end]):
            break
        code, rest = sign * distinct[end], sign * distinct[:end]
        if _apart(code, int(counts[end:].sum()), rest, int(counts[:end].sum())):
            inner = _outlying(values[sign * values < distinct[end]], sign, labelled)
            return [*inner, *(sign * distinct[end:]).tolist()]
    return []


def _apart(code: float, count: int, rest: Floats, others: int) -> bool:
    """Whether `count` cells of a code, or of those beyond it, stand apart from the other values."""
    span = abs(rest[-1] - rest[0])
    gap, whole = abs(code - rest[-1]) / span, bool((np.floor(rest) == rest).all())
    if others < 5:
        return False
    if code == -1:
        return whole and count >= 3 and bool(rest.min() > 0) and len(rest) >= 4
    if -10 < code < 0:  # a lone negative among counts or answers
        return whole and count >= 2 and bool(rest.min() >= 0)
    if 0 <= code < 10:  # past the end of a short scale
        scale = whole and len(rest) == span + 1 and (code == 9 or rest[0] == 1)
        return bool(scale and count >= 3 and code - rest[-1] >= 3)
    if code < 0 and (rest.min() >= 0 or (count >= 3 and code < -99)):
        return True
    if (rest % 10 >= 9).mean() > 0.5:  # prices
        return False
    return bool(gap > 3 or (count >= 3 and gap > (0.2 if abs(code) >= 98 else 1)))


def limit_remedy(options: Options, log: Log) -> str:
    """How to declare a laboratory's own marks, which would bias their column as gaps."""
    if not 0 < len(marks := list(dict.fromkeys(log.marks))) <= 4:
        return ""
    below, above = (
        option(side, [*getattr(options, side), marks[0]]) for side in ("below", "above")
    )
    remedy = f"If {quote_cell(marks[0])} means below a limit, give «{below}»; if above, «{above}»."
    return f"{remedy} So too for the other words." if len(marks) > 1 else remedy


def missing_remedy(table: pd.DataFrame, options: Options, log: Log) -> str:
    """How to declare every suspect as missing, without touching a genuine 99 in another column."""
    suspects = {name: codes for name, codes in log.suspects.items() if name in table}
    every = list(dict.fromkeys(code for codes in suspects.values() for code in codes))
    if not every:
        return ""

    def innocent(name: str) -> bool:
        own = {fold(code) for code in suspects.get(name, [])}
        codes, column = [code for code in every if fold(code) not in own], table[name]
        if column.dtype.kind in "fiu":
            return not column.isin(code_numbers(codes)).any()
        return not column.astype("str").str.casefold().isin(list(map(fold, codes))).any()

    if all(map(innocent, table)):
        remedy = option("missing", [*options.missing, *every])
    else:
        merged = {
            name: [*options.missing_in.get(name, []), *codes] for name, codes in suspects.items()
        }
        remedy = option("missing_in", {**options.missing_in, **merged})
    # Words are the user's cells, and so are marked to be kept off stored pages.
    remedy = f"«{remedy}»" if any(isinstance(code, str) for code in every) else remedy
    return f"If those cells mean missing, give {remedy}."
