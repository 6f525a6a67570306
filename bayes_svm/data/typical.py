"""A sample of the user's rows, in the form in which they were given."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_svm.arrays import Array, Table
from bayes_svm.data.encoding import as_frame

TYPICAL_ROWS, MOST_COLUMNS = 500, 1000  # Effects cost rows × columns predictions.
FEW_COLUMNS = 100  # With more, effects take too long to be computed unasked.


def has_few_columns(rows: Any) -> bool:
    return rows is not None and rows.shape[1] <= FEW_COLUMNS


def typical_rows(X: Table, weights: Array | None = None) -> pd.DataFrame | Array | None:
    """A fixed random sample, in proportion to the weights. None unless X is a table of at most `MOST_COLUMNS`."""
    table = as_frame(X)
    if table is None and not sparse.issparse(X):
        if isinstance(X, list) and (np.ndim(X[0]) != 1 or len({len(row) for row in X}) > 1):
            return None
        X = np.asarray(X, object if isinstance(X, list) and np.asarray(X[0]).dtype.kind in "US" else None)
    shape = np.shape(X if table is None else table)  # type: ignore[arg-type]
    if len(shape) != 2 or shape[1] > MOST_COLUMNS:
        return None
    # Evenly spaced in the total weight of the shuffled rows, so a small table is kept whole, and a weight of 2 repeats.
    order = np.random.default_rng(0).permutation(shape[0])
    totals = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
    count = min(max(round(totals[-1]), len(order) if weights is None else np.count_nonzero(weights)), TYPICAL_ROWS)
    chosen = np.sort(order[np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count)])
    if table is not None:
        return table.iloc[chosen].reset_index(drop=True)
    return X[chosen] if isinstance(X, np.ndarray) else sparse.csr_array(X)[chosen].toarray()  # type: ignore[arg-type]
