"""From the arguments of an SVM's `fit` to its training rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.class_weight import compute_class_weight

from bayes_svm.arrays import Array, Column, Matrix, dense
from bayes_svm.data.checks import check_positive, encode_groups, encode_labels, row_mask, row_weights
from bayes_svm.data.training import RowMap, TrainingRows, merge_rows

# Sparse data that is this small when filled in, or has so few columns, is treated as dense.
DENSE_FLOATS, DENSE_COLUMNS = 2e7, 100


def training_rows(
    features: Matrix,
    y: Column,
    *,
    sample_weight: Column | None,
    class_weight: Any,
    verified: Column | None,
    groups: Column | None,
    index: pd.Index | None,
    words: bool,
    literal_weights: bool,
) -> tuple[Array, TrainingRows, RowMap]:
    """The classes, the rows, and where each of the user's rows went."""
    count, width = features.shape
    if words:
        features = sparse.csr_array(features)
    elif count * width < DENSE_FLOATS or width <= DENSE_COLUMNS:
        features = dense(features)
    weights = row_weights(sample_weight, count, literal_weights)
    classes, labels = encode_labels(y, weights)
    by_class = np.ones(len(classes))
    if class_weight is not None:
        by_class = compute_class_weight(class_weight, classes=classes, y=classes[labels], sample_weight=weights)
        check_positive(class_weight=by_class.min())
    checked = row_mask(verified, "verified", count)
    rows, place = merge_rows(features, labels, weights, checked, by_class, encode_groups(groups, weights))
    return classes, rows, RowMap(place, weights.copy(), index)
