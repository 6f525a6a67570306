"""Reading new rows as the training rows were read."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from bayes_svm.arrays import Array, Matrix, Table
from bayes_svm.features.maps import mapped_rows


class ColumnReader(BaseEstimator):
    """Applies the fitted `feature_map`. It is an estimator so that scikit-learn checks the columns for it."""

    n_features_in_: int
    feature_names_in_: Array

    def __init__(self, feature_map: Any = None) -> None:
        self.feature_map = feature_map

    def fit(self, X: Table) -> ColumnReader:
        validate_data(self, X, skip_check_array=True)
        return self

    def __call__(self, X: Table) -> Matrix:
        features = mapped_rows(self.feature_map, X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return features
