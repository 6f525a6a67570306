"""The hinge posterior in coordinates where EP's Gaussian is standard, with rows sorted for exact screening."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.inference.hinge import compiled
from bayes_svm.inference.hinge.ep import Approximation
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.runtime import thread_map


@dataclass(frozen=True)
class Whitened:
    """With θ = mean + root·z,

        log p(z) = constant − ½ Σ priorⱼ zⱼ² + slope·z − Σ kinkᵢ max(0, normalᵢ·z − distanceᵢ).

    Each row's hinge is linear on the side where the mean lies, which `slope` collects, and bends at a plane
    `distance` away. The normals have length 1, so a row counts only if its distance is below ‖z‖.
    Rows beyond `radius` are not stored.
    """

    problem: Hinge
    mean: Array
    root: Array
    radius: float
    constant: float
    prior: Array
    slope: Array
    normals: Array  # (tiles, size, rows in a tile): rows run along the last axis, for SIMD.
    distances: Array  # (tiles, rows in a tile), ascending
    kinks: Array

    @classmethod
    def build(cls, problem: Hinge, fit: Approximation, radius: float = np.inf) -> "Whitened":
        prior, rotation = np.linalg.eigh(fit.root.T * problem.precision @ fit.root)
        root, size = fit.root @ rotation, len(prior)
        gap, sd = 1 - fit.margin, np.sqrt(fit.variance)
        distance = np.abs(gap) / sd
        near = np.flatnonzero(distance < radius)
        near = near[np.argsort(distance[near])]
        width = 128
        padding = -len(near) % width
        rows = np.r_[near, np.zeros(padding, dtype=int)].reshape(-1, width)
        outward = np.where(gap > 0, 1.0, -1.0) * problem.signs / sd
        normals = np.empty((len(rows), size, width))

        def fill(tiles: slice) -> None:
            scaled = problem.design[rows[tiles]] * outward[rows[tiles], None]
            np.matmul(root.T, scaled.transpose(0, 2, 1), out=normals[tiles])

        thread_map(fill, row_blocks(len(rows), size * width))
        return cls(
            problem,
            fit.mean,
            root,
            radius,
            constant=-0.5 * problem.precision @ fit.mean**2 - problem.cost @ np.maximum(gap, 0),
            prior=prior,
            slope=(problem.pull(problem.cost * (gap > 0)) - problem.precision * fit.mean) @ root,
            normals=normals,
            distances=np.r_[distance[near], np.full(padding, 1e30)].reshape(rows.shape),
            kinks=np.r_[problem.cost[near] * sd[near], np.zeros(padding)].reshape(rows.shape),
        )

    @property
    def terms(self) -> tuple[Array, ...]:
        return self.prior, self.slope, self.normals, self.distances, self.kinks

    def theta(self, z: Array) -> Array:
        return self.mean + z @ self.root.T

    def log_density(self, z: Array) -> Array:
        """Exact, at each row of `z`."""
        norms = np.linalg.norm(z, axis=1)
        order = np.argsort(norms)  # Points of like norm read the same rows.
        values = np.empty(len(z))
        for batch in np.array_split(order, len(z) // 96 + 1):
            values[batch] = self.constant + compiled.log_density(z[batch], *self.terms)
        for i in np.flatnonzero(norms > self.radius):
            values[i] = self.problem.log_density(self.theta(z[i]))
        return values
