"""`BayesianPlatt`: calibration of ready-made scores."""

from dataclasses import replace
from typing import Any, Self

from bayes_svm.arrays import Array, Column, Seed, Table
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.posterior import ScoredRows, SigmoidPosterior
from bayes_svm.data.checks import check_choice, encode_labels, row_count, row_index, row_mask, row_weights
from bayes_svm.data.scores import ScoreReader, check_columns_predict, probability_floor
from bayes_svm.data.training import RowMap
from bayes_svm.estimators.base import fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.scope import running


class BayesianPlatt(SigmoidClassifier[SigmoidPosterior]):
    """Turns any classifier's scores into probabilities with intervals, and can allow for wrong labels.

    P(class 1 | score f) = 1 / (1 + exp(A·f + B)), with a posterior for A and B.

    Parameters
    ----------
    noise : None, `Relabel`, `Flip`, or `Annotators` if y is a table of votes
    score_type : "margin" for any real score, or "probability"
    inference : "mh" or "nuts"
    draws, chains, tune, random_state, n_jobs, progress : as in `BayesianSVC`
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

    def fit(self, X: Table, y: Column, sample_weight: Column | None = None, verified: Column | None = None) -> Self:
        """Sample the sigmoid's posterior.

        Parameters
        ----------
        X : scores from rows that the classifier was not trained on. Their shape is (rows,) for two classes, or
            (rows, classes) with columns named after the classes or in their sorted order
        y : labels of shape (rows,); with `Annotators`, votes of shape (rows, annotators)
        sample_weight : (rows,). A weight counts as that many copies of a row
        verified : (rows,) of bool. With `noise`, True marks a label that is known to be right
        """
        plan = self._begin_fit("mh", "nuts")
        check_choice(("margin", "probability"), score_type=self.score_type)
        index = row_index(X, y)
        voted, y, sample_weight = self._read_votes(X, y, sample_weight, verified, plan)
        weights = row_weights(sample_weight, row_count(X))
        classes, labels = encode_labels(y, weights)
        checked, kept = row_mask(verified, "verified", len(labels)), slice(None) if weights.all() else weights > 0
        reader, row_map = ScoreReader.of_columns(X, classes), RowMap.of_weighted(weights.copy(), index)
        table = reader.table(X)
        if self.score_type == "probability":
            reader = replace(reader, floor=probability_floor(table[kept]))
        with running(self.n_jobs, self.progress):
            scores = reader.on_logit_scale(table[kept])
            check_columns_predict(scores, labels[kept], classes, reader.names)
            density = SigmoidDensity.build(
                scores, labels[kept], row_map.weights[kept], checked[kept], self.noise, False
            )
            training = ScoredRows(density, row_map, voted=voted)
            self._end_fit(SigmoidPosterior.sample(training, reader, classes, self.noise, self.inference, plan), y)
            self.posterior_.complete_consensus(X)
        return self

    @property
    def feature_names_in_(self) -> Array:
        if (names := fitted_posterior(self).reader.names) is None:
            raise AttributeError("feature_names_in_ needs a frame of several score columns.")
        return names

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags
