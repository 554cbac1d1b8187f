"""Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

Each column with gaps is regressed in turn on the others, and its gaps are redrawn with the
regression's own uncertainty. Every imputation is the end of a chain of its own. A chain starts
from a joint normal draw, so that columns which nearly determine one another agree from the first.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unobserved.core.errors import InputError
from unobserved.core.progress import progress
from unobserved.imputation.data import Field, Predictors
from unobserved.imputation.diagnostics import check_chains
from unobserved.imputation.methods import Method, draw_levels
from unobserved.imputation.sums import Sum, find_sums, hidden_from
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.normal import fill, invert
from unobserved.numerics.patterns import find_patterns

ITERATIONS = 4  # at first; they double until the chains settle
MAX_ITERATIONS = 32
MAX_TERMS = 100  # in one column's regression; beyond them the most correlated columns are kept

_CLOSE = 0.8  # a correlation
_START_ROWS = 3_000
_START_STEPS = 12


@dataclass(eq=False)
class Chain:
    """One imputation under way: the values in the gaps, and their history."""

    rng: np.random.Generator
    draws: dict[Field, Floats]
    trace: list[list[Floats]]  #: each iteration's `_summary` of each column


@dataclass(frozen=True, eq=False)
class Visit:
    """One regression: which of a column's wanted units it fills, and from which terms."""

    units: Ints
    terms: Ints
    memory: dict[str, Any] = field(default_factory=dict)


