"""Simulation-based calibration: a parameter drawn from the prior has a uniform rank in its posterior.

For the thorough version, set SBC_DATASETS=1000 and pass `-n 0 -s` to see the p-values.
"""

import os
from dataclasses import replace
from functools import partial

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import expit

from bayes_svm import Flip, models
from bayes_svm.calibration.density import SigmoidDensity
from bayes_svm.calibration.sampler import sample_sigmoid
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.graph import FlatModel
from bayes_svm.mcmc.metropolis import MarkovChain
from bayes_svm.mcmc.proposals import Hamiltonian, RandomWalk
from bayes_svm.models.priors import RegressionPrior
from bayes_svm.regression.density import RegressionDensity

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

    def tuned(self, y, rng, bug=False):
        prior = RegressionPrior(np.zeros(1), 0.0, np.ones(1), 1.0, 1.0)
        problem = RegressionDensity.build(self.X, y, np.ones(len(y)), prior, True)
        if bug:  # The two coefficients' degrees of freedom are forgotten.
            problem = replace(problem, total_weight=problem.total_weight + 2)
        intercept, beta, sigma = problem.sample(Plan(DRAWS, 1, None, rng)).values[0].T
        return np.column_stack([beta, intercept, np.log(sigma)])


class NoisySigmoid:
    scores = np.linspace(-3, 3, 150)
    noise = Flip(prior=(2, 4))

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
    flat = FlatModel(model)
    target, columns = flat.target(sampler == "hamiltonian"), [list(flat.point).index(name) for name in order]

    def run(y, rng):
        observed.set_value(y)
        proposal, length = (Hamiltonian, DRAWS) if sampler == "hamiltonian" else (RandomWalk, 3 * DRAWS)
        chain = MarkovChain(target, proposal(3, length), flat.start, length, rng)
        chain.warm_up()
        return chain.advance(length).values[:, columns]

    return run


def least_p_value(problem, run, rng, datasets=DATASETS):
    """Over the parameters, of tests that the ranks are uniform and that they are not piled up at the ends."""
    ranks = []
    for _ in range(datasets):
        truth, y = problem.simulate(rng)
        draws = run(y, rng)
        draws = draws[:: len(draws) // 25][:25]
        ranks.append(((draws < truth).sum(axis=0) + rng.random(3)) / 26)
    by_parameter = np.transpose(ranks)
    spreads = stats.chi2.sf((stats.norm.ppf(by_parameter) ** 2).sum(axis=1), datasets)
    least = min(*spreads, *(1 - spreads), *(stats.kstest(ranks, "uniform").pvalue for ranks in by_parameter))
    print(f"{type(problem).__name__}: least of 9 p-values {least:.2g} on {datasets} data sets")
    return least


@pytest.mark.parametrize("sampler", ["tuned", "hamiltonian", "random_walk", "nuts"])
@pytest.mark.parametrize("kind", [Line, NoisySigmoid])
def test_ranks_are_uniform(rng, kind, sampler):
    problem = kind()
    run = problem.tuned if sampler == "tuned" else through_pymc(problem, sampler)
    assert least_p_value(problem, run, rng) > THRESHOLD


@pytest.mark.parametrize(("kind", "datasets"), [(Line, 400), (NoisySigmoid, 60)])
def test_a_planted_bug_is_caught(rng, kind, datasets):
    problem = kind()
    assert least_p_value(problem, partial(problem.tuned, bug=True), rng, max(datasets, DATASETS)) < THRESHOLD
