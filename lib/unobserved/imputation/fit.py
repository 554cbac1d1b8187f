"""The call: from a table with gaps to completed tables."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import (
    ConvergenceWarning,
    check_count,
    check_limit,
    listing,
    option,
    random_generator,
    warn,
)
from unobserved.core.frames import as_table
from unobserved.core.sample import AUTO, Sample, read_sample
from unobserved.imputation.chained import Chain, Equations, traces
from unobserved.imputation.completed import Imputations
from unobserved.imputation.data import MAX_IMPUTATIONS, Field, Predictors, with_fields
from unobserved.imputation.diagnostics import check_chains
from unobserved.imputation.methods import Method, linear
from unobserved.imputation.roles import ImputationRoles
from unobserved.numerics.arrays import Floats, Seed


def impute(
    table: pd.DataFrame,
    *,
    imputations: int = 20,
    method: str | Method | Mapping[Any, str | Method] = "auto",
    predictors: Mapping[Any, str | Iterable[Hashable]] | None = None,
    cluster: Hashable | None = AUTO,
    weights: Hashable | None = None,
    strata: Hashable | None = AUTO,
    kinds: Kinds = None,
    shift: Mapping[Any, float | Mapping[Any, float]] | None = None,
    iterations: int | None = None,
    rng: Seed = 0,
) -> Imputations:
    """Fill a table's gaps many times over, with values that each column can hold.

    Each column xⱼ with gaps is drawn in turn from p(xⱼ | x₋ⱼ, θ*), where θ* is itself a draw given
    the rows that have xⱼ. So the completed tables differ as much as the gaps are uncertain, and
    `pool` gives intervals that allow for them. The gaps are taken to be missing at random.

    Parameters
    ----------
    table
        One row a case. Ids, dates and free text are carried through as they are.
    imputations
        How many completed tables.
    method
        ``"auto"`` adds curves and interactions to the quick ``"linear"``. ``"normal"`` draws
        normal errors. A function of your own takes a `Task` and a generator, as those in
        `imputation.methods` do. A dict gives a method for some columns.
    predictors
        For some columns, the only columns to impute them from.
    cluster, weights, strata
        The column of each row's cluster, survey weight or stratum. ``"auto"`` finds it and
        says so, and None does without. Unless `cluster` is None, a column that is constant within
        any kind of group gets one value in each.
    kinds
        Columns whose kind you state. See `columns`.
    shift
        A departure from missing at random: an amount to add to a column's imputed numbers, or to
        the log odds of yes, or of some levels, as in ``{"pay": -500, "job": {"none": 1}}``.
    iterations
        The length of each chain. By default it grows until the chains settle.
    rng
        A seed, or a NumPy Generator.

    Returns
    -------
    Imputations
        The completed tables, with `pool`, and the check of convergence in `chains` and `trace`.

    References
    ----------
    van Buuren (2018), *Flexible Imputation of Missing Data*, second edition.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> from unobserved import example
    >>> done = impute(example("airquality"))
    >>> bool(done[0]["Ozone"].gt(0).all())
    True
    >>> round(float(done.pool(lambda t: smf.ols("Ozone ~ Wind + Temp", t)).estimate["Wind"]))
    -3
    """
    table = as_table(table)
    sample = read_sample(table, weights=weights, cluster=cluster, strata=strata, kinds=kinds)
    roles = ImputationRoles(Columns(table, kinds), sample, grouped=cluster is not None)
    methods, sources = roles.methods(method), roles.predictors(predictors)
    shifts, generator = roles.shifts(shift), _check(imputations, iterations, rng)
    equations = Equations(Predictors(roles.fields, roles.sample), methods, sources)
    if strangers := equations.strangers():
        warn(
            f"No row has both {'; '.join(map(listing, strangers[:3]))}"
            f"{', nor some other pairs' * (len(strangers) > 3)}. Each pair is imputed as "
            "independent given the other columns, which the data cannot confirm."
        )
    chains = equations.run(imputations, iterations, generator)
    for chain in chains if shifts else ():
        equations.shift(chain, shifts)
    return _result(table, roles.targets, equations, chains, sample)


def impute_responses(
    table: pd.DataFrame,
    responses: Sequence[Hashable],
    x: Floats,
    *,
    sample: Sample | None = None,
    kinds: Kinds = None,
    imputations: int = 20,
    rng: Seed = 0,
) -> Imputations:
    """Possible values for the gaps in `responses`, from one another and a (rows, terms) design.

    A row with NaN in the design keeps its gaps.
    """
    sample, columns = sample or Sample(len(table)), Columns(table, kinds)
    rows = np.flatnonzero(~np.isnan(x).any(axis=1))
    used, generator = sample.take(rows), _check(imputations, None, rng)
    fields = []
    for name in responses:
        kind = "ordered" if columns[name].kind == "ordered" else "amount"
        fields.append(Field(table[name], kind, used.cluster, rows))
    equations = Equations(Predictors(fields, used, x[rows]), dict.fromkeys(fields, linear), {})
    return _result(table, fields, equations, equations.run(imputations, None, generator), sample)


def _check(imputations: int, iterations: int | None, rng: Seed) -> np.random.Generator:
    check_count("imputations", imputations)
    check_limit("imputations", imputations, MAX_IMPUTATIONS, "Twenty are usually enough.")
    if iterations is not None:
        check_count("iterations", iterations)
    return random_generator(rng)


def _result(
    table: pd.DataFrame,
    fields: list[Field],
    equations: Equations,
    chains: list[Chain],
    sample: Sample,
) -> Imputations:
    tables = [
        with_fields(table, {each: each.completed(chain.draws.get(each)) for each in fields})
        for chain in chains
    ]
    imputed = np.zeros((len(table), len(fields)), dtype=bool)
    for cells, each in zip(imputed.T, fields):
        cells[each.places] = True
    summary, trace = _report(equations, chains, [each for each in fields if each.blank.any()])
    if len(unsettled := summary.index[~summary["settled"]]):
        longer = option("iterations", 4 * len(chains[0].trace))
        warn(
            f"The imputations of {listing(unsettled)} had not settled. Use {longer}, or leave out "
            "a column that others nearly determine.",
            ConvergenceWarning,
        )
    return Imputations(
        tuple(tables),
        pd.DataFrame(imputed, table.index, table[[each.name for each in fields]].columns),
        converged=not len(unsettled),
        chains=summary,
        trace=trace,
        sample=sample,
    )


def _report(
    equations: Equations, chains: list[Chain], fields: list[Field]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each imputed column, and one for each of its chains' iterations."""
    history = traces(chains)
    checks = dict(zip(equations.gappy, zip(*check_chains(traces(chains, tame=True)))))
    rows = []
    for each in fields:
        method = equations.methods[each].__name__ if each in equations.visits else "deduced"
        rows.append((each.kind, method, *checks.get(each, (np.nan, True))))
    index = pd.Index([each.name for each in fields], name="column", tupleize_cols=False)
    summary = pd.DataFrame(rows, index, ["kind", "method", "rhat", "settled"])
    chain, iteration, column = np.indices(history.shape[:3]).reshape(3, -1)
    names = pd.Index([each.name for each in equations.gappy], tupleize_cols=False)
    labels = {"column": names[column], "chain": chain + 1, "iteration": iteration + 1}
    trace = pd.DataFrame(labels).assign(mean=history[..., 0].ravel(), sd=history[..., 1].ravel())
    return summary.astype({"settled": bool}), trace[trace["column"].isin(index)]
