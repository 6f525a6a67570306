"""What ArviZ's checks need of a regression."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.posterior import Checks
from bayes_svm.regression.left_out import log_noise_density

if TYPE_CHECKING:
    from bayes_svm.regression.posterior import RegressionPosterior


def regression_checks(posterior: "RegressionPosterior", chosen: Array, rng: np.random.Generator) -> Checks:
    rows = posterior.training_for("to_arviz")
    chosen, draws = rows.used[chosen], {name: posterior.trace.flat(name) for name in posterior.trace.posterior}
    X, y, prior = rows.X[chosen], rows.y[chosen], posterior.prior.draws(posterior.likelihood, posterior.trace.size, rng)

    def line(values: dict[str, Array]) -> tuple[Array, Array, Array | None]:
        means = values["beta"] @ X.T + np.reshape(values.get("intercept", 0), (-1, 1))
        return means, values["sigma"][:, None], values["nu"][:, None] if "nu" in values else None

    def replicates(means: Array, sigma: Array, nu: Array | None) -> Array:
        return means + sigma * (rng.standard_normal(means.shape) if nu is None else rng.standard_t(nu, means.shape))

    means, sigma, nu = line(draws)
    return Checks(
        observed=y,
        rows=chosen if rows.index is None else rows.index[chosen],
        log_likelihood=posterior.prior.spectrum.weights[chosen] * log_noise_density(y - means, sigma, nu),
        posterior_predictive=replicates(means, sigma, nu),
        prior_predictive=replicates(*line(prior)),
        prior=prior,
        log_prior=posterior.prior.log_densities(posterior.likelihood, draws),
    )
