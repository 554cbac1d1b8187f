"""From estimates and their variances to intervals and tests, for every family."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_share, listing, suggest
from unobserved.core.frames import fold
from unobserved.core.result import Result
from unobserved.numerics.arrays import Ints


def wald_table(estimate: Any, se: Any, *, df: Any = np.inf, level: float = 0.95) -> pd.DataFrame:
    """`estimate`, `se`, the t interval from `lower` to `upper`, `p_value` and `df`.

    A Series keeps its index. `df` is one number, or one for each estimate.

    >>> wald_table([2.0], [1.0], df=10).round(3).iloc[0].tolist()
    [2.0, 1.0, -0.228, 4.228, 0.073, 10.0]
    """
    from scipy.special import stdtr, stdtrit

    check_share("level", level)
    q, s, freedom = np.broadcast_arrays(*(np.asarray(each, float) for each in (estimate, se, df)))
    half = stdtrit(freedom, (1 + level) / 2) * s
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(q / s))
    return pd.DataFrame(
        np.column_stack([q, s, q - half, q + half, p_value, freedom]),
        estimate.index if isinstance(estimate, pd.Series) else None,
        ["estimate", "se", "lower", "upper", "p_value", "df"],
    )


@dataclass(frozen=True, repr=False, eq=False)
class WaldTest(Result):
    """A test that several `terms` are all 0: an F `statistic` on `df1` and `df2`, and `p_value`."""

    terms: pd.Index
    statistic: float
    df1: int
    df2: float

    @property
    def p_value(self) -> float:
        from scipy.special import chdtrc, fdtrc

        if self.df2 > 1e9:
            return float(chdtrc(self.df1, self.df1 * self.statistic))
        return float(fdtrc(self.df1, self.df2, self.statistic))

    def tidy(self) -> pd.DataFrame:
        """The test as one row."""
        fields = ["statistic", "df1", "df2", "p_value"]
        return pd.DataFrame([{name: getattr(self, name) for name in fields}])

    def describe(self) -> str:
        names = [", ".join(map(str, x)) if isinstance(x, tuple) else x for x in self.terms]
        return f"Wald test that {listing(names)} {'are all' if self.df1 > 1 else 'is'} 0."


def find_terms(labels: pd.Index, terms: Hashable | Iterable[Hashable]) -> Ints:
    """The positions of some terms among the labels of coefficients, in any letter case.

    A term stands for itself in every equation, and a category's name for all its levels.

    >>> find_terms(pd.Index(["Intercept", "C(g)[T.b]", "C(g)[T.c]", "x", "C(g)[T.b]:x"]), "g")
    array([1, 2])
    """

    def bare(label: object) -> str:
        return fold(
            re.sub(r"\bC\(([^,()]*)[^:]*\)", r"\1", re.sub(r"\[.*?\]+(?=:|$)", "", str(label)))
        )

    named = labels.get_level_values("term") if "term" in labels.names else labels
    single = (
        isinstance(terms, str)
        or not isinstance(terms, Iterable)
        or (isinstance(terms, tuple) and terms in list(labels))
    )
    found: list[int] = []
    for term in [terms] if single else terms:  # type: ignore[union-attr]
        exact = [j for j, pair in enumerate(zip(labels, named)) if fold(term) in map(fold, pair)]
        whole = [j for j, name in enumerate(named) if bare(name) == bare(term)]
        if not exact and (not whole or "[" in str(term)):
            raise InputError(f"The fit has no term {term!r}. {suggest(term, named)}")
        found += exact or whole
    if not found:
        raise InputError("Name at least one term to test.")
    return np.unique(found)
