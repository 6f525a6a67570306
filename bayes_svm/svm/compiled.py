"""The inner loops of the SVM's sampler. They release the GIL. `Whitened` explains the arrays."""

import numba
import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.metropolis import accepts
from bayes_svm.runtime.jit import compiled

_accepts = numba.njit(inline="always")(accepts)


@numba.njit(inline="always")
def _project(z: Array, tile: Array, out: Array) -> None:
    """out = z·tile, four features at a time so that `out` is rewritten less often."""
    whole = len(z) // 4 * 4
    for i in range(len(out)):
        out[i] = 0
    for j in range(0, whole, 4):
        a, b, c, d = z[j], z[j + 1], z[j + 2], z[j + 3]
        for i in range(len(out)):
            out[i] += a * tile[j, i] + b * tile[j + 1, i] + c * tile[j + 2, i] + d * tile[j + 3, i]
    for j in range(whole, len(z)):
        a = z[j]
        for i in range(len(out)):
            out[i] += a * tile[j, i]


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
        if len(z) == 1:
            _project(z[0], normals[t], along[0])
        else:
            np.dot(z, normals[t], along)
        for k in range(len(z)):
            loss = 0.0
            for i in range(along.shape[1]):
                beyond = along[k, i] - distances[t, i]
                beyond = beyond if beyond > 0 else 0.0
                loss += beyond * (kinks[t, i] + bends[t, i] * beyond)
            values[k] -= loss
    return values


@compiled
def hamiltonian(
    terms: tuple[Array, ...],
    near: tuple[Array, ...],
    steps: int,
    angles: Array,
    log_uniforms: Array,
    path: Array,
    log_densities: Array,
    log_ratios: Array,
) -> None:
    """Take len(angles) steps from path[0]. The other rows of `path` come in as momenta and leave as draws.

    The dynamics rotate exactly under the standard normal, with `steps` kicks from the rest of the density. A
    kick depends on position alone, so the move stays reversible and keeps volume however rough the kick is:
    it reads only the `near` rows, in single precision, with each kink smoothed over one step's travel.
    """
    curvature, slope, normals, distances, kinks, bends = terms
    near_normals, near_distances, near_kinks, near_bends = near
    size, width = len(curvature), normals.shape[2]
    point, z32, force = np.empty((1, size)), np.empty(size, np.float32), np.empty(width, np.float32)
    z, zero, half, one = point[0], np.float32(0), np.float32(0.5), np.float32(1)
    for n in range(len(angles)):
        momentum, step, energy = path[n + 1], angles[n] / steps, 0.0
        sharpness, cos, sin = np.float32(0.5 / step), np.cos(step / 2), np.sin(step / 2)
        for j in range(size):
            z[j] = path[n, j]
            energy += 0.5 * momentum[j] * momentum[j]
        for half_step in range(2 * steps):
            for j in range(size):
                z[j], momentum[j] = cos * z[j] + sin * momentum[j], cos * momentum[j] - sin * z[j]
            if half_step % 2:
                continue
            for j in range(size):
                z32[j] = z[j]
                momentum[j] += step * (slope[j] + (1 - curvature[j]) * z[j])
            for t in range(len(near_normals)):
                tile = near_normals[t]
                _project(z32, tile, force)
                for i in range(width):
                    beyond = force[i] - near_distances[t, i]
                    crossed = half + sharpness * beyond
                    crossed = crossed if crossed > zero else zero
                    force[i] = near_kinks[t, i] * (crossed if crossed < one else one)
                    force[i] += near_bends[t, i] * (beyond + abs(beyond))
                for j in range(size):
                    push = zero
                    for i in range(width):
                        push += tile[j, i] * force[i]
                    momentum[j] -= step * push
        for j in range(size):
            energy -= 0.5 * momentum[j] * momentum[j]
        proposed = log_density(point, curvature, slope, normals, distances, kinks, bends)[0]
        log_ratios[n] = proposed - log_densities[n] + energy
        accepted = _accepts(proposed - log_densities[n], energy, log_uniforms[n])
        log_densities[n + 1] = proposed if accepted else log_densities[n]
        for j in range(size):
            path[n + 1, j] = z[j] if accepted else path[n, j]
