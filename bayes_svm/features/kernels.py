"""Kernels, in scikit-learn's parametrisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, dense, row_blocks, squared_norms

NAMES = ("rbf", "poly", "linear")


@dataclass(frozen=True)
class Kernel:
    """k(x, x′). The RBF kernel is exp(−Σⱼ gammaⱼ (xⱼ − x′ⱼ)²), with one gamma or one for each column."""

    form: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float | Array = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, X: Matrix, landmarks: Matrix) -> Array:
        if callable(self.form):
            values = np.asarray(dense(self.form(X, landmarks)), dtype=float)
            if values.shape != (X.shape[0], landmarks.shape[0]) or not np.isfinite(values).all():
                raise ValueError("kernel(A, B) must return finite values of shape (rows of A, rows of B).")
            return values
        if self.form == "rbf":
            return self._rbf(X, landmarks)
        return self._of_products(_products(X, landmarks))

    def diagonal(self, X: Matrix) -> Array:
        if callable(self.form):
            return np.concatenate([self(X[part], X[part]).diagonal() for part in row_blocks(X.shape[0], 1, 64)])
        return np.ones(X.shape[0]) if self.form == "rbf" else self._of_products(squared_norms(X))

    def _of_products(self, products: Array) -> Array:
        return products if self.form == "linear" else (self.gamma * products + self.coef0) ** self.degree

    def _rbf(self, X: Matrix, landmarks: Matrix) -> Array:
        stretch = np.sqrt(np.broadcast_to(self.gamma, X.shape[1]))
        if not isinstance(landmarks, np.ndarray):
            X, landmarks = sparse.csr_array(X).multiply(stretch).tocsr(), landmarks.multiply(stretch).tocsr()
        else:
            # Expanding the square cancels badly far from the origin, so move the origin into the data.
            origin = np.sort(landmarks[:5], axis=0)[min(len(landmarks), 5) // 2]
            X, landmarks = (dense(X) - origin) * stretch, (landmarks - origin) * stretch
        exponent = _products(X, 2 * landmarks)
        exponent -= squared_norms(X)[:, None]
        exponent -= squared_norms(landmarks)
        return np.exp(np.clip(exponent, -200, 0, out=exponent), out=exponent)


def _products(X: Matrix, landmarks: Matrix) -> Array:
    return dense(cast(Matrix, X @ landmarks.T))
