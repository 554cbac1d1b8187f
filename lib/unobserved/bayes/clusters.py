"""An intercept for each cluster and response.

    Y = XB + U[cluster] + E,      rows of U ~ N(0, Ψ),      rows of E ~ N(0, Σ).

Given U, this is the regression of Y − U[cluster], so any sampler of Σ applies. The rest is Gibbs:

1. B given Σ and Ψ, with U integrated out. On the axes that make Σ = I and Ψ = diag(λ), the
   responses are independent, and one has the precision XᵀX − Σ_c t_c t_cᵀ λ / (1 + n_c λ), where
   t_c is the sum of the n_c rows of X in cluster c.
2. U given B.
3. Ψ given U. Its prior is matrix-F (Mulder and Pericchi 2018), which is Ψ = AΩAᵀ for

       Ω ~ inverse-Wishart(p + 1, I),      A_jk ~ N(0, s_j²),      s_j ~ half-Cauchy(sd_j / √p),

   with sd_j the residual sd of response j. It allows variances near zero, and any correlation.
   With U = VAᵀ, Ω given V mixes well where clusters differ much, and A given V, which is a
   regression, where they differ little. So both are drawn (Liu and Wu 1999), and s likewise.

Every array has leading axes that run over walkers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unobserved.bayes.sufficient import ReducedTable, Statistics
from unobserved.numerics.arrays import Floats
from unobserved.numerics.wishart import inverse_wishart_root


@dataclass(frozen=True, eq=False)
class Intercepts:
    """The clusters' part of a walker's state."""

    effects: Floats  #: U
    root: Floats  #: L, such that L Lᵀ = Ψ
    scales: Floats  #: s


@dataclass(frozen=True, eq=False)
class Axes:
    """H, such that Σ = H Hᵀ and Ψ = H diag(λ) Hᵀ."""

    root: Floats
    inverse: Floats
    ratios: Floats  #: λ, as a row

    @classmethod
    def of(cls, within: Floats, between: Floats) -> "Axes":
        """From any roots of Σ and of Ψ."""
        inverse = np.linalg.inv(within)
        relative = inverse @ between
        ratios, rotation = np.linalg.eigh(relative @ relative.mT)
        return cls(within @ rotation, rotation.mT @ inverse, ratios.clip(0)[..., None, :])


class Clusters:
    """The steps above, for each of some imputed tables. `sd` is the scale of Ψ's prior."""

    def __init__(self, tables: Sequence[ReducedTable], sd: Floats, rng: np.random.Generator):
        self.sd, self.rng = sd, rng
        self.sizes = tables[0].z.power(2).sum(axis=0).round()[:, None]
        self.totals = np.array([table.z.T @ table.x for table in tables])[:, None]
        # Clusters of one size share their factor in B's precision, so their t tᵀ are summed once.
        self.distinct = np.unique(self.sizes)
        alike = (self.totals[:, :, self.sizes[:, 0] == size] for size in self.distinct)
        self.products = np.stack([(t.mT @ t).reshape(len(t), 1, -1) for t in alike], axis=2)

    def start(self) -> Intercepts:
        """A state in which the clusters account for half of the variance."""
        effects = np.zeros((len(self.sizes), len(self.sd)))
        return Intercepts(effects, np.diag(self.sd) / np.sqrt(2), self.sd / np.sqrt(len(self.sd)))

    def subtract(self, given: Statistics, effects: Floats) -> Statistics:
        """The statistics of Y − U[cluster], from those of Y."""
        explained = self.totals.mT @ effects
        cross = (given.totals - self.totals @ given.fitted).mT @ effects
        squares = given.squares - cross - cross.mT + effects.mT @ (self.sizes * effects)
        totals = given.totals - self.sizes * effects
        return Statistics(given.fitted - explained, squares - explained.mT @ explained, totals)

    def draw_coef(self, given: Statistics, axes: Axes) -> tuple[Floats, Floats]:
        """Step 1: Γ under a flat prior, and its precision on each axis."""
        k, ratios = given.fitted.shape[-2], axes.ratios
        lost = ratios.mT / (1 + self.distinct * ratios.mT) @ self.products
        precision = np.eye(k) - lost.reshape(*lost.shape[:-1], k, k)
        shrunk = given.totals @ axes.inverse.mT * ratios / (1 + self.sizes * ratios)
        target = (given.fitted @ axes.inverse.mT - self.totals.mT @ shrunk).mT[..., None]
        target = target + np.linalg.cholesky(precision) @ self.rng.standard_normal(target.shape)
        return np.linalg.solve(precision, target)[..., 0].mT @ axes.root.mT, precision

    def step(self, state: Intercepts, given: Statistics, coef: Floats, axes: Axes) -> Intercepts:
        """Steps 2 and 3."""
        rng, p, eye = self.rng, len(self.sd), np.eye(len(self.sd))
        residuals = (given.totals - self.totals @ coef) @ axes.inverse.mT
        sds, variances = np.sqrt(axes.ratios), 1 / (1 + self.sizes * axes.ratios)
        noise = rng.standard_normal(residuals.shape)
        standard = sds * variances * residuals + np.sqrt(variances) * noise  # U (H √λ)⁻ᵀ

        # Split Ψ at random into A and Ω. AAᵀ is then Wishart(2p + 1, (Ψ⁻¹ + diag(s)⁻²)⁻¹).
        relative = axes.root * sds / state.scales[..., None]
        v = standard @ inverse_wishart_root(2 * p + 1, eye + relative.mT @ relative, rng)
        omega = inverse_wishart_root(len(self.sizes) + p + 1, eye + v.mT @ v, rng)
        regression = (axes.inverse.mT @ axes.inverse, v.mT @ (self.sizes * v))
        a, scales = self._loadings(state.scales, *regression, axes.inverse.mT @ residuals.mT @ v)
        return Intercepts(v @ a.mT, a @ omega, scales)

    def _loadings(
        self, scales: Floats, inverse: Floats, gram: Floats, cross: Floats
    ) -> tuple[Floats, Floats]:
        """A and s, whose log-likelihood is tr(Aᵀ cross) − ½ tr(Aᵀ Σ⁻¹ A gram)."""
        rng, p, s = self.rng, len(self.sd), scales[..., None]
        # A / s: its prior and both factors of its precision are diagonal on these axes.
        across, left = np.linalg.eigh(s * inverse * s.mT)
        along, right = np.linalg.eigh(gram)
        precision = 1 + np.abs(across[..., :, None] * along[..., None, :])
        target = left.mT @ (s * cross) @ right
        target += np.sqrt(precision) * rng.standard_normal(target.shape)
        unit = left @ (target / precision) @ right.mT

        # s given A / s, as a regression. A Cauchy variable is a normal with a gamma precision.
        cauchy = self.sd**2 / p
        prior = 2 * rng.standard_exponential(unit.shape[:-1]) / (cauchy + scales**2)
        root = np.linalg.cholesky(unit @ gram @ unit.mT * inverse + prior[..., None] * np.eye(p))
        target = np.linalg.solve(root, np.vecdot(cross, unit)[..., None])
        s = np.linalg.solve(root.mT, target + rng.standard_normal(target.shape))
        a = s * unit

        # s given A. A Cauchy variable's square is also inverse-gamma, with a gamma scale.
        rate = rng.standard_exponential(prior.shape) / (1 / cauchy + s[..., 0] ** -2)
        shape = rng.standard_gamma((p + 1) / 2, rate.shape)
        return a, np.sqrt((rate + np.vecdot(a, a) / 2) / shape)
