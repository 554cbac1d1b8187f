"""What `impute_parts` returns."""

from collections.abc import Hashable, Sized
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unobserved.compositions.data import Request, read_request
from unobserved.compositions.ensemble import Ensemble
from unobserved.compositions.methods import METHODS, Filled, fill_from, from_logs
from unobserved.compositions.model import Evidence
from unobserved.compositions.parts import Limits
from unobserved.compositions.totals import Total
from unobserved.core.errors import InputError, check_count, check_limit, listing
from unobserved.core.result import Result
from unobserved.imputation.completed import Imputations, with_values
from unobserved.numerics.arrays import Floats, Seed

MAX_IMPUTATIONS = 1_000
MAX_IMPUTED_CELLS = 500_000_000  # over all the completed tables


@dataclass(frozen=True, repr=False, eq=False)
class Imputation(Result):
    """A completed table of parts, with what was filled in, and how surely."""

    data: pd.DataFrame  #: the table, with other columns and observed cells as they were
    method: str  #: the method that ran: "em" if "auto" had too little to choose by
    level: float
    converged: bool
    _request: Request
    _filled: Filled

    @property
    def parts(self) -> list[Hashable]:
        return list(self._request.parts.names)

    @property
    def carried(self) -> list[Hashable]:
        """The columns that are not parts."""
        return list(self.data.columns.drop(self.parts))

    @property
    def total(self) -> Total:
        """The total that was used: a number, a column's name, one for each row, or None."""
        return self._request.total

    @property
    def total_note(self) -> str:
        """A sentence on which total was used, and why."""
        return self._request.remark

    @cached_property
    def filled(self) -> pd.DataFrame:
        """True in each cell of a part that was imputed."""
        recorded = self._request.recorded
        return pd.DataFrame(recorded.unknown, recorded.index, recorded.names)

    @property
    def counts(self) -> pd.DataFrame:
        """How many of each part's cells were observed, missing, below a limit, or true zeros."""
        cells = self._request.recorded
        kinds = {
            "observed": cells.observed,
            "missing": cells.unknown & ~cells.censored,
            "below limit": cells.censored,
            "true zero": cells.values == 0,
        }
        sums = {kind: mask.sum(axis=0) for kind, mask in kinds.items()}
        return pd.DataFrame(sums, cells.names.rename("part"))

    @property
    def models(self) -> pd.DataFrame | None:
        """For "auto", each model's `weight`, and its `error` on hidden cells with an `se`."""
        scores = self._filled.model.scores if self._filled.model else None
        return None if scores is None else scores.copy()

    @property
    def error(self) -> float | None:
        """For "auto", the mean Aitchison distance over rows with cells hidden on purpose."""
        return None if self.models is None else float(self.models["error"].iloc[-1])

    def tidy(self) -> pd.DataFrame:
        """One row an imputed cell: `row`, `part`, `reason`, `limit`, and its estimate.

        `se`, `lower` and `upper` are NaN for a method that fits no model.
        """
        recorded, parts = self._request.recorded, self._request.parts
        rows, columns = recorded.unknown.nonzero()
        spread = np.zeros((3, len(rows)))  # a gap that a total shows to be zero has none
        spread[:, parts.unknown[rows, columns]] = self._filled.intervals(parts, self.level)
        limits = recorded.limits[rows, columns]
        reasons = pd.Index(["missing", "below limit"])
        return pd.DataFrame(
            {
                "row": recorded.index.to_flat_index()[rows],
                "part": recorded.names[columns],
                "reason": reasons[np.isfinite(limits).astype(int)],
                "limit": np.where(np.isfinite(limits), limits, np.nan),
                "estimate": self._filled.values[rows, columns],
                **dict(zip(("se", "lower", "upper"), spread)),
            }
        )

    def describe(self) -> str:
        counts = self.counts.sum()
        name = "A blend of models" if self.method == "auto" else METHODS[self.method]
        sentences = [
            f"{name} filled {counts['missing']:,} missing and {counts['below limit']:,} "
            f"below-limit cells in {len(self.data):,} rows of {len(self.parts)} parts.",
            self.total_note,
        ]
        if self.error is not None:
            sentences += [f"On hidden cells its mean Aitchison distance was {self.error:.3g}."]
        if self.carried:
            sentences += [f"Carried through: {listing(self.carried)}."]
        return " ".join(sentences + ["It did not converge."] * (not self.converged))

    def apply(
        self, table: pd.DataFrame, *, total: Total = "same", limits: Limits = None
    ) -> "Imputation":
        """Impute new rows with the model as fitted. They teach it nothing.

        The parts, limits and total are as before. Give `total` or `limits` if the new rows have
        others, or if those were given row by row.
        """
        model, old = self._model("impute new rows"), self._request
        if isinstance(total, str) and total == "same":
            total = old.total
            if isinstance(total, Sized) and not isinstance(total, str):
                raise InputError("The total was given row by row. Give the new rows' `total` too.")
        limits = old.limits if limits is None else limits
        request = read_request(
            table, parts=self.parts, total=total, limits=limits, zeros=old.zeros, trained=old
        )
        return package(request, fill_from(model, request.parts), self.method, self.level)

    def impute(self, imputations: int = 20, *, rng: Seed = 0) -> Imputations:
        """Completed tables drawn at random, whose `pool` carries the gaps' uncertainty onward.

        Each comes from the model refitted to a Bayesian bootstrap of the rows.
        """
        model, parts = self._model("draw imputations"), self._request.parts
        check_count("imputations", imputations)
        check_limit("imputations", imputations, MAX_IMPUTATIONS, "Ask for fewer.")
        cells = imputations * parts.values.size
        check_limit("cells in all imputations", cells, MAX_IMPUTED_CELLS, "Ask for fewer.")
        generator, rows = np.random.default_rng(rng), Evidence.of(parts)
        draws = (from_logs(parts, model.draw(rows, generator)) for _ in range(imputations))
        return Imputations(tuple(_complete(self._request, each) for each in draws), self.filled)

    def _model(self, task: str) -> Ensemble:
        if self._filled.model is None:
            raise InputError(
                f"method={self.method!r} fits no model, so cannot {task}. Use 'auto' or 'em'."
            )
        return self._filled.model


def package(request: Request, filled: Filled, method: str, level: float) -> Imputation:
    data = _complete(request, filled.values)
    return Imputation(data, method, level, filled.converged, request, filled)


def _complete(request: Request, values: Floats) -> pd.DataFrame:
    """The table with these values in its parts. A column of numbers with no gap keeps its type."""
    names = request.recorded.names
    text = [dtype.kind not in "fiu" for dtype in request.table.dtypes[names]]
    changed = request.recorded.unknown.any(axis=0) | text
    return with_values(request.table, names[changed], values[:, changed])
