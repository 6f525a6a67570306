"""Posteriors that end in a sigmoid, and what they say about their training labels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, row_blocks
from bayes_svm.calibration.annotators.panel import Panel, VotesFit, votes_model
from bayes_svm.calibration.annotators.voted import Voted
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.fitted import Calibration, sigmoid_model
from bayes_svm.calibration.jackknife import ScoreErrors
from bayes_svm.calibration.prediction import ClassPrediction, WrappedPrediction
from bayes_svm.data.checks import some_rows
from bayes_svm.data.scores import ScoreReader
from bayes_svm.data.training import RowMap
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.summaries import elpd_data
from bayes_svm.models.noise import Annotators, Noise
from bayes_svm.posterior import Checks, Posterior

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

PROBES = 100  # Training rows, spread over the scores, at which the logit's shape is checked.
GIVEN_SCORES = (
    "Intervals are for P(class | score): the share of the rows with that score that are of the class. They leave out "
    "the error in the score itself, so one row's own probability may lie well outside."
)


@dataclass(frozen=True)
class ScoredRows:
    """The training labels, with scores that were made without them."""

    density: SigmoidDensity
    row_map: RowMap
    voted: Voted | None = field(default=None, kw_only=True)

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
        return np.bincount(self.labels, minlength=self.density.sigmoid.n_classes)

    def calibrated(
        self, classes: Array, noise: Noise | None, inference: str, plan: Plan, class_weights: Array
    ) -> dict[str, Any]:
        """Sample the sigmoid, for the fields of a `ClassifierPosterior`."""
        if self.voted and isinstance(noise, Annotators):
            density = replace(self.density, labels=self.voted.labels[self.row_map.first_given])
            fit = VotesFit.sample(self.voted, density, self.row_map, noise, inference, plan, class_weights)
            consensus = np.full((len(self.row_map.place), len(classes)), np.nan)
            consensus[self.row_map.took_part] = fit.consensus
            density = replace(density, sigmoid=fit.calibration.sigmoid)
            training = replace(self, density=density, voted=replace(self.voted, consensus=consensus))
            fields: dict[str, Any] = {
                "calibration": fit.calibration,
                "trace": fit.trace,
                "training": training,
                "panel": fit.panel,
            }
        else:
            calibration, trace = Calibration.sample(self.density, classes, noise, inference, plan, class_weights)
            fields = {"calibration": calibration, "trace": trace, "training": self}
        return fields | {"class_counts": fields["training"].class_counts}


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierPosterior[Training: ScoredRows](Posterior[Training], ABC):
    calibration: Calibration
    class_counts: Array  # The user's rows under each recorded label.
    panel: Panel | None = None

    @abstractmethod
    def at(self, X: Table) -> ClassPrediction:
        """The posterior at new rows, given as they are to `predict`."""

    @abstractmethod
    def at_training_rows(self, rows: Array | slice = slice(None)) -> ClassPrediction:
        """The posterior at some of the rows that were fitted."""

    @cached_property
    def has_normal_logits(self) -> bool:
        """Whether intervals can do without the draws, as judged at training rows that span the scores."""
        if self.calibration.n_classes > 2 or self.calibration.sigmoid.audited or self.training is None:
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
        return self.panel.notes(self.calibration.sigmoid.audited) if self.panel else self.calibration.notes()

    def panel_for(self, purpose: str) -> Panel:
        if self.panel is None:
            raise AttributeError(f"{purpose} needs noise=Annotators(), and a table of votes as y.")
        return self.panel

    def annotators(self, prob: float = 0.95) -> pd.DataFrame:
        return self.panel_for("Judging annotators").table(self.trace.flat("accuracy"), prob)

    def consensus(self) -> Array:
        """P(true class | votes, features) for each of the user's rows."""
        self.panel_for("The consensus")
        voted = self.training_for("The consensus").voted
        assert voted and voted.consensus is not None
        return voted.consensus

    def complete_consensus(self, X: Table) -> None:
        """Fill in the rows of the training table X that took no part."""
        if self.panel and self.training and self.training.voted and not self.training.row_map.took_part.all():
            rows = np.flatnonzero(~self.training.row_map.took_part)
            proba = self.at(some_rows(X, rows)).proba() / self.calibration.class_weights
            self.consensus()[rows] = self.panel.with_votes(proba, self.training.voted.votes.of_rows(rows))

    def noisy_training_for(self, purpose: str) -> Training:
        if self.calibration.sigmoid.channel is None:
            raise AttributeError("Wrong labels are modelled only with noise, such as noise=Flip().")
        return self.training_for(purpose)

    def label_errors(self) -> pd.DataFrame:
        """Each training row's label, the likeliest other one, and the probability that its label is wrong.

        With annotators, the label is the consensus's likeliest class, which even a row with no vote has.
        """
        training, classes = self.noisy_training_for("Finding wrong labels"), self.calibration.classes
        if self.panel:
            others, index = self.consensus().copy(), training.row_map.given_index
            labels = others.argmax(axis=1)
        else:
            others = self.calibration.true_class_proba(training.density)[training.row_map.fitted]
            labels, index = training.labels, training.row_map.fitted_index
        recorded = np.arange(len(others)), labels
        others[recorded] = -0.0
        error = others.sum(axis=1)
        others[recorded] = -1
        columns = {"label": classes[labels], "alternative": classes[others.argmax(axis=1)]}
        return pd.DataFrame(columns | {"error_proba": np.minimum(error, 1)}, index)

    def loo(self) -> "ELPDData":
        training = self.training_for("loo")
        density, row_map = training.density, training.row_map
        in_sample = density.with_scores(self.at_training_rows().scores)
        left_out = self.calibration.log_predictive(density, left_out=True)[row_map.fitted]
        fitted = self.calibration.log_predictive(in_sample, left_out=False)[row_map.fitted]
        weights = row_map.weights[row_map.took_part]
        units = row_map.fitted if training.groups is None else training.groups[row_map.fitted]
        counts = density.weights if training.groups is None else 1.0
        return elpd_data(left_out, fitted, weights, self.trace.size, units, counts)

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
        training = self.training_for("to_pymc")
        if training.voted:
            votes = training.voted.votes.of_rows(training.row_map.took_part)
            return votes_model(votes, training.density.subset(training.row_map.fitted))
        return sigmoid_model(training.density, self.calibration.classes, self.calibration.noise)


@dataclass(kw_only=True, eq=False, repr=False)
class SigmoidPosterior(ClassifierPosterior[ScoredRows]):
    """A sigmoid on another classifier's scores. Without their `errors`, it takes them as given."""

    reader: ScoreReader
    errors: ScoreErrors | None = None

    @classmethod
    def sample(
        cls, training: ScoredRows, reader: ScoreReader, classes: Array, noise: Noise | None, inference: str, plan: Plan
    ) -> SigmoidPosterior:
        return cls(reader=reader, **training.calibrated(classes, noise, inference, plan, np.ones(len(classes))))

    def at(self, X: Table) -> ClassPrediction:
        return self._at_scores(self.reader(self.encoded(X)))

    def at_training_rows(self, rows: Array | slice = slice(None)) -> ClassPrediction:
        return self._at_scores(self.training_for("Prediction at the training rows").density.given_scores[rows])

    def _at_scores(self, scores: Array) -> ClassPrediction:
        return WrappedPrediction(self, scores, self.errors) if self.errors else ClassPrediction(self, scores)

    def notes(self) -> list[str]:
        return super().notes() + [GIVEN_SCORES] * (self.errors is None)
