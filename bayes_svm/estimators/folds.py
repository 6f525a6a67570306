"""Fitting a user's classifier to some of the rows, and scoring others."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.data.checks import row_count, some_rows
from bayes_svm.data.scores import classifier_output

type Split = tuple[Array, Array | None]  # The rows to fit, and any to score.

FOLDS = 5  # What cv=None means in scikit-learn.


def make_splits(
    cv: Any, X: Table, classes: Array, labels: Array, weights: Array, groups: Any, seed: int
) -> list[tuple[Array, Array]]:
    counts = np.bincount(labels[weights > 0], minlength=len(classes))
    if counts.min() < 2:
        rare = classes.tolist()[counts.argmin()]
        raise ValueError(f"y has only 1 sample of class {rare!r}; out-of-fold scores need two of each class.")
    if cv is None or isinstance(cv, Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(int(min(cv or FOLDS, counts.min())), shuffle=True, random_state=seed)
    splits = [
        (np.asarray(train)[weights[train] > 0], np.asarray(test))
        for train, test in check_cv(cv).split(X, labels, groups)
    ]
    if not have_every_class(splits, labels):
        raise ValueError("cv leaves a class out of a training fold. Use stratified or fewer folds.")
    return [split for split in splits if len(split[1])]


def have_every_class(splits: list[tuple[Array, Array]], labels: Array) -> bool:
    return all(np.bincount(labels[train], minlength=labels.max() + 1).all() for train, _ in splits)


@dataclass(frozen=True)
class Fitter:
    estimator: Any
    y: Array
    parameters: dict[str, Any]  # For its `fit`. Those with a value for each row are cut to the rows.

    @classmethod
    def of(
        cls, estimator: Any, y: Array, weights: Array | None, groups: Column | None, parameters: dict[str, Any]
    ) -> Fitter:
        """Weights go to the last step of a pipeline, through any search. A search gets the groups if it uses them."""
        last, prefix, parameters = estimator, "", dict(parameters)
        while isinstance(last, Pipeline) or _is_a_search(last):
            if isinstance(last, Pipeline):
                name, last = last.steps[-1]
                prefix += "" if get_config()["enable_metadata_routing"] else f"{name}__"
                continue
            if groups is not None and get_routing_for_object(last.cv).consumes("split", ["groups"]):
                parameters[f"{prefix}groups"] = groups
            last = last.estimator
        if weights is not None:
            if not any(has_fit_parameter(last, name) for name in ("sample_weight", "params", "fit_params")):
                raise ValueError(f"sample_weight was given, but {type(last).__name__} does not take it.")
            parameters[f"{prefix}sample_weight"] = weights
        return cls(estimator, y, parameters)

    def __call__(self, X: Table, split: Split) -> Any:
        """The scores of the split's second part; or, if it has none, the fitted classifier."""
        train, test = split
        parameters = {name: self._cut(value, train) for name, value in self.parameters.items()}
        fitted = clone(self.estimator).fit(some_rows(X, train), self.y[train], **parameters)
        return fitted if test is None else classifier_output(fitted, some_rows(X, test))

    def _cut(self, value: Any, rows: Array) -> Any:
        is_array = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        return some_rows(value, rows) if is_array and row_count(value) == len(self.y) else value


def _is_a_search(estimator: Any) -> bool:
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))


def mean_by_row(outputs: list[Array], tests: list[Array], rows: int) -> tuple[Array, Array]:
    """Each row's mean score, and whether it has one: a splitter may test a row several times, or never."""
    table, counts = np.zeros((rows, outputs[0].shape[1])), np.zeros(rows)
    for test, output in zip(tests, outputs, strict=True):
        table[test] += output[: len(test)]
        counts[test] += 1
    return table / np.maximum(counts, 1)[:, None], counts > 0
