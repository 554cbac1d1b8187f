"""What two files suggest about their dependence, before any row has been seen with both.

R is the matrix of correlations between the two sides' residuals. Nothing identifies it, but in real
surveys what the common variables miss resembles what they catch. With E the covariance that they
explain, in residual standard deviations, and E_b and E_m the same within each side,

    μ = t (β₁ c a bᵀ + β₂ F),    c = aᵀEb / √((aᵀE_b a + k₁)(bᵀE_m b + k₁)),
                                 F_ij = E_ij √(h_i h_j / ((E_b,ii + k₂)(E_m,jj + k₂))).

Here a and b are the loadings of each side's first residual factor (of unit length within c), and h
is a target's root mean square residual correlation with the others of its side. So where x accounts
for every link within the files, it is expected to account for those between them.

One variable is no sample of causes: if it moves both sides it links them perfectly, whatever the
others do. So aᵀEb is split into each common variable's share s, and the rule is trusted only as far
as they bear each other out, by James and Stein's factor t = max(0, 1 − Σs² / (Σs)²). That is 0 for
one variable, or for several that pull against each other, and 1 − 1/n for n that agree.

R departs from μ in proportion to √(h_i h_j), and by less where x explains more or t is higher.
None of this depends on how a target was coded.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unobserved.fusion.models import Models, SideModel, covariances, effective_size, spectral
from unobserved.numerics.arrays import Floats

_K1, _K2 = 0.03, 0.2  # they silence the rule where x explains little
_HALVING = 0.05  # where x explains this much, the variance of R about μ is halved
_RICH = 0.1  # and past this, it falls no further
_LEAST = 0.05  # for h: targets that are unrelated may still be related to the other side
_UNSEEN = {False: 0.2, True: 0.5}  # h before any pair is seen, for a category and for an amount


@dataclass(frozen=True)
class DependencePrior:
    """The constants, as `benchmarks/fusion_prior.py` fits them to six real surveys."""

    factor: float = 0.82  # β₁
    explained: float = 3.51  # β₂
    spread: float = 0.69  # the standard deviation about μ, in units of `Suggestions.scales`

    def scaled(self, times: float) -> Self:
        """A prior that is so many `times` as wide. A narrower one also expects less."""
        share = min(times, 1)
        factor, explained = share * self.factor, share * self.explained
        return replace(self, factor=factor, explained=explained, spread=times * self.spread)


@dataclass(frozen=True)
class _Structure:
    """One side's residuals and fitted values, standardised."""

    links: Floats  # the residual correlations between different targets
    explained: Floats
    axis: Floats  # of the first factor
    strength: float  # its sum of squared loadings, beyond what noise would give
    typical: Floats | None  # h likewise, unless there is only one target
    scale: Floats  # h as an uncertainty, which few targets leave large

    @classmethod
    def of(cls, model: SideModel, explained: Floats) -> Self:
        units, rows = model.standardised, effective_size(model.weights[model.block.rows])
        others = units.label[:, None] != units.label
        links, count = units.correlation * others, others.sum(axis=1)
        explained = units.forward @ explained @ units.forward.T
        # A lone target has no factor, and the direction that x explains best stands in.
        values, vectors = np.linalg.eigh(links + 1e-6 * explained / (1 + np.trace(explained)))
        axis = vectors[:, -1] * np.copysign(1, vectors[:, -1].sum())
        edge = (1 + np.sqrt(len(links) / rows)) ** 2 - 1  # Marchenko and Pastur's
        strength = np.sqrt(max(values[-1] ** 2 - edge**2, 0))
        squares = np.sum(links**2, axis=1) - count / rows
        clear = (squares - 2 * np.sqrt(2 * count) / rows).clip(0)
        typical = np.sqrt(clear / count) if others.any() else None
        unseen = np.array([_UNSEEN[amount] for amount in model.block.continuous[units.label]])
        scale = np.sqrt((squares.clip(0) + unseen**2) / (count + 1)).clip(_LEAST)
        richness = np.clip(np.diag(explained).mean() - 2 * model.leverage, 0, _RICH)
        # With one target, nothing shows whether x has caught most of what matters.
        scale /= np.sqrt(1 + others.any() * richness / _HALVING)
        return cls(links, explained, axis, strength, typical, scale)

    def weights(self, other: Self) -> tuple[Floats, Floats]:
        """This side's factors in c a bᵀ and in F. A lone target is taken to be like the `other`."""
        typical, strength = self.typical, self.strength
        if typical is None:
            typical = np.full(1, 0 if other.typical is None else other.typical.mean())
            strength = typical[0]
        loadings = self.axis * np.sqrt(strength / (self.axis @ self.explained @ self.axis + _K1))
        return loadings, np.sqrt(typical / (np.diag(self.explained) + _K2))

    @property
    def canonical(self) -> Floats:
        """From E to its canonical correlations, and from those to this side's factors."""
        factors = spectral(self.links, lambda d: np.sqrt((d - 1e-6).clip(0)))
        return factors @ spectral(self.explained, lambda d: (d + _HALVING) ** -0.5)


