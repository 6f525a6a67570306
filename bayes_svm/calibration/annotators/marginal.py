"""A move of the sigmoid, and perhaps of the whole crowd's error rates, with the impressions summed out."""

from math import lgamma
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bayes_svm.arrays import Array
from bayes_svm.calibration.annotators.pooling import beta_shapes, is_accepted, random_stride
from bayes_svm.calibration.annotators.rows import evidence_of, impressions, summed_by_row
from bayes_svm.calibration.annotators.state import Data, State
from bayes_svm.models.priors import EASE_PRIOR, OFFSET_SD, offset_unit
from bayes_svm.runtime.jit import compiled

CURVATURE_ROWS = 1000  # The proposal's shape is estimated from about so many.
LONGEST_STEP = 10.0  # In the slope's logarithm. Beyond it, single precision could overflow.

_offset_unit = register_jitable(offset_unit)


class Place(NamedTuple):
    """The posterior at a position: the sigmoid, then any shift of the crowd's log odds of being right on each class."""

    log_density: float
    gradient: Array
    information: Array
    before: Array  # Each impression's probability, given the score.
    after: Array  # And given the votes too.


@compiled
def move(data: Data, state: State, shifts: bool, rng: np.random.Generator) -> tuple[Place, bool]:
    """Langevin's proposal, in the local curvature, so that it can follow a ridge. It says whether it was taken."""
    size = len(state.sigmoid)
    start = np.concatenate((state.sigmoid, np.zeros(len(state.ease) * shifts)))
    evidence = data.scores if shifts else evidence_of(data, state, state.right_odds)
    stride, normals = random_stride(rng), rng.standard_normal(len(start))
    here, sd = place(data, state, start, evidence), np.sqrt(stride * (2 - stride))
    lower = np.linalg.cholesky(here.information)
    step = _divided(lower, stride * _drift(lower, here.gradient) + sd * normals, True)
    if not abs(step[0]) < LONGEST_STEP:  # The way back is refused alike.
        return here, False
    there = place(data, state, start + step, evidence)
    if not np.isfinite(there.log_density + there.information.sum()):
        return here, False
    new_lower = np.linalg.cholesky(there.information)
    back, log_ratio = (step @ new_lower + stride * _drift(new_lower, there.gradient)) / sd, 0.0
    for j in range(len(step)):
        log_ratio += (normals[j] ** 2 - back[j] ** 2) / 2 + np.log(new_lower[j, j] / lower[j, j])
    if not is_accepted(there.log_density - here.log_density, log_ratio, rng):
        return here, False
    for j in range(size):
        state.sigmoid[j] += step[j]
    for k in range(len(step) - size):
        state.ease[k] += step[size + k]
        for a in range(len(data.vote_shares)):
            state.right_odds[a, k] += step[size + k]
    return there, True


@compiled
def _drift(lower: Array, gradient: Array) -> Array:
    """Newton's step, in sds. One much longer than a normal posterior's would overshoot, and trap the chain."""
    step = _divided(lower, gradient, False)
    return step / max(np.sqrt(step @ step) / (np.sqrt(len(step)) + 2), 1.0)


@compiled
def _divided(lower: Array, vector: Array, transposed: bool) -> Array:
    """By a triangular matrix. Numba takes seconds to compile the general solver."""
    size, out = len(vector), np.zeros(len(vector))
    for count in range(size):
        j = size - 1 - count if transposed else count
        rest = vector[j]
        for k in range(size):
            rest -= (lower[k, j] if transposed else lower[j, k]) * out[k]
        out[j] = rest / lower[j, j]
    return out


@compiled
def place(data: Data, state: State, position: Array, evidence: Array) -> Place:
    """`evidence` is the state's own, and serves if the position has no shifts."""
    classes, size = len(state.ease), len(state.sigmoid)
    raw, shifts, first = position[0], position[size:], classes - size + 1  # Of two classes, the first has no offset.
    offsets = np.concatenate((np.zeros(first), position[1:size]))
    slope, stretch = (np.exp(raw), np.exp(raw)) if data.increasing else (np.sinh(raw), np.cosh(raw))

    offset_sd, (centre, sd), by_shift = OFFSET_SD * _offset_unit(slope), data.slope_prior, evidence[:0]
    precision = np.full(len(position), EASE_PRIOR[1] ** -2)
    precision[0], precision[1:size] = sd**-2, offset_sd**-2
    deviations = position.copy()
    deviations[0] -= centre
    for k in range(len(shifts)):
        deviations[size + k] += state.ease[k] - EASE_PRIOR[0]
    value, gradient = -np.sum(precision * deviations**2) / 2 - (size - 1) * np.log(offset_sd), -precision * deviations
    widening = slope * stretch / (1 + slope**2)  # Of the offsets' prior, as the slope grows.
    gradient[0] += (np.sum(offsets**2) / offset_sd**2 - size + 1) * widening
    precision[0] += 2 * (size - 1) * widening**2
    if len(shifts):
        log_prior, evidence, by_shift = _shifted(data, state, shifts)
        value += log_prior

    log_likelihood, before, after = impressions(data, slope, offsets, evidence)
    residuals = after - before
    for audit in np.flatnonzero(state.redrawn):
        row, true = data.audited_rows[audit], data.audited_classes[audit]
        log_likelihood += np.log(before[true, row])
        for k in range(classes):
            residuals[k, row] += (k == true) - before[k, row]
    rows = before.shape[1]
    every = rows // CURVATURE_ROWS + 1
    by_row = np.zeros((len(position), (rows - 1) // every + 1))
    for k in range(classes):
        gradient[0] += stretch * np.dot(residuals[k], data.scores[k])
        if k >= first:
            gradient[1 + k - first] += residuals[k].sum()
        if len(shifts):
            gradient[size + k] += np.dot(after[k], by_shift[k])
        for j, i in enumerate(range(0, rows, every)):
            by_row[0, j] += stretch * residuals[k, i] * data.scores[k, i]
            if k >= first:
                by_row[1 + k - first, j] = residuals[k, i]
            if len(shifts):
                by_row[size + k, j] = after[k, i] * by_shift[k, i]
    information = by_row @ by_row.T * every + np.diag(precision)
    return Place(value + log_likelihood, gradient, information, before, after)


@compiled
def _shifted(data: Data, state: State, shifts: Array) -> tuple[float, Array, Array]:
    """With each class's ease shifted too: the odds' log prior, the rows' evidence, and its slope in the shifts."""
    value, odds, slopes = 0.0, state.right_odds.copy(), np.zeros_like(state.log_mistakes)
    for a, k in np.ndindex(len(data.vote_shares), len(shifts)):
        odds[a, k] += shifts[k]
        alpha, beta = beta_shapes(state.skill[a] + state.ease[k] + shifts[k], state.concentration[a])
        log_wrong = -np.logaddexp(0.0, odds[a, k])
        value += alpha * odds[a, k] + (alpha + beta) * log_wrong - lgamma(alpha) - lgamma(beta)
        for vote in range(len(shifts)):
            slopes[a, k, vote] = np.expm1(log_wrong) + (vote == k)
    return value, evidence_of(data, state, odds), summed_by_row(data, slopes)
