"""The regression's posterior at a set of rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayes_svm.arrays import Array, Matrix, row_blocks
from bayes_svm.data.checks import check_choice
from bayes_svm.mcmc.summaries import check_prob, hdi
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.parallel import thread_map

if TYPE_CHECKING:
    from bayes_svm.regression.posterior import RegressionPosterior


@dataclass(frozen=True, eq=False)
class RegressionPrediction:
    """Draws and intervals are `of` the "mean" response, or of a new "observation"."""

    posterior: "RegressionPosterior"
    inputs: Matrix

    def mean(self) -> Array:
        """The posterior mean of y, as (rows,)."""
        return self.inputs @ self.posterior.mean[1:] + self.posterior.mean[0]

    def draws(self, of: str = "observation") -> Array:
        """(rows, draws). Every row gets the same standardised errors, so that no row depends on its batch."""
        require_memory(2 * self.inputs.shape[0] * self.posterior.trace.size, "These draws", "Pass fewer rows.")
        return self.inputs @ self.posterior.trace.flat("beta").T + self._levels(of)

    def interval(self, prob: float = 0.95, of: str = "observation") -> Array:
        """The HDI, as (rows, 2)."""
        check_prob(prob)
        beta, levels = self.posterior.trace.flat("beta"), self._levels(of)
        blocks = row_blocks(self.inputs.shape[0], len(beta))
        return np.concatenate(thread_map(lambda block: hdi(self.inputs[block] @ beta.T + levels, prob), blocks))

    def quantiles(self, y: Array) -> Array:
        """The chance of a new observation below each y."""
        beta, levels = self.posterior.trace.flat("beta"), self._levels("observation")
        blocks = row_blocks(len(y), len(beta))
        return np.concatenate(
            thread_map(lambda x: np.mean(self.inputs[x] @ beta.T + levels < y[x, None], axis=1), blocks)
        )

    def _levels(self, of: str) -> Array:
        """What each draw adds to X·beta."""
        check_choice(("observation", "mean"), of=of)
        trace = self.posterior.trace
        levels = trace.flat("intercept") if self.posterior.has_intercept else np.zeros(trace.size)
        return levels + self.posterior.errors if of == "observation" else levels
