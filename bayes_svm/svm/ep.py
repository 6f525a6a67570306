"""Expectation propagation: a Gaussian close to the SVM's posterior, and leave-one-out margins for free."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.linalg import covariance_root
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.mode import central_path
from bayes_svm.svm.problem import Problem

MAX_SWEEPS = 100


@dataclass(frozen=True)
class Approximation:
    """θ ~ Normal(mean, root·rootᵀ), with each row's margin under it and with the row left out."""

    mean: Array
    root: Array
    sites: Sites
    margin: Array
    variance: Array
    loo_margin: Array
    loo_variance: Array
    converged: bool


def approximate(
    problem: Problem, *, share: Array | float = 1.0, start: Sites | None = None, tolerance: float | None = None
) -> Approximation:
    """Run parallel EP until an update would move θ by less than `tolerance` sds.

    `share` is the part of each row's weight that counts as one observation, and so is left out.
    `start` takes the sites of a similar problem.
    """
    # A sampler feels the error in every direction at once, so by default more features need a closer fit.
    enough = tolerance or 0.05
    tolerance = tolerance or min(enough, 0.25 / np.sqrt(len(problem.precision)))
    tau, nu = start or _first_sites(problem)
    step, previous, last_change = 0.8, None, np.inf
    for sweep in range(MAX_SWEEPS):
        root = covariance_root(problem.hessian(tau))
        mean = root @ (problem.pull(nu) @ root)
        margin, variance = problem.margins(mean), problem.design.variances(root)
        kept = np.maximum(1 - share * tau * variance, 1e-9)
        loo_margin, loo_variance = (margin - share * nu * variance) / kept, variance / kept
        new_tau, new_nu = problem.loss.matched_sites(loo_margin, loo_variance, share * problem.cost)
        d_tau, d_nu = new_tau / share - tau, new_nu / share - nu
        # What a full update would do, to first order: move the mean, in sds, and rescale the variances.
        shift = problem.pull(d_nu - d_tau * margin) @ root
        fitted = max(float(tau @ variance), 1.0)
        stretch = d_tau @ variance / fitted
        change = np.sqrt(shift @ shift / fitted + stretch**2)
        crawling = last_change / 2 < change < enough  # A posterior that far from Gaussian gains nothing from more.
        if change < tolerance or crawling or sweep == MAX_SWEEPS - 1:
            break
        move = problem.margins(root @ shift) * np.sqrt(tau)
        if previous is not None:
            # Rows that overlap overshoot when all move at once. The secant rule finds the damping that cancels it.
            turn = previous - move
            step = np.clip(step * (previous @ turn) / (turn @ turn + 1e-300), 0.3, 1)
        step = min(step, 3 / change)
        tau, nu, previous, last_change = tau + step * d_tau, nu + step * d_nu, move, change
    return Approximation(mean, root, (tau, nu), margin, variance, loo_margin, loo_variance, change < 0.1)


def _first_sites(problem: Problem) -> Sites:
    """A safe start, since EP begun at the prior can diverge."""
    rows, size = len(problem.signs), len(problem.precision)
    sample = slice(None, None, 8)
    if min(np.sum(problem.signs[sample] > 0), np.sum(problem.signs[sample] < 0)) > 100 + 5 * size:
        rough = approximate(problem.subset(sample), tolerance=0.3)
        margin, variance = problem.margins(rough.mean), problem.design.variances(rough.root)
        return problem.loss.matched_sites(margin, variance, problem.cost)
    # At this gap the interior-point method has smoothed the hinge over about one posterior sd.
    for iterate in central_path(problem):
        if iterate.gap + iterate.imbalance < 6 * np.sqrt(rows * size):
            break
    return iterate.curvatures, iterate.forces + iterate.curvatures * problem.margins(iterate.theta)
