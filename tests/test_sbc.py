"""Simulation-based calibration: a parameter drawn from the prior has a uniform rank in its posterior.

For the thorough version, which adds NUTS, set SBC_DATASETS=1000 and pass `-n 0 -s` to see the p-values.
"""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest
from pymc.pytensorf import join_nonshared_inputs, rewrite_pregrad
from scipy import stats
from scipy.special import expit

from bayes_svm import Flip, models
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.sampler import sample_sigmoid
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.graph import FlatModel
from bayes_svm.mcmc.hamiltonian import HamiltonianChain
from bayes_svm.mcmc.metropolis import MarkovChain, State
from bayes_svm.mcmc.proposals import RandomWalk
from bayes_svm.models.regression_prior import LIKELIHOODS, RegressionPrior
from bayes_svm.models.spectrum import Spectrum
from bayes_svm.regression.density import RegressionDensity
from bayes_svm.regression.student import StudentDensity

DATASETS = int(os.environ.get("SBC_DATASETS", "50"))
DRAWS = 500
THRESHOLD = 1e-5


class Line:
    """Six rows, so that the priors matter. Parameters are in the order of the model's free variables."""

    X = np.linspace(-1, 2, 6)[:, None]

    def __init__(self):
        priors = {"beta": pm.Normal, "intercept": pm.Normal, "sigma": partial(pm.HalfCauchy, beta=1)}
        self.model, self.placeholder = models.regression(self.X, self.X[:, 0], priors=priors), self.X[:, 0]

    def simulate(self, rng):
        beta, intercept, sigma = *rng.standard_normal(2), abs(rng.standard_cauchy())
        return [beta, intercept, np.log(sigma)], rng.normal(intercept + beta * self.X[:, 0], sigma)


class AdaptiveLine:
    """The estimator's own samplers, with y's units held at 1 so that the prior does not depend on y."""

    X = np.vander(np.linspace(0.2, 2, 9), 3)

    def __init__(self, likelihood, scale):
        self.likelihood, self.scale = likelihood, scale

    def prior(self, y, extra_rows=0):
        found = Spectrum.of(self.X, y, np.ones(len(y)), intercept=False)
        units = {"y_sd": 1.0, "projections": found.projections * found.y_sd, "residual": found.residual * found.y_sd**2}
        return RegressionPrior(replace(found, weights=found.weights * (1 + extra_rows / len(y)), **units), self.scale)

    def simulate(self, rng):
        drawn = {name: x[0] for name, x in self.prior(self.X[:, 0]).draws(self.likelihood, 1, rng).items()}
        errors = rng.standard_t(drawn.get("nu", 1e9), len(self.X))
        return np.hstack(list(drawn.values())), self.X @ drawn["beta"] + drawn["sigma"] * errors

    def tuned(self, y, rng, bug=False):
        prior = self.prior(y, extra_rows=3 * bug)  # The coefficients' degrees of freedom are forgotten.
        density = RegressionDensity(prior) if self.likelihood == "normal" else StudentDensity.build(prior, self.X, y)
        return density.sample(Plan(DRAWS, 1, None, rng)).values[0]


class NormalizedSVM:
    """With priors on C and gamma."""

    X = np.random.default_rng(0).normal(size=(25, 1))
    placeholder = np.arange(25) % 2

    def __init__(self):
        priors = dict.fromkeys(["C", "gamma"], partial(pm.LogNormal, sigma=0.7))
        options = {"kernel": "rbf", "basis_size": 2, "intercept_scale": 1, "loss": "squared_hinge"}
        self.model = models.svm(self.X, self.placeholder, normalized=True, priors=priors, **options)
        self.draw = pm.compile([], [self.model[name] for name in ("w", "b", "gamma", "C", "y")], random_seed=0)

    def simulate(self, rng):
        w, b, gamma, C, y = self.draw()
        return [*w, b, np.log(gamma), np.log(C)], y


class NoisySigmoid:
    scores = np.linspace(-3, 3, 150)
    noise = Flip(prior=(2, 4), per_class=False)

    def __init__(self):
        self.placeholder = (self.scores > 0).astype(int)
        self.model = models.platt(self.scores, self.placeholder, noise=self.noise)
        ones, verified = np.ones(len(self.scores)), np.zeros(len(self.scores), dtype=bool)
        self.density = SigmoidDensity.build(self.scores[:, None], self.placeholder, ones, verified, self.noise, False)

    def simulate(self, rng):
        raw, offset, share = rng.normal(0, 1.5), rng.normal(0, 2.5), rng.beta(2, 4)
        true = rng.random(len(self.scores)) < expit(np.sinh(raw) * self.density.scores[1] + offset * np.cosh(raw))
        return [raw, offset, np.log(share / (1 - share))], (true ^ (rng.random(len(true)) < share / 2)).astype(int)

    def tuned(self, y, rng, bug=False):
        density = replace(self.density, labels=y)
        if bug:  # Half of the rows skip the noise.
            density = replace(density, verified=np.arange(len(y)) % 2 == 0)
        return sample_sigmoid(density, Plan(DRAWS, 1, None, rng)).values[0]


