"""How good a set of predictions is."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.metrics import brier_score_loss, log_loss

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.data.checks import check_length
from bayes_svm.estimators.base import fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.regression.posterior import RegressionPosterior


def label_codes(classes: Array, y: Column, rows: int) -> Array:
    y = np.ravel(y)
    check_length("y", y, rows)
    codes = pd.Index(classes).get_indexer(pd.Index(y))
    if codes.min() < 0:
        raise ValueError(f"y holds {y.tolist()[codes.argmin()]!r}, which is not one of the fitted classes.")
    return codes


def held_out(estimator: SigmoidClassifier, X: Table | None, y: Column | None) -> tuple[Array, Array, Array]:
    """Probabilities, labels and weights. With no X: the recorded training labels, from out-of-sample scores."""
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither.")
    if X is not None and y is not None:
        proba = estimator.predict_proba(X)
        return proba, label_codes(estimator.classes_, y, len(proba)), np.ones(len(proba))
    posterior = fitted_posterior(estimator)
    density = posterior.training_for("Scoring without X and y").density
    return posterior.calibration.proba(density.given_scores, recorded=True), density.labels, density.weights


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


def interval_coverage(posterior: RegressionPosterior) -> pd.DataFrame:
    """How often a row falls in the interval predicted without it, by the normal leave-one-out formula."""
    rows, beta = posterior.training_for("The intervals' coverage"), posterior.trace.flat("beta")
    variance, centre = np.mean(posterior.trace.flat("sigma") ** 2), posterior.density.prior.x_centre
    spread = np.linalg.qr(beta - beta.mean(axis=0), mode="r") / np.sqrt(len(beta) * variance)
    leverage = (((rows.X - centre) @ spread.T) ** 2).sum(axis=1) + posterior.has_intercept / rows.weights.sum()
    misses = np.abs(rows.y - rows.X @ posterior.mean[1:] - posterior.mean[0])
    z = misses / np.sqrt(variance * np.maximum(1 - leverage, 0.01))
    covered = {f"{p:.0%}": np.average(z < ndtri(0.5 + p / 2), weights=rows.weights) for p in (0.5, 0.8, 0.95)}
    return pd.DataFrame({"share of rows inside": covered}).rename_axis("interval")
