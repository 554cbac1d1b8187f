"""What `impute_parts` returns."""

from collections.abc import Hashable, Sized
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unobserved.compositions.data import Request, read_request
from unobserved.compositions.ensemble import Ensemble
from unobserved.compositions.limits import Limits
from unobserved.compositions.methods import METHODS, Filled, fill_from, from_logs
from unobserved.compositions.model import Evidence
from unobserved.compositions.totals import Total
from unobserved.compositions.units import NAMES
from unobserved.core.errors import (
    InputError,
    check_count,
    check_limit,
    check_share,
    listing,
    option,
    random_generator,
)
from unobserved.core.result import Result
from unobserved.imputation.completed import Imputations
from unobserved.numerics.arrays import Seed

MAX_IMPUTATIONS = 1_000
MAX_IMPUTED_CELLS = 500_000_000  # over all the completed tables


@dataclass(frozen=True, repr=False, eq=False)
class Imputation(Result):
    """A completed table of parts, with what was filled in, and how surely.

    Attributes
    ----------
    data, wide : DataFrame
        The completed table as it came, and with a row for each sample. They differ if it was long.
    filled, counts : DataFrame
        Which cells were filled, and each part's cells by kind.
    parts, carried, total, total_note, units, qualifiers
        How the table was understood.
    rows, rows_used, fixed : int
        The rows given and completed, and the cells that a total fixed.
    method, converged
        The method that ran ("em" if "auto" had too little to choose by), and whether it settled.
    expected_error, error, models
        The mean Aitchison distance expected over the filled rows, that found on cells hidden on
        purpose, and each model's weight.

    Examples
    --------
    >>> import unobserved as uo
    >>> result = uo.impute_parts(uo.example("lapaloma"), limits=uo.example("lapaloma_limits"))
    >>> cells = result.tidy(level=0.9)
    >>> len(cells), bool((cells["upper"] <= cells["limit"]).all())
    (88, True)
    """

    method: str
    level: float
    _request: Request
    _filled: Filled

    @cached_property
    def wide(self) -> pd.DataFrame:
        """The completed table, with a row for each sample and a column for each part."""
        return self._request.complete(self._filled.values)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The completed table, with other columns and observed cells as they were."""
        long = self._request.long
        return long.restore(self.wide, self.filled)[0] if long else self.wide

    @property
    def converged(self) -> bool:
        return self._filled.converged

    @property
    def rows(self) -> int:
        """How many compositions the table had."""
        return self._request.rows

    @property
    def rows_used(self) -> int:
        """How many were completed: all, unless sparse ones were dropped on request."""
        return len(self._request.table)

    @property
    def parts(self) -> list[Hashable]:
        return list(self._request.parts.names)

    @property
    def carried(self) -> list[Hashable]:
        """The columns that are not parts."""
        return list(self._request.table.columns.drop(self.parts))

    @property
    def total(self) -> Total:
        """The total that was used: a number, a column's name, one for each row, or None."""
        return self._request.options.total

    @property
    def total_note(self) -> str:
        """A sentence on which total was used, and why."""
        return self._request.remark

    @property
    def fixed(self) -> int:
        """How many cells follow from their row's total, being its only unknown."""
        return int(self._request.parts.determined.sum())

    @cached_property
    def filled(self) -> pd.DataFrame:
        """True in each cell of a part that was imputed."""
        recorded = self._request.recorded
        return pd.DataFrame(recorded.unknown, recorded.index, recorded.names)

    @property
    def counts(self) -> pd.DataFrame:
        """How many of each part's cells were observed, missing, past a limit, or true zeros."""
        cells = self._request.recorded
        kinds = {
            "observed": cells.observed,
            "missing": cells.unknown & ~cells.censored,
            "below limit": cells.censored & ~cells.above,
            **({"above limit": cells.above} if cells.above.any() else {}),
            "true zero": cells.values == 0,
        }
        sums = {kind: mask.sum(axis=0) for kind, mask in kinds.items()}
        return pd.DataFrame(sums, cells.names.rename("part"))

    @property
    def units(self) -> dict[Hashable, str]:
        """The parts' units, where they differ and so were converted for the fit."""
        powers = self._request.powers
        units = {name: NAMES[powers[name]] for name in self.parts if name in powers}
        return units if len(set(units.values())) > 1 else {}

    @property
    def qualifiers(self) -> dict[Hashable, Hashable]:
        """Each column of marks such as < in a wide table, with the part that it was read for."""
        pairs = self._request.options.qualifiers or {}
        return {name: part for name, part in pairs.items() if part in self.parts}

    def by_part(self) -> pd.DataFrame:
        """`counts`, with the geometric means of the observed cells, the filled ones, and all."""
        values = self.wide[self.parts].astype(float)
        logs, filled = np.log(values.where(values > 0)), self.filled.to_numpy()
        cells = {"observed": logs.mask(filled), "filled": logs.where(filled), "all": logs}
        means = {f"mean of {name}": np.exp(each.mean()).to_numpy() for name, each in cells.items()}
        return self.counts.assign(**means)

    @cached_property
    def expected_error(self) -> float | None:
        """A model's mean Aitchison distance from the truth, over the rows that it filled.

        It follows from the calibrated intervals of those very cells, so a row that its total fixes
        counts as nearly exact, and a non-detect as wide as its tail.
        """
        return self._filled.expected_error(self._request.parts)

    @property
    def models(self) -> pd.DataFrame | None:
        """For "auto", each model's `weight`, and its `error` on hidden cells with an `se`."""
        scores = self._filled.model.scores if self._filled.model else None
        return None if scores is None else scores.copy()

    @property
    def error(self) -> float | None:
        """For "auto", the mean Aitchison distance over rows with cells hidden on purpose."""
        return None if self.models is None else float(self.models["error"].iloc[-1])

    def tidy(self, *, level: float | None = None) -> pd.DataFrame:
        """One row an imputed cell: `row`, `part`, `reason`, `limit`, and its estimate.

        `se`, `lower` and `upper` are NaN for a method that fits no model.
        """
        check_share("level", level := self.level if level is None else level)
        recorded, parts = self._request.recorded, self._request.parts
        rows, columns = recorded.unknown.nonzero()
        factors = self._request.factors[columns]
        spread = np.zeros((3, len(rows)))  # a gap that a total shows to be zero has none
        spread[:, parts.unknown[rows, columns]] = self._filled.intervals(parts, level)
        limits = recorded.limits[rows, columns]
        reasons = pd.Index(["missing", "below limit", "above limit"])
        return pd.DataFrame(
            {
                "row": recorded.index.to_flat_index()[rows],
                "part": recorded.names[columns],
                "reason": reasons[np.isfinite(limits).astype(int) + recorded.above[rows, columns]],
                "limit": np.where(np.isfinite(limits), limits / factors, np.nan),
                "estimate": self._filled.values[rows, columns] / factors,
                **dict(zip(("se", "lower", "upper"), spread / factors)),
            }
        )

    def describe(self) -> str:
        counts = self.counts.sum()
        name = "A blend of models" if self.method == "auto" else METHODS[self.method]
        above = f", and {counts['above limit']:,} above a limit," if "above limit" in counts else ""
        sentences = [
            f"{name} filled {counts['missing']:,} missing and {counts['below limit']:,} "
            f"below-limit cells{above} in {self.rows_used:,} rows of {len(self.parts)} parts.",
            self.total_note,
        ]
        if self.fixed:
            sentences += [f"It fixed {self.fixed:,} of those cells."]
        if (error := self.expected_error) is not None:
            sentences += [f"The filled rows' expected Aitchison distance is {error:.3g}."]
        if self.carried:
            sentences += [f"Carried through: {listing(self.carried)}."]
        if not self.converged:
            sentences += ["It did not converge."]
        return " ".join(sentences)

    def apply(
        self, table: pd.DataFrame, *, total: Total = "same", limits: Limits = None
    ) -> "Imputation":
        """Impute new rows with the model as fitted. They teach it nothing.

        The parts, limits and total are as before. Give `total` or `limits` if the new rows have
        others, or if those were given row by row.
        """
        model, old = self._model("impute new rows"), self._request.options
        if isinstance(total, str) and total == "same":
            total = old.total
            if isinstance(total, Sized) and not isinstance(total, str):
                raise InputError("The total was given row by row. Give the new rows' `total` too.")
        options = replace(old, total=total, limits=old.limits if limits is None else limits)
        request = read_request(table, options, self._request)
        return replace(self, _request=request, _filled=fill_from(model, request.parts))

    def impute(self, imputations: int = 20, *, rng: Seed = 0) -> Imputations:
        """Completed tables drawn at random, whose `pool` carries the gaps' uncertainty onward.

        Each comes from the model refitted to a Bayesian bootstrap of the rows.
        """
        model, request, parts = self._model("draw imputations"), self._request, self._request.parts
        check_count("imputations", imputations)
        check_limit("imputations", imputations, MAX_IMPUTATIONS, "Ask for fewer.")
        cells = imputations * parts.values.size
        check_limit("cells in all imputations", cells, MAX_IMPUTED_CELLS, "Ask for fewer.")
        generator, rows = random_generator(rng), Evidence.of(parts)
        draws = (from_logs(parts, model.draw(rows, generator)) for _ in range(imputations))
        if request.long is None:
            return Imputations(tuple(map(request.complete, draws)), self.filled)
        tables, drawn = zip(
            *(request.long.restore(request.complete(d), self.filled) for d in draws)
        )
        return Imputations(tables, drawn[0].to_frame())

    def _model(self, task: str) -> Ensemble:
        if self._filled.model is None:
            raise InputError(
                f"{METHODS[self.method]} fits no model, so cannot {task}. "
                f"Use {option('method', 'auto')}."
            )
        return self._filled.model
