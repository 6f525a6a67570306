"""Proposals for `MarkovChain`: a random walk, or the user's own."""

from collections.abc import Callable

import numpy as np

from bayes_svm.arrays import TINY_SD, Array
from bayes_svm.mcmc.adaptation import ENOUGH_MOVES, LEAST_MOVES, count_moves, matrix_power, window_ends
from bayes_svm.mcmc.metropolis import State, Target

type UserProposal = Callable[[Array, np.random.Generator], tuple[Array, float]]

ACCEPTANCE_GOAL = 0.3  # Between the best for one parameter and for many.
GAIN, COOLING = 2, 0.6  # The step's logarithm follows the acceptance by GAIN / moves^COOLING: Robbins-Monro.


class Custom:
    """Wraps `function(position, rng) -> (candidate, log q(position | candidate) − log q(candidate | position))`."""

    def __init__(self, function: UserProposal) -> None:
        self.function = function

    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        candidate, log_ratio = self.function(state.position.copy(), rng)
        if np.shape(candidate) != state.position.shape:
            raise ValueError(f"proposal returned shape {np.shape(candidate)}, not {state.position.shape}.")
        return target(np.array(candidate, dtype=float)), float(log_ratio)

    def adapt(self, state: State, acceptance: float) -> None:
        """A user's proposal stays as given."""


class RandomWalk:
    """x′ ~ Normal(x, step² Σ), which is symmetric. Warm-up learns the step, and Σ over windows that grow."""

    def __init__(self, size: int, tune: int) -> None:
        self.root: Array = np.ones(size)  # Σ is root·rootᵀ; a vector stands for a diagonal matrix.
        self.step = 0.5 / np.sqrt(size)
        self.seen = self.since_reshape = 0
        self.window: list[Array] = []
        self.window_ends = window_ends(tune)

    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        normal = self.step * rng.standard_normal(len(self.root))
        return target(state.position + (self.root @ normal if self.root.ndim == 2 else self.root * normal)), 0.0

    def adapt(self, state: State, acceptance: float) -> None:
        self.seen += 1
        self.since_reshape += 1
        self.step *= np.exp(GAIN * (acceptance - ACCEPTANCE_GOAL) / self.since_reshape**COOLING)
        self.window.append(state.position)
        if self.seen in self.window_ends:
            self._reshape(np.array(self.window))
            self.window, self.since_reshape = self.window[len(self.window) // 2 :], 0

    def _reshape(self, positions: Array) -> None:
        moves, sd = count_moves(positions), positions.std(axis=0) + TINY_SD
        if moves >= LEAST_MOVES:
            self.root = sd
        if moves >= max(LEAST_MOVES, ENOUGH_MOVES * len(sd) + 1):
            standard = (positions - positions.mean(axis=0)) / sd
            self.root = sd[:, None] * matrix_power(standard.T @ standard / len(standard), 0.5)
