"""The family's one public call."""

from collections.abc import Hashable, Iterable

import pandas as pd

from unobserved.compositions.data import read_request
from unobserved.compositions.knn import DISTANCES
from unobserved.compositions.limits import Limits
from unobserved.compositions.long import Long
from unobserved.compositions.methods import MAX_ITER, METHODS, TOL, check_neighbours, fill_parts
from unobserved.compositions.options import PartsOptions
from unobserved.compositions.qualifiers import Qualifiers
from unobserved.compositions.result import Imputation
from unobserved.compositions.totals import Total
from unobserved.compositions.units import Units
from unobserved.core.columns import Kinds
from unobserved.core.errors import (
    ConvergenceWarning,
    check_choice,
    check_count,
    check_share,
    random_generator,
    warn,
)
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded


@single_threaded
def impute_parts(
    table: pd.DataFrame,
    *,
    method: str = "auto",
    parts: Iterable[Hashable] | None = None,
    total: Total = "auto",
    limits: Limits = None,
    upper_limits: Limits = None,
    units: Units = None,
    qualifiers: Qualifiers = None,
    zeros: str = "refuse",
    negatives: str = "refuse",
    covariates: Iterable[Hashable] | None = None,
    long: Long = "auto",
    kinds: Kinds = None,
    drop_sparse: bool = False,
    k: int | None = None,
    distance: str = "manhattan",
    level: float = 0.95,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = 0,
) -> Imputation:
    """Fill the parts of compositions that are missing or past a limit. Observed cells never change.

    With y = log x, a row's unknown parts M are estimated from its observed parts O, its limits L,
    its total T and any covariates z, by a blend of models m with weights wₘ:

        log x̂_M = Σₘ wₘ Eₘ[y_M | y_O, z, x_M past L, Σx = T]

    Parameters
    ----------
    table
        One composition to a row. A gap is NaN. A non-detect is text such as ``"<0.5"`` or
        ``"n.d."``, or a zero with a limit, and a cell over the range is such as ``">1000"``.
    method
        ``"auto"`` blends Student-t mixtures by their error on cells hidden on purpose, and keeps
        to ``"em"``, the logistic normal, on a small table. ``"knn"``, ``"simplex_mean"``,
        ``"pcr"`` and ``"least_squares"`` are the papers' methods, and give no intervals.
    parts
        The columns that are parts. By default, those that add up to a constant or to another
        column, and those with non-detects; failing that, the columns of amounts. The others are
        carried through.
    total
        What a row sums to: a number, one for each row, a column's name, or None if unknown.
        ``"auto"`` takes a constant or a column on which most complete rows agree.
    limits
        The detection limits that zeros and words such as ``"BDL"`` lie below: one number,
        ``{part: limit}``, a table of part and limit, one for each row or the name of a column of
        them, or a table with one for each cell. A limit of 0 means none. A file's own row of
        limits serves for the parts not given.
    upper_limits
        The same, for words such as ``"over range"``.
    units
        ``{part: unit}``, such as ``"%"``, ``"ppm"`` or ``"µg/kg"``, where the file's row of units
        or the columns' names do not say. A total is in the largest, and each part comes back in
        its own.
    qualifiers
        ``{column: part}`` for a column of marks such as ``<`` or ``U`` whose name and place do not
        show its part, or ``{column: None}`` for one that qualifies nothing.
    zeros
        What a zero with no limit means: ``"keep"`` it as truly zero, take it as ``"missing"``, or
        ``"refuse"`` to guess.
    negatives
        What −2 means: ``"below"`` 2, a code for ``"missing"``, or ``"refuse"`` to guess.
    covariates
        Columns that inform the fills without being parts, such as coordinates or rock type.
    long
        For a table with one result to a row, its columns: ``{"sample": ..., "analyte": ...,
        "value": ...}``, and optionally ``"unit"``, ``"limit"`` and ``"qualifier"``. ``"auto"``
        knows the usual headings, and None says that the table is wide.
    kinds
        What columns are, where `columns` misjudges them.
    drop_sparse
        Drop rows and parts that are over 90% unknown. Otherwise they are named, and imputed.
    k
        The papers' number of neighbours: by default 3 for ``"knn"``, max(10, 2 × parts) for
        ``"pcr"``, and 5 for the other two.
    distance
        Between clr coordinates, for ``"knn"`` and the start of ``"least_squares"``:
        ``"manhattan"``, as in robCompositions, or ``"aitchison"``.
    level
        The intervals' coverage.
    max_iter, tol
        When to stop iterating.
    rng
        A seed or a Generator, for the cells that ``"auto"`` hides and its mixtures' starts.

    Returns
    -------
    Imputation
        The completed table as `data`, and each filled cell with its interval in `tidy()`.

    References
    ----------
    Aitchison (1986), *The Statistical Analysis of Compositional Data*. Hron, Templ and Filzmoser
    (2010), *Imputation of missing values for compositional data using classical and robust
    methods*.

    Examples
    --------
    >>> import unobserved as uo
    >>> rocks = uo.example("hongite")
    >>> rocks.loc[0, ["albite", "cornite"]] = None
    >>> float(impute_parts(rocks).data.loc[0].sum().round(9))
    100.0
    """
    check_choice("method", method, METHODS)
    check_choice("distance", distance, DISTANCES)
    check_share("level", level)
    check_count("max_iter", max_iter)
    check_share("tol", tol)
    check_neighbours(k)
    options = PartsOptions(
        parts=parts,
        total=total,
        limits=limits,
        upper_limits=upper_limits,
        units=units,
        qualifiers=qualifiers,
        zeros=zeros,
        negatives=negatives,
        covariates=covariates,
        long=long,
        kinds=kinds,
        drop_sparse=drop_sparse,
    )
    request = read_request(table, options)
    filled = fill_parts(
        request.parts,
        method,
        rng=random_generator(rng),
        ratios=request.closed,
        k=k,
        distance=distance,
        max_iter=max_iter,
        tol=tol,
    )
    if filled.model is not None and filled.model.scores is None:
        method = "em"
    if not filled.converged:
        warn(
            f"{METHODS[method]} had not settled after {max_iter:,} iterations, so the imputed "
            "cells may still be off. Raise max_iter, or leave out parts that are seldom measured.",
            ConvergenceWarning,
        )
    return Imputation(method, level, request, filled)
