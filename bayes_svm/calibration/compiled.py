"""The Platt posterior and its gradient as machine code, for the many small steps of Hamiltonian proposals."""

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.models.priors import OFFSET_SD, slope_prior
from bayes_svm.runtime.jit import compiled, quick_exp

TILE = 256  # Rows whose odds stay in the processor's cache between passes.


def arguments(density: SigmoidDensity, mode: Array, root: Array) -> tuple:
    """What `log_density` takes after z. Their types never vary, so it is compiled once."""
    sigmoid, channel = density.sigmoid, density.sigmoid.channel
    destination, redrawn = np.zeros((sigmoid.n_classes,) * 2), np.zeros(sigmoid.n_classes)
    if channel:
        destination += channel.destination
        redrawn += 0 if channel.known_rates is None else channel.known_rates / channel.ceiling
    priors = np.array([*slope_prior(sigmoid.increasing, bool(channel)), *(channel.prior if channel else (0, 0))])
    rows = np.array(density.scores, order="C"), density.labels.astype(np.int64), density.weights.astype(float)
    noise = density.verified | (channel is None), destination, redrawn
    return mode, np.array(root, order="C"), *rows, *noise, priors, sigmoid.increasing


@compiled
def log_density(
    z: Array,
    mode: Array,
    root: Array,
    scores: Array,
    labels: Array,
    weights: Array,
    is_right: Array,
    destination: Array,
    known_redrawn: Array,
    priors: Array,
    increasing: bool,
) -> tuple[float, Array]:
    """As `SigmoidDensity.derivatives`, at θ = mode + root·z. Unless it is right, a class's label may be `redrawn`."""
    theta = mode + root @ z
    classes, raw, gradient = len(scores), theta[0], np.zeros(len(theta))
    first = int(classes == 2)  # Of two classes, the first has no offset.
    rates = 1 + classes - first  # Where those start in θ.
    slope, stretch = (np.exp(raw), np.exp(raw)) if increasing else (np.sinh(raw), np.cosh(raw))
    unit, offsets, redrawn = np.sqrt(1 + slope**2), np.zeros(classes), known_redrawn.copy()
    for k in range(classes):
        offsets[k] = unit * theta[1 + k - first] * (k >= first)
        if len(theta) > rates:
            redrawn[k] = 1 / (1 + np.exp(-theta[min(rates + k, len(theta) - 1)]))
    value, by_slope, by_offset, by_redrawn = _log_likelihood(
        slope, offsets, redrawn, scores, labels, weights, is_right, destination
    )

    centre, sd, alpha, beta = priors[0], priors[1], priors[2], priors[3]
    value -= ((raw - centre) / sd) ** 2 / 2
    gradient[0] = stretch * by_slope - (raw - centre) / sd**2
    for k in range(first, classes):
        offset = theta[1 + k - first]
        value -= (offset / OFFSET_SD) ** 2 / 2
        gradient[0] += by_offset[k] * offset * slope * stretch / unit
        gradient[1 + k - first] = by_offset[k] * unit - offset / OFFSET_SD**2
    for j in range(rates, len(theta)):
        value += alpha * theta[j] - (alpha + beta) * np.logaddexp(0.0, theta[j])
        gradient[j] = alpha - (alpha + beta) * redrawn[j - rates]
    for k in range(classes if len(theta) > rates else 0):
        gradient[min(rates + k, len(theta) - 1)] += by_redrawn[k] * redrawn[k] * (1 - redrawn[k])
    return value, gradient @ root


@compiled
def _log_likelihood(
    slope: float,
    offsets: Array,
    redrawn: Array,
    scores: Array,
    labels: Array,
    weights: Array,
    is_right: Array,
    destination: Array,
) -> tuple[float, float, Array, Array]:
    """With its gradient in the slope, the offsets and the shares that are redrawn."""
    classes, value, by_slope = len(offsets), 0.0, 0.0
    by_offset, by_redrawn, odds = np.zeros(classes), np.zeros(classes), np.empty((classes, TILE))
    for start in range(0, len(labels), TILE):
        top, total = _fill_odds(slope, offsets, scores, start, odds)
        shares = np.empty(len(top))
        for j, i in enumerate(range(start, start + len(top))):
            label, weight = labels[i], weights[i]
            own, shares[j] = slope * scores[label, i] + offsets[label] - top[j], weight / total[j]
            if is_right[i]:
                value += weight * (own - np.log(total[j]))
                by_offset[label] += weight
                by_slope += weight * scores[label, i]
                continue
            odds[label, j] = np.exp(own)  # With no floor, since the label may be one that is never wrong.
            recorded = odds[label, j] * (1 - redrawn[label]) + TINY
            for k in range(classes):
                recorded += odds[k, j] * redrawn[k] * destination[k, label]
            value += weight * np.log(recorded / total[j])
            for k in range(classes):
                change = destination[k, label] - (k == label)  # In P(label | k), if it is redrawn.
                pull = weight * odds[k, j] * ((k == label) + redrawn[k] * change) / recorded
                by_offset[k] += pull
                by_slope += pull * scores[k, i]
                by_redrawn[k] += weight * odds[k, j] * change / recorded
        for k in range(classes):
            of_class, expected, expected_score = scores[k, start:], 0.0, 0.0
            for j in range(len(top)):
                expected += shares[j] * odds[k, j]
                expected_score += shares[j] * odds[k, j] * of_class[j]
            by_offset[k] -= expected
            by_slope -= expected_score
    return value, by_slope, by_offset, by_redrawn


@compiled
def _fill_odds(slope: float, offsets: Array, scores: Array, start: int, odds: Array) -> tuple[Array, Array]:
    """For the tile of rows at `start`, beside each row's likeliest class. It gives that one's logit, and their sum."""
    rows = min(TILE, scores.shape[1] - start)
    top, total = np.full(rows, -np.inf), np.zeros(rows)
    for k in range(len(offsets)):
        of_class, offset = scores[k, start:], offsets[k]
        for j in range(rows):
            odds[k, j] = logit = slope * of_class[j] + offset
            top[j] = logit if logit > top[j] else top[j]
    for k in range(len(offsets)):
        for j in range(rows):
            odds[k, j] = quick_exp(odds[k, j] - top[j])
            total[j] += odds[k, j]
    return top, total
