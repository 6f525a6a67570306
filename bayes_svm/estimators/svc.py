"""`BayesianSVC`: the self-tuning SVM with a posterior."""

import warnings
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Column, Seed, Table
from bayes_svm.data.checks import first_rows, row_index
from bayes_svm.data.copies import near_copies
from bayes_svm.data.encoding import Encoder
from bayes_svm.data.preparation import training_rows
from bayes_svm.data.typical import typical_rows
from bayes_svm.data.words import holds_words
from bayes_svm.estimators.base import ReadsColumns, fitted_posterior
from bayes_svm.estimators.classifier import SigmoidClassifier
from bayes_svm.features.maps import fit_map, mapped_rows_and_names
from bayes_svm.features.reader import ColumnReader
from bayes_svm.features.text import TextMap
from bayes_svm.mcmc.chains import Plan
from bayes_svm.models.noise import Noise, channel_for
from bayes_svm.runtime.scope import running
from bayes_svm.svm.cost import LONG_SECONDS
from bayes_svm.svm.posterior import SVMPosterior
from bayes_svm.tuning.consensus import on_consensus
from bayes_svm.tuning.memory import require_memory_for
from bayes_svm.tuning.request import Request
from bayes_svm.tuning.search import best_of

if TYPE_CHECKING:
    import pymc as pm

MOST_NAMED_WEIGHTS = 20_000  # 4,000 draws of so many take 640 MB.


