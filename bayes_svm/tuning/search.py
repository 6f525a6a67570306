"""Choosing C, gamma, the columns' scales and the basis by leave-one-out log loss.

The search starts wide on a sample of the rows with a small basis, then adds rows and landmarks while they pay.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array
from bayes_svm.features.basis import Basis
from bayes_svm.features.kernels import Kernel
from bayes_svm.noise import Noise
from bayes_svm.runtime import job_map, report
from bayes_svm.tuning.landmarks import column_relevance, landmark_order
from bayes_svm.tuning.rows import Rows
from bayes_svm.tuning.trial import Setting, Space, Trial, run_trial
import os
E=lambda k,v: float(os.environ.get(k,v))

FIRST_ROWS, MOST_ROWS = 1000, 20_000
FIRST_BASIS, EXACT_ROWS, LARGEST_BASIS = 128, 300, 1024
LARGEST_LINEAR = 2048
DESIGN_FLOATS = 2.6e8
COST = E('COST',0.5)
TIE = 0.25  # Log losses this close, in total, are a tie.


@dataclass
class Search:
    """Values left as None are searched; `kernel.gamma` is searched if `tune_gamma`."""

    rows: Rows
    kernel: Kernel
    tune_gamma: bool
    C: float | None
    temperature: float | None
    intercept_scale: float
    basis_size: int | None
    noise: Noise | None
    log: list[dict[str, Any]] = field(default_factory=list)

    def run(self) -> Trial:
        report("Tuning", expected=40)
        first = self.rows.head(max(FIRST_ROWS, 60 * self.rows.n_classes))
        best = self._scan(first)
        best = self._refine(best, rounds=4)
        rows = self.rows.head(MOST_ROWS)
        size = FIRST_BASIS
        if len(rows) > len(first):
            best = self._try(Space(rows, best.space.bases), best.setting.C, best)
        if len(rows) <= EXACT_ROWS:
            exact = Space(rows, [Basis.on(kernel_of(best), rows.Z)] * len(best.fits))
            return self._walk_C(self._try(exact, best.setting.C, best), 2)
        limit = min(LARGEST_BASIS, DESIGN_FLOATS // len(self.rows), len(rows))
        if len(rows) > len(first):
            best = self._refine(self._with_landmarks(best, size), rounds=2)
        while size < limit and best.missed > 1:
            size = int(min(2 * size, limit))
            grown = self._with_landmarks(best, size)
            if size <= EXACT_ROWS and grown.loss < best.loss - 2:
                grown = self._refine(grown, rounds=1)
            gain = best.loss - grown.loss
            if gain > max(0.005 * best.loss, 1):
                best = grown
            if gain < max(0.03 * best.loss, 3):
                break
        return best

    def _setting(self, C: float) -> Setting:
        return Setting(C, self.temperature or C / COST, self.intercept_scale)

    def _try(self, space: Space, C: float, near: Trial | None) -> Trial:
        trial = run_trial(space, self._setting(C), self.noise, near)
        self.log.append(dict(rows=len(space.rows), m=space.size, C=C, gamma=np.mean(kernel_of(trial).gamma), ard=np.ndim(kernel_of(trial).gamma), loss=trial.loss, missed=trial.missed))
        return trial

    def _scan(self, rows: Rows) -> Trial:
        def profile(factor):
            kernel = replace(self.kernel, gamma=self.kernel.gamma * factor)
            space = Space(rows, [Basis.on(kernel, rows.Z[:FIRST_BASIS])] * len(rows.positives))
            return self._walk_C(self._try(space, max(1, .5 / factor), None), 4)
        return min(job_map(profile, [1 / 16, 1 / 4, 1, 4, 16], 0), key=lambda t: t.loss)

    def _walk_C(self, best: Trial, factor: float) -> Trial:
        def move(trial, factor):
            C = trial.setting.C * factor
            return self._try(trial.space, C, trial) if 1e-2 < C < 1e4 else trial
        return _walk(best, move, factor)

    def _with_kernel(self, trial: Trial, kernel: Kernel) -> Trial:
        space = trial.space
        rebuilt = {id(b): Basis.on(kernel, space.rows.Z[space.landmarks[i]]) for i, b in enumerate(space.bases) if i == 0 or b is not space.bases[0]}
        new = Space(space.rows, [rebuilt[id(b)] for b in space.bases]); new.landmarks = space.landmarks
        return self._try(new, trial.setting.C, trial)

    def _with_landmarks(self, trial: Trial, size: int) -> Trial:
        rows = trial.space.rows
        landmarks = [landmark_order(fit.sites[0])[:size] for fit in trial.fits]
        new = Space(rows, [Basis.on(kernel_of(trial), rows.Z[l]) for l in landmarks]); new.landmarks = landmarks
        return self._try(new, trial.setting.C, trial)

    def _walk_gamma(self, best):
        def move(trial, factor):
            kernel = kernel_of(trial)
            return self._with_kernel(trial, replace(kernel, gamma=kernel.gamma * factor))
        return _walk(best, move, 2)

    def _refine(self, best: Trial, rounds: int) -> Trial:
        best = self._walk_gamma(best)
        scaled = best
        for _ in range(rounds):
            kernel = kernel_of(scaled)
            rel = column_relevance(scaled) ** E('POW',.5)
            t = self._with_kernel(scaled, replace(kernel, gamma=rel * np.mean(kernel.gamma) / rel.mean()))
            if t.loss > scaled.loss - 1: break
            scaled = t
        if scaled is not best:
            d = best.space.rows.Z.shape[1]
            scaled = self._walk_gamma(scaled)
            g = kernel_of(scaled).gamma
            self.ard = getattr(self,'ard',[])+[(round(best.loss - scaled.loss,1), d)]
            if best.loss - scaled.loss > (E('PEN0',2) + E('PEN',.5) * d if np.ndim(kernel_of(best).gamma)==0 else 2): best = scaled
        return self._walk_C(best, 3)

Space.landmarks = [slice(0, FIRST_BASIS)]

def kernel_of(trial):
    return trial.space.bases[0].kernel


def _walk(best: Trial, move: Callable[[Trial, float], Trial], factor: float) -> Trial:
    """Step up, or else down, while the loss falls."""
    for step in (factor, 1 / factor):
        start = best
        while (trial := move(best, step)).loss < best.loss - max(TIE,E('REL',.005)*best.loss):
            best = trial
        if best is not start:
            break
    return best
