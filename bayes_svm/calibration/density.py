"""The Platt posterior as arrays: a softmax of scaled scores, seen through the label noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayes_svm.arrays import TINY, Array, row_blocks
from bayes_svm.calibration.sigmoid import Sigmoid
from bayes_svm.linalg import covariance_root
from bayes_svm.models.noise import Noise, channel_for
from bayes_svm.models.priors import OFFSET_SD, offset_unit, score_standardisation, slope_prior

BLOCK_LOGITS = 2**17  # Several arrays of that size stay in a core's cache.
LEAST_LOGIT, SAFE_OFFSET = -60, -25  # Underflow is slow, so logits have a floor. It can matter below that offset.
LEAST_ODDS = 1e-200  # Where the score rules out every class that could give the label, the label decides.
# Single precision is five times as fast. It pays from so many scores of a softmax, and up to that sum of squared
# weights its rounding moves the log density by under 0.001.
SINGLE_SCORES, SINGLE_WEIGHT = 1000, 1e7
FIRST_RAW_RATE = -2  # The search for the mode starts with few wrong labels.
AT_MODE = 0.01  # In squared sds: it ends within a tenth of one.
MOST_STEPS, MOST_HALVINGS, LEAST_GAIN = 200, 30, 0.2  # A step is halved until it gains that share of its promise.


@dataclass(frozen=True)
class SigmoidDensity:
    """The posterior density of the sigmoid's θ, given labelled scores."""

    sigmoid: Sigmoid
    scores: Array  # (classes, rows), standardised
    labels: Array
    weights: Array
    verified: Array

    @classmethod
    def build(
        cls, scores: Array, labels: Array, weights: Array, verified: Array, noise: Noise | None, increasing: bool
    ) -> SigmoidDensity:
        """From scores of shape (rows, 1) for two classes, or (rows, classes)."""
        n_classes = max(scores.shape[1], 2)
        channel = channel_for(noise, labels, weights, n_classes)
        sigmoid = Sigmoid(n_classes, channel, increasing, *score_standardisation(scores, labels, weights))
        return cls(sigmoid, scores, labels, weights, verified).with_scores(scores)

    @property
    def given_scores(self) -> Array:
        """As they were passed to `build`."""
        return self.scores[-self.sigmoid.n_offsets :].T * self.sigmoid.scale + self.sigmoid.centre

    @property
    def class_totals(self) -> Array:
        return np.bincount(self.labels, self.weights, self.sigmoid.n_classes)

    def with_scores(self, scores: Array) -> SigmoidDensity:
        table = np.zeros((self.sigmoid.n_classes, len(scores)))
        table[-scores.shape[1] :] = self.sigmoid.standardise(scores).T
        return replace(self, scores=table)

    def subset(self, rows: slice | Array) -> SigmoidDensity:
        parts = {name: getattr(self, name)[..., rows] for name in ("scores", "labels", "weights", "verified")}
        return replace(self, **parts)

    def log_density(self, theta: Array) -> Array:
        """At each row of `theta`, up to a constant."""
        blocks = row_blocks(len(theta), self.scores.size, BLOCK_LOGITS, least=1)
        if self.sigmoid.channel is None and len(self.scores) > 2:
            likelihood = [self._softmax_log_likelihood(theta[block]) for block in blocks]
        else:
            likelihood = [self.log_likelihoods(theta[block], self._dtype) @ self.weights for block in blocks]
        return np.concatenate(likelihood) + self.sigmoid.log_prior(theta)

    def _softmax_log_likelihood(self, theta: Array) -> Array:
        """The total, several times as fast: the offsets factor out of the exponentials."""
        (slope, offsets, _), (behind, totals), dtype = self.sigmoid.unpack(theta), self._behind, self._dtype
        offsets -= offsets.max(axis=1, keepdims=True)
        sides, steepness = (slope < 0).astype(int), np.abs(slope)
        odds = behind[sides]
        odds *= steepness.astype(dtype)[:, None, None]
        np.exp(np.maximum(odds, LEAST_LOGIT, out=odds), out=odds)
        sums = np.einsum("dk,dki->di", np.exp(offsets, dtype=dtype), odds)
        values = offsets @ self.class_totals + steepness * totals[sides]
        values -= np.log(sums + np.finfo(dtype).tiny) @ self.weights
        for d in np.flatnonzero(offsets.min(axis=1) < SAFE_OFFSET):
            values[d] = self.log_likelihoods(theta[d, None])[0] @ self.weights
        return values

    @cached_property
    def _behind(self) -> tuple[Array, Array]:
        """For a rising and a falling slope: how far each score is behind its row's best, and the labels' total."""
        behind = np.array([self.scores - self.scores.max(axis=0), self.scores.min(axis=0) - self.scores])
        return behind.astype(self._dtype), behind[:, self.labels, np.arange(len(self.labels))] @ self.weights

    @cached_property
    def _dtype(self) -> type[np.floating]:
        worthwhile = len(self.scores) == 2 or self.scores.size > SINGLE_SCORES
        return np.float32 if worthwhile and self.weights @ self.weights < SINGLE_WEIGHT else np.float64

    def _joint(self, theta: Array, dtype: type[np.floating]) -> tuple[Array, Array, Array | None]:
        """Logits less their maximum, their exponentials and P(label | class), as (classes, draws, rows)."""
        slope, offsets, rates = (part.astype(dtype) for part in self.sigmoid.unpack(theta))
        logits = self.scores.astype(dtype)[:, None] * slope[:, None]
        logits += offsets.T[:, :, None]
        logits -= logits.max(axis=0)
        if self.sigmoid.channel is None:
            return logits, np.exp(logits), None
        classes = len(self.scores)
        noisy = self.sigmoid.channel.transition(rates if self.sigmoid.channel.n_free else rates[:1])
        both = np.concatenate([noisy, np.broadcast_to(np.eye(classes), noisy.shape)], axis=2, dtype=dtype)
        return logits, np.exp(logits), both.transpose(1, 0, 2).take(self.labels + classes * self.verified, 2)

    def log_likelihoods(self, theta: Array, dtype: type[np.floating] = np.float64) -> Array:
        """log P(recorded label), as (draws, rows)."""
        logits, odds, emission = self._joint(theta, dtype)
        if emission is None:
            return logits[self.labels, :, np.arange(len(self.labels))].T - np.log(odds.sum(axis=0))
        return np.log((odds * emission).sum(axis=0) / odds.sum(axis=0) + np.finfo(dtype).tiny)

    def replicates(self, theta: Array, rng: np.random.Generator) -> Array:
        """Recorded labels drawn afresh, as (draws, rows)."""
        odds = self._joint(theta, np.float64)[1]
        if channel := self.sigmoid.channel:
            recorded = np.einsum("kdi,dkl->ldi", odds, channel.transition(self.sigmoid.unpack(theta)[2]))
            odds = np.where(self.verified, odds, recorded)
        totals = np.cumsum(odds, axis=0)
        return np.sum(totals[:-1] < totals[-1] * rng.random(totals.shape[1:]), axis=0, dtype=np.int16)

    def class_posterior(self, theta: Array) -> Array:
        """P(true class | score, recorded label), as (classes, draws, rows)."""
        _, odds, emission = self._joint(theta, np.float64)
        assert emission is not None
        joint = (odds + LEAST_ODDS) * emission
        return joint / joint.sum(axis=0)

    def residuals(self, theta: Array) -> tuple[Array, Array, Array]:
        """Each row's log likelihood; its gradient in the logits and the probabilities, both (classes, rows)."""
        logits, odds, emission = self._joint(theta[None], np.float64)
        total, rows = odds[:, 0].sum(axis=0), np.arange(len(self.labels))
        proba = odds[:, 0] / total
        if emission is None:
            log_likelihood, residual = logits[self.labels, 0, rows] - np.log(total), -proba
            residual[self.labels, rows] += 1
        else:
            likelihood = (proba * emission[:, 0]).sum(axis=0) + TINY
            log_likelihood, residual = np.log(likelihood), proba * (emission[:, 0] / likelihood - 1)
        return log_likelihood, residual, proba

    def derivatives(self, theta: Array) -> tuple[float, Array, Callable[[], Array]]:
        """The log density, its gradient, and what gives a positive-definite estimate of its negative Hessian."""
        log_likelihood, residual, proba = self.residuals(theta)
        stretch = np.exp(theta[0]) if self.sigmoid.increasing else np.cosh(theta[0])
        slope, offsets, _ = self.sigmoid.unpack(theta[None])
        by_slope = stretch * (self.scores + offsets.T * slope / offset_unit(slope) ** 2)  # Of each logit.
        by_row = [
            np.einsum("ki,ki->i", residual, by_slope)[None],
            offset_unit(slope) * residual[-self.sigmoid.n_offsets :],
        ]
        centre, sd = slope_prior(self.sigmoid.increasing, bool(self.sigmoid.channel))
        curvature = np.full(self.sigmoid.size, OFFSET_SD**-2.0)
        curvature[0] = sd**-2.0
        gradient = -curvature * theta
        gradient[0] += centre * curvature[0]
        if self.sigmoid.channel and (free := self.sigmoid.channel.n_free):
            share, (alpha, beta) = expit(theta[-free:]), self.sigmoid.channel.prior
            by_class = proba * self.sigmoid.channel.destination[self.labels]
            recorded = self.labels, np.arange(len(self.labels))
            by_class[recorded] -= proba[recorded]
            by_rate = by_class if free > 1 else by_class.sum(axis=0, keepdims=True)
            by_row.append(by_rate * ~self.verified * np.exp(-log_likelihood) * (share * (1 - share))[:, None])
            gradient[-free:] = alpha - (alpha + beta) * share
            curvature[-free:] = np.maximum((alpha + beta) * share * (1 - share), alpha / 2)
        jacobian = np.concatenate(by_row)
        value = log_likelihood @ self.weights + self.sigmoid.log_prior(theta[None])[0]

        def information() -> Array:
            if self.sigmoid.channel is None and len(proba) > 2:  # Each class has too few rows to estimate it from.
                return self._expected_information(proba, by_slope, offset_unit(slope)) + np.diag(curvature)
            return (jacobian * self.weights) @ jacobian.T + np.diag(curvature)

        return value, gradient + jacobian @ self.weights, information

    def _expected_information(self, proba: Array, by_slope: Array, by_offset: Array) -> Array:
        """The covariance, over each row's classes, of their logits' gradients."""
        centred, weighted = by_slope - np.einsum("ki,ki->i", proba, by_slope), proba * self.weights
        crossed = by_offset * np.einsum("ki,ki->k", weighted, centred)
        of_offsets = by_offset**2 * (np.diag(weighted.sum(axis=1)) - weighted @ proba.T)
        return np.block([[np.vdot(weighted * centred, centred), crossed], [crossed[:, None], of_offsets]])

    def mode(self, start: Array | None = None) -> tuple[Array, Array]:
        """The mode and a root of the covariance there, by scoring with step halving."""
        if start is None:
            start = np.zeros(self.sigmoid.size)
            start[1 + self.sigmoid.n_offsets :] = FIRST_RAW_RATE
        theta, (value, gradient, information) = start, self.derivatives(start)
        for _ in range(MOST_STEPS):
            root = covariance_root(information())
            step = root @ (gradient @ root)
            if gradient @ step < AT_MODE:
                break
            step /= max(1, np.abs(step).max() / 2)
            for _ in range(MOST_HALVINGS):
                trial = self.derivatives(theta + step)
                if trial[0] >= value + LEAST_GAIN * gradient @ step:
                    break
                step /= 2
            else:
                break
            theta, (value, gradient, information) = theta + step, trial
        return theta, root
