"""How the rows were sampled: weights, clusters and strata, and the variance that follows.

An estimate whose error is a sum of the rows' influences uᵢ has the variance

    Σ_h n_h / (n_h − 1) Σ_c (t_hc − t̄_h)(t_hc − t̄_h)ᵀ,

where t_hc is the total of u over cluster c, one of the n_h in stratum h. With no design each row
is a cluster. A stratum with one cluster is centred on the mean of all clusters, which errs on the
wide side, as R's survey does with ``lonely.psu="adjust"``.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns, Kinds
from unobserved.core.errors import InputError, in_series, listing, option, warn
from unobserved.core.evidence import FEW_GROUPS, commonest_level, one_way
from unobserved.core.frames import find_column, row_name, to_numbers
from unobserved.core.levels import read_levels
from unobserved.core.names import name_hint
from unobserved.numerics.arrays import Floats, Ints, Mask

AUTO = "auto"
"""In place of a column's name: use the column that plainly has this role, if there is one."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The design of a table's rows. Whatever was not given is None."""

    rows: int
    weights: Floats | None = None  #: with a mean of 1 over those above 0
    cluster: Ints | None = None  #: each row's cluster, from 0; no cluster spans two strata
    strata: Ints | None = None  #: each row's stratum, from 0
    names: dict[str, Hashable] = field(default_factory=dict)  #: the column for each of the three

    @cached_property
    def clusters(self) -> int:
        """How many independent units there are."""
        return self.rows if self.cluster is None else int(self.cluster.max()) + 1

    @cached_property
    def cluster_strata(self) -> Ints:
        """Each cluster's stratum."""
        strata = np.zeros(self.clusters, dtype=np.intp)
        if self.strata is not None:
            strata[slice(None) if self.cluster is None else self.cluster] = self.strata
        return strata

    @property
    def df(self) -> int:
        """The design's degrees of freedom: clusters less strata."""
        return max(1, self.clusters - int(self.cluster_strata.max()) - 1)

    def take(self, rows: Mask | Ints) -> Self:
        """The design of some rows, as if only they had been sampled."""
        cluster, strata = (
            None if codes is None else pd.factorize(codes[rows])[0]
            for codes in (self.cluster, self.strata)
        )
        weights = None if self.weights is None else _normalised(self.weights[rows])
        count = len(np.arange(self.rows)[rows])
        return replace(self, rows=count, weights=weights, cluster=cluster, strata=strata)

    def totals(self, values: Floats) -> Floats:
        """Each cluster's total of (rows, columns) `values`."""
        return values if self.cluster is None else group_sums(self.cluster, values)

    def deviations(self, totals: Floats) -> Floats:
        """Clusters' `totals` of influence, scaled so that their cross-product is the variance."""
        strata = self.cluster_strata
        sizes = np.bincount(strata)
        centres = group_sums(strata, totals) / sizes[:, None]
        centres[sizes == 1] = totals.mean(axis=0)
        return (totals - centres[strata]) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[strata, None]

    def covariance(self, influence: Floats) -> Floats:
        """The variance of estimates, from each row's influence on them, its weight included."""
        deviations = self.deviations(self.totals(influence))
        return deviations.T @ deviations

    def describe(self) -> str:
        """A sentence on the design."""
        said = []
        if "weights" in self.names:
            said.append(f"are weighted by {str(self.names['weights'])!r}")
        if "cluster" in self.names:
            said.append(f"lie in {self.clusters:,} clusters of {str(self.names['cluster'])!r}")
        if "strata" in self.names:
            count = self.cluster_strata.max() + 1
            said.append(f"come from {count:,} strata of {str(self.names['strata'])!r}")
        return f"Rows {in_series(said) or 'are taken as independent and unweighted'}."


def group_sums(codes: Ints, values: Floats) -> Floats:
    """The sum of the rows of `values` for each code from 0 upward."""
    from scipy.sparse import csc_array

    return csc_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1))) @ values


