"""From EP's fit of every SVM to draws from their posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.binning import locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.link import Link
from bayes_svm.features.columns import Columns
from bayes_svm.features.scaling import Scaler
from bayes_svm.linalg import sample_moments
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.convergence import find_shortfall
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.parallel import job_map, thread_map
from bayes_svm.svm import cost
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.functions import DecisionFunctions
from bayes_svm.svm.problem import Hyperparameters

ADVICE = "Raise draws, or raise temperature (or lower C): a very large C / temperature makes the loss a wall."
CELL_FLOPS = 1e4  # Roughly what sampling costs for each cell of the design.


class SampledSVM(NamedTuple):
    draws: Draws  # As they are reported.
    mean: Array  # Of θ over the basis.
    root: Array  # Its covariance is root·rootᵀ.
    scores: Array  # Each training row's with the row left out, and their variances.


class SampledSVMs(NamedTuple):
    functions: DecisionFunctions
    draws: Sequence[Draws]
    scores: Sequence[Array]
    features: list[str]  # The weights' names. Unless `functions` keeps every weight, each SVM's come in turn.


@dataclass
class ApproximateSVMs:
    """EP's fit of every SVM at one setting of the hyperparameters."""

    expansion: Expansion
    hyperparameters: Hyperparameters
    fits: Sequence[Approximation]
    scores: Sequence[Array]  # Each SVM's with the row left out, and their variances.
    noise: Noise | None

    def sigmoid_density(self, scores: Sequence[Array]) -> SigmoidDensity:
        rows = self.expansion.rows
        table = np.column_stack([values for values, _ in scores])
        return SigmoidDensity.build(table, rows.labels, rows.independent_weights, rows.verified, self.noise, True)

    def linked_density(self, scores: Sequence[Array]) -> tuple[Link, SigmoidDensity]:
        """The link, and the sigmoid's posterior on linked scores, with weights that count independent observations."""
        rows, density = self.expansion.rows, self.sigmoid_density(scores)
        basis = self.expansion.bases[0]
        flexible = bool(basis and basis.kernel.form != "linear")
        link, weights = Link.fit(density, flexible), density.weights
        linked = link.left_out(density, rows.share)
        if not flexible:  # A kernel's variance allows for bends that the truth may lack, and is ample as it is.
            link = link.undiluted(density, np.column_stack([variances for _, variances in scores]))
        if rows.groups is not None:  # What the SVM explains of a group's labels no longer ties its rows together.
            density = density.with_scores(linked)
            weights = rows.weights / rows.design_effect(density.residuals(locate(density)[1])[1], rows.weights)
        return link, SigmoidDensity.build(linked, rows.labels, weights, rows.verified, self.noise, True)

    @cached_property
    def seconds_per_draw(self) -> float:
        """The likely time on one core for an exact draw of every SVM and of the sigmoid."""
        rows, loss = self.expansion.rows, self.hyperparameters.loss
        costs = rows.loss_weights * self.hyperparameters.cost
        of_svms = sum(self.expansion.seconds_per_draw(cost.likely_steps(loss, costs, fit), fit) for fit in self.fits)
        return of_svms + cost.SCORE_SECONDS * len(rows) * rows.n_classes * (rows.n_classes > 2)

    def sample(self, inference: str, plan: Plan, scaler: Scaler, names: list[str] | None) -> SampledSVMs:
        """Given the `names` of a linear SVM's columns, draws are reported on those, and otherwise on the basis."""
        expansion, tasks = self.expansion, list(enumerate(plan.split(len(self.fits))))
        flops = 0 if inference == "nuts" else CELL_FLOPS * len(expansion.rows) * expansion.size
        sampled = job_map(partial(self._sample_one, inference, scaler if names else None), tasks, flops)
        draws, means, roots, scores = zip(*sampled, strict=True)
        functions = DecisionFunctions(
            scaler, expansion.bases, self.hyperparameters.temperature, bool(names), np.array(means), np.array(roots)
        )
        return SampledSVMs(functions, draws, scores, names or [f"basis{j}" for j in range(expansion.size)])

    def _sample_one(self, inference: str, scaler: Scaler | None, task: tuple[int, Plan]) -> SampledSVM:
        k, plan = task
        fit = self.fits[k]
        columns = Columns(scaler, self.expansion.bases[k], self.hyperparameters.temperature) if scaler else None
        to_reported = columns.from_sampled if columns else lambda theta, rng: theta
        if inference == "ep":

            def independent(rng: np.random.Generator) -> Array:
                return to_reported(fit.mean + rng.standard_normal((plan.draws, len(fit.mean))) @ fit.root.T, rng)

            draws = Draws(np.array(thread_map(independent, plan.streams())), {})
            return SampledSVM(draws, fit.mean, fit.root, self.scores[k])
        problem, residual = self.expansion.problem(k, self.hyperparameters)
        if inference == "nuts":
            from bayes_svm.mcmc.nuts import nuts_draws

            draws = nuts_draws(self.expansion.to_pymc(k, self.hyperparameters), plan, ["w", "b"])
            values = np.array([to_reported(chain, plan.rng) for chain in draws.values])
            draws = replace(draws, values=values, shortfall=draws.shortfall or find_shortfall(values))
        else:
            from bayes_svm.svm.sampler import sample_svm  # Numba is slow to import, and prediction does without.

            draws = sample_svm(problem, fit, plan, to_reported)
        theta = draws.values.reshape(-1, draws.values.shape[-1])
        moments = sample_moments(columns.to_sampled(theta) if columns else theta)
        return SampledSVM(draws, *moments, self.expansion.loo_scores(k, problem, fit, residual, moments))
