"""Training rows expanded in a basis for each SVM: the one place where a problem is assembled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_svm.arrays import Array, Matrix, dense
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis, distinct, expand, linear_basis, padded_alike
from bayes_svm.features.design import DenseDesign
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.scaling import Scaler
from bayes_svm.svm.cost import dense_seconds
from bayes_svm.svm.ep import Approximation, approximate, predicted_sites
from bayes_svm.svm.losses import Sites
from bayes_svm.svm.mode import find_mode
from bayes_svm.svm.problem import Hyperparameters, Problem
from bayes_svm.svm.scores import leave_groups_out, loo_scores

if TYPE_CHECKING:
    import pymc as pm

FIT_PRODUCTS = 20.0  # A fit by EP takes about as long as so many products of the design with a square matrix.


def fit_flops(rows: int, size: int, svms: int) -> float:
    """The rough cost of fitting SVMs by EP."""
    return FIT_PRODUCTS * rows * size**2 * svms


@dataclass
class Expansion:
    """SVM k sets the class `rows.positives[k]` against the rest, in `bases[k]`."""

    rows: TrainingRows
    bases: Sequence[Basis | None]
    label_weights: Array | float = 1.0  # Below 1 where label noise makes a label doubtful.
    shared: tuple[DenseDesign, Array] | None = field(default=None, repr=False)  # Cached if all bases are the same.

    @classmethod
    def linear(cls, rows: TrainingRows) -> Expansion:
        """The linear kernel, exactly."""
        bases = [linear_basis(rows.Z)] * len(rows.positives)
        if bases[0] or sparse.issparse(rows.Z):
            return cls(rows, bases)
        design, residual = expand(None, rows.Z)  # It holds the rows, so they need not be kept twice.
        return cls(replace(rows, Z=design[:, :-1]), bases, shared=(DenseDesign(design), residual))

    @property
    def size(self) -> int:
        return max(basis.size if basis else self.rows.Z.shape[1] for basis in self.bases)

    @property
    def flops(self) -> float:
        return fit_flops(len(self.rows), self.size, len(self.bases))

    def seconds_per_draw(self, steps: float, fit: Approximation) -> float:
        return dense_seconds(steps, fit)

    def with_rows(self, rows: TrainingRows) -> Expansion:
        """The same bases on more of the rows."""
        return self if len(rows) == len(self.rows) else Expansion(rows, self.bases)

    def with_kernel(self, kernel: Kernel) -> Expansion:
        """On the same landmarks."""
        bases = padded_alike([Basis.on(kernel, basis.landmarks) for basis in distinct(self.bases) if basis])
        return Expansion(self.rows, bases * (len(self.bases) // len(bases)))

    def problem(self, k: int, hyperparameters: Hyperparameters) -> tuple[Problem, Array]:
        """SVM k's posterior, and the prior variance at each row that its basis leaves out."""
        design, residual = self.shared or self._expanded(k)
        problem = Problem.build(design, *self._signs_and_weights(k), hyperparameters)
        return problem, hyperparameters.temperature * residual

    def _expanded(self, k: int) -> tuple[DenseDesign, Array]:
        values, residual = expand(self.bases[k], self.rows.Z)
        expanded = DenseDesign(values), residual
        if len(distinct(self.bases)) == 1:
            self.shared = expanded
        return expanded

    def approximate(
        self, problem: Problem, start: Approximation | Sites | None, tolerance: float | None
    ) -> Approximation:
        """`start` is some sites, or a fit to the same rows, or to a sample of them in the same basis."""
        if isinstance(start, Approximation):
            start = start.sites if len(start.margin) == len(self.rows) else predicted_sites(problem, start)
        fit = approximate(problem, share=self.rows.share, start=start, tolerance=tolerance)
        return fit if self.rows.groups is None else leave_groups_out(problem, fit, self.rows.groups)

    def loo_scores(
        self, k: int, problem: Problem, fit: Approximation, residual: Array, exact: tuple[Array, Array] | None = None
    ) -> Array:
        """A left-out row is taken out of the basis too, by a formula that does not hold for whole groups."""
        return loo_scores(problem, fit, self.bases[k] if self.rows.groups is None else None, residual, exact)

    def mode(self, k: int, hyperparameters: Hyperparameters) -> Array:
        return find_mode(self.problem(k, hyperparameters)[0])

    def to_pymc(
        self, k: int, hyperparameters: Hyperparameters, names: list[str] | None = None, scaler: Scaler | None = None
    ) -> "pm.Model":
        """The same posterior, over the basis; or, given the `scaler` of a linear SVM, over the user's columns."""
        from bayes_svm import models

        features = self._features(k, scaler)
        signs, weights = self._signs_and_weights(k)
        return models.svm(
            pd.DataFrame(features, columns=names) if isinstance(features, np.ndarray) else features,
            signs,
            loss=hyperparameters.loss.name,
            C=hyperparameters.C,
            temperature=hyperparameters.temperature,
            intercept_scale=hyperparameters.prior.intercept_scale,
            sample_weight=weights,
            scaler=scaler,
        )

    def _features(self, k: int, scaler: Scaler | None) -> Matrix:
        return dense(scaler.invert(self.rows.Z)) if scaler else expand(self.bases[k], self.rows.Z)[0][:, :-1]

    def _signs_and_weights(self, k: int) -> tuple[Array, Array]:
        return self.rows.signs(self.rows.positives[k]), self.rows.loss_weights * self.label_weights
