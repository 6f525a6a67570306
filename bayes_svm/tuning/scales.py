"""What the search moves: the logarithms of the prior's scales, which have normal priors of their own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bayes_svm.arrays import Array, Matrix
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.learned import LearnedKernel

AMPLITUDE, GAMMA, ROUGHNESS, COLUMNS = 0, 1, 2, slice(3, None)
TYPICAL_VARIANCE = 4.5  # Of a decision value under the prior, where the margin is 1.
# Prior sds. The columns' is the least, so that with few rows the kernel stays near the plain one.
AMPLITUDE_SD, GAMMA_SD, ROUGHNESS_SD, COLUMN_SD = 1.5, 1.5, 2.0, 0.9
TYPICAL_ROUGHNESS = 0.3  # The climb starts rougher than is expected, since from there the way down is easy to find.
POOLED_SDS = COLUMN_SD * np.array([0.1, 0.5, 1])  # How much the columns may differ. Each is as likely.
STEP = 0.35  # Of the climb, in the scales' logarithms.
MEAN_MEMORY, SQUARE_MEMORY = 0.6, 0.8  # Adam's β₁ and β₂, which are short because the climb is.
PRIOR_DAMPING = 0.3  # Where the data say little, this share of the prior's precision makes a step a part of Newton's.
LEAST_CURVATURE = 1e-3  # Of the evidence. A noisy secant may show none.
SIZING_ROWS = 64  # Enough for the median of the kernel's diagonal.


@dataclass(frozen=True)
class Scales:
    """A position holds log factors on `amplitude`, on `kernel`'s gamma and roughness, and on each column's two."""

    kernel: Kernel
    amplitude: float  # The prior variance of a weight.
    sds: Array  # 0 for a scale that is fixed.
    owners: Array  # Which of the columns' scales each feature has. A column's categories share one.

    @classmethod
    def about(cls, kernel: Kernel, Z: Matrix, owners: Array, tune_amplitude: bool, tune_kernel: bool) -> Scales:
        size = np.median(kernel(Z[:SIZING_ROWS], kernel.as_landmarks(Z[:SIZING_ROWS])).diagonal())
        amplitude = TYPICAL_VARIANCE / (float(size) or 1.0)
        columns = [COLUMN_SD] * (owners.max() + 1) * np.ndim(kernel.gamma)
        of_kernel = np.array([GAMMA_SD, ROUGHNESS_SD * isinstance(kernel, LearnedKernel), *columns])
        return cls(kernel, amplitude, np.r_[AMPLITUDE_SD * tune_amplitude, of_kernel * tune_kernel], owners)

    @property
    def kernel_is_free(self) -> bool:
        return bool(self.sds[GAMMA])

    @property
    def centres(self) -> Array:
        return self.moved(np.zeros(len(self.sds)), {ROUGHNESS: TYPICAL_ROUGHNESS})

    def moved(self, position: Array, factors: dict[int, float]) -> Array:
        """With some scales multiplied, if they are free."""
        return position + np.log([factors.get(index, 1.0) for index in range(len(position))]) * (self.sds > 0)

    def amplitude_at(self, position: Array) -> float:
        return self.amplitude * float(np.exp(position[AMPLITUDE]))

    def kernel_at(self, position: Array) -> Kernel:
        if not self.kernel_is_free:
            return self.kernel
        by_column = position[COLUMNS][self.owners] if np.ndim(self.kernel.gamma) else 0.0
        return self.kernel.scaled(np.exp(position[GAMMA] + by_column), np.exp(position[ROUGHNESS] + by_column))

    def gradient(self, by_amplitude: float, by_kernel: Array) -> Array:
        """In the position, from the gradient that `Kernel.gradient` gives."""
        by_column = np.zeros(len(self.sds[COLUMNS]))
        if self.kernel_is_free and len(by_column):
            by_column = np.bincount(self.owners, by_kernel.sum(axis=0))
        return np.r_[by_amplitude, by_kernel.sum(axis=1), by_column]

    def log_prior(self, position: Array) -> float:
        free = self.sds > 0
        return -0.5 * float(np.sum(((position - self.centres)[free] / self.sds[free]) ** 2))

    def pooled(self, position: Array, gradient: Callable[[Array], Array]) -> Array:
        """With the columns' scales drawn together, as far as their differences could be noise: empirical Bayes.

        The evidence is taken to be quadratic in them, with the curvature of the secant from equal scales.
        """
        differences = position[COLUMNS]
        if np.count_nonzero(differences) < 3:
            return position
        equal = np.r_[position[: COLUMNS.start], 0 * differences]
        slopes = [gradient(equal)[COLUMNS] for _ in range(2)][-1]  # The first call lets EP catch up.
        slopes -= slopes.mean()
        curvature = max(slopes @ differences / (differences @ differences) - COLUMN_SD**-2, LEAST_CURVATURE)
        strengths = curvature * POOLED_SDS**2
        log_odds = (slopes @ slopes / curvature * strengths / (1 + strengths) - len(slopes) * np.log1p(strengths)) / 2
        kept = strengths / (1 + strengths)
        return np.r_[position[: COLUMNS.start], differences * (softmax(log_odds) @ kept) / kept[-1]]

    def climb(self, position: Array, gradient: Callable[[Array], Array], steps: int) -> Array:
        """Adam's steps up the evidence plus the log prior. They shrink to 0, so the last ones settle."""
        free, position = self.sds > 0, position.copy()
        precision, mean, square = self.sds[free] ** -2, 0.0, 0.0
        for step in range(1, steps + 1):
            slope = gradient(position)[free] - precision * (position - self.centres)[free]
            mean = MEAN_MEMORY * mean + (1 - MEAN_MEMORY) * slope
            square = SQUARE_MEMORY * square + (1 - SQUARE_MEMORY) * slope**2
            spread = np.sqrt(square / (1 - SQUARE_MEMORY**step))
            direction = mean / (1 - MEAN_MEMORY**step) / (spread + PRIOR_DAMPING * precision)
            position[free] += STEP * min(1, 2 * (steps + 1 - step) / steps) * direction
        return position
