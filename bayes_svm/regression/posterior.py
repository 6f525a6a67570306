"""`RegressionPosterior`: the fitted linear regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from bayes_svm.arrays import Array, Table, even_normals
from bayes_svm.features.reader import ColumnReader
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.summaries import elpd_data
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.regression_prior import RegressionPrior
from bayes_svm.models.spectrum import Spectrum
from bayes_svm.posterior import Checks, Posterior
from bayes_svm.regression.density import RegressionDensity
from bayes_svm.regression.left_out import LeftOut, log_noise_density, over_left_out_rows
from bayes_svm.regression.mode import normal_mode
from bayes_svm.regression.prediction import RegressionPrediction

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

LEARNED_SCALES = ("signal", "evenness")
LEAST_EFFICIENCY = 0.02  # Of the draws, once they are weighted to leave a row out.


@dataclass(frozen=True)
class RegressionRows:
    X: Array
    y: Array
    weights: Array
    index: pd.Index | None

    def prior(self, intercept: bool, scale: float | None) -> RegressionPrior:
        return RegressionPrior(Spectrum.of(self.X, self.y, self.weights, intercept), scale)

    @property
    def used(self) -> Array:
        return np.flatnonzero(self.weights)


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionPosterior(Posterior[RegressionRows]):
    reader: ColumnReader
    mean: Array  # Of (intercept, beta).
    prior_scale: float | None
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
        likelihood: str,
        intercept: bool,
        prior_scale: float | None,
    ) -> "RegressionPosterior":
        prior, width = rows.prior(intercept, prior_scale), len(column_names)
        others = ["sigma", *["nu"] * (likelihood == "student_t"), *LEARNED_SCALES * (prior_scale is None)]
        normal = RegressionDensity(prior) if likelihood == "normal" else None
        if inference == "nuts":
            draws = _sample_by_nuts(rows, prior, likelihood, others, plan)
        else:
            draws = (normal or _student(prior, rows)).sample(plan)
        named = _named(draws.values, width, intercept, others)
        trace = Trace(named, draws.stats, inference, draws.verdict("Raise draws."), draws.thinning)
        trace.dims, trace.coords = {"beta": ["feature"]}, {"feature": column_names}
        posterior = cls(
            trace=trace,
            training=rows,
            reader=reader,
            mean=normal.mean()
            if normal
            else np.r_[[0.0] * (not intercept), draws.values[..., : -len(others)].mean((0, 1))],
            prior_scale=prior_scale,
            sigma_scale=prior.spectrum.y_sd,
            n_rows=len(rows.used),
        )
        posterior.prior = prior
        return posterior

    def at(self, X: Table) -> RegressionPrediction:
        """The posterior at new rows, given as they are to `predict`."""
        return RegressionPrediction(self, self.reader(self.encoded(X)))

    def describe(self) -> str:
        return f"{self.target or 'a number'}, by a line learned from {self.n_rows:,} rows"

    def means(self, X: Table) -> Array:
        return self.at(X).mean()[:, None]

    def draws(self, X: Table, level_only: bool = False) -> Array:
        return self.thinned.at(X).draws("mean")[:, None]

    @property
    def has_named_weights(self) -> bool:
        return True

    @property
    def has_intercept(self) -> bool:
        return "intercept" in self.trace.posterior

    @property
    def likelihood(self) -> str:
        return "student_t" if "nu" in self.trace.posterior else "normal"

    @property
    def column_names(self) -> list[str]:
        return self.trace.coords["feature"]

    @cached_property
    def prior(self) -> RegressionPrior:
        return self.training_for("The prior").prior(self.has_intercept, self.prior_scale)

    @cached_property
    def mode(self) -> Array:
        """The joint mode of (intercept, beta, sigma), with any other variables at their medians."""
        shape = [float(np.median(self.trace.flat(name))) for name in LEARNED_SCALES if self.prior_scale is None]
        if self.likelihood == "normal":
            return normal_mode(self.prior, shape)
        return _student(self.prior, self.training_for("The mode")).mode(float(np.median(self.trace.flat("nu"))), shape)

    @cached_property
    def errors(self) -> Array:
        """A new observation's, for each draw."""
        unit = even_normals(self.trace.size)
        return self.trace.flat("sigma") * (
            unit if self.likelihood == "normal" else stdtrit(self.trace.flat("nu"), ndtr(unit))
        )

    @cached_property
    def column_sds(self) -> Array:
        return self.training_for("The columns' spread").X.std(axis=0)

    def map_estimate(self) -> dict[str, Any]:
        mode = self.mode[int(not self.has_intercept) :]
        return {name: x[()] for name, x in _named(mode, len(self.column_names), self.has_intercept, ["sigma"]).items()}

    def model(self) -> "pm.Model":
        from bayes_svm import models

        rows = self.training_for("to_pymc")
        return models.regression(
            pd.DataFrame(rows.X, columns=self.column_names),
            rows.y,
            likelihood=self.likelihood,
            intercept=self.has_intercept,
            prior_scale=self.prior_scale,
            sample_weight=rows.weights,
        )

    def loo(self) -> "ELPDData":
        used = self.training_for("loo").used
        left_out, efficiency = over_left_out_rows(self, lambda x: np.c_[x.log_density(), x.efficiency()], used).T
        fitted, weights = over_left_out_rows(self, LeftOut.log_density, used, False), self.prior.spectrum.weights[used]
        unsure = int(np.count_nonzero(efficiency < LEAST_EFFICIENCY))
        return elpd_data(weights * left_out, weights @ (fitted - left_out), self.trace.size, unreliable_rows=unsure)

    def left_out(self, chosen: Array) -> pd.DataFrame:
        """For some training rows: y, what the other rows predict for it, and the chance they give of a lower value."""
        rows = self.training_for("Leaving rows out")
        residual, quantile = over_left_out_rows(self, lambda x: np.c_[x.residual(), x.quantile()], chosen).T
        columns = {"y": rows.y[chosen], "expected": rows.y[chosen] - residual, "quantile": quantile}
        return pd.DataFrame(columns, chosen if rows.index is None else rows.index[chosen])

    def outliers(self, top: int | None) -> pd.DataFrame:
        rows = self.training_for("outliers")
        residuals = over_left_out_rows(self, LeftOut.residual, rows.used)
        table = self.left_out(rows.used[np.argsort(-np.abs(residuals), kind="stable")[:top]])
        quantile = table.pop("quantile")
        table["tail_proba"] = 2 * np.minimum(quantile, 1 - quantile)
        if self.likelihood == "student_t":
            nu, z = (
                np.median(self.trace.flat("nu")),
                (table["y"] - table["expected"]) / np.median(self.trace.flat("sigma")),
            )
            table["weight"] = nu / (nu + z**2)
        return table

    @property
    def n_observed(self) -> int:
        return len(self.training_for("to_arviz").used)

    def checks(self, chosen: Array, rng: np.random.Generator) -> Checks:
        rows = self.training_for("to_arviz")
        chosen, posterior = rows.used[chosen], {name: self.trace.flat(name) for name in self.trace.posterior}
        X, y, prior = rows.X[chosen], rows.y[chosen], self.prior.draws(self.likelihood, self.trace.size, rng)

        def line(values: dict[str, Array]) -> tuple[Array, Array, Array | None]:
            means = values["beta"] @ X.T + np.reshape(values.get("intercept", 0), (-1, 1))
            return means, values["sigma"][:, None], values["nu"][:, None] if "nu" in values else None

        def replicates(means: Array, sigma: Array, nu: Array | None) -> Array:
            return means + sigma * (rng.standard_normal(means.shape) if nu is None else rng.standard_t(nu, means.shape))

        means, sigma, nu = line(posterior)
        return Checks(
            observed=y,
            rows=chosen if rows.index is None else rows.index[chosen],
            log_likelihood=self.prior.spectrum.weights[chosen] * log_noise_density(y - means, sigma, nu),
            posterior_predictive=replicates(means, sigma, nu),
            prior_predictive=replicates(*line(prior)),
            prior=prior,
            log_prior=self.prior.log_densities(self.likelihood, posterior),
        )


