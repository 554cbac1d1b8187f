"""Imputing regressors compatibly with the analysis (Bartlett, Seaman, White and Carpenter 2015).

A missing regressor xⱼ is drawn from its own model times the likelihood of the analysis,

    p(xⱼ | x₋ⱼ, y) ∝ p(xⱼ | x₋ⱼ) p(y | x),

so products, curves and categories keep the effects that the analysis gives them. A category's
levels are all weighed. For numbers, candidates from the first factor join the present value, and
one is chosen in proportion to the second, which leaves the product invariant (Tjelmeland 2004).
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unobserved.core.design import Design
from unobserved.core.formulas import Variable
from unobserved.core.frames import to_numbers
from unobserved.core.levels import level_codes
from unobserved.core.progress import progress
from unobserved.core.sample import Sample, group_sums
from unobserved.imputation.data import Field, Predictors, with_fields
from unobserved.imputation.methods import Method, draw_levels, linear, normal
from unobserved.imputation.regression import bootstrap_weights
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.logit import softmax
from unobserved.numerics.misfit import SLIGHT, bends_or_fans, not_normal
from unobserved.numerics.normal import fill, invert
from unobserved.numerics.patterns import Patterns, find_patterns

RowLoglik: TypeAlias = Callable[[Ints, Floats], Floats]
ClusterLoglik: TypeAlias = Callable[[Ints, Floats, Ints], Floats]

_SMOOTHING = 0.1
_CANDIDATES = 30  # for each missing number; more make a step slower, and the chain quicker
_BLOCK = 4_000_000  # cells of candidate designs held at once


class RegressorChain:
    """A design whose gaps are redrawn by `step`, as one part of a Gibbs sampler."""

    def __init__(
        self,
        table: pd.DataFrame,
        design: Design,
        fields: list[Field],
        sample: Sample,
        rng: np.random.Generator,
    ) -> None:
        self._table, self._design, self._rng = table, design, rng
        self._fields = {each.name: each for each in fields}
        self.state = Predictors(fields, sample)
        gappy = [each for each in fields if len(each.gaps)]
        self._gappy = sorted(gappy, key=lambda each: each.cluster is not None)
        self._methods = {each: _own_model(each) for each in gappy}
        self._memories: dict[Field, dict[str, Any]] = {each: {} for each in gappy}
        for each in gappy:
            start = rng.choice(each.values[~each.blank], len(each.wanted))
            self.state.fill(each, start[each.owner])
        #: the (rows, terms) design, which `step` updates in place
        self.x = design.matrix(self.table())
        #: the rows that lack a regressor
        self.rows = np.flatnonzero(np.any([each.blank for each in fields], axis=0))
        self._meanings = {name: self._meaning(each) for name, each in self._fields.items()}

    def table(self) -> pd.DataFrame:
        """The table with the present regressors."""
        return with_fields(self._table, self.state.values)

    def step(self, loglik: RowLoglik, marginal: ClusterLoglik | None = None) -> None:
        """Redraw each regressor's gaps in turn.

        ``loglik(rows, x)`` is the log-likelihood of those rows' responses, were `x` their design.
        ``marginal(rows, x, groups)`` is that of whole clusters, with their intercepts integrated
        out. It serves the regressors that are constant within clusters, which come last.
        """
        for target in self._gappy:
            candidates, scores = self._candidates(target)
            units, size = len(target.wanted), len(target.gaps) * self.x.shape[1]
            blocks = min(len(candidates), 1 + len(candidates) * size // _BLOCK)
            for block in np.array_split(np.arange(len(candidates)), blocks):
                rows = np.tile(target.gaps, len(block))
                groups = (target.owner + units * np.arange(len(block))[:, None]).ravel()
                x = self._rows(target, rows, candidates[block].ravel()[groups])
                # A candidate for which a term is undefined, such as log(0), cannot be chosen.
                undefined = ~np.isfinite(x.sum(axis=1))
                x[undefined] = 0
                if target.cluster is not None and marginal is not None:
                    fit = marginal(rows, x, groups)
                else:
                    fit = np.bincount(groups, loglik(rows, x))
                fit[groups[undefined]] = -np.inf
                scores[block] += fit.reshape(len(block), units)
            choice = draw_levels(softmax(scores)[0], self._rng)
            values = candidates[choice, np.arange(units)][target.owner]
            self.x[target.gaps] = self._rows(target, target.gaps, values)
            self.state.fill(target, values)

    def _candidates(self, target: Field) -> tuple[Floats, Floats]:
        """Values for each unit, as (candidates, units), and their log chances before y is seen."""
        state, units = self.state, len(target.wanted)
        terms = state.terms_of([each for each in state.fields if each is not target])
        every = np.arange(len(target.seen) + units)
        wanted = target.wanted if target.levels else np.tile(target.wanted, _CANDIDATES)
        drawn = self._methods[target](
            state.task(target, terms, every, wanted, self._memories[target]), self._rng
        )
        if target.levels:
            return np.repeat(target.distinct[:, None], units, axis=1), np.log(drawn + 1e-300)
        if self._methods[target] is linear and target.support.points is None:
            # A donor's value is smoothed, the more the farther out, so that a tail can fill in.
            spread = _SMOOTHING * np.abs(drawn - np.median(drawn))
            spread[np.isin(drawn, target.support.spikes)] = 0
            moved = self._rng.normal(drawn, spread)
            moved = np.where(target.support.holds(moved), moved, drawn)
            drawn = target.support.nearest(moved, self._rng)
        present = np.empty(units)
        present[target.owner] = state.values[target][target.gaps]
        return np.vstack([present, drawn.reshape(-1, units)]), np.zeros((1 + _CANDIDATES, units))

    def _meaning(self, field: Field) -> Floats | None:
        """What the design reads for each of a field's distinct values, unless the value itself."""
        examples = field.cells.iloc[field.examples]
        if field.name in self._design.levels:
            return level_codes(examples, self._design.levels[field.name]).astype(float)
        return None if field.plain else to_numbers(examples.to_frame())[:, 0]

    def _rows(self, target: Field, rows: Ints, values: Floats) -> Floats:
        """The design of these `rows`, were `values` in the column `target`."""
        design, x = self._design, self.x.T.take(rows, axis=1)
        known: dict[Variable, Any] = {}

        def read(name: Hashable) -> Floats:
            field, meaning = self._fields[name], self._meanings[name]
            held = values if field is target else self.state.values[field][rows]
            return held if meaning is None else meaning[np.searchsorted(field.distinct, held)]

        def evaluate(variable: Variable) -> Floats:
            if variable.tree is None:
                return read(variable.columns[0])[:, None]
            frame = pd.DataFrame({name: read(name) for name in variable.columns}, copy=False)
            return variable.evaluate(frame, design.state)

        for term, product in zip(x, design.products):
            if any(target.name in variable.columns for variable, _, _ in product):
                term[:] = 1
                for variable, part, _ in product:
                    if variable not in known:
                        known[variable] = evaluate(variable)
                    held = known[variable]
                    term *= held[:, 0] == part if variable in design.categorical else held[:, part]
        return x.T


