"""The regression's default priors, shared by its PyMC builder and the array forms of its density."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln

from bayes_svm.arrays import Array
from bayes_svm.models.spectrum import Spectrum

LIKELIHOODS = ("normal", "student_t")
LEVEL_SD = 2.5  # In sds of y: weak, as the data fix the level well.
SIGNAL_SCALE, SIGNAL_TAIL = 100.0, 0.5  # Of signal's beta prime distribution.
SPARED_COLUMNS, SPARED_ERROR = (1.0, 6.0), 0.1  # See `signal_shape`.
EVENNESS_SHAPES = (0.25, 1.0)
LOG_EXCESS_NU = (1.1, 1.0)  # The mean and sd of log(nu − 1). Below nu = 1, a few rows in line would take over.


@dataclass(frozen=True)
class RegressionPrior:
    """In the spectrum's units, sigma ~ HalfCauchy(1), and the coefficients are normal along each direction.

    Given a `scale`, that is their sd. Otherwise X·beta has the prior variance `signal`, which is learned. A share
    `evenness` of that is spread evenly over the directions, and the rest over the columns. So a small difference
    between correlated columns can matter, though a prior on each column alone would rule it out.
    """

    spectrum: Spectrum
    scale: float | None

    @property
    def level_sd(self) -> float:
        """Of the mean response at the columns' means."""
        return self.scale or LEVEL_SD

    @cached_property
    def columns(self) -> float:
        """The number that vary."""
        return max(float(self.spectrum.singular @ self.spectrum.singular / self.spectrum.weights.sum()), 1.0)

    @cached_property
    def spare_share(self) -> float:
        """Of the distinct rows, beyond those that a line could pass through."""
        spectrum = self.spectrum
        return max(1 - len(spectrum.singular) / max(spectrum.distinct_rows - spectrum.intercept, 1), 0)

    @cached_property
    def signal_shape(self) -> float:
        """Shrinkage goes as (columns − 2·shape) / columns, so a few columns with many rows get least squares.

        As many are spared as would add `SPARED_ERROR` to the squared error of a prediction if they were useless.
        """
        rank = len(self.spectrum.singular)
        affordable = np.sqrt(SPARED_ERROR * rank * self.spare_share * self.spectrum.distinct_rows)
        return float(np.clip(min(affordable, rank), *SPARED_COLUMNS)) / 2

    def log_density_of_signal(self, log_signal: Any, math: Any) -> Any:
        """Of the logarithm of signal."""
        shape, log_ratio = self.signal_shape, log_signal - np.log(SIGNAL_SCALE)
        return shape * log_ratio - (shape + SIGNAL_TAIL) * math.log1p(math.exp(log_ratio)) - betaln(shape, SIGNAL_TAIL)

    @cached_property
    def unevenness(self) -> Array:
        """What `evenness` adds to each direction's variance, as a factor; last, to any that the rows do not reach.

        Signal that is spread evenly looks like noise, so it counts only as far as spare rows can tell the two apart.
        """
        return self.spare_share**2 * np.append(self.spectrum.weights.sum() / self.spectrum.singular**2 - 1, 0)

    def variances(self, signal: Any = None, evenness: Any = None) -> Any:
        """Along each direction, and last along the rest, from NumPy or PyTensor values that broadcast against those."""
        if self.scale:
            return np.full(len(self.unevenness), self.scale**2)
        return signal / self.columns * (1 + evenness * self.unevenness)

    def with_the_rest(self, along: Array, variance: Array, rng: np.random.Generator | None) -> Array:
        """Coefficients from their coordinates `along` the directions. With `rng`, the rest are drawn from the prior."""
        directions = self.spectrum.directions
        if rng is None or directions.shape[0] == directions.shape[1]:
            return along @ directions
        rest = np.sqrt(variance) * rng.standard_normal((len(along), directions.shape[1]))
        return rest + (along - rest @ directions.T) @ directions

    def distributions(self, likelihood: str) -> dict[str, Any]:
        """Of the variables other than the intercept and beta, in the user's units."""
        found: dict[str, Any] = {"sigma": stats.halfcauchy(scale=self.spectrum.y_sd)}
        if likelihood == "student_t":
            found["nu"] = stats.lognorm(LOG_EXCESS_NU[1], 1, np.exp(LOG_EXCESS_NU[0]))
        if not self.scale:
            found["signal"] = stats.betaprime(self.signal_shape, SIGNAL_TAIL, scale=SIGNAL_SCALE)
            found["evenness"] = stats.beta(*EVENNESS_SHAPES)
        return found

    def variances_at(self, values: dict[str, Array]) -> Array:
        """From a vector of draws of each of `distributions`."""
        shape = [] if self.scale else [values["signal"][:, None], values["evenness"][:, None]]
        return np.broadcast_to(self.variances(*shape), (len(values["sigma"]), len(self.unevenness)))

    def draws(self, likelihood: str, count: int, rng: np.random.Generator) -> dict[str, Array]:
        values = {name: x.rvs(count, random_state=rng) for name, x in self.distributions(likelihood).items()}
        variances, spectrum = self.variances_at(values), self.spectrum
        along = np.sqrt(variances[:, :-1]) * rng.standard_normal(variances[:, :-1].shape)
        level = self.level_sd * rng.standard_normal(count) * spectrum.intercept
        line = spectrum.in_users_units(level, self.with_the_rest(along, variances[:, -1:], rng), level)
        return ({"intercept": line[:, 0]} if spectrum.intercept else {}) | {"beta": line[:, 1:-1]} | values

    def log_densities(self, likelihood: str, values: dict[str, Array]) -> dict[str, Array]:
        """Of each variable given those above it, for a vector of draws of each."""
        spectrum = self.spectrum
        found = {name: x.logpdf(values[name]) for name, x in self.distributions(likelihood).items()}
        found["beta"] = self.log_density_of_beta(values["beta"], self.variances_at(values), np)
        if spectrum.intercept:
            level = values["intercept"] + values["beta"] @ spectrum.x_centre
            found["intercept"] = stats.norm.logpdf(level, spectrum.y_centre, self.level_sd * spectrum.y_sd)
        return found

    def log_density_of_beta(self, beta: Any, variances: Any, math: Any) -> Any:
        directions, standard = self.spectrum.directions, beta / self.spectrum.units
        along, (rank, width) = standard @ directions.T, directions.shape
        total = math.sum(along**2 / variances[..., :-1] + math.log(variances[..., :-1]), axis=-1)
        if rank < width:
            total += math.sum((standard - along @ directions) ** 2, axis=-1) / variances[..., -1]
            total += (width - rank) * math.log(variances[..., -1])
        return -total / 2 - np.log(np.sqrt(2 * np.pi) * self.spectrum.units).sum()
