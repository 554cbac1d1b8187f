"""From moments to the tables that users read, in their own units, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from unobserved.core.errors import check_choice, check_share
from unobserved.fusion.methods import Estimation
from unobserved.fusion.models import Models, covariances
from unobserved.fusion.targets import Block
from unobserved.fusion.uncertainty import sampling_errors
from unobserved.numerics.arrays import Floats

_NOBODY = 1e-12


@dataclass(frozen=True)
class Tables:
    """Each table is E[b m] over a divisor: 1, E[m], or E[b] E[m].

    So for an amount b the conditional is its mean among m, and an amount m weighs each person by
    how much of it they have. A divisor must be a mean of answers that are never negative.
    """

    NAMES: ClassVar = ("conditional", "joint", "lift")

    models: Models
    estimation: Estimation
    draws: int
    seed: int

    @cached_property
    def _units(self) -> tuple[Floats, Floats]:
        def units(block: Block) -> Floats:
            matrix = np.diag(np.r_[1, block.each("scale")])
            matrix[1:, 0] = block.each("centre")
            return matrix

        return units(self.models.left.block), units(self.models.right.block)

    @cached_property
    def moments(self) -> Floats:
        return self._units[0] @ self.estimation.moments @ self._units[1].T

    @cached_property
    def divisors(self) -> tuple[Floats, Floats]:
        """Each side's margins, with NaN for those that cannot divide."""

        def usable(block: Block, margins: Floats) -> Floats:
            present = margins > _NOBODY * block.each("scale")
            return np.where(present & (block.each("least") >= 0), margins, np.nan)

        left, right = self.models.left.block, self.models.right.block
        return usable(left, self.moments[1:, 0]), usable(right, self.moments[0, 1:])

    def table(self, name: str) -> Floats:
        return np.clip(self.moments[1:, 1:] / self._divisor(name), *self.limits(name))

    def limits(self, name: str) -> tuple[Floats, Floats]:
        """The range of a cell, from the least and the most that its targets hold."""
        left, right = (
            [block.each(end) for end in ("least", "most")]
            for block in (self.models.left.block, self.models.right.block)
        )
        if name == "joint":
            corners = [np.outer(b, m) for b in left for m in right]
            return np.min(corners, axis=0), np.max(corners, axis=0)
        divisor = self.divisors[0] if name == "lift" else 1
        return (left[0] / divisor)[:, None], (left[1] / divisor)[:, None]

    def shift(self, name: str, covariance: Floats | float) -> Floats:
        """What a change in the standardised covariances does to a table."""
        return (
            np.outer(*(np.diag(units)[1:] for units in self._units))
            * covariance
            / self._divisor(name)
        )

    def _linearised(self, name: str, errors: np.ndarray, at: int) -> Floats:
        """To first order, the (draws, right labels) errors of one row of a table."""
        rows = [0, 1 + at]
        margin, joint = (self._units[0][np.ix_(rows, rows)] @ errors[:, rows]).transpose(1, 0, 2)
        centre, scale = self._units[1][1:, 0], np.diag(self._units[1])[1:]
        moved, cells = joint[:, :1] * centre + joint[:, 1:] * scale, self.moments[1 + at, 1:]
        if name != "joint":
            moved = (moved - cells * margin[:, 1:] * scale / self.divisors[1]) / self.divisors[1]
        if name == "lift":
            share = self.divisors[0][at]
            moved = (moved - cells / self.divisors[1] * joint[:, :1] / share) / share
        return moved

    def offset(self, name: str) -> Floats | float:
        """From an estimate that assumes independence to the posterior mean."""
        estimation = self.estimation
        return 0.0 if estimation.shifted else self.shift(name, estimation.dependence.shift)

    def posterior(self, name: str, rng: np.random.Generator) -> Iterator[Floats]:
        """For each row of a table, (draws, right labels) draws of its true values."""
        (deviations, df), unit = self._sampling, self.shift(name, 1.0)
        # Blends of the deviations follow a t distribution, however few rows each of them sums.
        blends = rng.standard_normal((2 * self.draws, len(deviations)), np.float32)
        blends /= np.sqrt(rng.chisquare(df, (len(blends), 1)) / df)
        for at, centre in enumerate(self.table(name) + self.offset(name)):
            dependence = np.tile(self._dependence[:, at] * unit[at], (2, 1))
            yield centre + dependence + blends @ self._linearised(name, deviations, at)

    def spreads(self, name: str) -> tuple[Floats, Floats]:
        """Each cell's standard deviation from sampling, and from the doubt about dependence."""
        check_choice("table", name, self.NAMES)
        rows = (
            self._linearised(name, self._sampling[0], at) for at in range(len(self.moments) - 1)
        )
        variance = np.einsum("dij,dij->ij", self._dependence, self._dependence) / self.draws
        return np.sqrt([np.sum(row**2, axis=0) for row in rows]), self.shift(name, variance**0.5)

    def tidy(self, name: str, level: float) -> pd.DataFrame:
        check_share("level", level)
        sampling, doubt = self.spreads(name)
        estimate, (least, most) = self.table(name), self.limits(name)
        narrow = special.stdtrit(self._sampling[1], 0.5 + level / 2) * sampling
        wide = np.hypot(narrow, special.ndtri(0.5 + level / 2) * doubt)
        independent = estimate
        if self.estimation.shifted:
            independent = self.models.moments[1:, 1:] - self.estimation.moments[1:, 1:]
            independent = estimate + self.shift(name, independent)
        below, above = (self.shift(name, room) for room in self.models.room)
        floor, ceiling = (
            np.minimum(independent - below, estimate),
            np.maximum(independent + above, estimate),
        )
        centre = (estimate + self.offset(name)).clip(floor, ceiling)
        lower, upper = (
            np.maximum(centre - wide, floor - narrow),
            np.minimum(centre + wide, ceiling + narrow),
        )
        if "both" not in self.models.surveys.files:  # nothing can rule independence out
            lower, upper = (
                np.minimum(lower, independent - narrow),
                np.maximum(upper, independent + narrow),
            )
        ends = {
            "lower": np.minimum(lower, estimate),
            "upper": np.maximum(upper, estimate),
            "sampling_lower": estimate - narrow,
            "sampling_upper": estimate + narrow,
            "frechet_lower": floor,
            "frechet_upper": ceiling,
        }
        ends = {column: values.clip(least, most) for column, values in ends.items()}
        return self.long({"estimate": estimate, "se": np.hypot(sampling, doubt), **ends})

    def frame(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values, self.models.left.block.labels, self.models.right.block.labels)

    def long(self, columns: dict[str, Floats]) -> pd.DataFrame:
        """A row for each cell, from some tables."""
        labels = [self.models.left.block.labels, self.models.right.block.labels]
        cells = pd.MultiIndex.from_product(labels, names=["left", "right"])
        return pd.DataFrame(
            {n: values.ravel() for n, values in columns.items()}, cells
        ).reset_index()

    def correlation(self) -> Floats:
        models, moments = self.models, self.estimation.moments
        spreads = []
        for fit, mean, explained in zip(
            (models.left, models.right), (moments[1:, 0], moments[0, 1:]), models.explained
        ):
            variance = np.where(
                fit.block.continuous, np.diag(explained) + fit.spread**2, mean * (1 - mean)
            )
            spreads.append(np.sqrt(np.where(variance > _NOBODY, variance, np.nan)))
        return (covariances(moments) / np.outer(*spreads)).clip(-1, 1)

    @cached_property
    def _sampling(self) -> tuple[NDArray[np.float32], float]:
        estimation, rng = self.estimation, np.random.default_rng([self.seed, 0])
        return sampling_errors(self.models, estimation.moments, estimation.filled, self.draws, rng)

    @cached_property
    def _dependence(self) -> NDArray[np.float32]:
        return self.estimation.dependence.errors(self.draws, np.random.default_rng([self.seed, 1]))

    def _divisor(self, name: str) -> Floats:
        left, right = self.divisors
        return {"conditional": right, "joint": np.ones(1), "lift": np.outer(left, right)}[name]
