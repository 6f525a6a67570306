"""`BayesianRegression`: linear regression with priors scaled to the data."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from bayes_svm.arrays import Array, Column, Seed, Table, dense
from bayes_svm.data.checks import check_positive, column_names, numbers, row_index, row_weights, vector
from bayes_svm.data.encoding import Encoder
from bayes_svm.estimators.base import BayesianEstimator, ReadsColumns, fitted_posterior
from bayes_svm.features.reader import ColumnReader
from bayes_svm.models.priors import PRIOR_SCALE
from bayes_svm.regression.posterior import RegressionPosterior, RegressionRows
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import pymc as pm


class BayesianRegression(RegressorMixin, ReadsColumns, BayesianEstimator[RegressionPosterior]):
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

    def fit(self, X: Table, y: Column, sample_weight: Column | None = None) -> Self:
        """A weight counts as that many copies of a row."""
        plan = self._begin_fit("mh", "nuts")
        check_positive(prior_scale=self.prior_scale)
        encoder = Encoder.fit(X, baselines=self.fit_intercept)
        X = encoder.transform(X) if encoder else X
        columns = numbers(X)
        rows, width = columns.shape
        names, reader = column_names(X, width), ColumnReader().fit(X)
        floats = width * (rows + 5 * min(rows, width) + 3 * plan.draws * plan.chains)
        require_memory(floats, f"Fitting {rows} rows of {width} columns", "Use fewer columns, rows or draws.")
        response, weights = vector(y, "y", rows).copy(), row_weights(sample_weight, rows).copy()
        with running(self.n_jobs, self.progress):
            posterior = RegressionPosterior.sample(
                RegressionRows(np.array(dense(columns)), response, weights, row_index(X, y)),
                self.inference,
                plan,
                reader=reader,
                column_names=names,
                intercept=self.fit_intercept,
                prior_scale=self.prior_scale,
            )
        self._end_fit(posterior, encoder)
        return self

    @property
    def coef_(self) -> Array:
        return fitted_posterior(self).mean[1:]

    @property
    def intercept_(self) -> float:
        return float(fitted_posterior(self).mean[0])

    @property
    def map_(self) -> dict[str, Any]:
        """The joint mode, shaped like one draw."""
        return fitted_posterior(self).map_estimate()

    def predict(self, X: Table) -> Array:
        """The posterior mean of y."""
        return fitted_posterior(self).at(X).mean()

    def predict_interval(self, X: Table, prob: float = 0.95, of: str = "observation") -> Array:
        """The HDI, as (rows, 2), of a new "observation" or of the "mean" response."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).interval(prob, of)

    def to_pymc(self) -> "pm.Model":
        """The PyMC model of this posterior."""
        return fitted_posterior(self).model()

    def settings(self) -> dict[str, Any]:
        posterior = fitted_posterior(self)
        beta = f"beta ~ Normal(0, {posterior.prior_scale:g} sd(y) / sd(column))"
        return {
            "rows": posterior.n_rows,
            "columns": len(posterior.column_names),
            "priors": f"{beta}, sigma ~ HalfCauchy({posterior.sigma_scale:.3g})",
            "inference": f"{posterior.trace.inference}, {posterior.trace.size} draws",
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
