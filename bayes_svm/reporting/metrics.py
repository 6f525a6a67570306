"""How good a set of predictions is."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.metrics import brier_score_loss, log_loss

from bayes_svm.arrays import Array, Table
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.validation import check_length


def label_codes(classes: Array, y: Table, rows: int) -> Array:
    y = np.ravel(y)
    check_length("y", y, rows)
    codes = pd.Index(classes).get_indexer(y)
    if codes.min() < 0:
        raise ValueError(f"y holds {y.tolist()[codes.argmin()]!r}, which is not one of the fitted classes.")
    return codes


def held_out(estimator: SigmoidClassifier, X: Table, y: Table) -> tuple[Array, Array, Array]:
    """Probabilities, labels and weights. With no X: the recorded training labels, from out-of-sample scores."""
    if X is not None:
        proba = estimator.predict_proba(X)
        return proba, label_codes(estimator.classes_, y, len(proba)), np.ones(len(proba))
    sigmoid = estimator._calibration.sigmoid
    return estimator._calibration.proba(sigmoid.given_scores, recorded=True), sigmoid.labels, sigmoid.weights


def reliability_bins(proba: Array, labels: Array, weights: Array, bins: int = 10) -> tuple[Array, Array, Array]:
    """Each bin's mean forecast, hits and size: for the second of two classes, or else for the likeliest class."""
    forecast = proba[:, 1] if proba.shape[1] == 2 else proba.max(axis=1)
    hit = labels == (1 if proba.shape[1] == 2 else proba.argmax(axis=1))
    where = np.minimum((forecast * bins).astype(int), bins - 1)
    total, hits, size = (np.bincount(where, weights * values) for values in (forecast, hit, 1))
    return total[size > 0] / size[size > 0], hits[size > 0], size[size > 0]


def probability_scores(proba: Array, labels: Array, weights: Array | None = None) -> dict[str, float]:
    forecast, hits, size = reliability_bins(proba, labels, np.ones(len(labels)) if weights is None else weights)
    options = {"sample_weight": weights, "labels": np.arange(proba.shape[1])}
    proba = np.clip(proba, 0, 1)
    return {
        "log loss": log_loss(labels, proba, **options),
        "Brier score": brier_score_loss(labels, proba, **options),
        "calibration error": np.abs(hits - forecast * size).sum() / size.sum(),
    }


def interval_coverage(estimator: BayesianRegression) -> pd.DataFrame:
    """How often a row falls in the interval predicted without it, by the normal leave-one-out formula."""
    X, beta, variance = estimator._X, estimator._trace.flat("beta"), np.mean(estimator._trace.flat("sigma") ** 2)
    centre = estimator._problem.prior.x_centre
    spread = np.linalg.qr(beta - beta.mean(axis=0), mode="r") / np.sqrt(len(beta) * variance)
    leverage = (((X - centre) @ spread.T) ** 2).sum(axis=1) + estimator._problem.intercept / estimator._weights.sum()
    misses = np.abs(estimator._y - X @ estimator.coef_ - estimator.intercept_)
    z = misses / np.sqrt(variance * np.maximum(1 - leverage, 0.01))
    covered = {f"{p:.0%}": np.average(z < ndtri(0.5 + p / 2), weights=estimator._weights) for p in (0.5, 0.8, 0.95)}
    return pd.DataFrame({"share of rows inside": covered}).rename_axis("interval")
