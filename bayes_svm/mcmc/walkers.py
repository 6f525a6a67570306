"""Hamiltonian proposals for a posterior that is nearly standard normal, made for many walkers at once.

One pass over the data then serves them all. A chain is its walkers' paths, one after another.
"""

from typing import Protocol

import numba
import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Block
from bayes_svm.mcmc.metropolis import accepts
from bayes_svm.runtime.jit import compiled
from bayes_svm.runtime.scope import report

MOST_STEPS, MOST_THINNING = 1000, 16  # Bound the time spent on a posterior that will not mix.
ROUND = 3  # Moves of each walker between changes to the number of steps.
LEAST_MOVES, MOST_ROUNDS = 6, 40  # Warm-up goes on until the walkers have moved so often, if they can.
# A quarter turn forgets the start. Turning further anticorrelates the draws, which sharpens their means but slows
# their spread, and serves the directions in which the posterior is wider than it was thought to be.
HALF_TURNS, REJECTION_GOAL = (0.55, 0.8), 0.14
LEAST_REJECTION = 0.03  # A round with less was lucky, and must not cut the steps too far.
GAINS = 0.6, 0.4  # The steps follow the rejections to the first power in the first round, and to the second later.
STEADY = 0.6, 1.5  # Warm-up may end once a round changes the steps by a factor within these.
# No start may be so far up a steep loss that every path from there is refused. One whose log density is below the
# centre's by more than the size plus START_DEPTH is drawn in by SHRINKING, up to MOST_SHRINKINGS times.
START_DEPTH, SHRINKING, MOST_SHRINKINGS = 10, 0.8, 32

_accepts = numba.njit(inline="always")(accepts)


class Landscape(Protocol):
    """Each method takes z as (walkers, size)."""

    @property
    def steps(self) -> float:
        """A guess at the kicks that a move needs."""

    @property
    def recorded(self) -> int:
        """How many numbers `record` gives for a walker."""

    def normals(self, rng: np.random.Generator) -> Array:
        """Standard normal z, with the walkers, precision and memory order that suit the other methods."""

    def log_density(self, z: Array) -> Array: ...

    def force(self, z: Array, step: float) -> Array:
        """Roughly the gradient of the log density, less the standard normal's, laid out as z is."""

    def record(self, z: Array) -> Array:
        """What is kept of draws that were made after warm-up."""


class Walkers:
    """The dynamics rotate exactly under the standard normal, with kicks from the rest of the density.

    A kick depends on position alone, so a move stays reversible and keeps volume however rough the kick is.
    """

    block = 2**62  # Each walker's draws must lie together, or the diagnostics would miss their correlation.

    def __init__(self, landscape: Landscape, tune: int | None, rng: np.random.Generator):
        self.landscape, self.tune, self.rng, self.steps = landscape, tune or 0, rng, min(landscape.steps, MOST_STEPS)
        self.z = landscape.normals(rng)
        floor = landscape.log_density(0 * self.z) - self.z.shape[1] - START_DEPTH
        self.log_density = landscape.log_density(self.z)
        for _ in range(MOST_SHRINKINGS):
            if not (low := ~(self.log_density > floor)).any():
                break
            self.z[low] *= SHRINKING
            self.log_density = landscape.log_density(self.z)

    def warm_up(self) -> None:
        for _ in range(ROUND):  # Far from typical points, even a good path has a large error in its energy.
            self._move(lenient=True)
        rounds, moves, settled = 1, 0.0, False
        while rounds * ROUND * len(self.z) < self.tune or (not settled and rounds < MOST_ROUNDS):
            _, acceptance, moved = np.sum([self._move() for _ in range(ROUND)], axis=0)
            rounds, moves, rejection = rounds + 1, moves + moved.mean(), 1 - acceptance.mean() / ROUND
            before, change = round(self.steps), (max(rejection, LEAST_REJECTION) / REJECTION_GOAL) ** GAINS[rounds > 2]
            self.steps = float(np.clip(before * change, 1, MOST_STEPS))
            settled = moves > LEAST_MOVES and STEADY[0] < self.steps / before < STEADY[1]
            if not settled and moved.any():  # A start that no path leaves is given up.
                places = np.where(moved > 0, np.arange(len(moved)), self.rng.choice(np.flatnonzero(moved), len(moved)))
                self.z[:], self.log_density = self.z[places], self.log_density[places]
            report("Sampling")

    def advance(self, draws: int) -> Block:
        walkers, moves = len(self.z), -(-draws // len(self.z))
        values, outcomes = np.empty((walkers, moves, self.landscape.recorded)), np.empty((3, walkers, moves))
        for move in range(moves):
            outcomes[..., move] = self._move()
            values[:, move] = self.landscape.record(self.z)
            report("Sampling", done=min(walkers, draws - move * walkers))
        lp, acceptance, _ = outcomes.reshape(3, -1)[:, :draws]
        stats = {"lp": lp, "acceptance_rate": acceptance, "n_steps": np.full(draws, round(self.steps))}
        return Block(values.reshape(walkers * moves, -1)[:draws], stats)

    def _move(self, lenient: bool = False) -> Array:
        """Each walker's new log density, its chance of moving, and whether it did. A `lenient` move is not exact."""
        steps, z, momentum = round(self.steps), self.z.copy("K"), self.landscape.normals(self.rng)
        step, energy = np.pi * self.rng.uniform(*HALF_TURNS) / steps, _kinetic(momentum)
        flat = z.ravel("K"), momentum.ravel("K")
        _kick_and_turn(*flat, flat[0], 0.0, step / 2)
        for remaining in range(steps - 1, -1, -1):
            _kick_and_turn(*flat, self.landscape.force(z, step).ravel("K"), step, step if remaining else step / 2)
        proposed, log_uniforms = self.landscape.log_density(z), -self.rng.standard_exponential(len(z))
        energy = np.maximum(energy - _kinetic(momentum), 0 if lenient else -np.inf)
        outcome = _decide(self.z, z, self.log_density, proposed, energy, log_uniforms)
        self.z, self.log_density = z, outcome[0]
        return outcome


def _kinetic(momentum: Array) -> Array:
    return np.einsum("ij,ij->i", momentum, momentum, dtype=float) / 2


@compiled
def _kick_and_turn(z: Array, momentum: Array, force: Array, kick: float, angle: float) -> None:
    """The turn is made of three shears, which keep volume however their factors are rounded."""
    step, tan, sin = np.array([kick, np.tan(angle / 2), np.sin(angle)]).astype(z.dtype)
    for j in range(len(z)):
        kicked = momentum[j] + step * force[j]
        halfway = z[j] + tan * kicked
        momentum[j] = kicked - sin * halfway
        z[j] = halfway + tan * momentum[j]


@compiled
def _decide(start: Array, end: Array, before: Array, after: Array, energy: Array, log_uniforms: Array) -> Array:
    """What `_move` returns. A walker that is refused gets its start back, in `end`."""
    outcome = np.empty((3, len(end)))
    for k in range(len(end)):
        moved, log_ratio = _accepts(after[k] - before[k], energy[k], log_uniforms[k]), after[k] - before[k] + energy[k]
        outcome[0, k], outcome[2, k] = after[k] if moved else before[k], moved
        outcome[1, k] = np.exp(min(log_ratio, 0)) if log_ratio > -np.inf else 0
        for j in range(0 if moved else end.shape[1]):
            end[k, j] = start[k, j]
    return outcome
