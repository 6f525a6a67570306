"""Expectation propagation: a Gaussian close to the SVM's posterior, and leave-one-out margins for free."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.svm.losses import LEAST_KEPT, Sites
from bayes_svm.svm.mode import central_path
from bayes_svm.svm.problem import Problem

MAX_SWEEPS = 100  # Bounds the time of a fit that will not settle.
TOLERANCE, SETTLED = 0.05, 0.1  # On a sweep's change, in sds: where EP stops, and beyond which it has failed.
MOST_TOTAL_ERROR = 0.25  # In sds, over all directions at once, which is what a sampler feels.
FIRST_DAMPING, LEAST_DAMPING = 0.8, 0.3  # The share of an update that is taken. Less would only crawl.
LONGEST_MOVE = 3  # In sds. Further away, the update's first-order estimate means nothing.
# EP starts from a rough fit to one row in so many, if that leaves each class enough, in all and for each weight.
SAMPLE_EVERY, ROUGH, LEAST_SAMPLE, SAMPLE_EACH = 8, 0.3, 100, 5
SMOOTHED_GAP = 6  # Times √(rows × size). There the interior-point method has smoothed the hinge over about one sd.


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
    converged: bool = False

    @property
    def forces(self) -> Array:
        """How hard each row pulls on its own margin: the SVM's dual variables."""
        return self.sites[1] - self.sites[0] * self.margin


def given_sites(problem: Problem, sites: Sites, share: Array | float) -> Approximation:
    tau, nu = sites
    root, variance = problem.design.spread(tau, problem.precision)
    mean = root @ (problem.pull(nu) @ root)
    margin = problem.margins(mean)
    kept = np.maximum(1 - share * tau * variance, LEAST_KEPT)
    return Approximation(mean, root, sites, margin, variance, (margin - share * nu * variance) / kept, variance / kept)


def matched_sites(problem: Problem, fit: Approximation, share: Array | float) -> Sites:
    """Where a full update would take the sites."""
    tau, nu = problem.loss.matched_sites(fit.loo_margin, fit.loo_variance, share * problem.cost)
    return tau / share, nu / share


def predicted_sites(problem: Problem, fit: Approximation) -> Sites:
    """Sites from a fit to a sample of the rows."""
    return problem.loss.matched_sites(problem.margins(fit.mean), problem.design.variances(fit.root), problem.cost)


def approximate(
    problem: Problem, *, share: Array | float = 1.0, start: Sites | None = None, tolerance: float | None = None
) -> Approximation:
    """Run parallel EP until an update would move θ by less than `tolerance` sds.

    `share` is the part of each row's weight that counts as one observation, and so is left out.
    `start` takes the sites of a similar problem.
    """
    enough = tolerance or TOLERANCE
    tolerance = tolerance or min(enough, MOST_TOTAL_ERROR / np.sqrt(len(problem.precision)))
    tau, nu = start or _first_sites(problem)
    step, previous, last_change = FIRST_DAMPING, None, np.inf
    for sweep in range(MAX_SWEEPS):
        fit = given_sites(problem, (tau, nu), share)
        new_tau, new_nu = matched_sites(problem, fit, share)
        d_tau, d_nu = new_tau - tau, new_nu - nu
        # What a full update would do, to first order: move the mean, in sds, and rescale the variances.
        shift = problem.pull(d_nu - d_tau * fit.margin) @ fit.root
        fitted = max(float(tau @ fit.variance), 1.0)
        stretch = d_tau @ fit.variance / fitted
        change = np.sqrt(shift @ shift / fitted + stretch**2)
        crawling = last_change / 2 < change < enough  # A posterior that far from Gaussian gains nothing from more.
        if change < tolerance or crawling or sweep == MAX_SWEEPS - 1:
            break
        move = problem.margins(fit.root @ shift) * np.sqrt(tau)
        if previous is not None:
            # Rows that overlap overshoot when all move at once. The secant rule finds the damping that cancels it.
            turn = previous - move
            step = np.clip(step * (previous @ turn) / (turn @ turn + TINY), LEAST_DAMPING, 1)
        step = min(step, LONGEST_MOVE / change)
        tau, nu, previous, last_change = tau + step * d_tau, nu + step * d_nu, move, change
    return replace(fit, converged=change < SETTLED)


def _first_sites(problem: Problem) -> Sites:
    """A safe start, since EP begun at the prior can diverge."""
    rows, size = len(problem.signs), len(problem.precision)
    sample = slice(None, None, SAMPLE_EVERY)
    if min(np.sum(problem.signs[sample] > 0), np.sum(problem.signs[sample] < 0)) > LEAST_SAMPLE + SAMPLE_EACH * size:
        return predicted_sites(problem, approximate(problem.subset(sample), tolerance=ROUGH))
    for iterate in central_path(problem):
        if iterate.gap + iterate.imbalance < SMOOTHED_GAP * np.sqrt(rows * size):
            break
    return iterate.curvatures, iterate.forces + iterate.curvatures * problem.margins(iterate.theta)
