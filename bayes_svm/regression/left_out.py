"""Each training row's predictive distribution with that row left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, stdtr

from bayes_svm.arrays import JITTER, TINY, Array, row_blocks
from bayes_svm.mcmc.summaries import elpd_data
from bayes_svm.runtime.parallel import thread_map

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from bayes_svm.regression.posterior import RegressionPosterior

LEAST_EFFICIENCY = 0.05  # Of the draws, once they are weighted to leave a row out.
MOST_CELLS, LEAST_DRAWS = 5e7, 200  # Rows × draws. With many rows no single one matters, so few draws serve.


def log_noise_density(residuals: Array, scale: Array, nu: Array | None) -> Array:
    squares = (residuals / scale) ** 2
    if nu is None:
        return -squares / 2 - np.log(np.sqrt(2 * np.pi) * scale)
    normaliser = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(np.sqrt(np.pi * nu) * scale)
    return normaliser - (nu + 1) / 2 * np.log1p(squares / nu)


@dataclass(frozen=True)
class LeftOut:
    """A mixture over the draws, as (rows, draws). Weighting each by 1 / likelihood takes the row out of them."""

    residuals: Array
    scale: Array
    nu: Array | None
    share: Array  # (rows, 1): how much of a whole observation is left out.

    @cached_property
    def _log_densities(self) -> Array:
        return log_noise_density(self.residuals, self.scale, self.nu)

    @cached_property
    def _weights(self) -> Array:
        weights = np.exp(self.share * (self._log_densities.min(axis=1, keepdims=True) - self._log_densities))
        return weights / weights.sum(axis=1, keepdims=True)

    def log_density(self) -> Array:
        highest = self._log_densities.max(axis=1)
        return highest + np.log(np.vecdot(self._weights, np.exp(self._log_densities - highest[:, None])) + TINY)

    def residual(self) -> Array:
        return np.vecdot(self._weights, self.residuals)

    def quantile(self) -> Array:
        """The chance of a value below the row's own."""
        z = self.residuals / self.scale
        return np.vecdot(self._weights, ndtr(z) if self.nu is None else stdtr(self.nu, z))

    def unreliable(self) -> Array:
        """Whether a few draws carry all the weight."""
        return 1 / np.vecdot(self._weights, self._weights) < LEAST_EFFICIENCY * self._weights.shape[1]


def loo(posterior: "RegressionPosterior") -> "ELPDData":
    used = posterior.training_for("loo").used
    without, unreliable = _over_rows(posterior, lambda x: np.c_[x.log_density(), x.unreliable()], used).T
    within = _over_rows(posterior, LeftOut.log_density, used, leave=False)
    weights = posterior.prior.spectrum.weights[used]
    return elpd_data(
        without, within, weights, posterior.trace.size, np.arange(len(used)), weights, int(unreliable.sum())
    )


def predictions(posterior: "RegressionPosterior", chosen: Array) -> pd.DataFrame:
    """For some training rows: y, what the other rows predict for it, and the chance they give of a lower value."""
    rows = posterior.training_for("Leaving rows out")
    residual, quantile, unreliable = _over_rows(
        posterior, lambda x: np.c_[x.residual(), x.quantile(), x.unreliable()], chosen
    ).T
    columns = {"y": rows.y[chosen], "expected": rows.y[chosen] - residual, "quantile": quantile}
    return pd.DataFrame(columns | {"unreliable": unreliable}, chosen if rows.index is None else rows.index[chosen])


def outliers(posterior: "RegressionPosterior", top: int | None) -> pd.DataFrame:
    used, trace = posterior.training_for("outliers").used, posterior.trace
    order = np.argsort(-np.abs(_over_rows(posterior, LeftOut.residual, used)), kind="stable")
    found = predictions(posterior, used[order[:top]])
    table = found[["y", "expected"]].assign(tail_proba=2 * np.minimum(found["quantile"], 1 - found["quantile"]))
    if posterior.likelihood == "student_t":
        nu, sigma = np.median(trace.flat("nu")), np.median(trace.flat("sigma"))
        table["weight"] = nu / (nu + ((table["y"] - table["expected"]) / sigma) ** 2)
    return table


def _over_rows(
    posterior: "RegressionPosterior", function: Callable[[LeftOut], Array], chosen: Array, leave: bool = True
) -> Array:
    """`function` of the `chosen` training rows, block by block. Without `leave`, the rows stay in the fit.

    Under a normal likelihood the coefficients are integrated out, so only the scales need weighting. That stays
    accurate however much a row sways the line.
    """
    rows, prior = posterior.training_for("Leaving rows out"), posterior.prior
    trace = posterior.trace.thinned_to(int(max(MOST_CELLS / len(chosen), LEAST_DRAWS)))
    values, spectrum = {name: trace.flat(name) for name in trace.posterior}, prior.spectrum
    sigma, nu = values["sigma"], values.get("nu")
    ratios = prior.variances_at(values)[:, :-1] / (sigma[:, None] / spectrum.y_sd) ** 2
    spread = (ratios / (1 + spectrum.singular**2 * ratios)).T
    of_level = spectrum.intercept / (spectrum.weights.sum() + (sigma / spectrum.y_sd / prior.level_sd) ** 2)

    def of_block(block: slice) -> Array:
        X, y = rows.X[chosen[block]], rows.y[chosen[block], None]
        share = np.minimum(spectrum.weights[chosen[block], None], 1) * leave
        if nu is not None or not leave:
            return function(LeftOut(y - X @ values["beta"].T - values.get("intercept", 0), sigma, nu, share))
        coordinates = spectrum.coordinates(X)
        fitted = spectrum.y_centre + spectrum.y_sd * (coordinates * spectrum.singular * spectrum.projections) @ spread
        leverage = coordinates**2 @ spread + of_level
        kept = np.maximum(1 - share * leverage, JITTER)
        return function(LeftOut((y - fitted) / kept, sigma * np.sqrt(1 + leverage / kept), None, share))

    return np.concatenate(thread_map(of_block, row_blocks(len(chosen), trace.size)))
