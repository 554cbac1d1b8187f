"""The Gibbs loop: move Σ, draw the coefficients and the clusters' intercepts, fill the gaps.

Each chain is made of several subchains, each an independent walker with a burn-in of its own and,
where covariates were imputed, an imputation of its own. A chain lists the first half of each of
its subchains and then the second halves, so that split R-hat compares early draws with late ones.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace

import numpy as np

from unobserved.bayes.clusters import Axes, Clusters, Intercepts
from unobserved.bayes.data import RegressionData
from unobserved.bayes.hamiltonian import Hamiltonian
from unobserved.bayes.independence import Conjugate, Independence
from unobserved.bayes.paper import Paper
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.priors import InverseWishart, Normal, Prior
from unobserved.bayes.sufficient import Statistics
from unobserved.bayes.walkers import Walkers
from unobserved.core.errors import InputError, check_limit, option
from unobserved.numerics.arrays import Floats, Ints, Mask

MAX_COEFFICIENTS_NORMAL_PRIOR = 1_000
MAX_INTERCEPTS_STORED = 30_000_000  # numbers; past this, only some of their draws are kept
SAMPLERS: dict[str, type[Hamiltonian | Independence | Paper]] = {
    each.name: each for each in (Hamiltonian, Independence, Paper)
}


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Each array has axes (chain, draw, ...)."""

    coef: Floats
    cov: Floats
    between: Floats | None  #: Ψ
    effects: Floats | None  #: U, of the draws ``[::stride]``
    stride: int
    spreads: dict[str, Floats]
    imputation: Ints  #: (draw,): which completed table each draw rests on
    acceptance: float


