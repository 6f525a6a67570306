"""Linear decision functions with too many weights to keep the draws of all."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, even_normals, row_blocks, squared_norms
from bayes_svm.runtime.parallel import thread_map
from bayes_svm.svm.functions import DecisionFunctions

BUCKETS = 64  # Under EP, each word shares its noise with the others in its bucket.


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

    variances: Array  # EP's, of each weight. Scores always use these, as their left-out counterparts did.
    named: Array  # (SVMs, any): the columns whose weights are in the trace.
    gaussians: NamedGaussians | None

    def score_moments(self, Z: Matrix) -> Array:
        Z, (means, variances) = sparse.csr_array(Z), self._by_column
        return np.array([Z @ means[:-1] + means[-1], Z.power(2) @ variances[:-1] + variances[-1]])

    def moments(self, Z: Matrix) -> Array:
        moments = self.score_moments(Z)

        def variances(block: slice) -> Array:
            return np.column_stack([squared_norms(self._loadings(Z[block], k)) for k in range(len(self.means))])

        if self.roots.size:
            moments[1] = np.concatenate(thread_map(variances, row_blocks(Z.shape[0], self.roots.shape[2])))
        return moments

    def deviations(self, Z: Matrix, w: Array, b: Array) -> tuple[Array, Array]:
        moments, deviations = self.score_moments(Z), np.empty((len(self.means), Z.shape[0], len(b)))
        for k, variance in enumerate(moments[1].T):
            loadings = self._loadings(Z, k) if self.roots.size else self._hashed_loadings(Z, k, variance)
            # Shifting the draws keeps the SVMs apart.
            deviations[k] = np.roll(loadings @ _normals(loadings.shape[1], len(b)), k, axis=1)
        return moments, deviations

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


@lru_cache(2)
def _normals(count: int, draws: int) -> Array:
    return np.array([even_normals(draws, seed) for seed in range(1000, 1000 + count)])
