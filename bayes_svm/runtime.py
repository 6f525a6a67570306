"""How a computation uses the machine: threads, joblib, memory, progress and interruption."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import joblib
import psutil
import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the thread pools are listed.
from threadpoolctl import ThreadpoolController

QUIET_SECONDS = 2.0
# joblib polls its workers every 10 ms, so lighter tasks than this are quicker run in turn.
JOBLIB_WORTHY_FLOPS = 3e8


class Progress:
    """A bar that appears once a run is slow, and the flag that stops the run's workers."""

    def __init__(self, visible: bool = False) -> None:
        self.visible = visible
        self.show_at = time.monotonic() + QUIET_SECONDS if visible else float("inf")
        self.stopped = False
        self.stage, self.done, self.total = "", 0, 0
        self.bar: Any = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()  # Workers in other processes stay silent.

    def update(self, stage: str, done: int, expected: int) -> None:
        if self.stopped:
            raise CancelledError
        with self.lock:
            if stage != self.stage:
                self.stage, self.done, self.total = stage, 0, 0
            self.done += done
            self.total += expected
            if time.monotonic() > self.show_at:
                self._draw()

    def _draw(self) -> None:
        from tqdm import tqdm

        if self.bar is None:
            layout = "{desc}: {percentage:3.0f}%|{bar:30}| {n}/{total}"
            self.bar = tqdm(desc=self.stage, total=1, bar_format=layout, leave=False)
        self.bar.desc, self.bar.n, self.bar.total = self.stage, self.done, max(self.total, self.done, 1)
        self.bar.refresh()
        self.show_at = time.monotonic() + 0.25

    def close(self) -> None:
        self.stopped = True
        if self.bar is not None:
            self.bar.close()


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

    def _hand_over(self) -> None:
        """threadpoolctl ignores other threads until the one that set a limit leaves a `with` block."""
        with self.pools.select(user_api=[]).limit(limits=1):
            pass


_blas = _SingleThreadedBlas()
_run: ContextVar[tuple[Progress, int | None] | None] = ContextVar("run", default=None)
_cpu_count = functools.cache(joblib.cpu_count)


@contextmanager
def _within(progress: Progress, n_jobs: int | None) -> Iterator[None]:
    token = _run.set((progress, n_jobs))
    try:
        with _blas:
            yield
    finally:
        _run.reset(token)


@contextmanager
def running(n_jobs: int | None = -1, progress: bool = False) -> Iterator[None]:
    """The scope of one public call. Inside another run it joins that one."""
    if _run.get() is not None:
        yield
        return
    tracker = Progress(progress)
    try:
        with _within(tracker, n_jobs):
            yield
    finally:
        tracker.close()


def _current() -> tuple[Progress, int | None]:
    return _run.get() or (Progress(), 1)


def report(stage: str, *, done: int = 0, expected: int = 0) -> None:
    """Count work for the progress bar. A worker whose run was interrupted ends here."""
    _current()[0].update(stage, done, expected)


def progress_is_wanted() -> bool:
    return _current()[0].visible


def thread_count() -> int:
    n_jobs = _current()[1] or 1
    return n_jobs if n_jobs > 0 else max(_cpu_count() + 1 + n_jobs, 1)


def _work[T, R](progress: Progress, function: Callable[[T], R], item: T) -> R:
    if progress.stopped:
        raise CancelledError
    with _within(progress, 1):
        return function(item)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], parallel: bool = True) -> list[R]:
    """Map over work that shares memory and releases the GIL: chains, or blocks of rows."""
    threads = min(thread_count(), len(items))
    if threads < 2 or not parallel:
        return [function(item) for item in items]
    progress = _current()[0]
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(_work, progress, function, item) for item in items]
            # Waiting in short spells lets Ctrl-C through on every platform.
            while (state := wait(futures, 0.2, FIRST_EXCEPTION)).not_done:
                for future in state.done:
                    future.result()
            return [future.result() for future in futures]
        except BaseException:
            progress.stopped = True
            raise


def job_map[T, R](function: Callable[[T], R], items: Sequence[T], flops: float) -> list[R]:
    """Map over independent tasks of about `flops` each, through joblib and so through any of its back ends."""
    progress, n_jobs = _current()
    if len(items) < 2 or n_jobs == 1 or flops < JOBLIB_WORTHY_FLOPS:
        return [function(item) for item in items]
    pool = joblib.Parallel(n_jobs, prefer="threads")
    return pool(joblib.delayed(_work)(progress, function, item) for item in items)


def require_memory(floats: float, what: str, way_out: str) -> None:
    """Refuse a job before it allocates more than the process can have."""
    needed = 8 * floats
    if needed < 2**27:
        return
    available = _available_memory()
    if needed > available:
        raise MemoryError(
            f"{what} would need about {needed / 1e9:.1f} GB, and {available / 1e9:.1f} GB is available. {way_out}"
        )


def _available_memory() -> float:

    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - process.memory_info().vms)
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text) - process.memory_info().rss)
    return max(min(limits), 0)
