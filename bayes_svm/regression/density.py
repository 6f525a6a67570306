"""The normal regression's posterior: Metropolis-Hastings on its scales, with the coefficients integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, expit

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.mcmc.chains import Draws, Plan, run_chains
from bayes_svm.mcmc.histogram import Histogram
from bayes_svm.mcmc.metropolis import IndependenceChain, accepts
from bayes_svm.models.regression_prior import EVENNESS_SHAPES, RegressionPrior

FEW_ROWS, SIGMA_NODES = 20, 12  # With fewer spare rows, sigma is averaged over so many values.
# Where the grids start, far wider than any posterior, and their cells along a side.
SIGMA_GRID = np.array([-45.0]), np.array([35.0]), 200
SHAPE_GRID = np.array([-40.0, -70.0]), np.array([80.0, 20.0]), 48
BLOCK_RATIOS = 2**15  # Several arrays of that size stay in a core's cache.
WEIGHTS_AT_ONCE, LEAST_BLOCK = 2**20, 100  # Drawn between reports of progress; and the least draws in such a spell.
THREADED_COLUMNS = 30  # With fewer, chains would only wait for the GIL.


@dataclass(frozen=True)
class RegressionDensity:
    """`scales` has a row for each draw: log sigma and, if learned, log(signal / sigma²) and logit evenness."""

    prior: RegressionPrior

    def log_density(self, scales: Array) -> Array:
        return self._log_density(scales, *self._fit(scales))

    def _fit(self, scales: Array) -> tuple[Array, Array]:
        """The sum of squares that sigma must explain, and the log determinant that the coefficients' freedom costs."""
        spectrum, parts = self.prior.spectrum, []
        for block in row_blocks(len(scales), len(spectrum.singular), BLOCK_RATIOS):
            inflation = 1 + spectrum.singular**2 * self._ratios(scales[block])[:, :-1]
            parts.append([spectrum.residual + (1 / inflation) @ spectrum.projections**2, np.log(inflation).sum(axis=1)])
        return tuple(np.hstack(parts))

    def _log_density(self, scales: Array, squares: Array, determinant: Array) -> Array:
        log_sigma, variance = scales[:, 0], np.exp(2 * scales[:, 0])
        value = (1 - self._total_weight) * log_sigma - (squares / variance + determinant) / 2 - np.log1p(variance)
        if self.prior.spectrum.intercept:
            value -= np.log1p(self._total_weight * self.prior.level_sd**2 / variance) / 2
        if not self.prior.scale:
            value += self.prior.log_density_of_signal(scales[:, 1] + 2 * log_sigma, np)
            value += EVENNESS_SHAPES[0] * scales[:, 2] - sum(EVENNESS_SHAPES) * np.log1p(np.exp(scales[:, 2]))
        return value

    def _ratios(self, scales: Array) -> Array:
        """The prior's variances over sigma²."""
        if self.prior.scale:
            return self.prior.variances() * np.exp(-2 * scales)
        return self.prior.variances(np.exp(scales[:, 1:2]), expit(scales[:, 2:]))

    def parameters(self, scales: Array, rng: np.random.Generator | None = None) -> Array:
        """(intercept, beta, sigma, any learned scales) in the user's units: a draw, or without `rng` the mean."""
        spectrum, sigma, ratios = self.prior.spectrum, np.exp(scales[:, :1]), self._ratios(scales)
        spread = ratios[:, :-1] / (1 + spectrum.singular**2 * ratios[:, :-1])
        along, level = spread * spectrum.singular * spectrum.projections, np.zeros(len(scales))
        if rng is not None:
            along += sigma * np.sqrt(spread) * rng.standard_normal(along.shape)
            level_precision = self._total_weight / sigma[:, 0] ** 2 + self.prior.level_sd**-2
            level += spectrum.intercept * rng.standard_normal(len(scales)) / np.sqrt(level_precision)
        line = spectrum.in_users_units(level, self.prior.with_the_rest(along, sigma**2 * ratios[:, -1:], rng), sigma)
        return np.hstack([line, sigma**2 * np.exp(scales[:, 1:2]), expit(scales[:, 2:])])

    def mean(self) -> Array:
        """The posterior mean of (intercept, beta), by quadrature over the scales, so free of Monte Carlo error."""
        nodes, shares, width = self._scales_at(self._grid.centres), self._grid.shares, len(self.prior.spectrum.x_sd)
        blocks = row_blocks(len(nodes), width)
        return np.sum([shares[block] @ self.parameters(nodes[block])[:, : width + 1] for block in blocks], axis=0)

    def sample(self, plan: Plan) -> Draws:
        spectrum = self.prior.spectrum
        block, first = max(WEIGHTS_AT_ONCE // len(spectrum.x_sd), LEAST_BLOCK), int(not spectrum.intercept)
        proposal = self._grid if self.prior.scale else self._propose
        chains = [IndependenceChain(self.log_density, proposal, rng, block) for rng in plan.streams()]

        def reported(scales: Array, rng: np.random.Generator) -> Array:
            return self.parameters(self._with_fresh_sigma(scales, rng), rng)[:, first:]

        return run_chains(chains, plan.draws, reported, parallel=len(spectrum.x_sd) > THREADED_COLUMNS)

    @cached_property
    def _total_weight(self) -> float:
        return float(self.prior.spectrum.weights.sum())

    @property
    def _freedom(self) -> float:
        """Given the learned scales, sigma² is nearly the sum of squares over a chi-square with so many degrees."""
        return max(self._total_weight - self.prior.spectrum.intercept - 1 - self.prior.signal_shape, 0.5)

    @cached_property
    def _grid(self) -> Histogram:
        """Over log sigma if that is the only scale, and otherwise over the other two."""
        if self.prior.scale:
            return Histogram.of(self.log_density, *SIGMA_GRID)

        # With few rows sigma is so uncertain that no one value of it can stand for the rest.
        count = SIGMA_NODES if self._freedom < FEW_ROWS else 1
        nodes = chdtri(self._freedom, (np.arange(count) + 0.5) / count)

        def log_height(shapes: Array) -> Array:
            squares, determinant = self._fit(np.column_stack([shapes[:, 0], shapes]))
            at_nodes = (np.column_stack([np.log(squares / node) / 2, shapes]) for node in nodes)
            heights = np.array([self._log_density(scales, squares, determinant) for scales in at_nodes])
            return np.logaddexp.reduce(heights - self._log_chi_square(nodes)[:, None])

        return Histogram.of(log_height, *SHAPE_GRID)

    def _scales_at(self, cells: Array, chi_square: Array | None = None) -> Array:
        if self.prior.scale:
            return cells
        scales = np.column_stack([cells[:, 0], cells])
        scales[:, 0] = np.log(self._fit(scales)[0] / (self._freedom if chi_square is None else chi_square)) / 2
        return scales

    def _with_fresh_sigma(self, scales: Array, rng: np.random.Generator) -> Array:
        """One more step, for sigma alone. It is nearly always accepted, so sigma moves when the others do not."""
        if self.prior.scale:
            return scales
        (squares, determinant), moved = self._fit(scales), scales.copy()
        moved[:, 0] = np.log(squares / rng.chisquare(self._freedom, len(scales))) / 2
        log_p = [self._log_density(x, squares, determinant) for x in (scales, moved)]
        log_q = [self._log_chi_square(squares * np.exp(-2 * x[:, 0])) for x in (scales, moved)]
        taken = accepts(log_p[1] - log_p[0], log_q[0] - log_q[1], -rng.standard_exponential(len(scales)))
        return np.where(taken[:, None], moved, scales)

    def _log_chi_square(self, values: Array) -> Array:
        """The density of their logarithms, and so of log sigma."""
        return (self._freedom * np.log(values) - values) / 2

    def _propose(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        (cells, log_q), chi_square = self._grid(count, rng), rng.chisquare(self._freedom, count)
        return self._scales_at(cells, chi_square), log_q + self._log_chi_square(chi_square)
