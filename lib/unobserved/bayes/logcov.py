"""The matrix logarithm A = log Σ, its likelihood, and the Leonard-Hsu approximation to it.

With S the mean residual cross-product of n rows, the log-likelihood is

    ℓ(A) = −(n/2) [tr A + tr(S e^(−A))].

α holds the q = p(p+1)/2 distinct entries of A: the diagonal, then each superdiagonal in turn.
Every function takes stacks of matrices, on the last two axes.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from unobserved.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Packing:
    """Where the q distinct entries of a symmetric p × p matrix lie."""

    rows: Ints
    columns: Ints
    place: Ints
    """(p, p): each entry's position in α."""
    weight: Floats
    """1 on the diagonal and √2 off it, so that the weighted α has the length of its matrix."""


@cache
def packing(p: int) -> Packing:
    """The order of α for p responses."""
    rows = np.concatenate([np.arange(p - offset) for offset in range(p)])
    columns = np.concatenate([np.arange(offset, p) for offset in range(p)])
    place = np.empty((p, p), dtype=np.intp)
    place[rows, columns] = place[columns, rows] = np.arange(len(rows))
    return Packing(rows, columns, place, np.where(rows == columns, 1.0, np.sqrt(2)))


def pack(matrix: Floats) -> Floats:
    """The distinct entries of a symmetric matrix: the diagonal, then each superdiagonal."""
    order = packing(matrix.shape[-1])
    return matrix[..., order.rows, order.columns]


def unpack(alpha: Floats) -> Floats:
    """The symmetric matrix that `pack` turns into `alpha`."""
    return np.take(alpha, packing(int(np.sqrt(2 * alpha.shape[-1]))).place, axis=-1)


def selectors(p: int) -> Floats:
    """(q, p, p): the symmetric matrices whose inner products with A are the entries of α."""
    return unpack(np.diag(packing(p).weight ** -2))


@dataclass(frozen=True, eq=False)
class LogCov:
    """A = U diag(w) Uᵀ, held as its eigenvalues w and eigenvectors U."""

    values: Floats
    vectors: Floats

    @classmethod
    def of(cls, cov: Floats) -> "LogCov":
        """The logarithm of a covariance matrix."""
        values, vectors = np.linalg.eigh(cov)
        return cls(np.log(values), vectors)

    @classmethod
    def from_matrix(cls, a: Floats) -> "LogCov":
        """From A itself."""
        return cls(*np.linalg.eigh(a))

    @cached_property
    def matrix(self) -> Floats:
        """A."""
        return (self.vectors * self.values[..., None, :]) @ self.vectors.mT

    @property
    def alpha(self) -> Floats:
        """α."""
        return pack(self.matrix)

    @property
    def root(self) -> Floats:
        """F, such that F Fᵀ = Σ."""
        return self.vectors * np.exp(self.values / 2)[..., None, :]

    @property
    def inverse(self) -> Floats:
        """Σ⁻¹."""
        return (self.vectors * np.exp(-self.values)[..., None, :]) @ self.vectors.mT

    @cached_property
    def stretch(self) -> Floats:
        """sinh(h)/h for h = (wᵢ − wⱼ)/2, packed: 1 at equal eigenvalues, and more apart."""
        order = packing(self.values.shape[-1])
        h = np.abs(self.values[..., order.rows] - self.values[..., order.columns]) / 2 + 1e-20
        return np.sinh(h) / h

    @cached_property
    def decay(self) -> Floats:
        """K, with Kᵢⱼ = (e^(−wᵢ) − e^(−wⱼ))/(wⱼ − wᵢ): the divided differences of e^(−w)."""
        half = np.exp(-self.values / 2)
        return unpack(self.stretch) * half[..., :, None] * half[..., None, :]

    def loglik(self, scatter: Floats, n: float) -> Floats:
        """ℓ(A)."""
        spreads = np.einsum("...ij,...ij->...j", self.vectors, scatter @ self.vectors)
        return -n / 2 * (self.values + spreads * np.exp(-self.values)).sum(axis=-1)

    def gradient(self, scatter: Floats, n: float) -> Floats:
        """∂ℓ/∂A = (n/2) [U (K ∘ UᵀSU) Uᵀ − I]."""
        inner = self.decay * (self.vectors.mT @ scatter @ self.vectors)
        return n / 2 * (self.vectors @ inner @ self.vectors.mT - np.eye(inner.shape[-1]))


def log_likelihood(alpha: Floats, scatter: Floats, n: float) -> tuple[Floats, Floats]:
    """The exact ℓ(α), and its gradient in α."""
    a, weight = LogCov.from_matrix(unpack(alpha)), packing(scatter.shape[-1]).weight
    return a.loglik(scatter, n), pack(a.gradient(scatter, n)) * weight**2


def leonard_hsu(scatter: Floats, n: float) -> tuple[Floats, Floats]:
    """λ and Q, such that ℓ(α) ≈ constant − ½ (α − λ)ᵀ Q (α − λ) (Leonard and Hsu 1992).

    λ packs log S. With (dᵢ, eᵢ) the eigenpairs of S, and fᵢⱼᵀα = eᵢᵀAeⱼ,

        Q = (n/2) Σᵢ fᵢᵢfᵢᵢᵀ + n Σ_{i<j} ξᵢⱼ fᵢⱼfᵢⱼᵀ,   ξᵢⱼ = (sinh h / h)²,   h = ½ log(dᵢ/dⱼ).
    """
    centre, order = LogCov.of(scatter), packing(len(scatter))
    f = pack(centre.vectors.T @ unpack(np.eye(len(order.rows))) @ centre.vectors)
    return centre.alpha, n / 2 * (f * (order.weight * centre.stretch) ** 2) @ f.T
