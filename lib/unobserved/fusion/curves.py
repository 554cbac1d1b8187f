"""The shape that a numeric common variable is given, so that nobody need say what it is.

A number enters as a straight line while that fits every target. Otherwise it enters as a broken
line with knots at its quantiles, and at the finest with a knot at each value that recurs, which is
a dummy for each of a set of codes. The coarsest of these nested shapes is taken that no finer one
beats. To beat it, a shape must pass a test of lack of fit, on one target or on all together, and
explain enough more to be worth its terms.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from unobserved.fusion.targets import Block
from unobserved.numerics.arrays import Floats, Mask

_SIZE = 0.01  # of the tests
_WORTH = 0.005  # of one target's residual variance
_ROWS = 8_000  # of a file, which are enough to choose a shape
_ROWS_A_KNOT = 8
_MOST_KNOTS = 250
_WILD = 3  # values at either end that may be codes
_TAIL = 0.005  # a broken line is flat beyond this share of the rows, unless the tail is long


def fences(numbers: Floats) -> tuple[float, float]:
    """The limits past which a value would rule a straight line."""
    low, high = np.nanquantile(numbers, [0.05, 0.95])
    reach = 2 * (high - low) or np.inf
    return low - reach, high + reach


def wild(numbers: Floats) -> Mask:
    """The rows whose value stands far from all but a few others, as a code for a gap does."""
    values = np.unique(numbers[~np.isnan(numbers)])
    core = values[_WILD:-_WILD]
    if len(core) < 2 * _WILD:
        return np.zeros(len(numbers), bool)
    low, high = fences(numbers[(numbers >= core[0]) & (numbers <= core[-1])])
    if not low <= core[0] <= core[-1] <= high:  # a long tail, whose ends are always far apart
        return np.zeros(len(numbers), bool)
    islands = np.r_[0, np.diff(values) > 1.5 * np.ptp(core)].cumsum()
    return np.isin(numbers, values[islands != islands[_WILD]])


def hats(numbers: Floats, knots: Floats) -> NDArray[np.float32]:
    """(knots, rows) weights that interpolate between the knots. A gap has none."""
    place = np.interp(numbers, knots, np.arange(len(knots)))
    rows = np.flatnonzero(~np.isnan(place))
    below = place[rows].astype(int).clip(max=len(knots) - 2)
    basis = np.zeros((len(knots), len(numbers)), np.float32)
    basis[below + 1, rows] = place[rows] - below
    basis[below, rows] = 1 - basis[below + 1, rows]
    return basis


def choose_knots(
    numbers: Floats, blocks: Sequence[Block], weights: Floats, most: int
) -> Floats | None:
    """At `most` this many knots for a variable of the stack, or None for a straight line."""
    usable = ~np.isnan(numbers) & (weights > 0)
    rows = [block.rows.start + np.flatnonzero(usable[block.rows]) for block in blocks]
    if not (fewest := min(map(len, rows))):
        return None
    low, high = fences(numbers[usable])
    outlying = not low <= numbers[usable].min() <= numbers[usable].max() <= high
    rows = [each[:: 1 + len(each) // _ROWS] for each in rows]
    apart = [
        np.setdiff1d(own, np.arange(blocks[1].rows.start, blocks[0].rows.stop)) for own in rows
    ]
    most = min(most, _MOST_KNOTS, max(fewest // _ROWS_A_KNOT, 7))
    shapes = _shapes([numbers[each] for each in rows], [numbers[each] for each in apart], most)
    if not shapes:
        return None
    finest = shapes[-1]
    line = np.array([np.ones(len(finest)), (finest - finest.mean()) / finest.std()])
    bases = [line, *(hats(finest, knots).astype(float) for knots in shapes)]
    answers = [block.y[:, at - block.rows.start] for block, at in zip(blocks, rows)]
    fits = np.hstack(
        [
            _chi_squares(hats(numbers[at], finest), y, weights[at], bases)
            for y, at in zip(answers, rows)
        ]
    )
    for coarse in range(1 if outlying else 0, len(bases)):  # outliers would rule the line
        gains = (fits[coarse + 1 :] - fits[coarse]).clip(0)
        df = np.array([max(len(basis) - len(bases[coarse]), 1) for basis in bases[coarse + 1 :]])
        each = special.chdtrc(df, gains.max(axis=1)) * fits.shape[1]
        together = special.chdtrc(df * fits.shape[1], gains.sum(axis=1))
        net = gains - 2 * df[:, None]  # Akaike's
        worth = (net.max(axis=1) > _WORTH * min(fewest, _ROWS) + df) | (net.sum(axis=1) > 0)
        if not np.any(worth & (np.minimum(each, together) < _SIZE / len(shapes))):
            break
    return shapes[coarse - 1] if coarse else None


def _shapes(files: list[Floats], apart: list[Floats], most: int) -> list[Floats]:
    """Ever finer sets of knots, within the range that the files share. `apart` lacks `both`."""
    least, greatest = max(map(np.min, files)), min(map(np.max, files))
    shared = np.sort(np.concatenate(files))
    shared = shared[(shared >= least) & (shared <= greatest)]
    if least >= greatest:
        return []
    low, high = fences(shared)
    tails = [end for end in (least, greatest) if not low <= end <= high]
    tails = tails if _TAIL * min(map(len, files)) >= 3 else []
    shapes = []
    for pieces in (4, 8, 16, 32):
        shares = (1 - np.cos(np.linspace(0, np.pi, pieces + 1))) / 2  # closer in the tails
        places = (shares.clip(_TAIL, 1 - _TAIL) * len(shared)).astype(int)
        shapes.append(np.union1d(shared[places], tails))
    (left, in_left), (right, in_right) = (np.unique(each, return_counts=True) for each in apart)
    recurring = np.intersect1d(left[in_left >= 3], right[in_right >= 3])
    shapes.append(np.union1d(shapes[-1], recurring))
    return list({len(knots): knots for knots in shapes if 2 <= len(knots) <= most}.values())


def _chi_squares(
    finest: NDArray[np.float32], y: NDArray[np.float32], w: Floats, bases: list[Floats]
) -> Floats:
    """(bases, labels) sums of squares that least squares explains, over the residual variance."""
    w = (w * w.sum() / (w @ w)).astype(np.float32)  # they add up to Kish's effective size
    seen = ~np.isnan(y)
    said = np.where(seen, y, 0)
    centred = (said - (said @ w / np.maximum(seen @ w, 1e-9))[:, None]) * seen
    gram, sums = ((finest * w) @ each.T for each in (finest, centred))
    explained = [
        np.sum(b @ sums * (np.linalg.pinv(b @ gram @ b.T, 1e-7, True) @ b @ sums), axis=0)
        for b in bases
    ]
    total = centred**2 @ w
    residual = np.maximum(total - explained[-1], 0.01 * total) / max(w.sum() - len(finest), 1)
    return np.array(explained) / np.maximum(residual, 1e-9)
