"""Hamiltonian proposals as machine code, for any compiled density with a gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from bayes_svm.arrays import Array
from bayes_svm.mcmc.adaptation import Metric, window_ends
from bayes_svm.mcmc.chains import Block, steps_at_once
from bayes_svm.mcmc.metropolis import accepts
from bayes_svm.runtime.jit import by_address, call, compiled
from bayes_svm.runtime.scope import report

type Density = Callable[..., tuple[Any, Array]]  # From (position, *data) to the log density and its gradient.
type Point = tuple[Array, float, Array]  # A position, with the log density and gradient there.

ACCEPTANCE_GOAL = 0.8  # As is usual for NUTS.
DURATIONS = (1.0, 2.4)  # About a quarter turn of a normal's orbit.
MOST_STEPS, MOST_REFINED_STEPS = 256, 8192  # Bound the time of one proposal.
MOST_ENERGY_ERROR = 8.0  # A path whose energy varies by more has met a place too narrow for its step.
REFINEMENT, REFINEMENTS = 4, 4  # It is then run again with steps so many times finer, up to so often.
STABLE, UNSTABLE, WALL = range(3)  # How a path ends. A wall is where the density is 0.
GAIN, COOLING = 1.5, 0.65  # The step's logarithm follows the acceptance by GAIN / moves^COOLING: Robbins-Monro.
LONGEST_STEP = 2.0  # Beyond it, leapfrog is unstable on a standard normal.

_accepts = register_jitable(accepts)


class HamiltonianChain:
    """Leapfrog dynamics from a fresh momentum. Warm-up learns the step, the metric and the paths' length."""

    def __init__(
        self, density: Density, data: tuple, start: Array, tune: int, rng: np.random.Generator, sds: Array | None = None
    ) -> None:
        """`sds` is a good guess at the posterior's, which spares the early, short windows of warm-up."""
        value, gradient = density(start, *data)
        self.point, self.data, self.tune, self.rng = (start, float(value), gradient), data, tune, rng
        self.metric = Metric.diagonal(np.ones(len(start)) if sds is None else sds)
        self.windows = window_ends(tune)[0 if sds is None else -3 :]
        self.step, self.width = 0.5 / len(start) ** 0.25, 1.0  # So the energy's error stays level as the size grows.
        self.density = by_address(density, start, *data)
        self.block = steps_at_once(sum(map(np.size, (start, *data))))

    def warm_up(self) -> None:
        positions = gradients = np.empty((0, len(self.point[0])))
        done = 0
        for end in [*self.windows, self.tune]:
            spells = [self._run(min(self.block, end - at), at - done + 1) for at in range(done, end, self.block)]
            positions = np.vstack([positions[len(positions) // 2 :], *(spell[0] for spell in spells)])
            gradients = np.vstack([gradients[len(gradients) // 2 :], *(spell[1] for spell in spells)])
            if end in self.windows and (fitted := Metric.fit(positions, gradients)):
                self.metric, self.width = fitted
            done = end

    def advance(self, draws: int) -> Block:
        spells = []
        for at in range(0, draws, self.block):
            spells.append(self._run(min(self.block, draws - at), 0))
            report("Sampling", done=len(spells[-1][0]))
        lp, acceptance, steps, diverging = np.vstack([spell[2] for spell in spells]).T
        stats = {"lp": lp, "acceptance_rate": acceptance, "n_steps": steps, "diverging": diverging > 0}
        return Block(np.vstack([spell[0] for spell in spells]), stats)

    def _run(self, count: int, adapted: int) -> tuple[Array, Array, Array]:
        report("Sampling")
        tuning = self.metric.scale, self.metric.directions, self.metric.variances
        positions, gradients, stats, self.step = _moves(
            self.density, self.data, tuning, self.point, self.step, self.width, count, adapted, self.rng
        )
        self.point = positions[-1].copy(), float(stats[-1, 0]), gradients[-1].copy()
        return positions, gradients, stats


@compiled
def _moves(
    density: Any,
    data: tuple,
    metric: tuple,
    point: Point,
    step: float,
    width: float,
    count: int,
    adapted: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Array, float]:
    """Positions, gradients, statistics and the step. In warm-up, `adapted` counts this window's moves from 1."""
    scale, directions, narrowing = metric[0], metric[1], metric[2] ** -0.5
    positions, gradients, stats = np.empty((count, len(scale))), np.empty((count, len(scale))), np.empty((count, 4))
    for i in range(count):
        duration = width * rng.uniform(*DURATIONS)
        steps = min(int(duration / step) + 1, MOST_STEPS)
        duration, momentum = min(duration, steps * step), rng.standard_normal(len(scale))
        _stretch(momentum, directions, narrowing)
        momentum /= scale
        end, log_ratio, taken, level, outcome = _proposal(
            density, data, metric, point, momentum, duration, steps, 1 if adapted else REFINEMENTS
        )
        log_target_ratio = end[1] - point[1]
        acceptance = np.exp(min(log_target_ratio + log_ratio, 0.0))
        if _accepts(log_target_ratio, log_ratio, -rng.standard_exponential()):
            point = end
        if adapted and not (outcome == WALL and taken > 1):  # No step is small enough to miss a wall.
            shortfall = ACCEPTANCE_GOAL - (0.0 if level else acceptance)
            step = min(step * np.exp(-GAIN * shortfall / (adapted + i) ** COOLING), LONGEST_STEP)
        positions[i], gradients[i] = point[0], point[2]
        stats[i, 0], stats[i, 1], stats[i, 2], stats[i, 3] = point[1], acceptance, taken, outcome == UNSTABLE
    return positions, gradients, stats, step


@register_jitable
def _proposal(
    density: Any, data: tuple, metric: tuple, start: Point, momentum: Array, duration: float, steps: int, levels: int
) -> tuple[Point, float, int, int, int]:
    """The end of the coarsest path that is not unstable, its log proposal ratio, steps taken, level and outcome.

    The way back must choose the same level, or it could not propose the start, and the ratio is 0.
    """
    taken = level = 0
    while True:
        end, last, log_ratio, used, outcome = _path(
            density, data, metric, start, momentum, duration, steps * REFINEMENT**level
        )
        taken += used
        if outcome != UNSTABLE or level == levels or steps * REFINEMENT ** (level + 1) > MOST_REFINED_STEPS:
            break
        level += 1
    for coarser in range(level if outcome == STABLE else 0):
        _, _, _, used, back = _path(density, data, metric, end, -last, duration, steps * REFINEMENT**coarser)
        taken += used
        if back != UNSTABLE:
            return start, -np.inf, taken, level, outcome
    return end, log_ratio, taken, level, outcome


@register_jitable
def _path(
    density: Any, data: tuple, metric: tuple, start: Point, momentum: Array, duration: float, steps: int
) -> tuple[Point, Array, float, int, int]:
    """The end and its momentum, the log ratio of the momenta's densities, the steps taken, and the outcome."""
    (position, log_density, gradient), half, momentum = start, duration / steps / 2, momentum.copy()
    push, velocity = np.empty(len(position)), np.empty(len(position))
    _times_covariance(metric, momentum, velocity)
    _times_covariance(metric, gradient, push)
    first = kinetic = np.dot(momentum, velocity) / 2
    lowest = highest = kinetic - log_density
    for taken in range(1, steps + 1):
        _kick(momentum, velocity, gradient, push, half)
        position = position + 2 * half * velocity
        value, gradient = call(density, (position, *data))
        _times_covariance(metric, gradient, push)
        log_density, kinetic = value.item(), _kick(momentum, velocity, gradient, push, half)
        energy = kinetic - log_density
        if not highest - MOST_ENERGY_ERROR < energy < lowest + MOST_ENERGY_ERROR:
            return start, momentum, -np.inf, taken, UNSTABLE if log_density > -np.inf else WALL
        lowest, highest = min(lowest, energy), max(highest, energy)
    return (position, log_density, gradient), momentum, first - kinetic, steps, STABLE


@compiled
def _kick(momentum: Array, velocity: Array, gradient: Array, push: Array, time: float) -> float:
    """In place. It gives the new kinetic energy."""
    energy = 0.0
    for j in range(len(momentum)):
        momentum[j] += time * gradient[j]
        velocity[j] += time * push[j]
        energy += momentum[j] * velocity[j]
    return energy / 2


@compiled
def _times_covariance(metric: tuple, vector: Array, out: Array) -> None:
    scale, directions, variances = metric
    for j in range(len(scale)):
        out[j] = scale[j] * vector[j]
    _stretch(out, directions, variances)
    for j in range(len(scale)):
        out[j] *= scale[j]


@compiled
def _stretch(vector: Array, directions: Array, factors: Array) -> None:
    """In place, by a factor along each of some orthonormal directions."""
    for k in range(len(factors)):
        along = 0.0
        for j in range(len(vector)):
            along += directions[k, j] * vector[j]
        for j in range(len(vector)):
            vector[j] += (factors[k] - 1) * along * directions[k, j]
