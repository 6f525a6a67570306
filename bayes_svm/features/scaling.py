"""Column standardisation that respects row weights and shrugs off gross outliers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, row_blocks, squared_norms

FENCE = 20  # A value this many 5–95% ranges outside that range is an outlier, not the column's scale.


@dataclass(frozen=True)
class Scaler:
    """z = (x − centre) / scale. Sparse data is not centred, which would fill it in."""

    centre: Array
    scale: Array

    @classmethod
    def identity(cls, columns: int) -> "Scaler":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fit(cls, X: Matrix, weights: Array) -> "Scaler":
        """The rows must be in no meaningful order, because the first ones set the outlier fence."""
        shares = weights / weights.sum()
        if not isinstance(X, np.ndarray):
            mean, squares = shares @ X, shares @ X.power(2)
            variance = squares - mean**2
            return cls(np.zeros_like(mean), np.sqrt(np.where(variance > 1e-12 * squares, variance, 1)))
        head = np.sort(X[:2048], axis=0)
        low, middle, high = head[[len(head) // 20, len(head) // 2, -1 - len(head) // 20]]
        reach = np.where(high > low, FENCE * (high - low), np.inf)
        mean, squares = np.zeros((2, X.shape[1]))
        for block in row_blocks(*X.shape):
            shifted = np.clip(X[block], low - reach, high + reach)
            shifted -= middle
            mean += shares[block] @ shifted
            squares += shares[block] @ np.square(shifted, out=shifted)
        sd = np.sqrt(np.maximum(squares - mean**2, 0))
        return cls(middle + mean, np.where(sd > 1e-15 * np.abs(middle), sd, 1))

    def transform(self, X: Matrix, overwrite: bool = False) -> Matrix:
        if not isinstance(X, np.ndarray):
            if not self.centre.any():
                return sparse.csr_array(X @ sparse.diags_array(1 / self.scale))
            X = X.toarray()
        out = np.subtract(X, self.centre, out=X if overwrite else None)
        out /= self.scale
        return out

    def invert(self, Z: Matrix) -> Matrix:
        return Z * self.scale + self.centre if isinstance(Z, np.ndarray) else Z @ sparse.diags_array(self.scale)


def scale_of(Z: Matrix, weights: Array) -> float:
    """The columns times the variance of all the cells: the reciprocal of scikit-learn's gamma="scale"."""
    mean = np.average(Z.sum(axis=1), weights=weights) / Z.shape[1]
    return float(np.average(squared_norms(Z), weights=weights) - Z.shape[1] * mean**2) or 1.0


def total_variance(Z: Matrix, weights: Array, centred: bool) -> float:
    """About the mean squared distance of a row from the centre (or the origin), which sets a kernel's width."""
    Z, shares = Z[:2048], weights[:2048] / weights[:2048].sum()
    if centred and not sparse.issparse(Z):
        Z = Z - np.median(Z, axis=0)
    squares = squared_norms(Z)
    return float(shares @ np.minimum(squares, FENCE * np.quantile(squares, 0.9) or np.inf)) or 1.0
