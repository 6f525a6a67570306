"""Holding BLAS to one thread, so that our own threads have the cores and results do not vary with their number."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the thread pools are listed.
import sklearn  # noqa: F401  So must scikit-learn's OpenMP.
from threadpoolctl import ThreadpoolController


class _SingleThreadedBlas:
    """Holds BLAS to one thread while any run is active; the limit is process-wide, hence the count."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0

    @functools.cached_property
    def pools(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = self.pools.limit(limits=1, user_api="blas")
                self._hand_over()
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()
                self._hand_over()

    @contextmanager
    def in_a_worker(self) -> Iterator[None]:
        """OpenMP's limit is each thread's own. A classifier, or a BLAS, that uses it would crowd the other workers."""
        limits = [(pool, pool.num_threads) for pool in self.pools.lib_controllers if pool.user_api == "openmp"]
        for pool, _ in limits:
            pool.set_num_threads(1)
        try:
            yield
        finally:
            for pool, threads in limits:
                pool.set_num_threads(threads)

    def _hand_over(self) -> None:
        """threadpoolctl ignores other threads until the one that set a limit leaves a `with` block."""
        with self.pools.select(user_api=[]).limit(limits=1):
            pass


single_threaded_blas = _SingleThreadedBlas()
