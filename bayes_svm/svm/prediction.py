"""The SVM's posterior at a set of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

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
        return self._by_blocks(SVMPrediction._all_decision_draws)

    def _all_decision_draws(self) -> Array:
        moments, deviations = self.posterior.functions.deviations(self.inputs, *self.posterior.weight_draws)
        return moments[0, ..., None] + deviations.transpose(1, 0, 2)

    def decision_mode(self) -> Array:
        """f at the posterior's mode, which is the ordinary SVM, as (rows, SVMs)."""
        modes = self.posterior.modes[None]
        return self.decision_values(modes[..., :-1], modes[..., -1])[..., 0]

    def decision_values(self, w: Array, b: Array) -> Array:
        """f as (rows, SVMs, draws), from weights w (draws, SVMs, features) and b (draws, SVMs)."""
        return self.posterior.functions.values(self.inputs, w, b).transpose(1, 0, 2)

    def pseudo_proba(self) -> Array:
        """The pseudo-likelihood, normalised over the labels and averaged over the draws, as (rows, classes)."""
        hyperparameters = self.posterior.hyperparameters
        cost, loss = hyperparameters.cost, hyperparameters.loss

        def of_block(part: SVMPrediction) -> Array:
            f = part._all_decision_draws()
            return against_the_rest(expit(cost * (loss(-f) - loss(f))).mean(axis=2))

        return self._by_blocks(of_block)

    @property
    def scores(self) -> Array:
        mean, variance = self.posterior.functions.score_moments(self.inputs)
        return self.posterior.link(mean * shrinkage(variance))

    def scores_and_errors(self) -> tuple[Array, Array]:
        (mean, variance), errors = self.posterior.functions.deviations(self.inputs, *self.posterior.weight_draws)
        errors *= shrinkage(variance).T[..., None]
        return self.posterior.link.with_errors(mean * shrinkage(variance), errors)
