"""The evidence for what a column is: its values first, the other columns next, and its name last.

Whole numbers are the hard case. Three things tell labels from measurements:

- **Packing.** Measurements that crowd a range repeat some values and skip others, by chance.
  Serial numbers do neither.
- **Shape.** A measurement's frequencies rise and fall smoothly along its values.
- **Neighbours.** Rows whose measurements are close are alike in other columns. Rows with the same
  label are alike, but those with the next label are not.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from unobserved.core.levels import NO, YES, level_keys, scale_order
from unobserved.core.names import Hint, name_hint
from unobserved.numerics.arrays import Floats, Ints

Kind: TypeAlias = Literal[
    "amount", "count", "yes/no", "ordered", "category", "code",
    "row id", "group id", "weight", "date", "text", "empty",
]  # fmt: skip
KINDS = get_args(Kind)

SCALE_POINTS = 12  # the most that a rating scale has
FEW_GROUPS = 8  # fewer are categories, whatever they are called
MANY_LEVELS = 60  # more, with few rows each, are groups

_ROWS = 5_000  # enough to compare a column with the others
_NUMBER = re.compile(r"[<>≤≥]?=? ?[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_CONTACT = re.compile(r"\S@\S+\.\w|https?://|www\.|^\+?[\d(][\d ()-]{8,}\d$")
_CODEBOOK = re.compile(r"[a-z]{1,3}_?\d{3,}_?[a-z]?", re.IGNORECASE)  # as in rb050 or V200010a
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d)?\d\d)([ t].*)?|\d\d?:\d\d(:\d\d)?"
    r"|(19|20)\d\d ?([-/m]\d\d?|-?[qw]\d\d?)|(\d\d?[-/]|q\d[ -])(19|20)\d\d|\d{4}年\d\d?月.*"
    rf"|(\d\d?[ -]?)?{_MONTH}[ -]?(\d\d?,? )?(\d\d)?\d\d"
)


class Verdict(NamedTuple):
    kind: Kind
    evidence: str
    numeric: bool = True
    sure: bool = True


_EMPTY = Verdict("empty", "no values", False)


def judge(column: pd.Series, table: pd.DataFrame) -> Verdict:
    """What `column` of `table` is."""
    hint, dtype = name_hint(str(column.name)), column.dtype
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return Verdict("date", "dates or times", False)
    holds = pd.api.types.infer_dtype(column) if dtype == np.dtype(object) else ""
    if dtype.kind in "fiu" or holds in ("integer", "floating", "mixed-integer-float", "decimal"):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        return _numbers(values, hint, table, column.name)
    try:
        codes, distinct = column.array.factorize()
    except (TypeError, NotImplementedError):
        return Verdict("text", "lists or other structures", False)
    return _labels(distinct, np.bincount(codes + 1)[1:], hint, len(column))


def _numbers(values: Floats, hint: Hint, table: pd.DataFrame, name: Any) -> Verdict:
    some = values[:: 1 + len(values) // 256]
    fractions = bool((np.floor(some) < some).any())
    if weight := _weight(values, hint, some):
        return weight
    if fractions and (doubt := _unnamed_weight(values, some, str(name))):
        return doubt
    if fractions or (np.floor(values) < values).any():
        return Verdict("amount", "numbers with fractions")
    seen = values[np.isfinite(values)]
    if not len(seen):
        return Verdict("amount", "infinite") if np.isinf(values).any() else _EMPTY
    low, high = seen.min(), seen.max()
    if low >= 0 and high <= 1:
        return Verdict("yes/no", "only 0 and 1")
    if high - low < 2 * len(seen):
        counts = np.bincount((seen - low).astype(np.intp))
        distinct, counts = np.flatnonzero(counts) + low, counts[counts > 0]
    else:
        distinct, counts = np.unique(seen, return_counts=True)
    if _dates(seen, distinct, hint):
        return Verdict("date", "whole numbers that are years, months or days")
    if low >= 0 and len(distinct) > 1:
        if label := _identifiers(seen, distinct, counts, hint):
            return label
        if low >= 1 and (label := _groups(values, distinct, counts, table, name)):
            return label
    if high - low < min(SCALE_POINTS, 1.5 * len(distinct)) and low != 0 and abs(low) <= 5:
        return Verdict("ordered", f"a scale of {len(distinct)} whole numbers")
    if low == 0 and distinct[1] <= 2:
        return Verdict("count", "whole numbers from 0")
    return Verdict("amount", f"{len(distinct):,} different whole numbers")


def _weight(values: Floats, hint: Hint, some: Floats) -> Verdict | None:
    if "weight" not in hint and not (
        len(values) >= 100 and some.min() > 0 and 0.5 < some.mean() < 2
    ):
        return None
    seen = values[np.isfinite(values)]
    if not len(seen) or seen.min() < 0 or not seen.any():
        return None
    mean, spread = seen.mean(), seen.std() / seen.mean()
    if hint == "survey weight":
        return Verdict("weight", "never negative, and named as a survey weight")
    if hint == "weight":
        if abs(mean - 1) < 0.1 + 2 * spread / np.sqrt(len(seen)):
            return Verdict("weight", "named as a weight, with a mean near 1")
        measured = 35 < mean < 250 or np.allclose(seen, seen.round(1), rtol=1e-7, atol=0)
        if spread > 0.35 or mean > 300 or not measured:  # people's own weights vary less
            return Verdict("weight", "named as a weight, but its mean is not 1", sure=False)
    elif spread > 0.2 and abs(mean - 1) < 0.002 * spread / np.sqrt(len(seen)) and seen.min() > 0:
        return Verdict("weight", "positive, with a mean of exactly 1", sure=False)
    return None


def _unnamed_weight(values: Floats, some: Floats, name: str) -> Verdict | None:
    """An amount that may be a weight: worked out rather than measured, and not named as either."""
    if len(values) < 100 or not some.min() >= 0 or np.mean(some > 0) < 0.8 or values.min() < 0:
        return None
    if np.allclose(some, some.round(2), rtol=2e-7, atol=0):  # as money and most measurements are
        return None
    seen = values[np.isfinite(values) & (values > 0)]
    if seen.std() > 0.2 and abs(seen.mean() - 1) < 0.02 + 3 * min(
        seen.std() / len(seen) ** 0.5, 0.05
    ):
        return Verdict("amount", "positive and unrounded, with a mean near 1", sure=False)
    if _CODEBOOK.fullmatch(name):
        return Verdict(
            "amount", "positive and unrounded, with a name that says nothing", sure=False
        )
    return None


def _dates(seen: Floats, distinct: Floats, hint: Hint) -> bool:
    low, high = distinct[0], distinct[-1]
    if low >= 1800 and high <= 2100:
        return hint == "year" or (
            not hint and len(seen) >= 10 and 1900 <= low < high and (np.diff(seen) == 1).all()
        )
    for unit in (1, 100):  # yyyymm, and yyyymmdd
        if 180001 * unit <= low < high <= 210013 * unit and hint != "id":
            month, day = distinct // unit % 100, distinct % unit + (unit == 1)
            return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
    return False


def _identifiers(seen: Floats, distinct: Floats, counts: Ints, hint: Hint) -> Verdict | None:
    """Ids and codes that show in the column alone."""
    n, k, span = len(seen), len(distinct), distinct[-1] - distinct[0] + 1
    if k > 0.95 * n:
        if hint in ("id", "unit"):
            return Verdict("row id", "whole numbers that do not repeat, named as an id")
        if (n >= 10 and span == k) or (n >= 20 and span < (n * n / 20 if k == n else 2 * n)):
            return Verdict("row id", "serial numbers, packed too closely never to repeat")
        even = np.abs((distinct - distinct[0]) / span - np.arange(k) / k).max() < 1.3 / np.sqrt(k)
        if n >= 100 and even and distinct[0] >= 1e5 and _same_width(distinct):
            return Verdict("row id", "long numbers of one length, evenly spread", sure=False)
        return None
    groups = f"{k:,} groups of about {n / k:,.0f} rows"
    if hint in ("psu", "stratum") or (hint == "id" and k >= FEW_GROUPS):
        return Verdict("group id", f"{groups}, named as an id")
    blocks = np.count_nonzero(np.diff(seen)) == k - 1  # each value's rows lie together
    named = hint in ("id", "code") or (hint == "unit" and k < FEW_GROUPS and blocks)
    if named and k <= n / 2 and not (k > SCALE_POINTS and distinct[0] > 1 and _has_shape(counts)):
        return Verdict("code", f"{k:,} whole numbers, named as a code")
    if k < FEW_GROUPS:
        return None
    if blocks and k > 25 and distinct[0] >= 1 and (hint == "ending" or np.ptp(counts) == 0):
        return Verdict("group id", f"{groups}, one after another")
    if hint == "unit" and (k > 30 or (distinct[0] >= 1 and not _has_shape(counts))):
        return Verdict("group id", f"{groups}, named as a unit")
    if k > MANY_LEVELS and span == k and (k * np.exp(-n / k) > 7 or counts.var() < n / k / 2):
        return Verdict("group id", f"{groups}, numbered with no holes")
    steps = np.diff(distinct)
    sparse = (
        span > 3 * k and np.gcd.reduce(steps.astype(np.int64)) % 5 and steps.max() > steps.min()
    )
    if (
        (sparse or (k > 2 * MANY_LEVELS and distinct[0] >= 1))
        and np.mean(counts == 1) < (0.1 if sparse else 0.5)
        and (np.diff(seen) >= 0).all()
        and not _has_shape(counts)
    ):
        return Verdict("group id", f"{groups}, in order")
    return None


def _groups(
    values: Floats, distinct: Floats, counts: Ints, table: pd.DataFrame, name: Any
) -> Verdict | None:
    """Labels that show in the other columns: each value has its own mean, unlike its neighbours."""
    n, k = counts.sum(), len(distinct)
    numbered = distinct[0] % 100 == 1 and distinct[-1] - distinct[0] < 1.2 * k
    long = distinct[0] >= 1000 and distinct[-1] - distinct[0] > 10 * k and _same_width(distinct)
    if k < FEW_GROUPS or n < 2 * k or not (numbered or (long and (distinct % 5).any())):
        return None
    if _has_shape(counts):
        return None
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[values[rows] <= distinct[min(k, _ROWS // 10) - 1]]
    rows = rows[:: 1 + len(rows) // _ROWS]
    codes = np.searchsorted(distinct, values[rows])
    smooth = rough = 0.0
    for other in _others(table, name, rows):
        ratio, p_value, means, sizes = one_way(codes, other)
        if p_value < 1e-6 and len(means) >= FEW_GROUPS:
            share = _explained(means, sizes, degree=3 + len(means) // 10)
            smooth, rough = smooth + share, rough + max(0, 1 - share - 1 / ratio)
    if rough <= 0.4 * smooth:
        return None
    kind: Kind = "group id" if k > MANY_LEVELS or (k > 25 and n / k < 50) or long else "code"
    return Verdict(
        kind, f"{k:,} labels: rows that share one are alike, unlike the next", sure=False
    )


def one_way(codes: Ints, values: Floats) -> tuple[float, float, Floats, Floats]:
    """An analysis of variance over the rows with a value: F, its p-value, and means and sizes."""
    from scipy.special import fdtrc

    seen = np.isfinite(values) & (codes >= 0)
    codes, values = codes[seen], values[seen] - (values[seen].mean() if seen.any() else 0)
    sizes = np.bincount(codes).astype(float)
    means, sizes = np.bincount(codes, values)[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
    between, total, k = sizes @ means**2, values @ values, len(sizes)
    if not total or not 1 < k < len(values):
        return 1.0, 1.0, means, sizes
    ratio = between / (k - 1) / (max(total - between, 1e-12 * total) / (len(values) - k))
    return ratio, float(fdtrc(k - 1, len(values) - k, ratio)), means, sizes


def _others(table: pd.DataFrame, name: Any, rows: Ints) -> Iterator[Floats]:
    """Up to a dozen other columns: numbers as ranks, and labels as one level against the rest."""
    names = [other for other in table.columns if other != name]
    for other in names[:: 1 + len(names) // 13]:
        cells = table[other].iloc[rows]
        if cells.dtype.kind in "fiub":
            yield cells.rank().to_numpy(dtype=float, na_value=np.nan)
        elif cells.dtype != np.dtype(object) or pd.api.types.infer_dtype(cells) == "string":
            yield commonest_level(cells)


def commonest_level(cells: pd.Series) -> Floats:
    """A category as a number: 1 for its commonest value, 0 for the rest, and NaN for a gap."""
    codes = cells.factorize()[0]
    return np.where(
        codes < 0, np.nan, codes == np.bincount(codes[codes >= 0], minlength=1).argmax()
    )


def _explained(series: Floats, weights: Floats, *, degree: int) -> float:
    """The share of a series' variance that a smooth curve explains."""
    root = np.sqrt(weights)
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(series)), min(degree, 12))
    centred = (series - np.average(series, weights=weights)) * root
    fitted = np.linalg.qr(basis * root[:, None])[0].T @ centred
    return float(fitted @ fitted / (centred @ centred)) if centred @ centred > 1e-20 else 0.0


