"""What the three classifiers share: everything downstream of a score."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.calibration.annotators.voted import Voted
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.data.checks import row_weights
from bayes_svm.data.votes import Votes
from bayes_svm.estimators.base import BayesianEstimator, fitted_posterior
from bayes_svm.mcmc.chains import Plan
from bayes_svm.models.noise import Annotators, Noise
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

LISTED_CLASSES = 8  # They fit on a line.


class SigmoidClassifier[P: ClassifierPosterior](ClassifierMixin, BayesianEstimator[P]):
    noise: Noise | None

    @property
    def classes_(self) -> Array:
        return fitted_posterior(self).calibration.classes

    def predict_proba(self, X: Table) -> Array:
        """The posterior mean probability of each true class at X, as (rows, classes)."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).proba()

    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba(X)`, as (rows, classes)."""
        return np.log(self.predict_proba(X))

    def predict_recorded_proba(self, X: Table) -> Array:
        """The probability of each label at X as the noisy process would record it, as (rows, classes)."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).proba(recorded=True)

    def predict(self, X: Table) -> Array:
        """The most probable class at X, as (rows,)."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X: Table, y: Any, sample_weight: Column | None = None) -> float:
        """The share of the rows of X, by `sample_weight`, at which `predict` gives y.

        If y is a table of votes, of shape (rows, annotators), it is the share of the votes that `predict` agrees with.
        """
        if not _is_a_table(y):
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        votes = Votes.read(y, None, len(predicted), self.classes_)
        weights, counts = row_weights(sample_weight, len(predicted)), votes.by_class
        return float(weights @ counts[predicted[:, None] == self.classes_] / (weights @ votes.by_row))

    def decision_function(self, X: Table) -> Array:
        """The log odds of the second class at X, as (rows,). With more classes, each one's log probability."""
        log_proba = self.predict_log_proba(X)
        return log_proba[:, 1] - log_proba[:, 0] if len(self.classes_) == 2 else log_proba

    def predict_proba_draws(self, X: Table) -> Array:
        """Posterior draws of the probabilities at X, as (rows, classes, draws)."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).proba_draws()

    def predict_proba_interval(self, X: Table, prob: float = 0.95) -> Array:
        """The HDI that holds `prob` of each probability at X, as (rows, classes, 2).

        It is widened if need be to hold `predict_proba`.
        """
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).proba_interval(prob)

    @property
    def label_error_proba_(self) -> Array | pd.Series:
        """With `noise`: the probability that each training label is wrong. NaN for rows of weight 0."""
        row_map = fitted_posterior(self).noisy_training_for("label_error_proba_").row_map
        wrong = np.full(len(row_map.place), np.nan)
        with running(self.n_jobs):
            wrong[row_map.took_part | bool(self.posterior_.panel)] = self.posterior_.label_errors()["error_proba"]
        return wrong if row_map.index is None else pd.Series(wrong, row_map.index, name="label_error_proba")

    @property
    def consensus_proba_(self) -> Array:
        """With `Annotators`: P(true class | votes, features) for each training row, as (rows, classes)."""
        return fitted_posterior(self).consensus()

    @property
    def annotators_(self) -> pd.DataFrame:
        """With `Annotators`: each one's `accuracy`, its 95% HDI from `low` to `high`, and the number of `votes`."""
        return fitted_posterior(self).annotators()

    def _read_votes(
        self, X: Table, y: Any, sample_weight: Column | None, verified: Column | None, plan: Plan
    ) -> tuple[Voted | None, Column, Column | None]:
        """Any votes; and y and the weights, for which their likeliest labels then stand."""
        if not isinstance(self.noise, Annotators):
            if _is_a_table(y):
                raise ValueError(f"y should be a 1d array, got shape {y.shape}. For votes, pass noise=Annotators().")
            return None, y, sample_weight
        with running(self.n_jobs, self.progress):
            voted = Voted.read(X, y, self.noise, sample_weight, verified, plan.rng)
        return voted, voted.y, voted.weights

    def suspects(self, top: int | None = 20) -> pd.DataFrame:
        """With `noise`: the `top` training rows that are likeliest to be mislabelled, under the user's index.

        With `Annotators`, a row's label is its consensus, so these are the rows most worth another vote.
        """
        with running(self.n_jobs):
            errors = fitted_posterior(self).label_errors()
        return errors.sort_values("error_proba", ascending=False, kind="stable").iloc[:top]

    def loo(self) -> "ELPDData":
        """The leave-one-out log predictive probability of the recorded labels, for `az.compare`."""
        with running(self.n_jobs):
            return fitted_posterior(self).loo()

    def to_pymc(self) -> "pm.Model":
        """The PyMC model of the sigmoid, on the training scores."""
        return fitted_posterior(self).sigmoid_model()

    def settings(self) -> dict[str, Any]:
        """The data, priors and chosen settings, in words and numbers."""
        posterior, names = fitted_posterior(self), [str(name) for name in self.classes_]
        shown = zip(names[:LISTED_CLASSES], posterior.class_counts, strict=False)
        listed, hidden = ", ".join(f"{name} ({count})" for name, count in shown), len(names) - LISTED_CLASSES
        return {
            "rows": int(posterior.class_counts.sum()),
            "classes": listed + (f" and {hidden} more" if hidden > 0 else ""),
            "positive class": names[1] if len(names) == 2 else "each against the rest",
            "label noise": posterior.calibration.noise or "none assumed",
            **({"votes": panel.describe()} if (panel := posterior.panel) else {}),
            "sigmoid prior": posterior.calibration.describe_prior(),
            "inference": f"{posterior.trace.inference}, {posterior.trace.size} draws",
        }


def _is_a_table(y: Any) -> bool:
    return len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1
