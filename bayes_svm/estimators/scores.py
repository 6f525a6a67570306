"""Turning a classifier's output into scores on the logit scale."""

from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.validation import per_class_scores

SLACK = 1e-3  # Probabilities that went through rounding can stray this far outside [0, 1].


@dataclass(frozen=True)
class ScoreReader:
    """`floor` is None for margins. For probabilities, it stands in for 0."""

    n_classes: int
    floor: float | None

    @classmethod
    def fit(cls, table: Array, n_classes: int, probabilities: bool) -> "ScoreReader":
        if not probabilities:
            return cls(n_classes, None)
        # An exact 0 means "below the model's resolution", not "infinitely sure".
        nearest = np.minimum(table, 1 - table)
        return cls(n_classes, float(np.clip(nearest.min(where=nearest > 0, initial=1) / 2, 1e-15, 0.01)))

    def __call__(self, table: Array) -> Array:
        if self.floor is not None:
            if table.min() < -SLACK or table.max() > 1 + SLACK:
                raise ValueError(f"scores run from {table.min():g} to {table.max():g}, so are not probabilities.")
            if table.shape[1] == 1 and self.n_classes == 2:
                table = np.hstack([1 - table, table])
            table = np.log(np.clip(table, self.floor, 1))
        return per_class_scores(table, self.n_classes)
