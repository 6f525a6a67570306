"""`compare`: a fitted estimator beside its mode and its deterministic counterparts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayes_svm.arrays import Array, Column, Table, by_class
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.data.checks import row_index, vector
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.mcmc.summaries import clearest, element_names, hdi
from bayes_svm.mcmc.trace import Trace
from bayes_svm.regression.posterior import LEARNED_SCALES, RegressionPosterior
from bayes_svm.regression.prediction import RegressionPrediction
from bayes_svm.reporting.deterministic import DeterministicSVM, ordinary_least_squares, sigmoid_counterparts
from bayes_svm.reporting.fitted import Fitted
from bayes_svm.reporting.forecasts import label_codes
from bayes_svm.reporting.metrics import probability_scores
from bayes_svm.runtime.scope import running
from bayes_svm.svm.prediction import SVMPrediction

TRAINING_ROWS = 5000  # Keeps a comparison that was given no rows quick.
SHOWN_PARAMETERS = 40
SHOWN_DISAGREEMENTS = 15  # The tables then fit on a screen or two.


@dataclass(frozen=True, repr=False)
class Comparison:
    parameters: pd.DataFrame  # The posterior mean and HDI, the mode, and the deterministic estimate.
    predictions: pd.DataFrame  # Each method's answer on each row.
    disagreements: pd.DataFrame  # The rows of `predictions` on which the methods differ.
    scores: pd.DataFrame  # Each method against y, if y is known.
    notes: list[str]

    def sections(self) -> dict[str, pd.DataFrame]:
        """The tables, cut to what a person can read."""
        count = f"The methods disagree on {len(self.disagreements)} of {len(self.predictions)} rows"
        means, widths = self.parameters["mean"], self.parameters["high"] - self.parameters["low"]
        parameters = self.parameters.iloc[clearest(means.to_numpy(), widths.to_numpy(), SHOWN_PARAMETERS)]
        tables = {"Parameters": parameters, "Scores": self.scores, count: self.disagreements.head(SHOWN_DISAGREEMENTS)}
        return {title: table for title, table in tables.items() if len(table) or title == count}

    def __repr__(self) -> str:
        parts = [
            title + (f"\n{table.to_string(float_format='{:.4g}'.format, na_rep='')}" if len(table) else ".")
            for title, table in self.sections().items()
        ]
        return "\n\n".join([*parts, *self.notes])


def compare(
    estimator: BayesianEstimator | Pipeline, X: Table | None = None, y: Column | None = None, prob: float = 0.95
) -> Comparison:
    """Set a fit beside its mode and its deterministic counterparts: scikit-learn's SVC or OLS, and plain Platt.

    The result prints as text, and has the frames `parameters`, `predictions`, `disagreements` and `scores`.

    Parameters
    ----------
    estimator : a fitted estimator, or a Pipeline that ends in one
    X : the rows to predict, of shape (rows, columns). None uses up to 5,000 training rows
    y : (rows,), to score those predictions against
    prob : the mass of each interval
    """
    fitted = Fitted.of(estimator)
    if X is None and y is not None:
        raise ValueError("y was given without X.")
    method = _compare_regression if fitted.classes is None else _compare_classifier
    with running(fitted.estimator.n_jobs):
        return method(fitted.posterior, None if X is None else fitted.transformed(X), y, row_index(X), prob)


def _parameters(trace: Trace, prob: float, estimates: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """One row for each element of the variables that some method estimates."""
    tables = []
    for name in trace.posterior:
        found = {method: np.ravel(values[name]) for method, values in estimates.items() if name in values}
        if found or name not in ("w", "accuracy", *LEARNED_SCALES):
            draws = trace.flat(name).reshape(len(trace.flat(name)), -1)
            index = element_names(name, [trace.coords[dim] for dim in trace.dims.get(name, ())])
            low, high = hdi(draws.T, prob).T
            tables.append(pd.DataFrame({"mean": draws.mean(axis=0), "low": low, "high": high} | found, index))
    return pd.concat(tables)


def _compare_regression(
    posterior: RegressionPosterior, X: Table | None, y: Column | None, index: pd.Index | None, prob: float
) -> Comparison:
    training, ols, mode = posterior.training_for("compare"), ordinary_least_squares(posterior), posterior.map_estimate()
    if X is None:
        rows, y = RegressionPrediction(posterior, training.X[:TRAINING_ROWS]), training.y[:TRAINING_ROWS]
        index = None if training.index is None else training.index[:TRAINING_ROWS]
    else:
        rows = posterior.at(X)
    low, high = rows.interval(prob, "mean").T
    answers = {
        "Bayesian": rows.mean(),
        "MAP": rows.inputs @ mode["beta"] + mode.get("intercept", 0),
        "OLS": ols.predict(rows.inputs),
    }
    predictions = pd.DataFrame(answers | {"low": low, "high": high}, index)
    scores = pd.DataFrame()
    if y is not None:
        predictions.insert(0, "y", y := vector(y, "y", len(predictions)))
        scores = pd.DataFrame({"RMSE": {name: np.sqrt(np.mean((x - y) ** 2)) for name, x in answers.items()}})
    residual = training.weights @ (training.y - ols.predict(training.X)) ** 2
    sigma = np.sqrt(residual / max(training.weights.sum() - ols.rank_ - ols.fit_intercept, 1))
    estimates = {"MAP": mode, "OLS": {"intercept": ols.intercept_, "beta": ols.coef_, "sigma": sigma}}
    outside = (answers["OLS"] < low) | (answers["OLS"] > high)
    notes = ["A row counts as a disagreement if OLS is outside the HDI of the mean."]
    return Comparison(_parameters(posterior.trace, prob, estimates), predictions, predictions[outside], scores, notes)


def _compare_classifier(
    posterior: ClassifierPosterior, X: Table | None, y: Column | None, index: pd.Index | None, prob: float
) -> Comparison:
    training, classes, notes = posterior.training_for("compare"), posterior.calibration.classes, []
    labels: Array | None
    if X is None:
        rows = posterior.at_training_rows(training.row_map.fitted[:TRAINING_ROWS])
        index, labels = training.row_map.fitted_index[:TRAINING_ROWS], training.labels[:TRAINING_ROWS]
        notes.append("These are training rows and their recorded labels, which flatters every method.")
    else:
        rows = posterior.at(X)
        labels = None if y is None else label_codes(classes, y, len(rows))
    counterparts, platt = sigmoid_counterparts(posterior, rows.scores)
    proba, estimates = {"Bayesian": rows.proba()} | counterparts, {"Platt": platt}
    chosen = {method: values.argmax(axis=1) for method, values in proba.items()}
    if isinstance(rows, SVMPrediction):
        svm, mode, named = DeterministicSVM(rows.posterior), rows.posterior.map_estimate(), posterior.has_named_weights
        chosen["MAP"] = by_class(rows.decision_mode()).argmax(axis=1)
        chosen["SVC"] = by_class(svm.values(rows.inputs)).argmax(axis=1)
        found = {"MAP": mode, "SVC": svm.weights()} if named else {}
        shown = {method: theta | {"w": rows.posterior.functions.kept(theta["w"])} for method, theta in found.items()}
        estimates = (shown or {"MAP": {"b": mode["b"]}}) | estimates
        if svm.is_sample:
            notes.append(f"SVC was fitted to a sample of {svm.n_rows} rows.")

    predictions = pd.DataFrame({method: classes[codes] for method, codes in chosen.items()}, index)
    at = np.arange(len(predictions)), chosen["Bayesian"]
    predictions.insert(1, "probability", proba["Bayesian"][at])
    for position, name, bound in zip((2, 3), ("low", "high"), rows.proba_interval(prob)[at].T, strict=True):
        predictions.insert(position, name, bound)
    table = pd.DataFrame()
    if labels is not None:
        predictions.insert(0, "y", classes[labels])
        table = pd.DataFrame({"accuracy": {method: np.mean(codes == labels) for method, codes in chosen.items()}})
        table = table.join(pd.DataFrame({name: probability_scores(p, labels) for name, p in proba.items()}).T)
    differ = np.ptp(list(chosen.values()), axis=0) > 0
    return Comparison(_parameters(posterior.trace, prob, estimates), predictions, predictions[differ], table, notes)
