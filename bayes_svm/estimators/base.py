"""What every estimator shares: the sampler's options, the posterior, saving and display."""

import html
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayes_svm.arrays import Array, Seed
from bayes_svm.data.checks import check_choice
from bayes_svm.data.encoding import Encoder
from bayes_svm.files import PathLike
from bayes_svm.mcmc import summaries
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.convergence import Convergence
from bayes_svm.posterior import Posterior

if TYPE_CHECKING:
    import xarray as xr

SHOWN_ROWS = 12


class BayesianEstimator[P: Posterior](BaseEstimator):
    """`posterior_` is the whole of a fit. The other fitted attributes read it."""

    inference: str
    draws: int
    chains: int
    tune: int | None
    random_state: Seed
    n_jobs: int | None
    progress: bool
    posterior_: P

    @property
    def idata_(self) -> "xr.DataTree":
        """The posterior draws and the sampler's statistics, for ArviZ."""
        return fitted_posterior(self).trace.tree

    @property
    def convergence_(self) -> Convergence:
        """One of "converged", "not converged", and for EP, "approximate"."""
        return fitted_posterior(self).trace.verdict.convergence

    @property
    def verdict_(self) -> str:
        """Whether the sampler converged, in a sentence."""
        return fitted_posterior(self).trace.verdict.text

    def summary(self, prob: float = 0.95, max_weights: int | None = 40) -> pd.DataFrame:
        """Mean, sd, HDI, ESS, R-hat and MCSE. Of more than `max_weights` weights, the clearest are shown.

        `attrs` holds the verdict on convergence and any notes.
        """
        table = summaries.summary(summaries.with_clearest_weights(self.idata_, max_weights), prob)
        table.attrs["notes"] = self.posterior_.notes()
        return table

    def settings(self) -> dict[str, Any]:
        """The data, priors and chosen settings, in words and numbers."""
        raise NotImplementedError

    def save(self, path: PathLike, data: bool = False) -> None:
        """Write one NetCDF file, which `bayes_svm.load` and ArviZ both open.

        It holds no training labels, scores or index, and no training rows but a kernel's landmarks. `data=True`
        stores them all, for `loo`, `suspects`, `to_pymc`, `compare` and `report`.
        """
        from bayes_svm.persistence.saving import save

        check_is_fitted(self)
        save(self, path, data)

    def __sklearn_is_fitted__(self) -> bool:
        return "posterior_" in vars(self)

    def _begin_fit(self, *methods: str) -> Plan:
        """Forget any earlier fit, so that a failed one cannot pass for it."""
        check_choice(methods, inference=self.inference)
        plan = Plan.checked(self.draws, self.chains, self.tune, self.random_state)
        vars(self).pop("posterior_", None)
        return plan

    def _end_fit(self, posterior: P, encoder: Encoder | None = None) -> None:
        posterior.encoder = encoder
        self.posterior_ = posterior
        posterior.trace.verdict.warn_if_failed(stacklevel=3)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        table = self.summary(max_weights=SHOWN_ROWS * self.posterior_.has_named_weights)
        facts = "; ".join(f"{name}: {value}" for name, value in self.settings().items())
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in (facts, self.verdict_, *table.attrs["notes"]))
        numbers = table.iloc[:, :4].to_html(float_format="{:.3g}".format, max_rows=2 * SHOWN_ROWS)
        return {"text/plain": repr(self), "text/html": f"<b>{type(self).__name__}</b>{lines}{numbers}"}


class ReadsColumns:
    """scikit-learn's attributes for the columns that the user passed."""

    posterior_: Any

    @property
    def n_features_in_(self) -> int:
        encoder = self.posterior_.encoder
        return len(encoder.columns) if encoder else self._column_source.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        encoder = self.posterior_.encoder
        return np.array(encoder.given_names, dtype=object) if encoder else self._column_source.feature_names_in_

    @property
    def _column_source(self) -> Any:
        return self.posterior_.reader


def fitted_posterior[P: Posterior](estimator: BayesianEstimator[P]) -> P:
    """`posterior_`, or scikit-learn's NotFittedError."""
    if not estimator.__sklearn_is_fitted__():  # scikit-learn's own check is slow beside predicting one row.
        check_is_fitted(estimator)
    return estimator.posterior_
