"""Linear decision functions with too many weights to keep the draws of all."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, even_normals, row_blocks, squared_norms
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm.functions import DecisionFunctions

BUCKETS = 64  # Under EP, each word shares its noise with the others in its bucket.
FIRST_SEED = 1000  # Beyond those of the link's errors, which must be independent of these.


@dataclass(frozen=True)
class NamedGaussians:
    """EP's posterior for each SVM's named weights and its intercept. A file holds this in place of their draws."""

    means: Array
    roots: Array
    seed: int

    def draws(self, count: int) -> Array:
        """As (SVMs, draws, named + 1)."""
        normals = np.random.default_rng(self.seed).standard_normal((len(self.means), count, self.means.shape[1]))
        return self.means[:, None] + normals @ self.roots.mT


@dataclass(frozen=True)
class SparseFunctions(DecisionFunctions):
    """`roots` come from a few whole draws, and under EP have no columns. f is a sum of many terms, so it is normal."""

    keeps_every_weight = False

    variances: Array  # EP's, of each weight. Scores always use these, as their left-out counterparts did.
    named: Array  # (SVMs, any): the columns whose weights are in the trace.
    gaussians: NamedGaussians | None

    def kept(self, weights: Array) -> Array:
        return np.take_along_axis(np.atleast_2d(weights), self.named, 1).ravel()

    def notes(self) -> list[str]:
        count = f"{self.named.shape[1]} clearest of {self.basis_size:,} weights"
        return [f"Draws are kept for the {count}{' of each class' * (len(self.means) > 1)}."]

    def score_moments(self, Z: Matrix) -> Array:
        Z, (means, variances) = sparse.csr_array(Z), self._by_column
        return np.array([Z @ means[:-1] + means[-1], Z.power(2) @ variances[:-1] + variances[-1]])

    def moments(self, Z: Matrix) -> Array:
        (mean, _), variance = self.score_moments_and_variance(Z)
        return np.array([mean, variance])

    def score_moments_and_variance(self, Z: Matrix) -> tuple[Array, Array]:
        moments = self.score_moments(Z)
        if not self.roots.size:
            return moments, moments[1]

        def variances(block: slice) -> Array:
            return np.column_stack([squared_norms(self._loadings(Z[block], k)) for k in range(len(self.means))])

        return moments, np.concatenate(thread_map(variances, row_blocks(Z.shape[0], self.roots.shape[2])))

    def loadings(self, Z: Matrix) -> tuple[Array, list[Array]]:
        moments, svms = self.score_moments(Z), range(len(self.means))
        if self.roots.size:
            return moments, [self._loadings(Z, k) for k in svms]
        return moments, [self._hashed_loadings(Z, k, moments[1, :, k]) for k in svms]

    def patterns(self, w: Array, b: Array) -> Iterator[Array]:
        count = self.roots.shape[2] or BUCKETS + 1
        normals = np.array([even_normals(len(b), FIRST_SEED + seed) for seed in range(count)])
        return (np.roll(normals, k, axis=1) for k in range(len(self.means)))  # Shifting keeps the SVMs apart.

    def _loadings(self, Z: Matrix, k: int) -> Array:
        return (sparse.csr_array(Z).astype(np.float32) @ self.roots[k, :-1] + self.roots[k, -1]).astype(float)

    def _hashed_loadings(self, Z: Matrix, k: int, variance: Array) -> Array:
        """Each row's variance is exact, and its covariance with other rows right on average."""
        Z, (buckets, signs), sds = sparse.csr_array(Z), self._hashes, self.variances[k]
        terms = Z.data * signs[Z.indices] * np.sqrt(sds[Z.indices])
        loadings = sparse.csr_array((terms, buckets[Z.indices], Z.indptr), (Z.shape[0], BUCKETS + 1)).toarray()
        loadings[:, -1] = np.sqrt(sds[-1])
        return loadings * np.sqrt(variance / squared_norms(loadings))[:, None]

    @cached_property
    def _hashes(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(0)
        return rng.integers(BUCKETS, size=self.basis_size), rng.choice([-1.0, 1.0], self.basis_size)

    @cached_property
    def _by_column(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(self.means.T), np.ascontiguousarray(self.variances.T, float)
