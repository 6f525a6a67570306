"""Log loss and fit time of the self-tuned classifier, beside a grid-searched, calibrated SVC."""

import numpy as np
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayes_svm import BayesianSVC
from benchmarks.common import BINARY, MULTICLASS, curved_rows, geometric_mean, linear_rows, table, timed
from benchmarks.peers import calibrated_svc, grid_searched_svc

GP_ROWS = 650  # Its time grows with the cube of the rows.


def _gaussian_process(X, y):
    return make_pipeline(StandardScaler(), GaussianProcessClassifier(1.0 * RBF(np.sqrt(X.shape[1])), n_jobs=-1)).fit(
        X, y
    )


METHODS = {
    "peer": grid_searched_svc,
    "mh": lambda X, y: BayesianSVC(random_state=0, progress=False).fit(X, y),
    "ep": lambda X, y: BayesianSVC(inference="ep", random_state=0, progress=False).fit(X, y),
    "untuned": calibrated_svc,
    "GP": _gaussian_process,
}


def _measure(method, folds):
    """Log loss, Brier score, accuracy and seconds."""
    if method is _gaussian_process and len(folds[0][1]) > GP_ROWS:
        return [np.nan] * 4
    results = []
    for X, y, new, truth in folds:
        model, seconds = timed(method, X, y)
        proba = model.predict_proba(new)
        results.append(
            [log_loss(truth, proba), brier_score_loss(truth, proba), np.mean(proba.argmax(1) == truth), seconds]
        )
    return np.mean(results, axis=0).tolist()


def _compare(sets):
    def row(name, folds):
        loss, brier, accuracy, seconds = (
            dict(zip(METHODS, column, strict=True))
            for column in zip(*(_measure(method, folds) for method in METHODS.values()), strict=True)
        )
        return {
            "Set": name,
            "Peer's log loss": loss["peer"],
            **{f"{method} / peer": loss[method] / loss["peer"] for method in list(METHODS)[1:]},
            "Brier: mh, peer": f"{brier['mh']:.3f}, {brier['peer']:.3f}",
            "Accuracy: mh, peer": f"{accuracy['mh']:.1%}, {accuracy['peer']:.1%}",
            "Peer's seconds": seconds["peer"],
            **{f"Time, {method} / peer": seconds[method] / seconds["peer"] for method in ("mh", "ep")},
        }

    for method in METHODS.values():  # Compile, and start joblib's workers.
        method(*linear_rows(100, 3))
    frame, text = table(row(name, folds) for name, folds in sets)
    means = [f"{name} {geometric_mean(frame[name].dropna()):.2f}" for name in frame if "/ peer" in name]
    return f"{text}\n\nGeometric means: {'; '.join(means)}."


def quality(options):
    return _compare((name, options.folds(name)) for name in options.sets(BINARY + MULTICLASS))


def quality_elsewhere(options):
    """Sets that played no part in designing the search."""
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
