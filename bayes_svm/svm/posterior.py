"""`SVMPosterior`: the fitted SVMs, with the sigmoid that turns their decision values into probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, squared_norms
from bayes_svm.calibration.annotators.voted import Voted
from bayes_svm.calibration.link import Link
from bayes_svm.calibration.posterior import ClassifierPosterior, ScoredRows
from bayes_svm.data.training import RowMap, TrainingRows
from bayes_svm.features.columns import Columns
from bayes_svm.features.learned import LearnedKernel
from bayes_svm.features.reader import ColumnReader
from bayes_svm.features.scaling import Scaler
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.convergence import Convergence, Verdict
from bayes_svm.mcmc.trace import Trace
from bayes_svm.posterior import Checks
from bayes_svm.svm.cost import AFFORDABLE_SECONDS
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.fitting import ADVICE, ApproximateSVMs
from bayes_svm.svm.functions import DecisionFunctions
from bayes_svm.svm.mode import ModeNotFoundError
from bayes_svm.svm.prediction import SVMPrediction
from bayes_svm.svm.problem import Hyperparameters
from bayes_svm.svm.sparse.expansion import SparseExpansion
from bayes_svm.svm.sparse.fitting import sample_sparse_svms

if TYPE_CHECKING:
    import pymc as pm

NAMED_COLUMNS = 8  # They fit on a line or two.
NOT_MCMC = Verdict(
    Convergence.APPROXIMATE,
    "The draws are independent samples from an approximation (EP), so R-hat and ESS do not apply.",
)


@dataclass(frozen=True)
class SVMRows(ScoredRows):
    rows: TrainingRows
    label_weights: Array | float

    @property
    def groups(self) -> Array | None:
        return self.rows.groups


@dataclass(kw_only=True, eq=False, repr=False)
class SVMPosterior(ClassifierPosterior[SVMRows]):
    reader: ColumnReader
    functions: DecisionFunctions
    link: Link
    hyperparameters: Hyperparameters
    search_log: list[dict[str, Any]]
    n_groups: int | None  # Given, or found as near copies.

    @classmethod
    def sample(
        cls,
        approximate: ApproximateSVMs,
        inference: str,
        plan: Plan,
        *,
        reader: ColumnReader,
        scaler: Scaler,
        column_names: list[str] | None,
        classes: Array,
        row_map: RowMap,
        voted: Voted | None,
        search_log: list[dict[str, Any]],
    ) -> SVMPosterior:
        """Given the `column_names` of a linear SVM, its weights are reported on those columns."""
        expansion, hyperparameters = approximate.expansion, approximate.hyperparameters
        verdict = NOT_MCMC
        if inference == "auto":
            seconds = approximate.seconds_per_draw * plan.draws * plan.chains
            inference = "mh" if seconds <= AFFORDABLE_SECONDS / len(approximate.fits) else "ep"
            reason = f' Exact sampling would take about {seconds:,.0f} s on one core; inference="mh" asks for it.'
            verdict = verdict._replace(text=verdict.text + reason)
        if isinstance(expansion, SparseExpansion) and column_names:
            sampled = sample_sparse_svms(approximate, inference, plan, scaler, column_names, classes)
        else:
            sampled = approximate.sample(inference, plan, scaler, column_names)
        link, density = approximate.linked_density(sampled.scores)
        training = SVMRows(density, row_map, expansion.rows, expansion.label_weights, voted=voted)
        fields = training.calibrated(classes, approximate.noise, inference, plan, expansion.rows.class_weights)
        trace = joint_trace(sampled.draws, sampled.features, sampled.functions.keeps_every_weight, fields["trace"])
        if inference == "ep":
            settled = all(fit.converged for fit in approximate.fits)
            trace = _as_independent(trace, verdict if settled else Verdict.failure('EP did not settle. Use "mh".'))
        fields["trace"] = trace
        return cls(
            **fields,
            reader=reader,
            functions=sampled.functions,
            link=link,
            hyperparameters=hyperparameters,
            search_log=search_log,
            n_groups=None if training.groups is None else len(np.unique(training.groups)),
        )

    def at(self, X: Table) -> SVMPrediction:
        """The posterior at new rows, given as they are to `predict`."""
        return SVMPrediction(self, self.functions.scaler.transform(self.reader(self.encoded(X))))

    def at_training_rows(self, rows: Array | slice = slice(None)) -> SVMPrediction:
        return SVMPrediction(self, self.training_for("Prediction at the training rows").rows.Z[rows])

    @property
    def has_named_weights(self) -> bool:
        return self.functions.in_columns

    def describe_learned(self) -> str | None:
        """Each of the user's columns' share of the learned kernel's distance between rows."""
        basis = self.functions.bases[0]
        if basis is None or not isinstance(basis.kernel, LearnedKernel):
            return None
        smooth, rough = distances = basis.kernel.mean_distances(basis.landmarks)
        names = [f"{'phi' if self.reader.feature_map else 'x'}{j}" for j in range(len(rough))]
        if self.encoder:
            names = [column.name for column in self.encoder.columns for _ in column.names]
        total = distances.sum() or 1.0
        shares = pd.Series(smooth + rough).groupby(np.array(names)).sum().nlargest(NAMED_COLUMNS) / total
        listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
        return f"{listed} of the distance between rows, {rough.sum() / total:.0%} of which is in ranks"

    @cached_property
    def patterns(self) -> list[Array]:
        """The draws, as `DecisionFunctions.loadings` combines them."""
        return list(self.functions.patterns(*self._weights))

    @property
    def _weights(self) -> tuple[Array, Array]:
        """w as (draws, SVMs, features), and b as (draws, SVMs)."""
        w, b = self.trace.flat("w"), self.trace.flat("b")
        return w.reshape(len(w), b[0].size, -1), b.reshape(len(b), -1)

    @cached_property
    def modes(self) -> Array:
        """Each SVM's exact mode (w, b), in the form that is reported."""
        if self.training is None:  # A file holds the mode unless it could not be found.
            raise ModeNotFoundError
        functions, expansion, modes = self.functions, self._expansion(self.training), []
        for k, basis in enumerate(functions.bases):
            mode = expansion.mode(k, self.hyperparameters)
            columns = Columns(functions.scaler, basis, functions.temperature)
            modes.append(columns.from_sampled(mode[None])[0] if functions.in_columns else mode)
        return np.array(modes)

    def map_estimate(self) -> dict[str, Any]:
        theta = self.modes.reshape(*self.trace.posterior["b"].shape[2:], -1)
        return {"w": theta[..., :-1], "b": theta[..., -1][()]}

    def notes(self) -> list[str]:
        return super().notes() + self.functions.notes()

    def checks(self, chosen: Array, rng: np.random.Generator) -> Checks:
        """The weights have a prior, and their pseudo-likelihood is shared out evenly among the rows.

        Less its mean, that leaves each row's own term as it was. Power-scaling, which sums the rows, feels it in full.
        """
        checks, functions, (w, b) = super().checks(chosen, rng), self.functions, self._weights
        scales = np.sqrt(functions.temperature) * self.hyperparameters.prior.scales(w.shape[2])
        normals = scales * rng.standard_normal((*b.shape, len(scales)))
        drawn = zip("wb", functions.as_reported(normals[..., :-1], normals[..., -1]), strict=True)
        checks.prior = {name: x.reshape(self.trace.flat(name).shape) for name, x in drawn} | checks.prior
        if functions.keeps_every_weight:
            total, checks.log_prior["svm"] = self._log_likelihood_and_prior(scales)
            checks.log_likelihood += ((total - total.mean()) / len(chosen))[:, None]
        return checks

    def _log_likelihood_and_prior(self, scales: Array) -> Array:
        """Of all the SVMs together, at each draw."""
        functions, (w, b), expansion = self.functions, self._weights, self._expansion(self.training_for("to_arviz"))
        totals = np.zeros((2, len(w)))
        for k, basis in enumerate(functions.bases):
            theta = standard = np.column_stack([w[:, k], b[:, k]])
            if functions.in_columns:
                standard = Columns(functions.scaler, None, functions.temperature).to_sampled(theta)
                theta = Columns(functions.scaler, basis, functions.temperature).to_sampled(theta)
            totals[0] += expansion.problem(k, self.hyperparameters)[0].log_likelihoods(theta)
            totals[1] -= squared_norms(standard / scales) / 2
        return totals

    def svm_model(self, k: int) -> "pm.Model":
        """The PyMC model of SVM k, over the weights as they are reported."""
        scaler = self.functions.scaler if self.functions.in_columns else None
        names = self.trace.coords["feature"] if self.functions.keeps_every_weight else None
        return self._expansion(self.training_for("to_pymc")).to_pymc(k, self.hyperparameters, names, scaler)

    def _expansion(self, training: SVMRows) -> Expansion:
        kind = Expansion if self.functions.keeps_every_weight else SparseExpansion
        return kind(training.rows, self.functions.bases, training.label_weights)


