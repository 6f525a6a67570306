"""`BayesianRegression`: linear regression with a prior that adapts to the data."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from bayes_svm.arrays import Array, Column, Seed, Table, dense
from bayes_svm.data.checks import check_choice, check_positive, column_names, numbers, row_index, row_weights, vector
from bayes_svm.data.encoding import Encoder
from bayes_svm.data.typical import typical_rows
from bayes_svm.estimators.base import BayesianEstimator, ReadsColumns, fitted_posterior
from bayes_svm.features.reader import ColumnReader
from bayes_svm.models.regression_prior import LIKELIHOODS
from bayes_svm.regression.left_out import outliers
from bayes_svm.regression.posterior import RegressionPosterior, RegressionRows
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

SVD_COPIES, DRAW_COPIES = 5, 3  # What a fit holds at its peak, beside the data.


class BayesianRegression(RegressorMixin, ReadsColumns, BayesianEstimator[RegressionPosterior]):
    """y = intercept + X·beta + noise of scale sigma, under a prior that learns how far to shrink beta.

    Parameters
    ----------
    likelihood : "normal"; or "student_t", whose heavy tails keep outliers from moving the line
    fit_intercept : whether there is an intercept
    prior_scale : None learns beta's prior. A number fixes each beta's prior sd at that × sd(y) / sd(column)
    inference : "mh" or "nuts"
    draws, chains, tune, random_state, n_jobs, progress : as in `BayesianSVC`

    Attributes
    ----------
    coef_, intercept_ : posterior means, of shape (columns,) and a number
    idata_, convergence_, verdict_, map_
    """

    def __init__(
        self,
        *,
        likelihood: str = "normal",
        fit_intercept: bool = True,
        prior_scale: float | None = None,
        inference: str = "mh",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.likelihood, self.fit_intercept, self.prior_scale = likelihood, fit_intercept, prior_scale
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Table, y: Column, sample_weight: Column | None = None) -> Self:
        """Fit to X of shape (rows, columns) and y of shape (rows,). A `sample_weight` counts as that many copies."""
        plan = self._begin_fit("mh", "nuts")
        check_choice(LIKELIHOODS, likelihood=self.likelihood)
        check_positive(prior_scale=1 if self.prior_scale is None else self.prior_scale)
        encoder = Encoder.fit(X, baselines=self.fit_intercept)
        encoded = encoder.transform(X) if encoder else X
        columns = numbers(encoded)
        rows, width = columns.shape
        names, reader = column_names(encoded, width), ColumnReader().fit(encoded)
        floats = width * (rows + SVD_COPIES * min(rows, width) + DRAW_COPIES * plan.draws * plan.chains)
        require_memory(floats, f"Fitting {rows} rows of {width} columns", "Use fewer columns, rows or draws.")
        response, weights = vector(y, "y", rows).copy(), row_weights(sample_weight, rows).copy()
        with running(self.n_jobs, self.progress):
            posterior = RegressionPosterior.sample(
                RegressionRows(np.array(dense(columns)), response, weights, row_index(encoded, y)),
                self.inference,
                plan,
                reader=reader,
                column_names=names,
                likelihood=self.likelihood,
                intercept=self.fit_intercept,
                prior_scale=self.prior_scale,
            )
        self._end_fit(posterior, y, encoder, typical_rows(X, weights))
        return self

    @property
    def coef_(self) -> Array:
        return fitted_posterior(self).mean[1:]

    @property
    def intercept_(self) -> float:
        return float(fitted_posterior(self).mean[0])

    @property
    def map_(self) -> dict[str, Any]:
        """The joint mode of the intercept, beta and sigma, with any other variables at their medians."""
        return fitted_posterior(self).map_estimate()

    def predict(self, X: Table) -> Array:
        """The posterior mean of y at X, as (rows,)."""
        return fitted_posterior(self).at(X).mean()

    def predict_interval(self, X: Table, prob: float = 0.95, of: str = "observation") -> Array:
        """The HDI that holds `prob` at X, as (rows, 2). It is `of` a new "observation" or of the "mean" response."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).interval(prob, of)

    def loo(self) -> "ELPDData":
        """The leave-one-out log predictive density, for `az.compare`."""
        with running(self.n_jobs):
            return fitted_posterior(self).loo()

    def outliers(self, top: int | None = 10) -> pd.DataFrame:
        """The `top` training rows that are furthest from what the other rows predict, under the user's index.

        `tail_proba` is the chance of a miss so large. With "student_t", `weight` is how much the row counts, beside
        one on the line.
        """
        with running(self.n_jobs):
            return outliers(fitted_posterior(self), top)

    def to_pymc(self) -> "pm.Model":
        """The PyMC model of this posterior."""
        return fitted_posterior(self).model()

    def settings(self) -> dict[str, Any]:
        """The data, likelihood and priors, in words and numbers."""
        posterior = fitted_posterior(self)
        scale = posterior.prior_scale
        beta = f"beta ~ Normal(0, {scale:g} sd(y) / sd(column))" if scale else "beta ~ Normal, with learned scales"
        return {
            "rows": posterior.n_rows,
            "columns": len(posterior.column_names),
            "likelihood": posterior.likelihood.replace("student_t", "Student-t"),
            "priors": f"{beta}, sigma ~ HalfCauchy({posterior.sigma_scale:.3g})",
            "inference": f"{posterior.trace.inference}, {posterior.trace.size} draws",
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
