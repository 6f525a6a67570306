"""Type aliases and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

type Array = NDArray[Any]
type Table = Any  # an array-like, a DataFrame or a SciPy sparse matrix
type Seed = int | np.random.Generator | np.random.RandomState | None

BLOCK_ELEMENTS = 2**18


def row_blocks(rows: int, width: int, elements: int = BLOCK_ELEMENTS) -> list[slice]:
    """Slices that cover `rows`. They depend on the shape alone, so sums do not vary with the thread count."""
    size = max(elements // max(width, 1), 16)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def squared_norms(rows: Table) -> Array:
    return rows.power(2).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def dense(values: Table) -> Array:
    return values.toarray() if sparse.issparse(values) else values


def even_normals(count: int, seed: int = 0) -> Array:
    """Evenly spaced normal quantiles in a fixed, shuffled order: standard normal draws without the luck."""
    return np.random.default_rng(seed).permutation(ndtri((np.arange(count) + 0.5) / count))
