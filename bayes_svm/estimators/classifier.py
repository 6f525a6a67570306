"""What the three classifiers share: everything downstream of a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bayes_svm.arrays import Array, Table, row_blocks
from bayes_svm.diagnostics import check_prob, hdi
from bayes_svm.estimators.base import BayesianEstimator
from bayes_svm.estimators.calibration import Calibration, draw_sigmoid, sigmoid_model
from bayes_svm.inference.chains import Draws, Plan
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.inference.sigmoid.sampler import ADVICE
from bayes_svm.inference.trace import Trace, describe
from bayes_svm.noise import Noise
from bayes_svm.runtime import require_memory, running, thread_map

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDData


@dataclass(frozen=True)
class Origin:
    """How the rows that the user passed relate to the rows that were fitted."""

    place: Array  # −1 for a row that took no part.
    weights: Array
    index: pd.Index | None

    @classmethod
    def of_weighted(cls, weights: Array, index: pd.Index | None) -> "Origin":
        return cls(np.where(weights > 0, np.cumsum(weights > 0) - 1, -1), weights, index)

    @property
    def fitted(self) -> Array:
        """The fitted row behind each of the user's rows that took part."""
        return self.place[self.place >= 0]

    @property
    def fitted_index(self) -> pd.Index:
        return (pd.RangeIndex(len(self.place)) if self.index is None else self.index)[self.place >= 0]