class Gibbs:
    """Walkers in an array (subchain, chain), on residuals from the start in orthonormal terms."""

    def __init__(
        self,
        data: RegressionData,
        prior: Prior,
        coef_prior: Normal | None,
        sampler: str,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        k, p = data.start.shape
        self.data, self.shape, self.rng = data, shape, rng
        standardize = isinstance(prior, InverseWishart) or getattr(prior, "standardize", False)
        self.unit = np.sqrt(data.variances) if standardize else np.ones(p)
        self.tables = [replace(table, y=table.y / self.unit) for table in data.tables]
        self.to_coef = np.linalg.inv([table.r for table in self.tables])[:, None]
        self.gaps = data.patterns.cells > 0
        # Where gaps are few and the table large, one filling serves two iterations nearly as well.
        share = np.average(data.patterns.missing, axis=0, weights=data.patterns.counts).max()
        self.refill = 2 if share < 0.2 and len(self.tables[0].x) * (k + p) > 10_000 else 1
        self.iteration = 0
        # Under a flat prior the coefficients are integrated out of Σ's step, at k rows' cost.
        self.collapsed = coef_prior is None and sampler != "paper"
        self.n = len(data.y) - k * self.collapsed
        self.coef_prior = None if coef_prior is None else self._whiten(coef_prior)
        self.clusters = None
        self.intercepts = Intercepts(np.zeros((0, p)), np.zeros((p, p)), np.zeros(p))
        if data.cluster is not None:
            self.clusters = Clusters(self.tables, np.sqrt(data.total_variances) / self.unit, rng)
            self.intercepts = self.clusters.start()
        self._start()
        self.walkers = self._choose(prior, sampler)

    def _start(self) -> None:
        """Set each walker's statistics and S, after a stochastic EM if anything is latent."""
        variances = np.diag(self.data.variances / self.unit**2)
        self.coef, self.cov = np.zeros((1, 1, *self.data.start.shape)), variances[None, None]
        if not self.gaps:
            each = zip(*(astuple(table.statistics()) for table in self.tables))
            self.statistics = Statistics(*(np.array(values)[:, None] for values in each))
        for _ in range(20 if self.clusters else 50 if self.gaps else 0):
            # One walker serves all, unless each table has its own clusters' totals.
            self._fill((len(self.tables) if self.clusters else 1, 1))
            self.coef = self.statistics.fitted
            if self.clusters:
                self._draw_coef(np.linalg.cholesky(self.cov))
            self.cov = (self._within().squares + variances) / (self.n + 1)
        self._fill(self.shape)
        within = self._within()
        self.coef = within.fitted
        self.scatter = np.broadcast_to(within.squares / self.n, self.shape + variances.shape)
        self.statistics = replace(
            self.statistics, fitted=_spread(self.statistics.fitted, self.shape)
        )

    def _choose(self, prior: Prior, sampler: str) -> Walkers:
        start, p = self.scatter, len(self.unit)
        if isinstance(prior, InverseWishart):
            if sampler != "auto":
                raise InputError(
                    f"An inverse-Wishart prior is drawn exactly. Use {option('sampler', 'auto')}."
                )
            df, scale = prior.parameters(self.data.variances)
            return Conjugate(start, self.n, df, scale / np.outer(self.unit, self.unit), self.rng)
        penalty = Penalty.of(prior, p)
        if np.linalg.cond(start[0, 0]) > 1e13:
            raise InputError(
                "The responses' scales are too far apart for a prior on log Σ in their own units. "
                f"Use {option('prior', 'standardized')}, or rescale them."
            )
        if sampler == "auto":
            cheap = Independence(start, self.n, penalty, self.rng)
            if cheap.efficiency(start.mean(axis=(0, 1))) > 0.9:
                return cheap
        return SAMPLERS.get(sampler, Hamiltonian)(start, self.n, penalty, self.rng)

    def _whiten(self, prior: Normal) -> tuple[Floats, Floats, Floats]:
        """The prior on each table's Γ: its precision P, P times its mean, and a root of P."""
        start, remedy = self.data.start, "Use the flat prior, coef_prior=None."
        check_limit("coefficients for a prior", start.size, MAX_COEFFICIENTS_NORMAL_PRIOR, remedy)
        mean, precision = prior.moments(start.shape, "the coefficients")
        inner = np.linalg.cholesky(precision)
        root = np.kron(self.to_coef, np.diag(self.unit)).mT @ inner
        return root @ root.mT, np.matvec(root, (mean - start.ravel()) @ inner), root

    def _fill(self, shape: tuple[int, int]) -> None:
        """Draw the gaps for an array of walkers of this shape, and renew their statistics."""
        if not self.gaps:
            return
        tables = self.tables[: shape[0]]
        state = (self.coef, self.intercepts.effects, np.linalg.inv(self.cov))
        walkers = (len(tables), shape[0] * shape[1] // len(tables))
        by_table = (_spread(each, shape).reshape(walkers + each.shape[-2:]) for each in state)
        found = [vars(t.complete(*own, self.rng)).values() for t, *own in zip(tables, *by_table)]
        self.statistics = Statistics(
            *(np.reshape(each, shape + each[0].shape[1:]) for each in zip(*found))
        )

    def _within(self) -> Statistics:
        """The statistics of the responses less their clusters' intercepts."""
        if self.clusters is None:
            return self.statistics
        return self.clusters.subtract(self.statistics, self.intercepts.effects)

    def _draw_coef(self, root: Floats) -> None:
        """Draw Γ given Σ = root rootᵀ, and then any intercepts."""
        given = self.statistics
        if self.clusters is None:
            self.coef = given.fitted + self.rng.standard_normal(given.fitted.shape) @ root.mT
            if self.coef_prior is not None:
                inverse = np.linalg.inv(self.cov)
                self._apply_prior(np.kron(np.eye(self.coef.shape[-2]), inverse).astype(float))
            return
        axes = Axes.of(root, self.intercepts.root)
        self.coef, precision = self.clusters.draw_coef(given, axes)
        if self.coef_prior is not None:
            whole = np.einsum("...jab,...jm,...jn->...ambn", precision, axes.inverse, axes.inverse)
            self._apply_prior(whole.reshape(*whole.shape[:2], self.data.start.size, -1))
        self.intercepts = self.clusters.step(self.intercepts, given, self.coef, axes)

    def _apply_prior(self, information: Floats) -> None:
        """Turn a draw of Γ under the flat prior, with this precision, into one under the normal."""
        assert self.coef_prior is not None
        precision, pull, root = self.coef_prior
        # Perturbing both the data and the prior's mean turns the posterior mean into a draw.
        target = np.matvec(information, self.coef.reshape(*self.coef.shape[:2], -1)) + pull
        target += np.matvec(root, self.rng.standard_normal(target.shape))
        solved = np.linalg.solve(information + precision, target[..., None])
        self.coef = solved.reshape(self.coef.shape)

    def iterate(self) -> Mask:
        """One iteration of every walker. Returns which moved Σ."""
        accept = self.walkers.step(self.scatter)
        root = self.walkers.root
        self.cov = root @ root.mT
        self._draw_coef(root)
        self.iteration += 1
        if filling := self.gaps and self.iteration % self.refill == 0:
            self._fill(self.shape)
        if filling or self.clusters or not self.collapsed:
            within = self._within()
            self.scatter = within.squares / self.n
            if not self.collapsed:
                offset = self.coef - within.fitted
                self.scatter = self.scatter + offset.mT @ offset / self.n
        return accept

    def burn(self, iterations: int, advance: Callable[[], None]) -> None:
        """Iterate without keeping anything, and tune the sampler three times on the way."""
        ends = {round(share * iterations) for share in (0.2, 0.5, 1)}
        for done in range(1, iterations + 1):
            accept = self.iterate()
            self.walkers.observe(self.scatter, accept)
            if done in ends:
                self.walkers.adapt()
            advance()

    def sample(self, draws: int, thin: int, advance: Callable[[int], None]) -> PosteriorDraws:
        """Keep every `thin`-th iteration, until each chain has `draws`."""
        (subchains, chains), (k, p) = self.shape, self.data.start.shape
        subchain = np.arange(draws) * 2 * subchains // draws % subchains
        lengths = np.bincount(subchain, minlength=subchains)
        slots = np.split(np.argsort(subchain, kind="stable"), np.cumsum(lengths)[:-1])
        places = np.full((lengths.max(), subchains), -1)
        for each, slot in enumerate(slots):
            places[: len(slot), each] = slot

        coef, cov = np.empty((chains, draws, k, p)), np.empty((chains, draws, p, p))
        spreads = {name: np.empty((chains, draws)) for name in self.walkers.spreads()}
        between = effects = None
        count = self.intercepts.effects.shape[-2]
        stride = max(1, min(1 + chains * draws * count * p // MAX_INTERCEPTS_STORED, draws // 25))
        if self.clusters:
            between = np.empty(cov.shape)
            effects = np.empty((chains, len(range(0, draws, stride)), count, p))
        units, accepted = np.outer(self.unit, self.unit), 0
        for place in places:
            accepted += sum(int(self.iterate().sum()) for _ in range(thin))
            kept = slice(None) if place.min() >= 0 else place >= 0
            pairs = [
                (coef, self.data.start + self.to_coef @ self.coef * self.unit),
                (cov, self.cov * units),
                *zip(spreads.values(), self.walkers.spreads().values()),
            ]
            if between is not None and effects is not None:
                pairs.append((between, self.intercepts.root @ self.intercepts.root.mT * units))
                due = (place >= 0) & (place % stride == 0)
                effects.swapaxes(0, 1)[place[due] // stride] = (
                    self.intercepts.effects[due] * self.unit
                )
            for store, values in pairs:
                store.swapaxes(0, 1)[place[kept]] = values[kept]
            advance(thin)
        imputation, acceptance = subchain % len(self.tables), accepted / places.size / chains / thin
        return PosteriorDraws(coef, cov, between, effects, stride, spreads, imputation, acceptance)


def _spread(matrices: Floats, shape: tuple[int, int]) -> Floats:
    """A matrix for each walker, from one that several share."""
    return np.broadcast_to(matrices, shape + matrices.shape[-2:])
