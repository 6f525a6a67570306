"""The regression posterior: Metropolis-Hastings on sigma with the coefficients integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.mcmc.chains import Draws, Plan, run_chains
from bayes_svm.mcmc.metropolis import IndependenceChain
from bayes_svm.models.priors import RegressionPrior
from bayes_svm.runtime.parallel import thread_map

CELLS = 200


@dataclass(frozen=True)
class RegressionDensity:
    """In units where each coefficient's prior and sigma's prior have scale 1, the data come down to

    projectionsₖ ~ Normal(singularₖ · directionsₖ·coefficients, sigma), and a residual sum of squares.
    """

    prior: RegressionPrior
    intercept: bool
    singular: Array
    directions: Array
    projections: Array
    residual: float
    total_weight: float

    @classmethod
    def build(cls, X: Array, y: Array, weights: Array, prior: RegressionPrior, intercept: bool) -> "RegressionDensity":
        def reduce(block: slice) -> Array:
            level = np.full(len(y[block]), prior.intercept_sd * intercept)
            rows = np.column_stack([level, (X[block] - prior.x_centre) * prior.beta_sd, y[block] - prior.y_centre])
            rows *= np.sqrt(weights[block, None]) / prior.sigma_scale
            # QR, not the normal equations, which would square the condition number.
            return np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows

        width = X.shape[1] + 2
        reduced = np.vstack(thread_map(reduce, row_blocks(len(y), width, max(2**16, 8 * width**2))))
        left, singular, directions = np.linalg.svd(reduced[:, :-1], full_matrices=False)
        rank = np.count_nonzero(singular > 1e-13 * singular[0])
        projections = reduced[:, -1] @ left[:, :rank]
        residual = np.sum((reduced[:, -1] - left[:, :rank] @ projections) ** 2)
        # Without a floor at rounding error, the posterior of an exact fit would have no scale.
        total = float(weights.sum())
        return cls(prior, intercept, singular[:rank], directions[:rank], projections, residual + 1e-28 * total, total)

    def log_density(self, log_sigma: Array) -> Array:
        """Of log sigma, with shape (draws, 1)."""
        variance = np.exp(2 * log_sigma[:, 0])
        spread = variance[:, None] + self.singular**2
        fitted = np.log(spread).sum(axis=1) + (1 / spread) @ self.projections**2
        power = 1 - self.total_weight + len(self.singular)
        return power * log_sigma[:, 0] - (self.residual / variance + fitted) / 2 - np.log1p(variance)

    def parameters(self, log_sigma: Array, rng: np.random.Generator | None = None) -> Array:
        """(intercept, beta, sigma) in the user's units, given sigma: a draw, or without `rng` the mean."""
        variance = np.exp(2 * log_sigma)
        spread = variance + self.singular**2
        along = self.singular * self.projections / spread
        shape = len(variance), self.directions.shape[1]
        unit = np.zeros(shape) if rng is None else rng.standard_normal(shape)
        # Start from a prior draw, and shrink it along the directions that the data reach.
        unit += (along + (np.sqrt(variance / spread) - 1) * (unit @ self.directions.T)) @ self.directions
        beta = unit[:, 1:] * self.prior.beta_sd
        level = self.prior.y_centre + unit[:, 0] * self.prior.intercept_sd * self.intercept
        return np.column_stack([level - beta @ self.prior.x_centre, beta, np.sqrt(variance) * self.prior.sigma_scale])

    def mean(self) -> Array:
        """The posterior mean of the coefficients, by quadrature over sigma, so free of Monte Carlo error."""
        cells = self._histogram
        weights = np.exp(cells.log_heights)
        return weights @ self.parameters(cells.low + cells.width * (np.arange(CELLS)[:, None] + 0.5)) / weights.sum()

    def mode(self) -> Array:
        """The joint mode of (intercept, beta, sigma)."""

        def profile(log_sigma: float) -> float:
            variance = np.exp(2 * log_sigma)
            misfit = self.residual / variance + np.sum(self.projections**2 / (variance + self.singular**2))
            return self.total_weight * log_sigma + misfit / 2 + np.log1p(variance)

        best = minimize_scalar(profile, bounds=(-40, 10), method="bounded", options={"xatol": 1e-10}).x
        return self.parameters(np.array([[best]]))[0]

    def sample(self, plan: Plan) -> Draws:
        block = max(2**20 // self.directions.shape[1], 100)
        chains = [IndependenceChain(self.log_density, self._histogram, rng, block) for rng in plan.streams()]
        first = int(not self.intercept)
        wide = self.directions.shape[1] > 30
        return run_chains(chains, plan.draws, lambda s, rng: self.parameters(s, rng)[:, first:], parallel=wide)

    @cached_property
    def _histogram(self) -> "_Histogram":
        """Zoom in on the range that holds all but e⁻³⁰ of the density of log sigma."""
        low, high = -45.0, 35.0
        while True:
            width = (high - low) / CELLS
            heights = self.log_density(low + width * (np.arange(CELLS)[:, None] + 0.5))
            live = np.flatnonzero(heights > heights.max() - 30)
            if live[-1] - live[0] > CELLS / 3 or width < 1e-9:
                return _Histogram(low, width, heights - heights.max())
            low, high = low + width * (live[0] - 1), low + width * (live[-1] + 2)


@dataclass(frozen=True)
class _Histogram:
    low: float
    width: float
    log_heights: Array

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        mass = np.cumsum(np.exp(self.log_heights))
        cells = np.searchsorted(mass, mass[-1] * rng.random(count))
        return (self.low + self.width * (cells + rng.random(count)))[:, None], self.log_heights[cells]
