"""A kernel as a finite feature map: the Nyström basis on a set of landmark rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from bayes_svm.arrays import TINY, Array, Matrix, dense, row_blocks, squared_norms
from bayes_svm.features.kernels import Kernel
from bayes_svm.linalg import multiplier
from bayes_svm.runtime.parallel import thread_map

RANK_TOLERANCE = 1e-8  # A landmark that adds less variance than this adds only rounding error.
SPARE_COLUMNS = 50  # With no more columns than that beyond the rows, finding their span does not pay.


@dataclass(frozen=True)
class Basis:
    """φ(x) = k(x, landmarks)·projection, so that φ(x)·φ(x′) = k(x, x′) whenever x′ is a landmark."""

    kernel: Kernel
    landmarks: Matrix
    projection: Array

    @classmethod
    def on(cls, kernel: Kernel, rows: Matrix) -> Basis:
        """Use `rows` as landmarks, less those that the others already span."""
        landmarks = kernel.as_landmarks(rows)
        kept, projection = whitening(kernel(rows, landmarks))
        return cls(kernel, landmarks[kept], projection)

    @property
    def size(self) -> int:
        return self.projection.shape[1]

    @property
    def is_span(self) -> bool:
        """Whether it came from `without_landmarks`."""
        return self.size > 1 and np.array_equal(self.projection, np.eye(self.size))

    def without_landmarks(self) -> tuple[Basis, Array]:
        """For the linear kernel: the basis φ·R and the rotation R, chosen so that φ·R depends on the span alone."""
        directions = (self.landmarks.T @ self.projection).T
        fixed = np.random.default_rng(0).standard_normal(directions.shape[::-1])
        rotation, triangle = np.linalg.qr(directions @ fixed)
        rotation *= np.copysign(1, triangle.diagonal())
        return Basis(self.kernel, rotation.T @ directions, np.eye(self.size)), rotation


def whitening(gram: Array) -> tuple[Array, Array]:
    """The rows that span all those of a Gram matrix, and the triangular root of their own Gram matrix's inverse."""
    # Pivoting on correlations keeps one huge row from making the rest look like rounding error.
    norms = np.sqrt(np.maximum(gram.diagonal(), TINY))
    factor, pivots, rank, _ = lapack.dpstrf(gram / norms / norms[:, None], tol=RANK_TOLERANCE)
    if rank == 0:
        return np.zeros(1, int), np.zeros((1, 1))
    kept = pivots[:rank] - 1
    return kept, np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) / norms[kept, None]


def distinct(bases: Sequence[Basis | None]) -> list[Basis | None]:
    """Either all the SVMs share one basis, or each has its own."""
    return [bases[0]] if all(basis is bases[0] for basis in bases) else list(bases)


def padded_alike(bases: Sequence[Basis]) -> list[Basis]:
    """With features that are always 0 added, so that several SVMs' weights fit one array."""
    size = max(basis.size for basis in bases)
    return [replace(basis, projection=np.pad(basis.projection, [(0, 0), (0, size - basis.size)])) for basis in bases]


def linear_basis(Z: Matrix) -> Basis | None:
    """An exact basis for the linear kernel: the rows' span if there are more columns than rows."""
    if Z.shape[1] <= Z.shape[0] + SPARE_COLUMNS:
        return None
    basis = Basis.on(Kernel("linear"), Z)
    return basis.without_landmarks()[0] if isinstance(Z, np.ndarray) else basis


def expand(basis: Basis | None, Z: Matrix) -> tuple[Array, Array]:
    """The design matrix (φ(z), 1), and the prior variance k(z, z) − ‖φ(z)‖² that the basis leaves out.

    With no basis, φ is the identity.
    """
    design = np.empty((Z.shape[0], (basis.size if basis else Z.shape[1]) + 1))
    design[:, -1] = 1
    residual, blocks = np.zeros(len(design)), row_blocks(len(design), design.shape[1] - 1)
    if basis is None:
        thread_map(lambda block: np.copyto(design[block, :-1], dense(Z[block])), blocks)
        return design, residual
    project = multiplier(basis.projection)

    def fill(block: slice) -> None:
        design[block, :-1] = features = project(basis.kernel(Z[block], basis.landmarks))
        residual[block] = np.maximum(basis.kernel.diagonal(Z[block]) - squared_norms(features), 0)

    thread_map(fill, blocks)
    return design, residual
