"""What exact sampling would cost. It is judged from the problem alone, never from a clock, so results reproduce."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.losses import Loss

# On one core. "auto" spends at most the first over the number of SVMs, since with many classes the softmax's error
# outweighs EP's. The second earns a warning.
AFFORDABLE_SECONDS, LONG_SECONDS = 15, 120
TYPICAL_STEPS = 4  # For each draw, until a fit shows how many it needs.
KICK_RADIUS = 3.0  # Rows further than this many sds from the hinge are seldom crossed.
# On one core of a recent processor: for a kick, for each dense cell, non-zero and weight.
DENSE_SECONDS, SPARSE_SECONDS, WEIGHT_SECONDS = 7e-11, 1.5e-10, 1e-9
SCORE_SECONDS = 1.5e-9  # For a draw of a softmax, for each row and class.
SCREENING_MARGIN = 5  # In sds. Hardly any draw lies so far beyond the typical distance from the mean.
WEIGHT_PASSES = 10  # What drawing a momentum and accepting cost, in kicks.
ALWAYS_READ, SHARE_READ = 50_000, 0.05  # Of very many rows, a kick reads about so many and that share.


def likely_steps(loss: Loss, cost: Array, fit: Approximation) -> float:
    """The kicks in a move. Each row that a path crosses adds an energy error that grows with its kink or bend."""
    kinks, bends = loss.linear * cost, loss.quadratic * cost
    crossing = np.exp(-0.5 * (1 - fit.margin) ** 2 / fit.variance)
    roughness = (kinks**2 * fit.variance + (bends * fit.variance) ** 1.5 / 4) @ crossing
    return max(2 * float(roughness) ** (1 / 3), 1)


def screening_radius(fit: Approximation) -> float:
    """The sds from the hinge beyond which rows need not be stored, if that spares most of them."""
    radius = np.sqrt(len(fit.mean)) + SCREENING_MARGIN
    return radius if _rows_within(radius, fit) < len(fit.margin) / 2 else np.inf


def dense_seconds(steps: float, fit: Approximation) -> float:
    """For a draw of one SVM."""
    size = len(fit.mean)
    return DENSE_SECONDS * size * (steps * _rows_within(KICK_RADIUS, fit) + _rows_within(np.sqrt(size), fit) + size)


def sparse_seconds(steps: float, non_zeros: int, size: int) -> float:
    return (steps + 1) * SPARSE_SECONDS * non_zeros + (steps + WEIGHT_PASSES) * WEIGHT_SECONDS * size


def guessed_seconds_per_draw(rows: int, size: int, non_zeros: int | None) -> float:
    """Before anything is fitted. `non_zeros` is None in a dense design, where most of very many rows are not read."""
    if non_zeros is not None:
        return sparse_seconds(TYPICAL_STEPS * 2, non_zeros, size)
    return DENSE_SECONDS * size * TYPICAL_STEPS * min(rows, ALWAYS_READ + SHARE_READ * rows)


def _rows_within(radius: float, fit: Approximation) -> int:
    return int(np.count_nonzero((1 - fit.margin) ** 2 < radius**2 * fit.variance))
