"""The result of a fusion. Its tables are ready, and the rest is worked out when asked for."""

import numbers
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from unobserved.core.errors import InputError, listing
from unobserved.core.result import Result
from unobserved.fusion import diagnostics, media
from unobserved.fusion.estimators import Estimate
from unobserved.fusion.models import Fit, Models
from unobserved.fusion.pairwise import Pairwise
from unobserved.fusion.records import fused_file
from unobserved.fusion.tables import Tables
from unobserved.fusion.uncertainty import (
    IndependenceTest,
    draw_errors,
    independence_test,
    plausible_shifts,
)
from unobserved.numerics.arrays import Floats, Seed
from unobserved.numerics.threads import single_threaded


@dataclass(frozen=True, repr=False, eq=False)
class Fusion(Result):
    """Tables with the left targets down and the right targets across. NaN is an undefined cell."""

    conditional: pd.DataFrame  # P(left | right)
    joint: pd.DataFrame  # P(left and right)
    lift: pd.DataFrame  # P(left | right) / P(left)
    method: str
    level: float
    rho: float
    draws: int
    _models: Models = field(repr=False)
    _estimate: Estimate = field(repr=False)
    _seed: int = field(repr=False)

    @property
    def assumes_independence(self) -> bool:
        """Whether the estimates and intervals hold only under conditional independence."""
        return self.method not in ("lambda", "pooled")

    @property
    def converged(self) -> bool:
        return all(fit.logits.converged.all() for fit in self._fits.values())

    @property
    def sizes(self) -> dict[str, int]:
        """The rows of each file."""
        return {side: rows.stop - rows.start for side, rows in self._models.surveys.files.items()}

    @property
    def unused(self) -> dict[str, str]:
        """The columns that were given no role, each with the reason."""
        return dict(self._models.surveys.unused)

    @property
    def matched(self) -> float | None:
        """For a hot deck, the share of recipients that found a donor."""
        donors = self._estimate.donors
        return None if donors is None else float(np.mean(donors >= 0))

    @property
    def margins(self) -> tuple[pd.Series, pd.Series]:
        """The share, or the mean, of each left and each right target."""
        moments = self._tables.moments
        return pd.Series(moments[1:, 0], self.joint.index), pd.Series(
            moments[0, 1:], self.joint.columns
        )

    @property
    @single_threaded
    def correlation(self) -> pd.DataFrame:
        """Of each left target with each right one. It serves amounts of either sign."""
        return self._frame(self._tables.correlation())

    @single_threaded
    def se(self, table: str = "conditional") -> pd.DataFrame:
        """Standard errors of the "conditional", "joint" or "lift" table."""
        return self._frame(self._tables.se(table, self._errors))

    @single_threaded
    def tidy(self, table: str = "conditional") -> pd.DataFrame:
        """A row for each cell of the "conditional", "joint" or "lift" table, with its interval.

        Where independence is assumed, `plausible_lower` and `plausible_upper` widen the interval
        by a dependence of up to `rho`, and `frechet_lower` and `frechet_upper` allow any at all.
        """
        tables, se = self._tables, self.se(table).to_numpy()
        estimate, (least, most) = tables.table(table), tables.limits(table)
        half = special.ndtri(0.5 + self.level / 2) * se
        centre = (estimate + tables.shift(table, self._estimate.offset)).clip(least, most)
        columns = {
            "estimate": estimate,
            "se": se,
            "lower": (centre - half).clip(least, estimate),
            "upper": (centre + half).clip(estimate, most),
        }
        if self.assumes_independence:
            below, above = (tables.shift(table, room) for room in self._models.room)
            floor, ceiling = (estimate - below).clip(least), (estimate + above).clip(max=most)
            linked, leeway = plausible_shifts(self._models, self.rho)
            reach = tables.shift(table, np.abs(linked) + leeway)
            columns |= {
                "plausible_lower": (np.maximum(estimate - reach, floor) - half).clip(least),
                "plausible_upper": (np.minimum(estimate + reach, ceiling) + half).clip(max=most),
                "frechet_lower": floor,
                "frechet_upper": ceiling,
            }
        return self._long(columns)

    def describe(self) -> str:
        sizes, (down, across) = self.sizes, self.joint.shape
        text = (
            f"P(left | right) for {down:,} × {across:,} targets by the {self.method} method, from "
            f"{sizes['left']:,} left and {sizes['right']:,} right respondents"
            + (f" and {sizes['both']:,} who answered both." if "both" in sizes else ".")
        )
        if self.assumes_independence:
            text += " It assumes that the two sides are independent given the common variables."
        if self.unused:
            text += f" Not used: {listing(self.unused)}."
        return text if self.converged else f"{text} Some models did not settle."

    @cached_property
    @single_threaded
    def independence(self) -> IndependenceTest | None:
        """The test of conditional independence, if any rows answered both."""
        return independence_test(self._models, self._rng(1)) if "both" in self.sizes else None

    @property
    def lambdas(self) -> pd.DataFrame:
        """Each pair's posterior of λ, with ``method="lambda"``."""
        if not isinstance(self._estimate.dependence, Pairwise):
            raise InputError(f"The {self.method} method has no λ. Fuse with method='lambda'.")
        return self._long(
            dict(zip(["estimate", "se", "lower", "upper"], self._estimate.dependence.lambdas))
        )

    @property
    def coef(self) -> pd.DataFrame:
        """The logits' coefficients, by side and target. Levels are set against their first."""
        design = self._models.surveys.design
        tables = {
            side: pd.DataFrame(
                fit.logits.in_units(design, fit.block), fit.block.labels, design.terms
            )
            for side, fit in self._fits.items()
        }
        return pd.concat(tables, names=["side", "target"])

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """For each common variable, how the two files differ."""
        return diagnostics.compare_files(self._models.surveys)

    @cached_property
    def shares(self) -> pd.DataFrame:
        """Each level of each common variable, as a share of each file."""
        return diagnostics.level_shares(self._models.surveys)

    @cached_property
    def targets(self) -> pd.DataFrame:
        """For each target: its mean, its gaps, and how much of it the common variables explain."""
        return self._by_side(diagnostics.describe_targets)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """For each target, observed against fitted means in ten bins."""
        return self._by_side(diagnostics.calibrate)

    @single_threaded
    def rank(self, costs: media.ByMedium | None = None) -> pd.DataFrame:
        """The right targets in order of `value` for each left one, and how sure that order is.

        `value` is P(left and right) over cost. Without `costs`, cost follows audience, and it is
        P(left | right). Where independence is assumed, the doubt includes plausible dependence.
        """
        tables, labels, rng = self._tables, self.joint.columns, self._rng(2)
        prices = np.ones(len(labels)) if costs is None else media.read_costs(costs, labels)
        table = "conditional" if costs is None else "joint"
        values = tables.table(table) / prices
        # Blends of the errors are normal, however few rows each of them sums.
        blends = rng.standard_normal((1000, self.draws), np.float32) / np.float32(self.draws**0.5)
        strengths = rng.uniform(-1, 1, (len(blends), 1))
        linked, leeway = (
            tables.shift(table, shift) for shift in plausible_shifts(self._models, self.rho)
        )
        rankings = []
        for at, label in enumerate(self.joint.index):
            errors = blends @ tables.errors(table, self._errors, at)
            if self.assumes_independence:
                errors += strengths * linked[at] + rng.uniform(-1, 1, errors.shape) * leeway[at]
            if not (ranked := np.isfinite(values[at])).any():
                continue
            draws = (values[at] + errors / prices)[:, ranked]
            columns = {"left": label, "right": labels[ranked], "value": values[at, ranked]}
            columns |= {name: getattr(self, name).to_numpy()[at, ranked] for name in Tables.NAMES}
            columns |= {} if costs is None else {"cost": prices[ranked]}
            columns |= media.rank_draws(values[at, ranked], draws, self.level)
            rankings.append(pd.DataFrame(columns).sort_values("rank"))
        if not rankings:
            raise InputError(
                "No right target has an audience to rank: each is never chosen, or is an amount "
                "with negative values. Cut such amounts into bands, or read fuse's correlation."
            )
        return pd.concat(rankings, ignore_index=True)

    def plan(
        self,
        target: Hashable,
        *,
        budget: float,
        costs: media.ByMedium,
        caps: media.ByMedium | None = None,
    ) -> pd.DataFrame:
        """The purchases that give one left target the most exposures for a budget.

        `caps` are the most units to buy of some media. An exposure is counted as a share of all
        people: 0.3 is as many sightings by buyers as three tenths of the population.
        """
        if not isinstance(budget, numbers.Real) or not 0 < float(budget) < np.inf:
            raise InputError(f"budget must be a positive number, not {budget!r}.")
        labels, at = self.joint.columns, media.find_label(self.joint.index, target, "left targets")
        offers = pd.DataFrame(
            {
                "left": self.joint.index[at],
                "right": labels,
                "cost": media.read_costs(costs, labels),
                "joint": self.joint.iloc[at].to_numpy(),
                "cap": media.by_medium({} if caps is None else caps, labels, "caps"),
            }
        )
        return media.spend(offers, budget)

    @single_threaded
    def fused(self, rng: Seed = 0) -> pd.DataFrame:
        """The right file with left answers drawn for it. Another `rng` gives another draw."""
        return fused_file(self._models, self._estimate, np.random.default_rng(rng))

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self._models, self._estimate.moments)

    @cached_property
    def _errors(self) -> np.ndarray:
        return draw_errors(self._models, self._estimate, self.draws, self._rng(0))

    @property
    def _fits(self) -> dict[str, Fit]:
        return {"left": self._models.left, "right": self._models.right}

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    def _frame(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.joint.index, self.joint.columns)

    def _long(self, columns: dict[str, Floats]) -> pd.DataFrame:
        cells = pd.MultiIndex.from_product(self.joint.axes, names=["left", "right"])
        return pd.DataFrame(
            {name: values.ravel() for name, values in columns.items()}, cells
        ).reset_index()

    @single_threaded
    def _by_side(self, table: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        tables = {side: table(fit) for side, fit in self._fits.items()}
        return pd.concat(tables, names=["side"]).reset_index("side").reset_index(drop=True)
