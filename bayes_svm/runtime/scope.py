"""The scope of one public call: its progress bar and its share of the cores."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import joblib

from bayes_svm.runtime.blas import single_threaded_blas
from bayes_svm.runtime.progress import Progress


class Run(NamedTuple):
    progress: Progress
    n_jobs: int | None


_run: ContextVar[Run | None] = ContextVar("run", default=None)
_cpu_count = functools.cache(joblib.cpu_count)


@contextmanager
def within(run: Run) -> Iterator[None]:
    token = _run.set(run)
    try:
        with single_threaded_blas:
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
        with within(Run(tracker, n_jobs)):
            yield
    finally:
        tracker.close()


def current() -> Run:
    return _run.get() or Run(Progress(), 1)


def report(stage: str, *, done: int = 0, expected: int = 0) -> None:
    """Count work for the progress bar. A worker whose run was interrupted ends here."""
    current().progress.update(stage, done, expected)


def progress_is_wanted() -> bool:
    return current().progress.visible


def thread_count() -> int:
    n_jobs = current().n_jobs or 1
    return n_jobs if n_jobs > 0 else max(_cpu_count() + 1 + n_jobs, 1)
