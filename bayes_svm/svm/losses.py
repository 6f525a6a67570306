"""The loss that a row pays at its margin."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import erfcx

from bayes_svm.arrays import Array

FAR = 5.0  # This many sds beyond the hinge, a row's factor is flat for every purpose here.
LEAST_KEPT = 1e-9  # Of a margin's precision or variance, so that rounding never makes one negative.
FARTHEST = 30  # In sds. Not much further, Mills' ratio overflows.

type Sites = tuple[Array, Array]  # Row i's factor is replaced by exp(−½ τᵢ margin² + νᵢ margin).


@dataclass(frozen=True)
class Loss:
    """ℓ = linear·ξ + quadratic·ξ², where the slack ξ is max(0, 1 − margin)."""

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

    def matched_sites(self, mean: Array, variance: Array, cost: Array) -> Sites:
        """Sites that give each cavity the mean and variance it has under the true factor, exp(−cost·ℓ)."""
        near, (slope, curvature) = np.flatnonzero(mean - 1 < FAR * np.sqrt(variance)), np.zeros((2, len(mean)))
        costs = self.linear * cost[near], self.quadratic * cost[near]
        slope[near], curvature[near] = averaged_slopes(mean[near], variance[near], *costs)
        return sites_from(mean, variance, slope, curvature)


class Hinge(Loss):
    name, linear, quadratic, typical_cost = "hinge", 1.0, 0.0, 0.6


class SquaredHinge(Loss):
    """With enough rows the hinge's best f is the sign of 2p − 1, and this one's is 2p − 1 itself."""

    name, linear, quadratic, typical_cost = "squared_hinge", 0.0, 1.0, 0.7


def averaged_slopes(mean: Any, variance: Any, linear: Any, quadratic: Any) -> tuple[Any, Any]:
    """The slope and curvature, in a normal margin's mean, of the log of the average of exp(−linear·ξ − quadratic·ξ²).

    It takes arrays, or single numbers in compiled code.
    """
    sd, gap, narrowing = np.sqrt(variance), mean - 1, 1 + 2 * quadratic * variance
    # The masses on the two sides of the hinge, over the density there.
    safe = mills_ratio(-gap / sd)
    violated = mills_ratio((gap + linear * variance) / sd / np.sqrt(narrowing)) / np.sqrt(narrowing)
    total, if_violated = safe + violated, (linear - 2 * quadratic * gap) / narrowing
    slope = (violated * if_violated + 2 * quadratic * sd / narrowing) / total
    curvature = (2 * quadratic * violated + linear / sd) / total / narrowing - slope * (if_violated - slope)
    return slope, np.minimum(np.maximum(curvature, 0), (1 - LEAST_KEPT) / variance)


def sites_from(mean: Array, variance: Array, slope: Array, curvature: Array) -> Sites:
    kept = 1 - variance * curvature
    return curvature / kept, (curvature * mean + slope) / kept


def mills_ratio(z: Any) -> Any:
    """The normal's mass beyond z over its density at z. Unlike the mass, it never underflows."""
    return np.sqrt(np.pi / 2) * erfcx(np.maximum(z, -FARTHEST) / np.sqrt(2))


LOSSES = {loss.name: loss for loss in [Hinge(), SquaredHinge()]}
