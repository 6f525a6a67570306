"""The inner loops of the learned kernel's rough part, in single precision. Ranks are laid out (columns, rows)."""

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.runtime.jit import compiled


@compiled
def ranks(X: Array, knots: Array) -> Array:
    """Each value's place among its column's evenly ranked knots, from 0 to 1."""
    out, last = np.empty(X.shape, np.float32), knots.shape[1] - 1
    for j in range(len(X)):
        for i in range(X.shape[1]):
            value, below = min(max(X[j, i], knots[j, 0]), knots[j, last]), 0
            for k in range(1, last):  # Counting vectorises, and so beats a binary search.
                below += knots[j, k] <= value
            out[j, i] = (below + (value - knots[j, below]) / (knots[j, below + 1] - knots[j, below] + TINY)) / last
    return out


@compiled
def subtract_distances(rows: Array, landmarks: Array, scales: Array, exponent: Array) -> None:
    """exponent[i, l] −= Σⱼ scaleⱼ √|rowⱼᵢ − landmarkⱼₗ|."""
    total = np.empty(landmarks.shape[1], np.float32)
    for i in range(rows.shape[1]):
        for k in range(len(total)):
            total[k] = 0
        for j in range(len(scales)):
            rank, scale = rows[j, i], np.float32(scales[j])
            for k in range(len(total)):
                total[k] += scale * np.sqrt(abs(rank - landmarks[j, k]))
        for k in range(len(total)):
            exponent[i, k] -= total[k]


@compiled
def weighted_distances(rows: Array, landmarks: Array, weights: Array) -> Array:
    """For each column j, Σᵢₗ weightᵢₗ √|rowⱼᵢ − landmarkⱼₗ|."""
    out = np.zeros(len(rows))
    for i in range(rows.shape[1]):
        for j in range(len(out)):
            rank, total = rows[j, i], np.float32(0)
            for k in range(landmarks.shape[1]):
                total += weights[i, k] * np.sqrt(abs(rank - landmarks[j, k]))
            out[j] += total
    return out
