"""The joint mode of the line and sigma, with nu and the prior's learned scales held fixed."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from bayes_svm.arrays import Array
from bayes_svm.linalg import covariance_root
from bayes_svm.models.regression_prior import RegressionPrior
from bayes_svm.models.spectrum import LEAST_VARIANCE

MOST_ROUNDS = 200  # A few dozen are usual.
LOG_SIGMA_BOUNDS = (-40, 10)  # In sds of y: from below rounding error to far above any fit.
EXACT_MODE, ROUGH_MODE = 1e-10, 0.01  # Tolerances on log sigma: for `map_`, and for a sampler's start.


def normal_mode(prior: RegressionPrior, shape: list[float]) -> Array:
    """(intercept, beta, sigma). `shape` holds signal and evenness, if they are learned."""
    spectrum, variances = prior.spectrum, prior.variances(*shape)[:-1]

    def profile(log_sigma: float) -> float:
        variance = np.exp(2 * log_sigma)
        along = np.sum(spectrum.projections**2 / (variance + spectrum.singular**2 * variances))
        return spectrum.weights.sum() * log_sigma + (spectrum.residual / variance + along) / 2 + np.log1p(variance)

    sigma = np.exp(minimize_scalar(profile, bounds=LOG_SIGMA_BOUNDS, method="bounded", options={"xatol": EXACT_MODE}).x)
    along = variances * spectrum.singular * spectrum.projections / (sigma**2 + spectrum.singular**2 * variances)
    return spectrum.in_users_units(np.zeros(1), along[None] @ spectrum.directions, np.array([sigma]))[0]


def student_mode(
    prior: RegressionPrior, design: Array, y: Array, nu: float, variances: Callable[[float], Array], tolerance: float
) -> tuple[Array, float]:
    """The line and sigma, by reweighted least squares on a `design` of a level and the directions.

    `variances` gives the prior's along those, at a given sigma.
    """
    weights, squares = prior.spectrum.weights, (y - np.median(y)) ** 2
    sigma = np.sqrt(np.median(squares)) or 1.0  # The sd would be an outlier's own size.
    for _ in range(MOST_ROUNDS):
        trust = (nu + 1) / (nu + squares / sigma**2)
        weighted = design.T * (weights * trust / sigma**2)
        root = covariance_root(weighted @ design + np.diag(1 / np.append(prior.level_sd**2, variances(sigma))))
        line = root @ (weighted @ y @ root)
        squares, before = (y - design @ line) ** 2, sigma
        sigma = np.sqrt(weights * trust @ squares / (weights.sum() + 2 * sigma**2 / (1 + sigma**2)) + LEAST_VARIANCE)
        if abs(np.log(sigma / before)) < tolerance:
            break
    return line, sigma
