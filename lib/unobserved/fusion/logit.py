"""Every target's regression on the common variables, all fitted together.

A yes/no target has a logit, one with levels a multinomial logit, and an amount least squares.
They share one design, which is whitened once; a step for all of them is then two matrix products.
Single precision brings them close, and one Newton step from an exact score finishes.

Each is the maximum-likelihood fit where that exists. Where the common variables separate a target,
it is the posterior mode under a weak normal prior on each level's departure from the average.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from unobserved.fusion.common import CommonDesign
from unobserved.fusion.data import chunks
from unobserved.fusion.quasinewton import Descent
from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats, Mask
from unobserved.numerics.logit import softmax, softmax_change

PRIOR_SD = 2.5  # in log odds, for a level or for one standard deviation of a number

_NEWTON_STEPS = 8


@dataclass(frozen=True)
class Basis:
    """Coordinates θ, with coefficients θ @ `axes`, in which a file's design is orthonormal."""

    axes: Floats
    precision: Floats  # of the prior, which is diagonal here, for one unit of weight
    sums: Floats  # of each term, weighted
    covariance: Floats  # of the terms


@dataclass(frozen=True)
class Logits:
    coef: Floats  # (labels, terms)
    theta: Floats
    linear: Floats  # (labels, terms) slopes by least squares, which are enough to weigh variables
    mean: Floats  # of the answers
    answered: Floats  # their total weight
    separated: Mask
    converged: Mask

    def in_units(self, design: CommonDesign, block: Block) -> Floats:
        """The coefficients in the user's units, with each target's levels against its first."""
        coef = self.coef @ design.units * block.each("scale")[:, None]
        coef[:, 0] += block.each("centre")
        for group in Link(block).groups:
            coef[group] -= coef[group.start].copy()
        return coef


def whiten(design: CommonDesign, rows: slice, weights: Floats) -> Basis:
    """Diagonalise the design's covariance and the prior together.

    Directions that the file cannot see are dropped, which leaves them at the prior's centre. So
    collinear variables do no harm, and a level that the file lacks gets its variable's average.
    """
    gram = np.zeros((len(design.x),) * 2)
    for part in chunks(rows):
        rooted = design.x[:, part].astype(float)
        if np.any(weights[part] != 1):
            rooted *= np.sqrt(weights[part])
        gram += rooted @ rooted.T
    total = gram[0, 0]
    mean = gram[0] / total
    penalty = np.eye(len(gram))
    for dummies in design.factors:
        departures = np.eye(len(mean[dummies]) + 1)[:, 1:] - mean[dummies]
        penalty[dummies, dummies] = departures.T @ departures
    covariance = gram / total - np.outer(mean, mean)
    spread, vectors = linalg.eigh(covariance[1:, 1:], penalty[1:, 1:])
    seen = spread > 1e-11
    slopes = (vectors[:, seen] / np.sqrt(spread[seen])).T
    axes = np.vstack([np.eye(1, len(gram)), np.c_[-slopes @ mean[1:], slopes]])
    return Basis(axes, np.r_[0, 1 / spread[seen]] / (PRIOR_SD**2 * total), gram[0], covariance)


class Link:
    """From linear predictors to expected answers, for some whole targets of a block."""

    def __init__(self, block: Block, labels: Mask | slice = slice(None)) -> None:
        kind, owner = block.kind[labels], block.owner[labels]
        edges = np.flatnonzero(np.diff(kind == "binary", prepend=False, append=False))
        self.flags = [slice(*ends) for ends in edges.reshape(-1, 2)]  # runs of yes/no targets
        self.groups = [
            slice(*np.searchsorted(owner, [target, target + 1]))
            for target in np.unique(owner[kind == "levels"])
        ]

    def __call__(self, eta: NDArray[Any]) -> NDArray[Any]:
        """The expected answers, written over `eta`."""
        for run in self.flags:
            flags = eta[run]  # the logistic function by way of tanh, which is faster than expit
            flags *= 0.5
            np.tanh(flags, out=flags)
            flags *= 0.5
            flags += 0.5
        for group in self.groups:
            eta[group] = softmax(eta[group])[0]
        return eta

    def change(self, mean: NDArray[Any], move: NDArray[Any]) -> NDArray[Any]:
        """To first order, what a `move` in `eta` does to the expected answers, written over it."""
        for run in self.flags:
            move[run] *= mean[run]
            move[run] *= 1 - mean[run]
        for group in self.groups:
            move[group] = softmax_change(mean[group], move[group])
        return move


