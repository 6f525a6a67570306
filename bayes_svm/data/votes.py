"""A table of votes, with a row for each row of X and a column for each annotator."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_svm.arrays import Array
from bayes_svm.data.cells import LISTED_NAMES
from bayes_svm.data.checks import MOST_CLASSES, class_numbers, encode_labels
from bayes_svm.data.encoding import as_frame

MOST_CONFUSIONS = 5_000_000  # Annotators × classes². Each is drawn at every step.
UNSHARED = 0.8  # A column with more of its values to itself than this is no annotator's.
PIVOT = (
    "y must have a row for each row of X and a column for each annotator. If it has a row for each vote, use "
    'y.pivot(index="item", columns="annotator", values="label").reindex(X.index), with your own column names.'
)


@dataclass(frozen=True)
class Votes:
    table: sparse.csr_array  # (rows, annotators): the class's number plus 1, so that no vote is 0.
    classes: Array
    annotators: pd.Index
    audited: bool  # Whether the last annotator is the trusted one.

    @classmethod
    def read(cls, y: Any, trusted: Hashable | None, rows: int, known: Array | None = None) -> Votes:
        """Annotators who gave no vote are left out. The classes are those voted for, unless they are `known`."""
        frame = _as_frame(y, rows)
        if trusted is not None:
            if trusted not in frame.columns:
                raise ValueError(f"trusted={trusted!r} is not among y's columns, {list(frame)[:LISTED_NAMES]}.")
            frame = frame.iloc[:, np.argsort(frame.columns == trusted, kind="stable")]
        cast = [_votes_in(column) for _, column in frame.items()]
        if trusted is not None and cast[-1].empty:
            raise ValueError(f"The trusted column {trusted!r} holds no labels.")
        used = np.array([len(votes) > 0 for votes in cast], bool)
        if used.sum() <= (trusted is not None):
            raise ValueError("y holds no votes" + ", other than the trusted ones." * (trusted is not None))
        cast = [votes for votes in cast if len(votes)]
        _check_columns(cast, rows)
        labels = _alike(cast)
        classes, codes = encode_labels(labels, np.ones(len(labels)), known)
        if len(cast) * len(classes) ** 2 > MOST_CONFUSIONS:
            raise ValueError(
                f"{len(cast):,} annotators × {len(classes)}² classes is over the limit of {MOST_CONFUSIONS:,}. "
                "Merge the annotators who have the fewest votes."
            )
        places = np.concatenate([x.index for x in cast]), np.repeat(np.arange(len(cast)), [len(x) for x in cast])
        table = sparse.csr_array((codes + 1, places), (rows, len(cast)))
        return cls(table, classes, frame.columns[used], trusted is not None)

    @property
    def n_crowd(self) -> int:
        return len(self.annotators) - self.audited

    @property
    def by_row(self) -> Array:
        return np.diff(self.table.indptr)

    @property
    def by_annotator(self) -> Array:
        return np.bincount(self.table.indices, minlength=len(self.annotators))

    @property
    def by_class(self) -> Array:
        """How many votes each row has for each class."""
        return self._coded(np.ones(self.table.nnz))

    @property
    def trusted_by_class(self) -> Array:
        return self._coded(1.0 * (self.table.indices == self.n_crowd))

    def _coded(self, values: Array) -> Array:
        shape = self.table.shape[0], len(self.classes)
        return sparse.csr_array((values, self.table.data - 1, self.table.indptr), shape).toarray()

    def of_rows(self, rows: Array) -> Votes:
        return replace(self, table=self.table[rows])

    def among(self, classes: Array) -> Votes:
        """The same votes, numbered within a classifier's `classes`."""
        places = class_numbers(self.classes, classes)
        table = self.table.copy()
        table.data = places[table.data - 1] + 1
        return replace(self, table=table, classes=classes)


def refuse_beside_votes(sample_weight: Any, verified: Any) -> None:
    if sample_weight is not None:
        raise ValueError("Annotators takes no sample_weight, since each vote is counted once.")
    if verified is not None:
        raise ValueError('With Annotators, put checked labels in a column of y, and name it: trusted="expert".')


def _as_frame(y: Any, rows: int) -> pd.DataFrame:
    if sparse.issparse(y):
        raise ValueError("A sparse y cannot tell class 0 from no vote. Pass a frame with NaN where there is none.")
    if (frame := as_frame(y)) is None:
        if np.ndim(y) != 2:
            raise ValueError(f"{PIVOT} With one label for each row, use noise=Flip().")
        frame = pd.DataFrame(y)
    if len(frame) != rows:
        raise ValueError(f"y has {len(frame)} rows, and X has {rows}. {PIVOT}")
    if frame.columns.has_duplicates:
        raise ValueError(f"y has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    return frame.reset_index(drop=True)


def _votes_in(column: pd.Series) -> pd.Series:
    votes = column.dropna()
    if votes.dtype.kind in "biuf":
        return votes
    votes = votes.astype(object)
    return votes[[not isinstance(vote, str) or bool(vote.strip()) for vote in votes]].infer_objects()


def _check_columns(cast: list[pd.Series], rows: int) -> None:
    """A column of items or of annotators, as in a list of votes, has values that no other column has."""
    values = [set(votes.unique()) for votes in cast]
    users = Counter(value for own in values for value in own)
    for votes, own in zip(cast, values, strict=True):
        is_apart = len(cast) > 1 and len(votes) == rows and all(len(other) == rows for other in cast)
        unshared = sum(users[value] == 1 for value in own)
        if len(own) > MOST_CLASSES or (is_apart and unshared > max(UNSHARED * len(own), 1)):
            raise ValueError(f"y's column {votes.name!r} does not hold the same classes as the others. {PIVOT}")


def _alike(cast: list[pd.Series]) -> Array:
    """Every vote, in one type. Empty cells turn whole numbers into floats, which are turned back."""
    numeric = {votes.dtype.kind in "biuf": votes.name for votes in cast}
    if len(numeric) > 1:
        raise ValueError(f"y's column {numeric[True]!r} holds numbers, but {numeric[False]!r} does not. {PIVOT}")
    labels = np.concatenate([votes.to_numpy() for votes in cast])
    whole = labels.dtype.kind == "f" and np.isfinite(labels).all() and not (labels % 1).any()
    return labels.astype(int) if whole else labels
