"""The design matrix Φ, whose rows are (φ(xᵢ), 1), as EP, the mode and the sampler use it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayes_svm.arrays import Array, row_blocks, squared_norms
from bayes_svm.runtime.parallel import thread_map


class Design(Protocol):
    @property
    def width(self) -> int: ...

    def times(self, theta: Array) -> Array:
        """Φ·θ."""

    def transposed_times(self, values: Array) -> Array:
        """Φᵀ·values."""

    def gram(self, weights: Array, diagonal: Array) -> Array:
        """Φᵀ·diag(weights)·Φ + diag(diagonal), for weights that are not negative."""

    def variances(self, root: Array) -> Array:
        """The variance of each element of Φ·θ when θ has covariance root·rootᵀ."""

    def subset(self, rows: slice) -> "Design": ...

    def dense_rows(self, rows: Array) -> Array: ...


@dataclass(frozen=True)
class DenseDesign:
    values: Array

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def times(self, theta: Array) -> Array:
        return self.values @ theta

    def transposed_times(self, values: Array) -> Array:
        return values @ self.values

    def gram(self, weights: Array, diagonal: Array) -> Array:
        rows, width = np.flatnonzero(weights > 0), len(diagonal)  # Most rows have no curvature, and are not read.

        def of_block(block: slice) -> Array:
            scaled = self.values[rows[block]]
            scaled *= np.sqrt(weights[rows[block], None])
            return scaled.T @ scaled

        return sum(thread_map(of_block, row_blocks(len(rows), width, max(2**19, 8 * width**2))), np.diag(diagonal))

    def variances(self, root: Array) -> Array:
        blocks = row_blocks(*self.values.shape)
        return np.concatenate(thread_map(lambda block: squared_norms(self.values[block] @ root), blocks))

    def subset(self, rows: slice) -> "DenseDesign":
        return DenseDesign(self.values[rows].copy())

    def dense_rows(self, rows: Array) -> Array:
        return self.values[rows]
