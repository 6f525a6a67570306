"""What takes a process of its own: start-up, the command line, and a Dask cluster."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import numpy as np

from bayes_svm import BayesianSVC, compare, load, report
from benchmarks.common import table, timed

DATA = "import numpy as np; X = np.random.default_rng(0).normal(size=(200, 5)); y = np.sign(X[:, 0] + X[:, 1] ** 3)\n"
OURS = DATA + "import bayes_svm; bayes_svm.BayesianSVC('linear', C=1, temperature=1).fit(X, y).idata_"
BY_HAND = f"""{DATA}
import pymc as pm
with pm.Model():
    w, b = pm.Normal("w", shape=5), pm.Normal("b", 0, 20)
    pm.Potential("hinge", -pm.math.maximum(0, 1 - y * (pm.math.dot(X, w) + b)))
    pm.sample(chains=4, cores=2, nuts_sampler="nutpie", nuts={{"adaptation": "low_rank"}}, progressbar=False)
"""


def _seconds(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return timed(subprocess.run, command, env=os.environ | environment, check=True, capture_output=True)[1]


def start_up(options):
    def row(caches, folder):
        empty = {"NUMBA_CACHE_DIR": f"{folder}/numba", "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor"}
        ours, peer = (_seconds("-c", program, **empty) for program in (OURS, BY_HAND))
        return {"Compiler caches": caches, "Ours, s": ours, "PyMC by hand, s": peer, "Ours / peer": ours / peer}

    with tempfile.TemporaryDirectory() as folder:
        return table(row(caches, folder) for caches in ("cold", "warm"))[1]


def other_entry_points(options):
    """These have no peer."""
    data, command = options.data / "uci" / "german.csv", ("-c", "import sys, bayes_svm.cli as c; sys.exit(c.main())")
    svc = BayesianSVC(random_state=0, progress=False).fit(*options.uci("german"))
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.nc")
        work = {
            "effects, 61 columns": lambda: svc.effects(options.uci("german")[0]),
            "summary, with effects": svc.summary,
            "to_arviz": svc.to_arviz,
            "loo": svc.loo,
            "compare": lambda: compare(svc),
            "report": lambda: report(svc, Path(folder, "report.html")),
            "save": lambda: svc.save(model),
            "load": lambda: load(model),
            "bayes-svm --help": lambda: _seconds(*command, "--help"),
            "bayes-svm fit": lambda: _seconds(*command, "fit", data, "--target", "label", "--out", model),
            "bayes-svm predict": lambda: _seconds(*command, "predict", model, data),
        }
        return table({"Call": name, "Seconds": timed(call, repeat_for=1)[1]} for name, call in work.items())[1]


def dask_cluster(options):
    from distributed import Client, get_task_stream

    X, y = options.uci("vehicle")
    serial, seconds = timed(BayesianSVC(n_jobs=1, random_state=0, progress=False).fit, X, y)
    cluster = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, joblib.parallel_config("dask"), get_task_stream() as tasks:
        spread, spread_seconds = timed(BayesianSVC(random_state=0, progress=False).fit, X, y)
    gap = np.abs(spread.predict_proba(X) - serial.predict_proba(X)).max()
    row = {
        "Serial, s": seconds,
        "Dask, s": spread_seconds,
        "Tasks on workers": len(tasks.data),
        "Largest difference": gap,
    }
    return table([row])[1]
