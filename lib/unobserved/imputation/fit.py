"""The call: from a table with gaps to completed tables."""

import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import (
    ConvergenceWarning,
    InputError,
    check_choice,
    check_count,
    check_limit,
    listing,
    option,
    random_generator,
    warn,
)
from unobserved.core.frames import as_table, find_column, find_columns
from unobserved.core.levels import find_gaps, level_codes, read_levels
from unobserved.core.sample import Sample, read_sample
from unobserved.imputation.chained import Chain, Equations, traces
from unobserved.imputation.completed import Imputations
from unobserved.imputation.data import MAX_IMPUTATIONS, Field, Predictors, with_fields
from unobserved.imputation.diagnostics import check_chains
from unobserved.imputation.methods import METHODS, Method
from unobserved.numerics.arrays import Floats, Seed


def impute(
    table: pd.DataFrame,
    *,
    imputations: int = 20,
    method: str | Method | Mapping[Any, str | Method] = "auto",
    predictors: Mapping[Any, str | Iterable[Hashable]] | None = None,
    cluster: Hashable | None = None,
    weights: Hashable | None = None,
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
    cluster, weights
        The column of each row's cluster, and of its survey weight. ``"auto"`` finds it.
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
    sample = read_sample(table, weights=weights, cluster=cluster, kinds=kinds)
    columns = Columns(table, kinds)
    fields, passive, carried = [], [], []
    for name, column in columns.items():
        if name in sample.names.values():
            continue
        gaps = table[name].isna() if column.kind == "text" else find_gaps(table[name])
        # A column that may or may not be a survey weight is imputed well as an amount either way.
        if not gaps.all() and (column.modelled or (column.kind == "weight" and not column.sure)):
            fields.append(Field(table[name], column.kind, sample.cluster))
            continue
        if gaps.any():
            carried.append(name)
        if not gaps.all() and (cells := _as_predictor(table[name], column.kind)) is not None:
            passive.append(Field(cells, "amount", sample.cluster))
    if not fields:
        raise InputError(
            "The table has only ids, dates, free text or empty columns, so nothing can be imputed. "
            "If a column is something else, say so, as in "
            f"{option('kinds', {table.columns[0]: 'category'})}."
        )
    columns.warn_left_out(carried, "the imputation, with their gaps")

    def field(name: Hashable, among: list[Field] = fields) -> Field:
        name = find_column(table, name)
        if found := [each for each in among if each.name == name]:
            return found[0]
        raise InputError(
            f"Column {name!r} is not part of the imputation ({columns[name].kind}). Leave it out "
            f"of the option, or give it another kind, as in {option('kinds', {name: 'category'})}."
        )

    chosen = dict.fromkeys(fields + passive, "auto" if isinstance(method, Mapping) else method)
    if isinstance(method, Mapping):
        chosen |= {field(name): each for name, each in method.items()}
    sources = {
        field(name): [field(each, fields + passive) for each in find_columns(table, names)]
        for name, names in _by_column("predictors", predictors).items()
    }
    shifts = {field(n): _read_shift(field(n), by) for n, by in _by_column("shift", shift).items()}
    state = Predictors(fields + passive, sample)
    return _complete(table, fields, state, chosen, sources, shifts, imputations, iterations, rng)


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
    sample = sample.take(rows)
    fields = [
        Field(
            table[n], "ordered" if columns[n].kind == "ordered" else "amount", sample.cluster, rows
        )
        for n in responses
    ]
    state = Predictors(fields, sample, x[rows])
    return _complete(
        table, fields, state, dict.fromkeys(fields, "linear"), {}, {}, imputations, None, rng
    )


def _complete(
    table: pd.DataFrame,
    fields: list[Field],
    state: Predictors,
    methods: Mapping[Field, Any],
    predictors: Mapping[Field, list[Field]],
    shifts: Mapping[Field, Floats],
    imputations: int,
    iterations: int | None,
    rng: Seed,
) -> Imputations:
    check_count("imputations", imputations)
    check_limit("imputations", imputations, MAX_IMPUTATIONS, "Twenty are usually enough.")
    if iterations is not None:
        check_count("iterations", iterations)
    functions = {each: _read_method(each, method) for each, method in methods.items()}
    equations = Equations(state, functions, predictors)
    chains = equations.run(imputations, iterations, random_generator(rng))
    tables = []
    for chain in chains:
        if shifts:
            equations.shift(chain, shifts)
        tables.append(with_fields(table, {f: f.completed(chain.draws.get(f)) for f in fields}))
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
        pd.DataFrame(
            imputed, table.index, table.columns[table.columns.get_indexer([f.name for f in fields])]
        ),
        converged=not len(unsettled),
        chains=summary,
        trace=trace,
        sample=state.sample,
    )


def _report(
    equations: Equations, chains: list[Chain], fields: list[Field]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each imputed column, and one for each of its chains' iterations."""
    history = traces(chains).reshape(len(chains), len(chains[0].trace), -1, 2)
    checks = dict(zip(equations.gappy, zip(*check_chains(history))))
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


def _as_predictor(cells: pd.Series, kind: str) -> pd.Series | None:
    """The numbers of a date or a weight, which inform the imputation but keep their own gaps."""
    if kind in ("date", "weight") and cells.dtype.kind in "fiu":
        return cells
    return (cells - cells.min()).dt.total_seconds() if cells.dtype.kind in "mM" else None


def _by_column(name: str, given: Any) -> Mapping[Hashable, Any]:
    if given is not None and not isinstance(given, Mapping):
        example = option(name, {"pay": ["age", "job"] if name == "predictors" else -500})
        raise InputError(f"{name} must be given column by column, as in {example}.")
    return given or {}


def _read_method(field: Field, method: Any) -> Method:
    """A method by name, or the user's own with its answers checked."""
    if not callable(method):
        check_choice("method", method, METHODS)
        return METHODS[method]

    def checked(task: Any, rng: np.random.Generator) -> Floats:
        drawn = np.asarray(method(task, rng), dtype=float)
        shape = (task.levels, len(task.new)) if task.levels else (len(task.new),)
        if drawn.shape != shape or not np.isfinite(drawn).all():
            raise InputError(
                f"The method for {field.name!r} must return finite "
                f"{'chances' if task.levels else 'draws'} of shape {shape}, not {drawn.shape}."
            )
        return drawn if task.levels or field.plain else task.support.nearest(drawn, rng)

    checked.__name__ = getattr(method, "__name__", "your own")
    return checked


def _read_shift(field: Field, shift: Any) -> Floats:
    """What to add to a column's numbers, or to the log odds of each of its levels."""
    levels = field.cells.iloc[field.examples]
    if field.levels and not isinstance(shift, Mapping):
        found = read_levels(levels, quiet=True)
        if found.yes is None:
            raise InputError(
                f"Column {field.name!r} has levels, so say whose log odds to shift, as in "
                f"{option('shift', {field.name: {'a level': 1}})}."
            )
        shift = {found.values[found.yes]: shift}
    amounts = list(shift.values()) if field.levels else [shift]
    if not all(isinstance(each, numbers.Real) and np.isfinite(float(each)) for each in amounts):
        raise InputError(f"The shift of {field.name!r} must be a finite number, not {shift!r}.")
    if not field.levels:
        return np.array(amounts, dtype=float)
    places = level_codes(pd.Series(list(shift), name=field.name), levels.tolist())
    return np.bincount(places[places >= 0], np.array(amounts)[places >= 0], field.levels)
