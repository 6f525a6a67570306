"""Exact, self-tuning Metropolis-Hastings for an SVM's posterior."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Block, Draws, Plan, Transform
from bayes_svm.mcmc.metropolis import IndependenceChain, importance
from bayes_svm.mcmc.mixture import Mixture
from bayes_svm.mcmc.strategy import Sampler, independent_else_hamiltonian
from bayes_svm.runtime.scope import report
from bayes_svm.svm import compiled
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem
from bayes_svm.svm.whitened import Whitened

KICK_RADIUS = 3.0  # Rows further than this many sds from the hinge are seldom crossed.
TUNE = 120
MOST_STEPS = 1000
# A quarter turn forgets the start. Turning further anticorrelates the draws, which sharpens their means but
# slows their spread; with many parameters, some would then fail R-hat. As (half turns, rejection rate):
FEW_PARAMETERS, MANY_PARAMETERS = ((0.55, 0.8), 0.12), ((0.42, 0.58), 0.2)
CACHED_FLOATS = 2**17  # Rows that fit the processor's cache are cheap to read once for every step.
BLOCK_FLOPS = 1e9
LEAST_EFFICIENCY = 0.25  # Of independent proposals, as a share of exact draws.


def sample_svm(problem: Problem, fit: Approximation, plan: Plan, transform: Transform) -> Draws:
    """Draw θ, reported as `transform(θ)`.

    With many rows for each feature the posterior is nearly EP's Gaussian, and independent proposals from that
    are evaluated in bulk by matrix products. Otherwise the proposals are Hamiltonian.
    """
    size = len(fit.mean)

    def reported(whitened: Whitened) -> Transform:
        return lambda z, rng: transform(whitened.theta(z), rng)

    def independent() -> Sampler | None:
        typical_rows = np.count_nonzero((1 - fit.margin) ** 2 < size * fit.variance)
        if typical_rows * size <= CACHED_FLOATS:
            return None
        whitened = Whitened.build(problem, fit, radius=np.sqrt(size) + 5)
        # Nearly a standard normal, but with heavier tails than the posterior, so that no chain gets stuck.
        proposal = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None], df=20.0 + 10 * size)
        points, log_q = proposal(400, plan.rng)
        if not importance(whitened.log_density(points), log_q)[1] > LEAST_EFFICIENCY:
            return None
        block = int(np.clip(4 * BLOCK_FLOPS / whitened.normals.size, 200, 5000))
        return Sampler(lambda rng: IndependenceChain(whitened.log_density, proposal, rng, block), reported(whitened))

    def hamiltonian() -> Sampler:
        whitened = Whitened.build(problem, fit)
        tiles = max(np.searchsorted(whitened.distances[:, 0], KICK_RADIUS), 1)
        near = tuple(part[:tiles].astype(np.float32) for part in whitened.terms[2:])
        tune = TUNE if plan.tune is None else plan.tune
        return Sampler(lambda rng: HamiltonianChain(whitened, near, tune, rng), reported(whitened), most_thinning=16)

    return independent_else_hamiltonian(independent, hamiltonian, plan)


class HamiltonianChain:
    def __init__(self, whitened: Whitened, near: tuple[Array, ...], tune: int, rng: np.random.Generator):
        self.whitened, self.near, self.tune, self.rng = whitened, near, tune, rng
        self.turns, self.rejection_goal = FEW_PARAMETERS if len(whitened.mean) <= 100 else MANY_PARAMETERS
        # Overdispersed, but not so far up a steep loss that every path from there is refused.
        size = len(whitened.mean)
        starts = np.geomspace(1.3, 1e-3, 32)[:, None] * rng.standard_normal(size)
        values = compiled.log_density(starts, *whitened.terms)
        first = np.argmax(values > values[-1] - size - 10)
        self.z, self.log_density = starts[first], values[first]
        # Each row that a path crosses adds an energy error that grows with its kink or bend.
        roughness = np.sum(
            (whitened.kinks**2 + np.abs(whitened.bends) ** 1.5 / 4) * np.exp(-0.5 * whitened.distances**2)
        )
        self.steps = float(np.clip(0.9 * roughness ** (1 / 3), 1, MOST_STEPS))

    @property
    def block(self) -> int:
        return int(np.clip(BLOCK_FLOPS / (self.steps * self.near[0].size + self.whitened.normals.size), 5, 5000))

    def warm_up(self) -> None:
        rounds = -(-self.tune // 30)
        for done in range(rounds):
            rejection = 1 - self.advance(self.tune // rounds).acceptance_rate.mean()
            change = (max(rejection, 0.03) / self.rejection_goal) ** (0.7 if done < rounds / 2 else 0.4)
            self.steps = float(np.clip(round(self.steps) * change, 1, MOST_STEPS))
            report("Sampling")

    def advance(self, draws: int) -> Block:
        path, log_densities = self.rng.standard_normal((draws + 1, len(self.z))), np.empty(draws + 1)
        path[0], log_densities[0] = self.z, self.log_density
        angles = np.pi * self.rng.uniform(*self.turns, draws)
        log_uniforms, log_ratios, steps = -self.rng.standard_exponential(draws), np.empty(draws), round(self.steps)
        compiled.hamiltonian(
            self.whitened.terms, self.near, steps, angles, log_uniforms, path, log_densities, log_ratios
        )
        self.z, self.log_density = path[-1].copy(), log_densities[-1]
        acceptance = np.exp(np.minimum(log_ratios, 0))
        return Block(path[1:], log_densities[1:] + self.whitened.constant, acceptance, np.full(draws, steps))
