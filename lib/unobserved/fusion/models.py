"""The fitted models of both sides, and the averages over respondents that the estimators share.

A table of `moments` is E[(1, b)(1, m)ᵀ]: the margins in its first column and row, and the joint
shares in the rest. Predictions are made a run of rows at a time, so memory does not grow with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.logit import Basis, Logits
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Standardised:
    """Residuals in units where each target's own covariance is the identity.

    A target with K levels has K − 1 such coordinates, and a constant one has none. Each points
    towards the rarer answer, so that nothing built on them depends on how a target was coded.
    """

    forward: Floats  # (coordinates, labels)
    back: Floats  # (labels, coordinates)
    label: Ints  # for each coordinate, a label of its target
    correlation: Floats


@dataclass(frozen=True)
class SideModel:
    """One side's model. `predict` gives (labels, rows) expected answers for rows of the stack."""

    block: Block
    weights: Floats
    basis: Basis
    logits: Logits
    predict: Callable[[slice], Floats]
    leverage: float  # the share of a residual that fitting on its own row absorbs

    def residuals(self, rows: slice, mean: Floats | None = None) -> tuple[Floats, Mask]:
        """Answers less their expectations, with 0 for a gap, and where there are answers."""
        residuals = self.block.at(rows) - (self.predict(rows) if mean is None else mean)
        gaps = np.isnan(residuals)
        residuals[gaps] = 0
        return residuals, ~gaps

    @cached_property
    def covariance(self) -> Floats:
        """Of the residuals, each pair over the rows that answered both."""
        sums, pairs = np.zeros((2, len(self.block.y), len(self.block.y)))
        for rows in chunks(self.block.rows):
            root = np.sqrt(self.weights[rows])
            residuals, seen = self.residuals(rows)
            residuals *= root
            sums += residuals @ residuals.T
            pairs += (seen * self.weights[rows]) @ seen.T if self.block.has_gaps else root @ root
        return sums / np.maximum(pairs, 1e-300)

    @cached_property
    def variance(self) -> Floats:
        """Of each label's answers."""
        squares = np.zeros(len(self.block.y))
        for rows in chunks(self.block.rows):
            squares += self.residuals(rows, self.logits.mean[:, None])[0] ** 2 @ self.weights[rows]
        return squares / self.logits.answered

    @property
    def spread(self) -> Floats:
        """The standard deviation of each label's residuals."""
        return np.sqrt(np.diag(self.covariance))

    @cached_property
    def standardised(self) -> Standardised:
        forward, back, label = [], [], []
        for span in self.block.spans:
            values, vectors = np.linalg.eigh(self.covariance[span, span])
            vectors, roots = vectors[:, values > 1e-10], np.sqrt(values[values > 1e-10])
            vectors = vectors * np.copysign(1, (0.5 - self.logits.mean[span]) @ vectors)
            forward.append((vectors / roots).T)
            back.append(vectors * roots)
            label += [span.start] * len(roots)
        to = linalg.block_diag(*forward)
        # Duplicated targets, or gaps, can leave the correlations short of positive definite.
        correlation = spectral(to @ self.covariance @ to.T, lambda d: np.maximum(d, 0.01))
        return Standardised(to, linalg.block_diag(*back), np.array(label, int), correlation)


@dataclass(frozen=True)
class Models:
    surveys: Surveys
    left: SideModel
    right: SideModel

    @cached_property
    def _products(self) -> Floats:
        """The mean over every row of the outer product of (1, p_b(x), p_m(x))."""
        weights = self.surveys.weights
        total = np.zeros((1 + len(self.left.block.y) + len(self.right.block.y),) * 2)
        for rows in chunks(self.surveys.rows):
            fitted = with_ones(self.left.predict(rows), self.right.predict(rows))
            if np.any(weights[rows] != 1):
                fitted *= np.sqrt(weights[rows])
            total += fitted @ fitted.T
        return total / total[0, 0]

    @cached_property
    def moments(self) -> Floats:
        """Under conditional independence: the mean of p_b(x) p_m(x) over every row."""
        split = 1 + len(self.left.block.y)
        return np.delete(self._products[:split], np.s_[1:split], axis=1)

    @cached_property
    def explained(self) -> tuple[Floats, Floats]:
        """The covariance of each side's expected answers: what the common variables explain."""
        whole, split = covariances(self._products), len(self.left.block.y)
        return whole[:split, :split], whole[split:, split:]

    @cached_property
    def room(self) -> tuple[Floats, Floats]:
        """How far below and above independence each joint share can lie: Fréchet's bounds given x.

        For an amount the bound is Cauchy and Schwarz's.
        """
        left, right, joint = self.left, self.right, self.moments[1:, 1:]
        together, apart, spreads = np.zeros((3, *joint.shape))
        amounts = left.block.continuous[:, None] | right.block.continuous
        weights = self.surveys.weights / self.surveys.weights.sum()
        for rows in chunks(self.surveys.rows):
            b, m = left.predict(rows), right.predict(rows)
            if amounts.any():
                deviations = np.sqrt(right.block.variance(m, right.spread))
                spreads += (
                    np.sqrt(left.block.variance(b, left.spread)) * weights[rows]
                ) @ deviations.T
            chances, media, w = (each.astype(np.float32) for each in (b, m, weights[rows]))
            for label, chance in enumerate(chances):
                together[label] += np.minimum(chance, media) @ w
                apart[label] += np.minimum(1 - chance, media) @ w
        below, above = joint - (self.moments[0, 1:] - apart), together - joint
        return np.where(amounts, spreads, below.clip(0)), np.where(amounts, spreads, above.clip(0))


def with_ones(*values: np.ndarray, first: float = 1.0) -> Floats:
    """(labels, rows) values under a row of ones, which carries the margins through a product."""
    return np.vstack([np.full(values[0].shape[1], first, values[0].dtype), *values])


def effective_size(weights: Floats) -> float:
    """Kish's: the number of equal weights that would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def covariances(moments: Floats) -> Floats:
    return moments[1:, 1:] - moments[1:, :1] * moments[:1, 1:]


def spectral(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A function of a symmetric matrix, through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
