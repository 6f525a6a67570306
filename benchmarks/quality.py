"""Log loss and fit time of the self-tuned classifier, beside a tuned SVC and CatBoost's defaults."""

import numpy as np
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_svm import BayesianSVC
from benchmarks.common import (
    BINARY,
    MULTICLASS,
    TABLES,
    curved_rows,
    geometric_mean,
    held_out,
    linear_rows,
    table,
    timed,
)
from benchmarks.peers import catboost, tuned_svc

SMALL_ROWS, TABLE_ROWS = 1200, 12_000
GP_ROWS = 650  # Its time grows with the cube of the rows.


def _gaussian_process(X, y):
    return make_pipeline(StandardScaler(), GaussianProcessClassifier(1.0 * RBF(np.sqrt(X.shape[1])), n_jobs=-1)).fit(
        X, y
    )


METHODS = {
    "Exact": lambda X, y: BayesianSVC(inference="mh", random_state=0, progress=False).fit(X, y),
    "EP": lambda X, y: BayesianSVC(inference="ep", random_state=0, progress=False).fit(X, y),
    "SVC": tuned_svc,
    "CatBoost": catboost,
    "GP": _gaussian_process,
}


def _measure(method, folds):
    """The mean log loss and seconds."""
    if method is _gaussian_process and len(folds[0][1]) > GP_ROWS:
        return np.nan, np.nan
    results = []
    for X, y, new, truth in folds:
        model, seconds = timed(method, X, y)
        results.append([log_loss(truth, model.predict_proba(new)), seconds])
    return np.mean(results, axis=0).tolist()


def _tables(results):
    """From {set: {method: (log loss, seconds)}}: a table of log loss, and one of time."""

    def compared(measure, unit, ours, peers):
        rows = [
            {"Set": name}
            | {f"{method}{unit}": by[method][measure] for method in ours}
            | {f"{method} / {peer}": by[method][measure] / by[peer][measure] for peer in peers for method in ours}
            for name, by in results.items()
        ]
        frame, _ = table(rows)
        means = {column: geometric_mean(frame[column].dropna()) if "/" in column else np.nan for column in frame}
        return table([*rows, means | {"Set": "Geometric mean"}])[1]

    measured = {method for by in results.values() for method in by if not np.isnan(by[method][0])}
    peers = [method for method in METHODS if method in measured - {"Exact", "EP"}]
    losses = compared(0, "", ["Exact"], peers)
    times = compared(1, ", s", ["Exact", "EP"], [peer for peer in peers if peer != "GP"])
    ep_ratio = geometric_mean([by["EP"][0] / by["Exact"][0] for by in results.values()])
    return (
        f"Test log loss. EP's is {ep_ratio:.3f} times the exact fit's.\n\n{losses}\n\nTime to tune and fit:\n\n{times}"
    )


def _warm_up():
    """Compile, and start joblib's workers."""
    for method in METHODS.values():
        method(*linear_rows(100, 3))


def _compare(sets):
    _warm_up()
    return _tables({name: {method: _measure(fit, folds) for method, fit in METHODS.items()} for name, folds in sets})


def quality(options):
    return _compare((name, options.folds(name, SMALL_ROWS)) for name in options.sets(BINARY + MULTICLASS))


def quality_uncut(options):
    """The sets that `quality` cuts, with one fold of each. Letter keeps 6,000 rows, as tuning the SVC is slow."""
    names = ["banana"] if options.quick else ["segment", "spambase", "banana", "ring", "letter", "magic"]
    return _compare((name, options.folds(name, 6000 if name == "letter" else None)[:1]) for name in names)


def quality_elsewhere(options):
    """scikit-learn's own sets, and two made-up ones."""
    sets = {
        "iris": load_iris(return_X_y=True),
        "wine": load_wine(return_X_y=True),
        "digits": load_digits(return_X_y=True),
        "curved, 8 of 40 columns": curved_rows(1500, 40, options.seed),
        "linear, 3% positives": linear_rows(2500, 10, options.seed, offset=-5.5),
    }

    def folds(X, y):
        splits = (train_test_split(X, y, test_size=0.4, stratify=y, random_state=seed) for seed in range(3))
        return [(X, y, new, truth) for X, new, y, truth in splits]

    return _compare((name, folds(*data)) for name, data in list(sets.items())[: 2 if options.quick else None])


def real_tables(options):
    """Both sides get each frame as it is, except that CatBoost needs a word in place of an empty category."""

    def measure(name):
        frame, y = (part[:TABLE_ROWS] for part in (options.uci(name) if name == "spambase" else options.frame(name)))
        test_rows, filled = int(0.3 * len(y)), frame
        if name != "spambase":
            filled = frame.fillna(dict.fromkeys(frame.select_dtypes(exclude="number"), "empty"))
        ours = {method: _measure(METHODS[method], [held_out(frame, y, test_rows)]) for method in ("Exact", "EP")}
        return ours | {"CatBoost": _measure(catboost, [held_out(filled, y, test_rows)])}

    _warm_up()
    return _tables({name: measure(name) for name in options.sets([*TABLES, "spambase"])})
