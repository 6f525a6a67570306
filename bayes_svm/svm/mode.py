"""The exact mode of the posterior, which is the ordinary SVM, by a primal-dual interior-point method.

The number of steps barely depends on C or the columns' scales, and the duality gap certifies the result.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.linalg import covariance_root
from bayes_svm.svm.problem import Problem


class Iterate(NamedTuple):
    """The mode under a smoothed loss, with the slope and curvature of that loss at each row."""

    theta: Array
    forces: Array
    curvatures: Array
    gap: float
    imbalance: float  # How far the forces are from balancing the prior, in the log density's units.


RELATIVE_GAP = 1e-9  # Of the objective: a certificate that the mode is exact to rounding.
MOST_STEPS = 200  # A few dozen are usual.
CLEARANCE = 1.005  # A step stops short of the boundary by this factor.


class ModeNotFoundError(ValueError):
    def __init__(self, message: str = "The SVM's mode was not found. Standardize the columns or lower C.") -> None:
        super().__init__(message)


def find_mode(problem: Problem) -> Array:
    for iterate in central_path(problem):
        if iterate.gap + iterate.imbalance < RELATIVE_GAP * abs(problem.log_density(iterate.theta)):
            return iterate.theta
    raise ModeNotFoundError


def central_path(problem: Problem) -> Iterator[Iterate]:
    """Mehrotra's predictor-corrector steps."""
    rows = len(problem.signs)
    theta = np.zeros(len(problem.precision))
    # Row 0 is the constraint margin + ξ ≥ 1 and row 1 is ξ ≥ 0; the two duals sum to cost × the loss's slope at ξ.
    slack = np.array([np.ones(rows), np.full(rows, 2.0)])
    dual = np.array([problem.cost * problem.loss.slope(slack[1]) / 2] * 2)
    stiffness = 2 * problem.loss.quadratic * problem.cost
    for _ in range(MOST_STEPS):
        residual = problem.pull(dual[0]) - problem.precision * theta
        gap = (slack * dual).sum()
        compliance = slack / dual
        yielding = 1 / (1 + stiffness * compliance[1])  # The part of its step that a quadratic loss leaves ξ.
        curvatures = 1 / (compliance[0] + yielding * compliance[1])
        root = covariance_root(problem.hessian(curvatures))
        yield Iterate(theta, dual[0], curvatures, gap, np.sum((residual @ root) ** 2))
        # The first pass aims at the optimum; the second corrects it and keeps clear of the boundary.
        target = -slack * dual
        for corrected in (False, True):
            drive = target[0] / dual[0] - yielding * target[1] / dual[1]
            d_theta = root @ ((residual + problem.pull(curvatures * drive)) @ root)
            d_force = curvatures * (drive - problem.margins(d_theta))
            d_xi = yielding * (target[1] / dual[1] + compliance[1] * d_force)
            d_dual = np.array([d_force, stiffness * d_xi - d_force])
            d_slack = (target - slack * d_dual) / dual
            step = 1 / max(1.0, -CLEARANCE * (d_slack / slack).min(), -CLEARANCE * (d_dual / dual).min())
            if not corrected:
                reached = ((slack + step * d_slack) * (dual + step * d_dual)).sum()
                target = target - d_slack * d_dual + (reached / gap) ** 3 * gap / (2 * rows)
        theta, slack, dual = theta + step * d_theta, slack + step * d_slack, dual + step * d_dual
