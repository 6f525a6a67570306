"""Posteriors that end in a sigmoid, and what they say about their training labels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, row_blocks
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.fitted import Calibration, sigmoid_model
from bayes_svm.calibration.prediction import ClassPrediction
from bayes_svm.data.scores import ScoreReader
from bayes_svm.data.training import RowMap
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.summaries import elpd_data
from bayes_svm.models.noise import Noise
from bayes_svm.posterior import Checks, Posterior

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

PROBES = 100


@dataclass(frozen=True)
class ScoredRows:
    """The training labels, with scores that were made without them."""

    density: SigmoidDensity
    row_map: RowMap

    @property
    def labels(self) -> Array:
        """Of each of the user's rows that took part."""
        return self.density.labels[self.row_map.fitted]

    @property
    def groups(self) -> Array | None:
        """Of each fitted row, if rows are not independent."""
        return None

    @property
    def class_counts(self) -> Array:
        return np.bincount(self.labels)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierPosterior[Training: ScoredRows](Posterior[Training], ABC):
    calibration: Calibration
    class_counts: Array  # The user's rows under each recorded label.

    @abstractmethod
    def at(self, X: Table) -> ClassPrediction:
        """The posterior at new rows, given as they are to `predict`."""

    @abstractmethod
    def at_training_rows(self, rows: Array | slice = slice(None)) -> ClassPrediction:
        """The posterior at some of the rows that were fitted."""

    @cached_property
    def has_normal_logits(self) -> bool:
        """Whether intervals can do without the draws, as judged at training rows that span the scores."""
        if self.calibration.n_classes > 2 or self.training is None:
            return False
        order = np.argsort(self.training.density.scores[1])
        probes = self.at_training_rows(order[np.linspace(0, len(order) - 1, PROBES).astype(int)])
        return self.calibration.draws.are_normal(*probes.scores_and_errors())

    @property
    def outputs(self) -> list[str]:
        return [str(name) for name in self.calibration.classes[-self.calibration.sigmoid.n_offsets :]]

    def means(self, X: Table) -> Array:
        return self.at(X).proba()[:, -len(self.outputs) :]

    def draws(self, X: Table, level_only: bool = False) -> Array:
        rows = self.thinned.at(X)
        draws = rows.posterior.calibration.draws.proba(rows.scores, None) if level_only else rows.proba_draws()
        return draws[:, -len(self.outputs) :]

    def describe(self) -> str:
        names, target, rows = self.outputs, self.target or "y", f"learned from {self.class_counts.sum():,} rows"
        if len(names) > 1:
            return f"the probability of each of the {len(names)} classes of {target}, {rows}"
        return f"the probability that {target} is {names[0]} and not {self.calibration.classes[0]}, {rows}"

    def notes(self) -> list[str]:
        return self.calibration.notes()

    def noisy_training_for(self, purpose: str) -> Training:
        if self.calibration.sigmoid.channel is None:
            raise AttributeError("Wrong labels are modelled only with noise, such as noise=Flip().")
        return self.training_for(purpose)

    def label_errors(self) -> pd.DataFrame:
        """Each training row's label, the likeliest other one, and the probability that its label is wrong."""
        training, classes = self.noisy_training_for("Finding wrong labels"), self.calibration.classes
        others = self.calibration.true_class_proba(training.density)[training.row_map.fitted]
        recorded = np.arange(len(others)), training.labels
        others[recorded] = -0.0
        error = others.sum(axis=1)
        others[recorded] = -1
        columns = {"label": classes[training.labels], "alternative": classes[others.argmax(axis=1)]}
        return pd.DataFrame(columns | {"error_proba": np.minimum(error, 1)}, training.row_map.fitted_index)

    def loo(self) -> "ELPDData":
        training = self.training_for("loo")
        density, row_map = training.density, training.row_map
        in_sample = density.with_scores(self.at_training_rows().scores)
        left_out = self.calibration.log_predictive(density, left_out=True)[row_map.fitted]
        fitted = self.calibration.log_predictive(in_sample, left_out=False)[row_map.fitted]
        weights = row_map.weights[row_map.took_part]
        groups = None if training.groups is None else training.groups[row_map.fitted]
        return elpd_data(weights * left_out, weights @ (fitted - left_out), self.trace.size, groups)

    @property
    def n_observed(self) -> int:
        return len(self.training_for("to_arviz").labels)

    def thinned_to(self, most: int) -> Self:
        thinned, theta = super().thinned_to(most), self.calibration.theta
        theta = theta.reshape(*self.trace.shape, -1)[:, :: thinned.trace.thinning // self.trace.thinning]
        return replace(thinned, calibration=replace(self.calibration, theta=theta.reshape(thinned.trace.size, -1)))

    def checks(self, chosen: Array, rng: np.random.Generator) -> Checks:
        """The likelihood is the sigmoid's, on scores made without the row, so the checks are out of sample."""
        training, calibration = self.training_for("to_arviz"), self.calibration
        row_map, sigmoid = training.row_map, calibration.sigmoid
        density, weights = training.density.subset(row_map.fitted[chosen]), row_map.weights[row_map.took_part][chosen]
        prior = replace(calibration, theta=sigmoid.prior_draws(self.trace.size, rng))
        blocks = row_blocks(self.trace.size, density.scores.size, least=1)
        return Checks(
            observed=density.labels,
            rows=row_map.fitted_index[chosen],
            log_likelihood=np.vstack([weights * density.log_likelihoods(calibration.theta[block]) for block in blocks]),
            posterior_predictive=np.vstack([density.replicates(calibration.theta[block], rng) for block in blocks]),
            prior_predictive=np.vstack([density.replicates(prior.theta[block], rng) for block in blocks]),
            prior=prior.variables(),
            log_prior={"sigmoid": sigmoid.log_prior(calibration.theta)},
        )

    def sigmoid_model(self) -> "pm.Model":
        """The PyMC model of the sigmoid, on the training scores."""
        return sigmoid_model(self.training_for("to_pymc").density, self.calibration.noise)


@dataclass(kw_only=True, eq=False, repr=False)
class SigmoidPosterior(ClassifierPosterior[ScoredRows]):
    """A sigmoid on scores that are taken as given."""

    reader: ScoreReader

    @classmethod
    def sample(
        cls, training: ScoredRows, reader: ScoreReader, classes: Array, noise: Noise | None, inference: str, plan: Plan
    ) -> "SigmoidPosterior":
        calibration, trace = Calibration.sample(
            training.density, classes, noise, inference, plan, np.ones(len(classes))
        )
        return cls(
            trace=trace, training=training, calibration=calibration, class_counts=training.class_counts, reader=reader
        )

    def at(self, X: Table) -> ClassPrediction:
        return ClassPrediction(self, self.reader(self.encoded(X)))

    def at_training_rows(self, rows: Array | slice = slice(None)) -> ClassPrediction:
        return ClassPrediction(self, self.training_for("Prediction at the training rows").density.given_scores[rows])
