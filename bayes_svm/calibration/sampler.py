"""Self-tuning Metropolis-Hastings for the Platt posterior."""

from functools import partial

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.binning import compress, locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.metropolis import IndependenceChain, MarkovChain, State, importance
from bayes_svm.mcmc.mixture import Mixture
from bayes_svm.mcmc.proposals import Hamiltonian
from bayes_svm.mcmc.strategy import INDEPENDENT_THINNING, Sampler, independent_else_hamiltonian

ADVICE = "Raise draws, or give the noise rate or a tighter prior on it."
MIXTURE_SIZE = 10  # With more parameters than this, a curved posterior needs Hamiltonian proposals.
LEAST_EFFICIENCY = 0.2  # Of independent proposals in a larger posterior, as a share of exact draws.
BINNING_ERROR = 0.01  # In the log density, over the posterior. A mean moves by at most as many sds.


def sample_sigmoid(density: SigmoidDensity, plan: Plan) -> Draws:
    """Draws of the unconstrained parameters, which `Sigmoid.unpack` reads."""
    fine, mode, root = locate(density)
    binary, width = len(density.scores) == 2, 0.9
    while True:
        coarse = compress(fine, mode, width) if binary else fine
        proposal, efficiency, typical = _fit_proposal(coarse, mode, root, plan.rng)
        if coarse is fine or np.std(coarse.log_density(typical) - fine.log_density(typical)) < BINNING_ERROR:
            break
        width /= 2.5

    def independent() -> Sampler | None:
        small = len(mode) <= MIXTURE_SIZE
        if not (small or efficiency > LEAST_EFFICIENCY):
            return None
        block = int(np.clip(5e7 / coarse.scores.size, 20, 10_000))
        start = partial(IndependenceChain, coarse.log_density, proposal, block=block)
        # Here a Hamiltonian step runs in Python, and costs as much as very many proposals in bulk.
        return Sampler(start, parallel=coarse.scores.size > 200, most_thinning=128 if small else INDEPENDENT_THINNING)

    def hamiltonian() -> Sampler:
        tune = 500 if plan.tune is None else plan.tune

        def target(theta: Array) -> State:
            return State(theta, *coarse.derivatives(theta)[:2])

        def start(rng: np.random.Generator) -> MarkovChain:
            position = mode + root @ rng.standard_normal(len(mode))
            return MarkovChain(target, Hamiltonian(len(mode), tune), position, tune, rng)

        return Sampler(start, parallel=coarse.scores.size > 50_000)

    return independent_else_hamiltonian(independent, hamiltonian, plan)


def _fit_proposal(
    density: SigmoidDensity, mode: Array, root: Array, rng: np.random.Generator
) -> tuple[Mixture, float, Array]:
    """Adapt by importance sampling. Also gives the proposal's efficiency and some typical points."""
    size = len(mode)
    fitted = proposal = Mixture(np.ones(1), mode[None], root[None], df=5.0 + 2 * size)
    for components in (1, 1, 4, 4, 4, 12, 12, 12, 0) if size <= MIXTURE_SIZE else (1, 1, 0):
        points, log_q = proposal(600 + 40 * size * len(fitted.shares), rng)
        weights, efficiency = importance(density.log_density(points), log_q)
        if efficiency > (0.5 if components > 4 else 0.8) or not components:
            break
        # Poor weights are flattened, so that a few points cannot take over the fit.
        tempered = weights if efficiency > 0.3 else weights**0.7
        fitted = fitted.refit(points, tempered / tempered.sum(), components)
        proposal = fitted.with_wide_copies() if components > 4 else fitted
    return proposal, efficiency, points[rng.choice(len(points), 24, p=weights)]
