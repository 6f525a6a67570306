"""What a fitted trial says about which rows and columns matter."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.tuning.trial import Trial


def landmark_order(curvatures: Array) -> Array:
    """Rows drawn without replacement, in proportion to how much the posterior bends at each.

    A small even share keeps the rest of the data in view. The draw is fixed, so the basis needs no seed.
    """
    importance = curvatures + 0.05 * curvatures.mean() + 1e-300
    return np.argsort(np.random.default_rng(0).exponential(size=len(importance)) / importance)


def column_relevance(trial: Trial) -> Array:
    """The mean squared slope of the RBF decision functions along each column, near their margins."""
    relevance = np.zeros(trial.expansion.rows.Z.shape[1])
    for basis, fit in zip(trial.expansion.bases, trial.fits, strict=True):
        assert basis is not None
        Z = trial.expansion.rows.Z[landmark_order(fit.sites[0])[:500]]
        terms = basis.kernel(Z, basis.landmarks) * (basis.projection @ fit.mean[:-1])
        slopes = basis.kernel.gamma * (terms @ basis.landmarks - terms.sum(axis=1, keepdims=True) * Z)
        relevance += (slopes**2).mean(axis=0)
    return relevance