def _own_model(field: Field) -> Method:
    """The normal regression for a column that looks normal, as it reaches farthest into tails."""
    if field.levels or field.support.points is not None or len(field.support.spikes):
        return linear
    z = (field.values[~field.blank] - field.centre) / field.scale
    chance = np.sqrt(6 / len(z))  # the standard error of the skewness, and half the kurtosis's
    odd = max(abs(np.mean(z**3)), abs(np.mean(z**4) - 3) / 2) > 0.15 + 2 * chance
    return linear if odd else normal


def cluster_loglik(residuals: Floats, groups: Ints, cov: Floats, between: Floats) -> Floats:
    """Each group's normal log-likelihood, up to a constant, with a random intercept integrated out.

    The `residuals` are (rows, responses), without gaps and without the intercepts.
    """
    from scipy.linalg import eigh

    ratios, axes = eigh(between, cov)  # on these axes the responses are independent
    z = residuals @ axes
    pull = ratios / (1 + np.bincount(groups)[:, None] * ratios)
    together = (pull * group_sums(groups, z) ** 2).sum(axis=1)
    return (together - np.bincount(groups, (z**2).sum(axis=1))) / 2


class CompatibleDraws:
    """Data augmentation for Y = XB + U[cluster] + E, with B and Σ from the Bayesian bootstrap."""

    def __init__(
        self, chain: RegressorChain, y: Floats, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.chain, self.sample, self.rng = chain, sample, rng
        self.y, self.filled = np.ascontiguousarray(y), np.nan_to_num(y)
        self.patterns = find_patterns(np.isnan(y))
        self.effects = np.zeros_like(y)
        # The chain forgets at about the rate of the missing information, which this overstates.
        rate = np.sqrt(np.clip(len(chain.rows) / len(y), 0.1, 0.8))
        self.spacing = int(np.ceil(np.log(0.05) / np.log(rate)))
        for _ in range(10 + 2 * self.spacing):
            self._step()

    def tables(self, count: int) -> Iterator[pd.DataFrame]:
        """So many completed tables, far enough apart in the chain to be independent."""
        with progress("Imputing regressors", count) as advance:
            for _ in range(count):
                for _ in range(self.spacing):
                    self._step()
                advance()
                yield self.chain.table()

    def misfits(self, column: int, curves: list[int]) -> bool:
        """Whether the residuals of a column of Y reject the model.

        If some terms are `curves` in a regressor with gaps, the residuals must bend or fan out by
        more than those terms explain, beyond a line in the regressors.
        """
        seen = ~np.isnan(self.y[:, column])
        x, values = self.chain.x[seen], (self.y - self.effects)[seen, column]
        fitted = x @ self.coef[:, column]
        errors = values - fitted
        if not curves:
            return not_normal(errors) or bends_or_fans(errors, fitted, x)
        seen[self.chain.rows] = False  # the drawn rows were made to fit the curves
        whole, values = self.chain.x[seen], (self.y - self.effects)[seen, column]
        line = np.hstack([np.delete(whole, curves, axis=1), self.chain.state.matrix.T[seen]])
        left, before = (values - each @ np.linalg.lstsq(each, values)[0] for each in (whole, line))
        share = 1 - left @ left / (before @ before + 1e-12)
        return bends_or_fans(errors, fitted, x, np.sqrt(max(share, SLIGHT**2)))

    def _step(self) -> None:
        self._draw_parameters()
        # The responses' gaps are integrated out for a row's regressors, and given for a cluster's.
        by_cluster, self.stale = self.sample.cluster is not None, True
        self.chain.step(self._loglik, self._marginal if by_cluster else None)
        if by_cluster:
            self._draw_effects()
        self._draw_gaps()

    def _draw_parameters(self) -> None:
        x, sample, (n, p) = self.chain.x, self.sample, self.y.shape
        weights = np.ones(n) if sample.weights is None else sample.weights
        drawn = bootstrap_weights(weights, sample.cluster, self.rng)
        weighted = x.T * drawn
        gram = weighted @ x
        gram += np.diag(1e-12 * gram.diagonal() + (gram.diagonal() == 0))
        self.coef = np.linalg.solve(gram, weighted @ self.filled)
        residuals, df = self.filled - x @ self.coef, max(n - 2 * x.shape[1], n / 2)
        if sample.cluster is not None:
            sizes = np.bincount(sample.cluster)
            means = group_sums(sample.cluster, residuals) / sizes[:, None]
            residuals -= means[sample.cluster]
            df *= max(drawn @ (1 - 1 / sizes[sample.cluster]), 1) / n
        scatter = residuals.T * drawn @ residuals
        self.cov = (scatter + np.diag(scatter.diagonal() * p / n**2 + 1e-9)) / df
        if sample.cluster is not None:
            share = np.bincount(sample.cluster, drawn) / sizes
            share /= share.sum()
            values, axes = np.linalg.eigh(
                means.T * share @ means - self.cov * (share @ (1 / sizes))
            )
            self.between = axes * values.clip(0) @ axes.T
            self._draw_effects()

    def _draw_effects(self) -> None:
        from scipy.linalg import eigh

        cluster = self.sample.cluster
        assert cluster is not None
        ratios, axes = eigh(self.between, self.cov)
        variances = ratios.clip(0) / (1 + np.bincount(cluster)[:, None] * ratios.clip(0))
        totals = group_sums(cluster, self.filled - self.chain.x @ self.coef) @ axes
        drawn = self.rng.normal(variances * totals, np.sqrt(variances))
        self.effects = (drawn @ axes.T @ self.cov)[cluster]

    def _draw_gaps(self) -> None:
        self.stale = False
        if self.patterns.cells:
            mean = self.chain.x @ self.coef + self.effects
            residuals = np.ascontiguousarray(self.y - mean)
            fill(residuals, invert(self.cov)[0], self.patterns, rng=self.rng)
            self.filled = mean + residuals

    def _loglik(self, rows: Ints, x: Floats) -> Floats:
        residuals = np.ascontiguousarray(self.y[rows] - self.effects[rows] - x @ self.coef)
        precision = invert(self.cov)[0]
        if self.patterns.cells:  # with conditional means in the gaps, they add no distance
            fill(residuals, precision, Patterns(self.patterns.missing, self.patterns.labels[rows]))
        return -np.einsum("ij,ij->i", residuals @ precision, residuals) / 2

    def _marginal(self, rows: Ints, x: Floats, groups: Ints) -> Floats:
        if self.stale:  # some rows' regressors have moved since the gaps were drawn
            self._draw_gaps()
        return cluster_loglik(self.filled[rows] - x @ self.coef, groups, self.cov, self.between)
