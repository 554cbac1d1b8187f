"""The fitted models of both sides, and the averages over respondents that the estimators share.

A table of `moments` is E[(1, b)(1, m)ᵀ]: the margins in its first column and row, and the joint
shares in the rest. Predictions are made a run of rows at a time, so memory does not grow with them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from unobserved.fusion.logit import Basis, Logits
from unobserved.fusion.surveys import Surveys, chunks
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

    @property
    def loadings(self) -> Floats:
        """On the first factor."""
        values, vectors = np.linalg.eigh(self.correlation)
        loadings = (vectors[:, -1:] * np.sqrt(values[-1:])).sum(axis=1)
        return loadings * np.copysign(1, loadings.sum())


@dataclass(frozen=True)
class Fit:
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

    @property
    def spread(self) -> Floats:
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
    left: Fit
    right: Fit

    @cached_property
    def moments(self) -> Floats:
        """Under conditional independence: the mean of p_b(x) p_m(x) over every row."""
        weights = self.surveys.weights
        total = np.zeros((1 + len(self.left.block.y), 1 + len(self.right.block.y)))
        for rows in chunks(self.surveys.rows):
            b = with_ones(self.left.predict(rows)) * weights[rows]
            total[:, 0] += b.sum(axis=1)
            total[:, 1:] += b @ self.right.predict(rows).T
        return total / total[0, 0]

    @cached_property
    def explained(self) -> tuple[Floats, Floats]:
        """The covariance of each side's expected answers: what the common variables explain."""
        weights = self.surveys.weights / self.surveys.weights.sum()

        def covariance(fit: Fit, mean: Floats) -> Floats:
            parts = (
                (fit.predict(rows) - mean[:, None]) * np.sqrt(weights[rows])
                for rows in chunks(self.surveys.rows)
            )
            return sum((part @ part.T for part in parts), np.zeros((len(mean), len(mean))))

        return covariance(self.left, self.moments[1:, 0]), covariance(
            self.right, self.moments[0, 1:]
        )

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
            media, w = m.astype(np.float32), weights[rows].astype(np.float32)
            for label, chance in enumerate(b):
                together[label] += np.minimum(chance.astype(np.float32), media) @ w
                apart[label] += np.minimum((1 - chance).astype(np.float32), media) @ w
        below, above = joint - (self.moments[0, 1:] - apart), together - joint
        return np.where(amounts, spreads, below.clip(0)), np.where(amounts, spreads, above.clip(0))


def with_ones(values: np.ndarray, first: float = 1.0) -> Floats:
    """(labels, rows) values under a row of ones, which carries the margins through a product."""
    return np.vstack([np.full(values.shape[1], first), values])


def covariances(moments: Floats) -> Floats:
    return moments[1:, 1:] - moments[1:, :1] * moments[:1, 1:]


def spectral(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A function of a symmetric matrix, through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T
