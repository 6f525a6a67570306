"""The classical kernels, in scikit-learn's parametrisation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, dense, squared_norms
from bayes_svm.data.checks import check_count, check_positive

NAMES = ("auto", "rbf", "poly", "linear", "precomputed")
LEAST_EXPONENT = -200  # Underflow is slow, and the gradient needs the kernel's logarithm.
CENTRING_ROWS = 5  # Their median is inside the data even if two are strays.


@dataclass(frozen=True)
class Kernel:
    """k(x, x′). The RBF kernel is exp(−Σⱼ gammaⱼ (xⱼ − x′ⱼ)²), with one gamma or one for each column."""

    form: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float | Array = 1.0
    degree: int = 3
    coef0: float = 1.0

    def __call__(self, X: Matrix, landmarks: Matrix) -> Array:
        if self.form in ("linear", "poly"):
            return self._of_products(_products(X, landmarks))
        exponent = self._exponent(X, landmarks)
        return np.exp(np.clip(exponent, LEAST_EXPONENT, 0, out=exponent), out=exponent)

    def diagonal(self, X: Matrix) -> Array:
        return self._of_products(squared_norms(X)) if self.form in ("linear", "poly") else np.ones(X.shape[0])

    def as_landmarks(self, rows: Matrix) -> Matrix:
        """What must be kept of training rows to evaluate the kernel against them."""
        return rows

    def scaled(self, gamma_factor: float | Array, roughness_factor: float | Array) -> Self:
        return replace(self, gamma=self.gamma * gamma_factor)

    def gradient(self, X: Matrix, landmarks: Matrix, values: Array, weights: Array) -> Array:
        """Of Σ weights·values in the logarithms of the two factors of `scaled`, as (2, columns or 1)."""
        if self.form == "poly":
            products = self.gamma * _products(X, landmarks)
            by_gamma = np.vdot(weights, self.degree * products * (products + self.coef0) ** (self.degree - 1))
        elif np.ndim(self.gamma) == 0:
            by_gamma = np.vdot(weights * values, np.log(values))
        else:
            X, landmarks = self._stretched(X, landmarks)
            terms = weights * values
            crossed = np.einsum("ij,ij->j", terms.T @ dense(X), dense(landmarks))
            by_gamma = 2 * crossed - terms.sum(axis=1) @ X**2 - terms.sum(axis=0) @ landmarks**2
        return np.outer([1, 0], by_gamma)

    def _of_products(self, products: Array) -> Array:
        return products if self.form == "linear" else (self.gamma * products + self.coef0) ** self.degree

    def _exponent(self, X: Matrix, landmarks: Matrix) -> Array:
        X, landmarks = self._stretched(X, landmarks)
        exponent = _products(X, 2 * landmarks)
        exponent -= squared_norms(X)[:, None]
        exponent -= squared_norms(landmarks)
        return exponent

    def _stretched(self, X: Matrix, landmarks: Matrix) -> tuple[Matrix, Matrix]:
        stretch = np.sqrt(np.broadcast_to(self.gamma, X.shape[1]))
        if not isinstance(landmarks, np.ndarray):
            return sparse.csr_array(X).multiply(stretch).tocsr(), landmarks.multiply(stretch).tocsr()
        # Expanding the square cancels badly far from the origin, so move the origin into the data.
        origin = np.sort(landmarks[:CENTRING_ROWS], axis=0)[min(len(landmarks), CENTRING_ROWS) // 2]
        return (dense(X) - origin) * stretch, (landmarks - origin) * stretch


def check_kernel_options(gamma: float | str | None, degree: int, coef0: float, basis_size: int | None) -> None:
    if gamma is not None and not (isinstance(gamma, str) and gamma == "scale"):
        check_positive(gamma=gamma)
    check_count(1, degree=degree, basis_size=1 if basis_size is None else basis_size)
    if not coef0 >= 0:
        raise ValueError(f"coef0 must not be negative, or the kernel is no covariance; got {coef0!r}.")


def _products(X: Matrix, landmarks: Matrix) -> Array:
    return dense(cast(Matrix, X @ landmarks.T))
