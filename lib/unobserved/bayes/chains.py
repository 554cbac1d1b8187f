"""The Gibbs loop: fill the gaps, move Σ, draw the coefficients.

Each chain is made of several strands, each an independent walker with a burn-in of its own and,
where covariates were imputed, an imputation of its own. A chain lists the first half of each of
its strands and then the second halves, so that split R-hat compares early draws with late ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from unobserved.bayes.data import Data
from unobserved.bayes.hamiltonian import Hamiltonian
from unobserved.bayes.paper import Paper
from unobserved.bayes.penalty import Penalty
from unobserved.bayes.priors import InverseWishart, Normal, Prior
from unobserved.bayes.walkers import Walkers
from unobserved.bayes.wishart import Conjugate, Independence
from unobserved.core.errors import InputError, check_limit
from unobserved.numerics.arrays import Floats, Ints, Mask

MAX_COEFFICIENTS_NORMAL_PRIOR = 1_000
SAMPLERS: dict[str, type[Hamiltonian | Independence | Paper]] = {
    each.name: each for each in (Hamiltonian, Independence, Paper)
}


@dataclass(frozen=True, eq=False)
class Draws:
    """Posterior draws, each array with axes (chain, draw, ...)."""

    coef: Floats
    cov: Floats
    spreads: dict[str, Floats]
    imputation: Ints  #: (draw,): which completed table each draw rests on
    acceptance: float


class Gibbs:
    """Walkers in an array (strand, chain), on residuals from the start in orthonormal terms."""

    def __init__(
        self,
        data: Data,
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
        self.fitted, self.squares = self._first_fit()
        self.coef, self.scatter = self.fitted, self.squares / self.n
        self.walkers = self._choose(prior, sampler)

    def _first_fit(self) -> tuple[Floats, Floats]:
        """Each walker's least squares and RSS, with any gaps filled after a stochastic EM."""
        if self.gaps:
            variances = self.data.variances / self.unit**2
            coef, cov = np.zeros((1, *self.data.start.shape)), np.diag(variances)[None]
            for _ in range(50):
                coef, squares = self.tables[0].complete(coef, np.linalg.inv(cov), self.rng)
                cov = (squares + np.diag(variances)) / (self.n + 1)
            return self._fill(self._each(coef), self._each(cov))
        fitted = np.array([table.x.T @ table.y for table in self.tables])
        residuals = np.array([t.y - t.x @ coef for t, coef in zip(self.tables, fitted)])
        return self._each(fitted), self._each(residuals.mT @ residuals)

    def _each(self, matrices: Floats) -> Floats:
        return np.broadcast_to(matrices[:, None], self.shape + matrices.shape[1:])

    def _choose(self, prior: Prior, sampler: str) -> Walkers:
        start, p = self.scatter, len(self.unit)
        if isinstance(prior, InverseWishart):
            if sampler != "auto":
                raise InputError("An inverse-Wishart prior is drawn exactly. Leave sampler='auto'.")
            df, scale = prior.parameters(self.data.variances)
            return Conjugate(start, self.n, df, scale / np.outer(self.unit, self.unit), self.rng)
        penalty = Penalty.of(prior, p)
        if np.linalg.cond(start[0, 0]) > 1e13:
            raise InputError(
                "The responses' scales are too far apart for a prior on log Σ in their own units. "
                "Use prior='standardized', or rescale them."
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

    def _fill(self, coef: Floats, cov: Floats) -> tuple[Floats, Floats]:
        by_table = (len(self.tables), -1)
        precisions = np.linalg.inv(cov).reshape(by_table + cov.shape[2:])
        coefs = coef.reshape(by_table + coef.shape[2:])
        each = zip(self.tables, coefs, precisions)
        fitted, squares = zip(*(table.complete(b, k, self.rng) for table, b, k in each))
        return np.reshape(fitted, coef.shape), np.reshape(squares, cov.shape)

    def _draw_coef(self, root: Floats) -> Floats:
        """Γ | Σ: matrix normal about least squares, or that combined with its normal prior."""
        noise = self.rng.standard_normal(self.fitted.shape)
        coef = self.fitted + noise @ root.mT
        if self.coef_prior is None:
            return coef
        precision, pull, prior_root = self.coef_prior
        inverse = np.linalg.inv(self.cov)
        # Perturbing both the data and the prior's mean turns the posterior mean into a draw.
        target = (coef @ inverse).reshape(*self.shape, -1) + pull
        target += np.matvec(prior_root, self.rng.standard_normal(target.shape))
        total = np.kron(np.eye(coef.shape[-2]), inverse) + precision
        return np.linalg.solve(total, target[..., None]).reshape(coef.shape)

    def sweep(self) -> Mask:
        """One iteration of every walker. Returns which moved Σ."""
        if not self.collapsed:
            offset = self.coef - self.fitted
            self.scatter = (self.squares + offset.mT @ offset) / self.n
        accept = self.walkers.step(self.scatter)
        root = self.walkers.root
        self.cov = root @ root.mT
        self.coef = self._draw_coef(root)
        self.iteration += 1
        if self.gaps and self.iteration % self.refill == 0:
            self.fitted, self.squares = self._fill(self.coef, self.cov)
            self.scatter = self.squares / self.n
        return accept

    def burn(self, iterations: int) -> None:
        """Iterate without keeping anything, and tune the sampler three times on the way."""
        ends = {round(share * iterations) for share in (0.2, 0.5, 1)}
        for done in range(1, iterations + 1):
            accept = self.sweep()
            self.walkers.observe(self.scatter, accept)
            if done in ends:
                self.walkers.adapt()

    def sample(self, draws: int, thin: int) -> Draws:
        """Keep every `thin`-th iteration, until each chain has `draws`."""
        (strands, chains), (k, p) = self.shape, self.data.start.shape
        strand = np.arange(draws) * 2 * strands // draws % strands
        lengths = np.bincount(strand, minlength=strands)
        slots = np.split(np.argsort(strand, kind="stable"), np.cumsum(lengths)[:-1])
        places = np.full((lengths.max(), strands), -1)
        for each, slot in enumerate(slots):
            places[: len(slot), each] = slot

        coef, cov = np.empty((chains, draws, k, p)), np.empty((chains, draws, p, p))
        spreads = {name: np.empty((chains, draws)) for name in self.walkers.spreads()}
        units, accepted = np.outer(self.unit, self.unit), 0
        for place in places:
            accepted += sum(int(self.sweep().sum()) for _ in range(thin))
            kept = slice(None) if place.min() >= 0 else place >= 0
            pairs = [
                (coef, self.data.start + self.to_coef @ self.coef * self.unit),
                (cov, self.cov * units),
                *zip(spreads.values(), self.walkers.spreads().values()),
            ]
            for store, values in pairs:
                store.swapaxes(0, 1)[place[kept]] = values[kept]
        acceptance = accepted / (places.size * chains * thin)
        return Draws(coef, cov, spreads, strand % len(self.tables), acceptance)
