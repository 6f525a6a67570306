"""The fitted decision functions: one SVM's for two classes, and otherwise one for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayes_svm.arrays import Array, Matrix, even_normals, row_blocks, squared_norms
from bayes_svm.features.basis import Basis, distinct, expand
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.scaling import Scaler
from bayes_svm.runtime.parallel import thread_map

type Expanded = list[tuple[Array, Array]]  # For each SVM, what `expand` gives.


@dataclass(frozen=True)
class DecisionFunctions:
    """f(z) = φ(z)·w + b on standardised rows z, plus a draw from the prior for what the basis φ leaves out."""

    scaler: Scaler
    bases: Sequence[Basis | None]
    temperature: float
    in_columns: bool  # Whether weights are reported on the user's columns, and not on the basis.
    means: Array  # (SVMs, basis size + 1): of θ = (w, b) over the basis
    roots: Array  # Each SVM's covariance is root·rootᵀ.

    @property
    def kernel(self) -> Kernel:
        return self.bases[0].kernel if self.bases[0] else Kernel("linear")

    @property
    def basis_size(self) -> int:
        return self.means.shape[1] - 1

    def expand(self, Z: Matrix) -> Expanded:
        expanded = [expand(basis, Z) for basis in distinct(self.bases)]
        return expanded * (len(self.bases) // len(expanded))

    def moments(self, Z: Matrix) -> Array:
        """The posterior mean and variance of each decision value, as (2, rows, SVMs)."""
        blocks = row_blocks(Z.shape[0], self.basis_size + 1)
        return np.concatenate(thread_map(lambda block: self.moments_of(self.expand(Z[block])), blocks), axis=1)

    def moments_of(self, expanded: Expanded) -> Array:
        moments = np.empty((2, len(expanded[0][0]), len(self.bases)))
        for k, (design, residual) in enumerate(expanded):
            moments[0, :, k] = design @ self.means[k]
            moments[1, :, k] = squared_norms(design @ self.roots[k]) + self.temperature * residual
        return moments

    def score_moments(self, Z: Matrix) -> Array:
        """The mean and variance from which scores are made."""
        return self.moments(Z)

    def deviations(self, Z: Matrix, w: Array, b: Array) -> tuple[Array, Array]:
        """`score_moments`, and draws of f less its mean, as `values` lays them out."""
        expanded = self.expand(Z)
        moments, values = self.moments_of(expanded), self.values(Z, w, b, expanded)
        values -= moments[0].T[..., None]
        return moments, values

    def values(self, Z: Matrix, w: Array, b: Array, expanded: Expanded | None = None) -> Array:
        """(SVMs, rows, draws), from reported weights w (draws, SVMs, features) and b (draws, SVMs)."""
        if self.in_columns:
            X = self.scaler.invert(Z)
            return np.array([X @ w[:, k].T + b[:, k] for k in range(len(self.bases))])
        values = np.empty((len(self.bases), Z.shape[0], len(b)))
        for k, (design, residual) in enumerate(expanded or self.expand(Z)):
            # What the basis leaves out is untouched by the data, so it keeps its prior. A single "draw" is its mode.
            unexplained = np.sqrt(self.temperature) * even_normals(len(b), k)
            values[k] = design[:, :-1] @ w[:, k].T + b[:, k] + np.sqrt(residual)[:, None] * unexplained
        return values

    def without_linear_landmarks(self) -> "DecisionFunctions":
        """The same functions. A linear basis needs only the span of its landmarks, so it need not keep them."""
        if not self.in_columns or self.bases[0] is None:
            return self
        turned = [basis.without_landmarks() for basis in distinct(self.bases) if basis]
        bases, rotations = zip(*turned * (len(self.bases) // len(turned)), strict=True)
        means, roots = self.means.copy(), self.roots.copy()
        for mean, root, rotation in zip(means, roots, rotations, strict=True):
            mean[:-1], root[:-1] = rotation.T @ mean[:-1], rotation.T @ root[:-1]
            root[:] = np.linalg.qr(root.T, mode="r").T  # The old root would give the rotation away.
        return replace(self, bases=bases, means=means, roots=roots)
