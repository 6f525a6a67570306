"""Replacing many scores by a few weighted ones that give the same likelihood."""

from dataclasses import replace

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.calibration.density import SigmoidDensity

FEWEST_BINNED = 4000  # Fewer scores are quicker to read than to bin.
FINE_WIDTH = 0.02  # Of a bin, in logits. The error goes as its fourth power.
FIRST_RAW_SLOPE, MOST_GUESSES = 2, 10  # Bins are first cut for a steep sigmoid, and again while it proves steeper.
SCORE_SHARE = 0.3  # Bins follow the scores a little too, so that a slope near 0 does not lump them all together.


def locate(density: SigmoidDensity, start: Array | None = None) -> tuple[SigmoidDensity, Array, Array]:
    """The density (if it has very many scores, binned far finer than matters), its mode and covariance root."""
    if len(density.scores) > 2 or len(density.labels) < FEWEST_BINNED:
        return density, *density.mode(start)
    guess = np.zeros(density.sigmoid.size)
    guess[0] = FIRST_RAW_SLOPE
    for _ in range(MOST_GUESSES):
        fine = compress(density, guess, FINE_WIDTH)
        mode, root = fine.mode(start)
        if abs(mode[0]) < abs(guess[0]) + 1:
            break
        guess = mode  # A much steeper sigmoid than the bins were cut for.
    return fine, mode, root


def compress(density: SigmoidDensity, theta: Array, width: float) -> SigmoidDensity:
    """Two-point Gaussian quadrature within bins of the logit at `theta`, for two classes.

    A bin's two nodes share its first four moments (the zeroth to the third), so the error is of order width⁴.
    The bins widen away from logit 0, where the likelihood straightens out.
    """
    slope, offsets, _ = density.sigmoid.unpack(theta[None])
    scores, weights = density.scores[1], density.weights
    logits = slope[0] * scores + offsets[0, 1]
    position = np.arcsinh(logits) + np.copysign(SCORE_SHARE, slope[0]) * np.arcsinh(scores)
    bins = ((position - position.min()) / width).astype(np.intp) * 4 + 2 * density.verified + density.labels
    mass = np.bincount(bins, weights)
    used = np.flatnonzero(mass)
    if 2 * len(used) >= len(scores):
        return density
    mean = np.bincount(bins, weights * scores) / np.where(mass > 0, mass, 1)
    deviation = scores - mean[bins]
    weighted_squares = weights * deviation**2
    second, third = np.bincount(bins, weighted_squares)[used], np.bincount(bins, weighted_squares * deviation)[used]
    skew = third / (2 * second + TINY)
    reach = np.sqrt(second / mass[used] + skew**2) + TINY
    sides = np.array([[-1], [1]])
    nodes, shares = (mean[used] + skew + sides * reach).ravel(), 0.5 - sides * skew / (2 * reach)
    return replace(
        density,
        scores=np.array([np.zeros_like(nodes), nodes]),
        weights=(mass[used] * shares).ravel(),
        labels=np.tile(used % 2, 2),
        verified=np.tile(used % 4 >= 2, 2),
    )
