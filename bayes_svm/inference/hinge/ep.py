"""Expectation propagation: a Gaussian close to the hinge posterior, and leave-one-out margins for free."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx

from bayes_svm.arrays import Array
from bayes_svm.inference.hinge.mode import central_path
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.inference.linalg import covariance_root

MAX_SWEEPS = 100
FAR = 5.0  # This many sds from the hinge, a row's factor is flat or linear for every purpose here.

type Sites = tuple[Array, Array]  # Row i's factor is replaced by exp(−½ τᵢ margin² + νᵢ margin).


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
    problem: Hinge, *, share: Array | float = 1.0, start: Sites | None = None, tolerance: float | None = None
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
        margin, variance = problem.margins(mean), problem.variances(root)
        kept = np.maximum(1 - share * tau * variance, 1e-9)
        loo_margin, loo_variance = (margin - share * nu * variance) / kept, variance / kept
        new_tau, new_nu = _matched_sites(loo_margin, loo_variance, share * problem.cost)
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


def _matched_sites(mean: Array, variance: Array, cost: Array) -> Sites:
    """Sites that give each cavity the mean and variance it has under the true hinge factor."""
    sd = np.sqrt(variance)
    z, kink = (mean - 1) / sd, cost * sd
    tau, nu = np.zeros_like(mean), np.where(z < 0, cost, 0)
    near = np.flatnonzero((z < FAR) & (z + kink > -FAR))
    z, kink, mean, variance = z[near], kink[near], mean[near], variance[near]
    # The mass on each side of the hinge, over the normal density at z: Mills ratios, which never underflow.
    safe, violated = (np.sqrt(np.pi / 2) * erfcx(x / np.sqrt(2)) for x in (-z, z + kink))
    total = safe + violated
    shrinkage = np.clip(kink / total * (1 - kink * safe * violated / total), 0, 1 - 1e-9)
    tau[near] = shrinkage / (1 - shrinkage) / variance
    nu[near] = tau[near] * mean + cost[near] * violated / total / (1 - shrinkage)
    return tau, nu


def _first_sites(problem: Hinge) -> Sites:
    """A safe start, since EP begun at the prior can diverge."""
    rows, size = problem.design.shape
    sample = slice(None, None, 8)
    if min(np.sum(problem.signs[sample] > 0), np.sum(problem.signs[sample] < 0)) > 100 + 5 * size:
        fewer = Hinge(problem.design[sample].copy(), problem.signs[sample], problem.cost[sample], problem.precision)
        rough = approximate(fewer, tolerance=0.3)
        return _matched_sites(problem.margins(rough.mean), problem.variances(rough.root), problem.cost)
    # At this gap the interior-point method has smoothed the hinge over about one posterior sd.
    for iterate in central_path(problem):
        if iterate.gap + iterate.imbalance < 6 * np.sqrt(rows * size):
            break
    return iterate.curvatures, iterate.forces + iterate.curvatures * problem.margins(iterate.theta)