def _student(prior: RegressionPrior, rows: RegressionRows) -> Any:
    from bayes_svm.regression.student import StudentDensity  # Numba is slow to import.

    return StudentDensity.build(prior, rows.X, rows.y)


def _named(values: Array, columns: int, intercept: bool, others: list[str]) -> dict[str, Array]:
    named = {"beta": values[..., int(intercept) : intercept + columns]}
    named |= {name: values[..., intercept + columns + j] for j, name in enumerate(others)}
    return {"intercept": values[..., 0]} | named if intercept else named


def _sample_by_nuts(
    rows: RegressionRows, prior: RegressionPrior, likelihood: str, others: list[str], plan: Plan
) -> Draws:
    from bayes_svm import models
    from bayes_svm.mcmc.nuts import nuts_draws

    # The priors scale with the data, so this is the same posterior in units that NUTS can start in.
    spectrum, intercept = prior.spectrum, prior.spectrum.intercept
    X, y = (rows.X - spectrum.x_centre) / spectrum.x_sd, (rows.y - spectrum.y_centre) / spectrum.y_sd
    options: dict[str, Any] = {"likelihood": likelihood, "intercept": intercept, "prior_scale": prior.scale}
    draws = nuts_draws(
        models.regression(X, y, sample_weight=rows.weights, **options),
        plan,
        ["intercept"] * intercept + ["beta", *others],
    )
    values = draws.values.reshape(plan.chains * plan.draws, -1)
    level, coefficients, sigma, rest = np.split(values, np.cumsum([intercept, X.shape[1], 1]), axis=1)
    line = spectrum.in_users_units(level.sum(axis=1), coefficients, sigma)[:, int(not intercept) :]
    return replace(draws, values=np.hstack([line, rest]).reshape(draws.values.shape))
