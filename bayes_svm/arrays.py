"""Type aliases and small array helpers."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import ndtri

type Array = NDArray[Any]
type Matrix = Array | sparse.csr_array  # Rows that have been checked.
type Table = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix  # Rows as users pass them.
type Column = ArrayLike | pd.Series  # One value for each row, as users pass it.
type Seed = int | np.random.Generator | np.random.RandomState | None

BLOCK_ELEMENTS = 2**18  # 2 MB of floats, which stay in a core's cache.
SAMPLE_ROWS = 2048  # So many rows, in no meaningful order, give a column's quantiles closely enough.
TINY = 1e-300  # Keeps a divisor or a logarithm's argument from 0, and is lost beside any real value.
TINY_SD = TINY**0.5  # The same, for a value that will be squared.
JITTER = 1e-12  # As a share of the largest of some variances or weights, anything less is rounding error.


def row_blocks(rows: int, width: int, elements: int = BLOCK_ELEMENTS, least: int = 16) -> list[slice]:
    """Slices that cover `rows`. They depend on the shape alone, so sums do not vary with the thread count."""
    size = max(elements // max(width, 1), least)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def squared_norms(rows: Matrix) -> Array:
    return np.einsum("ij,ij->i", rows, rows) if isinstance(rows, np.ndarray) else rows.power(2).sum(axis=1)


def dense(values: Matrix) -> Array:
    return values.toarray() if isinstance(values, sparse.sparray | sparse.spmatrix) else values


def with_short_indices(X: sparse.csr_array) -> sparse.csr_array:
    """libsvm and liblinear take no others."""
    return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X, np.int32)), X.shape)


def by_class(scores: Array) -> Array:
    """(rows, classes) from (rows, 1 or classes). Of two classes only the second is scored, and the first has 0."""
    return np.pad(scores, [(0, 0), (max(2 - scores.shape[1], 0), 0)])


def of_every_class(proba: Array) -> Array:
    """(rows, classes, ...) from (rows, 1 or classes, ...). Of two classes only the second's probability is given."""
    return np.concatenate([1 - proba, proba], axis=1) if proba.shape[1] == 1 else proba


def labels_of(signs: Array) -> Array:
    """Class numbers from ±1, of shape (rows,) for two classes and otherwise (rows, classes)."""
    return signs.argmax(axis=1) if signs.ndim > 1 else (signs > 0).astype(int)


def against_the_rest(proba: Array) -> Array:
    """(rows, classes) that sum to 1, from each scored class's probability against the rest."""
    proba = of_every_class(proba) + TINY
    return proba / proba.sum(axis=1, keepdims=True)


@lru_cache(1024)
def even_normals(count: int, seed: int = 0) -> Array:
    """Evenly spaced normal quantiles in a fixed, shuffled order: standard normal draws without the luck."""
    normals = np.random.default_rng(seed).permutation(ndtri((np.arange(count) + 0.5) / count))
    normals.flags.writeable = False
    return normals
