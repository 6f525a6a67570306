"""Threads, progress, interruption and memory."""

import _thread
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bayes_svm import BayesianSVC
from bayes_svm.runtime import progress as progress_module
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.runtime.scope import running
from bayes_svm.svm.sampler import Screened
from tests.helpers import logistic_rows


def test_fits_from_several_threads_at_once(rng):
    X, y = logistic_rows(rng)

    def fit(seed):
        return BayesianSVC(random_state=seed).fit(X, y).predict_proba(X)

    expected, before = [fit(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(fit, range(4))), expected)
    assert threadpool_info() == before


def test_workers_hold_blas_and_openmp_to_one_thread():
    """OpenMP's limit is each thread's own, so the caller's does not reach a worker."""
    with threadpool_limits(2), running(n_jobs=2):
        seen = thread_map(lambda _: {(x["user_api"], x["num_threads"]) for x in threadpool_info()}, range(2))
    assert seen == [{("blas", 1), ("openmp", 1)}] * 2


@pytest.mark.filterwarnings("ignore:Exact sampling may take")
def test_an_interrupt_stops_the_workers_and_leaves_no_half_fit(rng, monkeypatch):
    X, y = logistic_rows(rng)
    svc, threads = BayesianSVC("linear", n_jobs=2).fit(X, y), set(threading.enumerate())
    record, calls = Screened.record, []

    def interrupting(landscape, z):
        calls.append(len(z))
        if len(calls) == 12:
            _thread.interrupt_main()
        return record(landscape, z)

    monkeypatch.setattr(Screened, "record", interrupting)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
    with pytest.raises(KeyboardInterrupt):
        svc.set_params(draws=1_000_000, inference="mh").fit(X, y)
    # An interrupt can land while the pool is starting a worker, which it then cannot wait for.
    for worker in set(threading.enumerate()) - threads:
        if not worker.daemon:
            worker.join(timeout=30)
            assert not worker.is_alive()
    assert sum(calls) < 1_000_000
    with pytest.raises(ValueError, match="not fitted"):
        svc.predict(X)


@pytest.mark.parametrize("progress", [True, False])
def test_slow_runs_show_progress_on_stderr(rng, monkeypatch, capsys, progress):
    monkeypatch.setattr(progress_module, "QUIET_SECONDS", 0)
    BayesianSVC(progress=progress).fit(*logistic_rows(rng))
    output = capsys.readouterr()
    assert ("Tuning" in output.err) == progress
    assert not output.out


def test_an_impossible_job_is_refused(rng):
    with pytest.raises(MemoryError, match="GB.*draws"):
        BayesianSVC(draws=10**10).fit(*logistic_rows(rng))


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_memory_cap_is_respected():
    program = """
import resource, numpy as np, psutil
from bayes_svm import BayesianSVC
X = np.random.default_rng(0).standard_normal((200_000, 2))
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
BayesianSVC(basis_size=2000).fit(X, X[:, 0] > 0)
"""
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "would need about" in error
    assert "basis_size" in error
