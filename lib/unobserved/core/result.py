"""The shape that every result shares."""

import html
from abc import ABC, abstractmethod

import pandas as pd


class Result(ABC):
    """Base of the results, each a ``@dataclass(frozen=True, repr=False, eq=False)``."""

    @abstractmethod
    def tidy(self) -> pd.DataFrame:
        """One row an estimate: its labels, then `estimate`, and `se`, `lower` and `upper`."""

    @abstractmethod
    def describe(self) -> str:
        """A sentence or two: what was fitted to how much data, and whether it settled."""

    def _summary(self) -> pd.DataFrame:
        """The table under `describe` when the result is displayed."""
        return self.tidy()

    def __repr__(self) -> str:
        table = self._summary().to_string(index=False, max_rows=20, float_format="{:.4g}".format)
        return f"{self.describe()}\n\n{table}"

    def _repr_html_(self) -> str:
        table = self._summary().to_html(index=False, max_rows=20, float_format="{:.4g}".format)
        shown = f"<p>{html.escape(self.describe())}</p>{table}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'  # so that $ stays $
