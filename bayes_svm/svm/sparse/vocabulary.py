"""Leaving a row out of the vocabulary too.

A vectoriser drops the words that it has not seen, and may then scale what is left to length 1. A training row keeps
its own words, so left-out scores would be weaker than new rows' are, and the sigmoid far too steep.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, squared_norms

MOST_UNUSED = 0.02  # Columns that no row uses, for each that one does. With more, the vocabulary came from elsewhere.
NOTHING_LEFT = 1e-4  # Of a row's squared length: rounding, in single precision.


@dataclass(frozen=True)
class OwnWords:
    """Of each row: the sum of squares of the words that only it, or its group, has; and what dropping them does."""

    squares: Array
    growth: Array  # Of the other words' squares.

    @classmethod
    def of(cls, X: sparse.csr_array, groups: Array | None) -> OwnWords:
        count = X.shape[0]
        members = sparse.csr_array((np.ones(count), (np.arange(count) if groups is None else groups, np.arange(count))))
        users = np.bincount((members @ abs(X)).indices, minlength=X.shape[1])
        if np.sum(users == 0) > MOST_UNUSED * np.sum(users == 1):
            return cls(np.zeros(count), np.ones(count))
        squares, lengths = X.power(2) @ (users == 1), squared_norms(X)
        if not np.allclose(lengths[lengths > 0], 1):
            return cls(squares, np.ones(count))
        left = lengths - squares
        return cls(squares, np.divide(1, left, out=np.zeros(count), where=left > NOTHING_LEFT))

    def dropped(self, moments: tuple[Array, Array], intercept: tuple[float, float], prior_variance: float) -> Array:
        """The left-out mean and variance of f without those words, whose weights then have their prior."""
        of_words = np.maximum(moments[1] - intercept[1] - prior_variance * self.squares, 0)
        mean = intercept[0] + (moments[0] - intercept[0]) * np.sqrt(self.growth)
        return np.array([mean, intercept[1] + of_words * self.growth])
