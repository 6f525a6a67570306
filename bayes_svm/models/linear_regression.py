"""The linear regression's posterior."""

import numpy as np
import pymc as pm

from bayes_svm.arrays import Column, Table, dense
from bayes_svm.data.checks import check_positive, column_names, numbers, row_weights, vector
from bayes_svm.models.overrides import Overrides, Priors
from bayes_svm.models.priors import PRIOR_SCALE, RegressionPrior


def regression(
    X: Table,
    y: Column,
    *,
    intercept: bool = True,
    prior_scale: float = PRIOR_SCALE,
    sample_weight: Column | None = None,
    priors: Priors | None = None,
) -> pm.Model:
    """y ~ Normal(intercept + X·beta, sigma), under priors scaled to the data unless `priors` replaces them.

    To predict, call `pm.set_data({"X": new}, coords={"row": range(len(new))})` and then
    `pm.sample_posterior_predictive`. A weight counts as that many copies of a row.
    """
    check_positive(prior_scale=prior_scale)
    overrides = Overrides(priors, *["intercept"] * intercept, "beta", "sigma")
    columns = dense(numbers(X))
    response, weights = vector(y, "y", len(columns)), row_weights(sample_weight, len(columns))
    prior = RegressionPrior.scaled_to(columns, response, weights, intercept, prior_scale)

    coords = {"feature": column_names(X, columns.shape[1]), "row": np.arange(len(columns))}
    with pm.Model(coords=coords) as model:
        X_data = pm.Data("X", columns, dims=("row", "feature"))
        beta = overrides.variable("beta", pm.Normal, 0, prior.beta_sd, dims="feature")
        mean = pm.math.dot(X_data, beta)
        if intercept:
            centre = prior.y_centre - pm.math.dot(prior.x_centre, beta)
            mean += overrides.variable("intercept", pm.Normal, centre, prior.intercept_sd)
        sigma = overrides.variable("sigma", pm.HalfCauchy, prior.sigma_scale)
        pm.Normal("y", mean, sigma, observed=response, shape=X_data.shape[0], dims="row")
        if (weights != 1).any():
            pm.Potential("copies", (weights - 1) * pm.logp(pm.Normal.dist(mean, sigma), response))
    return model
