"""Self-tuning Metropolis-Hastings for the Platt posterior."""

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.inference.chains import Draws, Plan, run_chains
from bayes_svm.inference.metropolis import IndependenceChain, MarkovChain, State, importance
from bayes_svm.inference.mixture import Mixture
from bayes_svm.inference.proposals import Hamiltonian
from bayes_svm.inference.sigmoid.binning import compress, locate
from bayes_svm.inference.sigmoid.density import Sigmoid

ADVICE = "Raise draws, or give the noise rate or a tighter prior on it."
LEAST_EFFICIENCY = 0.2  # Below this, independent proposals give way to Hamiltonian ones.
BINNING_ERROR = 0.01  # In the log density, over the posterior. A mean moves by at most as many sds.


def sample_sigmoid(sigmoid: Sigmoid, plan: Plan) -> Draws:
    """Draws of the unconstrained parameters, which `Sigmoid.unpack` reads."""
    fine, mode, root = locate(sigmoid)
    binary, width = len(sigmoid.scores) == 2, 0.9
    while True:
        coarse = compress(fine, mode, width) if binary else fine
        proposal, efficiency, typical = _fit_proposal(coarse, mode, root, plan.rng)
        if coarse is fine or np.std(coarse.log_density(typical) - fine.log_density(typical)) < BINNING_ERROR:
            break
        width /= 2.5

    if efficiency > LEAST_EFFICIENCY:
        block = int(np.clip(5e7 / coarse.scores.size, 20, 10_000))
        chains = [IndependenceChain(coarse.log_density, proposal, rng, block) for rng in plan.streams()]
        draws = run_chains(chains, plan.draws, parallel=coarse.scores.size > 200, most_thinning=8)
        if draws.shortfall is None or draws.thinning < 8:
            return draws

    def target(theta: Array) -> State:
        return State(theta, *coarse.derivatives(theta)[:2])

    tune = 500 if plan.tune is None else plan.tune
    walkers = [
        MarkovChain(target, Hamiltonian(len(mode), tune), mode + root @ rng.standard_normal(len(mode)), tune, rng)
        for rng in plan.streams()
    ]
    return run_chains(walkers, plan.draws, parallel=coarse.scores.size > 50_000, most_thinning=8)


def _fit_proposal(sigmoid: Sigmoid, mode: Array, root: Array, rng: np.random.Generator) -> tuple[Mixture, float, Array]:
    """Adapt by importance sampling. Also gives the proposal's efficiency and some typical points."""
    size = len(mode)
    proposal = Mixture(np.ones(1), mode[None], root[None], df=5.0 + 2 * size)
    for components in (1, 1, 4, 4, 4, 4, 0) if size <= 8 else (1, 1, 0):
        points, log_q = proposal(600 + 20 * size, rng)
        weights, efficiency = importance(sigmoid.log_density(points), log_q)
        if efficiency > 0.8 or not components:
            break
        proposal = proposal.refit(points, weights if efficiency > 0.1 else _flattened(weights), components)
    return proposal, efficiency, points[rng.choice(len(points), 24, p=weights)]


def _flattened(weights: Array) -> Array:
    return np.sqrt(weights) / np.sqrt(weights).sum()
