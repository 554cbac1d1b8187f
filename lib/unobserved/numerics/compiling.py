"""Numba, as every compiled loop uses it."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(*fastmath: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function on first use, with NumPy's arithmetic and these of LLVM's fast-math flags.

    The machine code is kept beside the package or in the user's cache. Where neither can be
    written, each process compiles anew.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"error_model": "numpy", "fastmath": set(fastmath)}
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return decorate
