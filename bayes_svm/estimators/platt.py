"""`BayesianPlatt`: calibration of ready-made scores."""

from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Seed, Table
from bayes_svm.estimators.classifier import Origin, SigmoidClassifier
from bayes_svm.estimators.scores import ScoreReader
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.noise import Noise
from bayes_svm.runtime import running
from bayes_svm.validation import (
    check_choice,
    encode_labels,
    in_class_order,
    row_index,
    row_mask,
    row_weights,
    score_table,
)


class BayesianPlatt(SigmoidClassifier):
    """P(class 1 | f) = 1 / (1 + exp(A·f + B)), with a posterior for A and B and optional label noise.

    The scores must come from rows that the classifier was not trained on. They have shape (rows,) for two
    classes, or (rows, classes) with columns named after the classes or in their sorted order.
    `score_type` is "margin" for any real score, or
    "probability". The other parameters are those of `BayesianSVC`; `inference` is "mh" or "nuts".
    """

    def __init__(
        self,
        noise: Noise | None = None,
        score_type: str = "margin",
        *,
        inference: str = "mh",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.noise = noise
        self.score_type = score_type
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Table, y: Table, sample_weight: Array | None = None, verified: Array | None = None) -> Self:
        """X holds the scores. `verified` marks rows whose labels are known to be right."""
        plan = self._begin_fit("mh", "nuts")
        check_choice(("margin", "probability"), score_type=self.score_type)
        table = score_table(X)
        weights = row_weights(sample_weight, len(table))
        self.classes_, labels = encode_labels(y, weights)
        checked, kept = row_mask(verified, "verified", len(table)), slice(None) if weights.all() else weights > 0
        if isinstance(X, pd.DataFrame) and table.shape[1] > 1:
            X = in_class_order(X, self.classes_)
            table, self.feature_names_in_ = score_table(X), np.array(X.columns, dtype=object)
        self._reader = ScoreReader.fit(table[kept], len(self.classes_), self.score_type == "probability")
        self._origin = Origin.of_weighted(weights.copy(), row_index(X, y))
        with running(self.n_jobs, self.progress):
            scores = self._reader(table[kept])
            sigmoid = Sigmoid.build(scores, labels[kept], self._origin.weights[kept], checked[kept], self.noise, False)
            self._end_fit(self._calibrate(sigmoid, plan)[0])
        return self

    def _inputs(self, X: Table) -> Array:
        X = self._encoded(X)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            if set(X.columns) != set(self.feature_names_in_):
                raise ValueError(f"scores must have the columns {self.feature_names_in_.tolist()}.")
            X = X[self.feature_names_in_]
        return self._reader(score_table(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags
