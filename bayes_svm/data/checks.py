"""Checks on what users pass in. Every error names the argument, and the column where there is one."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array, column_or_1d, indexable

from bayes_svm.arrays import Array, Column, Matrix, Table, dense
from bayes_svm.data.cells import category_key

MOST_CLASSES = 200  # Each costs an SVM. More are nearly always an ID or a number.
EXAMPLE_ROWS = 100  # Enough to tell a column of categories from one of texts.
FEWEST_GROUPS = 3  # Leaving one out must leave a spread between the others.
LARGEST_VALUE = 1e100  # Its square, and sums of those, are still finite.
LEAST_MEAN_COUNT = 0.1  # Read as counts, smaller weights would leave little but the prior.


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Real) or not 0 < float(value) < np.inf:
            raise ValueError(f"{name} must be a positive, finite number, got {value!r}.")


def check_count(least: int, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise ValueError(f"{name} must be a whole number, at least {least}, got {value!r}.")


def check_choice(choices: Sequence[Any], **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_length(name: str, values: Array, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(f"{name} has {len(values)} rows, but {rows} are needed: inconsistent numbers of samples.")


def column_names(X: Table, count: int) -> list[str]:
    names = [str(name) for name in X.columns] if hasattr(X, "columns") else [f"x{j}" for j in range(count)]
    if len(set(names)) < len(names):
        raise ValueError(f"X has two columns named {pd.Index(names)[pd.Index(names).duplicated()][0]!r}.")
    return names


def row_index(*candidates: Table | Column | None) -> pd.Index | None:
    return next((data.index for data in candidates if isinstance(data, pd.DataFrame | pd.Series)), None)


def target_name(y: Any) -> str | None:
    name = next(iter(y.columns), None) if hasattr(y, "columns") else getattr(y, "name", None)
    return str(name) if isinstance(name, str) and name else None


def first_rows(X: Table) -> Table:
    return some_rows(X, np.arange(min(row_count(indexable(X)[0]), EXAMPLE_ROWS)))


def some_rows(X: Table, rows: Array) -> Table:
    return _safe_indexing(indexable(X)[0], rows)


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def numbers(X: Table, name: str = "X") -> Matrix:
    """A finite float64 array or CSR matrix with two dimensions."""
    columns = getattr(X, "columns", None)
    if isinstance(X, pd.DataFrame):
        for column, dtype in X.dtypes.items():
            if dtype.kind not in "biuf" and not pd.api.types.is_numeric_dtype(X[column].infer_objects()):
                raise ValueError(f"{name} column {column!r} is not numeric. Encode it, as with pandas.get_dummies.")
    matrix: Matrix
    if type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size:
        matrix = X
    else:
        checked = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False, input_name=name)
        matrix = checked if isinstance(checked, np.ndarray) else sparse.csr_array(checked)
        if not isinstance(matrix, np.ndarray) and not matrix.has_canonical_format:
            matrix = matrix.copy()  # The user's own must not be put in order.
            matrix.sum_duplicates()
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if values.size and not -LARGEST_VALUE < values.min() <= values.max() < LARGEST_VALUE:
        where = tuple(np.argwhere(~(np.abs(values) < LARGEST_VALUE))[0])
        row, column = where if isinstance(matrix, np.ndarray) else [axis[where] for axis in matrix.tocoo().coords]
        kind = "NaN" if np.isnan(values[where]) else f"infinity or a value beyond {LARGEST_VALUE:g}"
        place = f"column {column}, " if columns is None else f"column {columns[column]!r}, "
        raise ValueError(f"{name} contains {kind} ({place * (matrix.shape[1] > 1 or name == 'X')}row {row}).")
    return matrix


def _column(values: Any, name: str, rows: int) -> Array:
    if values is None:
        raise ValueError(f"This requires {name} to be passed, but the target {name} is None.")
    if isinstance(values, list | tuple) and any(value != value for value in values if isinstance(value, float)):
        values = np.array(values, dtype=object)  # Among text, NumPy would turn NaN into the word.
    values = np.asarray(values)
    if values.ndim != 1:
        values = column_or_1d(values, warn=True, input_name=name)
    check_length(name, values, rows)
    return values


def vector(values: Column, name: str, rows: int) -> Array:
    values = _column(values, name, rows)
    if values.dtype.kind in "OUS":
        try:
            values = pd.to_numeric(pd.Series(values)).to_numpy(float, na_value=np.nan)
        except ValueError as error:
            raise ValueError(f"{name} must be numeric. {error}.") from None
    return dense(numbers(values[:, None], name))[:, 0]


def row_weights(sample_weight: Column | None, rows: int, literal: bool = False) -> Array:
    """Weights count rows. Unless they are `literal`, those far too small to be counts are shares, and get mean 1."""
    if not rows:
        raise ValueError("X has no rows.")
    if sample_weight is None:
        return np.ones(rows)
    if np.ndim(np.asarray(sample_weight)) > 1:
        raise ValueError("sample_weight must be one number for each row.")
    weights = vector(
        np.full(rows, sample_weight) if np.isscalar(sample_weight) else sample_weight, "sample_weight", rows
    )
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero.")
    mean = weights[weights > 0].mean()
    return weights / mean if mean < LEAST_MEAN_COUNT and not literal else weights


def row_mask(mask: Column | None, name: str, rows: int) -> Array:
    if mask is None:
        return np.zeros(rows, dtype=bool)
    mask = _column(mask, name, rows)
    if pd.isna(mask).any() or not np.isin(mask, (0, 1)).all():
        raise ValueError(f"{name} must be True or False for each row.")
    return mask.astype(bool)


def encode_groups(groups: Column | None, weights: Array) -> Array | None:
    """Each row's group as a number from 0."""
    if groups is None:
        return None
    if isinstance(groups, list | tuple):
        groups = pd.Series(groups)  # So that a pair such as (site, patient) is one name.
    if np.ndim(np.asarray(groups)) != 1:
        raise ValueError("groups must be one name for each row.")
    codes = pd.factorize(_column(groups, "groups", len(weights)), sort=True)[0]
    if codes.min() < 0:
        raise ValueError(f"groups has a missing value (row {codes.argmin()}). Give such a row a group of its own.")
    if (count := len(np.unique(codes[weights > 0]))) < FEWEST_GROUPS:
        raise ValueError(f"groups holds {count} group(s). Leaving groups out needs at least {FEWEST_GROUPS}.")
    return codes


