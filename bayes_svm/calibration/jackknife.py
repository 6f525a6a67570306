"""A wrapped classifier's own error, from how its folds' models differ on rows that none of them saw."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import TINY, Array, even_normals
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.dilution import error_scale

PROBE_SHARE, LEAST_PROBES, MOST_PROBES = 0.05, 4, 300  # Probes are lost to the folds' training, so are few.
KNOTS, BINS, MOST_ROWS = 3, 8, 10_000
WITH_BIAS = 1.5  # The folds show only a classifier's variance. This allows for some bias, and was set by simulation.
SAME_ROWS = 1e-6  # A spread below this share of one row's is rounding: every fold had the same rows.


@dataclass(frozen=True)
class ScoreErrors:
    """The variance of a score's error, as a function of that score. It needs no fold's model, so a file can hold it."""

    scores: Array  # Rising.
    variances: Array

    @classmethod
    def jackknife(cls, probed: Array, factor: float, density: SigmoidDensity) -> ScoreErrors:
        """From scores of shape (folds, probes, 1 or classes), and their `variance_factor`."""
        mean, deviations = probed.mean(axis=0), probed - probed.mean(axis=0)
        if (classes := probed.shape[2]) > 1:  # A softmax ignores what all classes share.
            deviations = (deviations - deviations.mean(axis=2, keepdims=True)) * np.sqrt(classes / (classes - 1))
        variances = np.mean(deviations**2, axis=0).ravel() * factor
        parts = np.array_split(np.argsort(mean, axis=None), min(KNOTS, mean.size))
        # Each knot has few probes, so it is drawn halfway to the mean of all.
        pooled = WITH_BIAS * np.array([(variances[part].mean() + variances.mean()) / 2 for part in parts])
        errors = cls(np.array([mean.ravel()[part].mean() for part in parts]), pooled)
        density = density.subset(slice(None, None, len(density.labels) // MOST_ROWS + 1))
        by_row = errors.variances_at(density.given_scores).T
        jacobians = np.broadcast_to(np.eye(classes), (len(by_row), classes, classes))
        _, theta, root = locate(density)
        scale = error_scale(density, theta, root, jacobians, by_row)
        return cls(errors.scores, pooled * scale**2 + _misfit(density, theta))

    def variances_at(self, scores: Array) -> Array:
        """As (1 or classes, rows)."""
        return np.interp(scores.T, self.scores, self.variances)

    def draws_at(self, scores: Array, count: int) -> Array:
        """As (1 or classes, rows, draws)."""
        normals = np.array([even_normals(count, k) for k in range(scores.shape[1])])
        return np.sqrt(self.variances_at(scores))[..., None] * normals[:, None]


def _misfit(density: SigmoidDensity, theta: Array) -> float:
    """How far the true curve is from a sigmoid, as a variance of the score: that between bins, beyond chance."""
    scored = slice(-density.sigmoid.n_offsets, None)
    residuals, proba = (part[scored] for part in density.residuals(theta)[1:])
    order, weights = np.argsort(proba, axis=None), np.broadcast_to(density.weights, proba.shape).ravel()
    forces, information = (weights[order] * x.ravel()[order] for x in (residuals, proba * (1 - proba)))
    bins = np.minimum(BINS * np.cumsum(information) / (information.sum() + TINY), BINS - 1).astype(int)
    excess = np.sum(np.bincount(bins, forces) ** 2 / (np.bincount(bins, information) + 1)) - (BINS - 2)
    gain = density.sigmoid.unpack(theta[None])[0][0] / density.sigmoid.scale
    return float(max(excess, 0) / (information.sum() + 1) / gain**2)


def choose_probes(labels: Array, weights: Array, rng: np.random.Generator) -> Array:
    """A few rows of each class that can spare them."""
    order = rng.permutation(np.flatnonzero(weights))
    share, counts = min(PROBE_SHARE, MOST_PROBES / len(order)), np.bincount(labels[order])
    return np.concatenate([order[labels[order] == k][: int(share * count)] for k, count in enumerate(counts)])


def variance_factor(trains: list[Array], rows: int) -> float:
    """From the spread of models that were fitted to `trains`, to the variance of one that was fitted to all the rows.

    It is exact for a mean. For k equal folds it is the jackknife's k − 1.
    """
    sizes = np.array([len(train) for train in trains])
    mean_weights = np.bincount(np.concatenate(trains), np.repeat(1 / sizes, sizes)) / len(trains)
    spread = np.mean(1 / sizes) - mean_weights @ mean_weights
    return 1 / rows / spread if spread > SAME_ROWS / rows**2 else 0.0
