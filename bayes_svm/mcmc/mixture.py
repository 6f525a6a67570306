"""An independent proposal for small, curved posteriors: a mixture of Student-t's, fitted to weighted points."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import JITTER, Array

WIDE_SHARE, WIDENING = 0.2, 1.7  # Of the wider proposals; see `with_wide_copies`.
EM_STEPS = 4  # The points are drawn afresh after each fit, so a closer one is wasted.
# These keep a component from collapsing onto one point: its share of other slices' points, of the overall and the
# old spread, and of the proposals.
LEAST_MEMBERSHIP, LEAST_SPREAD, LEAST_SHARE = 1e-3, 0.005, 0.02


@dataclass(frozen=True)
class Mixture:
    shares: Array
    means: Array
    roots: Array  # Each component's scale matrix is root·rootᵀ.
    df: float

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and their log density up to a constant."""
        z = rng.standard_normal((count, self.means.shape[1]))
        z *= np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))
        if len(self.shares) == 1:
            return self.means + z @ self.roots[0].T, self._log_kernel(z)
        chosen = np.searchsorted(np.cumsum(self.shares)[:-1], rng.random(count))
        points = (self.means[:, None] + z @ self.roots.mT)[chosen, np.arange(count)]
        parts = self._log_parts(points)
        top = parts.max(axis=0)
        return points, top + np.log(np.exp(parts - top).sum(axis=0))

    def _log_kernel(self, z: Array) -> Array:
        return -0.5 * (self.df + z.shape[-1]) * np.log1p(np.einsum("...i,...i->...", z, z) / self.df)

    def _log_parts(self, points: Array) -> Array:
        z = (points - self.means[:, None]) @ np.linalg.inv(self.roots).mT
        return self._log_kernel(z) + (np.log(self.shares) - np.linalg.slogdet(self.roots)[1])[:, None]

    def with_wide_copies(self) -> Mixture:
        """A share of wider proposals keeps a chain from sticking where the fit has missed some mass."""
        shares = np.r_[(1 - WIDE_SHARE) * self.shares, WIDE_SHARE * self.shares]
        roots = np.concatenate([self.roots, WIDENING * self.roots])
        return Mixture(shares, np.tile(self.means, (2, 1)), roots, self.df)

    def refit(self, points: Array, weights: Array, components: int) -> Mixture:
        """A few EM steps. New components start as slices along the points' longest axis."""
        mixture, overall = self, _moments(points, weights)
        for step in range(EM_STEPS):
            if step == 0 and components != len(self.shares):
                order = np.argsort(points @ np.linalg.eigh(overall[1])[1][:, -1])
                part = np.empty(len(points), dtype=int)
                part[order] = np.minimum(np.cumsum(weights[order]) * components, components - 1)
                membership = (part == np.arange(components)[:, None]) + LEAST_MEMBERSHIP
            else:
                parts = mixture._log_parts(points)
                membership = np.exp(parts - parts.max(axis=0)) + JITTER
            membership *= weights / membership.sum(axis=0)
            means, covariances = map(np.array, zip(*(_moments(points, m) for m in membership), strict=True))
            covariances += LEAST_SPREAD * (overall[1] + self.roots[0] @ self.roots[0].T)
            shares = membership.sum(axis=1) + LEAST_SHARE
            mixture = Mixture(shares / shares.sum(), means, np.linalg.cholesky(covariances), self.df)
            if components == 1:
                break
        return mixture


def _moments(points: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ points / weights.sum()
    centred = points - mean
    return mean, (centred.T * weights) @ centred / weights.sum()
