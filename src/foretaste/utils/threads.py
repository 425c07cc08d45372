"""Parallel maps on threads, and thread limits that leave the caller's settings unchanged."""

import ctypes
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from foretaste.utils.arrays import iterate_chunks

_MIN_ROWS_PER_THREAD = 50
# Each loads a BLAS or OpenMP library, and may be imported after the first prediction.
_THREADED_MODULES = ("scipy.linalg", "sklearn", "lightgbm")
type _PoolSizes = list[tuple[LibController, int]]


def count_threads(n_jobs: int | None, n_cores: int | None = None) -> int:
    """Interpret `n_jobs` as scikit-learn does, capped at the cores available to this process."""
    from joblib import cpu_count  # slow to import

    n_cores, requested = n_cores or cpu_count(), n_jobs or 1
    return min(requested, n_cores) if requested > 0 else max(n_cores + 1 + requested, 1)


def count_batch_threads(n_jobs: int | None, n_rows: int) -> int:
    """Like `count_threads`, but skip the slow core count if `n_rows` is too small to split."""
    return count_threads(n_jobs) if n_rows >= 2 * _MIN_ROWS_PER_THREAD else 1


@cache
def _find_pools(user_api: str, imported_modules: frozenset[str]) -> list[LibController]:
    """`imported_modules` only invalidates the cache."""
    return ThreadpoolController().select(user_api=user_api).lib_controllers


def _limit_pools(user_api: str, n_threads: int) -> _PoolSizes:
    """Return the previous sizes. `ThreadpoolController.limit` is too slow for every prediction."""
    pools = _find_pools(user_api, frozenset(filter(sys.modules.__contains__, _THREADED_MODULES)))
    previous_sizes = [(pool, pool.get_num_threads()) for pool in pools]
    _set_pool_sizes([(pool, n_threads) for pool in pools])
    return previous_sizes


def _set_pool_sizes(sizes: _PoolSizes) -> None:
    for pool, n_threads in sizes:
        pool.set_num_threads(n_threads)
    # threadpoolctl would otherwise ignore every later change to OpenBLAS from another thread.
    OpenBLASController.clear_controlling_thread()


def _get_lightgbm_thread_count() -> ctypes.c_int:
    """Return LightGBM's global thread count, or a placeholder if LightGBM is not imported.

    Every call that takes parameters overwrites it, and `Booster.update` of any booster reads it.
    The C API has no getter for it, and the Windows build does not export it.
    """
    library = getattr(sys.modules.get("lightgbm.libpath"), "_LIB", None)
    if library is not None and hasattr(library, "LGBM_DEFAULT_NUM_THREADS"):
        return ctypes.c_int.in_dll(library, "LGBM_DEFAULT_NUM_THREADS")
    return ctypes.c_int()


class _ProcessWideLimits:
    """Saves the BLAS and LightGBM thread counts on the first entry and restores them on the last.

    Calls from several threads overlap, so a later one would save the limits of an earlier one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_count:
                self._previous_blas_sizes = _limit_pools("blas", 1)
                self._lightgbm_thread_count = _get_lightgbm_thread_count()
                self._previous_lightgbm_count = self._lightgbm_thread_count.value
            self._entry_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if not self._entry_count:
                self._lightgbm_thread_count.value = self._previous_lightgbm_count
                _set_pool_sizes(self._previous_blas_sizes)


_PROCESS_WIDE_LIMITS = _ProcessWideLimits()


@contextmanager
def limit_threads(n_threads: int) -> Iterator[None]:
    """Limit OpenMP to `n_threads` and BLAS to one. Call LightGBM only in this context.

    NumPy and SciPy have a BLAS pool each, which spins while the other works, and their rounding
    would depend on the number of cores. OpenMP's limit is local to the calling thread.
    """
    with _PROCESS_WIDE_LIMITS:
        previous_sizes = _limit_pools("openmp", n_threads)
        try:
            yield
        finally:
            _set_pool_sizes(previous_sizes)


def map_batches[Result](
    function: Callable[[slice], Result], n_rows: int, max_rows: int, n_threads: int
) -> Iterator[Result]:
    """Yield `function`'s result for each batch, with at most `max_rows` in all threads at once."""
    concurrent_row_count = min(n_rows, max_rows)
    n_threads = max(min(n_threads, concurrent_row_count // _MIN_ROWS_PER_THREAD), 1)
    batches = iterate_chunks(n_rows, -(-concurrent_row_count // n_threads))
    with limit_threads(1):
        if n_threads == 1:
            yield from map(function, batches)
            return
        with ThreadPoolExecutor(n_threads) as pool:
            yield from pool.map(function, batches, buffersize=n_threads)


def create_thread_pool(max_workers: int, n_openmp_threads: int) -> ThreadPoolExecutor:
    """Return a pool whose threads have an OpenMP limit. Use it inside `limit_threads`."""
    return ThreadPoolExecutor(max_workers, "foretaste", _limit_pools, ("openmp", n_openmp_threads))


def map_elastic[Item, Result](
    pool: ThreadPoolExecutor,
    count_available_threads: Callable[[], int],
    function: Callable[[Item], Result],
    items: Iterable[Item],
) -> Iterator[Result]:
    """Yield `function(item)` in order, with `count_available_threads()` items in progress.

    The count may change between items. With one thread, `function` runs on the calling thread.
    """
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            if not pending and count_available_threads() == 1:
                yield function(item)
                continue
            pending.append(pool.submit(function, item))
            while len(pending) >= count_available_threads():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait(pending)  # so that no call outlives an exception
