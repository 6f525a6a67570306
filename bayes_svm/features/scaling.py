"""Column standardisation that respects row weights and shrugs off gross outliers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_svm.arrays import JITTER, SAMPLE_ROWS, Array, Matrix, row_blocks, squared_norms
from bayes_svm.data.words import FILLED, column_counts

ONE_UNIT = 5  # Columns whose sds mostly differ by less than this factor are taken to share a unit.
LARGE_WORD = 5  # Times the typical size of a non-zero.
FENCE = 20  # A value this many 5–95% ranges outside that range is an outlier, not the column's scale.
OUTER, LOW, HIGH = 0.05, 0.1, 0.9  # Quantiles: the first starts that range, and the others span "most".
CONSTANT = 1e-15  # An sd below this share of the values is their rounding.


@dataclass(frozen=True)
class Scaler:
    """z = (x − centre) / scale. Sparse data is not centred, which would fill it in."""

    centre: Array
    scale: Array

    @classmethod
    def identity(cls, columns: int) -> Scaler:
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fit(cls, X: Matrix, weights: Array) -> Scaler:
        """The rows must be in no meaningful order, because the first ones set the outlier fence."""
        shares = weights / weights.sum()
        if not isinstance(X, np.ndarray):
            mean, squares = shares @ X, shares @ X.power(2)
            variance = squares - mean**2
            return cls(np.zeros_like(mean), np.sqrt(np.where(variance > JITTER * squares, variance, 1)))
        head = np.sort(X[:SAMPLE_ROWS], axis=0)
        low, middle, high = head[[int(OUTER * len(head)), len(head) // 2, -1 - int(OUTER * len(head))]]
        reach = np.where(high > low, FENCE * (high - low), np.inf)
        mean, squares = np.zeros((2, X.shape[1]))
        for block in row_blocks(*X.shape):
            shifted = np.clip(X[block], low - reach, high + reach)
            shifted -= middle
            mean += shares[block] @ shifted
            squares += shares[block] @ np.square(shifted, out=shifted)
        sd = np.sqrt(np.maximum(squares - mean**2, 0))
        return cls(middle + mean, np.where(sd > CONSTANT * np.abs(middle), sd, 1))

    @classmethod
    def of_words(cls, X: sparse.csr_array, weights: Array) -> Scaler:
        """A rare word divided by its sd would outweigh all the others, so words are left as they are.

        A measurement among them is standardised, and any column of far larger values shrunk, to a word's size.
        """
        counts = column_counts(X)
        sizes = np.sqrt(np.bincount(X.indices, X.data**2, len(counts)) / np.maximum(counts, 1))
        typical = np.median(sizes[counts > 0])
        centre, scale = np.zeros(len(counts)), np.maximum(sizes / (LARGE_WORD * typical), 1)
        if len(measured := np.flatnonzero(counts > FILLED * X.shape[0])):
            standard = cls.fit(X[:, measured].toarray(), weights)
            centre[measured], scale[measured] = standard.centre, standard.scale / typical
        return cls(centre, scale)

    def pooled(self) -> Scaler:
        """For thousands of columns in one unit, such as genes: with few rows, the quietest are not to be magnified."""
        low, middle, high = np.quantile(self.scale, [LOW, 0.5, HIGH])
        return Scaler(self.centre, (self.scale + middle) / 2) if high < ONE_UNIT * low else self

    @cached_property
    def is_identity(self) -> bool:
        return bool((self.scale == 1).all() and not self.centre.any())

    @property
    def changes_most(self) -> bool:
        return bool(np.mean((self.scale != 1) | (self.centre != 0)) > 0.5)

    def transform(self, X: Matrix, overwrite: bool = False) -> Matrix:
        if not isinstance(X, np.ndarray):
            if self.is_identity:
                return X
            if 2 * np.count_nonzero(self.centre) < len(self.centre):
                return sparse.csr_array((X - _in_every_row(self.centre, X)) @ sparse.diags_array(1 / self.scale))
            X = X.toarray()
        out = np.subtract(X, self.centre, out=X if overwrite else None)
        out /= self.scale
        return out

    def invert(self, Z: Matrix) -> Matrix:
        if isinstance(Z, np.ndarray):
            return Z * self.scale + self.centre
        return Z @ sparse.diags_array(self.scale) + _in_every_row(self.centre, Z)


def _in_every_row(values: Array, like: Matrix) -> sparse.csr_array:
    return sparse.csr_array(np.ones((like.shape[0], 1))) @ sparse.csr_array(values[None])


def scale_of(Z: Matrix, weights: Array) -> float:
    """The columns times the variance of all the cells: the reciprocal of scikit-learn's gamma="scale"."""
    mean = np.average(Z.sum(axis=1), weights=weights) / Z.shape[1]
    return float(np.average(squared_norms(Z), weights=weights) - Z.shape[1] * mean**2) or 1.0


def total_variance(Z: Matrix, weights: Array, centred: bool) -> float:
    """About the mean squared distance of a row from the centre (or the origin), which sets a kernel's width."""
    Z, weights = Z[:SAMPLE_ROWS], weights[:SAMPLE_ROWS]
    shares = weights / weights.sum()
    if centred and not sparse.issparse(Z):
        Z = Z - np.median(Z, axis=0)
    squares = squared_norms(Z)
    return float(shares @ np.minimum(squares, FENCE * np.quantile(squares, HIGH) or np.inf)) or 1.0