def class_numbers(labels: Array, classes: Array) -> Array:
    numbers = pd.Index(classes).get_indexer(pd.Index(labels))
    if numbers.min() < 0:
        raise ValueError(f"y has the class {labels.tolist()[numbers.argmin()]!r}, which is not in {classes.tolist()}.")
    return numbers


def _warn_of_respellings(classes: list[Any]) -> None:
    first: dict[str, str] = {}
    for name in classes:
        if isinstance(name, str) and (other := first.setdefault(category_key(name.strip()), name)) != name:
            warnings.warn(f"y has both {other!a} and {name!a}, which are taken for two classes.", stacklevel=4)


def encode_labels(y: Column, weights: Array, known: Column | None = None) -> tuple[Array, Array]:
    """The classes, and each row's place in them (0 for a row with no weight).

    Unless they are `known`, they are those of the rows that have weight, sorted.
    """
    y = _column(y, "y", len(weights))
    if (missing := pd.isna(y) | (np.isinf(y) if y.dtype.kind == "f" else False)).any():
        raise ValueError(f"y contains NaN, infinity or a missing label (row {missing.argmax()}).")
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    counted = weights > 0
    codes, classes = pd.factorize(y[counted], sort=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. At least two are needed.")
    if y.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any():
        raise ValueError("Unknown label type: y is continuous. For a number, use regression.")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"y has {len(classes)} classes, and the limit is {MOST_CLASSES}. Is it an ID or a number?")
    _warn_of_respellings(classes.tolist())
    labels = np.zeros(len(y), dtype=np.intp)
    if known is not None:
        labels[counted] = class_numbers(classes, np.asarray(known))[codes]
        return np.asarray(known), labels
    labels[counted] = codes
    return np.asarray(classes, dtype=y.dtype), labels
