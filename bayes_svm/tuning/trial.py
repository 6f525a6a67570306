"""One setting of the hyperparameters, fitted by EP and scored by leave-one-out prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.features.basis import Basis, expand
from bayes_svm.inference.hinge.ep import Approximation, approximate
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.noise import Noise
from bayes_svm.runtime import job_map, report
from bayes_svm.tuning.rows import Rows
import os
KAPPA=float(os.environ.get('KAPPA',.5))
SEARCH_TOLERANCE = 0.15


def moderate(mean: Array, variance: Array) -> Array:
    """The score that the sigmoid reads: the decision value, shrunk where it is uncertain."""
    return mean / np.sqrt(1 + KAPPA * variance)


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
    _shared: tuple[Array, Array] | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return max(basis.size if basis else self.rows.Z.shape[1] for basis in self.bases)

    @property
    def flops(self) -> float:
        """The rough cost of fitting one SVM."""
        return 10.0 * len(self.rows) * self.size**2

    def problem(self, machine: int, setting: Setting) -> tuple[Hinge, Array]:
        """The hinge posterior of one SVM, and the prior variance at each row that its basis leaves out."""
        design, residual = self._shared or expand(self.bases[machine], self.rows.Z)
        if all(basis is self.bases[0] for basis in self.bases):
            self._shared = design, residual
        signs = self.rows.signs(self.rows.positives[machine])
        weights = self.rows.weights * self.trust
        hinge = Hinge.build(design, signs, weights, setting.C, setting.temperature, setting.intercept_scale)
        return hinge, setting.temperature * residual


def loo_scores(problem: Hinge, fit: Approximation, residual: Array) -> Array:
    return moderate(problem.signs * fit.loo_margin, fit.loo_variance + residual)


@dataclass(frozen=True)
class Trial:
    space: Space
    setting: Setting
    fits: Sequence[Approximation]
    missed: float  # About how much log density the basis misses, per SVM.
    sigmoid: Sigmoid
    sigmoid_mode: Array
    loss: float  # The total leave-one-out log loss.


def run_trial(space: Space, setting: Setting, noise: Noise | None, near: Trial | None) -> Trial:
    """`near` is a similar trial to start from."""
    rows = space.rows
    start = near if near and len(near.space.rows) == len(rows) else None
    task = partial(_fit_machine, space, setting, start and [fit.sites for fit in start.fits])
    fits, scores, missed = zip(*job_map(task, range(len(space.bases)), space.flops), strict=True)
    sigmoid = Sigmoid.build(np.column_stack(scores), rows.labels, rows.weights, rows.verified, noise, True)
    mode = sigmoid.mode(near and near.sigmoid_mode, tolerance=0.05)[0]
    loss = -sigmoid.log_likelihoods(mode[None])[0] @ rows.weights
    report("Tuning", done=1)
    return Trial(space, setting, fits, float(np.mean(missed)), sigmoid, mode, float(loss))


def _fit_machine(space: Space, setting: Setting, sites: list | None, machine: int) -> tuple:
    problem, residual = space.problem(machine, setting)
    fit = approximate(problem, share=space.rows.share, start=sites and sites[machine], tolerance=SEARCH_TOLERANCE)
    return fit, loo_scores(problem, fit, residual), fit.sites[0] @ residual / 2
