"""Choosing C, gamma, the columns' scales and the basis by leave-one-out log loss.

The search starts wide, on a sample of the rows with a small basis. Then it adds rows and landmarks while they pay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr

from bayes_svm.arrays import Array
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import Basis, expand, linear_basis
from bayes_svm.features.kernels import Kernel
from bayes_svm.features.scaling import Scaler
from bayes_svm.models.noise import Noise
from bayes_svm.runtime.parallel import job_map
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.losses import Loss
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.tuning.relevance import column_relevance, landmark_order
from bayes_svm.tuning.trial import Trial

FIRST_ROWS, MOST_ROWS = 1000, 20_000
FIRST_BASIS, LARGEST_BASIS = 128, 1024
EXACT_ROWS, EXACT_LINEAR = 300, 2048
DESIGN_FLOATS = 2.6e8  # Caps the automatic basis, so that rows × basis size stays near 2 GB.
# The costliest trial that is repeated to adjust C and gamma, and the costliest that is run at all.
REFINING_FLOPS, GROWING_FLOPS = 1e11, 1.5e12
SMALL_JOB = 6000  # Rows × SVMs. Below this, sampling is cheap enough not to sway the choice much.
ROUGH = 0.15  # EP's tolerance while searching.
COST = 0.5, 0.3  # C / temperature without and with label noise. The log loss barely depends on it.


def _covering_cost(trial: Trial) -> float:
    """The C / temperature at which 95% intervals cover about 95% of true probabilities, in simulations.

    The more parameters the data determine, the more of the error is bias, and the wider the posterior must be.
    """
    effective_parameters = np.mean([fit.sites[0] @ fit.variance for fit in trial.fits])
    return COST[bool(trial.noise)] * float(np.clip((effective_parameters / 13 + 1e-9) ** -0.4, 0.7, 1.6))


class Candidate(NamedTuple):
    """A trial, with what is needed to move on from it. No landmarks means the exact linear basis."""

    trial: Trial
    kernel: Kernel
    landmarks: Sequence[Array] | None  # Row numbers: one set for all SVMs, or one for each.
    objective: float


@dataclass
class Search:
    """Values left as None are searched. `kernel.gamma` is the centre of the search if `tune_gamma`."""

    rows: TrainingRows
    kernel: Kernel
    tune_gamma: bool
    C: float | None
    temperature: float | None
    prior: Prior
    loss: Loss
    basis_size: int | None
    noise: Noise | None
    log: list[dict[str, Any]] = field(default_factory=list)

    def run(self) -> Trial:
        """The chosen setting, fitted closely to all the rows."""
        if self._exact_linear:
            best = None if self.C else self._search_linear()
            expansion = Expansion(self.rows, [linear_basis(self.rows.Z)] * len(self.rows.positives))
            if expansion.bases[0] is None and not sparse.issparse(self.rows.Z):
                # The design matrix holds the rows, so they need not be kept twice.
                expansion.shared = expand(None, self.rows.Z)
                expansion.rows = self.rows = replace(self.rows, Z=expansion.shared[0][:, :-1])
        else:
            best = self._search_kernel()
            size = best.trial.expansion.size
            expansion = Expansion(self.rows, [basis and basis.padded(size) for basis in best.trial.expansion.bases])
            if len(best.trial.expansion.rows) == len(self.rows):
                expansion.shared = best.trial.expansion.shared
        near = best.trial if best else None
        hyperparameters = near.hyperparameters if near else self._hyperparameters(self._first_C(self.kernel))
        if not self.temperature:
            near = near or Trial.run(expansion, hyperparameters, self.noise, None, ROUGH)
            hyperparameters = replace(hyperparameters, temperature=hyperparameters.C / _covering_cost(near))
        trial = Trial.run(expansion, hyperparameters, self.noise, near, ROUGH if self.noise else None)
        if self.noise:
            trial = Trial.run(
                replace(expansion, label_weights=trial.label_weights()), hyperparameters, self.noise, trial, None
            )
        return trial

    @property
    def _exact_linear(self) -> bool:
        return self.kernel.form == "linear" and not self.basis_size and min(self.rows.Z.shape) <= EXACT_LINEAR

    @property
    def largest_size(self) -> int:
        """The most features that the result can have."""
        if self._exact_linear:
            return min(self.rows.Z.shape)
        automatic = max(int(min(LARGEST_BASIS, DESIGN_FLOATS / len(self.rows))), FIRST_BASIS)
        return min(self.basis_size or automatic, len(self.rows))

    @property
    def _job_size(self) -> int:
        return len(self.rows) * len(self.rows.positives)

    def _search_linear(self) -> Candidate:
        rows = self.rows.head(max(MOST_ROWS, 10 * self.rows.Z.shape[1]))
        start = self.visit(rows, self.kernel, None, self._first_C(self.kernel), None)
        return self._walk_C(self._walk_C(start, 4), 2)

    def _search_kernel(self) -> Candidate:
        first, rows = self.rows.head(max(FIRST_ROWS, 60 * self.rows.n_classes)), self.rows.head(MOST_ROWS)
        limit = self.largest_size
        size = min(limit, FIRST_BASIS)
        best = self._refine(self._scan(first, size), scale_rounds=4)
        if len(rows) > len(first):
            best = self._judge(
                Expansion(rows, best.trial.expansion.bases), best.kernel, None, best.trial.hyperparameters.C, best
            )
            best = self._refine(self._with_landmarks(best, size), scale_rounds=2)
        if self.basis_size or len(rows) <= EXACT_ROWS:
            return self._with_landmarks(best, limit) if limit > size else best
        while size < limit and best.trial.truncation_error > 1 and 4 * best.trial.expansion.flops < GROWING_FLOPS:
            size = min(2 * size, limit)
            grown = self._with_landmarks(best, size)
            affordable = grown.trial.expansion.flops < REFINING_FLOPS
            if size <= 2 * FIRST_BASIS and affordable and self._gains(best, grown, 2, 0.02):
                grown = self._refine(grown, scale_rounds=1)
            # Sampling slows steeply with the basis, so on a big job a larger one must gain more.
            small_job = self._job_size < SMALL_JOB
            worth_more = self._gains(best, grown, 3, 0.005 if small_job else 0.025)
            if self._gains(best, grown, 1, 0.003 if small_job or size <= 2 * FIRST_BASIS else 0.02):
                best = grown
            if not worth_more:
                break
        return best

    def _scan(self, rows: TrainingRows, size: int) -> Candidate:
        """Try gamma on a wide grid first: a walk from one start can stall where the loss is flat."""
        visit = partial(self._visit_gamma, rows, [np.arange(min(size, len(rows)))])
        flops = 20.0 * len(rows) * size**2 * len(rows.positives)
        if not self.tune_gamma:
            return self._walk_C(visit(1)[0], 4)
        totals = np.bincount(rows.labels, rows.weights)
        guessing = totals.sum() * entr(totals / totals.sum()).sum()
        candidates: list[Candidate] = []
        for factors in ((1 / 8, 1 / 2, 2, 8), (32, 128)):
            visited = job_map(visit, factors, flops)
            candidates += [candidate for candidate, _ in visited]
            self.log += [entry for _, entry in visited]
            ranked = sorted(candidates, key=lambda candidate: candidate.objective)
            if ranked[0] is not candidates[-1] and ranked[0].trial.loss < 0.95 * guessing - 3:
                break
        close = [candidate for candidate in ranked[:2] if not self._gains(candidate, ranked[0], 3, 0.05)]
        return min((self._walk_C(candidate, 4) for candidate in close), key=lambda candidate: candidate.objective)

    def _visit_gamma(
        self, rows: TrainingRows, landmarks: list[Array], factor: float
    ) -> tuple[Candidate, dict[str, Any]]:
        """Returns its log entry, since it may run in another process."""
        alone = replace(self, log=[]) if self.tune_gamma else self
        kernel = replace(self.kernel, gamma=self.kernel.gamma * factor)
        candidate = alone.visit(rows, kernel, landmarks, self._first_C(kernel, max(1, 1 / factor)), None)
        return candidate, alone.log[-1]

    def _refine(self, best: Candidate, scale_rounds: int) -> Candidate:
        if self.tune_gamma:
            best = self._walk_gamma(best)
            if self.kernel.form == "rbf" and self.rows.Z.shape[1] > 1 and not sparse.issparse(self.rows.Z):
                best = self._fit_column_scales(best, scale_rounds)
        return self._walk_C(best, 2.5)

    def _fit_column_scales(self, best: Candidate, rounds: int) -> Candidate:
        """Give each column a gamma in proportion to the decision function's slope along it, and repeat."""
        scaled = best
        for _ in range(rounds):
            slopes = column_relevance(scaled.trial) ** 0.5 + 1e-150
            gamma = slopes * (
                self._spread @ np.broadcast_to(scaled.kernel.gamma, len(slopes)) / (self._spread @ slopes)
            )
            moved = self._move(scaled, gamma, scaled.trial.hyperparameters.C)
            if not self._gains(scaled, moved, 1):
                break
            scaled = moved
        # The scales are fitted to the rows that score them, so their first gain is flattered.
        flattery = 2 + (0 if np.ndim(best.kernel.gamma) else self.rows.Z.shape[1] / 4)
        if self._gains(best, scaled, flattery / 2, 0.02):
            scaled = self._walk_gamma(scaled)
        return scaled if self._gains(best, scaled, flattery) else best

    def _walk_C(self, start: Candidate, factor: float) -> Candidate:
        def step(candidate: Candidate, factor: float) -> Candidate:
            return self._judge(
                candidate.trial.expansion,
                candidate.kernel,
                candidate.landmarks,
                candidate.trial.hyperparameters.C * factor,
                candidate,
            )

        return start if self.C else self._walk(start, step, factor)

    def _walk_gamma(self, start: Candidate) -> Candidate:
        def step(candidate: Candidate, factor: float) -> Candidate:
            # Good settings lie along a ridge on which C falls as gamma rises.
            return self._move(
                candidate, candidate.kernel.gamma * factor, self.C or candidate.trial.hyperparameters.C / factor**0.5
            )

        return self._walk(start, step, 2)

    def _walk(self, start: Candidate, step: Callable[[Candidate, float], Candidate], factor: float) -> Candidate:
        """Step up, or else down, while that gains."""
        best = start
        for direction in (factor, 1 / factor):
            for _ in range(8):
                if not self._gains(best, moved := step(best, direction)):
                    break
                best = moved
            if best is not start:
                break
        return best

    @staticmethod
    def _gains(old: Candidate, new: Candidate, nats: float = 0.1, share: float = 0.003) -> bool:
        return old.objective - new.objective > max(nats, share * old.trial.avoidable_loss)

    def _move(self, candidate: Candidate, gamma: float | Array, C: float) -> Candidate:
        return self.visit(
            candidate.trial.expansion.rows, replace(candidate.kernel, gamma=gamma), candidate.landmarks, C, candidate
        )

    def _with_landmarks(self, candidate: Candidate, size: int) -> Candidate:
        rows = candidate.trial.expansion.rows
        fits = candidate.trial.fits if size < len(rows) else candidate.trial.fits[:1]
        landmarks = [landmark_order(fit.sites[0])[:size] for fit in fits]
        return self.visit(rows, candidate.kernel, landmarks, candidate.trial.hyperparameters.C, candidate)

    def visit(
        self, rows: TrainingRows, kernel: Kernel, landmarks: Sequence[Array] | None, C: float, near: Candidate | None
    ) -> Candidate:
        bases = [Basis.on(kernel, rows.Z[chosen]) for chosen in landmarks] if landmarks else [linear_basis(rows.Z)]
        return self._judge(Expansion(rows, bases * (len(rows.positives) // len(bases))), kernel, landmarks, C, near)

    def _judge(
        self, expansion: Expansion, kernel: Kernel, landmarks: Sequence[Array] | None, C: float, near: Candidate | None
    ) -> Candidate:
        trial = Trial.run(expansion, self._hyperparameters(C), self.noise, near and near.trial, ROUGH)
        gamma = float(np.average(np.broadcast_to(kernel.gamma, len(self._spread)), weights=self._spread))
        # A weak, heavy-tailed prior settles the choice where few rows leave the loss flat or noisy.
        surprise = np.array([np.log(C / self._first_C(kernel)) / 1.5, np.log(gamma / self.kernel.gamma / 0.7)])
        penalty = 3 * np.log1p(surprise**2 / 6).sum()
        # A large C turns the hinge into a wall, which is slow to sample, so it must earn its keep.
        penalty += 0.07 * min(self._job_size / SMALL_JOB, 1) * trial.avoidable_loss * max(surprise[0] - 2, 0)
        self.log.append(
            {
                "rows": len(expansion.rows),
                "basis_size": expansion.size,
                "C": C,
                "gamma": gamma,
                "column_scales": bool(np.ndim(kernel.gamma)),
                "temperature": trial.hyperparameters.temperature,
                "loo_log_loss": trial.loss / expansion.rows.weights.sum(),
            }
        )
        return Candidate(trial, kernel, landmarks, trial.loss + penalty)

    def _hyperparameters(self, C: float) -> Hyperparameters:
        return Hyperparameters(C, self.temperature or C / COST[bool(self.noise)], self.prior, self.loss)

    def _first_C(self, kernel: Kernel, boost: float = 1.0) -> float:
        """The given C, or one that suits the size of the kernel's values."""
        return self.C or 1.4 * boost / (float(np.median(kernel.diagonal(self.rows.Z[:64]))) or 1.0)

    @cached_property
    def _spread(self) -> Array:
        """Each column's share of the squared distance between rows."""
        head = self.rows.Z[:FIRST_ROWS]
        if sparse.issparse(head):
            return np.ones(head.shape[1])
        return Scaler.fit(head, np.ones(len(head))).scale ** 2 * (np.ptp(head, axis=0) > 0) + 1e-150
