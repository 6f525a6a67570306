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
MIXTURE_SIZE = 10  # With more parameters than this, a curved posterior needs Hamiltonian proposals.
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

    small = len(mode) <= MIXTURE_SIZE
    if small or efficiency > 0.2:
        block = int(np.clip(5e7 / coarse.scores.size, 20, 10_000))
        chains = [IndependenceChain(coarse.log_density, proposal, rng, block) for rng in plan.streams()]
        draws = run_chains(chains, plan.draws, parallel=coarse.scores.size > 200, most_thinning=128 if small else 8)
        if small or draws.shortfall is None or draws.thinning < 8:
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
    fitted = proposal = Mixture(np.ones(1), mode[None], root[None], df=5.0 + 2 * size)
    for components in (1, 1, 4, 4, 4, 12, 12, 12, 0) if size <= MIXTURE_SIZE else (1, 1, 0):
        points, log_q = proposal(600 + 40 * size * len(fitted.shares), rng)
        weights, efficiency = importance(sigmoid.log_density(points), log_q)
        if efficiency > (0.5 if components > 4 else 0.8) or not components:
            break
        # Poor weights are flattened, so that a few points cannot take over the fit.
        tempered = weights if efficiency > 0.3 else weights**0.7
        fitted = fitted.refit(points, tempered / tempered.sum(), components)
        proposal = fitted.with_wide_copies() if components > 4 else fitted
    return proposal, efficiency, points[rng.choice(len(points), 24, p=weights)]
