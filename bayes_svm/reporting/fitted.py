"""An estimator to report on, perhaps at the end of a Pipeline."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.estimators.base import BayesianEstimator, fitted_posterior
from bayes_svm.explaining.averages import Averages
from bayes_svm.regression.left_out import predictions
from bayes_svm.regression.posterior import RegressionPosterior
from bayes_svm.reporting.forecasts import Forecasts, check_left_out, label_codes
from bayes_svm.runtime.scope import running

LEFT_OUT_ROWS = 5000  # Of a regression.


@dataclass(frozen=True)
class Fitted:
    """An estimator, and the steps that come before it. Its methods take rows as the first step does."""

    estimator: Any
    steps: tuple[Pipeline, ...] = ()

    @classmethod
    def of(cls, fit: Any) -> Fitted:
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

    def left_out(self) -> Forecasts:
        """For the recorded training values, from fits without them."""
        with running(self.estimator.n_jobs):
            training = self.posterior.training_for("Scoring without X and y")
            if isinstance(self.posterior, RegressionPosterior):
                chosen = np.sort(np.random.default_rng(0).permutation(training.used)[:LEFT_OUT_ROWS])
                observed, expected, quantiles, unreliable = predictions(self.posterior, chosen).to_numpy().T
                check_left_out(unreliable)
                return Forecasts(expected, observed, self.posterior.prior.spectrum.weights[chosen], quantiles)
            density = training.density
            proba = self.posterior.calibration.proba(density.given_scores, recorded=True)
            copies = training.row_map.weights.sum() / density.weights.sum()
            return Forecasts(proba, density.labels, density.weights, copies=copies)

    def codes(self, y: Column, rows: int) -> Array:
        return label_codes(self.estimator.classes_, y, rows)
