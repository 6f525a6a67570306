"""Cells so far out, as from a slip in typing, that one alone would outweigh the rest of its column."""

import warnings
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import SAMPLE_ROWS, Array
from bayes_svm.data.training import RowMap

FEWEST_ROWS = 20  # Fewer are too few to tell a stray by.
MOST_STRAYS, NAMED = 5, 3  # In one column; in the warning.
GAP = 10  # Strays are this many times as far from the median as any other cell, which the end of a long tail is not.
MOSTLY = 0.9  # A column with so much of one value, such as a rare word's count, is nothing but tail.


class StrayCellWarning(UserWarning):
    """Some training cells were read as less extreme than they are."""


class Stray(NamedTuple):
    row: int
    column: int
    value: float
    limit: float


def pull_in_strays(X: Array) -> list[Stray]:
    """Move each such cell, in place, to the edge of the others. The rows must be in no meaningful order."""
    if len(X) < FEWEST_ROWS:
        return []
    head, strays = X[:SAMPLE_ROWS], []
    median = np.median(head, axis=0)
    ordinary = np.partition(np.abs(head - median), -MOST_STRAYS - 1, axis=0)[-MOST_STRAYS - 1]
    farthest = np.maximum(X.max(axis=0) - median, median - X.min(axis=0))
    for j in np.flatnonzero((farthest > GAP * ordinary) & ((head == median).mean(axis=0) < MOSTLY)):
        distances = np.abs(X[:, j] - median[j])
        top = np.sort(distances)[-MOST_STRAYS - 1 :]
        if len(gaps := np.flatnonzero((top[1:] > GAP * top[:-1]) & (top[:-1] > 0))):
            inside = distances <= top[gaps[0]]
            limits = X[:, j].clip(X[inside, j].min(), X[inside, j].max())
            for row in np.flatnonzero(~inside & (distances > np.linalg.norm(distances[inside]) / 2)):
                strays.append(Stray(int(row), int(j), X[row, j], limits[row]))
                X[row, j] = limits[row]
    return strays


def warn_of_strays(strays: list[Stray], names: list[str], row_map: RowMap) -> None:
    if strays:
        given = row_map.given_index[row_map.first_given]
        cells = [f"{x.value:g} in column {names[x.column]!r}, row {given[x.row]} (read as {x.limit:g})" for x in strays]
        listed = "; ".join(cells[:NAMED]) + (f" and {len(cells) - NAMED} more" if len(cells) > NAMED else "")
        warnings.warn(f"Some cells are so far out that each would outweigh its column: {listed}.", StrayCellWarning, 4)
