import numpy as np
from arviz_stats.base import array_stats
from scipy import sparse
from scipy.special import expit
from sklearn.preprocessing import normalize

from bayes_svm import BayesianRegression
from bayes_svm.features.design import DenseDesign
from bayes_svm.svm.losses import Hinge
from bayes_svm.svm.problem import Hyperparameters, Prior, Problem

B = 2.0  # The intercept's prior sd in `marginals`.
LIMIT = 4.5  # Standard errors. A right sampler exceeds this once in about 150,000 comparisons.


def logistic_rows(rng, rows=120, columns=3, slope=2.5):
    X = rng.standard_normal((rows, columns))
    return X, (rng.random(rows) < expit(slope * X[:, 0] - X[:, 1 % columns] / 2)).astype(int)


def word_rows(rng, rows, columns):
    """Rows of length 1 with about ten words each, some words far commoner than others."""
    frequencies = 1 / np.arange(5, columns + 5)
    used = rng.choice(columns, 10 * rows, p=frequencies / frequencies.sum())
    counts = sparse.csr_array((np.ones(len(used)), (np.repeat(np.arange(rows), 10), used)), (rows, columns))
    X = sparse.csr_array(normalize(counts))
    return X, (rng.random(rows) < expit(X @ rng.normal(0, 3, columns))).astype(int)


def answers(model, X):
    if isinstance(model, BayesianRegression):
        return np.column_stack([model.predict(X), model.predict_interval(X)])
    return np.dstack([model.predict_proba(X), model.predict_proba_interval(X)])


def hinge_problem(X, y, weights, C, temperature, intercept_scale):
    design = DenseDesign(np.column_stack([X, np.ones(len(y))]))
    return Problem.build(design, 2.0 * y - 1, weights, Hyperparameters(C, temperature, Prior(intercept_scale), Hinge()))


def marginals(X, y, C, shift=0.0, power=1, w_scale=1.0):
    """The grids and masses of w and b, zooming in on where the mass is. `shift` adds shift·b to the log density."""
    ranges = [(-12, 12), (-12, 12)]
    for points in (121, 121, 401):
        w, b = (np.linspace(*bounds, points) for bounds in ranges)
        log_p = -((w[:, None] / w_scale) ** 2) / 2 - b**2 / (2 * B**2) + shift * b
        for x, label in zip(X[:, 0], y, strict=True):
            log_p = log_p - C * np.maximum(0, 1 - label * (x * w[:, None] + b)) ** power
        live = log_p > log_p.max() - 25
        spans = ((w, live.any(axis=1)), (b, live.any(axis=0)))
        ranges = [(grid[kept][0] - 2 * np.diff(grid)[0], grid[kept][-1] + 2 * np.diff(grid)[0]) for grid, kept in spans]
    mass = np.exp(log_p - log_p.max())
    return {"w": (w, mass.sum(axis=1)), "b": (b, mass.sum(axis=0))}


def errors(series, expected):
    """How many Monte Carlo standard errors the mean of a (chain, draw) array is from `expected`."""
    series = np.asarray(series, dtype=float)
    return abs(series.mean() - expected) / float(array_stats.mcse(series))


def worst_error(draws, grid, mass):
    """Of the mean, the variance and both 5% tails, against a marginal that has `mass` on an even `grid`."""
    draws, mass = np.asarray(draws), mass / mass.sum()
    mean = mass @ grid
    low, high = np.interp([0.05, 0.95], np.cumsum(mass) - mass / 2, grid)
    return max(
        errors(draws, mean),
        errors((draws - mean) ** 2, mass @ (grid - mean) ** 2),
        errors(draws < low, 0.05),
        errors(draws > high, 0.05),
    )


def difference(first, second):
    """Between the means of two (chain, draw) arrays, in Monte Carlo standard errors."""
    first, second = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    return abs(first.mean() - second.mean()) / np.hypot(array_stats.mcse(first), array_stats.mcse(second))