class Equations:
    """Which columns are imputed, by which method and from which terms. All chains share it."""

    def __init__(
        self,
        state: Predictors,
        methods: Mapping[Field, Method],
        predictors: Mapping[Field, list[Field]],
    ) -> None:
        self.state, self.methods = state, methods
        self.mean, cov = _normal_fit(state.matrix[1:, :: 1 + state.sample.rows // _START_ROWS].T)
        self.precision, scales = invert(cov)[0], np.sqrt(cov.diagonal())
        self.corr = cov / np.outer(scales, scales)
        self.sums = self._settle_sums()
        known = np.array([~np.isnan(each.values) for each in state.fields], dtype=np.float32)
        self.apart, self.counts = known @ known.T == 0, known.sum(axis=1)
        self.gappy = [each for each in state.fields if len(each.gaps)]
        totals = {each.total for each in self.sums}
        targets = sorted((f for f in self.gappy if f not in totals), key=lambda f: len(f.gaps))
        self.visits = {
            target: self._plan(target, predictors.get(target), block[place + 1 :])
            for block in self._blocks(targets)
            for place, target in enumerate(block)
        }
        self.patterns = find_patterns(np.isnan(state.matrix[1:].T))

    def strangers(self) -> list[tuple[Hashable, Hashable]]:
        """The pairs of columns that no row has both of, though chance would give it several."""
        expected = np.outer(self.counts, self.counts) / self.state.sample.rows
        pairs = np.argwhere(np.triu(self.apart & (expected > 5)))
        return [(self.state.fields[a].name, self.state.fields[b].name) for a, b in pairs]

    def _settle_sums(self) -> list[Sum]:
        """Find the sums, and fill the cells that they determine."""
        state = self.state
        fields = [f for f in state.fields if f.additive]
        if len(fields) < 2:
            return []
        places = [state.terms[each][0] - 1 for each in fields]
        # A yes-or-no column's term marks its rarer answer, which may be the lower.
        signs = np.array([-1 if each.levels and not each.dummies[0] else 1 for each in fields])
        sums = find_sums(fields, self.corr[np.ix_(places, places)] * np.outer(signs, signs))
        sums = [each for each in sums if each.on_one_level]
        while sum(each.deduce() for each in sums):
            pass
        for each in {member for found in sums for member in found.fields}:
            state.values[each] = each.values.copy()
            state.matrix[state.terms[each]] = each.encode(each.values)
        return sums

    def _blocks(self, targets: list[Field]) -> list[list[Field]]:
        """The columns, in groups of those that follow one another closely."""
        blocks: list[list[Field]] = []
        for target in targets:
            close = (np.abs(self.corr[self.state.terms[target] - 1]) > _CLOSE).any(axis=0)
            joined = [b for b in blocks if any(close[self.state.terms[f] - 1].any() for f in b)]
            blocks = [block for block in blocks if block not in joined]
            blocks.append(sorted(itertools.chain(*joined, [target]), key=targets.index))
        return blocks

    def _plan(self, target: Field, chosen: list[Field] | None, later: list[Field]) -> list[Visit]:
        """Rows that lack the `later` columns of the block too are drawn without them.

        Otherwise two columns that nearly always agree would hold each other still.
        """
        units = np.arange(len(target.wanted))
        if later and target.cluster is None:
            together = np.isnan([each.values[target.gaps] for each in later]).all(axis=0)
            if together.mean() > 0.05:
                parts = [(units[~together], []), (units[together], later)]
                return [Visit(u, self._terms(target, chosen, out)) for u, out in parts if len(u)]
        return [Visit(units, self._terms(target, chosen, []))]

    def _terms(self, target: Field, chosen: list[Field] | None, without: list[Field]) -> Ints:
        state = self.state
        hidden = {target, *without, *hidden_from(target, self.sums)}
        if chosen is None:  # the data say nothing of a pair that no row has
            hidden.update(itertools.compress(state.fields, self.apart[state.fields.index(target)]))
        allowed = state.fields if chosen is None else chosen
        terms = state.terms_of([each for each in allowed if each not in hidden])
        if chosen is None and target.width and len(terms) > len(state.fixed) + MAX_TERMS:
            optional = terms[len(state.fixed) :]
            strength = np.abs(self.corr[np.ix_(state.terms[target] - 1, optional - 1)]).max(axis=0)
            terms = np.r_[state.fixed, np.sort(optional[np.argsort(-strength)[:MAX_TERMS]])]
        return terms

    def run(
        self,
        count: int,
        iterations: int | None,
        rng: np.random.Generator,
        *,
        most: int = MAX_ITERATIONS,
    ) -> list[Chain]:
        """`count` chains of so many `iterations` or, if None, until they settle or reach `most`."""
        chains = [Chain(each, {}, []) for each in rng.spawn(count)]
        alone = len(self.gappy) < 2  # then no draw depends on the one before
        steps = iterations or (1 if alone else ITERATIONS)
        while True:
            with progress("Imputing", count * steps) as advance:
                for chain in chains:
                    self._continue(chain, steps, advance)
            steps = len(chains[0].trace)
            if (
                iterations
                or alone
                or steps >= most
                or check_chains(traces(chains, tame=True))[1].all()
            ):
                return chains

    def _continue(self, chain: Chain, steps: int, advance: Callable[[], None]) -> None:
        if chain.draws:
            self._load(chain)
        else:
            residuals = np.subtract(self.state.matrix[1:].T, self.mean, order="C")
            fill(residuals, self.precision, self.patterns, rng=chain.rng)
            self.state.matrix[1:] = (residuals + self.mean).T
        for _ in range(steps):
            for target in self.visits:
                self.state.fill(target, self._draw(target, chain.rng))
            self._keep(chain)
            chain.trace.append([_summary(each, chain.draws[each]) for each in self.gappy])
            advance()

    def _load(self, chain: Chain) -> None:
        for each, values in chain.draws.items():
            self.state.fill(each, values)

    def _keep(self, chain: Chain) -> None:
        """Make the sums hold, and record the gaps' values."""
        state = self.state
        for each in self.sums:
            if each.total is not None:
                state.fill(each.total, each.add_up(state.values))
        for each in reversed(self.sums):
            for part, values in zip(each.parts, each.share_out(state.values, self.sums, chain.rng)):
                state.fill(part, values)
        chain.draws = {each: state.values[each][each.gaps] for each in self.gappy}

    def _draw(self, target: Field, rng: np.random.Generator, odds: Floats | None = None) -> Floats:
        values = np.zeros(len(target.wanted))
        for visit in self.visits[target] if target.levels != 1 else ():
            wanted = target.wanted[visit.units]
            task = self.state.task(target, visit.terms, target.seen, wanted, visit.memory)
            drawn = self.methods[target](task, rng)
            if target.levels:
                values[visit.units] = draw_levels(drawn if odds is None else drawn * odds, rng)
            else:
                values[visit.units] = drawn
        return values[target.owner]

    def shift(self, chain: Chain, shifts: Mapping[Field, Floats]) -> None:
        """Add to a finished chain's numbers, or its levels' log odds, and keep the sums."""
        self._load(chain)
        for target, amount in shifts.items():
            if any(each.total is target for each in self.sums):
                raise InputError(
                    f"Column {target.name!r} is the sum of other columns. Shift those instead."
                )
            if target not in self.visits:
                continue
            if target.levels:
                values = self._draw(target, chain.rng, np.exp(amount - amount.max())[:, None])
            else:
                values = np.empty(len(target.wanted))
                values[target.owner] = chain.draws[target] + amount
                values = target.support.widened().nearest(values, chain.rng)[target.owner]
            self.state.fill(target, values)
        self._keep(chain)


def traces(chains: list[Chain], *, tame: bool = False) -> Floats:
    """The history, as (chains, iterations, columns, mean and sd). `tame` draws outliers in."""
    history = np.array([chain.trace for chain in chains])
    return history.reshape(len(chains), len(chains[0].trace), -1, 2, 2)[..., int(tame), :]


def _summary(target: Field, draws: Floats) -> Floats:
    """The mean and sd of the draws or, for many levels, of whether they are the commonest.

    They come twice: as they are, and with outliers drawn in, lest one row decide the check.
    """
    if target.levels:
        plain = tame = draws == target.shares.argmax() if target.levels > 2 else draws
    else:
        plain, tame = draws, (draws - target.centre).clip(-2 * target.scale, 2 * target.scale)
    both = np.array([plain, tame], dtype=float)
    return np.array([both.mean(axis=1), both.std(axis=1)]).T


def _normal_fit(table: Floats) -> tuple[Floats, Floats]:
    """A rough mean and covariance of centred columns with gaps, from a few steps of EM."""
    n, k = table.shape
    patterns, filled = find_patterns(np.isnan(table)), np.nan_to_num(table)
    ridge = np.diag(np.full(k, 1e-6 + (k / n) ** 2 / 10))
    mean, cov = np.zeros(k), filled.T @ filled / n + ridge
    for _ in range(_START_STEPS):
        residuals = np.subtract(table, mean, order="C")
        spread = fill(residuals, invert(cov)[0], patterns, weights=patterns.counts / 1.0)[1]
        move = residuals.mean(axis=0)
        mean, cov = (
            mean + move,
            (residuals.T @ residuals + spread) / n - np.outer(move, move) + ridge,
        )
    return mean, cov
