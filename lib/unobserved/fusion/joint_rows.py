"""What the respondents who answered both surveys show of R, and how noisily.

On k such rows the residuals' cross-correlations have noise with the covariance C_b ⊗ C_m / k, where
each C is a side's residual correlation, well known from its own file.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unobserved.fusion.models import Models, SideModel, spectral
from unobserved.fusion.resampling import cluster_products, merge_clusters
from unobserved.numerics.arrays import Floats


@dataclass(frozen=True)
class JointRows:
    """R as some rows with both show it. Its noise is white once each side's root is divided out."""

    correlations: Floats
    precision: Floats  # of each of them alone
    information: float  # one over the white noise's variance: about the number of rows
    roots: tuple[Floats, Floats]
    controls: tuple[Floats, Floats]  # how the rows' own C strays from the file's, as a regression

    @classmethod
    def of(cls, models: Models) -> Self:
        sides, rows = (models.left, models.right), models.surveys.both
        if rows.start == rows.stop:
            p, q = (len(side.standardised.label) for side in sides)
            nothing, controls = np.zeros((p, q)), (np.zeros((p, p)), np.zeros((q, q)))
            return cls(nothing, nothing, 0.0, (np.eye(p), np.eye(q)), controls)
        (b, seen_b), (m, seen_m), w = joint_residuals(models)
        (root_b, control_b), (root_m, control_m) = (
            _noise(sides[0], b, seen_b, w),
            _noise(sides[1], m, seen_m, w),
        )
        b, m = b / (1 - sides[0].leverage), m / (1 - sides[1].leverage)
        pairs = np.maximum((seen_b * w) @ seen_m.T, 1e-100)
        correlations = (b * w) @ m.T / pairs
        squares = np.maximum((b * w) ** 2 @ m.T**2, (seen_b * w**2) @ seen_m.T)
        # People who tick many boxes on both sides add to the noise, and so may clusters.
        b, m = _whiten(root_b, b, seen_b, w), _whiten(root_m, m, seen_m, w)
        noise = float(np.maximum(w**2 @ (np.sum(b**2, axis=0) * np.sum(m**2, axis=0)), w @ w))
        design_effect = 1.0
        if models.surveys.samples["both"].cluster is not None:
            units = merge_clusters(models.surveys.samples["both"], 200, np.random.default_rng(0))
            totals = cluster_products(b * w, m, units).reshape(units.merged.rows, -1)
            clustered = np.sum(units.merged.deviations(totals.astype(float)) ** 2)
            design_effect = max(float(clustered) / noise, 1)
        precision = pairs**2 / np.maximum(squares, 1e-100) / design_effect
        roots, controls = (root_b, root_m), (control_b, control_m)
        return cls(correlations, precision, 1 / (noise * design_effect), roots, controls)

    def adjusted(self, pilot: Floats) -> Floats:
        """Where these rows overstate a side's own correlations they overstate R too."""
        return self.correlations - self.controls[0] @ pilot - pilot @ self.controls[1].T


def joint_residuals(models: Models) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats], Floats]:
    """On the `both` rows: each side's standardised residuals and answered cells, and weights."""
    rows, sides = models.surveys.both, []
    w = models.surveys.weights[rows]
    for model in (models.left, models.right):
        (residuals, seen), units = model.residuals(rows), model.standardised
        sides.append((units.forward @ residuals, seen[units.label].astype(float)))
        w = w * seen.any(axis=0)
    return sides[0], sides[1], w / w.sum()


def _noise(model: SideModel, residuals: Floats, seen: Floats, w: Floats) -> tuple[Floats, Floats]:
    """The root of one side's noise covariance, which gaps inflate, and its control variate."""
    correlation, share = model.standardised.correlation, np.maximum(seen @ w, 1e-8)[:, None]
    expected = correlation * ((seen * w) @ seen.T)
    noise = expected / (share * share.T)
    np.fill_diagonal(noise, np.diag(correlation) / share[:, 0])
    excess = ((residuals * w) @ residuals.T - expected) / share
    return spectral(noise, np.sqrt), np.linalg.solve(correlation, excess.T).T


def _whiten(root: Floats, residuals: Floats, seen: Floats, w: Floats) -> Floats:
    """Each row's part in the whitened noise, with an expected sum of squares of 1."""
    asked = max(int(seen.any(axis=1).sum()), 1)
    return np.linalg.solve(root, residuals / np.maximum(seen @ w, 1e-8)[:, None]) / np.sqrt(asked)
