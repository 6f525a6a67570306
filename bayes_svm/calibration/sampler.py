"""Self-tuning Metropolis-Hastings for the Platt posterior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_svm.arrays import Array
from bayes_svm.calibration.binning import compress, locate
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.funnel import Funnel
from bayes_svm.mcmc.chains import FAIR_EFFICIENCY, Draws, Plan, more_steps_help, run_chains
from bayes_svm.mcmc.metropolis import IndependenceChain, Independent, importance
from bayes_svm.mcmc.mixture import Mixture

type Sampler = Callable[[SigmoidDensity, Array, Array, Plan], Draws]  # Given the mode, and a root of the covariance.

ADVICE = "Raise draws, or give the noise rate or a tighter prior on it."
MIXTURE_SIZE = 10  # With more parameters than this, a curved posterior needs Hamiltonian proposals.
# Independent proposals that are worth a smaller share of exact draws, or need more thinning, are slower than those.
LEAST_EFFICIENCY, MOST_THINNING = 0.2, 8
TUNE = 500  # For Hamiltonian proposals, which start from Laplace's approximation.
SHORT_RUN = 200, 2, 200  # Draws, chains and warm-up, for an error in means and sds of about 5% of an sd.
CHECKED_DRAWS = 100  # Of Laplace's approximation: enough to meet a wall that matters.
FIRST_WIDTH, NARROWING = 0.9, 2.5  # Of the bins, in logits. Each narrowing cuts their error about fortyfold.
# The proposal's components in each round of fitting, which stops once it is efficient. The last round only judges it.
ROUNDS, ROUNDS_IF_LARGE = (1, 1, 4, 4, 4, 12, 12, 12, 0), (1, 1, 0)
BINNING_ERROR = 0.01  # In the log density, over the posterior. A mean moves by at most as many sds.
TYPICAL_POINTS = 24  # At which that error is measured.
FEW_COMPONENTS = 4  # A posterior that needs more is curved, so its proposal gets wide copies and a lower goal.
GOAL, GOAL_IF_HARD = 0.8, 0.5  # The efficiency at which fitting stops.
POOR, TEMPERING = 0.3, 0.7  # Below that efficiency, weights take this power, so that a few cannot take over the fit.
LEAST_DF, DF_EACH = 5.0, 2  # Of the Student-t's. Heavy tails cost more efficiency with each parameter.
LEAST_POINTS, POINTS_EACH = 600, 40  # For a fit; and more for each parameter of each component.
CELLS_AT_ONCE, BLOCK = 5e7, (20, 10_000)  # Proposals times scores between reports of progress; bounds on the former.
THREADED_SCORES = 200  # With fewer, chains would only wait for the GIL.


def approximate_sigmoid(density: SigmoidDensity, plan: Plan) -> Draws:
    """Where sampling would be slow: Laplace's approximation if it is close, and otherwise a short run."""
    if density.sigmoid.size <= MIXTURE_SIZE or density.sigmoid.size > 1 + density.sigmoid.n_offsets:
        return _independently(density, plan, otherwise=_by_a_short_run)
    _, mode, root = locate(density)
    funnel, normals = Funnel(density.sigmoid, mode), plan.rng.standard_normal((plan.chains * plan.draws, len(mode)))
    theta = funnel.theta(funnel.centre(root) + normals @ root.T)[0]
    # Classes that never overlap leave the posterior flat up to a wall, which the curvature at the mode does not show.
    # A normal's draws lie size / 2 below its mode, with sd √(size / 2).
    depth = density.log_density(mode[None])[0] - density.log_density(theta[:CHECKED_DRAWS]).mean()
    if not depth < len(mode) / 2 + 2 * np.sqrt(len(mode) / 2):
        return _by_a_short_run(density, mode, root, plan)
    return Draws(theta.reshape(plan.chains, plan.draws, -1), {})


def sample_sigmoid(density: SigmoidDensity, plan: Plan) -> Draws:
    """Draws of the unconstrained parameters, which `Sigmoid.unpack` reads."""
    return _independently(density, plan, otherwise=_by_hamiltonian)


