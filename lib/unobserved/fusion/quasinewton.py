"""Limited-memory BFGS on many small convex problems at once, so that they share each data pass."""

from collections import deque
from collections.abc import Callable

import numpy as np

from unobserved.numerics.arrays import Floats, Ints, Mask

_STEPS = 200
_MEMORY = 16
_FLAT = 1e-5  # a curvature this far below the first guess: the minimum lies at infinity


class Descent:
    """A descent from `start`, in which the rows with one `owner` form one problem.

    `curvature` guesses the diagonal of the Hessian; what a run learns of it serves the next run.
    A row that is not known to be `bounded` may be found to have no minimum, and is then `lost`.
    """

    def __init__(self, start: Floats, curvature: Floats, owner: Ints, bounded: Mask) -> None:
        self.theta, self.curvature, self.owner = start.copy(), curvature, owner
        self.bounded, self.lost = bounded, np.zeros_like(bounded)
        self.history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
        self.stretch = np.ones((len(start), 1))

    def run(
        self,
        gradient: Callable[[Floats, Mask], Floats],
        slope: Floats,
        rows: Mask,
        tol: Floats | float,
    ) -> None:
        """Move `rows`, whose gradient is now `slope`, until their steps are shorter than `tol`.

        ``gradient(theta, rows)`` is asked only for the rows still moving.
        """
        dot, moving = self.dot, rows.copy()
        slope, radius = slope.copy(), np.full_like(self.stretch, 2.0)
        for _ in range(_STEPS):
            step = self._direction(slope)
            length = np.sqrt(dot(step, step))
            last = moving & (length < tol)[:, 0]
            self.theta[last] += step[last]
            moving &= ~last & ~self.lost
            if not moving.any():
                break
            step *= moving[:, None] * radius / np.maximum(length, radius)
            change = np.zeros_like(slope)
            change[moving] = gradient((self.theta + step)[moving], moving) - slope[moving]
            bend = dot(step, change)
            flat = (bend < _FLAT * dot(step, self.curvature * step)) & (length > 1e-2)
            self.lost |= moving & flat[:, 0] & ~self.bounded
            curved = bend > 1e-12 * dot(step, step)
            self.history.append((step, change, curved / np.where(curved, bend, 1)))
            np.divide(bend, dot(change, change / self.curvature), out=self.stretch, where=curved)
            # A step that ends on a steep climb has overshot: learn from it, but stay.
            taken = bend <= -1.8 * dot(slope, step)
            self.theta += taken * step
            slope += taken * change
            radius = np.where(taken, np.minimum(2 * radius, 1e3), np.clip(length, tol, radius) / 2)

    def dot(self, a: Floats, b: Floats) -> Floats:
        """Each problem's inner product, repeated on its rows."""
        return np.bincount(self.owner, np.vecdot(a, b)).astype(float)[self.owner, None]

    def _direction(self, slope: Floats) -> Floats:
        step, shares = -slope, []
        for s, y, rho in reversed(self.history):
            shares.append(rho * self.dot(s, step))
            step -= shares[-1] * y
        step *= self.stretch / self.curvature
        for (s, y, rho), share in zip(self.history, reversed(shares)):
            step += (share - rho * self.dot(y, step)) * s
        return step
