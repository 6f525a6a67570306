"""`sample`: one entry point, and one shape of result, for every sampler."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from bayes_svm.arrays import Seed
from bayes_svm.data.checks import check_choice
from bayes_svm.data.training import TrainingRows
from bayes_svm.features.basis import linear_basis
from bayes_svm.features.columns import Columns
from bayes_svm.mcmc.chains import Plan
from bayes_svm.mcmc.graph import PROPOSALS, sample_graph
from bayes_svm.mcmc.nuts import sample_nuts
from bayes_svm.mcmc.proposals import UserProposal
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.hinge_svm import Recipe, unmodified_recipe
from bayes_svm.runtime.memory import require_memory
from bayes_svm.runtime.scope import running
from bayes_svm.svm.expansion import Expansion
from bayes_svm.svm.fitting import ADVICE
from bayes_svm.svm.losses import LOSSES
from bayes_svm.svm.problem import Hyperparameters, Prior
from bayes_svm.svm.sampler import sample_svm
from bayes_svm.svm.sparse.expansion import SparseExpansion
from bayes_svm.svm.sparse.fitting import readout_of
from bayes_svm.svm.sparse.sampler import sample_sparse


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
    """Draw from a continuous PyMC model's posterior by our Metropolis-Hastings ("mh") or by "nuts".

    For "mh", `proposal` is "hamiltonian", "random_walk", or a function of (position, rng) that returns
    (candidate, log q(position | candidate) − log q(candidate | position)) on the unconstrained vector. Left
    as None, an unmodified `models.svm` gets the compiled SVM sampler, and any other model the Hamiltonian
    proposal if it has a gradient. For "nuts", `nuts_sampler` is "nutpie" or "pymc".

    A run that has not converged warns, and says so in `idata.posterior.attrs`: "convergence" is a value,
    and "verdict" a sentence.
    """
    check_choice(("mh", "nuts"), method=method)
    check_choice(("nutpie", "pymc"), nuts_sampler=nuts_sampler)
    if proposal is not None and method != "mh":
        raise ValueError('proposal applies only to method="mh".')
    if proposal is not None and not callable(proposal):
        check_choice(tuple(PROPOSALS), proposal=proposal)
    if model.discrete_value_vars or not model.free_RVs:
        raise ValueError(f"model must have free variables, all continuous. Discrete: {model.discrete_value_vars}.")
    plan = Plan.checked(draws, chains, tune, random_state)
    with running(n_jobs, progress):
        if method == "nuts":
            trace = sample_nuts(model, plan, nuts_sampler, target_accept)
        elif proposal is None and (recipe := unmodified_recipe(model)):
            trace = _sample_svm(model, recipe, plan)
        else:
            trace = sample_graph(model, plan, proposal)

    trace.sample_stats.setdefault("diverging", np.zeros((chains, draws), dtype=bool))
    trace.coords, trace.dims = coords_and_dims_for_inferencedata(model)
    idata = trace.tree
    for group, data in (("observed_data", find_observations(model)), ("constant_data", find_constants(model))):
        if data:
            one_draw = trace.dataset({name: np.asarray(values)[None, None] for name, values in data.items()})
            idata[group] = xr.DataTree(one_draw.isel(chain=0, draw=0, drop=True))
    if log_likelihood:
        idata["log_likelihood"] = xr.DataTree(_log_likelihood(model, trace))
    trace.verdict.warn_if_failed(stacklevel=2)
    return idata


def _sample_svm(model: pm.Model, recipe: Recipe, plan: Plan) -> Trace:
    features = model["X"].get_value(borrow=True) if recipe.words is None else recipe.words
    signs, weights = (model[name].get_value(borrow=True) for name in ("y", "weight"))
    require_memory(2 * plan.draws * plan.chains * features.shape[1], "The draws", "Lower draws or chains.")
    if not np.isin(signs, (-1, 1)).all():
        raise ValueError("The model's data y must hold only −1 and 1.")
    counted = weights > 0
    Z = recipe.scaler.transform(features[counted])
    rows = TrainingRows.binary(Z, signs[counted] > 0, weights[counted])
    hyperparameters = Hyperparameters(recipe.C, recipe.temperature, Prior(recipe.intercept_scale), LOSSES[recipe.loss])
    expansion = Expansion(rows, [linear_basis(Z)]) if recipe.words is None else SparseExpansion.linear(rows)
    problem = expansion.problem(0, hyperparameters)[0]
    fit = expansion.approximate(problem, None, None)
    if recipe.words is None:
        draws = sample_svm(
            problem, fit, plan, Columns(recipe.scaler, expansion.bases[0], recipe.temperature).from_sampled
        )
    else:
        draws = sample_sparse(problem, fit, plan, readout_of(np.arange(Z.shape[1]), recipe.scaler), 0).read
    posterior = {model["w"].name: draws.values[..., :-1], model["b"].name: draws.values[..., -1]}
    return Trace(posterior, draws.stats, "mh", draws.verdict(ADVICE), draws.thinning)


def _log_likelihood(model: pm.Model, trace: Trace) -> xr.Dataset:
    terms = {p.name: p.tag.log_likelihood for p in model.potentials if hasattr(p.tag, "log_likelihood")}
    pointwise = xr.Dataset()
    if model.observed_RVs:
        pointwise = pm.compute_log_likelihood(trace.tree, model=model, extend_inferencedata=False, progressbar=False)
    if terms:
        function = pm.compile(model.free_RVs, list(terms.values()), on_unused_input="ignore")
        shape = trace.sample_stats["lp"].shape
        points = zip(*(trace.flat(variable.name) for variable in model.free_RVs), strict=True)
        columns = zip(*(function(*point) for point in points), strict=True)
        arrays = {name: np.reshape(column, (*shape, -1)) for name, column in zip(terms, columns, strict=True)}
        pointwise = pointwise.merge(trace.dataset(arrays))
    return pointwise
