"""What every estimator shares: the sampler's options, the posterior, saving and display."""

import html
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayes_svm.arrays import Array, Column, Seed, Table
from bayes_svm.data.checks import check_choice, target_name
from bayes_svm.data.encoding import Encoder
from bayes_svm.data.typical import has_few_columns
from bayes_svm.estimators.arviz_tree import MOST_CELLS, arviz_tree
from bayes_svm.explaining.averages import Columns
from bayes_svm.files import PathLike
from bayes_svm.mcmc import summaries
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.convergence import Convergence
from bayes_svm.posterior import Posterior
from bayes_svm.runtime.scope import running

if TYPE_CHECKING:
    import xarray as xr

SHOWN_ROWS, SHOWN_WEIGHTS = 12, 40  # They fit on a screen.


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

    def summary(self, prob: float = 0.95, max_weights: int | str | None = "auto") -> pd.DataFrame:
        """A row for each parameter: mean, sd, `prob` HDI, ESS, R-hat and MCSE. `attrs` holds the verdict and notes.

        A linear fit leads with its 40 clearest weights, and any other with its strongest `effects`. A number for
        `max_weights` shows that many weights instead, even those on a kernel's basis, and None shows them all.
        """
        posterior, automatic, hidden = fitted_posterior(self), isinstance(max_weights, str), list[str]()
        if isinstance(max_weights, str):
            check_choice(["auto"], max_weights=max_weights)
            max_weights, hidden = SHOWN_WEIGHTS, posterior.unreadable_weights
        table = summaries.summary(summaries.with_clearest_weights(self.idata_, max_weights, hidden), prob)
        attrs = table.attrs | {"notes": posterior.notes()}
        if automatic and not posterior.has_named_weights and has_few_columns(posterior.typical_rows):
            with running(self.n_jobs):
                table = pd.concat([_summary_of_effects(posterior, prob), table])
        table.attrs = attrs
        return table

    def to_arviz(self, max_cells: int = MOST_CELLS) -> "xr.DataTree":
        """`idata_` with the observed data, log likelihood, log prior, prior, and prior and posterior predictive draws.

        Each group holds at most `max_cells` of draws × rows. The draws are thinned, down to 1,000, and after that
        the rows are sampled, with a warning. A classifier's `y` is the class's number.
        """
        with running(self.n_jobs):
            return arviz_tree(fitted_posterior(self), max_cells)

    def settings(self) -> dict[str, Any]:
        """The data, priors and chosen settings, in words and numbers."""
        raise NotImplementedError

    def save(self, path: PathLike, data: bool = False) -> None:
        """Write one NetCDF file at `path`, which `bayes_svm.load` and ArviZ both open.

        It holds no training labels, scores or index, and no training rows but a kernel's landmarks. `data=True`
        stores them all, for `loo`, `suspects`, `effects`, `to_pymc`, `to_arviz`, `compare` and `report`.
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

    def _end_fit(self, posterior: P, y: Column, encoder: Encoder | None = None, typical: Table | None = None) -> None:
        posterior.encoder, posterior.typical_rows, posterior.target = encoder, typical, target_name(y)
        self.posterior_ = posterior
        posterior.trace.verdict.warn_if_failed(stacklevel=3)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        table, facts = self.summary(), "; ".join(f"{name}: {value}" for name, value in self.settings().items())
        numbers = table.iloc[:, :4].to_html(float_format="{:.3g}".format, max_rows=2 * SHOWN_ROWS)
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in (self.verdict_, *table.attrs["notes"]))
        details = f"<details><summary>Settings</summary>{html.escape(facts)}</details>"
        page = (
            f"<p><b>{type(self).__name__}</b>: {html.escape(self.posterior_.describe())}</p>{numbers}{lines}{details}"
        )
        return {"text/plain": repr(self), "text/html": page}


class ReadsColumns:
    """What an estimator knows of the columns that the user passed."""

    posterior_: Any
    n_jobs: int | None

    def effects(self, X: Table | None = None, columns: Columns = None, prob: float = 0.95) -> pd.DataFrame:
        """What a change to each column does to the probability, or to the response, on average over rows.

        A number goes from its 10th percentile to its 90th, and a category from the commonest to each other one.
        `columns` picks some, or states their changes, as in {"age": (30, 60)}. The rows are a sample of X, or else of
        the training rows. `strength` is how far shuffling the column moves a row's prediction, on average, so it
        also shows a column whose effect rises and falls. `low` and `high` bound the HDI that holds `prob`.
        """
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.posterior_.effects(X, columns).table(prob)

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


def _summary_of_effects(posterior: Posterior, prob: float) -> pd.DataFrame | None:
    if not (draws := posterior.typical_effects.leading_draws()):
        return None
    trace = posterior.thinned.trace
    trace = replace(trace, posterior={"effect": np.transpose(list(draws.values())).reshape(*trace.shape, -1)})
    return summaries.summary(trace.tree, prob).set_axis(list(draws))


def fitted_posterior[P: Posterior](estimator: BayesianEstimator[P]) -> P:
    """`posterior_`, or scikit-learn's NotFittedError."""
    if not estimator.__sklearn_is_fitted__():  # scikit-learn's own check is slow beside predicting one row.
        check_is_fitted(estimator)
    return estimator.posterior_
