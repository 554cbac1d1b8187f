"""The gaps given a fit: their conditional moments, and completed tables."""

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unobserved.core.errors import InputError, check_limit, option
from unobserved.core.frames import find_columns, to_numbers
from unobserved.core.levels import find_gaps
from unobserved.imputation.completed import DrawnTables, Imputations, with_values
from unobserved.imputation.support import Support
from unobserved.ml.augment import posterior_draws
from unobserved.ml.data import Cases
from unobserved.ml.estimation import Settings, maximize
from unobserved.ml.solution import Solution
from unobserved.numerics.arrays import Floats
from unobserved.numerics.normal import Conditional, condition, fill, gap_covariances, invert
from unobserved.numerics.patterns import Patterns, find_patterns
from unobserved.numerics.threads import single_threaded

MAX_IMPUTED_CELLS = 500_000_000


@single_threaded
def conditional_moments(
    solutions: Sequence[Solution], table: pd.DataFrame | None, moment: str
) -> Floats:
    """The ``"mean"`` or ``"variance"`` of each response's cell, over one fit or several."""
    p, count = len(solutions[0].asked[1]), len(solutions)
    each = (_condition(solution, table) for solution in solutions)
    given = next(each)
    first = given.filled[:, :p]
    shift, square = np.zeros((2, 1, 1))
    for one in itertools.chain([given], each):
        change = one.filled[:, :p] - first  # exactly 0 where observed
        shift = shift + change / count
        if moment == "variance":
            square = square + (one.variances[:, :p] + change**2) / count
    return first + shift if moment == "mean" else square - shift**2


def row_covariance(solutions: Sequence[Solution], row: int) -> Floats:
    """The covariance of one row's responses given its observed cells, over one fit or several."""
    p, each = len(solutions[0].asked[1]), [_condition(s, None, [row]) for s in solutions]
    within = np.mean([gap_covariances(g.precision, g.patterns.missing)[0] for g in each], axis=0)
    between = np.cov([given.filled[0] for given in each] * 2, rowvar=False, bias=True)
    return (within + np.nan_to_num(between))[:p, :p]


def _condition(
    solution: Solution, table: pd.DataFrame | None, rows: list[int] | slice = slice(None)
) -> Conditional:
    cases, (coef, cov) = solution.cases, solution.fitted
    joint, x, y = cases.joint, cases.joint.regressors.x, cases.y
    if table is not None:
        x = joint.asked.matrix(table)
        y = joint.extend(to_numbers(table[find_columns(table, joint.asked.responses)]), table, x)
        x = joint.narrow(x)
    return condition(y[rows], joint.regressors.mean(coef, x[rows]), cov)


def complete(
    cases: Cases,
    solutions: Sequence[Solution],
    settings: Settings,
    count: int,
    method: str,
    rng: np.random.Generator,
) -> Imputations:
    """`count` completed tables, from one solution or from one each."""
    cells = count * len(cases.table) * len(cases.regressors.responses)
    check_limit("cells in the completed tables", cells, MAX_IMPUTED_CELLS, "Ask for fewer.")
    if any(each.collapsed for each in solutions):
        raise InputError(
            f"The covariance is singular. To impute, fit with a ridge: {option('ridge', 1)}."
        )
    if len(solutions) == 1:
        return _complete_one(solutions[0], settings, count, method, rng)
    if count > len(solutions):
        raise InputError(
            f"The fit pools {len(solutions)} completed tables. For {count}, fit with "
            f"{option('imputations', count)}."
        )
    drawn = [_complete_one(each, settings, 1, method, rng) for each in solutions[:count]]
    tables, table = tuple(each[0] for each in drawn), cases.table
    names = [
        *drawn[0].imputed,
        *(cases.regressors.design.columns if cases.regressors.design else ()),
    ]
    gaps = {name: find_gaps(table[name]) & ~find_gaps(tables[0][name]) for name in names}
    return Imputations(tables, pd.DataFrame(gaps, table.index), sample=cases.sample)


