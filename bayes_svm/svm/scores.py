"""The score that the sigmoid reads from an uncertain decision value."""

from dataclasses import replace

import numpy as np

from bayes_svm.arrays import Array, row_blocks, squared_norms
from bayes_svm.features.basis import Basis
from bayes_svm.linalg import multiplier
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem

SPANNED = 1e-6  # A basis that leaves out less of the kernel than this would be the same on any landmarks.
TAG_TOLERANCE = 0.01  # Far above rounding, and seldom met by chance on three normal tags.


def shrinkage(variance: Array) -> Array:
    """The sigmoid reads decision value × shrinkage, so an uncertain value counts for less."""
    return (1 + variance / 2) ** -0.5


def scored(mean: Array, variance: Array) -> Array:
    """The score and the variance of its error, as (2, rows), from those of the decision value."""
    factor = shrinkage(variance)
    return np.array([mean * factor, variance * factor**2])


def leave_groups_out(problem: Problem, fit: Approximation, groups: Array) -> Approximation:
    """`fit`, with each row's left-out margin taken without the sites of its whole group."""
    order, sizes, width = np.argsort(groups, kind="stable"), np.bincount(groups), len(fit.mean)
    margin, variance, forces = fit.margin.copy(), np.empty_like(fit.variance), fit.forces
    for size in np.unique(sizes[sizes > 0]):
        members = order[sizes[groups[order]] == size].reshape(-1, size)
        for block in row_blocks(len(members), size * width):
            rows = members[block]
            whitened = (problem.design.dense_rows(rows.ravel()) @ fit.root).reshape(*rows.shape, width)
            whitened *= problem.signs[rows, None]
            weighted = whitened * fit.sites[0][rows, None]
            # The group's left-out covariance is solved·whitenedᵀ, by whichever of two equal systems is smaller.
            if size <= width:
                solved = np.linalg.solve(np.eye(size) - whitened @ weighted.mT, whitened)
            else:
                solved = np.linalg.solve(np.eye(width) - whitened.mT @ weighted, whitened.mT).mT
            margin[rows] -= (solved @ (whitened.mT @ forces[rows, None]))[..., 0]
            variance[rows] = np.maximum((solved * whitened).sum(axis=2), fit.variance[rows])
    return replace(fit, loo_margin=margin, loo_variance=variance)


def loo_scores(
    problem: Problem, fit: Approximation, basis: Basis | None, residual: Array, exact: tuple[Array, Array] | None = None
) -> Array:
    """Each row's score with the row left out, and its variance, as (2, rows).

    Predictions use the `exact` posterior's mean and covariance root where there are such. EP then supplies only
    the effect of leaving a row out, so that the sigmoid is fitted to the scores it will be given.
    """
    margin, variance = _without_own_landmarks(problem, fit, basis, residual), fit.loo_variance
    if exact is not None:
        margin = margin + problem.margins(exact[0] - fit.mean)
        variance = variance * problem.design.variances(exact[1]) / fit.variance
    return scored(problem.signs * margin, variance + residual)


def _without_own_landmarks(problem: Problem, fit: Approximation, basis: Basis | None, residual: Array) -> Array:
    """The left-out margins, with each row that is a landmark left out of the basis too.

    Landmarks are chosen by their labels, so staying in the basis would let a row vouch for itself. Dropping one is
    conditioning the left-out Gaussian on that landmark's coefficient being 0.
    """
    if basis is None or residual.mean() * problem.precision[0] < SPANNED:
        return fit.loo_margin
    rows = np.argpartition(residual, min(basis.size, len(residual)) - 1)[: basis.size]
    features = problem.design.dense_rows(rows)
    # A row's features are a mixture of the landmarks', and a landmark's is that one alone. Tags show which.
    count = len(basis.projection)
    tags = np.column_stack([np.arange(count), np.random.default_rng(0).standard_normal((count, 3))])
    mixed = features[:, :-1] @ (basis.projection.T @ tags)
    landmarks = np.clip(np.rint(mixed[:, 0]), 0, count - 1).astype(int)
    own = np.abs(mixed - tags[landmarks])[:, 1:].max(axis=1) < TAG_TOLERANCE
    rows, coefficients = rows[own], basis.projection[landmarks[own]]
    whitened, variance = multiplier(fit.root[:-1])(coefficients), fit.variance[rows]
    covariance = np.einsum("ij,ij->i", multiplier(fit.root)(features[own]), whitened)
    slope = problem.signs[rows] * covariance / variance  # Of the coefficient on the margin.
    mean = coefficients @ fit.mean[:-1] + slope * (fit.loo_margin - fit.margin)[rows]
    spread = squared_norms(whitened) + slope**2 * (fit.loo_variance[rows] - variance)
    margin = fit.loo_margin.copy()
    margin[rows] -= slope * fit.loo_variance[rows] * mean / spread
    return margin
