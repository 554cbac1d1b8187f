"""The family's one public call."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from unobserved.compositions.data import read_request
from unobserved.compositions.knn import DISTANCES
from unobserved.compositions.methods import MAX_ITER, METHODS, TOL, check_neighbours, fill_parts
from unobserved.compositions.parts import Limits
from unobserved.compositions.result import Imputation, package
from unobserved.compositions.totals import Total
from unobserved.core.errors import (
    ConvergenceWarning,
    check_choice,
    check_count,
    check_share,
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
    zeros: str = "refuse",
    drop_sparse: bool = False,
    k: int | None = None,
    distance: str = "manhattan",
    level: float = 0.95,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = 0,
) -> Imputation:
    """Fill the missing and below-limit parts of compositions. Observed cells never change.

    Parameters
    ----------
    table
        One composition to a row. A gap is NaN, and a non-detect is text such as ``"<0.5"``, or a
        zero with a limit.
    method
        ``"auto"`` blends Student-t mixtures by their error on cells hidden on purpose, and keeps
        to ``"em"``, the logistic normal, on a small table. ``"knn"``, ``"simplex_mean"``,
        ``"pcr"`` and ``"least_squares"`` are the papers' methods, and give no intervals.
    parts
        The columns that are parts. By default, all columns of amounts but ids, places, dates and
        totals. The others are carried through.
    total
        What a row sums to: a number, one for each row, a column's name, or None if unknown.
        ``"auto"`` takes a total only if the complete rows agree on one.
    limits
        The detection limits that zeros lie below: one number, ``{part: limit}``, a table of part
        and limit, or a table with one for each cell. A limit of 0 means none.
    zeros
        What a zero with no limit means: ``"keep"`` it as truly zero, take it as ``"missing"``, or
        ``"refuse"`` to guess.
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
    request = read_request(
        table, parts=parts, total=total, limits=limits, zeros=zeros, drop_sparse=drop_sparse
    )
    filled = fill_parts(
        request.parts,
        method,
        rng=np.random.default_rng(rng),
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
    return package(request, filled, method, level)
