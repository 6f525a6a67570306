"""The default kernel: an RBF kernel on the columns' values, times a rough kernel on their ranks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_svm.arrays import Array, Matrix, dense
from bayes_svm.features.kernels import Kernel

KNOTS, KNOT_ROWS = 65, 20_000  # Ranks are interpolated between quantiles of a sample.
MEAN_ROUGH_DISTANCE = 8 / 15  # Of √|u − u′| for even ranks.
REACH = 0.5  # This far beyond a column's range, as a share of it, the prior's variance has doubled.
USUAL_EXCESS, USUAL_SHARE = 0.1, 0.9  # The most that is added, for that share of ordinary rows.
FARTHEST = 100.0  # In such reaches. By then nothing is known.


@dataclass(frozen=True, kw_only=True)
class LearnedKernel(Kernel):
    """k(x, x′) = exp(−Σⱼ gammaⱼ (xⱼ − x′ⱼ)² − Σⱼ roughnessⱼ √|rankⱼ(x) − rankⱼ(x′)|).

    Ranks are among a column's distinct values, so skew and ties do not matter to them, and their square root lets
    the function jump. With small scales the exponential is nearly linear, and so the function nearly additive.
    """

    roughness: Array
    knots: Array  # (columns, KNOTS): evenly spaced in rank, from the least training value to the greatest.
    leeway: float = 1.0  # Divides the variance that is added beyond the range.

    @classmethod
    def for_rows(cls, Z: Array) -> LearnedKernel:
        """Every column counts alike, and two typical rows are about one unit of each distance apart."""
        head, columns = Z[:KNOT_ROWS], Z.shape[1]
        distinct = [np.unique(column) for column in np.vstack([head, Z.min(axis=0), Z.max(axis=0)]).T]
        even = np.linspace(0, 1, KNOTS)
        knots = np.array([np.interp(even * (len(x) - 1), np.arange(len(x)), x) for x in distinct])
        ordered = np.array([len(x) > 2 for x in distinct])
        # A two-valued column goes by its range, or a rare category would put its rows far from all the others.
        spread = np.where(ordered, head.std(axis=0), np.ptp(knots, axis=1) / 2)
        spread[spread == 0] = 0.5
        return cls("learned", 1 / (columns * spread**2), roughness=ordered / columns, knots=knots, leeway=_leeway(head))

    def diagonal(self, X: Matrix) -> Array:
        """Beyond the range of the training rows the function may bend, and no data limits how far."""
        low, high = self.knots[:, 0], self.knots[:, -1]
        squares = _squared_reaches(np.maximum(dense(X) - high, low - dense(X)), high - low)
        return 1 + np.einsum("ij,ij->i", squares, squares) / self.leeway

    def scaled(self, gamma_factor: float | Array, roughness_factor: float | Array) -> Self:
        return replace(self, gamma=self.gamma * gamma_factor, roughness=self.roughness * roughness_factor)

    def gradient(self, X: Matrix, landmarks: Matrix, values: Array, weights: Array) -> Array:
        from bayes_svm.features.rough import weighted_distances

        gradient, terms = super().gradient(X, landmarks, values, weights), (weights * values).astype(np.float32)
        distances = weighted_distances(self._ranks(X), self._ranks(landmarks), terms)
        gradient[1, self._rough] = -self.roughness[self._rough] * distances
        return gradient

    def mean_distances(self, rows: Matrix) -> Array:
        """Each column's part of the exponent, averaged over pairs of `rows`, as (smooth and rough, columns)."""
        return np.array([2 * self.gamma * dense(rows).var(axis=0), MEAN_ROUGH_DISTANCE * self.roughness])

    def _exponent(self, X: Matrix, landmarks: Matrix) -> Array:
        from bayes_svm.features.rough import subtract_distances

        exponent = super()._exponent(X, landmarks)
        subtract_distances(self._ranks(X), self._ranks(landmarks), self.roughness[self._rough], exponent)
        return exponent

    @cached_property
    def _rough(self) -> Array:
        return np.flatnonzero(self.roughness)

    def _ranks(self, X: Matrix) -> Array:
        from bayes_svm.features.rough import ranks

        return ranks(np.ascontiguousarray(dense(X).T[self._rough]), self.knots[self._rough])


def _squared_reaches(beyond: Array, spans: Array) -> Array:
    beyond /= np.where(spans > 0, REACH * spans, np.inf)
    return np.square(np.clip(beyond, 0, FARTHEST, out=beyond), out=beyond)


def _leeway(Z: Array) -> float:
    """With many columns and few rows, any new row is beyond the range in some. Left-out rows show by how much."""
    added = np.zeros(len(Z))
    for values in (Z, -Z):
        second, first = np.partition(values, -2, axis=0)[-2:]
        squares = _squared_reaches(first - second, second - values.min(axis=0))
        added += np.bincount(values.argmax(axis=0), squares**2, len(Z))
    return max(float(np.quantile(added, USUAL_SHARE)) / USUAL_EXCESS, 1.0)
