"""From a table and a model to the arrays that are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from unobserved.core.columns import Kinds
from unobserved.core.design import Model
from unobserved.core.errors import InputError, listing, option, warn
from unobserved.core.evidence import FEW_GROUPS
from unobserved.core.frames import to_numbers
from unobserved.core.levels import find_gaps
from unobserved.core.sample import Sample
from unobserved.ml.joint import Joint, join
from unobserved.ml.regressors import Regressors, from_model
from unobserved.numerics.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Cases:
    """A table's rows as the likelihood sees them."""

    table: pd.DataFrame
    sample: Sample
    kinds: Kinds
    joint: Joint
    complete_rows: bool

    @property
    def regressors(self) -> Regressors:
        """The model as it was asked for. What is fitted is `joint.regressors`."""
        return self.joint.asked

    @cached_property
    def y(self) -> Floats:
        """The responses, and then the columns that join them."""
        places = [self.table.columns.get_loc(name) for name in self.regressors.responses]
        whole = places == list(range(self.table.shape[1]))
        own = to_numbers(self.table if whole else self.table.take(places, axis=1))
        return self.joint.extend(own, self.table)

    @cached_property
    def lacking(self) -> Mask:
        """The rows that lack a regressor which has not joined the responses."""
        return np.isnan(self.joint.regressors.x).any(axis=1)

    @cached_property
    def used(self) -> Mask:
        """The rows that are fitted, whether or not they have a response."""
        used = ~self.lacking
        if self.complete_rows:
            used &= self.present.all(axis=1)
        return used if self.sample.weights is None else used & (self.sample.weights > 0)

    @property
    def present(self) -> Mask:
        """The (rows, responses) cells that the table has."""
        return ~np.isnan(self.y[:, : len(self.regressors.responses)])

    def arrays(self) -> tuple[Floats, Floats, Floats | None]:
        """x, y and the weights of the rows that are used."""
        x, y, weights = self.joint.regressors.x, self.y, self.sample.weights
        if self.used.all():
            return x, y, weights
        x, y = (each.T.compress(self.used, axis=1).T for each in (x, y))
        return x, y, None if weights is None else weights[self.used]

    def reweighted(self, factors: Floats) -> Self:
        """The same rows, with each weight multiplied by its factor."""
        weights = factors if self.sample.weights is None else factors * self.sample.weights
        return replace(self, sample=replace(self.sample, weights=weights))


def report_left_out(cases: Cases) -> None:
    """Warn of any rows that are left out for lacking a regressor."""
    if cases.used.all():
        return
    lacking, design = cases.lacking, cases.regressors.design
    named, remedy = "in the design", "To keep them, give the model as a formula."
    if design:
        named = listing(name for name in design.columns if find_gaps(cases.table[name]).any())
        remedy = f"To keep them, use {option('missing_regressors', 'auto')}."
    if not cases.used.any():
        cause = f"has all the regressors ({named})" if lacking.all() else "is complete"
        raise InputError(f"No row {cause}. Leave out the columns with most gaps.")
    if lacking.any() and not cases.complete_rows:
        warn(
            f"{lacking.sum():,} of {len(lacking):,} rows lack a regressor ({named}) and are left "
            f"out, which biases the estimates if that depends on the responses. {remedy}"
        )


def report_few_clusters(cases: Cases) -> None:
    """Warn if only a few clusters have a response."""
    sample = cases.sample
    if sample.cluster is None:
        return
    if (
        count := np.count_nonzero(np.bincount(sample.cluster, cases.present.any(axis=1)))
    ) < FEW_GROUPS:
        warn(
            f"There are only {count} clusters of {sample.names['cluster']!r}. Intervals have as "
            "few degrees of freedom, so they are wide, and rest on the clusters' being roughly "
            "normal. If these are all the groups of interest, make it a regressor instead."
        )


def drop_lost_levels(cases: Cases, model: Model, read: Callable[[pd.DataFrame], Model]) -> Cases:
    """The cases without any level that only the rows left out have."""
    table, used = cases.table, cases.used
    if used.all():
        return cases
    reduced, lost = table.copy(deep=False), False
    for name in model.design.levels:
        seen = table[name].isin(table[name][used].unique())
        if (table[name].notna() & ~seen).any():
            reduced[name], lost = table[name].where(seen), True
    return replace(cases, joint=join(from_model(read(reduced), reduced))) if lost else cases