def through_pymc(problem, sampler):
    """One compilation serves every data set, because the observations are a shared variable."""
    observed = pytensor.shared(problem.placeholder, name="observed", shape=problem.placeholder.shape)
    model = pm.observe(problem.model, {"y": observed})
    order = [value.name for value in problem.model.value_vars]
    if sampler == "nuts":
        compiled = nutpie.compile_pymc_model(model, freeze_model=False)

        def run(y, rng):
            options = {"draws": DRAWS, "chains": 1, "progress_bar": False, "adaptation": "low_rank"}
            idata = nutpie.sample(
                compiled.with_data(observed=y), seed=rng.integers(2**31), store_unconstrained=True, **options
            )
            found = idata.posterior.to_dataset().merge(idata.unconstrained_posterior.to_dataset(), compat="override")
            return np.column_stack([found[name].values.ravel() for name in order])

        return run
    values = [model.rvs_to_values[model[variable.name]] for variable in problem.model.free_RVs]
    point = {value.name: FlatModel(model).point[value] for value in values}
    (logp,), position = join_nonshared_inputs(point, [model.logp()], values)
    function = pm.compile([position], [logp, pytensor.grad(rewrite_pregrad(logp), position)], mode="NUMBA")
    density, start = function.vm.jit_fn, np.hstack(list(point.values()))

    def run(y, rng):
        observed.set_value(y)
        data = tuple(cell.data for cell in function.input_storage[1:])
        if sampler == "hamiltonian":
            chain, length = HamiltonianChain(density, data, start, DRAWS, rng), DRAWS
        else:
            proposal, length = RandomWalk(len(start), 3 * DRAWS), 3 * DRAWS
            chain = MarkovChain(lambda x: State(x, float(density(x, *data)[0])), proposal, start, length, rng)
        chain.warm_up()
        return chain.advance(length).values

    return run


def least_p_value(problem, run, rng, datasets=DATASETS):
    """Over the parameters, of tests that the ranks are uniform and that they are not piled up at the ends."""
    ranks = []
    for _ in range(datasets):
        truth, y = problem.simulate(rng)
        draws = run(y, rng)
        draws = draws[:: len(draws) // 25][:25]
        ranks.append(((draws < truth).sum(axis=0) + rng.random(len(truth))) / 26)
    by_parameter = np.transpose(ranks)
    spreads = stats.chi2.sf((stats.norm.ppf(by_parameter) ** 2).sum(axis=1), datasets)
    least = min(*spreads, *(1 - spreads), *(stats.kstest(ranks, "uniform").pvalue for ranks in by_parameter))
    print(f"{type(problem).__name__}: least p-value {least:.2g} on {datasets} data sets")
    return least


@pytest.mark.parametrize("sampler", ["hamiltonian", "random_walk"] + ["nuts"] * ("SBC_DATASETS" in os.environ))
@pytest.mark.parametrize("kind", [Line, NoisySigmoid])
def test_ranks_are_uniform(rng, kind, sampler):
    problem = kind()
    assert least_p_value(problem, through_pymc(problem, sampler), rng) > THRESHOLD


def test_the_normalized_svm_is_calibrated(rng):
    problem = NormalizedSVM()
    assert least_p_value(problem, through_pymc(problem, "hamiltonian"), rng) > THRESHOLD


@pytest.mark.parametrize(
    "make", [NoisySigmoid, *(partial(AdaptiveLine, kind, scale) for kind in LIKELIHOODS for scale in (None, 1.0))]
)
def test_the_tuned_samplers_ranks_are_uniform(rng, make):
    problem = make()
    assert least_p_value(problem, problem.tuned, rng) > THRESHOLD


@pytest.mark.parametrize(("make", "datasets"), [(partial(AdaptiveLine, "normal", None), 300), (NoisySigmoid, 60)])
def test_a_planted_bug_is_caught(rng, make, datasets):
    problem = make()
    assert least_p_value(problem, partial(problem.tuned, bug=True), rng, max(datasets, DATASETS)) < THRESHOLD
