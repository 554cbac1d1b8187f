import threading
from concurrent.futures import ThreadPoolExecutor

import numba
from numba.core.caching import CacheImpl
from threadpoolctl import threadpool_info, threadpool_limits

from unobserved.numerics.compiling import compiled
from unobserved.numerics.threads import single_threaded


def test_a_function_compiles_with_nowhere_to_cache(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    double = compiled("contract")(lambda x: 2 * x)
    assert double(21) == 42
    assert isinstance(double, numba.core.dispatcher.Dispatcher)


def test_overlapping_fits_have_one_blas_thread_and_then_restore_the_rest():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    @single_threaded
    def fit(started, may_end):
        started.set()
        assert may_end.wait(60)
        return threads()

    single_threaded(threads)()  # loads every BLAS
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threads()
        first = pool.submit(fit, first_in, second_in)
        first_in.wait()
        second = pool.submit(fit, second_in, first_out)
        first.result()
        first_out.set()
        assert second.result() <= {1}
        assert threads() == before