def _has_shape(counts: Ints) -> bool:
    """Whether frequencies follow a curve, by more than chance would give."""
    return _explained(np.log(counts), np.ones(len(counts)), degree=2) > 0.2 + 4 / len(counts)


def _same_width(distinct: Floats) -> bool:
    return bool(np.floor(np.log10(distinct[0])) == np.floor(np.log10(distinct[-1])))


def _labels(distinct: Any, counts: Ints, hint: Hint, rows: int) -> Verdict:
    """A column of text, truth values or categories, from how often each value occurs."""
    spread = 1 + len(counts) // 1_000  # a thousand different values tell what the rest are like
    values = distinct[::spread].tolist()
    tally: dict[str, int] = {}
    for key, count in zip(level_keys(values), counts[::spread].tolist()):
        if key is not None:
            tally[key] = tally.get(key, 0) + count
    if not tally:
        return _EMPTY
    keys, k, n = list(tally), len(tally) * spread, sum(tally.values()) * spread
    once = [key for key in keys if tally[key] == 1]
    singles = len(once) * spread / n

    def most(test: Any, share: float = 0.8, among: list[str] = keys) -> bool:
        return sum(bool(test(key)) for key in among) > share * len(among)

    def verdict(kind: Kind, evidence: str) -> Verdict:
        return Verdict(kind, evidence, False)

    if set(keys) <= {YES, NO}:
        return verdict("yes/no", "yes and no")
    if getattr(distinct.dtype, "ordered", False):
        return verdict("ordered", f"{k:,} levels in a stated order")
    if most(_DATE.fullmatch):
        return verdict("date", "text that reads as dates or times")
    if isinstance(distinct.dtype, pd.CategoricalDtype):
        measured = False
    else:
        numbers = [key for key in keys if _NUMBER.fullmatch(key)]
        whole = all(map(str.isdigit, numbers))
        padded = sum(bool(re.match(r"0\d", key)) for key in numbers) > len(numbers) / 20
        strays = k > 10 and 0.8 * len(keys) < len(numbers) < len(keys) and not padded
        fine = len(numbers) > max(2, len(keys) / 2) and (
            k > SCALE_POINTS or "." in "".join(numbers)
        )
        measured = hint not in ("id", "unit", "code") and (strays if whole else fine)
    if measured:
        return Verdict("amount", "numbers written as text, or among words")
    if most(_CONTACT.search, 0.3) and not most(lambda key: re.fullmatch(r"\d+ ?- ?\d+", key)):
        return verdict("text", "addresses or telephone numbers")
    coded = most(lambda key: re.fullmatch(r"[\w./#-]*\d[\w./#-]*", key))
    rare = singles > 0.5 and (n >= 8 or n < rows / 4)
    if singles > 0.9 and rare and (coded or hint == "id" or (n == rows and most(str.isalnum))):
        return verdict("row id", "labels that do not repeat")
    sentences = len(once) >= 3 and most(lambda key: key.count(" ") >= 2, 0.5, once)
    if (rare and not coded and hint not in ("id", "unit")) or (
        len(once) > len(keys) / 2 and (sentences or hint == "text" or (k > 20 and n < rows / 4))
    ):
        return verdict("text", "entries that seldom repeat")
    banded = scale_order(keys) is not None and not most(str.isdigit, 0.5)
    if (
        hint in ("psu", "stratum")
        or (k >= FEW_GROUPS and hint in ("id", "unit"))
        or (k > MANY_LEVELS and n / k < 50 and (hint != "code" or n / k < 5))
        or (k > 25 and coded and not banded and hint != "code")
        or rare
    ):
        return verdict("group id", f"{k:,} groups of about {n / k:,.0f} rows")
    if banded and k > 2:
        return verdict("ordered", f"{k:,} bands, or points of a scale")
    return verdict("category", f"{k:,} level{'s' * (k > 1)}")
