"""A fit in working form: few rows, orthogonal regressors, and responses on a unit scale.

The working coefficients β are departures from least squares on each response's own rows. Units,
large means and correlated regressors are all dealt with here, so the algorithms never see them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from unobserved.core.design import check_rank
from unobserved.core.errors import InputError, check_limit, listing
from unobserved.ml.regressors import Regressors
from unobserved.numerics.arrays import Floats, Ints, Mask
from unobserved.numerics.patterns import Patterns, find_patterns
from unobserved.numerics.reduction import reduce_rows

MAX_COEFFICIENTS = 5_000  #: unless every response has the same regressors


@dataclass(frozen=True, eq=False)
class Problem:
    """Stand-in rows with ``y ~ N(x @ slopes(β), C)``, and the way back to the user's units."""

    x: Floats
    y: Floats
    patterns: Patterns  #: of the stand-in rows, which are sorted by pattern
    counts: Floats  #: the real rows of each pattern, or their weight
    bases: list[Floats]  #: for each response, an orthonormal basis of the slopes that it may have
    common: bool  #: whether every basis is the identity
    ties: Floats | None  #: with shared coefficients, from β to the coordinates in all the bases
    scales: Floats  #: each response's unit
    origin: Floats  #: the least squares from which β departs
    blocks: list[tuple[Ints, Floats]]  #: origin + β is, block by block, this matrix @ b[these]

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def observed(self) -> Floats:
        """How many rows have each response."""
        return self.counts @ ~self.patterns.missing

    @cached_property
    def variances(self) -> Floats:
        """Each response's mean squared residual at β = 0."""
        return np.einsum("ij,ij->j", self.y, self.y) / self.observed

    @cached_property
    def gram(self) -> Floats:
        return self.x.T @ self.x

    @cached_property
    def gram_root(self) -> Floats:
        """A matrix R with R Rᵀ = (xᵀx)⁻¹."""
        return np.linalg.inv(np.linalg.cholesky(self.gram)).T

    @cached_property
    def basis(self) -> Floats:
        """All the bases side by side."""
        return np.hstack(self.bases)

    @cached_property
    def owner(self) -> Ints:
        """The response of each column of `basis`."""
        return np.repeat(np.arange(len(self.bases)), [each.shape[1] for each in self.bases])

    @cached_property
    def basis_gram(self) -> Floats:
        return self.basis.T @ self.gram @ self.basis

    def slopes(self, beta: Floats) -> Floats:
        """The (regressors, responses) matrix that β stands for."""
        if self.common:
            return beta.reshape(len(self.bases), -1).T
        parts = self.basis * (beta if self.ties is None else self.ties @ beta)
        return parts @ (self.owner[:, None] == np.arange(len(self.bases)))

    def tie(self, array: Floats) -> Floats:
        """A gradient in the bases' coordinates, or the rows of a Hessian, as one in β."""
        return array if self.ties is None else self.ties.T @ array

    def to_user(self, beta: Floats) -> Floats:
        """The linear map from β to the user's coefficients, applied down the first axis."""
        coef, start = np.empty_like(beta), 0
        for places, root in self.blocks:
            coef[places] = np.linalg.solve(root, beta[start : start + len(places)])
            start += len(places)
        return coef

    def to_working(self, coef: Floats) -> Floats:
        """The β of the user's coefficients."""
        return np.concatenate([root @ coef[places] for places, root in self.blocks]) - self.origin

    def with_ridge(self, ridge: float) -> "Problem":
        """The problem plus `ridge` imagined rows: uncorrelated, with the observed variances."""
        p, missing = len(self.scales), self.patterns.missing
        labels = np.append(self.patterns.labels, np.full(p, len(missing)))
        return replace(
            self,
            x=np.vstack([self.x, np.zeros((p, self.x.shape[1]))]),
            y=np.vstack([self.y, np.diag(np.sqrt(ridge * self.variances))]),
            patterns=Patterns(np.vstack([missing, np.zeros(p, dtype=bool)]), labels),
            counts=np.append(self.counts, ridge),
        )


