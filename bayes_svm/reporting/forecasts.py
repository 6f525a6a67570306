"""Predictions beside what happened."""

from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import Array, Column, Table
from bayes_svm.data.checks import check_length, class_numbers

MOST_UNRELIABLE = 0.05  # Of the rows, when they are left out by importance sampling.


class UnscoredError(ValueError):
    """The training rows cannot show how well this fit predicts."""


class Forecasts(NamedTuple):
    """Predictions that were made without their rows: probabilities and class numbers, or else two sets of numbers."""

    predicted: Array
    observed: Array
    weights: Array
    quantiles: Array | None = None  # Of each observed number in its predictive distribution, where that is known.
    copies: float = 1.0  # Weights count independent rows. Each of those stands for so many of the user's.


def label_codes(classes: Array, y: Column, rows: int) -> Array:
    y = np.ravel(y)
    check_length("y", y, rows)
    return class_numbers(y, classes)


def check_left_out(unreliable: Array) -> None:
    if (share := unreliable.mean()) > MOST_UNRELIABLE:
        raise UnscoredError(
            f"{share:.0%} of the rows sway the fit too much to be left out. To score it, pass held-out X and y."
        )


def check_both_or_neither(X: Table | None, y: Column | None) -> None:
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither.")
