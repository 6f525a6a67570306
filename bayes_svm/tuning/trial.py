"""One setting of the hyperparameters, fitted by EP and scored by leave-one-out prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from scipy.special import entr

from bayes_svm.arrays import Array
from bayes_svm.features.basis import Basis, expand
from bayes_svm.inference.hinge.ep import Approximation, Sites, approximate
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.inference.sigmoid.binning import locate
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.noise import Noise
from bayes_svm.runtime import job_map, report
from bayes_svm.tuning.rows import Rows


def shrinkage(variance: Array) -> Array:
    """The sigmoid reads decision value × shrinkage, so an uncertain value counts for less."""
    return (1 + variance / 2) ** -0.5


@dataclass(frozen=True)
class Setting:
    C: float
    temperature: float
    intercept_scale: float


@dataclass
class Space:
    """Training rows seen through one basis for each SVM. `trust` is the weight that label noise leaves a row."""

    rows: Rows
    bases: Sequence[Basis | None]
    trust: Array | float = 1.0
    shared: tuple[Array, Array] | None = field(default=None, repr=False)  # Cached if all bases are the same.

    @property
    def size(self) -> int:
        return max(basis.size if basis else self.rows.Z.shape[1] for basis in self.bases)

    @property
    def flops(self) -> float:
        """The rough cost of a trial."""
        return 20.0 * len(self.rows) * self.size**2 * len(self.bases)

    def problem(self, machine: int, setting: Setting) -> tuple[Hinge, Array]:
        """The hinge posterior of one SVM, and the prior variance at each row that its basis leaves out."""
        design, residual = self.shared or expand(self.bases[machine], self.rows.Z)
        if all(basis is self.bases[0] for basis in self.bases):
            self.shared = design, residual
        signs = self.rows.signs(self.rows.positives[machine])
        weights = self.rows.hinge_weights * self.trust
        hinge = Hinge.build(design, signs, weights, setting.C, setting.temperature, setting.intercept_scale)
        return hinge, setting.temperature * residual


@dataclass
class Trial:
    space: Space
    setting: Setting
    fits: Sequence[Approximation]
    missed: float  # About how much log density a basis misses.
    scores: Sequence[Array]  # Each SVM's, with the row left out.
    noise: Noise | None
    guess: Array | None  # At the sigmoid's mode.

    @classmethod
    def run(
        cls, space: Space, setting: Setting, noise: Noise | None, near: "Trial | None", tolerance: float | None
    ) -> "Trial":
        """`near` is a similar trial to start from."""
        sites = [fit.sites for fit in near.fits] if near and len(near.space.rows) == len(space.rows) else None
        task = partial(_fit_machine, space, setting, sites, tolerance)
        fits, scores, missed = zip(*job_map(task, range(len(space.bases)), space.flops / len(space.bases)), strict=True)
        return cls(space, setting, fits, float(np.mean(missed)), scores, noise, near.sigmoid_mode if near else None)

    @cached_property
    def sigmoid(self) -> Sigmoid:
        rows = self.space.rows
        return Sigmoid.build(np.column_stack(self.scores), rows.labels, rows.weights, rows.verified, self.noise, True)

    @cached_property
    def sigmoid_mode(self) -> Array:
        return locate(self.sigmoid, self.guess)[1]

    @cached_property
    def loss(self) -> float:
        """The total leave-one-out log loss."""
        return float(-self.sigmoid.log_likelihoods(self.sigmoid_mode[None])[0] @ self.sigmoid.weights)

    @cached_property
    def avoidable_loss(self) -> float:
        """The part of the loss that a perfect classifier would save. Label noise accounts for the rest."""
        if (channel := self.sigmoid.channel) is None:
            return self.loss
        transition = channel.transition(self.sigmoid.unpack(self.sigmoid_mode[None])[2][0])
        floor = entr(np.maximum(transition, 0)).sum(axis=1)[self.sigmoid.labels] @ self.sigmoid.weights
        return max(self.loss - floor, 0.05 * self.loss)

    def trust(self) -> Array:
        """Full weight unless a label is probably wrong.

        Doubting every label in proportion would let a row sway its own left-out score through its neighbours.
        """
        posterior = self.sigmoid.class_posterior(self.sigmoid_mode[None])
        return np.clip(3 * posterior[self.sigmoid.labels, 0, np.arange(len(self.space.rows))], 1e-3, 1)


def _fit_machine(
    space: Space, setting: Setting, sites: list[Sites] | None, tolerance: float | None, machine: int
) -> tuple[Approximation, Array, float]:
    report("Tuning", expected=1)
    problem, residual = space.problem(machine, setting)
    fit = approximate(problem, share=space.rows.share, start=sites[machine] if sites else None, tolerance=tolerance)
    report("Tuning", done=1)
    return fit, loo_scores(problem, fit, residual), fit.sites[0] @ residual / 2


def loo_scores(problem: Hinge, fit: Approximation, residual: Array, exact: tuple[Array, Array] | None = None) -> Array:
    """Each row's score with the row left out.

    Predictions use the `exact` posterior's mean and covariance root where there are such. EP then supplies only
    the effect of leaving a row out, so that the sigmoid is fitted to the scores it will be given.
    """
    margin, variance = fit.loo_margin, fit.loo_variance
    if exact is not None:
        margin = margin + problem.margins(exact[0] - fit.mean)
        variance = variance * problem.variances(exact[1]) / fit.variance
    return problem.signs * margin * shrinkage(variance + residual)
