"""A kernel's basis as part of a model's graph, so that new rows and a prior on gamma pass through it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayes_svm.arrays import Array, dense
from bayes_svm.features.basis import Basis
from bayes_svm.features.kernels import Kernel

LANDMARKS = 300  # By default: exact on small data, and still quick to sample.
LANDMARKS_IF_INFERRED = 64  # With a prior on gamma, every step factorises their kernel matrix.
JITTER = 1e-6  # Keeps the kernel matrix positive definite as gamma moves.


def basis_for(kernel: Kernel, Z: Array, size: int | None, inferred: bool) -> Basis:
    """On a fixed random sample of the distinct rows. With an `inferred` gamma, the graph makes the projection."""
    distinct = np.random.default_rng(0).permutation(np.unique(Z, axis=0))
    landmarks = distinct[: size or (LANDMARKS_IF_INFERRED if inferred else LANDMARKS)]
    return Basis(kernel, landmarks, np.eye(len(landmarks))) if inferred else Basis.on(kernel, landmarks)


@dataclass(frozen=True)
class BasisGraph:
    basis: Basis
    gamma: Any = None  # A random variable, in place of the kernel's own.

    def weighted_sum(self, Z: Any, w: Any) -> tuple[Any, Any]:
        """φ(z)·w for w of shape (features,) or (features, SVMs), and the sd that the basis leaves out at T = 1."""
        landmarks = pt.as_tensor(dense(self.basis.landmarks), dtype=Z.dtype)
        values = self._values(Z, landmarks)
        if self.gamma is None:
            features = values @ self.basis.projection.astype(Z.dtype)
            total = features @ w
        else:
            jitter = pt.diag(JITTER * self._diagonal(landmarks))
            root = pt.linalg.cholesky(self._values(landmarks, landmarks) + jitter)
            features = pt.linalg.solve_triangular(root, values.T, lower=True).T
            total = values @ pt.linalg.solve_triangular(root.T, w, lower=False)
        variance = pt.maximum(self._diagonal(Z) - pt.sum(features**2, axis=1), 0)
        return total, pytensor.gradient.disconnected_grad(pt.sqrt(variance))

    def _values(self, Z: Any, landmarks: Any) -> Any:
        kernel = self.basis.kernel
        if callable(kernel.form):
            return _in_python(lambda rows: kernel(rows, self.basis.landmarks), Z, pt.dmatrix)
        if kernel.form == "poly":
            return self._of_products(Z @ landmarks.T)
        Z, landmarks = Z - landmarks[0], landmarks - landmarks[0]  # Expanding the square cancels badly far from 0.
        distances = pt.sum(Z**2, axis=1)[:, None] + pt.sum(landmarks**2, axis=1) - 2 * Z @ landmarks.T
        return pt.exp(-self._gamma * pt.maximum(distances, 0))

    def _diagonal(self, Z: Any) -> Any:
        if callable(self.basis.kernel.form):
            return _in_python(self.basis.kernel.diagonal, Z, pt.dvector)
        return self._of_products(pt.sum(Z**2, axis=1)) if self.basis.kernel.form == "poly" else pt.ones_like(Z[:, 0])

    def _of_products(self, products: Any) -> Any:
        return (self._gamma * products + self.basis.kernel.coef0) ** self.basis.kernel.degree

    @property
    def _gamma(self) -> Any:
        return self.basis.kernel.gamma if self.gamma is None else self.gamma


def _in_python(function: Any, Z: Any, result: Any) -> Any:
    return pytensor.wrap_py(itypes=[Z.type], otypes=[result])(function)(Z).astype(Z.dtype)
