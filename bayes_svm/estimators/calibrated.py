"""`BayesianCalibratedClassifier`: calibration around any scikit-learn classifier."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags, indexable

from bayes_svm.arrays import Array, Column, Seed, Table
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.jackknife import LEAST_PROBES, MOST_PROBES, ScoreErrors, choose_probes, variance_factor
from bayes_svm.calibration.posterior import ScoredRows, SigmoidPosterior
from bayes_svm.data.checks import encode_labels, first_rows, row_count, row_index, row_mask, row_weights
from bayes_svm.data.encoding import Encoder, needs_encoding
from bayes_svm.data.scores import ScoreReader, classifier_output, probability_floor
from bayes_svm.data.training import RowMap
from bayes_svm.data.typical import typical_rows
from bayes_svm.estimators.base import ReadsColumns, fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.estimators.folds import Fitter, have_every_class, make_splits, mean_by_row
from bayes_svm.models.noise import Noise, channel_for
from bayes_svm.runtime.parallel import job_map
from bayes_svm.runtime.scope import running

ROW_FLOPS = 1e6  # A guess at any classifier's cost, by which 200 rows are worth sharing among workers.


class OutOfFold(NamedTuple):
    classifier: Any  # Fitted to all the rows.
    encoder: Encoder | None
    table: Array  # Each row's output from a model that did not see it.
    tested: Array | bool = True
    probed: Sequence[Array] = ()  # Each fold's outputs at the same rows.
    variance_factor: float = 0.0


class BayesianCalibratedClassifier(MetaEstimatorMixin, ReadsColumns, SigmoidClassifier[SigmoidPosterior]):
    """A classifier fitted to all the rows, with a Bayesian Platt sigmoid fitted to its out-of-fold scores.

    Intervals carry the classifier's own error, as its folds show it. A frozen one's are for P(class | score).

    Parameters
    ----------
    estimator : any scikit-learn classifier. A `FrozenEstimator` is not refitted, so pass rows that it has not seen
    noise : None, `Relabel`, `Flip`, or `Annotators` if y is a table of votes
    cv : a number of shuffled, stratified folds; or any splitter or list of splits
    inference : "mh" or "nuts"
    draws, chains, tune, random_state, n_jobs, progress : as in `BayesianSVC`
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
        **fit_params: Any,
    ) -> Self:
        """Fit the classifier to each fold and to all the rows, and sample the sigmoid's posterior.

        Parameters
        ----------
        X : (rows, columns), or whatever the classifier takes. A frame is encoded if it is refused as it is
        y : labels of shape (rows,); with `Annotators`, votes of shape (rows, annotators)
        sample_weight : (rows,), for the sigmoid and for the classifier's `fit`
        verified : (rows,) of bool. With `noise`, True marks a label that is known to be right
        groups : (rows,). Rows of one group share a fold
        **fit_params : passed on to the classifier's `fit`
        """
        plan = self._begin_fit("mh", "nuts")
        index, (X,), is_weighted = row_index(X, y), indexable(X), sample_weight is not None
        frozen = isinstance(self.estimator, FrozenEstimator)
        voted, y, sample_weight = self._read_votes(X, y, sample_weight, verified, plan)
        weights = row_weights(sample_weight, row_count(X)).copy()
        classes, labels = encode_labels(y, weights, self.estimator.classes_ if frozen else None)
        checked = row_mask(verified, "verified", len(labels))
        self._check_estimator(len(classes))
        channel_for(self.noise, labels, weights, len(classes))  # Refuse a bad rate before the slow part.
        with running(self.n_jobs, self.progress):
            if frozen:
                scored = OutOfFold(self.estimator, None, classifier_output(self.estimator, X))
            else:
                splits = make_splits(self.cv, X, classes, labels, weights, groups, int(plan.rng.integers(2**31)))
                as_given = row_weights(sample_weight, len(labels), literal=True) if is_weighted else None
                fitter = Fitter.of(self.estimator, classes[labels], as_given, groups, fit_params)
                scored = self._out_of_fold(fitter, X, labels, weights, splits, plan.rng.spawn(1)[0])
            weights *= scored.tested
            kept = weights > 0
            if not frozen and len(np.unique(labels[kept])) < len(classes):
                raise ValueError("cv never tests one of the classes, so that class cannot be calibrated.")
            floor = None if hasattr(scored.classifier, "decision_function") else probability_floor(scored.table[kept])
            reader = ScoreReader(classes, floor, classifier=scored.classifier)
            scores = reader.on_logit_scale(scored.table[kept])
            density = SigmoidDensity.build(scores, labels[kept], weights[kept], checked[kept], self.noise, True)
            training = ScoredRows(density, RowMap.of_weighted(weights, index), voted=voted and voted.among(classes))
            posterior = SigmoidPosterior.sample(training, reader, classes, self.noise, self.inference, plan)
            if len(scored.probed) > 1:
                probed = np.array([reader.on_logit_scale(table) for table in scored.probed])
                posterior.errors = ScoreErrors.jackknife(probed, scored.variance_factor, density)
        posterior.example_rows = first_rows(X)
        typical = None if get_tags(self).input_tags.pairwise else typical_rows(X, weights)
        self._end_fit(posterior, y, scored.encoder, typical)
        posterior.complete_consensus(X)
        return self

    def _out_of_fold(
        self,
        fitter: Fitter,
        X: Table,
        labels: Array,
        weights: Array,
        splits: list[tuple[Array, Array]],
        rng: np.random.Generator,
    ) -> OutOfFold:
        """A few probes are kept out of every fold's training, so that all the folds' models can be compared there."""
        probes = choose_probes(labels, weights, rng)
        tasks = [(np.setdiff1d(train, probes), np.r_[test, probes]) for train, test in splits]
        if len(probes) < LEAST_PROBES or not have_every_class(tasks, labels):  # There are too few rows to spare any.
            probes = np.flatnonzero(weights)[:MOST_PROBES]
            tasks = [(train, np.r_[test, probes]) for train, test in splits]
        everything, encoder, flops = (np.flatnonzero(weights), None), None, ROW_FLOPS * len(labels)
        if needs_encoding(X):
            classifier, encoder, encoded = self._fit_to_all(X, lambda rows: fitter(rows, everything))
            outputs = job_map(partial(fitter, encoded), tasks, flops)
        else:
            classifier, *outputs = job_map(partial(fitter, X), [everything, *tasks], flops)
        table, tested = mean_by_row(outputs, [test for _, test in splits], len(labels))
        factor = variance_factor([train for train, _ in tasks], len(everything[0]))
        return OutOfFold(classifier, encoder, table, tested, [output[-len(probes) :] for output in outputs], factor)

    def _fit_to_all(self, X: Table, fit: Callable[[Table], Any]) -> tuple[Any, Encoder | None, Table]:
        """A classifier that can read categories or empty cells gets them as they are. Only trying tells."""
        try:
            return fit(X), None, X
        except TypeError, ValueError:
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
