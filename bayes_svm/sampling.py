"""`sample`: one entry point, and one shape of result, for every sampler."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from bayes_svm.arrays import Seed
from bayes_svm.data.checks import check_choice
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.graph import PROPOSALS, sample_graph
from bayes_svm.mcmc.nuts import sample_nuts
from bayes_svm.mcmc.proposals import UserProposal
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.graphs import at_each_draw
from bayes_svm.models.hinge_svm import SVMModel
from bayes_svm.models.pseudo_likelihood import PseudoLikelihoodRV
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.scope import running
from bayes_svm.svm.built import sample_built


def sample(
    model: pm.Model,
    method: str = "mh",
    *,
    draws: int = 1000,
    chains: int = 4,
    tune: int | None = None,
    random_state: Seed = None,
    proposal: str | UserProposal | None = None,
    nuts_sampler: str = "nutpie",
    target_accept: float = 0.8,
    log_likelihood: bool = False,
    n_jobs: int | None = -1,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from a PyMC model's posterior, and return an ArviZ DataTree whose variables are (chains, draws, ...).

    A run that has not converged warns, and says so in `idata.posterior.attrs`: "convergence" is a value,
    and "verdict" a sentence.

    Parameters
    ----------
    model : any model whose free variables are continuous
    method : "mh" for our Metropolis-Hastings, or "nuts"
    draws, chains, tune : kept draws for each chain, chains, and warm-up steps (None: the sampler's own)
    proposal : for "mh". It is "hamiltonian", "random_walk", or a function of (position, rng) that returns
        (candidate, log q(position | candidate) − log q(candidate | position)) on the unconstrained vector. With None,
        an unmodified `models.svm` gets the compiled SVM sampler, and any other model with a gradient "hamiltonian"
    nuts_sampler, target_accept : for "nuts": "nutpie" or "pymc", and the acceptance rate that sets its step
    log_likelihood : whether to add each observation's log likelihood, for `az.loo`
    random_state, n_jobs, progress : the seed, the cores to use, and whether slow runs show a bar
    """
    check_choice(("mh", "nuts"), method=method)
    check_choice(("nutpie", "pymc"), nuts_sampler=nuts_sampler)
    if proposal is not None and method != "mh":
        raise ValueError('proposal applies only to method="mh".')
    if proposal is not None and not callable(proposal):
        check_choice(PROPOSALS, proposal=proposal)
    if model.discrete_value_vars or not model.free_RVs:
        raise ValueError(f"model must have free variables, all continuous. Discrete: {model.discrete_value_vars}.")
    plan = Plan.checked(draws, chains, tune, random_state)
    with running(n_jobs, progress):
        if method == "nuts":
            trace = sample_nuts(model, plan, nuts_sampler, target_accept)
        elif proposal is None and isinstance(model, SVMModel) and model.recipe:
            trace = sample_built(model, model.recipe, plan)
        else:
            trace = sample_graph(model, plan, proposal)

    trace.sample_stats.setdefault("diverging", np.zeros((chains, draws), dtype=bool))
    trace.coords, trace.dims = coords_and_dims_for_inferencedata(model)
    idata = trace.tree
    for group, data in (("observed_data", find_observations(model)), ("constant_data", find_constants(model))):
        if data:
            idata[group] = xr.DataTree(trace.data(data))
    if log_likelihood:
        idata["log_likelihood"] = xr.DataTree(_log_likelihood(model, trace))
    trace.verdict.warn_if_failed(stacklevel=2)
    return idata


def _log_likelihood(model: pm.Model, trace: Trace) -> xr.Dataset:
    """A pseudo-likelihood has no pointwise likelihood until it is normalised over the labels."""
    terms = {}
    for variable in model.observed_RVs:
        node, observed = variable.owner, model.rvs_to_values[variable]
        pseudo = isinstance(node.op, PseudoLikelihoodRV)
        terms[variable.name] = (
            node.op.normalised(node, observed) if pseudo else pm.logp(variable, observed, warn_rvs=False)
        )
    if not terms:
        return xr.Dataset()
    # One observed variable may be a parameter of another.
    observations = {x: model.rvs_to_values[x].eval(mode="FAST_COMPILE") for x in model.observed_RVs}
    rows = sum(values.size for values in observations.values())
    require_memory(rows * trace.size, "The log likelihood", "Lower draws, or leave log_likelihood out.")
    draws = {variable: trace.posterior[variable.name] for variable in model.free_RVs}
    draws |= {x: np.broadcast_to(values, (*trace.shape, *values.shape)) for x, values in observations.items()}
    return trace.dataset(dict(zip(terms, at_each_draw(list(terms.values()), draws), strict=True)))
