"""A classifier's posterior at a set of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_svm.arrays import Array, Matrix, dense, row_blocks
from bayes_svm.calibration.jackknife import ScoreErrors
from bayes_svm.mcmc.summaries import check_prob
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.parallel import thread_map

if TYPE_CHECKING:
    from bayes_svm.calibration.posterior import ClassifierPosterior

NORMAL_FLOATS = 256  # About what a row takes when it needs no draws.
BLOCK_DRAWS = 2**19  # Enough rows at once for efficient matrix products.
ROUNDING = 1e-9  # A row's mean varies by less than this share with the batch that it is in.


@dataclass(frozen=True, eq=False)
class ClassPrediction:
    posterior: "ClassifierPosterior"
    inputs: Matrix

    def __len__(self) -> int:
        return self.inputs.shape[0]

    @property
    def scores(self) -> Array:
        """What the sigmoid reads, as (rows, 1) for two classes, or (rows, classes)."""
        return dense(self.inputs)

    def scores_and_errors(self) -> tuple[Array, Array | None]:
        """The scores, and where they are uncertain, draws of their errors as (1 or classes, rows, draws)."""
        return self.scores, None

    def scores_and_variances(self) -> tuple[Array, Array | None]:
        """For two classes: the same, with only the errors' variances, as (1, rows)."""
        return self.scores, None

    def proba(self, recorded: bool = False) -> Array:
        """The posterior mean probability of each true class, or of each recorded label, as (rows, classes)."""
        return self.posterior.calibration.proba(self.scores, recorded)

    def proba_draws(self) -> Array:
        """Draws of the probabilities, as (rows, classes, draws)."""
        self._require_memory_for_draws()
        return self._by_blocks(lambda part: self.posterior.calibration.draws.proba(*part.scores_and_errors()))

    def proba_interval(self, prob: float = 0.95) -> Array:
        """The HDI of each probability, as (rows, classes, 2), widened if need be to hold the mean."""
        check_prob(prob)
        calibration, normal = self.posterior.calibration, self.posterior.has_normal_logits

        def of_block(part: Self) -> Array:
            scores, errors = part.scores_and_variances() if normal else part.scores_and_errors()
            bounds = (calibration.draws.normal_hdi if normal else calibration.draws.hdi)(scores, errors, prob)
            mean = calibration.proba(scores)
            below, above = mean * (1 - ROUNDING), np.minimum(mean * (1 + ROUNDING), 1)
            return np.stack([np.minimum(bounds[..., 0], below), np.maximum(bounds[..., 1], above)], axis=-1)

        return self._by_blocks(of_block, NORMAL_FLOATS if normal else None)

    @property
    def _floats_per_row(self) -> int:
        return self.posterior.calibration.n_classes * self.posterior.trace.size

    def _require_memory_for_draws(self) -> None:
        require_memory(2 * len(self) * self._floats_per_row, "These draws", "Pass fewer rows, or ask for intervals.")

    def _by_blocks(self, function: Callable[[Self], Array], floats_per_row: int | None = None) -> Array:
        blocks = row_blocks(len(self), floats_per_row or self._floats_per_row, BLOCK_DRAWS)
        return np.concatenate(thread_map(lambda block: function(replace(self, inputs=self.inputs[block])), blocks))


@dataclass(frozen=True, eq=False)
class WrappedPrediction(ClassPrediction):
    """At the scores of a classifier that could have come out otherwise."""

    errors: ScoreErrors

    def scores_and_errors(self) -> tuple[Array, Array]:
        return self.scores, self.errors.draws_at(self.scores, self.posterior.trace.size)

    def scores_and_variances(self) -> tuple[Array, Array]:
        return self.scores, self.errors.variances_at(self.scores)