class BayesianSVC(ReadsColumns, SigmoidClassifier[SVMPosterior]):
    """An SVM with posterior ∝ exp(−objective / temperature), and calibrated probabilities with intervals.

    Parameters
    ----------
    kernel : "auto", which is learned from the data; "rbf", "poly", "linear", "precomputed"; or a function of two
        tables that returns their kernel matrix
    loss : "hinge", "squared_hinge", or None for the squared hinge
    feature_map : a callable or transformer, applied before standardising and before the kernel
    C, gamma : as in scikit-learn's SVC, with gamma="scale" too; None learns them. Giving either asks for the
        classical SVM: "auto" is then the RBF kernel, and a `loss` of None the hinge
    temperature : the posterior's width, which leaves its mode alone; None matches it to the data
    degree, coef0 : of the polynomial kernel (gamma x·x′ + coef0)^degree
    basis_size : how many training rows span the kernel; None grows it while that pays
    intercept_scale : the intercept's prior sd, in units of the weights' prior sd; a linear fit that chooses C
        multiplies it by √(columns / rows) if that is above 1
    standardize : whether columns are scaled to mean 0 and sd 1 first; None does so except for your own kernel
    class_weight : None, "balanced" or {label: weight}; scales each class's loss, and multiplies its odds
    noise : None, `Relabel`, `Flip`, or `Annotators` if y is a table of votes
    inference : "mh" or "nuts", which are exact; the approximation "ep"; or "auto" for "mh" wherever it is affordable
    draws, chains, tune : kept draws for each chain, chains, and warm-up steps (None: the sampler's own)
    random_state, n_jobs, progress : the seed, the cores to use, and whether slow runs show a bar

    Attributes
    ----------
    posterior_ : the fitted `SVMPosterior`; `posterior_.at(X)` gives draws of f and of the probabilities
    idata_, convergence_, verdict_, map_, label_error_proba_, classes_
    consensus_proba_, annotators_ : with `Annotators`
    loss_, C_, gamma_, temperature_, basis_size_ : the values used; `gamma_` may hold one value for each column
    coef_, intercept_ : of a linear fit
    search_ : a table of the settings that were scored on left-out rows
    """

    def __init__(
        self,
        kernel: Any = "auto",
        *,
        loss: str | None = None,
        feature_map: Any = None,
        C: float | None = None,
        gamma: float | str | None = None,
        temperature: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        basis_size: int | None = None,
        intercept_scale: float = 20.0,
        standardize: bool | None = None,
        class_weight: Any = None,
        noise: Noise | None = None,
        inference: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        tune: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progress: bool = True,
    ) -> None:
        self.kernel, self.loss, self.feature_map, self.standardize = kernel, loss, feature_map, standardize
        self.C, self.gamma, self.temperature, self.intercept_scale = C, gamma, temperature, intercept_scale
        self.degree, self.coef0, self.basis_size = degree, coef0, basis_size
        self.class_weight, self.noise = class_weight, noise
        self.inference, self.draws, self.chains, self.tune = inference, draws, chains, tune
        self.random_state, self.n_jobs, self.progress = random_state, n_jobs, progress

    def fit(
        self,
        X: Table,
        y: Column,
        sample_weight: Column | None = None,
        verified: Column | None = None,
        groups: Column | None = None,
    ) -> Self:
        """Choose the hyperparameters, sample the posterior and calibrate it.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (rows, columns); or whatever `feature_map` takes, such as texts
        y : labels of shape (rows,); with `Annotators`, votes of shape (rows, annotators)
        sample_weight : (rows,). A weight counts as that many copies of a row
        verified : (rows,) of bool. With `noise`, True marks a label that is known to be right
        groups : (rows,). Names the patient, site or other unit of each row, where rows of one unit are alike.
            Probabilities, intervals and `loo` are then for rows of new units
        """
        plan = self._begin_fit("auto", "mh", "nuts", "ep")
        request = Request(**{field.name: getattr(self, field.name) for field in fields(Request)})
        index = row_index(X, y)
        voted, y, sample_weight = self._read_votes(X, y, sample_weight, verified, plan)
        with running(self.n_jobs, self.progress):
            reads_columns = self.feature_map is None and request.form != "precomputed"
            encoder = Encoder.fit(X, baselines=request.form == "linear") if reads_columns else None
            encoded, feature_map = encoder.transform(X) if encoder else X, fit_map(self.feature_map, X)
            features, names = mapped_rows_and_names(feature_map, encoded)
            reader = ColumnReader(feature_map).fit(encoded)
            only_numbers = encoder is None or encoder.names == encoder.given_names
            words = only_numbers and request.may_take_words and holds_words(features)
            classes, rows, row_map = training_rows(
                features,
                y,
                sample_weight=sample_weight,
                class_weight=self.class_weight,
                verified=verified,
                groups=groups,
                index=index,
                words=words,
                literal_weights=self.C is not None,
            )
            del encoded, features
            channel_for(self.noise, rows.labels, rows.weights)  # Refuse a bad rate before the slow part.
            rows, scaler = request.scaled(rows, names, row_map, words)
            if groups is None and request.form != "precomputed":
                rows = replace(rows, groups=near_copies(rows))
            owners = encoder.scale_owners if encoder else np.arange(len(names))
            searches = request.searches(rows, row_map, owners, words)
            del rows  # A search may trade them for a design matrix that holds them too.
            named = request.form == "linear" and len(names) <= MOST_NAMED_WEIGHTS
            for search in searches:
                require_memory_for(search, self.inference, plan, named)
            exact = self.inference in ("mh", "nuts")
            warned = exact and _warn_if_slow(searches[0].guessed_seconds_per_draw, plan)
            search, approximate = best_of(searches)
            if voted and voted.votes.n_crowd > 1:  # With one, it would learn nothing new, and be surer of it.
                approximate = on_consensus(search, approximate, voted, row_map, plan.rng)
            if exact and not warned:
                _warn_if_slow(approximate.seconds_per_draw, plan)
            posterior = SVMPosterior.sample(
                approximate,
                self.inference,
                plan,
                reader=reader,
                scaler=scaler,
                column_names=names if named or search.budget.factorised else None,
                classes=classes,
                row_map=row_map,
                voted=voted,
                search_log=search.log,
            )
        if not isinstance(feature_map, TextMap | None) or callable(self.kernel):
            posterior.example_rows = first_rows(X)
        typical = None if words or request.form == "precomputed" else typical_rows(X, row_map.weights)
        self._end_fit(posterior, y, encoder, typical)
        posterior.complete_consensus(X)
        return self

    @property
    def loss_(self) -> str:
        return fitted_posterior(self).hyperparameters.loss.name

    @property
    def C_(self) -> float:
        return fitted_posterior(self).hyperparameters.C

    @property
    def gamma_(self) -> float | Array | None:
        kernel = fitted_posterior(self).functions.kernel
        return kernel.gamma if kernel.form in ("learned", "rbf", "poly") else None

    @property
    def temperature_(self) -> float:
        return fitted_posterior(self).hyperparameters.temperature

    @property
    def basis_size_(self) -> int:
        return fitted_posterior(self).functions.basis_size

    @property
    def coef_(self) -> Array:
        """A linear SVM's posterior mean weights on the columns, after any encoding or map, as (SVMs, columns)."""
        return fitted_posterior(self).functions.on_columns()[:, :-1]

    @property
    def intercept_(self) -> Array:
        return fitted_posterior(self).functions.on_columns()[:, -1]

    @property
    def feature_map_(self) -> Any:
        return fitted_posterior(self).reader.feature_map

    @property
    def search_(self) -> pd.DataFrame:
        return pd.DataFrame(fitted_posterior(self).search_log)

    @property
    def map_(self) -> dict[str, Any]:
        """The exact mode, {"w": ..., "b": ...}, shaped like one draw. It is computed on first use."""
        with running(self.n_jobs):
            return fitted_posterior(self).map_estimate()

    def to_pymc(self, positive: Any = None) -> "pm.Model":
        """The PyMC model behind `w` and `b`. With more than two classes, name the `positive` one."""
        options = self.classes_.tolist()[-len(self.posterior_.functions.bases) :]
        if positive not in options and (positive is not None or len(options) > 1):
            raise ValueError(f"positive must be one of {options}, got {positive!r}.")
        return self.posterior_.svm_model(0 if positive is None else options.index(positive))

    def predict_pseudo_proba(self, X: Table) -> Array:
        """The pseudo-likelihood at X, normalised over the labels, as (rows, classes). It is not calibrated."""
        with running(self.n_jobs):
            return fitted_posterior(self).at(X).pseudo_proba()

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
        posterior, sd = self.posterior_, np.sqrt(self.temperature_)
        form, columns = posterior.functions.kernel.form, len(posterior.functions.scaler.scale)
        intercept_sd = sd * posterior.hyperparameters.prior.intercept_scale
        described = {
            "groups": posterior.n_groups and f"{posterior.n_groups}, left out whole",
            "columns": f"{columns}, {'standardised' if posterior.functions.scaler.changes_most else 'as given'}",
            "loss": self.loss_.replace("_", " "),
            "kernel": f"{getattr(form, '__name__', form)}, {self.basis_size_} features",
            "learned": posterior.describe_learned(),
            **values,
            "priors": f"w ~ Normal(0, {sd:.3g}), b ~ Normal(0, {intercept_sd:.3g})",
        }
        return shared | {name: text for name, text in described.items() if text}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _warn_if_slow(seconds_per_draw: float, plan: Plan) -> bool:
    seconds = seconds_per_draw * plan.draws * plan.chains
    if slow := seconds > LONG_SECONDS:
        estimate = f"Exact sampling may take {seconds / 60:,.0f} minutes or more on one core"
        warnings.warn(f'{estimate}. inference="ep" is the fast approximation.', stacklevel=3)
    return slow
