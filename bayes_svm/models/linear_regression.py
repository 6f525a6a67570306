"""The linear regression's posterior."""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayes_svm.arrays import Column, Table, dense
from bayes_svm.data.checks import check_choice, check_positive, column_names, numbers, row_weights, vector
from bayes_svm.features.reader import ColumnReader
from bayes_svm.models.graphs import Mark, Rows, expose
from bayes_svm.models.observed import observe
from bayes_svm.models.overrides import Overrides, Priors
from bayes_svm.models.regression_prior import (
    EVENNESS_SHAPES,
    LIKELIHOODS,
    LOG_EXCESS_NU,
    SIGNAL_SCALE,
    SIGNAL_TAIL,
    RegressionPrior,
)
from bayes_svm.models.spectrum import Spectrum


def regression(
    X: Table,
    y: Column,
    *,
    likelihood: str = "normal",
    intercept: bool = True,
    prior_scale: float | None = None,
    sample_weight: Column | None = None,
    priors: Priors | None = None,
) -> pm.Model:
    """y ~ Normal(intercept + X·beta, sigma), under the priors of `BayesianRegression`.

    Parameters
    ----------
    X, y : numbers of shape (rows, columns) and (rows,)
    likelihood : "normal"; or "student_t", which has `nu` degrees of freedom
    intercept : whether there is one
    prior_scale : None learns beta's prior. A number fixes each beta's prior sd at that × sd(y) / sd(column)
    sample_weight : (rows,). A weight counts as that many copies of a row
    priors : replaces those of "intercept", "beta", "sigma" or "nu"

    The model has the data `X`, and `mean_response`, which is not stored with the draws.
    """
    check_choice(LIKELIHOODS, likelihood=likelihood)
    check_positive(prior_scale=1 if prior_scale is None else prior_scale)
    overrides = Overrides(priors, *["intercept"] * intercept, "beta", "sigma", *["nu"] * (likelihood == "student_t"))
    columns = dense(numbers(X))
    response = vector(y, "y", len(columns))
    spectrum = Spectrum.of(columns, response, row_weights(sample_weight, len(columns)), intercept)
    prior = RegressionPrior(spectrum, prior_scale)

    with pm.Model(coords={"feature": column_names(X, columns.shape[1])}) as model:
        rows = Mark(Rows(ColumnReader().fit(X), {"f": "mean_response"}))(pm.Data("X", columns, dims=("row", "feature")))
        beta = overrides.variable("beta", partial(_beta, prior), dims=("feature",))
        mean = pm.math.dot(rows, beta)
        if intercept:
            centre = spectrum.y_centre - pm.math.dot(spectrum.x_centre, beta)
            mean += overrides.variable("intercept", pm.Normal, centre, prior.level_sd * spectrum.y_sd)
        sigma = overrides.variable("sigma", pm.HalfCauchy, spectrum.y_sd)
        parameters = {"mu": expose("mean_response", mean, ["row"]), "sigma": sigma}
        if likelihood == "student_t":
            parameters["nu"] = overrides.variable("nu", _nu)
        observe(
            pm.StudentT if "nu" in parameters else pm.Normal, response, spectrum.weights, rows.shape[0], **parameters
        )
    return model


def _nu(name: str) -> Any:
    above_one = pm.distributions.transforms.Interval(1.0, None)
    return pm.CustomDist(name, dist=lambda size: 1 + pm.LogNormal.dist(*LOG_EXCESS_NU, size=size), transform=above_one)


def _signal(prior: RegressionPrior) -> Any:
    def draw(size: Any) -> Any:
        return SIGNAL_SCALE * pm.Gamma.dist(prior.signal_shape, 1, size=size) / pm.Gamma.dist(SIGNAL_TAIL, 1, size=size)

    def log_density(value: Any) -> Any:
        return prior.log_density_of_signal(pt.log(value), pt) - pt.log(value)

    return pm.CustomDist("signal", dist=draw, logp=log_density, transform=pm.distributions.transforms.log)


def _beta(prior: RegressionPrior, name: str, dims: str) -> Any:
    directions, units = prior.spectrum.directions, prior.spectrum.units
    if prior.scale:
        return pm.Normal(name, 0, prior.scale * units, dims=dims)

    def draw(variances: Any, size: Any) -> Any:
        unit, sds = pm.Normal.dist(shape=len(units)), pt.sqrt(variances)
        return units * (sds[-1] * unit + ((sds[:-1] - sds[-1]) * (directions @ unit)) @ directions)

    variances = prior.variances(_signal(prior), pm.Beta("evenness", *EVENNESS_SHAPES))
    log_density = partial(prior.log_density_of_beta, math=pt)
    return pm.CustomDist(name, variances, dist=draw, logp=log_density, signature="(k)->(p)", dims=dims)
