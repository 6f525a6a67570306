"""A DataTree to report on, with the model that it was sampled from."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayes_svm.arrays import JITTER, TINY, Array, Column, Table, even_normals, labels_of, of_every_class
from bayes_svm.explaining.averages import DRAWS, Averages
from bayes_svm.reporting.forecasts import Forecasts, UnscoredError, check_left_out, label_codes

if TYPE_CHECKING:
    import pymc as pm

GOOD_PARETO_SHAPE = 0.7  # ArviZ's limit for reliable importance sampling.


@dataclass(frozen=True)
class Sampled:
    """The result of `sample`, with the builder's model that it came from."""

    idata: xr.DataTree
    model: "pm.Model"
    target = None

    @property
    def classes(self) -> Array | None:
        return np.array(self.model.coords["class"]) if "class_proba" in self.model.named_vars else None

    @property
    def outputs(self) -> list[str]:
        return [] if self.classes is None else self.classes.tolist()[len(self.classes) == 2 :]

    def means(self, X: Table) -> Array:
        return self.draws(X).mean(axis=2)

    def draws(self, X: Table | None, level_only: bool = False, recorded: bool = False) -> Array:
        from bayes_svm import models

        sizes = self.idata["posterior"].sizes
        every = math.ceil(sizes["chain"] * sizes["draw"] / DRAWS)
        found = models.predict(self.model, self.idata.isel(draw=slice(None, None, every)), X)
        values = next(found[name].values for name in ["p_recorded"] * recorded + ["p", "f"] if name in found)
        return values.reshape(-1, values.shape[2], max(len(self.outputs), 1)).transpose(1, 2, 0)

    def averages(self, X: Table | None) -> Averages:
        if X is None:
            raise ValueError("A DataTree's effects need X, the rows to average over.")
        return Averages.over(self, X)

    def training_data(self, name: str) -> Array:
        """The model's, once it is clear that they are still those that were sampled."""
        sampled: Any = self.idata["constant_data"] if "constant_data" in self.idata.children else {}
        for x in self.model.data_vars:
            if x.name in sampled and not np.array_equal(sampled[x.name], x.get_value(), equal_nan=True):
                raise ValueError(
                    f"The model's {x.name!r} has changed since it was sampled. Set it back, or pass X and y."
                )
        variable = self.model[name]
        return self.model.rvs_to_values.get(variable, variable).eval(mode="FAST_COMPILE")

    def left_out(self) -> Forecasts:
        """For a classifier's training rows, by Pareto-smoothed importance sampling."""
        if self.classes is None:
            raise UnscoredError("To score a regression's DataTree, pass held-out X and y.")
        if "votes" in self.model.named_vars:
            raise UnscoredError("To score a model of annotators, pass held-out X and y.")
        labels = self.training_data("y")
        if "hinge" in self.model.named_vars:
            labels = labels_of(labels)
        weights = self.training_data("weight") if "weight" in self.model.named_vars else np.ones(len(labels))
        proba = of_every_class(self.draws(None, recorded=True))[weights > 0]
        labels, weights = labels[weights > 0], weights[weights > 0]
        own = proba[np.arange(len(labels)), labels]
        shares = _left_out_shares(np.minimum(weights, 1)[:, None] * np.log(own + TINY))
        return Forecasts(np.vecdot(proba, shares[:, None]), labels, weights)

    def codes(self, y: Column, rows: int) -> Array:
        return label_codes(np.asarray(self.classes), np.array([str(label) for label in np.ravel(y)]), rows)


def _left_out_shares(log_likelihoods: Array) -> Array:
    """Of each draw, for each row."""
    from arviz_stats.base import array_stats

    # A tail of equal values cannot be fitted.
    untied = log_likelihoods - JITTER * even_normals(log_likelihoods.shape[1])
    with warnings.catch_warnings(action="ignore"):
        log_shares, shapes = array_stats.psislw(untied)
    check_left_out(~(shapes < GOOD_PARETO_SHAPE))
    return np.exp(log_shares)
