"""The options that say how to read a table of parts."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from unobserved.compositions.limits import Limits
from unobserved.compositions.long import Long
from unobserved.compositions.qualifiers import Qualifiers
from unobserved.compositions.totals import (
    Total,
)
from unobserved.compositions.units import Units
from unobserved.core.columns import Kinds
from unobserved.core.errors import (
    check_choice,
)


@dataclass(frozen=True, kw_only=True)
class PartsOptions:
    """How to read a table: the options of `impute_parts` with these names."""

    parts: Iterable[Hashable] | None = None
    total: Total = "auto"
    limits: Limits = None
    upper_limits: Limits = None
    units: Units = None
    qualifiers: Qualifiers = None
    zeros: str = "refuse"
    negatives: str = "refuse"
    covariates: Iterable[Hashable] | None = None
    long: Long = "auto"
    kinds: Kinds = None
    drop_sparse: bool = False

    def __post_init__(self) -> None:
        check_choice("zeros", self.zeros, ("refuse", "keep", "missing"))
        check_choice("negatives", self.negatives, ("refuse", "below", "missing"))

    @property
    def finds_total(self) -> bool:
        return isinstance(self.total, str) and self.total == "auto"
