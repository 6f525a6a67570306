"""`compare`: a fitted estimator beside its mode and its deterministic counterparts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.utils.validation import check_is_fitted

from bayes_svm.arrays import Array, Table
from bayes_svm.diagnostics import hdi
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.estimators.regression import BayesianRegression
from bayes_svm.estimators.svc import BayesianSVC
from bayes_svm.reporting.deterministic import SVC_ROWS, DeterministicSVM, fit_platt, prior_compensation
from bayes_svm.reporting.metrics import label_codes, probability_scores
from bayes_svm.runtime import running
from bayes_svm.validation import row_index, vector

TRAINING_ROWS = 5000
CLIP = 0.01  # Chang's correction leaves [0, 1], so it is held this far inside.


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
        parameters = self.parameters
        if len(parameters) > 40:
            clarity = (parameters["mean"] / (parameters["high"] - parameters["low"])).abs()
            parameters = parameters[clarity.rank(ascending=False, method="first") <= 40]
        tables = {"Parameters": parameters, "Scores": self.scores, count: self.disagreements.head(15)}
        return {title: table for title, table in tables.items() if len(table) or title == count}

    def __repr__(self) -> str:
        parts = [
            title + (f"\n{table.to_string(float_format='{:.4g}'.format, na_rep='')}" if len(table) else ".")
            for title, table in self.sections().items()
        ]
        return "\n\n".join([*parts, *self.notes])


def compare(estimator: Any, X: Table = None, y: Table = None, prob: float = 0.95) -> Comparison:
    """Compare on the rows X, scored against y if given; or with no X, on up to 5,000 training rows."""
    check_is_fitted(estimator)
    if X is None and y is not None:
        raise ValueError("y was given without X.")
    with running(estimator.n_jobs):
        if isinstance(estimator, BayesianRegression):
            return _compare_regression(estimator, X, y, prob)
        return _compare_classifier(estimator, X, y, prob)


def _parameters(estimator: Any, prob: float, estimates: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """One row for each element of the variables that some method estimates."""
    trace, tables = estimator._trace, []
    for name in trace.posterior:
        found = {method: np.ravel(values[name]) for method, values in estimates.items() if name in values}
        if found or name != "w":
            draws = trace.flat(name).reshape(len(trace.flat(name)), -1)
            coords = [trace.coords[dim] for dim in trace.dims.get(name, ())]
            index = [f"{name}[{', '.join(at)}]" for at in pd.MultiIndex.from_product(coords)] if coords else [name]
            low, high = hdi(draws.T, prob).T
            tables.append(pd.DataFrame({"mean": draws.mean(axis=0), "low": low, "high": high} | found, index))
    return pd.concat(tables)


def ordinary_least_squares(estimator: BayesianRegression) -> LinearRegression:
    # The default tolerance would drop columns whose scale is small beside the others'.
    ols = LinearRegression(fit_intercept=estimator._problem.intercept, tol=1e-14)
    return ols.fit(estimator._X, estimator._y, estimator._weights)


def _compare_regression(estimator: BayesianRegression, X: Table, y: Table, prob: float) -> Comparison:
    ols, mode = ordinary_least_squares(estimator), estimator.map_
    if X is None:
        columns, y = estimator._X[:TRAINING_ROWS], estimator._y[:TRAINING_ROWS]
        index = None if estimator._index is None else estimator._index[:TRAINING_ROWS]
    else:
        columns, index = estimator._inputs(X), row_index(X)
    low, high = estimator._interval(columns, prob, "mean").T
    answers = {
        "Bayesian": columns @ estimator.coef_ + estimator.intercept_,
        "MAP": columns @ mode["beta"] + mode.get("intercept", 0),
        "OLS": ols.predict(columns),
    }
    predictions = pd.DataFrame(answers | {"low": low, "high": high}, index)
    scores = pd.DataFrame()
    if y is not None:
        predictions.insert(0, "y", y := vector(y, "y", len(predictions)))
        scores = pd.DataFrame({"RMSE": {name: np.sqrt(np.mean((x - y) ** 2)) for name, x in answers.items()}})
    residual = estimator._weights @ (estimator._y - ols.predict(estimator._X)) ** 2
    sigma = np.sqrt(residual / max(estimator._weights.sum() - ols.rank_ - ols.fit_intercept, 1))
    estimates = {"MAP": mode, "OLS": {"intercept": ols.intercept_, "beta": ols.coef_, "sigma": sigma}}
    outside = (answers["OLS"] < low) | (answers["OLS"] > high)
    notes = ["A row counts as a disagreement if OLS is outside the HDI of the mean."]
    return Comparison(_parameters(estimator, prob, estimates), predictions, predictions[outside], scores, notes)


def sigmoid_counterparts(estimator: SigmoidClassifier, scores: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Plain Platt's probabilities (one class against the rest) and, with noise, Chang's; and Platt's A and B."""
    sigmoid, noise = estimator._calibration.sigmoid, estimator.noise
    positives = range(len(estimator.classes_))[-scores.shape[1] :]
    pairs = zip(sigmoid.given_scores.T, positives, strict=True)
    A, B = np.transpose([fit_platt(column, sigmoid.labels == k, sigmoid.weights) for column, k in pairs])
    each = expit(-(A * scores + B))
    proba = {"Platt": np.hstack([1 - each, each]) if len(A) == 1 else each / each.sum(axis=1, keepdims=True)}
    if noise is not None:
        if noise.rate is None:
            noise = replace(noise, rate=estimator._trace.flat("noise_rate").mean(axis=0).tolist())
        shares = np.bincount(sigmoid.labels, sigmoid.weights) / sigmoid.weights.sum()
        clipped = np.maximum(prior_compensation(proba["Platt"], noise, shares), CLIP / len(A))
        proba["Chang"] = clipped / clipped.sum(axis=1, keepdims=True)
    return proba, {"A": A, "B": B} if len(A) == 1 else {}


