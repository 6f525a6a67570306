"""Roots of covariance matrices, and products with them."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from bayes_svm.arrays import JITTER, TINY, Array

PANEL = 128  # Columns: wide enough for BLAS, and narrow enough to skip most of a triangle's zeros.
ROUNDING = 1e-13  # Of a precision's diagonal, for each of its rows.


def covariance_root(precision: Array) -> Array:
    """An upper-triangular R with R·Rᵀ = precision⁻¹."""
    factor, failed = lapack.dpotrf(precision)
    if failed:
        # Collinear columns of large scale can round the prior's share of the precision away.
        factor, failed = lapack.dpotrf(precision + np.diag(ROUNDING * len(precision) * precision.diagonal()))
    if failed or not np.isfinite(factor.diagonal()).all():
        raise ValueError("The posterior's precision overflows or is singular. Rescale the columns.")
    return lapack.dtrtri(factor)[0]


def multiplier(matrix: Array) -> Callable[[Array], Array]:
    """rows ↦ rows·matrix, passing over the zeros of a triangular matrix. BLAS's own routine would hold the GIL."""
    if matrix.shape[1] < 2 * PANEL:
        return lambda rows: rows @ matrix
    panels = [slice(start, start + PANEL) for start in range(0, matrix.shape[1], PANEL)]
    filled = [matrix[:, panel].any(axis=1) for panel in panels]
    spans = [slice(used.argmax(), len(used) - used[::-1].argmax()) for used in filled]

    def multiply(rows: Array) -> Array:
        product = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
        for span, panel in zip(spans, panels, strict=True):
            np.matmul(rows[:, span], matrix[span, panel], out=product[:, panel])
        return product

    return multiply


def sample_moments(points: Array) -> tuple[Array, Array]:
    """The mean of the rows, and a root of their covariance, which may be singular."""
    mean = points.mean(axis=0)
    centred = points - mean
    covariance = centred.T @ centred / len(points)
    return mean, np.linalg.cholesky(covariance + np.diag(JITTER * covariance.diagonal() + TINY))
