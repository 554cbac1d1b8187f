"""Aitchison's geometry of the simplex, and the three log-ratio transforms.

Every function takes one composition, or a table with one to a row, as an array or with pandas
labels, and returns the same kind. Parts must be positive: impute gaps and zeros first.

Aitchison (1986), *The Statistical Analysis of Compositional Data*.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from unobserved.core.errors import InputError, listing
from unobserved.core.frames import row_name, to_numbers
from unobserved.numerics.arrays import Floats


def closure(x: ArrayLike, *, total: float = 1.0) -> Any:
    """Rescale to a constant sum: C(x) = total · x / Σx.

    >>> closure([1, 1, 2], total=100).tolist()
    [25.0, 25.0, 50.0]
    """
    return _like(x, _close(_logs(x), total))


def perturb(x: ArrayLike, y: ArrayLike) -> Any:
    """The simplex's addition: x ⊕ y = C(x₁y₁, …, x_D y_D)."""
    a, b, model = _pair(x, y)
    return _like(model, _close(a + b))


def power(x: ArrayLike, exponent: float) -> Any:
    """The simplex's multiplication by a number: a ⊗ x = C(x₁ᵃ, …, x_Dᵃ)."""
    return _like(x, _close(exponent * _logs(x)))


def inner(x: ArrayLike, y: ArrayLike) -> Any:
    """The inner product of each pair of rows: ⟨x, y⟩ = clr(x) · clr(y)."""
    a, b, model = _pair(x, y)
    return _by_row(model, (centre(a) * centre(b)).sum(axis=-1))


def distance(x: ArrayLike, y: ArrayLike) -> Any:
    """The Aitchison distance of each pair of rows: ‖clr(x) − clr(y)‖."""
    a, b, model = _pair(x, y)
    return _by_row(model, np.linalg.norm(centre(a - b), axis=-1))


def alr(x: ArrayLike) -> Any:
    """Additive log-ratios, log(xⱼ / x_D): D − 1 coordinates that do not keep distances."""
    logs = _logs(x)
    return _like(x, logs[..., :-1] - logs[..., -1:], _labels(x)[:-1])


def alr_inv(z: ArrayLike, *, total: float = 1.0, parts: Sequence[Hashable] | None = None) -> Any:
    """The composition with these additive log-ratios. `parts` names the result's D columns."""
    ratios = _finite(z)
    logs = np.concatenate([ratios, np.zeros_like(ratios[..., :1])], axis=-1)
    return _like(z, _close(logs, total), range(logs.shape[-1]) if parts is None else parts)


def clr(x: ArrayLike) -> Any:
    """Centred log-ratios, log(xⱼ / g(x)): they keep distances, but sum to zero."""
    return _like(x, centre(_logs(x)))


def clr_inv(z: ArrayLike, *, total: float = 1.0) -> Any:
    """The composition with these centred log-ratios."""
    return _like(z, _close(_finite(z), total))


def ilr(x: ArrayLike) -> Any:
    """Isometric log-ratios, in pivot coordinates labelled by their pivot.

    zⱼ = √((D − j) / (D − j + 1)) · log(xⱼ / g(xⱼ₊₁, …, x_D)), for j = 1, …, D − 1.
    """
    logs = _logs(x)
    return _like(x, logs @ pivot_basis(logs.shape[-1]), _labels(x)[:-1])


def ilr_inv(z: ArrayLike, *, total: float = 1.0, parts: Sequence[Hashable] | None = None) -> Any:
    """The composition with these pivot coordinates. `parts` names the result's D columns."""
    pivots = _finite(z)
    logs = pivots @ pivot_basis(pivots.shape[-1] + 1).T
    return _like(z, _close(logs, total), range(logs.shape[-1]) if parts is None else parts)


def pivot_basis(size: int) -> Floats:
    """The (D, D − 1) orthonormal contrasts V with ilr(x) = log(x) V."""
    later = np.arange(size - 1, 0, -1)
    contrasts = np.eye(size, size - 1) - np.tri(size, size - 1, -1) / later
    return contrasts * np.sqrt(later / (later + 1))


def centre(logs: Floats) -> Floats:
    """Logarithms less their mean in each row: clr, with no checks."""
    return logs - logs.mean(axis=-1, keepdims=True)


def _close(logs: Floats, total: float = 1.0) -> Floats:
    if not total > 0:
        raise InputError(f"total must be a positive number, not {total!r}.")
    return total * softmax(logs, axis=-1)


def _finite(x: ArrayLike, *, positive: bool = False) -> Floats:
    if np.ndim(x) not in (1, 2):
        raise InputError("Give one composition, or a table with one composition to a row.")
    if isinstance(x, pd.Series):
        table = x.to_frame().T
    else:
        table = x if isinstance(x, pd.DataFrame) else pd.DataFrame(np.atleast_2d(x))
    values = to_numbers(table)
    wrong = ~(values > 0) if positive else np.isnan(values)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Column {str(table.columns[column])!r} is {values[row, column]:g} in "
            f"{row_name(table, row)}, and log-ratios need every part to be positive. "
            "Fill gaps and zeros with impute_parts first."
        )
    return values.reshape(np.shape(x))


def _logs(x: ArrayLike) -> Floats:
    values = _finite(x, positive=True)
    if values.shape[-1] < 2:
        raise InputError("A composition needs at least two parts, one to a column.")
    return np.log(values)


def _pair(x: Any, y: Any) -> tuple[Floats, Floats, Any]:
    """The logarithms of two arguments, and the one whose labels the result takes.

    Parts are matched by label, and rows by position.
    """
    if len(_labels(x)) and len(_labels(y)):
        if len(odd := _labels(x).symmetric_difference(_labels(y), sort=False)):
            raise InputError(f"Only one of the two has {listing(odd)}. Give both the same parts.")
        y = y[_labels(x)]
    a, b = _logs(x), _logs(y)
    if a.shape[-1] != b.shape[-1] or (a.ndim == b.ndim and a.shape != b.shape):
        raise InputError(
            f"The shapes {a.shape} and {b.shape} do not match. "
            "Give tables of one shape, or a table and one composition."
        )
    return a, b, x if a.ndim >= b.ndim else y


def _labels(x: object) -> pd.Index:
    return x.axes[-1] if isinstance(x, pd.DataFrame | pd.Series) else pd.Index([])


def _like(x: object, values: Floats, labels: Any = None) -> Any:
    labels = _labels(x) if labels is None else labels
    if len(_labels(x)) and len(labels) != values.shape[-1]:
        raise InputError(f"The result has {values.shape[-1]} parts. Give a name for each.")
    if isinstance(x, pd.DataFrame):
        return pd.DataFrame(values, index=x.index, columns=labels)
    return pd.Series(values, index=labels, name=x.name) if isinstance(x, pd.Series) else values


def _by_row(x: object, values: Floats) -> Any:
    return pd.Series(values, index=x.index) if isinstance(x, pd.DataFrame) else values
