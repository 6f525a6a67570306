"""What reporting can be about: an estimator, perhaps at the end of a Pipeline, or a DataTree with its model."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.pipeline import Pipeline

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.data.checks import check_length, vector
from bayes_svm.estimators.base import BayesianEstimator, fitted_posterior
from bayes_svm.explaining.averages import DRAWS, Averages, Columns
from bayes_svm.regression.posterior import RegressionPosterior
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import pymc as pm

LEFT_OUT_ROWS = 5000  # Of a regression.

type Fit = BayesianEstimator | Pipeline | xr.DataTree


class Forecasts(NamedTuple):
    """Predictions that were made without their rows: probabilities and class numbers, or else two sets of numbers."""

    predicted: Array
    observed: Array
    weights: Array
    quantiles: Array | None = None  # Of each observed number in its predictive distribution, where that is known.
    copies: float = 1.0  # Weights count independent rows. Each of those stands for so many of the user's.


def label_codes(classes: Array, y: Column, rows: int) -> Array:
    y = np.ravel(y)
    check_length("y", y, rows)
    codes = pd.Index(classes).get_indexer(pd.Index(y))
    if codes.min() < 0:
        raise ValueError(f"y holds {y.tolist()[codes.argmin()]!r}, which is not one of the fitted classes.")
    return codes


def check_both_or_neither(X: Table | None, y: Column | None) -> None:
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither.")


@dataclass(frozen=True)
class Fitted:
    """An estimator, and the steps that come before it. Its methods take rows as the first step does."""

    estimator: Any
    steps: tuple[Pipeline, ...] = ()

    @classmethod
    def of(cls, fit: Any) -> "Fitted":
        steps: list[Pipeline] = []
        while isinstance(fit := getattr(fit, "best_estimator_", fit), Pipeline):
            steps, fit = steps + [fit[:-1]] * (len(fit) > 1), fit[-1]
        if not isinstance(fit, BayesianEstimator):
            raise TypeError(
                f"This takes one of bayes_svm's estimators, or a Pipeline that ends in one, not a {type(fit).__name__}."
            )
        fitted_posterior(fit)
        return cls(fit, tuple(steps))

    @property
    def posterior(self) -> Any:
        return self.estimator.posterior_

    @property
    def classes(self) -> Array | None:
        return self.estimator.classes_ if isinstance(self.posterior, ClassifierPosterior) else None

    @property
    def outputs(self) -> list[str]:
        return self.posterior.outputs

    @property
    def target(self) -> str | None:
        return self.posterior.target

    def transformed(self, X: Table) -> Table:
        for step in self.steps:
            X = step.transform(X)
        return X

    def means(self, X: Table) -> Array:
        with running(self.estimator.n_jobs):
            return self.posterior.means(self.transformed(X))

    def draws(self, X: Table, level_only: bool = False) -> Array:
        with running(self.estimator.n_jobs):
            return self.posterior.draws(self.transformed(X), level_only)

    def averages(self, X: Table | None) -> Averages:
        """With no X, over the columns that the estimator itself was given."""
        if X is None:
            return replace(self.posterior.averages(None), predictor=Fitted(self.estimator))
        return Averages.over(self, X, None if self.steps else self.posterior.encoder)

    def forecasts(self, X: Table | None, y: Column | None) -> Forecasts:
        """With no X: for the recorded training values, from fits without them."""
        check_both_or_neither(X, y)
        with running(self.estimator.n_jobs):
            if X is not None and y is not None:
                return _on_new_rows(self, X, y)
            training = self.posterior.training_for("Scoring without X and y")
            if isinstance(self.posterior, RegressionPosterior):
                chosen = np.sort(np.random.default_rng(0).permutation(training.used)[:LEFT_OUT_ROWS])
                observed, expected, quantiles = self.posterior.left_out(chosen).to_numpy().T
                return Forecasts(expected, observed, self.posterior.prior.spectrum.weights[chosen], quantiles)
            density = training.density
            proba = self.posterior.calibration.proba(density.given_scores, recorded=True)
            copies = training.row_map.weights.sum() / density.weights.sum()
            return Forecasts(proba, density.labels, density.weights, copies=copies)

    def codes(self, y: Column, rows: int) -> Array:
        return label_codes(self.estimator.classes_, y, rows)


@dataclass(frozen=True)
class Sampled:
    """The result of `sample`, with the builder's model that it came from."""

    idata: xr.DataTree
    model: "pm.Model"
    target = None

    @property
    def classes(self) -> Array | None:
        return np.array(self.model.coords["class"]) if "class_proba" in self.model.named_vars else None

    @property
    def outputs(self) -> list[str]:
        return [] if self.classes is None else self.classes.tolist()[len(self.classes) == 2 :]

    def means(self, X: Table) -> Array:
        return self.draws(X).mean(axis=2)

    def draws(self, X: Table | None, level_only: bool = False, recorded: bool = False) -> Array:
        from bayes_svm import models

        sizes = self.idata["posterior"].sizes
        every = -(-sizes["chain"] * sizes["draw"] // DRAWS)
        found = models.predict(self.model, self.idata.isel(draw=slice(None, None, every)), X)
        values = next(found[name].values for name in ["p_recorded"] * recorded + ["p", "f"] if name in found)
        return values.reshape(-1, values.shape[2], max(len(self.outputs), 1)).transpose(1, 2, 0)

    def averages(self, X: Table | None) -> Averages:
        return Averages.over(self, X)

    @property
    def observed(self) -> Array:
        values = self.model.rvs_to_values[self.model.observed_RVs[0]].eval(mode="FAST_COMPILE")
        if "hinge" not in self.model.named_vars:
            return values
        return values.argmax(axis=1) if values.ndim > 1 else (values > 0).astype(int)

    def forecasts(self, X: Table | None, y: Column | None) -> Forecasts:
        """With no X, for a classifier: each training row is left out by weighting the draws by 1 / likelihood."""
        check_both_or_neither(X, y)
        if X is not None and y is not None:
            return _on_new_rows(self, X, y)
        proba, labels = _of_every_class(self.draws(None, recorded=True)), self.observed
        weights = 1 / (proba[np.arange(len(labels)), labels] + 1e-300)
        left_out = np.vecdot(proba, weights[:, None]) / weights.sum(axis=1, keepdims=True)
        return Forecasts(left_out, labels, np.ones(len(labels)))

    def codes(self, y: Column, rows: int) -> Array:
        return label_codes(np.asarray(self.classes), np.array([str(label) for label in np.ravel(y)]), rows)


type Subject = Fitted | Sampled


def subject_of(fit: Fit, model: "pm.Model | None" = None) -> Subject:
    if not isinstance(fit, xr.DataTree):
        return Fitted.of(fit)
    if model is None:
        raise ValueError("A DataTree holds draws, but not how to predict from them. Pass its model too, as model=...")
    return Sampled(fit, model)


def class_means(subject: Subject, X: Table) -> Array:
    return _of_every_class(subject.means(X))


def class_draws(subject: Subject, X: Table) -> Array:
    return _of_every_class(subject.draws(X))


def _of_every_class(proba: Array) -> Array:
    return np.concatenate([1 - proba, proba], axis=1) if proba.shape[1] == 1 else proba


def _on_new_rows(subject: Subject, X: Table, y: Column) -> Forecasts:
    if subject.classes is not None:
        proba = class_means(subject, X)
        return Forecasts(proba, subject.codes(y, len(proba)), np.ones(len(proba)))
    expected = subject.means(X)[:, 0]
    observed, quantiles = vector(y, "y", len(expected)), None
    if isinstance(subject, Fitted):
        quantiles = subject.posterior.at(subject.transformed(X)).quantiles(observed)
    return Forecasts(expected, observed, np.ones(len(observed)), quantiles)


def predict_interval(fit: BayesianEstimator | Pipeline, X: Table, prob: float = 0.95, **options: str) -> Array:
    """A classifier's `predict_proba_interval`, or a regression's `predict_interval`, through a Pipeline's steps."""
    fitted = Fitted.of(fit)
    method = fitted.estimator.predict_interval if fitted.classes is None else fitted.estimator.predict_proba_interval
    return method(fitted.transformed(X), prob, **options)


def effects(
    fit: Fit, X: Table | None = None, columns: Columns = None, prob: float = 0.95, model: "pm.Model | None" = None
) -> pd.DataFrame:
    """An estimator's `effects`, for a Pipeline's own input columns if X is given, or for a DataTree and its `model`."""
    return subject_of(fit, model).averages(X).effects(columns).table(prob)
