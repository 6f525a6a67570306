import numpy as np
from arviz_stats.base import array_stats
from scipy.special import expit

LIMIT = 4.5  # Standard errors. A right sampler exceeds this once in about 150,000 comparisons.


def logistic_rows(rng, rows=120, columns=3, slope=2.5):
    X = rng.standard_normal((rows, columns))
    return X, (rng.random(rows) < expit(slope * X[:, 0] - X[:, 1 % columns] / 2)).astype(int)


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
