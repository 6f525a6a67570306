"""A file holds no code. It names the user's own, and keeps its answers on made-up rows to know it again by."""

import warnings
import zlib
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from bayes_svm.arrays import Array, Table
from bayes_svm.calibration.posterior import ClassifierPosterior
from bayes_svm.data.checks import row_count
from bayes_svm.data.encoding import as_frame
from bayes_svm.features.maps import SHIPPED
from bayes_svm.persistence.values import to_json

PARAMETERS = frozenset({"kernel", "feature_map", "estimator"})  # Those that may be code.
MAGNITUDES = np.array([0.3, 1, 3, 30, 300])  # One for each made-up row, since the data's scale is not looked at.
TEXTS = ("", "the of and to in", "a is that it for you", "was with on as not this 1 2", "what have be at good no")
SPARSE_CELLS = 100  # In each made-up row, so that those of a wide matrix stay small.
SAME_ANSWER = 1e-5  # Probabilities vary by less between machines, even in single precision.


def describe(code: Any) -> Any:
    """The name of a function or of an object's class. Text and None are not code."""
    if isinstance(code, str | None):
        return code
    kind = "shipped" if any(code is shipped for shipped in SHIPPED.values()) else "code"
    return {kind: _name(code)} | _output_checksum(code)


def _output_checksum(code: Any) -> dict[str, int]:
    """Of the names of a fitted transformer's columns. Made-up texts may hold none of a vocabulary's words."""
    try:
        return {"outputs": zlib.crc32(to_json(list(map(str, code.get_feature_names_out()))).encode())}
    except AttributeError, TypeError, ValueError:
        return {}


def resolve(described: Any, argument: str, given: Any) -> Any:
    """The code that `describe` stands for. `given` is what `load` got as `argument`."""
    match described:
        case {"shipped": name}:
            return SHIPPED[name]
        case {"code": name} if given is None or _name(given) != name:
            raise OtherCodeError(
                f"This model uses your own {argument} ({name}), and files hold no code. "
                f"Pass the same one again, as it was fitted: load(path, {argument}=...)."
            )
        case {"outputs": checksum} if _output_checksum(given) != {"outputs": checksum}:
            raise OtherCodeError(f"The {argument} passed to load makes other columns than this model was fitted with.")
        case {"code": _}:
            return given
    return described


class OtherCodeError(ValueError):
    """`load` was not given the code that the model was fitted with."""


def _name(code: Any) -> str:
    return getattr(code, "__name__", type(code).__name__)


def made_up_rows(examples: Table) -> Table:
    """Rows in the form of `examples`. They take nothing from them but the commonest value of a column of categories."""
    rng, count = np.random.default_rng(0), len(MAGNITUDES)
    if isinstance(examples, sparse.sparray | sparse.spmatrix):
        width = cast(sparse.csr_array, examples).shape[1]
        filled = sparse.random_array((count, width), density=min(SPARSE_CELLS / width, 1), rng=rng)
        return sparse.csr_array(filled * MAGNITUDES[:, None])
    if (frame := as_frame(examples)) is not None:
        columns = [_made_up_column(column, rng) for _, column in frame.items()]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(frame.columns, axis=1)
    if isinstance(examples, list) and not all(np.ndim(row) == 1 and len(row) == len(examples[0]) for row in examples):
        return [_made_up_cell(examples[0], text) for text in TEXTS]
    if (array := np.asarray(examples)).ndim == 1:  # A cell is a whole row here, so even a common one is not kept.
        cells = pd.Series(MAGNITUDES if array.dtype.kind in "biuf" else [_made_up_cell(array[0], x) for x in TEXTS])
        return cells if isinstance(examples, pd.Series) else cells.to_numpy()
    table = pd.DataFrame(array.reshape(len(array), -1)).infer_objects()
    return np.asarray(made_up_rows(table)).reshape(count, *array.shape[1:])


def _made_up_column(column: pd.Series, rng: np.random.Generator) -> pd.Series:
    numeric = column.dtype.kind in "iuf"
    values = MAGNITUDES * rng.uniform(0.5, 1, len(MAGNITUDES))
    if numeric:
        made_up = pd.Series(values if column.dtype.kind == "f" else values.astype(int))
    elif column.dtype.kind in "mM":
        made_up = pd.Series((1e4 * values).astype(int).astype(f"{column.dtype.kind}8[s]"))
    else:
        made_up = pd.Series([_made_up_cell(column.iloc[0], text) for text in TEXTS])
    texts = column.dropna().astype(str)
    if not 0 < 4 * texts.nunique() <= len(texts):
        return made_up
    # Encoders refuse a category that they have not seen. Numbers may be categories too, so one row takes them so.
    commonest = column.dropna().iloc[[texts.to_numpy().tolist().index(texts.mode().iloc[0])]]
    parts = [commonest, made_up[1:]] if numeric else [commonest] * len(made_up)
    return pd.concat(parts, ignore_index=True)


def _made_up_cell(like: Any, text: str) -> Any:
    return {} if isinstance(like, dict) else text.split() if isinstance(like, list) else text


def answers(posterior: ClassifierPosterior, rows: Table) -> Array:
    """The probabilities at each row alone, or NaN where the user's code refuses it."""
    proba = np.full((row_count(rows), posterior.calibration.n_classes), np.nan)
    for i in range(len(proba)):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # That code may raise anything.
            proba[i] = posterior.at(_safe_indexing(rows, [i])).proba()
    return proba


def check_answers(posterior: ClassifierPosterior, rows: Table, expected: Array) -> None:
    answered = ~np.isnan(expected)
    if not np.allclose(answers(posterior, rows)[answered], expected[answered], atol=SAME_ANSWER):
        raise OtherCodeError("The code passed to load predicts differently from the code this model was fitted with.")
