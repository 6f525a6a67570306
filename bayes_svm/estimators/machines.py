"""The fitted SVMs behind `BayesianSVC`: one for two classes, and otherwise one for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_svm.arrays import Array, Table, dense, even_normals, row_blocks, squared_norms
from bayes_svm.diagnostics import find_shortfall
from bayes_svm.features.basis import Basis, expand
from bayes_svm.features.columns import Columns
from bayes_svm.features.scaling import Scaler
from bayes_svm.inference.chains import Draws, Plan
from bayes_svm.inference.hinge.mode import find_mode
from bayes_svm.inference.linalg import sample_moments
from bayes_svm.inference.sigmoid.density import Sigmoid
from bayes_svm.runtime import job_map, thread_map
from bayes_svm.tuning.rows import Rows
from bayes_svm.tuning.trial import Setting, Space, Trial, loo_scores

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class Machines:
    """`in_columns` says whether weights are reported on the user's columns or on the basis functions."""

    rows: Rows
    trust: Array | float
    scaler: Scaler
    bases: Sequence[Basis | None]
    setting: Setting
    in_columns: bool
    means: Sequence[Array] = ()  # Of θ, as it is sampled.
    roots: Sequence[Array] = ()  # Its covariance is root·rootᵀ.

    @classmethod
    def sample(
        cls, trial: Trial, scaler: Scaler, in_columns: bool, inference: str, plan: Plan
    ) -> tuple["Machines", list[Draws], Sigmoid]:
        """Also gives the draws, and the sigmoid on the leave-one-out scores."""
        space = trial.space
        machines = cls(space.rows, space.trust, scaler, space.bases, trial.setting, in_columns)
        tasks = list(enumerate(plan.split(len(space.bases))))
        flops = 0 if inference == "nuts" else 1e4 * len(space.rows) * space.size
        results = job_map(partial(machines._sample_one, trial, inference), tasks, flops)
        draws, means, roots, scores = map(list, zip(*results, strict=True))
        return replace(machines, means=means, roots=roots), draws, replace(trial, scores=scores).sigmoid

    def _sample_one(self, trial: Trial, inference: str, task: tuple[int, Plan]) -> tuple[Draws, Array, Array, Array]:
        machine, plan = task
        fit, columns = trial.fits[machine], self._columns(machine)
        to_reported = columns.from_sampled if columns else lambda theta, rng: theta
        if inference == "ep":

            def independent(rng: np.random.Generator) -> Array:
                return to_reported(fit.mean + rng.standard_normal((plan.draws, len(fit.mean))) @ fit.root.T, rng)

            draws = Draws(np.array(thread_map(independent, plan.streams())), {})
            return draws, fit.mean, fit.root, trial.scores[machine]
        problem, residual = trial.space.problem(machine, self.setting)
        if inference == "nuts":
            from bayes_svm.inference.nuts import nuts_draws

            draws = nuts_draws(self._sampled_model(machine), plan, ["w", "b"])
            values = np.array([to_reported(chain, plan.rng) for chain in draws.values])
            draws = replace(draws, values=values, shortfall=draws.shortfall or find_shortfall(values))
        else:
            from bayes_svm.inference.hinge.sampler import sample_hinge

            draws = sample_hinge(problem, fit, plan, to_reported)
        theta = draws.values.reshape(-1, draws.values.shape[-1])
        moments = sample_moments(columns.to_sampled(theta) if columns else theta)
        return draws, *moments, loo_scores(problem, fit, residual, moments)

    def _columns(self, machine: int) -> Columns | None:
        return Columns(self.scaler, self.bases[machine], self.setting.temperature) if self.in_columns else None

    def moments(self, Z: Table) -> tuple[Array, Array]:
        """The posterior mean and variance of each decision value, as (rows, SVMs)."""
        mean, variance = np.empty((2, Z.shape[0], len(self.bases)))

        def fill(block: slice) -> None:
            for k, (design, residual) in enumerate(self._designs(Z[block])):
                mean[block, k] = design @ self.means[k]
                variance[block, k] = squared_norms(design @ self.roots[k]) + self.setting.temperature * residual

        thread_map(fill, row_blocks(Z.shape[0], len(self.means[0])))
        return mean, variance

    def _designs(self, Z: Table) -> list[tuple[Array, Array]]:
        distinct = {id(basis): basis for basis in self.bases}
        designs = {key: expand(basis, Z) for key, basis in distinct.items()}
        return [designs[id(basis)] for basis in self.bases]

    def decision_draws(self, Z: Table, w: Array, b: Array) -> Array:
        """(SVMs, rows, draws), from reported draws w (draws, SVMs, features) and b (draws, SVMs)."""
        if self.in_columns:
            X = self.scaler.invert(Z)
            return np.array([X @ w[:, k].T + b[:, k] for k in range(len(self.bases))])
        # What the basis leaves out is untouched by the data, so it keeps its prior.
        prior = [np.sqrt(self.setting.temperature) * even_normals(len(b), k) for k in range(len(self.bases))]
        return np.array(
            [
                design[:, :-1] @ w[:, k].T + b[:, k] + np.sqrt(residual)[:, None] * prior[k]
                for k, (design, residual) in enumerate(self._designs(Z))
            ]
        )

    @cached_property
    def modes(self) -> Array:
        """Each SVM's exact mode, as it is sampled."""
        space = Space(self.rows, self.bases, self.trust)
        return np.array([find_mode(space.problem(k, self.setting)[0]) for k in range(len(self.bases))])

    def reported_modes(self) -> Array:
        columns = [self._columns(k) for k in range(len(self.bases))]
        return np.array([c.from_sampled(m[None])[0] if c else m for c, m in zip(columns, self.modes, strict=True)])

    def mode_values(self, Z: Table) -> Array:
        """The decision values at the modes, as (rows, SVMs)."""
        return np.column_stack([design @ mode for (design, _), mode in zip(self._designs(Z), self.modes, strict=True)])

    def model(self, machine: int, names: Sequence[str]) -> "pm.Model":
        """The PyMC model of one SVM, over the weights as they are reported."""
        if not self.in_columns:
            return self._sampled_model(machine, names)
        return self._model(machine, pd.DataFrame(dense(self.scaler.invert(self.rows.Z)), columns=names), self.scaler)

    def _sampled_model(self, machine: int, names: Sequence[str] | None = None) -> "pm.Model":
        features = expand(self.bases[machine], self.rows.Z)[0][:, :-1]
        return self._model(machine, pd.DataFrame(features, columns=names), None)

    def _model(self, machine: int, features: pd.DataFrame, scaler: Scaler | None) -> "pm.Model":
        from bayes_svm import models

        signs, weights = self.rows.signs(self.rows.positives[machine]), self.rows.hinge_weights * self.trust
        return models.svm(features, signs, sample_weight=weights, scaler=scaler, **vars(self.setting))
