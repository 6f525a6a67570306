"""What every estimator shares: the sampler's options, the posterior, saving and display."""

import html
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_svm import diagnostics
from bayes_svm.arrays import Seed, Table
from bayes_svm.files import PathLike
from bayes_svm.inference.chains import Plan
from bayes_svm.inference.trace import Trace
from bayes_svm.validation import check_choice

if TYPE_CHECKING:
    import xarray as xr

SHOWN_ROWS = 12


class BayesianEstimator(BaseEstimator):
    inference: str
    draws: int
    chains: int
    tune: int | None
    random_state: Seed
    n_jobs: int | None
    progress: bool
    _trace: Trace

    @property
    def idata_(self) -> "xr.DataTree":
        """The posterior draws and the sampler's statistics, for ArviZ."""
        check_is_fitted(self)
        return self._trace.tree

    @property
    def verdict_(self) -> str:
        """Whether the sampler converged, in a sentence."""
        check_is_fitted(self)
        return self._trace.attrs["verdict"]

    def summary(self, prob: float = 0.95, max_weights: int | None = 40) -> pd.DataFrame:
        """Mean, sd, HDI, ESS, R-hat and MCSE. Of more than `max_weights` weights, the clearest are shown.

        `attrs` holds the verdict on convergence and any notes.
        """
        table = diagnostics.summary(diagnostics.readable(self.idata_, max_weights), prob)
        table.attrs["notes"] = self._notes()
        return table

    def settings(self) -> dict[str, Any]:
        """The data, priors and chosen settings, in words and numbers."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, which `bayes_svm.load` and ArviZ both open. It contains the training data."""
        from bayes_svm.estimators.saving import save

        save(self, self.idata_, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trace")

    def _begin_fit(self, *methods: str) -> Plan:
        """Forget any earlier fit, so that a failed one cannot leave a mixture of two."""
        check_choice(methods, inference=self.inference)
        plan = Plan.checked(self.draws, self.chains, self.tune, self.random_state)
        for name in ("_trace", "encoder_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        return plan

    def _end_fit(self, trace: Trace) -> None:
        self._trace = trace
        diagnostics.announce(trace.attrs["verdict"])

    def _encoded(self, X: Table) -> Table:
        """New rows for a fitted model. One made on the command line encodes a table's text and empty cells."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.encoder_.transform(X) if hasattr(self, "encoder_") and isinstance(X, pd.DataFrame) else X

    def _check_columns(self, X: Table) -> None:
        validate_data(self, X, reset=False, skip_check_array=True)

    @property
    def _weights_have_names(self) -> bool:
        """Whether the weights are on the user's columns, and so worth showing."""
        return False

    def _notes(self) -> list[str]:
        return []

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**kwargs)
        table = self.summary(max_weights=SHOWN_ROWS * self._weights_have_names)
        facts = "; ".join(f"{name}: {value}" for name, value in self.settings().items())
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in (facts, self.verdict_, *table.attrs["notes"]))
        numbers = table.iloc[:, :4].to_html(float_format="{:.3g}".format, max_rows=2 * SHOWN_ROWS)
        return {"text/plain": repr(self), "text/html": f"<b>{type(self).__name__}</b>{lines}{numbers}"}