def _compare_classifier(estimator: SigmoidClassifier, X: Table, y: Table, prob: float) -> Comparison:
    classes, calibration, notes = estimator.classes_, estimator._calibration, []
    labels: Array | None
    if X is None:
        rows, index = estimator._origin.fitted[:TRAINING_ROWS], estimator._origin.fitted_index[:TRAINING_ROWS]
        inputs, labels = estimator._training_inputs()[rows], calibration.sigmoid.labels[rows]
        notes.append("These are training rows and their recorded labels, which flatters every method.")
    else:
        inputs, index = estimator._inputs(X), row_index(X)
        labels = None if y is None else label_codes(classes, y, inputs.shape[0])
    scores = estimator._scores(inputs)
    counterparts, platt = sigmoid_counterparts(estimator, scores)
    proba, estimates = {"Bayesian": calibration.proba(scores)} | counterparts, {"Platt": platt}
    chosen = {method: values.argmax(axis=1) for method, values in proba.items()}
    if isinstance(estimator, BayesianSVC):
        machines, svm = estimator._machines, DeterministicSVM(estimator._machines)
        for method, values in (("MAP", machines.mode_values(inputs)), ("SVC", svm.values(inputs))):
            chosen[method] = (values[:, 0] > 0).astype(int) if len(classes) == 2 else values.argmax(axis=1)
        mode = estimator.map_ if machines.in_columns else {"b": estimator.map_["b"]}
        estimates = {"MAP": mode, "SVC": svm.weights() if machines.in_columns else {}} | estimates
        if len(machines.rows) > SVC_ROWS:
            notes.append(f"SVC was fitted to a sample of {svm.n_rows} rows.")

    predictions = pd.DataFrame({method: classes[codes] for method, codes in chosen.items()}, index)
    at = np.arange(len(predictions)), chosen["Bayesian"]
    predictions.insert(1, "probability", proba["Bayesian"][at])
    for position, name, bound in zip((2, 3), ("low", "high"), estimator._interval(inputs, prob)[at].T, strict=True):
        predictions.insert(position, name, bound)
    table = pd.DataFrame()
    if labels is not None:
        predictions.insert(0, "y", classes[labels])
        table = pd.DataFrame({"accuracy": {method: np.mean(codes == labels) for method, codes in chosen.items()}})
        table = table.join(pd.DataFrame({name: probability_scores(p, labels) for name, p in proba.items()}).T)
    differ = np.ptp(list(chosen.values()), axis=0) > 0
    return Comparison(_parameters(estimator, prob, estimates), predictions, predictions[differ], table, notes)
