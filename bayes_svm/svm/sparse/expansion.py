"""Training rows for linear SVMs that work on the matrix itself, with no basis."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from bayes_svm.arrays import Array, Matrix, with_short_indices
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.design import SparseDesign
from bayes_svm.features.scaling import Scaler
from bayes_svm.svm.cost import sparse_seconds
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.mode import ModeNotFoundError
from bayes_svm.svm.problem import Hyperparameters, Problem
from bayes_svm.svm.scores import scored
from bayes_svm.svm.sparse.vocabulary import OwnWords

CELL_FLOPS = 4000  # EP's time for a non-zero would serve for about so many in a dense product.
MODE_ITERATIONS = 100_000
DUAL_TOLERANCE, PRIMAL_TOLERANCE = 1e-4, 1e-8  # liblinear's. The hinge needs its dual solver, which ends slowly.


@dataclass
class SparseExpansion(Expansion):
    @classmethod
    def linear(cls, rows: TrainingRows) -> SparseExpansion:
        return cls(rows, [None] * len(rows.positives))

    @cached_property
    def design(self) -> SparseDesign:
        return SparseDesign.with_intercept(self.rows.Z)

    @cached_property
    def own_words(self) -> OwnWords:
        return OwnWords.of(self.design.values[:, :-1], self.rows.groups)

    @property
    def flops(self) -> float:
        return float(CELL_FLOPS * self.design.values.nnz * len(self.bases))

    def seconds_per_draw(self, steps: float, fit: Approximation) -> float:
        return sparse_seconds(steps, self.design.values.nnz, self.design.width)

    def problem(self, k: int, hyperparameters: Hyperparameters) -> tuple[Problem, Array]:
        return Problem.build(self.design, *self._signs_and_weights(k), hyperparameters), np.zeros(len(self.rows))

    def approximate(
        self, problem: Problem, start: Approximation | Sites | None, tolerance: float | None
    ) -> Approximation:
        from bayes_svm.svm.sparse.ep import approximate_sparse  # Numba is slow to import.

        fit = start if isinstance(start, Approximation) else None
        return approximate_sparse(
            problem, share=self.rows.share, start=fit, tolerance=tolerance, groups=self.rows.groups
        )

    def loo_scores(
        self, k: int, problem: Problem, fit: Approximation, residual: Array, exact: tuple[Array, Array] | None = None
    ) -> Array:
        margin = fit.loo_margin if exact is None else fit.loo_margin + problem.margins(exact[0] - fit.mean)
        moments, intercept = (problem.signs * margin, fit.loo_variance), (fit.mean[-1], fit.root[-1] ** 2)
        return scored(*self.own_words.dropped(moments, intercept, 1 / problem.precision[0]))

    def mode(self, k: int, hyperparameters: Hyperparameters) -> Array:
        hinge = hyperparameters.loss.name == "hinge"
        svc = LinearSVC(
            loss=hyperparameters.loss.name,
            C=hyperparameters.C,
            intercept_scaling=hyperparameters.prior.intercept_scale,
            dual=hinge,
            tol=DUAL_TOLERANCE if hinge else PRIMAL_TOLERANCE,
            max_iter=MODE_ITERATIONS,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svc.fit(with_short_indices(sparse.csr_array(self.rows.Z)), *self._signs_and_weights(k))
        if svc.n_iter_ >= MODE_ITERATIONS:
            raise ModeNotFoundError("The SVM's mode was not found. Lower C, or use the squared hinge.")
        return np.append(svc.coef_, svc.intercept_)

    def _features(self, k: int, scaler: Scaler | None) -> Matrix:
        return scaler.invert(self.rows.Z) if scaler else self.rows.Z
