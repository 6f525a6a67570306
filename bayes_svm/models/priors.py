"""Default priors, shared by the PyMC builders and the array forms of their densities."""

from typing import Any

import numpy as np

from bayes_svm.arrays import Array

OFFSET_SD = 4.0


def slope_prior(increasing: bool) -> tuple[float, float]:
    """Mean and sd of the normal variable behind the sigmoid's slope on standardised scores."""
    return (0.5, 1.25) if increasing else (0.0, 1.5)


def slope_from(raw: Any, increasing: bool, math: Any) -> Any:
    """Both links are exponential in the tail, since well-separated classes need very steep sigmoids."""
    return math.exp(raw) if increasing else math.sinh(raw)


def score_frame(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
    """The centre and scale that standardise scores of shape (rows, 1) or (rows, classes).

    They come from the quartiles of each side of the decision, so neither outliers nor imbalance move them.
    """
    positive = labels[:, None] == (1 if scores.shape[1] == 1 else np.arange(scores.shape[1]))
    weights = np.broadcast_to(weights[:, None], scores.shape)
    quartiles = np.concatenate([_quartiles(scores[side], weights[side]) for side in (positive, ~positive)])
    centre = quartiles.mean()
    return float(centre), float(np.abs(quartiles - centre).mean() or np.abs(scores - centre).max() or 1.0)


def _quartiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)
    mass = np.cumsum(weights[order])
    # Counting from both ends keeps the result the same when the classes are swapped.
    return values[order[[np.searchsorted(mass, 0.25 * mass[-1]), np.searchsorted(mass, 0.75 * mass[-1], "right")]]]
