"""Explicit feature maps for `BayesianSVC(feature_map=...)` and `models.svm`."""

from typing import Any

import numpy as np
from sklearn.base import clone

from bayes_svm.arrays import Array, Matrix, Table, squared_norms
from bayes_svm.data.checks import column_names, numbers


def phi1(X: Table) -> Array:
    """φ₁(x) = (x, exp(−‖x‖²)), from X of shape (rows, columns) to (rows, columns + 1)."""
    X = np.asarray(X, dtype=float)
    return np.column_stack([X, np.exp(-squared_norms(X))])


def phi2(X: Table) -> Array:
    """φ₂(x) = (x, ‖x‖²), from X of shape (rows, columns) to (rows, columns + 1)."""
    X = np.asarray(X, dtype=float)
    return np.column_stack([X, squared_norms(X)])


SHIPPED = {"phi1": phi1, "phi2": phi2}


def fit_map(feature_map: Any, X: Table) -> Any:
    """A fitted copy of a transformer, or the callable itself."""
    if hasattr(feature_map, "fit") and hasattr(feature_map, "transform"):
        try:
            return clone(feature_map, safe=False).fit(X, None)
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"feature_map could not be fitted to X ({error}). {_advice(feature_map)}") from error
    if feature_map is not None and not callable(feature_map):
        raise ValueError(f"feature_map must be a callable or a transformer, got {feature_map!r}.")
    return feature_map


def _advice(transformer: Any) -> str:
    if hasattr(transformer, "build_analyzer"):
        return 'A vectoriser takes one column of texts with none missing, such as X["text"].fillna("").'
    return (
        "It is not shown y, which would leak into the leave-one-out scores: put a supervised step in a pipeline "
        "inside BayesianCalibratedClassifier."
    )


def mapped_rows(fitted: Any, X: Table) -> Matrix:
    """X as checked numbers, after the fitted map if there is one."""
    return numbers(X) if fitted is None else numbers(_apply(fitted, X), "feature_map(X)")


def mapped_rows_and_names(fitted: Any, X: Table) -> tuple[Matrix, list[str]]:
    if fitted is None:
        if _holds_texts(X):
            raise ValueError("X holds texts. Say how to read them, as with feature_map=TfidfVectorizer().")
        features = numbers(X)
        return features, column_names(X, features.shape[1])
    mapped = _apply(fitted, X)
    features = numbers(mapped, "feature_map(X)")
    try:
        names = mapped.columns if hasattr(mapped, "columns") else fitted.get_feature_names_out()
    except AttributeError:
        names = [f"phi{j}" for j in range(features.shape[1])]
    return features, [str(name) for name in names]


def _holds_texts(X: Any) -> bool:
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_column and isinstance(next(iter(X), None), str)


def _apply(fitted: Any, X: Any) -> Table:
    features = fitted.transform(X) if hasattr(fitted, "transform") else fitted(X)
    if np.shape(features)[:1] != np.shape(X)[:1]:
        raise ValueError(f"feature_map turned {np.shape(X)[0]} rows into shape {np.shape(features)}.")
    return features