def joint_trace(svms: Sequence[Draws], feature_names: list[str], same_features: bool, sigmoid: Trace) -> Trace:
    def joined(arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=2)

    by_class, theta = ["class"] * (len(svms) > 1), joined([draws.values for draws in svms])
    stats = {name: joined([draws.stats[name] for draws in svms]) for name in svms[0].stats}
    w, w_dims = theta[..., :-1], [*by_class, "feature"]
    if not same_features:
        w, w_dims = w.reshape(*w.shape[:2], -1), ["feature"]
    return Trace(
        {"w": w, "b": theta[..., -1]} | sigmoid.posterior,
        stats | {f"sigmoid_{name}": values for name, values in sigmoid.sample_stats.items()},
        sigmoid.inference,
        next((draws.verdict(ADVICE) for draws in svms if draws.shortfall), sigmoid.verdict),
        max(sigmoid.thinning, *(draws.thinning for draws in svms)),
        sigmoid.dims | dict.fromkeys(["b", *stats], by_class) | {"w": w_dims},
        sigmoid.coords | {"feature": feature_names},
    )


def _as_independent(trace: Trace, verdict: Verdict) -> Trace:
    """One chain and no statistics, so that no tool can read convergence into independent draws."""
    posterior = {name: trace.flat(name)[None] for name in trace.posterior}
    return replace(
        trace, posterior=posterior, sample_stats={}, verdict=trace.verdict if trace.verdict.failed else verdict
    )
