"""Maps over threads and over joblib's workers."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import joblib
import sklearn

from bayes_svm.runtime.blas import single_threaded_blas
from bayes_svm.runtime.progress import Progress
from bayes_svm.runtime.scope import Run, current, thread_count, within

# joblib polls its workers every 10 ms, so less work than this is quicker done in turn.
JOBLIB_WORTHY_FLOPS = 1e9
SPELL_SECONDS = 0.2  # Waiting in short spells lets Ctrl-C through on every platform.


def _work[T, R](progress: Progress, function: Callable[[T], R], item: T) -> R:
    if progress.stopped:
        raise CancelledError
    with within(Run(progress, 1)), single_threaded_blas.in_a_worker():
        return function(item)


def thread_map[T, R](function: Callable[[T], R], items: Sequence[T], parallel: bool = True) -> list[R]:
    """Map over work that shares memory and releases the GIL: chains, or blocks of rows."""
    threads = min(thread_count(), len(items))
    if threads < 2 or not parallel:
        return [function(item) for item in items]
    progress = current().progress
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(_work, progress, function, item) for item in items]
            while (state := wait(futures, SPELL_SECONDS, FIRST_EXCEPTION)).not_done:
                for future in state.done:
                    future.result()
            return [future.result() for future in futures]
        except BaseException:
            progress.stopped = True
            raise


def job_map[T, R](function: Callable[[T], R], items: Sequence[T], flops: float) -> list[R]:
    """Map over independent tasks of about `flops` each, through joblib and so through any of its back ends."""
    progress, n_jobs = current()
    if len(items) < 2 or n_jobs == 1 or flops * len(items) < JOBLIB_WORTHY_FLOPS:
        return [function(item) for item in items]
    pool, function = joblib.Parallel(n_jobs, prefer="threads"), partial(_configured, sklearn.get_config(), function)
    return pool(joblib.delayed(_work)(progress, function, item) for item in items)


def _configured[T, R](settings: dict[str, Any], function: Callable[[T], R], item: T) -> R:
    """scikit-learn's settings belong to a thread. Its own `delayed` also resets warnings, which threads share."""
    with sklearn.config_context(**settings):
        return function(item)
