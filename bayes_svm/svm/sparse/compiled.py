"""EP's inner loops over a sparse matrix's cells. They release the GIL."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from bayes_svm.arrays import Array
from bayes_svm.runtime.jit import compiled
from bayes_svm.svm.losses import FAR, FARTHEST, averaged_slopes, mills_ratio

register_jitable(error_model="numpy")(averaged_slopes)


@overload(mills_ratio)
def _scalar_mills_ratio(z: Any) -> Callable[[Any], float]:
    def ratio(z: Any) -> float:
        if z > FARTHEST:
            return (1 - (1 - 3 / z**2) / z**2) / z
        return math.sqrt(math.pi / 2) * math.erfc(z / math.sqrt(2)) * math.exp(min(z**2, FARTHEST**2) / 2)

    return ratio


@compiled
def sweep(matrix: tuple[Array, ...], rows: tuple[Array, ...], sites: Array, totals: Array, cavities: Array) -> None:
    """Refit each row's sites in turn. There is a (τ, ν) in `sites` for each cell, and their sum for each column.

    `cavities` gets each row's left-out margin and its variance, with the slope and curvature of the loss there.
    """
    (values, columns, starts), (signs, linear, quadratic, share) = matrix, rows
    means, variances = np.empty((2, np.diff(starts).max()))
    for i in range(len(signs)):
        start, count, mean, variance = starts[i], starts[i + 1] - starts[i], 0.0, 0.0
        for k in range(count):
            x, j = values[start + k], columns[start + k]
            variances[k] = 1 / (totals[j, 0] - share[i] * sites[start + k, 0])
            means[k] = variances[k] * (totals[j, 1] - share[i] * sites[start + k, 1])
            mean, variance = mean + x * means[k], variance + x * x * variances[k]
        margin, slope, curvature = signs[i] * mean, 0.0, 0.0
        if margin - 1 < FAR * math.sqrt(variance):
            slope, curvature = averaged_slopes(margin, variance, linear[i], quadratic[i])
        cavities[0, i], cavities[1, i], cavities[2, i], cavities[3, i] = margin, variance, slope, curvature
        for k in range(count):
            x, j = values[start + k], columns[start + k]
            bend = curvature * x * x
            gain = 1 / (share[i] * (1 - bend * variances[k]))
            tau, nu = np.float32(gain * bend), np.float32(gain * (bend * means[k] + signs[i] * slope * x))
            totals[j, 0] += np.float64(tau) - sites[start + k, 0]
            totals[j, 1] += np.float64(nu) - sites[start + k, 1]
            sites[start + k, 0], sites[start + k, 1] = tau, nu


@compiled
def start_sites(
    matrix: tuple[Array, ...], curvatures: Array, forces: Array, mean: Array, sites: Array, totals: Array
) -> None:
    """Sites that nearly give an earlier fit again, from its mean and each row's curvature and signed force."""
    values, columns, starts = matrix
    for i in range(len(forces)):
        for cell in range(starts[i], starts[i + 1]):
            x, j = values[cell], columns[cell]
            sites[cell, 0] = curvatures[i] * x * x
            sites[cell, 1] = sites[cell, 0] * mean[j] + forces[i] * x
            totals[j, 0] += sites[cell, 0]
            totals[j, 1] += sites[cell, 1]
