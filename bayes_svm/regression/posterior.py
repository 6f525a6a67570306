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
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.regression_prior import RegressionPrior
from bayes_svm.models.spectrum import Spectrum
from bayes_svm.posterior import Checks, Posterior
from bayes_svm.regression import left_out
from bayes_svm.regression.checks import regression_checks
from bayes_svm.regression.density import RegressionDensity
from bayes_svm.regression.mode import normal_mode
from bayes_svm.regression.prediction import RegressionPrediction

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData

LEARNED_SCALES = ("signal", "evenness")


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
    ) -> RegressionPosterior:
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
        sampled_mean = np.r_[[0.0] * (not intercept), draws.values[..., : -len(others)].mean(axis=(0, 1))]
        posterior = cls(
            trace=trace,
            training=rows,
            reader=reader,
            mean=normal.mean() if normal else sampled_mean,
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
        if self.likelihood == "student_t":
            unit = stdtrit(self.trace.flat("nu"), ndtr(unit))
        return self.trace.flat("sigma") * unit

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
        return left_out.loo(self)

    @property
    def n_observed(self) -> int:
        return len(self.training_for("to_arviz").used)

    def checks(self, chosen: Array, rng: np.random.Generator) -> Checks:
        return regression_checks(self, chosen, rng)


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
    model = models.regression(X, y, sample_weight=rows.weights, **options)
    draws = nuts_draws(model, plan, ["intercept"] * intercept + ["beta", *others])
    values = draws.values.reshape(plan.chains * plan.draws, -1)
    level, coefficients, sigma, rest = np.split(values, np.cumsum([intercept, X.shape[1], 1]), axis=1)
    line = spectrum.in_users_units(level.sum(axis=1), coefficients, sigma)[:, int(not intercept) :]
    return replace(draws, values=np.hstack([line, rest]).reshape(draws.values.shape))
