"""r, what the quadratic approximation misses of the likelihood of log Σ.

Its value decides acceptance, so is exact, at the cost of an eigendecomposition. Its gradient only
steers proposals, so is found by a few matrix products in single precision. On the centre's axes,
A = W + X with W diagonal. For a small h = 2⁻ˢ and D = e^(−hW/2),

    e^(−hA) ≈ D (I − Y + Y²/2 − Y³/6) D,      Y = hX ∘ sinh(u)/u,      uᵢⱼ = h (wᵢ − wⱼ)/2,

which is exact to first order in X. Squaring s times gives e^(−A), and going back through those
products gives the gradient of tr(S e^(−A)).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unobserved.bayes.gaussian import Quadratic
from unobserved.bayes.logcov import LogCov, pack, unpack
from unobserved.numerics.arrays import Floats

Singles = NDArray[Any]  # of float32


@dataclass(frozen=True, eq=False)
class Remainder:
    """r for one S, as a function of the coordinates x of the quadratic's centre."""

    quadratic: Quadratic
    scatter: Floats

    @cached_property
    def b(self) -> Floats:
        return self.quadratic.linear(self.scatter)

    def eigenpairs(self, x: Floats) -> LogCov:
        """A, on the centre's axes."""
        return LogCov.from_matrix(unpack(x / self.quadratic.weight))

    def value(self, x: Floats, a: LogCov) -> Floats:
        return self.quadratic.remainder(x, self.b, a.loglik(self._rotated, self.quadratic.n))

    def gradient(self, x: Floats) -> Floats:
        quadratic, (squarings, stretch, sides, scatter) = self.quadratic, self._splitting
        p = len(sides)
        offset: Singles = x.astype(np.float32)
        offset[..., :p] = x[..., :p] - quadratic.centre.values
        y, eye = unpack(offset * stretch), np.eye(p, dtype=np.float32)
        powers = [(y @ (y @ (eye / 2 - y / 6)) - y + eye) * sides]
        for _ in range(squarings - 1):
            powers.append(powers[-1] @ powers[-1])
        back: Singles = scatter
        for power in reversed(powers):
            back = power @ back
            back = back + back.mT
        back *= sides
        once = y @ back
        back = back - once + y @ (once / 3 + once.mT / 6)  # only its symmetric part counts
        slope = pack(back + back.mT) * (quadratic.n / 4 * stretch * quadratic.weight**2)
        slope[..., :p] -= quadratic.n / 2
        return slope - self.b + quadratic.curvature * x

    @cached_property
    def _rotated(self) -> Floats:
        vectors = self.quadratic.centre.vectors
        return vectors.mT @ self.scatter @ vectors

    @cached_property
    def _splitting(self) -> tuple[int, Singles, Singles, Singles]:
        """s, the factor from x to Y, the products DᵢDⱼ, and S, all for Σ of unit determinant."""
        quadratic, w = self.quadratic, self.quadratic.centre.values
        squarings = int(np.ceil(np.log2(max(4, np.ptp(w), 32 * len(w) / quadratic.n))))
        scaled = (w - w.mean()) / 2**squarings
        stretch = LogCov(scaled, quadratic.centre.vectors).stretch / 2**squarings / quadratic.weight
        sides, scatter = np.exp(-np.add.outer(scaled, scaled) / 2), self._rotated / np.exp(w.mean())
        return squarings, *(each.astype(np.float32) for each in (stretch, sides, scatter))
