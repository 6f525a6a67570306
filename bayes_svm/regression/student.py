"""The Student-t regression's posterior, as a compiled density for Hamiltonian proposals."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Draws, Plan, run_chains
from bayes_svm.mcmc.hamiltonian import HamiltonianChain
from bayes_svm.models.regression_prior import EVENNESS_SHAPES, LOG_EXCESS_NU, SIGNAL_SCALE, SIGNAL_TAIL, RegressionPrior
from bayes_svm.regression.mode import EXACT_MODE, ROUGH_MODE, student_mode
from bayes_svm.runtime.jit import compiled

TUNE = 200  # Short, since the chains start near the mode with a good guess at the sds.
FIRST_NU, FIRST_EVENNESS = 4.0, 0.5  # Where the chains start.
TAMED = 30.0  # Sigmas. Residuals are cut to this where they only place z.
EXACT = 1e-12  # Smaller residuals, in sds of y, are rounding error.
ON_A_LINE = 'Most rows lie exactly on one line, so a Student-t would take sigma to be 0. Use likelihood="normal".'
TILE = 512  # Rows whose residuals stay in the processor's cache between the two passes over the columns.
FACTORS = 8  # One logarithm serves the product of so many rows' terms.
NU_STEP = 1e-6  # A difference stands in for the digamma function. Only the accept step needs exactness.
MOST_NU_SD = 0.8  # A first guess at the sd of log nu stays below its prior's.


@dataclass(frozen=True)
class StudentDensity:
    """Over (z, log sigma, log(nu − 1), and any learned scales).

    The line's level and coordinates are mean + sd·z, with the mean and sd that a normal likelihood would give them at
    those scales. So z keeps its width however small sigma gets, where the coordinates themselves would form a funnel.
    """

    prior: RegressionPrior
    columns: Array  # (1 + directions, rows): the design, transposed so that rows run along the last axis.
    y: Array

    @classmethod
    def build(cls, prior: RegressionPrior, X: Array, y: Array) -> StudentDensity:
        spectrum = prior.spectrum
        middle = np.quantile(y, 0.5, weights=spectrum.weights, method="inverted_cdf")
        if spectrum.intercept and np.average(y == middle, weights=spectrum.weights) > 0.5:
            raise ValueError(f"Over half of y is {middle:g}. {ON_A_LINE}")
        if prior.spare_share and spectrum.residual < EXACT**2 * spectrum.weights.sum():
            raise ValueError(ON_A_LINE)
        columns = np.empty((1 + len(spectrum.singular), len(y)))
        columns[0], columns[1:] = spectrum.intercept, spectrum.coordinates(X).T
        return cls(prior, columns, (y - spectrum.y_centre) / spectrum.y_sd)

    def mode(self, nu: float, shape: list[float]) -> Array:
        line, sigma = student_mode(
            self.prior, self.columns.T, self.y, nu, lambda _: self.prior.variances(*shape)[:-1], EXACT_MODE
        )
        spectrum = self.prior.spectrum
        return spectrum.in_users_units(line[:1], line[None, 1:] @ spectrum.directions, np.array([sigma]))[0]

    def sample(self, plan: Plan) -> Draws:
        """Draws of (intercept, beta, sigma, nu, any learned scales). Chains start near a fit that ignores outliers."""
        prior, size, weights = self.prior, len(self.columns), self.prior.spectrum.weights
        shape = [] if prior.scale else [1.0, FIRST_EVENNESS]
        # With few spare rows, a weak prior would start at no noise.
        ratios = prior.variances(*shape)[:-1] * (prior.spectrum.distinct_rows / size) ** 4
        line, sigma = student_mode(prior, self.columns.T, self.y, FIRST_NU, lambda sigma: sigma**2 * ratios, ROUGH_MODE)
        fitted, information = line @ self.columns, np.append(weights.sum(), prior.spectrum.singular**2)
        tamed = fitted + np.clip(self.y - fitted, -TAMED * sigma, TAMED * sigma)
        constants = np.array([prior.level_sd, prior.scale or 0.0, prior.columns, prior.signal_shape])
        frame = np.array([information, self.columns @ (weights * tamed), np.append(0, prior.unevenness[:-1])])
        data = self.columns, self.y, weights, np.flatnonzero(weights != 1), frame, constants

        per_row = len(self.y) ** -0.5
        centre = np.r_[0 * line, np.log([sigma, FIRST_NU - 1])]
        sds = np.r_[np.ones(size), per_row, min(4 * per_row, MOST_NU_SD)]
        if shape:
            signal = prior.columns * np.sum(line[1:] ** 2 / (1 + FIRST_EVENNESS * frame[2, 1:]))
            signal = signal / max(size - 2 * prior.signal_shape, 0.5) + sigma**2 / len(self.y)
            centre, sds = np.r_[centre, np.log(signal), 0], np.r_[sds, size**-0.5, 1]
        tune = TUNE if plan.tune is None else plan.tune
        chains = [
            HamiltonianChain(log_density, data, centre + sds * rng.standard_normal(len(sds)), tune, rng, sds)
            for rng in plan.streams()
        ]
        return run_chains(chains, plan.draws, lambda x, rng: self._reported(x, _lines(x, frame, constants), rng))

    def _reported(self, positions: Array, lines: Array, rng: np.random.Generator) -> Array:
        prior, size = self.prior, len(self.columns)
        sigma, nu = np.exp(positions[:, [size]]), 1 + np.exp(positions[:, [size + 1]])
        shape = [] if prior.scale else [np.exp(positions[:, [-2]]), expit(positions[:, [-1]])]
        coefficients = prior.with_the_rest(lines[:, 1:], prior.variances(*shape)[..., -1:], rng)
        reported = prior.spectrum.in_users_units(lines[:, 0] * prior.spectrum.intercept, coefficients, sigma)
        return np.hstack([reported[:, int(not prior.spectrum.intercept) :], nu, *shape])


@compiled
def _placed(position: Array, frame: Array, constants: Array) -> Array:
    """For each coordinate of the line: its prior's variance, the share of it that is left, and its mean and sd.

    `frame` holds each one's information, its product with y once outliers are tamed, and the prior's unevenness.
    """
    size, (level_sd, scale, columns, _) = frame.shape[1], constants
    placed, variance = np.empty((4, size)), math.exp(2 * position[size])
    typical, evenness = math.exp(position[-2]) / columns, 1 / (1 + math.exp(-position[-1]))
    for k in range(size):
        of_prior = level_sd**2 if k == 0 else scale**2 if scale else typical * (1 + evenness * frame[2, k])
        left = variance / (variance + frame[0, k] * of_prior)
        placed[0, k], placed[1, k] = of_prior, left
        placed[2, k], placed[3, k] = left * of_prior * frame[1, k] / variance, math.sqrt(left * of_prior)
    return placed


@compiled
def _lines(positions: Array, frame: Array, constants: Array) -> Array:
    lines = np.empty((len(positions), frame.shape[1]))
    for i in range(len(lines)):
        placed = _placed(positions[i], frame, constants)
        lines[i] = placed[2] + placed[3] * positions[i, : frame.shape[1]]
    return lines


@compiled
def log_density(
    position: Array, columns: Array, y: Array, weights: Array, weighted: Array, frame: Array, constants: Array
) -> tuple[float, Array]:
    """And its gradient. `weighted` lists the rows whose weight is not 1."""
    size, total = len(columns), frame[0, 0]
    placed, gradient = _placed(position, frame, constants), np.zeros(len(position))
    variance, nu = math.exp(2 * position[size]), 1 + math.exp(position[size + 1])
    line = placed[2] + placed[3] * position[:size]
    logs, shares = _over_rows(line, columns, y, weights, weighted, 1 / (nu * variance), gradient)
    normaliser = _log_normaliser(nu)
    value = total * (normaliser - position[size]) - (nu + 1) / 2 * logs
    slope = (_log_normaliser(nu * (1 + NU_STEP)) - normaliser) / (NU_STEP * nu)
    gradient[size] = (nu + 1) * shares - total
    gradient[size + 1] = (nu - 1) * (total * slope - logs / 2 + (nu + 1) / (2 * nu) * shares)

    learned, evenness = constants[1] == 0, 1 / (1 + math.exp(-position[-1]))
    for k in range(size):
        of_prior, left, mean, sd = placed[0, k], placed[1, k], placed[2, k], placed[3, k]
        value += (math.log(left) - line[k] ** 2 / of_prior) / 2  # The prior, times the Jacobian.
        pull = gradient[k] * (nu + 1) / (nu * variance) - line[k] / of_prior
        gradient[k], deviation = pull * sd, sd * position[k]
        # The slopes in the logarithms of sigma² and of the prior's variance.
        by_noise = (1 - left) / 2 + pull * ((1 - left) * deviation / 2 - left * mean)
        by_prior = (left - 1 + line[k] ** 2 / of_prior) / 2 + pull * left * (mean + deviation / 2)
        gradient[size] += 2 * by_noise
        if learned and k:
            gradient[-2] += by_prior
            gradient[-1] += by_prior * evenness * (1 - evenness) * frame[2, k] / (1 + evenness * frame[2, k])
    return value + _log_prior_of_scales(position[size:], constants[3], gradient[size:]), gradient


@compiled
def _log_normaliser(nu: float) -> float:
    return math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu) / 2


@compiled
def _over_rows(
    line: Array, columns: Array, y: Array, weights: Array, weighted: Array, sharpness: float, pull: Array
) -> tuple[float, float]:
    """Weighted sums of log q and of 1 − 1/q, for q = 1 + sharpness·residual². `pull` gains that of x·residual/q."""
    residuals, terms = np.empty(min(TILE, len(y))), np.empty(min(TILE, len(y)))
    logs, shares, place = 0.0, 0.0, 0
    for start in range(0, len(y), TILE):
        count = min(TILE, len(y) - start)
        responses, counts = y[start : start + count], weights[start : start + count]
        for i in range(count):
            residuals[i] = responses[i]
        for j in range(len(line)):
            column, weight = columns[j, start : start + count], line[j]
            for i in range(count):
                residuals[i] -= weight * column[i]
        for i in range(count):
            terms[i] = 1 + sharpness * residuals[i] * residuals[i]
            trust = counts[i] / terms[i]
            shares += counts[i] - trust
            residuals[i] *= trust
        for j in range(len(line)):
            column, total = columns[j, start : start + count], 0.0
            for i in range(count):
                total += column[i] * residuals[i]
            pull[j] += total
        span = count // FACTORS
        for i in range(span):
            product = 1.0
            for turn in range(FACTORS):
                product *= terms[i + turn * span]
            logs += math.log(product)
        logs += math.log(np.prod(terms[FACTORS * span : count]))
        while place < len(weighted) and weighted[place] < start + count:
            logs += (weights[weighted[place]] - 1) * math.log(terms[weighted[place] - start])
            place += 1
    return logs, shares


@compiled
def _log_prior_of_scales(scales: Array, signal_shape: float, gradient: Array) -> float:
    """It adds its own gradient."""
    variance, excess = math.exp(2 * scales[0]), (scales[1] - LOG_EXCESS_NU[0]) / LOG_EXCESS_NU[1]
    value = scales[0] - math.log1p(variance) - excess**2 / 2
    gradient[0] += (1 - variance) / (1 + variance)
    gradient[1] -= excess / LOG_EXCESS_NU[1]
    if len(scales) == 2:
        return value
    ratio, evenness, (alpha, beta) = math.exp(scales[2]) / SIGNAL_SCALE, 1 / (1 + math.exp(-scales[3])), EVENNESS_SHAPES
    gradient[2] += (signal_shape - SIGNAL_TAIL * ratio) / (1 + ratio)
    gradient[3] += alpha - (alpha + beta) * evenness
    value += signal_shape * scales[2] - (signal_shape + SIGNAL_TAIL) * math.log1p(ratio)
    return value + alpha * math.log(evenness) + beta * math.log1p(-evenness)
