"""Turning a classifier's output into scores on the logit scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, dense
from bayes_svm.data.checks import numbers

SLACK = 1e-3  # Probabilities that went through rounding can stray this far outside [0, 1].


@dataclass(frozen=True)
class ScoreReader:
    """Reads new rows as scores of shape (rows, 1) for two classes, or (rows, classes)."""

    n_classes: int
    floor: float | None  # None for margins. For probabilities, it stands in for 0.
    names: Array | None = None  # The score columns of a frame, in the order of the classes.
    classifier: Any = None  # A fitted classifier that scores the rows. Without one, they are scores already.

    @classmethod
    def of_columns(cls, scores: Table, classes: Array) -> "ScoreReader":
        """For margins. It remembers the names of a frame's columns, if there are several."""
        named = isinstance(scores, pd.DataFrame) and scores.shape[1] > 1
        return cls(
            len(classes), None, np.array(in_class_order(scores, classes).columns, dtype=object) if named else None
        )

    def __call__(self, X: Table) -> Array:
        if self.classifier is not None:
            return self.on_logit_scale(classifier_output(self.classifier, X))
        return self.on_logit_scale(self.table(X))

    def table(self, X: Table) -> Array:
        """The scores as given, with their columns in the order of the classes."""
        if isinstance(X, pd.DataFrame) and self.names is not None:
            if set(X.columns) != set(self.names):
                raise ValueError(f"scores must have the columns {self.names.tolist()}.")
            X = X[self.names]
        return score_table(X)

    def on_logit_scale(self, table: Array) -> Array:
        if self.floor is not None:
            if table.min() < -SLACK or table.max() > 1 + SLACK:
                raise ValueError(f"scores run from {table.min():g} to {table.max():g}, so are not probabilities.")
            if table.shape[1] == 1 and self.n_classes == 2:
                table = np.hstack([1 - table, table])
            table = np.log(np.clip(table, self.floor, 1))
        return per_class_scores(table, self.n_classes)


def probability_floor(table: Array) -> float:
    """An exact 0 means "below the model's resolution", not "infinitely sure"."""
    nearest = np.minimum(table, 1 - table)
    return float(np.clip(nearest.min(where=nearest > 0, initial=1) / 2, 1e-15, 0.01))


def classifier_output(fitted: Any, X: Table) -> Array:
    method = fitted.decision_function if hasattr(fitted, "decision_function") else fitted.predict_proba
    return score_table(method(X))


def score_table(scores: Table) -> Array:
    """Scores as (rows, columns), whether given as a vector or a table."""
    flat = not hasattr(scores, "columns") and np.asarray(scores).ndim == 1
    return dense(numbers(pd.Series(scores).to_frame("score") if flat else scores, "scores"))


def in_class_order(scores: Any, classes: Array) -> Any:
    """Columns that are named after the classes are matched by name."""
    by_name = {str(name): name for name in getattr(scores, "columns", ())}
    names = [str(name) for name in classes]
    return scores[[by_name[name] for name in names]] if sorted(by_name) == sorted(names) else scores


def per_class_scores(scores: Array, n_classes: int) -> Array:
    """One column for two classes, and otherwise one for each class."""
    if scores.shape[1] == n_classes == 2:
        return scores[:, 1:] - scores[:, :1]
    if scores.shape[1] != (1 if n_classes == 2 else n_classes):
        raise ValueError(f"scores has {scores.shape[1]} column(s), but there are {n_classes} classes.")
    return scores
