"""Exact, self-tuning Metropolis-Hastings for an SVM's posterior."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Draws, Plan, Transform, run_chains
from bayes_svm.mcmc.walkers import MOST_THINNING, Walkers
from bayes_svm.svm import compiled
from bayes_svm.svm.cost import KICK_RADIUS, likely_steps, screening_radius
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem
from bayes_svm.svm.whitened import Whitened

# More walkers make the matrix products more efficient, but each needs its own warm-up.
DRAWS_EACH, WALKERS = 40, (16, 64)
LANES = 8  # Walkers come in multiples of what one SIMD register holds.


def sample_svm(problem: Problem, fit: Approximation, plan: Plan, transform: Transform) -> Draws:
    """Draw θ, reported as `transform(θ)`."""
    whitened = Whitened.build(problem, fit, screening_radius(fit))
    landscape = Screened(
        whitened,
        likely_steps(problem.loss, problem.cost, fit),
        int(np.clip(plan.draws // DRAWS_EACH // LANES * LANES, *WALKERS)),
    )
    chains = [Walkers(landscape, plan.tune, rng) for rng in plan.streams()]
    return run_chains(chains, plan.draws, lambda z, rng: transform(whitened.theta(z), rng), most_thinning=MOST_THINNING)


class Screened:
    """The whitened posterior for walkers, whose kicks read only the rows that are near the hinge."""

    def __init__(self, whitened: Whitened, steps: float, walkers: int) -> None:
        self.whitened, self.steps, self.walkers = whitened, steps, walkers
        self.recorded = len(whitened.mean)
        tiles = max(np.searchsorted(whitened.distances[:, 0], KICK_RADIUS), 1)
        self.near = tuple(part[:tiles].astype(np.float32) for part in whitened.terms[2:])

    def normals(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((self.walkers, len(self.whitened.mean)))

    def log_density(self, z: Array) -> Array:
        return self.whitened.log_density(z)

    def force(self, z: Array, step: float) -> Array:
        return compiled.force(z, step, self.whitened.curvature, self.whitened.slope, self.near)

    def record(self, z: Array) -> Array:
        return z
