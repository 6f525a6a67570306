"""Summaries and convergence checks."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_svm.arrays import Array, row_blocks
from bayes_svm.runtime import thread_map

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_RHAT, MIN_ESS = 1.01, 400
NOT_MCMC = "The draws are independent samples from an approximation (EP), so R-hat and ESS do not apply."
CONVERGED = f"Converged: every R-hat is at most {MAX_RHAT}, and every bulk and tail ESS is at least {MIN_ESS}."


class Shortfall(NamedTuple):
    """The diagnostics of a parameter that fails the checks."""

    rhat: float
    ess: float
    divergences: int = 0

    def describe(self, total_draws: int, advice: str) -> str:
        if self.divergences:
            return f"Not converged: {self.divergences} of {total_draws} NUTS steps diverged. {advice}"
        if total_draws < 4 * MIN_ESS:
            advice = "Use at least draws=1000 and chains=4."
        return (
            f"Not converged: a parameter has R-hat {self.rhat:.3f} and ESS {self.ess:.0f}, where at most "
            f"{MAX_RHAT} and at least {MIN_ESS} are needed. {advice}"
        )


def find_shortfall(values: Array) -> Shortfall | None:
    """Check draws of shape (chain, draw, parameter); None means that every parameter passes.

    ArviZ decides. Its rank statistics can cost more than the sampling did, so it is spared the parameters that
    batch means clear by a wide margin.
    """
    chains, draws, size = values.shape
    if draws < 20:
        return Shortfall(np.nan, np.nan)
    doubt = np.concatenate(thread_map(lambda part: _doubt(values[..., part]), row_blocks(size, chains * draws)))
    for j in np.argsort(-doubt)[: np.count_nonzero(doubt > 1)]:
        from arviz_stats.base import array_stats

        x = values[..., j]
        if not np.ptp(x) > 0:
            return Shortfall(np.inf, 0)
        halves = x if chains > 1 else x[:, draws % 2 :].reshape(2, -1)  # ArviZ's R-hat needs two chains.
        with np.errstate(all="ignore"):
            rhat = float(array_stats.rhat(halves))
            ess = float(min(array_stats.ess(x), array_stats.ess(x, method="tail", prob=(0.05, 0.95))))
        if not (rhat <= MAX_RHAT and ess >= MIN_ESS):
            return Shortfall(rhat, ess)
    return None


def _doubt(values: Array) -> Array:
    """Above 1 unless the draws, and their distances from the mean, have R-hat under 1.005 and ESS over 1,000."""
    chains, draws, size = values.shape
    length = draws // 20
    x = values[:, draws - 20 * length :].reshape(20 * chains, length, size)
    average = np.full(length, 1 / length)
    doubt = np.zeros(size)
    for _ in ("as they are", "folded"):
        means = average @ x
        x = x - means.mean(axis=0)
        variance = np.einsum("ijk,ijk->k", x, x) / (20 * chains * length)
        with np.errstate(all="ignore"):
            by_half = means.reshape(2 * chains, 10, size).mean(axis=1).var(axis=0, ddof=1) / variance
            ess = len(means) * variance / means.var(axis=0, ddof=1)
            doubt = np.maximum(doubt, np.maximum((by_half - 1 / (10 * length)) / 0.01, 1000 / ess))
        np.abs(x, out=x)
    return np.nan_to_num(doubt, nan=np.inf)


def announce(verdict: str) -> None:
    if verdict.startswith("Not converged"):
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(verdict, ConvergenceWarning, stacklevel=3)


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.95, got {prob!r}.")


def hdi(draws: Array, prob: float) -> Array:
    """The shortest interval that holds `prob` of the last axis, as (..., 2)."""
    check_prob(prob)
    ordered = np.sort(draws, axis=-1)
    span = int(prob * ordered.shape[-1])
    # ArviZ finds the same interval, but in a Python loop over the rows.
    low = np.argmin(ordered[..., span:] - ordered[..., : ordered.shape[-1] - span], axis=-1)[..., None]
    return np.take_along_axis(ordered, low + np.array([0, span]), axis=-1)


def summary(idata: "xr.DataTree", prob: float = 0.95, var_names: Sequence[str] | None = None) -> "pd.DataFrame":
    """Mean, sd, HDI, ESS, R-hat and MCSE of each parameter. `attrs["verdict"]` says whether the run converged."""
    import arviz_stats

    check_prob(prob)
    posterior = idata["posterior"]
    kind = "stats" if posterior.attrs.get("inference") == "ep" else "all"
    names = None if var_names is None else list(var_names)
    table = arviz_stats.summary(idata, names, kind=kind, ci_kind="hdi", ci_prob=prob, round_to="none")
    table.attrs = {key: posterior.attrs[key] for key in ("verdict",) if key in posterior.attrs}
    return table


def readable(idata: "xr.DataTree", most: int | None) -> "xr.DataTree":
    """The posterior with at most about `most` weights: those of the features furthest from 0 in sds."""
    import xarray as xr

    posterior = idata["posterior"].to_dataset()
    weights = next((values for values in posterior.values() if "feature" in values.dims), None)
    if most is not None and weights is not None and weights[0, 0].size > most:
        values = weights[:, :250].transpose(..., "feature").values
        clarity = (np.abs(values.mean((0, 1))) / (values.std((0, 1)) + 1e-300)).reshape(-1, values.shape[-1])
        kept = np.sort(np.argsort(-clarity.max(axis=0))[: most // len(clarity)])
        posterior = posterior.isel(feature=kept) if len(kept) else posterior.drop_dims("feature")
    return xr.DataTree(children={"posterior": xr.DataTree(posterior)})
