"""Roots of covariance matrices."""

import numpy as np
from scipy.linalg import lapack

from bayes_svm.arrays import Array


def covariance_root(precision: Array) -> Array:
    """An upper-triangular R with R·Rᵀ = precision⁻¹."""
    factor, failed = lapack.dpotrf(precision)
    if failed:
        # Collinear columns of large scale can round the prior's share of the precision away.
        factor, failed = lapack.dpotrf(precision + np.diag(1e-13 * len(precision) * precision.diagonal()))
    if failed or not np.isfinite(factor.diagonal()).all():
        raise ValueError("The posterior's precision overflows or is singular. Rescale the columns.")
    return lapack.dtrtri(factor)[0]


def sample_moments(points: Array) -> tuple[Array, Array]:
    """The mean of the rows, and a root of their covariance, which may be singular."""
    mean = points.mean(axis=0)
    centred = points - mean
    covariance = centred.T @ centred / len(points)
    return mean, np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-300))
