"""The fitted decision functions: one SVM's for two classes, and otherwise one for each class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bayes_svm.arrays import Array, Matrix, even_normals, row_blocks, squared_norms
from bayes_svm.features.basis import Basis, distinct, expand
from bayes_svm.features.columns import Columns
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.scaling import Scaler
from bayes_svm.runtime.parallel import thread_map

type Expanded = list[tuple[Array, Array]]  # For each SVM, what `expand` gives.


@dataclass(frozen=True)
class DecisionFunctions:
    """f(z) = φ(z)·w + b on standardised rows z, plus a draw from the prior for what the basis φ leaves out."""

    keeps_every_weight: ClassVar[bool] = True  # In the trace.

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

    def kept(self, weights: Array) -> Array:
        """Those of the weights, given for every column, that the trace holds, flattened as they are there."""
        return np.ravel(weights)

    def as_reported(self, w: Array, b: Array) -> tuple[Array, Array]:
        """From kept weights (draws, SVMs, features) and b (draws, SVMs) on the basis, or on standardised columns."""
        if not self.in_columns:
            return w, b
        ones = np.ones((len(self.means), 1))
        scale, centre = (self.kept(ones * x).reshape(w.shape[1:]) for x in (self.scaler.scale, self.scaler.centre))
        return w / scale, b - np.vecdot(w / scale, centre)

    def on_columns(self) -> Array:
        """The mean of each linear SVM's (w, b), in the user's units."""
        if self.kernel.form != "linear":
            raise AttributeError("Only a linear fit has coef_ and intercept_. effects() serves any kernel.")
        pairs = zip(self.bases, self.means, strict=True)
        return np.vstack(
            [Columns(self.scaler, basis, self.temperature).from_sampled(mean[None]) for basis, mean in pairs]
        )

    def notes(self) -> list[str]:
        return []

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

    def score_moments_and_variance(self, Z: Matrix) -> tuple[Array, Array]:
        moments = self.moments(Z)
        return moments, moments[1]

    def loadings(self, Z: Matrix) -> tuple[Array, list[Array]]:
        """`score_moments`, and for each SVM the matrix whose product with its `patterns` is f less its mean."""
        expanded = self.expand(Z)
        if self.in_columns:
            columns = expand(None, Z) if self.bases[0] else expanded[0]
            return self.moments_of(expanded), [columns[0]] * len(expanded)
        return self.moments_of(expanded), [np.column_stack([x, np.sqrt(residual)]) for x, residual in expanded]

    def patterns(self, w: Array, b: Array) -> Iterator[Array]:
        """For each SVM, (any, draws), from reported weights w (draws, SVMs, features) and b (draws, SVMs)."""
        for k, mean in enumerate(self.on_columns() if self.in_columns else self.means):
            if self.in_columns:
                of_w = w[:, k] - mean[:-1]
                yield np.vstack([(of_w * self.scaler.scale).T, b[:, k] - mean[-1] + of_w @ self.scaler.centre])
            else:  # What the basis leaves out is untouched by the data, so it keeps its prior.
                unexplained = np.sqrt(self.temperature) * even_normals(len(b), k)
                yield np.vstack([(w[:, k] - mean[:-1]).T, b[:, k] - mean[-1], unexplained])

    def values(self, Z: Matrix, theta: Array) -> Array:
        """f as (rows, SVMs), at one reported (w, b) for each SVM."""
        if self.in_columns:
            return self.scaler.invert(Z) @ theta[:, :-1].T + theta[:, -1]
        return np.column_stack([design @ x for (design, _), x in zip(self.expand(Z), theta, strict=True)])

    def without_linear_landmarks(self) -> DecisionFunctions:
        """The same functions. A linear basis needs only the span of its landmarks, so it need not keep them."""
        if not self.in_columns or self.bases[0] is None or self.bases[0].is_span:
            return self
        turned = [basis.without_landmarks() for basis in distinct(self.bases) if basis]
        bases, rotations = zip(*turned * (len(self.bases) // len(turned)), strict=True)
        means, roots = self.means.copy(), self.roots.copy()
        for mean, root, rotation in zip(means, roots, rotations, strict=True):
            mean[:-1], root[:-1] = rotation.T @ mean[:-1], rotation.T @ root[:-1]
            root[:] = np.linalg.qr(root.T, mode="r").T  # The old root would give the rotation away.
        return replace(self, bases=bases, means=means, roots=roots)
