"""Filling the regressors of one regression, so that it finds the population's least-squares fit.

Compatible draws take the regression as a likelihood. They are the sharpest where that is true, but
where it only approximates the data they bias the very line that it would find without gaps. Chained
equations assume nothing of it, so they take over if the data reject a normal, linear model.
They can blur a strong product or curve, though. So where a regressor with gaps is in one, they take
over only if the residuals of a response bend or fan out by more than it explains.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.design import Design, Model
from unobserved.core.errors import InputError, check_count, check_limit, random_generator
from unobserved.core.sample import Sample
from unobserved.imputation.chained import Equations
from unobserved.imputation.compatible import CompatibleDraws, RegressorChain
from unobserved.imputation.data import MAX_IMPUTATIONS, Field, Predictors, with_fields
from unobserved.imputation.methods import bagged, linear
from unobserved.numerics.arrays import Floats, Seed
from unobserved.numerics.misfit import bends_or_fans, many

_ITERATIONS = 8  # at most: the chains start from a joint normal fit, which is near their end


def impute_regressors(
    table: pd.DataFrame,
    model: Model,
    *,
    sample: Sample | None = None,
    auxiliary: Sequence[Hashable] = (),
    kinds: Kinds = None,
    imputations: int = 20,
    rng: Seed = 0,
) -> Iterator[pd.DataFrame]:
    """Copies of `table`, one at a time, with the regressors of a regression filled.

    The responses keep their own gaps. `auxiliary` columns join them, and so inform the draws
    without changing what the coefficients mean.
    """
    check_count("imputations", imputations, least=2)
    check_limit("imputations", imputations, MAX_IMPUTATIONS, "Twenty are usually enough.")
    generator, sample = random_generator(rng), sample or Sample(len(table))
    columns, design = Columns(table, kinds), model.design
    regressors = [
        Field(table[n], _kind(n, design, columns), sample.cluster) for n in design.columns
    ]
    outcomes = [Field(table[name], "amount", sample.cluster) for name in model.responses]
    outcomes += [Field(table[name], columns[name].kind, sample.cluster) for name in auxiliary]

    y = np.column_stack(_numbers(outcomes))
    curves = _curves(design, [each.name for each in regressors if len(each.gaps)])
    checked = many(design.lacks(table))
    if checked and not curves and _departs(regressors, y):
        return _chained(table, regressors, outcomes, sample, imputations, generator)()

    chain = RegressorChain(table, design, regressors, sample, generator)
    compatible = CompatibleDraws(chain, y, sample, generator)
    tested = range(len(model.responses if curves else y.T))
    if checked and any(compatible.misfits(j, curves) for j in tested):
        tables = _chained(table, regressors, outcomes, sample, imputations, generator)
        with suppress(InputError):  # only compatible draws avoid values that leave a term undefined
            for each in tables() if curves else ():
                design.matrix(each)
            return tables()
    return compatible.tables(imputations)


def _chained(
    table: pd.DataFrame,
    regressors: list[Field],
    outcomes: list[Field],
    sample: Sample,
    count: int,
    rng: np.random.Generator,
) -> Callable[[], Iterator[pd.DataFrame]]:
    """Run the chains. The function that is returned builds their tables, one at a time."""
    state = Predictors(regressors + outcomes, sample)
    # The outcomes' own draws only inform the regressors', and are then thrown away.
    methods = dict.fromkeys(regressors, bagged) | dict.fromkeys(outcomes, linear)
    chains = Equations(state, methods, {}).run(count, None, rng, most=_ITERATIONS)
    return lambda: (
        with_fields(table, {each: each.completed(chain.draws.get(each)) for each in regressors})
        for chain in chains
    )


def _departs(regressors: list[Field], y: Floats) -> bool:
    """Whether, in the complete rows, a number with gaps bends or fans out along the rest."""
    for target in (each for each in regressors if len(each.gaps) and not each.levels):
        others = _numbers([each for each in regressors if each is not target])
        rows = np.column_stack([target.values, np.ones(len(y)), y, *others])
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) > rows.shape[1]:
            values, x = rows[:, 0], rows[:, 1:]
            fitted = x @ np.linalg.lstsq(x, values)[0]
            if bends_or_fans(values - fitted, fitted, x):
                return True
    return False


def _numbers(fields: list[Field]) -> list[Floats]:
    """Their columns, with a number as it stands and a category as dummies."""
    return [column for each in fields for column in each.encode(each.values)[: each.levels or 1]]


def _kind(name: Hashable, design: Design, columns: Columns) -> str:
    if name not in design.levels:
        return "amount"
    return "ordered" if columns[name].kind == "ordered" else "category"


def _curves(design: Design, names: list[Hashable]) -> list[int]:
    """The terms in which one of these columns is in a product or a function."""
    return [
        place
        for place, product in enumerate(design.products)
        if (len(product) > 1 or any(variable.tree is not None for variable, _, _ in product))
        and any(name in names for variable, _, _ in product for name in variable.columns)
    ]
