"""Cells so far out, as from a slip in typing, that one alone would outweigh the rest of its column."""

import warnings
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.data.training import RowMap

FEWEST_ROWS, SAMPLE_ROWS, NAMED = 20, 2048, 3
GAP = 10
FENCE = 3  # In widths of the column's central 98%.


class StrayCellWarning(UserWarning):
    """Some training cells were read as less extreme than they are."""


class Stray(NamedTuple):
    row: int
    column: int
    value: float
    limit: float


def pull_in_strays(X: Array) -> list[Stray]:
    """Move each such cell, in place, to the edge of its column's central 98%. The rows must be in no meaningful order.

    A stray is beyond the fence, its square is over a quarter of the column's other squares together, and it is far
    beyond every cell that is neither, as the end of a long tail would not be.
    """
    head = np.sort(X[:SAMPLE_ROWS], axis=0)
    if len(head) < FEWEST_ROWS:
        return []
    trimmed = max(len(head) // 100, 1)
    low, high, strays = head[trimmed], head[-1 - trimmed], []
    reach = np.maximum(FENCE * (high - low), np.sqrt(len(X)) / 2 * head.clip(low, high).std(axis=0))
    # A column that is mostly 0, such as a word's count, is nothing but tail. One of two values is not.
    mostly_one_value = (head[len(head) // 2] == low) & ((low < head) & (head < high)).any(axis=0)
    for j in np.flatnonzero(
        (high > low) & ~mostly_one_value & (np.maximum(X.max(axis=0) - high, low - X.min(axis=0)) > reach)
    ):
        limits = X[:, j].clip(low[j], high[j])
        beyond = np.abs(X[:, j] - limits)
        for row in np.flatnonzero(beyond > max(reach[j], GAP * beyond[beyond <= reach[j]].max())):
            strays.append(Stray(int(row), int(j), X[row, j], limits[row]))
            X[row, j] = limits[row]
    return strays


def warn_of_strays(strays: list[Stray], names: list[str], row_map: RowMap) -> None:
    if strays:
        given = row_map.given_index[row_map.first_given]
        cells = [f"{x.value:g} in column {names[x.column]!r}, row {given[x.row]} (read as {x.limit:g})" for x in strays]
        listed = "; ".join(cells[:NAMED]) + (f" and {len(cells) - NAMED} more" if len(cells) > NAMED else "")
        warnings.warn(f"Some cells are so far out that each would outweigh its column: {listed}.", StrayCellWarning, 3)
