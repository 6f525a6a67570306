"""What reporting can be about, and the functions that serve each alike."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.pipeline import Pipeline

from bayes_svm.arrays import Array, Column, Table, of_every_class
from bayes_svm.data.checks import vector
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.explaining.averages import Columns, Effects
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.forecasts import Forecasts, check_both_or_neither
from bayes_svm.reporting.sampled import Sampled
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import pymc as pm

type Fit = BayesianEstimator | Pipeline | xr.DataTree
type Subject = Fitted | Sampled


def subject_of(fit: Fit, model: "pm.Model | None" = None) -> Subject:
    if not isinstance(fit, xr.DataTree):
        return Fitted.of(fit)
    if model is None:
        raise ValueError("A DataTree holds draws, but not how to predict from them. Pass its model too, as model=...")
    return Sampled(fit, model)


def class_means(subject: Subject, X: Table) -> Array:
    return of_every_class(subject.means(X))


def class_draws(subject: Subject, X: Table) -> Array:
    return of_every_class(subject.draws(X))


def forecasts_of(subject: Subject, X: Table | None, y: Column | None) -> Forecasts:
    """On held-out rows, or with neither X nor y on the training rows."""
    check_both_or_neither(X, y)
    if X is None or y is None:
        return subject.left_out()
    if subject.classes is not None:
        proba = class_means(subject, X)
        return Forecasts(proba, subject.codes(y, len(proba)), np.ones(len(proba)))
    expected = subject.means(X)[:, 0]
    observed, quantiles = vector(y, "y", len(expected)), None
    if isinstance(subject, Fitted):
        quantiles = subject.posterior.at(subject.transformed(X)).quantiles(observed)
    return Forecasts(expected, observed, np.ones(len(observed)), quantiles)


def predict_interval(fit: BayesianEstimator | Pipeline, X: Table, prob: float = 0.95, **options: str) -> Array:
    """The HDIs that hold `prob` at the rows X, from `fit`, which may be a Pipeline.

    They are a classifier's `predict_proba_interval`, as (rows, classes, 2), or a regression's `predict_interval`, as
    (rows, 2). `options` are passed on, such as of="mean".
    """
    fitted = Fitted.of(fit)
    method = fitted.estimator.predict_interval if fitted.classes is None else fitted.estimator.predict_proba_interval
    return method(fitted.transformed(X), prob, **options)


def effects(
    fit: Fit, X: Table | None = None, columns: Columns = None, prob: float = 0.95, model: "pm.Model | None" = None
) -> pd.DataFrame:
    """What a change to each column does to the prediction, as a frame like that of an estimator's `effects`.

    Parameters
    ----------
    fit : a fitted estimator, a Pipeline that ends in one, or a DataTree
    X : the rows to average over, of shape (rows, columns). Given those, the columns are a Pipeline's own
    columns : a list of some of them, or their changes, as in {"age": (30, 60)}
    prob : the mass of each interval
    model : the PyMC model that a DataTree was sampled from
    """
    return effects_of(subject_of(fit, model), X, columns).table(prob)


def effects_of(subject: Subject, X: Table | None, columns: Columns = None) -> Effects:
    if isinstance(subject, Fitted) and X is None:
        with running(subject.estimator.n_jobs):
            return subject.posterior.effects(None, columns)
    return subject.averages(X).effects(columns)
