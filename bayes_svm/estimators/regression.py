"""`BayesianRegression`: linear regression with priors scaled to the data."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_svm.arrays import Array, Seed, Table, dense, even_normals, row_blocks
from bayes_svm.diagnostics import check_prob, hdi
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.inference.chains import Draws, Plan
from bayes_svm.inference.regression import Regression
from bayes_svm.inference.trace import Trace, describe
from bayes_svm.priors import PRIOR_SCALE, RegressionPrior
from bayes_svm.runtime import require_memory, running, thread_map
from bayes_svm.validation import check_choice, check_positive, column_names, numbers, row_index, row_weights, vector

if TYPE_CHECKING:
    import pymc as pm


class BayesianRegression(RegressorMixin, BayesianEstimator):
    """y ~ Normal(intercept + X·beta, sigma).

    Each beta's prior sd is `prior_scale` × sd(y) / sd(column). The sampler's parameters are those of
    `BayesianSVC`; `inference` is "mh" or "nuts". `coef_` and `intercept_` are posterior means.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        prior_scale: float = PRIOR_SCALE,
        inference: str = "mh",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.prior_scale = prior_scale
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Table, y: Table, sample_weight: Array | None = None) -> Self:
        """A weight counts as that many copies of a row."""
        plan = self._begin_fit("mh", "nuts")
        check_positive(prior_scale=self.prior_scale)
        columns = numbers(X)
        rows, width = columns.shape
        self._column_names, self._index = column_names(X, width), row_index(X, y)
        validate_data(self, X, skip_check_array=True)
        floats = width * (rows + 5 * min(rows, width) + 3 * plan.draws * plan.chains)
        require_memory(floats, f"Fitting {rows} rows of {width} columns", "Use fewer columns, rows or draws.")
        self._X, self._y = np.array(dense(columns)), vector(y, "y", rows).copy()
        self._weights = row_weights(sample_weight, rows).copy()
        with running(self.n_jobs, self.progress):
            data = self._X, self._y, self._weights
            prior = RegressionPrior.scaled_to(*data, self.fit_intercept, self.prior_scale)
            self._problem = Regression.build(*data, prior, self.fit_intercept)
            draws = self._sample_by_nuts(plan) if self.inference == "nuts" else self._problem.sample(plan)
            mean = self._problem.mean()
        self.intercept_, self.coef_ = float(mean[0]), mean[1:-1]
        attrs = describe(self.inference, (draws, "Raise draws."))
        coords = {"feature": self._column_names}
        self._end_fit(Trace(self._named(draws.values), draws.stats, {"beta": ["feature"]}, coords, attrs))
        return self

    def _sample_by_nuts(self, plan: Plan) -> Draws:
        from bayes_svm import models
        from bayes_svm.inference.nuts import nuts_draws

        # The priors scale with the data, so this is the same posterior in units that NUTS can start in.
        prior, intercept = self._problem.prior, self.fit_intercept
        x_scale, y_scale = self.prior_scale * prior.sigma_scale / prior.beta_sd, prior.sigma_scale
        X, y = (self._X - prior.x_centre) / x_scale, (self._y - prior.y_centre) / y_scale
        model = models.regression(X, y, intercept=intercept, prior_scale=self.prior_scale, sample_weight=self._weights)
        draws = nuts_draws(model, plan, ["intercept"] * intercept + ["beta", "sigma"])
        values = draws.values * y_scale
        values[..., int(intercept) : -1] /= x_scale
        if intercept:
            values[..., 0] += prior.y_centre - values[..., 1:-1] @ prior.x_centre
        return replace(draws, values=values)

    def _named(self, values: Array) -> dict[str, Array]:
        named = {"beta": values[..., -1 - len(self._column_names) : -1], "sigma": values[..., -1]}
        return {"intercept": values[..., 0]} | named if self._problem.intercept else named

    @property
    def map_(self) -> dict[str, Any]:
        """The joint mode, shaped like one draw."""
        check_is_fitted(self)
        return {name: values[()] for name, values in self._named(self._problem.mode()).items()}

    def predict(self, X: Table) -> Array:
        """The posterior mean of y."""
        return self._inputs(X) @ self.coef_ + self.intercept_

    def predict_interval(self, X: Table, prob: float = 0.95, of: str = "observation") -> Array:
        """The HDI, as (rows, 2), of a new "observation" or of the "mean" response."""
        check_prob(prob)
        check_choice(("observation", "mean"), of=of)
        return self._interval(self._inputs(X), prob, of)

    def _interval(self, columns: Table, prob: float, of: str) -> Array:
        beta, sigma = self._trace.flat("beta"), self._trace.flat("sigma")
        level = self._trace.flat("intercept") if self._problem.intercept else 0
        if of == "observation":
            # The same errors for every row, so that a row's interval does not depend on its batch.
            level = level + sigma * even_normals(len(sigma))
        with running(self.n_jobs):
            blocks = row_blocks(columns.shape[0], len(sigma))
            return np.concatenate(thread_map(lambda block: hdi(columns[block] @ beta.T + level, prob), blocks))

    def to_pymc(self) -> "pm.Model":
        """The PyMC model of this posterior."""
        from bayes_svm import models

        check_is_fitted(self)
        X = pd.DataFrame(self._X, columns=self._column_names)
        options: dict[str, Any] = {"intercept": self._problem.intercept, "prior_scale": self.prior_scale}
        return models.regression(X, self._y, sample_weight=self._weights, **options)

    def settings(self) -> dict[str, Any]:
        check_is_fitted(self)
        sigma = self._problem.prior.sigma_scale
        return {
            "rows": np.count_nonzero(self._weights),
            "columns": len(self._column_names),
            "priors": f"beta ~ Normal(0, {self.prior_scale:g} sd(y) / sd(column)), sigma ~ HalfCauchy({sigma:.3g})",
            "inference": f"{self._trace.attrs['inference']}, {self._trace.posterior['sigma'].size} draws",
        }

    @property
    def _weights_have_names(self) -> bool:
        return True

    def _inputs(self, X: Table) -> Table:
        X = self._encoded(X)
        columns = numbers(X)
        self._check_columns(X)
        return columns

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
