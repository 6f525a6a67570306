"""Independent proposals where they mix, since they are evaluated in bulk; otherwise Hamiltonian ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_svm.mcmc.chains import Chain, Draws, Plan, Transform, run_chains

# Independent proposals that need more thinning than this are slower than Hamiltonian ones.
INDEPENDENT_THINNING = 8


class Sampler(NamedTuple):
    """How to start a chain, and the arguments of `run_chains`."""

    start: Callable[[np.random.Generator], Chain]
    transform: Transform | None = None
    parallel: bool = True
    most_thinning: int = INDEPENDENT_THINNING

    def run(self, plan: Plan) -> Draws:
        chains = [self.start(rng) for rng in plan.streams()]
        return run_chains(chains, plan.draws, self.transform, self.parallel, self.most_thinning)


def independent_else_hamiltonian(
    independent: Callable[[], Sampler | None], hamiltonian: Callable[[], Sampler], plan: Plan
) -> Draws:
    """Each sampler is built only when its turn comes. `independent` gives None if its proposal is too poor to try."""
    if sampler := independent():
        draws = sampler.run(plan)
        # A run that fell short without thinning to its limit was too short for any sampler.
        if draws.shortfall is None or draws.thinning < sampler.most_thinning:
            return draws
        del sampler, draws  # They may hold arrays as large as the data.
    return hamiltonian().run(plan)
