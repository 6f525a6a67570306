"""One setting of the hyperparameters, fitted by EP and scored by leave-one-out prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bayes_svm.arrays import Array
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.parallel import job_map
from bayes_svm.runtime.scope import report
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.fitting import ApproximateSVMs
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.problem import Hyperparameters

LEAST_WEIGHT = 1e-3  # Of a label that is in doubt.
LEAST_AVOIDABLE = 0.05  # Of the loss, since an overstated noise rate would account for all of it.


class Start(NamedTuple):
    """What is known of the answer already."""

    fits: Sequence[Sites | Approximation] = ()  # For each SVM: its sites, or an earlier fit.
    sigmoid: Array | None = None


@dataclass
class Trial(ApproximateSVMs):
    truncation_error: float  # About how much log density the basis misses.
    guess: Array | None  # At the sigmoid's mode.

    @classmethod
    def run(
        cls,
        expansion: Expansion,
        hyperparameters: Hyperparameters,
        noise: Noise | None,
        start: Start,
        tolerance: float | None,
    ) -> Trial:
        task, count = partial(_fit_svm, expansion, hyperparameters, tolerance), len(expansion.bases)
        tasks = list(zip_longest(range(count), start.fits))
        fits, scores, errors = zip(*job_map(task, tasks, expansion.flops / count), strict=True)
        return cls(expansion, hyperparameters, fits, scores, noise, float(np.mean(errors)), start.sigmoid)

    @property
    def as_start(self) -> Start:
        return Start(self.fits, self.sigmoid_mode)

    @cached_property
    def density(self) -> SigmoidDensity:
        return self.sigmoid_density(self.scores)

    @cached_property
    def sigmoid_mode(self) -> Array:
        return locate(self.density, self.guess)[1]

    @cached_property
    def losses(self) -> Array:
        """Each row's log loss, with the row left out."""
        return -self.density.log_likelihoods(self.sigmoid_mode[None])[0]

    @property
    def loss(self) -> float:
        return float(self.losses @ self.density.weights)

    @cached_property
    def avoidable_loss(self) -> float:
        """The part of the loss that a perfect classifier would save. Label noise accounts for the rest."""
        if (channel := self.density.sigmoid.channel) is None:
            return self.loss
        transition = channel.transition(self.density.sigmoid.unpack(self.sigmoid_mode[None])[2][0])
        floor = entr(np.maximum(transition, 0)).sum(axis=1)[self.density.labels] @ self.density.weights
        return max(self.loss - floor, LEAST_AVOIDABLE * self.loss)

    def label_weights(self) -> Array:
        """Full weight unless a label is probably wrong.

        Doubting every label in proportion would let a row sway its own left-out score through its neighbours.
        """
        posterior = self.density.class_posterior(self.sigmoid_mode[None])
        return np.clip(3 * posterior[self.density.labels, 0, np.arange(len(self.expansion.rows))], LEAST_WEIGHT, 1)


def _fit_svm(
    expansion: Expansion,
    hyperparameters: Hyperparameters,
    tolerance: float | None,
    task: tuple[int, Approximation | Sites | None],
) -> tuple[Approximation, Array, float]:
    k, start = task
    report("Tuning", expected=1)
    problem, residual = expansion.problem(k, hyperparameters)
    fit = expansion.approximate(problem, start, tolerance)
    report("Tuning", done=1)
    return fit, expansion.loo_scores(k, problem, fit, residual), fit.sites[0] @ residual / 2
