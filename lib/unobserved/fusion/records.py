"""A fused file: each respondent of the right file, with one real donor's whole left record.

1. A regression tree of the left answers on the common variables forms classes. It finds the ages,
   or the car, without which an answer is always 0, and how they interact.
2. Within each class, donors are drawn in proportion to weight. That keeps their margins.
3. The class's donors are then dealt to its recipients by optimal assignment to a draw of

       p_b(x) + R C_m⁻¹ e_m + noise,

   which is what the models expect of a recipient with residuals e_m. Few donors cannot follow many
   targets closely, so the draws are tilted by the shortfall of the classes dealt so far, until the
   donors' answers covary with x and with e_m as the models say.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unobserved.core.errors import InputError, check_count, option
from unobserved.core.frames import fold
from unobserved.fusion.data import Surveys, chunks
from unobserved.fusion.hotdeck import Classes, Round, allot
from unobserved.fusion.methods import Estimation
from unobserved.fusion.models import Models, covariances, spectral
from unobserved.numerics.arrays import Floats, Ints

_TREE_ROWS = 20_000
_TREE_OUTPUTS = 24
_BATCH = 64  # recipients in one assignment
_PASSES = 3
_CATCH_UP = 0.12  # a shortfall is made up over this share of the recipients

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class Matcher:
    """Chooses donors from the left file. A hot deck has its own `classes`, and stops at step 2."""

    models: Models
    estimation: Estimation
    classes: Classes | None

    def donors(
        self, rng: np.random.Generator, max_uses: int | None, error: Floats | None = None
    ) -> Ints:
        """Each recipient's donor.

        With `error`, a draw of the error in the dependence, the donors are bootstrapped as well,
        so that several files differ by all that is unknown.
        """
        surveys = self.models.surveys
        left, right = surveys.files["left"], surveys.files["right"]
        weights, count = surveys.weights[left], right.stop - right.start
        _check_uses(max_uses, int(np.count_nonzero(weights)), count)
        if error is not None:
            sample = surveys.samples["left"]
            multipliers = rng.exponential(size=sample.clusters)
            weights = (
                weights * multipliers[slice(None) if sample.cluster is None else sample.cluster]
            )
        if self.classes is not None:
            anyone = np.zeros(len(weights), int), np.zeros(count, int)
            classes = chain(self.classes(surveys, left, right, rng), [anyone])
            return allot(classes, weights, count, rng, max_uses=max_uses)[0]
        order = self._answers @ rng.standard_normal(self._answers.shape[1], np.float32)
        donors, _ = allot(self._rounds(), weights, count, rng, max_uses=max_uses, order=order)
        if not self._answers.size:
            return donors
        return self._deal(donors, self._expected(weights, error), rng)

    @cached_property
    def _tree(self) -> tuple[Ints, Ints, Ints]:
        """Each node's parent, and the leaf of each donor and of each recipient."""
        from sklearn.tree import DecisionTreeRegressor

        surveys = self.models.surveys
        left, right = surveys.files["left"], surveys.files["right"]
        rows = np.flatnonzero(surveys.weights[left] > 0)
        rows = np.random.default_rng(0).permutation(rows)[:_TREE_ROWS]
        fewest, x = min(len(rows), right.stop - right.start), _features(surveys)
        size = np.clip(np.sqrt(fewest) / 2, 3, 30) * len(rows) / fewest
        tree = DecisionTreeRegressor(min_samples_leaf=int(size), random_state=0)
        nodes = tree.fit(x[rows], _outputs(self.models, rows)).tree_
        parents, inner = np.zeros(nodes.node_count, int), np.flatnonzero(nodes.children_left >= 0)
        parents[nodes.children_left[inner]] = parents[nodes.children_right[inner]] = inner
        return parents, tree.apply(x[left]), tree.apply(x[right])

    def _rounds(self) -> Iterator[Round]:
        """The leaves, and then their ancestors, for when a leaf's donors are used up."""
        parents, theirs, ours = self._tree
        depth = np.zeros(len(parents), int)
        for node in range(1, len(parents)):
            depth[node] = depth[parents[node]] + 1
        for level in range(depth.max(), -1, -1):
            theirs, ours = (np.where(depth[n] > level, parents[n], n) for n in (theirs, ours))
            yield theirs, ours

    @cached_property
    def _whitener(self) -> Floats:
        """From left answers to coordinates in which their residuals are independent."""
        units = self.models.left.standardised
        return spectral(units.correlation, lambda d: d.clip(0.1) ** -0.5) @ units.forward

    def _whitened(self, side: str, answers: Callable[[slice], Floats]) -> Singles:
        """(rows, coordinates) of some left `answers` on a file's rows."""
        runs = chunks(self.models.surveys.files[side])
        return np.vstack([answers(rows).T @ self._whitener.T for rows in runs], dtype=np.float32)

    def _fitted(self, side: str) -> Singles:
        model = self.models.left
        return self._whitened(side, lambda rows: model.predict(rows) - model.logits.mean[:, None])

    @cached_property
    def _residuals(self) -> Singles:
        return self._whitened("left", lambda rows: self.models.left.residuals(rows)[0])

    @cached_property
    def _answers(self) -> Singles:
        """The donors' own, with the model's expectation for a gap."""
        return self._fitted("left") + self._residuals

    @cached_property
    def _known(self) -> Singles:
        """(terms, recipients): the design in orthonormal coordinates, and then e_m."""
        model, surveys = self.models.right, self.models.surveys
        parts = [
            np.vstack(
                [
                    model.basis.axes @ surveys.design.x[:, rows],
                    model.standardised.forward @ model.residuals(rows)[0],
                ],
                dtype=np.float32,
            )
            for rows in chunks(surveys.files["right"])
        ]
        return np.hstack(parts)

    def _expected(self, weights: Floats, error: Floats | None) -> Singles:
        """p_b(x) + R C_m⁻¹ e_m for each recipient, whitened."""
        models, estimation, surveys = self.models, self.estimation, self.models.surveys
        expected = self._fitted("right")
        shift = np.zeros_like(models.moments[1:, 1:]) if error is None else error
        if estimation.shifted:
            shift = shift + covariances(estimation.moments) - covariances(models.moments)
        units = models.right.standardised
        slopes = np.linalg.solve(units.correlation, units.forward @ shift.T @ self._whitener.T)
        expected += self._known[len(models.right.basis.axes) :].T @ slopes.astype(np.float32)
        if error is not None:  # to first order, the left model as fitted to the bootstrap's weights
            left, basis = surveys.files["left"], models.left.basis
            change = (weights - surveys.weights[left]).astype(np.float32)[:, None]
            score = surveys.design.x[:, left] @ (change * self._residuals)
            coef = (basis.axes.T @ (basis.axes @ score) / basis.sums[0]).astype(np.float32)
            expected += surveys.design.x[:, surveys.files["right"]].T @ coef
        return expected

    def _deal(self, donors: Ints, expected: Singles, rng: np.random.Generator) -> Ints:
        """Step 3. Only recipients whose donors share a leaf exchange them."""
        from scipy.optimize import linear_sum_assignment

        surveys, leaves = self.models.surveys, self._tree[1][donors]
        order = np.argsort(leaves + rng.random(len(leaves)))  # from here on, batches are slices
        batches = list(_batches(leaves))
        weights = surveys.weights[surveys.files["right"], None].astype(np.float32)
        known, terms = (self._known.T * weights)[order], len(self.models.right.basis.axes)
        known[:, :terms] = _centred(known[:, :terms], batches)  # no exchange alters a batch's mean
        known = known @ _inverse_root(known.T @ known)
        answers, expected = self._answers[donors[order]], expected[order]
        # The best of a batch follows a move in the draws about this closely.
        size = max(len(donors) / len(batches), 2)
        response = min(float(np.sqrt(np.log(size) / expected.shape[1])), 1)
        wanted = expected + response * rng.standard_normal(expected.shape, np.float32)
        # Centring changes no assignment, and makes each quicker to find.
        wanted, offered = _centred(wanted, batches), _centred(answers, batches)
        dealt = np.empty(len(donors), int)
        for _ in range(_PASSES):
            shortfall, tilt = np.zeros((2, known.shape[1], expected.shape[1]), np.float32)
            for turn in rng.permutation(len(batches)):
                batch, push = batches[turn], shortfall / _CATCH_UP
                gains = (wanted[batch] + known[batch] @ push) @ offered[batch].T
                dealt[batch] = batch.start + linear_sum_assignment(gains, maximize=True)[1]
                tilt += push * (len(gains) / len(donors))
                shortfall += known[batch].T @ (expected[batch] - answers[dealt[batch]])
            wanted += known @ tilt
        donors[order] = donors[order[dealt]]
        return donors


