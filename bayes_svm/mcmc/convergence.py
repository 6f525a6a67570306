"""Whether a run has converged."""

import warnings
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from bayes_svm.arrays import TINY, Array, row_blocks
from bayes_svm.runtime.parallel import thread_map

MAX_RHAT, MIN_ESS = 1.01, 400  # The limits that ArviZ and Stan recommend.
MOST_DIVERGING = 0.01  # Of the draws.
# A parameter that batch means put within these is so far inside the limits that ArviZ need not be asked.
CLEAR_RHAT, CLEAR_ESS, CLEAR_TAIL_ESS = 1.005, 1000, 700
ENOUGH_DRAWS = 4 * MIN_ESS  # Over all chains. With fewer, even a good sampler may well fail the checks.
TAIL = 0.05  # The share of draws in each tail whose ESS is checked, as in ArviZ.
BATCHES = 20  # Of each chain: enough for a variance of their means, and long enough to be nearly independent.
QUANTILE_DRAWS = 500  # Enough to place the tails for a rough check.


class Convergence(StrEnum):
    CONVERGED = "converged"
    NOT_CONVERGED = "not converged"
    APPROXIMATE = "approximate"


class Verdict(NamedTuple):
    convergence: Convergence
    text: str

    @classmethod
    def failure(cls, reason: str) -> Verdict:
        return cls(Convergence.NOT_CONVERGED, f"Not converged: {reason}")

    @property
    def failed(self) -> bool:
        return self.convergence is Convergence.NOT_CONVERGED

    def warn_if_failed(self, stacklevel: int) -> None:
        if self.failed:
            from sklearn.exceptions import ConvergenceWarning

            warnings.warn(self.text, ConvergenceWarning, stacklevel=stacklevel + 1)


CONVERGED = Verdict(
    Convergence.CONVERGED,
    f"Converged: every R-hat is at most {MAX_RHAT}, and every bulk and tail ESS is at least {MIN_ESS}.",
)


class Shortfall(NamedTuple):
    """The diagnostics of a parameter that fails the checks."""

    rhat: float
    ess: float
    divergences: int = 0

    def verdict(self, total_draws: int, advice: str) -> Verdict:
        if self.divergences:
            return Verdict.failure(f"{self.divergences} of {total_draws} steps diverged. {advice}")
        if total_draws < ENOUGH_DRAWS:
            advice = "Use at least draws=1000 and chains=4."
        return Verdict.failure(
            f"a parameter has R-hat {self.rhat:.3f} and ESS {self.ess:.0f}, where at most "
            f"{MAX_RHAT} and at least {MIN_ESS} are needed. {advice}"
        )


def find_shortfall(values: Array, diverging: Array | None = None) -> Shortfall | None:
    """Check draws of shape (chain, draw, parameter); None means that every parameter passes.

    ArviZ decides. Its rank statistics can cost more than the sampling did, so it is spared the parameters that
    batch means clear by a wide margin.
    """
    chains, draws, size = values.shape
    if draws < BATCHES:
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
            ess = float(min(array_stats.ess(x), array_stats.ess(x, method="tail", prob=(TAIL, 1 - TAIL))))
        if not (rhat <= MAX_RHAT and ess >= MIN_ESS):
            return Shortfall(rhat, ess)
    if diverging is not None and diverging.mean() > MOST_DIVERGING:
        return Shortfall(np.nan, np.nan, int(diverging.sum()))
    return None


def _doubt(values: Array) -> Array:
    """Above 1 unless the draws, their tails and their distances from the mean all pass clearly, in batches."""
    chains, draws, size = values.shape
    length = draws // BATCHES
    x = values[:, draws - BATCHES * length :].reshape(BATCHES * chains, length, size)
    average = np.full(length, 1 / length)
    some = np.sort(values[:, :: max(chains * draws // QUANTILE_DRAWS, 1)].reshape(-1, size), axis=0)
    doubt, in_tail = np.zeros(size), int(TAIL * len(some))
    for tail in (x <= some[in_tail], x >= some[-1 - in_tail]):
        shares = tail.sum(axis=1, dtype=np.int32) / length
        share = shares.mean(axis=0)
        inverse_ess = shares.var(axis=0, ddof=1) / (len(shares) * share * (1 - share) + TINY)
        doubt = np.maximum(doubt, CLEAR_TAIL_ESS * inverse_ess)
    for _ in ("as they are", "folded"):
        means = average @ x
        x = x - means.mean(axis=0)
        variance = np.einsum("ijk,ijk->k", x, x) / (BATCHES * chains * length)
        with np.errstate(all="ignore"):
            by_half = means.reshape(2 * chains, -1, size).mean(axis=1).var(axis=0, ddof=1) / variance
            ess = len(means) * variance / means.var(axis=0, ddof=1)
            rhat_excess = (by_half - 2 / (BATCHES * length)) / 2
            doubt = np.maximum(doubt, np.maximum(rhat_excess / (CLEAR_RHAT - 1), CLEAR_ESS / ess))
        np.abs(x, out=x)
    return np.where(np.isnan(doubt) | (some[0] == some[-1]), np.inf, doubt)
