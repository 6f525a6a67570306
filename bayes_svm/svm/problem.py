"""One SVM's posterior as arrays: a loss, a prior and a design matrix."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.features.design import Design, Products
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm.losses import Loss

BLOCK_MARGINS = 2**21  # Enough rows at once for efficient products with thousands of draws.


@dataclass(frozen=True)
class Prior:
    """Independent normals about 0, with every weight on the same scale."""

    intercept_scale: float

    def scales(self, features: int) -> Array:
        """The sd of each element of θ = (w, b) at temperature 1."""
        return np.append(np.ones(features), self.intercept_scale)


@dataclass(frozen=True)
class Hyperparameters:
    """posterior ∝ exp(−(½ Σ (θⱼ / scaleⱼ)² + C Σ weightᵢ loss(marginᵢ)) / temperature)."""

    C: float
    temperature: float
    prior: Prior
    loss: Loss

    @property
    def cost(self) -> float:
        return self.C / self.temperature


@dataclass(frozen=True)
class Problem[D: Products]:
    """log p(θ) = −½ Σ precisionⱼ θⱼ² − Σ costᵢ loss(signᵢ designᵢ·θ), with θ = (w, b)."""

    design: D
    signs: Array
    cost: Array
    precision: Array
    loss: Loss

    @classmethod
    def build(cls, design: D, signs: Array, weights: Array, hyperparameters: Hyperparameters) -> Problem[D]:
        temperature, scales = hyperparameters.temperature, hyperparameters.prior.scales(design.width - 1)
        cost = weights * hyperparameters.cost
        return cls(design, signs, cost, 1 / temperature / scales**2, hyperparameters.loss)

    def subset(self: Problem[Design], rows: slice) -> Problem:
        return replace(self, design=self.design.subset(rows), signs=self.signs[rows], cost=self.cost[rows])

    def margins(self, theta: Array) -> Array:
        return self.signs * self.design.times(theta)

    def pull(self, forces: Array) -> Array:
        """The gradient in θ of a function whose gradient in the margins is `forces`."""
        return self.design.transposed_times(self.signs * forces)

    def log_density(self, theta: Array) -> float:
        return -0.5 * self.precision @ theta**2 - self.cost @ self.loss(self.margins(theta))

    def log_likelihoods(self: Problem[Design], theta: Array) -> Array:
        """The loss's part of the log density, at each row of `theta`."""

        def of_block(block: slice) -> Array:
            margins = self.signs[block, None] * (self.design.dense_rows(np.arange(block.start, block.stop)) @ theta.T)
            return -self.cost[block] @ self.loss(margins)

        return np.sum(thread_map(of_block, row_blocks(len(self.signs), len(theta), BLOCK_MARGINS)), axis=0)

    def hessian(self, curvatures: Array) -> Array:
        """The prior's precision plus Σ curvatureᵢ designᵢ designᵢᵀ."""
        return self.design.gram(curvatures, self.precision)
