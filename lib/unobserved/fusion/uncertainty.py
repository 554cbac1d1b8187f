"""The sampling error of a fused table, and the test of conditional independence.

To first order a table's error is a sum of one influence for each respondent: from the left model,
from the right model, and from averaging over x. Their totals by cluster give the variance, as in
`core.sample`. Residuals are inflated for their leverage, and the degrees of freedom fall when a few
clusters hold most of the weight (Bell and McCaffrey 2002).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unobserved.fusion.data import chunks
from unobserved.fusion.joint_rows import joint_residuals
from unobserved.fusion.models import Models, SideModel, effective_size, with_ones
from unobserved.fusion.resampling import cluster_products, merge_clusters
from unobserved.numerics.arrays import Floats

_MOST_LEVERAGE = 0.95


@dataclass(frozen=True)
class IndependenceTest:
    """A test of conditional independence on the jointly observed rows, over all pairs at once.

    Attributes
    ----------
    rows : int
        How many answered both sides.
    correlation : float
        The root mean square residual correlation, less what noise would give.
    p_value : float
    """

    rows: int
    correlation: float
    p_value: float


def sampling_errors(
    models: Models,
    moments: Floats,
    filled: Callable[[slice], Floats] | None,
    about: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.float32], float]:
    """`about` this many deviations of the moments, whose squares sum to the variance, and its df.

    `filled` is what stood in for b on the rows with m, for a method that counts on those rows.
    """
    surveys, left, right = models.surveys, models.left, models.right
    x, units = surveys.design.x, merge_clusters(surveys.sample, about, rng)
    # Each unit's part in the moments, and in the total weight that divides each of their columns.
    totals = np.zeros((units.merged.rows, *moments.shape), np.float32)
    counts = np.zeros((len(totals), 1, moments.shape[1]), np.float32)
    averaged = surveys.rows if filled is None else surveys.right.rows
    total = float(surveys.weights[averaged].sum())
    population = sum(x[:, rows] @ surveys.weights[rows] for rows in chunks(averaged)) / total

    def influence(model: SideModel, rows: slice, mean: np.ndarray) -> Floats:
        """Of a file's residuals on the mean over the population averaged, whose x may differ."""
        z = model.basis.axes.astype(np.float32) @ x[:, rows]
        leverage = surveys.weights[rows] * np.einsum("tr,tr->r", z, z) / model.basis.sums[0]
        factor = (model.basis.axes @ population) @ z / np.sqrt(1 - leverage.clip(0, _MOST_LEVERAGE))
        residuals = model.residuals(rows, mean)[0]
        residuals *= factor.astype(np.float32)
        residuals /= model.logits.answered.astype(np.float32)[:, None]
        return with_ones(residuals, first=0)

    for side, file in surveys.files.items():
        for rows in chunks(file, 8192):
            w = surveys.weights[rows].astype(np.float32)
            chance_b, chance_m = (model.predict(rows).astype(np.float32) for model in (left, right))
            b, m = with_ones(chance_b) * w, with_ones(chance_m)
            if side != "right":
                cluster_products(influence(left, rows, chance_b) * w, m, units, rows, totals)
            if filled is None:
                m, shares = m / total, np.full((1, len(w)), 1 / total)
                if side != "left":
                    m += influence(right, rows, chance_m)
            elif side != "left":
                b, answers = with_ones(filled(rows)) * w, with_ones(right.block.at(rows))
                shares = ~np.isnan(answers) / np.r_[total, right.logits.answered][:, None]
                m = np.nan_to_num(answers) * shares
            else:
                continue
            cluster_products(b, m, units, rows, totals)
            cluster_products(w[None], shares, units, rows, counts)
    for at, row in enumerate(moments):
        totals[:, at] = units.merged.deviations(totals[:, at] - row * counts[:, 0])

    sample, df = surveys.sample, [float(surveys.sample.df)]
    for block in (left.block, right.block):
        own = sample.take(np.arange(block.rows.start, block.rows.stop))
        sizes = own.totals(surveys.weights[block.rows])
        df += [own.df, effective_size(sizes**2)]
    return totals, max(min(df), 2)


def independence_test(
    models: Models, rng: np.random.Generator, flips: int = 1999
) -> IndependenceTest:
    """The sum of squared residual correlations, against its values with clusters' signs flipped.

    Flipping keeps the correlations within each block and each cluster's own variance, so the test
    assumes neither.
    """
    (b, _), (m, _), w = joint_residuals(models)
    units = merge_clusters(models.surveys.samples["both"], 200, rng)
    sums = cluster_products(b * w, m, units).reshape(units.merged.rows, len(b) * len(m))
    gram = sums.astype(float) @ sums.T
    signs = rng.choice([-1.0, 1.0], (flips, len(sums)))
    beyond = np.sum(np.vecdot(signs @ gram, signs) >= gram.sum() * (1 - 1e-9))
    excess = max(gram.sum() - np.trace(gram), 0) / max(sums.shape[1], 1)
    return IndependenceTest(
        int(np.count_nonzero(w)), float(np.sqrt(excess)), float((1 + beyond) / (1 + flips))
    )
