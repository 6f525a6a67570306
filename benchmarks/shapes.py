"""Dense data with thousands of columns, or with many classes."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

from bayes_svm import BayesianSVC
from benchmarks.common import geometric_mean, held_out, linear_rows, table, timed
from benchmarks.peers import tuned_logistic, tuned_svc

SVC = partial(BayesianSVC, random_state=0, progress=False)


def _measure(fit, X, y, new, truth):
    model, seconds = timed(fit, X, y)
    return log_loss(truth, model.predict_proba(new), labels=np.unique(y)), seconds


def wide(options):
    methods = {"Ours": SVC().fit} | {
        name: partial(tuned_logistic, lasso=name == "Lasso") for name in ("Ridge", "Lasso")
    }

    def row(path):
        frame = pd.read_csv(path)
        y, X = np.unique(frame.pop("label"), return_inverse=True)[1], frame.to_numpy(float)
        splits = list(StratifiedKFold(5, shuffle=True, random_state=options.seed).split(X, y))
        losses = {
            name: np.mean([_measure(fit, X[train], y[train], X[test], y[test])[0] for train, test in splits])
            for name, fit in methods.items()
        }
        shape = {"Set": path.name.split(".")[0], "Rows × columns": f"{len(X)} × {X.shape[1]:,}"}
        return shape | losses | {"Ours / better": losses["Ours"] / min(losses["Ridge"], losses["Lasso"])}

    frame, text = table(map(row, sorted((options.data / "wide").iterdir())[: 1 if options.quick else None]))
    ratios = (
        geometric_mean(x) for x in (frame["Ours / better"], *(frame["Ours"] / frame[x] for x in ("Ridge", "Lasso")))
    )
    return text + "\n\nGeometric means: {:.2f} times the better, {:.2f} times ridge, {:.2f} times lasso.".format(
        *ratios
    )


def cliffs(options):
    """Both sides of each size at which the method changes. Every column is weakly useful, and they share factors."""
    rng = np.random.default_rng(options.seed)
    y = rng.integers(2, size=6000)
    X = rng.standard_normal((6000, 2500)) + 0.06 * y[:, None]
    X += 0.1 * rng.standard_normal((6000, 20)) @ rng.standard_normal((20, 2500))
    shapes = [
        (300, 2500),
        (301, 2500),
        (600, 1000),
        (600, 1001),
        (2048, 2500),
        (2049, 2500),
        (2500, 2048),
        (2500, 2049),
    ]

    def row(rows, columns):
        cells = {"Rows × columns": f"{rows:,} × {columns:,}"}
        for kernel in ("linear", "auto"):
            data = X[:rows, :columns], y[:rows], X[3000:, :columns], y[3000:]
            cells[f"{kernel}: log loss"], cells[f"{kernel}: seconds"] = _measure(SVC(kernel).fit, *data)
        return cells

    SVC().fit(*linear_rows(100))
    return table(row(*shape) for shape in shapes[: 2 if options.quick else None])[1]


def many_classes(options):
    """Letter's first classes, with 80 training rows for each; the digits; and clusters that barely touch."""

    def sets():
        X, y = load_digits(return_X_y=True)
        order = np.random.default_rng(options.seed).permutation(len(y))
        yield "digits", *held_out(X[order], y[order], 600)
        X, y = options.uci("letter")
        for count in () if options.quick else (10, 14, 20, 26):
            yield "letter", *held_out(X[y < count][: 230 * count], y[y < count][: 230 * count], 150 * count)
        X, y = make_blobs(1000 if options.quick else 4000, 6, centers=20, random_state=options.seed)
        yield "made-up clusters", *held_out(X, y, len(y) // 2)

    def row(name, *data):
        svc = SVC()
        (loss, seconds), (peer_loss, peer_seconds) = _measure(svc.fit, *data), _measure(tuned_svc, *data)
        shape = {"Set": name, "Classes": len(svc.classes_), "Rows": len(data[1])}
        ratios = {"Time / SVC": seconds / peer_seconds, "Log loss / SVC": loss / peer_loss}
        return shape | {"Inference": svc.posterior_.trace.inference, "Seconds": seconds} | ratios

    for fit in (SVC().fit, tuned_svc):
        fit(*linear_rows(100))
    return table(row(*data) for data in sets())[1]


def class_scaling(options):
    """The same number of letter's rows, from more and more of its classes."""
    X, y = options.uci("letter")

    def row(count):
        svc, rows = SVC(inference="ep"), np.flatnonzero(y < count)[: 500 if options.quick else 2000]
        seconds = timed(svc.fit, X[rows], y[rows])[1]
        return {"Classes": count, "Basis": svc.basis_size_, "Seconds": seconds, "Seconds / class": seconds / count}

    SVC().fit(*linear_rows(100))
    return table(map(row, (4, 7, 10, 14, 20, 26)))[1]
