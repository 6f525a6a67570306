"""EP with a Gaussian that treats the weights as independent, in time and memory proportional to the non-zeros.

Each cell has a site. Unlike a diagonal correction at the mode, the cavities then give honest left-out margins.
"""

from dataclasses import replace

import numpy as np

from bayes_svm.arrays import TINY, Array
from bayes_svm.features.design import SparseDesign
from bayes_svm.runtime.scope import report
from bayes_svm.svm.ep import MAX_SWEEPS, SETTLED, TOLERANCE, Approximation
from bayes_svm.svm.losses import sites_from
from bayes_svm.svm.problem import Problem
from bayes_svm.svm.sparse import compiled

CLOSER = 3  # Than dense EP goes, since a sweep is cheap.
LEAST_SHRINKING = 0.05  # Moves that shrink more slowly are taken to shrink by this share, or EP might never stop.


def approximate_sparse(
    problem: Problem[SparseDesign],
    *,
    share: Array | float = 1.0,
    start: Approximation | None = None,
    tolerance: float | None = None,
    groups: Array | None = None,
) -> Approximation:
    """As `approximate`, but `root` holds only the weights' sds. `start` is a fit to the same rows."""
    X, loss, share = problem.design.values, problem.loss, np.broadcast_to(share, problem.cost.shape).copy()
    matrix, cost = (X.data, X.indices, X.indptr), share * problem.cost
    rows = problem.signs, loss.linear * cost, loss.quadratic * cost, share
    sites, totals = np.zeros((X.nnz, 2), np.float32), np.column_stack([problem.precision, 0 * problem.precision])
    cavities = margin, variance, slope, curvature = np.zeros((4, len(cost)))
    if start is not None:
        curvatures = start.sites[0] * start.variance / start.loo_variance
        compiled.start_sites(matrix, curvatures, problem.signs * start.forces, start.mean, sites, totals)
        margin[:] = start.loo_margin
    change = np.inf
    for _ in range(MAX_SWEEPS):
        before, last_change = margin.copy(), change
        compiled.sweep(matrix, rows, sites, totals, cavities)
        report("Tuning")
        # How far the left-out margins moved, in their own sds, where that matters.
        change = float(curvature @ (margin - before) ** 2 / (curvature @ variance + TINY)) ** 0.5
        # The moves still to come shrink about geometrically.
        if change <= (tolerance or TOLERANCE) / CLOSER * max(1 - change / last_change, LEAST_SHRINKING):
            break
    tau, nu = sites_from(margin, variance, slope, curvature)
    fit = Approximation(
        mean=totals[:, 1] / totals[:, 0],
        root=totals[:, 0] ** -0.5,
        sites=(tau / share, nu / share),
        margin=margin + variance * slope,
        variance=variance * (1 - variance * curvature),
        loo_margin=margin,
        loo_variance=variance,
        converged=change < SETTLED,
    )
    return fit if groups is None else _leave_groups_out(problem, fit, sites, totals, groups)


def _leave_groups_out(
    problem: Problem[SparseDesign], fit: Approximation, sites: Array, totals: Array, groups: Array
) -> Approximation:
    X = problem.design.values
    row = np.repeat(np.arange(len(groups)), np.diff(X.indptr))
    pair = np.unique(groups[row].astype(np.int64) * X.shape[1] + X.indices, return_inverse=True)[1]
    tau, nu = (totals[X.indices, part] - np.bincount(pair, sites[:, part])[pair] for part in (0, 1))
    margin, variance = np.bincount(row, X.data * nu / tau), np.bincount(row, X.data**2 / tau)
    return replace(fit, loo_margin=problem.signs * margin, loo_variance=variance)
