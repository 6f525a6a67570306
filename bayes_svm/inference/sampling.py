"""`sample`: one entry point, and one shape of result, for every sampler."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations

from bayes_svm.arrays import Seed
from bayes_svm.diagnostics import announce
from bayes_svm.features.basis import expand, linear_basis
from bayes_svm.features.columns import Columns
from bayes_svm.inference.chains import Plan
from bayes_svm.inference.graph import PROPOSALS, sample_graph
from bayes_svm.inference.hinge import ADVICE
from bayes_svm.inference.hinge.ep import approximate
from bayes_svm.inference.hinge.problem import Hinge
from bayes_svm.inference.hinge.sampler import sample_hinge
from bayes_svm.inference.nuts import sample_nuts
from bayes_svm.inference.proposals import UserProposal
from bayes_svm.inference.trace import Trace, describe
from bayes_svm.models.hinge_svm import Recipe, unmodified_recipe
from bayes_svm.runtime import require_memory, running
from bayes_svm.validation import check_choice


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
    as None, an unmodified `models.svm` gets the compiled hinge sampler, and any other model the Hamiltonian
    proposal if it has a gradient. For "nuts", `nuts_sampler` is "nutpie" or "pymc".

    A run that has not converged warns, and says so in `idata.posterior.attrs["verdict"]`.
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
    announce(trace.attrs["verdict"])
    return idata


def _sample_svm(model: pm.Model, recipe: Recipe, plan: Plan) -> Trace:
    features, signs, weights = (model[name].get_value(borrow=True) for name in ("X", "y", "weight"))
    require_memory(2 * plan.draws * plan.chains * features.shape[1], "The draws", "Lower draws or chains.")
    counted = weights > 0
    Z = recipe.scaler.transform(features[counted])
    columns = Columns(recipe.scaler, linear_basis(Z), recipe.temperature)
    design = expand(columns.basis, Z)[0]
    problem = Hinge.build(
        design, signs[counted], weights[counted], recipe.C, recipe.temperature, recipe.intercept_scale
    )
    draws = sample_hinge(problem, approximate(problem), plan, columns.from_sampled)
    posterior = {model["w"].name: draws.values[..., :-1], model["b"].name: draws.values[..., -1]}
    return Trace(posterior, draws.stats, attrs=describe("mh", (draws, ADVICE)))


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
