"""How good a set of predictions is."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from bayes_svm.arrays import TINY, Array
from bayes_svm.reporting.forecasts import Forecasts

BINS = 10  # As is usual for a reliability diagram.
FLOOR = np.finfo(float).eps  # On a probability whose logarithm is taken.
NO_VARIANCE = 1e-20  # Of an AUC. Less is rounding error.


def reliability_bins(proba: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each bin's mean forecast, hits and size: for the second of two classes, or else for the likeliest class."""
    forecast = proba[:, 1] if proba.shape[1] == 2 else proba.max(axis=1)
    hit = labels == (1 if proba.shape[1] == 2 else proba.argmax(axis=1))
    where = np.minimum((forecast * BINS).astype(int), BINS - 1)
    total, hits, size = (np.bincount(where, weights * values) for values in (forecast, hit, 1))
    return total[size > 0] / size[size > 0], hits[size > 0], size[size > 0]


def probability_scores(proba: Array, labels: Array, weights: Array | None = None) -> dict[str, float]:
    weights = np.ones(len(labels)) if weights is None else weights
    forecast, hits, size = reliability_bins(proba, labels, weights)
    scores = {name: float(np.average(values, weights=weights)) for name, values in _losses(proba, labels).items()}
    return scores | {"calibration error": np.abs(hits - forecast * size).sum() / size.sum()}


def share_interval(hits: Array | float, size: Array | float, prob: float) -> tuple[Array, Array]:
    """Jeffreys's."""
    low, high = (betaincinv(hits + 0.5, size - hits + 0.5, 0.5 + side * prob / 2) for side in (-1, 1))
    return np.minimum(low, hits / size), np.maximum(high, hits / size)


def performance(forecasts: Forecasts, prob: float) -> pd.DataFrame:
    """Each measure, the interval that so many rows give it, and what ignoring the columns would score."""
    measure = _of_probabilities if forecasts.predicted.ndim == 2 else _of_numbers
    return pd.DataFrame.from_dict(measure(forecasts, prob), "index", columns=["value", "low", "high", "by guessing"])


def _losses(proba: Array, labels: Array) -> dict[str, Array]:
    own = proba[np.arange(len(labels)), labels]
    squares = np.square(proba).sum(axis=1) - 2 * own + 1
    return {"log loss": -np.log(np.clip(own, FLOOR, 1)), "Brier score": squares / (2 if proba.shape[1] == 2 else 1)}


def _of_probabilities(forecasts: Forecasts, prob: float) -> dict[str, list]:
    proba, labels, weights = forecasts[:3]
    total, rows = weights.sum(), {}
    shares = np.bincount(labels, weights, proba.shape[1]) / total
    if len(present := np.flatnonzero(shares)) > 1:
        parts = [_auc(proba[:, k], labels == k, weights) for k in present[int(len(shares) == 2) :]]
        auc, influence = (np.mean(part, axis=0) for part in zip(*parts, strict=True))
        # As many trials as would give a share that variance; if every pair is in order, the rarest class's rows.
        variance = weights @ influence**2 / total**2
        trials = auc * (1 - auc) / variance if variance > NO_VARIANCE else total * shares[present].min()
        rows["AUC"] = [auc, *share_interval(auc * trials, trials, prob), 0.5]
    right = weights @ (proba.argmax(axis=1) == labels)
    rows["accuracy"] = [right / total, *share_interval(right, total, prob), shares.max()]
    guessed = _losses(np.broadcast_to(shares, proba.shape), labels)
    for name, losses in _losses(proba, labels).items():
        rows[name] = [*_positive_mean(losses, weights, prob), weights @ guessed[name] / total]
    return rows


def _auc(scores: Array, positive: Array, weights: Array) -> tuple[float, Array]:
    """With each row's influence on it, as in DeLong's variance. Ties count half."""
    places = np.unique(scores, return_inverse=True)[1]
    masses = np.array([np.bincount(places, weights * side) for side in (positive, ~positive)])
    totals = masses.sum(axis=1, keepdims=True)
    positives_below, negatives_below = ((np.cumsum(masses, axis=1) - masses / 2) / totals)[:, places]
    auc = float(np.clip(np.average(negatives_below, weights=weights * positive), 0, 1))
    influence = np.where(positive, (negatives_below - auc) / totals[0], (1 - positives_below - auc) / totals[1])
    return auc, influence * weights.sum()


def _of_numbers(forecasts: Forecasts, prob: float) -> dict[str, list]:
    expected, y, weights, quantiles = forecasts[:4]
    total, rows = weights.sum(), {}
    squares, spread = (y - expected) ** 2, (y - np.average(y, weights=weights)) ** 2
    if (variance := weights @ spread / total) > 0:
        unexplained = weights @ squares / total / variance + TINY
        low, high = _about(unexplained, (squares / unexplained - spread) / variance, weights, prob)
        rows["R²"] = [1 - unexplained, 1 - high, 1 - low, 0.0]
    rows["RMSE"] = [*np.sqrt(_positive_mean(squares, weights, prob)), np.sqrt(variance)]
    middle = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    by_guessing = weights @ np.abs(y - middle) / total
    rows["mean absolute error"] = [*_positive_mean(np.sqrt(squares), weights, prob), by_guessing]
    for level in () if quantiles is None else (0.5, 0.95):
        inside = weights @ (np.abs(np.asarray(quantiles) - 0.5) < level / 2)
        rows[f"inside the {level:.0%} interval"] = [inside / total, *share_interval(inside, total, prob), np.nan]
    return rows


def _positive_mean(values: Array, weights: Array, prob: float) -> list[float]:
    mean = float(np.average(values, weights=weights)) + TINY
    return [mean, *_about(mean, values / mean - 1, weights, prob)]


def _about(value: float, influence: Array, weights: Array, prob: float) -> tuple[float, float]:
    """An interval for a positive value, from each row's influence on its logarithm."""
    factor = np.exp(ndtri(0.5 + prob / 2) * np.sqrt(weights @ influence**2) / weights.sum())
    return value / factor, value * factor