def read_sample(
    table: pd.DataFrame,
    *,
    weights: Hashable | None = None,
    cluster: Hashable | None = None,
    strata: Hashable | None = None,
    kinds: Kinds = None,
    responses: Iterable[Hashable] | None = None,
    taken: Iterable[Hashable] = (),
    what: str = "table",
) -> Sample:
    """The design that these columns of `table` give. Cluster labels count within their stratum.

    Each may be `AUTO`, which passes over the `responses` and the columns `taken` by a model, and
    says what it chose. A cluster is then a group id whose rows are alike in the `responses`, by
    default all that can be modelled.
    """
    names: dict[str, Any] = {"weights": weights, "cluster": cluster, "strata": strata}
    if not all(isinstance(name, Hashable) for name in names.values()):
        raise InputError("weights, cluster and strata must each be the name of one column.")
    if unset := [role for role, name in names.items() if name == AUTO and AUTO not in table]:
        named = [find_column(table, n, what=what) for n in names.values() if n not in (None, AUTO)]
        found = _find_design(Columns(table, kinds), unset, responses, {*taken, *named})
        names |= {role: found.get(role) for role in unset}
    names = {role: find_column(table, n, what=what) for role, n in names.items() if n is not None}
    codes = {
        role: _group_codes(table[names[role]]) for role in ("cluster", "strata") if role in names
    }
    if "strata" in codes and (codes["strata"] < 0).any():
        raise InputError(
            f"Stratum {names['strata']!r} is missing in "
            f"{row_name(table, int(codes['strata'].argmin()))} of the {what}. Fill it in."
        )
    if "cluster" in codes:
        labels = codes["cluster"]
        if (alone := np.flatnonzero(labels < 0)).size:
            warn(f"{len(alone):,} rows have no {names['cluster']!r}. Each is its own cluster.")
            labels[alone] = labels.max() + 1 + np.arange(len(alone))
        if "strata" in codes:
            codes["cluster"] = pd.factorize(labels * (codes["strata"].max() + 1) + codes["strata"])[
                0
            ]
    w = _weights(table, names["weights"], what) if "weights" in names else None
    sample = Sample(len(table), w, codes.get("cluster"), codes.get("strata"), names)
    if codes:
        sizes = np.bincount(sample.cluster_strata)
        if sizes.max() < 2:
            raise InputError(
                f"{listing(names[role] for role in codes)} leaves no two clusters to compare, so "
                "no standard error can be found. Use finer clusters, or merge strata."
            )
        if (sizes == 1).any():
            warn(
                f"In the {what}, strata of {names['strata']!r} with a single cluster "
                f"({(sizes == 1).sum():,}) are compared with the mean of all clusters, which errs "
                "on the wide side."
            )
    return sample


def _group_codes(labels: pd.Series) -> Ints:
    if labels.dtype.kind in "fiu":  # numbers have one spelling
        return labels.factorize(sort=True)[0]
    return read_levels(labels, limit=None, quiet=True).codes


def _weights(table: pd.DataFrame, name: Hashable, what: str) -> Floats:
    weights = to_numbers(table[[name]])[:, 0]
    if len(bad := np.flatnonzero(~(weights >= 0))):
        raise InputError(
            f"Weight {name!r} is missing or negative in {row_name(table, bad[0])} of the {what}. "
            "Correct it, or set it to 0 to leave the row out."
        )
    if not weights.any():
        raise InputError(f"Weight {name!r} is 0 throughout the {what}. Correct it.")
    return _normalised(weights)


def _normalised(weights: Floats) -> Floats:
    return weights / weights[weights > 0].mean()


def _find_design(
    columns: Columns, roles: list[str], responses: Iterable[Hashable] | None, taken: set[Hashable]
) -> dict[str, Hashable]:
    """The columns that plainly have these roles."""
    table = columns.table
    measured = None if responses is None else list(responses)
    free = [name for name in columns if name not in taken and name not in (measured or ())]
    groups = [name for name in free if columns[name].kind == "group id"]
    found: dict[str, tuple[Hashable, str]] = {}
    if "weights" in roles:
        columns.refuse_unsure(free)
        likely = [name for name in free if columns[name].kind == "weight"]
        if len(likely) > 1:
            raise InputError(
                f"{listing(likely)} all look like survey weights. Choose one, as in "
                f"{option('weights', likely[0])}, or none, with {option('weights', None)}."
            )
        if likely:
            found["weights"] = likely[0], columns[likely[0]].evidence
    named = {name_hint(str(name)): name for name in reversed(groups)}
    if "strata" in roles and "stratum" in named and not table[named["stratum"]].hasnans:
        found["strata"] = named["stratum"], "named as the stratum"
    if (
        "cluster" in roles
        and "psu" in named
        and ("stratum" in named or table[named["psu"]].nunique() >= FEW_GROUPS)
    ):
        found["cluster"] = named["psu"], "named as the sampling unit"
    elif "cluster" in roles and (groups := [n for n in groups if n != named.get("stratum")]):
        if measured is None:
            measured = [name for name in columns if columns[name].modelled]
        some = measured[:: 1 + len(measured) // 20]
        values = [_as_number(table[name], columns[name].quantity) for name in some]
        effects = {name: _design_effect(table[name], values) for name in groups}
        if effects[best := max(effects, key=effects.__getitem__)] > 1.1:
            found["cluster"] = best, "its rows are clearly alike"
    for role, (name, why) in found.items():
        warn(f"{name!r} is used as the {role}: {why}. To do without, use {option(role, None)}.")
    return {role: name for role, (name, _) in found.items()}


def _as_number(cells: pd.Series, quantity: bool) -> Floats:
    return to_numbers(cells.to_frame())[:, 0] if quantity else commonest_level(cells)


def _design_effect(labels: pd.Series, values: list[Floats]) -> float:
    """The most that clustering by `labels` clearly multiplies the variance of a column's mean."""
    codes = _group_codes(labels)
    effects = [1.0]
    for column in values:
        ratio, p_value, _, sizes = one_way(codes, column)
        if p_value < 0.01 / len(values) and len(sizes) >= FEW_GROUPS:
            correlation = (ratio - 1) / (ratio - 1 + sizes.mean())
            effects.append(1 + correlation * (sizes @ (sizes - 1)) / np.isfinite(column).sum())
    return max(effects)
