"""Coordinates in which a softmax's posterior is nearly normal, however many classes it has."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.sigmoid import Sigmoid
from bayes_svm.models.priors import offset_unit, slope_from

STEP = 1e-4  # Of a finite difference, where first order is all that is wanted.


@dataclass(frozen=True)
class Funnel:
    """The data fix the differences between offsets, which θ gives in a unit that grows with the slope.

    So a steeper slope narrows them all at once. Straight coordinates keep the unit as it is at the `mode`.
    """

    sigmoid: Sigmoid
    mode: Array

    def theta(self, straight: Array) -> tuple[Array, Array]:
        """θ at each point, and the log of the Jacobian."""
        offsets, theta = slice(1, 1 + self.sigmoid.n_offsets), straight.copy()
        narrowing = self._unit(self.mode[0]) / self._unit(straight[:, 0])
        deviations = straight[:, offsets] - self.mode[offsets]
        theta[:, offsets] += (deviations - deviations.mean(axis=1, keepdims=True)) * (narrowing[:, None] - 1)
        return theta, (self.sigmoid.n_offsets - 1) * np.log(narrowing)

    def centre(self, root: Array) -> Array:
        """The mode in straight coordinates, to first order, given a root of the covariance."""
        slope = self.theta(self.mode[None] + STEP * np.eye(1, len(self.mode)))[1][0] / STEP
        return self.mode + slope * root @ root[0]

    def _unit(self, raw_slope: Array) -> Array:
        return offset_unit(slope_from(raw_slope, self.sigmoid.increasing, np))