def _complete_one(
    solution: Solution, settings: Settings, count: int, method: str, rng: np.random.Generator
) -> Imputations:
    cases, sample = solution.cases, solution.cases.sample
    parameters: Iterable[tuple[Floats, Floats]]
    independent = sample.weights is None and sample.cluster is None
    supports = _normal_supports(cases) if method == "auto" and independent else {}
    if method == "auto" and not supports:
        return _by_chained_equations(cases, count, rng)
    if method == "improper":
        parameters = [solution.fitted] * count
    elif independent:
        draws = posterior_draws(solution.problem, solution.form, solution.at, count, rng)
        parameters = map(solution.in_units, draws)
    else:  # the Bayesian bootstrap, which needs neither equal weights nor independent rows
        owners = np.arange(sample.rows) if sample.cluster is None else sample.cluster
        factors = (rng.exponential(size=sample.clusters)[owners] for _ in range(count))
        parameters = (maximize(cases.reweighted(each), settings).fitted for each in factors)
    return _normal_draws(cases, list(parameters), supports, rng)


def _normal_supports(cases: Cases) -> dict[Hashable, Support]:
    """The supports of the columns with gaps, if a normal draw is a possible value of them all.

    Each must then be continuous, nearly normal in shape, and four sds from any limit.
    """
    supports = {}
    for name, column in zip(cases.joint.modelled, cases.y.T):
        if len(seen := column[~np.isnan(column)]) == len(column):
            continue
        seen = seen[:: 1 + len(seen) // 4_000]
        found = Support.of(seen).widened()
        shaped = found.points is not None or found.knots is not None or len(found.spikes)
        ends = seen.mean() + seen.std() * np.array([-4, 4])
        if shaped or not found.holds(ends).all() or cases.table[name].dtype != np.float64:
            return {}
        supports[name] = found
    return supports


def _by_chained_equations(cases: Cases, count: int, rng: np.random.Generator) -> Imputations:
    """Tables completed by chained equations, which any auxiliary columns join meanwhile."""
    from unobserved.imputation.fit import impute_responses

    names = cases.joint.modelled
    extra = [f"{name} (auxiliary)" for name in cases.joint.regressors.responses[len(names) :]]
    done = impute_responses(
        with_values(cases.table, extra, cases.y[:, len(names) :]),
        [*names, *extra],
        cases.joint.regressors.x,
        sample=cases.sample,
        kinds=cases.kinds,
        imputations=count,
        rng=rng,
    )
    if not extra:
        return done
    tables = tuple(each.drop(columns=extra) for each in done)
    return replace(done, tables=tables, imputed=done.imputed.drop(columns=extra))


def _normal_draws(
    cases: Cases,
    parameters: list[tuple[Floats, Floats]],
    supports: dict[Hashable, Support],
    rng: np.random.Generator,
) -> Imputations:
    """One table for each (coef, cov). A row that lacks a regressor keeps its gaps."""
    table, regressors, y = cases.table, cases.joint.regressors, cases.y
    gaps = np.isnan(y)
    gaps[cases.lacking] = False
    names = cases.joint.modelled
    places = {name: np.flatnonzero(own) for name, own in zip(names, gaps.T) if own.any()}
    draws = {name: np.empty((len(parameters), len(rows))) for name, rows in places.items()}
    done = dict.fromkeys(places, 0)

    # The incomplete rows are gathered once, some at a time, and sorted so as to be read in order.
    incomplete, size = np.flatnonzero(gaps.any(axis=1)), 1 + 2**19 // y.shape[1]
    precisions = [invert(cov)[0] for _, cov in parameters]
    for first in range(0, len(incomplete), size):
        rows = incomplete[first : first + size]
        own = gaps.T[:, rows]
        found = find_patterns(own.T)
        patterns = Patterns(found.missing, found.labels[found.order])
        x, values = regressors.x[rows[found.order]], y.T[:, rows].T.copy()[found.order]
        ranks = np.argsort(found.order) * y.shape[1]
        cells = {name: ranks[own[j]] + j for j, name in enumerate(names) if name in places}
        for number, ((coef, _), precision) in enumerate(zip(parameters, precisions)):
            mean = regressors.mean(coef, x)
            drawn = values - mean
            fill(drawn, precision, patterns, rng=rng)
            drawn += mean
            for name, sources in cells.items():
                draws[name][number, done[name] : done[name] + len(sources)] = drawn.take(sources)
        done = {name: done[name] + len(sources) for name, sources in cells.items()}
    for name, support in supports.items():
        for each in draws.get(name, ()):
            each[:] = support.nearest(each, rng)
    labels = pd.Index(names, tupleize_cols=False)
    imputed = pd.DataFrame(gaps[:, : len(names)], table.index, labels, copy=False)
    tables = DrawnTables(table, places, draws, len(parameters))
    return Imputations(tables, imputed, sample=cases.sample)
