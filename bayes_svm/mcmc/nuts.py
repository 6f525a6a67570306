"""NUTS, through PyMC."""

import sys
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data

from bayes_svm.arrays import Array
from bayes_svm.mcmc.chains import Draws, Plan
from bayes_svm.mcmc.convergence import ENOUGH_DRAWS, find_shortfall
from bayes_svm.mcmc.graph import climbed_point
from bayes_svm.mcmc.trace import Trace
from bayes_svm.models.graphs import Rows, marked
from bayes_svm.runtime.scope import progress_is_wanted, thread_count

ADVICE = "Raise draws, tune or target_accept, or rescale the model's variables."
# nutpie's names and PyMC's, as ArviZ knows them.
STATISTICS = {"logp": "lp", "mean_tree_accept": "acceptance_rate", "depth": "tree_depth"}
KEPT = ("lp", "acceptance_rate", "n_steps", "diverging", "energy", "step_size", "tree_depth")
LOST_RHAT = 1.1  # Above this a chain is somewhere else, and not just slow.
LONGER = 4  # How many times longer a second run is.
RESTART_TUNE = 1000  # Ample, since there is no third try.
# For PyMC's own NUTS. Python's default on Linux would run the user's script again in each worker.
START_METHOD = "fork" if sys.platform == "linux" else None
TARGET_ACCEPT = 0.8  # PyMC's default.
CONSTANT = 1e-14  # Draws that vary by less than this share of their size differ only by rounding.


def sample_nuts(model: pm.Model, plan: Plan, sampler: str, target_accept: float) -> Trace:
    names = [variable.name for variable in model.free_RVs]
    if any(rows.owner.op.meaning.enter_a_kernel for rows in marked(model, Rows)):
        model = freeze_dims_and_data(model)  # Or every step would compute the kernel matrix again.
    options = {"target_accept": target_accept} | ({"adaptation": "low_rank"} if sampler == "nutpie" else {})
    posterior, draws = _run_with_retries(model, plan, names, sampler, options)
    return Trace(posterior, draws.stats, "nuts", draws.verdict(ADVICE), draws.thinning)


def nuts_draws(model: pm.Model, plan: Plan, names: Sequence[str], adaptation: str = "low_rank") -> Draws:
    """The named variables side by side."""
    options = {"target_accept": TARGET_ACCEPT, "adaptation": adaptation}
    return _run_with_retries(model, plan, names, "nutpie", options)[1]


def _run_with_retries(
    model: pm.Model, plan: Plan, names: Sequence[str], sampler: str, options: dict
) -> tuple[dict[str, Array], Draws]:
    """A lost chain earns one restart nearer the posterior, and slow mixing one longer run, which is thinned."""
    start = None

    def attempt(thinning: int) -> tuple[dict[str, Array], Draws]:
        run = _run(model, replace(plan, draws=thinning * plan.draws), sampler, options, start)
        posterior, stats = ({name: values[:, ::thinning] for name, values in part.items()} for part in run)
        return posterior, replace(_checked(posterior, stats, names), thinning=thinning)

    posterior, draws = attempt(1)
    if draws.shortfall and draws.shortfall.rhat > LOST_RHAT and plan.tune is None:
        start, plan = climbed_point(model, plan.rng), replace(plan, tune=RESTART_TUNE)
        posterior, draws = attempt(1)
    # More draws mend neither divergences nor a run too short to pass.
    if draws.shortfall and not draws.shortfall.divergences and plan.draws * plan.chains >= ENOUGH_DRAWS:
        posterior, draws = attempt(LONGER)
    return posterior, draws


def _run(model: pm.Model, plan: Plan, sampler: str, options: dict, start: dict | None) -> tuple[dict, dict]:
    idata = pm.sample(
        plan.draws,
        tune=plan.tune,
        chains=plan.chains,
        cores=min(thread_count(), plan.chains),
        mp_ctx=START_METHOD,
        model=model,
        initvals=start,
        nuts_sampler=sampler,
        nuts=dict(options),
        random_seed=int(plan.rng.integers(2**31)),
        progressbar=progress_is_wanted(),
        quiet=not progress_is_wanted(),
        compute_convergence_checks=False,
    )
    stats = {STATISTICS.get(name, name): values.values for name, values in idata.sample_stats.items()}
    # PyMC swallows Ctrl-C and returns what it has: fewer draws, or NaN where a chain was behind the others.
    if stats["lp"].shape != (plan.chains, plan.draws) or np.isnan(stats["lp"]).any():
        raise KeyboardInterrupt
    posterior = {name: values.values for name, values in idata.posterior.items() if name in model.named_vars}
    return posterior, {name: stats[name] for name in KEPT}


def _checked(posterior: dict, stats: dict, names: Sequence[str]) -> Draws:
    values = np.concatenate([posterior[name].reshape(*stats["lp"].shape, -1) for name in names], axis=-1)
    # Some entries are fixed by construction, as is the diagonal of a correlation matrix.
    varying = np.ptp(values, axis=(0, 1)) > CONSTANT * np.abs(values[0, 0])
    checked = values[..., varying] if 0 < varying.sum() < len(varying) else values
    return Draws(values, stats, shortfall=find_shortfall(checked, stats["diverging"]))
