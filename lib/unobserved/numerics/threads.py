"""One BLAS thread for work that is many small products.

Waking threads for each product costs more than it saves, and on a busy machine, such as one that
runs a sweep, it makes a fit tens of times slower.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its wheel has its own BLAS, which must be loaded to be seen)

    return ThreadpoolController()


def single_threaded(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` on one BLAS thread, and then restore the caller's setting."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with _pools().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return wrapper