def prepare(regressors: Regressors, x: Floats, y: Floats, weights: Floats | None) -> Problem:
    """Put the rows x and y in working form, refusing what cannot be estimated."""
    names, equations = regressors.responses, regressors.equations
    patterns = find_patterns(np.isnan(y))
    observed = patterns.counts @ ~patterns.missing
    if not observed.all():
        empty = listing(name for name, count in zip(names, observed) if not count)
        raise InputError(f"Column {empty} is empty in the rows that can be used. Leave it out.")
    formula, common = regressors.design is not None, regressors.common
    if not common:
        size = sum(len(each.columns) for each in equations)
        check_limit("coefficients", size, MAX_COEFFICIENTS, "Use fewer, or common regressors.")

    reduced = reduce_rows(x, y, patterns, weights=weights)
    rows, r, values, kept = reduced.x, reduced.r, reduced.y, reduced.patterns
    present = ~kept.missing.take(kept.labels, axis=0).T
    if common:
        factors = [(np.eye(len(r)), r)] * len(names)
    else:
        factors = [np.linalg.qr(r[:, list(each.columns)] * each.weights) for each in equations]

    grams, fits, products = [], [], values.T @ rows
    for j, (basis, root) in enumerate(factors):
        grams.append(basis.T @ ((rows.T * present[j]) @ rows) @ basis)
        fit, _, rank, _ = np.linalg.lstsq(grams[j], products[j] @ basis, rcond=1e-11)
        fits.append(fit)
        if formula and (rank < root.shape[1] or _is_singular(root)):
            terms = [regressors.labels[c][1] for c in equations[j].coefficients]
            own = x[:, list(equations[j].columns)]
            check_rank(own, terms)
            where = f" in the rows that have {str(names[j])!r}"
            check_rank(own[~np.isnan(y[:, j])], terms, where=where)
    bases = [basis for basis, _ in factors]
    values -= np.dot(rows, np.transpose([basis @ fit for basis, fit in zip(bases, fits)]))
    values *= present.T
    scales = np.sqrt(np.einsum("ij,ij->j", values, values) / (reduced.counts @ ~kept.missing))
    for j in np.flatnonzero(scales <= reduced.rounding).tolist():
        _refuse_flat(names[j], y[:, j], len(fits[j]))
    values /= scales

    origin = np.concatenate([fit / scale for fit, scale in zip(fits, scales)])
    blocks = [(e.coefficients, root / s) for e, (_, root), s in zip(equations, factors, scales)]
    problem = Problem(
        rows, values, kept, reduced.counts, bases, common, None, scales, origin, blocks
    )
    return problem if formula else _share(problem, regressors, linalg.block_diag(*grams), present.T)


def _is_singular(root: Floats) -> bool:
    return bool((root.diagonal() ** 2 <= 1e-14 * (root * root).sum(axis=0)).any())


def _share(problem: Problem, regressors: Regressors, gram: Floats, present: Mask) -> Problem:
    """Tie the responses' coordinates together, for a design that may share coefficients."""
    links = np.zeros((len(problem.origin), len(regressors.labels)))
    for j, (places, root) in enumerate(problem.blocks):
        links[np.ix_(problem.owner == j, places)] = root
    sizes, axes = np.linalg.eigh(gram)
    seen = (axes * np.sqrt(np.where(sizes > 1e-11 * sizes.max(initial=0), sizes, 0))).T @ links
    padded = np.vstack([seen, np.zeros((max(0, links.shape[1] - len(links)) + 1, links.shape[1]))])
    check_rank(padded, [term for _, term in regressors.labels], where=" in the design")
    ties, root = np.linalg.qr(links)
    origin = np.linalg.solve(ties.T @ gram @ ties, ties.T @ gram @ problem.origin)
    y = problem.y + present * (problem.x @ problem.slopes(problem.origin - ties @ origin))
    return replace(problem, y=y, ties=ties, origin=origin, blocks=[(np.arange(len(root)), root)])


def _refuse_flat(name: object, column: Floats, terms: int) -> None:
    values = column[~np.isnan(column)]
    if len(values) <= terms:
        cause = f"has only {len(values)} observed value{'s' * (len(values) > 1)}, too few"
    elif np.ptp(values) <= 1e-12 * np.abs(values).max():
        cause = "is constant, with nothing left"
    else:
        cause = "is collinear with its regressors, with nothing left"
    raise InputError(f"Column {name!r} {cause} to estimate a variance from. Leave it out.")
