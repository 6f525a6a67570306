"""The design matrix Φ, whose rows are (φ(xᵢ), 1), as EP, the mode and the sampler use it."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np
from scipy import sparse

from bayes_svm.arrays import JITTER, Array, Matrix, dense, row_blocks, squared_norms
from bayes_svm.linalg import covariance_root, multiplier
from bayes_svm.runtime.parallel import thread_map

SINGLE_WIDTH = 100  # A narrower design is bound by memory, and gains nothing from single precision.
MOST_INFLATION = 1e5  # Of a variance, by collinearity. Single precision's error grows as much, to about 1%.
MOST_SQUARES = 1e20  # Such a sum is still far from overflowing in single precision.
GRAM_BLOCK, GRAM_ROWS = 2**19, 4  # Least cells in a block, and rows for each column, so that summing blocks is cheap.


class Products(Protocol):
    @property
    def width(self) -> int: ...

    def times(self, theta: Array) -> Array:
        """Φ·θ."""

    def transposed_times(self, values: Array) -> Array:
        """Φᵀ·values."""

    def gram(self, weights: Array, diagonal: Array) -> Array:
        """Φᵀ·diag(weights)·Φ + diag(diagonal), for weights that are not negative."""


class Design(Products, Protocol):
    """What EP with a full covariance, the mode and the dense sampler need besides."""

    def spread(self, weights: Array, diagonal: Array) -> tuple[Array, Array]:
        """A root of the Gram matrix's inverse, and `variances(root)`, as closely as an approximation needs them."""

    def variances(self, root: Array) -> Array:
        """The variance of each element of Φ·θ when θ has covariance root·rootᵀ."""

    def subset(self, rows: slice) -> Self: ...

    def dense_rows(self, rows: Array) -> Array: ...


@dataclass(frozen=True)
class DenseDesign:
    values: Array

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @cached_property
    def bounded(self) -> bool:
        return bool(np.vdot(self.values, self.values) < MOST_SQUARES)

    def times(self, theta: Array) -> Array:
        return self.values @ theta

    def transposed_times(self, values: Array) -> Array:
        return values @ self.values

    def gram(self, weights: Array, diagonal: Array, dtype: type[np.floating] = np.float64) -> Array:
        rows, width = np.flatnonzero(weights > 0), len(diagonal)  # Most rows have no curvature, and are not read.

        def of_block(block: slice) -> Array:
            scaled = self.values[rows[block]].astype(dtype, copy=False)
            scaled *= np.sqrt(weights[rows[block], None]).astype(dtype)
            return scaled.T @ scaled

        blocks = row_blocks(len(rows), width, max(GRAM_BLOCK, GRAM_ROWS * width**2))
        return sum(thread_map(of_block, blocks), np.diag(diagonal))

    def spread(self, weights: Array, diagonal: Array) -> tuple[Array, Array]:
        if self.width >= SINGLE_WIDTH and self.bounded:
            gram = self.gram(np.where(weights > JITTER * weights.max(), weights, 0), diagonal, np.float32)
            with suppress(ValueError):
                root = covariance_root(gram)
                if (gram.diagonal() * squared_norms(root)).max() < MOST_INFLATION:
                    return root, self.variances(root.astype(np.float32)).astype(float)
        root = covariance_root(self.gram(weights, diagonal))
        return root, self.variances(root)

    def variances(self, root: Array) -> Array:
        times_root = multiplier(root)

        def of_block(block: slice) -> Array:
            return squared_norms(times_root(self.values[block].astype(root.dtype, copy=False)))

        return np.concatenate(thread_map(of_block, row_blocks(*self.values.shape)))

    def subset(self, rows: slice) -> DenseDesign:
        return DenseDesign(self.values[rows].copy())

    def dense_rows(self, rows: Array) -> Array:
        return self.values[rows]


@dataclass(frozen=True)
class SparseDesign:
    values: sparse.csr_array

    @classmethod
    def with_intercept(cls, Z: Matrix) -> SparseDesign:
        return cls(sparse.hstack([sparse.csr_array(Z), sparse.csr_array(np.ones((Z.shape[0], 1)))], format="csr"))

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def times(self, theta: Array) -> Array:
        return self.values @ theta

    def transposed_times(self, values: Array) -> Array:
        return values @ self.values

    def gram(self, weights: Array, diagonal: Array) -> Array:
        return dense(self.values.T @ (sparse.diags_array(weights) @ self.values)) + np.diag(diagonal)