def prior_strength(block: Block) -> Floats:
    """Doubled for levels, so that a contrast of two has the prior of a yes/no target."""
    return np.select([block.continuous, block.kind == "levels"], [0.0, 2.0], 1.0)


def fit_logits(
    design: CommonDesign, block: Block, weights: Floats, basis: Basis, *, always_prior: bool = False
) -> Logits:
    x, w, total = design.x[:, block.rows], weights[block.rows], basis.sums[0]
    asked, said = _tally(x, block, w, basis)
    kind, mean = block.kind, said[:, 0] / np.maximum(asked[:, 0], 1e-300)
    share = np.clip(mean, 1e-18, 1)
    log_odds = np.log(share) - (kind == "binary") * np.log(np.clip(1 - mean, 1e-18, 1))
    start = np.zeros((len(mean), len(basis.axes)))
    start[:, 0] = np.where(block.continuous, mean, log_odds)
    slope = (mean[:, None] * asked - said) @ basis.axes.T / total
    variance = np.select([block.continuous, kind == "levels"], [1, share], share * (1 - share))
    information = np.maximum(variance * asked[:, 0] / total, 1e-9)[:, None]

    def solve(rows: Mask, penalised: Mask) -> tuple[Floats, Mask]:
        precision = np.outer(penalised * prior_strength(block), basis.precision)
        descent = Descent(start, information + precision, block.owner, penalised)
        converged = Loss(x, block, w, basis.axes, precision).minimise(descent, slope, rows)
        return descent.theta, converged

    def whole(labels: Mask) -> Mask:
        return np.bincount(block.owner, labels)[block.owner] > 0

    varies = whole(block.continuous | (mean * (1 - mean) > 1e-12))  # the start fits the others
    separated = whole(_uniform_levels(design, asked, said, basis.sums) & ~block.continuous)
    theta, converged = solve(varies, separated | always_prior)
    if (again := varies & ~converged & ~separated).any():
        retried, arrived = solve(again, again)
        theta[again], converged[again] = retried[again], arrived[again]
    coef, linear = theta @ basis.axes, -slope @ basis.axes * total / asked[:, :1].clip(1e-300)
    return Logits(coef, theta, linear, mean, asked[:, 0], separated | again, converged | ~varies)


