"""The exact mode of the hinge posterior, which is the ordinary SVM, by a primal-dual interior-point method.

The number of steps barely depends on C or the columns' scales, and the duality gap certifies the result.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.inference.linalg import covariance_root


class Iterate(NamedTuple):
    """The mode of a smoothed hinge, with the slope and curvature of that hinge at each row."""

    theta: Array
    forces: Array
    curvatures: Array
    gap: float
    imbalance: float  # How far the forces are from balancing the prior, in the log density's units.


def find_mode(problem: Hinge, tolerance: float = 1e-9) -> Array:
    for iterate in central_path(problem):
        if iterate.gap + iterate.imbalance < tolerance * abs(problem.log_density(iterate.theta)):
            return iterate.theta
    raise ValueError("The SVM's mode was not found. Standardize the columns or lower C.")


def central_path(problem: Hinge) -> Iterator[Iterate]:
    """Mehrotra's predictor-corrector steps."""
    rows = len(problem.signs)
    theta = np.zeros(len(problem.precision))
    # Row 0 is the constraint margin + loss ≥ 1 and row 1 is loss ≥ 0; the two duals sum to the cost.
    slack, dual = np.array([np.ones(rows), np.full(rows, 2.0)]), np.array([problem.cost / 2] * 2)
    for _ in range(200):
        residual = problem.pull(dual[0]) - problem.precision * theta
        gap = (slack * dual).sum()
        curvatures = 1 / (slack / dual).sum(axis=0)
        root = covariance_root(problem.hessian(curvatures))
        yield Iterate(theta, dual[0], curvatures, gap, np.sum((residual @ root) ** 2))
        # The first pass aims at the optimum; the second corrects it and keeps clear of the boundary.
        target = -slack * dual
        for corrected in (False, True):
            drive = target[0] / dual[0] - target[1] / dual[1]
            d_theta = root @ ((residual + problem.pull(curvatures * drive)) @ root)
            d_dual = np.outer([1, -1], curvatures * (drive - problem.margins(d_theta)))
            d_slack = (target - slack * d_dual) / dual
            step = 1 / max(1.0, -1.005 * (d_slack / slack).min(), -1.005 * (d_dual / dual).min())
            if not corrected:
                reached = ((slack + step * d_slack) * (dual + step * d_dual)).sum()
                target = target - d_slack * d_dual + (reached / gap) ** 3 * gap / (2 * rows)
        theta, slack, dual = theta + step * d_theta, slack + step * d_slack, dual + step * d_dual
