"""`BayesianSVC`: the self-tuning SVM with a posterior."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_svm.arrays import Array, Seed, Table
from bayes_svm.diagnostics import NOT_MCMC
from bayes_svm.estimators.classifier import Origin, SigmoidClassifier
from bayes_svm.estimators.machines import Machines
from bayes_svm.features.kernels import NAMES, Kernel
from bayes_svm.features.maps import apply_map, fit_map, mapped_names
from bayes_svm.features.scaling import Scaler, total_variance
from bayes_svm.inference.chains import Draws, Plan
from bayes_svm.inference.hinge import ADVICE as HINGE_ADVICE
from bayes_svm.inference.sigmoid.sampler import ADVICE as SIGMOID_ADVICE
from bayes_svm.inference.trace import Trace, describe
from bayes_svm.noise import Noise, channel_for
from bayes_svm.runtime import require_memory, running
from bayes_svm.tuning.rows import Rows, merge_rows
from bayes_svm.tuning.search import Search
from bayes_svm.tuning.trial import shrinkage
from bayes_svm.validation import (
    check_choice,
    check_count,
    check_positive,
    column_names,
    encode_labels,
    numbers,
    probe_rows,
    row_index,
    row_mask,
    row_weights,
)

if TYPE_CHECKING:
    import pymc as pm

DENSE_FLOATS = 2e7  # Sparse data that is this small when filled in, or has few columns, is treated as dense.
MOST_NAMED_WEIGHTS = 20_000


class BayesianSVC(SigmoidClassifier):
    """An SVM with posterior ∝ exp(−objective / temperature), and calibrated probabilities with intervals.

    Parameters
    ----------
    kernel : "rbf", "poly", "linear", or a function of two tables that returns their kernel matrix
    feature_map : a callable or transformer, applied before standardising and before the kernel
    C, gamma : as in scikit-learn's SVC; None chooses by leave-one-out log loss
    temperature : the posterior's width, which leaves its mode alone; None follows C
    degree, coef0 : of the polynomial kernel (gamma x·x′ + coef0)^degree
    basis_size : how many training rows span the kernel; None grows it while that pays
    intercept_scale : the intercept's prior sd, in units of the weights' prior sd
    standardize : whether columns are scaled to mean 0 and sd 1 first
    class_weight : None, "balanced" or {label: weight}; scales each class's hinge, and multiplies its odds
    noise : None, `Relabel` or `Flip`
    inference : "mh" or "nuts", which are exact, or the approximation "ep"
    draws, chains, tune : kept draws for each chain, chains, and warm-up steps (None: the sampler's own)
    random_state, n_jobs, progress : the seed, the cores to use, and whether slow runs show a bar

    Attributes
    ----------
    idata_, verdict_, map_, label_error_proba_, classes_
    C_, gamma_, temperature_, basis_size_ : the values used; `gamma_` may hold one value for each column
    search_ : a table of every setting tried
    """

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        feature_map: Any = None,
        C: float | None = None,
        gamma: float | None = None,
        temperature: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        basis_size: int | None = None,
        intercept_scale: float = 20.0,
        standardize: bool = True,
        class_weight: Any = None,
        noise: Noise | None = None,
        inference: str = "mh",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.kernel, self.feature_map, self.standardize = kernel, feature_map, standardize
        self.C, self.gamma, self.temperature, self.intercept_scale = C, gamma, temperature, intercept_scale
        self.degree, self.coef0, self.basis_size = degree, coef0, basis_size
        self.class_weight, self.noise = class_weight, noise
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(self, X: Table, y: Table, sample_weight: Array | None = None, verified: Array | None = None) -> Self:
        """A weight counts as that many copies of a row. `verified` marks labels that are known to be right."""
        plan = self._begin_fit("mh", "nuts", "ep")
        self._check_parameters()
        with running(self.n_jobs, self.progress):
            search, scaler, names = self._prepare(X, y, sample_weight, verified)
            in_columns = self.kernel == "linear" and len(names) <= MOST_NAMED_WEIGHTS
            self._require_memory(search, in_columns, plan)
            trial = search.run()
            self._machines, svm_draws, sigmoid = Machines.sample(trial, scaler, in_columns, self.inference, plan)
            trace, sigmoid_draws = self._calibrate(sigmoid, plan, np.log(search.rows.class_weights))

        self._search_log, self._column_names = search.log, names
        self.C_, self.temperature_, self.basis_size_ = trial.setting.C, trial.setting.temperature, trial.space.size
        basis = trial.space.bases[0]
        self.gamma_ = basis.kernel.gamma if basis and self.kernel in ("rbf", "poly") else None
        trace.coords["feature"] = names if in_columns else [f"basis{j}" for j in range(self.basis_size_)]
        self._end_fit(self._joint_trace(trace, sigmoid_draws, svm_draws, all(fit.converged for fit in trial.fits)))
        return self

    def _check_parameters(self) -> None:
        if not callable(self.kernel):
            check_choice(NAMES, kernel=self.kernel)
        given = {name: getattr(self, name) for name in ("C", "gamma", "temperature")}
        check_positive(intercept_scale=self.intercept_scale, **{k: v for k, v in given.items() if v is not None})
        check_count(1, degree=self.degree, basis_size=1 if self.basis_size is None else self.basis_size)
        if not self.coef0 >= 0:
            raise ValueError(f"coef0 must not be negative, or the kernel is no covariance; got {self.coef0!r}.")

    def _prepare(self, X: Table, y: Table, sample_weight: Any, verified: Any) -> tuple[Search, Scaler, list[str]]:
        rows, names = self._read_training(X, y, sample_weight, verified)
        scaler = Scaler.fit(rows.Z, rows.weights) if self.standardize else Scaler.identity(len(names))
        rows = replace(rows, Z=scaler.transform(rows.Z, out=rows.Z))
        gamma = self.gamma or 1 / total_variance(rows.Z, rows.weights, centred=self.kernel != "poly")
        kernel = Kernel(self.kernel, gamma, self.degree, self.coef0)
        tune_gamma = not self.gamma and self.kernel in ("rbf", "poly")
        given = self.C, self.temperature, self.intercept_scale, self.basis_size, self.noise
        return Search(rows, kernel, tune_gamma, *given), scaler, names

    def _read_training(self, X: Table, y: Table, sample_weight: Any, verified: Any) -> tuple[Rows, list[str]]:
        self.feature_map_ = fit_map(self.feature_map, X)
        mapped = X if self.feature_map_ is None else apply_map(self.feature_map_, X)
        features = self._numbers(mapped)
        count, width = features.shape
        names = column_names(X, width) if self.feature_map_ is None else mapped_names(self.feature_map_, mapped)
        validate_data(self, X, skip_check_array=True)
        self._probe = probe_rows(X) if self.feature_map_ is not None or callable(self.kernel) else None
        if sparse.issparse(features) and (count * width < DENSE_FLOATS or width <= 100):
            features = features.toarray()
        weights = row_weights(sample_weight, count)
        self.classes_, labels = encode_labels(y, weights)
        by_class = self._class_weights(labels, weights)
        channel_for(self.noise, labels, weights)  # Refuse a bad rate before the slow part.
        rows, place = merge_rows(features, labels, weights, row_mask(verified, "verified", count), by_class)
        self._origin = Origin(place, weights.copy(), row_index(X, y))
        return rows, names

    def _class_weights(self, labels: Array, weights: Array) -> Array:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        y = self.classes_[labels]
        by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y, sample_weight=weights)
        check_positive(class_weight=by_class.min())
        return by_class

    def _require_memory(self, search: Search, in_columns: bool, plan: Plan) -> None:
        rows, size, machines = len(search.rows), search.largest_size, len(search.rows.positives)
        reported = search.rows.Z.shape[1] if in_columns else min(size, self.basis_size or 256)
        floats = rows * (1.5 * size + 20 * machines) + 8 * size**2 + 3 * plan.draws * plan.chains * machines * reported
        require_memory(floats, f"Fitting {rows} rows with {size} features", "Lower basis_size, draws or the rows.")

    def _joint_trace(self, trace: Trace, sigmoid: Draws, svms: list[Draws], ep_converged: bool) -> Trace:
        def joined(arrays: list[Array]) -> Array:
            return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=2)

        by_class, theta = ["class"] * (len(svms) > 1), joined([draws.values for draws in svms])
        stats = {name: joined([draws.stats[name] for draws in svms]) for name in svms[0].stats}
        trace.posterior = {"w": theta[..., :-1], "b": theta[..., -1]} | trace.posterior
        trace.sample_stats = stats | {f"sigmoid_{name}": values for name, values in sigmoid.stats.items()}
        trace.dims |= dict.fromkeys(["b", *stats], by_class) | {"w": [*by_class, "feature"]}
        trace.attrs = describe(self.inference, *((draws, HINGE_ADVICE) for draws in svms), (sigmoid, SIGMOID_ADVICE))
        if self.inference == "ep":
            # One chain and no statistics, so that no tool can read convergence into independent draws.
            trace.posterior = {name: trace.flat(name)[None] for name in trace.posterior}
            trace.sample_stats = {}
            if not sigmoid.shortfall:
                trace.attrs["verdict"] = NOT_MCMC if ep_converged else 'Not converged: EP did not settle. Use "mh".'
        return trace

    @property
    def search_(self) -> pd.DataFrame:
        check_is_fitted(self)
        return pd.DataFrame(self._search_log)

    @property
    def map_(self) -> dict[str, Any]:
        """The exact mode, {"w": ..., "b": ...}, shaped like one draw. It is computed on first use."""
        check_is_fitted(self)
        with running(self.n_jobs):
            modes = self._machines.reported_modes()
        return {"w": modes[0, :-1], "b": modes[0, -1]} if len(modes) == 1 else {"w": modes[:, :-1], "b": modes[:, -1]}

    def to_pymc(self, positive: Any = None) -> "pm.Model":
        """The PyMC model behind `w` and `b`. With more than two classes, name the `positive` one."""
        check_is_fitted(self)
        classes = self.classes_.tolist()
        options = classes[1:] if len(classes) == 2 else classes
        if positive not in options and (positive is not None or len(options) > 1):
            raise ValueError(f"positive must be one of {options}, got {positive!r}.")
        return self._machines.model(0 if positive is None else options.index(positive), self._trace.coords["feature"])

    def predict_pseudo_proba(self, X: Table) -> Array:
        """The hinge pseudo-likelihood, normalised over the labels and averaged over the draws. Not calibrated."""

        def of_block(Z: Table) -> Array:
            f = self._decision_draws(Z)
            proba = expit(self.C_ / self.temperature_ * (np.maximum(1 + f, 0) - np.maximum(1 - f, 0))).mean(axis=2).T
            return np.hstack([1 - proba, proba]) if len(f) == 1 else (proba + 1e-300) / (proba + 1e-300).sum(1)[:, None]

        with running(self.n_jobs):
            return self._by_blocks(self._inputs(X), of_block)

    def settings(self) -> dict[str, Any]:
        shared = super().settings()
        chosen = {"C": self.C_, "gamma": self.gamma_, "temperature": self.temperature_}
        values = {
            name: " to ".join(f"{x:.3g}" for x in sorted({np.min(value), np.max(value)}))
            + (" by column" if np.ndim(value) else "")
            + (" (chosen)" if getattr(self, name) is None else "")
            for name, value in chosen.items()
            if value is not None
        }
        sd = np.sqrt(self.temperature_)
        return shared | {
            "columns": f"{len(self._column_names)}, {'standardised' if self.standardize else 'as given'}",
            "kernel": f"{getattr(self.kernel, '__name__', self.kernel)}, {self.basis_size_} features",
            **values,
            "priors": f"w ~ Normal(0, {sd:.3g}), b ~ Normal(0, {sd * self.intercept_scale:.3g})",
        }

    @property
    def _weights_have_names(self) -> bool:
        return self._machines.in_columns

    def _numbers(self, mapped: Table) -> Table:
        return numbers(mapped, "X" if self.feature_map_ is None else "feature_map(X)")

    def _inputs(self, X: Table) -> Table:
        X = self._encoded(X)
        features = self._numbers(X if self.feature_map_ is None else apply_map(self.feature_map_, X))
        self._check_columns(X)
        return self._machines.scaler.transform(features)

    def _training_inputs(self) -> Table:
        return self._machines.rows.Z

    def _scores(self, inputs: Table) -> Array:
        mean, variance = self._machines.moments(inputs)
        return mean * shrinkage(variance)

    def _decision_draws(self, Z: Table) -> Array:
        w, b = self._trace.flat("w"), self._trace.flat("b")
        return self._machines.decision_draws(Z, w.reshape(len(w), -1, w.shape[-1]), b.reshape(len(b), -1))

    def _draws(self, inputs: Table) -> tuple[Array, Array]:
        mean, variance = self._machines.moments(inputs)
        deviations = (self._decision_draws(inputs) - mean.T[..., None]) * shrinkage(variance).T[..., None]
        scores = mean * shrinkage(variance)
        return scores, self._calibration.proba_draws(scores, deviations)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
