"""The hinge posterior as arrays."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks, squared_norms
from bayes_svm.runtime import thread_map


@dataclass(frozen=True)
class Hinge:
    """log p(θ) = −½ Σ precisionⱼ θⱼ² − Σ costᵢ max(0, 1 − signᵢ designᵢ·θ), with θ = (w, b)."""

    design: Array  # (rows, features + 1): the last column is ones
    signs: Array
    cost: Array
    precision: Array

    @classmethod
    def build(
        cls, design: Array, signs: Array, weights: Array, C: float, temperature: float, intercept_scale: float
    ) -> "Hinge":
        precision = np.full(design.shape[1], 1 / temperature)
        precision[-1] /= intercept_scale**2
        return cls(design, signs, weights * (C / temperature), precision)

    def margins(self, theta: Array) -> Array:
        return self.signs * (self.design @ theta)

    def pull(self, forces: Array) -> Array:
        """The gradient in θ of a function whose gradient in the margins is `forces`."""
        return (self.signs * forces) @ self.design

    def log_density(self, theta: Array) -> float:
        return -0.5 * self.precision @ theta**2 - self.cost @ np.maximum(1 - self.margins(theta), 0)

    def hessian(self, curvatures: Array) -> Array:
        """The prior's precision plus Σ curvatureᵢ designᵢ designᵢᵀ, reading only the rows that count."""
        rows = np.flatnonzero(curvatures > 0)

        def gram(block: slice) -> Array:
            scaled = self.design[rows[block]]
            scaled *= np.sqrt(curvatures[rows[block], None])
            return scaled.T @ scaled

        width = len(self.precision)
        blocks = row_blocks(len(rows), width, max(2**19, 8 * width**2))
        return sum(thread_map(gram, blocks), np.diag(self.precision))

    def variances(self, root: Array) -> Array:
        """Each margin's variance when θ has covariance root·rootᵀ."""
        blocks = row_blocks(*self.design.shape)
        return np.concatenate(thread_map(lambda block: squared_norms(self.design[block] @ root), blocks))
