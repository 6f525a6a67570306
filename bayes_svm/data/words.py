"""Telling a matrix of words, or of anything else of which each row has a few, from a table."""

import numpy as np

from bayes_svm.arrays import Array, Matrix

FEWEST_COLUMNS = 300  # With fewer, the methods for a table are affordable.
MOST_DENSITY = 0.1
FILLED = 0.9  # A column with a value in more of the rows than this is a measurement.
MOST_MEASURED = 0.25  # Of the non-zeros. With more, it may be a table with some one-hot columns.
FEWEST_VARIED = 100  # A one-hot column has one non-zero value. So many columns that have several are words.
ROUNDING = 1e-9  # Of a sum of squares.


def holds_words(X: Matrix) -> bool:
    """It goes by the values, so a dense copy gets the same answer."""
    rows, columns = X.shape
    if columns <= FEWEST_COLUMNS:
        return False
    counts = column_counts(X)
    cells, measured = counts.sum(), counts[counts > FILLED * rows].sum()
    # Each column that is used at all has one cell, which with few rows would pass for density.
    if cells - np.count_nonzero(counts) >= MOST_DENSITY * rows * columns:
        return False
    return bool(measured < MOST_MEASURED * cells or _varies(X, counts)[counts <= FILLED * rows].sum() > FEWEST_VARIED)


def _varies(X: Matrix, counts: Array) -> Array:
    """Whether each column's non-zeros differ."""
    return ~np.isclose(counts * (X * X).sum(axis=0), X.sum(axis=0) ** 2, rtol=ROUNDING, atol=0)


def column_counts(X: Matrix) -> Array:
    if isinstance(X, np.ndarray):
        return np.count_nonzero(X, axis=0)
    return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