class SigmoidClassifier(ClassifierMixin, BayesianEstimator):
    noise: Noise | None
    classes_: Array
    _calibration: Calibration
    _origin: Origin

    def _inputs(self, X: Table) -> Table:
        """Checked rows, in the form that `_scores` reads."""
        raise NotImplementedError

    def _scores(self, inputs: Table) -> Array:
        return inputs

    def _draws(self, inputs: Table) -> tuple[Array, Array]:
        """The scores, and the draws of the probabilities."""
        return inputs, self._calibration.proba_draws(inputs)

    def _training_inputs(self) -> Table:
        return self._calibration.sigmoid.given_scores

    def predict_proba(self, X: Table) -> Array:
        """The posterior mean probability of each true class, as (rows, classes)."""
        with running(self.n_jobs):
            inputs = self._inputs(X)
            return self._calibration.proba(self._scores(inputs))

    def predict_recorded_proba(self, X: Table) -> Array:
        """The probability of each label as the noisy process would record it."""
        with running(self.n_jobs):
            inputs = self._inputs(X)
            return self._calibration.proba(self._scores(inputs), recorded=True)

    def predict(self, X: Table) -> Array:
        """The most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def decision_function(self, X: Table) -> Array:
        """The log odds of the second class; with more classes, each one's log probability."""
        log_proba = np.log(self.predict_proba(X))
        return log_proba[:, 1] - log_proba[:, 0] if len(self.classes_) == 2 else log_proba

    def predict_proba_draws(self, X: Table) -> Array:
        """Posterior draws of the probabilities, as (rows, classes, draws)."""
        with running(self.n_jobs):
            inputs = self._inputs(X)
            floats = 2 * inputs.shape[0] * len(self.classes_) * len(self._calibration.theta)
            require_memory(floats, "These draws", "Pass fewer rows, or use predict_proba_interval.")
            return self._by_blocks(inputs, lambda block: self._draws(block)[1])

    def predict_proba_interval(self, X: Table, prob: float = 0.95) -> Array:
        """The HDI of each probability, as (rows, classes, 2), widened if need be to hold `predict_proba`."""
        check_prob(prob)
        with running(self.n_jobs):
            return self._interval(self._inputs(X), prob)

    def _interval(self, inputs: Table, prob: float) -> Array:
        def of_block(block: Table) -> Array:
            scores, draws = self._draws(block)
            if len(self.classes_) == 2:
                second = hdi(draws[:, 1], prob)
                bounds = np.stack([1 - second[:, ::-1], second], axis=1)
            else:
                bounds = hdi(draws, prob)
            mean = self._calibration.proba(scores)
            below, above = mean * (1 - 1e-9), np.minimum(mean * (1 + 1e-9), 1)  # Rounding varies with the batch.
            return np.stack([np.minimum(bounds[..., 0], below), np.maximum(bounds[..., 1], above)], axis=-1)

        return self._by_blocks(inputs, of_block)

    def _by_blocks(self, inputs: Table, function: Callable[[Table], Array]) -> Array:
        blocks = row_blocks(inputs.shape[0], len(self.classes_) * len(self._calibration.theta), 2**19)
        return np.concatenate(thread_map(lambda block: function(inputs[block]), blocks))

    @property
    def label_error_proba_(self) -> Array | pd.Series:
        """With `noise`: the probability that each training label is wrong. NaN for rows of weight 0."""
        wrong = np.full(len(self._noisy_origin().place), np.nan)
        wrong[self._origin.place >= 0] = self._label_doubts()["error_proba"]
        index = self._origin.index
        return wrong if index is None else pd.Series(wrong, index, name="label_error_proba")

    def suspects(self, top: int | None = 20) -> pd.DataFrame:
        """With `noise`: training rows under the user's index, the likeliest to be mislabelled first."""
        self._noisy_origin()
        return self._label_doubts().sort_values("error_proba", ascending=False, kind="stable")[:top]

    def _noisy_origin(self) -> Origin:
        check_is_fitted(self)
        if self._calibration.sigmoid.channel is None:
            raise AttributeError("Wrong labels are modelled only with noise, such as noise=Flip().")
        return self._origin

    def _label_doubts(self) -> pd.DataFrame:
        with running(self.n_jobs):
            others = self._calibration.true_class_proba()[self._origin.fitted]
        labels = self._calibration.sigmoid.labels[self._origin.fitted]
        others[np.arange(len(labels)), labels] = -0.0
        error = others.sum(axis=1)
        others[np.arange(len(labels)), labels] = -1
        columns = {"label": self.classes_[labels], "alternative": self.classes_[others.argmax(axis=1)]}
        return pd.DataFrame(columns | {"error_proba": np.minimum(error, 1)}, self._origin.fitted_index)

    def loo(self) -> "ELPDData":
        """The leave-one-out log predictive probability of the recorded labels, for `az.compare`."""
        import xarray as xr
        from arviz_stats.utils import ELPDDataLOO

        check_is_fitted(self)
        calibration, origin = self._calibration, self._origin
        with running(self.n_jobs):
            in_sample = calibration.sigmoid.with_scores(self._scores(self._training_inputs()))
            left_out = calibration.log_predictive(calibration.sigmoid, left_out=True)[origin.fitted]
            fitted = calibration.log_predictive(in_sample, left_out=False)[origin.fitted]
        weights = origin.weights[origin.place >= 0]
        pointwise = weights * left_out
        return ELPDDataLOO(
            elpd=pointwise.sum(),
            se=np.sqrt(len(pointwise)) * pointwise.std(),
            p=weights @ (fitted - left_out),
            n_samples=len(calibration.theta),
            n_data_points=len(pointwise),
            scale="log",
            warning=False,
            good_k=0.7,
            elpd_i=xr.DataArray(pointwise, dims="row"),
        )

    def to_pymc(self) -> "pm.Model":
        """The PyMC model of the sigmoid, on the training scores."""
        check_is_fitted(self)
        return sigmoid_model(self._calibration.sigmoid, self.noise)

    def settings(self) -> dict[str, Any]:
        check_is_fitted(self)
        names = [str(name) for name in self.classes_]
        counts = np.bincount(self._calibration.sigmoid.labels[self._origin.fitted])
        listed = ", ".join(f"{name} ({count})" for name, count in zip(names[:8], counts, strict=False))
        return {
            "rows": len(self._origin.fitted),
            "classes": listed + (f" and {len(names) - 8} more" if len(names) > 8 else ""),
            "positive class": names[1] if len(names) == 2 else "each against the rest",
            "label noise": self.noise or "none assumed",
            "sigmoid prior": self._calibration.describe_prior(),
            "inference": f"{self._trace.attrs['inference']}, {len(self._calibration.theta)} draws",
        }

    def _notes(self) -> list[str]:
        return self._calibration.notes()

    def _calibrate(self, sigmoid: Sigmoid, plan: Plan, tilt: Array | None = None) -> tuple[Trace, Draws]:
        """Fit the sigmoid. The trace holds its variables alone."""
        draws = draw_sigmoid(sigmoid, self.noise, self.inference, plan)
        self._calibration = Calibration(sigmoid, draws.values.reshape(-1, sigmoid.size), tilt)
        variables, dims = self._calibration.variables()
        posterior = {name: x.reshape(plan.chains, plan.draws, *x.shape[1:]) for name, x in variables.items()}
        coords = {"class": [str(name) for name in self.classes_]}
        return Trace(posterior, draws.stats, dims, coords, describe(self.inference, (draws, ADVICE))), draws