@dataclass(frozen=True)
class Suggestions:
    """The parts of the prior that the two files supply."""

    left: _Structure
    right: _Structure
    cross: Floats  # E
    trust: float  # t

    @classmethod
    def of(cls, models: Models) -> Self:
        left, right = map(_Structure.of, (models.left, models.right), models.explained)
        forward = models.left.standardised.forward, models.right.standardised.forward
        cross = forward[0] @ covariances(models.moments) @ forward[1].T
        trust = _trust(models, left.axis, right.axis)
        left, right = (replace(s, scale=s.scale * np.sqrt(1 - trust / 2)) for s in (left, right))
        return cls(left, right, cross, trust)

    @property
    def rules(self) -> tuple[Floats, Floats]:
        """t c a bᵀ, and t F."""
        (a, down), (b, across) = self.left.weights(self.right), self.right.weights(self.left)
        link = self.left.axis @ self.cross @ self.right.axis
        return self.trust * link * np.outer(a, b), self.trust * self.cross * np.outer(down, across)

    def mean(self, prior: DependencePrior) -> Floats:
        factor, explained = self.rules
        return prior.factor * factor + prior.explained * explained

    @property
    def independence(self) -> float:
        """The prior probability that R is 0: small, unless neither file shows links within it."""
        shown = [
            side.typical.mean() for side in (self.left, self.right) if side.typical is not None
        ]
        return 0.5 if shown and max(shown) < _LEAST / 3 else 0.03

    @property
    def scales(self) -> Floats:
        """For each pair, the unit of its departure from μ."""
        return np.sqrt(np.outer(self.left.scale, self.right.scale))

    @property
    def patterns(self) -> Floats:
        """Likely shapes of that departure, each as large as `scales` in mean square.

        They are a bᵀ; F, with `scales` for h; and E passed through each side's factors in two ways.
        """
        left, right, cross = self.left, self.right, self.cross
        explained = np.outer(*(np.diag(side.explained) + _K2 for side in (left, right)))
        patterns = np.array(
            [
                np.outer(left.axis, right.axis),
                cross * self.scales / np.sqrt(explained),
                left.links @ cross @ right.links,
                left.canonical @ cross @ right.canonical.T,
            ]
        )
        size = np.sqrt(np.mean(patterns**2, axis=(1, 2), keepdims=True))
        return patterns * np.sqrt(np.mean(self.scales**2)) / np.maximum(size, 1e-7)


def _trust(models: Models, a: Floats, b: Floats) -> float:
    """t, from Pratt's shares: a term's slope on one factor, times its covariance with the other."""
    left, right = models.left, models.right
    on_left = a @ left.standardised.forward @ left.logits.linear
    on_right = b @ right.standardised.forward @ right.logits.linear
    by_term = on_left * (right.basis.covariance @ on_right)
    by_term += on_right * (left.basis.covariance @ on_left)
    shares = np.array([by_term[span].sum() for span in models.surveys.design.spans])
    squares = shares @ shares
    return float(1 - squares / shares.sum() ** 2) if shares.sum() ** 2 > squares else 0.0