def _batches(leaves: Ints) -> Iterator[slice]:
    """Of rows sorted by leaf: each leaf's, in equal runs of at most `_BATCH`."""
    start = 0
    for size in np.unique(leaves, return_counts=True)[1].tolist():
        count = -(-size // _BATCH)
        for turn in range(count):
            yield slice(start + size * turn // count, start + size * (turn + 1) // count)
        start += size


def _centred(values: Singles, batches: list[slice]) -> Singles:
    """Less the mean of each row's batch."""
    starts, sizes = np.array([(batch.start, batch.stop - batch.start) for batch in batches]).T
    means = np.add.reduceat(values, starts) / sizes[:, None].astype(np.float32)
    return values - means.repeat(sizes, axis=0)


def _inverse_root(gram: Singles) -> Singles:
    """The map from some columns, with these cross-products, to orthonormal ones."""
    values, vectors = np.linalg.eigh(gram.astype(float))
    kept = values > 1e-5 * max(values[-1], 1)
    return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def _check_uses(max_uses: int | None, donors: int, recipients: int) -> None:
    if max_uses is not None:
        check_count("max_uses", max_uses)
        if max_uses * donors < recipients:
            raise InputError(
                f"{donors:,} donors, with a limit of {max_uses:,} each, cannot serve "
                f"{recipients:,} recipients. Use {option('max_uses', -(-recipients // donors))} "
                "or more."
            )


def _features(surveys: Surveys) -> Singles:
    """(rows, features) for the tree: ranks of what has an order, and dummies for the rest."""
    columns: list[Any] = []
    for variable in surveys.variables:
        if variable.numbers is not None:
            columns.append(np.unique(variable.numbers, return_inverse=True)[1])
        elif variable.ordered or len(variable.levels) < 3:
            columns.append(variable.codes)
        else:
            columns += [variable.codes == code for code in range(len(variable.levels))]
    return np.stack(columns, axis=1, dtype=np.float32, casting="unsafe")


def _outputs(models: Models, rows: Ints) -> Floats:
    """What the tree predicts: each answer, an amount's rank and whether it is 0, and any gaps."""
    block = models.left.block
    y, amounts = block.y[:, rows], block.continuous
    gaps, zero = np.isnan(y), (-block.each("centre") / block.each("scale")).astype(np.float32)
    zeros = np.where(gaps, np.nan, y == zero[:, None])[amounts]
    y[amounts] = pd.DataFrame(y[amounts].T).rank().to_numpy().T
    outputs = np.vstack([y, zeros, gaps[[span.start for span in block.spans]]], dtype=float)
    outputs = outputs[np.fmax.reduce(outputs, axis=1) > np.fmin.reduce(outputs, axis=1)].T
    outputs = np.nan_to_num(outputs - np.nanmean(outputs, axis=0))
    outputs /= outputs.std(axis=0)
    if outputs.shape[1] > _TREE_OUTPUTS:  # keep the directions that x explains best
        explained = models.left.basis.axes @ (models.surveys.design.x[:, rows] @ outputs)
        outputs = outputs @ np.linalg.svd(explained, full_matrices=False)[2][:_TREE_OUTPUTS].T
    return outputs if outputs.size else np.zeros((len(rows), 1))


def added_names(surveys: Surveys) -> list[Any]:
    """The fused file's new columns: the left targets and `donor_row`, each with a free name."""
    taken, names = {fold(name) for name in surveys.tables["right"]}, []
    for name in [*(target.name for target in surveys.left.targets), "donor_row"]:
        while fold(name) in taken:
            name = f"{name} (fused)"
        taken.add(fold(name))
        names.append(name)
    return names


def fused_file(surveys: Surveys, donors: Ints) -> pd.DataFrame:
    left, right = surveys.tables["left"], surveys.tables["right"]
    *names, row = added_names(surveys)
    added = left[[target.name for target in surveys.left.targets]].iloc[donors]
    added = added.set_axis(names, axis=1).set_axis(right.index)
    return pd.concat([right, added, pd.Series(donors, right.index, name=row)], axis=1)
