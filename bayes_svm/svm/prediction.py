"""The SVM's posterior at a set of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from bayes_svm.arrays import Array, against_the_rest
from bayes_svm.calibration.prediction import ClassPrediction
from bayes_svm.svm.scores import shrinkage

if TYPE_CHECKING:
    from bayes_svm.svm.posterior import SVMPosterior


@dataclass(frozen=True, eq=False)
class SVMPrediction(ClassPrediction):
    """Two classes have one SVM, for the second class. More have one each. `inputs` are the standardised rows."""

    posterior: "SVMPosterior"

    @cached_property
    def decision_moments(self) -> Array:
        """The posterior mean and variance of the decision value f, as (2, rows, SVMs)."""
        return self.posterior.functions.moments(self.inputs)

    def decision_draws(self) -> Array:
        """Draws of f, as (rows, SVMs, draws)."""
        self._require_memory_for_draws()
        return self._of_decision_draws(lambda f: f)

    def _of_decision_draws(self, function: Callable[[Array], Array]) -> Array:
        def of_block(part: SVMPrediction) -> Array:
            (mean, _), loadings = self.posterior.functions.loadings(part.inputs)
            return function(mean[..., None] + self._deviations(loadings).transpose(1, 0, 2))

        return self._by_blocks(of_block)

    def _deviations(self, loadings: list[Array]) -> Array:
        patterns = self.posterior.patterns
        deviations = np.empty((len(patterns), len(loadings[0]), patterns[0].shape[1]))
        for k, out in enumerate(deviations):
            np.matmul(loadings[k], patterns[k], out=out)
        return deviations

    def decision_mode(self) -> Array:
        """f at the posterior's mode, which is the ordinary SVM, as (rows, SVMs)."""
        return self.posterior.functions.values(self.inputs, self.posterior.modes)

    def pseudo_proba(self) -> Array:
        """The pseudo-likelihood, normalised over the labels and averaged over the draws, as (rows, classes)."""
        hyperparameters = self.posterior.hyperparameters
        cost, loss = hyperparameters.cost, hyperparameters.loss
        return self._of_decision_draws(lambda f: against_the_rest(expit(cost * (loss(-f) - loss(f))).mean(axis=2)))

    @property
    def scores(self) -> Array:
        mean, variance = self.posterior.functions.score_moments(self.inputs)
        return self.posterior.link(mean * shrinkage(variance))

    def scores_and_errors(self) -> tuple[Array, Array]:
        (mean, variance), loadings = self.posterior.functions.loadings(self.inputs)
        shrinkages = shrinkage(variance)
        errors = self._deviations([x * shrinkages[:, k, None] for k, x in enumerate(loadings)])
        return self.posterior.link.with_errors(mean * shrinkages, errors)

    def scores_and_variances(self) -> tuple[Array, Array]:
        (mean, variance), exact = self.posterior.functions.score_moments_and_variance(self.inputs)
        shrinkages = shrinkage(variance)
        return self.posterior.link.with_variances(mean * shrinkages, (exact * shrinkages**2).T)
