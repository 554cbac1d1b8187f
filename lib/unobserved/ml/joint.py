"""Columns that join the responses: regressors with gaps, and auxiliary columns.

Let regressors m have gaps, enter linearly, and be normal given the complete regressors x. Then
(y, m) is a normal regression on x, with coefficients B and covariance C, which ECM fits. A change
of variables gives back the regression of y on m and x:

    slopes on m:  Γ = C_ym C_mm⁻¹,      on x:  T B,      covariance:  T C Tᵀ,      T = (I, −Γ).

An auxiliary column joins in the same way, so that gaps may depend on it, but has zeros in T.

If the gaps are completely at random, this finds the population's least-squares fit whatever its
shape. Otherwise m must be linear in the rest of its row, with one variance. That can be tested,
since under missing at random the rows that have m follow the same line as those that lack it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unobserved.core.columns import Columns
from unobserved.core.design import INTERCEPT, Model
from unobserved.core.evidence import SCALE_POINTS
from unobserved.ml.auxiliary import Auxiliary, independent
from unobserved.ml.regressors import Equation, Regressors
from unobserved.numerics.arrays import Floats
from unobserved.numerics.misfit import bends_or_fans, long_tailed, many, selective
from unobserved.numerics.normal import condition, invert


@dataclass(frozen=True, eq=False)
class Joint:
    """The model that is fitted, and the way back from it. If nothing joins, they are the same."""

    asked: Regressors
    regressors: Regressors  #: of the responses, the regressors that join, and the auxiliary columns
    terms: list[int]  #: the columns of the asked design that join
    auxiliary: list[Auxiliary]

    @property
    def joined(self) -> list[Hashable]:
        """The names of the columns that join the responses."""
        return self.regressors.responses[len(self.asked.responses) :]

    @property
    def modelled(self) -> list[Hashable]:
        """The responses, and the regressors that join them."""
        return self.regressors.responses[: len(self.asked.responses) + len(self.terms)]

    def extend(self, y: Floats, table: pd.DataFrame, x: Floats | None = None) -> Floats:
        """The responses `y` and, beside them, what joins them in `table`, whose design is `x`."""
        if self.regressors is self.asked:
            return y
        parts = [y.T, (self.asked.x if x is None else x)[:, self.terms].T]
        return np.concatenate([*parts, *(each.values(table).T for each in self.auxiliary)]).T

    def narrow(self, x: Floats) -> Floats:
        """The regressors that are fitted, from those that were asked for."""
        if self.terms:
            return np.delete(x, self.terms, axis=1)
        return x if x.shape[1] == self.regressors.x.shape[1] else _with_constant(x)

    def regression(self, coef: Floats, cov: Floats) -> tuple[Floats, Floats]:
        """The coefficients and covariance that were asked for, from those fitted."""
        p = len(self.asked.responses)
        if not self.terms:
            return coef[: len(self.asked.labels)], cov[:p, :p]
        t = self.residuals(cov)
        slopes = -t[:, p : p + len(self.terms)]
        return self._merge(t @ coef.reshape(len(cov), -1), slopes).ravel(), t @ cov @ t.T

    def residuals(self, cov: Floats) -> Floats:
        """T, which takes the fitted residuals to those that were asked for."""
        p = len(self.asked.responses)
        t = np.eye(p, len(cov))
        return t - cov[:p, p : p + len(self.terms)] @ self._inverse(cov) if self.terms else t

    def derivatives(self, coef: Floats, cov: Floats) -> tuple[Floats, Floats, Floats]:
        """J, l and r such that coefficient i moves by ``J[i] @ dcoef + l[i] @ dC @ r[i]``."""
        t, inverse = self.residuals(cov), self._inverse(cov)
        p, k, fitted = len(t), self.asked.x.shape[1], coef.reshape(len(cov), -1)
        places = self._merge(np.eye(fitted.shape[1]), 0).T
        right = self._merge(-inverse.T @ fitted[p : p + len(self.terms)], inverse.T).T
        return np.kron(t, places).astype(float), np.repeat(t, k, axis=0), np.tile(right, (p, 1))

    def biased(self, x: Floats, y: Floats, coef: Floats, cov: Floats) -> bool:
        """Whether some regressor's gaps depend on its row, and its values reject their model."""
        mean = self.regressors.mean(coef, x)
        for j in range(len(self.asked.responses), len(self.modelled)):
            seen, rest = ~np.isnan(y[:, j]), np.arange(len(cov)) != j
            if not many(~seen):
                continue
            given = condition(np.where(rest, y, np.nan), mean, cov)
            fitted, row = given.filled[:, j], np.hstack([given.filled[:, rest], x])
            errors = ((y[:, j] - fitted) / np.sqrt(given.variances[:, j]))[seen]
            # Long tails count, as a bend among a few far rows escapes the other test.
            if selective(seen, row) and (
                long_tailed(errors) or bends_or_fans(errors, fitted[seen], row[seen])
            ):
                return True
        return False

    def _inverse(self, cov: Floats) -> Floats:
        """C_mm⁻¹, with zeros in the columns that are not m's."""
        m = len(self.asked.responses) + np.arange(len(self.terms))
        return invert(cov[np.ix_(m, m)])[0] @ np.eye(len(cov))[m]

    def _merge(self, complete: Floats, joined: Floats | float) -> Floats:
        """Columns for the complete terms and for those that join, in the design's order."""
        merged = np.empty((len(complete), self.asked.x.shape[1]))
        joins = np.isin(np.arange(merged.shape[1]), self.terms)
        merged[:, ~joins], merged[:, joins] = complete, joined
        return merged


