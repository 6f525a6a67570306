"""NUTS, through PyMC."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pymc as pm

from bayes_svm.diagnostics import Shortfall, find_shortfall
from bayes_svm.inference.chains import Draws, Plan
from bayes_svm.inference.graph import climbed_point
from bayes_svm.inference.trace import Trace, describe
from bayes_svm.runtime import progress_is_wanted, thread_count

ADVICE = "Raise draws, tune or target_accept, or rescale the model's variables."
# nutpie's names and PyMC's, as ArviZ knows them.
STATISTICS = {"logp": "lp", "mean_tree_accept": "acceptance_rate", "depth": "tree_depth"}
KEPT = ("lp", "acceptance_rate", "n_steps", "diverging", "energy", "step_size", "tree_depth")


def sample_nuts(model: pm.Model, plan: Plan, sampler: str = "nutpie", target_accept: float = 0.8) -> Trace:
    names = [variable.name for variable in model.free_RVs]
    posterior, stats = _run(model, plan, sampler, target_accept)
    draws = _checked(posterior, stats, names)
    if draws.shortfall and draws.shortfall.rhat > 1.1 and plan.tune is None:
        # A chain is lost, as happens when the posterior is far from the initial point. Start nearer.
        start = climbed_point(model, plan.rng)
        posterior, stats = _run(model, replace(plan, tune=1000), sampler, target_accept, start)
        draws = _checked(posterior, stats, names)
    return Trace(posterior, stats, attrs=describe("nuts", (draws, ADVICE)))


def nuts_draws(model: pm.Model, plan: Plan, names: Sequence[str]) -> Draws:
    """The named variables side by side. A run that falls short is repeated longer, and thinned."""
    for thinning in (1, 4):
        posterior, stats = _run(model, replace(plan, draws=thinning * plan.draws), "nutpie", 0.8)
        posterior, stats = ({key: part[key][:, ::thinning] for key in part} for part in (posterior, stats))
        draws = replace(_checked(posterior, stats, names), thinning=thinning)
        if not draws.shortfall or plan.draws * plan.chains < 1600:
            break
    return draws


def _run(
    model: pm.Model, plan: Plan, sampler: str, target_accept: float, start: dict | None = None
) -> tuple[dict, dict]:
    idata = pm.sample(
        plan.draws,
        tune=plan.tune,
        chains=plan.chains,
        cores=min(thread_count(), plan.chains),
        model=model,
        initvals=start,
        nuts_sampler=sampler,
        nuts={"target_accept": target_accept} | ({"adaptation": "low_rank"} if sampler == "nutpie" else {}),
        random_seed=int(plan.rng.integers(2**31)),
        progressbar=progress_is_wanted(),
        quiet=not progress_is_wanted(),
        compute_convergence_checks=False,
    )
    if (idata.posterior.sizes["chain"], idata.posterior.sizes["draw"]) != (plan.chains, plan.draws):
        raise KeyboardInterrupt  # PyMC swallows Ctrl-C and returns what it has.
    stats = {STATISTICS.get(name, name): values.values for name, values in idata.sample_stats.items()}
    posterior = {name: values.values for name, values in idata.posterior.items() if name in model.named_vars}
    return posterior, {name: stats[name] for name in KEPT}


def _checked(posterior: dict, stats: dict, names: Sequence[str]) -> Draws:
    values = np.concatenate([posterior[name].reshape(*stats["lp"].shape, -1) for name in names], axis=-1)
    shortfall = find_shortfall(values)
    if shortfall is None and stats["diverging"].mean() > 0.01:
        shortfall = Shortfall(np.nan, np.nan, int(stats["diverging"].sum()))
    return Draws(values, stats, shortfall=shortfall)
