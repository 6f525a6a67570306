"""From scores and their errors to draws of the probabilities, and to intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayes_svm.arrays import TINY, Array
from bayes_svm.calibration.sigmoid import FLOOR, Sigmoid, softmax
from bayes_svm.mcmc.summaries import hdi, shortest, tails

# Of a logit. To keep the mean under more would pile the draws at 0, and give a narrow interval where least is known.
MOST_OFFSET_VARIANCE = 6.0
# Of that share of the logits. Ignoring it moves an interval's ends by about their Monte Carlo error.
MOST_SKEW, MOST_LOGITS = 0.2, 0.9
LOWER_TAILS = np.sin(np.pi / 2 * (np.arange(32) + 0.5) / 32) ** 2  # Shares of the mass outside that are tried below.


@dataclass(frozen=True)
class LogitDraws:
    """Scores are (rows, 1 or classes). Their `errors` are (1 or classes, rows, draws), and are overwritten.

    Of two classes, the first has logit 0.
    """

    sigmoid: Sigmoid
    theta: Array
    class_weights: Array
    stretches: bool
    usual_lead: float

    def proba(self, scores: Array, errors: Array | None) -> Array:
        """(rows, classes, draws)."""
        proba = self.apparent_proba(scores, errors)
        if self.sigmoid.audited:
            return (proba.transpose(2, 0, 1) @ self.sigmoid.audits(self.theta)).transpose(1, 2, 0)
        return proba

    def apparent_proba(self, scores: Array, errors: Array | None) -> Array:
        """The same, before any audit of annotators."""
        logits = self._logits(scores, errors)
        if len(logits) > 1:
            return softmax(logits).transpose(1, 0, 2)
        odds, proba = np.exp(np.clip(logits[0], -FLOOR, FLOOR)), np.empty((2, *logits.shape[1:]))
        np.divide(1, 1 + odds, out=proba[0])
        np.multiply(odds, proba[0], out=proba[1])
        return proba.transpose(1, 0, 2)

    def hdi(self, scores: Array, errors: Array | None, prob: float) -> Array:
        """Of `proba`, as (rows, classes, 2)."""
        if self.sigmoid.n_classes > 2 or self.sigmoid.audited:
            return hdi(self.proba(scores, errors), prob)
        return _shortest_in_probability(*tails(self._logits(scores, errors)[0], prob))

    def are_normal(self, scores: Array, errors: Array | None) -> bool:
        """Whether two classes' logits at these rows are so near normal that `normal_hdi` serves as well as `hdi`."""
        logits = self._logits(scores, errors)[0]
        logits -= logits.mean(axis=1, keepdims=True)
        squares = logits**2
        skews = np.mean(squares * logits, axis=1) / (np.mean(squares, axis=1) ** 1.5 + TINY)
        return bool(np.quantile(np.abs(skews), MOST_LOGITS) < MOST_SKEW)

    def normal_hdi(self, scores: Array, variances: Array | None, prob: float) -> Array:
        """From the logit's mean and variance alone, given the variances of the errors as (1, rows)."""
        (slope, offsets), standard = self._parameters, self.sigmoid.standardise(scores[:, 0])
        (of_slope, crossed), (_, of_offset) = np.cov(slope, offsets[0], bias=True)
        mean = standard * slope.mean() + offsets.mean()
        variance = np.maximum(standard**2 * of_slope + 2 * standard * crossed + of_offset, 0)
        if variances is not None:
            mean -= self._shifts(standard[None], variances)[0]
            variance += self._gain**2 * variances[0]
        below, sd = (1 - prob) * LOWER_TAILS, np.sqrt(variance)[:, None]
        return _shortest_in_probability(*(mean[:, None] + sd * ndtri(mass) for mass in (below, below + prob)))

    def _logits(self, scores: Array, errors: Array | None) -> Array:
        (slope, offsets), standard = self._parameters, self.sigmoid.standardise(scores).T
        if errors is None:
            return standard[..., None] * slope + offsets[:, None]
        variances = np.maximum(np.vecdot(errors, errors) / len(slope) - errors.mean(axis=2) ** 2, 0)
        if self.stretches:
            means, variances = self._by_class(standard, variances)
            leaders, shifts = np.argsort(means, axis=0)[-2:], 0 * standard
            stretch = _mackays_stretch(np.take_along_axis(variances, leaders, 0).sum(axis=0))
        else:
            stretch, shifts = np.ones(len(scores)), self._shifts(standard, variances)
        errors *= self._gain
        for k, logits in enumerate(errors):
            by_row = np.column_stack([stretch * standard[k], stretch, -shifts[k]])
            logits += by_row @ np.array([slope, offsets[k], np.ones(len(slope))])
        return errors

    def _shifts(self, standard: Array, variances: Array) -> Array:
        """The sigmoid was fitted to out-of-sample scores, so it already allows for their error on average.

        Spreading the logits would count it twice, unless each class also falls further behind the likeliest.
        """
        means, variances = self._by_class(standard, variances)
        # A steep softmax magnifies errors as it does leads, and over many rivals the chances of an upset would add up.
        variances = np.minimum(variances, max(MOST_OFFSET_VARIANCE, self.usual_lead))
        variances += np.take_along_axis(variances, np.argsort(means, axis=0)[-1:], 0)
        shifts = _mean_keeping_shift(means.max(axis=0) - means, variances)
        return shifts[1:] - shifts[0] if len(standard) == 1 else shifts

    def _by_class(self, standard: Array, variances: Array) -> Array:
        """Every class's mean logit, and the variance that its score's error adds."""
        (slope, offsets), moments = self._parameters, np.zeros((2, self.sigmoid.n_classes, standard.shape[1]))
        moments[0, -len(standard) :] = standard * slope.mean() + offsets.mean(axis=1, keepdims=True)
        moments[1, -len(standard) :] = self._gain**2 * variances
        return moments

    @cached_property
    def _parameters(self) -> tuple[Array, Array]:
        """The slope (draws,), and offsets (1 or classes, draws) that hold the class weights."""
        slope, offsets, _ = self.sigmoid.unpack(self.theta)
        offsets = offsets.T + np.log(self.class_weights)[:, None]
        return slope, offsets[1:] - offsets[0] if len(offsets) == 2 else offsets

    @cached_property
    def _gain(self) -> float:
        return self._parameters[0].mean() / self.sigmoid.scale


def _shortest_in_probability(lows: Array, highs: Array) -> Array:
    """Both classes' intervals, from the ends of the candidates for the second one's logit."""
    second = shortest(*(1 / (1 + np.exp(np.minimum(-ends, FLOOR))) for ends in (lows, highs)))
    return np.stack([1 - second[:, ::-1], second], axis=1)


def _mackays_stretch(variance: Array) -> Array:
    return np.sqrt(1 + np.pi / 8 * variance)


def _mean_keeping_shift(gap: Array, variance: Array) -> Array:
    """How far to widen a gap in logits so that normal noise on it leaves the mean probability as it was.

    For small gaps it is MacKay's probit approximation. For large ones the odds are log-normal, and it is variance / 2.
    """
    limit = variance / 2 + TINY
    return limit * np.tanh(gap * (_mackays_stretch(variance) - 1) / limit)
