"""A regression's rows, reduced to the few that the likelihood needs.

Rows with the same gaps can be rotated among themselves without changing the model. A QR
factorisation leaves k + (observed responses) of them; the rest are zero in every regressor and
observed response. All that those add, once filled in, is a Wishart matrix on the missing
responses, for which one row a missing response is enough. So neither a draw nor the filling of
gaps costs more as n grows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dgeqrt

from unobserved.numerics.arrays import Floats, Ints
from unobserved.numerics.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Reduced:
    """Rows that stand for a table, with the design made orthonormal: X B = x Γ, Γ = r B."""

    x: Floats
    r: Floats
    y: Floats  #: zero in the gaps
    patterns: Patterns  #: of these rows, which are sorted by pattern
    spare: Ints  #: for each pattern, how many rows of zeros its Wishart stands for

    @cached_property
    def _bartlett(self) -> tuple[Ints, Ints, Ints]:
        """Where the noise of the Wishart rows is zero, where it is χ, and with what df."""
        sizes = self.patterns.missing.sum(axis=1)
        ends = np.cumsum(sizes * self.patterns.counts)
        zero: list[int] = []
        chi, df = [], []
        for end, m, spare in zip(ends.tolist(), sizes.tolist(), self.spare.tolist()):
            for row in range(m if spare else 0):
                first = end - (m - row) * m
                zero += range(first, first + row)
                chi.append(first + row)
                df.append(spare - row)
        return np.array(zero, np.intp), np.array(chi, np.intp), np.array(df, np.intp)

    def complete(
        self, coef: Floats, precision: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Draw the gaps given each of a stack of Γ and Σ⁻¹, and return each table's Γ̂ and RSS."""
        from unobserved.numerics.kernel import sweep

        zero, chi, df = self._bartlett
        noise = rng.standard_normal((len(coef), self.patterns.cells))
        noise[:, zero] = 0
        noise[:, chi] = np.sqrt(rng.chisquare(df, (len(coef), len(df))))
        layout = (self.patterns.missing, self.patterns.order, self.patterns.starts)
        unwanted = (np.empty(0), np.empty((0, 0, 0)), np.empty(0))
        shift, squares = np.empty(coef.shape), np.empty(precision.shape)
        residuals = np.empty(self.y.shape)
        for walker in range(len(coef)):
            np.subtract(self.y, np.matmul(self.x, coef[walker], out=residuals), out=residuals)
            sweep(residuals, precision[walker], *layout, noise[walker], *unwanted)
            np.matmul(self.x.T, residuals, out=shift[walker])
            np.matmul(residuals.T, residuals, out=squares[walker])
        return coef + shift, squares - shift.mT @ shift


def reduce(x: Floats, y: Floats, patterns: Patterns) -> Reduced:
    """Reduce a design of full rank, and responses whose gaps are `patterns`."""
    k, p = x.shape[1], y.shape[1]
    columns = np.concatenate([x.T, y.T])
    if len(patterns.missing) > 1:
        columns = np.nan_to_num(columns.take(patterns.order, axis=1), copy=False)
    for g in np.flatnonzero(patterns.counts > k + p):
        rows = columns[:, patterns.starts[g] : patterns.starts[g + 1]]
        seen = np.r_[:k, k + np.flatnonzero(~patterns.missing[g])]
        triangle = np.triu(dgeqrt(min(8, len(seen)), rows[seen].T, True)[0][: len(seen)])
        rows[:, : k + p] = 0
        rows[seen, : len(seen)] = triangle.T
    labels = patterns.labels[patterns.order]
    kept = np.arange(len(labels)) - patterns.starts[labels] < k + p
    rows = columns[:, kept].T
    q, r = np.linalg.qr(rows[:, :k])
    signs = np.sign(r.diagonal())  # so that two imputations of a design get like coordinates
    spare = patterns.counts - k - (~patterns.missing).sum(axis=1)
    return Reduced(
        np.ascontiguousarray(q * signs),
        r * signs[:, None],
        np.ascontiguousarray(rows[:, k:]),
        Patterns(patterns.missing, labels[kept]),
        np.where(patterns.counts > k + p, spare, 0),
    )
