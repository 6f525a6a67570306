"""One setting of the hyperparameters, fitted by EP and scored by leave-one-out prediction."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import entr

from bayes_svm.arrays import Array
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.parallel import job_map
from bayes_svm.runtime.scope import report
from bayes_svm.svm.ep import Approximation, approximate
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.fitting import ApproximateSVMs
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.problem import Hyperparameters
from bayes_svm.svm.scores import loo_scores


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
        near: "Trial | None",
        tolerance: float | None,
    ) -> "Trial":
        """`near` is a similar trial to start from."""
        sites = [fit.sites for fit in near.fits] if near and len(near.expansion.rows) == len(expansion.rows) else None
        task, svms = partial(_fit_svm, expansion, hyperparameters, sites, tolerance), len(expansion.bases)
        fits, scores, errors = zip(*job_map(task, range(svms), expansion.flops / svms), strict=True)
        guess = near.sigmoid_mode if near else None
        return cls(expansion, hyperparameters, fits, scores, noise, float(np.mean(errors)), guess)

    @cached_property
    def density(self) -> SigmoidDensity:
        return self.sigmoid_density(self.scores)

    @cached_property
    def sigmoid_mode(self) -> Array:
        return locate(self.density, self.guess)[1]

    @cached_property
    def loss(self) -> float:
        """The total leave-one-out log loss."""
        return float(-self.density.log_likelihoods(self.sigmoid_mode[None])[0] @ self.density.weights)

    @cached_property
    def avoidable_loss(self) -> float:
        """The part of the loss that a perfect classifier would save. Label noise accounts for the rest."""
        if (channel := self.density.sigmoid.channel) is None:
            return self.loss
        transition = channel.transition(self.density.sigmoid.unpack(self.sigmoid_mode[None])[2][0])
        floor = entr(np.maximum(transition, 0)).sum(axis=1)[self.density.labels] @ self.density.weights
        return max(self.loss - floor, 0.05 * self.loss)

    def label_weights(self) -> Array:
        """Full weight unless a label is probably wrong.

        Doubting every label in proportion would let a row sway its own left-out score through its neighbours.
        """
        posterior = self.density.class_posterior(self.sigmoid_mode[None])
        return np.clip(3 * posterior[self.density.labels, 0, np.arange(len(self.expansion.rows))], 1e-3, 1)


def _fit_svm(
    expansion: Expansion, hyperparameters: Hyperparameters, sites: list[Sites] | None, tolerance: float | None, k: int
) -> tuple[Approximation, Array, float]:
    report("Tuning", expected=1)
    problem, residual = expansion.problem(k, hyperparameters)
    fit = approximate(problem, share=expansion.rows.share, start=sites[k] if sites else None, tolerance=tolerance)
    report("Tuning", done=1)
    return fit, loo_scores(problem, fit, residual), fit.sites[0] @ residual / 2
