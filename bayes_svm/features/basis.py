"""A kernel as a finite feature map: the Nyström basis on a set of landmark rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from bayes_svm.arrays import Array, Matrix, dense, row_blocks, squared_norms
from bayes_svm.features.kernels import Kernel
from bayes_svm.runtime.parallel import thread_map

RANK_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Basis:
    """φ(x) = k(x, landmarks)·projection, so that φ(x)·φ(x′) = k(x, x′) whenever x′ is a landmark."""

    kernel: Kernel
    landmarks: Matrix
    projection: Array

    @classmethod
    def on(cls, kernel: Kernel, rows: Matrix) -> "Basis":
        """Use `rows` as landmarks, less those that the others already span."""
        gram = kernel(rows, landmarks := kernel.as_landmarks(rows))
        # Pivoting on correlations keeps one huge row from making the rest look like rounding error.
        norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        factor, pivots, rank, _ = lapack.dpstrf(gram / norms / norms[:, None], tol=RANK_TOLERANCE)
        if rank == 0:
            return cls(kernel, landmarks[:1], np.zeros((1, 1)))
        kept = pivots[:rank] - 1
        return cls(kernel, landmarks[kept], np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) / norms[kept, None])

    @property
    def size(self) -> int:
        return self.projection.shape[1]

    def without_landmarks(self) -> tuple["Basis", Array]:
        """For the linear kernel: the basis φ·R and the rotation R, chosen so that φ·R depends on the span alone."""
        directions = (self.landmarks.T @ self.projection).T
        fixed = np.random.default_rng(0).standard_normal(directions.shape[::-1])
        rotation, triangle = np.linalg.qr(directions @ fixed)
        rotation *= np.copysign(1, triangle.diagonal())
        return Basis(self.kernel, rotation.T @ directions, np.eye(self.size)), rotation


def padded_alike(bases: Sequence[Basis]) -> list[Basis]:
    """With features that are always 0 added, so that several SVMs' weights fit one array."""
    size = max(basis.size for basis in bases)
    return [replace(basis, projection=np.pad(basis.projection, [(0, 0), (0, size - basis.size)])) for basis in bases]


def linear_basis(Z: Matrix) -> Basis | None:
    """An exact basis for the linear kernel: the rows' span if there are more columns than rows."""
    return Basis.on(Kernel("linear"), Z) if Z.shape[1] > Z.shape[0] + 50 else None


def expand(basis: Basis | None, Z: Matrix) -> tuple[Array, Array]:
    """The design matrix (φ(z), 1), and the prior variance k(z, z) − ‖φ(z)‖² that the basis leaves out.

    With no basis, φ is the identity.
    """
    rows, size = Z.shape[0], basis.size if basis else Z.shape[1]
    design, residual = np.empty((rows, size + 1)), np.zeros(rows)
    design[:, -1] = 1

    def fill(block: slice) -> None:
        if basis is None:
            design[block, :-1] = dense(Z[block])
            return
        features = np.matmul(basis.kernel(Z[block], basis.landmarks), basis.projection, out=design[block, :-1])
        residual[block] = np.maximum(basis.kernel.diagonal(Z[block]) - squared_norms(features), 0)

    thread_map(fill, row_blocks(rows, size))
    return design, residual
