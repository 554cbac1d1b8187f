"""Score tests of what a normal regression takes for granted. Each is at the 1% level."""

import numpy as np
from scipy.special import ndtr, ndtri

from unobserved.numerics.arrays import Floats, Mask

SIGNIFICANCE = 0.01
SLIGHT = 0.08  # a correlation with the errors that is passed over, however many rows show it


def bends_or_fans(errors: Floats, fitted: Floats, x: Floats, least: float = SLIGHT) -> bool:
    """Whether the `errors`, or their sizes, follow the `fitted` values or a column of `x`.

    The tests are like Ramsey's and like Breusch and Pagan's. The sizes enter as normal scores. A
    correlation counts only if it is at `least` so large.

    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> [bends_or_fans(e, x, x) for e in (noise, noise + x**2 / 2, noise * np.exp(x / 2))]
    [False, True, True]
    """
    z, u = _scaled(np.column_stack([fitted, x]))
    one, shapes = np.ones((len(z), 1)), np.hstack([u, u**2])
    sizes = ndtri((np.abs(errors).argsort().argsort() + 0.5) / len(errors))
    curves, line = np.hstack([shapes, u[:, :1] * u[:, 1:]]), np.hstack([one, z])
    return _related(errors, curves, line, least) or _related(sizes, shapes, one, least)


def not_normal(errors: Floats) -> bool:
    """Whether their skewness and kurtosis are beyond chance, by D'Agostino and Pearson's test."""
    from scipy.stats import normaltest

    return bool(len(errors) >= 20 and errors.std() and normaltest(errors).pvalue < SIGNIFICANCE)


def long_tailed(errors: Floats) -> bool:
    """Whether they are not normal, and have an excess kurtosis above 1."""
    return bool(np.mean(errors**4) > 4 * np.mean(errors**2) ** 2) and not_normal(errors)


def many(gaps: Mask) -> bool:
    """Whether a wrong model for these rows could move an estimate by half its standard error."""
    return bool(gaps.sum() > np.sqrt(len(gaps)) / 2)


def selective(seen: Mask, x: Floats) -> bool:
    """Whether the rows that are `seen` differ from the others in a column's level or spread."""
    u = _scaled(x)[1]
    return _related(seen.astype(float), np.hstack([u, u**2]), np.ones((len(x), 1)))


def _scaled(x: Floats) -> tuple[Floats, Floats]:
    """The columns that vary, standardized; and those bounded, so that no outlier decides alone."""
    x = x[:, np.ptp(x, axis=0) > 0]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return z, np.tanh(z / 2)


def _related(values: Floats, columns: Floats, given: Floats, least: float = 0) -> bool:
    """Whether `values` go with one of the `columns` beside those `given`, by Bonferroni's bound."""
    rest = np.column_stack([values, columns])
    rest -= given @ np.linalg.lstsq(given.T @ given, given.T @ rest, rcond=1e-10)[0]
    squares = np.einsum("ij,ij->j", rest, rest) + 1e-9 * len(rest)
    r = np.abs(rest[:, 0] @ rest[:, 1:]) / np.sqrt(squares[0] * squares[1:])
    z = r.max(initial=0) * np.sqrt(max(len(given) - given.shape[1], 0))
    return bool(r.max(initial=0) >= least and 2 * ndtr(-z) * max(len(r), 1) < SIGNIFICANCE)
