"""`RegressionPosterior`: the fitted linear regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table
from bayes_svm.features.reader import ColumnReader
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.priors import RegressionPrior
from bayes_svm.posterior import Posterior
from bayes_svm.regression.density import RegressionDensity
from bayes_svm.regression.prediction import RegressionPrediction

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class RegressionRows:
    X: Array
    y: Array
    weights: Array
    index: pd.Index | None

    def density(self, intercept: bool, prior_scale: float) -> RegressionDensity:
        prior = RegressionPrior.scaled_to(self.X, self.y, self.weights, intercept, prior_scale)
        return RegressionDensity.build(self.X, self.y, self.weights, prior, intercept)


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionPosterior(Posterior[RegressionRows]):
    reader: ColumnReader
    mean: Array  # Of (intercept, beta), by quadrature.
    prior_scale: float
    sigma_scale: float
    n_rows: int

    @classmethod
    def sample(
        cls,
        rows: RegressionRows,
        inference: str,
        plan: Plan,
        *,
        reader: ColumnReader,
        column_names: list[str],
        intercept: bool,
        prior_scale: float,
    ) -> "RegressionPosterior":
        density = rows.density(intercept, prior_scale)
        draws = _sample_by_nuts(rows, density, prior_scale, plan) if inference == "nuts" else density.sample(plan)
        named = _named(draws.values, len(column_names), intercept)
        trace = Trace(named, draws.stats, inference, draws.verdict("Raise draws."), draws.thinning)
        trace.dims, trace.coords = {"beta": ["feature"]}, {"feature": column_names}
        posterior = cls(
            trace=trace,
            training=rows,
            reader=reader,
            mean=density.mean()[:-1],
            prior_scale=prior_scale,
            sigma_scale=density.prior.sigma_scale,
            n_rows=int(np.count_nonzero(rows.weights)),
        )
        posterior.density = density
        return posterior

    def at(self, X: Table) -> RegressionPrediction:
        """The posterior at new rows, given as they are to `predict`."""
        return RegressionPrediction(self, self.reader(self.encoded(X)))

    @property
    def has_named_weights(self) -> bool:
        return True

    @property
    def has_intercept(self) -> bool:
        return "intercept" in self.trace.posterior

    @property
    def column_names(self) -> list[str]:
        return self.trace.coords["feature"]

    @cached_property
    def density(self) -> RegressionDensity:
        return self.training_for("The density").density(self.has_intercept, self.prior_scale)

    @cached_property
    def mode(self) -> Array:
        """The joint mode of (intercept, beta, sigma)."""
        return self.density.mode()

    @cached_property
    def column_sds(self) -> Array:
        return self.training_for("The columns' spread").X.std(axis=0)

    def map_estimate(self) -> dict[str, Any]:
        return {name: x[()] for name, x in _named(self.mode, len(self.column_names), self.has_intercept).items()}

    def model(self) -> "pm.Model":
        from bayes_svm import models

        rows = self.training_for("to_pymc")
        X = pd.DataFrame(rows.X, columns=self.column_names)
        return models.regression(
            X, rows.y, intercept=self.has_intercept, prior_scale=self.prior_scale, sample_weight=rows.weights
        )


def _named(values: Array, columns: int, intercept: bool) -> dict[str, Array]:
    named = {"beta": values[..., -1 - columns : -1], "sigma": values[..., -1]}
    return {"intercept": values[..., 0]} | named if intercept else named


def _sample_by_nuts(rows: RegressionRows, density: RegressionDensity, prior_scale: float, plan: Plan) -> Draws:
    from bayes_svm import models
    from bayes_svm.mcmc.nuts import nuts_draws

    # The priors scale with the data, so this is the same posterior in units that NUTS can start in.
    prior, intercept = density.prior, density.intercept
    x_scale, y_scale = prior_scale * prior.sigma_scale / prior.beta_sd, prior.sigma_scale
    X, y = (rows.X - prior.x_centre) / x_scale, (rows.y - prior.y_centre) / y_scale
    model = models.regression(X, y, intercept=intercept, prior_scale=prior_scale, sample_weight=rows.weights)
    draws = nuts_draws(model, plan, ["intercept"] * intercept + ["beta", "sigma"])
    values = draws.values * y_scale
    values[..., int(intercept) : -1] /= x_scale
    if intercept:
        values[..., 0] += prior.y_centre - values[..., 1:-1] @ prior.x_centre
    return replace(draws, values=values)
