"""The score that the sigmoid reads from an uncertain decision value."""

from dataclasses import replace

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem


def shrinkage(variance: Array) -> Array:
    """The sigmoid reads decision value × shrinkage, so an uncertain value counts for less."""
    return (1 + variance / 2) ** -0.5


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
    problem: Problem, fit: Approximation, residual: Array, exact: tuple[Array, Array] | None = None
) -> Array:
    """Each row's score with the row left out.

    Predictions use the `exact` posterior's mean and covariance root where there are such. EP then supplies only
    the effect of leaving a row out, so that the sigmoid is fitted to the scores it will be given.
    """
    margin, variance = fit.loo_margin, fit.loo_variance
    if exact is not None:
        margin = margin + problem.margins(exact[0] - fit.mean)
        variance = variance * problem.design.variances(exact[1]) / fit.variance
    return problem.signs * margin * shrinkage(variance + residual)
