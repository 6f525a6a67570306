"""The default priors of the sigmoid and of annotators, shared by the PyMC builder and the samplers."""

from typing import Any

import numpy as np

from bayes_svm.arrays import Array

OFFSET_SD = 2.5  # The usual weak prior on a logistic intercept.
# An annotator's log odds of being right about a class are about skill + ease. Pairs are a normal's mean and sd.
EASE_PRIOR = (1.5, 1.25)
SKILL_VARIANCE_PRIOR = (2.0, 0.5)  # An inverse gamma's shape and scale.
LOG_CONCENTRATION_PRIOR = (2.3, 1.2)  # The pooled pattern counts as about ten of an annotator's own votes.
# An audit is expected to overturn 2% of impressions, but a few dozen audited rows can show that it is 30%.
TRUSTED_SKILL_PRIOR, TRUSTED_CONCENTRATION = (4.0, 2.0), 10.0
REDRAWN_PRIOR = (0.5, 0.5)  # A Beta's shapes, for the share of true classes that follow the score alone.
# Of the normal variable behind the sigmoid's slope on standardised scores. With label noise the likelihood never
# rules out a steep slope, so the prior has to be firmer.
SIGNED_SLOPE_PRIOR, SLOPE_PRIOR, NOISY_SLOPE_PRIOR = (0.0, 1.5), (0.3, 0.9), (0.25, 0.6)


def slope_prior(increasing: bool, noisy: bool) -> tuple[float, float]:
    return SIGNED_SLOPE_PRIOR if not increasing else NOISY_SLOPE_PRIOR if noisy else SLOPE_PRIOR


def slope_from(raw: Any, increasing: bool, math: Any) -> Any:
    """Both links are exponential in the tail, since well-separated classes need very steep sigmoids."""
    return math.exp(raw) if increasing else math.sinh(raw)


def offset_unit(slope: Any) -> Any:
    """Offsets grow with the slope, so that a steep sigmoid's threshold is as free to move as a gentle one's."""
    return (1 + slope**2) ** 0.5


def platt_parameters(slope: Any, offsets: Any, centre: float, scale: float, binary: bool) -> tuple[Any, Any]:
    """Chang's A and B, for the user's scores, from the slope and (..., classes) offsets on standardised ones."""
    A = -slope / scale
    if binary:
        return A, -A * centre - offsets[..., -1]
    return A, offsets.mean(axis=-1, keepdims=True) - offsets


def score_standardisation(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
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
