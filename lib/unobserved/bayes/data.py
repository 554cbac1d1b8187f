"""From a table and a formula to what the samplers take, refusing what has no proper posterior."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unobserved.bayes.sufficient import ReducedTable, reduce_table
from unobserved.core.columns import Kinds
from unobserved.core.design import Design, Formula, Model, check_rank, read_model
from unobserved.core.errors import InputError, check_limit, listing, warn
from unobserved.core.frames import match_name, to_numbers
from unobserved.core.sample import Sample
from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.patterns import Patterns, find_patterns

MAX_RESPONSES = 150
FEW_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class RegressionData:
    """A regression, ready to sample. The reduced tables hold residuals from `start`."""

    responses: list[Hashable]
    design: Design
    sample: Sample  #: of all the table's rows
    used: Ints  #: the rows with a response and some weight, of which the rest speaks
    x: Floats  #: with the first imputation in its gaps
    y: Floats  #: NaN in the gaps
    patterns: Patterns
    weights: Floats | None
    cluster: Ints | None  #: each row's intercept, if the model has them
    cluster_labels: pd.DataFrame  #: for each intercept, its cluster and any stratum
    lacking: Ints  #: the rows that lack a covariate
    imputed: list[Floats]  #: their design in each imputation
    tables: list[ReducedTable]  #: one for each imputation
    start: Floats  #: (terms, responses): least squares on each response's own rows
    total_variances: Floats  #: the residual variances of those fits
    variances: Floats  #: the same within clusters, if they have intercepts

    def design_matrix(self, imputation: int) -> Floats:
        """`x`, with another imputation in its gaps."""
        x = self.x.copy()
        x[self.lacking] = self.imputed[imputation]
        return x


def read_regression(
    table: pd.DataFrame,
    formula: Formula,
    categorical: str | Iterable[Hashable],
    base: Mapping[Any, object] | None,
    kinds: Kinds,
    reserved: Iterable[Hashable] = (),
) -> Model:
    """The model, with one design shared by every response."""
    found = [match_name(name, table.columns) for name in reserved if isinstance(name, Hashable)]
    model = read_model(
        table, formula, categorical=categorical, base=base, kinds=kinds, reserved=found
    )
    if not model.common:
        raise InputError(
            "Every response must have the same regressors here. Give one right side, as in "
            "'read + math ~ ses', or use fit_ml for seemingly unrelated regressions."
        )
    if not model.design.terms:
        raise InputError("The model has no terms. For means alone, write 'read + math ~ 1'.")
    check_limit("responses", len(model.responses), MAX_RESPONSES, "Fit them in groups.")
    return model


def prepare(
    table: pd.DataFrame,
    model: Model,
    sample: Sample,
    *,
    kinds: Kinds = None,
    imputations: int = 20,
    rng: np.random.Generator | None = None,
) -> RegressionData:
    """Impute the covariates if they have gaps, and reduce each completed table."""
    names, design, y = model.responses, model.design, to_numbers(table[model.responses])
    informative = ~np.isnan(y).all(axis=1) & (sample.weights is None or sample.weights > 0)
    used, where = np.flatnonzero(informative), ""
    if not informative.all():
        table, y, where = table.iloc[used], y[used], " in the rows with a response"
    patterns = find_patterns(np.isnan(y))
    _check_rows(patterns, names, len(design.terms))
    own = sample.take(used) if where else sample
    x = design.matrix(table)
    lacking = np.flatnonzero(np.isnan(x.sum(axis=1)))
    imputed = [x[lacking]]
    if len(lacking):
        from unobserved.imputation.regressors import impute_regressors

        completed = impute_regressors(
            table, model, sample=own, kinds=kinds, imputations=imputations, rng=rng
        )
        imputed = [design.matrix(each.iloc[lacking]) for each in completed]

    def reduce(values: Floats, cluster: Ints | None) -> ReducedTable:
        x[lacking] = values
        check_rank(x, design.terms, where=where)
        reduced = reduce_table(x, y, patterns, weights=own.weights, cluster=cluster)
        _check_each_design(reduced, x, y, model)
        return reduced

    # With survey weights the aim is the population's regression, so clusters only bear on errors.
    cluster = own.cluster if own.weights is None else None
    first = reduce(imputed[0], cluster)
    start, total = _least_squares(first, patterns)
    first = _less(first, start)
    _check_responses(first, patterns, total, y, names)
    within = None if cluster is None else _within_variances(first, patterns, total, names, own)
    if cluster is not None and within is None:
        cluster, first = None, _less(reduce(imputed[0], None), start)
    tables = [first, *(_less(reduce(values, cluster), start) for values in imputed[1:])]
    x[lacking] = imputed[0]
    labels = pd.DataFrame()
    if cluster is not None:
        columns = dict.fromkeys(own.names[r] for r in ("cluster", "strata") if r in own.names)
        labels = table[list(columns)].iloc[np.unique(cluster, return_index=True)[1]]
    return RegressionData(
        *(names, design, sample, used, x, y, patterns, own.weights),
        *(cluster, labels.reset_index(drop=True), lacking, imputed, tables),
        *(start, total, total if within is None else within),
    )


def _less(table: ReducedTable, coef: Floats) -> ReducedTable:
    return replace(table, y=table.y - table.x @ (table.r @ coef))


def _within_variances(
    table: ReducedTable, patterns: Patterns, total: Floats, names: list[Hashable], sample: Sample
) -> Floats | None:
    """The residual variances within clusters, or None if Ψ cannot be told from Σ and B."""
    k, p = len(table.r), len(names)

    def fit(columns: Ints) -> tuple[Floats, int, int]:
        """Their RSS, in the rows that have them all, and its df within and between clusters."""
        having = ~patterns.missing[:, columns].any(axis=1)
        rows = np.flatnonzero(having[table.patterns.labels])
        z, y = table.z[rows], table.y[np.ix_(rows, columns)] / np.sqrt(total[columns])
        both, sizes = np.hstack([table.x[rows], y]), z.power(2).sum(axis=0)
        both -= z @ (z.T @ both / sizes.clip(1)[:, None])
        axes, lengths, _ = np.linalg.svd(both[:, :k], full_matrices=False)
        axes = axes[:, lengths > 1e-6]
        residuals = both[:, k:] - axes @ (axes.T @ both[:, k:])
        count, rank = np.count_nonzero(sizes), axes.shape[1]
        return residuals.T @ residuals, patterns.counts @ having - count - rank, count - k + rank

    squares, within, between = map(np.ravel, zip(*(fit(np.array([j])) for j in range(p))))
    together, df, _ = fit(np.flatnonzero(~patterns.missing[patterns.counts.argmax()]))
    if between.min() < 3:
        cause = "beside the regressors, too few clusters are left to show how they differ"
    elif within.min() < p + 3:
        cause = f"too few rows share a cluster, among those that have {names[within.argmin()]!r}"
    elif (constant := squares < 1e-7 * within).any():
        fixed = listing(name for name, same in zip(names, constant) if same)
        cause = f"there is no residual variation within clusters in {fixed}"
    elif df >= len(together) and np.linalg.eigvalsh(together)[0] < 1e-9 * df:
        cause = "the responses are collinear within clusters"
    else:
        if sample.clusters < FEW_CLUSTERS:
            warn(
                f"With only {sample.clusters} clusters, the variance between them rests partly "
                "on its prior: trust its interval, and not its mean."
            )
        return total * squares / within
    warn(
        f"The clusters of {sample.names['cluster']!r} get no intercepts, since {cause}. The "
        "tables' intervals still allow for them."
    )
    return None


def _check_rows(patterns: Patterns, names: list[Hashable], k: int) -> None:
    seen = (~patterns.missing).astype(float)
    together = seen.T * patterns.counts @ seen
    rows, p, each = len(patterns.labels), len(names), together.diagonal()
    if rows and each.min() <= k < rows:
        raise InputError(
            f"Response {names[each.argmin()]!r} has {each.min():.0f} values, too few for {k} "
            "terms. Leave it out, or use fewer regressors."
        )
    if rows < k + p:
        raise InputError(
            f"{p} responses and {k} terms need at least {k + p} rows with a response, and there "
            f"are {rows}. Use fewer responses or regressors."
        )
    if p > 1 and together.min() < k + 2:
        pair = [names[j] for j in np.unravel_index((together + np.eye(p)).argmin(), (p, p))]
        raise InputError(
            f"Responses {listing(pair)} are observed together in {together.min():.0f} rows, and "
            f"their covariance needs at least {k + 2}. Leave one of them out."
        )
    if together.min() < k + 6:
        warn(
            f"Only {together.min():.0f} rows bear on some covariances, beside {k} terms. Their "
            "posterior has very long tails: trust the intervals, and not the means or sds."
        )


def _check_each_design(table: ReducedTable, x: Floats, y: Floats, model: Model) -> None:
    """Each response needs a design of full rank in its own rows."""
    for j in np.flatnonzero(table.patterns.missing.any(axis=0)):
        rows = table.x[~table.patterns.missing[table.patterns.labels, j]]
        if np.linalg.eigvalsh(rows.T @ rows)[0] < 1e-8:
            where = f" in the rows that have {model.responses[j]!r}"
            check_rank(x[~np.isnan(y[:, j])], model.design.terms, where=where)


def _least_squares(table: ReducedTable, patterns: Patterns) -> tuple[Floats, Floats]:
    coef, squares = np.empty((len(table.r), table.y.shape[1])), np.empty(table.y.shape[1])
    for j, seen in enumerate(~table.patterns.missing[table.patterns.labels].T):
        x, y = table.x[seen], table.y[seen, j]
        coef[:, j] = np.linalg.solve(x.T @ x, x.T @ y)
        squares[j] = np.sum((y - x @ coef[:, j]) ** 2)
    return np.linalg.solve(table.r, coef), squares / (
        patterns.counts @ ~patterns.missing - len(coef)
    )


def _check_responses(
    table: ReducedTable, patterns: Patterns, variances: Floats, y: Floats, names: list[Hashable]
) -> None:
    """Refuse responses whose residual covariance is singular."""
    low, high = np.fmin.reduce(y), np.fmax.reduce(y)
    rounding = 1e-7 * (high - low) + 1e-13 * np.maximum(high, -low)
    for j in np.flatnonzero(np.sqrt(variances) <= rounding):
        raise InputError(
            f"Response {names[j]!r} is constant, or the regressors give it exactly, so it has no "
            "residual variance. Leave it out."
        )
    # A dependence shows among the rows that have all its columns. Try the commonest patterns.
    for g in np.argsort(-patterns.counts)[:10]:
        columns = np.flatnonzero(~patterns.missing[g])
        having = ~patterns.missing[:, columns].any(axis=1)
        if patterns.counts[having].sum() < len(table.r) + len(columns):
            continue
        rows = having[table.patterns.labels]
        x, scaled = table.x[rows], table.y[np.ix_(rows, columns)] / np.sqrt(variances[columns])
        residuals = scaled - x @ np.linalg.lstsq(x, scaled)[0]
        values, vectors = np.linalg.eigh(residuals.T @ residuals)
        if values[0] < 1e-11 * values[-1]:
            tied = [names[j] for j in columns[np.abs(vectors[:, 0]) > 1e-4]]
            if len(tied) == 1:
                raise InputError(
                    f"Response {tied[0]!r} is constant in the rows that have "
                    f"{listing(names[j] for j in columns if names[j] != tied[0])}. Leave it out."
                )
            raise InputError(
                f"Responses {listing(tied)} are collinear, as a total is with its parts. Leave one "
                "out; a total can be predicted from its parts afterwards."
            )
