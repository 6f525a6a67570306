"""Proposals for `MarkovChain`: a random walk, Hamiltonian dynamics, or the user's own."""

from collections.abc import Callable

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.metropolis import State, Target

type UserProposal = Callable[[Array, np.random.Generator], tuple[Array, float]]


class Custom:
    """Wraps `function(position, rng) -> (candidate, log q(position | candidate) − log q(candidate | position))`."""

    n_steps = 1

    def __init__(self, function: UserProposal) -> None:
        self.function = function

    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        candidate, log_ratio = self.function(state.position.copy(), rng)
        if np.shape(candidate) != state.position.shape:
            raise ValueError(f"proposal returned shape {np.shape(candidate)}, not {state.position.shape}.")
        return target(np.array(candidate, dtype=float)), float(log_ratio)

    def adapt(self, state: State, acceptance: float) -> None:
        """A user's proposal stays as given."""


class _Adaptive:
    """Learns a step size throughout warm-up, and the posterior's shape over windows that grow."""

    goal: float  # The acceptance rate to aim for.
    n_steps = 1

    def __init__(self, size: int, tune: int) -> None:
        self.root: Array = np.ones(size)  # The shape is root·rootᵀ; a vector stands for a diagonal matrix.
        self.step = 0.5 / np.sqrt(size)
        self.seen = self.since_reshape = 0
        self.window: list[State] = []
        self.window_ends = {int(0.85 * tune / 1.4**k) for k in range(30) if 0.85 * tune / 1.4**k >= 15}

    def adapt(self, state: State, acceptance: float) -> None:
        self.seen += 1
        self.since_reshape += 1
        self.step *= np.exp(2 * (acceptance - self.goal) / self.since_reshape**0.6)
        self.window.append(state)
        if self.seen in self.window_ends:
            positions = np.array([state.position for state in self.window])
            if (moves := int(np.diff(positions, axis=0).any(axis=1).sum())) >= 5:
                self.root = self._estimate_root(positions, enough_for_dense=moves > 2 * len(self.root))
            self.window, self.since_reshape = self.window[len(self.window) // 2 :], 0

    def _estimate_root(self, positions: Array, enough_for_dense: bool) -> Array:
        raise NotImplementedError


def _times(root: Array, vector: Array) -> Array:
    return root @ vector if root.ndim == 2 else root * vector


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12 * values[-1]) ** exponent @ vectors.T


class RandomWalk(_Adaptive):
    """x′ ~ Normal(x, step² Σ), which is symmetric."""

    goal = 0.3

    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        return target(state.position + self.step * _times(self.root, rng.standard_normal(len(self.root)))), 0.0

    def _estimate_root(self, positions: Array, enough_for_dense: bool) -> Array:
        sd = positions.std(axis=0) + 1e-150
        if not enough_for_dense:
            return sd
        standard = (positions - positions.mean(axis=0)) / sd
        return sd[:, None] * _power(standard.T @ standard / len(standard), 0.5)


class Hamiltonian(_Adaptive):
    """Leapfrog dynamics from a fresh momentum. They keep volume, so the ratio is that of the two momenta."""

    goal = 0.8
    most_steps = 100

    def propose(self, state: State, target: Target, rng: np.random.Generator) -> tuple[State, float]:
        # About a quarter turn of a standard normal's orbit; the jitter breaks resonances.
        duration = 1.2 + 1.3 * rng.random()
        self.n_steps = min(int(duration / self.step) + 1, self.most_steps)
        step = min(duration / self.n_steps, self.step)
        drift = step * self.root
        momentum = rng.standard_normal(len(drift))
        before = momentum @ momentum
        for remaining in range(self.n_steps, -1, -1):
            assert state.gradient is not None
            kick = _times(drift.T, state.gradient)
            momentum += kick if 0 < remaining < self.n_steps else kick / 2
            if remaining:
                state = target(state.position + _times(drift, momentum))
        return state, float(before - momentum @ momentum) / 2

    def adapt(self, state: State, acceptance: float) -> None:
        super().adapt(state, acceptance)
        self.step = min(self.step, 2.5)

    def _estimate_root(self, positions: Array, enough_for_dense: bool) -> Array:
        """Solve Σ cov(gradient) Σ = cov(position), which is exact for a Gaussian even from points in transit."""
        gradients = np.array([state.gradient for state in self.window])
        spread, steepness = positions.std(axis=0) + 1e-150, gradients.std(axis=0)
        scale = np.where(steepness > 0, np.sqrt(spread / (steepness + 1e-150)), spread)
        if not enough_for_dense:
            return scale
        ridge = 1e-9 * np.eye(len(scale))
        of_positions, of_gradients = np.cov((positions / scale).T) + ridge, np.cov((gradients * scale).T) + ridge
        half, inverse_half = _power(of_gradients, 0.5), _power(of_gradients, -0.5)
        shape = inverse_half @ _power(half @ of_positions @ half, 0.5) @ inverse_half
        return scale[:, None] * _power(shape, 0.5)
