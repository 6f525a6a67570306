"""Training rows in canonical form: no zero weights, repeats merged, in an order set by their values alone.

A weight of 2 and a repeated row, or any two orders of the same rows, therefore give the very same fit, and
every prefix is a random sample.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import entr

from bayes_svm.arrays import SAMPLE_ROWS, TINY, Array, Matrix, dense, row_blocks
from bayes_svm.data.words import column_counts

RARE_SHARE = 5  # A sample holds at least one over this of an equal share of each class.
MOST_LEFT_OUT = 0.02  # Of the total weight. Copies beyond that are a common value, not one observation.
DISCRETE_VALUES = 50  # A column with more is a measurement, whose values do not recur by chance.
ROOM = 3  # In nats. Rows recur by chance unless the columns can make e³, or 20, times as many.
HASH_BLOCK = 2**15  # Cells, whose bits stay in a core's cache.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, the usual multiplier of a hash.


@dataclass(frozen=True)
class TrainingRows:
    Z: Matrix
    labels: Array
    weights: Array
    share: Array  # The part of a row's weight that leave-one-out leaves out.
    verified: Array
    class_weights: Array  # One for each class. They scale the loss, not the evidence that a row gives.
    groups: Array | None = None  # Numbered from 0. Rows of one group are not independent.

    @classmethod
    def unmerged(cls, Z: Matrix, labels: Array, weights: Array, classes: int = 2) -> TrainingRows:
        """The rows as they stand."""
        return cls(Z, labels.astype(int), weights, np.ones(len(labels)), np.zeros(len(labels), bool), np.ones(classes))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> int:
        return len(self.class_weights)

    @property
    def positives(self) -> range:
        """The class that each one-against-the-rest SVM calls positive. Two classes need only one SVM."""
        return range(1, 2) if self.n_classes == 2 else range(self.n_classes)

    @property
    def loss_weights(self) -> Array:
        return self.weights * self.class_weights[self.labels]

    @cached_property
    def observation_weight(self) -> float:
        """How much of the loss's weight one independent row carries, whatever its group."""
        return replace(self, groups=None).design_effect(self.label_residuals, self.loss_weights)

    @cached_property
    def independent_weights(self) -> Array:
        """The weights, in units of independent observations of the label."""
        return self.weights / self.design_effect(self.label_residuals, self.weights)

    @property
    def greatest_group_effect(self) -> float:
        """How many rows of a group tell as much about the classes' shares as one independent row."""
        return self.design_effect(self.label_residuals, self.loss_weights) / self.observation_weight

    @property
    def label_residuals(self) -> Array:
        """Each SVM's labels as 0 or 1, less their mean, as (SVMs, rows)."""
        shares = np.bincount(self.labels, self.weights) / self.weights.sum()
        return np.array([(self.labels == k) - shares[k] for k in self.positives])

    def design_effect(self, residuals: Array, weights: Array) -> float:
        """How much weight it takes to tell as much as one independent row, from residuals of shape (any, rows).

        It is the variance of the weighted residuals' sum, over what it would be if weights counted independent rows.
        """
        squares = weights * np.square(residuals).sum(axis=0)
        variance = squares @ (weights * self.share)
        if self.groups is not None:
            variance = max(variance, sum(np.square(np.bincount(self.groups, weights * r)).sum() for r in residuals))
        return max(float(variance / (squares.sum() + TINY)), 1.0)

    def signs(self, positive: int) -> Array:
        return np.where(self.labels == positive, 1.0, -1.0)

    def head(self, size: int) -> TrainingRows:
        """About `size` rows, among them up to a fifth of an equal share of every class, however rare."""
        if len(self) <= size:
            return self
        floor = max(size // (RARE_SHARE * self.n_classes), 1)
        rare = [np.flatnonzero(self.labels == k)[:floor] for k in range(self.n_classes)]
        taken = np.union1d(np.arange(size), np.concatenate(rare))
        by_row = ["Z", "labels", "weights", "share", "verified"] + ["groups"] * (self.groups is not None)
        return replace(self, **{name: getattr(self, name)[taken] for name in by_row})


@dataclass(frozen=True)
class RowMap:
    """Which fitted row stands for each of the rows that the user passed."""

    place: Array  # −1 for a row that took no part.
    weights: Array
    index: pd.Index | None

    @classmethod
    def of_weighted(cls, weights: Array, index: pd.Index | None) -> RowMap:
        """For a fit that only drops the rows of weight 0."""
        return cls(np.where(weights > 0, np.cumsum(weights > 0) - 1, -1), weights, index)

    @property
    def took_part(self) -> Array:
        return self.place >= 0

    @property
    def fitted(self) -> Array:
        """The fitted row behind each of the user's rows that took part."""
        return self.place[self.took_part]

    @property
    def first_given(self) -> Array:
        """The first of the user's rows behind each fitted row."""
        return np.flatnonzero(self.took_part)[np.unique(self.fitted, return_index=True)[1]]

    @property
    def given_index(self) -> pd.Index:
        return pd.RangeIndex(len(self.place)) if self.index is None else self.index

    @property
    def fitted_index(self) -> pd.Index:
        return self.given_index[self.took_part]


def merge_rows(
    X: Matrix, labels: Array, weights: Array, verified: Array, class_weights: Array, groups: Array | None
) -> tuple[TrainingRows, Array]:
    """The canonical rows, and the place of each original row among them (−1 where its weight is 0)."""
    hashes = hash_rows(X) if groups is None else hash_rows(X) + _scramble(groups + 1.0)
    kinds = (2 * labels + verified).astype(np.uint64)
    low_bits = np.uint64(int(kinds.max()).bit_length())
    keys = hashes >> low_bits << low_bits | kinds
    order = np.argsort(keys)
    order = order[weights[order] > 0]
    keys = keys[order]
    first = np.r_[True, keys[1:] != keys[:-1]]
    place = np.full(len(labels), -1)
    place[order] = np.cumsum(first) - 1
    kept = order[first]
    merged = np.add.reduceat(weights[order], np.flatnonzero(first))
    Z = X.take(kept, axis=0) if isinstance(X, np.ndarray) else X[kept]
    # Copies of a row would vouch for each other, so they are left out together. Not so where the same values
    # carry another label, hold much of the data or are bound to recur: those are separate observations.
    values = keys[first] >> low_bits
    separate = np.r_[False, values[1:] == values[:-1]]
    separate[:-1] |= separate[1:].copy()
    separate |= merged.max() > 1 and _bound_to_recur(Z)
    observation = np.where(separate, 1.0, max(1.0, MOST_LEFT_OUT * merged.sum()))
    share, groups = np.minimum(observation / merged, 1), None if groups is None else groups[kept]
    return TrainingRows(Z, labels[kept], merged, share, verified[kept], class_weights, groups), place


def _bound_to_recur(distinct: Matrix) -> bool:
    """Whether the columns are discrete, and the rows already fill much of the space that they span."""
    head, entropy, most = distinct[:SAMPLE_ROWS], 0.0, np.log(distinct.shape[0]) + ROOM
    used = column_counts(head) / head.shape[0]
    if np.sum(entr(used) + entr(1 - used)) > most:  # Spares the loop on words.
        return False
    for j in np.flatnonzero(used):
        counts = np.unique(dense(head[:, [j]]), return_counts=True)[1]
        entropy += entr(counts / counts.sum()).sum()
        if len(counts) > DISCRETE_VALUES or entropy > most:
            return False
    return True


def hash_rows(X: Matrix) -> Array:
    salts = np.bitwise_or(np.random.default_rng(0).integers(2**64, size=int(X.shape[1]), dtype=np.uint64), np.uint64(1))
    if not isinstance(X, np.ndarray):
        return sparse.csr_array((_scramble(X.data), X.indices, X.indptr), X.shape) @ salts
    return np.concatenate([_scramble(X[block]) @ salts for block in row_blocks(len(X), X.shape[1], HASH_BLOCK)])


def _scramble(values: Array) -> Array:
    """Spread each float's bits over the whole word. Zero of either sign stays zero, as sparse rows need."""
    bits = (values + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= GOLDEN
    bits ^= bits >> np.uint64(29)
    return bits
