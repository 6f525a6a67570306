"""What warm-up learns of a posterior's shape."""

from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import JITTER, TINY_SD, Array

LEAST_WINDOW, LEAST_MOVES = 15, 5  # Fewer steps, or accepted moves, say too little of a covariance.
ENOUGH_MOVES = 2  # For each parameter, to estimate a covariance.
WORTHY_STRETCH = 2.0  # A direction whose variance is off by a smaller factor is left alone: that may be noise.
LAST_WINDOW_END, GROWTH = 0.85, 1.4  # The rest of warm-up is left for the step size to settle.
LENGTHENING = 0.5  # Set by experiment, on horseshoe priors and funnels.
MOST_WINDOWS = 30  # They span any warm-up of under 400,000 steps.
LEAST_RIDGE = 1e-9  # Keeps both covariances invertible.


def window_ends(tune: int) -> list[int]:
    """The warm-up steps after which the shape is estimated again, from windows that grow."""
    ends = {int(LAST_WINDOW_END * tune / GROWTH**k) for k in range(MOST_WINDOWS)}
    return sorted(end for end in ends if end >= LEAST_WINDOW)


def count_moves(positions: Array) -> int:
    return int(np.diff(positions, axis=0).any(axis=1).sum())


def matrix_power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, JITTER * values[-1]) ** exponent @ vectors.T


class Metric(NamedTuple):
    """A covariance under which position / scale has `variances` along some orthonormal `directions`, and else 1."""

    scale: Array
    directions: Array
    variances: Array

    @classmethod
    def diagonal(cls, scale: Array) -> Metric:
        return cls(scale, np.empty((0, len(scale))), np.empty(0))

    @classmethod
    def fit(cls, positions: Array, gradients: Array) -> tuple[Metric, float] | None:
        """Solve Σ cov(gradient) Σ = cov(position), which is exact for a Gaussian even from points in transit.

        A parameter with heavy tails is wider than that says, and is given its own width. It needs longer paths too,
        by the factor that is returned.
        """
        if (moves := count_moves(positions)) < LEAST_MOVES:
            return None
        spread, steepness = positions.std(axis=0) + TINY_SD, gradients.std(axis=0)
        scale = np.where(steepness > 0, np.sqrt(spread / (steepness + TINY_SD)), spread)
        x, g = (positions - positions.mean(axis=0)) / scale, (gradients - gradients.mean(axis=0)) * scale
        span = np.linalg.qr(np.vstack([x, g]).T)[0]  # With few points, the algebra stays that small.
        # With few points, a direction that only positions or only gradients show would seem extreme.
        ridge = max(1 - moves / (ENOUGH_MOVES * x.shape[1]), LEAST_RIDGE) * len(x) * np.eye(span.shape[1])
        of_positions, of_gradients = ((values @ span).T @ (values @ span) + ridge for values in (x, g))
        half, inverse_half = matrix_power(of_gradients, 0.5), matrix_power(of_gradients, -0.5)
        shape = inverse_half @ matrix_power(half @ of_positions @ half, 0.5) @ inverse_half
        variances, vectors = np.linalg.eigh(shape)
        kept = (variances > WORTHY_STRETCH) | ((variances > 0) & (variances < 1 / WORTHY_STRETCH))
        directions, variances = np.ascontiguousarray((span @ vectors[:, kept]).T), variances[kept]
        widths = np.maximum((x + (x @ directions.T * (variances**-0.5 - 1)) @ directions).std(axis=0), 1)
        return cls(scale * widths, directions, variances), float(widths.max()) ** LENGTHENING
