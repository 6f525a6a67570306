"""Learning the prior's scales by the evidence. Left-out rows then size the basis, check C and set the temperature."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_svm.arrays import Array, Matrix
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis, linear_basis, padded_alike
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.scope import report
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Loss, Sites
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.temperature import understatement
from bayes_svm.tuning.budget import Budget, Stage
from bayes_svm.tuning.evidence import Evidence
from bayes_svm.tuning.scales import AMPLITUDE, GAMMA, Scales
from bayes_svm.tuning.trial import Trial

GAMMA_STARTS = (1, 8, 64)  # Fine structure gives a smooth kernel no slope to climb.
C_FACTOR, C_STEPS = 3, 2
CLEAR_GAIN = 1.0  # In total left-out log loss.
ROUGH = 0.15  # EP's tolerance while searching.


@dataclass
class Search:
    """C and the temperature are chosen if None."""

    rows: TrainingRows
    scales: Scales
    C: float | None
    temperature: float | None
    prior: Prior
    loss: Loss
    budget: Budget
    noise: Noise | None
    log: list[dict[str, Any]] = field(default_factory=list)
    group_effect: float = 1.0  # How many rows of a group tell as much as one independent row, as far as is known.

    def run(self) -> Trial:
        """The chosen setting, fitted closely to all the rows."""
        position, near = np.zeros(len(self.scales.sds)), None
        for stage in self.budget.stages if self.scales.sds.any() else ():
            position, near = self._climb(stage, position, near)
            if self.rows.groups is not None:
                self.group_effect = max(self.group_effect * understatement(near.fits), 1)
        if not self.budget.exact_linear:
            near = self._grow_basis(position, near)
        if near and self.C is None:
            position, near = self._check_C(position, near)
        expansion = near.expansion.with_rows(self.rows) if near and not self.budget.exact_linear else None
        expansion = expansion or Expansion.linear(self.rows)
        self.rows = expansion.rows
        if self.temperature:
            temperature, near = self.temperature, None  # The search's fits may be far from this temperature's.
        else:
            if near is None or self.rows.groups is not None:  # A sample of the rows has smaller groups.
                near = self._try(expansion, position, near)
            temperature = self._hyperparameters(position).temperature * understatement(near.fits)
        hyperparameters = replace(self._hyperparameters(position), temperature=temperature)
        trial = Trial.run(expansion, hyperparameters, self.noise, near, ROUGH if self.noise else None)
        if self.noise:
            doubted = replace(expansion, label_weights=trial.label_weights())
            trial = Trial.run(doubted, hyperparameters, self.noise, trial, None)
        return trial

    def _hyperparameters(self, position: Array) -> Hyperparameters:
        """At the temperature that makes each independent observation count about as it would in a likelihood."""
        cost = self.loss.typical_cost / (self.rows.observation_weight * self.group_effect)
        C = self.C or cost * self.scales.amplitude_at(position)
        return Hyperparameters(C, C / cost, self.prior, self.loss)

    def _climb(self, stage: Stage, position: Array, near: Trial | None) -> tuple[Array, Trial]:
        rows, scales = self.rows.head(stage.rows), self.scales
        if near is None:
            first = self._hyperparameters(position).cost * rows.loss_weights
            sites, landmarks = [(first, first)] * len(rows.positives), rows.Z[: stage.landmarks]
        else:
            near = self._with_rows(near, rows, position)
            sites, landmarks = [fit.sites for fit in near.fits], rows.Z[_landmark_order(near.fits)[: stage.landmarks]]
        fixed = None if scales.kernel_is_free else self._on_landmarks(rows, landmarks, position)

        def evidence(at: Array) -> Evidence:
            if fixed:
                return Evidence.of(fixed, self._hyperparameters(at), sites)
            return Evidence.of_kernel(rows, Basis.on(scales.kernel_at(at), landmarks), self._hyperparameters(at), sites)

        def gradient(at: Array) -> Array:
            """EP takes one sweep for each of the optimiser's steps, so the two settle together."""
            nonlocal sites
            here = evidence(at)
            sites = here.next_sites()
            report("Tuning", done=1)
            return scales.gradient(here.amplitude_gradient(), here.kernel_gradient())

        if near is None and not fixed:
            starts = [scales.moved(position, GAMMA, factor) for factor in GAMMA_STARTS]
            position = max(starts, key=lambda start: evidence(start).value + scales.log_prior(start))
        report("Tuning", expected=stage.steps)
        position = scales.climb(position, gradient, stage.steps)
        return position, self._try(fixed or self._on_landmarks(rows, landmarks, position), position, sites)

    def _grow_basis(self, position: Array, near: Trial | None) -> Trial:
        """The smallest basis that no larger one beats by enough to pay for itself."""
        kernel, rows, best = self.scales.kernel_at(position), self.rows.head(self.budget.sizing_rows), None
        near = near or self._try(
            self._on_landmarks(rows, rows.Z[: self.budget.stages[0].landmarks], position), position
        )
        near = self._with_rows(near, rows, position)
        for size in self.budget.basis_sizes:
            if size < len(rows):
                bases = padded_alike([Basis.on(kernel, rows.Z[_landmark_order([fit])[:size]]) for fit in near.fits])
                near = self._try(Expansion(rows, bases), position, near)
            else:
                near = self._try(self._on_landmarks(rows, rows.Z, position), position, near)
            best = best or near
            if best.loss - near.loss > self.budget.price(best.expansion.size, size, best.avoidable_loss):
                best = near
            if near.truncation_error < CLEAR_GAIN or (best is not near and not self.budget.looks_past(size)):
                break
        return best or near

    def _check_C(self, position: Array, start: Trial) -> tuple[Array, Trial]:
        """The evidence trusts the model and saw a smaller basis, so C moves on while left-out rows clearly gain."""
        best = start
        for factor in (C_FACTOR, 1 / C_FACTOR):
            for _ in range(C_STEPS if best is start else 0):
                moved = self.scales.moved(position, AMPLITUDE, factor)
                if best.loss - (trial := self._try(best.expansion, moved, best)).loss < CLEAR_GAIN:
                    break
                position, best = moved, trial
        return position, best

    def _on_landmarks(self, rows: TrainingRows, landmarks: Matrix, position: Array) -> Expansion:
        basis = (
            linear_basis(rows.Z) if self.budget.exact_linear else Basis.on(self.scales.kernel_at(position), landmarks)
        )
        return Expansion(rows, [basis] * len(rows.positives))

    def _with_rows(self, near: Trial, rows: TrainingRows, position: Array) -> Trial:
        same = len(rows) == len(near.expansion.rows)
        return near if same else self._try(near.expansion.with_rows(rows), position, near)

    def _try(self, expansion: Expansion, position: Array, start: Trial | Sequence[Sites] | None = None) -> Trial:
        trial = Trial.run(expansion, self._hyperparameters(position), self.noise, start, ROUGH)
        gamma = self.scales.kernel_at(position).gamma
        self.log.append(
            {
                "rows": len(expansion.rows),
                "basis_size": expansion.size,
                "C": trial.hyperparameters.C,
                "gamma": float(np.mean(gamma)),
                "column_scales": bool(np.ndim(gamma)),
                "temperature": trial.hyperparameters.temperature,
                "loo_log_loss": trial.loss / trial.density.weights.sum(),
            }
        )
        return trial


def _landmark_order(fits: Sequence[Approximation]) -> Array:
    """Rows drawn without replacement, the support vectors most readily, since the mean is a sum over those.

    An even share keeps the rest of the data in view. The draw is fixed, so the basis needs no seed.
    """
    pull = np.sum([np.abs(fit.forces) for fit in fits], axis=0) ** 1.5
    return np.argsort(np.random.default_rng(0).exponential(size=len(pull)) / (pull + 0.2 * pull.mean() + 1e-300))
