"""Files in libsvm's format: a label, then index:value pairs, on each line."""

import io
import logging
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from bayes_svm.cli.formats import unpacked

log = logging.getLogger("bayes_svm")

LARGEST_INDEX = 5_000_000  # Each column has a weight and a name, whether it is used or not.


def read_libsvm(path: Path, width: int | None = None) -> tuple[sparse.csr_array, pd.Series]:
    """The rows and their labels. Index j is column j, whether the file counts from 0 or from 1."""
    raw = unpacked(path)
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(raw), zero_based=True)
    except (ValueError, OverflowError) as error:
        hint = "For a table, pass --target." if width is None else "The model was fitted to such a file."
        raise ValueError(f"{path} is not in libsvm's format ({str(error)[:80]}). {hint}") from error
    rows: Any = sparse.csr_array(matrix)
    if not len(labels):
        raise ValueError(f"{path} is empty.")
    if width is None and rows.shape[1] - 1 > LARGEST_INDEX:
        raise ValueError(f"{path} has the index {rows.shape[1] - 1:,}, and the limit is {LARGEST_INDEX:,}.")
    if width is not None and (unseen := (rows.indices >= width).sum()):
        log.warning("%s: passed over %d value(s) with an index beyond those of the training file.", path, unseen)
    rows.resize((len(labels), width or rows.shape[1]))
    return rows, pd.Series(labels, pd.RangeIndex(1, len(labels) + 1, name="row"), name="label")
