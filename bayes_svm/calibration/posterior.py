"""Posteriors that end in a sigmoid, and what they say about their training labels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.fitted import Calibration, sigmoid_model
from bayes_svm.calibration.prediction import ClassPrediction
from bayes_svm.data.scores import ScoreReader
from bayes_svm.data.training import RowMap
from bayes_svm.mcmc.chains import Plan
from bayes_svm.models.noise import Noise
from bayes_svm.posterior import Posterior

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
        import xarray as xr
        from arviz_stats.utils import ELPDDataLOO

        training = self.training_for("loo")
        density, row_map = training.density, training.row_map
        in_sample = density.with_scores(self.at_training_rows().scores)
        left_out = self.calibration.log_predictive(density, left_out=True)[row_map.fitted]
        fitted = self.calibration.log_predictive(in_sample, left_out=False)[row_map.fitted]
        weights = row_map.weights[row_map.took_part]
        pointwise = weights * left_out
        deviations = pointwise - pointwise.mean()
        if training.groups is not None:
            deviations = np.bincount(training.groups[row_map.fitted], deviations)
        return ELPDDataLOO(
            elpd=pointwise.sum(),
            se=np.linalg.norm(deviations),
            p=weights @ (fitted - left_out),
            n_samples=self.trace.size,
            n_data_points=len(pointwise),
            scale="log",
            warning=False,
            good_k=0.7,
            elpd_i=xr.DataArray(pointwise, dims="row"),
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
