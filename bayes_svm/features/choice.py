"""From the estimator's `kernel` and `gamma` to the kernel that is used, or that the search starts from."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayes_svm.arrays import Array, Matrix
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.learned import LearnedKernel
from bayes_svm.features.own import OwnKernel
from bayes_svm.features.scaling import scale_of, total_variance

FIRST_GAMMA = 0.37  # Over the columns' total variance.
WIDE = 1000  # Columns. With more, a basis cannot span a linear function.


def given_kernel(form: Any, gamma: float | str, degree: int, coef0: float, Z: Matrix, weights: Array) -> Kernel:
    if callable(form):
        return OwnKernel(form).as_covariance(Z)
    return Kernel(form, 1 / scale_of(Z, weights) if isinstance(gamma, str) else gamma, degree, coef0)


def first_kernel(
    form: Any, gamma: float | str | None, degree: int, coef0: float, rows: TrainingRows, standardised: bool
) -> Kernel:
    """Sparse rows, and wide ones that are too few to tell their columns apart, get one gamma and no ranks."""
    Z, weights = rows.Z, rows.weights
    if callable(form) or gamma is not None:
        return given_kernel(form, gamma or "scale", degree, coef0, Z, weights)
    if form in ("poly", "linear"):
        return Kernel(form, 1 / total_variance(Z, weights, centred=False), degree, coef0)
    shared = FIRST_GAMMA / total_variance(Z, weights, centred=True)
    if not isinstance(Z, np.ndarray) or (form == "auto" and Z.shape[1] > max(len(Z), WIDE)):
        return Kernel("rbf", shared)
    if form == "rbf":
        return Kernel("rbf", np.full(Z.shape[1], shared))
    learned = LearnedKernel.for_rows(Z).scaled(FIRST_GAMMA, FIRST_GAMMA)
    return learned if standardised else replace(learned, gamma=np.full(Z.shape[1], shared))
