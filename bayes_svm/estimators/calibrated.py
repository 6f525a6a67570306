"""`BayesianCalibratedClassifier`: calibration around any scikit-learn classifier."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import has_fit_parameter

from bayes_svm.arrays import Array, Column, Seed, Table
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.posterior import ScoredRows, SigmoidPosterior
from bayes_svm.data.checks import encode_labels, first_rows, row_count, row_index, row_mask, row_weights
from bayes_svm.data.encoding import Encoder, needs_encoding
from bayes_svm.data.scores import ScoreReader, classifier_output, probability_floor
from bayes_svm.data.training import RowMap
from bayes_svm.data.typical import typical_rows
from bayes_svm.estimators.base import ReadsColumns, fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.models.noise import Noise, channel_for
from bayes_svm.runtime.parallel import job_map
from bayes_svm.runtime.scope import running


class BayesianCalibratedClassifier(MetaEstimatorMixin, ReadsColumns, SigmoidClassifier[SigmoidPosterior]):
    """A classifier fitted to all the rows, with a Bayesian Platt sigmoid fitted to its out-of-fold scores.

    `cv` is a number of shuffled, stratified folds, or any splitter or list of splits. A `FrozenEstimator` is
    not refitted: pass rows that it has not seen. A frame is encoded if `estimator` refuses it as it is.
    The other parameters are those of `BayesianPlatt`.
    """

    def __init__(
        self,
        estimator: Any,
        noise: Noise | None = None,
        *,
        cv: Any = 5,
        inference: str = "mh",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.estimator = estimator
        self.noise = noise
        self.cv = cv
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(
        self,
        X: Table,
        y: Column,
        sample_weight: Column | None = None,
        verified: Column | None = None,
        groups: Column | None = None,
    ) -> Self:
        """`verified` marks rows whose labels are known to be right. Rows of one group share a fold."""
        plan = self._begin_fit("mh", "nuts")
        index, (X,) = row_index(X, y), indexable(X)
        weights = row_weights(sample_weight, row_count(X)).copy()
        classes, labels = encode_labels(y, weights)
        checked = row_mask(verified, "verified", len(labels))
        self._check_estimator(len(classes))
        channel_for(self.noise, labels, weights)  # Refuse a bad rate before the slow part.
        encoder = None
        with running(self.n_jobs, self.progress):
            if isinstance(self.estimator, FrozenEstimator):
                classifier, table = self.estimator, classifier_output(self.estimator, X)
                if not np.array_equal(self.estimator.classes_, classes):
                    raise ValueError(f"y has classes {classes}, but estimator has {self.estimator.classes_}.")
            else:
                splits = self._splits(X, classes, labels, weights, groups, int(plan.rng.integers(2**31)))
                fit = partial(_fit_fold, self.estimator, classes[labels], None if sample_weight is None else weights)
                everything = np.flatnonzero(weights), None
                if needs_encoding(X):
                    classifier, encoder, encoded = self._fit_to_all(X, lambda rows: fit(rows, everything))
                    outputs = job_map(partial(fit, encoded), splits, 1e6 * len(labels))
                else:
                    classifier, *outputs = job_map(partial(fit, X), [everything, *splits], 1e6 * len(labels))
                table, tested = _mean_by_row(outputs, [test for _, test in splits], len(labels))
                weights *= tested
            kept = weights > 0
            if len(np.unique(labels[kept])) < len(classes):
                raise ValueError("cv never tests one of the classes, so that class cannot be calibrated.")
            floor = None if hasattr(classifier, "decision_function") else probability_floor(table[kept])
            reader = ScoreReader(len(classes), floor, classifier=classifier)
            scores = reader.on_logit_scale(table[kept])
            density = SigmoidDensity.build(scores, labels[kept], weights[kept], checked[kept], self.noise, True)
            training = ScoredRows(density, RowMap.of_weighted(weights, index))
            posterior = SigmoidPosterior.sample(training, reader, classes, self.noise, self.inference, plan)
        posterior.example_rows = first_rows(X)
        self._end_fit(posterior, y, encoder, None if get_tags(self).input_tags.pairwise else typical_rows(X, weights))
        return self

    def _fit_to_all(self, X: Table, fit: Callable[[Table], Any]) -> tuple[Any, Encoder | None, Table]:
        """A classifier that can read categories or empty cells gets them as they are. Only trying tells."""
        try:
            return fit(X), None, X
        except (TypeError, ValueError):
            if (encoder := Encoder.fit(X)) is None:
                raise
            return fit(encoded := encoder.transform(X)), encoder, encoded

    def _check_estimator(self, n_classes: int) -> None:
        frozen = isinstance(self.estimator, FrozenEstimator)
        settings = (self.estimator.estimator if frozen else self.estimator).get_params()
        shapes = [value for name, value in settings.items() if name.endswith("decision_function_shape")]
        if "ovo" in shapes and n_classes > 2:
            raise ValueError('estimator must score each class, so it needs decision_function_shape="ovr".')
        if get_tags(self.estimator).input_tags.pairwise and not frozen:
            raise ValueError("estimator takes a precomputed kernel, which cannot be split. Give it a callable one.")

    def _splits(
        self, X: Table, classes: Array, labels: Array, weights: Array, groups: Any, seed: int
    ) -> list[tuple[Array, Array]]:
        splitter, counts = self.cv, np.bincount(labels[weights > 0])
        if counts.min() < 2:
            rare = classes.tolist()[counts.argmin()]
            raise ValueError(f"y has only 1 sample of class {rare!r}; out-of-fold scores need two of each class.")
        if splitter is None or isinstance(splitter, Integral):
            kind = StratifiedKFold if groups is None else StratifiedGroupKFold
            splitter = kind(int(min(splitter or 5, counts.min())), shuffle=True, random_state=seed)
        splits = [
            (np.asarray(train)[weights[train] > 0], np.asarray(test))
            for train, test in check_cv(splitter).split(X, labels, groups)
        ]
        if any(len(np.unique(labels[train])) < len(counts) for train, _ in splits):
            raise ValueError("cv leaves a class out of a training fold. Use stratified or fewer folds.")
        return [split for split in splits if len(split[1])]

    @property
    def estimator_(self) -> Any:
        """The classifier, fitted to all the rows."""
        return fitted_posterior(self).reader.classifier

    @property
    def _column_source(self) -> Any:
        return self.estimator_

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"classifier": " ".join(repr(self.estimator_).split())}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _mean_by_row(outputs: list[Array], tests: list[Array], rows: int) -> tuple[Array, Array]:
    """Each row's mean score, and whether it has one: a splitter may test a row several times, or never."""
    table, counts = np.zeros((rows, outputs[0].shape[1])), np.zeros(rows)
    for test, output in zip(tests, outputs, strict=True):
        table[test] += output
        counts[test] += 1
    return table / np.maximum(counts, 1)[:, None], counts > 0


def _fit_fold(estimator: Any, y: Array, weights: Array | None, X: Table, split: tuple[Array, Array | None]) -> Any:
    """The test rows' scores; or, with no test rows, the fitted classifier."""
    train, test = split
    fitted, options = clone(estimator), {}
    if weights is not None:
        last, prefix = fitted, ""
        while isinstance(last, Pipeline):
            last, prefix = last[-1], f"{prefix}{last.steps[-1][0]}__"
        if not has_fit_parameter(last, "sample_weight"):
            raise ValueError(f"sample_weight was given, but {type(last).__name__} does not take it.")
        options[f"{prefix}sample_weight"] = weights[train]
    fitted.fit(_safe_indexing(X, train), y[train], **options)
    return fitted if test is None else classifier_output(fitted, _safe_indexing(X, test))
