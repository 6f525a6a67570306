"""The loss that a row pays at its margin."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import erfcx

from bayes_svm.arrays import Array

FAR = 5.0  # This many sds from the hinge, a row's factor is flat or linear for every purpose here.

type Sites = tuple[Array, Array]  # Row i's factor is replaced by exp(−½ τᵢ margin² + νᵢ margin).


@dataclass(frozen=True)
class Loss(ABC):
    """ℓ = linear·ξ + quadratic·ξ², where the slack ξ is max(0, 1 − margin).

    The mode and the sampler need only the two coefficients, and EP only `matched_sites`.
    """

    name: ClassVar[str]
    linear: ClassVar[float]
    quadratic: ClassVar[float]
    typical_cost: ClassVar[float]  # The C / temperature at which exp(−cost·ℓ) is about as sure as a likelihood.

    def __call__(self, margin: Array) -> Array:
        slack = np.maximum(1 - margin, 0)
        return slack * (self.linear + self.quadratic * slack)

    def slope(self, slack: Array) -> Array:
        """dℓ/dξ."""
        return self.linear + 2 * self.quadratic * slack

    @abstractmethod
    def matched_sites(self, mean: Array, variance: Array, cost: Array) -> Sites:
        """Sites that give each cavity the mean and variance it has under the true factor, exp(−cost·ℓ)."""


class Hinge(Loss):
    name, linear, quadratic, typical_cost = "hinge", 1.0, 0.0, 0.6

    def matched_sites(self, mean: Array, variance: Array, cost: Array) -> Sites:
        sd = np.sqrt(variance)
        z, kink = (mean - 1) / sd, cost * sd
        tau, nu = np.zeros_like(mean), np.where(z < 0, cost, 0)
        near = np.flatnonzero((z < FAR) & (z + kink > -FAR))
        z, kink, mean, variance = z[near], kink[near], mean[near], variance[near]
        safe, violated = _mills_ratio(-z), _mills_ratio(z + kink)
        total = safe + violated
        shrinkage = np.clip(kink / total * (1 - kink * safe * violated / total), 0, 1 - 1e-9)
        tau[near] = shrinkage / (1 - shrinkage) / variance
        nu[near] = tau[near] * mean + cost[near] * violated / total / (1 - shrinkage)
        return tau, nu


class SquaredHinge(Loss):
    """With enough rows the hinge's best f is the sign of 2p − 1, and this one's is 2p − 1 itself."""

    name, linear, quadratic, typical_cost = "squared_hinge", 0.0, 1.0, 0.7

    def matched_sites(self, mean: Array, variance: Array, cost: Array) -> Sites:
        sd, gap, narrowing = np.sqrt(variance), mean - 1, 1 + 2 * cost * variance
        safe, violated = _mills_ratio(-gap / sd), _mills_ratio(gap / sd / np.sqrt(narrowing)) / np.sqrt(narrowing)
        total = safe + violated
        # The first two derivatives, in the cavity's mean, of the logarithm of the factor's average.
        slack = (sd - violated * gap) / total / narrowing
        slope, steepest = 2 * cost * slack, 2 * cost / narrowing
        curvature = np.clip(steepest * (violated / total + slope * gap) + slope**2, 0, steepest)
        kept = 1 - variance * curvature
        return curvature / kept, (curvature * mean + slope) / kept


def _mills_ratio(z: Array) -> Array:
    """The normal's mass beyond z over its density at z. Unlike the mass, it never underflows."""
    return np.sqrt(np.pi / 2) * erfcx(np.maximum(z, -30) / np.sqrt(2))


LOSSES = {loss.name: loss for loss in [Hinge(), SquaredHinge()]}
