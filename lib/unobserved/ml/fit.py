"""`fit_ml`: from a table and a model to the rows and regressors that are fitted."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.design import Formula, Model, read_model
from unobserved.core.errors import (
    InputError,
    check_choice,
    check_count,
    check_limit,
    check_share,
    listing,
    option,
    warn,
)
from unobserved.core.frames import as_table, find_columns, match_name
from unobserved.core.levels import find_gaps
from unobserved.core.sample import read_sample
from unobserved.ml.auxiliary import Auxiliary, read_auxiliary
from unobserved.ml.data import Cases, drop_lost_levels, report_few_clusters, report_left_out
from unobserved.ml.estimation import Settings, maximize, report_trouble
from unobserved.ml.joint import confounded, join, linear_terms
from unobserved.ml.regressors import from_array, from_model
from unobserved.ml.result import MLFit
from unobserved.ml.solution import Solution
from unobserved.numerics.arrays import Seed
from unobserved.numerics.threads import single_threaded

MAX_RESPONSES = 1_000


@single_threaded
def fit_ml(
    table: pd.DataFrame,
    formula: Formula = None,
    *,
    weights: Hashable | None = None,
    cluster: Hashable | None = None,
    strata: Hashable | None = None,
    auxiliary: str | Iterable[Hashable] = (),
    design: Any = None,
    by: Hashable | None = None,
    kinds: Kinds = None,
    categorical: str | Iterable[Hashable] = (),
    base: Mapping[Any, object] | None = None,
    covariance: Any = "full",
    ridge: float = 0.0,
    complete_rows: bool = False,
    missing_regressors: str = "auto",
    imputations: int = 20,
    start: Any = "filled",
    accelerate: bool = True,
    max_iter: int = 5_000,
    tol: float = 1e-7,
    level: float = 0.95,
    rng: Seed = 0,
) -> MLFit:
    """Fit a multivariate regression by maximum likelihood, using every observed cell.

    Row k is z_k ~ N(H_k b, C), and adds its weight times the log-density of the cells that it has.
    Standard errors are a sandwich, corrected for small samples, so they need neither normal errors
    nor equal variances, and allow for clusters and strata.

    Parameters
    ----------
    table
        One row a case, with NaN in the gaps.
    formula
        None for the means and covariance of all quantities, or a list of columns;
        ``"a + b ~ x + g"`` or ``(["a", "b"], ["x", "g"])`` for common regressors; or
        ``{"a": "x", "b": "x + g"}`` for seemingly unrelated regressions.
    weights, cluster, strata
        The columns that say how the rows were sampled, or ``"auto"`` for one that plainly does.
    auxiliary
        Columns outside the model that predict its gaps, or what is missing in them.
    design
        The matrices H in place of regressors: (responses, coefficients) for all rows, or
        (rows, responses, coefficients). Or a dict with an entry for each coefficient, which
        multiplies a number, a number for each row, or a dict of those by response:
        ``{"alpha_a": {"a": 1}, "alpha_b": {"b": 1}, "beta": table["market"]}``.
    by
        A column whose groups each get their own coefficients, with one covariance for all.
    kinds
        What some columns are, where `columns` misjudges them.
    categorical, base
        Regressors whose numbers are codes, and the reference level of any categorical one.
    covariance
        ``"full"``, ``"diagonal"``, or a matrix to hold fixed, which gives least squares.
    ridge
        Shrink the correlations toward 0, with the weight of this many rows.
    complete_rows
        Use only the rows without a gap, for comparison.
    missing_regressors, imputations, rng
        A row that lacks a regressor is kept by ``"joint"`` maximum likelihood, if the regressor
        is continuous and enters linearly, and the data show no sign that this is biased.
        Otherwise we ``"impute"`` it and pool the fits. ``"auto"`` chooses, and ``"drop"`` leaves
        such rows out.
    start
        ``"filled"``, ``"diagonal"``, ``"complete"``, an earlier fit, or a pair (coef, cov).
    accelerate, max_iter, tol
        Whether to extrapolate; the most E steps; and the log-likelihood that may be left ungained.
    level
        The coverage of intervals.

    Returns
    -------
    MLFit

    References
    ----------
    Meng and Rubin (1993), Biometrika 80. Bell and McCaffrey (2002), Survey Methodology 28.
    Bartlett, Seaman, White and Carpenter (2015), Statistical Methods in Medical Research 24.

    Examples
    --------
    >>> from unobserved import example
    >>> fit = fit_ml(example("hsb_schools"), "math ~ ses + sector", cluster="school")
    >>> fit.tidy().set_index("term").loc["ses", ["estimate", "se"]].astype(float).round(2).tolist()
    [2.95, 0.13]
    """
    table = as_table(table).copy(deep=False)
    start = start._parameters() if isinstance(start, MLFit) else start
    settings = Settings(covariance, ridge, start, accelerate, max_iter, tol)
    check_share("level", level)
    check_choice("missing_regressors", missing_regressors, ("auto", "joint", "impute", "drop"))
    if missing_regressors in ("joint", "impute") and (complete_rows or design is not None):
        raise InputError(
            f"{option('missing_regressors', missing_regressors)} goes with neither complete_rows "
            "nor a design."
        )

    auxiliary = find_columns(table, () if auxiliary is None else auxiliary)
    roles = [each for each in (weights, cluster, strata) if isinstance(each, Hashable)]
    reserved = [*auxiliary, *(match_name(n, table.columns) for n in roles if n is not None)]
    read = functools.partial(
        read_model, categorical=categorical, base=base, by=by, kinds=kinds, reserved=reserved
    )
    model = read(table, formula)
    check_limit("responses", len(model.responses), MAX_RESPONSES, "Choose fewer.")
    if design is not None and model.design.columns:
        raise InputError("With a design, the formula must only list the responses: ['a', 'b'].")
    sample = read_sample(
        table,
        weights=weights,
        cluster=cluster,
        strata=strata,
        kinds=kinds,
        responses=model.responses,
        taken=[*model.design.columns, *auxiliary],
    )
    if design is None:
        regressors = from_model(model, table)
    else:
        regressors = from_array(design, model.responses, len(table))
    cases = Cases(table, sample, kinds, join(regressors), complete_rows)
    report_few_clusters(cases)

    def without_lost_levels() -> Cases:
        return drop_lost_levels(cases, model, lambda rows: read(rows, formula))

    dropping = design is not None or missing_regressors == "drop" or complete_rows
    keep = not dropping and cases.lacking.any()
    if not keep:
        report_left_out(cases)
        cases = without_lost_levels()
    extra = []
    if auxiliary and not complete_rows:
        extra = read_auxiliary(table, auxiliary, model, kinds, cases.regressors.x, cases.y)
    # Auxiliary columns help only through a full covariance. Any other is fitted after imputing.
    first = settings
    if extra and settings.form != "full":
        first = replace(settings, covariance="full", start="filled")

    joined = _fit_jointly(cases, model, extra, missing_regressors, first) if keep else None
    imputing = None
    if joined:
        report_trouble(joined)
        solutions: tuple[Solution, ...] = (joined,)
    elif keep:
        imputing = functools.partial(_impute_regressors, cases, model, extra, first)
        if missing_regressors == "impute" or extra or cases.present[cases.lacking].any():
            solutions = imputing(imputations, rng)
        else:  # the rows that lack a regressor have no response, so only `impute` needs them
            cases = without_lost_levels()
            solutions = _maximize_each([cases], first)
    else:
        joint = join(cases.regressors, (), extra)
        solutions = _maximize_each([replace(cases, joint=joint) if extra else cases], first)
    fit = MLFit(level, cases, solutions, first, imputing)
    return (
        fit
        if first is settings
        else _refit(fit, model if keep else None, settings, imputations, rng)
    )


def _refit(fit: MLFit, model: Model | None, settings: Settings, count: int, rng: Seed) -> MLFit:
    """Pool fits to the tables that `fit` completes. With a `model`, so are the regressors."""
    check_count("imputations", count, least=2)
    cases, completed = fit._cases, []
    method = "normal" if fit.sample.cluster is None else "auto"  # normal draws know no clusters
    for table in fit.impute(count, method=method, rng=rng):
        regressors = from_model(model, table) if model else cases.regressors
        completed.append(replace(cases, table=table, joint=join(regressors)))
    return MLFit(fit.level, cases, _maximize_each(completed, settings), settings, None)


def _impute_regressors(
    cases: Cases, model: Model, extra: list[Auxiliary], settings: Settings, count: int, rng: Seed
) -> tuple[Solution, ...]:
    """A solution for each of `count` tables whose regressors are drawn to agree with the model."""
    from unobserved.imputation.regressors import impute_regressors

    tables = impute_regressors(
        cases.table,
        model,
        sample=cases.sample,
        auxiliary=[each.name for each in extra],
        kinds=cases.kinds,
        imputations=count,
        rng=rng,
    )
    completed = [
        replace(cases, table=t, joint=join(from_model(model, t), (), extra)) for t in tables
    ]
    return _maximize_each(completed, settings)


def _maximize_each(fitted: list[Cases], settings: Settings) -> tuple[Solution, ...]:
    solutions = tuple(maximize(each, settings) for each in fitted)
    report_trouble(min(solutions, key=lambda each: each.converged))
    return solutions


def _fit_jointly(
    cases: Cases, model: Model, extra: list[Auxiliary], choice: str, settings: Settings
) -> Solution | None:
    """The fit in which the regressors with gaps join the responses, unless they are imputed."""
    gappy = [name for name in model.design.columns if find_gaps(cases.table[name]).any()]
    if choice == "impute":
        return None
    exact = settings.form == "full" and not settings.ridge
    columns = Columns(cases.table, cases.kinds) if choice == "auto" else None
    terms = linear_terms(model, gappy, columns) if exact else []
    if terms and (lone := confounded(cases.regressors.x, terms)):
        names, terms = model.design.terms, []
        warn(
            f"{names[lone[1]]!r} varies only in rows that lack {names[lone[0]]!r}, so their "
            "effects cannot be told apart there. Its estimate rests on the imputations' model."
        )
    if choice == "joint" and not terms:
        raise InputError(
            f"{listing(gappy)} cannot join the responses. That needs numbers that enter linearly, "
            "beside an intercept, for every response, with a full covariance and no ridge. Use "
            f"{option('missing_regressors', 'auto')}."
        )
    if not terms:
        return None
    cases = replace(cases, joint=join(cases.regressors, terms, extra))
    found = maximize(cases, settings)
    checked = choice == "auto" and found.converged and not found.unknown.any()
    return None if checked and cases.joint.biased(*cases.arrays()[:2], *found.fitted) else found