def _independently(density: SigmoidDensity, plan: Plan, otherwise: Sampler) -> Draws:
    fine, mode, root = locate(density)
    binary, width = len(density.scores) == 2, FIRST_WIDTH
    while True:
        coarse = compress(fine, mode, width) if binary else fine
        proposal, efficiency, typical = _fit_proposal(coarse, mode, root, plan.rng)
        if coarse is fine or np.std(coarse.log_density(typical) - fine.log_density(typical)) < BINNING_ERROR:
            break
        width /= NARROWING

    if efficiency > LEAST_EFFICIENCY:
        block = int(np.clip(CELLS_AT_ONCE / coarse.scores.size, *BLOCK))
        chains = [IndependenceChain(coarse.log_density, proposal, rng, block) for rng in plan.streams()]
        parallel = coarse.scores.size > THREADED_SCORES
        draws = run_chains(chains, plan.draws, parallel=parallel, most_thinning=MOST_THINNING)
        if draws.shortfall is None or not more_steps_help(draws.shortfall, plan.draws * plan.chains):
            return draws
    return otherwise(coarse, mode, root, plan)


def _by_hamiltonian(density: SigmoidDensity, mode: Array, root: Array, plan: Plan) -> Draws:
    from bayes_svm.calibration import compiled  # Numba is slow to import.
    from bayes_svm.mcmc.hamiltonian import HamiltonianChain

    # Chains move where Laplace's approximation is standard. In θ, ordered classes make too thin a ridge to learn.
    tune, data = TUNE if plan.tune is None else plan.tune, compiled.arguments(density, mode, root)
    start, sds = np.zeros(len(mode)), np.ones(len(mode))
    chains = [HamiltonianChain(compiled.log_density, data, start, tune, rng, sds) for rng in plan.streams()]
    return run_chains(chains, plan.draws, lambda z, _: mode + z @ root.T)


def _by_a_short_run(density: SigmoidDensity, mode: Array, root: Array, plan: Plan) -> Draws:
    """Its draws, each used several times. It is too short for the usual checks, so fails only if it mixes badly."""
    run = _by_hamiltonian(density, mode, root, Plan(*SHORT_RUN, plan.rng))
    values = run.values.reshape(-1, len(mode))
    mixed = run.shortfall is None or run.shortfall.ess >= FAIR_EFFICIENCY * len(values)
    chosen = plan.rng.permutation(max(plan.chains * plan.draws, len(values)))[: plan.chains * plan.draws] % len(values)
    return Draws(values[chosen].reshape(plan.chains, plan.draws, -1), {}, shortfall=None if mixed else run.shortfall)


def _fit_proposal(
    density: SigmoidDensity, mode: Array, root: Array, rng: np.random.Generator
) -> tuple[Independent, float, Array]:
    """Adapt by importance sampling. Also gives the proposal's efficiency and some typical points."""
    size, funnel = len(mode), Funnel(density.sigmoid, mode)
    fitted = mixture = Mixture(np.ones(1), funnel.centre(root)[None], root[None], df=LEAST_DF + DF_EACH * size)
    for components in ROUNDS if size <= MIXTURE_SIZE else ROUNDS_IF_LARGE:
        points, log_q = mixture(LEAST_POINTS + POINTS_EACH * size * len(fitted.shares), rng)
        theta, log_jacobian = funnel.theta(points)
        weights, efficiency = importance(density.log_density(theta) + log_jacobian, log_q)
        is_curved = components > FEW_COMPONENTS
        if efficiency > (GOAL_IF_HARD if is_curved or size > MIXTURE_SIZE else GOAL) or not components:
            break
        tempered = weights if efficiency > POOR else weights**TEMPERING
        tempered /= tempered.sum()
        if size > MIXTURE_SIZE and size**2 * (tempered @ tempered) > 1:  # Too few points for a covariance.
            fitted = replace(fitted, means=(tempered @ points)[None])
        else:
            fitted = fitted.refit(points, tempered, components)
        mixture = fitted.with_wide_copies() if is_curved else fitted

    def proposal(count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        points, log_q = mixture(count, rng)
        theta, log_jacobian = funnel.theta(points)
        return theta, log_q - log_jacobian

    return proposal, efficiency, theta[rng.choice(len(points), TYPICAL_POINTS, p=weights)]
