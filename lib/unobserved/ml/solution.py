"""A maximum in working units, and its uncertainty in the user's."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from unobserved.core.errors import ConvergenceWarning, check_choice, warn
from unobserved.ml.ecm import Estimate, Form
from unobserved.ml.identify import complete_covariance
from unobserved.ml.information import KINDS, information
from unobserved.ml.problem import Problem
from unobserved.numerics.arrays import Floats, Mask
from unobserved.numerics.threads import single_threaded


@dataclass(frozen=True, eq=False)
class Solution:
    """The arrays behind a result. Variances are worked out when first asked for, and kept."""

    data: Problem
    problem: Problem  #: what was maximized: the data, and any ridge
    form: Form
    at: Estimate
    unknown: Mask  #: the pairs whose covariance the data do not identify
    singular: bool
    _variances: dict[tuple[str, bool], Floats] = field(default_factory=dict)

    @cached_property
    def free(self) -> Mask:
        """The entries of C's lower triangle that are estimated."""
        p = len(self.unknown)
        if self.form == "full":
            return np.tri(p, dtype=bool) & ~self.unknown
        return np.eye(p, dtype=bool) & (self.form == "diagonal")

    @cached_property
    def units(self) -> Floats:
        """What turns a working covariance into the user's."""
        return np.outer(self.data.scales, self.data.scales)

    @cached_property
    def axes(self) -> Floats | None:
        """For nearly collinear responses, coordinates in which C is the identity.

        The information for C's own entries would square its condition number.
        """
        if self.singular or self.form != "full" or self.unknown.any():
            return None
        return np.linalg.cholesky(self.at.cov) if np.linalg.cond(self.at.cov) > 1e5 else None

    def information(self, kind: str, *, whole: bool = True) -> Floats:
        """The information in working units, of β and, if `whole`, of C."""
        return information(self.problem, self.at, self.free & whole, kind, self.axes)

    def coef(self, at: Estimate) -> Floats:
        """The coefficients in the user's units."""
        return self.data.to_user(self.data.origin + at.beta)

    def cov(self, at: Estimate) -> Floats:
        """The covariance in the user's units, with no entry left unknown."""
        return complete_covariance(at.cov, self.unknown) * self.units

    @single_threaded
    def variance(self, kind: str, *, whole: bool) -> Floats:
        """The inverse information: of the coefficients and, if `whole`, the free entries of C."""
        check_choice("information", kind, KINDS)
        size = len(self.at.beta)
        joint = whole or kind == "observed"  # only the observed information links β with C
        if (kind, joint) not in self._variances:
            inverse = self._invert(self.information(kind, whole=joint))
            units = self.units[self.free & joint, None]
            for _ in range(2):
                inverse[:size] = self.data.to_user(inverse[:size])
                if joint and self.axes is not None:
                    inverse[size:] = _congruence(self.axes) @ inverse[size:]
                inverse[size:] *= units
                inverse = inverse.T
            self._variances[kind, joint] = inverse
        inverse = self._variances[kind, joint]
        return inverse if whole else inverse[:size, :size]

    def _invert(self, matrix: Floats) -> Floats:
        if self.singular or not matrix.size:
            return np.full_like(matrix, np.nan)
        root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            warn(
                "The likelihood is flat or still rising in some direction, so there are no "
                "standard errors. Leave out a column that is nearly empty or nearly a combination "
                "of others, or fit with a ridge, such as ridge=1.",
                ConvergenceWarning,
            )
            return np.full_like(matrix, np.nan)
        inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        return inverse


def _congruence(axes: Floats) -> Floats:
    """The matrix that takes the lower triangle of Θ to that of ``axes @ Θ @ axes.T``."""
    a, b = np.tril_indices(len(axes))
    first, second = axes[a], axes[b]
    return first[:, a] * second[:, b] + first[:, b] * second[:, a] * (a != b)
