"""Rows that come in groups, tested on other groups."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold

from bayes_svm import BayesianSVC
from benchmarks.common import geometric_mean, numeric, table
from benchmarks.peers import tuned_svc

SETS = ["parkinsons", "musk", "mice_protein"]


def _folds(options, name):
    frame = pd.read_csv(options.data / "grouped" / f"{name}.csv")
    y, groups = (np.unique(frame.pop(column), return_inverse=True)[1] for column in ("label", "group"))
    for repeat in range(1 if options.quick else 3):
        splitter = StratifiedGroupKFold(5, shuffle=True, random_state=10 * options.seed + repeat)
        for train, test in splitter.split(frame, y, groups):
            yield frame.iloc[np.r_[train, test]], y[train], y[test], groups[train]


def grouped(options):
    def fold(frame, y, truth, groups):
        def loss(model, rows):
            return log_loss(truth, model.predict_proba(rows[len(y) :]), labels=np.unique(y))

        encoded = numeric(frame, len(y))
        told, untold = (
            BayesianSVC(random_state=0, progress=False).fit(frame[: len(y)], y, groups=given)
            for given in (groups, None)
        )
        peer, loo = tuned_svc(encoded[: len(y)], y, groups), told.loo()
        return loss(told, frame), -loo.elpd / len(y), loo.se / len(y), loss(peer, encoded), loss(untold, frame)

    def row(name):
        ours, loo, error, peer, untold = np.mean([fold(*parts) for parts in _folds(options, name)], axis=0).tolist()
        cells = {"Test loss": ours, "`loo()`": f"{loo:.3f} ± {error:.3f}", "SVC": peer, "Ours / SVC": ours / peer}
        return {"Set": name} | cells | {"Ours without `groups`": untold}

    frame, text = table(row(name) for name in SETS)
    return f"{text}\n\nGeometric mean: {geometric_mean(frame['Ours / SVC']):.2f} times the SVC's log loss."
