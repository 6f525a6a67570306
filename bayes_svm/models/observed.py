"""The observed variable that every builder ends in."""

from typing import Any

import pymc as pm

from bayes_svm.arrays import Array


def observe(family: Any, y: Array, weights: Array, rows: Any, **parameters: Any) -> None:
    """Its length follows the data's `rows`, so that it can be drawn at new ones. A weight counts as so many copies."""
    family("y", **parameters, observed=y, shape=rows, dims="row")
    if (weights != 1).any():
        weight = pm.Data("weight", weights, dims="training_row")
        pm.Potential("copies", (weight - 1) * pm.logp(family.dist(**parameters), y))
