"""Platt's sigmoid, or with more classes a softmax: its parameters and their prior."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from bayes_svm.arrays import Array
from bayes_svm.models.noise import Channel
from bayes_svm.models.priors import OFFSET_SD, offset_unit, slope_from, slope_prior

FLOOR = 600  # On how far a logit is behind. It keeps every probability's logarithm finite.


@dataclass(frozen=True)
class Sigmoid:
    """Class k has logit slope·scoreₖ + offsetₖ, on standardised scores. Of two classes, the first has logit 0.

    The parameters are θ = (slope, offsets, noise rates), each on an unconstrained scale. If annotators were `audited`,
    the logits are of the class that a row appears to have, and θ ends with the matrix from that to the true class.
    """

    n_classes: int
    channel: Channel | None
    increasing: bool
    centre: float
    scale: float
    audited: bool = False

    def standardise(self, scores: Array) -> Array:
        return (scores - self.centre) / self.scale

    @property
    def n_offsets(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @property
    def size(self) -> int:
        return 1 + self.n_offsets + (self.channel.n_free if self.channel else 0) + self.audited * self.n_classes**2

    def audits(self, theta: Array) -> Array:
        """P(true class | apparent class), as (draws, apparent, true)."""
        return theta[:, 1 + self.n_offsets :].reshape(len(theta), self.n_classes, self.n_classes)

    def unpack(self, theta: Array) -> tuple[Array, Array, Array]:
        """Slopes (draws,), offsets (draws, classes) and rates (draws, 0, 1 or classes) from (draws, size)."""
        offsets = np.zeros((len(theta), self.n_classes))
        offsets[:, -self.n_offsets :] = theta[:, 1 : 1 + self.n_offsets]
        rates = theta[:, 1 + self.n_offsets :]
        if self.channel and self.channel.known_rates is not None:
            rates = np.tile(self.channel.known_rates, (len(theta), 1))
        elif self.channel:
            rates = self.channel.ceiling * expit(rates)
        slope = slope_from(theta[:, 0], self.increasing, np)
        return slope, offsets * offset_unit(slope)[:, None], rates

    def prior_draws(self, count: int, rng: np.random.Generator) -> Array:
        parts = [
            rng.normal(*slope_prior(self.increasing, bool(self.channel)), (count, 1)),
            rng.normal(0, OFFSET_SD, (count, self.n_offsets)),
        ]
        if self.channel:
            parts.append(logit(rng.beta(*self.channel.prior, (count, self.channel.n_free))))
        return np.hstack(parts)

    def log_prior(self, theta: Array) -> Array:
        centre, sd = slope_prior(self.increasing, bool(self.channel))
        offsets, rates = theta[:, 1 : 1 + self.n_offsets], theta[:, 1 + self.n_offsets :]
        total = -0.5 * (((theta[:, 0] - centre) / sd) ** 2 + ((offsets / OFFSET_SD) ** 2).sum(axis=1))
        if self.channel and self.channel.n_free:
            alpha, beta = self.channel.prior
            total += ((alpha + beta) * log_expit(rates) - beta * rates).sum(axis=1)
        return total


def softmax(logits: Array) -> Array:
    """Over the first axis, in place."""
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, -FLOOR, out=logits), out=logits)
    logits /= logits.sum(axis=0)
    return logits
