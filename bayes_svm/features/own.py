"""Kernels that the user brings, as a function or as a precomputed matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_svm.arrays import Array, Matrix, dense, row_blocks
from bayes_svm.data.training import RowMap
from bayes_svm.features.kernels import Kernel

CHECKED_ROWS = 300  # The check's cost goes as the cube of this.
ROUNDING = 1e-5  # Of the largest eigenvalue or entry. Kernels are often computed in single precision.
DIAGONAL_ROWS = 64  # A function gives whole matrices, so the diagonal is read from small ones.


@dataclass(frozen=True, kw_only=True)
class OwnKernel(Kernel):
    """The user's function. Given an `anchor` row a, it is k(x, x′) − k(x, a) − k(a, x′) + k(a, a)."""

    anchor: Matrix | None = None

    def as_covariance(self, Z: Matrix) -> Self:
        """A negative distance, such as the additive χ² kernel, is no covariance until it is anchored.

        The intercept absorbs the difference, so the SVM is the same.
        """
        rows = Z[:CHECKED_ROWS]
        for kernel in (self, replace(self, anchor=Z[:1].copy())):
            gram = kernel(rows, kernel.as_landmarks(rows))
            if np.abs(gram - gram.T).max() > ROUNDING * np.abs(gram).max():
                raise ValueError("kernel is not symmetric: k(a, b) differs from k(b, a).")
            eigenvalues = np.linalg.eigvalsh(gram)
            if eigenvalues[0] >= -ROUNDING * eigenvalues[-1]:
                return kernel
        raise ValueError(
            f"kernel is not a covariance, so it defines no prior: its eigenvalues run from {eigenvalues[0]:.3g} to "
            f"{eigenvalues[-1]:.3g}. Use a positive semi-definite kernel; for a distance d, try exp(−d). "
            "If its values were rounded, pass them in full."
        )

    def __call__(self, X: Matrix, landmarks: Matrix) -> Array:
        values = self._given(X, landmarks)
        if self.anchor is None:
            return values
        return values - self._to_anchor(X)[:, None] - self._given(self.anchor, landmarks) + self._to_anchor(self.anchor)

    def diagonal(self, X: Matrix) -> Array:
        values = self._given_diagonal(X)
        return values if self.anchor is None else values - 2 * self._to_anchor(X) + self._to_anchor(self.anchor)

    def _to_anchor(self, X: Matrix) -> Array:
        assert self.anchor is not None
        return self._given(X, self.as_landmarks(self.anchor))[:, 0]

    def _given(self, X: Matrix, landmarks: Matrix) -> Array:
        assert callable(self.form)
        values = np.asarray(dense(self.form(X, landmarks)), dtype=float)
        if values.shape != (X.shape[0], landmarks.shape[0]) or not np.isfinite(values).all():
            raise ValueError("kernel(A, B) must return finite values of shape (rows of A, rows of B).")
        return values

    def _given_diagonal(self, X: Matrix) -> Array:
        parts = row_blocks(X.shape[0], 1, DIAGONAL_ROWS)
        return np.concatenate([self._given(X[part], X[part]).diagonal() for part in parts])


@dataclass(frozen=True, kw_only=True)
class PrecomputedKernel(OwnKernel):
    """A row holds its kernel values against every training row. A training row also ends in its own number."""

    self_similarity: float  # k(x, x), which new rows do not bring. −∞ unless it is the same for all training rows.

    @classmethod
    def with_rows(cls, gram: Matrix, row_map: RowMap) -> tuple[PrecomputedKernel, Array]:
        """`gram` holds the fitted rows of the user's matrix."""
        if (shape := (len(row_map.place), gram.shape[1]))[0] != shape[1]:
            raise ValueError(f"A precomputed kernel must be a square matrix, but X has shape {shape}.")
        numbers = row_map.first_given
        diagonal = dense(gram)[np.arange(len(numbers)), numbers]
        constant = np.ptp(diagonal) <= ROUNDING * np.abs(diagonal).max()
        kernel = cls("precomputed", self_similarity=float(diagonal.max()) if constant else -np.inf)
        rows = np.column_stack([dense(gram), numbers])
        return kernel.as_covariance(rows), rows

    def as_landmarks(self, rows: Matrix) -> Matrix:
        return rows[:, -1:].copy()

    def _given(self, X: Matrix, landmarks: Matrix) -> Array:
        return dense(X[:, dense(landmarks)[:, -1].astype(int)])

    def _given_diagonal(self, X: Matrix) -> Array:
        return np.full(X.shape[0], self.self_similarity)