def join(
    asked: Regressors, terms: Sequence[int] = (), auxiliary: Sequence[Auxiliary] = ()
) -> Joint:
    """Move these `terms` of common regressors among the responses, and add the `auxiliary`."""
    if not terms and not auxiliary:
        return Joint(asked, asked, [], [])
    x, design = asked.x, asked.design
    names = design.terms if design else [f"column {c}" for c in range(x.shape[1])]
    extra: list[Hashable] = [term for each in auxiliary for term in each.terms]
    equations, labels = list(asked.equations), list(asked.labels)
    if terms and design:
        extra = [*(design.products[term][0][0].columns[0] for term in terms), *extra]
        x, names = np.delete(x, terms, axis=1), np.delete(names, terms).tolist()
        equations, labels = [], []
    elif design and not _spans_constant(x):
        x, names = _with_constant(x), [*names, INTERCEPT]
    responses = [*asked.responses, *extra]
    columns = tuple(range(len(names))) if terms else independent(x)
    for response in responses[len(equations) :]:
        places = len(labels) + np.arange(len(columns))
        equations.append(Equation(columns, places, np.ones(len(columns))))
        labels += [(response, names[column]) for column in columns]
    fitted = replace(asked, responses=responses, x=x, equations=equations, labels=labels)
    return Joint(asked, fitted, list(terms), list(auxiliary))


def linear_terms(model: Model, gappy: list[Hashable], columns: Columns | None) -> list[int]:
    """The terms of these regressors, if each enters linearly in a model that lets it join.

    Given `columns`, each must also be continuous. Otherwise there are none.
    """
    design = model.design
    terms = [
        place
        for place, product in enumerate(design.products)
        if any(name in gappy for variable, _, _ in product for name in variable.columns)
    ]
    pieces = [variable for place in terms for variable, _, _ in design.products[place]]
    linear = len(pieces) == len(terms) and all(
        each.tree is None and each not in design.categorical for each in pieces
    )
    continuous = columns is None or all(
        columns[name].kind == "amount" or columns.table[name].nunique() > SCALE_POINTS
        for name in gappy
    )
    return terms if linear and continuous and model.common and INTERCEPT in design.terms else []


def confounded(x: Floats, terms: list[int]) -> tuple[int, int] | None:
    """A term with gaps, and a complete one that adds nothing in the rows that have the first."""
    complete = np.delete(np.arange(x.shape[1]), terms)
    everywhere = set(independent(x[:, complete]))
    for term in terms:
        if lost := everywhere - set(independent(x[np.ix_(~np.isnan(x[:, term]), complete)])):
            return term, complete[min(lost)]
    return None


def _with_constant(x: Floats) -> Floats:
    return np.column_stack([x, np.ones(len(x))])


def _spans_constant(x: Floats) -> bool:
    return x.shape[1] not in independent(_with_constant(x))
