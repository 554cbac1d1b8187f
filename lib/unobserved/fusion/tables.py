"""From moments to the tables that users read, in their own units, and likewise for errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from unobserved.core.errors import check_choice
from unobserved.fusion.models import Models, covariances
from unobserved.fusion.targets import Block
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
    standardised: Floats  # the moments, with amounts as the blocks hold them

    @cached_property
    def _units(self) -> tuple[Floats, Floats]:
        def units(block: Block) -> Floats:
            matrix = np.diag(np.r_[1, block.each("scale")])
            matrix[1:, 0] = block.each("centre")
            return matrix

        return units(self.models.left.block), units(self.models.right.block)

    @cached_property
    def moments(self) -> Floats:
        return self._units[0] @ self.standardised @ self._units[1].T

    @cached_property
    def divisors(self) -> tuple[Floats, Floats]:
        """Each side's margins, with NaN for those that cannot divide."""

        def usable(block: Block, margins: Floats) -> Floats:
            signed = [t.kind == "continuous" and t.values[0] < 0 for t in block.targets]
            present = margins > _NOBODY * block.each("scale")
            return np.where(present & ~np.array(signed)[block.owner], margins, np.nan)

        left, right = self.models.left.block, self.models.right.block
        return usable(left, self.moments[1:, 0]), usable(right, self.moments[0, 1:])

    def table(self, name: str) -> Floats:
        return np.clip(self.moments[1:, 1:] / self._divisor(name), *self.limits(name))

    def limits(self, name: str) -> tuple[Floats, Floats]:
        """The range of a cell that is made of probabilities. An amount has none."""
        left, right = self.models.left.block, self.models.right.block
        amounts = left.continuous[:, None] | right.continuous
        most = 1 / self.divisors[0][:, None] if name == "lift" else 1.0
        return np.where(amounts, -np.inf, 0), np.where(amounts, np.inf, most)

    def shift(self, name: str, covariance: Floats | float) -> Floats:
        """What a change in the standardised covariances does to a table."""
        return (
            np.outer(*(np.diag(units)[1:] for units in self._units))
            * covariance
            / self._divisor(name)
        )

    def errors(self, name: str, errors: np.ndarray, at: int) -> Floats:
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

    def se(self, name: str, errors: np.ndarray) -> Floats:
        check_choice("table", name, self.NAMES)
        rows = (self.errors(name, errors, at) for at in range(len(self.moments) - 1))
        return np.sqrt([np.mean(row**2, axis=0) for row in rows])

    def correlation(self) -> Floats:
        models, moments = self.models, self.standardised
        spreads = []
        for fit, mean, explained in zip(
            (models.left, models.right), (moments[1:, 0], moments[0, 1:]), models.explained
        ):
            variance = np.where(
                fit.block.continuous, np.diag(explained) + fit.spread**2, mean * (1 - mean)
            )
            spreads.append(np.sqrt(np.where(variance > _NOBODY, variance, np.nan)))
        return (covariances(moments) / np.outer(*spreads)).clip(-1, 1)

    def _divisor(self, name: str) -> Floats:
        left, right = self.divisors
        return {"conditional": right, "joint": np.ones(1), "lift": np.outer(left, right)}[name]
