"""The inner loops of the dense sampler. They release the GIL. `Whitened` explains the arrays."""

from typing import Any

import numba
import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.runtime.jit import compiled


@compiled
def log_density(
    z: Array, curvature: Array, slope: Array, normals: Array, distances: Array, kinks: Array, bends: Array
) -> Array:
    """At each row of `z`, less the constant."""
    values, along = np.empty(len(z)), np.empty((len(z), normals.shape[2]))
    reach = 0.0
    for k in range(len(z)):
        value, squared_norm = 0.0, 0.0
        for j in range(len(curvature)):
            value += z[k, j] * (slope[j] - 0.5 * curvature[j] * z[k, j])
            squared_norm += z[k, j] * z[k, j]
        values[k] = value
        reach = squared_norm if squared_norm > reach else reach
    for t in range(len(normals)):
        if distances[t, 0] * distances[t, 0] > reach:
            break
        np.dot(z, normals[t], along)
        for k in range(len(z)):
            loss = 0.0
            for i in range(along.shape[1]):
                beyond = along[k, i] - distances[t, i]
                beyond = beyond if beyond > 0 else 0.0
                loss += beyond * (kinks[t, i] + bends[t, i] * beyond)
            values[k] -= loss
    return values


@numba.njit(inline="always")
def smoothed_slope(beyond: Any, kink: Any, bend: Any, sharpness: Any) -> Any:
    """Of kink·u + bend·u², where u = max(0, beyond). The kink is spread over 1 / sharpness."""
    zero, one = np.float32(0), np.float32(1)
    crossed = np.float32(0.5) + sharpness * beyond
    crossed = crossed if crossed > zero else zero
    return kink * (crossed if crossed < one else one) + bend * (beyond + abs(beyond))


@compiled
def force(z: Array, step: float, curvature: Array, slope: Array, near: tuple[Array, ...]) -> Array:
    """From the `near` rows alone, in single precision, with each kink smoothed over one step's travel."""
    normals, distances, kinks, bends = near
    single, total = z.astype(np.float32), slope + (1 - curvature) * z
    along, push = np.empty((len(z), normals.shape[2]), np.float32), np.empty(z.shape, np.float32)
    sharpness = np.float32(0.5 / step)
    for t in range(len(normals)):
        np.dot(single, normals[t], along)
        for k in range(len(z)):
            for i in range(along.shape[1]):
                along[k, i] = smoothed_slope(along[k, i] - distances[t, i], kinks[t, i], bends[t, i], sharpness)
        np.dot(along, normals[t].T, push)
        for k in range(len(z)):
            for j in range(z.shape[1]):
                total[k, j] -= push[k, j]
    return total
