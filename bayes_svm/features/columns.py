"""Between the weights that a linear SVM is sampled in and weights on the user's own columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.features.basis import Basis
from bayes_svm.features.scaling import Scaler


@dataclass(frozen=True)
class Columns:
    """Both sides are (draws, features + 1), with the intercept last."""

    scaler: Scaler
    basis: Basis | None
    temperature: float

    @cached_property
    def _directions(self) -> Array:
        """Orthonormal rows that span the training data."""
        assert self.basis is not None
        return (self.basis.landmarks.T @ self.basis.projection).T

    def from_sampled(self, theta: Array, rng: np.random.Generator | None = None) -> Array:
        """Directions that the data do not reach are drawn from the prior, or without `rng` left at its mode."""
        out = np.zeros((len(theta), len(self.scaler.scale) + 1))
        w = out[:, :-1]
        if self.basis is None:
            w[:] = theta[:, :-1]
        else:
            if rng is not None:
                w[:] = rng.normal(0, np.sqrt(self.temperature), w.shape)
            w += (theta[:, :-1] - w @ self._directions.T) @ self._directions
        w /= self.scaler.scale
        out[:, -1] = theta[:, -1] - w @ self.scaler.centre
        return out

    def to_sampled(self, reported: Array) -> Array:
        w = reported[:, :-1]
        weights = w * self.scaler.scale if self.basis is None else w @ (self._directions * self.scaler.scale).T
        return np.column_stack([weights, reported[:, -1] + w @ self.scaler.centre])
