"""From the estimator's `kernel` and `gamma` to the kernel that is used, or that the search starts from."""

from typing import Any

import numpy as np

from bayes_svm.arrays import Array, Matrix
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.learned import LearnedKernel
from bayes_svm.features.own import OwnKernel
from bayes_svm.features.scaling import scale_of, total_variance

FIRST_GAMMA = 0.37  # Over the columns' total variance.


def first_kernel(form: Any, gamma: float | str | None, degree: int, coef0: float, Z: Matrix, weights: Array) -> Kernel:
    """Sparse rows get one gamma for all their columns, and no ranks, which would fill them in."""
    if callable(form):
        return OwnKernel(form).as_covariance(Z)
    if form == "auto" and isinstance(Z, np.ndarray):
        return LearnedKernel.for_rows(Z).scaled(FIRST_GAMMA, FIRST_GAMMA)
    if gamma is not None:
        return Kernel(form, 1 / scale_of(Z, weights) if isinstance(gamma, str) else gamma, degree, coef0)
    if form in ("poly", "linear"):
        return Kernel(form, 1 / total_variance(Z, weights, centred=False), degree, coef0)
    shared = FIRST_GAMMA / total_variance(Z, weights, centred=True)
    return Kernel("rbf", np.full(Z.shape[1], shared) if isinstance(Z, np.ndarray) else shared)
