"""One BLAS thread for work that is many small products.

Waking threads for each product costs more than it saves, and on a busy machine, such as one that
runs a sweep, it makes a fit tens of times slower.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its wheel has its own BLAS, which must be loaded to be seen)

    return ThreadpoolController()


class _OneThread:
    """BLAS has one setting for the process: the first fit to start lowers it, the last restores."""

    def __init__(self) -> None:
        self._lock, self._limit, self._fits = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._fits:
                self._limit.enter_context(_pools().limit(limits=1, user_api="blas"))
            self._fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._fits -= 1
            if not self._fits:
                self._limit.close()


_ONE_THREAD = _OneThread()


def single_threaded(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` on one BLAS thread, and then restore the caller's setting."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with _ONE_THREAD:
            return function(*args, **kwargs)

    return wrapper