@dataclass(frozen=True)
class Loss:
    """Minus the log posterior of each target of a block, for one unit of weight."""

    x: NDArray[np.float32]
    block: Block
    w: Floats
    axes: Floats
    precision: Floats

    def minimise(self, descent: Descent, slope: Floats, rows: Mask) -> Mask:
        """Move `rows` from where their gradient is `slope`, and say which reached a minimum."""
        noise = 1e-7 / np.sqrt(descent.dot(descent.curvature[:, :1], descent.curvature[:, :1]))
        descent.run(self.gradient, slope, rows, np.maximum(noise, 5e-6))
        unsettled = rows & ~descent.lost
        for _ in range(_NEWTON_STEPS):
            if unsettled.any():
                unsettled &= (self._newton(descent, unsettled) > 1e-4) & ~descent.lost
        return rows & ~unsettled & ~descent.lost

    def _newton(self, descent: Descent, rows: Mask) -> Floats:
        """Take a Newton step, and return its length. The Hessian is only ever multiplied by."""
        anchor, means = descent.theta.copy(), np.empty(self.block.y.shape, np.float32)
        slope = np.zeros_like(anchor)
        slope[rows] = self.gradient(anchor[rows], rows, keep=means)

        def linearised(theta: Floats, rows: Mask) -> Floats:
            link, chosen = Link(self.block, rows), _chosen(rows)
            return slope[rows] + self._project(
                theta - anchor[rows],
                rows,
                lambda move, part: link.change(means[chosen, part], move),
            )

        descent.run(linearised, slope, rows, 1.5e-8)
        return np.sqrt(descent.dot(descent.theta - anchor, descent.theta - anchor))[:, 0]

    def gradient(
        self, theta: Floats, rows: Mask, keep: NDArray[np.float32] | None = None
    ) -> Floats:
        """In single precision, or in double if the expected answers are to be kept."""
        link, chosen = Link(self.block, rows), _chosen(rows)

        def error(eta: NDArray[Any], part: slice) -> NDArray[Any]:
            mean = link(eta)
            if keep is not None:
                keep[chosen, part] = mean
            mean -= self.block.y[chosen, part]
            return mean

        return self._project(theta, rows, error, np.float32 if keep is None else np.float64)

    def _project(
        self,
        theta: Floats,
        rows: Mask,
        error: Callable[[NDArray[Any], slice], NDArray[Any]],
        dtype: type[np.floating] = np.float32,
    ) -> Floats:
        """One pass over the data: from coefficients to an `error` for each answer, and back."""
        coef, score = (theta @ self.axes).astype(dtype), np.zeros((len(theta), len(self.x)))
        weighted = np.any(self.w != 1)
        # The last few targets go one by one: a matrix product would first copy all of x.
        times: Any = np.matmul if len(theta) > 3 else np.vecmat
        for part in chunks(slice(0, len(self.w)), 4096):
            terms = self.x[:, part].astype(dtype, copy=False)
            errors = error(times(coef, terms), part)
            if self.block.has_gaps:
                errors[np.isnan(self.block.y[_chosen(rows), part])] = 0
            if weighted:
                errors *= self.w[part].astype(dtype)
            score += times(errors, terms.T)
        return score @ self.axes.T / self.w.sum() + self.precision[rows] * theta


def _chosen(rows: Mask) -> Mask | slice:
    """The rows as an index that copies nothing when it takes them all."""
    return slice(None) if rows.all() else rows


def _tally(x: NDArray[np.float32], block: Block, w: Floats, basis: Basis) -> tuple[Floats, Floats]:
    """Each term's weighted sum over a label's answers: as it is, and times the answer."""
    asked, said = np.tile(basis.sums, (len(block.y), 1)), np.zeros((len(block.y), len(x)))
    totals, weighted = np.zeros(len(block.y)), np.any(w != 1)
    for part in chunks(slice(0, len(w))):
        y = block.y[:, part]
        if block.has_gaps:
            gaps = np.isnan(y)
            asked -= (gaps * w[part]) @ x[:, part].T
            y = np.where(gaps, 0, y)
        said += (y * w[part].astype(np.float32) if weighted else y) @ x[:, part].T
        totals += y @ w[part]
    said[:, 0] = totals
    return asked, said


def _uniform_levels(design: CommonDesign, asked: Floats, said: Floats, sums: Floats) -> Mask:
    """Whether, on some level of a common variable, a label always has the same answer."""

    def by_level(sums: Floats) -> Floats:
        first = [sums[..., :1] - sums[..., f].sum(axis=-1, keepdims=True) for f in design.factors]
        return np.concatenate([*first, *(sums[..., f] for f in design.factors)], axis=-1)

    rounding = 3e-7 * sums[0]
    uniform = np.minimum(by_level(said), by_level(asked - said)) < rounding
    return (uniform & (by_level(sums) > rounding)).any(axis=1)
