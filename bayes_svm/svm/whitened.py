"""The posterior in coordinates where EP's Gaussian is standard, with rows sorted for exact screening."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array, row_blocks, squared_norms
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm import compiled
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem

TILE = 128  # Rows that are read or passed over together.
NOWHERE = 1e30  # The distance of a tile's padding, which single precision must hold.


@dataclass(frozen=True)
class Whitened:
    """With θ = mean + root·z,

        log p(z) = constant − ½ Σ curvatureⱼ zⱼ² + slope·z − Σ (kinkᵢ uᵢ + bendᵢ uᵢ²),
        uᵢ = max(0, normalᵢ·z − distanceᵢ).

    Each row's loss is a polynomial on the side where the mean lies, which `slope` and `curvature` collect with the
    prior, and changes at a plane `distance` away. The normals have length 1, so a row counts only if its distance
    is below ‖z‖. Rows beyond `radius` are not stored.
    """

    problem: Problem
    mean: Array
    root: Array
    radius: float
    constant: float
    curvature: Array
    slope: Array
    normals: Array  # (tiles, size, rows in a tile): rows run along the last axis, for SIMD.
    distances: Array  # (tiles, rows in a tile), ascending
    kinks: Array
    bends: Array

    @classmethod
    def build(cls, problem: Problem, fit: Approximation, radius: float = np.inf) -> Whitened:
        loss, gap, sd = problem.loss, 1 - fit.margin, np.sqrt(fit.variance)
        paying, side = problem.cost * (gap > 0), np.where(gap > 0, 1.0, -1.0)
        curvature, rotation = np.linalg.eigh(fit.root.T @ problem.hessian(2 * loss.quadratic * paying) @ fit.root)
        root, size = fit.root @ rotation, len(curvature)
        distance = np.abs(gap) / sd
        near = np.flatnonzero(distance < radius)
        near = near[np.argsort(distance[near])]
        padding = -len(near) % TILE
        rows = np.r_[near, np.zeros(padding, dtype=int)].reshape(-1, TILE)
        outward = side * problem.signs / sd
        normals = np.empty((len(rows), size, TILE))

        def fill(tiles: slice) -> None:
            scaled = problem.design.dense_rows(rows[tiles].ravel()).reshape(-1, TILE, size) * outward[rows[tiles], None]
            np.matmul(root.T, scaled.transpose(0, 2, 1), out=normals[tiles])

        def tiled(values: Array, filler: float = 0.0) -> Array:
            return np.r_[values[near], np.full(padding, filler)].reshape(rows.shape)

        thread_map(fill, row_blocks(len(rows), size * TILE))
        return cls(
            problem,
            fit.mean,
            root,
            radius,
            constant=-0.5 * problem.precision @ fit.mean**2 - problem.cost @ loss(fit.margin),
            curvature=curvature,
            slope=(problem.pull(paying * loss.slope(gap)) - problem.precision * fit.mean) @ root,
            normals=normals,
            distances=tiled(distance, filler=NOWHERE),
            kinks=tiled(loss.linear * problem.cost * sd),
            bends=tiled(-side * loss.quadratic * problem.cost * fit.variance),
        )

    @property
    def terms(self) -> tuple[Array, ...]:
        return self.curvature, self.slope, self.normals, self.distances, self.kinks, self.bends

    def theta(self, z: Array) -> Array:
        return self.mean + z @ self.root.T

    def log_density(self, z: Array) -> Array:
        """Exact, at each row of `z`."""
        values = self.constant + compiled.log_density(z, *self.terms)
        for i in np.flatnonzero(squared_norms(z) > self.radius**2) if self.radius < np.inf else ():
            values[i] = self.problem.log_density(self.theta(z[i]))
        return values
