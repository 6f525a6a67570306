"""Turning a classifier's output into scores on the logit scale."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from bayes_svm.arrays import Array, Table, dense
from bayes_svm.data.cells import LISTED_NAMES, category_key
from bayes_svm.data.checks import numbers
from bayes_svm.data.encoding import as_frame

SLACK = 1e-3  # Probabilities that went through rounding can stray this far outside [0, 1].
FLOORS = 1e-15, 0.01  # What stands in for a probability of 0 lies between rounding error and a coarse vote share.
CHECKED_ROWS = 5000  # Plenty to show columns in the wrong order.
CLEAR_SDS = 2.0  # Beyond what the best of all orders could gain by chance.


@dataclass(frozen=True)
class ScoreReader:
    """Reads new rows as scores of shape (rows, 1) for two classes, or (rows, classes)."""

    classes: Array
    floor: float | None  # None for margins. For probabilities, it stands in for 0.
    names: Array | None = None  # The score columns of a frame, in the order of the classes.
    classifier: Any = None  # A fitted classifier that scores the rows. Without one, they are scores already.

    @classmethod
    def of_columns(cls, scores: Table, classes: Array) -> ScoreReader:
        """For margins. It remembers the names of a frame's columns, if there are several."""
        frame = as_frame(scores)
        if frame is None or frame.shape[1] == 1:
            return cls(classes, None)
        return cls(classes, None, in_class_order(frame.columns.to_numpy(object), classes))

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def __call__(self, X: Table) -> Array:
        if self.classifier is not None:
            return self.on_logit_scale(classifier_output(self.classifier, X))
        return self.on_logit_scale(self.table(X))

    def table(self, X: Table) -> Array:
        """The scores as given, with their columns in the order of the classes."""
        if self.names is not None and (frame := as_frame(X)) is not None:
            if set(frame.columns) != set(self.names):
                raise ValueError(f"scores must have the columns {self.names.tolist()}.")
            X = frame[list(self.names)]
        return score_table(X)

    def on_logit_scale(self, table: Array) -> Array:
        if table.shape[1] != self.n_classes and (table.shape[1], self.n_classes) != (1, 2):
            listed = self.classes.tolist()[:LISTED_NAMES]  # One too many is often a misspelling.
            raise ValueError(
                f"scores has {table.shape[1]} column(s), but there are {self.n_classes} classes: {listed}."
            )
        if self.floor is not None:
            if not are_probabilities(table):
                raise ValueError(f"scores run from {table.min():g} to {table.max():g}, so are not probabilities.")
            if table.shape[1] == 1:
                table = np.hstack([1 - table, table])
            table = np.log(np.clip(table, self.floor, 1))
        return table[:, 1:] - table[:, :1] if table.shape[1] == 2 else table


def probability_floor(table: Array) -> float:
    """An exact 0 means "below the model's resolution", not "infinitely sure"."""
    nearest = np.minimum(table, 1 - table)
    return float(np.clip(nearest.min(where=nearest > 0, initial=1) / 2, *FLOORS))


def classifier_output(fitted: Any, X: Table) -> Array:
    method = fitted.decision_function if hasattr(fitted, "decision_function") else fitted.predict_proba
    return score_table(method(X))


def score_table(scores: Table) -> Array:
    """Scores as (rows, columns), whether given as a vector or a table."""
    flat = not hasattr(scores, "columns") and np.asarray(scores).ndim == 1
    return dense(numbers(pd.Series(scores).to_frame("score") if flat else scores, "scores"))


def in_class_order(names: Array, classes: Array) -> Array:
    """Columns that are named after the classes, with any shared beginning and ending, are matched by name."""
    texts = [str(name) for name in names]
    beginning, ending = len(commonprefix(texts)), len(commonprefix([text[::-1] for text in texts]))
    readings: list[Callable[[str], str]] = [str, category_key]
    for reading, start, cut in product(readings, range(beginning + 1), range(ending + 1)):
        places = {reading(text[start : len(text) - cut]): j for j, text in enumerate(texts)}
        wanted = [reading(str(name)) for name in classes]
        if len(places) == len(texts) and sorted(places) == sorted(wanted):
            return names[[places[name] for name in wanted]]
    return names


def check_columns_predict(scores: Array, labels: Array, classes: Array, names: Array | None) -> None:
    """Refuse scores of shape (rows, classes) if their columns would clearly fit the labels better in another order."""
    if scores.shape[1] == 1:  # The slope may have either sign.
        return
    from scipy.stats import rankdata  # It is slow to import.

    every = len(labels) // CHECKED_ROWS + 1
    scores, labels = scores[::every], labels[::every]
    ranks = rankdata(rankdata(scores, axis=1), axis=0)  # Neither a row's nor a column's own scale then matters.
    ranks -= ranks.mean(axis=0)
    totals, rows = np.eye(len(classes))[labels].T @ ranks, np.arange(len(labels))
    orders = {sign: linear_sum_assignment(sign * totals, maximize=True)[1] for sign in (1, -1)}
    sign = max(orders, key=lambda sign: sign * totals[:, orders[sign]].trace())
    gains = sign * ranks[rows, orders[sign][labels]] - np.sign(totals.trace()) * ranks[rows, labels]
    if gains.sum() > np.linalg.norm(gains) * (CLEAR_SDS + np.sqrt(2 * gammaln(len(classes) + 1))):
        k = np.argmax(sign * (totals[:, orders[sign]].diagonal() - totals.diagonal()))
        column, better = (j if names is None else names[j] for j in (int(k), int(orders[sign][k])))
        raise ValueError(
            f"The score column {column!r} is taken to be for the class {classes.tolist()[k]!r}, but {better!r} "
            f"predicts that class. Name the columns after the classes, or put them in the order {classes.tolist()}."
        )


def are_probabilities(scores: Array) -> bool:
    return bool(-SLACK <= scores.min() <= scores.max() <= 1 + SLACK)
