"""Learning the prior's scales by the evidence. Left-out rows check them, size the basis and set the temperature."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_svm.arrays import TINY, Array, Matrix
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis, linear_basis, padded_alike
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.scope import report
from bayes_svm.svm.cost import guessed_seconds_per_draw
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Loss, SquaredHinge
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.sparse.expansion import SparseExpansion
from bayes_svm.svm.temperature import understatement
from bayes_svm.tuning.budget import Budget, Stage
from bayes_svm.tuning.evidence import Evidence, KernelExpansion
from bayes_svm.tuning.scales import AMPLITUDE, GAMMA, ROUGHNESS, Scales
from bayes_svm.tuning.trial import Start, Trial

GAMMA_STARTS = (1, 8, 64)  # Fine structure gives a smooth kernel no slope to climb.
# The evidence fits f to the labels, though only its image under the sigmoid need fit them: a smoother f often does.
SMOOTHING = [{AMPLITUDE: 2, GAMMA: 1 / 4, ROUGHNESS: 1 / 8}]
C_MOVES = [{AMPLITUDE: 3.0}, {AMPLITUDE: 1 / 3}]  # The evidence saw a smaller basis than the final one.
SMOOTHING_STEPS, C_STEPS = 3, 8  # The longest walks. Each step costs a fit.
CLEAR_GAIN = 1.0  # In total left-out log loss.
# EP's tolerances. A rough fit flatters whichever setting came last, by more than neighbouring ones differ.
ROUGH, CLOSE = 0.15, 0.05
PULL_POWER, EVEN_SHARE = 1.5, 0.2  # How much landmarks favour the support vectors; see `_landmark_order`.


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
    tolerance: float = ROUGH

    def run(self) -> Trial:
        """The chosen setting, fitted closely to all the rows."""
        position, near = np.zeros(len(self.scales.sds)), None
        # Halfway between what it would be if the columns explained all that a group shares, and none of it.
        self.group_effect = np.sqrt(self.rows.greatest_group_effect)
        for stage in self.budget.stages if self.scales.sds.any() else ():
            if self.budget.factorised:  # EP is so quick there that left-out rows alone can choose C.
                near = self._try(self._on_all_rows(near), position, near)
            else:
                position, near = self._climb(stage, position, near)
            if self.rows.groups is not None:
                self.group_effect = max(self.group_effect * understatement(near.fits), 1)
        if not self.budget.exact_linear:
            near = self._grow_basis(position, near)
        if near and self.scales.sds.any() and not self.budget.factorised:  # Sparse EP stops closer as it is.
            self.tolerance = CLOSE
            near = self._try(near.expansion, position, near)
        if near and self.scales.kernel_is_free:
            position, near = self._walk(position, near, SMOOTHING, SMOOTHING_STEPS, gain=0)
        if near and self.C is None:
            position, near = self._walk(position, near, C_MOVES, C_STEPS, CLEAR_GAIN)
        expansion = self._on_all_rows(near)
        self.rows = expansion.rows
        if self.temperature:
            temperature, near = self.temperature, None  # The search's fits may be far from this temperature's.
        else:
            if near is None or self.rows.groups is not None:  # A sample of the rows has smaller groups.
                near = self._try(expansion, position, near)
            temperature = self._hyperparameters(position).temperature * understatement(near.fits)
        hyperparameters = replace(self._hyperparameters(position), temperature=temperature)
        start = near.as_start if near else Start()
        trial = Trial.run(expansion, hyperparameters, self.noise, start, ROUGH if self.noise else None)
        if self.noise:
            doubted = replace(expansion, label_weights=trial.label_weights())
            trial = Trial.run(doubted, hyperparameters, self.noise, trial.as_start, None)
        return trial

    @property
    def non_zeros(self) -> int | None:
        """Of the design, if it is sparse."""
        return self.rows.Z.size if self.budget.factorised else None

    @property
    def guessed_seconds_per_draw(self) -> float:
        sizes = [self.budget.columns] if self.budget.factorised else self.budget.basis_sizes
        return self.budget.svms * guessed_seconds_per_draw(len(self.rows), sizes[:2][-1], self.non_zeros)

    def _on_all_rows(self, near: Trial | None) -> Expansion:
        if self.budget.factorised:
            return near.expansion if near else SparseExpansion.linear(self.rows)
        if near is None or self.budget.exact_linear:
            return Expansion.linear(self.rows)
        return near.expansion.with_rows(self.rows)

    def _hyperparameters(self, position: Array) -> Hyperparameters:
        """At the temperature that makes each independent observation count about as it would in a likelihood."""
        cost = self.loss.typical_cost / (self.rows.observation_weight * self.group_effect)
        C = self.C or cost * self.scales.amplitude_at(position)
        return Hyperparameters(C, C / cost, self.prior, self.loss)

    def _climb(self, stage: Stage, position: Array, near: Trial | None) -> tuple[Array, Trial]:
        rows, scales = self.rows.head(stage.rows), self.scales
        if near is None:
            first = self._hyperparameters(position).cost * rows.loss_weights
            sites, landmarks = [(first, first)] * len(rows.positives), np.arange(len(rows))[: stage.landmarks]
        else:
            near = self._with_rows(near, rows, position)
            sites, landmarks = [fit.sites for fit in near.fits], _landmark_order(near.fits)[: stage.landmarks]
        fixed = None if scales.kernel_is_free else self._on_landmarks(rows, rows.Z[landmarks], position)

        def evidence(at: Array) -> Evidence:
            # The hinge's best f is a step, which would teach the kernel nothing of the probabilities.
            hyperparameters = replace(self._hyperparameters(at), loss=SquaredHinge())
            return Evidence.of(fixed or KernelExpansion(rows, scales.kernel_at(at), landmarks), hyperparameters, sites)

        def gradient(at: Array) -> Array:
            """EP takes one sweep for each of the optimiser's steps, so the two settle together."""
            nonlocal sites
            here = evidence(at)
            sites = here.next_sites()
            report("Tuning", done=1)
            return scales.gradient(here.amplitude_gradient(), here.kernel_gradient())

        if near is None and not fixed:
            starts = [scales.moved(position, {GAMMA: factor}) for factor in GAMMA_STARTS]
            position = max(starts, key=lambda start: evidence(start).value + scales.log_prior(start))
        report("Tuning", expected=stage.steps)
        position = scales.climb(position, gradient, stage.steps)
        if near is None:  # Later stages have the rows to tell the columns apart.
            position = scales.pooled(position, gradient)
        return position, self._try(
            fixed or self._on_landmarks(rows, rows.Z[landmarks], position), position, Start(sites)
        )

    def _grow_basis(self, position: Array, near: Trial | None) -> Trial:
        """The smallest basis that no larger one beats by enough to pay for itself."""
        kernel, rows = self.scales.kernel_at(position), self.rows.head(self.budget.sizing_rows)
        near = near or self._try(
            self._on_landmarks(rows, rows.Z[: self.budget.stages[0].landmarks], position), position
        )
        best = near = self._with_rows(near, rows, position)
        for size in self.budget.basis_sizes:
            if size < len(rows):
                bases = padded_alike([Basis.on(kernel, rows.Z[_landmark_order([fit])[:size]]) for fit in near.fits])
                near = self._try(Expansion(rows, bases), position, near)
            else:
                near = self._try(self._on_landmarks(rows, rows.Z, position), position, near)
            is_first = size == self.budget.basis_sizes[0]
            if is_first or best.loss - near.loss > self.budget.price(best.expansion.size, size, best.avoidable_loss):
                best = near
            if near.truncation_error < CLEAR_GAIN or (best is not near and not self.budget.looks_past(size)):
                break
        return best

    def _walk(
        self, position: Array, start: Trial, moves: Sequence[dict[int, float]], steps: int, gain: float
    ) -> tuple[Array, Trial]:
        """Repeat the first of the `moves` that lowers the left-out loss by `gain`, while it does."""
        best = start
        for move in moves:
            for _ in range(steps if best is start else 0):
                moved, expansion = self.scales.moved(position, move), best.expansion
                if GAMMA in move:
                    expansion = expansion.with_kernel(self.scales.kernel_at(moved))
                if best.loss - (trial := self._try(expansion, moved, best)).loss < gain:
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

    def _try(self, expansion: Expansion, position: Array, near: Trial | Start | None = None) -> Trial:
        start = near.as_start if isinstance(near, Trial) else near or Start()
        trial = Trial.run(expansion, self._hyperparameters(position), self.noise, start, self.tolerance)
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


def best_of(searches: Sequence[Search]) -> tuple[Search, Trial]:
    """The first search, unless a later one predicts left-out rows clearly better."""
    best, trial = searches[0], searches[0].run()
    for search in searches[1:]:
        rival = search.run()
        gains = (trial.losses - rival.losses) * rival.density.weights
        if gains.sum() > max(np.linalg.norm(gains - gains.mean()), CLEAR_GAIN):
            best, trial = search, rival
    return best, trial


def _landmark_order(fits: Sequence[Approximation]) -> Array:
    """Rows drawn without replacement, the support vectors most readily, since the mean is a sum over those.

    An even share keeps the rest of the data in view. The draw is fixed, so the basis needs no seed.
    """
    pull = np.sum([np.abs(fit.forces) for fit in fits], axis=0) ** PULL_POWER
    odds = pull + EVEN_SHARE * pull.mean() + TINY
    return np.argsort(np.random.default_rng(0).exponential(size=len(odds)) / odds)
